"""`ppe.ode`: a model that is the solution of ordinary differential equations."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.base.types import Array
from ppe_framework.models.odes.doses import Doses, rows_of
from ppe_framework.models.odes.evaluator import FINE, ODEEvaluator
from ppe_framework.models.odes.expressions import (
    Expression,
    Formulas,
    FunctionExpression,
    Namespace,
    Readings,
    parameters_of,
)
from ppe_framework.models.odes.starts import rough_start
from ppe_framework.models.odes.system import MOST_CALLS, Equations, StateEvents, System, flattened
from ppe_framework.models.odes.table import (
    OBSERVABLE,
    column_names,
    distinct_rows,
    require_constant,
)
from ppe_framework.models.response import Response

AFTER_CHANGES = [[], [True], [False]]  # what may follow the condition and new states of an event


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
    define: Mapping[str, Any] = field(default_factory=dict)
    events: tuple[Any, ...] = ()
    steady: Mapping[str, Any] | None = None
    method: Any = None  # `integrator=`, a name which the protocol of models has taken

    takes_infinite_x = True

    def __post_init__(self) -> None:
        _ = self.parameters  # refuse a bad statement now, not in the middle of a fit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, one.name) for one in fields(self))

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `ode`. An integrator is kept only by its name."""
        given = {one.name: getattr(self, one.name) for one in fields(self)}
        method = given.pop("method")
        return given | {"integrator": method if isinstance(method, str) else None}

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
        """Those of `rhs`, `initial`, the doses, the events and `observe`, in that order."""
        own = self._equations
        found = parameters_of(
            [own.rates, own.initial, own.doses, *own.events[:2], own.before, own.observed]
        )
        return {name: default for name, default in found.items() if name not in self.columns}

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns of x that pick a row's experiment, its doses and its observable."""
        own = self._equations
        picking = [OBSERVABLE] if own.observables else []
        return tuple(dict.fromkeys([*(self.experiment or ()), *own.doses.labels, *picking]))

    @property
    def titles(self) -> dict[str, Any]:
        given = self.states if self.observe is None else self.observe
        names = list(given) if isinstance(given, list | tuple) else [given]
        return {"x": "t", "y": names if names and all(isinstance(n, str) for n in names) else ["y"]}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Array:
        if missing := [name for name in self.parameters if name not in values]:
            raise InputError(f"The ODE has no value for {listed(missing)}.")
        table, own = self.as_inputs(x), {name: values[name] for name in self.parameters}
        rows, shapes = table.reshape(-1, table.shape[-1]), tuple(map(np.shape, own.values()))
        point = flattened(own)
        with np.errstate(all="ignore"):
            system = self._made.get(shapes) or System(self._equations, own, rows, self.method)
            if self.is_text:  # a function may read what has changed since
                self._made[shapes] = system
            found = system.solve(point[None, None], rows[None], FINE, MOST_CALLS)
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
        named = tuple(name for name in column_names(x) if name in self.parameters)
        if named and named not in self._made:
            self._made[named] = replace(self, columns=(*self.columns, *named))
        return self._made[named] if named else self

    def as_inputs(self, x: Any) -> Array:
        return self._equations.table(x)

    def require_unambiguous(self, x: Any, groups: Array | None) -> None:
        read = [i for i, name in enumerate(self.columns, 1) if name in self._equations.dynamic]
        if read and self.experiment is None:
            table = self.as_inputs(x)
            table, first = table.reshape(-1, table.shape[-1]), 1 + len(self.columns)
            is_grouped = groups is not None and len(groups) == len(table)
            series: Any = [groups if is_grouped else np.zeros(len(table)), *table.T[first:]]
            codes = distinct_rows(np.column_stack(series))[1]
            require_constant(table[:, [0, *read]], [self.columns[i - 1] for i in read], codes)

    def integrator(self, response: Response, near: Array, limits: Array) -> ODEEvaluator:
        return ODEEvaluator(self._equations, self.method, response, near, limits)

    def rough_start(self, response: Response, y: Array, limits: Array) -> Array:
        evaluator = self.integrator(response, np.clip(1.0, *limits), limits)
        return rough_start(evaluator, y, limits)

    def observing(self, observe: Any) -> ODE:
        """The same equations, with another `observe`."""
        return replace(self, observe=_plain(observe))

    def __repr__(self) -> str:
        shown = {name: getattr(one, "__name__", repr(one)) for name, one in self.arguments.items()}
        usual = {"observe": "None", "t0": "0.0", "doses": "()", "experiment": "None"}
        usual |= {"define": "{}", "events": "()", "steady": "None", "integrator": "None"}
        options = [f"{name}={shown[name]}" for name in usual if shown[name] != usual[name]]
        return f"ode({', '.join([shown['rhs'], shown['initial'], *options])})"

    @cached_property
    def _made(self) -> dict[Any, Any]:
        """Its variants for some columns, and its systems for some shapes of the parameters."""
        return {}

    @cached_property
    def _scope(self) -> Namespace:
        return Namespace(self.states, self.define, self.columns)

    @cached_property
    def _equations(self) -> Equations:
        steady = self.steady or {}
        found = Equations(
            self._rates(),
            self._initial(),
            self._observed(),
            Doses(self.doses, self._scope, self._index, self.t0),
            self._events(),
            None if self.steady is None else tuple(steady),
            self._scope.constants({f"steady[{name!r}]": one for name, one in steady.items()}),
            tuple(map(str, self.observe)) if isinstance(self.observe, Mapping) else (),
            self.t0,
            self.columns,
            self.experiment,
        )
        known = found._replace(before=self._scope.formulas({})).dynamic
        for name in steady.keys() - known.keys():
            raise InputError(
                f"steady gives a value to {name!r}, but the equations read no such parameter or "
                f"column. {suggestion(str(name), known)}"
            )
        return found

    def _events(self) -> StateEvents:
        assigned: dict[str, Any] = {}
        conditions, states = {}, []
        for i, event in enumerate(self.events):
            match event:
                case [str(condition), dict(changes), *rest] if changes and rest in AFTER_CHANGES:
                    conditions[f"The condition of events[{i}]"] = condition
                    assigned |= {f"{name} in events[{i}]": one for name, one in changes.items()}
                    states.append([self._index(name, f"events[{i}]") for name in changes])
                case _:
                    raise InputError(
                        f"events[{i}] is {event!r}, but must be a condition and the states that it "
                        'sets, as in ("A > 5", {"A": "A/2"}).'
                    )
            if not {"<", ">"} & {*condition} and condition.strip() not in self.define:
                raise InputError(
                    f"The condition of events[{i}] is {condition!r}, but must hold for more than "
                    'an instant. Compare with < or >, as in "t >= 10".'
                )
        at_start = [event[2:] != [False] for event in self.events]
        return StateEvents(
            self._scope.formulas(conditions), self._scope.formulas(assigned), states, at_start
        )

    def _rates(self) -> Expression:
        if callable(self.rhs):
            return FunctionExpression(self.rhs, "rhs")
        if not isinstance(self.rhs, Mapping) or not self.rhs:
            raise InputError(
                f"rhs is {self.rhs!r}, but must be a function rhs(t, u, k1, ...), or a formula for "
                'each state\'s derivative, as in {"A": "-k*A", "B": "k*A"}.'
            )
        return self._scope.formulas({f"The rate of {name}": one for name, one in self.rhs.items()})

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
        return self._scope.constants({f"initial[{name!r}]": one for name, one in pairs})

    def _observed(self) -> Expression:
        if self.observe is None:
            return FunctionExpression(lambda t, u: u if len(u) > 1 else u[0], "observe")
        if callable(self.observe):
            return FunctionExpression(self.observe, "observe")
        if isinstance(self.observe, Mapping) and self.observe:
            return self._scope.formulas({f"observe[{k!r}]": v for k, v in self.observe.items()})
        if isinstance(self.observe, list) and self.observe:
            return Readings([self._reading(one) for one in self.observe], is_list=True)
        return Readings([self._reading(self.observe)], is_list=False)

    def _reading(self, given: Any) -> Formulas | int:
        if isinstance(given, str):
            text = self._scope.formulas({"observe": given})
            if {*text.reads} & {*self.states} or given in self.define:
                return text
        return self._index(given, "observe")

    def _index(self, state: Any, what: str) -> int:
        count = len(self.states) or math.inf
        if isinstance(state, float) and state.is_integer():  # as in an array of doses
            state = int(state)
        if isinstance(state, int) and not isinstance(state, bool) and -count <= state < count:
            return state
        if isinstance(state, str) and state.strip() in self.states:
            return self.states.index(state.strip())
        hint = "Give an index, or name the states by making initial a dict."
        hint = suggestion(str(state), self.states) if self.states else hint
        raise InputError(f"{what} names {state!r}, which is not a state. {hint}")


def ode(
    rhs: Any,
    initial: Any,
    *,
    observe: Any = None,
    t0: float = 0,
    doses: Any = (),
    columns: Iterable[str] = (),
    experiment: str | Iterable[str] | None = None,
    define: Mapping[str, Any] | None = None,
    events: Iterable[Any] = (),
    steady: bool | Mapping[str, Any] | None = None,
    integrator: Any = None,
) -> ODE:
    """A model of time that solves ordinary differential equations, stiff or not.

    Args:
        rhs: `rhs(t, u, k1, k2, ...)`, which returns the states' derivatives; or a formula for
            each, as in `{"S": "-beta*S*I", "I": "beta*S*I - gamma*I"}`.
        initial: the states at `t0`, as a list or a dict of numbers, parameters' names or formulas
            of parameters; or a function of parameters.
        observe: a state's index or name, or a formula of states, for y of shape `(m,)`; a list of
            those; a dict of formulas, of which x's column "observable" picks one for each row; or a
            function `g(t, u, ...)`. By default, all the states.
        t0: the time of `initial`.
        doses: `(time, state, amount)` triples, or a table with those columns and optionally
            `duration`, `every` and `count`. A cell is a number or a formula. Any other column
            picks the rows of x that have its value.
        columns: names that are data, and no parameters. A table given as x supplies its own.
        experiment: the column or columns of x that tell experiments apart, or `[]` if there is only
            one. The others may then change in time. By default, each of their values is one.
        define: named formulas, which the other formulas may use.
        events: pairs such as `("A > 5", {"A": "A/2"})`: when the condition turns true, those states
            are set. With a third element False, one that holds at the start does not fire there.
        steady: True to start where the states settle from `initial`; or a dict of the values that
            parameters and columns have while they do.
        integrator: its name, or one itself. By default, the fastest that can take the model.
    """
    rows = _plain({name: doses[name] for name in column_names(doses)} or doses)
    rows = rows_of(rows) if isinstance(rows, dict) else rows
    if not isinstance(rows, list):
        raise InputError(
            f"doses is {doses!r}, but must be a table, or (time, state, amount) triples."
        )
    rows = [rows_of(row)[0] if isinstance(row, dict) else row for row in rows]
    steady = {} if steady is True else None if steady is False else steady
    for name, given in (("define", define), ("steady", steady)):
        if not isinstance(given, Mapping | None):
            raise InputError(f"{name} is {given!r}, but must be a dict of names and formulas.")
    if not isinstance(listed_events := _plain(events), list):
        raise InputError(f"events is {events!r}, but must be a list of (condition, new states).")
    if not (isinstance(integrator, str | None) or hasattr(integrator, "advance")):
        raise InputError(f'integrator is {integrator!r}, but must be a name such as "lsoda".')
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if not isinstance(start := _plain(t0), numbers.Real) or not math.isfinite(start):
        raise InputError(f"t0 is {start!r}, but must be a finite number.")
    labels = [experiment] if isinstance(experiment, str) else _plain(experiment)
    if labels is not None and not isinstance(labels, list):
        raise InputError(f"experiment is {experiment!r}, but must be a column's name, or a list.")
    told_apart = None if labels is None else tuple(labels)
    more: Any = _plain(define or {}), tuple(listed_events), _plain(steady), integrator
    stated = _plain(rhs), _plain(initial), _plain(observe)
    return ODE(*stated, float(start), tuple(rows), names, told_apart, *more)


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
