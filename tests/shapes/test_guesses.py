"""Fits with no start, and what the user's own statements do to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.models.model_text import read_model
from tests.shapes.simulated import KINDS, simulate

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X = np.linspace(0, 10, 120)
NOISE = np.random.default_rng(0).normal(0, 0.02, 120)


def peak(area, center, sigma):
    return area * stats.norm.pdf(X, center, sigma)


TWO = peak(2, 3, 0.3) + peak(3, 7, 0.5) + NOISE


def fit(text, y, method="linear", x=X, **keywords):
    return ppe.estimate(ppe.Problem(read_model(text), x, y, **keywords), method, seed=1)


def assert_near(result, truth):
    for name, value in truth.items():
        assert abs(result.best[name] - value) < 4 * result.std[name], name


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "voigt-5"])
def test_the_guess_alone_leads_to_the_optimum_in_any_units(kind, seed):
    case = simulate(kind, seed)
    assert case.is_optimum(ppe.estimate(case.problem(), "linear", seed=1, starts=1).residuals)


@pytest.mark.parametrize(
    "stated",
    [
        {"start": {"center": [7.5, 2]}},
        {"start": {"center": [0, 1], "area": 1, "sigma": 0.1}},
        {"start": {"sigma[1]": 0.6}},
        {"fixed": {"sigma[0]": 0.3}},
        {"bounds": {"area": (0, None), "center[1]": (6, 8)}},
        {"prior": {"center": stats.uniform(0, 10), "sigma": stats.loguniform(0.01, 5)}},
    ],
)
def test_what_the_user_states_leaves_the_optimum_in_order(stated):
    assert_near(fit("gaussian(2)", TWO, **stated), {"center[0]": 3, "center[1]": 7, "area[1]": 3})


def test_a_start_overrides_the_guess_of_one_element():
    problem = ppe.Problem(ppe.model("gaussian", count=2), X, TWO, start={"center[1]": 6.9})
    start = dict(zip(problem.names, problem.parameters.start, strict=False))
    assert start["center[1]"] == 6.9
    assert start["center[0]"] == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize(
    "stated",
    [
        {"fixed": {"center[0]": 7}},
        {"bounds": {"center[0]": (6, 8)}},
        {"prior": {"center[0]": stats.norm(7, 0.2)}},
    ],
)
def test_a_component_that_the_user_singles_out_keeps_its_label(stated):
    assert_near(fit("gaussian(2)", TWO, "auto", **stated), {"area[0]": 3, "center[1]": 3})


def test_natural_bounds_and_the_users():
    model, bounds = ppe.model("exponential", count=3), {"tau[1]": (None, 5), "tau[2]": (None, 0)}
    parameters = ppe.Problem(model, X, np.exp(-X) + NOISE, bounds=bounds).parameters
    assert parameters.bounds[:, 3:].T.tolist() == [[0, np.inf], [0, 5], [-np.inf, 0]]
    assert_near(
        fit("exponential", np.exp(X / 5) + NOISE, bounds={"tau": (None, 0)}), {"tau[0]": -5}
    )
    with pytest.raises(ppe.InputError, match="outside its bounds"):
        fit("gaussian", TWO, fixed={"sigma": -1})
    with pytest.raises(ppe.InputError, match=r"has shape \(3,\), but needs \(2,\)"):
        fit("gaussian(2)", TWO, start={"center": [1, 2, 3]})


@pytest.mark.parametrize("method", ["auto", "forward", "linear"])
def test_every_draw_is_in_order(method):
    result = fit("exponential(2)", np.exp(-X) + np.exp(-X / 2.5) + NOISE / 3, method)
    first, second = (result.names.index(f"tau[{i}]") for i in (0, 1))
    assert result.best["tau[0]"] < result.best["tau[1]"]
    assert (result.all_draws[:, first] < result.all_draws[:, second]).all()


def test_a_narrow_and_a_broad_peak_at_one_place_are_not_mixed():
    result = fit("gaussian(2)", peak(2, 5, 0.3) + peak(3, 5, 1.5) + NOISE, "imh")
    assert "order" in result.checks
    assert max(result.std["sigma[0]"], result.std["sigma[1]"]) < 0.05


def test_counts_and_shares():
    rng, doses = np.random.default_rng(1), np.repeat([0, 0.01, 0.1, 0.3, 1, 3, 10, 100], 2)
    counts = rng.poisson(0.1 + peak(40, 4, 0.4))
    result = fit("gaussian + polynomial", counts, "ml", noise=ppe.noise.Poisson())
    assert_near(result, {"area[0]": 40, "center[0]": 4})
    deaths = rng.binomial(30, 1 / (1 + doses**1.5))
    stated = {"noise": ppe.noise.Binomial(30), "fixed": {"bottom": 0, "top": 1}}
    assert_near(fit("dose_response", deaths, "ml", doses, **stated), {"ec50": 1, "hill": -1.5})


def test_an_inhibition_has_its_top_above_its_bottom():
    assert_near(fit("dose_response", 4 / (1 + X) + NOISE), {"top": 4, "bottom": 0, "hill": -1})


def test_a_data_frame_with_masked_rows():
    x = pd.DataFrame({"shift": np.where(X[5] == X, np.nan, X)})
    y = np.ma.masked_where(np.arange(120) % 5 == 0, TWO)
    assert_near(fit("gaussian(2) + polynomial", y, x=x), {"center[0]": 3, "center[1]": 7})


def test_a_narrow_line_in_many_values():
    x = np.linspace(0, 10, 20_000)
    y = x + stats.cauchy.pdf(x, 3, 0.002) / 100 + np.random.default_rng(0).normal(0, 0.1, len(x))
    assert_near(fit("lorentzian + polynomial", y, x=x), {"center[0]": 3, "gamma[0]": 0.002})


def test_derived_quantities_have_their_uncertainty():
    result = fit("gaussian(2)", TWO)
    width, factor = result.derive("fwhm[1]"), np.sqrt(8 * np.log(2))
    assert width.mean == pytest.approx(factor * result.mean["sigma[1]"], rel=1e-4)
    assert width.std == pytest.approx(factor * result.std["sigma[1]"], rel=0.01)


@dataclass(frozen=True)
class Kink:
    """A third party's model that guesses."""

    @property
    def parameters(self):
        return {"slope": None, "place": None}

    def predict(self, x, values):
        return values["slope"] * np.abs(x - values["place"])

    def guess(self, clues):
        return {"place": clues.x[clues.y.argmin()]}


def test_any_model_may_guess():
    problem = ppe.Problem(Kink(), 1e6 + X, np.abs(X - X[40]))
    assert problem.parameters.start.tolist() == [1, 1e6 + X[40]]
    y = np.abs(X - 4) + peak(1, 7, 0.2) + NOISE
    result = ppe.estimate(ppe.Problem(Kink() + ppe.model("gaussian"), X, y), "linear", seed=1)
    assert_near(result, {"place": 4, "center[0]": 7})


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_an_optimum_on_a_natural_bound_in_any_units(unit):
    y = stats.gennorm.pdf(X, 3, 5) + NOISE  # with less in its tails than any Voigt profile
    plain, scaled = fit("voigt", y), fit("voigt", y * unit, x=X * unit)
    assert scaled.best["gamma[0]"] < 1e-9 * unit
    assert scaled.best["sigma[0]"] == pytest.approx(plain.best["sigma[0]"] * unit, rel=1e-6)
    assert scaled.evaluations < 3 * plain.evaluations


def test_a_slope_far_from_the_origin_makes_no_false_rivals():
    case = simulate("voigt-3", 103, apart=(0.55, 1.3), noise=(0.01, 0.04))
    assert case.x.min() > 1e4 * np.ptp(case.x)
    result = ppe.estimate(case.problem(), "linear", seed=1)
    assert case.is_optimum(result.residuals)
    assert result.evaluations < 5000  # stalled descents, taken for rivals, cost ten times that


def test_the_posterior_of_crowded_peaks_is_cheap_to_sample():
    case = simulate("gaussian-3", 3)
    result = ppe.estimate(case.problem(), "imh", seed=1, max_seconds=1e4)
    assert case.is_optimum(result.residuals)
    assert result.evaluations < 30_000


@pytest.mark.parametrize(
    ("name", "curve"), [("gaussian", stats.norm), ("lorentzian", stats.cauchy)]
)
def test_a_narrow_doublet_in_a_long_noisy_spectrum_is_guessed(name, curve):
    x, centres = np.linspace(0, 1000, 50_000), np.array([609.6, 610.2, 649.6])
    y = np.random.default_rng(0).normal(
        0.4 * curve.pdf(x[:, None], centres, 0.15).sum(axis=1), 0.05
    )
    result = ppe.estimate(ppe.Problem(ppe.model(name, count=3), x, y), "linear", starts=1)
    assert [result.best[f"center[{i}]"] for i in range(3)] == pytest.approx(centres, abs=0.02)
