"""The plots of one result."""
