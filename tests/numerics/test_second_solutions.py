"""Twins, aliases and second solutions: which is reported, and when the user must be told."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
T = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}


def noisy(curve, sigma, seed=1):
    return np.random.default_rng(seed).normal(curve, sigma)


def oral(t, ka, ke, V):
    return 100 * ka / (V * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))


def intermediate(t, A0, k1, k2):
    return A0 * k1 / (k2 - k1) * (np.exp(-k1 * t) - np.exp(-k2 * t))


def by_clearance(t, ka, CL, V):
    return oral(t, ka, CL / V, V)


def test_a_map_that_changes_the_mass_makes_a_rival():
    """The map V' = V ke / ka shrinks volumes tenfold, so the modes' masses are as 10 to 1."""
    prior = {"ka": stats.uniform(0, 5), "ke": stats.uniform(0, 5), "V": stats.uniform(0, 50)}
    y, noise = noisy(oral(T, 1, 0.1, 10), 0.1), ppe.noise.Gaussian(0.1)
    result = ppe.estimate(ppe.Problem(oral, T, y, noise=noise, prior=prior), seed=1)
    ka, ke, volume = result.samples.T
    ratio = np.mean((ke / ka)[volume > 5])
    assert np.mean(volume > 5) == pytest.approx(1 / (1 + ratio), abs=4 * np.sqrt(0.083 / 2000))


@pytest.mark.parametrize("method", ["auto", "linear"])
@pytest.mark.parametrize(
    ("model", "truth", "second"),
    [
        (intermediate, (10, 1, 0.1), (100, 0.1, 1)),
        (oral, (1, 0.1, 10), (0.1, 1, 1)),
        (by_clearance, (1, 1, 10), (0.1, 1, 1)),
    ],
)
def test_a_second_solution_fails_a_check_unless_a_start_chooses(model, truth, second, method):
    y = noisy(model(T, *truth), 0.02)
    result = ppe.estimate(ppe.Problem(model, T, y), method, seed=1)
    assert "twins" in failed(result)
    names = result.names[:3]
    told = [float(result.checks["twins"].message.split(f"{n}=")[1][:5].strip(",.")) for n in names]
    both = sorted([[result.best[name] for name in names], told], key=lambda one: one[1] / one[2])
    expected = sorted([truth, second], key=lambda one: one[1] / one[2])
    np.testing.assert_allclose(both, expected, rtol=0.05)
    for start in (truth, second):
        chosen = ppe.estimate(ppe.Problem(model, T, y, start=start), method, seed=1)
        assert "twins" not in failed(chosen)
        np.testing.assert_allclose([chosen.best[name] for name in names], start, rtol=0.05)


def test_an_ode_has_the_same_second_solution():
    model = ppe.ode({"A": "-k1*A", "B": "k1*A - k2*B"}, {"A": "A0", "B": 0}, observe="B")
    y = noisy(intermediate(T, 10, 1, 0.1), 0.02)
    assert "twins" in failed(ppe.estimate(ppe.Problem(model, T, y), "linear"))


@pytest.mark.parametrize(
    ("model", "name", "bounds", "truth"),
    [
        (lambda x, a, f, p: a * np.sin(2 * np.pi * f * x + p), "f", (0.1, 0.9), 0.3),
        (lambda x, a, T, p: a * np.sin(2 * np.pi * x / T + p), "T", (1.1, 10), 1 / 0.3),
    ],
)
def test_an_alias_inside_the_bounds_fails_a_check(model, name, bounds, truth):
    x = np.arange(40.0)
    y = noisy(2 * np.sin(2 * np.pi * 0.3 * x + 0.4), 0.1)
    result = ppe.estimate(ppe.Problem(model, x, y, bounds={name: bounds}), seed=1)
    assert failed(result) == {"aliases"}
    assert result.best[name] == pytest.approx(truth, rel=0.01)
    started = ppe.Problem(model, x, y, bounds={name: bounds}, start={name: truth})
    assert not failed(ppe.estimate(started, seed=1))


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (lambda t, a, k, b, q: a * np.exp(-k * t) + b * np.exp(-q * t), (5, 2, 3, 0.2)),
        (
            lambda t, a, f, k, q: a * (f * np.exp(-k * t) + (1 - f) * np.exp(-q * t)),
            (8, 0.6, 2, 0.2),
        ),
        (lambda t, a, c, w: a * np.exp(-(((t - c) / w) ** 2)), (5, 4, 3)),
        (lambda t, a, p: a * np.sin(t + np.pi / 180 * p), (5, 40)),
    ],
)
def test_signs_periods_and_swaps_fail_nothing(model, truth):
    problem = ppe.Problem(model, T, noisy(model(T, *truth), 0.02))
    assert not failed(ppe.estimate(problem, seed=1)) & {"twins", "aliases"}


@pytest.mark.parametrize("slope", [2, 1e-2, 1e-3, 300, 1e5])
@pytest.mark.parametrize("method", ["auto", "linear"])
def test_a_squared_parameter_is_positive(slope, method):
    x = np.linspace(0, 10, 20)
    for seed in range(3):
        problem = ppe.Problem(lambda x, a: a**2 * x, x, noisy(slope * x, 0.5 * slope, seed))
        assert ppe.estimate(problem, method, seed=1).median["a"] > 0


@pytest.mark.parametrize("fixed", [{"frequency": 0.3}, {"frequency": 0.3, "noise.sigma": 0.3}])
def test_a_faint_sine_has_a_phase_within_one_turn(fixed):
    x = np.linspace(0, 10, 60)
    y = noisy(0.2 * np.sin(2 * np.pi * 0.3 * x + 0.5), 0.3)
    interval = ppe.estimate(ppe.Problem(ppe.model("sine"), x, y, fixed=fixed), seed=1).interval()
    assert np.ptp(interval["phase"]) < 2 * np.pi and np.abs(interval["phase"]).max() < 2 * np.pi
    assert 0 <= interval["amplitude"][0] < interval["amplitude"][1] < 0.3


def test_a_faint_sine_written_by_hand_has_too():
    x = np.linspace(0, 10, 60)
    problem = ppe.Problem(lambda x, a, p: a * np.cos(2 * x - p), x, noisy(0.1 * np.cos(2 * x), 0.3))
    interval = ppe.estimate(problem, seed=1).interval()
    assert np.ptp(interval["p"]) < 2 * np.pi and np.abs(interval["a"]).max() < 0.3


@pytest.mark.parametrize("model", [lambda x, g, b: g * b * x, lambda x, g, b: (b + g) * x])
def test_the_best_of_an_unseen_factor_is_the_middle_of_its_rectangle(model):
    x = np.linspace(0, 10, 20)
    problem = ppe.Problem(model, x, noisy(2 * x, 0.1), prior={"g": stats.uniform(0.9, 0.2)})
    result = ppe.estimate(problem, seed=1)
    assert result.best["g"] == pytest.approx(1)
    assert all(low < result.best[name] < high for name, (low, high) in result.interval().items())


@pytest.mark.parametrize("first", [0, 103])
@pytest.mark.parametrize(
    ("formula", "start", "truth"),
    [("a*sin(2*pi*w*x + p)", 1.11, 1.013), ("a*cos(2*pi*x/w + p) + c", 1 / 1.11, 1 / 1.013)],
)
def test_a_start_one_cycle_off_between_two_nights(formula, start, truth, first):
    x = first + np.append(np.linspace(0, 0.3, 15), np.linspace(10, 10.3, 15))
    for seed in range(6):
        y = noisy(np.sin(2 * np.pi * 1.013 * x + 0.3), 0.01, seed)
        problem = ppe.Problem(ppe.formula(formula), x, y, start={"a": 1, "w": start, "p": 0.2})
        result = ppe.estimate(problem, "linear")
        best = ppe.estimate(
            ppe.Problem(ppe.formula(formula), x, y, start={"w": truth}), "linear", starts=1
        )
        assert result.log_likelihood > best.log_likelihood - 1e-3
