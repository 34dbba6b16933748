"""The sets that a batch refuses on its own judgement, and its agreement with single fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.data.units import TableUnits
from ppe_framework.estimation.many.screening import CLIPPED, CONSTANT

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
X = np.linspace(0, 10, 30)


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def rise(x, a, k):
    return a * (1 - np.exp(-k * x))


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def peak(x, a, centre, width, c):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2) + c


def test_a_curve_capped_at_its_own_plateau_has_an_answer_and_a_doubt():
    y = np.minimum(rise(X, 100, 1) + 2 * noise(200, 30), 100)
    fits = ppe.estimate_many(rise, X, y, "linear", start=[50, 1])
    assert fits.ok.mean() > 0.98
    assert np.mean(["saturation" in text for text in fits.doubts]) > 0.95
    assert fits.best["k"][0] == pytest.approx(fits[0].best["k"], rel=1e-3)


@pytest.mark.parametrize("step", [0.1, 1])
def test_a_rounded_plateau_has_an_answer_and_no_such_doubt(step):
    y = step * np.round(rise(X, 100, 2) + 0.15 * noise(100, 30))
    fits = ppe.estimate_many(rise, X, y, "linear", start=[5, 1])
    assert fits.ok.all()
    assert not any("saturation" in text for text in fits.doubts)


def test_a_plateau_that_is_recorded_as_exactly_100_has_an_answer():
    mean = rise(X, 100, 1.5)
    y = np.where(mean > 99.5, 100, np.minimum(mean + 0.1 * (100 - mean) * noise(100, 30), 100))
    assert ppe.estimate_many(rise, X, y, "linear", start=[50, 1]).ok.mean() > 0.9


def test_zeros_beside_a_peak_are_not_saturation_even_if_its_shape_is_wrong():
    y = np.random.default_rng(1).poisson(peak(X, 600, 5, 0.7, 0.05), (50, 30))
    lorentzian = ppe.formula("a/(1 + ((x - centre)/width)**2) + c")
    start = {"a": 500, "centre": 5, "width": 1, "c": 0}
    fits = ppe.estimate_many(lorentzian, X, y, "linear", start=start, starts=1)
    assert fits.ok.all()
    assert not any("saturation" in text for text in fits.doubts)


def test_low_counts_are_not_saturated():
    y = np.random.default_rng(1).poisson(3 * np.exp(-0.25 * X), (1000, 30))
    model = ppe.formula("a*exp(-k*x)")
    fits = ppe.estimate_many(model, X, y, "ml", noise="poisson", start=[3, 0.3])
    assert CLIPPED not in fits.status


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("limit", [30, 70])
def test_a_peak_or_dip_that_is_cut_off_is_saturated_even_in_a_few_values(sign, limit):
    x = np.linspace(0, 10, 101)
    y = sign * np.minimum(peak(x, 100, 5, 0.25, 0) + noise(50, 101), limit)
    fits = ppe.estimate_many(peak, x, y, "linear", start=[sign * 50, 5, 0.3, 0])
    assert set(fits.status) == {CLIPPED}


@pytest.mark.parametrize("limit", [30, 60, 120, 160])
def test_counts_are_saturated_at_any_height_of_their_peak(limit):
    x = np.linspace(0, 5, 50)
    y = np.random.default_rng(1).poisson(peak(x, 200, 2.5, 0.5, 20), (100, 50)).clip(0, limit)
    fits = ppe.estimate_many(peak, x, y, "linear", noise="poisson", start=[150, 2.4, 0.6, 10])
    assert (fits.status == CLIPPED).mean() > 0.9


def test_a_spot_that_fills_its_brightest_pixels_is_saturated():
    def spot(x, a, x0, y0, width, c):
        return a * np.exp(-((x[0] - x0) ** 2 + (x[1] - y0) ** 2) / (2 * width**2)) + c

    grid = tuple(np.meshgrid(np.arange(11.0), np.arange(11.0)))
    heights = np.repeat([150, 1200], 20)[:, None, None]
    counts = np.random.default_rng(1).poisson(spot(grid, heights, 5.2, 4.9, 1, 5))
    image = counts.clip(0, 255).astype(np.uint8)
    fits = ppe.estimate_many(spot, grid, image, "ml", noise="poisson", start=[200, 5, 5, 1, 4])
    assert list(fits.status) == ["ok"] * 20 + [CLIPPED] * 20


def test_a_plain_signal_with_one_spare_value_has_an_answer():
    x = np.array([0, 1.3, 2.6, 4])
    y = decay(x, 10, 1, 2) + 0.2 * noise(40, 4)
    assert ppe.estimate_many(decay, x, y, "linear", start=[5, 1, 0]).ok.all()


def test_priors_give_an_answer_for_no_counts_but_not_for_a_full_detector():
    y, shape = np.repeat([[0], [4095]], 30, axis=1), np.exp(-X / 3)
    prior = {"a": stats.gamma(3), "k": stats.norm(1 / 3, 1e-4)}
    model = ppe.formula("a*exp(-k*x)")
    fits = ppe.estimate_many(model, X, y, noise="poisson", prior=prior, seed=1)
    assert list(fits.status) == ["ok", CONSTANT]
    assert fits.mean["a"][0] == pytest.approx(3 / (1 + shape.sum()), rel=0.06)


def test_priors_give_an_answer_for_nothing_but_successes():
    model, prior = ppe.formula("1/(1 + exp(m - x))"), {"m": stats.norm(0, 3)}
    y = np.full((1, 30), 5)
    fits = ppe.estimate_many(model, X, y, noise=ppe.noise.Binomial(5), prior=prior, seed=1)
    m = np.linspace(-20, 5, 2001)
    density = prior["m"].pdf(m) / (1 + np.exp(m - X[:, None])).prod(axis=0) ** 5
    assert fits.mean["m"][0] == pytest.approx(np.average(m, weights=density), abs=0.12)


def test_each_result_has_the_batchs_sign_of_a_width():
    y = peak(X, 10, np.linspace(2, 8, 10)[:, None], 0.6, 0) + 0.2 * noise(10, 30)
    fits = ppe.estimate_many(peak, X, y, "linear", start=[1, 5, 3, 0])
    assert fits.best["width"] == pytest.approx(0.6, abs=0.05)
    assert [fits[i].best["width"] for i in range(10)] == pytest.approx(fits.best["width"], 1e-3)
    alone = [ppe.estimate(fits.problem(i), "linear").best["width"] for i in range(10)]
    assert alone == pytest.approx(fits.best["width"], 1e-3)


def test_a_frequency_keeps_the_sign_of_its_start_and_each_result_the_batchs_phase():
    def ringing(x, a, f, phase, tau):
        return a * np.sin(2 * np.pi * f * x + phase) * np.exp(-x / tau)

    x, f = np.linspace(0, 10, 100), np.linspace(0.3, 3, 12)
    y = ringing(x, 2, f[:, None], np.linspace(-3, 3, 12)[:, None], 5) + 0.1 * noise(12, 100)
    fits = ppe.estimate_many(ringing, x, y, "linear", start=[1, 1, 0, 3])
    assert fits.best["f"] == pytest.approx(f, abs=0.02)
    for i in range(0, 12, 2):
        assert fits[i].best == pytest.approx({k: v[i] for k, v in fits.best.items()}, abs=1e-3)


@pytest.mark.parametrize("is_table", [False, True])
def test_a_long_tables_names_and_units_reach_the_plots(is_table):
    table = pd.DataFrame({"time": np.tile(X, 2), "well": np.repeat(["a", "b"], 30), "spare": 1.0})
    table["signal"] = rise(table.time, 10, 1) + 0.1 * noise(60)
    table.attrs["units"] = TableUnits(["s", None, "K", "V"], dict(table.items()))
    model, x = (ppe.formula("a*(1 - exp(-k*time))"), table) if is_table else (rise, table.time)
    for units, label in (({}, "signal (V)"), ({"signal": "mV"}, "signal (mV)")):
        fits = ppe.estimate_many(model, x, table.signal, "linear", by=table.well, units=units)
        figure = fits.plot_fits()
        assert (figure.get_supxlabel(), figure.get_supylabel()) == ("time (s)", label)
