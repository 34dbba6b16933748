"""The parts of a differential equation, as the user wrote them: formulas, or a function."""

import inspect
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, Protocol

from ppe_framework.base.errors import InputError
from ppe_framework.models.formula_program import Postfix
from ppe_framework.models.functions import FunctionModel

TIME = ("t", "x")  # in a formula, unless a state has the name


class Expression(Protocol):
    """A number or a list of them, at one time `t` and for the states `u`."""

    parameters: Mapping[str, Any]

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        """The function of `t` and `u`, at the parameters' `values`."""


class FormulaExpression:
    """One formula, or a number. `reads` names the states and the time, as far as it uses them."""

    def __init__(self, text: Any, states: Sequence[str], what: str) -> None:
        if isinstance(text, numbers.Real) and math.isfinite(text):
            text = repr(float(text))
        if not isinstance(text, str):
            raise InputError(
                f"{what} is {text!r}, but must be a finite number, a parameter's name or a formula."
            )
        self._program = Postfix(text, (*TIME, *states))
        if self._program.response:
            raise InputError(f"{what} is {text!r}. Give only what stands right of the '='.")
        self._places = {name: states.index(name) for name in self._program.data if name in states}
        self.reads = tuple(name for name in self._program.data if name in (*TIME, *states))
        quoted = (name for name in self._program.data if name not in self.reads)
        self.parameters: Mapping[str, Any] = dict.fromkeys([*self._program.parameters, *quoted])

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        def run(t: Any, u: Any) -> Any:
            states = {name: u[place] for name, place in self._places.items()}
            return self._program.run({**values, **dict.fromkeys(TIME, t), **states})

        return run


class StateAt:
    """A state, by its index."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.parameters: Mapping[str, Any] = {}

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        def pick(t: Any, u: Any) -> Any:
            if not -len(u) <= self.index < len(u):
                raise InputError(f"There is no state {self.index}: the last is {len(u) - 1}.")
            return u[self.index]

        return pick


class Several:
    def __init__(self, parts: Sequence[Expression]) -> None:
        self.parts = parts
        self.parameters: Mapping[str, Any] = parameters_of(parts)

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        bound = [part.bind(values) for part in self.parts]
        return lambda t, u: [one(t, u) for one in bound]


class FunctionExpression:
    """`f(t, u, a, b, ...)`, or with `of_states` false `f(a, b, ...)`."""

    def __init__(self, function: Callable[..., Any], what: str, of_states: bool = True) -> None:
        self.function, self._of_states = function, of_states
        try:
            arguments = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} is {function!r}, whose arguments have no names.") from error
        if of_states and (len(arguments) < 2 or arguments[1].name in ("t", "time")):
            raise InputError(
                f"{what} takes ({', '.join(one.name for one in arguments)}), but must take the "
                "time, then the states, then any parameters: (t, u, k1, k2, ...)."
            )

        def collect(_: None, *positional: Any, **named: Any) -> Any:
            return positional, named

        # Parameters and settings are told apart, and passed, as for any other function.
        first = inspect.Parameter("_x_", inspect.Parameter.POSITIONAL_ONLY)
        signature = inspect.Signature([first, *arguments[2 * of_states :]])
        collect.__signature__ = signature  # type: ignore[attr-defined]
        self._arguments = FunctionModel(collect)
        self.parameters: Mapping[str, Any] = self._arguments.parameters

    def running(self, function: Callable[..., Any]) -> "FunctionExpression":
        """With another function of the same arguments."""
        other = copy(self)
        other.function = function
        return other

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        function, (positional, named) = self.function, self._arguments.predict(None, values)
        if self._of_states:
            return lambda t, u: function(t, u, *positional, **named)
        return lambda t, u: function(*positional, **named)


def parameters_of(parts: Sequence[Expression]) -> dict[str, Any]:
    """In order of first appearance, each with the first default that is given for it."""
    found: dict[str, Any] = {}
    for part in parts:
        found |= {name: one for name, one in part.parameters.items() if found.get(name) is None}
    return found
