"""Importance weights, from their logarithms."""

import numpy as np

from ppe_framework.base.types import Array


def normalised(log_weights: Array) -> Array:
    """Weights that sum to 1, unless all are 0."""
    weights = np.nan_to_num(np.exp(log_weights - log_weights.max()))
    return weights / (weights.sum() or 1)


def effective_size(log_weights: Array) -> float:
    """How many independent draws they are worth."""
    weights = normalised(log_weights)
    return float(1 / (weights @ weights)) if weights.any() else 0.0


def flattened(log_weights: Array, least: float) -> Array:
    """Weights raised to the largest power up to 1 that leaves an effective size of `least`."""
    power = 1.0
    while power > 1e-6 and effective_size(power * log_weights) < least:
        power *= 0.7
    return normalised(power * log_weights)
