"""lmfit's methods, and its models against its own fits of them."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cloudpickle
import lmfit
import numpy as np
import ppe_lmfit
import pytest
from lmfit.models import ConstantModel, ExpressionModel, GaussianModel, LinearModel, VoigtModel

import ppe_framework as ppe
from tests import cases

# Before 1.3.4, the fits by lmfit itself warn about UFloat.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::ppe_framework.CheckWarning", "ignore:Using UFloat"
)
X = np.linspace(0, 10, 60)
LOCAL = ["least_squares", "nelder", "powell", "lbfgsb", "bfgs", "cg", "tnc", "slsqp", "cobyla"]


@pytest.mark.parametrize("method", LOCAL)
def test_methods_give_the_same_refits(method):
    unit = np.array(list(ppe.estimate(cases.puromycin(), "linear").std.values()))
    ours, theirs = (
        ppe.estimate(cases.puromycin(), "forward", draws=4, seed=1, starts=1, solver=solver).samples
        for solver in ("batched", {"name": "lmfit", "method": method})
    )
    assert (ours - theirs) / unit == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("method", ["differential_evolution", "dual_annealing"])
def test_global_methods(method):
    solver = ppe.create("solver", "lmfit", method=method)
    assert ppe.estimate(cases.sine(), "linear", solver=solver, starts=1).best["w"] == pytest.approx(
        3
    )
    with pytest.raises(ppe.InputError, match="finite bounds"):
        ppe.estimate(cases.puromycin(), "linear", solver=solver)


def test_an_unknown_method_is_refused():
    with pytest.raises(ppe.InputError, match="nelder"):
        ppe.create("solver", "lmfit", method="simplex")


def two_peaks():
    model = GaussianModel() + GaussianModel(prefix="b_") + ConstantModel(prefix="floor_")
    params = model.make_params(amplitude=3, center=3, sigma=0.6, b_amplitude=2, floor_c=0.2)
    params.add("gap", 3.5, min=0)
    params["b_center"].expr = "center + gap"
    params["b_sigma"].expr = "fwhm / 2"  # by way of another expression
    params["floor_c"].vary = False
    params.update_constraints()
    return model, params


def voigt():
    model = VoigtModel() + LinearModel()
    return model, model.make_params(amplitude=5, center=5, sigma=0.5, slope=0.1, intercept=1)


def expression():
    model = ExpressionModel("a * exp(-k * x)")
    return model, model.make_params(a=3, k=0.4)


def own_function():
    model = lmfit.Model(lambda x, a, k: a * np.sin(k * x))
    params = lmfit.Parameters(usersyms={"double": lambda value: 2 * value})
    params.add_many(("half", 0.5), ("a", 2))
    params.add("k", expr="double(half)")
    return model, params


@pytest.mark.parametrize("build", [two_peaks, voigt, expression, own_function])
def test_a_model_gives_what_lmfit_gives(build):
    model, params = build()
    y = np.random.default_rng(1).normal(model.eval(params, x=X), 0.03)
    before = params.valuesdict()
    result = ppe.estimate(ppe_lmfit.problem(model, X, y, params), "linear", starts=1)
    assert params.valuesdict() == before
    theirs = model.fit(y, params, x=X)
    assert set(result.names) == {*theirs.var_names, "noise.sigma"}
    for name in theirs.var_names:
        one = theirs.params[name]
        assert result.best[name] == pytest.approx(one.value, abs=0.01 * one.stderr)
        assert result.std[name] == pytest.approx(one.stderr, rel=1e-3)


def test_bounds_keywords_and_several_variables():
    model = lmfit.Model(lambda u, v, a, b, c=0.0: a * u + b * v + c, independent_vars=["u", "v"])
    params = model.make_params(a={"value": 1, "max": 1.5})
    x, noise = {"u": X, "v": np.cos(X)}, ppe.noise.Gaussian(0.1)
    y = 2 * X + np.cos(X)
    bounded = ppe_lmfit.problem(model, x, y, params, noise=noise, fixed={"c": 0})
    assert bounded.names == ("a", "b")
    assert ppe.estimate(bounded, "linear").best["a"] == pytest.approx(1.5)
    freed = ppe_lmfit.problem(model, x, y, params, noise=noise, bounds={"a": (0, None)})
    assert ppe.estimate(freed, "linear").best == pytest.approx({"a": 2, "b": 1, "c": 0}, abs=1e-8)


def test_a_problem_travels_to_another_process():
    model, params = two_peaks()
    y = np.random.default_rng(1).normal(model.eval(params, x=X), 0.03)
    problem = ppe_lmfit.problem(model, X, y, params)
    here, there = (
        ppe.estimate(one, "linear", starts=1).best
        for one in (problem, cloudpickle.loads(cloudpickle.dumps(problem)))
    )
    assert here == there


def test_expressions_are_offered_as_derived_quantities():
    model, params = two_peaks()
    derived = ppe_lmfit.problem(model, X, X, params).datasets[0].model.derived
    values = {"amplitude": 3, "center": 1, "sigma": 2, "gap": 4, "b_amplitude": 1, "floor_c": 0}
    assert derived["b_center"](values) == 5
    assert derived["b_fwhm"](values) == pytest.approx(8 * np.log(2), rel=1e-6)
    assert derived["height"](values) == pytest.approx(3 / (2 * np.sqrt(2 * np.pi)), rel=1e-6)


@pytest.mark.parametrize("build", [expression, own_function])
def test_a_study_on_threads_gives_the_serial_numbers_and_changes_nothing(build):
    model, params = build()
    y = model.eval(params, x=X)
    problem = ppe_lmfit.problem(model, X, y, params, noise=ppe.noise.Gaussian(0.03))
    truth = {name: params[name].value for name in problem.names}
    linear = ppe.estimator("linear", solver="lmfit", starts=1)
    study = partial(ppe.coverage, problem, [linear], truth=truth, repeats=24, seed=1)
    serial, filters, interval = study(), list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # so that a race would show
    try:
        with ThreadPoolExecutor(4) as pool:
            assert study(executor=pool).table.equals(serial.table)
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters and not serial.table.failed.any()


def test_an_expression_model_recovers_from_an_error():
    model, params = expression()
    adapted = ppe_lmfit.problem(model, X, X, params).datasets[0].model
    with pytest.raises(ValueError):
        adapted.predict(X, {"a": np.ones(2), "k": 1})
    assert adapted.predict(X, {"a": 2, "k": 1}) == pytest.approx(2 * np.exp(-X))


def test_bad_input():
    with pytest.raises(ppe.InputError, match=r"lmfit\.Model"):
        ppe_lmfit.problem(cases.line, X, X)
    with pytest.raises(ppe.InputError, match="lacks slope, intercept"):
        ppe_lmfit.problem(LinearModel(), X, X, lmfit.Parameters())
    model = lmfit.Model(lambda u, v, a: a * u * v, independent_vars=["u", "v"])
    with pytest.raises(ppe.InputError, match="lacks v"):
        ppe_lmfit.problem(model, {"u": X}, X)


def test_a_peaks_width_and_height_can_be_derived_from_a_result():
    model, params = two_peaks()
    y = np.random.default_rng(1).normal(model.eval(params, x=X), 0.03)
    result = ppe.estimate(ppe_lmfit.problem(model, X, y, params), "linear", starts=1, seed=1)
    fitted = model.fit(y, params, x=X).uvars  # with their correlations
    fwhm = np.sqrt(8 * np.log(2)) * fitted["sigma"]
    height = fitted["b_amplitude"] / (np.sqrt(2 * np.pi) * fwhm / 2)
    for name, expected in {"fwhm": fwhm, "b_height": height}.items():
        found, u = result.derive(name), expected.std_dev
        assert found.mean == pytest.approx(expected.nominal_value, abs=5 * u / np.sqrt(4000))
        assert found.std == pytest.approx(u, rel=5 / np.sqrt(2 * 4000))
