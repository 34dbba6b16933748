"""From the mathematics of SBML and PEtab to the text of a `ppe.formula`.

Every id stands in backticks, so that it can be found and replaced, and is never taken for a
constant or a function. Every operation stands in brackets. A bare t is the time.
"""

import math
import re
from collections.abc import Callable, Mapping

import libsbml

import ppe_framework as ppe

NAME = re.compile(r"`(\w+)`")
TIME = re.compile(r"(?<![\w`])t(?![\w`])")
RESERVED = ("t", "x", "observable", "experiment", "condition", "started")  # the columns of x

# Those with any number of operands, and their value with none.
CHAINS = {"plus": ("+", "0"), "times": ("*", "1"), "and": ("and", "1"), "or": ("or", "0")}
COMPARISONS = {"eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="}
UNARY = {"ln": "log({})", "ceiling": "ceil({})", "minus": "(-{})", "not": "(not {})"}
UNARY |= {"petab_log": "log({})", "factorial": "gamma({} + 1)"}
UNARY |= {name: name + "({})" for name in ("exp", "abs", "floor", "ceil", "sign", "log2")}
for _name, _reciprocal in {"sin": "csc", "cos": "sec", "tan": "cot"}.items():
    for _h in ("", "h"):
        UNARY |= {_name + _h: f"{_name}{_h}({{}})", _reciprocal + _h: f"(1 / {_name}{_h}({{}}))"}
        UNARY[f"arc{_name}{_h}"] = f"arc{_name}{_h}({{}})"
        UNARY[f"arc{_reciprocal}{_h}"] = f"arc{_name}{_h}(1 / {{}})"
BINARY = {
    "minus": "({0} - {1})",
    "divide": "({0} / {1})",
    "power": "({0} ^ {1})",
    "root": "({1} ^ (1 / {0}))",
    "log": "(log({1}) / log({0}))",
    "petab_log": "(log({0}) / log({1}))",  # PEtab has the base last
    "quotient": "(sign({0} / {1}) * floor(abs({0} / {1})))",
    "rem": "(sign({0}) * mod(abs({0}), abs({1})))",
    "implies": "((not {0}) or {1})",
}
KINDS = {
    libsbml.AST_FUNCTION_POWER: "power",
    libsbml.AST_FUNCTION_ROOT: "root",
    libsbml.AST_FUNCTION_LOG: "log",
    libsbml.AST_FUNCTION_DELAY: "delay",
}


def symbol(name: str) -> str:
    """The name that an id has in the equations."""
    return f"{name}__model" if name in RESERVED else name


def quoted(name: str) -> str:
    return f"`{symbol(name)}`"


def number(value: float) -> str:
    if not math.isfinite(value):
        return "(0 / 0)" if math.isnan(value) else f"({math.copysign(1, value)} / 0)"
    return repr(float(value)) if value >= 0 else f"({float(value)!r})"


def substituted(formula: str, meaning: Callable[[str], str]) -> str:
    return NAME.sub(lambda match: meaning(match[1]), formula)


def parse(text: str, where: str, scope: Mapping[str, str]) -> str:
    """A formula from a table. `scope` has the formulas that some ids stand for."""
    settings = libsbml.L3ParserSettings()
    settings.setComparisonCaseSensitivity(True)
    settings.setParseUnits(False)
    # libsbml would take the ids pi and avogadro for constants, and read log in another way.
    own = re.sub(r"\b(?!(?:time|true|false|inf)\b)([A-Za-z_]\w*)\b(?!\s*\()", r"_\1", text)
    own = re.sub(r"\blog\s*\(", "petab_log(", own.replace("**", "^"))
    if (tree := libsbml.parseL3FormulaWithSettings(own, settings)) is None:
        raise ppe.InputError(f"{where}: {text!r} is not a formula.")
    names = {f"_{name}": scope.get(name, quoted(name)) for name in re.findall(r"\w+", text)}
    return translate(tree, where, names, {})


def translate(
    node: libsbml.ASTNode,
    where: str,
    scope: Mapping[str, str],
    functions: Mapping[str, libsbml.FunctionDefinition],
) -> str:
    """A tree of libsbml's, with the calls of `functions` written out."""
    if node.getType() == libsbml.AST_NAME_TIME:
        return "t"
    if node.getType() == libsbml.AST_NAME:
        return scope.get(node.getName(), quoted(node.getName()))
    if node.isNumber() or node.isConstant():
        return number(node.getValue())
    name = KINDS.get(node.getType()) or node.getOperatorName() or node.getName()
    parts = [translate(child, where, scope, functions) for child in _operands(node, name)]
    if node.getType() == libsbml.AST_FUNCTION and name in functions:
        called, others = functions[name], {k: f for k, f in functions.items() if k != name}
        names = [called.getArgument(i).getName() for i in range(called.getNumArguments())]
        if len(names) != len(parts) or called.getBody() is None:
            raise ppe.InputError(f"{where}: the call of {name} does not suit its definition.")
        return translate(called.getBody(), where, dict(zip(names, parts, strict=True)), others)
    if (formula := _applied(name, parts)) is None:
        raise ppe.UnsupportedError(
            f"{where}: the function {name}, with {len(parts)} argument(s), is not supported."
        )
    return formula


def _operands(node: libsbml.ASTNode, name: str) -> list[libsbml.ASTNode]:
    """libsbml reads a long sum as a deep tree, which would need too many brackets."""
    found = [node.getChild(i) for i in range(node.getNumChildren())]
    while name in CHAINS and found and found[0].getType() == node.getType():
        found[:1] = [found[0].getChild(i) for i in range(found[0].getNumChildren())]
    return found


def _applied(name: str, parts: list[str]) -> str | None:
    if name in CHAINS:
        sign, neutral = CHAINS[name]
        return f"({f' {sign} '.join(parts) or neutral})"
    if name in COMPARISONS and len(parts) > 1:
        return f"({f' {COMPARISONS[name]} '.join(parts)})"
    if name == "xor" and parts:
        return f"mod({' + '.join(f'({part} != 0)' for part in parts)}, 2)"
    if name in ("min", "max") and parts:
        return f"{name}({parts[0]}, {_applied(name, parts[1:])})" if parts[1:] else parts[0]
    if name == "piecewise":
        if len(parts) < 2:
            return parts[0] if parts else number(math.nan)
        return f"where({parts[1]}, {parts[0]}, {_applied(name, parts[2:])})"
    template = {1: UNARY, 2: BINARY}.get(len(parts), {}).get(name)
    return template and template.format(*parts)
