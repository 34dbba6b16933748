"""Rival fits of the same data, weighed against each other."""
