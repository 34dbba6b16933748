"""Where functions of time cross given levels, for many sets of parameters at once.

The functions are taken from the inside of an expression outwards. The crossings of the inner ones
join the samples, so that an outer one is smooth between two samples, and seldom turns there.
"""

from collections.abc import Callable

import numpy as np

from ppe_framework.base.types import Array

FIRST_SAMPLES = 33  # over the span. More would see a quicker turn of the innermost function
# From k times and the member of each, the function's e elements: `(e, k)`.
Function = Callable[[Array, Array], Array]


class TooMany(ArithmeticError):
    """A function crosses its levels more often than is allowed."""


def resolution(times: Array, span: float) -> Array:
    """Times that are closer than this differ by rounding alone."""
    return 32 * np.spacing(np.maximum(np.abs(times), 1e-3 * span))


class Samples:
    """Ordered `times` from `low` to `high` for each of `count` members, who are their `owners`."""

    def __init__(self, count: int, low: float, high: float, most: float) -> None:
        self.times = np.tile(np.linspace(low, high, FIRST_SAMPLES), count)
        self.owners = np.repeat(np.arange(count), FIRST_SAMPLES)
        self._low, self._high, self._most = low, high, most
        self._found = self.times[:0], self.owners[:0]

    def turns(self, function: Function) -> tuple[Array, Array]:
        """The times and owners of its maxima and minima, where it may barely pass a level."""
        values = self._sampled(function)
        rises = np.diff(values)
        is_clear = np.diff(self.times) > 4 * self._resolution(self.times[1:])
        is_clear = is_clear & (np.abs(rises) > 1e-13 * np.abs(values[:, 1:]))
        is_turn = (rises[:, 1:] * rises[:, :-1] < 0) & is_clear[:, 1:] & is_clear[:, :-1]
        elements, places = np.nonzero(is_turn)
        times, owners = self.times[places], self.owners[places]
        if len(places):
            from scipy.optimize.elementwise import find_minimum

            def depth(t: Array, owners: Array, elements: Array, signs: Array) -> Array:
                return signs * _picked(function, t, owners, elements)

            bracket = times, self.times[places + 1], self.times[places + 2]
            signs = -np.sign(rises[elements, places])
            times = find_minimum(depth, bracket, args=(owners, elements, signs)).x
        return self._add(times, owners)

    def crossings(self, function: Function, levels: Array | None) -> tuple[Array, Array]:
        """The times and owners at which it passes the ordered `levels`, or else a whole number."""
        values = self._sampled(function)
        ranks = np.floor(values) if levels is None else np.searchsorted(levels, values)
        is_gap = (np.diff(self.owners) == 0) & np.isfinite(np.diff(values))
        counts = np.where(is_gap, np.abs(np.diff(ranks)), 0)
        if counts.sum() > self._most:
            raise TooMany
        elements, places = np.nonzero(counts)
        counts = counts[elements, places].astype(int)
        onward = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        elements, places = np.repeat(elements, counts), np.repeat(places, counts)
        passed = np.minimum(ranks[elements, places], ranks[elements, places + 1]) + onward
        wanted, owners = passed + 1 if levels is None else levels[passed], self.owners[places]

        def excess(t: Array, owners: Array, elements: Array, wanted: Array) -> Array:
            return _picked(function, t, owners, elements) - wanted

        ends = np.array([places, places + 1])
        heights = values[elements, ends] - wanted
        times = self._roots(excess, self.times[ends], heights, (owners, elements, wanted))
        return self._add(times, owners)

    def _roots(
        self, excess: Callable[..., Array], ends: Array, heights: Array, args: tuple[Array, ...]
    ) -> Array:
        """Most functions are straight, and two secant steps find their roots to rounding."""
        if not ends.size:
            return ends[0]
        run = (ends[1] - ends[0]) / (heights[1] - heights[0])
        times = ends[0] - heights[0] * run
        times = np.clip(times - np.nan_to_num(excess(times, *args) * run), *ends)
        room = self._resolution(times)
        is_jump = ends[1] - ends[0] <= 4 * room  # of an inner function, whose time is known
        times[is_jump] = ends.mean(axis=0)[is_jump]
        before, after = (excess(times + side * room / 8, *args) for side in (-1, 1))
        if (rest := ~(is_jump | (before * after <= 0))).any():
            from scipy.optimize.elementwise import find_root

            times[rest] = find_root(excess, ends[:, rest], args=tuple(a[rest] for a in args)).x
        return times

    def _add(self, times: Array, owners: Array) -> tuple[Array, Array]:
        self._found = times[np.isfinite(times)], owners[np.isfinite(times)]
        return self._found

    def _sampled(self, function: Function) -> Array:
        """Each time that was last found becomes two samples, since `function` may jump there."""
        times, owners = self._found
        if len(times):
            room = self._resolution(times)
            every = np.concatenate([self.times, times - room, times + room])
            whose = np.concatenate([self.owners, owners, owners])
            order = np.lexsort([every, whose])
            self.times, self.owners = every[order].clip(self._low, self._high), whose[order]
        return function(self.times, self.owners)

    def _resolution(self, times: Array) -> Array:
        return resolution(times, self._high - self._low)


def _picked(function: Function, times: Array, owners: Array, elements: Array) -> Array:
    return function(times, owners.astype(int))[elements.astype(int), np.arange(len(times))]
