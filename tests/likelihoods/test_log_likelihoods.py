"""`Problem.from_log_likelihood`, against closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.likelihoods.test_samples import assert_draws_follow

bare = ppe.Problem.from_log_likelihood
Y = np.random.default_rng(0).normal(5, 2, 20)
POSITIVE = {"sigma": (0, None)}


def terms(mu, sigma):
    return -0.5 * ((Y - mu) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def total(mu, sigma):
    return terms(mu, sigma).sum()


def black_box(mu, sigma):
    if sigma <= 0:
        return -math.inf
    widths = math.log(sigma * math.sqrt(2 * math.pi))
    return sum(-0.5 * ((y - mu) / sigma) ** 2 - widths for y in Y.tolist())


# Under a flat prior on both.
MEAN = stats.t(len(Y) - 2, Y.mean(), Y.std() / np.sqrt(len(Y) - 2))


@pytest.mark.parametrize("function", [terms, total, black_box])
def test_the_maximum_and_the_posterior(function):
    result = ppe.estimate(problem := bare(function), "ml")
    assert [*result.best.values()] == pytest.approx([Y.mean(), Y.std()])
    assert [*result.std.values()] == pytest.approx(Y.std() / np.sqrt([20, 40]), rel=1e-3)
    assert result.log_likelihood == pytest.approx(stats.norm(Y.mean(), Y.std()).logpdf(Y).sum())
    assert "flat" not in str(result)
    result = ppe.estimate(problem, seed=1)
    assert_draws_follow(result, "mu", MEAN)
    assert "The prior is flat in mu, sigma" in str(result)


@pytest.mark.parametrize("method", ["smc", "emcee", "pymc", "numpyro"])
def test_the_other_samplers(method):
    if method != "smc":
        pytest.importorskip(method)
    result = ppe.estimate(bare(total, bounds=POSITIVE), method, seed=1, draws=800)
    assert abs(result.mean["mu"] - MEAN.mean()) < 4 * MEAN.std() / np.sqrt(400)
    assert result.std["mu"] == pytest.approx(MEAN.std(), rel=0.15)


@pytest.mark.parametrize("method", ["linear", "forward", "lsq"])
def test_methods_that_need_residuals_name_one_that_works(method):
    with pytest.raises(ppe.UnsupportedError, match=r"needs residuals.* 'ml'"):
        ppe.estimate(bare(terms), method)


@pytest.mark.parametrize("function", [terms, black_box])
def test_the_evidence_under_a_proper_prior(function):
    problem = bare(function, prior={"mu": stats.norm(4, 3)}, fixed={"sigma": 2})
    evidence = ppe.estimate(problem, seed=1).evidence()
    exact = stats.multivariate_normal(np.full(20, 4), 4 * np.eye(20) + 9).logpdf(Y)
    assert abs(evidence.log - exact) < 4 * evidence.error + 1e-3


def test_a_mode_that_mirrors_another_is_kept():
    result = ppe.estimate(bare(lambda a: np.logaddexp(-((a - 4) ** 2), -((a + 4) ** 2))), seed=1)
    assert np.mean(result.samples > 0) == pytest.approx(0.5, abs=0.05)


def test_walls_act_as_bounds():
    def walled(p):
        is_inside = 0 < p[0] < 1 and 0 < p[1] < 5
        return -0.5 * ((p[0] - 0.9) / 0.3) ** 2 - 0.5 * (p[1] + 1) ** 2 if is_inside else -np.inf

    with pytest.warns(ppe.CheckWarning, match="A bound"):
        result = ppe.estimate(bare(walled, start=[0.5, 1]), seed=1)
    assert_draws_follow(result, "p[0]", stats.truncnorm(-3, 1 / 3, 0.9, 0.3))
    assert_draws_follow(result, "p[1]", stats.truncnorm(1, 6, -1))


def test_an_edge_of_the_support_is_a_wall_too():
    values = np.array([0.3, 1.1, 2.0, 2.6, 3.9])
    with pytest.warns(ppe.CheckWarning, match="A bound"):
        result = ppe.estimate(ppe.Problem.from_distribution(stats.uniform, values), seed=1)
    assert_draws_follow(result, "scale", stats.pareto(5, 0, 3.9))


def test_neither_scales_nor_correlations_matter():
    result = ppe.estimate(bare(lambda a, b: -((a - 1e9) ** 2) / 2e-4 - (b - 3e-9) ** 2 / 2e-20))
    assert [*result.std.values()] == pytest.approx([1e-2, 1e-10], rel=0.1)
    x = np.linspace(1000, 1001, 20)
    result = ppe.estimate(bare(lambda a, b: -0.5 * (Y - a - b * x) ** 2), "ml")
    cov = np.polyfit(x, Y, 1, cov="unscaled")[1]
    assert [*result.std.values()] == pytest.approx(np.sqrt(np.diag(cov))[::-1], rel=1e-3)


@pytest.mark.parametrize("function", [lambda a, b: -((a + b) ** 2), lambda a, b: -(a**2)])
def test_what_is_not_determined_is_named(function):
    with pytest.raises(ppe.IdentifiabilityError, match="b"):
        ppe.estimate(bare(function), "ml")


def test_it_joins_a_curve_as_a_constraint():
    x = np.linspace(0, 1, 20)
    curve = ppe.Problem(
        lambda x, a, b: a + b * x, x, Y, noise=ppe.noise.Gaussian(2), default_prior="flat"
    )
    joint = ppe.Problem.joint([curve, bare(lambda b: -0.5 * (b / 1e-4) ** 2)])
    assert ppe.estimate(joint, "ml").best["a"] == pytest.approx(Y.mean())


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (3, {}, "must be a function"),
        (lambda a: None, {}, "return statement"),
        (black_box, {"start": [0, -1]}, "-inf .* at the start"),
        (total, {"default_prior": "jeffreys"}, "expected information"),
    ],
)
def test_bad_input(function, keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        bare(function, **keywords)
