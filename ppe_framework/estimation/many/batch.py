"""`Batch`: the least-squares fits of many sets, and the answers that an estimator can take."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.quadratics import diagonal, taken
from ppe_framework.base.types import Array
from ppe_framework.estimation.many.answers import Answer, doubts_of
from ppe_framework.estimation.many.laplace import marginal_posteriors
from ppe_framework.estimation.many.surface import Surface
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.optimise.fit_checks import TOO_SHORT, interval_shortfall
from ppe_framework.optimise.many.checks import curvature_checks, data_checks
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.densities import Densities
from ppe_framework.optimise.many.descents import Found
from ppe_framework.optimise.many.information import observed_covariance
from ppe_framework.problem.statement import Problem
from ppe_framework.results.marginals import TAILS, Closed, Tabulated


@dataclass(frozen=True, eq=False)
class Batch:
    """The `sets` of `curves` whose least-squares fits are sound and have no rival, with what was
    `found` for them and the `inverse` of its curvature.

    Each method answers for those that it can. `problem` is that of a typical set, and `limits`,
    `(2, n)`, are the parameters'. Sets that are `rivalled` have a twin which the prior tells apart,
    but does not rule out. `failed` says, by name, which sets fail the checks made so far. Under
    noise with parameters, the fits are only starts for the `densities`.
    """

    problem: Problem
    curves: Curves
    densities: Densities | None
    limits: Array
    linear_parameters: Array
    sets: Array
    found: Found
    inverse: Array
    is_exact: Array
    rivalled: Array
    failed: dict[str, Array] = field(default_factory=dict)

    def linear(self, judged: bool = True) -> Answer:
        """N(a, V_a), with V_a = (J' W J)^-1. If it is `judged`, curvature can fail a check."""
        points, failed = self.found.points, {}
        variances = self.curves.variances(self.found.here.cost, self.sets, len(points))
        cov, levels = self.inverse * variances, np.sqrt(variances)
        if judged and not self.densities:
            failed = curvature_checks(self.curves, self.sets, points, cov, levels, self.limits)
        answer = self._closed(diagonal(cov), levels, 1.0, failed)
        return answer[np.arange(0 if self.densities else len(levels))]

    def maximum(self) -> Answer:
        """The likelihood's maximum, with the observed information there."""
        if self.densities:
            return self._whole_maximum(self.densities)
        counts, variances = self._counts, self.curves.variances(self.found.here.cost, self.sets, 0)
        cov = observed_covariance(
            self.curves, self.sets, self.found.points, self.inverse * variances, self.limits
        )
        shortfall = np.sqrt(counts / (counts - len(cov))) if self.curves.has_level else 1.0
        answer = self._closed(diagonal(cov), np.sqrt(variances), shortfall, {})
        return answer[np.flatnonzero(np.isfinite(answer.std.sum(axis=1)) & self._has_default_level)]

    def posterior(self) -> Answer:
        """Each parameter's marginal posterior, where Laplace's method is sound for it."""
        is_plain = self._has_default_level and not self.densities
        some = np.flatnonzero(~(self.rivalled | self.is_exact) & is_plain)
        parameters, sets, points = self.problem.parameters, self.sets[some], self.found.points
        surface = Surface(
            parameters, self.curves, sets, points[:, some], self.limits, self.linear_parameters
        )
        found, size = marginal_posteriors(surface, TAILS), len(points)
        failed = {name: fails[some] for name, fails in self._failed.items()}
        if parameters.priors:
            failed |= data_checks(self.curves, sets, found.mode.T[:size], found.fitted)
        marginals = Tabulated(found.scores, centre=found.mean, scale=found.std)
        doubts = doubts_of(failed, len(sets))
        return Answer(sets, found.mode, found.mean, found.std, marginals, doubts)[found.is_sound]

    @cached_property
    def _failed(self) -> dict[str, Array]:
        points, failed = self.found.points, {}
        if not self.densities:
            failed = data_checks(self.curves, self.sets, points, len(points))
        failed = {name: fails & ~self.is_exact for name, fails in failed.items()}
        return failed | {"exact_fit": self.is_exact} | self.failed

    @property
    def _has_default_level(self) -> bool:
        return all(level.is_default for level in self.problem.levels)

    @property
    def _counts(self) -> Array:
        return self.curves.counts[self.sets]

    def _closed(
        self, variances: Array, level: Array, shortfall: Any, failed: dict[str, Array]
    ) -> Answer:
        """`shortfall` is the factor by which the level is too small, and intervals grow."""
        centre, std = self.found.points, np.sqrt(variances)
        is_near = _is_near(centre, std, self.limits) | self._failed.get("bounds", False)
        failed = {name: fails & ~self.is_exact for name, fails in failed.items()}
        doubts = doubts_of(self._failed | {"bounds": is_near} | failed, len(level))
        if not self.curves.has_level:
            marginals = Closed(centre.T, std.T, np.inf, *self.limits)
            return Answer(self.sets, centre.T, centre.T, std.T, marginals, doubts)
        dofs = self._counts - len(centre)
        scale, centre = np.vstack([std, level]) * shortfall, np.vstack([centre, level])
        std = np.vstack([std, level / np.sqrt(2 * dofs) / shortfall])
        lower, upper = np.c_[self.limits, [0, np.inf]]
        marginals = Closed(centre.T, scale.T, _as_one(dofs), lower, upper, levels=1)
        return Answer(self.sets, centre.T, centre.T, std.T, marginals, doubts)

    def _whole_maximum(self, densities: Densities) -> Answer:
        """Over the noise's parameters too, which are Gaussian in their logarithms or logits.

        A set is left out if one of those is near a limit, or uncertain by a factor of e. So is one
        whose residuals fail far from least squares, since a single fit would search again.
        """
        problem, size, starts = self.problem, len(self.found.points), self.found.points
        ranges = np.reshape([(one.lower, one.upper) for one in problem.levels], (-1, 2)).T
        stated = np.hstack([self.limits, problem.parameters.bounds[:, size:], ranges])
        own = [
            *range(size),
            *(problem.names.index(PREFIX + one.name) for one in densities.parameters),
        ]
        supports = np.hstack([np.full((2, size), [[-np.inf], [np.inf]]), densities.supports])
        limits = linked(stated[:, own], supports).clip(
            [-np.inf] * size + [-700] * (len(own) - size)
        )
        points, cov = densities.maxima(self.sets, starts, limits)
        widths = np.sqrt(diagonal(cov))
        is_sound = np.isfinite(widths).all(axis=0) & ~(points == limits[..., None]).any(axis=(0, 1))
        is_sound &= (widths[np.isfinite(supports).any(axis=0)] < 1).all(axis=0)
        sets, starts, points, cov, widths = taken(
            [self.sets, starts, points, cov, widths], some := np.flatnonzero(is_sound)
        )
        failed = data_checks(densities, sets, points, size)
        failed |= {name: fails[some] for name, fails in self.failed.items()}
        failed["bounds"] = _is_near(points, widths, limits) | failed.get("bounds", False)
        counts, noise = densities.counts[sets], densities.noise
        is_scaled = any(one.exponent for one in densities.parameters)
        dofs = counts - size if is_scaled else np.full(len(sets), np.inf)
        if noise.finite_variance and (
            len(noise.parameters) > 1 or not all(one.exponent for one in noise.parameters)
        ):
            variances = densities.variances_of_log_std(sets, points, cov).max(axis=0)
            failed["noise"] = interval_shortfall(variances, dofs) > TOO_SHORT
        centre = unlinked(points.T, supports)
        std, back = widths.T / link_slope(centre, supports), np.argsort(own)
        centre, std, scale = (
            centre[:, back],
            std[:, back],
            std[:, back] * np.sqrt(1 + size / dofs)[:, None],
        )
        marginals = Closed(centre, scale, _as_one(dofs), stated[0], stated[1], supports[:, back])
        answer = Answer(sets, centre, centre, std, marginals, doubts_of(failed, len(sets)))
        is_far = (abs(points[:size] - starts) > 3 * widths[:size]).any(axis=0)
        return answer[np.flatnonzero(~(is_far & failed.get("residuals", False)))]


def _is_near(points: Array, std: Array, limits: Array) -> Array:
    """Whether a bound is within two standard uncertainties."""
    return np.asarray((abs(points - limits[..., None]) < 2 * std).any(axis=(0, 1)))


def _as_one(dofs: Array) -> Array | float:
    return float(dofs[0]) if len(dofs) and (dofs == dofs[0]).all() else dofs[:, None]
