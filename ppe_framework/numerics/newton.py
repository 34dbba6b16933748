"""Newton's method with a line search, for a function of a few numbers that is cheap in batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.differences import expansion_from_gradients, expansion_from_values

SHORTER = np.array([0.4, 0.15, 0.04, 0.005])  # shares of a step that was too long


class Minimum(NamedTuple):
    """`spread` is an L, `(d, d)`, with L L' the inverse of the Hessian at `point`.

    It `is_smooth` if the steps shrank to nothing, and did not stop at a corner or at rounding.
    """

    point: Array
    value: float
    spread: Array
    converged: bool
    is_smooth: bool = False


@dataclass
class Newton:
    """Differences are taken along axes that the last Hessian whitens, `step` of each at a time.

    Attributes:
        function: `(k, d)` to `(k,)`.
        widest: `(d,)`, how far a coordinate may go at once where the function is flat.
        tolerance: what may be left to gain, before a last step.
        trust: by how much the curvature along every axis may change, with the axes still right.
        moved: it is called with each new best point.
        gradients: from `(k, d)` to the values and their gradients, if those are cheaper.
    """

    function: Callable[[Array], Array]
    widest: Array
    step: float = 0.03
    tolerance: float = 1e-6
    trust: float = 0.0
    moved: Callable[[Array], None] = lambda point: None
    gradients: Callable[[Array], tuple[Array, Array]] | None = None
    iterations: int = 60

    def minimise(self, point: Array, spread: Array, is_measured: bool = False) -> Minimum:
        """`is_measured` says that `spread` is from the Hessian of much the same function."""
        value, last = np.inf, spread
        if not len(point):
            return Minimum(point, 0.0, spread, True)
        for _ in range(self.iterations):
            value, slope, hessian = self._expand(point, spread, is_measured)
            if not np.isfinite(hessian).all():
                if not np.isfinite(value):
                    break
                spread, is_measured = spread / 4, False
                continue
            bends, axes = np.linalg.eigh(hessian)
            limit = spread / self.widest[:, None]
            stiff = axes * np.abs(bends) @ axes.T
            sizes, turned = np.linalg.eigh(stiff + limit.T @ limit)
            whitening = turned / np.sqrt(np.maximum(sizes, 1e-2))
            along = -slope @ whitening
            gain, step = along @ along / 2, spread @ whitening @ along
            if is_saddle := bends[0] < -0.03:
                step -= (
                    spread @ axes[:, 0] * np.copysign(1, slope @ axes[:, 0]) / np.sqrt(1 - bends[0])
                )
            is_measured = bool(sizes[0] > 0.2 and sizes[-1] < 5 and not is_saddle)
            sizes, turned = np.linalg.eigh(stiff + 1e-5 * limit.T @ limit)
            last, spread = spread @ turned / np.sqrt(np.maximum(sizes, 1e-12)), spread @ whitening
            if gain < self.tolerance and is_measured:
                return Minimum(point + step, value - gain, last, True, True)
            step /= max(1, np.abs(step / self.widest).max())
            if (found := self._along(point, step, value, gain)) is not None:
                self.moved(point := found)
            elif is_measured or is_saddle:  # rounding, or a corner
                return Minimum(point, value, last, bool(gain < 0.02))
        return Minimum(point, value, last, False)

    def _along(self, point: Array, step: Array, value: float, gain: float) -> Array | None:
        shares = np.array([1.0, 3.0] if gain > 1 else [1.0])
        values = self.function(point + shares[:, None] * step)
        if not values.min() < value - 0.2 * gain:
            shares = np.append(shares, SHORTER)
            values = np.append(values, self.function(point + SHORTER[:, None] * step))
        elif gain < 1 and values[0] < value - 1.5 * gain:  # flatter than `widest` lets it seem
            longer = np.geomspace(1, max(1 / np.abs(step / self.widest).max(), 1), 5)[1:]
            shares = np.append(shares, longer)
            values = np.append(values, self.function(point + longer[:, None] * step))
        return point + shares[values.argmin()] * step if values.min() < value else None

    def _expand(self, point: Array, spread: Array, is_measured: bool) -> tuple[float, Array, Array]:
        if self.gradients:
            return expansion_from_gradients(self.gradients, point, spread.T, self.step)
        trust = self.trust * is_measured
        return expansion_from_values(self.function, point, spread.T, self.step, trust)


class Fold:
    """The whole line onto the range between `limits`, `(2, d)`, so that a minimum on a limit is an
    ordinary one. It turns back within `knees` of a limit, and is the identity further in.
    """

    def __init__(self, limits: Array, knees: Array) -> None:
        self.limits, self.knees = limits, np.minimum(knees, (limits[1] - limits[0]) / 2)

    def __call__(self, points: Array) -> Array:
        for limit, sign in zip(self.limits, (1, -1), strict=True):
            depth = np.abs(sign * (points - limit) + self.knees / 2)
            turned = np.where(
                depth < self.knees, depth**2 / (2 * self.knees), depth - self.knees / 2
            )
            points = np.where(
                sign * (points - limit) < self.knees / 2, limit + sign * turned, points
            )
        return points.clip(*self.limits)

    def unfolded(self, points: Array) -> Array:
        for limit, sign in zip(self.limits, (1, -1), strict=True):
            room = np.maximum(sign * (points - limit), 0)
            depth = np.sqrt(2 * self.knees * room) - self.knees / 2
            points = np.where(room < self.knees / 2, limit + sign * depth, points)
        return points

    def touching(self, points: Array) -> Array:
        return np.asarray(np.abs(points - self.limits).min(axis=0) < 1e-3 * self.knees)
