"""The parts of a differential equation, as the user wrote them: formulas, or a function."""

import inspect
import math
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, Protocol

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.models.formula_program import Postfix
from ppe_framework.models.functions import FunctionModel

TIME = ("t", "x")  # in a formula, unless something else has the name x
RUNS, HELD, INFLOW = "#runs", "#held", "#inflow {}"  # names that no parameter can have

_parsed = lru_cache(maxsize=4096)(Postfix)  # a model is stated anew for each x


class Expression(Protocol):
    """A number or a list of them, at one time `t` and for the states `u`."""

    @property
    def parameters(self) -> Mapping[str, Any]: ...

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        """The function of `t` and `u`, at the parameters' `values`."""


class Namespace:
    """The names that a formula may use beside parameters: `states`, `columns`, and `define`'s."""

    def __init__(
        self, states: Sequence[str], define: Mapping[str, Any], columns: Sequence[str]
    ) -> None:
        self.states = {name: i for i, name in enumerate(states)}
        self._known = (*TIME, *states, *define)
        taken = (*states, *define, *columns)
        self.clocks = [name for name in TIME if name == "t" or name not in taken]
        for name in define:
            if not (isinstance(name, str) and name.isidentifier()) or name in ("t", *states):
                raise InputError(
                    f"define has {name!r}, but needs a plain name that is not t or a state's."
                )
        self.defined = {name: self.parse(one, f"define[{name!r}]") for name, one in define.items()}
        uses = {name: {*one.data} & {*define} for name, one in self.defined.items()}
        try:
            self.order = [*TopologicalSorter(uses).static_order()]
        except CycleError as error:
            raise InputError(f"In define, {' needs '.join(error.args[1][::-1])}.") from None

    def parse(self, text: Any, what: str) -> Postfix:
        if isinstance(text, numbers.Real) and math.isfinite(text):
            text = repr(float(text))
        if not isinstance(text, str):
            raise InputError(
                f"{what} is {text!r}, but must be a finite number, a parameter's name or a formula."
            )
        if (program := _parsed(text, self._known)).response:
            raise InputError(f"{what} is {text!r}. Give only what stands right of the '='.")
        return program

    def formulas(self, texts: Mapping[str, Any]) -> "Formulas":
        """Each of the `texts` has the name by which an error would call it."""
        return Formulas(self, [self.parse(text, what) for what, text in texts.items()])

    def constants(self, texts: Mapping[str, Any]) -> "Formulas":
        """Formulas that read no state, and not the time."""
        found = self.formulas(texts)
        for what, text in texts.items() if found.reads else ():
            for name in self.formulas({what: text}).reads:
                raise InputError(
                    f"{what} uses {name}, which is a state or the time. Give the parameter a name "
                    f"of its own, such as {name}0."
                )
        return found


class Formulas:
    """A list of formulas. `reads` names the states and the time, as far as they use them."""

    def __init__(self, scope: Namespace, programs: Sequence[Postfix]) -> None:
        self._scope, self.programs = scope, programs
        names: dict[str, None] = {}  # in the order in which they would stand, if written out
        pending = [name for program in programs for name in program.names][::-1]
        while pending:
            if (name := pending.pop()) not in names:
                names[name] = None
                pending += scope.defined[name].names[::-1] if name in scope.defined else ()
        self._needed = [name for name in scope.order if name in names]
        self.reads = [name for name in names if name in scope.states or name in scope.clocks]
        self._places = {name: scope.states[name] for name in names if name in scope.states}
        others = {*self.reads, *self._needed}
        self.parameters: Mapping[str, Any] = {name: None for name in names if name not in others}

    @property
    def shape(self) -> Hashable:
        return tuple(tuple(program.steps) for program in self.programs)

    def without_numbers(self) -> tuple["Formulas", list[float]]:
        """Formulas that read their numbers in place of states, and those numbers."""
        other, found = copy(self), list[float]()
        other.programs = [copy(program) for program in self.programs]
        for program in other.programs:
            program.steps = program.steps.copy()
            for i, step in enumerate(program.steps):
                if isinstance(step, float):
                    program.steps[i] = f"#{len(found)}"
                    found.append(step)
        other._places = {f"#{i}": i for i in range(len(found))}
        return other, found

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        def run(t: Any, u: Any) -> list[Any]:
            known = {**values, **dict.fromkeys(self._scope.clocks, t)}
            known |= {name: u[place] for name, place in self._places.items()}
            for name in self._needed:
                known[name] = self._scope.defined[name].run(known)
            return [program.run(known) for program in self.programs]

        return run


class Driven:
    """`inner`, with two things that the core sets through parameters of its own.

    An infusion's rate is added to each of the `infused` outputs. With a `clock`, the time is the
    parameter HELD while the parameter RUNS is 0.
    """

    def __init__(self, inner: Expression, infused: Sequence[int], clock: bool) -> None:
        self._inner, self._infused, self._clock = inner, infused, clock
        self.parameters = inner.parameters

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        inner = self._inner.bind(values)

        def run(t: Any, u: Any) -> Any:
            found = inner(t * values[RUNS] + values[HELD] if self._clock else t, u)
            is_one = not isinstance(found, list | tuple) and np.ndim(found) < np.ndim(u)
            outputs = [found] if is_one else list(found)
            for state in self._infused:
                outputs[state] = outputs[state] + values[INFLOW.format(state)]
            return outputs

        return run if self._infused or self._clock else inner


class Readings:
    """What is observed. Each of the `parts` is one formula, or a state's index.

    Unless it `is_list`, there is only one, which gives a number.
    """

    def __init__(self, parts: Sequence[Formulas | int], is_list: bool) -> None:
        self._parts, self._is_list = parts, is_list
        self.parameters = parameters_of([one for one in parts if isinstance(one, Formulas)])

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        bound = [
            part.bind(values) if isinstance(part, Formulas) else partial(_state_at, part)
            for part in self._parts
        ]

        def run(t: Any, u: Any) -> Any:
            outputs = [one(t, u)[0] for one in bound]
            return outputs if self._is_list else outputs[0]

        return run


def _state_at(index: int, t: Any, u: Any) -> list[Any]:
    if not -len(u) <= index < len(u):
        raise InputError(f"There is no state {index}: the last is {len(u) - 1}.")
    return [u[index]]


class FunctionExpression(FunctionModel):
    """`f(t, u, a, b, ...)`, or with `of_states` false `f(a, b, ...)`."""

    def __init__(self, function: Callable[..., Any], what: str, of_states: bool = True) -> None:
        try:
            arguments = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} is {function!r}, whose arguments have no names.") from error
        if of_states and (len(arguments) < 2 or arguments[1].name in ("t", "time")):
            raise InputError(
                f"{what} takes ({', '.join(one.name for one in arguments)}), but must take the "
                "time, then the states, then any parameters: (t, u, k1, k2, ...)."
            )
        self.leading = 2 if of_states else 0
        super().__init__(function)

    def running(self, function: Callable[..., Any]) -> "FunctionExpression":
        """With another function of the same arguments."""
        other = copy(self)
        other.function = function
        return other

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        function, (positional, named) = self.function, self._arguments(values)
        if self.leading:
            return lambda t, u: function(t, u, *positional, **named)
        return lambda t, u: function(*positional, **named)


def parameters_of(parts: Sequence[Expression]) -> dict[str, Any]:
    """In order of first appearance, each with the first default that is given for it."""
    found: dict[str, Any] = {}
    for part in parts:
        found |= {name: one for name, one in part.parameters.items() if found.get(name) is None}
    return found
