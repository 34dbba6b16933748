"""The result of a fit with groups."""
