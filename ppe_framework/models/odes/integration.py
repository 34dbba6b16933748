"""One call of SciPy's LSODA for a stack of members, watched so that it always ends.

LSODA turns to its stiff method by itself, and bounds the largest error, so none hides among many.
"""

import inspect
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array

STALLED = 1e-12  # of the time so far, as the progress between two looks
MOST_RETREATS = 9  # of one step; at the next, LSODA gives up, and before SciPy 1.17 prints
CROSSING = 1e-11  # of the span, as the step that crosses a jump
HUGE = 1e40  # times a state's size at the start
SLIGHT = 1e-4  # of that size


class Accuracy(NamedTuple):
    """The tolerances: `absolute` is a share of a state's size. Where the equations read the time,
    the solution takes at least `steps` steps, so as not to miss a broad pulse. Linear equations
    are solved to rounding instead, if it `allows_exponential`.
    """

    relative: float
    absolute: float
    steps: int
    allows_exponential: bool = False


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
    """The steps have shrunk to nothing at `time`, or the first of them has."""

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
    """`rates` takes and gives k members of d states, flat. `sizes` is `(k, d)`.

    `calls` counts the evaluations of `rates`, of which there will be about `most` at most. LSODA
    can't run inside itself, so where the rates call it, and it `is_nested`, SciPy's BDF takes over.
    """

    def __init__(
        self,
        rates: Callable[[float, Array], Any],
        sizes: Array,
        accuracy: Accuracy,
        most: float,
        is_nested: bool,
    ) -> None:
        self._solver = self._bdf if is_nested else self._lsoda
        self.rates, self.accuracy, self.most, self.calls = rates, accuracy, most, 0
        self._sizes, self._shape = sizes.ravel(), sizes.shape
        self._floor = accuracy.absolute * self._sizes

    def advance(self, states: Array, start: float, times: Array, longest: float) -> Array:
        """From `states`, `(k, d)`, at `start` to each of the ordered `times`: `(times, k, d)`."""
        span, first_step = abs(times[-1] - start), 0.0
        while True:  # the floor at least doubles, and each attempt counts towards `most`
            try:
                return self._run(states, start, times, longest, first_step)
            except Snag as snag:
                floor = CROSSING * span * self._jumps(snag.time, snag.states, span)
                if snag.is_first and not first_step:
                    first_step = 1e-20 * span  # stiff states in balance hide how short it must be
                elif (floor > 2 * self._floor).any() and self.calls < self.most:
                    self._floor = np.maximum(self._floor, floor)
                else:
                    raise Stopped(snag.time, self._pace(snag.time, snag.states)) from None

    def _run(
        self, states: Array, start: float, times: Array, longest: float, first_step: float
    ) -> Array:
        # The clock starts at 0, where it is fine enough for the quickest transient. The equations
        # see times just inside the span, since a switch may stand at either end.
        grid, (count, width) = np.append(0, times - start), self._shape
        margin = min(8 * math.ulp(max(abs(start), abs(times[-1]))) / abs(grid[-1]), 0.25)
        origin, scale = float(start + margin * grid[-1]), float(1 - 2 * margin)
        rates, isfinite = self.rates, math.isfinite
        interval = 60 + 4 * width  # longer than a Jacobian takes, during which time stands still
        left, seen, last, retreats, has_moved = interval, math.inf, 0.0, 0, False

        def watched(y: Array, elapsed: float) -> Any:
            nonlocal left, seen, last, retreats, has_moved
            t, reach = origin + scale * elapsed, abs(elapsed)
            slopes = rates(t, y)
            if not isfinite(sum(slopes) if type(slopes) is list else slopes.dot(slopes)):
                slopes = self._mended(t, y, states)
            if reach > last:
                retreats, has_moved = 0, last > 0
            elif reach < last and (retreats := retreats + 1) == MOST_RETREATS:
                raise Snag(t, y.copy(), not has_moved)
            left, last = left - 1, reach
            if not left:
                self.calls += interval
                if abs(reach - seen) <= STALLED * reach or (np.abs(y) > HUGE * self._sizes).any():
                    raise Snag(t, y.copy())
                if self.calls > self.most:
                    raise Stopped(t, self._pace(t, y), is_exhausted=True)
                left, seen = interval, reach
            return slopes

        path = self._solver(watched, states.ravel(), grid, longest, first_step)
        self.calls += interval - left
        if path is None:
            raise Stopped(start, self._pace(start, states.ravel()))
        return path[1:].reshape(len(times), count, width)

    def _lsoda(
        self, rates: Callable[..., Any], y: Array, grid: Array, longest: float, first_step: float
    ) -> Array | None:
        from scipy.integrate import ODEintWarning, odeint

        band = self._shape[1] - 1 if self._shape[0] > 1 else None
        with suppress(ODEintWarning), silenced("error", ODEintWarning):  # it warns of any failure
            return odeint(
                rates, y, grid, tcrit=grid[-1:], ml=band, mu=band,
                rtol=self.accuracy.relative, atol=self._floor,
                h0=math.copysign(first_step, grid[-1]), hmax=longest, mxstep=2**30,
            )  # fmt: skip
        return None

    def _bdf(
        self, rates: Callable[..., Any], y: Array, grid: Array, longest: float, first_step: float
    ) -> Array | None:
        from scipy import sparse
        from scipy.integrate import solve_ivp

        count, width = self._shape
        blocks = sparse.block_diag([np.ones((width, width))] * count) if count > 1 else None
        found = solve_ivp(
            lambda t, y: rates(y, t), grid[[0, -1]], y, "BDF", dense_output=True,
            rtol=self.accuracy.relative, atol=self._floor, jac_sparsity=blocks,
            first_step=first_step or None, max_step=longest or np.inf,
        )  # fmt: skip
        return found.sol(grid).T if found.success else None

    def _jumps(self, t: float, y: Array, span: float) -> Array:
        """By how much each state's rate jumps about here. One that is still at 0 needs a tolerance
        in proportion, or no step would be short enough.
        """
        nudge, room = 1e-6 * span, 1e-6 * np.abs(y)
        shift = np.clip(nudge * np.asarray(self.rates(t, y)), -room, room)
        before, after = (np.asarray(self.rates(t + s * nudge, y + s * shift)) for s in (-1, 1))
        jumps = np.where(abs(after - before) > 0.01 * abs(after), abs(after - before), 0)
        return np.tile(
            np.nan_to_num(jumps, posinf=0).reshape(self._shape).max(axis=0), self._shape[0]
        )

    def _mended(self, t: float, y: Array, first: Array) -> Array:
        """A state that comes to rest at 0 may step below it, where its root has no value."""
        slopes, is_below = np.asarray(self.rates(t, y)), (y < 0) & (first.ravel() >= 0)
        if is_below.any():
            is_below &= np.asarray(self.rates(t, np.where(is_below, 0, y))) >= 0
            slopes = np.where(np.isfinite(slopes), slopes, self.rates(t, np.where(is_below, 0, y)))
        if not np.isfinite(slopes).all():
            raise Stopped(t, self._pace(t, y))
        return slopes

    def _pace(self, t: float, y: Array) -> Array:
        pace = np.abs(self.rates(t, y)) / (np.abs(y) + SLIGHT * self._sizes)
        pace[np.isnan(pace) | ~(np.abs(y) <= HUGE * self._sizes)] = np.inf
        return pace.reshape(self._shape).max(axis=1)
