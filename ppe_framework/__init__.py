"""Parameter estimation under uncertainty."""
