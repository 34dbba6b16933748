"""`invert`: the x that gave a new reading, by classical calibration (inverse regression).

It solves f(x, p) = reading + error, and propagates the parameters p and that error to x.
"""

from collections.abc import Iterator
from contextlib import suppress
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
from ppe_framework.results.budget import Origin, Piece
from ppe_framework.results.calibration import Calibration, Signal
from ppe_framework.results.inputs import column_captions
from ppe_framework.results.inverses import Inverse
from ppe_framework.results.prediction import Prediction
from ppe_framework.results.propagation import Propagation
from ppe_framework.results.readings import given_sigma
from ppe_framework.results.record import require_level
from ppe_framework.results.summaries import FIRST_ORDER, HIGH, LOW, UNDEFINED

FEWEST_TOGETHER = 4  # readings, below which setting up costs more than solving together saves
DRAWN_TOGETHER, MOST_TOGETHER = 16, 5000  # through draws and to first order: more take more memory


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
