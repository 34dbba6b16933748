import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from hypothesis import given, settings
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Independent
from tests import cases, reference
from tests.cases import X, line
from tests.results.kinds import KINDS, Y, fit, fitted, four

pytestmark = pytest.mark.filterwarnings("error")
Z95 = st.norm.ppf(0.975)


@pytest.mark.parametrize("method", ["auto", "linear", "quadratic"])
def test_line_and_a_new_reading(method):
    result = fit(cases.exact_line(), method)
    for noise, u in ((False, 0.15811), (True, 0.52440), (1.0, 1.01242)):
        found = result.predict(4.5, noise=noise)
        assert four(found) == pytest.approx([10, u, 10 - Z95 * u, 10 + Z95 * u], abs=2e-5)
        assert isinstance(found.mean, float)


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_gum_thermometer(method):
    case = reference.metrology("gum-h3-thermometer")
    data, right = case["data"], case["recomputed"]
    result = fit(
        ppe.Problem(lambda t, a, b: a + b * (t - 20), data["t"], data["correction"]), method
    )
    found = result.predict(30, level=0.9)
    assert (found.mean, found.std) == pytest.approx(
        [right["correction_30"], right["u_correction_30"]]
    )
    assert found.high - found.mean == pytest.approx(st.t.ppf(0.95, 9) * right["u_correction_30"])
    reading = result.predict(30, noise=True)
    assert reading.std == pytest.approx(right["u_single_reading_30"])
    assert reading.high - reading.mean == pytest.approx(st.t.ppf(0.975, 9) * reading.std)


@pytest.mark.parametrize("method", ["auto", "linear", "imh"])
def test_iso_28037_forward_evaluation_with_an_uncertain_x(method):
    case = reference.metrology("iso28037-6-equal-weights")
    data, right = case["data"], case["published"]
    result = fit(ppe.Problem(line, data["x"], data["y"], noise=Gaussian(data["u_y"])), method)
    found = result.predict(data["x2"], x_sigma=data["u_x2"])
    error = 4.5 * right["u_y2"] / np.sqrt(2000) if method == "imh" else 1e-8
    assert (found.mean, found.std) == pytest.approx([right["y2"], right["u_y2"]], abs=error)


def test_samples_give_the_exact_prediction_interval():
    result = fit(ppe.Problem(line, X, Y), "imh", draws=40_000)
    slope, intercept = np.polyfit(X, Y, 1)
    u = np.std(Y - intercept - slope * X, ddof=2) * np.sqrt(1 + 1 / 10 + 7.5**2 / 82.5)
    error = np.sqrt(0.025 * 0.975 / 20_000) / st.t.pdf(st.t.ppf(0.975, 8), 8) * u
    found = result.predict(12, noise=True)
    right = st.t.interval(0.95, 8, intercept + 12 * slope, u)
    assert (found.low, found.high) == pytest.approx(right, abs=4.5 * error)


def test_lanczos2_keeps_its_first_order_band():
    case = reference.NIST["Lanczos2"]
    problem = ppe.Problem(case.model, case.x, case.y, noise=Gaussian(case.sigma), start=case.values)
    amplitudes, rates = np.reshape(case.values, (3, 2)).T
    decays = np.exp(-np.outer(case.x, rates))
    basis = np.linalg.qr(np.hstack([decays, decays * amplitudes * case.x[:, None]])).Q
    right = case.sigma * np.linalg.norm(basis, axis=1)
    found = fit(problem).predict(case.x)
    assert found.std == pytest.approx(right, rel=0.05)
    assert found.high - found.low == pytest.approx(2 * Z95 * right, rel=0.05)


def test_auto_leaves_first_order_only_where_the_curve_bends():
    t = np.arange(1.0, 11)
    problem = ppe.Problem(lambda t, k: np.exp(-k * t), t, np.exp(-0.3 * t), noise=Gaussian(0.005))
    result = fit(problem)
    found = result.predict([5, 600])
    assert result.linear_holds and found.first_order.tolist() == [True, False]
    rates = -np.log([found.high[1], found.low[1]]) / 600
    assert rates == pytest.approx(result.interval()["k"], abs=0.3 * result.std["k"])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_problem(kind):
    """The models are linear, so a prediction is a known combination of the parameters."""
    for method in ("linear", "imh"):
        result = fitted(kind, method)
        for index, dataset in enumerate(result.problem.datasets):
            at = [result.names.index(name) for name in dataset.layout.names]
            mean = np.array(list(result.mean.values()))[at]
            centre = dataset.predict(mean)
            slopes = np.array([dataset.predict(mean + step) - centre for step in np.eye(len(at))])
            std = np.sqrt(np.diag(slopes.T @ result.cov[np.ix_(at, at)] @ slopes))
            for x in (None,) if kind == "masked" else (None, dataset.x):
                found = result.predict(x, dataset=index)
                assert dataset.observations.flatten(found.mean) == pytest.approx(centre)
                assert dataset.observations.flatten(found.std) == pytest.approx(std, abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "forms"),
    [
        ("formula", [3, [3], {"t": 3}, {"t": [3], "other": ["a"]}, pd.DataFrame({"t": [3]})]),
        ("formula", [pd.Series([3]), pd.Series({"t": 3}), np.int16(3)]),
        ("column", [3, [3], [[3]]]),
        ("vector", [[3, np.cos(3)], [[3, np.cos(3)]]]),
        ("tuple", [(3, np.cos(3)), ([3], np.cos(3)), [[3], [np.cos(3)]]]),
        ("stacked", [(3, np.cos(3)), [[3], [np.cos(3)]]]),
        ("dict", [{"t": 3, "gain": 2}, {"t": [3], "gain": 2}]),
        ("frame", [{"t": 3, "kind": "b"}, pd.DataFrame({"kind": ["b"], "t": [3]})]),
    ],
)
def test_x_in_any_form(kind, forms):
    result = fitted(kind, "linear")
    for x in forms:
        assert four(result.predict(x)).ravel() == pytest.approx(
            four(result.predict())[:, 3].ravel()
        )


def test_shapes_follow_x():
    assert fitted("multivariate", "linear").predict(0.2).mean.shape == (2,)
    assert fitted("multivariate", "linear").predict([0.2, 0.3]).mean.shape == (2, 2)
    assert fitted("formula", "linear").predict(np.ones((3, 4))).low.shape == (3, 4)
    assert fit(cases.counts(), "linear").predict([1, 2, 3]).mean == pytest.approx([3, 3, 3])


def test_new_readings_take_the_right_noise():
    def added(kind, x, **keywords):
        result = fitted(kind, "linear")
        reading = result.predict(x, **{"noise": True} | keywords).std
        return np.sqrt(reading**2 - result.predict(x).std ** 2)

    assert added("groups", 3, group="b") == pytest.approx(
        fitted("groups", "linear").mean["noise.sigma[b]"]
    )
    assert added("multivariate", [0.2, 0.4]) == pytest.approx(np.array([[0.1, 0.2]] * 2))
    assert added("weights", [1, 2], noise=[0.1, 0.3]) == pytest.approx([0.1, 0.3])
    weights = fitted("weights", "linear")
    assert added("weights", None) == pytest.approx((1 + X / 9) * weights.mean["noise.sigma"])
    assert weights.predict(3, noise=1).mean - weights.predict(3).mean == pytest.approx(0.3)
    wave = fitted("complex", "linear").predict(0.3, noise=True)
    assert wave.std == pytest.approx((1 + 1j) * 0.1 * np.sqrt(1.1))


def test_a_new_count_is_negative_binomial():
    found = fit(cases.counts(), "imh", draws=20_000).predict(0, level=0.96, noise=True)
    right = st.nbinom(31, 10 / 11)
    assert (found.low, found.high) == right.interval(0.96)
    assert found.std == pytest.approx(right.std(), rel=4.5 / np.sqrt(2 * 10_000))
    assert fit(cases.counts(), "linear").predict(0, noise=True).low == 0


def test_a_new_reading_keeps_the_shape_of_its_noise():
    noise = st.expon(scale=0.5)
    y = noise.ppf((np.arange(2000) + 0.5) / 2000)
    result = fit(ppe.Problem(cases.constant, y, y, noise=Independent(noise)), "linear")
    found = result.predict(0, noise=True)
    assert (found.low, found.high) == pytest.approx(noise.interval(0.95), abs=2 * result.std["c"])


@pytest.mark.parametrize(
    ("kind", "keywords", "message"),
    [
        ("joint", {}, "dataset=0 to 1"),
        ("joint", {"dataset": 2}, "from 0 to 1"),
        ("groups", {"noise": True}, "group="),
        ("groups", {"noise": True, "group": "c"}, "no noise group 'c'"),
        ("weights", {"noise": True}, "noise=0.1"),
        ("correlated", {"noise": True}, "correlated"),
        ("masked", {"noise": -1}, "not negative"),
        ("masked", {"noise": [1, 2, 3]}, "shape"),
        ("masked", {"level": 95}, "probability"),
        ("masked", {"x": [1, np.nan]}, r"x\[1\] is nan"),
        ("masked", {"x": []}, "empty"),
        ("frame", {"x": 3}, "columns"),
        ("dict", {"x": {"t": 3}}, "no column 'gain'"),
        ("tuple", {"x": 3}, "tuple of 2"),
    ],
)
def test_refusals(kind, keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        fitted(kind, "linear").predict(**{"x": [1, 2]} | keywords)


@pytest.mark.parametrize("method", ["auto", "linear", "imh"])
def test_places_without_a_value_are_named(method):
    result = fit(ppe.Problem(lambda x, a: a * np.sqrt(x), X, np.sqrt(X), noise=Gaussian(1)), method)
    with pytest.warns(ppe.CheckWarning, match="no finite value at 1 of"):
        found = result.predict([-1, 4])
    assert np.isnan(found.mean[0]) and found.std[1] == pytest.approx(2 * result.std["a"])
    with pytest.raises(ppe.InputError, match="no finite value"):
        result.predict(-1)


def test_many_x_in_bounded_memory():
    result = fit(cases.exact_line(), "imh")
    x = np.linspace(0, 9, 15_000)  # 480 MB at all the draws
    tracemalloc.start()
    found = result.predict(x, noise=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 240e6
    assert found.std == pytest.approx(0.5 * np.sqrt(1.1 + (x - 4.5) ** 2 / 82.5), rel=0.07)


def test_a_model_of_all_x_at_once_is_not_split():
    result = fit(ppe.Problem(lambda x, b: b * (x - x[0]), X, X, noise=Gaussian(0.5)))
    x = np.linspace(1, 2, 2000)
    assert result.predict(x).mean == pytest.approx(x)
    with pytest.raises(ppe.InputError, match="fewer x"):
        result.predict(np.linspace(0, 1, 200_000))


def test_a_format_applies_to_each_number():
    result = fit(cases.exact_line(), "linear")
    assert f"{result.predict(4.5):.2f}" == "10.00 +- 0.16"
    assert f"{result.predict([0, 4.5]):.1f}" == "[1.0 +- 0.3, 10.0 +- 0.2]"
    assert f"{result.predict(4.5)}" == repr(result.predict(4.5))


def test_a_model_that_ignores_its_x_is_refused():
    result = fit(ppe.Problem(lambda _, a, b: a + b * X, X, Y), "linear")
    with pytest.raises(ppe.InputError, match="x has 2 rows"):
        result.predict([1.5, 2])


def test_the_best_fit_of_an_error_claims_no_uncertainty():
    with pytest.raises(ppe.IdentifiabilityError) as caught:
        fit(
            ppe.Problem(lambda x, a, b, c: a * b * x + c, X, 1 + 2 * X, noise=Gaussian(1)), "linear"
        )
    found = caught.value.result.predict(2)
    assert (found.mean, found.std) == (pytest.approx(5), np.inf)


def test_calls_repeat_and_follow_the_seed():
    result = fitted("counts", "imh")
    first, again = (four(result.predict([1, 2], noise=True)) for _ in range(2))
    assert (first == again).all()
    assert (first != four(replace(result, seed=2).predict([1, 2], noise=True))).any()


@settings(max_examples=25)
@given(some.integers(-12, 12), some.integers(-12, 12), some.floats(-20, 20))
def test_units_do_not_matter(x_power, y_power, at):
    across, up = 10.0**x_power, 10.0**y_power
    problem = ppe.Problem(
        line, X * across, Y * up, noise=Gaussian(0.5 * up), start=[up, up / across]
    )
    found = fit(problem, "linear", draws=10, starts=1).predict(at * across)
    assert found.std / up == pytest.approx(0.5 * np.sqrt(0.1 + (at - 4.5) ** 2 / 82.5), rel=1e-6)
