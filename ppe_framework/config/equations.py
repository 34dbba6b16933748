"""Differential equations as people write them: "dA/dt = -k*A; A(0) = A0; y = A/V"."""

import re
from dataclasses import replace
from typing import Any

from ppe_framework.base.errors import InputError, listed
from ppe_framework.tables import Table

_NAME = r"[^\W\d]\w*"
_RATE = re.compile(rf"(?:d ?(?P<a>{_NAME}) ?/ ?dt|(?P<b>{_NAME})['\N{{PRIME}}]) ?= ?(?P<text>.+)")
_OTHER_RATE = re.compile(rf"d ?(?P<state>{_NAME}) ?/ ?d ?{_NAME} ?=(?!=).+")
_VALUE = re.compile(rf"(?P<state>{_NAME}) ?\((?P<time>[^()]*)\) ?(?P<adds>\+?)= ?(?P<text>.+)")
_OBSERVED = re.compile(r"y ?(?:\[ ?(?P<label>[^]]+?) ?\] ?)?= ?(?P<text>.+)")
_EVENT = re.compile(r"when (?P<condition>[^:]+): ?(?P<text>.+)")
_STEADY = re.compile(r"steady(?: ?: ?(?P<text>.+))?")
_TERM = re.compile(rf"(?P<name>{_NAME}) ?= ?(?P<text>.*)")
_FORMS = "dA/dt = -k*A for a rate, A(0) = A0 for a start, A(12) += 5 for a dose, and y = A/V"


def are_equations(text: str) -> bool:
    return any(_RATE.fullmatch(one) or _OTHER_RATE.fullmatch(one) for one in _statements(text))


def read_equations(text: str) -> Any:
    """Statements end at a semicolon or a line's end. Each `y = ...` is one column of y."""
    from ppe_framework.models.odes.model import ode

    rates, initial, labelled, terms = (dict[str, str]() for _ in range(4))
    starts, doses, observed, events, steady = set(), [], [], [], None
    for statement in _statements(text):
        if match := _RATE.fullmatch(statement):
            _set_once(rates, match["a"] or match["b"], match["text"], "rate")
        elif match := _EVENT.fullmatch(statement):
            events.append((match["condition"], _assignments(match["text"])))
        elif (match := _VALUE.fullmatch(statement)) and match["adds"]:
            doses += [(time, match["state"], match["text"]) for time in match["time"].split(",")]
        elif match:
            _set_once(initial, match["state"], match["text"], "start")
            starts.add(_time(match))
        elif (match := _OBSERVED.fullmatch(statement)) and match["label"]:
            _set_once(labelled, match["label"], match["text"], "reading")
        elif match:
            observed.append(match["text"])
        elif match := _STEADY.fullmatch(statement):
            steady = _assignments(match["text"]) if match["text"] else {}
        elif match := _TERM.fullmatch(statement):
            _set_once(terms, match["name"], match["text"], "meaning")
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
    if labelled and observed:
        raise InputError("Give every y a label, as in y[total] = A + B, or give none a label.")
    integrator, experiment = terms.pop("integrator", None), None
    if "experiment" in terms:  # brackets and quotes as in Python will do
        names = (one.strip(" []'\"`") for one in terms.pop("experiment").split(","))
        experiment = [name for name in names if name]
    for name in terms:
        if name in ("t", *rates):
            raise InputError(
                f"In '{name} = {terms[name]}', {name} already has a meaning. Write {_FORMS}."
            )
        if len(re.findall(rf"(?<![\w.]){name}(?!\w)", text)) < 2:
            raise InputError(
                f"No equation uses {name}. If it is what was measured, write 'y = {terms[name]}', "
                f"and choose {name} as the column of y."
            )
    return ode(
        rates,
        initial,
        observe=labelled or (observed[0] if len(observed) == 1 else observed or None),
        t0=starts.pop(),
        doses=doses,
        experiment=experiment,
        define=terms,
        events=events,
        steady=steady,
        integrator=integrator and integrator.strip("'\""),
    )


def with_doses(model: Any, table: Table) -> Any:
    """The ODE, with the table's doses after its own."""
    from ppe_framework.models.odes.doses import rows_of

    if not hasattr(model, "doses"):
        raise InputError(f"{table.source}: doses need a model of differential equations.")
    cells = table.to_frame().to_dict("list")
    try:
        return replace(model, doses=(*model.doses, *rows_of(cells)))
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None


def _statements(text: str) -> list[str]:
    return [" ".join(words) for part in re.split(r"[;\n]", text) if (words := part.split())]


def _assignments(text: str) -> dict[str, str]:
    """From "A = min(A, 1), B = 0"."""
    found: dict[str, str] = {}
    for part in re.split(rf", ?(?={_NAME} ?=(?!=))", text):
        if not (match := _TERM.fullmatch(part)):
            raise InputError(f"{part[:80]!r} must give a name its value, as in A = 0.")
        _set_once(found, match["name"], match["text"], "new value")
    return found


def _set_once(values: dict[str, str], name: str, text: str, what: str) -> None:
    if name in values:
        raise InputError(f"The ODE gives the {what} of {name} twice.")
    values[name] = text


def _time(match: re.Match[str]) -> float:
    try:
        return float(match["time"])
    except ValueError:
        raise InputError(f"In {match[0][:80]!r}, the time in brackets must be a number.") from None
