"""All the mathematics that a formula may use.

Everything goes through operators and NumPy's dispatch, so that complex numbers and tracing
proxies pass, and so that 1/0 and (-1)^0.5 give inf and NaN as they do in an array.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class FormulaFunction(NamedTuple):
    function: Callable[..., Any]
    arity: int


def _indicator(test: Callable[..., Any], arity: int = 2) -> FormulaFunction:
    # Truth is 1.0 or 0.0: NumPy's booleans can't be negated, and True + True is True.
    return FormulaFunction(lambda *arguments: np.where(test(*arguments), 1.0, 0.0), arity)


_NUMPY_UNARY = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "square",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinc", "radians", "degrees",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
    "abs", "sign", "floor", "ceil", "real", "imag", "conj", "angle",
)  # fmt: skip
_NUMPY_BINARY = ("power", "arctan2", "hypot", "logaddexp", "minimum", "maximum", "heaviside", "mod")
_SPECIAL_UNARY = ("erf", "erfc", "erfcx", "erfinv", "ndtr", "expit", "logit", "gamma", "gammaln")
_SPECIAL_BINARY = ("beta", "gammainc", "gammaincc", "jv", "yv", "iv", "kv")
_ALIASES = {
    "ln": "log", "pow": "power", "min": "minimum", "max": "maximum", "lgamma": "gammaln",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh",
}  # fmt: skip

FUNCTIONS: dict[str, FormulaFunction] = {
    **{name: FormulaFunction(getattr(np, name), 1) for name in _NUMPY_UNARY},
    **{name: FormulaFunction(getattr(np, name), 2) for name in _NUMPY_BINARY},
    **{name: FormulaFunction(getattr(special, name), 1) for name in _SPECIAL_UNARY},
    **{name: FormulaFunction(getattr(special, name), 2) for name in _SPECIAL_BINARY},
    "voigt_profile": FormulaFunction(special.voigt_profile, 3),
    "where": FormulaFunction(lambda test, yes, no: np.where(np.not_equal(test, 0.0), yes, no), 3),
    "clip": FormulaFunction(lambda value, low, high: np.minimum(np.maximum(value, low), high), 3),
}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in _ALIASES.items()}

OPERATORS: dict[type[ast.AST], FormulaFunction] = {
    ast.Add: FormulaFunction(operator.add, 2),
    ast.Sub: FormulaFunction(operator.sub, 2),
    ast.Mult: FormulaFunction(operator.mul, 2),
    ast.Div: FormulaFunction(np.divide, 2),
    ast.Pow: FUNCTIONS["power"],
    ast.Mod: FUNCTIONS["mod"],
    ast.USub: FormulaFunction(operator.neg, 1),
    ast.UAdd: FormulaFunction(lambda value: value, 1),
    ast.Lt: _indicator(np.less),
    ast.LtE: _indicator(np.less_equal),
    ast.Gt: _indicator(np.greater),
    ast.GtE: _indicator(np.greater_equal),
    ast.Eq: _indicator(np.equal),
    ast.NotEq: _indicator(np.not_equal),
    ast.And: _indicator(np.logical_and),
    ast.Or: _indicator(np.logical_or),
    ast.Not: _indicator(np.logical_not, 1),
}


def comparison_chain(links: list[ast.cmpop]) -> FormulaFunction:
    """`a < x <= b`, with each operand evaluated once."""
    tests = [OPERATORS[type(link)].function for link in links]

    def holds(*operands: Any) -> Any:
        truth = tests[0](operands[0], operands[1])
        for place, test in enumerate(tests[1:], start=1):
            truth = truth * test(operands[place], operands[place + 1])
        return truth

    return FormulaFunction(holds, len(tests) + 1)
