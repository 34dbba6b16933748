"""The likelihood of the shared parameters alone, with each group's own taken out of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import log_volume
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.groups.anchor import FINE, Anchor
from ppe_framework.groups.effects import Effects, Modes, inverted, log_determinants
from ppe_framework.groups.quadrature import Rule, rule, rung_count
from ppe_framework.groups.terms import Setting, Tangent
from ppe_framework.problem.grouping import lower_root

SOLVING_COST, EXPANDING_COST = 25, 6  # in evaluations of the model


@dataclass(frozen=True)
class Marginal:
    """The first `integrated` effects are integrated out, by the rule at a `rung` of the ladder,
    about their best values and with their curvature there; those that are Gaussian given the rest,
    exactly. The others stay at their best.

    With a `reference` for the noise and the spreads, those others are integrated out too, under
    Jeffreys' prior given the shared parameters. In Laplace's approximation that leaves the profile
    likelihood, less the freedom that they take. It is exact where they enter linearly.
    `informed` marks the free links that have Jeffreys' prior. `tolerance` is what a group may
    leave to gain. By default that is little enough for differences.
    """

    anchor: Anchor
    integrated: int
    rung: int = 0
    reference: Setting | None = None
    informed: Array | None = None
    tolerance: float | None = None

    @property
    def cost(self) -> float:
        """Of one point, as an `Evaluator` counts it."""
        each = EXPANDING_COST if self._straight.any() else 1
        return self.anchor.terms.curves.cost * (SOLVING_COST + each * len(self.rule.log_weights))

    @property
    def rule(self) -> Rule:
        return rule(int((~self._straight).sum()), self.rung)

    @property
    def finer(self) -> "Marginal | None":
        is_last = self.rung + 1 == rung_count(len(self.rule.nodes))
        return None if is_last else replace(self, rung=self.rung + 1)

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
        # Nodes make up for a centre that is off, and with many groups every start is close.
        usual = 1e-3 * min(terms.count / 1000, 1) ** 3
        for some in terms.chunks(len(values)):
            setting = terms.setting(values[some])
            modes = self.anchor.solve(setting, self.tolerance or (usual if self.rung else FINE))
            logs[some] = self._laplace(modes) + self._correction(setting, modes)
            if self.reference and (self.integrated < terms.own or self.informed is not None):
                logs[some] += self._default_prior(setting, modes, self.reference)
        return logs

    def linearised(self, values: Array) -> Array:
        """`log_density`, were the model its tangent at the anchor, without Jeffreys' prior."""
        terms, logs = self.anchor.terms, np.empty(len(values))
        for some in chunks(len(values), terms.count * terms.own):
            logs[some] = self._laplace(self.anchor.predict(terms.setting(values[some]))).sum(axis=1)
        return logs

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
        if not self.rung:
            return 0.0
        own, (nodes, log_weights) = slice(self.integrated), self.rule
        bent, straight = np.flatnonzero(~self._straight), np.flatnonzero(self._straight)
        root = lower_root(inverted(modes.curvature[own, own])[0][np.ix_(bent, bent)])
        level, total = modes.value, 0.0
        if len(straight):
            level = level + log_determinants(modes.curvature[np.ix_(straight, straight)]) / 2
        for some in self.anchor.terms.chunks(len(log_weights), len(level)):
            effects = np.repeat(modes.effects[:, None], len(log_weights[some]), axis=1)
            effects[bent] += np.einsum("ijkg,jn->inkg", root, nodes[:, some])
            excess = level - self.anchor.effects.values(setting, effects, straight)
            total += np.exp(np.fmax(excess + log_weights[some, None, None], -700)).sum(axis=0)
        return np.log(total)

    def _default_prior(self, setting: Setting, modes: Modes, reference: Setting) -> Array:
        """The shared parameters' own factor is divided among the groups."""
        effects, terms = self.anchor.effects, self.anchor.terms
        tangent = terms.linearise(effects.links(setting, modes.effects))
        found = effects.eliminate(setting.spread_like(reference), modes.effects, tangent)
        logs = np.log(found.pivots[self.integrated :]).sum(axis=0) / 2
        if self.informed is None:
            return logs
        logged = terms.free[self.informed & terms.logged[terms.free]]
        shared = log_volume(found.rows[:, self.informed], np.zeros(1))
        return logs + (shared - setting.centres[logged].sum(axis=0))[:, None] / terms.count


class Linearised(Marginal):
    """Near the anchor it is nearly the same, and it costs far less."""

    def log_density(self, values: Array) -> Array:
        return np.fmax(self.linearised(values), -np.inf)


def log_information(anchor: Anchor, setting: Setting, effects: Effects) -> tuple[Array, Array]:
    """Half the log determinants of the curvature, were the model's tangent the anchor's: each
    effect's share in that of the groups' own blocks, `(q, k)`, and what those leave, `(k,)`.
    """
    count = setting.centres.shape[1]
    tangent = Tangent(*(np.repeat(part, count, axis=0) for part in anchor.tangent))
    found = effects.eliminate(setting, np.repeat(anchor.found, count, axis=1), tangent)
    shared = log_volume(found.rows, np.zeros(1)) if found.rows.shape[1] else np.zeros(count)
    return np.log(found.pivots).sum(axis=2) / 2, shared
