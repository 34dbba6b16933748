"""The x that gave a reading, as a quantity to propagate: for one reading, or for many at once."""

from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.calibration import Calibration
from ppe_framework.results.quantities import Extra, Function
from ppe_framework.results.roots import crossings, follow

REACH = 5.3  # its sinh is 100 standard uncertainties


class Inverse:
    """The x at which the curve is `target` plus the extra input, on the estimate's own branch.

    Where that branch ends first, x is infinite, in the direction in which it was sought.
    """

    size = 1
    _growth = np.zeros(1), np.zeros(1)  # some x, and the log of the reading's relative width there

    def __init__(self, calibration: Calibration, target: float, extra: Extra) -> None:
        self.calibration, self.target, self.extra = calibration, target, extra
        curve, centre = calibration.curve, calibration.centre[:-1]
        self.batched, self.columns = curve.batched, curve.columns
        self.output, self.span = calibration.output, calibration.span
        self.x = calibration.roots.only(target)
        self._rise = curve.slopes(np.append(centre, self.x))[self.output]
        if not (np.isfinite(self._rise).all() and self._rise[-1]):
            raise InputError(f"The curve is flat at x = {self.x:g}, so the reading can't fix x.")
        if not calibration.rowwise:
            calibration.placed(self.x + self._width * np.array([0, 1e-3]))

    def __call__(self, points: Array) -> Array:
        solutions = np.full(len(points), np.nan)
        if not self.batched and self._grid:  # it takes one point at a time, but many x at once
            grid, function = self._grid
            curves = function(points).reshape(len(points), len(grid), -1)[..., self.output]
            misses = curves - self.target - points[:, -1:] * self._widths(grid)
            solutions = crossings(grid, misses, self.x, self._rise[-1])
        rows = np.flatnonzero(np.isnan(solutions))

        def miss(x: Array, which: Array) -> Array:
            own = points[rows[which]]
            return self.calibration.at(own, x) - self.target - own[:, -1] * self._widths(x)

        solutions[rows] = follow(miss, len(rows), self.x, self._rise[-1])
        return solutions[:, None]

    def slopes(self, point: Array) -> Array:
        return np.append(-self._rise[:-1], 1)[None] / self._rise[-1]

    def widen_with(self, log_widths: Any) -> None:
        """Scale the extra input by the width that the noise has at each x."""
        grid = self.x + self._width * np.sinh(np.linspace(-REACH, REACH, 129))
        grid = np.unique(grid.clip(min(self.span[0], self.x), max(self.span[1], self.x)))
        logs = log_widths(np.append(grid, self.x))
        self._growth = grid, np.nan_to_num(logs[:-1] - logs[-1], posinf=0, neginf=0)

    def _widths(self, x: Array) -> Array:
        return np.exp(np.interp(x, *self._growth))

    @cached_property
    def _width(self) -> float:
        """Roughly the uncertainty of x."""
        shifts = (self.calibration.result.samples - self.calibration.centre[:-1]) @ self._rise[:-1]
        width = np.hypot(np.median(np.abs(shifts)) * 1.5, np.nan_to_num(self.extra.std, posinf=0))
        return width / abs(self._rise[-1]) or 1e-9 * np.ptp(self.span)

    @cached_property
    def _grid(self) -> tuple[Array, Function] | None:
        """The curve at x that thin out away from the solution, as far as the model takes them."""
        grid = self.x + self._width * np.sinh(np.linspace(-REACH, REACH, 129))
        low, high = min(self.span[0], self.x), max(self.span[1], self.x)
        own = self.calibration
        for ends in ((-np.inf, np.inf), (low, np.inf), (low, high)):
            with unless_user_code_fails():
                inside = np.unique(grid.clip(*ends))
                return inside, Function(own.result, *own.placed(inside), own.centre)
        return None


class Inverses:
    """As `Inverse`, for `targets` with the solutions `x` and errors that are alike.

    The curve takes batches. `is_sound` says that its slopes, found together, are right.
    """

    batched = True

    def __init__(self, calibration: Calibration, targets: Array, x: Array, extra: Extra) -> None:
        self.calibration, self.targets, self.x, self.extra = calibration, targets, x, extra
        curve, output = calibration.curve, calibration.output
        self.size, self.columns = len(x), curve.columns
        points = np.column_stack([np.tile(calibration.centre[:-1], (len(x), 1)), x])
        ends = [x.argmin(), x.argmax()]
        alone = [curve.slopes(point)[output] for point in points[ends]]
        self._rises = curve.slopes_at(points)[:, output]
        is_right = np.allclose(self._rises[ends], alone, 1e-6, 0)
        self.is_sound = is_right and np.isfinite(self.slopes(calibration.centre)).all()

    def __call__(self, points: Array) -> Array:
        rows, columns = np.divmod(np.arange(len(points) * self.size), self.size)

        def miss(x: Array, which: Array) -> Array:
            own = points[rows[which]]
            return self.calibration.at(own, x) - self.targets[columns[which]] - own[:, -1]

        solutions = follow(miss, len(rows), self.x[columns], self._rises[columns, -1])
        return solutions.reshape(len(points), self.size)

    def slopes(self, point: Array) -> Array:
        return np.column_stack([-self._rises[:, :-1], np.ones(self.size)]) / self._rises[:, -1:]
