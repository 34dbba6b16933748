"""Noise that multiplies the signal."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.support import in_words, require_positive, span


class LogNormalNoise(Noise):
    """Its residuals are differences of logarithms, so least squares is maximum likelihood."""

    additive = False
    mean_range = (0.0, np.inf)
    least_squares = True

    def __init__(self, model: "LogNormal", observations: Observations) -> None:
        plain = Gaussian(model.sigma, groups=model.groups).bind(observations)
        self.spread, self.levels, self.groups = plain.sigma, plain.levels, plain.groups
        self.sigma = self.spread * observations.values

    def residuals(self, predicted: Any, y: Any) -> Any:
        return np.log(predicted / y) / self.spread

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return -0.5 * self.residuals(predicted, y) ** 2 - np.log(self.spread * y) - LOG_ROOT_TWO_PI

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return predicted * np.exp(scale * self.spread * rng.standard_normal(predicted.shape))

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        return self._normal_tails(predicted, y, scale)

    def variance(self, predicted: Array) -> Any:
        """To first order in the spread."""
        return (self.spread * predicted) ** 2

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        return deviations / (self.spread * predicted)

    def thinned(self, rows: Array) -> Noise | None:
        return self._taken(rows) if len(self.levels) < 2 else None

    def describe(self) -> str:
        return in_words(self, "log-normal" + f", sigma {span(self.spread)}" * (not self.levels))


@dataclass(frozen=True, eq=False)
class LogNormal:
    """log y is Gaussian about the log of the model. With `groups`, each has its own `sigma`."""

    sigma: Any = None
    groups: Any = None

    unit_powers: ClassVar = {"sigma": 0}

    def bind(self, observations: Observations) -> LogNormalNoise:
        require_positive(observations, "log-normal")
        return LogNormalNoise(self, observations)
