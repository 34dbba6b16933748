"""Successes out of a number of trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln, xlog1py, xlogy

from ppe_framework.base.errors import InputError, Message
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.poisson import AT_ZERO, TINY, VANISHED, CountNoise, half_deviance
from ppe_framework.noise.support import require_counts, require_support, span


class BinomialNoise(CountNoise):
    """Its deviance is that of two Poisson counts: the successes, and the failures."""

    mean_range = (0.0, 1.0)

    def __init__(self, trials: Array) -> None:
        self.trials, self.sigma = trials, 0.5 / np.sqrt(trials)

    def log_terms(self, predicted: Array, y: Array) -> Array:
        failures = self.trials - y
        ways = gammaln(self.trials + 1) - gammaln(y + 1) - gammaln(failures + 1)
        terms = ways + xlogy(y, predicted) + xlog1py(failures, -predicted)
        return np.where((predicted < 0) | (predicted > 1), -np.inf, terms)

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return rng.binomial(self.trials.astype(int), predicted).astype(float)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        failures = self.trials - y
        at_most = np.where(failures > 0, betainc(failures, y + 1, 1 - predicted), 1)
        return np.log(at_most), np.log(np.where(y > 0, betainc(y, failures + 1, predicted), 1))

    def observed(self, y: Array) -> Array:
        return y / self.trials

    def variance(self, predicted: Array) -> Any:
        return predicted * (1 - predicted) / self.trials

    def residuals(self, predicted: Array, y: Array) -> Array:
        trials = self.trials
        excess = predicted - y / trials
        if (trials == 1).all():  # one logarithm does, and the excess keeps a tiny one's digits
            half = np.maximum(-np.log(np.abs(predicted - (1 - y))), np.abs(excess))
        else:
            half = half_deviance(trials * predicted, y)
            half = half + half_deviance(trials * (1 - predicted), trials - y)
        half = np.where((predicted < 0) | (predicted > 1), np.nan, half)
        return np.copysign(np.sqrt(2 * half), excess)

    def pull(self, predicted: Array, y: Array, jacobian: Array) -> tuple[Array, Array]:
        weights = self._weights(predicted)
        failures = self.trials - y
        slope = failures / np.fmax(1 - predicted, TINY) - y / np.fmax(predicted, TINY)
        return slope / weights, jacobian * weights[:, None]

    def information(self, predicted: Array, jacobian: Array) -> Array:
        return jacobian * self._weights(predicted)[:, None]

    def excess_over_chi_squared(self, predicted: Array) -> tuple[float, float]:
        rarer = np.minimum(predicted, 1 - predicted).clip(1e-12)
        few, counts = rarer * self.trials < 10, np.arange(min(self.trials.max(), 35) + 1.0)
        some = BinomialNoise(self.trials[few, None])
        possible, counts = counts <= some.trials, np.minimum(counts, some.trials)
        probability = np.exp(some.log_terms(rarer[few, None], counts)) * possible
        return self._excess(probability, some.residuals(rarer[few, None], counts) ** 2)

    def thinned(self, rows: Array) -> Noise:
        return BinomialNoise(self.trials[rows])

    def vanished(self, predicted: Array) -> Array:
        return self.variance(predicted) * self.trials**2 < AT_ZERO

    def describe(self) -> str:
        return f"binomial, trials {span(self.trials)}"

    def _weights(self, predicted: Array) -> Array:
        # A certain outcome would carry endless information. Say that m such values hide one other.
        counts = self.variance(predicted) * self.trials**2
        return self.trials / np.sqrt(np.where(counts < VANISHED, 1 / predicted.shape[-1], counts))


@dataclass(frozen=True, eq=False)
class Binomial:
    """y counts the successes in `trials`, and the model is the probability of one."""

    trials: Any

    def bind(self, observations: Observations) -> BinomialNoise:
        trials = observations.per_value(self.trials, "trials")
        if not (valid := (trials >= 1) & (trials == np.round(trials))).all():
            first, need = int(np.argmin(valid)), ", but must be a whole number from 1."
            found = f"trials is {trials[first]:g} for "
            raise InputError(Message(found, observations.element(first), need))
        require_counts(observations, "binomial", "Multiply a share by its trials.")
        need = "there can be no more successes than trials."
        require_support(observations, observations.values <= trials, need)
        return BinomialNoise(trials)
