"""What a solver is given, and what it returns."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import triangle
from ppe_framework.base.quadratics import QuadraticCost, blank, dot
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.stepping import Goal, Rules, State, advance, iterate

ROUGH_ERROR = 3e-7  # the relative one of a Jacobian by forward differences
JACOBIAN_VALUES = 96_000  # held at once, so that they stay in the cache
BOLD_STEPS = 6  # that may go uphill. More cross a longer valley, and can lose a fit


@dataclass(frozen=True)
class LeastSquares:
    """One model, fitted to one or many data sets inside the bounds `lower` and `upper`.

    `data` is `(sets, d)`, or None for the observed data. `weights`, `(m,)` or `(1,)`, multiply
    the whitened residuals. `covariance_root`, `(n, n)`, is a hint where one is known: an L such
    that L L' is close to each solution's covariance. A solver may stop once the rest of the
    way would move the residuals by less than `tolerance`; 0 asks for all the digits.
    """

    likelihood: Likelihood
    data: Array | None = None
    weights: Array | None = None
    covariance_root: Array | None = None
    tolerance: float = 0.0

    @property
    def lower(self) -> Array:
        return self.likelihood.parameters.lower

    @property
    def upper(self) -> Array:
        return self.likelihood.parameters.upper

    @property
    def size(self) -> int:
        """The number of residuals, m."""
        return self.likelihood.size

    @property
    def is_additive(self) -> bool:
        """Whether the data only shift the residuals, so that all sets have one Jacobian."""
        likelihood = self.likelihood
        return len(likelihood.data) == self.size and likelihood.is_additive

    @cached_property
    def allows_rough(self) -> bool:
        """Whether the problem is so well conditioned that a rough Jacobian meets the tolerance."""
        if self.covariance_root is None:
            return False
        axes = self.covariance_root / np.linalg.norm(self.covariance_root, axis=1, keepdims=True)
        error = max(ROUGH_ERROR, 100 * self.likelihood.derivative_errors.max())
        return bool(error * np.linalg.cond(axes) < self.tolerance)

    def select(self, sets: Array) -> "LeastSquares":
        """The task for these data sets alone."""
        return replace(self, data=self._data(sets))

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def root(self, jacobian: Array) -> Array:
        """An upper triangular R, `(..., n, n)`, with R'R = J J', for J `(..., n, m)`."""
        return triangle(jacobian)

    def residuals(self, points: Array, sets: Array) -> Array:
        """`(k, m)`: `points[i]` against the data set `sets[i]`, with NaN where the model fails.

        One point may stand for all k.
        """
        if len(points) < len(sets) and not self.is_additive:
            points = np.repeat(points, len(sets), axis=0)
        residuals = self._weigh(self.likelihood.residuals(points, self._data(sets)))
        return residuals if len(residuals) == len(sets) else np.repeat(residuals, len(sets), axis=0)

    def costs(self, points: Array, sets: Array) -> Array:
        """The sums of the squared `residuals`, `(k,)`."""
        costs = np.empty(len(sets))
        for rows in chunks(len(sets), self.size):
            residuals = self.residuals(points[rows], sets[rows])
            costs[rows] = np.vecdot(residuals, residuals)
        return costs

    def linearise(self, points: Array, sets: Array, *, rough: bool = False) -> tuple[Array, Array]:
        """The residuals and their Jacobian, `(k, n, m)`. `rough` is good to about 7 digits."""
        residuals, jacobian = self.likelihood.linearise(points, self._data(sets), rough=rough)
        if self.data is None and len(points):
            self.likelihood.note(points[0], residuals[0])
        return self._weigh(residuals), self._weigh(jacobian)

    def descend(self, starts: Array, iterations: int) -> "Solutions":
        """The core's own Levenberg-Marquardt on all sets at once, the i-th from `starts[i]`."""
        surface, least = Squares(self, np.arange(len(starts))), (0.3 * self.tolerance) ** 2 / 2
        found, converged = descend(
            surface, starts, tolerance=least, iterations=iterations, damping=1e-2, creep=0
        )
        return Solutions(found.points, 2 * found.values, converged)

    def expand(self, points: Array, sets: Array, basis: Array) -> QuadraticCost:
        """At `points`, `(n, k)`, in the coordinates z that move them by `basis @ z`."""
        size, count = points.shape
        found = blank(size, count)
        for rows in chunks(count, size * self.size, JACOBIAN_VALUES):
            residuals, jacobian = self.linearise(
                points.T[rows], sets[rows], rough=self.allows_rough
            )
            # With the residuals as one more row, one product gives the rest.
            stack = np.empty((len(residuals), size + 1, self.size))
            np.matmul(basis.T, jacobian, out=stack[:, :size])
            stack[:, size] = residuals
            products = (stack @ stack[:, :size].swapaxes(1, 2)).T
            found.curvature[..., rows], found.gradient[:, rows] = (
                products[:, :size],
                products[:, size],
            )
            found.cost[rows] = np.vecdot(residuals, residuals)
        return found

    def refine(self, starts: Array, iterations: int) -> "Solutions":
        """`descend` from starts near their minima, by the far quicker step of `estimate_many`.

        The first steps may go uphill, which crosses a curved valley where damping would crawl.
        """
        count, size = starts.shape
        is_bounded = np.isfinite([self.lower, self.upper]).any() or self.covariance_root is None
        basis: Any = np.eye(size) if is_bounded else self.covariance_root
        origins, steps = (0 * starts if is_bounded else starts).T, itertools.count()

        def step(state: State, goal: Goal, data: Sequence[Array], rules: Rules) -> State:
            if next(steps) < BOLD_STEPS:
                state = state._replace(here=state.here._replace(cost=state.here.cost + np.inf))
            own, sets, last, last_plain = data
            state = advance(state, self.expand(own + basis @ state.trial, sets, basis), goal, rules)
            if not is_bounded:
                plain = state.trial - state.points
                last[:], last_plain[:] = _accelerated(plain, last, last_plain), plain
                state.trial[:] = state.points + last
            return state

        goal = Goal(np.full(count, (2 * self.tolerance) ** 2), np.zeros(count), np.zeros(count))
        data = [origins, np.arange(count), *np.full((2, size, count), np.nan)]
        rules = Rules(self.lower[:, None], self.upper[:, None]) if is_bounded else Rules()
        end = iterate(step, starts.T - origins, goal, data, rules, iterations, 1e-12)
        points, costs, converged = end.ending()
        return Solutions((origins + basis @ points).T, costs, converged)

    def _data(self, sets: Array) -> Array | None:
        return None if self.data is None else self.data.take(sets, axis=0)

    def _weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights


def _accelerated(plain: Array, last: Array, last_plain: Array) -> Array:
    """Anderson's secant correction, for the curvature that large residuals add."""
    change = plain - last_plain
    weight = dot(change, plain) / dot(change, change)
    close = (dot(last, last) < 1) & (dot(change, last) < 0)  # and in a bowl, not on a saddle
    return np.where(close, plain - weight * (last + change), plain)


@dataclass(frozen=True)
class Solutions:
    """`points`, `(k, n)`, their sums of squares, `(k,)`, and which ones `converged`.

    `fallback` names what did the work, if the solver could not use its own backend.
    """

    points: Array
    costs: Array
    converged: Array
    fallback: str = ""


@dataclass(frozen=True)
class Squares:
    """Half the sums of squares of the task's `sets`, as a surface to descend."""

    task: LeastSquares
    sets: Array
    lower = property(lambda self: self.task.lower)
    upper = property(lambda self: self.task.upper)

    def stiffened(self, local: Local, columns: Array) -> Array:
        """A parameter that hardly matters yet must not leap by many times its own size."""
        return np.fmin(
            np.fmax(np.sqrt(2 * local.values[:, None]) / abs(local.points), columns), 1e4 * columns
        )

    def select(self, rows: Array) -> "Squares":
        return Squares(self.task, self.sets[rows])

    def values(self, points: Array) -> Array:
        return np.fmin(self.task.costs(points, self.sets) / 2, np.inf)

    def local(self, points: Array, rough: bool = False) -> Local:
        task, parts = self.task, []
        for rows in task.likelihood.batches(len(points)):
            residuals, jacobian = task.linearise(
                points[rows], self.sets[rows], rough=task.allows_rough
            )
            parts.append(Local.of_squares(points[rows], residuals, jacobian))
        return Local.join(parts)


@runtime_checkable
class Solver(Protocol):
    """A local least-squares minimiser. One fit is a batch of one."""

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        """Minimise the task's i-th sum of squares from `starts[i]`; `starts` is `(k, n)`."""
