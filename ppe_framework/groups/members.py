"""The groups' own values given the shared parameters: in closed form, and as draws."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.quadratics import log_determinants, solved
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import ROUGH, Anchor
from ppe_framework.groups.arrow import leverages
from ppe_framework.groups.effects import Modes, inverted, unmixed
from ppe_framework.groups.marginal import EXPANDING_COST, SOLVING_COST, Marginal, resampled
from ppe_framework.groups.terms import GroupTerms, Setting
from ppe_framework.numerics.differences import hessians_from_gradients
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.problem.grouping import lower_root

GAUSSIAN = 0.004  # the variance of the weights, below which a group's values are as good as one
PROPOSAL_DOF = 8  # fewer reach further into a tail, and waste more draws
TRIED = 128  # draws that measure the weights' variance, to about an eighth
AT_ONCE = 400_000  # model values in a batch: more take memory, and fewer take calls
WORK, HELD = 6e7, 8e6  # model values that the draws may cost, and numbers that they may hold
FEWEST_POINTS, FEWEST_DRAWS = 40, 600  # whatever they cost, for ends that are good to 0.1 u


@dataclass(frozen=True, eq=False)
class Members:
    """For g groups, whose q parameters are in the order of the grouping's `names`.

    Attributes:
        best: `(g, q)`, at the best shared parameters.
        slopes: of those in all the problem's d names, `(g, q, d)`.
        roots: `(g, q, q)`, an L with L L' their covariance given the shared parameters.
        levels: the noise level that most of each group's values have, or -1.
        dof: what the fit leaves to an estimated noise.
        fitted: the best curves, `(m,)`.
        draws: `(k, g, q)`, which go with the result's first k samples, if they have been made.
            With k = 0, the closed form was found to hold.
        is_coupled: whether the `roots` are the rows of one L for all the groups, `(g, q, w)`.
            So they are where the groups were written out.
        is_faint, is_endless: `(g, q)`, if there are any, the values that are the amplitude of a
            component that the data don't support, and those that have no variance.
    """

    best: Array
    slopes: Array
    roots: Array
    levels: Array
    dof: float
    fitted: Array
    draws: Array | None = None
    is_coupled: bool = False
    is_faint: Array | None = None
    is_endless: Array | None = None

    @property
    def are_drawn(self) -> bool:
        return self.draws is not None and len(self.draws) > 0

    def sources(self, shared: Approximation) -> Array:
        """The source of error in the `shared` closed form that each group's own data are."""
        sources = self.levels if len(shared.levels) else np.full(len(self.levels), -1)
        return sources % len(shared.factors)

    def base(self, shared: Approximation) -> Approximation:
        """Where one source of error stands for all, a group's values rest mostly on the noise."""
        if len(shared.levels) or shared.known_dof == self.dof:
            return shared
        return replace(shared, known_dof=self.dof, shortfall=None)

    def spliced(
        self, shared: Approximation, codes: Array, columns: Array, ends: tuple[Array, Array]
    ) -> Approximation:
        """The closed form of the values at `codes` and `columns`, and then the shared parameters.

        A group's values are `best` + `slopes` (shared - their best) + `roots` z, where z is
        standard normal, scales with its source of error, and is the group's own unless
        `is_coupled`. `ends` are the values' limits and supports, each `(2, n)`.
        """
        size, width, sources = len(shared.centre), self.roots.shape[-1], self.sources(shared)
        turns = np.zeros(len(sources), dtype=int)  # each source has columns for its groups alone
        for source in () if self.is_coupled else np.unique(sources[codes]):
            own = np.unique(codes[sources[codes] == source])
            turns[own] = np.arange(len(own))
        factors = np.zeros((len(shared.factors), len(codes) + size, width * (turns.max() + 1)))
        places = width * turns[codes, None] + np.arange(width)
        rows = np.arange(len(codes))[:, None]
        factors[sources[codes, None], rows, places] = self.roots[codes, columns]
        slopes = np.vstack([self.slopes[codes, columns, :size], np.eye(size)])
        (limits, supports), unlimited = ends, np.full((2, size), [[-np.inf], [np.inf]])
        return replace(
            self.base(shared),
            centre=np.append(self.best[codes, columns], shared.centre),
            factors=np.concatenate([slopes @ shared.factors, factors], axis=2),
            stated=None if shared.stated is None else shared.stated @ slopes.T,
            lower=np.append(limits[0], shared.lower),
            upper=np.append(limits[1], shared.upper),
            supports=np.hstack(
                [supports, unlimited if shared.supports is None else shared.supports]
            ),
        )

    def spread(self, shared: Approximation) -> tuple[Array, Array]:
        """The uncertainty and the degrees of freedom that `spliced` gives each value, `(g, q)`."""
        slopes = self.slopes[..., : len(shared.centre)].reshape(self.best.size, -1)
        own = np.zeros((len(shared.factors), *self.best.shape))
        own[self.sources(shared), np.arange(len(self.best))] = (self.roots**2).sum(axis=-1)
        std, dof = self.base(shared).propagate(slopes, own.reshape(len(own), -1))
        return std.reshape(self.best.shape), dof.reshape(self.best.shape)

    @classmethod
    def at(cls, anchor: Anchor, values: Array, std: Array) -> "Members":
        """`values` are the anchor's, and `std` their uncertainties."""
        terms, noise, steps = anchor.terms, anchor.terms.noise, 1e-3 * np.diag(np.fmin(std, 1e300))
        beside = (values + np.vstack([steps, -steps])).clip(*terms.problem.support)
        beside = np.where(np.isin(beside, 0) & (values > 0), values, beside)
        slopes = np.empty((terms.count, terms.own, len(values)))
        for some in chunks(len(values), terms.count * len(terms.names)):
            rows = np.arange(len(values))[some]
            setting = terms.setting(beside[np.append(rows, rows + len(values))])
            frozen = len(setting.noise) - len(anchor.setting.noise)
            setting = setting._replace(noise=setting.noise[frozen:])
            high, low = np.split(own_values(anchor, setting, anchor.predict(setting).effects), 2)
            width = beside[rows, rows] - beside[rows + len(values), rows]
            slopes[..., some] = np.nan_to_num(
                np.moveaxis(high - low, 0, -1) / width, posinf=0, neginf=0
            )
        best = own_values(anchor, anchor.setting, anchor.found)[0]
        inverse = inverted(anchor.predict(anchor.setting).curvature)[0]
        root = unmixed(anchor.setting, lower_root(inverse) * ~anchor.effects.fixed[:, None])[
            :, :, 0
        ]
        order = [terms.names.index(name) for name in terms.grouping.names]
        roots = np.moveaxis(root[order], -1, 0) * np.where(terms.logged[order], best, 1)[..., None]
        is_scaled = noise.levels or any(one.exponent for one in noise.parameters)
        dof = max(len(terms.y) - float(leverages(anchor).sum()), 1) if is_scaled else np.inf
        fitted = terms.plain_curves.values(anchor.points)
        return cls(best, slopes, roots, own_levels(terms), dof, fitted)


def own_levels(terms: GroupTerms) -> Array:
    """`Members.levels`."""
    levels = np.full(terms.count, len(terms.noise.levels) - 1)
    if len(terms.noise.levels) > 1:
        levels[terms.sets] = terms.noise.groups
    return levels


def own_values(anchor: Anchor, setting: Setting, effects: Array) -> Array:
    """`(q, ..., g)` to `(..., g, q)`."""
    terms = anchor.terms
    points = terms.points(anchor.effects.links(setting, effects))
    return points[..., terms.grouping.parameters.indices(terms.grouping.names)]


def observed(anchor: Anchor) -> Anchor:
    """With the true curvature in place of Gauss-Newton's, in each group where that is positive."""
    terms, size, rough = anchor.terms, anchor.terms.own, anchor.data.curvature

    def slopes(links: Array) -> Array:
        """`(k, g, p)`, at `(k, g, p)`."""
        tangent, setting = terms.linearise(np.moveaxis(links, -1, 0)), anchor.setting
        return np.moveaxis(terms.expand(tangent, setting.take([0] * len(links))).slope, 0, -1)

    widths = np.nan_to_num(rough.diagonal()[0] ** -0.5, posinf=0)
    axes = np.eye(len(rough))[:, None] * widths
    hessians = hessians_from_gradients(slopes, anchor.links[:, 0].T, axes, 1e-3)
    curvature = np.nan_to_num(hessians / widths[:, None] / widths[..., None]).T[:, :, None]
    other = copy(anchor)
    other.data = anchor.data._replace(curvature=curvature)
    pivots = solved(other.predict(anchor.setting).curvature, np.empty((size, 0, 1, 1)))[1]
    is_sound = (pivots > 0.1 * anchor.eliminated.pivots).all(axis=0)
    other.data = anchor.data._replace(curvature=np.where(is_sound, curvature, rough))
    return other


class Conditional:
    """Draws of each group's values, resampled from a Student's t about their best ones."""

    def __init__(self, marginal: Marginal, rng: np.random.Generator) -> None:
        self.marginal, self.anchor, self.rng = marginal, marginal.anchor, rng
        terms = self.terms = self.anchor.terms
        is_flat = terms.is_linear[marginal.integrated : terms.own].all() and terms.noise.additive
        self._has_jeffreys = marginal.integrated < terms.own and not is_flat

    @property
    def is_gaussian(self) -> bool:
        return bool(self._variances(np.inf).max() < GAUSSIAN)

    def draws(self, samples: Array, members: Members, least: int, spared: Any = False) -> Array:
        """`(k, g, q)`, for the first k of `samples`: all if they are affordable, and the `least`.

        Where that would be expensive, one point serves several, and the slopes make up the rest.
        The groups that are `spared`, `(g,)`, get draws elsewhere, so no effort is spent on them.
        """
        terms, size = self.terms, len(self.terms.y)
        count = int(min(max(HELD / members.best.size, FEWEST_DRAWS, least), len(samples)))
        variances = np.where(spared, 0, self._variances(PROPOSAL_DOF))
        each = int(np.clip(4 + 30 * np.quantile(variances, 0.98), 4, 200))
        cost = terms.curves.cost * (SOLVING_COST + each * (1 + EXPANDING_COST * self._has_jeffreys))
        points = int(max(WORK / cost, FEWEST_POINTS))
        repeats = -(-count // points)
        each, leading = each + 2 * (repeats - 1), samples[:count:repeats]
        drawn = np.empty((len(leading), repeats, *members.best.shape))
        for some in chunks(len(leading), size * each, AT_ONCE):
            setting = terms.setting(leading[some])
            effects, weights = self._weighted(
                setting, self.anchor.solve(setting, ROUGH), each, PROPOSAL_DOF
            )
            picked = resampled(effects, weights, repeats, self.rng.random(weights.shape[1:]))
            drawn[some] = own_values(self.anchor, setting, picked).swapaxes(0, 1)
        drawn = drawn.reshape(-1, *members.best.shape)[:count]
        for some in chunks(count, members.best.size, AT_ONCE) if repeats > 1 else ():
            shifts = samples[:count][some] - leading[np.arange(count)[some] // repeats]
            drawn[some] += np.tensordot(shifts, members.slopes, (1, 2))
        return drawn

    def _variances(self, dof: float) -> Array:
        """Of each group's weights at the anchor, over their squared mean."""
        setting = self.anchor.setting
        weights = self._weighted(setting, self.anchor.solve(setting, ROUGH), TRIED, dof)[1]
        return TRIED * (weights[:, 0] ** 2).sum(axis=0) - 1

    def _weighted(
        self, setting: Setting, modes: Modes, count: int, dof: float
    ) -> tuple[Array, Array]:
        """Effects, `(q, count, k, g)`, with weights that sum to 1 for each group and point."""
        size, *shape = modes.effects.shape
        z = self.rng.standard_normal((size, count, *shape))
        if dof < np.inf:
            z /= np.sqrt(self.rng.chisquare(dof, z.shape[1:]) / dof)
        squares = (z**2).sum(axis=0)
        logs = squares / 2 if dof == np.inf else (dof + size) / 2 * np.log1p(squares / dof)
        root = lower_root(inverted(modes.curvature)[0])
        effects = modes.effects[:, None] + np.einsum("ijkg,jnkg->inkg", root, z)
        for some in self.terms.chunks(count, shape[0]):
            logs[some] -= self.anchor.effects.values(setting, effects[:, some])
            logs[some] += self._log_jeffreys(setting, effects[:, some]) if self._has_jeffreys else 0
        logs = np.fmax(logs, -1e300)
        weights = np.exp(logs - logs.max(axis=0))
        return np.where(logs > -1e300, effects, modes.effects[:, None]), weights / weights.sum(
            axis=0
        )

    def _log_jeffreys(self, setting: Setting, effects: Array) -> Array:
        """Of the local parameters, given all else."""
        local, terms = slice(self.marginal.integrated, self.terms.own), self.terms
        size, count, points, groups = effects.shape
        inside = effects.reshape(size, -1, groups).clip(*self.anchor.effects.limits)
        setting = setting.take(np.tile(np.arange(points), count))
        tangent = terms.linearise(self.anchor.effects.links(setting, inside), terms.own)
        rows = terms.rows(tangent, setting)[:, local]
        fixed = np.eye(rows.shape[1])[..., None, None] * self.anchor.effects.fixed[local, None]
        logs = log_determinants(terms.products(rows, rows.shape[1]) + fixed) / 2
        return logs.reshape(count, points, groups)
