"""`Result.evidence`, against closed forms and quadrature."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ppe_framework as ppe
from ppe_framework import noise
from ppe_framework.testing import ConformanceError, estimator
from tests.choose import integrals
from tests.choose.integrals import LINE, N2, NormalGamma, X, Y

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


def agrees(found, exact, worst=0.006):
    return abs(found.log - exact) < 4 * found.error + 1e-3 and found.error < worst


@pytest.mark.parametrize("make", integrals.PUBLISHED + integrals.CONSTANTS + integrals.TWINS)
def test_known_integrals(make):
    problem, exact = make()
    assert agrees(ppe.estimate(problem, seed=1).evidence(), exact)


def test_a_component_that_is_not_there():
    problem, exact = integrals.one_decay_fitted_by_two()
    assert agrees(ppe.estimate(problem, seed=1).evidence(), exact, 0.015)


@pytest.mark.parametrize("method", ["linear", "ml", "quadratic", "forward", "imh", "smc"])
@pytest.mark.parametrize("make", [integrals.two_modes, integrals.prior_against_the_data])
def test_whichever_method_made_the_draws(make, method):
    problem, exact = make()
    assert agrees(ppe.estimate(problem, method, draws=800, seed=2).evidence(), exact)


def test_the_error_is_honest():
    problem, exact = integrals.truncated_level()
    found = [ppe.estimate(problem, "linear", seed=seed).evidence() for seed in range(30)]
    squares = sum(((one.log - exact) / one.error) ** 2 for one in found)
    assert 1e-3 < stats.chi2.cdf(squares, len(found)) < 1 - 1e-3


@settings(max_examples=10)
@given(st.integers(-12, 12), st.integers(-9, 9))
def test_units_change_it_by_their_jacobian_alone(y_decades, x_decades):
    unit, step = 10.0**y_decades, 10.0**x_decades
    prior = {"a": stats.norm(0, 2 * unit), "b": stats.norm(0, 2 * unit / step)}
    problem = ppe.Problem(LINE, X * step, Y * unit, noise=noise.Gaussian(0.3 * unit), prior=prior)
    assert agrees(ppe.estimate(problem, seed=1).evidence(), -7.88677 - len(Y) * np.log(unit))


@pytest.mark.parametrize("method", ["imh", "smc"])
def test_a_sampler_reports_its_own(method):
    problem, exact = integrals.truncated_level()
    assert agrees(ppe.estimate(problem, method, seed=1).reported_evidence, exact, 0.03)
    folded, _ = integrals.two_decays()
    assert ppe.estimate(folded, method, draws=800, seed=1).reported_evidence is None


@pytest.mark.parametrize(
    ("model", "keywords", "named"),
    [
        ("a + b*x", {"prior": {"a": N2}}, "b, noise.sigma"),
        ("a + b*x", {"prior": N2, "bounds": {"noise.sigma": (0, 1)}}, "noise.sigma"),
        ("a + b*x", {"prior": N2, "noise": noise.StudentT()}, "noise.sigma"),
        ("a*x**b", {"prior": {"a": N2, "noise.sigma": N2}, "bounds": {"b": (0.1, 2)}}, "b"),
    ],
)
def test_improper_priors_are_named(model, keywords, named):
    result = ppe.estimate(ppe.Problem(ppe.formula(model), X + 1, Y, **keywords), "ml", seed=1)
    with pytest.raises(ppe.UnsupportedError, match=f"none for {named}\\. "):
        result.evidence()


def test_after_loading(tmp_path):
    for make in (integrals.line, integrals.two_modes, integrals.unnormalised_prior):
        result = ppe.estimate(make()[0], seed=1)
        result.save(tmp_path / "fit.nc")
        assert ppe.load(tmp_path / "fit.nc").evidence() == result.evidence()
    loaded = ppe.load(tmp_path / "fit.nc", prior={("a", "b", "noise.sigma"): NormalGamma(7.0)})
    assert loaded.predict(0, noise=True, level=0.999).std == pytest.approx(
        result.predict(0, noise=True).std, rel=0.05
    )


def test_a_prior_over_the_noise_too_gives_the_conjugate_posterior():
    problem, _ = integrals.radiata()
    dataset, prior = problem.datasets[0], NormalGamma()
    design, y = np.column_stack([dataset.x**0, dataset.x]), dataset.observations.values
    precision = design.T @ design + np.diag(prior.precisions)
    mean = np.linalg.solve(precision, design.T @ y + prior.precisions * prior.centre)
    left = y @ y + prior.precisions @ prior.centre**2 - mean @ precision @ mean
    tau = stats.gamma(prior.shape + len(y) / 2, scale=1 / (prior.rate + left / 2))
    result = ppe.estimate(problem, seed=1)
    assert result.names == ("a", "b", "noise.sigma")
    draws = np.column_stack([result.samples[:, :2], result.samples[:, 2] ** -2])
    assert (abs(draws.mean(axis=0) - [*mean, tau.mean()]) < 4 * draws.std(axis=0) / 2000**0.5).all()


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({("a", "b", "noise.sigm"): NormalGamma()}, "Did you mean 'noise.sigma'"),
        ({("a", "noise.sigma"): NormalGamma()}, "3 dimensions, but is for 2"),
        ({("a", "b", "noise.sigma"): NormalGamma(), "a": N2}, "a more than one"),
        ({("a", "b", "noise.sigma"): NormalGamma(), "noise.sigma": N2}, "sigma more than one"),
    ],
)
def test_bad_joint_priors(prior, message):
    with pytest.raises(ppe.InputError, match=message):
        integrals.radiata(prior)


@dataclass(frozen=True, kw_only=True)
class Weighing:
    """Importance sampling, whose evidence is off by `slip`."""

    slip: float = 0.0

    def estimate(self, job):
        posterior = job.posterior()
        z = job.rng.standard_t(4, (20_000, posterior.dimension))
        logs = posterior.log_density(z) - stats.t(4).logpdf(z).sum(axis=1)
        weights, checks = np.exp(logs - logs.max()), {"own": ppe.Check(1, True, "It ran.")}
        found = np.log(weights.mean()) + logs.max() + self.slip
        return job.from_weighted(z, weights, log_evidence=found, checks=checks)


def test_a_plugin_hands_in_its_evidence():
    for make in (integrals.truncated_level, integrals.remote_corner_of_a_joint_prior):
        problem, exact = make()
        result = ppe.estimate(problem, Weighing(slip=1), seed=1)
        assert agrees(result.evidence(), exact + 1, 0.01)
        assert result.checks["own"].message == "It ran."
    problem, exact = integrals.two_decays()  # the plugin sees one twin of two
    assert agrees(ppe.estimate(problem, Weighing(), seed=1).evidence(), exact)
    with pytest.raises(ppe.UnsupportedError, match="proper"):
        ppe.estimate(ppe.Problem(LINE, X, Y), Weighing(), seed=1).evidence()
    with pytest.raises(ppe.PluginError, match="finite"):
        ppe.estimate(problem, Weighing(slip=np.nan), seed=1)


def test_the_kit_checks_it():
    check = estimator.checks()["evidence"]
    assert check(Weighing()) is None
    with pytest.raises(ConformanceError, match="Expected the log evidence"):
        check(Weighing(slip=0.1))
