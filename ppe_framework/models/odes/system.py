"""Solve an ODE for many sets of parameters as one system, and set aside those that hold it up.

A family is s members that share their times and always their steps, so that the differences
between them are smooth. Below, k counts families, p parameters, d states and q observed values.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.models.odes.compiling import FEW
from ppe_framework.models.odes.expressions import Expression
from ppe_framework.models.odes.integration import Accuracy, Integration, Stopped
from ppe_framework.models.odes.kernels import best_kernel, output_at
from ppe_framework.models.odes.table import Experiments

MOST_CALLS = 1_000_000  # of the right-hand side, for one solution
EQUATIONS = 4000  # in a stack, which then fits the cache
PATH_VALUES = 600_000  # that a stack gives, at all its members' times


class Equations(NamedTuple):
    """`amounts` gives what each dose adds, at `dose_times` and to `dose_states`.

    `columns` are the arguments that come from x, and are no parameters.
    """

    rates: Expression
    initial: Expression
    observed: Expression
    amounts: Expression
    dose_times: tuple[float, ...]
    dose_states: tuple[int, ...]
    t0: float
    columns: tuple[str, ...]


class Effort(NamedTuple):
    """How many calls a stack may take before it is split, and a family before it is given up."""

    stack: float = MOST_CALLS
    family: float = MOST_CALLS


class System:
    """`equations`, ready for parameters like `values` and an x like `table`.

    Attributes:
        shape: that of the observed values at one time, `()` or `(q,)`.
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
        p = self.flatten(values, 1, np.nanmax(table[:, 1:], axis=0, initial=-np.inf)[:, None])[:, 0]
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
        switches = [time for time in self.rates.switches if time > t0]
        self.edges = sorted({t0, *equations.dose_times, *switches})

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

        `table` is `(m, 1 + c)`, or one of those for each family.
        """
        parameters = self.flatten(values, shape[0] * shape[1], np.empty((0, 1)))
        parameters = parameters.reshape(len(parameters), *shape)
        if not self.equations.columns:
            return self._solve(parameters, table[..., 0], accuracy, effort)
        runs = Experiments.of(np.broadcast_to(table, (shape[0], *table.shape[-2:])))
        settings = runs.settings[..., None].repeat(shape[1], axis=2)
        parameters = np.concatenate([parameters[:, runs.owners], settings])
        found = self._solve(parameters, runs.times, accuracy, effort)
        return found.swapaxes(1, 2)[runs.places].swapaxes(1, 2)

    def _solve(self, parameters: Array, times: Array, accuracy: Accuracy, effort: Effort) -> Array:
        """`(p, k, s)` at `times`, `(m,)` or `(k, m)`."""
        (_, families, members), length = parameters.shape, times.shape[-1]
        result = np.full((families, members, length, self.observed.size), np.nan)
        width = members * self.count
        most = min(EQUATIONS, PATH_VALUES // length)
        if times.ndim > 1 and len(np.unique(times)) * most > PATH_VALUES:
            most = min(most, int((PATH_VALUES * width / length) ** 0.5))
        pending = [np.arange(families)[rows] for rows in chunks(families, width, most)]
        while pending:
            rows = pending.pop()
            own = times if times.ndim == 1 else times[rows]
            try:
                limit = effort.family if len(rows) == 1 else effort.stack
                result[rows] = self._observe(parameters[:, rows], own, accuracy, limit)
            except Stopped as stop:
                if len(rows) > 1:
                    pending += _parted(rows, stop.pace.reshape(len(rows), -1).max(axis=1), members)
                elif not stop.is_exhausted:
                    self._salvage(parameters[:, rows], own.ravel(), accuracy, stop, result[rows[0]])
        return result

    def _salvage(
        self, parameters: Array, times: Array, accuracy: Accuracy, stop: Stopped, result: Array
    ) -> None:
        """Fill in what comes before the failure, and what lies on the other side of t0."""
        t0 = self.equations.t0
        reached = (times - t0) / (stop.time - t0) < 1 - 1e-6
        if stop.time != t0 and reached.any() and not reached.all():
            result[:, reached] = self._solve(parameters, times[reached], accuracy, Effort())[0]

    def _observe(self, parameters: Array, times: Array, accuracy: Accuracy, most: float) -> Array:
        (size, families, members), is_known = parameters.shape, np.isfinite(times)
        times = np.where(is_known, times, self.equations.t0)
        grid, places = np.unique(times, return_inverse=True)
        path = self._path(parameters.reshape(size, families * members), grid, accuracy, most)
        path = path.reshape(len(grid), families, members, self.count)
        states = path[places.reshape(times.shape), np.arange(families)[:, None]]
        observed = self.observed(
            times[..., None, :], states.transpose(3, 0, 2, 1), parameters[..., None]
        )
        return np.moveaxis(np.where(is_known[..., None, :], observed, np.nan), 0, -1)

    def _path(self, parameters: Array, grid: Array, accuracy: Accuracy, most: float) -> Array:
        """The states of the members, `(p, K)`, at ordered times: `(times, K, d)`."""
        t0, (states, amounts) = self.equations.t0, self.given(parameters)
        states = states.T
        if (is_lost := ~np.isfinite(states.sum(axis=1) + amounts.sum(axis=0))).any():
            raise Stopped(t0, np.where(is_lost, np.inf, 0))
        span = max(grid[-1], t0) - min(grid[0], t0)
        sizes = self._sizes(states, amounts, parameters, span)
        run = Integration(self.rates.flat(parameters), sizes, accuracy, most)
        longest = span / accuracy.steps if self.rates.reads_time else 0.0
        # A time that is a dose's but for rounding comes after the dose, as an equal one does.
        edges = [edge for edge in self.edges if edge - 1e-14 * abs(edge) <= grid[-1]]
        before, *pieces = np.split(grid, np.searchsorted(grid, edges - 1e-14 * np.abs(edges)))
        paths = [run.advance(states, t0, before[::-1], longest)[::-1]]
        for i, (edge, times) in enumerate(zip(edges, pieces, strict=True)):
            states = states.copy()
            for j in np.flatnonzero(np.equal(self.equations.dose_times, edge)):
                states[:, self.equations.dose_states[j]] += amounts[j]
            path = run.advance(
                states, edge, np.append(times.clip(edge), edges[i + 1 : i + 2]), longest
            )
            paths.append(path[: len(times)])
            states = path[-1]
        self.calls = run.calls
        return np.concatenate(paths)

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
