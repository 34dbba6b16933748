"""How often a model that takes one point at a time is called, and that the answer stays right."""

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from tests.results.kinds import fit, four

pytestmark = pytest.mark.filterwarnings("error")
T = np.linspace(0, 10, 30)


def decay(t, A, k, c):
    return A * np.exp(-k * t) + c


def counted(sigma, method, function=decay):
    calls = []

    def model(t, A, k, c):
        calls.append(1)
        return function(t, float(A), k, c)

    y = decay(T, 5, 0.5, 1) + sigma * np.random.default_rng(0).standard_normal(len(T))
    problem = ppe.Problem(model, T, y, noise=Gaussian(sigma), start=[5, 0.5, 1])
    return fit(problem, method, starts=1), calls


def spent(calls, call):
    calls.clear()
    return call(), len(calls)


@pytest.mark.parametrize("method", ["linear", "auto", "imh"])
@pytest.mark.parametrize(("sigma", "most"), [(0.02, 200), (0.35, 1500)])
def test_few_calls(sigma, most, method):
    result, calls = counted(sigma, method)
    for call in (lambda: result.predict(T + 0.1), lambda: result.invert(3), result.plot):
        assert spent(calls, call)[1] <= (200 if method == "linear" else most)


@pytest.mark.parametrize("sigma", [0.02, 0.35])
def test_the_answer_is_that_of_every_draw(sigma):
    result, x = counted(sigma, "imh")[0], np.array([0.1, 3, 15])
    A, k, c = result.all_draws.T
    for found, values in (
        (result.predict(x), decay(x[:, None], A, k, c)),
        (result.invert(3, sigma=0), np.log(A / (3 - c)) / k),
    ):
        right = [values.mean(-1), values.std(-1), *np.quantile(values, [0.025, 0.975], axis=-1)]
        assert (np.abs(four(found) - right) < 0.03 * found.std).all()


def test_a_jump_keeps_its_probability():
    result, calls = counted(
        0.02, "imh", lambda t, A, k, c: np.where(t > 20, c > 1.005, decay(t, A, k, c))
    )
    found, count = spent(calls, lambda: result.predict(30))
    assert count <= 1500 and (found.low, found.high) == (0, 1)
    assert found.mean == pytest.approx(np.mean(result.all_draws[:, 2] > 1.005), abs=0.01)


def test_a_bend_in_autos_linear_answer_needs_no_sampler():
    result, calls = counted(0.02, "auto", lambda t, A, k, c: decay(t, A, k, c * (t < 20)))
    found, count = spent(calls, lambda: result.predict(150))
    assert result.linear_holds and not found.first_order and count <= 1500
    slopes = np.array([1 / result.mean["A"], -150, 0])
    width = 2 * 1.96 * np.sqrt(slopes @ result.cov @ slopes)
    assert np.log(found.high / found.low) == pytest.approx(width, rel=0.03)


def test_a_long_tail_is_not_guessed_from_typical_draws():
    def saturation(t, V, K):
        return float(V) * t / (K + t)

    t, x = np.linspace(0.1, 10, 30), np.array([0.2, 3, 20])
    y = saturation(t, 5, 6) + 0.4 * np.random.default_rng(1).standard_normal(len(t))
    result = fit(ppe.Problem(saturation, t, y, start=[5, 6]), "imh")
    V, K, _ = result.all_draws.T
    low, high = np.quantile(V * x[:, None] / (K + x[:, None]), [0.025, 0.975], axis=1)
    found = result.predict(x)
    assert (np.abs([found.low - low, found.high - high]) < 0.02 * (high - low)).all()
