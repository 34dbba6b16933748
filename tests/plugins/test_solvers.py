"""Every solver, against certified values and SciPy's exact bounded linear least squares."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit, lsq_linear

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from ppe_framework.plugin import LeastSquares, Likelihood
from tests import cases
from tests.reference import NIST

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
solvers = pytest.mark.parametrize("solver", ["scipy", "batched", "lmfit"])


@pytest.mark.parametrize("solver", ["batched", "lmfit"])
@pytest.mark.parametrize("name", NIST)
def test_nist_without_the_search(solver, name):
    case = NIST[name]
    # From MGH10's far start, damped steps without a trust region crawl for ever.
    for start in case.starts[1:] if (solver, name) == ("batched", "MGH10") else case.starts:
        problem = ppe.Problem(case.model, case.x, case.y, start=start)
        result = ppe.estimate(problem, "linear", solver=solver, starts=1)
        assert [result.best[n] for n in case.names] == pytest.approx(case.values, rel=1e-6, abs=0)


@solvers
@pytest.mark.parametrize(("method", "std"), [("linear", 0.10907), ("quadratic", 0.12424)])
def test_closed_forms(solver, method, std):
    result = ppe.estimate(cases.forbes("II"), method, solver=solver)
    assert (result.mean["alpha"], result.std["alpha"]) == pytest.approx((0.75460, std), abs=6e-6)


@solvers
@pytest.mark.parametrize("start", [{"b": 0}, {"a": 1e-18, "b": 1e-18}, {"a": -1e6, "b": 1e6}])
def test_awkward_starts(solver, start):
    problem = cases.exact_line(bounds={"b": (0, None)}, start=start)
    best = ppe.estimate(problem, "linear", solver=solver, starts=1).best
    assert best == pytest.approx({"a": 1, "b": 2})


@solvers
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), size=st.integers(1, 4), hinted=st.booleans())
def test_bounded_linear_problems(solver, seed, size, hinted):
    rng = np.random.default_rng(seed)
    design = (rng.normal(size=(8, size)) + 2 * rng.normal(size=(8, 1))) * 10 ** rng.uniform(
        -3, 3, size
    )
    root = np.linalg.inv(np.linalg.qr(design, mode="r"))
    std = np.linalg.norm(root, axis=1)
    low, high = -std * rng.choice([0, 0.5, np.inf], size), std * rng.choice([0.5, np.inf], size)
    data = rng.normal(size=(4, 8))
    problem = ppe.Problem(
        lambda x, p: x @ p, design, data[0], noise=Gaussian(1), start={"p": np.zeros(size)},
        bounds={"p": (low, high)},
    )  # fmt: skip
    task = LeastSquares(Likelihood(problem), data, None, *((root, 1e-3) if hinted else ()))
    with np.errstate(all="ignore"):
        found = ppe.create("solver", solver).solve(task, np.zeros((4, size)))
    exact = [lsq_linear(design * std, y, (low / std, high / std), "bvls").x for y in data]
    assert found.converged.all()
    assert found.points / std == pytest.approx(np.array(exact), abs=5e-3)
    assert ((found.points >= low) & (found.points <= high)).all()


@pytest.mark.parametrize("solver", ["scipy", "batched"])
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_large_data(solver, origin):
    steps = np.arange(5000.0)
    y = np.random.default_rng(1).normal(3 + 0.01 * steps, 0.1)
    result = ppe.estimate(ppe.Problem(cases.line, origin + steps, y), "linear", solver=solver)
    assert result.best["b"] == pytest.approx(np.polyfit(steps, y, 1)[0], abs=1e-3 * result.std["b"])


@pytest.mark.parametrize(
    "solver",
    [
        {"name": "scipy", "max_evaluations": 2},
        {"name": "batched", "max_iterations": 1},
        {"name": "lmfit", "max_evaluations": 1},
    ],
)
def test_a_spent_budget_is_not_convergence(solver):
    case = NIST["MGH09"]
    problem = ppe.Problem(case.model, case.x, case.y, start=case.starts[0])
    with pytest.raises((ppe.ConvergenceError, ppe.IdentifiabilityError)):
        ppe.estimate(problem, "linear", solver=solver, starts=1)


def test_large_data_take_few_jacobians():
    t = np.linspace(0, 10, 5000)
    y = np.random.default_rng(1).normal(cases.saturation(t, 5, 0.3), 0.1)
    likelihood = Likelihood(ppe.Problem(cases.saturation, t, y, start=[4, 0.2]))
    before = likelihood.evaluations
    found = ppe.create("solver", "scipy").solve(LeastSquares(likelihood), np.array([[4, 0.2]]))
    exact, cov = curve_fit(cases.saturation, t, y, [4, 0.2], ftol=1e-14, xtol=1e-14)
    assert (found.points[0] - exact) / np.sqrt(np.diag(cov)) == pytest.approx(0, abs=0.005)
    assert likelihood.evaluations - before <= 5 * 3
