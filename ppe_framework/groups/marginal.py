"""The likelihood of the shared parameters alone, with each group's own taken out of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import log_volume
from ppe_framework.base.quadratics import log_determinants
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.groups.anchor import FINE, ROUGH, Anchor
from ppe_framework.groups.effects import Effects, Modes, inverted
from ppe_framework.groups.quadrature import (
    ORDERS,
    Rule,
    gauss_hermite,
    logistic_height,
    shifted_lattice,
)
from ppe_framework.groups.terms import Setting, Tangent
from ppe_framework.likelihood.jeffreys import JeffreysFactor
from ppe_framework.problem.grouping import lower_root

SOLVING_COST, EXPANDING_COST = 25, 6  # in evaluations of the model
CENTRING_STEPS = 8  # towards a group's best values, for nodes: a slow group would hold up all
ADAPTING_NODES = 128  # in one dimension. With fewer, a second mode or a long tail could be missed
ADAPTATIONS, AVERAGED = 5, 32  # its steps, and the tangents in a mean: more gain little
NOISE = 0.18  # in the log likelihood: a few hundred probes average it to 0.02 standard deviations
MOST_EFFORT = 700  # evaluations of the model for a point: hundreds of points must take seconds


@dataclass(frozen=True)
class Marginal:
    """The first `integrated` effects are integrated out, by the rule at a `rung` of the ladder,
    about their best values and with their curvature there; those that are Gaussian given the rest,
    exactly. The others stay at their best.

    With a `reference` for the noise and the spreads, those others are integrated out too, under
    Jeffreys' prior given the shared parameters. In Laplace's approximation that leaves the profile
    likelihood, less the freedom that they take. It is exact where they enter linearly.
    `jeffreys` is the factor of the free links, if any has it. `tolerance` is what a group may
    leave to gain. By default that is little enough for differences.
    """

    anchor: Anchor
    integrated: int
    rung: int = 0
    reference: Setting | None = None
    jeffreys: JeffreysFactor | None = None
    tolerance: float | None = None

    @property
    def effort(self) -> float:
        """Of one point, in evaluations of the model."""
        return SOLVING_COST + self.node_count * (EXPANDING_COST if self._straight.any() else 1)

    @property
    def cost(self) -> float:
        """The same, as an `Evaluator` counts it."""
        return self.anchor.terms.curves.cost * self.effort

    @property
    def linearised_cost(self) -> float:
        terms = self.anchor.terms
        return terms.count * terms.own**2 if self.anchor.is_rescalable else 3 * len(terms.y)

    @property
    def dimension(self) -> int:
        """How many effects need nodes."""
        return int((~self._straight).sum())

    @property
    def node_count(self) -> int:
        return int(ORDERS[self.rung] ** self.dimension)

    @property
    def finer(self) -> "Marginal | None":
        is_last = self.rung + 1 == len(ORDERS) or not self.dimension
        return None if is_last else replace(self, rung=self.rung + 1)

    @property
    def exact(self) -> "Marginal":
        """As a `Surrogate` has one."""
        return self

    @property
    def _straight(self) -> Array:
        """Which of the integrated effects need no nodes."""
        return self.anchor.effects.is_gaussian[: self.integrated]

    def about(self, values: Array) -> "Marginal":
        """The same, anchored at `values`, `(d,)`."""
        return replace(self, anchor=self.anchor.moved(self.anchor.terms.setting(values[None])))

    def log_density(self, values: Array) -> Array:
        """`(k, d)` to `(k,)`, and -inf where the model fails."""
        return np.fmax(self.log_terms(values).sum(axis=1), -np.inf)

    def log_terms(self, values: Array) -> Array:
        """Each group's share, `(k, g)`. Without a `reference`, it is normalised."""
        terms = self.anchor.terms
        logs = np.empty((len(values), terms.count))
        for some in terms.chunks(len(values)):
            setting = terms.setting(values[some])
            modes = self._modes(setting)
            logs[some] = self._laplace(modes) + self._correction(setting, modes)
            if self.has_default_prior:
                logs[some] += self._default_prior(setting, modes)
        return logs

    @property
    def has_default_prior(self) -> bool:
        has_factor = self.integrated < self.anchor.terms.own or self.jeffreys is not None
        return bool(self.reference) and has_factor

    def log_default_prior(self, values: Array) -> Array:
        """Jeffreys' factors alone, `(k,)`."""
        terms = self.anchor.terms
        settings = (terms.setting(values[some]) for some in terms.chunks(len(values)))
        return np.vstack([self._default_prior(one, self._modes(one)) for one in settings]).sum(1)

    def linearised(self, values: Array) -> Array:
        """`log_density`, were the model its tangent at the anchor, without Jeffreys' prior."""
        terms, logs = self.anchor.terms, np.empty(len(values))
        each = terms.count * terms.own if self.anchor.is_rescalable else len(terms.y)
        for some in chunks(len(values), each):
            modes = self.anchor.predict(terms.setting(values[some]), reweigh=True)
            logs[some] = self._laplace(modes).sum(axis=1)
        return logs

    def _modes(self, setting: Setting) -> Modes:
        """Nodes make up for a centre that is off, and with many groups every start is close."""
        terms = self.anchor.terms
        if not self.rung or self.integrated < terms.own:
            return self.anchor.solve(setting, self.tolerance or FINE)
        return self.anchor.solve(setting, 1e-3 * min(terms.count / 1000, 1) ** 3, CENTRING_STEPS)

    def _rule(self, modes: Modes, root: Array) -> Iterator[Rule]:
        """Some nodes at a time, in the standard deviations that `root` gives about the `modes`."""
        nodes, log_weights = gauss_hermite(self.dimension, self.rung)
        for some in self.anchor.terms.chunks(self.node_count, len(modes.value)):
            yield Rule(nodes[:, some], log_weights[some])

    def _laplace(self, modes: Modes) -> Array:
        size = len(modes.effects) if self.reference else self.integrated
        if not size:
            return -modes.value
        return self._constants - modes.value - log_determinants(modes.curvature[:size, :size]) / 2

    @cached_property
    def _constants(self) -> Array:
        own = slice(self.anchor.terms.random, self.integrated)
        return LOG_ROOT_TWO_PI * (~self.anchor.effects.fixed[own]).sum(axis=0)

    def _correction(self, setting: Setting, modes: Modes) -> Array | float:
        """The log of the integral over Laplace's value for it."""
        if self.node_count == 1:
            return 0.0
        return np.log(sum(weights.sum(axis=0) for _, weights in self._weighed(setting, modes)))

    def _weighed(self, setting: Setting, modes: Modes) -> Iterator[tuple[Array, Array]]:
        """Effects at some nodes, `(q, n, k, g)`, with their shares of that ratio, `(n, k, g)`."""
        root, level = self._root(modes), modes.value
        bent, straight = np.flatnonzero(~self._straight), np.flatnonzero(self._straight)
        if len(straight):
            level = level + log_determinants(modes.curvature[np.ix_(straight, straight)]) / 2
        for nodes, log_weights in self._rule(modes, root):
            effects = np.repeat(modes.effects[:, None], nodes.shape[1], axis=1)
            effects[bent] += _times(root, nodes)
            excess = level - self.anchor.effects.values(setting, effects, straight)
            yield effects, np.exp(np.fmax(excess + log_weights, -700).clip(None, 700))

    def _root(self, modes: Modes) -> Array:
        """Of the covariance of the effects that need nodes, `(s, s, k, g)`."""
        own, bent = slice(self.integrated), np.flatnonzero(~self._straight)
        return lower_root(inverted(modes.curvature[own, own])[0][np.ix_(bent, bent)])

    def _default_prior(self, setting: Setting, modes: Modes) -> Array:
        """The shared parameters' own factor is divided among the groups."""
        effects, terms, reference = self.anchor.effects, self.anchor.terms, self.reference
        assert reference is not None
        tangent = terms.linearise(effects.links(setting, modes.effects))
        # A group that is only predicted may lie where the model fails.
        pairs = zip(tangent, self.anchor.tangent, strict=True)
        tangent = Tangent(*(np.where(np.isfinite(new), new, old) for new, old in pairs))
        found = effects.eliminate(setting.spread_like(reference), modes.effects, tangent)
        logs = np.log(found.pivots[self.integrated :]).sum(axis=0) / 2
        if self.jeffreys is None:
            return logs
        logged = terms.free[self.jeffreys.covered & terms.logged[terms.free]]
        shared = self.jeffreys.of_rows(found.rows)
        return logs + (shared - setting.centres[logged].sum(axis=0))[:, None] / terms.count


@dataclass(frozen=True)
class Sampled(Marginal):
    """The same by importance sampling, for groups that no product rule can afford or follow.

    Each group has `count` nodes about the values that the anchor predicts for it. In its standard
    deviations they are moved by `shift`, `(s, 1, g)`, and `stretch`, `(s, s, 1, g)`, to the mean
    and the covariance that it truly has at the anchor. A `share` as many more are drawn from the
    population, so that no plateau or second mode is missed. Each point gets new nodes from `rng`.
    Without that all get the same, and the integral is a smooth function.
    """

    count: int = 1
    share: ClassVar[float] = 0.25
    shift: Array = field(kw_only=True)
    stretch: Array = field(kw_only=True)
    rng: np.random.Generator | None = field(kw_only=True)

    @classmethod
    def of(cls, marginal: Marginal) -> "Sampled":
        """With as few nodes as leave little noise."""
        size, terms = marginal.integrated, marginal.anchor.terms
        own = cls(
            **{one.name: getattr(marginal, one.name) for one in fields(Marginal)},
            count=ADAPTING_NODES * 2 ** min(size - 1, 3),
            shift=np.zeros((size, 1, terms.count)),
            stretch=np.eye(size)[..., None, None] * np.full(terms.count, 2.0),
            rng=np.random.default_rng(0),
        )
        for _ in range(ADAPTATIONS):
            own = own._adapted()
        own = replace(own, count=64)
        while (
            own.noise() > NOISE and (more := replace(own, count=2 * own.count)).effort < MOST_EFFORT
        ):
            own = more
        return own

    @property
    def node_count(self) -> int:
        return self.count + int(self.count * self.share)

    @property
    def finer(self) -> None:
        return None

    @property
    def _straight(self) -> Array:
        """None is: so many more nodes cost no more than the slopes that it would take."""
        return np.zeros(self.integrated, dtype=bool)

    def noise(self) -> float:
        """The standard deviation of the log density at the anchor."""
        setting = self.anchor.setting.take([0] * 6)
        logs = self._correction(setting, self._modes(setting))
        return float(np.sqrt(np.var(logs, axis=0, ddof=1).sum()))

    def _modes(self, setting: Setting) -> Modes:
        if self.integrated < self.anchor.terms.own:
            return self.anchor.solve(setting, ROUGH)
        return self.anchor.predict(setting, reweigh=True)

    def _rule(self, modes: Modes, root: Array) -> Iterator[Rule]:
        """A mixture of two lattices, weighted by its whole density (Hesterberg, 1995)."""
        terms, (size, _, points, _) = self.anchor.terms, root.shape
        parts = [(self.count, self.shift, self.stretch)]
        if self.integrated == terms.random:
            wide = _inverse(root)
            centre = -_times(wide, modes.effects[np.flatnonzero(~self._straight), None])[:, 0]
            parts.append((self.node_count - self.count, centre, wide))
        inverses = [_inverse(stretch) for *_, stretch in parts]
        masses = [
            part[0] * one.diagonal().prod(-1) for part, one in zip(parts, inverses, strict=True)
        ]
        rng = self.rng or np.random.default_rng(0)
        for count, shift, stretch in parts:
            shifts = rng.random((size, points if self.rng else 1, terms.count))
            for some in terms.chunks(count, points):
                nodes = shifted_lattice(np.arange(count)[some], count, shifts)
                nodes = shift[:, None] + _times(stretch, nodes)
                height = sum(
                    mass * logistic_height(_times(inverse, nodes - centre[:, None]))
                    for (_, centre, _), inverse, mass in zip(parts, inverses, masses, strict=True)
                )
                yield Rule(nodes, -np.log(height))

    def _adapted(self) -> "Sampled":
        """One step of moment matching, held back by as much as the weights are few.

        The anchor's tangent becomes the model's mean one over each group's values. At a corner, or
        in a long tail, that follows the shared parameters far better than the one at the mode.
        """
        anchor, setting, own = self.anchor, self.anchor.setting, slice(self.integrated)
        modes = self._modes(setting)
        some_effects, some_weights = zip(*self._weighed(setting, modes), strict=True)
        effects, weights = np.concatenate(some_effects, axis=1), np.concatenate(some_weights)
        weights /= weights.sum(axis=0)
        mean, doubt = (effects * weights).sum(axis=1), 2 * (weights**2).sum(axis=0)
        offsets, last = (effects - mean[:, None])[own], _times(self._root(modes), self.stretch)
        scatter = np.einsum("inkg,jnkg->ijkg", offsets * weights, offsets)
        scatter += np.fmin(doubt, 1) * np.einsum("ia...,ja...->ij...", last, last)
        picked = resampled(effects, weights, AVERAGED, np.full(weights.shape[1:], 0.5))
        new = replace(self, anchor=Anchor(anchor.effects, setting, picked.mean(1), picked[:, :, 0]))
        inverse = _inverse(new._root(modes := new._modes(setting)))
        shift = _times(inverse, (mean - modes.effects)[own, None])[:, 0]
        return replace(new, shift=shift, stretch=_times(inverse, lower_root(scatter)))


def resampled(effects: Array, weights: Array, count: int, offsets: Array) -> Array:
    """`count` of `effects`, `(q, n, k, g)`, by systematic resampling from `offsets` in [0, 1)."""
    ladder, totals = (np.arange(count)[:, None, None] + offsets) / count, weights.cumsum(axis=0)
    chosen = np.array([(totals[:-1] < rung).sum(axis=0) for rung in ladder])
    return np.take_along_axis(effects, chosen[None], axis=1)


def _inverse(lower: Array) -> Array:
    """Of triangles, `(s, s, k, g)`."""
    inverse = np.zeros(lower.shape)
    for i, row in enumerate(lower):
        inverse[i] = -(row[:i, None] * inverse[:i]).sum(axis=0) / row[i]
        inverse[i, i] = 1 / row[i]
    return inverse


def _times(lower: Array, nodes: Array) -> Array:
    """Triangles, `(s, s, k, g)`, times `(s, n, k, g)`."""
    return np.array([sum(row[j] * nodes[j] for j in range(i + 1)) for i, row in enumerate(lower)])


def log_information(anchor: Anchor, setting: Setting, effects: Effects) -> tuple[Array, Array]:
    """Half the log determinants of the curvature, were the model's tangent the anchor's: each
    effect's share in that of the groups' own blocks, `(q, k)`, and what those leave, `(k,)`.
    """
    count = setting.centres.shape[1]
    tangent = Tangent(*(np.repeat(part, count, axis=0) for part in anchor.tangent))
    found = effects.eliminate(setting, np.repeat(anchor.found, count, axis=1), tangent)
    shared = log_volume(found.rows) if found.rows.shape[1] else np.zeros(count)
    return np.log(found.pivots).sum(axis=2) / 2, shared
