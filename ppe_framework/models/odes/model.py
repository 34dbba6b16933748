"""`ppe.ode`: a model that is the solution of ordinary differential equations."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.base.types import Array
from ppe_framework.models.odes.evaluator import FINE, StackedIntegrator
from ppe_framework.models.odes.expressions import (
    Expression,
    FormulaExpression,
    FunctionExpression,
    Several,
    StateAt,
    parameters_of,
)
from ppe_framework.models.odes.starts import rough_start
from ppe_framework.models.odes.system import Effort, Equations, System
from ppe_framework.models.odes.table import column_names, require_constant
from ppe_framework.models.response import Response


@dataclass(frozen=True, eq=False, repr=False)
class ODE:
    """The model that `ode` makes. `model(t, **values)` solves it for given parameters."""

    rhs: Any
    initial: Any
    observe: Any
    t0: float
    doses: tuple[Any, ...]
    columns: tuple[str, ...] = ()
    experiment: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        _ = self.parameters  # refuse a bad statement now, not in the middle of a fit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arguments.values())

    @property
    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_rowwise(self) -> bool:
        return self.experiment is None or {*self.columns} <= {*self.experiment}

    @property
    def takes_x_whole(self) -> bool:
        return not self.is_rowwise

    @property
    def is_text(self) -> bool:
        return not any(map(callable, (self.rhs, self.initial, self.observe)))

    @cached_property
    def states(self) -> tuple[str, ...]:
        """Their names, if `rhs` or `initial` is a mapping."""
        named = next((one for one in (self.rhs, self.initial) if isinstance(one, Mapping)), {})
        for name in named:
            if not (isinstance(name, str) and name.isidentifier()) or name == "t":
                raise InputError(
                    f"A state is named {name!r}, but needs a plain name other than t, which is the "
                    'time. Write dS/dt = -k*S as {"S": "-k*S"}.'
                )
        return tuple(named)

    @cached_property
    def parameters(self) -> Mapping[str, Any]:
        """Those of `rhs`, `initial`, the doses and `observe`, in order of first appearance."""
        own = self._equations
        found = parameters_of([own.rates, own.initial, own.amounts, own.observed])
        return {name: default for name, default in found.items() if name not in self.columns}

    @property
    def titles(self) -> dict[str, Any]:
        given = self.states if self.observe is None else self.observe
        names = list(given) if isinstance(given, list | tuple) else [given]
        return {"x": "t", "y": names if names and all(isinstance(n, str) for n in names) else ["y"]}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Array:
        if missing := [name for name in self.parameters if name not in values]:
            raise InputError(f"The ODE has no value for {listed(missing)}.")
        table, own = self.as_inputs(x), {name: values[name] for name in self.parameters}
        rows = table.reshape(-1, table.shape[-1])
        with np.errstate(all="ignore"):
            system = System(self._equations, own, rows)
            found = system.solve(own, (1, 1), rows, FINE, Effort())
        return found.reshape((*table.shape[:-1], *system.shape))

    def __call__(self, t: Any, /, **values: Any) -> Array:
        for name in values.keys() - self.parameters.keys():
            if not name.startswith("noise"):  # so that a result's values can be passed whole
                raise InputError(
                    f"{name!r} is not a parameter. {suggestion(name, self.parameters)}"
                )
        defaults = {name: one for name, one in self.parameters.items() if one is not None}
        return self.for_data(t).predict(t, defaults | values)

    def for_data(self, x: Any) -> ODE:
        """An argument that is named like a column of `x` is data, and no parameter."""
        named = [name for name in column_names(x) if name in self.parameters]
        return replace(self, columns=(*self.columns, *named)) if named else self

    def as_inputs(self, x: Any) -> Array:
        return self._equations.table(x)

    def require_unambiguous(self, x: Any, groups: Array | None) -> None:
        if self.columns and self.experiment is None:
            table = self.as_inputs(x).reshape(-1, 1 + len(self.columns))
            is_grouped = groups is not None and len(groups) == len(table)
            series = np.asarray(groups) if is_grouped else np.zeros(len(table))
            require_constant(table, self.columns, series)

    def integrator(self, response: Response, near: Array, limits: Array) -> StackedIntegrator:
        return StackedIntegrator(self._equations, response, near, limits)

    def rough_start(self, response: Response, y: Array, limits: Array) -> Array:
        evaluator = self.integrator(response, np.clip(1.0, *limits), limits)
        return rough_start(evaluator, y, limits)

    def observing(self, observe: Any) -> ODE:
        """The same equations, with another `observe`."""
        return replace(self, observe=_plain(observe))

    def __repr__(self) -> str:
        shown = {name: getattr(one, "__name__", repr(one)) for name, one in self.arguments.items()}
        usual = {"observe": "None", "t0": "0.0", "doses": "()", "experiment": "None"}
        options = [f"{name}={shown[name]}" for name in usual if shown[name] != usual[name]]
        return f"ode({', '.join([shown['rhs'], shown['initial'], *options])})"

    @cached_property
    def _equations(self) -> Equations:
        times, states, amounts = [], [], []
        for i, dose in enumerate(self.doses):
            if not isinstance(dose, list) or len(dose) != 3:
                raise InputError(f"doses[{i}] is {dose!r}, but must be (time, state, amount).")
            times.append(_time(dose[0], f"The time of doses[{i}]"))
            if times[-1] < self.t0:
                raise InputError(f"doses[{i}] comes before t0 = {self.t0:g}. Give an earlier t0.")
            states.append(self._index(dose[1], f"doses[{i}]"))
            amounts.append(self._constant(dose[2], f"The amount of doses[{i}]"))
        parts = self._rates(), self._initial(), self._observed(), Several(amounts)
        return Equations(
            *parts, tuple(times), tuple(states), self.t0, self.columns, self.experiment
        )

    def _rates(self) -> Expression:
        if callable(self.rhs):
            return FunctionExpression(self.rhs, "rhs")
        if not isinstance(self.rhs, Mapping) or not self.rhs:
            raise InputError(
                f"rhs is {self.rhs!r}, but must be a function rhs(t, u, k1, ...), or a formula for "
                'each state\'s derivative, as in {"A": "-k*A", "B": "k*A"}.'
            )
        texts = self.rhs.items()
        return Several(
            [FormulaExpression(text, self.states, f"The rate of {name}") for name, text in texts]
        )

    def _initial(self) -> Expression:
        given = self.initial
        if callable(given):
            return FunctionExpression(given, "initial", of_states=False)
        if isinstance(given, Mapping):
            for name in given:
                self._index(name, "initial")
            if missing := [name for name in self.states if name not in given]:
                raise InputError(f"initial has no value for {listed(missing)}.")
            given = [given[name] for name in self.states]
        given = given if isinstance(given, list) else [given]
        if not given or len(given) != len(self.states or given):
            raise InputError(f"initial has {len(given)} value(s), but needs one for each state.")
        pairs = zip(self.states or range(len(given)), given, strict=True)
        return Several([self._constant(one, f"initial[{name!r}]") for name, one in pairs])

    def _observed(self) -> Expression:
        if self.observe is None:
            return FunctionExpression(lambda t, u: u if len(u) > 1 else u[0], "observe")
        if callable(self.observe):
            return FunctionExpression(self.observe, "observe")
        if isinstance(self.observe, list) and self.observe:
            return Several([self._reading(one) for one in self.observe])
        return self._reading(self.observe)

    def _reading(self, given: Any) -> Expression:
        if isinstance(given, str) and {
            *(text := FormulaExpression(given, self.states, "observe")).reads
        } & {*self.states}:
            return text
        return StateAt(self._index(given, "observe"))

    def _constant(self, given: Any, what: str) -> Expression:
        text = FormulaExpression(given, self.states, what)
        if text.reads:
            raise InputError(
                f"{what} uses {text.reads[0]}, which is a state or the time. Give the parameter "
                f"a name of its own, such as {text.reads[0]}0."
            )
        return text

    def _index(self, state: Any, what: str) -> int:
        count = len(self.states) or math.inf
        if isinstance(state, float) and state.is_integer():  # as in an array of doses
            state = int(state)
        if isinstance(state, int) and not isinstance(state, bool) and -count <= state < count:
            return state
        if isinstance(state, str) and state in self.states:
            return self.states.index(state)
        hint = "Give an index, or name the states by making initial a dict."
        hint = suggestion(str(state), self.states) if self.states else hint
        raise InputError(f"{what} names {state!r}, which is not a state. {hint}")


def ode(
    rhs: Any,
    initial: Any,
    *,
    observe: Any = None,
    t0: float = 0,
    doses: Iterable[Any] = (),
    columns: Iterable[str] = (),
    experiment: str | Iterable[str] | None = None,
) -> ODE:
    """A model of time that solves ordinary differential equations, stiff or not.

    Args:
        rhs: `rhs(t, u, k1, k2, ...)`, which returns the states' derivatives; or a formula for
            each, as in `{"S": "-beta*S*I", "I": "beta*S*I - gamma*I"}`.
        initial: the states at `t0`, as a list or a dict of numbers, parameters' names or formulas
            of parameters; or a function of parameters.
        observe: a state's index or name, or a formula of states, for y of shape `(m,)`; a list of
            those; or a function `g(t, u, ...)`. By default, all the states.
        t0: the time of `initial`.
        doses: `(time, state, amount)` triples. An amount may be a parameter's name or a formula.
        columns: names that are data, and no parameters. A table given as x supplies its own.
        experiment: the column or columns of x that tell experiments apart, or `[]` if there is only
            one. The others may then change in time. By default, each of their values is one.
    """
    if not isinstance(triples := _plain(doses), list):
        raise InputError(f"doses is {doses!r}, but must be a list of (time, state, amount).")
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    start = _time(_plain(t0), "t0")
    labels = [experiment] if isinstance(experiment, str) else _plain(experiment)
    if labels is not None and not isinstance(labels, list):
        raise InputError(f"experiment is {experiment!r}, but must be a column's name, or a list.")
    parts = _plain(rhs), _plain(initial), _plain(observe)
    return ODE(*parts, start, tuple(triples), names, None if labels is None else tuple(labels))


def _plain(given: Any) -> Any:
    """A copy in Python's own lists, dicts and numbers."""
    if isinstance(given, Mapping):
        return {name: _plain(one) for name, one in given.items()}
    if hasattr(given, "magnitude"):
        raise InputError(
            f"The ODE is given {given}, but takes plain numbers: times in the unit of x, and "
            "amounts in that of the state."
        )
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | set):
        return [_plain(one) for one in given]
    return given


def _time(given: Any, what: str) -> float:
    if not isinstance(given, numbers.Real) or not math.isfinite(given):
        raise InputError(f"{what} is {given!r}, but must be a finite number.")
    return float(given)
