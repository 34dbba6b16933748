"""Forbes' own proposals."""

import numpy as np

from ppe_framework.plugin import Array, Fit, Posterior


class ClosedForm:
    """N(a, V_a) or N(a, V_a^Q), which are Gaussian in the user's own parameters."""

    def __init__(self, posterior: Posterior, fit: Fit) -> None:
        self.whitening, self.form = posterior.whitening, fit.approximation.standard_form
        self.dimension = posterior.dimension

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, self.dimension))
        return self.whitening.unconstrain(self.form.values(normal))

    def log_density(self, z: Array) -> Array:
        values, log_volume = self.whitening.constrain(z)
        return self.form.log_density(values) + log_volume
