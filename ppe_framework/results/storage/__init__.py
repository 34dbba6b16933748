"""A problem as plain data, and back. What was Python code returns as a placeholder."""
