"""Differential equations as people write them: "dA/dt = -k*A; A(0) = A0; y = A/V"."""

import re
from typing import Any

from ppe_framework.base.errors import InputError, listed

_NAME = r"[^\W\d]\w*"
_RATE = re.compile(rf"(?:d ?(?P<a>{_NAME}) ?/ ?dt|(?P<b>{_NAME})['\N{{PRIME}}]) ?= ?(?P<text>.+)")
_OTHER_RATE = re.compile(rf"d ?(?P<state>{_NAME}) ?/ ?d ?{_NAME} ?=(?!=).+")
_VALUE = re.compile(rf"(?P<state>{_NAME}) ?\((?P<time>[^()]*)\) ?(?P<adds>\+?)= ?(?P<text>.+)")
_OBSERVED = re.compile(r"y ?= ?(?P<text>.+)")
_EXPERIMENT = re.compile(r"experiment ?=(?P<text>.*)")
_TERM = re.compile(rf"(?P<name>(?!(?:y|experiment) ?=){_NAME}) ?= ?(?P<text>.+)")
MAX_LENGTH = 100_000  # of a formula, once its terms are written out
_FORMS = "dA/dt = -k*A for a rate, A(0) = A0 for a start, A(12) += 5 for a dose, and y = A/V"


def are_equations(text: str) -> bool:
    return any(_RATE.fullmatch(one) or _OTHER_RATE.fullmatch(one) for one in _statements(text))


def read_equations(text: str) -> Any:
    """Statements end at a semicolon or a line's end. Each `y = ...` is one column of y."""
    from ppe_framework.models.odes.model import ode

    rates: dict[str, str] = {}
    initial: dict[str, str] = {}
    starts, doses, observed, experiment = set(), [], [], None
    for statement in _written_out(_statements(text)):
        if match := _RATE.fullmatch(statement):
            _set_once(rates, match["a"] or match["b"], match["text"], "rate")
        elif (match := _VALUE.fullmatch(statement)) and match["adds"]:
            doses += [(time, match["state"], match["text"]) for time in _times(match)]
        elif match:
            _set_once(initial, match["state"], match["text"], "start")
            starts.update(_times(match))
        elif match := _OBSERVED.fullmatch(statement):
            observed.append(match["text"])
        elif match := _EXPERIMENT.fullmatch(statement):  # brackets and quotes as in Python will do
            experiment = [
                name for one in match["text"].split(",") if (name := one.strip(" []'\"`"))
            ]
        elif match := _OTHER_RATE.fullmatch(statement):
            raise InputError(f"Write d{match['state']}/dt. The column of x is t in an ODE.")
        else:
            raise InputError(f"{statement[:80]!r} is not one of an ODE's statements: {_FORMS}.")
    if missing := [state for state in rates if state not in initial]:
        raise InputError(
            f"The ODE has no start for {listed(missing)}. Add {missing[0]}(0) = 0 for a known "
            f"value, or {missing[0]}(0) = {missing[0]}0 to estimate it."
        )
    if len(starts) > 1:
        raise InputError("The states must all start at one time. For a dose, write A(12) += 5.")
    observe = observed[0] if len(observed) == 1 else observed or None
    return ode(rates, initial, observe=observe, t0=starts.pop(), doses=doses, experiment=experiment)


def _statements(text: str) -> list[str]:
    return [" ".join(words) for part in re.split(r"[;\n]", text) if (words := part.split())]


def _written_out(statements: list[str]) -> list[str]:
    """The others, with each term such as "v = k*A" put in its places."""
    while term := next(filter(None, map(_TERM.fullmatch, statements)), None):
        name, word = term["name"], re.compile(rf"(?<![\w.`]){term['name']}(?![\w`])")
        statements = [one for one in statements if one != term[0]]
        parts = [one.partition("=") for one in statements]
        is_state = any(word.search(re.sub("^d ?(?=.*/)", "", left)) for left, _, _ in parts)
        if name == "t" or is_state or word.search(term["text"]):
            raise InputError(f"In {term[0][:80]!r}, {name} already has a meaning. Write {_FORMS}.")
        if not any(word.search(right) for _, _, right in parts):
            raise InputError(
                f"No equation uses {name}. If it is what was measured, write 'y = {term['text']}', "
                f"and choose {name} as the column of y."
            )
        statements = [f"{a}{b}" + f"({term['text']})".join(word.split(c)) for a, b, c in parts]
        if max(map(len, statements)) > MAX_LENGTH:
            raise InputError(f"With {name} written out, a formula is too long. Use a function.")
    return statements


def _set_once(values: dict[str, str], state: str, text: str, what: str) -> None:
    if state in values:
        raise InputError(f"The ODE gives the {what} of {state} twice.")
    values[state] = text


def _times(match: re.Match[str]) -> list[float]:
    try:
        return [float(time) for time in match["time"].split(",")]
    except ValueError:
        raise InputError(f"In {match[0][:80]!r}, the time in brackets must be a number.") from None
