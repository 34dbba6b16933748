"""`invert`: the x that gave a new reading, as in a calibration."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import NoiseModel
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results import readings
from ppe_framework.results.curves import Curve, Shifted, evaluate
from ppe_framework.results.inputs import Abscissa
from ppe_framework.results.prediction import HIGH, LOW, UNDEFINED, Prediction
from ppe_framework.results.propagation import Propagation
from ppe_framework.results.quantities import Extra, Function, centre_of
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.roots import crossings, follow, only_solution
from ppe_framework.results.signal import signal_from_noise, signal_from_sigmas

REACH = 5.3  # its sinh is 100 standard uncertainties


def invert(
    result: Record,
    dataset: Dataset,
    y: Any,
    sigma: Any,
    level: float,
    within: Any,
    group: Any,
    output: int | None,
) -> Prediction:
    require_level(level)
    abscissa, observations = Abscissa.of(dataset), dataset.observations
    if abscissa is None or np.ptp(observations.sizes):
        raise UnsupportedError("invert needs a model of one real predictor. Use derive instead.")
    width = int(observations.sizes[0])
    output = 0 if output is None and width == 1 else output
    if not isinstance(output, int | np.integer) or not 0 <= output < width:
        raise InputError(f"Say which of an observation's values was read: output=0 to {width - 1}.")
    with np.errstate(all="ignore"):
        signal = partial(_signal, result, abscissa, y, sigma, group, output)
        solve = partial(Inverse, result, dataset, abscissa, output, within=within)
        target, extra, widths = signal(np.median(abscissa.values[~observations.unused]))
        inverse = solve(target, extra)
        if widths:  # the noise may follow x, which is known only now
            target, extra, widths = signal(inverse.x)
            inverse = solve(target, extra)
            inverse.widen_with(widths)
        propagation = Propagation(result, level, 1)
        table = propagation(inverse)
    if not np.isfinite(table[[LOW, HIGH]]).all():
        raise InputError(
            f"The reading {target:g} does not determine x: within its uncertainty, the curve may "
            f"never reach it. {table[UNDEFINED, 0]:.1%} of the draws have no solution, so the "
            f"interval is [{table[LOW, 0]:.4g}, {table[HIGH, 0]:.4g}]."
        )
    notes, (low, high) = propagation.notes(table[UNDEFINED], "x"), inverse.span
    if max(low - inverse.x, inverse.x - high) > 0.01 * (high - low):
        notes += (
            f"This is an extrapolation: x = {inverse.x:.4g}, and the data's run from {low:g} to "
            f"{high:g}. The uncertainty takes the model to hold that far.",
        )
    return Prediction.of(table, (), level, notes)


class Inverse:
    """The x at which the curve is `target` plus the extra input, on the estimate's own branch.

    Where that branch ends first, x is infinite, in the direction in which it was sought.
    """

    size = 1
    _growth = np.zeros(1), np.zeros(1)  # some x, and the log of the reading's relative width there

    def __init__(
        self,
        result: Record,
        dataset: Dataset,
        abscissa: Abscissa,
        output: int,
        target: float,
        extra: Extra,
        within: Any,
    ) -> None:
        self.output, self.target, self.extra = output, target, extra
        self.result, self.abscissa, self.centre = result, abscissa, centre_of(result)
        known = abscissa.values[~dataset.observations.unused]
        self.span, self.fit = (known.min(), known.max()), Curve(result, dataset)
        probe = np.quantile(known, [0.23, 0.41, 0.87])
        self.rowwise = self.fit.is_rowwise(abscissa.as_x(probe))
        placed, values = self._placed(probe)
        single = Shifted.of(placed, abscissa, np.zeros(1), np.ones(1))
        self.curve = Function(result, single, values[:1], np.append(self.centre[:-1], known.mean()))
        self.batched, self.columns = self.curve.batched, self.curve.columns
        self.x = only_solution(self._fitted, target, known, _range(within))
        self._rise = self.curve.slopes(np.append(self.centre[:-1], self.x))[output]
        if not (np.isfinite(self._rise).all() and self._rise[-1]):
            raise InputError(f"The curve is flat at x = {self.x:g}, so the reading can't fix x.")
        shifts = (result.samples - self.centre[:-1]) @ self._rise[:-1]
        self._width = np.hypot(np.median(np.abs(shifts)) * 1.5, np.nan_to_num(extra.std, posinf=0))
        self._width = self._width / abs(self._rise[-1]) or 1e-9 * np.ptp(known)
        if not self.rowwise:
            self._placed(self.x + self._width * np.array([0, 1e-3]))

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
            return self._curve_at(own, x) - self.target - own[:, -1] * self._widths(x)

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

    def _curve_at(self, points: Array, x: Array) -> Array:
        return self.curve(np.column_stack([points[:, :-1], x]))[:, self.output]

    def _fitted(self, x: Array) -> Array:
        if len(x) > 4 and not self.batched:
            with suppress(Exception):  # one x may be outside the model's domain
                values = np.ascontiguousarray(self._placed(x)[1]).view(float)
                return values.reshape(len(x), -1)[:, self.output]
        return self._curve_at(np.tile(self.centre, (len(x), 1)), x)

    def _placed(self, values: Array) -> tuple[Dataset, Array]:
        """The data set at these x, and the fitted curve there."""
        x = self.abscissa.as_x(values)
        placed = self.fit.dataset if self.rowwise else self.fit.at(x)
        return replace(placed, x=x), evaluate(self.result, placed, x, self.centre)

    @cached_property
    def _grid(self) -> tuple[Array, Function] | None:
        """The curve at x that thin out away from the solution, as far as the model takes them."""
        grid = self.x + self._width * np.sinh(np.linspace(-REACH, REACH, 129))
        low, high = min(self.span[0], self.x), max(self.span[1], self.x)
        for ends in ((-np.inf, np.inf), (low, np.inf), (low, high)):
            with suppress(Exception):
                inside = np.unique(grid.clip(*ends))
                return inside, Function(self.result, *self._placed(inside), self.centre)
        return None


def _signal(
    result: Record, abscissa: Abscissa, y: Any, sigma: Any, group: Any, output: int, x: float
) -> tuple[float, Extra, Callable[[Array], Array] | None]:
    """The curve's value from readings at `x`, its error, and how their noise may vary with x."""
    y = np.atleast_1d(numeric(y, "y"))
    if y.ndim > 1 or not y.size or y.dtype.kind == "c":
        raise InputError("y must be one real reading, or a list of repeated readings at one x.")
    require(np.isfinite(y), y, "y", "readings must be finite.")
    dataset, new = abscissa.dataset, Observations(y)
    new.x = abscissa.as_x(np.full(len(y), x))
    if sigma is None:
        remedy = "Give the reading's own standard deviation or noise model, as in sigma=0.1."
        pattern, places = readings.data_pattern(result, dataset, group, remedy), [output] * len(y)
    elif isinstance(sigma, NoiseModel):
        pattern = readings.given_pattern(result, dataset, sigma, new, "sigma")
        places = list(range(len(y)))
    else:
        target, extra = signal_from_sigmas(result, y, readings.given_sigma(sigma, new, "sigma"))
        return target - np.resize(readings.common_mean(dataset), output + 1)[output], extra, None
    target, extra = signal_from_noise(result, y, pattern.scatter(new, np.array(places)))

    def log_widths(x: Array) -> Array:
        others = Observations(np.ones(len(x)))
        others.x = abscissa.as_x(x)
        scatter = pattern.scatter(others, np.full(len(x), places[0]))
        noise, scale = scatter.at(centre_of(result)[:-1])
        expected = np.full((1, len(x)), target)
        return -noise.log_density(expected, (expected + noise.mean) * scatter.gain, scale)[0]

    is_uneven = pattern.rows is None or (sigma is not None and not pattern.dataset.noise.correlated)
    return target, extra, log_widths if is_uneven else None


def _range(within: Any) -> Array | None:
    if within is None:
        return None
    ends = numeric(within, "within")
    if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
        raise InputError(f"within is {within!r}, but must be two finite numbers: (low, high).")
    return ends
