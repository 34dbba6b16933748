"""Keep points between their limits."""

import numpy as np

from ppe_framework.base.types import Array


def within(origin: Array, points: Array, lower: Array, upper: Array, margin: float = 0.1) -> Array:
    """`points`, but short of any limit by the share `margin` of the way there from `origin`.

    A model may be singular on a bound, and an integrator may never return from there.
    """
    low, high = ((1 - margin) * end + margin * origin for end in (lower, upper))
    return np.fmin(np.fmax(points, low), high)
