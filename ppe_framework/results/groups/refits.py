"""What a result with groups goes back to the likelihood for: draws, scores, profiles, evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import InputError, UnsupportedError, listed, suggestion
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.errors_in_x import AdjustedCurves
from ppe_framework.groups.fitting import Fitter
from ppe_framework.groups.likelihood import GroupLikelihood
from ppe_framework.groups.marginal import Marginal, Sampled
from ppe_framework.groups.maximum import Climb, SharedMaximum, log_likelihood, refined
from ppe_framework.groups.members import Conditional, Members
from ppe_framework.groups.posterior import (
    GroupPosterior,
    improper,
    posterior_marginal,
)
from ppe_framework.groups.refusals import obstacle
from ppe_framework.groups.surrogate import Surrogate
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.optimise.profile import Profile, profile_of_refits
from ppe_framework.problem.statement import Problem
from ppe_framework.results.record import Record
from ppe_framework.results.scores import FitScores, has_stated_size
from ppe_framework.results.storage.problems import has_likelihood, has_posterior
from ppe_framework.sampling.integral import Cloud, Cover, Integral

DIGITS = 0.001  # of a log likelihood


@np.errstate(all="ignore")
def with_draws(
    result: Record, members: Members, least: int = 0, spared: Array | None = None
) -> Members:
    """Where the result is sampled, or `auto` has tested only the shared parameters' closed form.

    There are none where each group's values are as good as Gaussian, and the closed form stands,
    unless some groups are `spared`, `(g,)`, to be drawn elsewhere.
    """
    is_closed = result.approximation is not None
    if members.draws is not None or (is_closed and result.posterior_draws is None):
        return members
    fitter = _fitter(result, members, uses_prior=True)
    anchor, rng = fitter.anchor, np.random.default_rng([result.seed, 3])
    conditional = Conditional(posterior_marginal(Marginal(anchor, fitter.effects.proper)), rng)
    if is_closed and spared is None and conditional.is_gaussian:
        return replace(members, draws=np.empty((0, *members.best.shape)))
    draws = conditional.draws(result.samples, members, least, False if spared is None else spared)
    return replace(members, draws=draws)


@np.errstate(all="ignore")
def scores(result: Record, members: Members) -> FitScores:
    fitter, (dataset,) = _fitter(result, members, uses_prior=False), result.problem.datasets
    anchor, y = fitter.anchor, dataset.observations.values
    residuals = y - members.fitted / dataset.noise.observed(np.ones(len(y)))
    judged = anchor.tangent.predicted[0] if dataset.x_noise else members.fitted
    squares = float((dataset.noise.residuals(judged, y) ** 2).sum())
    marginal, values = Marginal(anchor, fitter.terms.random), fitter.values
    if fitter.is_plain:
        marginal = Marginal(fitter.likeliest, 0)
        values = fitter.values_at(fitter.likeliest)
    elif not _is_at_maximum(result):
        found = fitter.maximum(is_judged=False)
        marginal, values = found.marginal.exact.about(found.values), found.values
    chi2 = squares if has_stated_size(dataset) else None
    highest = accurate_log_likelihood(marginal, values)
    return FitScores(highest, chi2, [dataset.observations.unflatten(residuals)])


def accurate_log_likelihood(marginal: Marginal, values: Array) -> float:
    """Normalised, at the `values` where `marginal` is anchored."""
    if not (
        rule := refined(Marginal(marginal.anchor, marginal.integrated), values[None], DIGITS)[0]
    ):
        sampled = Sampled.of(marginal)
        rule = replace(sampled, count=64 * sampled.count)
    total = rule.log_density(values[None])[0]
    if isinstance(curves := marginal.anchor.terms.curves, AdjustedCurves):
        total += curves.log_volume(marginal.anchor.points)
    return float(total)


def _is_at_maximum(result: Record) -> bool:
    """Only at the likelihood's own maximum are the scales left too small, without a prior."""
    found = result.approximation
    return not result.uses_prior and found is not None and found.shortfall is not None


class Whole(NamedTuple):
    """A posterior as an `Integrand`."""

    posterior: GroupPosterior

    def log_density(self, values: Array) -> Array:
        return self.posterior.log_density_at(values)

    def log_overlap(self, cover: Cover, values: Array, own: Array) -> Array:
        return own


@np.errstate(all="ignore")
def evidence(result: Record, members: Members) -> Evidence:
    problem, rng = result.problem, np.random.default_rng([result.seed, 1])
    if problem.datasets[0].x_noise:
        raise UnsupportedError("With x_noise the true x is fitted, so there is no evidence.")
    if has_posterior(problem) and (names := improper(problem)):
        raise UnsupportedError(
            f"The evidence needs proper priors, and there is none for {listed(names)}. Give each "
            "a prior. Without priors, ppe.choose compares models by BIC."
        )
    mode = _fitter(result, members, uses_prior=True).mode()
    posterior = GroupPosterior(likelihood := GroupLikelihood(problem, Budget()), mode, {})
    is_sampled = result.approximation is None
    draws = (
        rng.permutation(result.samples)
        if is_sampled
        else posterior.values(posterior.initial_points(2000, rng))
    )
    pilot = max(1000, 100 * posterior.dimension)
    integral = Integral(
        Whole(posterior), problem.support, pilot, likelihood.affordable(4000, 100_000), rng
    )
    found = integral.run([Cloud(draws, 1.0)], draws if is_sampled else None)
    if not isinstance(posterior.marginal, Surrogate):
        return found
    return found.times(Evidence.of_weights(posterior.marginal.gaps(draws[:200])))


@np.errstate(all="ignore")
def profile(result: Record, members: Members, name: str, level: float) -> Profile:
    """Each step outwards holds the parameter, and climbs in the others from the last."""
    if name not in result.names:
        raise InputError(f"{name!r} is not a shared parameter. {suggestion(name, result.names)}")
    fitter, index = _fitter(result, members, uses_prior=False), result.names.index(name)
    top, size = fitter.maximum(), len(fitter.terms.y)
    threshold = float(chdtri(1, 1 - level))
    if not fitter.terms.random and np.isfinite(members.dof):  # as the F test has it
        threshold = size * float(np.log1p(fdtri(1, members.dof, level) / members.dof))
    best, std = top.values[index], lengths(top.spread)[index]
    highest, others = (
        top.marginal.log_density(top.values[None])[0],
        np.arange(len(top.values)) != index,
    )

    def refit(value: float, near: SharedMaximum) -> tuple[float, SharedMaximum]:
        values = np.where(others, near.values, value)
        found = Climb(near.marginal.about(values), log_likelihood, others).run(values)
        return highest - found.marginal.log_density(found.values[None])[0], found

    limits = top.coordinates.support[:, index]
    return profile_of_refits(name, level, threshold, best, std, limits, refit, top)


def stated(result: Record, uses_prior: bool) -> Problem:
    """The result's problem, unless stand-ins from a file have taken the place of what is needed."""
    problem = result.problem
    if not (has_posterior if uses_prior else has_likelihood)(problem):
        raise UnsupportedError(
            "This needs the model and its noise: ppe.load(path, model=, noise=)."
        )
    return problem


def _fitter(result: Record, members: Members, uses_prior: bool) -> Fitter:
    problem = stated(result, uses_prior)
    if reason := obstacle(terms := GroupTerms(problem, Budget())):
        raise UnsupportedError(f"This needs the likelihood of each group by itself. {reason}")
    fitter = Fitter(terms, uses_prior)
    fitter.start_at(np.array([result.best[name] for name in result.names]), members.best)
    return fitter
