"""From a formula as people type it to a Python syntax tree, which is read and never executed."""

from __future__ import annotations

import ast
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NoReturn

from ppe_framework.base.errors import InputError
from ppe_framework.models.formula_functions import FUNCTIONS

# These keep a formula within what Python's own parser can take.
MAX_LENGTH = 20_000  # characters
MAX_BRACKETS = 50  # that are open at once
MAX_DEPTH = 500  # operations that build on each other
TOO_DEEP = f"more than {MAX_DEPTH} operations build on each other. Write it as a Python function."

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_WORD = rf"[^\W\d{_RAISED}](?:[^\W{_RAISED}]|[\u0300-\u036f])*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+\u2212]?[0-9]+)?(?:j(?!\w))?)
    | (?P<name>{_WORD}(?:\.{_WORD})*)
    | (?P<column>`[^`]+`)
    | (?P<raised>⁻?[{_RAISED}]+)
    | (?P<symbol>\*\*|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE,
)
_LOWERED = str.maketrans(_RAISED + "⁻\N{MINUS SIGN}", "0123456789--")
_KEYWORDS = {"and", "or", "not", "if", "else"}
_SYMBOLS = {
    **{same: same for same in (*"+-*/%(),<>", "**", "<=", ">=", "==", "!=", *_KEYWORDS)},
    # Respelt before parsing: Python's own ^, & and | bind in ways that nobody means here.
    "^": "**", "&": "and", "&&": "and", "|": "or", "||": "or",
    "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "*",
    "·": "*", "⋅": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!=",
}  # fmt: skip
_HINTS = {
    "[": "Group with round brackets. For several predictors, use the names of their columns.",
    "=": "Only a plain name may stand left of '=', as in y = a*x. To compare, write '=='.",
    "`": "A column's name needs a backtick on each side.",
    "√": "Write sqrt(...).",
}


@dataclass(frozen=True)
class Token:
    kind: str  # a group of _TOKEN
    text: str
    position: int

    @property
    def name(self) -> str:
        return self.text.strip("`")

    @property
    def number(self) -> complex:
        digits = self.text.translate(_LOWERED)
        return complex(digits) if digits.endswith("j") else float(digits)


@dataclass(frozen=True)
class Syntax:
    """In `tree`, each name and number is a placeholder: a key of `tokens`."""

    tree: ast.expr
    tokens: dict[str, Token]
    response: str | None  # the y of "y = ..."
    variable: str | None  # the t of "f(t) = ..."


def refuse(text: str, reason: str, token: Token | None = None) -> NoReturn:
    """Raise an InputError that quotes the formula, or the part of it around `token`."""
    first = max(0, token.position - 40) if token else 0
    excerpt = "..." * (first > 0) + text[first : first + 80] + "..." * (len(text) > first + 80)
    place = f", at character {token.position + 1}" if token else ""
    raise InputError(f"In the formula {excerpt!r}{place}: {reason}") from None


def canonical(name: str) -> str:
    """One spelling for names that look alike, such as the micro sign and the Greek mu."""
    return unicodedata.normalize("NFKC", name)


def parse(text: str, columns: Collection[str], whole: Mapping[int, int] | None = None) -> Syntax:
    """`whole` has the start and the end of each stretch of the text that is to be one name."""
    if len(text) > MAX_LENGTH:
        refuse(text, f"it is over {MAX_LENGTH} characters long. Write it as a Python function.")
    response, variable, tokens = _split_equation(list(_scan(text, columns, whole or {})))
    if not tokens:
        refuse(text, "there is nothing to compute. A formula looks like a*exp(-k*x).")
    _check_tokens(text, tokens)
    _check_brackets(text, tokens)
    # Placeholders let `lambda` be a name, and keep Python's integers and strings out.
    words = [
        _SYMBOLS[token.text] if token.kind == "symbol" else f"_{index}"
        for index, token in enumerate(tokens)
    ]
    try:
        tree = ast.parse(" ".join(words), mode="eval").body
    except (RecursionError, MemoryError):
        refuse(text, TOO_DEEP)
    except SyntaxError as error:
        ends = accumulate(len(word) + 1 for word in words)
        offset = error.offset or math.inf
        token = next((t for t, end in zip(tokens, ends, strict=True) if offset <= end), tokens[-1])
        refuse(text, f"something is missing or out of place near {token.text!r}.", token)
    return Syntax(tree, dict(zip(words, tokens, strict=True)), response, variable)


def _scan(text: str, columns: Collection[str], whole: Mapping[int, int]) -> Iterator[Token]:
    position = 0
    while match := _TOKEN.search(text, position):
        kind, word, start = str(match.lastgroup), match[0], match.start()
        if start in whole:
            word = text[start : whole[start]]
        elif kind == "name":
            after = _TOKEN.match(text, match.end())
            if after and after["raised"] and word + after[0] in columns:
                word += after[0]
            elif word in _KEYWORDS:
                kind = "symbol"
        elif kind == "raised":
            yield Token("symbol", "^", start)
            kind = "number"
        yield Token(kind, word, start)
        position = start + len(word)


def _split_equation(tokens: list[Token]) -> tuple[str | None, str | None, list[Token]]:
    match [token.text if token.kind == "symbol" else token.kind for token in tokens[:5]]:
        case ["name" | "column", "=" | "~", *_]:
            return tokens[0].name, None, tokens[2:]
        case ["name", "(", "name", ")", "="] if _is_label(tokens[0].text):
            return None, tokens[2].name, tokens[5:]
    return None, None, tokens


def _is_label(name: str) -> bool:
    """Whether `name(t) = ...` names the model; `log(y) = ...` asks for other data instead."""
    return "." not in name and name.lower() not in {*FUNCTIONS, "lg"}


def _check_tokens(text: str, tokens: list[Token]) -> None:
    for token in tokens:
        if token.kind == "symbol" and token.text not in _SYMBOLS:
            hint = _HINTS.get(token.text, "If it is part of a column's name, put that in `...`.")
            refuse(text, f"{token.text!r} is not allowed here. {hint}", token)
        if token.kind == "number" and math.isinf(abs(token.number)):
            refuse(text, "this number is too large for floating point.", token)
    for left, right in pairwise(tokens):
        ends_value = left.kind != "symbol" or left.text == ")"
        starts_value = right.kind != "symbol" or (right.text == "(" and left.kind != "name")
        if ends_value and starts_value:
            reason = f"an operator is missing. For a product, write {left.text}*{right.text}."
            if left.text in FUNCTIONS:
                reason += f" For the function, write {left.text}({right.text})."
            elif left.kind == right.kind == "name":
                reason += f" For a column, write `{left.text} {right.text}` with the backticks."
            refuse(text, reason, right)


def _check_brackets(text: str, tokens: list[Token]) -> None:
    opened = []
    for token in tokens:
        if token.text == "(":
            opened.append(token)
            if len(opened) > MAX_BRACKETS:
                refuse(text, f"brackets may nest at most {MAX_BRACKETS} deep.", token)
        elif token.text == ")":
            if not opened:
                refuse(text, "this ')' closes no bracket.", token)
            opened.pop()
    if opened:
        refuse(text, "this '(' is never closed.", opened[-1])
