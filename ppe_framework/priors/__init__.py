"""What is known of the parameters before the data."""
