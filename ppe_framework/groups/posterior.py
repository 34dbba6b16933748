"""The posterior of the shared parameters, as samplers see any other."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.checks import quadrature_check, scatter_check
from ppe_framework.groups.frame import REGULAR, fitted_frame
from ppe_framework.groups.likelihood import GroupLikelihood
from ppe_framework.groups.marginal import Marginal, Sampled
from ppe_framework.groups.maximum import Density, SharedMaximum, refined
from ppe_framework.groups.rivals import Covering
from ppe_framework.groups.surrogate import CLOSE, Surrogate, affordable_probes, probe_count
from ppe_framework.groups.unmarginalised import Unmarginalised
from ppe_framework.likelihood.jeffreys import JeffreysFactor
from ppe_framework.posterior.constants import log_prior, prior_mass
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.problem.grouping import SPREAD
from ppe_framework.problem.statement import Problem
from ppe_framework.sampling.student import Student

SAMPLING = 1e-6  # what a group may leave to gain, which is far more than differences allow
CHEAP = 8000  # the cost of a point at which a sampler takes a second, and needs no surrogate
AFFORDABLE = 5e4  # the same for the tails alone
FAIR = 0.4  # a surrogate's misfit, up to which it moves the ends of intervals by about 0.1 u
WORST = 2.0  # a surrogate's error at one probe, past which it may have a false tail
CORE, ROUGH_CORE = 0.9, 0.5  # the share of its probes among which such a surrogate still serves
MOST_MEMBERS = 1000  # values of groups, past which the marginal posterior is quicker to sample
TAILS = 3.5, 5, 7, -2, -4  # standard deviations from a spread, where second modes are looked for
STEP = 0.01  # for the gradient


class GroupPosterior(Posterior):
    """A spread without a prior has the density 1/hypot(sd, s), where s is about the uncertainty
    that one group's data leave its value: flat at 0, and 1/sd where the groups are told apart.

    `marginal` is the marginal likelihood, or a surrogate where that is right or the only way.
    """

    likelihood: GroupLikelihood
    _probe_dof = 5

    def __init__(
        self, likelihood: GroupLikelihood, mode: SharedMaximum, checks: dict[str, Check]
    ) -> None:
        limits = likelihood.problem.support[:, : len(likelihood.parameters.names)]
        super().__init__(likelihood, mode.values, limits, checks)
        anchor, coordinates = mode.marginal.anchor, mode.coordinates
        terms, self.coordinates = anchor.terms, coordinates
        self.is_regular = not terms.random or terms.count >= REGULAR
        is_open = np.isinf(coordinates.support[1, coordinates.spreads])
        self._vague = is_open & _are_unstated(self.problem)[coordinates.spreads]
        self._vague &= self.problem.default_prior != "flat"
        self.is_normalised = not (improper(self.problem) or terms.dataset.x_noise)
        self._constant = -prior_mass(self.problem).log if self.is_normalised else 0.0
        exact = posterior_marginal(replace(mode.marginal.exact, anchor=anchor))
        self.marginal: Density = Surrogate(exact, coordinates)
        if isinstance(mode.marginal, Surrogate):
            self.marginal = mode.marginal
        self.whitening = fitted_frame(self, mode)
        exact, error = self._integrator(exact)
        surrogate = self._fitted_surrogate(exact, mode)
        is_noisy = isinstance(exact, Sampled)
        if surrogate.misfit > CLOSE:
            self.marginal = _cheapest_sound(surrogate)
        if self.marginal is not surrogate:
            self.whitening = fitted_frame(self, mode)
        self.checks = checks | quadrature_check(surrogate.error if is_noisy else error, exact)
        self.checks |= scatter_check(terms, mode)
        likelihood.cost = self.marginal.cost

    def log_default_prior(self, values: Any) -> Any:
        """Of the spreads, and of any scale of the noise that is hidden. It takes JAX arrays too."""
        xp, coordinates = values.__array_namespace__(), self.coordinates
        spreads = xp.hypot(values[:, coordinates.spreads], coordinates.resolutions)
        hidden = values[:, np.array(self.likelihood.terms.hidden_scales, dtype=int)]
        return xp.log(hidden).sum(axis=1) - xp.log(spreads[:, self._vague]).sum(axis=1)

    def unmarginalised(self, required: bool) -> Posterior:
        terms, effects = self.likelihood.terms, self.marginal.anchor.effects
        if effects.fixed.any() or not effects.is_gaussian[terms.random :].all():
            if not required:
                return self
            raise UnsupportedError(
                "marginalise=False takes random parameters, and local ones that enter linearly "
                "under Gaussian noise and have no bounds, priors or fixed values. Leave it out, or "
                "make the local parameters random."
            )
        compiles = self.likelihood.is_batched and not terms.dataset.x_noise
        # Corners, walls and second modes would hold up NUTS, and integrating smooths them.
        is_smooth = not isinstance(self.marginal.exact, Sampled)
        suits = compiles and is_smooth and terms.count * terms.own <= MOST_MEMBERS
        return Unmarginalised(self) if required or suits else self

    def log_density_at(self, values: Array) -> Array:
        density = log_prior(self.problem, values) + self._constant + self.log_default_prior(values)
        inside = self.coordinates.holds(values) & np.isfinite(density)
        if count := int(inside.sum()):
            self.likelihood.spend(count)
            density[inside] += self.marginal.log_density(values[inside])
        return np.where(inside, np.fmax(density, -np.inf), -np.inf)

    def gradient(self, z: Array) -> tuple[Array, Array]:
        """By differences, which in one batch cost little more than the density does."""
        steps = STEP * np.vstack(
            [np.zeros(self.dimension), np.eye(self.dimension), -np.eye(self.dimension)]
        )
        table = self.log_density((z + steps[:, None]).reshape(-1, self.dimension)).reshape(
            len(steps), -1
        )
        high, low = np.split(table[1:], 2)
        slopes, usable = (
            np.nan_to_num((high - low).T / (2 * STEP), posinf=0, neginf=0),
            np.isfinite(table[0]),
        )
        return table[0], slopes * usable[:, None]

    def surrogate_check(self, draws: Array) -> dict[str, Check]:
        """Whether the surrogate is right at some `draws`, and near intervals' ends."""
        if not isinstance(self.marginal, Surrogate) or not len(draws):
            return {}
        ends = np.argsort(draws, axis=0)[[len(draws) // 50, -1 - len(draws) // 50], :8]
        some = draws[np.append(evenly_spaced(len(draws), 24), ends)]
        gap = float(np.std(self.marginal.gaps(some)))
        message = f"The draws come from a surrogate, whose log density is off by {gap:.2g}."
        if not (passed := gap < 2 * FAIR):
            message += " The intervals are rough. Make fewer parameters random, or give priors."
        return {"surrogate": Check(gap, passed, message)}

    def near_zero(self, draws: Array) -> tuple[str, ...]:
        """The spreads with the default prior that are as likely to be 0 as to end an interval."""
        names, coordinates = [], self.coordinates
        for j, size in zip(
            coordinates.spreads[self._vague], coordinates.resolutions[self._vague], strict=True
        ):
            own = np.arcsinh(draws[:, j] / size)
            counts = np.bincount((own / (0.5 * own.std() + 1e-300)).clip(0, 1000).astype(int))
            names += [self.problem.names[j]] * int(counts[0] > 0.15 * counts.max())
        return tuple(names)

    def _integrator(self, marginal: Marginal) -> tuple[Marginal, float]:
        """A rule that is right over the posterior, and how far it may move that."""
        axes, is_few = 2 * np.eye(self.dimension), marginal.anchor.terms.count < REGULAR
        probes = self.values(np.vstack([0 * axes[:1], axes, *[-axes] * is_few]))
        rule, error = (
            (None, 0.0) if isinstance(marginal, Sampled) else refined(marginal, probes, CLOSE)
        )
        if rule and (covering := self._covering(rule)):
            self._probe_dof = 1  # so that probes reach the far modes
            return covering, 0.0
        if rule and self.is_normalised:  # its constant counts too
            rule = refined(rule, probes[:1], CLOSE / 5)[0]
        return replace(rule, tolerance=SAMPLING) if rule else Sampled.of(marginal), error / 2

    def _covering(self, rule: Marginal) -> Covering | None:
        """Second modes are looked for as the spreads of the effects that need nodes change."""
        frame, terms = self.whitening, rule.anchor.terms
        if rule.dimension not in (1, 2) or rule.integrated != terms.random or self.is_regular:
            return None
        bent = np.compress(~rule.anchor.effects.is_gaussian[: terms.random], terms.grouping.random)
        is_widened = np.isin(self.names, [name + SPREAD for name in bent])
        tails = TAILS if terms.count < 100 else TAILS[:1]  # many groups leave a spread little room
        free = frame.centre + np.outer([0, *tails], lengths(frame.spread) * is_widened)
        probes, volume = self.coordinates.values(frame.box.constrain(free)[0])
        heights = self.log_density_at(probes) + volume
        return Covering.if_needed(rule, probes[1:], heights[0] - heights[1:])

    def _fitted_surrogate(self, exact: Marginal, mode: SharedMaximum) -> Surrogate:
        """It becomes the `marginal`. Each batch of probes goes where the fit so far has its mass,
        and so finds any that the polynomial has made up.
        """
        rng, most = np.random.default_rng(0), affordable_probes(exact, self.dimension)
        new, count = Surrogate(exact, self.coordinates), probe_count(self.dimension, 1)
        while len(probes := self._spread_out(count, rng)):
            before, new = self.marginal, new.with_probes(probes)
            self.marginal, left = new, most - len(new.rests)
            if has_moved := np.std(new.log_density(probes) - before.log_density(probes)) > 1:
                self.whitening = fitted_frame(self, mode)
            if left < -most or (not has_moved and (left <= 0 or new.misfit < CLOSE)):
                break
            count = max(min(3 * count, most // 3 + 1, left + 8), 30)
        return new

    def _spread_out(self, count: int, rng: np.random.Generator) -> Array:
        """Values spread a little more widely than the posterior, by importance resampling."""
        size = self.dimension
        if self.is_regular:
            values = self.values(1.2 * rng.standard_normal((count, size)))
            return values[self.coordinates.holds(values)]
        proposal = Student(np.zeros(size), 1.2 * np.eye(size), self._probe_dof)
        z = proposal.sample(1000 + 6 * count, rng)
        ranks = 0.8 * self.log_density(z) - proposal.log_density(z) + rng.gumbel(size=len(z))
        return self.values(z[np.argsort(-ranks)[: min(count, np.isfinite(ranks).sum())]])


def _cheapest_sound(surrogate: Surrogate) -> Density:
    """Of a surrogate that is not close, the same for its core alone, and the marginal itself."""
    exact = surrogate.exact
    is_noisy = isinstance(exact, Sampled) and exact.rng is not None
    if isinstance(exact, Sampled):
        exact = replace(exact, rng=None)
    if exact.cost > CHEAP and surrogate.polynomial:
        # A rough polynomial has the right mean and variance, but not the right tails.
        is_rough = surrogate.misfit > FAIR
        if (is_rough or surrogate.worst > WORST) and exact.cost < AFFORDABLE:
            surrogate = surrogate.for_core(exact, ROUGH_CORE if is_rough else CORE)
        if surrogate.misfit < FAIR or is_noisy:
            return surrogate
    return exact


def posterior_marginal(marginal: Marginal) -> Marginal:
    """With the default prior of the local parameters and of the model's shared ones."""
    anchor, problem = marginal.anchor, marginal.anchor.terms.problem
    if problem.default_prior == "flat":
        rung = marginal.rung * (marginal.integrated == anchor.terms.own)
        return replace(marginal, integrated=anchor.terms.own, rung=rung, reference=anchor.setting)
    factor = JeffreysFactor.of(problem.parameters)
    factor = factor._replace(covered=factor.covered[: len(anchor.terms.free)])
    return replace(
        marginal, reference=anchor.setting, jeffreys=factor if factor.covered.any() else None
    )


def improper(problem: Problem) -> list[str]:
    """The parameters without a proper prior. Two bounds make one of a flat density, or of 1/x."""
    grouping, (lower, upper) = problem.grouping, problem.support
    assert grouping is not None
    names, size = np.array(problem.names), problem.parameters.model_size
    is_open = np.isinf(upper - lower) | ((np.arange(len(names)) >= size) & (lower <= 0))
    is_open |= np.isin(names, grouping.parameters.names) & (problem.default_prior != "flat")
    stated = {name for term in grouping.parameters.priors for name in term.names}
    local = [name for name in grouping.local if name not in stated]
    return local + names[_are_unstated(problem) & is_open].tolist()


def _are_unstated(problem: Problem) -> Array:
    return np.append(problem.parameters.flat, [not level.prior for level in problem.levels]) > 0
