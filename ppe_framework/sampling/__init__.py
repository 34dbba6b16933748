"""What samplers share: the run of their chains, its diagnostics, and proposals."""
