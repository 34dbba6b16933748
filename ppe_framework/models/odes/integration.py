"""One call of SciPy's LSODA for a stack of members, watched so that it always ends.

LSODA turns to its stiff method by itself, and bounds the largest error, so none hides among many.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array

STALLED = 1e-12  # of the time so far, as the progress between two looks
HUGE = 1e40  # times a state's size at the start
SLIGHT = 1e-4  # of that size


class Accuracy(NamedTuple):
    """The tolerances: `absolute` is a share of a state's size. Where the equations read the time,
    the solution takes at least `steps` steps, so as not to miss a pulse.
    """

    relative: float
    absolute: float
    steps: int


@dataclass
class Stopped(Exception):
    """The stack could not go on from `time`. Each member's `pace`, `(k,)`, is the relative rate of
    its quickest state there, and infinite if it has none.
    """

    time: float
    pace: Array
    is_exhausted: bool = False


class Integration:
    """`rates` takes and gives k members of d states, flat. `sizes` is `(k, d)`.

    `calls` counts the evaluations of `rates`, of which there will be about `most` at most.
    """

    def __init__(
        self, rates: Callable[[float, Array], Any], sizes: Array, accuracy: Accuracy, most: float
    ) -> None:
        self.rates, self.accuracy, self.most, self.calls = rates, accuracy, most, 0
        self._sizes, self._shape = sizes.ravel(), sizes.shape

    def advance(self, states: Array, start: float, times: Array, longest: float) -> Array:
        """From `states`, `(k, d)`, at `start` to each of the ordered `times`: `(times, k, d)`."""
        from scipy.integrate import ODEintWarning, odeint

        if not len(times) or times[-1] == start:
            return np.broadcast_to(states, (len(times), *self._shape))
        rates, isfinite, (count, width) = self.rates, math.isfinite, self._shape
        interval = 60 + 4 * width  # longer than a Jacobian takes, during which time stands still
        left, seen, latest = interval, math.inf, (0.0, states.ravel())

        # The clock starts at 0, where it is fine enough for the quickest transient.
        def watched(y: Array, elapsed: float) -> Any:
            nonlocal left, seen, latest
            slopes = rates(start + elapsed, y)
            if not isfinite(sum(slopes) if type(slopes) is list else slopes.dot(slopes)):
                slopes = self._mended(start + elapsed, y, states)
            left -= 1
            if not left:
                self.calls += interval
                is_stalled = abs(elapsed - seen) <= STALLED * abs(elapsed)
                if is_stalled or (np.abs(y) > HUGE * self._sizes).any():
                    raise self._stopped(start + elapsed, y)
                if self.calls > self.most:
                    raise self._stopped(start + elapsed, y, is_exhausted=True)
                left, seen, latest = interval, elapsed, (elapsed, y.copy())
            return slopes

        grid, band = np.append(0, times - start), width - 1 if count > 1 else None
        with silenced(category=ODEintWarning):
            path, report = odeint(
                watched, states.ravel(), grid, tcrit=grid[-1:], hmax=longest, ml=band, mu=band,
                rtol=self.accuracy.relative, atol=self.accuracy.absolute * self._sizes,
                mxstep=2**30, full_output=True,
            )  # fmt: skip
        self.calls += interval - left
        if "successful" not in report["message"]:
            raise self._stopped(start + latest[0], latest[1])
        return path[1:].reshape(len(times), count, width)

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
        return Stopped(t, pace.reshape(self._shape).max(axis=1), is_exhausted)
