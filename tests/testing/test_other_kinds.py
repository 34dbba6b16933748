"""The smaller checks pass our solvers, noise models, priors and models, and fail wrong ones."""

import importlib.util
import threading
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework import noise
from ppe_framework.testing import (
    ConformanceError,
    check_model,
    check_noise,
    check_prior,
    check_solver,
    parametrize_with_checks,
)

SOLVERS = ["scipy", "batched", *["lmfit"] * bool(importlib.util.find_spec("ppe_lmfit"))]
LAGS = np.abs(np.subtract.outer(range(12), range(12)))


@parametrize_with_checks(SOLVERS, kind="solver")
def test_our_solvers_pass(solver, check):
    check(solver)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("gaussian", None),
        ("poisson", None),
        ("gaussian", np.ones(300)),
        (noise.Gaussian([0.1, 2, 30], mean=1), [1, 2, 3]),
        (noise.BlockGaussian([[[1, 0.7], [0.7, 2]]] * 3), np.ones((3, 2))),
        (noise.CorrelatedGaussian(0.8**LAGS), None),
        (noise.Independent(stats.uniform(-1, 3)), None),
        (noise.Independent(stats.expon(scale=2)), None),
        (noise.Independent(stats.cauchy()), None),
    ],
)
def test_our_noise_models_pass(model, y):
    check_noise(model, y, samplers=["auto"] if y is None and model != "poisson" else [])


def test_too_much_data_for_the_noise_checks_is_refused():
    with pytest.raises(ppe.InputError, match="5,000 at most"):
        check_noise("gaussian", np.ones(5001))


@pytest.mark.parametrize(
    "prior",
    [
        "norm",
        "halfnorm",
        "uniform",
        ppe.create("prior", "lognorm", s=1),
        ppe.create("prior", "loguniform", a=0.01, b=100),
        stats.Normal(mu=1, sigma=2),
        stats.multivariate_t([0, 1], [[1, 0.5], [0.5, 2]], df=1),
    ],
)
def test_our_priors_pass(prior):
    check_prior(prior, samplers=["auto"])


def test_our_models_pass():
    check_model(ppe.create("model", "formula", text="a*exp(-k*x)"))
    check_model(ppe.pointwise(lambda x, p: p[0] + p[1] * x), values={"p": np.array([1.0, 2.0])})


def failure(check, plugin):
    """The report's text, on one line."""
    with pytest.raises(ConformanceError) as caught:
        check(plugin)
    return " ".join(str(caught.value).split())


@dataclass(frozen=True, kw_only=True)
class Spoilt:
    spoil: object

    def solve(self, task, starts):
        return self.spoil(ppe.create("solver", "batched").solve, task, starts)


def edited(change):
    return lambda solve, task, starts: replace(found := solve(task, starts), **change(found))


def overwrites_starts(solve, task, starts):
    found = solve(task, starts)
    starts[:] = found.points
    return found


def clips(solve, task, starts):
    sets = np.arange(len(starts))
    residuals, jacobian = task.linearise(starts, sets)
    points = task.clip(
        starts - (residuals[:, None] @ np.linalg.pinv(np.nan_to_num(jacobian)))[:, 0]
    )
    return replace(solve(task, starts), points=points, costs=task.costs(points, sets))


def first_set_only(solve, task, starts):
    found = solve(task.select(np.zeros(len(starts), int)), starts)
    return replace(found, costs=task.costs(found.points, np.arange(len(starts))))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (edited(lambda s: {"costs": s.costs / 2}), "half the sum of squares"),
        (edited(lambda s: {"points": s.points[0]}), "Solutions.points to be an array of shape"),
        (edited(lambda s: {"converged": s.converged | True}), "FAILED failing_model"),
        (overwrites_starts, "starts to be left untouched"),
        (clips, "FAILED active_bound Expected to converge"),
        (first_set_only, "FAILED many_data_sets Expected to converge"),
    ],
)
def test_a_wrong_solver_fails(spoil, message):
    assert message in failure(check_solver, Spoilt(spoil=spoil))


class Normal(noise.Noise):
    sigma = 0.5

    def bind(self, observations):
        return self

    def log_terms(self, predicted, y):
        return stats.norm.logpdf(y, predicted, 0.5)

    def sample(self, predicted, scale, rng):
        return rng.normal(predicted, 0.5)


def variant(base, **members):
    return type("Variant", (base,), members)()


RELATIVE = {
    "log_terms": lambda _, f, y: stats.norm.logpdf(y, f, 0.1 * f),
    "sample": lambda _, f, scale, rng: rng.normal(f, 0.1 * f),
}
UNIFORM = {
    "sigma": 3**-0.5,
    "log_terms": lambda _, f, y: stats.uniform.logpdf(y, f - 1, 2),
    "sample": lambda _, f, scale, rng: rng.uniform(f - 1, f + 1),
}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"log_terms": lambda _, f, y: -0.5 * (y - f) ** 2 / 0.5}, "FAILED density_matches_draws"),
        ({"log_terms": lambda _, f, y: -2 * ((y - f) ** 2).sum(-1)}, "log_terms to be an array"),
        ({"sample": lambda _, f, *rest: stats.norm.rvs(f, 0.5)}, "FAILED seeding"),
        ({"log_terms": lambda _, f, y: -2 * (y - f) ** 2}, "FAILED normalised"),
        ({"sigma": 0.25}, "unit variance"),
        ({"mean": 0.1}, "average `mean`"),
        ({"edges": (-9, 9)}, "end at `edges`"),
        ({"bind": lambda *_: None}, "bind to return a ppe.noise.Noise"),
        ({"residuals": lambda _, f, y: f - y, "least_squares": True}, "-residuals^2/2"),
        ({"pull": lambda _, f, y, jacobian: (y - f, jacobian)}, "FAILED gradient"),
        (RELATIVE, "Set additive = False"),
        (UNIFORM, "end at `edges`"),
    ],
)
def test_a_wrong_noise_model_fails(members, message):
    assert message in failure(partial(check_noise, samplers=[]), variant(Normal, **members))


def test_what_only_a_fit_shows_fails():
    wrong = variant(Normal, for_new=lambda _, new, rows: noise.Gaussian(1).bind(new))
    assert "FAILED predict" in failure(partial(check_noise, samplers=["auto"]), wrong)


def scaled_normal(_, f, scale, rng):
    return rng.normal(f, 0.5 * scale)


LEVELLED = {"least_squares": True, "levels": ("noise.sigma",), "sample": scaled_normal}
AS_FOR_COUNTS = noise.PoissonNoise.excess_over_chi_squared
LOGARITHMIC = {
    "additive": False,
    "least_squares": True,
    "log_terms": lambda _, f, y: stats.lognorm.logpdf(y, 0.1, scale=f),
    "sample": lambda _, f, scale, rng: f * rng.lognormal(0, 0.1, f.shape),
    "residuals": lambda _, f, y: np.log(f / y) / 0.1,
    "residual_jacobian": lambda _, f, y, jacobian: jacobian / (0.1 * f[:, None]),
}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (LEVELLED | {"sample": Normal.sample}, "grow in proportion"),
        (RELATIVE | {"additive": False, "least_squares": True}, "-residuals^2/2"),
        (LOGARITHMIC | {"excess_over_chi_squared": AS_FOR_COUNTS}, "FAILED units"),
    ],
)
def test_noise_that_least_squares_would_get_wrong_fails(members, message):
    assert message in failure(partial(check_noise, samplers=[]), variant(Normal, **members))


@pytest.mark.parametrize("members", [LEVELLED, LOGARITHMIC])
def test_noise_that_least_squares_gets_right_passes(members):
    check_noise(variant(Normal, **members), samplers=["imh"])


class LogNormal:
    def log_density(self, points):
        return stats.lognorm(1).logpdf(points).sum(axis=1)

    def sample(self, count, rng):
        return rng.lognormal(size=(count, 2))


def without_jacobian(_, points):
    return np.nan_to_num(-0.5 * (np.log(points) ** 2).sum(axis=1), nan=-np.inf)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"log_density": without_jacobian}, "FAILED density_matches_draws Expected log_density"),
        ({"log_density": lambda _, p: -(np.log(p) ** 2).sum(axis=1)}, "never NaN"),
        ({"log_density": lambda _, p: stats.lognorm(1).logpdf(p)}, "log_density to be an array"),
        ({"sample": lambda _, k, rng: stats.lognorm(1).rvs((k, 2))}, "FAILED seeding"),
        ({"support": lambda _: (0, 5)}, "inside the support"),
    ],
)
def test_a_wrong_prior_fails(members, message):
    assert message in failure(partial(check_prior, samplers=[]), variant(LogNormal, **members))


class Line:
    def __init__(self):
        self.parameters = {"a": None, "b": 2.0}

    def predict(self, x, values):
        return values["a"] + values["b"] * x


def scales_x(_, x, values):
    x *= values["b"]
    return x + values["a"]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"predict": scales_x}, "x and values to be left untouched"),
        ({"predict": lambda _, x, v: v["a"] * x}, "do not determine b"),
        ({"predict": lambda _, x, v: np.log(v["a"] - x)}, "Expected finite numbers"),
        ({"predict": lambda _, x, v: stats.norm.rvs(x)}, "the same prediction"),
        ({"__init__": lambda _: None, "parameters": ["a", "b"]}, "as a mapping"),
        ({"lock": threading.Lock()}, "FAILED travels_to_workers"),
    ],
)
def test_a_wrong_model_fails(members, message):
    assert message in failure(check_model, variant(Line, **members))


def test_the_bases_of_the_wrong_plugins_are_right():
    check_solver(Spoilt(spoil=edited(lambda found: {})))
    check_noise(Normal(), samplers=["auto"])
    check_noise(variant(Normal, **UNIFORM, edges=(-1, 1)), samplers=["auto"])
    check_prior(LogNormal(), samplers=["auto"])
    check_model(Line())
