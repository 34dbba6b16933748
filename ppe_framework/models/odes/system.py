"""Solve an ODE for many sets of parameters as one system, and set aside those that hold it up.

A family is s members that share their times and always their steps, so that the differences
between them are smooth. Below, k counts families, p parameters, d states and q observed values.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.graph.crossings import TooMany
from ppe_framework.models.odes.compiling import FEW
from ppe_framework.models.odes.exponential import propagate
from ppe_framework.models.odes.expressions import Expression
from ppe_framework.models.odes.integration import Accuracy, Integration, Stopped, calls_lsoda
from ppe_framework.models.odes.kernels import best_kernel, output_at
from ppe_framework.models.odes.switches import Switches, distinct
from ppe_framework.models.odes.table import Experiments, Schedule, table_of

MOST_CALLS = 1_000_000  # of the right-hand side, for one solution
RESTART_CALLS = 40  # about what the solver needs to get going again after a switch
EQUATIONS = 4000  # in a stack, which then fits the cache
MOST_LINEAR = 20  # states, beyond which LSODA is quicker than products of dense matrices
MOST_TIMES = 250  # of one stretch, beyond which LSODA's interpolation is quicker too
PATH_VALUES = 600_000  # that a stack gives, at all its members' times


class Equations(NamedTuple):
    """`amounts` gives what each dose adds, at `dose_times` and to `dose_states`.

    `columns` are the arguments that come from x, and are no parameters. The columns of
    `experiment` tell experiments apart, or if it is None, those do.
    """

    rates: Expression
    initial: Expression
    observed: Expression
    amounts: Expression
    dose_times: tuple[float, ...]
    dose_states: tuple[int, ...]
    t0: float
    columns: tuple[str, ...]
    experiment: tuple[str, ...] | None

    def table(self, x: Any) -> Array:
        return table_of(x, self.columns, self.experiment)

    def experiments(self, tables: Array) -> Experiments:
        return Experiments.of(tables, 1 if self.experiment is None else 1 + len(self.columns))


class Effort(NamedTuple):
    """How many calls a stack may take before it is split, and a family before it is given up."""

    stack: float = MOST_CALLS
    family: float = MOST_CALLS


class System:
    """`equations`, ready for parameters like `values` and an x like `table`.

    Attributes:
        shape: that of the observed values at one time, `()` or `(q,)`.
        settings: the largest value of each column.
        calls: how often the last stack called the right-hand side.
    """

    def __init__(self, equations: Equations, values: Mapping[str, Any], table: Array) -> None:
        self.equations, self.calls = equations, 0
        shapes = {name: np.shape(value) for name, value in values.items()}
        self._lengths = {name: np.size(value) for name, value in values.items()}
        layout, t0, none = (
            Layout(shapes | dict.fromkeys(equations.columns, ())),
            equations.t0,
            np.empty(0),
        )
        self.settings = np.nanmax(table[:, 1 : 1 + len(equations.columns)], axis=0, initial=-np.inf)
        p = self.flatten(values, 1, self.settings[:, None])[:, 0]
        u = output_at(equations.initial, layout, t0, none, p).ravel()
        if (count := output_at(equations.rates, layout, t0, u, p).size) != len(u):
            raise InputError(f"rhs gives {count} derivative(s), but initial {len(u)} state(s).")
        if any(not -count <= state < count for state in equations.dose_states):
            raise InputError(f"A dose is for a state that does not exist: the last is {count - 1}.")
        observed = output_at(equations.observed, layout, t0, u, p)
        self.count, self.shape, doses = count, observed.shape, len(equations.dose_times)
        self.rates = best_kernel(equations.rates, layout, count, t0, u, p)
        self.initial = best_kernel(equations.initial, layout, count, t0, none, p)
        self.observed = best_kernel(equations.observed, layout, observed.size, t0, u, p)
        self.amounts = best_kernel(equations.amounts, layout, doses, t0, none, p) if doses else None
        self._switches = Switches(equations.rates, layout, self.rates, u)
        self._is_nested = self.rates.calls_code and calls_lsoda(
            lambda: output_at(equations.rates, layout, t0, u, p)
        )
        self._usual, self.is_linear = p, self.rates.is_linear and count <= MOST_LINEAR

    def flatten(self, values: Mapping[str, Any], count: int, settings: Array) -> Array:
        """`(p, count)`, from arguments, `(*shape, count)` or alike for all, and then `settings`."""
        parts = [
            np.asarray(values[name], float).reshape(n, -1) for name, n in self._lengths.items()
        ]
        return np.concatenate([part + np.zeros(count) for part in (*parts, settings)])

    def given(self, parameters: Array) -> tuple[Array, Array]:
        """For `(p, K)`, the initial states, `(d, K)`, and the doses' amounts, `(doses, K)`."""
        t0, none = self.equations.t0, np.empty((0, parameters.shape[1]))
        amounts = self.amounts(t0, none, parameters) if self.amounts else none
        return self.initial(t0, none, parameters), amounts

    def solve(
        self,
        values: Mapping[str, Any],
        shape: tuple[int, int],
        table: Array,
        accuracy: Accuracy,
        effort: Effort,
    ) -> Array:
        """`(k, s, m, q)`, with NaN after a failure, for the `values` of `shape`, `(k, s)`, flat.

        `table` is as `table_of` gives it, or one of those for each family.
        """
        parameters = self.flatten(values, shape[0] * shape[1], np.empty((0, 1)))
        parameters = parameters.reshape(len(parameters), *shape)
        if not self.equations.columns:
            return self._solve(parameters, table.reshape(-1, *table.shape[-2:]), accuracy, effort)
        runs = self.equations.experiments(np.broadcast_to(table, (shape[0], *table.shape[-2:])))
        found = self._solve(parameters[:, runs.owners], runs.rows, accuracy, effort)
        return found.swapaxes(1, 2)[runs.places].swapaxes(1, 2)

    def _solve(self, parameters: Array, tables: Array, accuracy: Accuracy, effort: Effort) -> Array:
        """`(p, k, s)` at the rows of `tables`, `(k or 1, m, width)`."""
        (_, families, members), length = parameters.shape, tables.shape[1]
        tables = tables[..., : 1 + len(self.equations.columns)]
        result = np.full((families, members, length, self.observed.size), np.nan)
        width = members * self.count
        most = min(EQUATIONS, PATH_VALUES // length)
        if len(tables) > 1 and len(np.unique(tables[..., 0])) * most > PATH_VALUES:
            most = min(most, int((PATH_VALUES * width / length) ** 0.5))
        pending = [np.arange(families)[rows] for rows in chunks(families, width, most)]
        while pending:
            rows = pending.pop()
            own = tables if len(tables) == 1 else tables[rows]
            try:
                limit = effort.family if len(rows) == 1 else effort.stack
                result[rows] = self._observe(parameters[:, rows], own, accuracy, limit)
            except TooMany:
                pending += np.array_split(rows, 2) if len(rows) > 1 else []
            except Stopped as stop:
                if len(rows) > 1:
                    pending += _parted(rows, stop.pace.reshape(len(rows), -1).max(axis=1), members)
                elif not stop.is_exhausted:
                    self._salvage(parameters[:, rows], own, accuracy, stop, result[rows[0]])
        return result

    def _salvage(
        self, parameters: Array, table: Array, accuracy: Accuracy, stop: Stopped, result: Array
    ) -> None:
        """Fill in what comes before the failure, and what lies on the other side of t0."""
        t0 = self.equations.t0
        reached = (table[0, :, 0] - t0) / (stop.time - t0) < 1 - 1e-6
        if stop.time != t0 and reached.any() and not reached.all():
            result[:, reached] = self._solve(parameters, table[:, reached], accuracy, Effort())[0]

    def _observe(self, parameters: Array, tables: Array, accuracy: Accuracy, most: float) -> Array:
        (_, families, members), is_known = parameters.shape, np.isfinite(tables[..., 0])
        times = np.where(is_known, tables[..., 0], self.equations.t0)
        grid, places = np.unique(times, return_inverse=True)
        schedule = Schedule(parameters, tables)
        path = self._path(schedule, grid, accuracy, most)
        path = path.reshape(len(grid), families, members, self.count)
        states = path[places.reshape(times.shape), np.arange(families)[:, None]]
        observed = self.observed(times[:, None], states.transpose(3, 0, 2, 1), schedule.at_rows())
        return np.moveaxis(np.where(is_known[:, None], observed, np.nan), 0, -1)

    def _path(self, schedule: Schedule, grid: Array, accuracy: Accuracy, most: float) -> Array:
        """The states of the K members at ordered times: `(times, K, d)`."""
        t0, dose_times = self.equations.t0, np.array(self.equations.dose_times)
        parameters = schedule.at(t0)
        first, amounts = self.given(parameters)
        for j, time in enumerate(dose_times if len(schedule.changes) else ()):
            amounts[j] = self.given(schedule.at(time))[1][j]
        if (is_lost := ~np.isfinite(first.sum(axis=0) + amounts.sum(axis=0))).any():
            raise Stopped(t0, np.where(is_lost, np.inf, 0))
        low, high = min(grid[0], t0), max(grid[-1], t0)
        edges, longest = self._edges(schedule, low, high, accuracy, most)
        most += RESTART_CALLS * len(edges)
        is_exact = self.is_linear and accuracy.allows_exponential
        run: Integration | None = None

        def advance(states: Array, start: float, times: Array) -> Array:
            nonlocal run
            if not len(times) or times[-1] == start:
                return np.broadcast_to(states, (len(times), *states.shape))
            own = schedule.at(min(start, times[-1])) if len(schedule.changes) else parameters
            if is_exact and len(times) <= MOST_TIMES:
                found = propagate(self._coefficients(own), states, times - start)
                if found is not None:
                    return found
            if run is None:
                sizes = self._sizes(first.T, amounts, parameters, high - low)
                run = Integration(self.rates.flat(own), sizes, accuracy, most, self._is_nested)
            elif len(schedule.changes):
                run.rates = self.rates.flat(own)
            return run.advance(states, start, times, longest)

        path, states = np.empty((len(grid), *first.T.shape)), first.T
        for start, end in pairwise(edges[edges <= t0][::-1]):
            rows = slice(*np.searchsorted(grid, [end, start]))
            found = advance(states, start, np.append(grid[rows][::-1], end))
            path[rows], states = found[:-1][::-1], found[-1]
        # A time that is a dose's but for rounding comes after the dose, as an equal one does.
        edges, states = edges[edges >= t0], first.T
        firsts = [*np.searchsorted(grid, edges - 1e-14 * np.abs(edges)), len(grid)]
        for i, (edge, rows) in enumerate(zip(edges, map(slice, firsts, firsts[1:]), strict=True)):
            states = states.copy()
            for j in np.flatnonzero(dose_times == edge).tolist():
                states[:, self.equations.dose_states[j]] += amounts[j]
            found = advance(states, edge, np.append(grid[rows].clip(edge), edges[i + 1 : i + 2]))
            path[rows], states = found[: len(grid[rows])], found[-1] if len(found) else states
        self.calls = run.calls if run else 0
        return path

    def _coefficients(self, parameters: Array) -> Array:
        """[A | b], `(K, d, d + 1)`, of linear rates. Imaginary states keep the two apart."""
        units = np.repeat(1j * np.eye(self.count)[..., None], parameters.shape[1], axis=2)
        rates = self.rates(self.equations.t0, units, parameters).transpose(2, 0, 1)
        return np.concatenate([rates.imag, rates.real[..., :1]], axis=2)

    def _edges(
        self, schedule: Schedule, low: float, high: float, accuracy: Accuracy, most: float
    ) -> tuple[Array, float]:
        """The times at which the solver starts afresh, with both ends; and its longest step."""
        changes = schedule.changes[(schedule.changes > low) & (schedule.changes < high)]
        doses = [time for time in self.equations.dose_times if time - 1e-14 * abs(time) <= high]
        fixed = np.unique([low, self.equations.t0, *changes, *doses, high])
        if not self.rates.reads_time or low == high:
            return fixed, 0.0
        step = self._switches.prepare(self._usual, low, high, (high - low) / accuracy.steps)
        found = [
            self._switches.between(schedule.at(start), start, end, step, most / 10)
            for start, end in pairwise([low, *changes, high])
        ]
        return distinct(np.concatenate(found), fixed), step

    def _sizes(self, states: Array, amounts: Array, parameters: Array, span: float) -> Array:
        """A size for each state, in its own units as far as the start shows them: `(K, d)`."""
        known = np.abs(np.hstack([states, amounts.T]))
        if not known.any(axis=1).all():
            slopes = np.abs(self.rates(self.equations.t0, states.T, parameters).T)
            known = np.hstack([known, 1e-3 * span * slopes * ~known.any(axis=1, keepdims=True)])
        least = np.where(known > 0, known, np.inf).min(axis=1, keepdims=True)
        return np.where(states == 0, np.where(least < np.inf, least, 1e-3), np.abs(states))


def _parted(rows: Array, pace: Array, members: int) -> list[Array]:
    """Families that have failed go alone. The others part into the slow and the quick."""
    order, sound = rows[np.argsort(pace)], int(np.isfinite(pace).sum())
    if sound * members <= FEW:
        return list(order[:, None])
    # One failure among many may be the first of a series, each of which would restart the stack.
    parts = 1 if 8 * sound <= 7 * len(rows) else 2
    return [*order[sound:, None], *np.array_split(order[:sound], parts)]
