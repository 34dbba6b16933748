"""A few Levenberg-Marquardt steps from many starts, to rank them: what every guess needs.

The steps are those of `stepping`. They minimise |r|^2 with the Gauss-Newton curvature J J', plus a
weak pull towards the present point, and none moves a parameter by over one of its `units`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.quadratics import QuadraticCost
from ppe_framework.base.types import Array
from ppe_framework.numerics.stepping import Goal, Rules, State, advance, iterate

PULL = 1e-3  # of the cost, for a move of one unit. Less lets an idle parameter take a wild step
HOPE = 30  # steps like the last, in which a fit must catch up. Fewer drop a late winner


@np.errstate(all="ignore")
def rough_fits(
    linearise: Callable[[Array], tuple[Array, Array]],
    starts: Array,
    limits: Array,
    units: Callable[[Array], Array],
    tolerance: float,
    steps: int,
) -> tuple[Array, Array]:
    """The points reached from `starts`, `(k, n)`, and their sums of squares, infinite on failure.

    `linearise` gives the residuals, `(k, m)`, and their Jacobian, `(k, n, m)`. `units` gives the
    change in each parameter that alters the curve markedly, and `limits` is `(2, n)`. A fit ends
    when under the share `tolerance` of its cost is left to gain, or when it is far behind the best.
    """
    least, unit = np.inf, np.eye(starts.shape[1])

    def step(state: State, goal: Goal, data: Sequence[Array], rules: Rules) -> State:
        residuals, jacobian = linearise(state.trial.T)
        costs, reach = np.vecdot(residuals, residuals), units(state.trial.T)
        pull = unit * (PULL * costs[:, None] / reach**2)[:, None]
        gradient, curvature = np.vecdot(jacobian, residuals[:, None]), jacobian @ jacobian.mT + pull
        there = QuadraticCost(costs, gradient.T, curvature.T, costs)
        state = advance(state, there, None, rules, solve=_solve_few)
        move = state.trial - state.points
        share = 1 / np.maximum(np.abs(move / reach.T).max(axis=0), 1)
        return state._replace(trial=state.points + share * move, promise=share * state.promise)

    def is_done(iteration: int, fits: Array, state: State) -> Any:
        nonlocal least
        cost, least = state.here.cost, min(least, state.here.cost.min())
        return ~((state.promise > tolerance * cost) & (cost - HOPE * state.promise < least))

    goal, rules = Goal(*np.zeros((3, len(starts)))), Rules(*limits[..., None])
    end = iterate(step, starts.clip(*limits).T, goal, [], rules, steps + 1, abandon=is_done)
    return end.points.T, end.here.cost


def _solve_few(matrices: Array, vectors: Array, free: Array, xp: Any) -> tuple[Array, Array]:
    """As `solve_free`, by LAPACK, quicker for few systems. The pivots are the diagonal."""
    diagonal = matrices.diagonal().T
    free = free & (diagonal > 1e-290)
    matrices = np.where(free[:, None] & free, matrices, np.eye(len(free))[..., None])
    return np.linalg.solve(matrices.T, (vectors * free).T[..., None])[..., 0].T, diagonal
