"""`invert`: the x that gave a new reading, as in a calibration."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError, listed
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.observations import Observations
from ppe_framework.data.units import in_unit
from ppe_framework.noise.base import NoiseModel
from ppe_framework.problem.conversion import plain_noise
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results import readings
from ppe_framework.results.budget import Piece, Spread
from ppe_framework.results.curves import Curve, Shifted, evaluate
from ppe_framework.results.inputs import Abscissa, column_captions
from ppe_framework.results.prediction import FIRST_ORDER, HIGH, LOW, UNDEFINED, Prediction
from ppe_framework.results.propagation import Propagation
from ppe_framework.results.quantities import Extra, Function, centre_of
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.roots import Roots, crossings, follow
from ppe_framework.results.signal import signal_from_noise, signal_from_sigmas

REACH = 5.3  # its sinh is 100 standard uncertainties


def invert(
    calibration: "Calibration", y: Any, sigma: Any, level: float, group: Any, each: bool
) -> Prediction:
    require_level(level)
    dataset, propagation = calibration.dataset, Propagation(calibration.result, level, 1)
    unit = column_captions(dataset)[calibration.output].unit
    y, sigma = numeric(in_unit(y, unit, "y"), "y"), plain_noise(sigma, unit, "sigma")
    if y.ndim > 1 + each or not y.size or y.dtype.kind == "c":
        raise InputError(
            "y must be one real reading, or a list of repeated readings at one x. With each=True, "
            "it has one of those for each x."
        )
    if each:
        pieces, notes = _solve_each(calibration, propagation, np.atleast_1d(y), sigma, group)
    else:
        piece, x = calibration.solve(propagation, y, sigma, group)
        pieces, notes = [piece], calibration.extrapolation({f"x = {x:.4g}": x})
    table = np.hstack([piece.table for piece in pieces])
    notes[:0] = propagation.notes(table[UNDEFINED, table[UNDEFINED] < 1], "x")
    shape, unit = (len(pieces),) * each, calibration.abscissa.caption.unit
    read = f"{'each of ' * each}the reading{'s' * (y.size > 1)} {listed(np.ravel(y))}"
    definition = f"{calibration.abscissa.caption.title} that gave {read}"
    return Prediction.of(table, shape, level, tuple(notes), unit, definition, Spread(pieces))


def _solve_each(
    calibration: "Calibration", propagation: Propagation, y: Array, sigma: Any, group: Any
) -> tuple[list[Piece], list[str]]:
    """One x for each row of `y`. A row that fixes none has NaN, and does not stop the others."""
    sigmas = [sigma] * len(y)
    if not (sigma is None or isinstance(sigma, NoiseModel)):
        shaped = Observations(np.zeros(y.shape))
        sigmas = list(readings.given_sigma(sigma, shaped, "sigma").reshape(len(y), -1))
    nothing = np.full((UNDEFINED + 1, 1), np.nan)
    nothing[FIRST_ORDER:] = [[0], [1]]
    pieces, found, failed = [Piece(propagation, nothing)] * len(y), {}, {}
    with progress("Inverting") as report:
        for i, (row, own) in enumerate(zip(y.reshape(len(y), -1), sigmas, strict=True)):
            kept = ~np.isnan(row) | np.isnan(row).all()
            own = own[kept] if isinstance(own, np.ndarray) else own
            try:
                pieces[i], x = calibration.solve(propagation, row[kept], own, group)
                found[f"x[{i}] = {x:.4g}"] = x
            except InputError as error:
                failed[f"y[{i}]"] = error
            report((i + 1) / len(y))
    notes = calibration.extrapolation(found)
    for name, cause in islice(failed.items(), 1):
        if not found:
            raise cause
        notes.append(f"x is NaN for {listed(failed, most=5)}. For {name}: {cause}")
    return pieces, notes


class Calibration:
    """A fitted curve of one predictor, at one of an observation's values, to be solved for x."""

    @np.errstate(all="ignore")
    def __init__(self, result: Record, dataset: Dataset, output: int | None, within: Any) -> None:
        abscissa, observations = Abscissa.of(dataset), dataset.observations
        if abscissa is None or np.ptp(observations.sizes):
            raise UnsupportedError(
                "invert needs a model of one real predictor. Use derive instead."
            )
        width = int(observations.sizes[0])
        output = 0 if output is None and width == 1 else output
        if not isinstance(output, int | np.integer) or not 0 <= output < width:
            raise InputError(
                f"Say which of an observation's values was read: output=0 to {width - 1}."
            )
        self.result, self.dataset, self.abscissa, self.output = result, dataset, abscissa, output
        self.within = _range(in_unit(within, abscissa.caption.unit, "within"))
        self.centre, self.known = centre_of(result), abscissa.values[~observations.unused]
        self.span, self._fit = (self.known.min(), self.known.max()), Curve(result, dataset)
        probe = np.quantile(self.known, [0.23, 0.41, 0.87])
        self.rowwise = self._fit.is_rowwise(abscissa.as_x(probe))
        placed, values = self.placed(probe)
        single = Shifted.of(placed, abscissa, np.zeros(1), np.ones(1))
        near = np.append(self.centre[:-1], self.known.mean())
        self.curve = Function(result, single, values[:1], near)
        self.roots = Roots(self._fitted, self.known, self.within)

    @np.errstate(all="ignore")
    def solve(
        self, propagation: Propagation, y: Array, sigma: Any, group: Any
    ) -> tuple[Piece, float]:
        """For repeated readings `y`: the distribution of x, and where the fitted curve has it."""
        signal = partial(_signal, self.result, self.abscissa, y, sigma, group, self.output)
        target, extra, widths = signal(self.roots.middle)
        inverse = Inverse(self, target, extra)
        if widths:  # the noise may follow x, which is known only now
            target, extra, widths = signal(inverse.x)
            inverse = Inverse(self, target, extra)
            inverse.widen_with(widths)
        piece = Piece.of(propagation, inverse)
        low, high, undefined = piece.table[[LOW, HIGH, UNDEFINED], 0]
        if not np.isfinite([low, high]).all():
            raise InputError(
                f"The reading {target:g} does not determine x: within its uncertainty, the curve "
                f"may never reach it. {undefined:.1%} of the draws have no solution, so the "
                f"interval is [{low:.4g}, {high:.4g}]."
            )
        return piece, inverse.x

    def extrapolation(self, solutions: Mapping[str, float]) -> list[str]:
        """A note, if any of `solutions` lies beyond the data."""
        low, high = self.span
        beyond = [n for n, x in solutions.items() if max(low - x, x - high) > 0.01 * (high - low)]
        note = (
            f"This is an extrapolation: {listed(beyond, most=5)}, and the data's run from {low:g} "
            f"to {high:g}. The uncertainty takes the model to hold that far."
        )
        return [note] if beyond else []

    def at(self, points: Array, x: Array) -> Array:
        """The curve for each point at its own x."""
        return self.curve(np.column_stack([points[:, :-1], x]))[:, self.output]

    def placed(self, values: Array) -> tuple[Dataset, Array]:
        """The data set at these x, and the fitted curve there."""
        x = self.abscissa.as_x(values)
        placed = self._fit.dataset if self.rowwise else self._fit.at(x)
        return replace(placed, x=x), evaluate(self.result, placed, x, self.centre)

    def _fitted(self, x: Array) -> Array:
        if len(x) > 4 and not self.curve.batched:
            with suppress(Exception):  # one x may be outside the model's domain
                values = np.ascontiguousarray(self.placed(x)[1]).view(float)
                return values.reshape(len(x), -1)[:, self.output]
        return self.at(np.tile(self.centre, (len(x), 1)), x)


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
            with suppress(Exception):
                inside = np.unique(grid.clip(*ends))
                return inside, Function(own.result, *own.placed(inside), own.centre)
        return None


def _signal(
    result: Record, abscissa: Abscissa, y: Any, sigma: Any, group: Any, output: int, x: float
) -> tuple[float, Extra, Callable[[Array], Array] | None]:
    """The curve's value from readings at `x`, its error, and how their noise may vary with x."""
    y = np.atleast_1d(y)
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
    scatter = pattern.scatter(new, np.array(places))
    target, extra = signal_from_noise(result, y, scatter)
    errors = scatter.shared_errors(centre_of(result)[:-1], np.full(len(y), target))
    shared = {name: float(error.mean()) for name, error in errors.items()}
    extra = replace(extra, scale=int(scatter.scale[0]), shared=shared)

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
