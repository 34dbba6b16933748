"""Sums and products of models, as objects, as text and in files."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework import testing
from ppe_framework.base import registry
from ppe_framework.models.model_text import read_model
from tests.shapes.test_guesses import NOISE, X, assert_near, fit, peak

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


def root(x, area, b):
    return area + b * np.sqrt(x)


@pytest.fixture
def own_registry(monkeypatch):
    installed = registry.installed()
    monkeypatch.setattr(installed, "plugins", list(installed.plugins))


def test_arithmetic_with_every_kind_of_operand():
    gaussian = ppe.model("gaussian")
    model = np.float64(2) * (1 - gaussian) * ppe.formula("exp(-k*x)") + root + "k*x"
    assert list(model.parameters) == ["area", "center", "sigma", "k", "area_2", "b"]
    values = {"area": [3], "center": [4], "sigma": [1], "k": 0.1, "area_2": 5, "b": 6}
    wanted = 2 * (1 - peak(3, 4, 1)) * np.exp(-0.1 * X) + root(X, 5, 6) + 0.1 * X
    assert pickle.loads(pickle.dumps(model)).predict(X, values) == pytest.approx(wanted)
    components = model.components(X, values)
    assert list(components) == ["exp(-k*x)", "gaussian[0] * exp(-k*x)", "root", "k*x"]
    assert sum(components.values()) == pytest.approx(wanted)
    with pytest.raises(ppe.InputError, match="not with a list"):
        gaussian + [1.0]  # noqa: RUF005


def test_names_that_clash_are_numbered():
    model = sum(map(ppe.model, ["gaussian", "lorentzian", "gaussian"]))
    assert " ".join(model.parameters) == (
        "area center sigma area_2 center_2 gamma area_3 center_3 sigma_3"
    )
    assert [*model.derived(model.parameters)][-2:] == ["height_3", "fwhm_3"]
    assert [*model.components(X, model.parameters)][-1] == "gaussian_2[0]"
    assert "tau_2" in (ppe.model("exponential") + "tau*x").parameters


def test_a_sum_passes_the_conformance_kit():
    testing.check_model(read_model("voigt(count=2) + polynomial(degree=0)"))


@pytest.mark.parametrize(
    ("text", "curve", "truth"),
    [
        (
            "exponential * sine",
            3 * np.exp(-X / 4) * np.sin(7 * X + 1),
            {"amplitude[0]": 3, "phase": 1},
        ),
        ("gaussian * sine", peak(5, 6, 1) * np.sin(9 * X), {"area[0]": 5, "center[0]": 6}),
        (
            "polynomial * (1 - gaussian)",
            (5 + X) * (1 - peak(0.3, 4, 0.3)),
            {"area[0]": 0.3, "c1": 1},
        ),
        (
            "gaussian + exponential",
            8 * np.exp(-X / 3) + peak(1, 4, 0.3),
            {"tau[0]": 3, "area[0]": 1},
        ),
        ("gaussian + a*exp(-k*x)", 8 * np.exp(-X / 5) + peak(1, 4, 0.3), {"k": 0.2, "area[0]": 1}),
        ("sine + sine", np.sin(3 * X) + np.sin(11 * X) / 2, {"frequency_2": 11 / (2 * np.pi)}),
    ],
)
def test_a_combination_needs_no_start(text, curve, truth):
    assert_near(fit(text, curve + NOISE), truth)


def test_a_product_has_one_free_scale():
    y = 3 * np.exp(-X / 4) * np.sin(7 * X + 1) + NOISE
    assert "amplitude_2" not in fit("exponential * sine", y).names
    assert_near(fit("exponential * sine", y, fixed={"amplitude": 2}), {"amplitude_2": 1.5})


def test_a_formula_reads_other_columns():
    x = {"x": X, "T": np.cos(X)}
    assert_near(fit("gaussian + a*T", peak(2, 3, 0.3) + np.cos(X) + NOISE, x=x), {"a": 1})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("voigt(count=3) + polynomial(degree=1)", "voigt(count=3) + polynomial(degree=1)"),
        ("y = voigt(2)*(1-step)", "voigt(count=2) * (1 - step())"),
        ("-gaussian + 1e-3*x^2", "-1 * gaussian() + 0.001 * x ** 2"),
        ("(a + b*x) * sine(origin=-2)", "(a + b * x) * sine(origin=-2)"),
        ("step", "step()"),
    ],
)
def test_text(text, shown):
    assert repr(read_model(text)) == shown
    assert repr(read_model(shown)) == shown


@pytest.mark.parametrize("text", ["a + step*(x > 2)", "step = a*x", "a*`sine` + b", "sin(x)*a"])
def test_a_formula_may_use_a_models_name(text):
    assert read_model(text) == ppe.formula(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gaussian() / x", r"only by \+, - and \*"),
        ("exp(gaussian())", r"only by \+, - and \*"),
        ("voigt(count=2", "never closed"),
        ("voigt(count=2) + ", r"voigt\(count=2\) \+"),
        ("voigt(1, 2)", r"the form voigt\(count\)"),
        ("voigt(count=len('ab'))", "plain values"),
        ("voigt(count=1.5)", "whole number"),
        ("+".join(["sine"] * 101), "at most 100 parts"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(ppe.InputError, match=message):
        read_model(text)


def test_a_saved_result_holds_its_model(tmp_path):
    model = ppe.model("exponential", response=peak(1, 1, 0.2)) + "c" + 2 * ppe.model("gaussian")
    y = model.predict(X, {"amplitude": 5, "tau": 1, "c": 1, "area": 1, "center": 7, "sigma": 0.3})
    result = ppe.estimate(ppe.Problem(model, X, y + NOISE), "linear", seed=1)
    result.save(tmp_path / "fit.nc")
    loaded = ppe.load(tmp_path / "fit.nc")
    assert loaded.predict([2.01, 11]).mean == pytest.approx(result.predict([2.01, 11]).mean)
    assert loaded.derive("fwhm[0]").mean == pytest.approx(result.derive("fwhm[0]").mean)


@pytest.mark.usefixtures("own_registry")
def test_a_result_opens_without_its_plugin(tmp_path):
    model, installed = ppe.model("gaussian"), registry.installed()
    result = fit("gaussian", peak(2, 3, 0.3) + NOISE)
    result.save(tmp_path / "fit.nc")
    installed.plugins = [plugin for plugin in installed.plugins if plugin.kind != "model"]
    assert ppe.load(tmp_path / "fit.nc").best == result.best
    assert ppe.load(tmp_path / "fit.nc", model).predict(3).mean == result.predict(3).mean


def test_a_function_among_the_parts_is_passed_again(tmp_path):
    model = ppe.model("lorentzian") + root
    y = stats.cauchy.pdf(X, 4, 0.3) + root(X, 1, 1) + NOISE
    result = ppe.estimate(ppe.Problem(model, X, y), "linear", seed=1)
    result.save(tmp_path / "fit.nc")
    with pytest.raises(ppe.InputError, match="Pass it again"):
        ppe.load(tmp_path / "fit.nc").predict(3)
    assert ppe.load(tmp_path / "fit.nc", model).predict(3).mean == result.predict(3).mean


@pytest.mark.usefixtures("own_registry")
def test_a_ready_made_name_gives_way_to_the_users_own():
    provider = registry.installed().find("model", "step").provider

    @ppe.register("step", kind="model")
    @dataclass(frozen=True)
    class Step:
        @property
        def parameters(self):
            return {"rise": None}

        def predict(self, x, values):
            return values["rise"] * (x > 5)

    model = read_model(f"step + {provider}:step")
    assert list(model.parameters) == ["rise", "amplitude", "center", "sigma"]
