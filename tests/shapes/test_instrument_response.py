"""Lifetimes through a response, on photons that are timed and counted one by one."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

EDGES = 0.05 * np.arange(161)
T = EDGES[:-1]


def counted(rng, taus, count, shift=0.0, width=0.1):
    """The response, from far more photons, and the decay on a background."""
    delays = np.concatenate([rng.exponential(tau, rng.poisson(count)) for tau in taus])
    photons = rng.normal(1.01 + shift, width, len(delays)) + delays
    response = np.diff(stats.norm.cdf(EDGES, 1.01, width))
    return response, np.histogram(photons, EDGES)[0] + rng.poisson(2, len(T))


def fit(response, counts, **options):
    model = ppe.model("exponential", response=response, **options) + "background"
    return ppe.estimate(ppe.Problem(model, T, counts, noise="poisson"), "linear", seed=1)


@pytest.mark.parametrize(("tau", "width"), [(0.5, 0.1), (0.5, 0.04), (0.05, 0.1)])
def test_a_lifetime_has_no_bias(tau, width):
    rng = np.random.default_rng(0)
    results = [fit(*counted(rng, [tau], 20_000, width=width)) for _ in range(12)]
    scores = [(one.best["tau[0]"] - tau) / one.std["tau[0]"] for one in results]
    assert abs(np.mean(scores)) < 3 / np.sqrt(len(scores))


@pytest.mark.parametrize("tau", [0.02, 0.5, 1e3, 1e14])
@pytest.mark.parametrize("shift", [0, 0.033, -0.21])
def test_the_curve_is_that_of_a_gaussian_response_at_any_x(tau, shift):
    x = np.random.default_rng(0).uniform(-1, 9, 200)
    response = {"response": stats.norm.pdf(T, 1, 0.15), "times": T}
    expected = stats.norm.cdf(x, 1 + shift, 0.15)
    if tau < 1e14:
        expected = tau * stats.exponnorm.pdf(x, tau / 0.15, 1 + shift, 0.15)
    values = {"amplitude": 1, "tau": tau, "shift": shift}
    for stated in (shift, None):
        found = ppe.model("exponential", shift=stated, **response).predict(x, values)
        assert found == pytest.approx(expected, abs=3e-3 * expected.max())


@pytest.mark.parametrize("shift", [0.04, -0.04])
def test_the_failed_check_names_a_shift(shift):
    check = fit(*counted(np.random.default_rng(1), [0.5], 50_000, shift)).checks["goodness_of_fit"]
    assert not check.passed
    assert "shift=None" in check.message


@pytest.mark.parametrize("shift", [0.06, -0.13, 0.7])
def test_a_shift_can_be_estimated(shift):
    data = counted(np.random.default_rng(1), [0.4, 1.9], 100_000, shift)
    result = fit(*data, count=2, shift=None)
    for name, truth in {"tau[0]": 0.4, "tau[1]": 1.9, "shift": shift}.items():
        assert result.mean[name] == pytest.approx(truth, abs=3.5 * result.std[name])
    assert result.checks["goodness_of_fit"].passed


@pytest.mark.parametrize("shift", [0.1, -0.13])
def test_a_lifetime_that_is_spent_on_a_shift_does_not_run_away(shift):
    result = fit(*counted(np.random.default_rng(1), [0.4, 1.9], 100_000, shift), count=2)
    assert "shift=None" in result.checks["goodness_of_fit"].message


def test_a_shift_needs_a_response():
    with pytest.raises(ppe.InputError, match="needs response"):
        ppe.model("exponential", shift=None)


def test_a_saved_result_keeps_its_curve(tmp_path):
    old = ppe.load(Path(__file__).parents[1] / "data/saved/format-3-response.nc")
    t = 0.1 * np.arange(48)
    response = stats.norm.pdf(t, 1, 0.15)
    decay = 904.4534113495242 * np.exp(-t / 0.8023275134809245)
    expected = 3.366657549913265 + np.convolve(response / response.sum(), decay)[:48]
    old.save(tmp_path / "again.nc")
    for one in (old, ppe.load(tmp_path / "again.nc")):
        assert one.problem.datasets[0].model.predict(t, values_of(one)) == pytest.approx(expected)

    new = fit(*counted(np.random.default_rng(1), [0.5], 5000), shift=None)
    new.save(tmp_path / "new.nc")
    assert ppe.load(tmp_path / "new.nc").predict(T).mean == pytest.approx(new.predict(T).mean)


def values_of(result):
    return {name.removesuffix("[0]"): value for name, value in result.best.items()}
