"""`invert`: the x that gave a new reading, by classical calibration (inverse regression).

It solves f(x, p) = reading + error, and propagates the parameters p and that error to x.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, listed
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric
from ppe_framework.data.observations import Observations
from ppe_framework.data.units import in_unit
from ppe_framework.noise.base import NoiseModel
from ppe_framework.problem.conversion import plain_noise
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.calibration.calibration import Calibration, Signal
from ppe_framework.results.calibration.roots import crossings, follow
from ppe_framework.results.propagation.budget import Origin, Piece
from ppe_framework.results.propagation.inputs import column_captions
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.propagation.propagation import Propagation
from ppe_framework.results.propagation.quantities import Extra, ModelOutput
from ppe_framework.results.propagation.readings import given_sigma
from ppe_framework.results.propagation.summaries import FIRST_ORDER, HIGH, LOW, UNDEFINED
from ppe_framework.results.record import require_level

FEWEST_TOGETHER = 4  # readings, below which setting up costs more than solving together saves
DRAWN_TOGETHER, MOST_TOGETHER = 16, 5000  # through draws and to first order: more take more memory
# Standard uncertainties from a solution, out to 100. More would interpolate better, and cost more.
OFFSETS = np.sinh(np.linspace(-5.3, 5.3, 129))


class Inverted(NamedTuple):
    """A `piece` of the answer, where the fitted curve has each `x`, and any `failure`."""

    piece: Piece
    x: Array
    failure: InputError | None = None


@np.errstate(all="ignore")
def invert(
    calibration: Calibration, y: Any, sigma: Any, level: float, group: Any, each: bool
) -> Prediction:
    require_level(level)
    unit = column_captions(calibration.dataset)[calibration.output].unit
    index = tuple(y.index) if each and hasattr(y, "iloc") else ()
    y, sigma = numeric(in_unit(y, unit, "y"), "y"), plain_noise(sigma, unit, "sigma")
    if y.ndim > 1 + each or not y.size or y.dtype.kind == "c":
        raise InputError(
            "y must be one real reading, or a list of repeated readings at one x. With each=True, "
            "it has one of those for each x."
        )
    rows = y.reshape(len(y) if each and y.ndim else 1, -1)
    solver = Inverter(calibration, Propagation(calibration.result, level, len(rows)), group)
    solved = list(solver.each(rows, sigma)) if each else [solver.one(y, sigma)]
    table, x = np.hstack([one.piece.table for one in solved]), np.hstack([one.x for one in solved])
    notes = list(solver.propagation.notes(table[UNDEFINED, ~np.isnan(x)], "x"))
    notes += _extrapolation(calibration, x, each)
    if failure := next((one.failure for one in solved if one.failure), None):
        if np.isnan(x).all():
            raise failure
        names = [f"y[{index[i] if index else i}]" for i in np.flatnonzero(np.isnan(x))]
        notes.append(f"x is NaN for {listed(names, most=5)}. For {names[0]}: {failure}")
    title, unit = calibration.abscissa.caption
    quoted = f"reading{'s' * (y.size > 1)} {listed(y.flat[:12])}"
    read = f"{len(rows):,} readings" if y.size > 12 else quoted
    definition = f"{title} that gave {'each of ' * each}the {read}"
    spread = Origin([one.piece for one in solved])
    others = tuple(notes), unit, definition, spread, index
    return Prediction.of(table, (len(x),) * each, level, *others)


class Inverter(NamedTuple):
    calibration: Calibration
    propagation: Propagation
    group: Any

    def one(self, y: Array, sigma: Any) -> Inverted:
        """For repeated readings at one x."""
        calibration = self.calibration
        signal = calibration.signal(y, sigma, self.group, calibration.roots.middle)
        x = calibration.roots.only(signal.target)
        if signal.log_widths:  # the noise may follow x, which is known only now
            signal = calibration.signal(y, sigma, self.group, x)
            x = calibration.roots.only(signal.target)
        return self._solved(np.array([signal.target]), np.array([x]), signal)

    def each(self, y: Array, sigma: Any) -> Iterator[Inverted]:
        """For each row of `y`. One that fixes no x has NaN, and does not stop the others."""
        sigmas = [sigma] * len(y)
        if not (sigma is None or isinstance(sigma, NoiseModel)):
            shaped = Observations(np.zeros(y.shape))
            sigmas = list(given_sigma(sigma, shaped, "sigma").reshape(y.shape))
        result, done = self.calibration.result, 0
        is_closed = result.approximation and result.posterior_draws is None
        most = MOST_TOGETHER if is_closed else DRAWN_TOGETHER
        is_plain = y.shape[1] == 1 and self.calibration.curve.batched and self.calibration.rowwise
        is_plain &= not isinstance(sigmas[0], np.ndarray) or not np.ptp(sigmas)
        is_plain &= self.calibration.roots.are_single(y[:, 0])
        with progress("Inverting") as report:
            while done < len(y):
                run = int(np.argmin(np.append(is_plain[done : done + most], False)))
                solved = self._together(y[done : done + run, 0], sigmas[done])
                rows = range(done, done := done + max(run, 1))
                yield from [solved] if solved else (self._or_nan(y[i], sigmas[i]) for i in rows)
                report(done / len(y))

    def _together(self, y: Array, sigma: Any) -> Inverted | None:
        """Single readings at once, if they have the same Gaussian error and all have an answer."""
        calibration = self.calibration
        if len(y) < FEWEST_TOGETHER:
            return None
        with suppress(InputError):  # one by one, each has its own cause
            ends = np.array([[y.min()], [y.max()]])
            low, high = (
                calibration.signal(one, sigma, self.group, calibration.roots.middle) for one in ends
            )
            if not low.log_widths and low.extra.is_normal and low.extra.std == high.extra.std:
                targets = y + (low.target - y.min())
                if np.isfinite(x := calibration.roots.singles(targets)).all():
                    return self._solved(targets, x, low)
        return None

    def _solved(self, targets: Array, x: Array, signal: Signal) -> Inverted:
        inverse = Inverse(self.calibration, targets, x, signal.extra)
        if signal.log_widths:
            inverse.widen_with(signal.log_widths)
        piece = Piece.of(self.propagation, inverse)
        if (is_open := ~np.isfinite(piece.table[[LOW, HIGH]]).all(axis=0)).any():
            low, high, undefined = piece.table[[LOW, HIGH, UNDEFINED], is_open.argmax()]
            raise InputError(
                f"The reading {targets[is_open][0]:g} does not determine x: within its "
                f"uncertainty, the curve may never reach it. {undefined:.1%} of the draws have no "
                f"solution, so the interval is [{low:.4g}, {high:.4g}]."
            )
        return Inverted(piece, x)

    def _or_nan(self, y: Array, sigma: Any) -> Inverted:
        try:
            if not (kept := ~np.isnan(y)).any():
                raise InputError("The reading is missing.")
            return self.one(y[kept], sigma[kept] if isinstance(sigma, np.ndarray) else sigma)
        except InputError as error:
            table = np.full((UNDEFINED + 1, 1), np.nan)
            table[FIRST_ORDER:] = [[0], [1]]
            return Inverted(Piece(self.propagation, table), table[0], error.with_traceback(None))


def _extrapolation(calibration: Calibration, x: Array, each: bool) -> list[str]:
    low, high = calibration.span
    beyond = np.flatnonzero(np.maximum(low - x, x - high) > 0.01 * (high - low))
    places = listed((f"x{f'[{i}]' * each} = {x[i]:.4g}" for i in beyond), most=5)
    note = (
        f"This is an extrapolation: {places}, and the data's run from {low:g} to {high:g}. The "
        "uncertainty takes the model to hold that far."
    )
    return [note] if places else []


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
