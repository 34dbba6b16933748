"""Hand a batch's fits to the solver that the user gave."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppe_framework.base.quadratics import diagonal, inverse, taken
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.backends import MOST_SHORTFALL
from ppe_framework.optimise.least_squares import LeastSquares, Solver
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.descents import Abandon, Descents, Found


@dataclass(frozen=True)
class SetSquares(LeastSquares):
    """`data` are the indices of its sets among the `curves`. `likelihood` is a typical set's."""

    curves: Curves = field(kw_only=True)
    limits: Array = field(kw_only=True)
    lower = property(lambda self: self.limits[0])
    upper = property(lambda self: self.limits[1])
    size = property(lambda self: self.curves.size)
    is_additive = property(lambda self: False)

    def residuals(self, points: Array, sets: Array) -> Array:
        data = taken(self.curves.data, self._data(sets))
        points = np.broadcast_to(points, (len(sets), len(self.lower)))
        return self.curves.scatter.score(self.curves.values(points.T, data), data[0]).roots.T

    def linearise(self, points: Array, sets: Array, *, rough: bool = False) -> tuple[Array, Array]:
        data = taken(self.curves.data, self._data(sets))
        model = self.curves.linearise(points.T, data)
        score, ones = self.curves.scatter.score(model.values, data[0]), np.ones(data[0][0].shape)
        roots = score.roots
        # The gradient is the same in the roots of the deviance as in the weighted residuals.
        ratios = score.factor * np.where(roots == 0, 1, score.residuals / roots)
        pairs = zip(model.rows, model.factors, strict=True)
        slopes = np.array([score.weigh(row * factor * ones) * ratios for row, factor in pairs])
        return roots.T, slopes.transpose(2, 0, 1)


class SolverDescents(Descents):
    """Each set's first fit is the solver's. `is_short` marks those that the core had to finish."""

    def __init__(self, solver: Solver, typical: Likelihood, *arguments: Any) -> None:
        super().__init__(*arguments)
        every = np.arange(len(self.curves.counts))
        self.solver, self.is_solved, self.is_short = solver, every < 0, every < 0
        self.task = SetSquares(typical, every, curves=self.curves, limits=self.limits)

    def run(self, starts: Array, sets: Array, abandon: Abandon | None = None) -> Found:
        starts, new = self.clip(starts).copy(), ~self.is_solved[sets]
        if new.any():
            solved = self.solver.solve(self.task.select(sets[new]), starts.T[new]).points.T
            starts[:, new] = np.where(np.isfinite(solved), solved, starts[:, new])
        found = super().run(starts, sets, abandon)
        variances = self.curves.variances(found.here.cost, sets, len(starts))
        variances = np.fmax(variances, 1e10 * self.goal.rounding[sets])
        squares = (found.points - starts) ** 2 / diagonal(inverse(found.here.curvature)[0])
        self.is_short[sets] |= new & (squares > MOST_SHORTFALL**2 * variances).any(axis=0)
        self.is_solved[sets] = True
        return found
