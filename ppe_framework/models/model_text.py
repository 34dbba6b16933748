"""A model as text, such as "voigt(count=3) + polynomial(degree=1)". It is parsed, and never run."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.base.options import option_defaults
from ppe_framework.models.combination import combine
from ppe_framework.models.formula_functions import FUNCTIONS
from ppe_framework.models.formula_syntax import MAX_LENGTH, Syntax, parse, refuse
from ppe_framework.models.formulas import Formula
from ppe_framework.models.named import model

SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
WORDS = {"true": True, "false": False, "none": None}
BRACKETS = re.compile(r"""\"[^"]*"|'[^']*'|[()]""")


def plain_value(node: ast.expr) -> Any:
    """A literal. A bare word is text."""
    if isinstance(node, ast.Name):
        return WORDS.get(node.id.lower(), node.id)
    return ast.literal_eval(node)


def read_model(text: str, value: Callable[[ast.expr], Any] = plain_value) -> Any:
    """Registered models and formulas, joined by +, - and *. `value` reads a model's option.

    A formula may have a parameter called `step`. So the text is a formula, unless some model is
    called with brackets or some term of the sum has no other names than models'.
    """
    calls = [] if len(text) > MAX_LENGTH else list(_calls(text))
    if not calls:
        return Formula(text)
    syntax = parse(text, (), {call.start: call.end for call in calls})
    at = {call.start: call for call in calls}
    models = {key: at[one.position] for key, one in syntax.tokens.items() if one.position in at}
    words = {key for key, one in syntax.tokens.items() if one.kind in ("name", "column")}
    terms = [words.intersection(_keys(term)) for term in _terms(syntax.tree)]
    is_called = any(call.arguments for call in models.values())
    if not (is_called or any(term and term <= models.keys() for term in terms)):
        return Formula(text)
    try:
        return ModelParser(text, syntax, models, value).read(syntax.tree)
    except RecursionError:
        refuse(text, "it is nested too deeply.")


@dataclass(frozen=True)
class Call:
    """A model's `name`, and its `arguments` with their brackets, from `start` to `end`."""

    name: str
    arguments: str
    start: int
    end: int


def _calls(text: str) -> Iterator[Call]:
    names = {plugin.name for plugin in registry.available("model")} - FUNCTIONS.keys()
    providers = "|".join({re.escape(plugin.provider) for plugin in registry.available("model")})
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`[^`]*`|(?<![\w.])((?:(?:{providers}):)?(?:{known}))(?![\w.])(\s*\()?")
    end = 0
    while match := pattern.search(text, end):
        end = _closed(text, match.end() - 1) if match[2] else match.end()
        if match[1] and not re.match(r"\s*[=~](?!=)", text[end:]):  # "step = ..." names y
            yield Call(match[1], text[match.end(1) : end].strip(), match.start(), end)


def _closed(text: str, opening: int) -> int:
    depth = 0
    for match in BRACKETS.finditer(text, opening):
        if not (depth := depth + {"(": 1, ")": -1}.get(match[0], 0)):
            return match.end()
    refuse(text, f"the '(' at character {opening + 1} is never closed.")


def _keys(node: ast.expr) -> list[str]:
    return [one.id for one in ast.walk(node) if isinstance(one, ast.Name)]


def _terms(node: ast.expr) -> Iterator[ast.expr]:
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield node.right
        node = node.left
    yield node


@dataclass(frozen=True)
class ModelParser:
    text: str
    syntax: Syntax
    models: dict[str, Call]
    value: Callable[[ast.expr], Any]

    def read(self, node: ast.expr) -> Any:
        if not (inside := [key for key in _keys(node) if key in self.models]):
            return self._formula(node)
        match node:
            case ast.Name(key):
                return self._model(self.models[key])
            case ast.BinOp(left, sign, right) if type(sign) in SYMBOLS:
                return combine(SYMBOLS[type(sign)], self.read(left), self.read(right))
            case ast.UnaryOp(ast.USub(), operand):
                return combine("*", -1, self.read(operand))
        reason = f"the model {self.models[inside[0]].name} can be joined only by +, - and *."
        refuse(self.text, reason, self.syntax.tokens[inside[0]])

    def _formula(self, node: ast.expr) -> Formula | float:
        def spelt(match: re.Match[str]) -> str:
            token = self.syntax.tokens[match[0]]
            return repr(token.number).removesuffix(".0") if token.kind == "number" else token.text

        text = re.sub(r"_\d+", spelt, ast.unparse(node))
        if re.fullmatch(r"-?\d[\d.]*(e[-+]?\d+)?", text):
            return float(text)
        return Formula(text, tuple(filter(None, [self.syntax.variable])))

    def _model(self, call: Call) -> Any:
        keys = list(option_defaults(registry.installed().find("model", call.name).load()))
        try:
            node: Any = ast.parse(f"f{call.arguments or '()'}", mode="eval").body
            nodes: dict[Any, Any] = dict(zip(keys, node.args, strict=False))
            nodes |= {keyword.arg: keyword.value for keyword in node.keywords}
            if None in nodes or len(nodes) < len(node.args) + len(node.keywords):
                raise ValueError
            options = {str(key): self.value(one) for key, one in nodes.items()}
        except InputError:
            raise
        except (SyntaxError, ValueError, TypeError, MemoryError):
            raise InputError(
                f"{(call.name + call.arguments)[:80]!r} must have the form "
                f"{call.name}({', '.join(keys)}), with plain values as its options."
            ) from None
        return model(call.name, **options)
