"""Gauss-Newton steps in a trust region, for a far start in coordinates that share one unit.

A logarithm that hardly matters has almost no slope, so a step that is damped by the slopes leaps
along it to a bound. One of a limited length crosses such plateaus, and follows the valleys.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import Steps, Surface
from ppe_framework.numerics.local import Local

FIRST_RADIUS, MOST_RADIUS = 2.0, 6.0  # longer steps cross plateaus, and leap over valleys
TOLERANCE = 1e-3  # left to gain
PACE_STEPS, LEAST_FALL = 8, 0.04  # a descent ends once it falls by less in that many steps


def approach(surface: Surface, points: Array, units: Array, iterations: int) -> Local:
    """Where descents from `points`, `(k, n)`, end. Lengths are measured in `units`, `(n,)`."""
    box = SimpleNamespace(lower=surface.lower, upper=surface.upper)
    box.stiffened = lambda local, columns: np.ones_like(columns) / units
    state, radii = surface.local(points, True), np.full(len(points), FIRST_RADIUS)
    active, past = np.flatnonzero(np.isfinite(state.values)), []
    for _ in range(iterations):
        past.append(state.values.copy())
        if len(past) > PACE_STEPS:
            active = active[(past.pop(0) - state.values)[active] > LEAST_FALL]
        if not len(active):
            break
        here = state[active]
        trial, gain = _step(box, here, radii[active])
        moves, there = trial - here.points, surface.local(trial, True)
        size, bend = lengths(moves / units), np.vecdot(here.root, moves[:, None])
        promised = np.fmax(-np.vecdot(here.gradient, moves) - np.vecdot(bend, bend) / 2, 1e-300)
        # A step along a curved valley ends on its side, from where a short one leads back down.
        is_poor = (here.values - there.values < promised / 2) & np.isfinite(there.values)
        if len(poor := np.flatnonzero(is_poor & (size > 0))):
            second = surface.local(_step(box, there[poor], size[poor] / 2)[0], True)
            is_lower = second.values < there.values[poor]
            there[poor[is_lower]] = second[is_lower]
        share, radius = (here.values - there.values) / promised, radii[active]
        radius = np.where(share > 0.75, np.clip(2 * size, radius, MOST_RADIUS), radius)
        radii[active] = np.where(share > 0.25, radius, np.fmax(size, radius / 3) / 3)
        state[active[share > 0]] = there[share > 0]
        active = active[gain > TOLERANCE]
    return state


def _step(box: Any, here: Local, radii: Array) -> tuple[Array, Array]:
    """The best points within `radii` of `here`, and what an undamped step would gain."""
    held, rows = np.zeros(here.points.shape, dtype=bool), np.arange(len(here))
    for _ in range(3):  # a parameter on a bound is held if its step leads out
        steps, damping = Steps(box, here, held), np.zeros(len(here))
        for _ in range(8):  # Newton's method on 1 / length, as in More and Sorensen (1983)
            curvature = steps.curvature + damping[:, None] + 1e-24
            squares = (steps.slope / curvature) ** 2
            length, fall = np.sqrt(squares.sum(axis=1)), (squares / curvature).sum(axis=1)
            damping = np.fmax(damping + (length / radii - 1) * length**2 / fall, 0)
        trial = (here.points + (step := steps.take(rows, damping)[0])).clip(box.lower, box.upper)
        if not (blocked := (trial == here.points) & (step != 0)).any():
            break
        held |= blocked
    return trial, steps.gain
