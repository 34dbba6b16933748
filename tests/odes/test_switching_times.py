"""Inputs that switch on and off, against the closed form for a state that decays."""

import bisect
import math

import numpy as np
import pytest
from scipy import integrate, interpolate, special

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

K, DAYS = 0.05, 24.0 * np.arange(14)


def infused(t, starts, width, k=K, rate=100):
    since = np.asarray(t, float)[:, None] - np.asarray(starts)
    return (rate / k * (np.exp(-k * (since - width).clip(0)) - np.exp(-k * since.clip(0)))).sum(1)


def fed(feed):
    return lambda t, u, k: [feed(t) - k * u[0]]


def in_a_loop(t, u, k):
    rates = np.zeros(1)
    for day in DAYS:
        if day <= t < day + 0.5:
            rates[0] = 100
    rates[0] -= k * float(u[0])
    return rates


def counted_down(t):
    while t >= 24:
        t -= 24
    return 100 * (t < 0.5)


DAILY = {
    "where": {"A": "where(t % 24 < 0.5, 100, 0) - k*A"},
    "floor": {"A": "100*(t - 24*floor(t/24) < 0.5) - k*A"},
    "abs": {"A": "100*heaviside(0.25 - abs(mod(t, 24) - 0.25), 0) - k*A"},
    "cosine": {"A": "100*(cos(pi*(t - 0.25)/12) > cos(pi/48)) - k*A"},
    "and a state": {"A": "where(A < 1e4 and t % 24 < 0.5, 100, 0) - k*A"},
    "numpy": fed(lambda t: np.where(t % 24 < 0.5, 100, 0)),
    "array": fed(lambda t: 100 * np.sum((t >= DAYS) & (t < DAYS + 0.5))),
    "select": fed(lambda t: np.select([t % 24 < 0.5], [100.0], 0)),
    "if": fed(lambda t: 100 if t % 24 < 0.5 else 0),
    "index": fed(lambda t: 100 * (t - DAYS[int(t // 24)] < 0.5)),
    "math.floor": fed(lambda t: 100 * (t - 24 * math.floor(t / 24) < 0.5)),
    "bisect": fed(lambda t: 100 * (t - DAYS[bisect.bisect(DAYS, t) - 1] < 0.5)),
    "searchsorted": fed(lambda t: 100 * (t - DAYS[np.searchsorted(DAYS, t, "right") - 1] < 0.5)),
    "while": fed(counted_down),
    "loop": in_a_loop,
    "divmod": fed(lambda t: 100 * (divmod(float(t), 24)[1] < 0.5)),
    "hidden": fed(lambda t: 100 * (abs(math.remainder(t - 0.25, 24)) < 0.25)),
    "math.fmod": fed(lambda t: 100 * (math.fmod(t, 24) < 0.5)),
}


@pytest.mark.parametrize("way", DAILY)
def test_daily_infusions_whichever_times_are_asked_for(way):
    model = ppe.ode(DAILY[way], [0])
    for t in ([95, 215, 311], [311], [0.25, 24.5, 48, 48.3]):
        assert model(t, k=K) == pytest.approx(infused(t, DAYS, 0.5), rel=1e-7)


@pytest.mark.parametrize(
    "rhs",
    [
        {"A": "where(abs(t - at) < 0.25, 100, 0) - k*A"},
        {"A": "100*((t - at)^2 < 0.0625) - k*A"},
        {"A": "50*(sign(t - at + 0.25) - sign(t - at - 0.25)) - k*A"},
        lambda t, u, at, k: [(100 if at - 0.25 < t < at + 0.25 else 0) - k * u[0]],
        lambda t, u, at, k: [100 * (abs(t - math.exp(math.log(at))) < 0.25) - k * u[0]],
        lambda t, u, at, k: [100 * (abs(t - math.hypot(at, 0)) < 0.25) - k * u[0]],
        lambda t, u, at, k: [
            (100 if u[0] < 0.5 or u[0] >= 0.5 else 0) * (abs(t - at) < 0.25) - k * u[0]
        ],
    ],
)
def test_a_pulse_at_a_parameter_is_fitted_as_its_closed_form_is(rhs):
    def closed(t, at, k):
        return infused(t, [at - 0.25], 0.5, k)

    model, t = ppe.ode(rhs, [0]), np.linspace(505, 600, 12)
    assert model(t, at=500.25, k=K) == pytest.approx(closed(t, 500.25, K), rel=1e-7)
    y = np.random.default_rng(1).normal(closed(t, 500.25, K), 0.1)
    found, expected = (
        ppe.estimate(ppe.Problem(one, t, y, start={"at": 497, "k": 0.04}), "linear", starts=1)
        for one in (model, closed)
    )
    for name, std in expected.std.items():
        assert found.best[name] == pytest.approx(expected.best[name], abs=0.01 * std)
        assert found.std[name] == pytest.approx(std, rel=1e-3)


def test_a_condition_that_only_just_holds():
    model = ppe.ode({"A": "100*(t*t - 1000.5*t + 250250 < 0) - k*A"}, [0])
    assert model([523], k=K) == pytest.approx(infused([523], [500], 0.5), rel=1e-7)


def test_a_function_that_numba_compiled():
    @pytest.importorskip("numba").njit
    def rhs(t, u, k):
        return np.array([(100.0 if 500 < t < 500.01 else 0.0) - k * u[0]])

    assert ppe.ode(rhs, [0])([520], k=K) == pytest.approx(infused([520], [500], 0.01), rel=1e-7)


def test_a_switch_behind_a_branch_on_a_state():
    def rhs(t, u, k):
        return [(100 if u[1] > 400 and 500 < t < 500.01 else 0) - k * u[0], 1]

    found = ppe.ode(rhs, [0, 0], observe=0)([520], k=K)
    assert found == pytest.approx(infused([520], [500], 0.01), rel=1e-7)


@pytest.mark.parametrize(
    "feed",
    [
        lambda t: np.exp(-(((t - 500) / 0.02) ** 2)),
        lambda t: math.exp(-(((t - 500) / 0.01) ** 2)),
        lambda t: math.erfc(((t - 500) / 0.02) ** 2),
        lambda t: np.tanh((t - 499.95) / 0.01) - np.tanh((t - 500.05) / 0.01),
        lambda t: special.expit((t - 499.95) / 0.003) * special.expit((500.05 - t) / 0.003),
        lambda t: np.maximum(0, 1 - abs(t - 500) / 0.1),
        lambda t: max(0, 1 - abs(t - 500) / 0.1),
        lambda t: np.interp(t, [0, 499.9, 500, 500.1, 600], [0, 0, 1, 0, 0]),
        lambda t: np.interp(t, np.arange(6001) / 10, np.arange(6001) == 5000),
        interpolate.interp1d([0, 499.5, 500, 500.5, 600], [0, 0, 1, 0, 0]),
    ],
)
def test_a_brief_pulse_without_a_jump(feed):
    expected = integrate.quad(
        lambda s: feed(s) * np.exp(K * (s - 523)),
        499,
        501,
        points=[499.5, 499.9, 500, 500.1, 500.5],
    )[0]
    assert ppe.ode(fed(feed), [0])([523], k=K) == pytest.approx([expected], rel=1e-6)


@pytest.mark.parametrize(
    ("feed", "area"),
    [
        ("max(0, 1 - abs(t - at)/0.01)", 0.01),
        ("exp(-abs(t - at)/0.01)", 0.02),
        ("1/(1 + ((t - at)/0.001)^4)", 0.001 * np.pi / 2**0.5),
    ],
)
def test_a_brief_pulse_without_a_jump_at_a_parameter(feed, area):
    assert ppe.ode({"A": feed}, [0])([523], at=411.1) == pytest.approx([area], rel=1e-6)


def test_random_trains_of_pulses_forwards_and_backwards():
    model = ppe.ode({"A": "where((t - lag) % period < width, 100, 0) - k*A"}, [0])
    rng = np.random.default_rng(0)
    for period, share, lag in rng.uniform([5, -4, 0], [40, -0.5, 4], (10, 3)):
        t, width = rng.uniform(-60, 200, 3), period * 10**share
        starts = lag + period * np.arange(-15, 45)
        expected = infused(t, starts, width) - infused([0], starts, width) * np.exp(-K * t)
        found = model(t, lag=lag, period=period, width=width, k=K)
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_each_draw_has_its_own_switching_times():
    model = ppe.ode({"A": "where((t - lag) % 24 < 0.5, 100, 0) - k*A"}, [0])
    t = np.linspace(6, 70, 15)
    y = np.random.default_rng(1).normal(infused(t, DAYS + 3, 0.5), 0.5)
    result = ppe.estimate(ppe.Problem(model, t, y, start={"lag": 2.5, "k": 0.04}), "linear", seed=1)
    expected = result.derive(lambda lag, k: infused([90], DAYS + lag, 0.5, k)[0])
    found = result.predict(90.0)
    assert found.mean == pytest.approx(expected.mean, abs=0.1 * expected.std)
    assert found.std == pytest.approx(expected.std, rel=0.1)


def test_brief_pulses_in_code_that_hides_the_time_are_refused():
    with pytest.raises(ppe.InputError, match="too brief to be found"):
        ppe.ode(fed(lambda t: 100 * (abs(math.remainder(t + 1, 2.3)) < 0.005)), [0])([311], k=K)


def test_endless_switching_is_refused():
    with pytest.raises(ppe.InputError, match="switches over"):
        ppe.ode({"A": "t % 1e-9 < 1e-10"}, [0])([1])


def test_a_right_hand_side_may_solve_an_ode_of_its_own():
    def rhs(t, u, k):
        rate = integrate.odeint(lambda v, s: -k * v, 1, [0, 1], rtol=1e-12, atol=1e-14)[1, 0]
        return [-rate * u[0]]

    t = np.array([0.5, 1, 2])
    assert ppe.ode(rhs, [1])(t, k=0.5) == pytest.approx(np.exp(-np.exp(-0.5) * t), rel=1e-7)
