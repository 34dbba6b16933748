"""Solve a curve for x: once with care for how many solutions it has, and then for each draw."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from ppe_framework.base.errors import InputError, Message, Remedy, listed
from ppe_framework.base.types import Array

GRID = 400  # places at which solutions are counted: more tell closer ones apart, and cost more
FARTHEST = 1e6  # times the data's range: beyond it, a curve is taken never to reach the reading
MOST_STEPS = 80  # of a walk: more get nearer to a pole, but prolong those that have no solution

Miss = Callable[[Array, Array], Array]
"""The curve minus the reading, given an x for each of some rows."""


class Roots:
    """Solves `curve` `within` a range, or else among the `known` x, whose median is `middle`."""

    def __init__(self, curve: Callable[[Array], Array], known: Array, within: Array | None) -> None:
        low, high = (known.min(), known.max()) if within is None else within
        # The data's quantiles resolve a curve whose x span several decades.
        dense = np.quantile(known, np.linspace(0, 1, GRID // 4)).clip(low, high)
        self._grid = np.unique(np.concatenate([np.linspace(low, high, GRID), dense]))
        self._curve, self._values, self._within = curve, curve(self._grid), within
        self.middle = float(np.median(known))

    def are_single(self, targets: Array) -> Array:
        """Whether the curve only rises or only falls, and passes each of `targets` on its way."""
        values = self._values
        steps = np.diff(values) * np.sign(values[-1] - values[0])
        return (steps >= 0).all() & (targets > values.min()) & (targets < values.max())

    def singles(self, targets: Array) -> Array:
        """The x for each of `targets`, or NaN unless it is single."""
        way, grid = np.sign(self._values[-1] - self._values[0]), self._grid
        at = np.searchsorted(way * self._values, way * targets).clip(1, len(grid) - 1)

        def miss(x: Array, rows: Array) -> Array:
            return self._curve(x) - targets[rows]

        misses = self._values[at - 1] - targets, self._values[at] - targets
        x = _refine(miss, np.arange(len(at)), grid[at - 1], grid[at], *misses)
        return np.where(self.are_single(targets), x, np.nan)

    def only(self, target: float) -> float:
        """The one x at which the curve is `target`.

        Failing one among the known x, the curve is followed outwards while it nears `target`.
        """
        grid, within, (low, high) = self._grid, self._within, self._grid[[0, -1]]

        def miss(x: Array, rows: Array) -> Array:
            return self._curve(x) - target

        misses = self._values - target
        at = np.flatnonzero(np.sign(misses[:-1]) * np.sign(misses[1:]) < 0)
        found = [
            *grid[misses == 0],
            *_refine(miss, at, grid[at], grid[at + 1], misses[at], misses[at + 1]),
        ]
        found = [x for x in found if not np.isnan(x)]
        if not found and within is None and len(grid) > 1:
            for end, inner in ((0, 1), (-1, -2)):
                slope = (misses[end] - misses[inner]) / (grid[end] - grid[inner])
                if abs(misses[end]) < abs(misses[inner]):
                    found += [*follow(miss, 1, grid[end], slope, FARTHEST * (high - low))]
        solutions = np.unique([x for x in found if np.isfinite(x)])
        if not len(solutions):
            values = misses[np.isfinite(misses)] + target
            reach = (
                f"runs from {values.min():.6g} to {values.max():.6g}" if len(values) else "is NaN"
            )
            beyond = ", and it does not get there beyond them" if within is None else ""
            finding = (
                f"No x gives the reading {target:g}. For x from {low:g} to {high:g} the fitted "
                f"curve {reach}{beyond}."
            )
            remedy = Remedy(" To look elsewhere, pass within=(low, high).", "")
            raise InputError(Message(finding, remedy))
        if len(solutions) > 1:
            some = listed((f"{x:.6g}" for x in solutions), most=6)
            raise InputError(
                f"Several x give the reading {target:g}: {some}. Choose with within=(low, high)."
            )
        return float(solutions[0])


def crossings(grid: Array, misses: Array, start: float, slope: float) -> Array:
    """Where each row of `misses` on a fine `grid` gets to zero, walking downhill from `start`.

    It is infinite if a row stops getting nearer, and NaN where the grid can't tell.
    """
    middle, rows = np.abs(grid - start).argmin(), np.arange(len(misses))[:, None]
    way = np.where(misses[:, middle] * slope > 0, -1, 1)
    places = middle + way[:, None] * np.arange(len(grid) + 1)
    inside = places.clip(0, len(grid) - 1)
    x, walked = grid[inside], np.where(places == inside, misses[rows, inside], np.nan)
    ratios = walked[:, 1:] / walked[:, :-1]
    last = np.argmin((ratios > 0) & (ratios < 1), axis=1)[:, None]
    near, far, ratio = x[rows, last], x[rows, last + 1], ratios[rows, last]
    crossed = np.where(np.isfinite(ratio) & (ratio <= 0), near + (far - near) / (1 - ratio), np.nan)
    return np.where((ratio >= 1) & (last > 0), way[:, None] * np.inf, crossed)[:, 0]


def follow(miss: Miss, count: int, start: Any, slope: Any, reach: float = np.inf) -> Array:
    """For each of `count` rows, walk from `start` towards zero until `miss` changes its sign.

    Steps grow while they help, and shrink at a turning point, a pole or the end of the curve's
    domain. A row that never gets there has an infinite solution, in the direction of its walk.
    """
    rows, near = np.arange(count), np.full(count, start)
    start, near_miss = near.copy(), miss(near, rows)
    step = -1.2 * near_miss / slope
    solutions = np.where(np.abs(step) <= 1e-13 * abs(start), near, np.sign(step) * np.inf)
    far, far_miss = np.full(count, np.nan), np.full(count, np.nan)
    step = np.sign(step) * np.abs(step).clip(4 * np.spacing(abs(start)), reach / FARTHEST)
    active = rows[np.isinf(solutions)]
    for _ in range(MOST_STEPS):
        if not len(active):
            break
        trial = near[active] + step[active]
        trial_miss = miss(trial, active)
        ratio = trial_miss / near_miss[active]
        crossed, better = (ratio <= 0) & np.isfinite(ratio), (ratio > 0) & (ratio < 1)
        far[active[crossed]], far_miss[active[crossed]] = trial[crossed], trial_miss[crossed]
        near[active[better]], near_miss[active[better]] = trial[better], trial_miss[better]
        step[active] *= np.where(better, 2, 0.25)
        moving = near[active] + step[active] != near[active]
        active = active[~crossed & moving & (np.abs(near[active] - start[active]) < reach)]
    at = rows[~np.isnan(far)]
    refined = _refine(miss, at, near[at], far[at], near_miss[at], far_miss[at])
    solutions[at] = np.where(np.isnan(refined), solutions[at], refined)
    return solutions


def _refine(miss: Miss, rows: Array, one: Array, other: Array, *misses: Array) -> Array:
    """The zero in each bracket by Chandrupatla's method, and NaN for a pole or a jump.

    `misses` are those at its ends.
    """
    if not len(rows):
        return np.empty(0)
    low, width = np.minimum(one, other), np.abs(other - one)

    def scaled(share: Array, which: Array) -> Array:
        at = which.astype(int)
        return miss(low[at] + share * width[at], rows[at])

    found = find_root(scaled, (0.0, 1.0), args=(np.arange(len(rows)),), tolerances={"xatol": 1e-11})
    x = low + found.x * width
    closed = np.abs(found.f_x) <= 1e-2 * np.abs(misses).max(axis=0)
    return np.where(closed | (width <= 1e-9 * np.abs(x)), x, np.nan)
