"""Far out, rounding scrambles a model. No answer may come from there."""

import numpy as np
import pytest

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
T = np.arange(1.0, 8)
RISE = np.array([0.062, 0.212, 0.381, 0.49, 0.628, 0.69, 0.772])


def rise(t, top, tau):
    return top * (1 - np.exp(-t / tau))


def test_a_rise_that_has_hardly_bent_gives_a_lower_limit():
    """By quadrature over tau of Jeffreys' posterior, with `top` integrated out in closed form."""
    tau = np.geomspace(1, 1e6, 4000)[:, None]
    shape, slope = -np.expm1(-T / tau), T / tau * np.exp(-T / tau)
    norm = (shape**2).sum(axis=1)
    top = shape @ RISE / norm
    across = np.sqrt((slope**2).sum(axis=1) - (shape * slope).sum(axis=1) ** 2 / norm)
    mass = np.nan_to_num(top * across) * np.exp(top**2 * norm / (2 * 0.05**2) - RISE @ RISE / 0.005)
    result = ppe.estimate(ppe.Problem(rise, T, RISE, noise=ppe.noise.Gaussian(0.05)), seed=1)
    for end, share in zip(result.interval()["tau"], (0.025, 0.975), strict=True):
        below = mass[tau[:, 0] < end].sum() / mass.sum()
        assert below == pytest.approx(share, abs=4 * np.sqrt(0.025 / 1000))
    assert not result.checks["open_end"].passed
    assert "lower limit" in result.checks["open_end"].message


@pytest.mark.parametrize("noise", [None, ppe.noise.Gaussian(0.05)])
@pytest.mark.parametrize(
    "model",
    [
        rise,
        lambda t, top, k: top * (1 - np.exp(-k * t)),
        lambda t, a, b: a * np.log(1 + t / b),
        lambda t, a, b: a * (np.sqrt(1 + t / b) - 1),
    ],
)
def test_nearly_straight_data_never_run_off_into_rounding(model, noise):
    for seed in range(5):
        y = np.random.default_rng(seed).normal(rise(T, 2, 15), 0.05)
        result = ppe.estimate(ppe.Problem(model, T, y, noise=noise), seed=1)
        for name in result.names[:2]:
            assert 1e-5 < result.interval()[name][0] < result.interval()[name][1] < 1e5
            assert abs(result.best[name]) < 1e10
