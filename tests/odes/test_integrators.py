"""The compiled integrator beside LSODA, and how one of the two is chosen."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import special

import ppe_framework as ppe
from tests.odes.solutions import INTEGRATORS, assert_matches, evaluator_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning"),
    pytest.mark.skipif("numba" not in INTEGRATORS, reason="ppe-numba is not installed"),
]

T = np.linspace(0.5, 6, 12)
HARD = {
    "Robertson": (
        {"a": "k3*b*c - k1*a", "b": "k1*a - k3*b*c - k2*b^2", "c": "k2*b^2"},
        {"initial": [1, 0, 0]},
        np.geomspace(1e-4, 1e7, 12),
        [1e4, 0.04, 3e7],
    ),
    "Oregonator": (
        {"a": "s*(b + a*(1 - q*a - b))", "b": "(c - (1 + a)*b)/s", "c": "w*(a - c)"},
        {"initial": [1, 2, 3]},
        60 * T,
        [77.27, 8.375e-6, 0.161],
    ),
    "Duffing": ({"u": "v", "v": "sin(f*t) - u^3 - d*v"}, {"initial": [0, 0]}, 4 * T, [1.3, 0.3]),
    "spiking": (
        {"v": "v^2 + I"},
        {"initial": [0], "events": [("v > 5", {"v": "-r"})]},
        2 * T,
        [1.2, 2],
    ),
    "settling": (
        {"A": "feed - k*A^2", "B": "A^n/(1 + A^n) - B"},
        {"initial": [0, 0], "steady": {"feed": 0.1}},
        np.append(T, np.inf),
        [2, 0.5, 1.5],
    ),
    "threshold": ({"A": "k", "B": "where(A > c, 5, 0) - B"}, {"initial": [0, 0]}, T, [2, 3.3]),
}


@pytest.mark.parametrize("case", HARD)
def test_the_two_agree(case):
    rates, options, t, point = HARD[case]
    point, found = np.array(point, float), []
    for name in ("lsoda", "numba"):
        evaluator = evaluator_of(ppe.ode(rates, integrator=name, **options), t, point)
        found.append(np.vstack([one[0] for one in evaluator.linearise(point[None])]))
    errors = abs(found[0] - found[1]).max(axis=1) / abs(found[0]).max(axis=1)
    assert errors[0] < 2e-5 and errors.max() < 3e-4


FUNCTIONS = """exp; exp2; expm1; log; log2; log10; log1p; sqrt; cbrt; square; sin; cos; tan; arcsin;
    arccos; arctan; sinh; cosh; tanh; arcsinh; arctanh; erf; erfc; ndtr; expit; abs(-a); sign(-a)*a;
    floor(-9*a)*a; ceil(9*a)*a; mod(-3, a); hypot(a, 2); a^3; 3^a; min(a, 0.5); max(a, 0.5);
    heaviside(a - 0.5, 0)*a; arctan2(a, -1); where(a > 0.5 and not a > 0.7 or a <= 0.2, a, -a)"""


@pytest.mark.parametrize("function", [one.strip() for one in FUNCTIONS.split(";")])
def test_each_function_is_compiled_with_its_slope(function):
    text = f"{function}(a)" if function.isalnum() else function
    model, formula = ppe.ode({"u": text}, [0], integrator="numba"), ppe.formula(f"x*({text})")
    assert_matches(model, T, lambda t, a: formula.predict(t, {"a": a}), [[0.13], [0.62], [0.83]])


def test_the_slopes_of_a_relaxation_oscillator_are_made_right_at_the_optimum():
    model = ppe.ode({"u": "v", "v": "mu*(1 - u^2)*v - u"}, [2, 0], observe="u", integrator="numba")
    t = np.linspace(100, 3000, 10)
    (evaluator := evaluator_of(model, t, point := np.array([1000.0]))).calibrate(point)
    expected = (model(t, mu=1000.1) - model(t, mu=999.9)) / 0.2
    np.testing.assert_allclose(evaluator.linearise(point[None])[1][0, 0], expected, rtol=3e-3)


@pytest.mark.parametrize("first", [0, 3, 3.299])
def test_a_jump_on_a_state_is_crossed_wherever_it_stands(first):
    model = ppe.ode(
        {"A": "k", "B": "where(A > 3.3, 5, 0) - B"}, [first, 0], observe="B", integrator="numba"
    )
    for k in np.linspace(0.7, 3, 12):
        assert model(T, k=k) == pytest.approx(
            -5 * np.expm1(-(T - (3.3 - first) / k).clip(0)), abs=1e-7
        )


@pytest.mark.parametrize(
    ("rhs", "used"),
    [
        ({"A": "-k*A"}, "numba"),
        (lambda t, u, k: -k * u, "numba"),
        (lambda t, u, k: -k * float(u[0]), "lsoda"),
        (lambda t, u, k: -k * u * special.j0(0 * u[0]), "lsoda"),
        ({"A": "-k*A*(A > 0)"}, "lsoda"),
    ],
)
def test_the_fastest_that_can_take_the_model_runs_and_is_recorded(rhs, used):
    y = np.random.default_rng(1).normal(np.exp(-0.3 * T), 0.01)
    result = ppe.estimate(ppe.Problem(ppe.ode(rhs, [1]), T, y, start=[0.3]), "linear")
    assert result.options["integrator"] == used
    assert ("ppe-numba" in result.versions) == (used == "numba")


def test_a_number_may_be_floor_divided_by_a_parameter():
    model = ppe.ode(lambda t, u, k, gap: -k * (24 // gap) * u, [1])
    assert model(T, k=0.1, gap=7) == pytest.approx(np.exp(-0.3 * T), rel=1e-7)


@pytest.mark.parametrize("whole", [np.floor, np.trunc, lambda u: u - np.fmod(u, 1)])
def test_slopes_allow_for_a_jump_where_a_state_is_rounded(whole):
    model = ppe.ode(lambda t, u, k: [k, whole(u[0])], [0, 0], observe=1)
    t, k = np.array([1.0, 2.0, 3.0]), np.array([0.8])
    values, slopes = evaluator_of(model, t, k).linearise(k[None])
    assert values[0] == pytest.approx([0, 0.75, 2.25], abs=1e-5)
    assert slopes[0, 0] == pytest.approx(np.array([0, 1, 3]) / k**2, abs=1e-2)


def test_one_that_is_named_is_not_replaced():
    with pytest.raises(ppe.UnsupportedError, match="can't be traced"):
        ppe.ode(lambda t, u, k: -k * float(u[0]), [1], integrator="numba")(T, k=1)


def test_lsoda_takes_over_from_an_integrator_that_is_wrong_at_the_optimum(monkeypatch):
    cls = type(ppe.create("integrator", "numba"))

    def biased(self, stretch, advance=cls.advance):
        reached = advance(self, stretch)
        stretch.path[:] *= 1.05
        return reached

    monkeypatch.setattr(cls, "advance", biased)
    y = np.random.default_rng(1).normal(np.exp(-0.3 * T), 0.001)
    result = ppe.estimate(ppe.Problem(ppe.ode({"A": "-k*A"}, [1]), T, y, start=[0.3]), "linear")
    assert result.options["integrator"] == "lsoda"
    assert result.best["k"] == pytest.approx(0.3, abs=4 * result.std["k"])


ENDLESS = """
import ppe_framework as ppe
rates = {f"u{i}": f"w*(u{(i + 1) % 150} - u{(i - 1) % 150}) - 1e-9*u{i}^3" for i in range(150)}
model = ppe.ode(rates, [1] + [0] * 149, integrator="numba")
model([1], w=1)
print("ready", flush=True)
model({"t": [1] * 2000, "w": range(10**6, 10**6 + 2000)})
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signal for one process")
def test_ctrl_c_stops_hours_of_compiled_work():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + ENDLESS
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
