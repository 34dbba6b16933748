"""A density with a corner at its peak has no curvature there, however it is differenced."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("size", [13, 2001])
@pytest.mark.parametrize("text", ["a*x", "a*exp(-k*x)"])
def test_laplace_noise_gets_about_the_uncertainty_of_fishers_information(text, size):
    x = np.linspace(0.5, 2, size)
    is_line = text == "a*x"
    y = 20 * (x if is_line else np.exp(-x)) + np.random.default_rng(1).laplace(0, 0.3, size)
    noise, start = ppe.noise.Independent(stats.laplace(0, 0.3)), [20] if is_line else [20, 1]
    problem = ppe.Problem(ppe.formula(text), x, y, noise=noise, start=start)
    slopes = np.array([x] if is_line else [np.exp(-x), -20 * x * np.exp(-x)])
    fisher = 0.3 * np.sqrt(np.linalg.inv(slopes @ slopes.T).diagonal())
    result = ppe.estimate(problem, "ml")
    assert not result.checks["information"].passed
    ratios = list(result.std.values()) / fisher
    assert ((ratios > 0.7) & (ratios < 1.7)).all()
    with pytest.raises(ppe.UnsupportedError, match="corner"):
        ppe.estimate(problem, "quadratic")
