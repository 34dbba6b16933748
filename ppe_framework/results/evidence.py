"""The evidence of a result: the probability density of its data, with the parameters averaged out.

The result's draws show where the mass is. A search adds the modes and twins that they leave out.
"""

from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ppe_framework.base.errors import ConvergenceError, UnsupportedError, listed
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import covariance_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.exploration import explored
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import MAX_MODES, Optima, distance, log_mass
from ppe_framework.optimise.search import search
from ppe_framework.posterior.constants import (
    improper_names,
    likelihood_constant,
    prior_mass,
)
from ppe_framework.posterior.twin_group import TwinGroup, twin_group
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_posterior
from ppe_framework.sampling.integral import Cloud, Integral
from ppe_framework.sampling.unfolding import Unfolded
from ppe_framework.sampling.weights import normalised

POINTS = 4000, 80_000  # that the answer may take: of a costly model, and of a cheap one
MODES_SHARE = 0.15  # of the first proposal, beside draws of the posterior
LEAST_MASS = 1e-4  # of a mode that gets draws. Less adds nothing to the sum
WORST_ERROR = 0.25  # past this, a few weights carry the sum, and the error itself is unknown
PRECISE = 0.005  # an error below which a sampler's own estimate is the answer
PROBES = 12  # points at which twins are weighed. More could show a rarer one

_FOUND: WeakKeyDictionary[Record, Evidence] = WeakKeyDictionary()


def evidence(result: Record) -> Evidence:
    own = result.reported_evidence
    if own and own.error < PRECISE and not result.saved_evidence:
        return own
    if not (found := result.saved_evidence or _FOUND.get(result)):
        _FOUND[result] = found = _computed(result)
    return found


def evidences_to_save(result: Record) -> dict[str, list[float]]:
    """A file holds no Python code, so the evidence is worked out now if that is cheap."""
    found = result.saved_evidence or _FOUND.get(result)
    with unless_user_code_fails():  # it is a convenience, and calls a model that may no longer run
        problem = result.problem
        if not found and problem.parameters.priors and Likelihood(problem).affordable(1, 3) > 1:
            found = evidence(result)
    fields = {"saved_evidence": found, "reported_evidence": result.reported_evidence}
    return {name: list(pair) for name, pair in fields.items() if pair}


@np.errstate(all="ignore")
def _computed(result: Record) -> Evidence:
    if not has_posterior(result.problem):
        raise UnsupportedError(
            "The evidence needs the model, its noise and its prior: "
            "ppe.load(path, model=, noise=, prior=)."
        )
    mass = Mass(result)
    if names := mass.improper:
        raise UnsupportedError(
            f"The evidence needs proper priors, and there is none for {listed(names)}. Give each "
            "a prior. Two bounds will do with default_prior='flat', and for a noise level if both "
            "are positive. Without priors, ppe.choose compares models by BIC."
        )
    return mass.evidence()


class Mass:
    """Where the posterior of a result's problem lies, whichever method made the result."""

    def __init__(self, result: Record) -> None:
        self.problem, self.rng = result.problem, np.random.default_rng([result.seed, 1])
        self.result, self.likelihood = result, Likelihood(self.problem)
        self.size, self.limits = len(self.problem.parameters.names), self.problem.support
        self.point = np.array([result.best[name] for name in self.problem.parameters.names])
        self.improper = improper_names(self.likelihood, self.point)

    def evidence(self) -> Evidence:
        likelihood, clouds, dimension = self.likelihood, self._clouds, len(self.problem.names)
        pilot = likelihood.affordable(max(600, 50 * dimension), max(1500, 150 * dimension))
        most = max(likelihood.affordable(*POINTS), 4 * pilot)
        probes = np.vstack([one.values[: 2 + round(4 * PROBES * one.share)] for one in clouds])
        unfolded = Unfolded(likelihood, self._symmetries, probes, self.rng)
        integral = Integral(unfolded, self.limits, pilot, most, self.rng)
        found = integral.run(clouds, self._draws if self._is_posterior else None)
        constant = likelihood_constant(likelihood, probes[unfolded.log_density(probes).argmax()])
        found = found.times(Evidence(constant)).over(prior_mass(self.problem))
        if not (found.error < WORST_ERROR and np.isfinite(found.log)):
            raise ConvergenceError(
                f"The evidence did not converge in {most:,} points: the posterior's shape is too "
                "hard to cover. Use a result of the method 'smc', or narrower priors."
            )
        return found

    @cached_property
    def _is_posterior(self) -> bool:
        result = self.result
        is_sampled = result.approximation is None and result.meaning == "inverse"
        return self._draws is not None and bool(result.linear_holds or is_sampled)

    @cached_property
    def _is_curved(self) -> bool:
        is_linear = self.likelihood.linear_parameters(self.point)
        return not (is_linear | self.problem.parameters.of_noise).all()

    @cached_property
    def _draws(self) -> Array | None:
        """The result's, unless they have no spread to learn from."""
        result = self.result
        draws = result.samples if result.posterior_draws is None else result.posterior_draws
        draws = self.rng.permutation(self._inside(draws))[:8000]
        distinct = min(len(np.unique(column)) for column in draws[:500].T)
        return draws if distinct > min(10 * draws.shape[1], 100) else None

    @cached_property
    def _optima(self) -> Optima:
        likelihood, parameters = self.likelihood, self.problem.parameters
        likelihood.calibrate(self.point)
        squares = likelihood.has_edges or likelihood.is_least_squares
        objective = Objective(likelihood, posterior=True, squares=squares)
        # Under a linear model only the prior can make modes, and its own draws lead to those.
        starts = np.tile(self.point, (1 + PROBES * (not self._is_curved), 1))
        for term in parameters.priors:
            starts[1:, parameters.indices(term.names)] = term.sample(len(starts), self.rng)[1:]
        starts = starts if self._is_posterior else np.vstack([starts, parameters.start])
        tolerance = 1e-6 if self._is_curved else 0.02
        found, converged = descend(objective, objective.clip(starts), tolerance=tolerance)
        first = int(found.values.argmin())
        is_apart = converged & (distance(found[first], found.points) > 1)
        optima = Optima.at(objective, found[first], bool(converged[first]))
        optima = replace(optima, others=tuple(found[i] for i in np.flatnonzero(is_apart)))
        return search(optima, None) if self._is_curved or not likelihood.has_variance else optima

    @cached_property
    def _symmetries(self) -> TwinGroup:
        if not self._is_curved:
            return TwinGroup.none(self.size)
        optima = self._optima
        others = [np.append(one.points, one.levels)[None] for one in optima.others[:MAX_MODES]]
        probes = np.vstack([self._about(optima.best)[:PROBES], *others])
        if self._draws is not None:
            probes = np.vstack([probes, self._draws[: 4 * PROBES]])
        return twin_group(self._optima, probes)

    @cached_property
    def _clouds(self) -> list[Cloud]:
        own = [] if self._draws is None else [self._draws]
        modes = self._modes() if self._is_curved or not self._is_posterior else []
        if self._is_posterior and len(modes) < 2:
            return [Cloud(own[0], 1.0)]
        masses = normalised(np.array([log_mass(self._optima.objective, one) for one in modes]))
        share = MODES_SHARE if self._is_posterior else 1 - MODES_SHARE * len(own)
        clouds = [Cloud(values, 1 - share) for values in own]
        for i in np.argsort(-masses)[:MAX_MODES]:
            if masses[i] > LEAST_MASS:
                clouds.append(Cloud(self._about(modes[i]), share * masses[i]))
        return sorted(clouds, key=lambda cloud: -cloud.share)

    def _modes(self) -> list[Local]:
        """The optima, with one of each set that the symmetries join."""
        symmetries, every = self._symmetries, np.arange(len(self._symmetries))
        optima = explored(self._optima, symmetries.strays, rough=False)
        modes: list[Local] = []
        images = np.empty((0, self.size))
        for one in (optima.best, *optima.others, *optima.same_curve):
            if (distance(one, images) > 0.5).all():
                modes.append(one)
                images = np.vstack([images, symmetries.images(every, one.points[None])[:, 0]])
        return modes

    def _about(self, mode: Local) -> Array:
        """Draws from Laplace's approximation, reflected into the limits."""
        normal = self.rng.standard_normal((max(400, 30 * self.size), len(self.problem.names)))
        points = mode.points + normal[:, : self.size] @ covariance_root(mode.root).T
        logs = normal[:, self.size :] / np.sqrt(self.likelihood.counts)
        values, (low, high) = np.hstack([points, mode.levels * np.exp(logs)]), self.limits
        for _ in range(2):
            values = np.where(values < low, 2 * low - values, values)
            values = np.where(values > high, 2 * high - values, values)
        anywhere = low + (high - low) * self.rng.random(values.shape)
        return self._inside(np.where((values < low) | (values > high), anywhere, values))

    def _inside(self, values: Array) -> Array:
        return values[((values > self.limits[0]) & (values < self.limits[1])).all(axis=1)]
