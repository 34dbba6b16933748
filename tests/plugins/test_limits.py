"""Places where the model fails, bounds that it must not be called on, and what a run spends."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from ppe_framework.plugin import Draws
from tests import cases
from tests.cases import X, assert_draws_match

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.linspace(0, 10, 30)
Y = 5 * np.exp(-T / 2) + 1 + np.random.default_rng(0).normal(0, 0.1, 30)
SLOPE_STD = 0.05505  # of cases.exact_line


def decay(t, A, k, c):
    return A * np.exp(-k * t) + c


def failing_line(fails):
    def line(x, a, b):
        return np.where(fails(np.real(a), np.real(b)), np.nan, a + b * x)

    return ppe.Problem(line, X, 1 + 2 * X, noise=Gaussian(0.5), start=[0.9, 1.9])


@pytest.mark.parametrize("limit", [0.45, 0.52])
@pytest.mark.parametrize("batched", [True, False])
def test_a_wall_acts_as_the_same_bound(limit, batched):
    def walled(t, A, k, c):
        k = k if batched else float(k)
        return decay(t, A, k, c) + 0 * np.sqrt(limit - np.real(k))

    start = {"A": 4, "k": 0.3, "c": 1}
    # The variance rests on k's long tail, of which 4,000 draws hold too few to estimate its error.
    result = ppe.estimate(ppe.Problem(walled, T, Y, start=start), seed=1, draws=16_000)
    bounded = ppe.Problem(decay, T, Y, start=start, bounds={"k": (None, limit)})
    expected = ppe.estimate(bounded, seed=1, draws=100_000)
    assert not result.checks["bounds"].passed
    assert "modes" not in result.checks
    assert f"k <= {limit} (the model fails beyond)" in result.checks["bounds"].message
    assert result.checks["bounds"].value == pytest.approx(expected.checks["bounds"].value, rel=0.1)
    assert_draws_match(result, {n: (expected.mean[n], expected.std[n], {}) for n in start})


@pytest.mark.parametrize("method", ["imh", "smc", "emcee", "pymc"])
def test_a_wall_truncates_a_normal_posterior(method):
    result = ppe.estimate(failing_line(lambda a, b: b > 2.02), method, draws=800, seed=1)
    law = st.truncnorm(-np.inf, 0.02 / SLOPE_STD, 2, SLOPE_STD)
    assert_draws_match(result, {"b": (law.mean(), law.std(), {})})


def test_a_slanting_wall_is_named_but_is_no_bound():
    result = ppe.estimate(failing_line(lambda a, b: a + 4.5 * b > 10.1), "imh", seed=1)
    assert "the model fails beyond a=" in result.checks["bounds"].message
    std = 0.5 / np.sqrt(10)  # of the line at the mean x, which is independent of the slope
    assert_draws_match(result, {"b": (2, SLOPE_STD, {})})
    cases.assert_mean(result.chains @ [1, 4.5], st.truncnorm(-np.inf, 0.1 / std, 10, std).mean())


def test_a_wall_that_the_posterior_does_not_reach_fails_no_check():
    result = ppe.estimate(failing_line(lambda a, b: b > 2.25), seed=1)
    assert all(check.passed for check in result.checks.values())


@pytest.mark.parametrize("limits", [{"bounds": {"c": (1, 2)}}, {"prior": {"c": st.uniform(1, 1)}}])
def test_the_survey_and_the_samplers_keep_off_the_bounds(limits):
    seen = []

    def constant(x, c):
        seen.extend(np.real(c).ravel())
        return c + 0 * x

    problem = ppe.Problem(constant, [0], [1.4], noise=Gaussian(0.5), start=[1.5], **limits)

    class Surveyor:
        def estimate(self, job):
            job.is_exact()
            seen.clear()  # the search's points
            job.posterior(starts=1).gradient(np.array([[-1e3], [1e3]]))
            return ppe.estimator("imh").estimate(job)

    result = ppe.estimate(problem, Surveyor(), seed=1)
    law = st.truncnorm(-0.8, 1.2, 1.4, 0.5)
    assert_draws_match(result, {"c": (law.mean(), law.std(), {})})
    assert 1 < min(seen) < max(seen) < 2


@pytest.mark.parametrize("method", ["imh", "smc", "emcee", "pymc"])
@pytest.mark.parametrize("budget", [300, 1500])
def test_a_small_budget_still_gives_draws(method, budget):
    with pytest.raises(ppe.ConvergenceError, match="budget") as caught:
        ppe.estimate(cases.exact_line(), method, seed=1, max_evaluations=budget)
    assert caught.value.result.mean["b"] == pytest.approx(2, abs=3 * SLOPE_STD)
    assert caught.value.result.evaluations <= budget


def test_a_stretch_that_the_budget_cuts_off_leaves_the_earlier_ones():
    def sampler(posterior, job):
        yield Draws(job.rng.standard_normal((4, 30, 2)))
        posterior.log_density(np.zeros((10_000, 2)))

    @dataclass(frozen=True, kw_only=True)
    class Greedy:
        max_evaluations: int = 2000

        def estimate(self, job):
            return job.sample(sampler)

    with pytest.raises(ppe.ConvergenceError, match="budget of 2,000") as caught:
        ppe.estimate(cases.exact_line(), Greedy(), seed=1)
    assert caught.value.result.chains.shape == (4, 30, 2)


@pytest.mark.parametrize("method", ["imh", "smc", "emcee"])
def test_time_to_spare_changes_no_draw(method):
    runs = [ppe.estimate(cases.forbes("II"), method, seed=1, max_seconds=s) for s in (None, 1e6)]
    assert np.array_equal(runs[0].samples, runs[1].samples)


def test_a_mild_model_is_surveyed_in_a_few_evaluations_for_each_parameter():
    def peaks(x, p):
        return sum(p[i] * np.exp(-(((x - p[i + 1]) / p[i + 2]) ** 2)) for i in range(0, 24, 3))

    x, truth = np.arange(0, 80, 0.2), np.ravel([(5, 5 + 10 * i, 1.5) for i in range(8)])
    y = peaks(x, truth) + np.random.default_rng(0).normal(0, 0.1, len(x))

    class Surveyor:
        def estimate(self, job):
            job.is_exact(starts=1)
            before = job.likelihood.evaluations
            assert job.posterior(starts=1).is_compact
            assert job.likelihood.evaluations - before < 15 * len(truth)
            return job.closed_form(job.fit(starts=1), meaning="inverse")

    ppe.estimate(ppe.Problem(peaks, x, y, start=truth), Surveyor())


def test_a_plateau_is_found_in_a_parameter_that_another_carries_off():
    """As tau grows the curve becomes a line, with A and c ever larger."""
    t = np.linspace(0.2, 10, 7)
    y = np.exp(-t / 2) + 0.012 * np.cos(5 * np.arange(7))
    problem = ppe.Problem(
        lambda t, A, tau, c: A * np.exp(-t / tau) + c, t, y, start=[1, 2, 0], default_prior="flat"
    )
    message = ppe.estimate(problem, "imh", seed=1).checks["level"].message
    assert "A >" in message
    assert "tau >" in message


@pytest.mark.parametrize("number", [lambda k: k, float], ids=["traced", "plain"])
def test_a_fit_that_presses_on_a_wall_is_that_of_the_same_bound(number):
    def walled(t, A, k, c):
        return decay(t, A, number(k), c) + 0 * np.sqrt(0.45 - k)

    start = {"A": 4, "k": 0.3, "c": 1}
    result = ppe.estimate(ppe.Problem(walled, T, Y, start=start), "linear")
    held = ppe.estimate(ppe.Problem(decay, T, Y, start=start, fixed={"k": 0.45}), "linear")
    assert not result.checks["bounds"].passed
    assert result.best["A"] == pytest.approx(held.best["A"], abs=0.01 * held.std["A"])
    walls, bounds = (
        ppe.estimate(ppe.Problem(walled, T, Y, start=start, bounds=limit), seed=1).evaluations
        for limit in (None, {"k": (None, 0.4499)})
    )
    assert walls < 2 * bounds
