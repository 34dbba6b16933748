"""Each ready-made model against its stated formula, and as the core sees it."""

import pickle

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import ppe_framework as ppe
from ppe_framework import testing
from ppe_framework.graph.faddeeva import wofz
from ppe_framework.models.traced import Traced

X = np.linspace(0.5, 3, 26)
RESPONSE = stats.norm.pdf(X, 1, 0.15)
WAVE = np.sin(2 * np.pi * 0.8 * (X - 1) + 0.3)
CASES = {  # the options, the values and the curve
    "gaussian": (
        {"count": 2},
        {"area": [2, -1], "center": [1, 2], "sigma": [0.2, 0.3]},
        2 * stats.norm.pdf(X, 1, 0.2) - stats.norm.pdf(X, 2, 0.3),
    ),
    "lorentzian": ({}, {"area": 2, "center": 1, "gamma": 0.2}, 2 * stats.cauchy.pdf(X, 1, 0.2)),
    "voigt": (
        {},
        {"area": 2, "center": 1.5, "sigma": 0.3, "gamma": 0.2},
        2 * special.voigt_profile(X - 1.5, 0.3, 0.2),
    ),
    "exponential": (
        {"count": 2, "response": RESPONSE, "convolution": "sum"},
        {"amplitude": [2, 1], "tau": [0.2, 1.5]},
        np.convolve(RESPONSE, 2 * np.exp((0.5 - X) / 0.2) + np.exp((0.5 - X) / 1.5))[:26]
        / RESPONSE.sum(),
    ),
    "sine": ({"origin": 1}, {"amplitude": 2, "frequency": 0.8, "phase": 0.3}, 2 * WAVE),
    "damped_sine": (
        {"origin": 1},
        {"amplitude": 2, "frequency": 0.8, "phase": 0.3, "tau": 3},
        2 * WAVE * np.exp((1 - X) / 3),
    ),
    "dose_response": (
        {},
        {"bottom": 1, "top": 5, "ec50": 1.2, "hill": -3},
        1 + 4 / (1 + (1.2 / X) ** -3),
    ),
    "logistic": ({}, {"capacity": 2, "midpoint": 1.5, "rate": 4}, 2 / (1 + np.exp(6 - 4 * X))),
    "step": ({}, {"amplitude": 2, "center": 1.5, "sigma": 0.4}, 2 * stats.norm.cdf(X, 1.5, 0.4)),
    "polynomial": (
        {"degree": 2, "origin": 1},
        {"c0": 1, "c1": 2, "c2": 3},
        np.polyval([3, 2, 1], X - 1),
    ),
    "power_law": ({}, {"amplitude": 2, "exponent": -1.5}, 2 * X**-1.5),
    "michaelis_menten": ({}, {"vmax": 2, "km": 0.7}, 2 * X / (0.7 + X)),
    "arrhenius": (
        {},
        {"prefactor": 2, "activation_energy": 20},
        2 * np.exp(-20 / (8.31446261815324 * X)),
    ),
}


def stated(name):
    options, values, curve = CASES[name]
    return ppe.Problem(ppe.model(name, **options), X, curve, start=values), curve


def test_all_are_listed():
    assert set(CASES) <= {plugin.name for plugin in ppe.available("model")}


@pytest.mark.parametrize("name", CASES)
def test_the_formula(name):
    options, values, curve = CASES[name]
    model = pickle.loads(pickle.dumps(ppe.model(name, **options)))
    assert model.predict(X, values) == pytest.approx(curve, rel=1e-9, abs=1e-14)
    assert sum(model.components(X, values).values()) == pytest.approx(curve, rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("name", CASES)
def test_the_conformance_kit(name):
    testing.check_model(name)
    testing.check_model(ppe.model(name, **CASES[name][0]), X)


@pytest.mark.parametrize("name", CASES)
def test_the_graph_has_exact_slopes_and_finds_the_amplitudes(name):
    problem, _ = stated(name)
    (dataset,), point = problem.datasets, problem.parameters.start
    traced = Traced(dataset, with_x=False)
    steps = 1e-5 * np.eye(len(point))
    slopes = [(dataset.predict(point + h) - dataset.predict(point - h)) / 2e-5 for h in steps]
    assert traced.linearise(point[None])[1][0] == pytest.approx(np.array(slopes), 1e-6, 1e-7)
    linear = {problem.names[i].partition("[")[0] for i in traced.derivative.linear_inputs()}
    assert linear == set(dataset.model.amplitudes)


@pytest.mark.parametrize("name", ["voigt", "exponential", "dose_response", "step"])
def test_jax_runs_the_graph(name):
    jax = pytest.importorskip("jax")
    from ppe_framework.models.response import double_precision
    from ppe_framework.posterior import jax_density as in_jax

    problem, _ = stated(name)
    (dataset,), point = problem.datasets, problem.parameters.start
    with double_precision():
        slopes = jax.jit(jax.jacrev(lambda p: in_jax.predict(dataset, p)))(jax.numpy.array(point))
    exact = Traced(dataset, with_x=False).linearise(point[None])[1][0]
    assert pytest.approx(exact, rel=1e-8, abs=1e-9) == np.array(slopes).T


@pytest.mark.parametrize(
    ("name", "widths"),
    [("gaussian", [0.3]), ("lorentzian", [0.2])]
    + [("voigt", pair) for pair in ([0.3, 0.2], [0.3, 0], [0, 0.2], [0.01, 0.5])],
)
def test_a_peaks_area_height_and_width(name, widths):
    model = ppe.model(name)
    values = dict(zip(model.parameters, np.array([-2, 1, *widths])[:, None], strict=True))
    derived = model.derived(values)

    def curve(x):
        return model.predict(x, values)

    assert integrate.quad(curve, -np.inf, np.inf)[0] == pytest.approx(-2, rel=1e-7)
    assert derived["height"] == pytest.approx([curve(1.0)], rel=1e-12)
    half = optimize.brentq(lambda x: curve(x) - curve(1.0) / 2, 1, 5, xtol=1e-14)
    assert derived["fwhm"] == pytest.approx([2 * (half - 1)], rel=1e-7)


@pytest.mark.parametrize(("hill", "level"), [(0.05, 1), (2, 1), (-0.7, 5)])
def test_no_dose_is_the_curves_limit(hill, level):
    values = {"bottom": 1, "top": 5, "ec50": 1e-9, "hill": hill}
    assert ppe.model("dose_response").predict(np.zeros(1), values) == [level]


def test_a_response_serves_any_x_and_any_lifetime():
    order = np.random.default_rng(0).permutation(26)
    model = ppe.model("exponential", response=RESPONSE[order], times=X[order], convolution="sum")
    values = {"amplitude": 1, "tau": 0.7}
    known = np.convolve(RESPONSE / RESPONSE.sum(), np.exp((0.5 - X) / 0.7))[:26]
    wanted = [0, known[3], known[3:5].mean(), known[-1] * np.exp(-1)]
    assert model.predict(np.array([0, 0.8, 0.85, 3.7]), values) == pytest.approx(wanted)
    assert model.predict(X, values | {"tau": 1e-9}) == pytest.approx(RESPONSE / RESPONSE.sum())


def test_a_response_at_uneven_times_weighs_each_by_its_stretch():
    x = np.linspace(0, 2, 3000) ** 2
    model = ppe.model("exponential", response=stats.norm.pdf(x, 1, 0.1))
    exact = 0.5 * stats.exponnorm.pdf(x, 5, 1, 0.1)
    assert model.predict(x, {"amplitude": 1, "tau": 0.5}) == pytest.approx(exact, abs=1e-6)


def test_the_quick_faddeeva_function_is_scipys_over_the_whole_plane():
    rng = np.random.default_rng(0)
    real, imaginary = rng.choice([-1, 1], (2, 40_000)) * 10 ** rng.uniform(-8, 9, (2, 40_000))
    odd = [0, 3, 2j, np.inf, np.nan, complex(1, np.inf), complex(np.inf, 1), 1e200 + 1j]
    z = np.append(real + 1j * imaginary, odd).reshape(8, -1)
    with np.errstate(all="ignore"):
        for arranged in (z, z.T, z[::2]):
            ours, scipys = wofz(arranged), special.wofz(arranged)
            np.testing.assert_allclose(ours, scipys, rtol=1e-13)
            np.testing.assert_allclose(ours.real, scipys.real, rtol=1e-9)
    wing = np.geomspace(1e3, 1e9, 5000) + 0.01j
    np.testing.assert_allclose(wofz(wing).real, special.wofz(wing).real, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "options", "x", "message"),
    [
        ("gausian", {}, X, "Did you mean 'gaussian'"),
        ("voigt", {"count": 0}, X, "count is 0"),
        ("voigt", {"count": 10**9}, X, "from 1 to 50"),
        ("voigt", {"peaks": 2}, X, "no option 'peaks'"),
        ("polynomial", {"degree": -1}, X, "degree is -1"),
        ("sine", {"origin": np.nan}, X, "origin is nan"),
        ("exponential", {"response": RESPONSE[1:]}, X, "response has 25 values, but x has 26"),
        ("exponential", {"response": 0 * X}, X, "more than 0"),
        ("exponential", {"response": "irf"}, X, "a vector of finite numbers"),
        ("exponential", {}, X + 1.7e9, "origin=1700000000.5"),
        ("dose_response", {}, np.log(X), "not their logarithms"),
        ("arrhenius", {}, X - 1, "kelvin"),
        ("gaussian", {}, {"t": X, "T": X}, "one predictor"),
        ("gaussian", {}, np.column_stack([X, X]), "one real x"),
        ("step", {}, np.arange(26).astype("datetime64[s]"), "dates"),
    ],
)
def test_bad_input_is_refused(name, options, x, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.Problem(ppe.model(name, **options), x, np.exp(-X))
