"""Rivals that plain BIC can't compare: by their priors, their kind of noise, or their groups."""

import numpy as np
import pytest
from scipy import optimize, stats

import ppe_framework as ppe
from ppe_framework import noise

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
LINE, CONSTANT = ppe.formula("a + b*x"), ppe.formula("a + 0*x")
X = np.linspace(0, 10, 20)
Y = np.random.default_rng(1).normal(1 + 2 * X, 0.5)


def log_odds(choice):
    return -np.diff(np.log(choice.table.weight))[0]


def marginal(prior, sigma):
    """By quadrature over the slope, with the intercept and any unknown sigma integrated out."""
    slopes = np.linspace(1, 3.5, 20001)
    squares = len(X) * (Y - slopes[:, None] * X).var(axis=1)
    density = np.exp(-squares / 2 / sigma**2) if sigma else squares ** (-(len(X) - 1) / 2)
    return np.log(density @ prior.pdf(slopes))


@pytest.mark.parametrize("method", ["auto", "ml"])
@pytest.mark.parametrize("sigma", [0.5, None])
@pytest.mark.parametrize("other", [stats.norm(2.3, 0.05), stats.norm(2, 30), stats.uniform(2.1, 1)])
def test_rivals_that_differ_only_in_a_prior(method, sigma, other):
    priors = {"near": stats.norm(2, 0.05), "other": other}
    rivals = {
        label: ppe.Problem(LINE, X, Y, noise=noise.Gaussian(sigma), prior={"b": prior})
        for label, prior in priors.items()
    }
    choice = ppe.choose(rivals, method, seed=1)
    exact = marginal(priors["near"], sigma) - marginal(other, sigma)
    assert log_odds(choice) == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("centre", [2.0, 2.3])
@pytest.mark.parametrize("method", ["auto", "linear"])
def test_a_narrow_prior_counts_against_another_model(centre, method):
    known, prior = noise.Gaussian(0.5), stats.norm(centre, 0.02)
    rivals = {
        "prior": ppe.Problem(LINE, X, Y, noise=known, prior={"b": prior}),
        "fixed": ppe.Problem(LINE, X, Y, noise=known, fixed={"b": 2}),
    }
    exact = marginal(prior, 0.5) + np.log(2.5 / 20000) + len(X) * (Y - 2 * X).var() / 0.5
    assert log_odds(ppe.choose(rivals, method, seed=1)) == pytest.approx(exact, abs=0.1)


def test_a_tolerance_that_the_data_cannot_see_changes_no_odds():
    shared = noise.Systematic(gain=0.02)
    rivals = {"with": ppe.Problem(LINE, X, Y, x_noise=shared), "without": ppe.Problem(LINE, X, Y)}
    assert log_odds(ppe.choose(rivals, "ml")) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_rare_counts_are_compared_as_probabilities(seed):
    y, x = np.random.default_rng(seed).poisson(0.08, 100), np.arange(100.0)
    rivals = {"counts": ppe.Problem(CONSTANT, x, y, noise=noise.Poisson())}
    choice = ppe.choose(rivals | {"gaussian": ppe.Problem(CONSTANT, x, y)}, "ml")

    def loss(sigma):
        return -np.log(np.diff(stats.norm(y.mean(), sigma).cdf([y - 0.5, y + 0.5]), axis=0)).sum()

    highest = -optimize.minimize_scalar(loss, bounds=(0.2, 1)).fun
    assert choice.table.log_likelihood["gaussian"] == pytest.approx(highest, abs=1e-3)
    assert choice.best == "counts"


@pytest.mark.parametrize("other", [noise.Gaussian(), noise.AR1(), noise.StudentT(), noise.Gamma()])
def test_large_counts_may_still_be_continuous(other):
    y = np.random.default_rng(1).normal(400 + 20 * X, 100).round()
    kinds = {"counts": noise.Poisson(), "other": other}
    rivals = {k: ppe.Problem(LINE, X, y, noise=v, start=[400, 20]) for k, v in kinds.items()}
    choice = ppe.choose(rivals, "ml")
    own = choice.results["other"].log_likelihood
    assert choice.best == "other"
    assert choice.table.log_likelihood["other"] == pytest.approx(own, abs=0.05)


def groups(seed, spread):
    rng, by = np.random.default_rng(seed), np.repeat(np.arange(10), 8)
    x = np.tile(np.linspace(1, 3, 8), 10)
    return x, rng.normal(rng.normal(5, spread, 10)[by] + 2 * x, 0.1), by


@pytest.mark.parametrize(("seed", "spread"), [(0, 0.05), (1, 1), (2, 30)])
def test_groups_from_a_population_are_called_random(seed, spread):
    x, y, by = groups(seed, spread)
    rivals = {k: ppe.Problem(LINE, x, y, by=by, **{k: ["a"]}) for k in ("local", "random")}
    rivals["vector"] = ppe.Problem(lambda x, a, b: a[by] + b * x, x, y, start={"a": [5] * 10})
    weights = ppe.choose(rivals, "ml").table.weight
    assert weights["random"] > 0.9
    assert np.log(weights["vector"] / weights["local"]) == pytest.approx(0, abs=1.5)


def test_local_values_still_beat_a_population_of_the_wrong_parameter():
    x, y, by = groups(1, 1)
    rivals = {"local": {"local": ["a"]}, "random": {"random": ["b"]}}
    rivals = {label: ppe.Problem(LINE, x, y, by=by, **how) for label, how in rivals.items()}
    assert ppe.choose(rivals, "ml").best == "local"


def test_groups_whose_priors_differ_are_refused_without_an_evidence():
    x, y, by = groups(1, 1)
    rivals = {
        centre: ppe.Problem(LINE, x, y, by=by, local=["a"], prior={"b": stats.norm(centre, 0.05)})
        for centre in (2, 2.3)
    }
    with pytest.raises(ppe.UnsupportedError, match="differ in their priors"):
        ppe.choose(rivals, seed=1)


def test_no_leave_one_out_scores_where_the_terms_lack_different_constants():
    known = {"noise": noise.Gaussian(0.5)}
    rivals = {s: ppe.Problem(LINE, X, Y, x_noise=noise.Gaussian(s), **known) for s in (0.1, 1)}
    with pytest.raises(ppe.UnsupportedError, match="same noise"):
        ppe.choose(rivals, "linear", loo=True)
