"""A result as an HTML page, which prints as a certificate."""
