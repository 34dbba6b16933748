"""Counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, xlogy

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.support import require_counts

TINY = 1e-300  # keeps a division finite, and changes no digit
VANISHED = 1e-8  # a mean count that is taken for 0. More would clip Jeffreys' prior
AT_ZERO = 1e-6  # a mean count at which a solver may stop on its way to 0


def half_deviance(mean: Array, y: Array) -> Array:
    counts = np.maximum(y, 1)
    excess = (mean - counts) / counts
    logarithm = np.where(excess > -0.5, np.log1p(excess), np.log(mean / counts))
    series = excess**2 * (1 / 2 - excess / 3 + excess**2 / 4)  # where the difference cancels
    half = counts * np.where(np.abs(excess) < 1e-4, series, excess - logarithm)
    return np.where(y > 0, half, mean)


class CountNoise(Noise):
    """Its residuals are signed roots of the deviance, so least squares is maximum likelihood."""

    additive = False
    discrete = True
    mean_range = (0.0, np.inf)
    least_squares = True
    misfit_name = "The deviance"

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        return deviations / np.sqrt(np.maximum(self.variance(predicted), VANISHED**2))

    def residual_jacobian(self, predicted: Array, y: Array, jacobian: Array) -> Array:
        residuals = self.residuals(predicted, y)
        variance = np.maximum(self.variance(predicted), TINY)
        slope = (predicted - self.observed(y)) / variance / residuals
        return jacobian * np.where(residuals == 0, variance**-0.5, slope)[:, None]

    @staticmethod
    def _excess(probability: Array, deviance: Array) -> tuple[float, float]:
        """`excess_over_chi_squared`, from a row of outcomes for each value that has any."""
        first, second = ((probability * deviance**power).sum(axis=1) for power in (1, 2))
        return float((first - 1).sum()), float((second - first**2 - 2).sum())


class PoissonNoise(CountNoise):
    def log_terms(self, predicted: Array, y: Array) -> Array:
        return np.where(predicted < 0, -np.inf, xlogy(y, predicted) - predicted - gammaln(y + 1))

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return rng.poisson(predicted).astype(float)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        at_least = np.where(y > 0, gammainc(y, predicted), 1)
        return np.log(gammaincc(y + 1, predicted)), np.log(at_least)

    def variance(self, predicted: Array) -> Any:
        return predicted

    def residuals(self, predicted: Array, y: Array) -> Array:
        return np.sign(predicted - y) * np.sqrt(2 * half_deviance(predicted, y))

    def pull(self, predicted: Array, y: Array, jacobian: Array) -> tuple[Array, Array]:
        # A count of zero has a slope of 1 and no curvature, though its residual's is endless.
        width = np.sqrt(2 * np.maximum(predicted, 0.5 / y.shape[-1]))
        residuals, weighted = super().pull(predicted, y, jacobian)
        empty = np.broadcast_to(y == 0, predicted.shape)
        rows = np.where(empty[:, None], jacobian / width[:, None], weighted)
        return np.where(empty, width, residuals), rows

    def information(self, predicted: Array, jacobian: Array) -> Array:
        # A mean of zero would carry endless information. Say that m such values hide one count.
        xp = predicted.__array_namespace__()
        mean = xp.where(predicted < VANISHED, 1 / predicted.shape[-1], predicted)
        return jacobian / xp.sqrt(mean)[:, None]

    def scoring(self, predicted: Any, y: Any, xp: Any) -> tuple[Any, Any, Any]:
        """For many sets, `(m, k)`: deviances, and `pull` with the weights of `information`."""
        ratio = xp.maximum(y, TINY) / (predicted + TINY)
        widths = xp.sqrt(xp.where(predicted < VANISHED, 1 / len(y), predicted))
        return 2 * (y * xp.log(ratio) + (predicted - y)), (1 - ratio) * widths, 1 / widths

    def excess_over_chi_squared(self, predicted: Array) -> tuple[float, float]:
        small, counts = np.maximum(predicted[predicted < 10, None], 1e-12), np.arange(36)
        probability = np.exp(self.log_terms(small, counts))
        return self._excess(probability, 2 * (xlogy(counts, counts / small) - counts + small))

    def thinned(self, rows: Array) -> Noise:
        return self  # which tells a batch that all its sets can share it

    def vanished(self, predicted: Array) -> Array:
        return predicted < AT_ZERO

    def describe(self) -> str:
        return "Poisson"


@dataclass(frozen=True)
class Poisson:
    """Counts whose mean is the model."""

    def bind(self, observations: Observations) -> PoissonNoise:
        require_counts(observations, "Poisson", "Put any exposure or background in the model.")
        return PoissonNoise()
