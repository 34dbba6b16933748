"""`invert`: the x that gave a new reading."""
