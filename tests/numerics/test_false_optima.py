"""Places where a descent stops that are no optima."""

import numpy as np
import pytest

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("seed", [0, 2, 10])
def test_rounding_in_a_huge_phase_does_not_fit_noise(seed):
    def sine(x, A, f, phase, c):
        return A * np.sin(2 * np.pi * f * x + phase) + c

    x, y = np.linspace(0, 10, 14), np.random.default_rng(seed).normal(size=14)
    result = ppe.estimate(ppe.Problem(sine, x, y), "linear")
    assert abs(result.best["phase"]) < 10
    assert "exact_fit" not in result.checks


def test_a_width_keeps_its_sign_where_empty_tails_hold_the_background_at_zero():
    def peak(x, A, mu, s, b):
        return A * np.exp(-((x - mu) ** 2) / (2 * s**2)) + b

    events = np.random.default_rng(3).normal(20, 2, 400)
    y, edges = np.histogram(events, 40, (0, 40))
    problem = ppe.Problem(peak, edges[1:] - 0.5, y, noise=ppe.noise.Poisson(), start=[50, 19, 3, 1])
    result = ppe.estimate(problem, seed=1)
    assert "modes" not in result.checks
    assert result.mean["s"] == pytest.approx(events.std(), abs=result.std["s"])
    assert result.std["s"] == pytest.approx(2 / np.sqrt(800), rel=0.2)


def test_a_second_decay_that_is_not_there_with_modes_on_both_sides_of_zero():
    x = np.linspace(0, 10, 40)
    y = np.random.default_rng([42, 4150]).normal(40 * np.exp(-0.5 * x))
    problem = ppe.Problem(lambda x, A, k, B, m: A * np.exp(-k * x) + B * np.exp(-m * x), x, y)
    result = ppe.estimate(problem, seed=42)
    assert result.derive("A + B").median == pytest.approx(40, abs=3)


def test_a_peak_less_a_dip_does_not_pass_for_two_peaks_though_it_looks_clear():
    rng, x = np.random.default_rng(200), np.linspace(0, 10, 100)
    curve = 2.2937 * np.exp(-(((x - 4) / 0.6711) ** 2)) + 2.3278 * np.exp(
        -(((x - 4.8359) / 0.8294) ** 2)
    )
    y = rng.normal(curve + 1, 0.04858)
    model = ppe.formula("a*exp(-((x - m)/s)**2) + b*exp(-((x - n)/r)**2) + c")
    best = ppe.estimate(ppe.Problem(model, x, y), "linear").best
    assert sorted([best["m"], best["n"]]) == pytest.approx([4, 4.84], abs=0.2)
