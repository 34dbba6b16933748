"""Counts that scatter more than Poisson's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln, xlogy

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.gamma import stirling_error
from ppe_framework.noise.parameter import Parameter, distribution
from ppe_framework.noise.poisson import AT_ZERO, VANISHED
from ppe_framework.noise.support import in_words, require_counts

POISSON_THETA = 1e5  # times the largest count: no data can tell more from this


def _log_ways(theta: Any, y: Array) -> Array:
    """log Gamma(theta + y) / (Gamma(theta) theta^y y!), with its digits kept for a large theta."""
    leading = (theta + y - 0.5) * np.log1p(y / theta) - y - gammaln(y + 1)
    return leading + stirling_error(theta + y) - stirling_error(theta)


class NegativeBinomialNoise(Noise):
    additive = False
    discrete = True
    mean_range = (0.0, np.inf)

    def __init__(self, model: "NegativeBinomial", observations: Observations) -> None:
        y, prior = observations.values, distribution("lognorm", 2.5, 0, 10)
        bounds = (0, POISSON_THETA * max(y.max(), 10))
        theta = Parameter("theta", 10, low=0, prior=prior, bounds=bounds)
        self.declare(theta, model.theta, observations)
        self.sigma = np.sqrt(self.variance(y + max(np.median(y), 1)))

    def log_terms(self, predicted: Array, y: Array) -> Array:
        theta = self.current["theta"]
        if y.ndim == 1 and np.shape(theta)[-1:] in ((), (1,)) and 0 <= y.min() <= y.max() < len(y):
            ways = _log_ways(theta, np.arange(y.max() + 1))[..., y.astype(int)]  # counts repeat
        else:
            ways = _log_ways(theta, y)
        terms = ways + xlogy(y, predicted) - (theta + y) * np.log1p(predicted / theta)
        return np.where(predicted < 0, -np.inf, terms)

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        theta = self.current["theta"]
        means = predicted * rng.standard_gamma(theta, predicted.shape) / theta
        return rng.poisson(means).astype(float)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        theta = self.current["theta"]
        at_least = np.where(y > 0, betainc(y, theta, predicted / (theta + predicted)), 1)
        return np.log(betainc(theta, y + 1, theta / (theta + predicted))), np.log(at_least)

    def variance(self, predicted: Array) -> Any:
        mean = np.maximum(predicted, VANISHED)
        return mean + mean**2 / self.current["theta"]

    def vanished(self, predicted: Array) -> Array:
        return predicted < AT_ZERO

    def describe(self) -> str:
        return in_words(self, "negative binomial")


@dataclass(frozen=True, eq=False)
class NegativeBinomial:
    """Counts with the model as their mean, and the variance model + model**2 / theta."""

    theta: Any = None

    def bind(self, observations: Observations) -> NegativeBinomialNoise:
        require_counts(observations, "negative binomial", "Put any exposure in the model.")
        return NegativeBinomialNoise(self, observations)
