"""`Batch`: the least-squares fits of many sets, and the answers that an estimator can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.quadratics import diagonal
from ppe_framework.base.types import Array
from ppe_framework.estimation.many.answers import Answer, doubts_of
from ppe_framework.estimation.many.laplace import marginal_posteriors
from ppe_framework.estimation.many.surface import SetSurface
from ppe_framework.optimise.many.checks import curvature_checks, data_checks, near_bounds
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.descents import Found
from ppe_framework.optimise.many.information import observed_covariance
from ppe_framework.problem.statement import Problem
from ppe_framework.results.sets.marginals import TAILS, Closed, Tabulated


@dataclass(frozen=True, eq=False)
class Batch:
    """The `sets` of `curves` whose least-squares fits are sound and have no rival, with what was
    `found` for them and the `inverse` of its curvature.

    Each method answers for those that it can. `problem` is that of a typical set, and `limits`,
    `(2, n)`, are the parameters'. Sets that are `rivalled` have a twin which the prior tells apart,
    but does not rule out. `failed` says, by name, which sets fail the checks made so far. Under
    noise with parameters, there are no such sets, and only the `whole_maxima`.
    """

    problem: Problem
    curves: Curves
    limits: Array
    linear_parameters: Array
    sets: Array
    found: Found
    inverse: Array
    is_exact: Array
    rivalled: Array
    failed: dict[str, Array]
    whole_maxima: Callable[[], Answer] | None = None

    def linear(self, judged: bool = True) -> Answer:
        """N(a, V_a), with V_a = (J' W J)^-1. If it is `judged`, curvature can fail a check."""
        points, failed = self.found.points, {}
        variances = self.curves.variances(self.found.here.cost, self.sets, len(points))
        cov, levels = self.inverse * variances, np.sqrt(variances)
        if judged:
            failed = curvature_checks(self.curves, self.sets, points, cov, levels, self.limits)
        return self._closed(cov, levels, 1.0, failed)

    def maximum(self) -> Answer:
        """The likelihood's maximum, with the observed information there."""
        if self.whole_maxima:
            return self.whole_maxima()
        counts, variances = self._counts, self.curves.variances(self.found.here.cost, self.sets, 0)
        expected = self.inverse * variances
        cov = observed_covariance(self.curves, self.sets, self.found.points, expected, self.limits)
        cov = np.where(self.is_exact, expected, cov)
        shortfall = np.sqrt(counts / (counts - len(cov))) if self.curves.has_level else 1.0
        answer = self._closed(cov, np.sqrt(variances), shortfall, {})
        return answer[np.flatnonzero(np.isfinite(answer.std.sum(axis=1)) & self._has_default_level)]

    def posterior(self) -> Answer:
        """Each parameter's marginal posterior, where Laplace's method is sound for it."""
        some = np.flatnonzero(~(self.rivalled | self.is_exact) & self._has_default_level)
        parameters, sets, points = self.problem.parameters, self.sets[some], self.found.points
        surface = SetSurface(
            parameters, self.curves, sets, points[:, some], self.limits, self.linear_parameters
        )
        found, size = marginal_posteriors(surface, TAILS), len(points)
        failed = {name: fails[some] for name, fails in self._failed.items()}
        if parameters.priors:
            failed |= data_checks(self.curves, sets, found.mode.T[:size], found.fitted)
        marginals = Tabulated(found.scores, centre=found.mean, scale=found.std, cov=found.cov)
        doubts = doubts_of(failed, len(sets))
        return Answer(sets, found.mode, found.mean, found.std, marginals, doubts)[found.is_sound]

    @cached_property
    def _failed(self) -> dict[str, Array]:
        failed = data_checks(self.curves, self.sets, self.found.points, len(self.found.points))
        failed = {name: fails & ~self.is_exact for name, fails in failed.items()}
        return failed | {"exact_fit": self.is_exact} | self.failed

    @property
    def _has_default_level(self) -> bool:
        return all(level.is_default for level in self.problem.levels)

    @property
    def _counts(self) -> Array:
        return self.curves.counts[self.sets]

    def _closed(self, cov: Array, level: Array, shortfall: Any, failed: dict[str, Array]) -> Answer:
        """`shortfall` is the factor by which the level is too small, and intervals grow."""
        centre, std = self.found.points, np.sqrt(diagonal(cov))
        is_near = near_bounds(centre, std, self.limits) | self._failed.get("bounds", False)
        failed = {name: fails & ~self.is_exact for name, fails in failed.items()}
        doubts = doubts_of(self._failed | {"bounds": is_near} | failed, len(level))
        if not self.curves.has_level:
            marginals = Closed(centre.T, std.T, np.inf, *self.limits, cov=cov.T)
            return Answer(self.sets, centre.T, centre.T, std.T, marginals, doubts)
        dofs = self._counts - len(centre)
        scale, centre = np.vstack([std, level]) * shortfall, np.vstack([centre, level])
        std = np.vstack([std, level / np.sqrt(2 * dofs) / shortfall])
        dof = dofs[:, None] if len(dofs) == 0 or np.ptp(dofs) else float(dofs[0])
        lower, upper = np.c_[self.limits, [0, np.inf]]
        marginals = Closed(centre.T, scale.T, dof, lower, upper, levels=1, cov=cov.T)
        return Answer(self.sets, centre.T, centre.T, std.T, marginals, doubts)
