"""The posterior of the shared parameters and of every group's values, with nothing integrated out.

Its z are those of the marginal posterior, and then the q effects of each group. Given the shared
parameters, those are standard normal if the model is its tangent, which takes out the funnel
between a spread and its members. That map bears on a sampler's speed, and not on its answer.
"""

from typing import Any

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.groups.likelihood import GroupLikelihood
from ppe_framework.groups.marginal import Marginal
from ppe_framework.numerics.surrogate import Polynomial, regressed
from ppe_framework.posterior.constants import log_prior
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.problem.grouping import SPREAD, correlation_name

QUADRATIC = 15  # shared parameters, up to which Jeffreys' factor is held by a quadratic
ROUGH_PRIOR = 0.3  # that polynomial's misfit, which may move the ends of intervals by 0.1 u


class Unmarginalised(Posterior):
    """`shared` is the marginal posterior, which lends it its priors and its coordinates.

    Its `values` are the problem's, and then each group's in turn.
    """

    likelihood: GroupLikelihood
    is_compact = False

    def __init__(self, shared: Any) -> None:
        checks = {name: one for name, one in shared.checks.items() if name != "quadrature"}
        super().__init__(shared.likelihood, shared.best, shared.limits, checks)
        self.shared, self.anchor = shared, shared.marginal.exact.anchor
        self.terms, grouping = self.anchor.terms, self.anchor.terms.grouping
        own = [grouping.name_of(n, code) for code in range(len(grouping)) for n in grouping.names]
        self.names = (*shared.names, *own)
        self._jeffreys = self._fitted_jeffreys(shared.marginal.exact)
        self.likelihood.cost = self.terms.curves.cost

    def unpack(self, z: Any) -> tuple[Any, Any, Any, Any]:
        """For `(k, dimension)`, in NumPy or JAX: the problem's values; the model's parameters in
        each group, `(k, g, p)`; and the log density in z but for the data and the stated priors,
        as a shared part, `(k,)`, and each group's, `(k, g)`.
        """
        xp, terms, first = z.__array_namespace__(), self.terms, self.shared.dimension
        values, common = self.shared.whitening.constrain(z[:, :first])
        common += self.shared.log_default_prior(values)
        common += self._jeffreys(z[:, :first]) if self._jeffreys else 0
        centres, mixing = self._population(values)
        normal = xp.moveaxis(z[:, first:].reshape(len(z), terms.count, terms.own), 2, 0)
        effects, own = self._effects(values, centres, mixing, normal)
        links = centres[..., None] + xp.einsum("ijk,jkg->ikg", mixing, effects)
        logged = terms.logged[:, None, None]
        points = xp.where(logged, xp.exp(xp.where(logged, links, 0)), links)[terms.order.argsort()]
        own -= (effects[: terms.random] ** 2).sum(axis=0) / 2
        return values, xp.moveaxis(points, 0, 2), common, own

    def log_density(self, z: Array) -> Array:
        common, own = self._log_terms(z)
        return np.fmax(common + own.sum(axis=1), -np.inf)

    def gradient(self, z: Array) -> tuple[Array, Array]:
        """By differences. The groups are independent, so an effect moves in all of them at once."""
        first, terms = self.shared.dimension, self.terms
        step = 1e-6 if self.likelihood.is_batched else 1e-3
        columns = np.append(np.arange(first), first + np.tile(np.arange(terms.own), terms.count))
        steps = step * (columns == np.arange(first + terms.own)[:, None])
        beside = z + np.vstack([0 * steps[:1], steps, -steps])[:, None]
        common, own = self._log_terms(np.concatenate(beside))
        own = own.reshape(len(beside), len(z), -1)
        total = common.reshape(own.shape[:2]) + own.sum(axis=2)
        by_shared = np.subtract(*np.split(total[1:], 2))[:first].T
        by_own = np.subtract(*np.split(own[1:], 2))[first:].transpose(1, 2, 0).reshape(len(z), -1)
        slopes = np.hstack([by_shared, by_own]) / (2 * step)
        usable = np.isfinite(total[0] + slopes.sum(axis=1))
        return np.where(usable, total[0], -np.inf), np.where(usable[:, None], slopes, 0)

    def values(self, z: Array) -> Array:
        values, points, *_ = self.unpack(z.reshape(-1, self.dimension))
        grouping = self.terms.grouping
        own = points[..., grouping.parameters.indices(grouping.names)]
        return np.hstack([values, own.reshape(len(own), -1)]).reshape(z.shape)

    def log_density_at(self, values: Array) -> Array:
        """The marginal posterior's, for the problem's own values."""
        return self.shared.log_density_at(values)

    def _compile(self) -> Any:
        from ppe_framework.groups.jax_density import GroupDensity
        from ppe_framework.posterior.compiled import Compiled

        return Compiled(self, GroupDensity)

    def _log_terms(self, z: Array) -> tuple[Array, Array]:
        self.likelihood.spend(len(z))
        (values, points, common, own), terms = self.unpack(z), self.terms
        for some in terms.chunks(len(z)):
            own[some] -= terms.misfit(
                terms.curves.values(points[some]), terms.setting(values[some])
            )
        return common + log_prior(self.problem, values), own

    def _population(self, values: Any) -> tuple[Any, Any]:
        """The links at effects of 0, `(p, k)`, and their slopes in the effects, `(p, q, k)`."""
        xp, terms, grouping = values.__array_namespace__(), self.terms, self.terms.grouping
        known = {**grouping.held, **dict(zip(self.problem.names, values.T, strict=True))}
        one = xp.ones(len(values))
        centres = [known.get(name, 0) * one for name in terms.names]
        centres = [
            xp.log(c) if logged else c for c, logged in zip(centres, terms.logged, strict=True)
        ]
        spreads = xp.stack([known.get(name + SPREAD, 1) * one for name in terms.names])
        units = np.eye(len(terms.names), terms.own)
        correlations = units[: terms.own, :, None] * one
        for pair in grouping.pairs:
            cell = np.outer(*(units[terms.names.index(name)] for name in pair))
            correlations += (cell + cell.T)[..., None] * known[correlation_name(*pair)]
        root = xp.stack([row * xp.sqrt(pivot) for row, pivot in _eliminated(correlations)], axis=1)
        return xp.stack(centres), spreads[:, None] * xp.einsum("ij,jlk->ilk", units, root)

    def _effects(self, values: Any, centres: Any, mixing: Any, normal: Any) -> tuple[Any, Any]:
        """The effects, `(q, k, g)`, that `normal` stands for, and the log Jacobian, `(k, g)`."""
        xp, anchor, terms = values.__array_namespace__(), self.anchor, self.terms
        weight, curvature = 1.0, anchor.data.curvature[:, :, 0]
        if terms.levels is not None:
            weight = (anchor.setting.noise[terms.levels, 0] / values[:, terms.levels]) ** 2
        shift = centres[..., None] - anchor.links
        slope = anchor.data.slope + xp.einsum("ijg,jkg->ikg", curvature, shift)
        slope = weight * xp.einsum("iak,ikg->akg", mixing, slope)
        half = xp.einsum("iak,ijg->ajkg", mixing, curvature)
        prior = np.diag(np.arange(terms.own) < terms.random)[..., None, None]
        steps = _eliminated(weight * xp.einsum("ajkg,jbk->abkg", half, mixing) + prior)
        offsets, effects = [], xp.zeros_like(normal)
        for j, (row, pivot) in enumerate(steps):
            offsets.append(normal[j] / xp.sqrt(pivot) - slope[j] / pivot)
            slope = slope - row * slope[j]
        for j, unit in reversed([*enumerate(np.eye(terms.own))]):
            effects += unit[:, None, None] * (offsets[j] - (steps[j][0] * effects).sum(axis=0))
        return effects, -sum(xp.log(pivot) for _, pivot in steps) / 2

    def _fitted_jeffreys(self, marginal: Marginal) -> Polynomial | None:
        """The default prior's factor takes a fit of every group, but varies slowly."""
        if not marginal.has_default_prior:
            return None
        size, rng = self.shared.dimension, np.random.default_rng(0)
        degree = 2 if size <= QUADRATIC else 1
        z = 1.3 * rng.standard_normal((2 * size**degree + 30, size))
        logs = marginal.log_default_prior(self.shared.values(z))
        polynomial, misfit = regressed(z[np.isfinite(logs)], logs[np.isfinite(logs)], degree)
        message = f"The groups' values were sampled too. Jeffreys' prior is held to {misfit:.2g}"
        self.checks["surrogate"] = Check(misfit, misfit < ROUGH_PRIOR, message + " in its log.")
        return polynomial


def _eliminated(matrices: Any) -> list[tuple[Any, Any]]:
    """Gauss's steps on `(q, q, ...)`: each row over its pivot, and the pivot."""
    steps = []
    for j in range(len(matrices)):
        steps.append((row := matrices[j] / matrices[j, j], matrices[j, j]))
        matrices = matrices - matrices[:, j, None] * row
    return steps
