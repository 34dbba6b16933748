"""One model with its data and noise. A problem has one, and a joint problem several."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.models.response import Response
from ppe_framework.noise.base import Noise
from ppe_framework.noise.gaussian import GaussianNoise


@dataclass(frozen=True)
class Dataset(Response):
    """`noise` is bound to `observations`; with errors in x, `x_noise` is bound to `inputs`.

    `unnamed` has a label for each noise level that the user did not name: "" for the only one.
    """

    noise: Noise
    inputs: Observations | None = None
    x_noise: GaussianNoise | None = None
    unnamed: tuple[str, ...] = ()

    def simulate(self, expected: Array, levels: Array, rng: np.random.Generator) -> Array:
        """Data about `expected`, `(k, d)`: y, and then any x with errors. `levels` is `(k, g)`."""
        size, scale = self.observations.size, self.noise.scale(levels)
        y = self.noise.sample(expected[:, :size], scale, rng)
        return (
            np.hstack([y, self.x_noise.sample(expected[:, size:], scale, rng)])
            if self.x_noise
            else y
        )
