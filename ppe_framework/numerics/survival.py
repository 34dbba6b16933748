"""The survival curve of censored and truncated values, with no model."""

import numpy as np

from ppe_framework.base.types import Array

MOST_ROUNDS, SETTLED = 5000, 1e-7  # of EM, and the change in a mass that ends it


def turnbull(low: Array, high: Array, least: Array, most: Array) -> tuple[Array, Array]:
    """Turnbull's (1976) estimate, which is Kaplan and Meier's where that applies: where it falls,
    and to what. Each value lies above `low` and up to `high`, or at both, and could have been seen
    only from `least` to `most`.
    """
    places = np.unique(high)
    first = np.minimum(np.searchsorted(places, low, "right"), np.searchsorted(places, high))
    own = first, np.searchsorted(places, high, "right")
    seen = np.searchsorted(places, least), np.searchsorted(places, most, "right")
    masses = np.full(len(places), 1 / len(places))

    def pulls(starts: Array, stops: Array) -> Array:
        """For each place, the sum of 1 over the mass of the ranges that hold it."""
        below = np.append(0, masses.cumsum())
        weights, size = 1 / (below[stops] - below[starts] + 1e-12), len(below)
        return (np.bincount(starts, weights, size) - np.bincount(stops, weights, size)).cumsum()[
            :-1
        ]

    for _ in range(MOST_ROUNDS):
        last, masses = masses, masses * pulls(*own) / pulls(*seen)
        masses /= masses.sum()
        if np.abs(masses - last).max() < SETTLED:
            break
    falls = np.isfinite(places) & (masses > 1e-3 / len(low))
    return places[falls], (1 - masses.cumsum()).clip(0)[falls]
