"""The point about which a posterior is expanded and explored.

That is the best fit, unless it has run off to where some parameter hardly matters. Jeffreys'
prior has no mass there, so the exploration starts from an anchor amid the mass.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppe_framework.base.linear_algebra import lengths, log_determinant, stiffened, undetermined
from ppe_framework.base.types import Array
from ppe_framework.likelihood.jeffreys import JeffreysFactor
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.profile_paths import confined, default_density
from ppe_framework.optimise.proposers import varied
from ppe_framework.optimise.rounding import is_scrambled
from ppe_framework.optimise.twins import canonical, find_symmetries
from ppe_framework.posterior.probes import curved_parameters

LOOSE = 1.5  # a standard deviation, over its parameter's size
RUN_OFF = 100.0  # the same, where a fit is no optimum
JUMPY = 1e-3  # the relative error of a derivative that does not exist
GENERATIONS, PARENTS = 6, 6  # of the search for mass. More reach further, and take longer


@dataclass(frozen=True)
class ExpansionPoint:
    """The `origin` of an exploration, and the `objective`, which knows who has Jeffreys' prior.

    `best` is the best fit, or None if there is none on this side of infinity.
    """

    optima: Optima
    objective: Objective
    origin: Local
    best: Local | None

    @classmethod
    def of(cls, optima: Optima) -> "ExpansionPoint":
        likelihood, best = optima.objective.likelihood, optima.best
        parameters = likelihood.parameters
        covered = JeffreysFactor.of(parameters).covered
        # The factor holds the noise at its best fit, so for a linear model it is constant.
        is_linear = (optima.projection.all_linear | parameters.of_noise).all()
        while covered.any() and not (is_linear and likelihood.is_additive):
            stiffness = optima.objective.stiffness * ~covered
            objective = optima.objective.changed(has_jeffreys=covered, stiffness=stiffness)
            is_same = not optima.objective.stiffness[covered].any()
            expansion = cls(
                optima, objective, best if is_same else _at(objective, best.points), best
            )
            if not (optima.converged and expansion.is_determined):
                expansion = expansion.anchored(None)
            elif expansion._is_loose:
                expansion = expansion.anchored(best, np.sign(best.points) * ~expansion.linear)
                # A solver also stops where too little is left to gain on the way to infinity.
                sizes = np.maximum(np.abs(best.points), expansion.origin.std)
                if (_at(objective, best.points).std > RUN_OFF * sizes).any():
                    expansion = replace(expansion, best=None)
            smooth = (likelihood.derivative_errors < JUMPY) & (
                lengths(expansion.origin.root, 0) > 0
            )
            if smooth[covered].all():
                return expansion
            covered = covered & smooth
        return cls(optima, optima.objective, best, best)

    @property
    def linear(self) -> Array:
        return self.optima.projection.all_linear

    @property
    def least(self) -> float:
        """The objective at the best fit, wherever that is."""
        return float(self.optima.best.values)

    @property
    def reported(self) -> Local:
        return self.origin if self.best is None else self.best

    @property
    def is_anchored(self) -> bool:
        return self.best is None or not np.array_equal(self.origin.points, self.best.points)

    @property
    def is_determined(self) -> bool:
        return not undetermined(self.origin.root, self.objective.likelihood.derivative_errors).any()

    @cached_property
    def curved(self) -> Array:
        """The indices of the parameters that bend."""
        return curved_parameters(self.objective, self.origin)

    @property
    def ties_noise(self) -> bool:
        """Whether a prior is joint over the model's parameters and the noise's."""
        parameters = self.objective.likelihood.parameters
        kinds = (parameters.of_noise[parameters.indices(term.names)] for term in parameters.priors)
        return any(kind.any() and not kind.all() for kind in kinds)

    def across(self, indices: Array) -> "ExpansionPoint":
        """An anchor at which the parameters `indices` have the sign of their start."""
        signs = np.zeros(len(self.linear))
        signs[indices] = np.sign(self.objective.likelihood.parameters.start[indices])
        return self.anchored(None, signs)

    def anchored(self, best: Local | None, signs: Array | None = None) -> "ExpansionPoint":
        """At the mode of the posterior in the logarithms of the nonlinear parameters, with the
        linear ones integrated out, as an evolutionary search finds it. Nonzero `signs` are kept.
        """
        optima, objective, likelihood = self.optima, self.objective, self.objective.likelihood
        rng, size, origin = np.random.default_rng(0), len(self.linear), self.origin.points
        count, shaping = likelihood.affordable(16, 150), objective.has_jeffreys & ~self.linear
        signs = np.zeros(size) if signs is None else signs
        seeds = np.array([origin, likelihood.parameters.start])
        if best is None:
            seeds = np.vstack([seeds, varied(optima, count, rng, thorough=False)])
        # A fit may have run off by any number of decades, in one parameter or in several alike.
        ladder = np.geomspace(0.3, 14, count) * rng.choice([-1, 1], count)
        seeds = np.vstack([seeds, origin * 10 ** (ladder[:, None] * _some(shaping, count, rng))])
        limits = np.where([signs > 0, signs < 0], 0.0, [[-np.inf], [np.inf]])
        seeds = np.where(signs * seeds < 0, -seeds, seeds)
        inside = confined(objective, objective.clip(seeds[0]), limits, np.zeros(size))
        projection = optima.projection.within(inside)
        pool = self.origin[None][:0]
        for generation in range(GENERATIONS):
            found = objective.local(projection.project(inside.clip(seeds))[0])
            # A loose descent stops at the foot of a plateau.
            settling = found.points[np.argsort(found.values)[:: len(found) // PARENTS + 1]]
            settled = descend(inside, settling, tolerance=0.3, iterations=3, damping=1e-3)[0]
            pool = Local.join([pool, found, settled])
            pool = pool[np.argsort(-self.log_masses(pool, self._reaches(pool)))]
            while len(pool) > PARENTS and is_scrambled(objective, pool[0]):
                pool = pool[1:]
            pool = pool[:PARENTS]
            parents = pool[rng.integers(max(PARENTS - generation, 1), size=count)]
            steps = rng.standard_normal((count, size)) * _some(shaping, count, rng)
            widths = np.minimum(parents.std, np.where(parents.points, abs(parents.points), 1))
            seeds = parents.points + 0.6 * steps * widths
        point = canonical(find_symmetries(projection, pool[0]), likelihood, pool.points[0])
        likelihood.calibrate(point)
        return replace(self, origin=_at(objective, point), best=best)

    def _reaches(self, nodes: Local) -> Array:
        """How far each parameter goes before the curve is another: by its own size, or for a place
        by as much as moves the curve by twice its weakest component.
        """
        slopes = lengths(nodes.root, 1)
        sizes = np.abs(nodes.points * slopes)[:, self.linear].min(axis=1, initial=np.inf)
        return np.fmin(np.abs(nodes.points), 2 * np.maximum(sizes, 1)[:, None] / slopes)

    def log_masses(self, nodes: Local, scales: Array) -> Array:
        """Laplace's estimates, of the mass within `scales`, `(k, n)`, of each node."""
        shaping = self.objective.has_jeffreys & ~self.linear
        volume = log_determinant(stiffened(nodes.root, shaping / (scales + 1e-150)))
        masses = default_density(self.objective, nodes) - nodes.values - volume
        # Columns that only rounding tells apart have no volume.
        errors = self.objective.likelihood.derivative_errors + 1e-14
        own = np.abs(nodes.root.diagonal(axis1=1, axis2=2)) / lengths(nodes.root, 1)
        is_real = (own > 100 * np.minimum(errors, 1e-7)) & (lengths(nodes.root, 1) > 1e-60)
        masses -= 1e3 * (~is_real).sum(axis=1)
        return np.nan_to_num(masses, nan=-np.inf)

    @property
    def _is_loose(self) -> bool:
        loose = self.origin.std > LOOSE * np.abs(self.origin.points)
        loose &= self.objective.has_jeffreys & ~self.linear
        return bool(loose.any() and loose[self.curved].any())


def _at(objective: Objective, point: Array) -> Local:
    return objective.local(point[None])[0]


def _some(allowed: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` random subsets of the `allowed` parameters, large and small."""
    chances = rng.random((count, len(allowed))) * allowed
    return (chances >= chances.max(axis=1, keepdims=True) * rng.random((count, 1)) ** 0.5) & allowed
