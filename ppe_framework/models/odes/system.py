"""An ODE's parts as kernels, with the integrator that takes them; and its values at rows of x.

Below, k counts points, s the members of a family, p parameters, d states and q observed values.
The core's parameters are the model's, then the columns of x, and then those of `Driven`.
"""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.graph.nodes import in_order
from ppe_framework.models.odes.compiling import CompiledKernel
from ppe_framework.models.odes.course import Course, Parts
from ppe_framework.models.odes.doses import Doses
from ppe_framework.models.odes.expressions import (
    HELD,
    INFLOW,
    RUNS,
    Driven,
    Expression,
    Formulas,
    parameters_of,
)
from ppe_framework.models.odes.gauges import switch_of
from ppe_framework.models.odes.integrators import Accuracy, candidates
from ppe_framework.models.odes.kernels import best_kernel, output_at
from ppe_framework.models.odes.switches import Switches
from ppe_framework.models.odes.table import Experiments, distinct_rows, padded, ranks, table_of

MOST_CALLS = 1_000_000  # of the right-hand side, for one solution
BATCH_VALUES = 400_000  # in the largest array of the points that are solved together


class StateEvents(NamedTuple):
    """For each event, its condition, the states that it assigns, and whether it fires at the start
    if its condition holds there. `assigned` gives the new values of all events in a row.
    """

    conditions: Formulas
    assigned: Formulas
    states: list[list[int]]
    at_start: list[bool]


class Equations(NamedTuple):
    """`columns` are the arguments that come from x, and are no parameters. The columns of
    `experiment` tell experiments apart, or if it is None, those do. With a start from steady
    state, `steady` has the names that have other values before t0, and `before` gives those.
    """

    rates: Expression
    initial: Expression
    observed: Expression
    doses: Doses
    events: StateEvents
    steady: tuple[str, ...] | None
    before: Formulas
    observables: tuple[str, ...]
    t0: float
    columns: tuple[str, ...]
    experiment: tuple[str, ...] | None

    @property
    def dynamic(self) -> dict[str, Any]:
        """The parameters and columns that the states depend on."""
        parts = self.rates, self.initial, self.doses, *self.events[:2], self.before
        return parameters_of(parts)

    def table(self, x: Any) -> Array:
        return table_of(x, self.columns, self.experiment or (), self.doses.labels, self.observables)


class System:
    """`equations`, ready for parameters like `values` and an x like `table`.

    Attributes:
        shape: that of the observed values at one row, `()` or `(q,)`.
        usual: all the core's parameters, with the largest value of each column.
        has_tangents: whether `linearise` gives exact derivatives.
        takes_neighbours: whether the members of a family share their steps in `solve`.
        calls: how often the last solutions called the right-hand side, at most.
    """

    def __init__(
        self, equations: Equations, values: Mapping[str, Any], table: Array, integrator: Any
    ) -> None:
        self.equations, self.calls, doses, t0 = equations, 0, equations.doses, equations.t0
        own = {INFLOW.format(state): 0.0 for state in doses.infused}
        own |= {} if equations.steady is None else {RUNS: 1.0, HELD: 0.0}
        largest = np.fmax.reduce(table[:, 1:], axis=0)
        given = {**values, **dict(zip(equations.columns, largest, strict=False)), **own}
        self.layout = layout = Layout({name: np.shape(one) for name, one in given.items()})
        self.usual = p = flattened(given)
        self.size, none = sum(map(np.size, values.values())), np.empty(0)
        u = output_at(equations.initial, layout, t0, none, p).ravel()
        if (count := output_at(equations.rates, layout, t0, u, p).size) != len(u):
            raise InputError(f"rhs gives {count} derivative(s), but initial {len(u)} state(s).")
        if any(not -count <= state < count for state in doses.states):
            raise InputError(f"A dose is for a state that does not exist: the last is {count - 1}.")
        observed = output_at(equations.observed, layout, t0, u, p)
        self.count, self.shape = count, () if equations.observables else observed.shape

        def kernel(expression: Expression, size: int, states: Array = u) -> Any:
            return best_kernel(expression, layout, size, t0, states, p) if size else None

        events, clock = equations.events, equations.steady is not None
        conditions = kernel(Driven(events.conditions, (), clock), len(events.states))
        self.kernels = Parts(
            kernel(Driven(equations.rates, doses.infused, clock), count),
            kernel(equations.initial, count, none),
            kernel(equations.observed, observed.size),
            kernel(doses, doses.size, np.ones(doses.numbers.shape[1])),
            kernel(equations.before, len(equations.steady or ()), none),
            conditions,
            kernel(Driven(events.assigned, (), clock), sum(map(len, events.states))),
            conditions and _gauges_of(conditions),
        )
        timed = (equations.rates, self.kernels.rates), (events.conditions, conditions)
        self.switches = [
            Switches(one, layout, own, u) if own and own.reads_time else None for one, own in timed
        ]
        self._plans: dict[bytes, tuple[Experiments, Array]] = {}
        self._take(integrator)

    def with_integrator(self, choice: Any) -> "System":
        (other := copy(self))._take(choice)
        return other

    def _take(self, choice: Any) -> None:
        """Use that integrator, or for None the fastest that can take all of the model."""
        for integrator in candidates(choice):
            self.integrator, self.parts, self.has_tangents = integrator, self.kernels, False
            self.takes_neighbours = not hasattr(integrator, "compile")
            if self.takes_neighbours:
                return
            compiled, refusals = {}, {}
            for name, kernel in self.kernels._asdict().items():
                try:
                    compiled[name] = kernel and integrator.compile(kernel.tape, kernel.is_linear)
                except UnsupportedError as error:
                    refusals[name] = error
            # A jump that depends on a state moves with the parameters, which tangents would miss.
            self.has_tangents = not refusals and self.kernels.rates.is_smooth
            self.parts = self.kernels._replace(**compiled)
            if self.has_tangents:
                return
        if refusal := refusals.get("rates") or refusals.get("conditions"):
            raise UnsupportedError(f"{refusal} Or leave integrator= out.")

    @cached_property
    def is_dynamic(self) -> Array:
        """Which of the core's parameters the states depend on."""
        names, members = self.equations.dynamic, self.layout.members.items()
        return np.array([name in names for name, own in members for _ in own], bool)

    def solve(self, points: Array, tables: Array, accuracy: Accuracy, most: float) -> Array:
        """`(k, s, m, q)`, with NaN after a failure, for the model's parameters `(k, s, size)`.

        `tables` are as `table_of` gives them: one for all points, or one for each.
        """
        count, members, size = points.shape
        if members > 1 and not self.takes_neighbours:
            tables = tables.repeat(members, axis=0) if len(tables) > 1 else tables
            apart = self.solve(points.reshape(count * members, 1, size), tables, accuracy, most)
            return apart.reshape(count, members, *apart.shape[2:])
        found = []
        for course, path, inputs, picks in self._runs(points, tables, accuracy, most, False):
            inputs = inputs.repeat(members, axis=2) if members > 1 else inputs
            inputs[..., 1 : 1 + self.count] = path
            inputs[..., 1 + self.count : 1 + self.count + self.size] = points[course][:, None]
            values = self.parts.evaluate(self.parts.observed, inputs, self.count)
            if picks is not None:
                values = np.take_along_axis(values, picks[..., None, None], axis=3)
            found.append(values.swapaxes(1, 2))
        return np.concatenate(found)

    def linearise(
        self, points: Array, free: Array, tables: Array, accuracy: Accuracy, most: float
    ) -> tuple[Array, Array]:
        """The values, `(k, m, q)`, and their slopes in the `free` ones of `(k, size)` parameters,
        `(k, n, m, q)`.
        """
        count, is_moving = self.count, self.is_dynamic[free]
        moving = free[is_moving]
        # Tangents in the logarithms have the states' units, and so can share their tolerances.
        scales = np.abs(points[:, moving])
        scales[scales == 0] = 1
        families = np.zeros((len(points), 1 + len(moving), self.size))
        families[:, 0], families[:, np.arange(1, 1 + len(moving)), moving] = points, scales
        values, slopes = [], []
        for rows, path, inputs, picks in self._runs(families, tables, accuracy, most, True):
            inputs[..., 0, 1 : 1 + count] = path[:, :, 0]
            inputs[..., 0, 1 + count : 1 + count + self.size] = points[rows, None]
            found, partials = self.parts.observed.linearise(inputs[:, :, 0], picks)
            own = partials[..., 1 + count + free].transpose(0, 3, 1, 2)
            through = np.einsum("kmqd,kmsd->ksmq", partials[..., 1 : 1 + count], path[:, :, 1:])
            own[:, is_moving] += through / scales[rows, :, None, None]
            values.append(found)
            slopes.append(own)
        return np.concatenate(values), np.concatenate(slopes)

    def plan(self, tables: Array) -> tuple[Experiments, Array]:
        """Their experiments, and the doses of each, `(e, z)`, padded with -1."""
        if (key := repr(tables.shape).encode() + tables.tobytes()) not in self._plans:
            own, doses = self.equations, self.equations.doses
            read = 1 + np.flatnonzero(self.is_dynamic[self.size :][: len(own.columns)])
            first = 1 + len(own.columns) + len(own.experiment or ())
            dosed = np.arange(first, first + len(doses.labels))
            labels = read if own.experiment is None else np.arange(1 + len(own.columns), first)
            found = Experiments(tables, [*labels, *dosed], [*read])
            owners, given = np.nonzero((found.rows[:, :1, dosed] == doses.codes).all(axis=2))
            if len(self._plans) > 8:
                self._plans.clear()
            self._plans[key] = found, padded(given, owners, len(found.rows), -1)
        return self._plans[key]

    def _runs(
        self, families: Array, tables: Array, accuracy: Accuracy, most: float, are_tangents: bool
    ) -> Any:
        """For some of the families at a time: their slice; the states at the rows, `(k, m, s, d)`;
        the observed kernel's inputs as far as x gives them, `(k, m, 1, 1 + d + p)`; and each row's
        observable.
        """
        (count, members, _), kinds = families.shape, np.zeros(len(families), int)
        if len(tables) > 1:
            firsts, kinds = distinct_rows(tables.reshape(count, -1))
            tables = tables[firsts]
        plan, doses = self.plan(tables)
        length, first = tables.shape[1], 1 + self.count + self.size
        columns, width = len(self.equations.columns), 1 + self.count + len(self.usual)
        each = plan.counts.max() * (plan.times.shape[1] * self.count + width) + length * width
        self.calls = 0
        for rows in chunks(count, members * int(each), BATCH_VALUES):
            own, counts = kinds[rows], plan.counts[kinds[rows]]
            owners = np.repeat(np.arange(len(own)), counts)
            experiments = (plan.counts.cumsum() - plan.counts)[own[owners]] + ranks(owners)
            path = np.full((1, plan.times.shape[1], members, self.count), np.nan)
            if len(owners):
                course = Course(self, plan, experiments, accuracy, most, are_tangents)
                path = course.run(families[rows][owners], doses[experiments])
                self.calls = max(self.calls, course.spent)
            runs = np.minimum(plan.within[own] + (counts.cumsum() - counts)[:, None], len(path) - 1)
            places = runs * path.shape[1] + plan.places[own]
            inputs, x = np.zeros((len(own), length, 1, width)), tables[own, :, None]
            inputs[..., 0] = x[..., 0]
            inputs[..., first : first + columns] = x[..., 1 : 1 + columns]
            picks = x[..., 0, -1].astype(int) if self.equations.observables else None
            yield rows, path.reshape(-1, members, self.count).take(places, axis=0), inputs, picks


def flattened(values: Mapping[str, Any]) -> Array:
    return np.concatenate([np.empty(0), *map(np.ravel, values.values())])


def _gauges_of(conditions: Any) -> CompiledKernel:
    """The expressions in the conditions that pass 0 where one of them may turn."""
    inputs, count, outputs = conditions.graph
    gauges = [gauge for node in in_order(outputs) if (gauge := switch_of(node))]
    return CompiledKernel(inputs, count, [gauge.distance for gauge in gauges] or [1.0])
