"""Damped Gauss-Newton descent from many points at once, inside bounds."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.optimise.objective import Local

LEAST_DAMPING = 1e-24
STALLED = 1e8
PACE_STEPS = 4
RETRIES = np.array([2.0, 30.0, 1000.0])  # factors on the damping, tried together after a bad step


class Surface(Protocol):
    lower: Array
    upper: Array

    def values(self, points: Array) -> Array: ...

    def local(self, points: Array, rough: bool = False) -> Local: ...


class Steps:
    """Gauss-Newton steps for any damping, from one decomposition of the scaled curvature.

    Parameters that are `held`, or that press on a bound, stay. `gain` is the fall in the
    objective that an undamped step promises.
    """

    def __init__(self, surface: Surface, local: Local, held: Array | None = None) -> None:
        free = ~pressed(surface, local) if held is None else ~(pressed(surface, local) | held)
        lengths = np.linalg.norm(local.root, axis=1)
        scale = np.where(free & (lengths > 1e-300), 1 / lengths, 0)
        _, singular, axes = np.linalg.svd(local.root * scale[:, None])
        self.curvature = singular**2
        self.axes = axes * scale[:, None]
        self.slope = (self.axes @ local.gradient[..., None])[..., 0]
        self.gain = 0.5 * (self.slope**2 / (self.curvature + LEAST_DAMPING)).sum(axis=1)
        self.least = np.where(self.curvature > LEAST_DAMPING, self.curvature, 1).min(axis=1)

    def take(self, rows: Array, damping: Array) -> tuple[Array, Array]:
        """The steps of `rows`, and the fall that each promises."""
        slope, curvature = self.slope[rows], self.curvature[rows]
        along = slope / (curvature + damping[:, None] + LEAST_DAMPING)
        promised = (along * (slope - 0.5 * curvature * along)).sum(axis=1)
        return -(along[:, None] @ self.axes[rows])[:, 0], promised


def pressed(surface: Surface, local: Local) -> Array:
    """Which parameters are at a bound, with the descent leading out."""
    low = (local.points <= surface.lower) & (local.gradient > 0)
    return low | ((local.points >= surface.upper) & (local.gradient < 0))


def descend(
    surface: Surface,
    points: Array,
    *,
    held: Array | None = None,
    tolerance: float = 1e-10,
    iterations: int = 200,
    damping: float = 0.0,
    rough: bool = False,
    abandon: Callable[[Local, Array], Array] | None = None,
) -> tuple[Local, Array]:
    """Minimise from each of `points`, `(k, n)`, until less than `tolerance` is left to gain.

    `held`, `(k, n)`, marks parameters that stay. `abandon(local, hope)` marks descents that are
    not worth finishing, given the most that each can still hope to fall.
    Returns where each ended, and whether it converged.
    """
    state = surface.local(points, rough)
    dampings = np.full(len(points), damping)
    converged = np.zeros(len(points), dtype=bool)
    active = np.flatnonzero(np.isfinite(state.values))
    past = np.full((PACE_STEPS, len(points)), np.inf)
    for iteration in range(iterations + 1):
        if not len(active):
            break
        here = state[active]
        steps = Steps(surface, here, None if held is None else held[active])
        pace = (past[iteration % PACE_STEPS, active] - here.values) / PACE_STEPS
        past[iteration % PACE_STEPS, active] = here.values
        # At a jump in the model, the gradient goes on promising what no step delivers.
        creeping = (pace > 0) & (pace < 1e-6 * np.minimum(steps.gain, 1))
        done = (steps.gain < tolerance) | (dampings[active] > STALLED) | creeping
        converged[active] = done
        if abandon:
            hope = np.minimum(100 * steps.gain, pace * (iterations - iteration) / 2)
            done = done | abandon(here, hope)
        rows = np.flatnonzero(~done)
        if not len(rows) or iteration == iterations:
            break
        active = active[rows]
        trial, fell, dampings[active] = _try_steps(surface, here, steps, rows, dampings[active])
        if fell.any():
            moved = surface.local(trial[fell], rough)
            usable = np.isfinite(moved.values)
            state[active[fell][usable]] = moved[usable]
            stuck = active[fell][~usable]  # the model is finite there, but its slope is not
            dampings[stuck] = np.maximum(100 * dampings[stuck], 1e-3)
    return state, converged


def _try_steps(
    surface: Surface, here: Local, steps: Steps, rows: Array, damping: Array
) -> tuple[Array, Array, Array]:
    """New points for `rows`, which of them are lower, and the damping to go on with."""

    def attempt(rows: Array, damping: Array) -> tuple[Array, Array, Array]:
        step, promised = steps.take(rows, damping)
        points = np.minimum(np.maximum(here.points[rows] + step, surface.lower), surface.upper)
        return points, here.values[rows] - surface.values(points), promised

    points, fall, promised = attempt(rows, damping)
    good = fall > 0.25 * promised
    following = np.where(fall > 0.7 * promised, damping / 10, damping)
    if not good.all():
        poor = np.flatnonzero(~good)
        more = np.maximum(damping[poor], 0.3 * steps.least[rows[poor]])[:, None] * RETRIES
        others, other_fall, _ = attempt(np.repeat(rows[poor], len(RETRIES)), more.ravel())
        pick = np.arange(len(poor)) * len(RETRIES) + other_fall.reshape(more.shape).argmax(axis=1)
        better = other_fall[pick] > fall[poor]
        points[poor[better]], fall[poor[better]] = others[pick[better]], other_fall[pick[better]]
        kept = np.where(better, more.ravel()[pick], damping[poor])
        following[poor] = np.where(fall[poor] > 0, kept, 30 * more[:, -1])
    return points, fall > 0, following


def polish(surface: Surface, point: Array, tolerance: float) -> Local:
    """Undamped steps for as long as they shrink. Returns one row.

    Close to a minimum, rounding hides any fall in the objective, but the gradient still points
    the way. This finds the last digits.
    """
    here = surface.local(point[None])
    steps = Steps(surface, here)
    for _ in range(40):
        if steps.gain[0] < tolerance:
            break
        step, _ = steps.take(np.array([0]), np.zeros(1))
        there = surface.local(np.clip(here.points + step, surface.lower, surface.upper))
        following = Steps(surface, there)
        lower = there.values[0] < here.values[0] + 1e-6
        if not (lower and following.gain[0] < 0.9 * steps.gain[0]):
            break
        here, steps = there, following
    return here[0]
