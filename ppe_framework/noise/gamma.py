"""Positive, skewed noise with a constant coefficient of variation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln

from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.parameter import Parameter, distribution
from ppe_framework.noise.support import in_words, require_positive


def stirling_error(a: Any) -> Any:
    """log Gamma(a) less (a - 1/2) log a - a + log sqrt(2 pi), which cancel where a is large."""
    direct = gammaln(a) - (a - 0.5) * np.log(a) + a - LOG_ROOT_TWO_PI
    return np.where(a < 100, direct, (1 - 1 / (30 * a * a)) / (12 * a))


class GammaNoise(Noise):
    additive = False
    mean_range = (0.0, np.inf)

    def __init__(self, model: "Gamma", observations: Observations) -> None:
        prior = distribution("lognorm", 6, 0, 100)
        shape = Parameter("shape", 100, low=0, prior=prior, exponent=-0.5)
        self.declare(shape, model.shape, observations)
        y = observations.values
        self.sigma = np.sqrt(self.variance(np.hypot(y, np.median(y))))

    def log_terms(self, predicted: Array, y: Array) -> Array:
        shape, ratio = self.current["shape"], y / predicted
        peak = 0.5 * np.log(shape) - stirling_error(shape) - LOG_ROOT_TWO_PI
        return peak - np.log(y) + shape * (np.log(ratio) - (ratio - 1))

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        shape = self.current["shape"]
        return predicted * rng.standard_gamma(shape, predicted.shape) / shape

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        shape = self.current["shape"]
        standard = shape * y / predicted
        return np.log(gammainc(shape, standard)), np.log(gammaincc(shape, standard))

    def variance(self, predicted: Array) -> Any:
        return predicted**2 / self.current["shape"]

    def describe(self) -> str:
        return in_words(self, "gamma")


@dataclass(frozen=True, eq=False)
class Gamma:
    """Gamma-distributed data with the model as their mean, and the variance model**2 / shape."""

    shape: Any = None

    def bind(self, observations: Observations) -> GammaNoise:
        require_positive(observations, "gamma")
        return GammaNoise(self, observations)
