"""Local fits of any of a batch's sets."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ppe_framework.base.quadratics import QuadraticCost, taken
from ppe_framework.base.types import Array
from ppe_framework.numerics.stepping import Goal, Rules, State, Step, advance, iterate
from ppe_framework.optimise.many.curves import Curves, Products, unpacked

TOLERANCE = 2e-3  # standard uncertainties: the length of the last step, which is then taken
ITERATIONS = 60  # a set that needs more is quicker in a fit of its own
EXACT = 30 * np.finfo(float).eps  # residuals within this share of the data are zero
CAUTIOUS_REACH = 0.9  # of a parameter, in one step. More is quicker, but 1 lets a rate change sign
STEPPED_VALUES = 120_000  # of normal equations at once: more are paged in anew at every step

Compiler: TypeAlias = Callable[[Curves, Step], Step]
"""A solver's `compile`: from the curves and NumPy's step on them, a faster step."""
Abandon: TypeAlias = Callable[[int, Array, State], Array]
"""Which fits are not worth finishing, given the number of steps so far, the sets and the state."""


class Found(NamedTuple):
    """`points`, `(n, k)`, with the surface `here`, and whether each has `converged`."""

    points: Array
    here: QuadraticCost
    converged: Array


def portable_step(curves: Curves, careful: bool) -> Callable[..., Step]:
    """The step for `curves`, given an array namespace, the `twin` there of each of NumPy's
    functions, and a way to sum `products`. For `careful`, see `SetGraph.lineariser`.
    """

    def in_namespace(xp: Any, twin: Callable[[Any], Any], products: Products) -> Step:
        assert curves.stack.graph
        linearise = curves.stack.graph.lineariser(careful, xp, twin)

        def step(state: State, goal: Goal, data: Sequence[Any], rules: Rules) -> State:
            sums = curves.sums(linearise([*state.trial, *data[1]]), data, xp, products)
            there = unpacked(
                [xp.broadcast_to(one, state.promise.shape) for one in sums], len(state.trial), xp
            )
            return advance(state, there, goal, rules, xp)

        return step

    return in_namespace


class Descents:
    """Within `limits`, `(2, n)`. `magnitudes`, `(k,)`, are the squares of the whitened data."""

    def __init__(
        self,
        curves: Curves,
        limits: Array,
        linear: Array,
        magnitudes: Array,
        compiler: Compiler | None = None,
    ) -> None:
        self.curves, self.limits = curves, limits
        lower, upper = limits[..., None] if np.isfinite(limits).any() else (None, None)
        # A model with no graph may hide an integrator, which a wild step can hang.
        self.rules = Rules(
            lower, upper, ~linear[:, None], None if curves.stack.graph else CAUTIOUS_REACH
        )
        least = np.full(len(magnitudes), TOLERANCE**2)
        absolute, relative = (
            (0 * least, least / curves.counts) if curves.has_level else (least, 0 * least)
        )
        self.goal = Goal(absolute, relative, EXACT**2 * magnitudes + 1e-200)
        plain = partial(_plain_step, curves)
        self._step = compiler(curves, plain) if compiler else plain
        size = len(linear)
        self._most = len(least) if compiler else STEPPED_VALUES // (size * (size + 1)) + 1

    def run(self, starts: Array, sets: Array, abandon: Abandon | None = None) -> Found:
        """From `starts`, `(n, k)`, for `sets` that are distinct and in order."""
        own = abandon and (lambda count, fits, state: abandon(count, sets[fits], state))
        goal, data = taken(self.goal, sets), self.curves.of(sets)
        problem = self._step, self.clip(starts), goal, data, self.rules
        end = iterate(*problem, ITERATIONS, abandon=own, most=self._most)
        points, cost, converged = end.ending()
        return Found(points, end.here._replace(cost=cost), converged)

    def clip(self, points: Array) -> Array:
        return points if self.rules.lower is None else points.clip(*self.limits[..., None])


def _plain_step(
    curves: Curves, state: State, goal: Goal, data: Sequence[Any], rules: Rules
) -> State:
    return advance(state, curves.expand(state.trial, data), goal, rules)
