"""How well parameters explain the data."""
