"""The checks on a noise model. Its draws are the reference for all else that it says."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.noise.base import Noise, NoiseModel
from ppe_framework.noise.binding import bind
from ppe_framework.problem.statement import Problem
from ppe_framework.testing import expect, noise_uses
from ppe_framework.testing.expect import MANY, Checks

COUNTS = (4, 7, 3, 9, 6, 5, 8, 4, 6, 7, 5, 3)  # data that nearly any noise model takes
MOST_VALUES = 5000  # with more, too few data sets fit in memory for a sharp test


def checks(y: Any = None, samplers: Iterable[str] | None = None) -> Checks:
    observations = Observations(COUNTS if y is None else y)
    observations.x = observations.unflatten(
        observations.values * np.linspace(1, 0.8, observations.size)
    )
    if observations.size > MOST_VALUES:
        raise InputError(
            f"y has {observations.size:,} values, but the kit takes {MOST_VALUES:,} at most. A "
            "dozen make the sharpest test."
        )

    def bound(function: Any, model: NoiseModel) -> None:
        noise = model.bind(observations)
        expect.that(
            isinstance(noise, Noise),
            f"Expected bind to return a ppe.noise.Noise, but got {type(noise).__name__}.",
            "the bound class does not inherit from it, or bind lacks a return statement.",
        )
        noise = noise.at({one.name: one.start for one in noise.parameters})
        noise.source = model
        if noise.for_data(observations) is not noise:  # its density is that of these data alone
            noise = noise.for_new(observations, np.arange(observations.size)) or noise
        function(noise, noise.observed(observations.values))

    functions = (shapes, seeding, density_matches_draws, normalised, sigma_and_mean)
    named: Checks = {f.__name__: partial(bound, f) for f in (*functions, declarations, gradient)}
    named["units"] = partial(units, observations)
    return named | noise_uses.checks(observations, samplers)


def shapes(noise: Noise, centre: Array) -> None:
    predicted = np.tile(centre, (3, 1))
    y = noise.sample(predicted, 1.0, np.random.default_rng(1))
    expect.shape("sample", y, predicted.shape)
    drawn = y.copy()
    expect.shape("log_terms", noise.log_terms(predicted, y), predicted.shape)
    expect.shape("log_terms for one y", noise.log_terms(predicted, y[0]), predicted.shape)
    expect.untouched("predicted and y", (np.tile(centre, (3, 1)), drawn), (predicted, y))


def seeding(noise: Noise, centre: Array) -> None:
    expect.seeded(lambda seed: _draw(noise, centre, 10, seed), "rng")


def density_matches_draws(noise: Noise, centre: Array) -> None:
    """Draw at two predictions or parameters. The density must give the true odds of which."""
    count, step = _many(centre), noise.sigma / np.sqrt(len(centre))
    rivals = [(noise, centre + size * step) for size in (0.3, 1, 3)]
    for rival in rivals + [(other, centre) for other in _moved(noise)]:
        y = np.vstack([_draw(noise, centre, count, 1), _draw(*rival, count, 2)])
        near, far = (
            _log_density(one, np.tile(at, (len(y), 1)), y) for one, at in ((noise, centre), rival)
        )
        chance = expit(far - near)
        surprise = np.repeat([0, 1], count) - chance
        expect.zero_mean(
            np.column_stack([surprise, surprise * (2 * chance - 1)]),
            "Expected log_terms to be the density of what sample draws",
            "the two differ in scale or sign, as with sigma for a variance or predicted - y for "
            "y - predicted, or the density lacks a factor that depends on the prediction or a "
            "parameter.",
        )


def normalised(noise: Noise, centre: Array) -> None:
    """The last value's density, given the others, must add up to 1."""
    drawn = _draw(noise, centre, 2000, 1)
    low, middle, high = np.quantile(drawn[:, -1], [0.16, 0.5, 0.84])
    grid = middle + (high - low) * np.sinh(np.linspace(-8, 8, 2001)) / 2
    if noise.discrete:
        grid = np.unique(np.append(grid.round(), middle + np.arange(-50, 50)).round())
    y = np.tile(drawn[0], (len(grid), 1))
    y[:, -1] = grid
    density = np.exp(noise.log_terms(np.tile(centre, (len(y), 1)), y)[:, -1])
    total = np.nan_to_num(density, posinf=0) @ np.gradient(grid)
    expect.that(
        abs(total - 1) < 0.05,
        f"Expected a density that adds up to 1, but got {total:.3g}.",
        "a constant that log_terms leaves out, or counts without discrete = True.",
    )


def sigma_and_mean(noise: Noise, centre: Array) -> None:
    if not (noise.finite_variance and noise.additive):
        return  # then they are only rough scales
    errors = noise.whiten(_draw(noise, centre, _many(centre), 1) - centre - noise.mean)
    expect.zero_mean(errors, "Expected y - predicted to average `mean`", "`mean` is not set.")
    expect.zero_mean(
        np.column_stack([(errors**2 - 1).mean(axis=1), (errors[:, 1:] * errors[:, :-1]).sum(1)]),
        "Expected whitened noise to have unit variance and no correlation",
        "`sigma` is not the standard deviation, correlated noise lacks its own `whiten`, or "
        "`finite_variance` should be False.",
    )


def declarations(noise: Noise, centre: Array) -> None:
    y = _draw(noise, centre, 200, 1)
    predicted = np.tile(centre, (len(y), 1))
    here, moved = _log_density(noise, predicted, y), predicted + 0.1 * noise.sigma
    if noise.additive:
        expect.that(
            np.allclose(_log_density(noise, moved, y + 0.1 * noise.sigma), here),
            "Expected a density of y - predicted alone, as `additive` is True.",
            "noise that depends on the prediction. Set additive = False.",
        )
        low, high = noise.edges or (-np.inf, np.inf)
        for side, edge in ((-1, low), (1, high)):
            outside = np.where(np.isfinite(edge), edge + side * 1e-6 * noise.sigma, np.nan)
            probe = np.where(np.isnan(outside), noise.mean + side * 4 * noise.sigma, outside)
            ends = np.isneginf(_log_density(noise, predicted[:1], centre + probe))
            expect.that(
                ends.all() == np.isfinite(edge).any() and (side * (y - centre - edge) <= 0).all(),
                f"Expected the density to end at `edges`, which is {noise.edges}, and only there.",
                "`edges` is not set to the lower and upper limits of y - predicted.",
            )
    for other in (moved, predicted + 3 * noise.sigma) if noise.least_squares else ():
        squares = [(noise.residuals(one, y) ** 2).sum(axis=1) for one in (predicted, other)]
        expect.that(
            np.allclose(here - _log_density(noise, other, y), (squares[1] - squares[0]) / 2),
            "Expected the log density to be -residuals^2/2 plus a constant.",
            "least_squares = True for noise that is not Gaussian. Leave it False.",
        )
    noise.verify(centre, y[0])  # what a problem asks of it, about `levels` above all


def units(observations: Observations, model: NoiseModel) -> None:
    """Where the residuals do not depend on the units of y, the verdict on a fit may not."""
    noise, y, answers = bind(model, observations), observations.values, []
    if noise.additive or noise.discrete or not noise.least_squares:
        return
    for unit in (1, 1000, 0.001):
        data = _draw(noise, y, 1, 1)[0]
        if not np.allclose(noise.residuals(unit * y, unit * data), noise.residuals(y, data)):
            return
        x, drawn = observations.unflatten(unit * y), observations.unflatten(unit * data)
        problem = Problem(lambda x, gain=1: gain * x, x, drawn, noise=model)
        found = estimate_quietly(problem, "ppe-framework:quadratic", draws=10, seed=1, starts=1)
        answers.append(getattr(found.checks.get("goodness_of_fit"), "message", None))
        expect.that(
            answers[-1] == answers[0],
            f"Expected the same in other units of y, but got {answers[0]!r} and {answers[-1]!r}.",
            "least_squares = True for noise that is not additive. Leave it False.",
        )


def gradient(noise: Noise, centre: Array) -> None:
    """What the search for the mode and NUTS follow, along one direction of the predictions."""
    if noise.reweighted:
        return  # the core then differences its density
    y = _draw(noise, centre, 200, 1)
    predicted = np.tile(centre, (len(y), 1))
    direction = noise.sigma * np.random.default_rng(2).standard_normal(y.shape)
    pull, rows = noise.pull(predicted, y, direction[:, None])
    up, down = (_log_density(noise, predicted + step * direction, y) for step in (1e-6, -1e-6))
    agrees = np.isclose((rows[:, 0] * pull).sum(axis=1), (down - up) / 2e-6, rtol=1e-3, atol=1e-3)
    expect.that(
        agrees.mean() > 0.9,  # a few draws may lie at a kink or an edge
        "Expected `pull` to give the gradient of minus the log density, but it does not.",
        "`whiten`, `residuals` or `residual_jacobian` is overridden, and `pull` does not match.",
    )


def _moved(noise: Noise) -> list[Noise]:
    """The noise with each of its parameters a little off its start."""
    return [
        noise.at({one.name: 0.9 * one.start or min(0.01, one.high / 2)}) for one in noise.parameters
    ]


def _many(centre: Array) -> int:
    """How many data sets to draw: fewer of larger ones, which bounds the memory."""
    return min(MANY, 1000 * MOST_VALUES // len(centre))


def _draw(noise: Noise, centre: Array, count: int, seed: int) -> Array:
    return noise.sample(np.tile(centre, (count, 1)), 1.0, np.random.default_rng(seed))


def _log_density(noise: Noise, predicted: Array, y: Array) -> Array:
    return noise.log_terms(predicted, y).sum(axis=-1)
