"""Importance weights, from their logarithms."""

import numpy as np

from ppe_framework.base.evidence import Evidence
from ppe_framework.base.types import Array


def normalised(log_weights: Array) -> Array:
    """Weights that sum to 1, unless all are 0."""
    weights = np.nan_to_num(np.exp(log_weights - log_weights.max()))
    return weights / (weights.sum() or 1)


class Weights:
    """Importance weights, from their logarithms, `(k,)`, which may lack any constant."""

    def __init__(self, logs: Array) -> None:
        self.logs, self.normalised = logs, normalised(logs)

    @property
    def effective_size(self) -> float:
        """How many independent draws they are worth."""
        return float(1 / (self.normalised @ self.normalised)) if self.normalised.any() else 0.0

    @property
    def evidence(self) -> Evidence:
        """The logarithm of their mean, with its Monte Carlo error."""
        return Evidence.of_weights(self.logs)

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        """The indices of `count` points, by systematic resampling."""
        ladder = (np.arange(count) + rng.random()) / count
        return np.searchsorted(np.cumsum(self.normalised), ladder).clip(max=len(self.logs) - 1)

    def flattened(self, least: float) -> Array:
        """`normalised`, at the largest power up to 1 that leaves an effective size of `least`."""
        power, weights = 1.0, self
        while power > 1e-6 and weights.effective_size < least:
            weights = Weights((power := 0.7 * power) * self.logs)
        return weights.normalised
