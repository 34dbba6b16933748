"""The checks on a prior: a `Prior`, or a scipy.stats distribution."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ppe_framework.base.types import Array
from ppe_framework.noise import Gaussian
from ppe_framework.priors.terms import Prior, PriorTerm, dimension, is_joint, make_term
from ppe_framework.problem.statement import Problem
from ppe_framework.testing import expect
from ppe_framework.testing.expect import MANY, Checks
from ppe_framework.testing.subject import Subject, uses


def checks(samplers: Iterable[str] | None = None) -> Checks:
    def adapted(function: Any, prior: Any) -> None:
        function(prior if isinstance(prior, Prior) else _term(prior))

    functions = (shapes, seeding, density_matches_draws)
    named: Checks = {**{f.__name__: partial(adapted, f) for f in functions}, "support": support}
    return named | uses(_subject, samplers, ())


def shapes(prior: Prior) -> None:
    for count in (1, 7):
        points = _draw(prior, count)
        expect.shape("sample", points, (count, np.size(points) // count))
        drawn = points.copy()
        expect.shape("log_density", prior.log_density(points), (count,))
        expect.untouched("points", drawn, points)


def seeding(prior: Prior) -> None:
    expect.seeded(partial(_draw, prior, 10), "rng")


def density_matches_draws(prior: Prior) -> None:
    """A Metropolis step under the density must leave the draws' distribution as it is."""
    points = _draw(prior, MANY)
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    width = (high - low) / 2

    def features(values: Array) -> Array:  # bounded, so that heavy tails do no harm
        scaled = np.tanh((values - centre) / width / 2)
        return np.hstack([scaled, scaled**2, scaled[:, 1:] * scaled[:, :-1]])

    steps = np.random.default_rng(2).standard_normal(points.shape) / np.sqrt(points.shape[1])
    moved = points + 1.5 * width * steps
    here, there = prior.log_density(points), prior.log_density(moved)
    expect.that(
        np.isfinite(here).all() and not np.isnan(there).any(),
        "Expected a log density that is finite at the prior's own draws, and never NaN.",
        "the logarithm of a negative number. Return -inf outside the support.",
    )
    expect.zero_mean(
        expit(there - here)[:, None] * (features(moved) - features(points)),
        "Expected log_density to be the density of what sample draws",
        "the two differ in scale, or the density lacks the Jacobian of a change of variables.",
    )


def support(prior: Any) -> None:
    term = _term(prior)
    points = _draw(term, 1000)
    expect.that(
        ((points >= term.low) & (points <= term.high)).all(),
        f"Expected draws inside the support, from {term.low} to {term.high}, but some are not.",
        "support() does not return the lower limits and then the upper ones.",
    )


def _subject(prior: Any) -> Subject:
    """Each parameter is read once, about as well as the prior knows it."""
    term = _term(prior)
    noise, start = Gaussian(term.width), _draw(term, 1)[0]
    given = {"p": prior}
    problem = Problem(
        _itself, None, term.centre + term.width, noise=noise, prior=given, start={"p": start}
    )
    return Subject(problem, np.eye(len(start)), prior=given)


def _itself(x: None, p: Array) -> Array:
    return p


def _term(prior: Any) -> PriorTerm:
    """The prior as a problem holds it."""
    size = dimension(prior) if is_joint(prior) else 1
    return make_term(prior, [f"p[{i}]" for i in range(size)], {}, "prior")


def _draw(prior: Prior, count: int, seed: int = 1) -> Array:
    return prior.sample(count, np.random.default_rng(seed))
