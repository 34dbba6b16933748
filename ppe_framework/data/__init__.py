"""The user's arrays and distributions, checked once and laid out as flat vectors."""
