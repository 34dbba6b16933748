"""A ready-made model's plateaus stay within the means that its noise allows."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import Binomial, Censored, Gaussian, LogNormal, Poisson

DOSE, DEAD = np.array([0.0, 5, 15, 30, 50, 80]), np.array([2, 5, 19, 42, 63, 77])
CONSTANT = ppe.model("polynomial", degree=0)
SHARE, OPEN = (0, 1), (-np.inf, np.inf)


def limits(problem):
    own = problem.parameters
    return dict(zip(own.names, zip(own.lower, own.upper, strict=True), strict=True))


@pytest.mark.parametrize(
    ("model", "noise", "expected"),
    [
        (ppe.model("dose_response"), Binomial(100), {"bottom": SHARE, "top": SHARE, "hill": OPEN}),
        (ppe.model("dose_response"), Censored(LogNormal(), DEAD < 3), {"bottom": (0, np.inf)}),
        (ppe.model("dose_response"), Gaussian(), {"bottom": OPEN, "top": OPEN}),
        (ppe.model("logistic"), Binomial(100), {"capacity": SHARE}),
        (0.25 + 0.5 * ppe.model("step"), Binomial(100), {"amplitude": (-0.5, 1.5)}),
        (ppe.model("step") + CONSTANT, Binomial(100), {"c0": SHARE, "amplitude": (-1, 1)}),
        (ppe.model("exponential") + CONSTANT, Poisson(), {"c0": (0, np.inf), "amplitude[0]": OPEN}),
        (ppe.model("exponential") + ppe.model("polynomial"), Poisson(), {"c0": OPEN}),
    ],
)
def test_the_noise_bounds_the_plateaus(model, noise, expected):
    assert expected.items() <= limits(ppe.Problem(model, DOSE, DEAD, noise=noise)).items()


def test_a_users_settings_narrow_the_range_but_do_not_widen_it():
    def problem(**keywords):
        return ppe.Problem(ppe.model("dose_response"), DOSE, DEAD, noise=Binomial(100), **keywords)

    assert limits(problem(bounds={"top": (0.5, 100)}, start={"top": 1.2}))["top"] == (0.5, 1)
    with pytest.raises(ppe.InputError, match="top must lie between 0 and 1"):
        problem(bounds={"top": (50, 100)})


@pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
def test_a_saturating_probability_agrees_with_quadrature():
    x, y = DOSE[1:], DEAD[1:]
    prior = {"vmax": stats.uniform(0, 5), "km": stats.uniform(1, 300)}
    problem = ppe.Problem(ppe.model("michaelis_menten"), x, y, noise=Binomial(100), prior=prior)
    result = ppe.estimate(problem, seed=1)
    vmax, km = np.meshgrid(np.arange(0.6005, 1, 0.001), np.arange(1.25, 150, 0.5))
    weights = stats.binom.pmf(y, 100, vmax[..., None] * x / (km[..., None] + x)).prod(axis=-1)
    for name, values in (("vmax", vmax), ("km", km)):
        mean = np.average(values, weights=weights)
        assert result.mean[name] == pytest.approx(mean, abs=0.15 * result.std[name])
    assert result.predict(1e6).high <= 1


def test_far_too_many_parameters_are_refused_without_a_guess():
    x = np.arange(14.0)
    problem = ppe.Problem(ppe.model("gaussian", count=50), x, np.exp(-((x - 6) ** 2) / 4))
    default = ppe.model("gaussian", count=50).parameters["center"]
    assert problem.parameters.start[50:100] == pytest.approx(default)
    with pytest.raises(ppe.Error, match="14 value"):
        ppe.estimate(problem)
