"""Differential equations against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from ppe_scipy import lsoda
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import ppe_framework as ppe
from ppe_framework.data.labels import labelled
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.sets import Ragged
from ppe_framework.noise import Gaussian, LogNormal

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.linspace(0.5, 12, 16)
CHAIN = ppe.ode({"A": "-k1*A", "B": "k1*A - k2*B"}, {"A": "A0", "B": 0}, observe="B")
TRUTH = {"k1": 0.9, "k2": 0.25, "A0": 5.0}


def bateman(t, k1, k2, A0):
    return A0 * k1 / (k2 - k1) * (np.exp(-k1 * t) - np.exp(-k2 * t))


def noisy(curve, sigma=0.03):
    return np.random.default_rng(1).normal(curve, sigma)


def chain_problem(model=CHAIN, **options):
    return ppe.Problem(model, T, noisy(bateman(T, **TRUTH)), **{"start": TRUTH} | options)


def evaluator_of(model, t, start):
    problem = ppe.Problem(model, t, 1.01 * model(t, **start), start=start)
    near = problem.parameters.start
    return VerifiedEvaluator(problem.datasets[0], near, np.outer([-np.inf, np.inf], near != np.inf))


def assert_same_fit(result, expected, share=1e-3):
    for name, std in expected.std.items():
        assert result.best[name] == pytest.approx(expected.best[name], abs=share * std)
        assert result.std[name] == pytest.approx(std, rel=10 * share)


def traced(t, u, k1, k2):
    return np.array([[-k1, 0], [k1, -k2]]) @ u


def broadcast(t, u, k1, k2):
    gain = np.interp(t, [0, 100], [1, 1]) if t > -1 else 0
    return [-k1 * u[0], gain * k1 * u[0] - k2 * u[1]]


def looped(t, u, k1, k2):
    rates = np.zeros(2)
    rates[:] = -k1 * u[0], k1 * max(u[0], -1) - k2 * float(u[1])
    return rates


@pytest.mark.parametrize(
    "model",
    [
        CHAIN,
        ppe.ode(traced, ["A0", 0], observe=1),
        ppe.ode(broadcast, {"A": "A0", "B": 0}, observe="B"),
        ppe.ode(looped, lambda A0: [A0, 0], observe=lambda t, u: u[1] if t > 0 else 0),
        ppe.ode(traced, [0, 0], observe=-1, doses=[(0, 0, "A0")]),
        ppe.ode(traced, np.array([1, 0]), observe=lambda t, u, A0: A0 * u[1]),
    ],
)
def test_every_way_to_state_it_gives_the_closed_form(model):
    expected = ppe.estimate(chain_problem(bateman), "linear")
    assert_same_fit(ppe.estimate(chain_problem(model), "linear"), expected)


def test_a_vector_parameter_with_a_fixed_element():
    model = ppe.ode(lambda t, u, k: [-k[0] * u[0], k[0] * u[0] - k[1] * u[1]], ["A0", 0], observe=1)
    problem = chain_problem(model, start={"k": [1, 0.25], "A0": 4}, fixed={"k[1]": 0.25})
    expected = ppe.estimate(chain_problem(bateman, fixed={"k2": 0.25}), "linear")
    found = ppe.estimate(problem, "linear").best["k[0]"]
    assert found == pytest.approx(expected.best["k1"], abs=1e-3 * expected.std["k1"])


@pytest.mark.parametrize("method", ["quadratic", "ml"])
def test_curvatures_match_the_closed_form(method):
    expected = ppe.estimate(chain_problem(bateman), method)
    assert_same_fit(ppe.estimate(chain_problem(), method), expected)


@pytest.mark.parametrize("method", ["auto", "imh", "forward"])
def test_draws_match_the_closed_form(method):
    options = {"prior": {"A0": st.norm(5, 1)}} if method == "imh" else {}
    result, expected = (
        ppe.estimate(chain_problem(model, **options), method, seed=1) for model in (CHAIN, bateman)
    )
    for name in TRUTH:
        assert result.mean[name] == pytest.approx(expected.mean[name], abs=0.1 * result.std[name])
        assert result.std[name] == pytest.approx(expected.std[name], rel=0.1)


@pytest.mark.parametrize("sigma", [1e-4, 1e-7, 1e-9])
def test_tolerances_follow_the_noise(sigma):
    y = noisy(bateman(T, **TRUTH), sigma)
    result, expected = (
        ppe.estimate(ppe.Problem(model, T, y, start=TRUTH), "linear") for model in (CHAIN, bateman)
    )
    assert_same_fit(result, expected, 0.01)


def test_relative_noise_over_fifteen_decades():
    t, start = np.linspace(0, 35, 20), {"k": 0.9, "A0": 2e-6}
    y = np.exp(noisy(np.log(2e-6) - t))
    result, expected = (
        ppe.estimate(ppe.Problem(model, t, y, noise=LogNormal(), start=start), "ml")
        for model in (ppe.ode({"A": "-k*A"}, ["A0"]), ppe.formula("A0*exp(-k*x)"))
    )
    assert_same_fit(result, expected, 0.01)


def test_times_in_any_order_repeated_and_before_the_start():
    t = np.array([7, 2, -1, 2, 3, 30, 3.5, -4])
    found = ppe.ode({"A": "-k*A"}, ["A0"], t0=3)(t, k=0.3, A0=2)
    np.testing.assert_allclose(found, 2 * np.exp(-0.3 * (t - 3)), rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_a_stack_of_stiff_linear_systems_in_any_units(seed):
    rng = np.random.default_rng(seed)
    unit, size = 10 ** rng.uniform(-9, 9, 2)
    model = ppe.ode({"A": "r*B - f*A", "B": "f*A - (r + k)*B", "C": "k*B"}, [size, 0, 0])
    points, t = 10 ** rng.uniform([3, 3, -1], [6, 6, 1], (30, 3)) / unit, T * unit
    values = evaluator_of(model, t, dict(zip("rfk", points[0], strict=True))).values(points)
    for (r, f, k), found in zip(points, values, strict=True):
        rates = np.array([[-f, r, 0], [f, -r - k, 0], [0, k, 0]])
        np.testing.assert_allclose(
            found / size, expm(rates * t[:, None, None])[..., 0].ravel(), atol=1e-6
        )


def test_robertson_needs_no_option():
    def rhs(t, u, k1, k2, k3):
        a, b, c = u
        return [k3 * b * c - k1 * a, k1 * a - k3 * b * c - k2 * b**2, k2 * b**2]

    t, rates = np.geomspace(1e-4, 1e9, 14), {"k1": 0.04, "k2": 3e7, "k3": 1e4}
    options = {"args": tuple(rates.values()), "rtol": 1e-6, "atol": 1e-18}
    expected = solve_ivp(rhs, (0, 1e9), [1, 0, 0], "Radau", t, **options).y.T
    np.testing.assert_allclose(ppe.ode(rhs, [1, 0, 0])(t, **rates), expected, rtol=1e-4)


def test_repeated_doses_match_superposition():
    doses = [(24, "A", 2), (0.3, "A", "D"), (12, "A", "2*D"), (12, "A", 1), (99, "A", 1)]
    model = ppe.ode(CHAIN.rhs, [0, 0], observe="B", doses=doses)
    t = np.linspace(0, 36, 37)
    parts = [(0.3, 3), (12, 7), (24, 2)]
    expected = sum(bateman((t - at).clip(0), 0.9, 0.25, amount) for at, amount in parts)
    np.testing.assert_allclose(model(t, k1=0.9, k2=0.25, D=3), expected, atol=1e-8)


def test_a_reading_at_the_time_of_a_dose_comes_after_it():
    model = ppe.ode({"A": "-k*A"}, [0], doses=[(0, "A", 1), (0.1 * 3, "A", 1)])
    np.testing.assert_allclose(model([-1, 0, 0.29, 0.3], k=0), [0, 1, 1, 2])


@pytest.mark.parametrize(
    "rhs",
    [
        {"A": "where(500 < t < 500.01, 100, 0) - k*A"},
        lambda t, u, k: [np.where((t > 500) & (t < 500.01), 100, 0) - k * u[0]],
    ],
)
def test_a_short_infusion_is_not_stepped_over(rhs):
    expected = 100 / 0.002 * -np.expm1(-0.002 * 0.01) * np.exp(-0.002 * 499.99)
    assert ppe.ode(rhs, [0])([1000], k=0.002) == pytest.approx([expected], rel=1e-6)


def test_the_time_of_a_switch_can_be_fitted():
    def closed(t, lag, k):
        return np.exp(-k * np.maximum(t - lag, 0))

    y, start = noisy(closed(T, 3.2, 0.4), 0.01), {"lag": 3, "k": 0.3}
    result, expected = (
        ppe.estimate(ppe.Problem(model, T, y, start=start), "linear")
        for model in (ppe.ode({"A": "-k*A*(t > lag)"}, [1]), closed)
    )
    assert_same_fit(result, expected, 0.01)


def test_a_state_that_runs_out_stays_at_zero():
    found = ppe.ode({"h": "-k*sqrt(h)"}, [4])(T, k=0.5)
    np.testing.assert_allclose(found, (2 - T / 4).clip(0) ** 2, atol=1e-6)


@pytest.mark.parametrize("rhs", [{"u": "k*u^2"}, lambda t, u, k: [k * float(u[0]) ** 2]])
def test_a_solution_that_blows_up_fails_alone_and_in_silence(rhs, capfd):
    k = np.random.default_rng(0).uniform(-0.2, 0.12, (60, 1))
    evaluator = evaluator_of(ppe.ode(rhs, [1]), T, {"k": 0.01})
    expected = np.where(k * T < 1, 1 / (1 - k * T), np.nan)
    np.testing.assert_allclose(evaluator.values(k), expected, rtol=1e-3)
    values, jacobian = evaluator.linearise(k[:20])
    sound = k[:20, 0] < 0.08
    np.testing.assert_allclose(values, expected[:20], rtol=1e-3)
    np.testing.assert_allclose(jacobian[sound, 0], (T * expected[:20] ** 2)[sound], rtol=1e-3)
    assert capfd.readouterr() == ("", "")


def test_zero_over_zero_fails_alone():
    evaluator = evaluator_of(ppe.ode({"S": "-S/(K + S)"}, ["S0"]), T, {"K": 1, "S0": 3})
    points = np.tile([1.0, 3], (40, 1))
    points[7] = 0
    assert np.flatnonzero(np.isnan(evaluator.values(points)).any(axis=1)).tolist() == [7]


@pytest.mark.parametrize("rhs", [{"x": "v", "v": "-k*x"}, {"x": "-k*sign(x)*(k > 2)", "v": "0"}])
def test_endless_work_is_given_up(rhs):
    evaluator = evaluator_of(ppe.ode(rhs, [1, 0]), T, {"k": 1})
    assert np.isnan(evaluator.values(np.array([[1], [1e14], [1.5]]))).any(axis=1).tolist() == [
        0,
        1,
        0,
    ]


def test_a_posterior_that_borders_on_blow_up():
    t = np.linspace(0.1, 1, 6)
    y, options = (
        1 / (1 - 0.8 * t),
        {"noise": Gaussian(3), "start": [0.5], "prior": {"k": st.norm(0.8, 0.5)}},
    )
    result = ppe.estimate(ppe.Problem(ppe.ode({"u": "k*u^2"}, [1]), t, y, **options), "imh", seed=1)
    k = np.linspace(-3, 0.9999, 20_000)
    density = np.exp(-((1 / (1 - k[:, None] * t) - y) ** 2).sum(axis=1) / 18 - 2 * (k - 0.8) ** 2)
    assert result.mean["k"] == pytest.approx(
        np.average(k, weights=density), abs=0.1 * result.std["k"]
    )


def test_predictions_at_any_times_and_of_any_state():
    result, closed = (ppe.estimate(chain_problem(m), "linear", seed=1) for m in (CHAIN, bateman))
    t = np.array([40, 0, 3.3, 3.3, 1e-3])
    found, expected = result.predict(t), closed.predict(t)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(found.std, expected.std, rtol=1e-3, atol=1e-12)
    hidden, expected = result.predict(2, observe="A"), closed.derive("A0*exp(-2*k1)")
    assert (hidden.mean, hidden.std) == pytest.approx((expected.mean, expected.std), rel=1e-3)
    assert result.predict(observe=["A", "B", "A0 - A - B"]).mean.shape == (len(T), 3)
    with pytest.raises(ppe.InputError, match="no state and no parameter"):
        result.predict(2, observe="A + C")
    with pytest.raises(ppe.InputError, match="has none"):
        closed.predict(2, observe="A")


def test_columns_of_x_set_each_experiment(tmp_path):
    x = pd.DataFrame({"time": np.tile(T[::2], 3), "A0": np.repeat([1.0, 5, 2], 8), "note": "a"})
    x = x.sample(20, random_state=1)
    y, start = noisy(bateman(x.time, 0.9, 0.25, x.A0)), {"k1": 1, "k2": 0.3}
    closed = ppe.Problem(lambda x, k1, k2: bateman(x["time"], k1, k2, x["A0"]), x, y, start=start)
    result = ppe.estimate(ppe.Problem(CHAIN, x, y), "linear")
    assert_same_fit(result, ppe.estimate(closed, "linear"))
    result.save(tmp_path / "fit.nc")
    found = ppe.load(tmp_path / "fit.nc").predict({"time": [2], "A0": [10]}).mean
    assert found == pytest.approx([bateman(2, result.best["k1"], result.best["k2"], 10)])


def test_sets_with_their_own_times_share_one_stack(monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(30), rng.integers(8, 11, 30))
    t, points = rng.uniform(0, 12, len(labels)), rng.uniform([0.8, 0.1, 1], [2, 0.4, 5], (30, 3))
    model = ppe.ode(CHAIN.rhs, CHAIN.initial, observe="B", integrator="lsoda")
    dataset = ppe.Problem(model, t, 0 * t + 1, start=TRUTH).datasets[0]
    sets = Ragged(dataset, labelled(labels), points[0], np.outer([-np.inf, np.inf], [1, 1, 1]))
    sets.values(points)
    runs, stack = [], lsoda.Stack
    monkeypatch.setattr(lsoda, "Stack", lambda *given: runs.append(1) or stack(*given))
    values, jacobian = sets.linearise(points)
    np.testing.assert_allclose(values, bateman(t, *points[labels].T), rtol=1e-7)
    np.testing.assert_allclose(jacobian[2], values / points[labels, 2], rtol=1e-5)
    assert len(runs) == 1


def test_text_is_saved_whole_and_a_function_is_passed_again(tmp_path):
    text = ppe.ode(CHAIN.rhs, [0, 0], observe="B", doses=[(0, "A", "A0")])
    function = ppe.ode(traced, ["A0", 0], observe=1)
    for model, again in ((text, None), (function, function)):
        result = ppe.estimate(chain_problem(pickle.loads(pickle.dumps(model))), "linear")
        result.save(tmp_path / "fit.nc")
        loaded = ppe.load(tmp_path / "fit.nc", model=again)
        assert loaded.predict(3, observe=0).mean == pytest.approx(result.predict(3, observe=0).mean)
    with pytest.raises(ppe.InputError, match="Pass it again"):
        ppe.load(tmp_path / "fit.nc").predict(3, observe=0)


@pytest.mark.parametrize(
    ("model", "t", "truth"),
    [
        (ppe.ode({"S": "-V*S/(K + S)"}, ["S0"]), 250 * T, {"V": 1e-7, "K": 4e-5, "S0": 1.5e-4}),
        (ppe.ode({"N": "r*N*(1 - N/K)"}, ["N0"]), 50 * T, {"r": 0.02, "K": 1e9, "N0": 3e6}),
        (ppe.ode({"T": "(air - T)/tau"}, ["T0"]), 300 * T, {"air": -18, "tau": 700, "T0": 25}),
        (
            ppe.ode({"x": "v", "v": "-w2*x - c*v"}, ["x0", 0]),
            np.linspace(0, 0.1, 60),
            {"w2": 6e4, "c": 25, "x0": 0.003},
        ),
    ],
)
def test_no_start_is_needed_in_any_units(model, t, truth):
    curve = model(t, **truth)
    y = noisy(curve, 0.02 * abs(curve).max(axis=0))
    expected = ppe.estimate(ppe.Problem(model, t, y, start=truth), "linear", starts=1)
    assert_same_fit(ppe.estimate(ppe.Problem(model, t, y), "linear"), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rhs": "-k*A"}, "a formula for each state"),
        ({"rhs": {"dA/dt": "-k*A"}}, "plain name"),
        ({"rhs": {"A": "-k*A +"}}, "In the formula"),
        ({"rhs": lambda u, t, k: -k * u}, "the time, then the states"),
        ({"rhs": lambda t, u, k: [k, k]}, "2 derivative"),
        ({"rhs": lambda t, u, k: None}, "must return a real number"),
        ({"rhs": lambda t, u, k: 1j * k * u}, "complex state"),
        ({"initial": [1, 2]}, "one for each state"),
        ({"initial": {}}, "no value for A"),
        ({"initial": {"a": 1}}, "not a state"),
        ({"initial": ["A"]}, "such as A0"),
        ({"initial": [np.nan]}, "finite number"),
        ({"observe": "a"}, "not a state"),
        ({"observe": 1}, "not a state"),
        ({"doses": (1, "A", 1)}, r"must be \(time, state, amount\)"),
        ({"doses": [(-1, "A", 1)]}, "before t0"),
        ({"doses": [(np.inf, "A", 1)]}, "finite number"),
        ({"t0": None}, "finite number"),
    ],
)
def test_a_bad_statement_says_what_is_wrong(arguments, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.Problem(ppe.ode(**{"rhs": {"A": "-k*A"}, "initial": [1]} | arguments), T, np.exp(-T))


def test_data_of_another_shape_point_to_observe():
    with pytest.raises(ppe.InputError, match="observe="):
        ppe.Problem(ppe.ode(CHAIN.rhs, [1, 0]), T, np.exp(-T))


@pytest.mark.parametrize("rhs", [{"A": "-k1*k2*A", "B": "0"}, CHAIN.rhs])
def test_parameters_that_no_data_could_determine_are_named(rhs):
    problem = ppe.Problem(ppe.ode(rhs, [1, 0], observe="A"), T, noisy(np.exp(-0.3 * T)))
    with pytest.raises(ppe.IdentifiabilityError, match="k2"):
        ppe.estimate(problem, "linear", starts=1)


@pytest.mark.parametrize("source", [0, 1e-18, 1e-3])
def test_slopes_of_a_parameter_near_zero_and_of_a_tiny_state(source):
    model = ppe.ode({"A": "source - A", "B": "-k*B"}, [1, 1e-12])
    evaluator = evaluator_of(model, T[:5], {"source": 1, "k": 0.5})
    slopes = evaluator.linearise(np.array([[source, 0.5]]))[1].reshape(2, 5, 2)
    np.testing.assert_allclose(slopes[0, :, 0], -np.expm1(-T[:5]), rtol=1e-5)
    np.testing.assert_allclose(slopes[1, :, 1], -1e-12 * T[:5] * np.exp(-T[:5] / 2), rtol=1e-5)


@pytest.mark.parametrize("fast", [1e6, 1e10, 1e13])
def test_a_fast_equilibrium_that_starts_in_balance(fast, capfd):
    model = ppe.ode({"A": "fast*(B - A) - k*A", "B": "fast*(A - B)"}, [1, 1], observe="B")
    np.testing.assert_allclose(model(T, fast=fast, k=0.2), np.exp(-0.1 * T), rtol=1e-5)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "rhs",
    [
        {"A": "500*(t > lag) - k*A", "clock": "1"},
        {"A": "500*heaviside(clock - lag, 1) - k*A", "clock": "1"},
        lambda t, u, lag, k: [(500 if t > lag else 0) - k * u[0], 1],
    ],
)
def test_an_input_that_sets_in_on_an_empty_state(rhs):
    def closed(t, lag, k):
        return -500 / k * np.expm1(-k * np.maximum(t - lag, 0))

    model, truth = ppe.ode(rhs, [0, 0], observe=0), {"lag": 3.2, "k": 0.4}
    np.testing.assert_allclose(model(T, **truth), closed(T, **truth), rtol=1e-7, atol=1e-6)
    y = noisy(closed(T, **truth), 10)
    result, expected = (
        ppe.estimate(ppe.Problem(one, T, y, start=truth), "linear", starts=1)
        for one in (model, closed)
    )
    assert_same_fit(result, expected, 0.01)


def test_many_sets_with_their_own_times():
    rng = np.random.default_rng(0)
    labels, truth = np.repeat(np.arange(20), 16), rng.uniform([0.8, 0.1, 3], [1.3, 0.3, 8], (20, 3))
    t = np.tile(T, 20) * rng.uniform(0.8, 1.2, len(labels))
    y, kept = noisy(bateman(t, *truth[labels].T)), rng.random(len(t)) < 0.95
    fits, expected = (
        ppe.estimate_many(model, t[kept], y[kept], "linear", by=labels[kept], start=TRUTH)
        for model in (CHAIN, bateman)
    )
    assert fits.ok.all()
    for name in TRUTH:
        assert (abs(fits.best[name] - expected.best[name]) < 0.01 * expected.std[name]).all()
        np.testing.assert_allclose(fits.std[name], expected.std[name], rtol=0.01)


@pytest.mark.parametrize("ka", [0.7, 2.5])
def test_of_two_rates_that_can_trade_places_the_first_is_the_quicker(ka):
    model = ppe.ode({"gut": "-ka*gut", "c": "ka*gut - ke*c"}, [320, 0], observe="c/V")
    y = noisy(model(2 * T - 0.7, ka=ka, ke=0.1, V=32), 0.2)
    result = ppe.estimate(ppe.Problem(model, 2 * T - 0.7, y), "linear")
    assert result.best["ka"] == pytest.approx(ka, abs=4 * result.std["ka"])


@pytest.mark.parametrize(
    ("method", "kind"), [("linear", {"local": ["k1"]}), ("ml", {"random": {"k1": "lognormal"}})]
)
def test_groups_with_their_own_times_and_doses(method, kind):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(8), 16)
    x = {"t": np.tile(T, 8) * rng.uniform(0.8, 1.2, 128), "A0": rng.uniform(3, 8, 8)[labels]}
    y = noisy(bateman(x["t"], rng.lognormal(0, 0.3, 8)[labels], 0.25, x["A0"]))
    result, expected = (
        ppe.estimate(ppe.Problem(model, x, y, by=labels, start=[0.9, 0.2], **kind), method)
        for model in (CHAIN, lambda x, k1, k2: bateman(x["t"], k1, k2, x["A0"]))
    )
    assert_same_fit(result, expected, 0.01)


def test_an_epidemic_that_grows_from_a_seed_needs_no_start():
    rates = {"S": "-beta*S*I/5e6", "E": "beta*S*I/5e6 - E/3", "I": "E/3 - gamma*I"}
    model = ppe.ode(rates, {"S": 5e6, "E": 0, "I": "I0"}, observe="0.01*E/3")
    t, truth = np.arange(3.0, 121, 3), {"beta": 0.6, "gamma": 0.25, "I0": 200}
    cases = model(t, **truth) * np.random.default_rng(1).normal(1, 0.1, len(t))
    start = ppe.Problem(model, t, cases).parameters.start
    assert start == pytest.approx([*truth.values()], rel=0.5)


def test_a_prediction_keeps_the_times_before_a_blow_up():
    t = np.linspace(0, 0.8, 12)
    y = noisy(1 / (1 - t))
    models = ppe.ode({"u": "k*u^2"}, ["u0"]), lambda t, k, u0: u0 / (1 - k * u0 * t)
    solved, exact = (ppe.estimate(ppe.Problem(m, t, y, start=[1, 1]), "linear") for m in models)
    found = solved.predict([0.9, 2])
    assert found.std[0] == pytest.approx(exact.predict(0.9).std, rel=1e-4)
    assert np.isnan(found.mean[1]) and "no finite value" in found.notes[0]


def test_doses_as_an_array_and_a_quantity_as_a_time():
    model = ppe.ode(lambda t, u, k: -k * u, 0, doses=np.array([[1, 0, 2.5]]))
    assert model(2.0, k=1) == pytest.approx(2.5 / np.e)
    with pytest.raises(ppe.InputError, match="plain numbers"):
        ppe.ode({"A": "-k*A"}, [1], t0=pytest.importorskip("pint").Quantity(1, "s"))
