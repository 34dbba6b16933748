"""The x that gave a reading, as a quantity to propagate: for one reading, or for many at once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.calibration import Calibration
from ppe_framework.results.quantities import Extra, ModelOutput
from ppe_framework.results.roots import crossings, follow

# Standard uncertainties from a solution, out to 100. More would interpolate better, and cost more.
OFFSETS = np.sinh(np.linspace(-5.3, 5.3, 129))


class Inverse:
    """The x at which the curve is each of `targets` plus the extra input.

    Each is sought on the branch where the fitted curve has its solution, `x`. Where that branch
    ends first, it is infinite, in the direction in which it was sought. By the implicit function
    theorem its slope is -(df/dp)/(df/dx) in a parameter p, and 1/(df/dx) in the extra input.
    There are several targets only for a curve that takes batches, and errors that are alike.
    """

    _growth = np.zeros(1), np.zeros(1)  # some x, and the log of the reading's relative width there

    def __init__(self, calibration: Calibration, targets: Array, x: Array, extra: Extra) -> None:
        self.calibration, self.targets, self.x, self.extra = calibration, targets, x, extra
        self.batched, self.columns = calibration.curve.batched, calibration.curve.columns
        self.size, self._rises = len(x), calibration.slopes(x)
        if not (is_steep := np.isfinite(self._rises).all(axis=1) & (self._rises[:, -1] != 0)).all():
            raise InputError(
                f"The curve is flat at x = {x[~is_steep][0]:g}, so the reading can't fix x."
            )
        if not calibration.rowwise:
            calibration.placed(x + self._width * np.array([0, 1e-3]))

    def __call__(self, points: Array) -> Array:
        solutions = np.full(len(points) * self.size, np.nan)
        if not self.batched and self._tabulated:  # it takes one point at a time, but many x at once
            grid, function = self._tabulated
            curves = function(points).reshape(len(points), len(grid), -1)
            shifts = points[:, -1:] * self._widths(grid)
            misses = curves[..., self.calibration.output] - self.targets - shifts
            solutions = crossings(grid, misses, self.x[0], self._rises[0, -1])
        unsolved = np.flatnonzero(np.isnan(solutions))
        rows, columns = np.divmod(unsolved, self.size)

        def miss(x: Array, which: Array) -> Array:
            own, targets = points[rows[which]], self.targets[columns[which]]
            return self.calibration.at(own, x) - targets - own[:, -1] * self._widths(x)

        solutions[unsolved] = follow(miss, len(rows), self.x[columns], self._rises[columns, -1])
        return solutions.reshape(len(points), self.size)

    def slopes(self, point: Array) -> Array:
        return np.column_stack([-self._rises[:, :-1], np.ones(self.size)]) / self._rises[:, -1:]

    def widen_with(self, log_widths: Callable[[Array], Array]) -> None:
        """Scale the extra input by the width that the noise has at each x."""
        grid = self._grid(*self._span)
        logs = log_widths(np.append(grid, self.x))
        self._growth = grid, np.nan_to_num(logs[:-1] - logs[-1], posinf=0, neginf=0)

    def _widths(self, x: Array) -> Array:
        return np.exp(np.interp(x, *self._growth))

    @property
    def _span(self) -> tuple[float, float]:
        """The range of the data's x and the solution."""
        return min(self.calibration.span[0], *self.x), max(self.calibration.span[1], *self.x)

    @cached_property
    def _width(self) -> float:
        """Roughly the uncertainty of x."""
        calibration, rise = self.calibration, self._rises[0]
        shifts = (calibration.result.samples - calibration.centre[:-1]) @ rise[:-1]
        width = np.hypot(np.median(np.abs(shifts)) * 1.5, np.nan_to_num(self.extra.std, posinf=0))
        return width / abs(rise[-1]) or 1e-9 * np.ptp(calibration.span)

    def _grid(self, low: float, high: float) -> Array:
        return np.unique((self.x + self._width * OFFSETS).clip(low, high))

    @cached_property
    def _tabulated(self) -> tuple[Array, ModelOutput] | None:
        """A grid about the solution, as far out as the model takes x, and the curve on it."""
        own, (low, high) = self.calibration, self._span
        for ends in ((-np.inf, np.inf), (low, np.inf), (low, high)):
            with unless_user_code_fails():
                grid = self._grid(*ends)
                return grid, ModelOutput(own.result, *own.placed(grid), own.centre)
        return None
