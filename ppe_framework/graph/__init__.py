"""A NumPy function as a graph: trace it once, differentiate it, and run it on NumPy or JAX."""
