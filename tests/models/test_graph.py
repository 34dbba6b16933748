"""A traced model against plain calls, and its derivatives against differences."""

import numpy as np
import pandas as pd
import pytest
import scipy.special as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import ppe_framework as ppe
from ppe_framework.graph.differentiation import SLOPES
from ppe_framework.graph.tracing import Untraceable
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.traced import Traced
from ppe_framework.noise import Gaussian
from ppe_framework.plugin import Likelihood

X = np.linspace(0.1, 0.9, 6)
MATRIX = np.vander(X, 3)


def dataset(model, x=X, start=(0.5, 0.6, 0.7), **keywords):
    y = model(x.copy(), *np.array(start))
    return ppe.Problem(model, x, y, noise=Gaussian(1), start=start, **keywords).datasets[0]


def assert_is_exact(response, points):
    with np.errstate(all="ignore"):
        traced = Traced(response, with_x=False)
        assert traced.derivative
        values, jacobian = traced.linearise(points)
    assert np.array_equal(traced.values(points), values)
    for point, row, slopes in zip(points, values, jacobian, strict=True):
        assert row == pytest.approx(response.predict(point), rel=1e-12, abs=1e-14)
        steps = 1e-6 * np.eye(len(point))
        rises = [response.predict(point + step) - response.predict(point - step) for step in steps]
        assert slopes == pytest.approx(np.array(rises) / 2e-6, rel=1e-6, abs=1e-7)


POINTS = np.random.default_rng(0).uniform(0.3, 0.9, (4, 3))


@pytest.mark.parametrize("rule", SLOPES, ids=lambda rule: rule.__name__)
def test_each_rule(rule):
    function = sp.wofz if rule.__name__ == "wofz" else rule
    shift = 1 if rule is np.arccosh else 0

    def model(x, a, b, c):
        return c * function(*[shift + a * x, b - x / 3][: len(SLOPES[rule])])

    assert_is_exact(dataset(model), POINTS)


def through_views(x, a, b, c):
    out = np.exp(a * x)
    tail = out[3:]
    np.minimum(tail, b + 0.9, out=tail)
    out[::2] *= c
    out.reshape(2, 3)[1, 1] += a
    return out + tail.sum()


def accumulated(x, a, b, c):
    x -= 0.05
    total = np.zeros_like(x)
    total += a * x
    x *= 2
    total += b * x
    total[0] = c
    total[total > 1] = 1
    return total


def in_steps(x, a, b, c):
    state, path = a, []
    for step in x:
        state += step * (c - b * state)
        path.append(state)
    return np.array(path)


MODELS = {
    "views": through_views,
    "in place": accumulated,
    "a loop": in_steps,
    "matrix": lambda x, *p: MATRIX @ np.array(p) + np.dot(np.stack(p) ** 2, MATRIX.T),
    "both traced": lambda x, a, b, c: np.outer(x * a, [1, 2]) @ np.stack([b, c]),
    "polyval": lambda x, *p: np.polyval(p[0] * np.array([1, 2.0]), x * p[1]) * p[2],
    "sums": lambda x, a, b, c: np.cumsum(a * x) / np.sum(np.exp(b * x)) - (c * x).mean(),
    "axes": lambda x, *p: np.exp(-np.stack(p)[:, None] * x).sum(axis=0, keepdims=True)[0],
    "columns": lambda x, a, b, c: np.column_stack([a * x, np.sin(b + x), c + 0 * x]),
    "pieces": lambda x, a, b, c: np.where(x < a, b * (x - a), c * (x - a) ** 3),
    "joined": lambda x, a, b, c: np.concatenate([a * x[:2], np.roll(b * x, 1)[::-2], [c]]),
    "clip": lambda x, a, b, c: np.clip(a * x, b / 3, c / 2),
    "complex": lambda x, a, b, c: (a + 1j * b) / (1 + 1j * c * x),
    "modulus": lambda x, a, b, c: abs(a / (x - b + 1j * c)) + np.angle(a + 1j * x * c),
    "constant": lambda x, a, b, c: np.full_like(a * x, b) + c,
    "zero to a power": lambda x, a, b, c: ((x - 0.1) / a) ** b + np.sqrt(c * (x - 0.1)),
    "overflow": lambda x, a, b, c: c / (1 + np.exp(1e4 * (x - a) * b)) * (abs(x - a) > 0.05),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_graph_gives_what_plain_calls_do(name):
    assert_is_exact(dataset(MODELS[name]), POINTS)


def test_fixed_parameters_and_data_frames():
    frame = pd.DataFrame({"t": X, "u": X**2})
    response = dataset(lambda d, a, b, c: d.t * a + np.exp(-d["u"] / b) * c, frame, fixed={"b": 2})
    assert_is_exact(response, POINTS[:, :2])


UNARY = [np.sin, np.tanh, np.square, np.negative, np.cumsum, np.flip, lambda v: v / (2 + np.cos(v))]
BINARY = [np.add, np.subtract, np.multiply, np.logaddexp]
EXPRESSIONS = st.recursive(
    st.integers(0, 2).map(lambda i: lambda x, p: p[i] * x),
    lambda inner: st.one_of(
        st.builds(lambda f, u: lambda x, p: f(u(x, p)), st.sampled_from(UNARY), inner),
        st.builds(
            lambda f, u, v: lambda x, p: f(u(x, p), v(x, p)), st.sampled_from(BINARY), inner, inner
        ),
    ),
    max_leaves=6,
)


@settings(max_examples=40)
@given(EXPRESSIONS)
def test_random_expressions(expression):
    assert_is_exact(dataset(lambda x, *p: np.tanh(expression(x, p))), POINTS[:2])


@pytest.mark.parametrize(
    ("model", "linear"),
    [
        (lambda x, a, k, c: a * np.exp(-k * x) + c, [True, False, True]),
        (lambda x, a, b, c: a * (1 + b * x) + c * x**2, [True, False, True]),
        (lambda x, a, b, c: abs(a) * x + b + np.where(x < c, 0, b), [False, True, False]),
    ],
)
@pytest.mark.parametrize("traced", [True, False])
def test_linear_parameters_are_known(model, linear, traced):
    called = model if traced else lambda x, *p: model(x, *map(float, p))
    problem = ppe.Problem(called, X, X, noise=Gaussian(1), start=[0.5, 0.6, 0.7])
    found = Likelihood(problem).linear_parameters(np.array([0.5, 0.6, 0.7]))
    assert found.tolist() == linear


def test_a_branch_is_not_traced():
    with pytest.raises(Untraceable):
        Traced(dataset(lambda x, a, b, c: x * (a if b > 0 else c)), with_x=False)


def test_a_write_to_an_array_of_numbers_is_never_trusted_and_does_no_harm():
    buffer = np.zeros(6)

    def model(x, a, cap):
        buffer[:] = 3 * x
        np.minimum(buffer[3:], cap, out=buffer[3:])
        return a * buffer

    likelihood = Likelihood(ppe.Problem(model, X, X, noise=Gaussian(1), start=[1, 99]))
    assert np.isfinite(buffer).all()
    expected = 2 * np.minimum(3 * X, [9, 9, 9, 2, 2, 2]) - X
    assert likelihood.residuals(np.array([[2.0, 2]]))[0] == pytest.approx(expected)


class Keeper:
    """It keeps a buffer, and the result for the last rate."""

    def __init__(self):
        self.buffer, self.rate, self.shape = np.zeros(6), None, None

    def __call__(self, x, a, k):
        if self.rate is None or np.any(k != self.rate):
            self.rate, self.shape = k, np.exp(-k * x)
        self.buffer[:] = 0
        self.buffer += a * self.shape
        return self.buffer


def test_a_model_that_keeps_what_it_was_traced_with_goes_on_working():
    model, y = Keeper(), 2 * np.exp(-0.7 * X)
    problem = ppe.Problem(model, X, y, noise=Gaussian(0.01), start=[1.5, 0.5])
    model.rate = None
    problem.datasets[0].trace()
    assert model(X, 3.0, 1.0) == pytest.approx(3 * np.exp(-X))
    assert type(model.buffer) is np.ndarray
    assert ppe.estimate(problem, "linear").best == pytest.approx({"a": 2, "k": 0.7})


def test_a_global_that_changes_between_fits_is_seen():
    settings = {"gain": 1.0}
    problem = ppe.Problem(lambda x, a: settings["gain"] * a * x, X, 6 * X, noise=Gaussian(1))
    assert ppe.estimate(problem, "linear").best["a"] == pytest.approx(6)
    settings["gain"] = 2.0
    assert ppe.estimate(problem, "linear").best["a"] == pytest.approx(3)


def test_large_data_are_evaluated_in_blocks():
    x = np.linspace(0, 3, 60_001)
    response = dataset(lambda x, a, b, c: a * np.exp(-b * x) + c, x)
    values, jacobian = Traced(response, with_x=False).linearise(POINTS[:1])
    a, b, c = POINTS[0]
    np.testing.assert_allclose(values[0], a * np.exp(-b * x) + c)
    np.testing.assert_allclose(jacobian[0], [np.exp(-b * x), -a * x * np.exp(-b * x), 1 + 0 * x])


def test_a_graph_is_taken_though_the_model_fails_a_little_way_off():
    def edge(x, a, b):
        return a * np.sqrt(1e-6 - (b - 2) ** 2) * x

    x = np.arange(1.0, 9)
    dataset = ppe.Problem(edge, x, x, start=[1, 2]).datasets[0]
    limits = np.outer([-np.inf, np.inf], [1, 1])
    assert VerifiedEvaluator(dataset, np.array([1.0, 2]), limits).batched
