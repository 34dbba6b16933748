"""Models whose value at one x depends on the others."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid, odeint, solve_ivp

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from ppe_framework.results.plots.series import series_of
from tests.cases import X
from tests.results.kinds import fit, four

pytestmark = pytest.mark.filterwarnings("error")
TRUTH = {"c": 293, "A": 2, "k": 0.3}
NEW = np.array([9, 2.5, 14, 2.5, 0.25])


def cooling(t, c, A, k):
    return c + A * np.exp(-k * t)


def integrated(t, c, A, k):
    return odeint(lambda u, _: -k * (u - c), c + A, t, rtol=1e-11, atol=1e-11)[:, 0]


def solved(t, c, A, k):
    span = t[0], t[-1]
    return c + solve_ivp(lambda _, u: -k * u, span, [A], t_eval=t, rtol=1e-9, atol=1e-12).y[0]


def exact(model, x, method="linear", sigma=0.02, **truth):
    truth = truth or TRUTH
    problem = ppe.Problem(model, x, model(x, **truth), noise=Gaussian(sigma), start=truth)
    return fit(problem, method, starts=1)


FORMS = {
    "first": (lambda t, **p: cooling(t - t[0], **p), np.asarray),
    "least": (lambda t, **p: cooling(t - t.min(), **p), np.asarray),
    "odeint": (integrated, np.asarray),
    "solve_ivp": (solved, np.asarray),
    "frame": (lambda x, **p: cooling(x.t - x.t.iloc[0], **p), lambda t: pd.DataFrame({"t": t})),
    "dict": (lambda x, **p: integrated(x["t"] * x["unit"], **p), lambda t: {"t": t, "unit": 1}),
    "tuple": (lambda x, **p: integrated(x[1], **p), lambda t: (np.ones(len(t)), t)),
    "matrix": (lambda x, **p: integrated(x[:, 0], **p), lambda t: np.column_stack([t, t**2])),
    "dates": (
        lambda t, **p: cooling((t - t[0]) / np.timedelta64(1, "D"), **p),
        lambda t: np.datetime64("2026-01-01T00") + (24 * t).astype("timedelta64[h]"),
    ),
}


def form(name, method="linear"):
    model, as_x = FORMS[name]
    return exact(lambda x, c, A, k: model(x, c=c, A=A, k=k), as_x(X), method), as_x


@pytest.mark.parametrize("name", FORMS)
def test_the_curve_keeps_the_datas_origin(name):
    (result, as_x), right = form(name), exact(cooling, X)
    for t in (NEW, NEW[:1], NEW[1:2]):
        assert four(result.predict(as_x(t))) == pytest.approx(four(right.predict(t)), abs=2e-5)
    assert result.predict(as_x(NEW[:1])).mean == pytest.approx([293.1344], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "method"),
    [("first", "auto"), ("first", "imh"), ("odeint", "imh"), ("frame", "linear")],
)
def test_invert_x_sigma_and_the_plot_keep_it_too(name, method):
    (result, as_x), right = form(name, method), exact(cooling, X, method)
    for call in (
        lambda r, as_x: r.invert(293.8),
        lambda r, as_x: r.predict(as_x(np.array([3.0])), x_sigma=0.1),
    ):
        found, wanted = call(result, as_x), call(right, np.asarray)
        assert four(found) == pytest.approx(four(wanted), abs=0.2 * np.max(wanted.std))
    t, curve = next(series_of(result, 0)).curve[:2]
    assert len(t) >= 200 and curve == pytest.approx(cooling(t, **TRUTH), abs=1e-5)


def test_before_the_origin():
    assert form("first")[0].predict(-1).mean == pytest.approx(cooling(-1, **TRUTH))
    with pytest.raises(ppe.UnsupportedError, match="depend on the others"):
        form("odeint")[0].predict(-1)


@pytest.mark.parametrize("arrange", [np.stack, np.concatenate, np.column_stack])
def test_several_outputs_in_any_arrangement(arrange):
    result = exact(lambda t, c, A, k: arrange([integrated(t, c, A, k), k * (t - t[0])]), X)
    right = arrange([cooling(NEW, **TRUTH), 0.3 * NEW])
    assert result.predict(NEW).mean == pytest.approx(right)


@pytest.mark.parametrize("b", [0, 2])
def test_a_centred_x(b):
    """With b = 0 the fit itself stays put under any x, but its uncertainty does not."""
    result = exact(lambda x, a, b: a + b * (x - x.mean()), X, sigma=0.5, a=1, b=b)
    for x in (np.array([7.0]), np.linspace(0, 9, 2000)):
        found = result.predict(x)
        assert found.mean == pytest.approx(1 + b * (x - 4.5), abs=1e-6)
        assert found.std == pytest.approx(0.5 * np.sqrt(0.1 + (x - 4.5) ** 2 / 82.5))
    with pytest.raises(ppe.UnsupportedError, match="depend on the others"):
        result.predict([20.5, 30])


SUMS = {
    "cumsum": lambda t, a, k: a * np.cumsum(np.exp(-k * t)),
    "convolve": lambda t, a, k: np.convolve(a * np.exp(-k * t), [0.5, 0.3, 0.2])[: len(t)],
    "coarse": lambda t, a, k: cumulative_trapezoid(a * np.exp(-k * t), t, initial=0),
}


@pytest.mark.parametrize("name", SUMS)
def test_sums_over_the_grid(name):
    model = SUMS[name]
    result, right = exact(model, X, sigma=0.002, a=2, k=0.3), model(np.arange(12.0), 2, 0.3)
    assert result.predict([9, 3, 11, 10]).mean == pytest.approx(right[[9, 3, 11, 10]])
    for x in (2.5, 20, np.arange(0, 9.1, 0.5), np.linspace(0, 9, 200)):
        with pytest.raises(ppe.UnsupportedError, match="depend on the others"):
            result.predict(x)
    assert next(series_of(result, 0)).curve[1] == pytest.approx(right[:10])


def test_a_convolution_that_minds_its_step_takes_a_finer_grid():
    def model(t, a, k):
        response = np.exp(-((t - 2) ** 2) / 0.5)
        return np.convolve(a * t**2 * np.exp(-k * t), response)[: len(t)] * (t[1] - t[0])

    fine = np.linspace(0, 10, 201)
    found = exact(model, fine[::2], a=2, k=1).predict(fine)
    assert found.mean == pytest.approx(model(fine, 2, 1), abs=1e-5)


def test_groups_with_origins_of_their_own():
    def model(x, c, A, k):
        return cooling(x.t - x.groupby("run").t.transform("first"), c, A, k)

    result = exact(model, pd.DataFrame({"t": X, "run": list("aaaaabbbbb")}))
    found = result.predict({"t": [6.5, 6.5], "run": ["a", "b"]})
    assert found.mean == pytest.approx(cooling(np.array([6.5, 1.5]), **TRUTH))


def test_a_finer_mesh():
    coarse, fine = (tuple(np.meshgrid(*[np.linspace(0, 3, n)] * 2)) for n in (4, 7))
    result = exact(lambda x, a, b: a * x[0] + b * x[1], coarse, a=1, b=2)
    assert result.predict(fine).mean == pytest.approx(fine[0] + 2 * fine[1])
    result = exact(lambda x, a, b: a * (x[0] - x[0].min()) + b * x[1], coarse, a=1, b=2)
    with pytest.raises(ppe.UnsupportedError, match="depend on the others"):
        result.predict((fine[0] + 1, fine[1]))
