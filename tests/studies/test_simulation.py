from dataclasses import dataclass

import numpy as np
import pytest
import scipy.stats as st
from pytest import approx

import ppe_framework as ppe
from ppe_framework.studies.truth import draw_truth
from tests import cases

TRUTH = {"a": 1, "b": 2}
Z = cases.STANDARD_ERRORS


@dataclass(frozen=True)
class Picky:
    """Refuses the data sets whose first reading is above its true value."""

    def estimate(self, job):
        if job.problem.datasets[0].observations.values[0] > 1:
            raise ppe.ConvergenceError("too hard")
        return ppe.estimator("linear", starts=1).estimate(job)


@pytest.mark.parametrize("method", ["linear", "quadratic", "forward", "lsq", "imh", "smc", "auto"])
def test_every_method_covers_a_line_with_an_estimated_noise_level(method):
    repeats = 100 if method == "smc" else 200
    problem = ppe.Problem(cases.line, cases.X[:6], [1.1, 2.8, 5.3, 7, 8.8, 11.1])
    truth, estimator = TRUTH | {"noise.sigma": 0.5}, ppe.estimator(method, starts=1)
    table = ppe.coverage(problem, [estimator], truth=truth, repeats=repeats, seed=1).table
    low, high = np.array(st.binom.interval(0.9999, repeats, 0.95)) / repeats
    assert table.coverage.between(low, high).all() and not table.failed.any()


def test_bias_width_and_their_errors_have_the_closed_forms():
    table = ppe.coverage(cases.exact_line(), "linear", truth=TRUTH, repeats=400, seed=2).table
    u = np.array([0.29388, 0.05505])
    assert table.width.tolist() == approx(2 * 1.95996 * u, rel=1e-4)
    assert table.bias_error.tolist() == approx(u / 20, rel=Z / np.sqrt(2 * 400))
    assert (table.bias.abs() < Z * u / 20).all()
    assert table.coverage_error.tolist() == approx(
        np.sqrt(table.coverage * (1 - table.coverage) / 400)
    )


def test_failures_are_counted_as_misses():
    study = ppe.coverage(cases.exact_line(), {"picky": Picky()}, truth=TRUTH, repeats=200, seed=1)
    row = study.table.iloc[0]
    assert row.failed == approx(100, abs=Z * 200**0.5 / 2)
    assert row.coverage == approx(row.coverage_of_answers * (1 - row.failed / 200))
    assert study.failures.values.tolist() == [["picky", "ConvergenceError", row.failed, "too hard"]]


def test_ranks_are_uniform_only_for_the_posterior(tmp_path):
    noise, prior = ppe.noise.Gaussian(1), {"c": st.norm(0, 1)}
    problem = ppe.Problem(cases.constant, [0], [0], noise=noise, prior=prior)

    @dataclass(frozen=True)
    class Narrow:
        def estimate(self, job):
            fit = job.laplace(starts=1).approximation
            return job.from_samples((fit.sample(job.draws, job.rng) + fit.mean) / 2, fit.mean)

    study = ppe.coverage(problem, {"right": "quadratic", "narrow": Narrow()}, repeats=300, seed=1)
    assert study.table.rank_p[0] > 1e-3 and study.table.rank_p[1] < 1e-6
    assert study.table.width[0] == approx(2 * 1.95996 * 0.5**0.5, rel=1e-4)
    assert study.ranks["right"].shape == (300, 1) and study.ranks["narrow"].max() == 99
    study.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 2


def test_the_truth_is_drawn_from_the_prior_within_the_bounds():
    bounds = {"a": (0, None), "b": (1, 3), "noise.sigma": (0.1, 10)}
    problem = ppe.Problem(cases.line, cases.X, cases.X, prior={"a": st.norm()}, bounds=bounds)
    rng = np.random.default_rng(0)
    draws = np.array([list(draw_truth(problem, rng).values()) for _ in range(1000)])
    for values, law in zip(
        draws.T, (st.halfnorm(), st.uniform(1, 2), st.loguniform(0.1, 10)), strict=True
    ):
        assert st.kstest(values, law.cdf).pvalue > 1e-3


def test_a_vector_takes_its_truth_whole():
    problem = ppe.Problem(lambda x, p: p[0] + p[1] * x, cases.X, cases.X, start=[0, 1])
    study = ppe.coverage(problem, "linear", truth={"p": [1, 2], "noise.sigma": 1}, repeats=2)
    assert study.truth == {"p[0]": 1, "p[1]": 2, "noise.sigma": 1}


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (None, "a, b, noise.sigma can't be"),
        (TRUTH, "no value for 'noise.sigma'"),
        (TRUTH | {"noise.sigm": 1}, "Did you mean 'noise.sigma'"),
        (TRUTH | {"noise.sigma": -1}, "outside"),
        (TRUTH | {"noise.sigma": "1"}, "numbers"),
    ],
)
def test_a_truth_that_cannot_be_simulated(truth, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.coverage(ppe.Problem(cases.line, cases.X, cases.X), "linear", truth=truth)


@pytest.mark.parametrize(
    ("model", "default", "has_ranks"),
    [("exp(-k*x)", "jeffreys", False), ("exp(-k*x)", "flat", True), ("k*x", "jeffreys", True)],
)
def test_ranks_are_given_only_if_truth_and_fits_share_their_prior(model, default, has_ranks):
    x, stated = np.arange(1.0, 6), {"bounds": {"k": (0.1, 2)}, "default_prior": default}
    problem = ppe.Problem(ppe.formula(model), x, 1 / x, noise=ppe.noise.Gaussian(0.01), **stated)
    study = ppe.coverage(problem, "linear", repeats=5, seed=1)
    assert (study.ranks is not None) == ("rank_p" in study.table) == has_ranks
    assert "linear" in str(study)
