"""The problem as the user states it, checked once and put in the form that the numerics use."""
