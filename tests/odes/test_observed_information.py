"""The curvature of an ODE's likelihood, where the residuals are large enough to matter."""

import numpy as np
import pytest

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("method", ["ml", "quadratic"])
@pytest.mark.parametrize(("sigma", "seed"), [(1e-5, 0), (0.3, 1), (0.3, 2), (0.6, 3), (0.6, 4)])
def test_uncertainties_are_those_of_the_closed_form(method, sigma, seed):
    t = np.linspace(0, 5, 20)
    y = 40 / 3 * (np.exp(-0.5 * t) - np.exp(-2 * t))
    y += sigma * np.random.default_rng(seed).standard_normal(20)
    chain = ppe.ode({"A": "-k1*A", "B": "k1*A - k2*B"}, {"A": "A0", "B": 0}, observe="B")
    closed = ppe.formula("A0*k1/(k2 - k1)*(exp(-k1*x) - exp(-k2*x))")
    found, expected = (
        ppe.estimate(ppe.Problem(model, t, y, start={"k1": 2, "k2": 0.4, "A0": 9}), method).std
        for model in (chain, closed)
    )
    assert dict(found) == pytest.approx(dict(expected), rel=2e-3)
