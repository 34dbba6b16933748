"""The logarithm of an integral that was found by sampling."""

from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array


class Evidence(NamedTuple):
    """A natural `log`, and its Monte Carlo standard `error`."""

    log: float
    error: float = 0.0

    @classmethod
    def of_weights(cls, log_weights: Array) -> "Evidence":
        """The mean of independent importance weights."""
        if not np.isfinite(top := log_weights.max()):
            return cls(-np.inf, np.inf)
        weights = np.exp(log_weights - top)
        mean = weights.mean()
        return cls(float(top + np.log(mean)), float(weights.std() / mean / np.sqrt(len(weights))))

    def times(self, other: "Evidence") -> "Evidence":
        return Evidence(self.log + other.log, float(np.hypot(self.error, other.error)))

    def over(self, other: "Evidence") -> "Evidence":
        return self.times(Evidence(-other.log, other.error))

    def __str__(self) -> str:
        return f"log evidence {self.log:.3f} +- {self.error:.3f}"
