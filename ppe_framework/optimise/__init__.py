"""Find optima, and describe the density about them."""
