"""Work that is spared, counted in evaluations, with the answers that must not change."""

import subprocess
import sys

import numpy as np
import pytest
from ppe_auto.verdict import ImportanceTest, compare
from scipy import stats

import ppe_framework as ppe
from ppe_framework import noise
from ppe_framework.numerics.surrogate import fitted_polynomial

X = np.linspace(0, 10, 12_000)


def decay(x, amplitude, rate, offset):
    return amplitude * np.exp(-rate * x) + offset


def spike(x, height, centre, offset):
    return height * np.exp(-0.5 * ((x - centre) / 0.02) ** 2) + offset


def simulated(model, truth, own, x=X):
    template = ppe.Problem(model, x, np.ones(len(x)), noise=own, start=truth)
    values = dict(zip(template.names, truth, strict=False))
    return template.simulate(values, np.random.default_rng(1)).datasets[0].observations.values


@pytest.mark.parametrize(
    ("drawing", "fitted", "truth"),
    [
        (noise.NegativeBinomial(3), noise.NegativeBinomial(), [50, 0.5, 10]),
        (noise.Gamma(8), noise.Gamma(), [50, 0.5, 10]),
        (noise.Poisson(), noise.Poisson(), [3, 0.5, 0.3]),
    ],
)
def test_skewed_noise_in_large_data_is_not_taken_for_a_false_optimum(drawing, fitted, truth):
    problem = ppe.Problem(decay, X, simulated(decay, truth, drawing), noise=fitted, start=truth)
    searched, local = (ppe.estimate(problem, "ml", starts=n) for n in (None, 1))
    assert searched.evaluations < 1500
    assert searched.best == pytest.approx(local.best, rel=1e-4)


@pytest.mark.parametrize(
    ("drawing", "fitted"),
    [(noise.NegativeBinomial(5), noise.NegativeBinomial()), (noise.Poisson(), noise.Poisson())],
)
def test_a_narrow_peak_in_large_counts_is_found_from_a_wrong_start(drawing, fitted):
    y = simulated(spike, [12, 7.3, 3], drawing, X[::2])
    result = ppe.estimate(ppe.Problem(spike, X[::2], y, noise=fitted, start=[1, 2, 3]), "ml")
    assert abs(result.best["centre"] - 7.3) < 4 * result.std["centre"] < 0.02


@pytest.mark.parametrize(
    ("drawing", "fitted"),
    [
        (noise.Gamma(400), noise.Gamma()),
        (noise.NegativeBinomial(50), noise.NegativeBinomial()),
        (noise.Proportional(0.05), noise.Proportional()),
    ],
)
def test_the_mode_of_large_data_is_sought_on_a_share_whatever_the_noise(drawing, fitted):
    problem = ppe.Problem(decay, X, simulated(decay, [50, 0.5, 40], drawing), noise=fitted)

    class Counter:
        def estimate(self, job):
            result = job.closed_form(job.laplace(), meaning="posterior")
            self.on_all = job.likelihood.parts[0].term.evaluator.evaluations
            return result

    mode, maximum = ppe.estimate(problem, counter := Counter()), ppe.estimate(problem, "ml")
    assert counter.on_all < 250
    for name, best in maximum.best.items():
        assert mode.best[name] == pytest.approx(best, abs=0.1 * maximum.std[name])


def test_a_noise_that_changes_with_its_rows_is_not_thinned():
    class Drifting(noise.Noise):
        def bind(self, observations):
            return self

        def log_terms(self, predicted, y):
            return stats.norm.logpdf(y, predicted, np.linspace(1, 2, y.shape[-1]))

        def variance(self, predicted):
            return np.linspace(1, 2, predicted.shape[-1]) ** 2

        def sample(self, predicted, scale, rng):
            return rng.normal(predicted, np.linspace(1, 2, predicted.shape[-1]))

    y, point = decay(X, 50, 0.5, 10), np.array([50, 0.5, 10])
    assert ppe.Problem(decay, X, y, noise=noise.StudentT()).datasets[0].thinned(500, point)
    assert not ppe.Problem(decay, X, y, noise=Drifting()).datasets[0].thinned(500, point)


def test_a_stand_in_takes_all_the_probes_before_it_is_given_up():
    def function(points):
        return (points**2).sum(axis=1) + 0.016 * np.sqrt(2) * np.sin(1e4 * points[:, 0])

    probes, others = np.random.default_rng(0).standard_normal((2, 440, 12))
    stand_in = fitted_polynomial(function, probes, 0.02)
    assert np.std(stand_in(others) - function(others)) < 0.02


def test_the_importance_test_agrees_with_draws_where_the_noise_has_a_scale():
    x, truth = np.linspace(0, 10, 12), [50, 0.5, 10]
    y = simulated(decay, truth, noise.Proportional(0.003), x)
    problem = ppe.Problem(decay, x, y, noise=noise.Proportional(), start=truth)

    class Judge:
        def estimate(self, job):
            self.linear = job.fit().approximation
            self.tested = ImportanceTest(job.posterior(), self.linear, job.rng).extend_to(40_000)
            return ppe.estimator("imh").estimate(job)

    sampled = ppe.estimate(problem, judge := Judge(), draws=60_000, seed=1)
    drawn, tested = compare(sampled, judge.linear), judge.tested
    gaps = (tested.shifts - drawn.shifts) / np.hypot(tested.errors, drawn.errors)
    assert np.abs(gaps[:, :3]).max() < 4


def test_one_fit_imports_nothing_for_odes_workers_or_derived_quantities():
    code = (
        "import sys, ppe_framework as ppe, ppe_framework.cli.fit\n"
        "str(ppe.estimate(ppe.Problem(ppe.formula('a*x'), [1, 2, 3], [2, 4.1, 6]), 'linear'))\n"
        "print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    late = ("models.odes.model", "estimation.executors", "results.derived")
    assert not {f"ppe_framework.{name}" for name in late} & set(run.stdout.split())
