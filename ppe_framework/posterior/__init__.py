"""Where the posterior's mass lies, in coordinates that suit a sampler."""
