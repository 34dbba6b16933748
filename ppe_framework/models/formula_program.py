"""From a formula's syntax tree to a list of allowed steps. Any other construct is refused."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from typing import Any

from ppe_framework.base.errors import suggestion
from ppe_framework.models.formula_functions import (
    FUNCTIONS,
    OPERATORS,
    FormulaFunction,
    comparison_chain,
)
from ppe_framework.models.formula_syntax import MAX_DEPTH, TOO_DEEP, Token, canonical, parse, refuse

# A function applies to the top of the stack. A name pushes its value, and a number itself.
Step = FormulaFunction | str | complex

_MODULES = ("", "np", "numpy", "math", "special", "scipy.special")
_CONSTANTS = {"pi": math.pi, "π": math.pi} | {
    f"{module}.{name}": getattr(math, name)
    for module in ("np", "numpy", "math")
    for name in ("pi", "e")
}
# Many functions' names (gamma, beta, min, max) are fine for a parameter. These are slips.
_NEVER_PARAMETERS = {"exp", "log", "ln", "log10", "sqrt", "sin", "cos", "tan"}


class Postfix:
    """A checked formula in postfix order, with its names in order of first appearance."""

    def __init__(self, text: str, columns: tuple[str, ...]) -> None:
        syntax = parse(text, columns)
        self._text, self._tokens = text, syntax.tokens
        self._exact = {"x", *columns, *filter(None, [syntax.variable])}
        self._exact |= {token.name for token in syntax.tokens.values() if token.kind == "column"}
        self._alike = {canonical(name): name for name in sorted(self._exact)}
        self._spellings: dict[str, str] = {}
        self._uses: list[tuple[int, str]] = []
        self._euler: Token | None = None

        self.steps = self._flatten(syntax.tree)
        self.names = names = tuple(dict.fromkeys(name for _, name in sorted(self._uses)))
        self.data = tuple(name for name in names if name in self._exact)
        self.parameters = tuple(name for name in names if name not in self._exact)
        self.response = syntax.response
        if self._euler and "e" in names:
            reason = "e is both Euler's number and a parameter. Write exp(...), or rename it."
            refuse(text, reason, self._euler)
        if self.response in names:
            refuse(text, f"{self.response!r} stands on both sides. Solve the equation for it.")

    def run(self, values: Mapping[str, Any]) -> Any:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, FormulaFunction):
                stack[-step.arity :] = [step.function(*stack[-step.arity :])]
            else:
                stack.append(values[step] if isinstance(step, str) else step)
        return stack[0]

    def _flatten(self, tree: ast.expr) -> list[Step]:
        # Not recursive: a long sum is a deep tree.
        steps: list[Step] = []
        pending: list[tuple[ast.expr | FormulaFunction, int]] = [(tree, 0)]
        while pending:
            node, depth = pending.pop()
            if depth > MAX_DEPTH:
                refuse(self._text, TOO_DEEP)
            if isinstance(node, FormulaFunction):
                steps.append(node)
            elif isinstance(node, ast.Name):
                steps.append(self._leaf(self._tokens[node.id]))
            else:
                operation, operands = self._branch(node)
                pending.append((operation, depth))
                pending.extend((operand, depth + 1) for operand in reversed(operands))
        return steps

    def _branch(self, node: ast.expr) -> tuple[FormulaFunction, list[ast.expr]]:
        match node:
            case ast.BinOp(ast.Name(key), ast.Pow(), power) if self._is_euler(key, power):
                self._euler = self._tokens[key]
                return FUNCTIONS["exp"], [power]
            case ast.BinOp(left, sign, right):
                return OPERATORS[type(sign)], [left, right]
            case ast.UnaryOp(prefix, operand):
                return OPERATORS[type(prefix)], [operand]
            case ast.BoolOp(connective, [first, *rest]):
                others = rest[0] if len(rest) == 1 else ast.BoolOp(connective, rest)
                return OPERATORS[type(connective)], [first, others]
            case ast.Compare(left, links, rest):
                return comparison_chain(links), [left, *rest]
            case ast.IfExp(test, yes, no):
                return FUNCTIONS["where"], [test, yes, no]
            case ast.Call(ast.Name(key), arguments, []):
                return self._function(self._tokens[key], len(arguments)), arguments
            case ast.Tuple(elts=[_, *_]):
                refuse(self._text, "a comma only separates arguments. Write decimals as 0.5.")
        refuse(self._text, "an operand is missing, after a bracket or a comma.")

    def _is_euler(self, key: str, power: ast.expr) -> bool:
        """e^(-k*x) is an exponential, whereas the e of 1 - e^2 is a parameter."""
        if self._tokens[key].text != "e" or "e" in self._exact:
            return False
        leaves = (node for node in ast.walk(power) if isinstance(node, ast.Name))
        return any(self._tokens[leaf.id].kind != "number" for leaf in leaves)

    def _function(self, token: Token, count: int) -> FormulaFunction:
        module, _, name = token.text.rpartition(".")
        if module not in _MODULES or name not in FUNCTIONS:
            reason = (
                f"{token.text!r} is not a known function. For a product, write {token.text}*(...); "
                f"a column's name with brackets needs backticks. {suggestion(name, FUNCTIONS)}"
            )
            refuse(self._text, reason, token)
        arity = FUNCTIONS[name].arity
        if count != arity:
            reason = f"{name} takes {arity} argument{'s' * (arity > 1)}, but has {count}."
            refuse(self._text, reason, token)
        return FUNCTIONS[name]

    def _leaf(self, token: Token) -> Step:
        if token.kind == "number":
            return token.number
        name = token.name
        if name not in self._exact:
            name = self._alike.get(canonical(name), name)
        if name not in self._exact:
            if name in _CONSTANTS:
                return _CONSTANTS[name]
            if "." in name:
                reason = f"{name!r} is not a known constant. For a column, write `{name}`."
                refuse(self._text, reason, token)
            if name in _NEVER_PARAMETERS:
                refuse(self._text, f"{name} is a function. Write {name}(...).", token)
            name = self._spellings.setdefault(canonical(name), name)
        self._uses.append((token.position, name))
        return name
