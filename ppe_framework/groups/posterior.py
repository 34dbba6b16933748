"""The posterior of the shared parameters, as samplers see any other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.budget import Budget
from ppe_framework.base.checks import Check
from ppe_framework.base.effort import affordable
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.checks import quadrature_check, scatter_check
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.forms import square
from ppe_framework.groups.marginal import Marginal, Sampled
from ppe_framework.groups.maximum import Density, SharedMaximum, first_widths, refined
from ppe_framework.groups.rivals import Covering
from ppe_framework.groups.surrogate import CLOSE, Surrogate, affordable_probes, probe_count
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.groups.unmarginalised import Unmarginalised
from ppe_framework.numerics.newton import Newton
from ppe_framework.posterior.constants import log_prior, prior_mass, support
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.transforms import SoftBox
from ppe_framework.posterior.whitening import Peak
from ppe_framework.problem.grouping import SPREAD
from ppe_framework.problem.statement import Problem
from ppe_framework.sampling.student import Student

REGULAR = 500  # groups, from which a spread's posterior may be as good as Gaussian
SAMPLING = 1e-6  # what a group may leave to gain, which is far more than differences allow
CHEAP = 8000  # the cost of a point at which a sampler takes a second, and needs no surrogate
AFFORDABLE = 5e4  # the same for the tails alone
FAIR = 0.4  # a surrogate's misfit, up to which it moves the ends of intervals by about 0.1 u
WORST = 2.0  # a surrogate's error at one probe, past which it may have a false tail
CORE, ROUGH_CORE = 0.9, 0.5  # the share of its probes among which such a surrogate still serves
WIDE = 25  # parameters, past which a whole Hessian is not worth its cost
BEND = 3.0  # standard deviations, past which a skewed frame is straight again
MOST_MEMBERS = 1000  # values of groups, past which the marginal posterior is quicker to sample
TAILS = 3.5, 5, 7, -2, -4  # standard deviations from a spread, where second modes are looked for
STEP = 0.01  # for the gradient


class GroupLikelihood:
    """The size and the cost of a problem whose groups are eliminated, named as `Likelihood` does.

    It has no residuals in the shared parameters alone. An estimator that works on residuals says
    so with `needs_residuals`, and gets the groups written out.
    """

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.parameters, self.budget = problem, problem.parameters, budget
        self.terms = terms = GroupTerms(problem, budget)
        self.noises, self.size, self.cost = [terms.noise], len(terms.y), float(len(terms.y))
        self.count, self.has_residuals, self.parts = self.size, True, ()
        self.has_edges, self.has_variance = False, terms.noise.finite_variance
        self.is_batched = self.is_cost_known = all(stack.graph for _, stack in terms.curves.stacks)
        self.is_additive, self.lowest = terms.noise.additive, problem.parameters.start
        self.evaluations, self.failures, self.last_failure = 0, 0, ""

    def affordable(self, least: int, most: int) -> int:
        return affordable(self.cost, least, most)

    def __getattr__(self, name: str) -> NoReturn:
        raise NoResiduals(
            f"With groups, job.likelihood has no {name} unless the estimator's class has "
            "needs_residuals = True."
        )


class NoResiduals(UnsupportedError, AttributeError):
    """An estimator did not say what it needs."""


@dataclass(frozen=True)
class NonCentred:
    """As a `Whitening`. Its z are `centre + spread @ (scales * z)` in the `box` of `coordinates`.

    The scales take out the funnel: the centres widen with their spreads, and the model's other
    parameters with a lone noise level. `leaders` has for each the place of what it follows, or -1.
    Those come first in the triangle of `spread`, and follow nothing. `skews` bend each z first,
    as the logarithm of a level with few degrees of freedom is bent.
    """

    coordinates: Coordinates
    box: SoftBox
    centre: Array
    spread: Array
    leaders: Array
    skews: Array

    def constrain(self, z: Any) -> tuple[Any, Any]:
        """The values, and the log Jacobian determinant. It takes JAX arrays too."""
        xp = z.__array_namespace__()
        bend = xp.sqrt(z**2 + BEND**2)
        z, lean = z + self.skews * (bend - BEND), 1 + self.skews * z / bend
        scales = self._scales(self.centre + z @ self.spread.T)
        points, volume = self.box.constrain(self.centre + (scales * z) @ self.spread.T)
        values, stretch = self.coordinates.unfolded(points)
        slopes = lean * scales * np.abs(self.spread.diagonal())
        return values, volume + stretch + xp.log(slopes).sum(axis=1)

    def unconstrain(self, values: Array) -> Array:
        free = self.box.unconstrain(self.coordinates.points(values))
        sizes = lengths(self.spread)
        inverse = np.linalg.inv(self.spread / sizes[:, None])
        bent = (free - self.centre) / sizes @ inverse.T / self._scales(free) + self.skews * BEND
        rest = 1 - self.skews**2
        return (bent - self.skews * np.sqrt(bent**2 + rest * BEND**2)) / rest

    def _scales(self, free: Any) -> Any:
        xp = free.__array_namespace__()
        points = self.box.constrain(xp.vstack([self.centre, free]))[0][:, self.leaders]
        sizes = xp.where(self._follow_spreads, xp.logaddexp(points, -points), points)
        return xp.where(self.leaders < 0, 1, xp.exp((sizes[1:] - sizes[0]).clip(-300, 300)))

    @cached_property
    def _follow_spreads(self) -> Array:
        return np.isin(self.leaders, self.coordinates.spreads)


class GroupPosterior(Posterior):
    """A spread without a prior has the density 1/hypot(sd, s), where s is about the uncertainty
    that one group's data leave its value: flat at 0, and 1/sd where the groups are told apart.

    `marginal` is the marginal likelihood, or a surrogate where that is right or the only way.
    """

    has_edges, modes_apart, jeffreys, faint, ridges, is_compact = False, False, None, (), [], True
    likelihood: Any
    whitening: Any
    _collapsed, ties_noise, _probe_dof = None, False, 5

    def __init__(
        self, likelihood: GroupLikelihood, mode: SharedMaximum, checks: dict[str, Check]
    ) -> None:
        self.likelihood, self.problem, anchor = likelihood, likelihood.problem, mode.marginal.anchor
        parameters, terms, coordinates = self.problem.parameters, anchor.terms, mode.coordinates
        self.size, self.dimension = len(parameters.names), len(self.problem.names)
        self.names = self.problem.names
        self.best, self.limits = mode.values, support(self.problem)[:, : self.size]
        self.is_regular = not terms.random or terms.count >= REGULAR
        self.peaks = [Peak(1.0, np.zeros(self.dimension), np.eye(self.dimension))]
        self.coordinates = coordinates
        is_open = np.isinf(coordinates.support[1, coordinates.spreads])
        self._vague = is_open & _are_unstated(self.problem)[coordinates.spreads]
        self._vague &= self.problem.default_prior != "flat"
        self.is_normalised = not (improper(self.problem) or terms.dataset.x_noise)
        self._constant = -prior_mass(self.problem).log if self.is_normalised else 0.0
        exact = posterior_marginal(replace(mode.marginal.exact, anchor=anchor))
        self.marginal: Density = Surrogate(exact, coordinates)
        if isinstance(mode.marginal, Surrogate):
            self.marginal = mode.marginal
        self.whitening = self._fitted_frame(mode)
        exact, error = self._integrator(exact)
        surrogate = self._fitted_surrogate(exact, mode)
        is_noisy = isinstance(exact, Sampled)
        if surrogate.misfit > CLOSE:
            self.marginal = _cheapest_sound(surrogate)
        if self.marginal is not surrogate:
            self.whitening = self._fitted_frame(mode)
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
            self.likelihood.budget.allow(self.likelihood.evaluations + count)
            self.likelihood.evaluations += count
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

    def is_cut_short(self, values: Array) -> bool:
        return False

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
                self.whitening = self._fitted_frame(mode)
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

    def _fitted_frame(self, mode: SharedMaximum) -> NonCentred:
        coordinates, terms = self.coordinates, mode.marginal.anchor.terms
        first, widest = first_widths(mode.marginal.anchor, coordinates)
        sizes = lengths(mode.widths)
        box = SoftBox(
            coordinates.limits, np.fmin(sizes, np.fmax(2 * lengths(first), 0.5 * (widest == 1)))
        )
        start = coordinates.points(mode.values[None])[0].clip(
            box.lower + box.knees / 3, box.upper - box.knees / 3
        )
        widths = mode.widths * np.fmin(1, widest / 3 / sizes)[:, None]

        def depth(free: Array) -> Array:
            points, volume = box.constrain(free)
            values, stretch = coordinates.values(points)
            return -np.fmax(self.log_density_at(values) + volume + stretch, -np.inf)

        is_wide = self.dimension > WIDE  # as with a level for each group
        newton = Newton(
            depth, widest, 0.3, 0.02 * (1 + is_wide * self.dimension), 10 if is_wide else 0.3
        )
        found = newton.minimise(box.unconstrain(start), widths, is_wide or terms.count >= REGULAR)
        names, leaders = self.problem.names, np.full(self.dimension, -1)
        leaders[: len(terms.free)] = self.dimension - 1 if len(self.problem.levels) == 1 else -1
        for j in coordinates.spreads:
            leaders[np.equal(names, names[j].rpartition(".")[0])] = j
        rank = np.where(
            np.arange(self.dimension) < len(terms.free), np.isin(leaders, coordinates.spreads), -1
        )
        order, spread = np.argsort(rank, kind="stable"), np.zeros((self.dimension, self.dimension))
        found_spread = found.spread * np.fmin(1, widest / lengths(found.spread))[:, None]
        spread[np.ix_(order, order)] = square(found_spread[order])
        is_level = np.arange(self.dimension) >= self.size
        # By Wilson and Hilferty's cube root, in terms of the logarithm's own width.
        skews = (BEND * 2 / 3 * spread.diagonal() * is_level).clip(-0.6, 0.6)
        return NonCentred(coordinates, box, found.point, spread, leaders, skews)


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
    unstated = _are_unstated(problem)[: len(anchor.terms.free)]
    has_jeffreys = unstated if unstated.any() else None
    return replace(marginal, reference=anchor.setting, has_jeffreys=has_jeffreys)


def improper(problem: Problem) -> list[str]:
    """The parameters without a proper prior. Two bounds make one of a flat density, or of 1/x."""
    grouping, (lower, upper) = problem.grouping, support(problem)
    assert grouping is not None
    names, size = np.array(problem.names), problem.parameters.model_size
    is_open = np.isinf(upper - lower) | ((np.arange(len(names)) >= size) & (lower <= 0))
    is_open |= np.isin(names, grouping.parameters.names) & (problem.default_prior != "flat")
    stated = {name for term in grouping.parameters.priors for name in term.names}
    local = [name for name in grouping.local if name not in stated]
    return local + names[_are_unstated(problem) & is_open].tolist()


def _are_unstated(problem: Problem) -> Array:
    return np.append(problem.parameters.flat, [not level.prior for level in problem.levels]) > 0
