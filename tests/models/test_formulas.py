import dataclasses
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppe_framework.base.errors import InputError
from ppe_framework.models.formula_functions import FUNCTIONS
from ppe_framework.models.formula_syntax import MAX_BRACKETS, MAX_DEPTH, MAX_LENGTH
from ppe_framework.models.formulas import formula
from tests.reference import NIST

X = np.array([0.5, 1.0, 2.0, 4.0])
MICRO, MU = "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*x^2 + 1", 3 * X**2 + 1),
        ("-x^2*a", -3 * X**2),
        ("2^3^2/a*x^-1", 512 / 3 / X),
        ("a·x² \N{MINUS SIGN} x⁻¹", 3 * X**2 - 1 / X),
        ("y = a*np.exp(-x)", 3 * np.exp(-X)),
        ("y ~ ln(x)\n + a", np.log(X) + 3),
        ("f(t) = a*t", 3 * X),
        ("e^(-a*x)", np.exp(-3 * X)),
        ("pi + π + np.pi + math.e + a", np.full(4, 3 * np.pi + np.e + 3)),
        ("007 + .5e1 + 1/2 + a*x", 12.5 + 3 * X),
        ("(x > 0.7) + (x >= a) - -(x == 2)", [0, 1, 2, 2]),
        ("where(1 <= x < a, x, 0)", [0, 1, 2, 0]),
        ("x > 0.7 & x < a | x == 0.5", [1, 1, 1, 0]),
        ("a if not x > 1 else x % a", [3, 3, 2, 1]),
        ("max(x, 1) + clip(x, 1, a)", [2, 2, 4, 7]),
        ("erf(x)*gamma(a + 1)", [6 * math.erf(x) for x in X]),
        ("a/(1 + 1j*x)", 3 / (1 + 1j * X)),
    ],
)
def test_values(text, expected):
    model = formula(text)
    assert list(model.parameters) == ["a"]
    predicted = model.predict(X, {"a": 3})
    assert predicted.shape == X.shape
    np.testing.assert_allclose(predicted, expected, rtol=1e-14)


def test_a_certified_fit():
    case = NIST["Eckerle4"]
    model = formula("y = (b1/b2) * exp(-0.5*((x-b3)/b2)^2)")
    residuals = case.y - model.predict(case.x, dict(zip(case.names, case.values, strict=True)))
    assert np.sqrt(residuals @ residuals / case.dof) == pytest.approx(case.sigma, rel=1e-9)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_runs_and_takes_no_output_argument(name):
    arguments = ",".join(["x"] * FUNCTIONS[name].arity)
    assert np.isfinite(formula(f"{name}({arguments})").predict(1.0 if "cosh" in name else 0.5, {}))
    with pytest.raises(InputError, match="takes"):
        formula(f"{name}({arguments}, x)")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("z*exp(-k*x) + a*z", "z k a"),
        ("b if x > c else a", "b c a"),
        ("lambda*gamma + e + E + I + beta*x + in", "lambda gamma e E I beta in"),
        ("min + (max - min)*sqrt(1 - e^2)", "min max e"),
        ("λ*exp(-x/τ₁)", "λ τ₁"),
        (f"{MICRO}*x + {MU}", MICRO),
    ],
)
def test_parameters_come_in_order_of_appearance(text, names):
    assert list(formula(text).parameters.items()) == [(name, None) for name in names.split()]


def test_columns_are_data():
    model = formula("rate = V*conc/(K + conc) + `T (K)`").with_columns(["unused", "conc"])
    assert (list(model.parameters), model.data) == (["V", "K"], ("conc", "T (K)"))
    assert model.response == "rate"
    table = {"conc": [1, 3], "T (K)": [10, 20], "unused": ["p", "q"]}
    for x in (table, pd.DataFrame(table), pd.DataFrame(table).to_records()):
        predicted = model.predict(x, {"V": np.array([[4.0], [8.0]]), "K": 1.0})
        np.testing.assert_array_equal(predicted, [[12, 23], [14, 26]])


@pytest.mark.parametrize(
    ("typed", "column"), [("pi", "pi"), ("e", "e"), ("R²", "R²"), ("a.b", "a.b"), (MU, MICRO)]
)
def test_a_column_wins_over_other_readings(typed, column):
    model = formula(f"{typed}^k", [column])
    np.testing.assert_allclose(model.predict({column: X}, {"k": 2.0}), X**2)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X, "dict or a data frame"),
        ({"x": X, "Time": X}, "Did you mean 'Time'"),
        ({"x": X, "time": ["early"] * 4}, "'time' must be numbers"),
        ({"x": X, "time": np.arange(4).astype("timedelta64[s]")}, "such as seconds"),
    ],
)
def test_bad_data(x, message):
    with pytest.raises(InputError, match=message):
        formula("a*x*time", ["time"]).predict(x, {"a": 1.0})


def test_arithmetic_is_floating_point():
    assert formula("x*x").predict(np.array([300], dtype=np.int16), {}) == 90_000
    with np.errstate(all="ignore"):
        assert formula("9**9**9**9").predict(0.0, {}) == np.inf
        assert formula("1/a").predict(0.0, {"a": 0.0}) == np.inf
        assert np.isnan(formula("a^0.5").predict(0.0, {"a": -1.0}))


def test_complex_steps_give_derivatives():
    predicted = formula("(x - k)^2 + where(x > k, exp(k*x), 0)").predict(X, {"k": 1.5 + 1e-30j})
    exact = 2 * (1.5 - X) + (X > 1.5) * X * np.exp(1.5 * X)
    np.testing.assert_allclose(predicted.imag / 1e-30, exact, rtol=1e-13)


class Proxy(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, value):
        self.value = value

    def __array__(self, *args, **kwargs):
        raise AssertionError("a traced value has no array")

    def __array_ufunc__(self, ufunc, method, *inputs):
        return self.__array_function__(ufunc, (), inputs, {})

    def __array_function__(self, function, types, args, kwargs):
        return Proxy(function(*(getattr(arg, "value", arg) for arg in args)))


def test_proxies_pass_through():
    model = formula("where(0 < x < k, -k^2, erf(k/x)) + min(k, x)")
    traced = model.predict(X, {"k": Proxy(1.5)})
    np.testing.assert_array_equal(traced.value, model.predict(X, {"k": 1.5}))


def test_is_a_frozen_picklable_value():
    model = formula("erf(a*t) + (t > 1)", ["t"])
    copy = pickle.loads(pickle.dumps(model))
    assert copy == model
    assert dataclasses.asdict(copy) == {"text": model.text, "columns": ("t",)}
    np.testing.assert_array_equal(copy.predict(X, {"a": 1.0}), model.predict(X, {"a": 1.0}))
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.text = "x"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + 2x", r"character 6.*write 2\*x"),
        ("2(x + a)", r"2\*\("),
        ("(a)(x)", r"\)\*\("),
        ("a(1 - x)", r"a\*\(\.\.\.\)"),
        ("a*sin x", r"sin\(x\)"),
        ("a*exp^(-x)", r"exp\(\.\.\.\)"),
        ("Exp(x)", "Did you mean 'exp'"),
        ("a*Time s", "`Time s`"),
        ("0,5*x", "decimals"),
        ("a*x[0]", "names of their columns"),
        ("log(y) = a*x", "plain name"),
        ("y = a*y + x", "both sides"),
        ("e^(k*x) + e", "Euler"),
        ("a*(x", "never closed"),
        ("a*x)", "closes no bracket"),
        ("a*x +", r"near '\+'"),
        ("a // x", "character 4"),
        ("1e999*x", "too large"),
        ("y = ", "nothing to compute"),
        (None, "is text"),
        ("open(x)", "not a known function"),
        ("np.load(x)", "not a known function"),
        ("os.exp(x)", "not a known function"),
        ("x.__class__", "not a known constant"),
        ("(x).real", "not allowed"),
        ("__import__('os')", "not allowed"),
        ("lambda: x", "not allowed"),
        ("exp(x, out=x)", "not allowed"),
        ("exp(*x)", "operand is missing"),
        ("exp(**x)", "operand is missing"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        formula(text)


def test_formulas_at_the_limits_work():
    assert formula("x" + "+x" * MAX_DEPTH).predict(1.0, {}) == MAX_DEPTH + 1
    assert formula("x" + "^x" * MAX_DEPTH).predict(1.0, {}) == 1
    assert formula("abs(" * MAX_BRACKETS + "x" + ")" * MAX_BRACKETS).predict(-1.0, {}) == 1


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("x" * (MAX_LENGTH + 1), MAX_LENGTH),
        ("(" * (MAX_BRACKETS + 1) + "x" + ")" * (MAX_BRACKETS + 1), MAX_BRACKETS),
        ("x" + "+x" * (MAX_DEPTH + 1), MAX_DEPTH),
        ("x" + "+x" * 9000, MAX_DEPTH),
        ("x" + "^x" * 9000, MAX_DEPTH),
        ("-" * 19_000 + "x", MAX_DEPTH),
    ],
    ids=range(6),
)
def test_formulas_past_the_limits_are_refused_briefly(text, limit):
    with pytest.raises(InputError, match=rf"\b{limit}\b") as caught:
        formula(text)
    assert len(str(caught.value)) < 300


PIECES = [*"xae2.+-*/^(),<=&`² ", "exp(", "where(", " if ", " else ", " not ", "1j"]


@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_refused_or_gives_one_value_a_row(text):
    try:
        model = formula(text)
    except InputError:
        return
    with np.errstate(all="ignore"):
        predicted = model.predict(
            dict.fromkeys(["x", *model.data], X), dict.fromkeys(model.parameters, 0.5)
        )
    assert predicted.shape == X.shape


@given(st.lists(st.tuples(st.sampled_from("+-*/"), st.sampled_from(["a", "x", "x^2", "-a^-x"]))))
def test_precedence_is_that_of_python(terms):
    text = "a" + "".join(sign + term for sign, term in terms)
    expected = eval(text.replace("^", "**"), {"a": 1.5, "x": 0.5})
    assert formula(text).predict(0.5, {"a": 1.5}) == pytest.approx(expected)
