"""The map from the whole real line into a box. It takes JAX arrays too."""

from typing import Any

import numpy as np

from ppe_framework.base.types import Array


class SoftBox:
    """The identity far from the limits, and an exponential within a few `knees` of one.

    A logarithm or logit would bend a straight ridge, however far off the bound is, and would lose
    digits in a wide box. With a large knee this map becomes those.
    """

    def __init__(self, limits: Array, knees: Array) -> None:
        lower, upper = limits
        self.lower, self.upper, self.knees = lower, upper, np.minimum(knees, upper - lower)
        self._has_lower, self._has_upper = np.isfinite(lower), np.isfinite(upper)
        self._is_open = not (self._has_lower.any() or self._has_upper.any())
        # Finite stand-ins for open sides keep NaN out of JAX's gradients.
        self._low, self._high = np.nan_to_num([lower, upper], posinf=0, neginf=0)
        self._inside = np.nextafter(limits, limits[::-1])  # a model may hang on the limit itself
        self._squeeze = np.log(-np.expm1((lower - upper) / self.knees)).sum()

    def constrain(self, free: Any) -> tuple[Any, Any]:
        """`(..., n)` to the points inside, and the log of the Jacobian determinant, `(...)`."""
        xp = free.__array_namespace__()
        if self._is_open:
            return free, xp.zeros(free.shape[:-1])
        points, log_slopes = xp.clip(free, self.lower, self.upper), xp.zeros(free.shape)
        for has, limit, sign in (
            (self._has_lower, self._low, 1),
            (self._has_upper, self._high, -1),
        ):
            if has.any():
                depth = sign * (free - limit) / self.knees
                rounding = xp.where(has, xp.log1p(xp.exp(-xp.abs(depth))), 0)
                points = points + sign * self.knees * rounding
                log_slopes = log_slopes + xp.where(has, xp.minimum(depth, 0), 0) - rounding
        return xp.clip(points, *self._inside), log_slopes.sum(axis=-1) + self._squeeze

    def slopes(self, free: Array) -> tuple[Array, Array, Array]:
        """The map's derivative, and the first and minus the second derivative of its logarithm."""
        low = 1 / (1 + np.exp((self.lower - free) / self.knees))
        high = 1 / (1 + np.exp((free - self.upper) / self.knees))
        slope = low * high * -np.expm1((self.lower - self.upper) / self.knees)
        bend = (low * (1 - low) + high * (1 - high)) / self.knees**2
        return slope, (high - low) / self.knees, bend

    def unconstrain(self, points: Array) -> Array:
        """The inverse of `constrain`, and not finite outside the box."""
        if self._is_open:
            return points
        low = np.log(-np.expm1((self.lower - points) / self.knees))
        high = np.log(-np.expm1((points - self.upper) / self.knees))
        return points + self.knees * (low - high)
