"""Keep points between their limits."""

import numpy as np

from ppe_framework.base.types import Array


def within(origin: Array, points: Array, lower: Array, upper: Array, margin: float = 0.1) -> Array:
    """`points`, but short of any limit by the share `margin` of the way there from `origin`.

    A model may be singular on a bound, and an integrator may never return from there.
    """
    low, high = ((1 - margin) * end + margin * origin for end in (lower, upper))
    return np.fmin(np.fmax(points, low), high)


def are_inside(points: Array, limits: Array) -> Array:
    """Which of `points`, `(n, k)`, lie within `limits`, `(2, n)`."""
    if np.isinf(limits).all():
        return np.ones(points.shape[1], dtype=bool)
    return np.asarray((points.clip(*limits[..., None]) == points).all(axis=0))
