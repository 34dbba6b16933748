"""Levenberg-Marquardt descent from many points at once, inside bounds."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ppe_framework.base.limits import within
from ppe_framework.base.linear_algebra import lengths, singular_axes
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local

LEAST_DAMPING = 1e-24  # keeps a step finite along a direction with no curvature
STALLED = 1e8  # the damping at which no step helps. Less gives up in a narrow valley
PACE_STEPS = 4  # over which a fall is averaged. Fewer take one poor step for a crawl
RETRIES = np.array([2.0, 30.0, 1000.0])  # factors on the damping, tried together after a bad step
EAGER = 2  # descents, whose steps alone would leave most workers idle
TOUCHING = 1e-3  # standard deviations from a bound


class Surface(Protocol):
    """What to minimise. It may also have:

    Attributes:
        select: from rows to their surface, if each descent has its own.
        is_eager: whether a lone step is best tried with its slopes, which workers share.
        stiffened: from the Jacobian's column lengths to those that scale the damping.
        caution: a step leaves that share of the way to a bound, and grows nothing by over 1/that.
    """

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
        columns = lengths(local.root, 1)
        columns = surface.stiffened(local, columns) if hasattr(surface, "stiffened") else columns
        free = (columns > 1e-300) & ~pressed(surface, local)
        scale = np.where(free if held is None else free & ~held, 1 / columns, 0)[:, None]
        singular, axes = singular_axes(local.root * scale)
        self.curvature, self.axes = singular**2, axes * scale
        self.slope = np.vecdot(self.axes, local.gradient[:, None])
        self.gain = 0.5 * np.vecdot(self.slope, self.slope / (self.curvature + LEAST_DAMPING))

    def take(self, rows: Array, damping: Array) -> tuple[Array, Array]:
        """The steps of `rows`, and the fall that each promises."""
        slope, curvature = self.slope[rows], self.curvature[rows]
        along = slope / (curvature + (damping[:, None] + LEAST_DAMPING))
        promised = np.vecdot(along, slope - 0.5 * curvature * along)
        return -(along[:, None] @ self.axes[rows])[:, 0], promised

    def least_curvature(self, rows: Array) -> Array:
        return np.where(self.curvature[rows] > LEAST_DAMPING, self.curvature[rows], 1).min(axis=1)


def pressed(surface: Surface, local: Local) -> Array:
    """Which parameters are at a bound, with the descent leading out."""
    gradient = local.gradient
    gaps = np.where(gradient > 0, local.points - surface.lower, surface.upper - local.points)
    if getattr(surface, "caution", 0):
        gaps = gaps * (np.abs(gradient) + lengths(local.root, -2)) - TOUCHING
    return (gaps <= 0) & (gradient != 0)


def descend(
    surface: Surface,
    points: Array,
    *,
    held: Array | None = None,
    tolerance: Any = 1e-10,
    iterations: int = 200,
    damping: float = 0.0,
    creep: float = 1e-6,
    rough: bool = False,
    abandon: Callable[[Local, Array], Array] | None = None,
) -> tuple[Local, Array]:
    """Minimise from each of `points`, `(k, n)`, until less than `tolerance` is left to gain.

    `held`, `(k, n)`, marks parameters that stay. `abandon(local, hope)` marks descents that are
    not worth finishing, given the most that each can still hope to fall. One that falls by less
    than `creep` of what it is promised has converged.
    Returns where each ended, and whether it converged.
    """
    select = getattr(surface, "select", lambda rows: surface)
    state = surface.local(points, rough)
    dampings = np.full(len(points), float(damping))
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
        creeping = (pace > 0) & (pace < creep * np.minimum(steps.gain, 1))
        done = (steps.gain < tolerance) | (dampings[active] > STALLED) | creeping
        converged[active] = done
        if abandon:
            hope = np.minimum(100 * steps.gain, pace * (iterations - iteration) / 2)
            done = done | abandon(here, hope)
        rows = np.flatnonzero(~done)
        if not len(rows) or iteration == iterations:
            break
        trial, fell, following = _try_steps(
            lambda some, at=active: select(at[some]),
            here,
            steps,
            rows,
            dampings[active[rows]],
            rough,
        )
        active = active[rows]
        dampings[active] = following
        if len(moving := active[fell]):
            moved = select(moving).local(trial[fell], rough)
            if not (usable := np.isfinite(moved.values)).all():
                stuck = moving[~usable]  # the model is finite there, but its slope is not
                dampings[stuck] = np.maximum(100 * dampings[stuck], 1e-3)
                moving, moved = moving[usable], moved[usable]
            state[moving] = moved
    return state, converged


def _try_steps(
    select: Callable[..., Surface],
    here: Local,
    steps: Steps,
    rows: Array,
    damping: Array,
    rough: bool,
) -> tuple[Array, Array, Array]:
    """New points for `rows`, which of them are lower, and the damping to go on with."""

    def attempt(rows: Array, damping: Array) -> tuple[Array, Array, Array]:
        surface, origin, (step, promised) = (
            select(rows),
            here.points[rows],
            steps.take(rows, damping),
        )
        if caution := getattr(surface, "caution", 0):
            reach = np.where(origin == 0, np.inf, np.abs(origin) / caution)
            step = step.clip(-reach, reach)
            points = within(origin, origin + step, surface.lower, surface.upper, caution)
        else:
            points = np.minimum(np.maximum(origin + step, surface.lower), surface.upper)
        if len(points) <= EAGER and getattr(surface, "is_eager", False):
            surface.local(points, rough)  # the model's values are remembered
        return points, here.values[rows] - surface.values(points), promised

    points, fall, promised = attempt(rows, damping)
    following = np.where(fall > 0.7 * promised, damping / 10, damping)
    if len(poor := np.flatnonzero(~(fall > 0.25 * promised))):
        more = np.maximum(damping[poor], 0.3 * steps.least_curvature(rows[poor]))[:, None] * RETRIES
        others, other_fall, _ = attempt(rows[poor].repeat(len(RETRIES)), more.ravel())
        pick = np.arange(len(poor)) * len(RETRIES) + other_fall.reshape(more.shape).argmax(axis=1)
        better = other_fall[pick] > fall[poor]
        points[poor[better]], fall[poor[better]] = others[pick[better]], other_fall[pick[better]]
        kept = np.where(better, more.ravel()[pick], damping[poor])
        following[poor] = np.where(fall[poor] > 0, kept, 30 * more[:, -1])
    return points, fall > 0, following


def polish(surface: Surface, point: Array, tolerance: float) -> tuple[Local, float]:
    """Undamped steps for as long as they shrink. Returns one row, and what is left to gain there.

    Close to a minimum, rounding hides any fall in the objective, but the gradient still points
    the way. This finds the last digits, and takes a cautious descent onto its bound.
    """
    here = surface.local(point[None])
    if getattr(surface, "caution", 0) and (touching := pressed(surface, here)).any():
        ends = np.where(here.gradient > 0, surface.lower, surface.upper)
        there = surface.local(np.where(touching, ends, here.points))
        here = there if there.values[0] < here.values[0] else here
    steps = Steps(surface, here)
    for _ in range(40):
        if steps.gain[0] < tolerance:
            break
        step, _ = steps.take(np.array([0]), np.zeros(1))
        caution = getattr(surface, "caution", 0) if steps.gain[0] > 1 else 0
        there = surface.local(
            within(here.points, here.points + step, surface.lower, surface.upper, caution)
        )
        following = Steps(surface, there)
        lower = there.values[0] < here.values[0] + 1e-6
        if not (lower and following.gain[0] < 0.9 * steps.gain[0]):
            break
        here, steps = there, following
    return here[0], float(steps.gain[0])
