"""Models that fail, hang, jitter or want pandas; their own derivatives; and budgets."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import ppe_framework as ppe
from ppe_framework.noise import Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.linspace(0, 10, 30)
START = [4, 0.3, 0.5]


def decay(t, A, k, c):
    return A * np.exp(-k * t) + c


def one_at_a_time(t, A, k, c):
    return decay(t, float(A), float(k), float(c))


Y = decay(T, 5, 0.5, 1) + np.random.default_rng(0).normal(0, 0.1, 30)


def assert_as_curve_fit(result, model=decay, x=T, y=Y, start=START):
    best, cov = curve_fit(model, x, y, start)
    names, std = result.names[: len(best)], np.sqrt(np.diag(cov))
    assert [result.best[name] for name in names] == pytest.approx(best, abs=1e-3 * std.min())
    assert [result.std[name] for name in names] == pytest.approx(std, rel=1e-3)


def give_up(error):
    raise error


@pytest.mark.parametrize(
    "failure",
    [
        lambda: give_up(RuntimeError("step size too small")),
        lambda: np.ones(7),
        lambda: [][0],
        lambda: None,
    ],
)
def test_a_failure_at_a_point_of_ours_is_zero_density(failure):
    def model(t, A, k, c):
        return decay(t, A, k, c) if 0.25 < k < 0.75 else failure()

    result = ppe.estimate(ppe.Problem(model, T, Y, start=START), "linear", starts=20)
    assert result.checks["model_failures"].value > 0
    assert_as_curve_fit(result)


def test_a_slip_in_a_branch_is_the_users_error():
    def model(t, A, k, c):
        return decay(t, A, k, c) if k < 0.4 else undefined  # noqa: F821

    with pytest.raises(NameError, match="raised this at A="):
        ppe.estimate(ppe.Problem(model, T, Y, start=START))


POSITIVE = dict.fromkeys(("S0", "V", "K"), (0, None))


@pytest.mark.parametrize(
    "limits",
    [
        {"bounds": POSITIVE},
        {"prior": dict.fromkeys(POSITIVE, st.lognorm(1, scale=2))},
        {"start": [9, 1.5, 2]},
    ],
)
def test_an_integrator_is_kept_off_its_bounds(limits):
    def substrate(t, S0, V, K):
        assert min(np.real([S0, V, K])) > 1e-4, "it would never return"
        return solve_ivp(lambda _, S: -V * S / (K + S), (0, 10), [S0], t_eval=t, rtol=1e-7).y[0]

    y = substrate(T, 10, 2, 3) + np.random.default_rng(1).normal(0, 0.03, 30)
    result = ppe.estimate(ppe.Problem(substrate, T, y, **limits), "quadratic")
    assert "model_failures" not in result.checks
    assert abs(result.best["K"] - 3) < 4 * result.std["K"]


@pytest.mark.parametrize("method", ["linear", "auto", "forward"])
@pytest.mark.parametrize("share", [0.03, 1])
def test_a_model_that_draws_random_numbers_is_refused(method, share):
    rng = np.random.default_rng(0)
    problem = ppe.Problem(
        lambda t, A, k, c: decay(t, A, k, c) + rng.normal(0, 0.1 * share, 30), T, Y, start=START
    )
    with pytest.raises(ppe.InputError, match="does not repeat itself"):
        ppe.estimate(problem, method)


def test_a_jitter_far_below_the_noise_does_no_harm():
    rng = np.random.default_rng(0)
    problem = ppe.Problem(
        lambda t, A, k, c: decay(t, A, k, c) + rng.normal(0, 1e-9, 30), T, Y, start=START
    )
    assert_as_curve_fit(ppe.estimate(problem, "linear"))


@pytest.mark.parametrize("method", ["auto", "imh", "smc", "emcee", "pymc"])
@pytest.mark.parametrize("budget", [20, 300])
def test_the_budget_counts_every_call(method, budget):
    calls = []

    def model(t, A, k, c):
        calls.append(k)
        return one_at_a_time(t, A, k, c)

    problem = ppe.Problem(model, T, Y, start=START)
    calls.clear()
    with pytest.raises(ppe.ConvergenceError, match=f"budget of {budget} evaluations") as caught:
        ppe.estimate(problem, method, max_evaluations=budget, seed=1)
    assert len(calls) <= budget
    if budget == 300:
        assert caught.value.result.best["k"] == pytest.approx(curve_fit(decay, T, Y)[0][1], 1e-3)


@pytest.mark.parametrize("method", ["linear", "auto", "forward", "imh"])
def test_max_seconds_ends_any_method(method):
    problem = ppe.Problem(one_at_a_time, T, Y, start=START)
    with pytest.raises(ppe.ConvergenceError, match="budget of 1e-09 seconds"):
        ppe.estimate(problem, method, max_seconds=1e-9)
    with pytest.raises(ppe.InputError, match="max_seconds is 0"):
        ppe.estimate(problem, method, max_seconds=0)


@pytest.mark.parametrize(("method", "after"), [("linear", 60), ("auto", 60), ("forward", 5000)])
def test_ctrl_c_is_no_error_of_ours_and_carries_the_result(method, after):
    calls = iter(range(after))

    def model(t, A, k, c):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return one_at_a_time(t, A, k, c)

    with pytest.raises(KeyboardInterrupt) as caught:
        ppe.estimate(ppe.Problem(model, T, Y, start=START), method, draws=10_000, seed=1)
    assert not isinstance(caught.value, ppe.Error)
    assert caught.value.result.best["k"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("number", [lambda value: value, float], ids=["traced", "by differences"])
def test_a_narrow_line_far_from_zero(number):
    def line(f, A, f0, width):
        return A / (1 + abs((f - number(f0)) / width) ** 2)

    offsets = np.linspace(-5e3, 5e3, 101)
    y = line(offsets, 1, 100, 1e3) + np.random.default_rng(0).normal(0, 0.01, 101)
    best, cov = curve_fit(line, offsets, y, [1, 1, 800])
    result = ppe.estimate(ppe.Problem(line, 5e14 + offsets, y, start=[1, 5e14, 800]), seed=1)
    assert result.best["f0"] - 5e14 == pytest.approx(best[1], abs=0.05 * cov[1, 1] ** 0.5)
    assert result.std["f0"] == pytest.approx(cov[1, 1] ** 0.5, rel=0.03)


def ramp(x, slope, x0, top):
    return top + slope * (x - x0) if x < x0 else top


@pytest.mark.parametrize("model", [ramp, np.vectorize(ramp)])
def test_a_function_of_one_number(model):
    y = np.vectorize(ramp)(T, 1.5, 6.0, 11.0) + np.random.default_rng(5).normal(0, 0.1, 30)
    result = ppe.estimate(ppe.Problem(model, T, y, start=[1, 5, 10]), "linear")
    assert_as_curve_fit(result, np.vectorize(ramp), y=y, start=[1, 5, 10])


def test_math_on_x():
    problem = ppe.Problem(lambda t, A, k, c: A * math.exp(-k * t) + c, T, Y, start=START)
    assert_as_curve_fit(ppe.estimate(problem, "linear"))


DAYS = pd.Series(pd.date_range("2021-03-01", periods=30))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda t, A, k, c: decay((t - t.iloc[0]).dt.days / 3, A, k, c), DAYS),
        (lambda t, A, k, c: decay(3 * t / t.std(), A, k, c), pd.Series(T)),  # n - 1 in pandas
        (lambda t, A, k, c: decay(t.values, A, k, c), pd.Series(T)),
    ],
)
def test_a_series_stays_one_where_that_matters(model, x):
    assert_as_curve_fit(ppe.estimate(ppe.Problem(model, x, Y, start=START), "linear"), model, x)


@pytest.mark.parametrize("x", [DAYS, DAYS.to_numpy(), (DAYS - DAYS[0]).to_numpy(), list(DAYS)])
def test_arithmetic_on_dates_says_so(x):
    with pytest.raises((TypeError, ppe.InputError), match="dates or durations"):
        ppe.Problem(lambda t, a, b: a + b * t, x, Y)


@pytest.mark.parametrize(
    "change",
    [
        {"x": pd.Series(T)[::-1]},
        {"x": {"t": pd.Series(T)[::-1]}},
        {"x": pd.DataFrame({"t": T})[::-1]},
        {"noise": Gaussian(pd.Series(T + 1)[::-1])},
    ],
)
def test_series_in_different_orders_are_refused(change):
    with pytest.raises(ppe.InputError, match=r"indexes of y and .* different orders"):
        ppe.Problem(**{"model": decay, "x": T, "y": pd.Series(Y)} | change)


def slopes(t, A, k, c):
    return np.column_stack([np.exp(-k * t), -A * t * np.exp(-k * t), np.ones_like(t)])


def test_a_jacobian_of_ones_own_saves_calls():
    given, found = (
        ppe.estimate(ppe.Problem(one_at_a_time, T, Y, start=START, jacobian=own), "linear")
        for own in (slopes, None)
    )
    assert_as_curve_fit(given)
    assert given.evaluations < 0.75 * found.evaluations
    held = ppe.Problem(one_at_a_time, T, Y, start=START, fixed={"A": 5}, jacobian=slopes)
    assert_as_curve_fit(ppe.estimate(held, "linear"), lambda t, *p: decay(t, 5, *p), start=[1, 1])


@pytest.mark.parametrize(
    ("jacobian", "message"),
    [
        (lambda *a: slopes(*a) * [1, 1.01, 1], "derivative in k is wrong"),
        (lambda *a: slopes(*a).T, r"shape \(3, 30\), but must have \(30, 3\)"),
    ],
)
def test_a_wrong_jacobian_is_refused(jacobian, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.estimate(ppe.Problem(decay, T, Y, start=START, jacobian=jacobian), "linear")


def test_an_evaluator_of_ones_own():
    batches = []

    class Own:
        parameters, cost = dict.fromkeys(("A", "k", "c")), 30

        def predict(self, x, values):
            return one_at_a_time(x, **values)

        def evaluator(self, response):
            return self

        def values(self, points):
            batches.append(len(points))
            return decay(T, *points.T[..., None])

        def linearise(self, points):
            return self.values(points), np.array([slopes(T, *point).T for point in points])

    assert_as_curve_fit(ppe.estimate(ppe.Problem(Own(), T, Y, start=START), "linear"))
    assert max(batches) > 10


def test_fits_on_threads_leave_the_warnings_filters_alone():
    problem = ppe.Problem(one_at_a_time, T, Y, start=START)
    ppe.estimate(problem, "linear")  # imports add filters of their own
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ppe.estimate(problem, "linear"), range(16)))
    assert warnings.filters == before


def test_a_message_lists_only_some_of_many_parameters():
    problem = ppe.Problem(lambda x, p: p.sum() * x, T, Y, noise=Gaussian(1), start=np.ones(100))
    with pytest.raises(ppe.IdentifiabilityError, match="and 88 more") as caught:
        ppe.estimate(problem, "linear", starts=1)
    assert len(caught.value.parameters) == 100 and len(str(caught.value)) < 700
