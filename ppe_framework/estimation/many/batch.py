"""`Batch`: the least-squares fits of many sets, and the answers that an estimator can take."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.base.quadratics import diagonal, taken
from ppe_framework.base.types import Array
from ppe_framework.estimation.many.answers import Answer
from ppe_framework.estimation.many.laplace import marginal_posteriors
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.descents import Found
from ppe_framework.optimise.many.information import observed_covariance
from ppe_framework.problem.statement import Problem
from ppe_framework.results.marginals import TAILS, Closed, Tabulated


@dataclass(frozen=True, eq=False)
class Batch:
    """The `sets` of `curves` whose least-squares fits are sound, with what was `found` for them and
    the `inverse` of its curvature.

    Each method answers for those that it can. `problem` is that of a typical set, `limits`,
    `(2, n)`, are the parameters', and `doubts` are as in `Answer`. Sets that are `rivalled` have a
    twin which the prior tells apart, but does not rule out.
    """

    problem: Problem
    curves: Curves
    limits: Array
    linear_parameters: Array
    sets: Array
    found: Found
    inverse: Array
    doubts: Array
    is_exact: Array
    rivalled: Array

    def linear(self) -> Answer:
        """N(a, V_a), with V_a = (J' W J)^-1."""
        variances = self.curves.variances(self.found.here.cost, self.sets, len(self.found.points))
        return self._closed(diagonal(self.inverse) * variances, np.sqrt(variances), 1.0)

    def maximum(self) -> Answer:
        """The likelihood's maximum, with the observed information there."""
        counts, variances = self._counts, self.curves.variances(self.found.here.cost, self.sets, 0)
        cov = observed_covariance(
            self.curves, self.sets, self.found.points, self.inverse * variances, self.limits
        )
        shortfall = np.sqrt(counts / (counts - len(cov))) if self.curves.has_level else 1.0
        answer = self._closed(diagonal(cov), np.sqrt(variances), shortfall)
        return answer[np.flatnonzero(np.isfinite(answer.std.sum(axis=1)) & self._has_default_level)]

    def posterior(self) -> Answer:
        """Each parameter's marginal posterior, where Laplace's method is sound for it."""
        some = np.flatnonzero(~(self.rivalled | self.is_exact) & self._has_default_level)
        found = marginal_posteriors(
            self.problem.parameters,
            self.curves,
            self.sets[some],
            taken(self.found.points, some),
            self.limits,
            self.linear_parameters,
            TAILS,
        )
        marginals = Tabulated(found.scores, centre=found.mean, scale=found.std)
        answer = Answer(
            self.sets[some], found.mode, found.mean, found.std, marginals, self.doubts[some]
        )
        return answer[found.is_sound]

    @property
    def _has_default_level(self) -> bool:
        return all(level.is_default for level in self.problem.levels)

    @property
    def _counts(self) -> Array:
        return self.curves.counts[self.sets]

    def _closed(self, variances: Array, level: Array, shortfall: Array | float) -> Answer:
        """`shortfall` is the factor by which the level is too small, and intervals grow."""
        centre, std = self.found.points, np.sqrt(variances)
        if not self.curves.has_level:
            marginals = Closed(centre.T, std.T, np.inf, *self.limits)
            return Answer(self.sets, centre.T, centre.T, std.T, marginals, self.doubts)
        dofs = self._counts - len(centre)
        scale = np.vstack([std, level]) * shortfall
        centre, std = (
            np.vstack([centre, level]),
            np.vstack([std, level / np.sqrt(2 * dofs) / shortfall]),
        )
        lower, upper = np.c_[self.limits, [0, np.inf]]
        dof = dofs[:, None] if len(dofs) == 0 or np.ptp(dofs) else float(dofs[0])
        marginals = Closed(centre.T, scale.T, dof, lower, upper, levels=1)
        return Answer(self.sets, centre.T, centre.T, std.T, marginals, self.doubts)
