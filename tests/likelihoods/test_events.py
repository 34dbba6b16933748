"""`Problem.from_events`, against iminuit and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ppe_framework as ppe
from ppe_framework.likelihood.likelihood import Likelihood
from tests.likelihoods.test_samples import assert_draws_follow

events = ppe.Problem.from_events
WINDOW = 0, 10


def rate(x, signal, center, sigma, height, tau):
    peak = np.exp(-0.5 * ((x - center) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    return signal * peak + height * np.exp(-x / tau)


def integral(signal, center, sigma, height, tau):
    inside = np.diff(stats.norm.cdf(WINDOW, center, sigma))[0]
    return signal * inside - height * tau * np.expm1(-WINDOW[1] / tau)


def spectrum(count, seed=0):
    rng = np.random.default_rng(seed)
    values = np.append(rng.normal(5, 0.2, count // 5), rng.exponential(4, count))
    return values[values < WINDOW[1]]


@pytest.mark.parametrize("count", [400, 20_000])
@pytest.mark.parametrize("is_ready_made", [True, False])
def test_the_maximum_and_its_uncertainties_are_iminuits(count, is_ready_made):
    iminuit = pytest.importorskip("iminuit")
    values, start = spectrum(count), [count / 4, 4.9, 0.3, count / 5, 3]
    theirs = iminuit.Minuit(lambda p: integral(*p) - np.log(rate(values, *p)).sum(), start)
    theirs.errordef, theirs.tol = 0.5, 1e-4
    theirs.migrad().hesse()
    if is_ready_made:
        problem = events(ppe.model("gaussian") + ppe.model("exponential"), values, WINDOW)
    else:
        problem = events(rate, values, WINDOW, start=start)
    result = ppe.estimate(problem, "ml", seed=1)
    assert np.abs(([*result.best.values()] - np.array(theirs.values)) / theirs.errors).max() < 0.01
    assert [*result.std.values()] == pytest.approx(list(theirs.errors), rel=0.01)
    assert result.log_likelihood == pytest.approx(-theirs.fval, abs=1e-3)
    assert result.dof == len(values) - 5
    assert result.bic == pytest.approx(5 * np.log(len(values)) + 2 * theirs.fval, abs=0.01)


@settings(max_examples=15)
@given(st.integers(0, 30_000), st.floats(1, 9), st.floats(0.003, 2), st.sampled_from([1, 9]))
def test_the_likelihood_is_the_extended_one(count, center, sigma, digits):
    values, point = spectrum(count).round(digits), [20.0, center, sigma, count / 4 + 1, 4.0]
    problem = events(rate, values, WINDOW, start=point)
    exact = np.log(rate(values, *point)).sum() - integral(*point)
    assert problem.log_likelihood(problem.start) == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("values", [[], [0.1, 0.5, 1]])
def test_a_constant_rate_has_jeffreys_posterior(values):
    result = ppe.estimate(events(ppe.formula("r"), values, (0, 2)), seed=1)
    assert_draws_follow(result, "r", stats.gamma(len(values) + 0.5, 0, 1 / 2))


def test_an_upper_limit_is_that_of_quadrature():
    values = np.array([0.5, 1.9, 3.0, 4.8, 5.1, 5.3, 7.7, 9.2])
    shape = stats.norm(5, 0.3).pdf
    problem = events(lambda x, s: s * shape(x) + 0.7, values, WINDOW, bounds={"s": (0, None)})
    x, s = np.linspace(*WINDOW, 1001), np.linspace(0, 30, 3001)[:, None]
    prior = np.sqrt((shape(x) ** 2 / (s * shape(x) + 0.7)).sum(axis=1))
    density = prior * (s * shape(values) + 0.7).prod(axis=1) * np.exp(-s[:, 0])
    exact = stats.rv_histogram(((density[1:] + density[:-1]) / 2, s[:, 0]), density=False)
    result = ppe.estimate(problem, seed=1)
    assert_draws_follow(result, "s", exact)
    assert exact.cdf(result.interval(0.95, side="upper")["s"][1]) == pytest.approx(0.95, abs=0.02)


def test_a_step_and_an_endless_window_are_integrated():
    values = np.random.default_rng(0).uniform(0, 10, 60)
    result = ppe.estimate(events(lambda x, a, b: np.where(x < 3.3, a, b), values, WINDOW), "ml")
    counts = np.histogram(values, [0, 3.3, 10])[0]
    assert [*result.best.values()] == pytest.approx(counts / [3.3, 6.7], rel=1e-4)
    times = np.random.default_rng(0).exponential(2e-6, 200)
    decay = events(lambda t, n, tau: n / tau * np.exp(-t / tau), times, (0, np.inf))
    assert [*ppe.estimate(decay, "ml").best.values()] == pytest.approx([200, times.mean()])


def test_the_test_of_fit_sees_a_missing_peak():
    with pytest.warns(ppe.CheckWarning, match="does not fit"):
        ppe.estimate(events(ppe.model("exponential"), spectrum(1000), WINDOW), "ml")


def test_a_peak_that_the_quadrature_missed_fails_a_check():
    problem = events(rate, spectrum(30), WINDOW, start=[5, 5, 2, 8, 4])
    term = Likelihood(problem).parts[0].term
    assert term.checks(np.array([5, 5, 1.0, 8, 4]))["quadrature"].passed
    assert not term.checks(np.array([5, 9.4, 0.004, 8, 4]))["quadrature"].passed


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"within": (0, 2)}, r"values\[2\] is 3, but that is outside within"),
        ({}, "need within"),
        ({"within": (0, 4), "start": [1, -1]}, "no rate is negative"),
        ({"within": (0, 4), "noise": "poisson"}, "'noise', which is not a keyword"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        events(lambda x, a, b: a + b * x, [1, 2, 3], **keywords)


@pytest.mark.parametrize("keyword", ["units", "titles"])
def test_captions_that_are_no_dict_are_refused(keyword):
    values, given = np.array([0.3, 1.2, 2.5, 0.7]), {keyword: "s"}
    with pytest.raises(ppe.InputError, match=f"{keyword} must be a dict"):
        ppe.Problem.from_distribution(stats.expon, values, **given)
    with pytest.raises(ppe.InputError, match=f"{keyword} must be a dict"):
        ppe.Problem.from_events(lambda x, rate: rate + 0 * x, values, within=(0, 3), **given)
