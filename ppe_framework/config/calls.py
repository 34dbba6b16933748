"""A plugin as text, such as "lognorm(1, scale=0.3)". It is parsed, and never run."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.config.equations import are_equations, read_equations
from ppe_framework.config.priors import NoiseFunction, continuous_families, frozen
from ppe_framework.models import model_text

MAX_LENGTH = 10_000  # characters: room for a covariance matrix, but not to stall the parser
MOST_TERMS = 20  # far more would overflow Python's stack
_CALL = re.compile(r"(?:(?:scipy\.)?(?:stats|st)\.)?(?P<name>[\w.:-]+)\s*(?P<rest>\(.*\))?", re.S)
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


@dataclass(frozen=True)
class Column:
    """An option whose value is a column of the data."""

    name: str | int


@dataclass(frozen=True)
class PluginCall:
    """A plugin's name and its options."""

    name: str
    options: dict[str, Any]

    @property
    def columns(self) -> dict[str, Column]:
        """The options that are columns, with those of the noises inside it."""
        found: dict[str, Column] = {}
        for key, one in self.options.items():
            if isinstance(one, PluginCall):
                found |= {"second_" * (key == "second") + k: v for k, v in one.columns.items()}
        return found | {key: one for key, one in self.options.items() if isinstance(one, Column)}


def read_call(kind: str, text: str) -> PluginCall:
    """From "name(1, key=2)", where a bare word is a `Column` and a call a distribution.

    A noise within a noise is a `PluginCall` too, and the `f` of custom noise a `NoiseFunction`.
    """
    if kind == "noise" and (terms := _terms(text))[1:]:
        calls = (read_call(kind, term) for term in terms)
        return reduce(lambda a, b: PluginCall("sum", {"first": a, "second": b}), calls)
    name, arguments, keywords = _split(text)
    keys = list(registry.declared_options(kind, name))
    if len(arguments) > len(keys) or set(keys[: len(arguments)]) & set(keywords):
        raise InputError(f"{text!r} has too many arguments. Its form is {name}({', '.join(keys)}).")
    options: dict[str, Any] = {}
    for key, node in (dict(zip(keys, arguments, strict=False)) | keywords).items():
        if kind == "noise" and (key == "noise" or name == "sum"):
            options[key] = read_call(kind, ast.unparse(node).strip("'"))
        elif (kind, key) == ("noise", "kernel"):  # a bare word here is no column
            options[key] = ast.unparse(node).strip("'")
        elif (kind, key) == ("noise", "f"):
            options[key] = NoiseFunction(node)
        else:
            options[key] = _plain(node, text)
    return PluginCall(name, options)


def read_family(text: str) -> NoiseFunction:
    name, arguments, keywords = _split(text)
    pairs = [ast.keyword(*pair) for pair in keywords.items()]
    return NoiseFunction(ast.Call(ast.Name(name), arguments, pairs))


def read_distribution(text: str) -> Any:
    """A registered prior, or else any continuous distribution of scipy.stats."""
    name, nodes, named = _split(text)
    arguments = [_plain(node, text) for node in nodes]
    keywords = {key: _plain(node, text) for key, node in named.items()}
    if words := [one.name for one in (*arguments, *keywords.values()) if isinstance(one, Column)]:
        raise InputError(f"In {text!r}, {words[0]!r} is not a number.")
    offered = [plugin.name for plugin in registry.available("prior")]
    if name not in offered and name in continuous_families():
        return frozen(name, *arguments, **keywords)
    try:
        registry.installed().find("prior", name)
    except InputError as error:
        raise InputError(f"{error} Any continuous scipy.stats distribution will do too.") from None
    choice = read_call("prior", text)
    return registry.create("prior", choice.name, **choice.options)


def read_model(text: str) -> Any:
    """Differential equations, or registered models and formulas, or else a `WithColumns`."""
    if are_equations(text):
        return read_equations(text)

    def refuse(word: str) -> Any:
        raise _NeedsTable

    try:
        return WithColumns(text).model(refuse)
    except _NeedsTable:
        return WithColumns(text)


@dataclass(frozen=True)
class WithColumns:
    """A model with a bare word among its options, as in "exponential(response=irf)"."""

    text: str

    def model(self, meaning: Callable[[str], Any]) -> Any:
        def value(node: ast.expr) -> Any:
            found = _plain(node, self.text)
            return meaning(str(found.name)) if isinstance(found, Column) else found

        return model_text.read_model(self.text, value)


class _NeedsTable(Exception):
    pass


def _terms(text: str) -> list[str]:
    """The parts between the plus signs that stand outside all brackets."""
    depths = accumulate((sign == "(") - (sign == ")") for sign in text)
    cuts = [i for i, depth in enumerate(depths) if text[i] == "+" and not depth]
    if len(cuts) >= MOST_TERMS:
        raise InputError(f"A noise may have at most {MOST_TERMS} terms.")
    return [text[start + 1 : end] for start, end in pairwise([-1, *cuts, len(text)])]


def _split(text: str) -> tuple[str, list[ast.expr], dict[str, ast.expr]]:
    if len(text) > MAX_LENGTH:
        raise InputError(f"{text[:40]!r}... is over {MAX_LENGTH:,} characters long.")
    with _refusing(text):
        if not (match := _CALL.fullmatch(text.strip())):
            raise ValueError
        call = ast.parse(f"f{match['rest'] or '()'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        ast.unparse(call)  # what is nested too deeply fails here
        return match["name"], call.args, {str(one.arg): one.value for one in call.keywords}


def _plain(node: ast.expr, text: str) -> Any:
    with _refusing(text):
        return _value(node)


@contextmanager
def _refusing(text: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"{text[:80]!r} must be a name with plain numbers, such as lognorm(1, scale=0.3)."
        ) from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return _WORDS.get(word.lower(), Column(word))
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.Call():
            return read_distribution(ast.unparse(node))
    return ast.literal_eval(node)
