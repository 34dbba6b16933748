import math
from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from tests import cases
from tests.cases import X, line
from tests.results.kinds import KINDS, Y, fit, fitted, four, unbatched_line

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("method", ["linear", "auto", "imh"])
@pytest.mark.parametrize("kind", ["formula", "vector", "groups", "joint", "partly fixed"])
def test_a_parameter_is_its_own_interval(kind, method):
    result = replace(fitted(kind, method), redraw=None)  # a heavy tail would get fresh draws
    for name in result.names:
        right = [result.mean[name], result.std[name], *result.interval(0.9)[name]]
        assert four(result.derive(name, 0.9)) == pytest.approx(right, rel=1e-7), name


def test_an_interval_stays_inside_its_bound():
    result = fit(cases.positive_constant(), "linear")
    found = result.derive(lambda c: -2 * c)
    assert (found.low, found.high) == pytest.approx([-2 * result.interval()["c"][1], 0])


def test_first_order_counts_the_correlation():
    result = fit(cases.exact_line(), "linear")
    u = np.sqrt(np.array([0.5, -0.25]) @ result.cov @ [0.5, -0.25])
    for g in (lambda a, b: a / b, lambda b, a, power=1: (a / b) ** power, "a/b"):
        found = result.derive(g)
        assert (found.mean, found.std, found.first_order) == (
            pytest.approx(0.5),
            pytest.approx(u),
            True,
        )


@pytest.mark.parametrize("model", [line, unbatched_line])
@pytest.mark.parametrize("method", ["auto", "imh"])
def test_skew_is_kept(model, method):
    result = fit(ppe.Problem(model, X, 1 + 2 * X, noise=Gaussian(0.5)), method)
    found = result.derive(lambda a: np.exp(2 * a))
    error = 0.29388 * np.sqrt(0.025 * 0.975 / 1500) / st.norm.pdf(1.96)
    right = st.norm.interval(0.95, 1, 0.29388)
    assert np.log([found.low, found.high]) / 2 == pytest.approx(right, abs=4.5 * error)
    assert not found.first_order
    assert found.low == result.derive(lambda a: np.exp(2 * a)).low


def test_few_draws_confirm_a_straight_function_without_more():
    calls = []

    def counted(x, a, b):
        calls.append(1)
        return unbatched_line(x, a, b)

    result = fit(ppe.Problem(counted, X, Y, noise=Gaussian(0.5)))
    assert len(result.posterior_draws) <= 1000
    calls.clear()
    assert result.derive(lambda a, b: a + 4.5 * b).std == pytest.approx(0.158114, rel=1e-5)
    assert not calls


def test_monte_carlo_error_in_few_draws_is_not_taken_for_a_bend():
    problem = ppe.Problem(unbatched_line, X, Y, noise=Gaussian(0.5))
    turns = np.linspace(0, np.pi, 100)
    for seed in range(30):
        result = fit(problem, seed=seed, starts=1)
        found = result.derive(lambda a, b: (a + 4.5 * b) * np.cos(turns) + 3 * b * np.sin(turns))
        assert found.first_order.all() and not result.redrawn


def test_a_stationary_point_and_a_probability():
    result = fit(cases.exact_line())
    square = result.derive(lambda a: ((a - 1) / 0.29388) ** 2)
    assert square.mean == pytest.approx(1, abs=4.5 * np.sqrt(2 / 1500))
    chance = result.derive(lambda a: a > 1 + 2.2 * 0.29388).mean
    assert chance == pytest.approx(st.norm.sf(2.2), abs=4.5 * np.sqrt(0.014 / 1500))


@pytest.mark.parametrize(
    "g",
    [
        lambda a, b: math.hypot(a, b),
        lambda a, b: a if a > 1 else b,
        lambda a, b: np.linalg.norm([a, b]),
        lambda a, b: a / np.sum([a, b]),
        lambda a, b: a - np.mean(b),
        lambda a, b: np.minimum(a, np.min(b) - 0.2),  # wrong in a batch for 1% of the draws
        lambda a, b: (a + b, 7, a * b),
    ],
)
def test_a_function_is_taken_one_draw_at_a_time(g):
    result = fit(cases.exact_line(), "imh")
    values = np.array([g(*draw) for draw in result.all_draws])
    right = [values.mean(0), values.std(0, ddof=1), *np.quantile(values, [0.025, 0.975], axis=0)]
    assert four(result.derive(g)) == pytest.approx(np.array(right), rel=1e-9)


def test_vectors_fixed_values_and_the_noise_level():
    result = fitted("vector", "linear")
    mean = result.mean
    assert result.derive(lambda beta: beta).std == pytest.approx(np.sqrt(np.diag(result.cov))[:2])
    assert result.derive(lambda beta, c: beta.sum() + c).mean == pytest.approx(
        mean["beta[0]"] + mean["beta[1]"] + 1
    )
    assert result.derive(lambda c: c).std == 0
    assert result.derive(lambda **p: len(p)).mean == 2
    assert result.derive(lambda **p: p["beta[1]"]).mean == pytest.approx(mean["beta[1]"])
    assert result.derive("2*`beta[1]`").mean == pytest.approx(2 * mean["beta[1]"])
    assert result.derive(lambda noise_sigma: noise_sigma).mean == pytest.approx(mean["noise.sigma"])


def test_a_complex_quantity_has_two_parts():
    result = fitted("complex", "linear")
    found = result.derive(lambda a, b: a + 2j * b)
    assert found.std == pytest.approx(result.std["a"] + 2j * result.std["b"])
    assert "imag" in repr(found)


def test_undefined_draws_are_counted():
    result = fit(cases.exact_line(), "imh")
    with pytest.warns(ppe.CheckWarning, match="% of the draws") as caught:
        found = result.derive(lambda a: math.sqrt(a - 0.6))
    assert found.undefined == pytest.approx(np.mean(result.all_draws[:, 0] < 0.6))
    assert caught[0].filename == __file__ and "of the draws" in repr(found)


def test_no_variance_is_passed_on():
    result = fit(ppe.Problem(line, X[:4], Y[:4]), "imh")
    found = result.derive(lambda a: (a, 3))
    assert found.std.tolist() == [np.inf, 0]
    assert (found.low[0], found.high[0]) == pytest.approx(result.interval()["a"])


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (lambda A: A, "Did you mean 'a'"),
        ("a/c", "'c', which is not a parameter"),
        (3, "by name"),
        (np.exp, "by name"),
        (lambda a: None, "returned None"),
        (lambda a: "text", "a number or an array"),
        (lambda a: np.log(-a), "no finite value"),
    ],
)
def test_refusals(g, message):
    with pytest.raises(ppe.InputError, match=message):
        fitted("masked", "linear").derive(g)


def test_the_users_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        fit(KINDS["masked"](), "linear").derive(lambda a: 1 / 0)


def test_a_models_own_derived_quantities():
    class Line:
        parameters = dict.fromkeys(["a", "b"])
        derived = MappingProxyType({"middle": lambda p: p["a"] + 4.5 * p["b"]})

        def predict(self, x, values):
            return values["a"] + values["b"] * x

    result = fit(ppe.Problem(Line(), X, 1 + 2 * X, noise=Gaussian(0.5)))
    for g in ("middle", "middle + 0*a", lambda middle: middle):
        assert four(result.derive(g)) == pytest.approx(four(result.predict(4.5)))
