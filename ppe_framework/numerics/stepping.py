"""Levenberg-Marquardt on the normal equations of very many small fits.

`advance` is the whole step, with no branch and in any array namespace, so that it can be compiled.
It squares the condition number, so a fit that it can't finish is one for `descend`.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.quadratics import QuadraticCost, blank, identity, put, solve_free, taken
from ppe_framework.base.types import Array

FIRST_DAMPING = 1e-3  # more is safer from a poor start, and slower from a good one
LEAST_DAMPING = 1e-13  # below it, rounding in the normal equations would steer the step
STALLED = 1e8  # the damping at which a fit has failed. Less gives up in a narrow valley
WORTH_PACKING = 0.85  # the share of the fits still going, below which the others are dropped
USUAL_STEPS = 6  # by which most fits have ended
GOING, CONVERGED, FAILED = 0, 1, 2


class Rules(NamedTuple):
    """`lower` and `upper` are `(n, 1)`, or None if there are no bounds, and `bending` likewise
    marks the nonlinear parameters. A step moves none by over the share `reach` of itself.
    """

    lower: Any = None
    upper: Any = None
    bending: Any = None
    reach: Any = None


class Goal(NamedTuple):
    """A fit has converged when less than `absolute` plus `relative` times its cost is left to gain.

    A cost of `rounding` is as good as zero. Each is `(k,)`.
    """

    absolute: Any
    relative: Any
    rounding: Any


class State(NamedTuple):
    """The best `points` so far, `(n, k)`, with the surface `here`, and the `trial` points to look
    at next, which `promise` a fall. A fit that has converged ends at its trial point.
    """

    points: Any
    here: QuadraticCost
    trial: Any
    promise: Any
    damping: Any
    outcome: Any

    def ending(self) -> tuple[Array, Array, Array]:
        """The final points, their costs, and which have converged."""
        converged = self.outcome == CONVERGED
        costs = np.maximum(self.here.cost - np.where(converged, self.promise, 0), 0)
        return np.where(converged, self.trial, self.points), costs, converged


Step: TypeAlias = Callable[[State, Goal, Sequence[Any], Rules], State]
"""`advance`, with the surface at the trial points found from each fit's data."""


def advance(
    state: State,
    there: QuadraticCost,
    goal: Goal | None,
    rules: Rules,
    xp: Any = np,
    solve: Any = solve_free,
) -> State:
    """Take or leave the trial points, where the surface is `there`, and choose the next.

    With g and C half the gradient and curvature, and D the diagonal of C, a step solves
    (C + damping D) step = -g. The damping follows the ratio of the fall to what was promised.
    With no `goal`, it is for the caller to end the fits.
    """
    fall = state.here.cost - there.cost
    slack = 0
    if goal is not None:
        slack = goal.absolute + goal.rounding + 2 * xp.sqrt(goal.rounding * abs(there.cost))
    is_usable = xp.isfinite(there.cost + there.curvature.trace())
    is_taken = is_usable & (fall > -slack)
    points = xp.where(is_taken, state.trial, state.points)
    here = QuadraticCost(
        *(xp.where(is_taken, *pair) for pair in zip(there, state.here, strict=True))
    )

    success, damping = (fall + slack) / state.promise, state.damping
    eased = damping * xp.where(success > 0.95, 0.01, xp.where(success > 0.6, 0.2, 1))
    raised = xp.maximum(xp.where(is_taken, 3, 10) * damping, FIRST_DAMPING)
    damping = xp.where(success > 0.25, xp.maximum(eased, LEAST_DAMPING), raised)
    damping = xp.where(is_taken, damping, raised)
    damping = xp.where(xp.isinf(state.here.cost), state.damping, damping)

    # A parameter that hardly matters yet must not leap by many times its own size.
    scale = here.curvature.diagonal().T + 1e-300
    if rules.bending is not None:
        stiff = xp.fmin(xp.fmax(here.cost / points**2, scale), 1e8 * scale)
        scale = xp.where(rules.bending & (points != 0), stiff, scale)
    free = None
    if rules.lower is not None:
        free = xp.where(here.gradient > 0, points > rules.lower, points < rules.upper)
    damped = here.curvature + identity(len(points)) * (damping * scale)
    step, pivots = solve(damped, -here.gradient, free, xp)
    promise = (step * (damping * scale * step - here.gradient)).sum(axis=0)
    if rules.reach is not None:
        reach = xp.where(points == 0, xp.inf, rules.reach * abs(points))
        step = xp.clip(step, -reach, reach)
    trial = points + step
    if rules.lower is not None:
        trial = xp.clip(trial, rules.lower, rules.upper)
    if goal is None:
        return State(points, here, trial, promise, damping, state.outcome)

    enough = goal.absolute + goal.relative * here.cost + goal.rounding
    # Large residuals slow the steps down, and many more short ones then add up.
    rate = xp.fmin(xp.sqrt(abs(promise / state.promise)), 0.95)
    is_close = (
        abs(promise) * xp.maximum(10 * (rate / (1 - rate)) ** 2, 1) <= enough
    ) & xp.isfinite(here.cost)
    is_damped = pivots < 10 * damping * scale
    is_damped = (is_damped if free is None else is_damped & free).any(axis=0)
    is_lost = xp.isinf(here.cost) | (damping > STALLED) | (is_close & (damping <= LEAST_DAMPING))
    outcome = xp.where(is_close & ~is_damped, CONVERGED, xp.where(is_lost, FAILED, GOING))
    return State(points, here, trial, promise, damping, outcome)


def iterate(
    step: Step,
    starts: Array,
    goal: Goal,
    data: Sequence[Array],
    rules: Rules,
    iterations: int,
    damping: float = FIRST_DAMPING,
    abandon: Callable[[int, Array, State], Array] | None = None,
    most: int = sys.maxsize,
) -> State:
    """Fit from `starts`, `(n, k)`, at `most` so many at once. Each of `data` has the fits as its
    last axis too.

    `abandon(iteration, fits, state)` marks those that are not worth finishing.
    """
    size, count = starts.shape
    first = blank(size, count), starts.copy(), np.ones(count), np.full(count, damping)
    final = State(starts.copy(), *first, np.full(count, GOING))

    def follow(chosen: Array | slice, steps: range) -> Array:
        """Gives the fits that are still going."""
        state, aim, own, fits = taken([final, goal, data, every], chosen)
        going = np.ones(len(fits), dtype=bool)
        for iteration in steps:
            state = step(state, aim, own, rules)
            ended = state.outcome != GOING
            if abandon:
                ended |= abandon(iteration, fits, state)
            if len(new := np.flatnonzero((ended | (iteration == steps[-1])) & going)):
                put(final, fits[new], taken(state, new))
                going &= ~ended
                if not len(rest := np.flatnonzero(going)):
                    break
                if len(rest) < WORTH_PACKING * len(fits):
                    state, aim, own, fits, going = taken([state, aim, own, fits, going], rest)
        return fits[going]

    # The few slow fits of all the pieces are gathered, since a step costs much even for one.
    every, steps = np.arange(count), range(iterations)
    early = USUAL_STEPS if count > most else iterations
    left = [follow(some, steps[:early]) for some in chunks(count, 1, most)]
    if steps[early:]:
        slow = np.concatenate(left)
        for some in chunks(len(slow), 1, most):
            follow(slow[some], steps[early:])
    return final
