"""`Custom` with distributions that have no formula for their variance, or counts below 0."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

X, CONSTANT = np.arange(200.0), ppe.formula("a + 0*x")


def test_angles_are_fitted_without_integrating_for_a_variance():
    y = np.random.default_rng(1).vonmises(0.4, 8, len(X))
    noise = ppe.noise.Custom(lambda mu, kappa: stats.vonmises(kappa, mu), {"kappa": 5})
    problem = ppe.Problem(CONSTANT, X, y, noise=noise)
    assert not problem.datasets[0].noise.has_variance_formula
    result = ppe.estimate(problem, "ml", seed=1)
    assert result.best["a"] == pytest.approx(np.angle(np.exp(1j * y).sum()), abs=1e-4)
    assert result.predict(1.0, noise=True).std == pytest.approx(y.std(), rel=0.05)


def test_a_difference_of_counts_may_be_negative():
    rng = np.random.default_rng(1)
    y = rng.poisson(3, len(X)) - rng.poisson(4, len(X))
    noise = ppe.noise.Custom(lambda mu: stats.skellam(mu, 4))
    problem = ppe.Problem(CONSTANT, X, y, noise=noise, start=[2])
    assert problem.datasets[0].noise.has_variance_formula
    means = np.linspace(2, 4, 401)
    likeliest = means[stats.skellam(means[:, None], 4).logpmf(y).sum(axis=1).argmax()]
    assert ppe.estimate(problem, "ml").best["a"] == pytest.approx(likeliest, abs=0.005)
    with pytest.raises(ppe.InputError, match="no such value"):
        ppe.Problem(CONSTANT, X, y, noise=ppe.noise.Custom(stats.poisson))
