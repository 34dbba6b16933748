"""A graph's derivatives belong to the function that is called, and differences check them."""

import numpy as np
import pytest
from scipy import special

import ppe_framework as ppe
from ppe_framework.graph import differentiation
from ppe_framework.graph.faddeeva import wofz_slope

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X = np.linspace(0.1, 0.9, 30)
NOISE = np.random.default_rng(1).normal(0, 0.01, 30)
STATED = ppe.noise.Gaussian(0.01)


def uncertainties(*columns):
    return 0.01 * np.sqrt(np.diag(np.linalg.inv(np.array(columns) @ np.array(columns).T)))


@pytest.mark.parametrize("name", ["gamma", "logit", "exp"])
def test_a_ufunc_with_a_known_name_has_its_own_derivative(name):
    numba = pytest.importorskip("numba")

    def cube(v):
        return v**3

    cube.__name__ = name
    own = numba.vectorize(["float64(float64)"])(cube)
    problem = ppe.Problem(lambda x, k: own(k * x), X, X**3 + NOISE, noise=STATED, start={"k": 1})
    result = ppe.estimate(problem, "linear")
    assert [result.std["k"]] == pytest.approx(uncertainties(3 * result.best["k"] ** 2 * X**3), 1e-5)


def test_jax_takes_no_function_by_its_name_alone():
    pytest.importorskip("jax")

    def gamma(v):
        return v**3

    with pytest.raises(AttributeError, match="no version of gamma"):
        ppe.plugin.jax_twin(gamma)


@pytest.mark.parametrize("sigma", [1e-4, 1e-7, 1e-10])
def test_a_voigt_peak_that_is_nearly_lorentzian(sigma):
    def voigt(x, center, gamma):
        z = (x - center + 1j * gamma) / (sigma * np.sqrt(2))
        return special.wofz(z).real / (sigma * np.sqrt(2 * np.pi))

    x = 8 * X - 4
    y = 0.7 / np.pi / (x**2 + 0.49) + NOISE
    result = ppe.estimate(ppe.Problem(voigt, x, y, noise=STATED, start=[0.1, 0.6]), "linear")
    offset, gamma = x - result.best["center"], result.best["gamma"]
    slopes = np.array([2 * gamma * offset, offset**2 - gamma**2]) / (offset**2 + gamma**2) ** 2
    assert [*result.std.values()] == pytest.approx(uncertainties(*slopes / np.pi), rel=1e-5)


def test_the_slope_of_faddeevas_function_is_cauchys_integral():
    rng = np.random.default_rng(0)
    z = 10 ** rng.uniform(0, 9, 300) * np.exp(1j * rng.uniform(0.5, 2.6, 300))
    circle = 0.2 * abs(z) * np.exp(2j * np.pi * np.arange(64)[:, None] / 64)
    expected = (special.wofz(z + circle) / circle).mean(axis=0)
    np.testing.assert_allclose(wofz_slope(z, special.wofz(z)), expected, rtol=1e-9)


@pytest.mark.parametrize("count", [1, 40])
def test_a_wrong_rule_is_found_out(monkeypatch, count):
    monkeypatch.setitem(differentiation.SLOPES, np.tanh, (lambda y, a: 1.3 / np.cosh(a) ** 2,))
    model, y = lambda x, a, k: a * np.tanh(k * x), 5 * np.tanh(2 * X) + NOISE
    options = {"noise": STATED, "start": {"a": 4, "k": 1.5}}
    if count == 1:
        result = ppe.estimate(ppe.Problem(model, X, y, **options), "linear")
    else:
        result = ppe.estimate_many(model, X, np.tile(y, (count, 1)), "linear", **options)
    (a, k), found = ([np.ravel(one[name])[0] for name in "ak"] for one in (result.best, result.std))
    assert found == pytest.approx(uncertainties(np.tanh(k * X), a * X / np.cosh(k * X) ** 2), 1e-4)
