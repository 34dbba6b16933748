"""What every layer shares: errors, checks, options, progress and the registry."""
