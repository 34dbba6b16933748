"""With no start, the search finds what a person would, and reports it as they would write it."""

import numpy as np
import pytest
import scipy.stats as st
from scipy.optimize import curve_fit

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from tests.reference import NIST

pytestmark = pytest.mark.filterwarnings(
    "ignore::ppe_framework.CheckWarning", "ignore::RuntimeWarning"
)


def gauss(x, height, centre, width):
    return height * np.exp(-((x - centre) ** 2) / (2 * width**2))


def lorentz(x, height, centre, width):
    return height / (1 + ((x - centre) / width) ** 2)


def sine(x, A, f, phase, c):
    return A * np.sin(2 * np.pi * f * x + phase) + c


def broken_line(x, x0, y0, first, second):
    pieces = [lambda v: y0 + first * (v - x0), lambda v: y0 + second * (v - x0)]
    return np.piecewise(x, [x < x0], pieces)


def uneven(count, low, high):
    return np.sort(np.random.default_rng(0).uniform(low, high, count))


CASES = {  # the model, x, the truth in its plain form, and the noise
    "calendar years": (lambda t, a, k: a * np.exp(k * t), np.arange(2000.0, 2021), [1e-86, 0.1], 5),
    "a broken line": (broken_line, uneven(25, 3000, 6000), [4400, 12, 1e-3, 6e-3], 0.15),
    "Planck's law": (
        lambda x, T, s: s / x**5 / np.expm1(1.4388e-2 / (x * T)),
        np.linspace(4e-7, 2.5e-6, 50), [3100, 2e-27], 0.2,
    ),
    "two peaks": (
        lambda x, A, m, s, B, n, t, c: gauss(x, A, m, s) + gauss(x, B, n, t) + c,
        np.linspace(1000, 1800, 300), [12, 1350, 8, 50, 1590, 20, 5], 1,
    ),
    "three peaks": (
        lambda x, A, m, s, B, n, t, C, o, u: (
            lorentz(x, A, m, s) + lorentz(x, B, n, t) + lorentz(x, C, o, u)
        ),
        np.linspace(7.1, 7.5, 200), [2, 7.2, 0.01, 5, 7.28, 0.02, 1, 7.41, 0.015], 0.05,
    ),
    "two shapes": (
        lambda x, A, m, s, B, n, g: gauss(x, A, m, s) + lorentz(x, B, n, g),
        np.linspace(0, 100, 200), [10, 70, 4, 20, 30, 3], 0.3,
    ),
    "two decays": (
        lambda t, A, fast, B, slow: A * np.exp(-t / fast) + B * np.exp(-t / slow),
        np.geomspace(1e-10, 1e-7, 30), [600, 1e-9, 300, 2e-8], 10,
    ),
    "a sine": (sine, np.arange(30.0), [3, 0.08, 0.7, 1], 0.3),
    "a sine on few uneven x": (sine, uneven(12, 0, 30), [3, 0.23, -2, 1], 0.2),
    "a long record": (sine, np.arange(3000) / 1e3, [0.5, 317.3, 1, 0], 1),
    "a period": (
        lambda t, A, period, phase: A * np.cos(2 * np.pi * t / period + phase),
        uneven(60, 0, 400), [2, 11.3, 2.5], 0.5,
    ),
}  # fmt: skip


def simulated(name, seed=0):
    model, x, truth, sigma = CASES[name]
    return model, x, np.random.default_rng(seed).normal(model(x, *truth), sigma)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_the_fit_is_that_from_the_truth(name, seed):
    (model, x, y), truth = simulated(name, seed), np.array(CASES[name][2])
    units = np.where(truth == 0, 1, truth)
    best, cov = curve_fit(lambda x, *p: model(x, *(p * units)), x, y, truth / units, maxfev=10**5)
    result = ppe.estimate(ppe.Problem(model, x, y), "linear")
    found = np.array([result.best[name] for name in result.names[:-1]]) / units
    assert (found - best) / np.sqrt(np.diag(cov)) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("name", [name for name in NIST if name != "ENSO"])
def test_nist_with_no_start(name):
    case = NIST[name]
    result = ppe.estimate(ppe.Problem(case.model, case.x, case.y), "linear")
    assert result.best["noise.sigma"] == pytest.approx(case.sigma, rel=1e-6, abs=1e-13)


@pytest.mark.parametrize("seed", range(8))
def test_overlapping_peaks_are_not_taken_for_a_peak_less_a_dip(seed):
    case = NIST["Gauss3"]  # the search's path turns on rounding, so that is varied
    y = case.y * np.random.default_rng(seed).normal(1, 1e-9, len(case.y))
    result = ppe.estimate(ppe.Problem(case.model, case.x, y), "linear")
    assert result.best["noise.sigma"] == pytest.approx(case.sigma, rel=1e-6)


def test_an_angle_near_the_end_of_its_range():
    x, bounds = np.linspace(0, 6, 30), {"A": (0, None), "phase": (0, 2 * np.pi)}
    y = np.random.default_rng(5).normal(2 * np.cos(x + 6), 0.1)
    result = ppe.estimate(
        ppe.Problem(lambda x, A, phase: A * np.cos(x + phase), x, y, bounds=bounds)
    )
    assert abs(result.mean["phase"] - 6) < 4 * result.std["phase"] < 0.1


def test_the_band_is_stated_and_holds_the_users_start():
    assert (
        "f from -0.5 to 0.5"
        in ppe.estimate(ppe.Problem(*simulated("a sine"))).checks["band"].message
    )
    result = ppe.estimate(ppe.Problem(*simulated("a sine"), start=[3, 1.08, 0.7, 1]), seed=1)
    assert result.mean["f"] == pytest.approx(1.08, abs=0.003)
    assert "f from -2.16 to 2.16" in result.checks["band"].message


@pytest.mark.parametrize("known", [{"bounds": {"f": (0, 3)}}, {"prior": {"f": st.uniform(0, 3)}}])
def test_the_smoothest_alias_is_reported_and_the_others_named(known):
    result = ppe.estimate(ppe.Problem(*simulated("a sine"), **known), seed=1)
    assert result.mean["f"] == pytest.approx(0.08, abs=0.003)
    assert "differs between them" in result.checks["aliases"].message
    assert "band" not in result.checks


def test_bounds_above_the_band_are_honoured():
    problem = ppe.Problem(*simulated("a sine"), noise=Gaussian(0.3), bounds={"f": (2, 2.4)})
    assert ppe.estimate(problem, "linear").best["f"] == pytest.approx(2.08, abs=0.003)


def test_a_start_chooses_its_twin():
    model, x, y = simulated("two decays")
    result = ppe.estimate(ppe.Problem(model, x, y, start={"fast": 3e-8}), "linear")
    assert result.best["fast"] > result.best["slow"]
