"""Derivatives of a solution from neighbours that share its steps, so that its error cancels."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.models.quotients import quotients

RETRIES = 4  # of a step that moves the solution too little or too much
MOST_GROWTH = 1e5  # of a step in one retry. More could leap from no effect to a wild point


class DifferenceRule(NamedTuple):
    """A relative `step`, and about the relative `error` that it leaves in a derivative."""

    step: float
    is_central: bool
    error: float


FORWARD = DifferenceRule(1e-7, False, 1e-6)  # the usual rule, at one solution for each parameter
CENTRAL = DifferenceRule(1e-5, True, 1e-8)  # two digits more, for twice the solutions
ACROSS_JUMPS = DifferenceRule(1e-4, True, 1e-5)  # each neighbour meets a jump with its own error


class LastJacobian(NamedTuple):
    """The `values`, `(m,)`, and the `jacobian`, `(n, m)`, at a `point`.

    Close by, it is nearer to the truth than two solutions are to each other, and it is smooth.
    """

    point: Array
    values: Array
    jacobian: Array

    @np.errstate(all="ignore")
    def reaches(self, points: Array, share: float) -> bool:
        """Whether `points` are within about that `share`, or further in what matters little."""
        shifts = np.abs(points - self.point)
        moves = shifts / (np.abs(self.point) + 1e-300)
        if not (moves <= 100 * share).all():
            return False
        effects = shifts * np.abs(self.jacobian).max(axis=1) / (np.abs(self.values).max() + 1e-300)
        return bool((effects * np.maximum(moves, effects / 10) <= 10 * share**2).all())

    def at(self, points: Array) -> Array:
        return self.values + (points - self.point) @ self.jacobian


class SolutionDifferences:
    """`solve(families, inputs)` takes `(k, s, n)` to `(k, s, m)`, inside `limits`, `(2, n)`.

    A step must show against each value and against the data `y`. `idle` marks the parameters for
    which a longer one was found not to help.
    """

    def __init__(self, solve: Callable[..., Array], limits: Array, y: Array) -> None:
        self.solve, self.limits, self.y, self.rule = solve, limits, y, FORWARD
        self.idle = np.zeros(limits.shape[1], dtype=bool)
        self._least = np.zeros(limits.shape[1])  # steps, as the last lone point needed them

    @np.errstate(all="ignore")
    def linearise(self, points: Array, inputs: Array | None) -> tuple[Array, Array]:
        """Each step starts from its parameter's size, and then follows what it does."""

        def inputs_of(rows: Any) -> Array | None:
            return None if inputs is None else inputs[rows]

        usual = self.rule.step * np.where(points == 0, 1, np.abs(points))
        steps, rows = np.maximum(usual, self._least), np.arange(len(points))
        values, jacobian = self._take(points, steps, inputs)
        if (lost := np.isnan(values).any(axis=1)).any():  # perhaps only by a neighbour's fault
            values[lost] = self.solve(points[lost, None], inputs_of(lost))[:, 0]
        sizes = np.maximum(np.abs(values), np.abs(self.y) + 1e-300)[:, None]
        is_sound = np.isfinite(sizes).all(axis=2)
        for attempt in range(RETRIES + 1):
            # In units of what a parameter does that the values are in proportion to.
            changes = np.abs(jacobian * steps[..., None]) / self.rule.step
            most, whole = (changes / sizes).max(axis=2), changes.max(axis=2) / sizes.max(axis=2)
            is_faint, is_long = most < 1e-4, np.abs(steps) > usual
            growth = np.where(is_faint & ~self.idle, np.minimum(1e-2 / most, MOST_GROWTH), 1)
            growth = np.where(whole > 1e3, 1 / whole, growth)
            shortened = np.maximum(1 / most, usual / abs(steps))
            growth = np.where(is_long & (most > 10), shortened, growth)
            if not attempt:
                growth = np.where(np.isnan(most) & is_sound, -usual / steps, growth)
            rows = rows[(growth[rows] != 1).any(axis=1)]
            if not len(rows) or attempt == RETRIES:
                break
            steps[rows] *= growth[rows]
            found = self._take(points[rows], steps[rows], inputs_of(rows))[1]
            is_found = ~np.isnan(found).any(axis=(1, 2))
            steps[rows[~is_found]] /= growth[rows[~is_found]]
            rows = rows[is_found]
            jacobian[rows] = found[is_found]
        self.idle = is_faint.all(axis=0)
        if len(points) == 1:
            self._least = np.where(is_long & ~is_faint, np.abs(steps), 0)[0]
        jacobian[most < 1e-14 / self.rule.step] = 0  # it is rounding
        return values, jacobian

    def _take(self, points: Array, steps: Array, inputs: Array | None) -> tuple[Array, Array]:
        solve = partial(self.solve, inputs=inputs)
        return quotients(solve, points, steps, self.limits, self.rule.is_central)
