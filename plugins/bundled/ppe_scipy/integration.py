"""One call of SciPy's LSODA for a stack of members, watched so that it always ends.

LSODA turns to its stiff method by itself, and bounds the largest error, so none hides among many.
"""

import inspect
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ppe_framework.plugin import Array, Stretch, silenced

STALLED = 1e-12  # of the time so far, as the progress between two looks
MOST_RETREATS = 9  # of one step; at the next, LSODA gives up, and before SciPy 1.17 prints
CROSSING = 1e-11  # of the span, as the step that crosses a jump
HUGE = 1e40  # times a state's size at the start
SLIGHT = 1e-4  # of that size

_IS_NESTED: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # for each of the rates


@dataclass
class Stopped(Exception):
    """The stack could not go on from `time`. Each member's `pace`, `(k,)`, is the relative rate of
    its quickest state there, and infinite if it has none.
    """

    time: float
    pace: Array
    is_exhausted: bool = False


@dataclass
class Snag(Exception):
    """The steps have shrunk to nothing at the elapsed `time`, or the first of them has."""

    time: float
    states: Array
    is_first: bool = False


def calls_lsoda(function: Callable[[], Any]) -> bool:
    """Whether `function` does, however deep inside. SciPy can't be asked if one is running."""
    from scipy.integrate import LSODA, ode, odeint

    called, tracer = set(), sys.gettrace()
    sys.settrace(lambda frame, event, argument: called.add(frame.f_code))
    try:
        function()
    finally:
        sys.settrace(tracer)
    return any(
        inspect.unwrap(one).__code__ in called for one in (odeint, ode.integrate, LSODA.__init__)
    )


class Integration:
    """The `rows` of a stretch as k members, flat, whose `parameters` are `(p, k)`.

    Its clock starts at 0, where it is fine enough for the quickest transient, and runs for the
    longest of their spans. `calls` counts the evaluations of the rates, of which there will be
    about `most` at most. `event` is the time at which a condition turned, if one did.
    """

    def __init__(self, stretch: Stretch, rows: Array, parameters: Array, most: float) -> None:
        members = stretch.states.shape[1]
        start, end = stretch.start[rows].repeat(members), stretch.end[rows].repeat(members)
        sizes, own = stretch.sizes[rows].repeat(members, axis=0), stretch.rates.flat(parameters)
        self._sizes, self._shape, self.span = sizes.ravel(), sizes.shape, abs(end - start).max()
        self._floor, self._stretch = stretch.accuracy.absolute * self._sizes, stretch
        self._row, self._parameters, self.most, self.calls = rows[0], parameters, most, 0
        self.event: float | None = None
        # The equations see times just inside the span, since a switch may stand at either end.
        rounding = 8 * np.spacing(np.maximum(abs(start), abs(end)))
        margins = np.minimum(rounding / abs(end - start), 0.25)
        ratios = (end - start) / self.span
        origin, pace = start + margins * (end - start), (1 - 2 * margins) * ratios
        if not stretch.rates.reads_time or not (np.ptp(start) or np.ptp(end)):
            origin, pace = float(origin[0]), float(pace[0])
        factors, is_even = ratios.repeat(sizes.shape[1]), (ratios == 1).all()

        def rates(elapsed: float, y: Array) -> Any:
            slopes = own(origin + pace * elapsed, y)
            return slopes if is_even else factors * slopes

        self.rates = rates
        # LSODA can't run inside itself, so where the rates call it, SciPy's BDF takes over.
        if stretch.rates.calls_code and stretch.rates not in _IS_NESTED:
            first = stretch.states[rows].ravel()
            _IS_NESTED[stretch.rates] = calls_lsoda(lambda: rates(0.0, first))
        self._is_nested = _IS_NESTED.get(stretch.rates, False)

    def advance(self, states: Array, shares: Array) -> Array:
        """From `states`, `(k, d)`, to each of the rising `shares` of the span: `(shares, k, d)`."""
        first_step = 0.0
        while True:  # the floor at least doubles, and each attempt counts towards `most`
            try:
                return self._run(states, np.append(0, shares * self.span), first_step)
            except Snag as snag:
                floor = CROSSING * self.span * self._jumps(snag.time, snag.states)
                if snag.is_first and not first_step:
                    first_step = 1e-20 * self.span  # stiff states in balance hide the need for it
                elif (floor > 2 * self._floor).any() and self.calls < self.most:
                    self._floor = np.maximum(self._floor, floor)
                else:
                    raise self._stopped(snag.time, snag.states) from None

    def _run(self, states: Array, grid: Array, first_step: float) -> Array:
        rates, isfinite, (count, width) = self.rates, math.isfinite, self._shape
        interval = 60 + 4 * width  # longer than a Jacobian takes, during which time stands still
        left, seen, last, retreats, has_moved = interval, math.inf, 0.0, 0, False

        def watched(y: Array, t: float) -> Any:
            nonlocal left, seen, last, retreats, has_moved
            slopes = rates(t, y)
            if not isfinite(sum(slopes) if type(slopes) is list else slopes.dot(slopes)):
                slopes = self._mended(t, y, states)
            if t > last:
                retreats, has_moved = 0, last > 0
            elif t < last and (retreats := retreats + 1) == MOST_RETREATS:
                raise Snag(t, y.copy(), not has_moved)
            left, last = left - 1, t
            if not left:
                self.calls += interval
                if abs(t - seen) <= STALLED * t or (np.abs(y) > HUGE * self._sizes).any():
                    raise Snag(t, y.copy())
                if self.calls > self.most:
                    raise self._stopped(t, y, is_exhausted=True)
                left, seen = interval, t
            return slopes

        is_plain = self._stretch.conditions is None and not self._is_nested
        integrate = self._at_once if is_plain else self._by_steps
        path = integrate(watched, states.ravel(), grid, first_step)
        self.calls += interval - left
        if path is None:
            raise self._stopped(0.0, states.ravel())
        return path[1:].reshape(-1, count, width)

    def _at_once(
        self, rates: Callable[..., Any], y: Array, grid: Array, first_step: float
    ) -> Array | None:
        from scipy.integrate import ODEintWarning, odeint

        band = self._shape[1] - 1 if self._shape[0] > 1 else None
        with suppress(ODEintWarning), silenced("error", ODEintWarning):  # it warns of any failure
            return odeint(
                rates, y, grid, tcrit=grid[-1:], ml=band, mu=band,
                rtol=self._stretch.accuracy.relative, atol=self._floor,
                h0=first_step, hmax=self._stretch.longest, mxstep=2**30,
            )  # fmt: skip
        return None

    def _by_steps(
        self, rates: Callable[..., Any], y: Array, grid: Array, first_step: float
    ) -> Array | None:
        """Slower, but it can stop at an event, and its last row is then the states there."""
        from scipy import integrate, sparse

        (count, width), options = self._shape, {}
        if count > 1 and self._is_nested:
            options = {"jac_sparsity": sparse.block_diag([np.ones((width, width))] * count)}
        elif count > 1:
            options = {"lband": width - 1, "uband": width - 1}
        solver = (integrate.BDF if self._is_nested else integrate.LSODA)(
            lambda t, y: rates(y, t), 0.0, y, grid[-1],
            rtol=self._stretch.accuracy.relative, atol=self._floor,
            first_step=first_step or None, max_step=self._stretch.longest or np.inf, **options,
        )  # fmt: skip
        path, done = np.full((len(grid), len(y)), np.nan), 0
        with silenced(category=UserWarning):  # of a failure, which its status tells too
            while solver.status == "running" and self.event is None:
                solver.step()
                if solver.status == "failed":
                    return None
                low, high = solver.t_old, solver.t
                if (has_turned := self._has_turned(high, solver.y)) or high >= grid[done]:
                    curve = solver.dense_output()
                    path[-1] = solver.y
                    for _ in range(60 * has_turned):
                        if self._has_turned(middle := (low + high) / 2, states := curve(middle)):
                            high, path[-1] = middle, states
                        else:
                            low = middle
                    self.event = self._time(high) if has_turned else None
                    reached = min(np.searchsorted(grid, high, "right"), len(grid) - 1)
                    path[done:reached], done = curve(grid[done:reached]).T, reached
        return path

    def _has_turned(self, elapsed: float, y: Array) -> bool:
        if (conditions := self._stretch.conditions) is None:
            return False
        found = conditions(self._time(elapsed), y[: self._shape[1], None], self._parameters[:, :1])
        return bool(((found[:, 0] != 0) != self._stretch.holds[self._row]).any())

    def _time(self, elapsed: float) -> float:
        """On the clock of the first member."""
        start, end = self._stretch.start[self._row], self._stretch.end[self._row]
        return end if elapsed >= self.span else start + math.copysign(elapsed, end - start)

    def _jumps(self, t: float, y: Array) -> Array:
        """By how much each state's rate jumps about here. One that is still at 0 needs a tolerance
        in proportion, or no step would be short enough.
        """
        nudge, room = 1e-6 * self.span, 1e-6 * np.abs(y)
        shift = np.clip(nudge * np.asarray(self.rates(t, y)), -room, room)
        before, after = (np.asarray(self.rates(t + s * nudge, y + s * shift)) for s in (-1, 1))
        jumps = np.where(abs(after - before) > 0.01 * abs(after), abs(after - before), 0)
        largest = np.nan_to_num(jumps, posinf=0).reshape(self._shape).max(axis=0)
        return np.tile(largest, self._shape[0])

    def _mended(self, t: float, y: Array, first: Array) -> Array:
        """A state that comes to rest at 0 may step below it, where its root has no value."""
        slopes, is_below = np.asarray(self.rates(t, y)), (y < 0) & (first.ravel() >= 0)
        if is_below.any():
            is_below &= np.asarray(self.rates(t, np.where(is_below, 0, y))) >= 0
            slopes = np.where(np.isfinite(slopes), slopes, self.rates(t, np.where(is_below, 0, y)))
        if not np.isfinite(slopes).all():
            raise self._stopped(t, y)
        return slopes

    def _stopped(self, t: float, y: Array, is_exhausted: bool = False) -> Stopped:
        pace = np.abs(self.rates(t, y)) / (np.abs(y) + SLIGHT * self._sizes)
        pace[np.isnan(pace) | ~(np.abs(y) <= HUGE * self._sizes)] = np.inf
        return Stopped(self._time(t), pace.reshape(self._shape).max(axis=1), is_exhausted)
