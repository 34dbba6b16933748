"""The compiled step against NumPy's."""

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework import testing

jax = pytest.importorskip("jax")
elementary, solver = map(pytest.importorskip, ("ppe_jax.elementary", "ppe_jax.solver"))
RNG = np.random.default_rng(0)


def ring(x, a, w, c):
    return a * np.exp(-x / 4) * np.cos(w * x) + c


@pytest.mark.parametrize("kind", ["long", "counts at their own x"])
def test_it_gives_the_numbers_of_numpy(kind, monkeypatch):
    x = np.linspace(0, 5, 60) if kind == "long" else RNG.uniform(0, 5, (1300, 20))
    mean = ring(x, RNG.uniform(60, 90, (1300, 1)), 2, 100)
    keywords = {"start": [70, 1.9, 90], "noise": None if kind == "long" else "poisson"}
    y = mean + RNG.standard_normal(mean.shape)
    if kind != "long":
        y = np.ma.masked_where(RNG.random(mean.shape) < 0.1, RNG.poisson(mean))
        keywords["bounds"] = {"a": (0, 85)}
    y[5] = 0
    sizes, compile = [], solver.Jax.compile

    def counted(*arguments):
        step = compile(*arguments)
        return lambda state, *rest: (step(state, *rest), sizes.append(len(state.outcome)))[0]

    monkeypatch.setattr(solver.Jax, "compile", counted)
    ours, plain = (
        ppe.estimate_many(ring, x, y, "linear", solver=name, **keywords) for name in ("jax", None)
    )
    assert sizes[0] == 1299 == ours.ok.sum()
    for name in plain.names:
        assert np.nanmax(abs(ours.best[name] - plain.best[name]) / plain.std[name]) < 1e-6
        assert ours.std[name] == pytest.approx(plain.std[name], rel=1e-6, nan_ok=True)
    assert not jax.config.jax_enable_x64


def test_a_function_that_jax_lacks_runs_in_numpy():
    from scipy.special import j0

    x = np.linspace(0, 5, 30)
    y = 2 * j0(1.5 * x) + 0.01 * RNG.standard_normal((5, 30))
    fits = ppe.estimate_many(lambda x, a, k: a * j0(k * x), x, y, solver="jax", start=[1, 1.4])
    assert fits.best["k"] == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_its_sines_are_good_to_rounding(function):
    x = RNG.standard_normal(10_000) * 10 ** RNG.uniform(-3, 7, 10_000)
    with solver.enable_x64(True):
        assert np.asarray(elementary.cpu_twin(function)(x)) == pytest.approx(function(x), abs=1e-15)


def test_its_logarithm_is_good_to_rounding():
    near_one = 1 + RNG.standard_normal(5000) * 10 ** RNG.uniform(-15, -1, 5000)
    x = np.r_[10 ** RNG.uniform(-300, 300, 5000), RNG.uniform(0.5, 2, 5000), near_one]
    x = np.r_[x, 1, 0, -0.0, -2, np.inf, -np.inf, np.nan]
    with solver.enable_x64(True), np.errstate(all="ignore"):
        np.testing.assert_allclose(jax.jit(elementary.cpu_twin(np.log))(x), np.log(x), rtol=1e-15)


def test_it_conforms_as_a_solver():
    testing.check_solver("jax")
