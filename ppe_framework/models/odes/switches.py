"""The times at which a right-hand side changes abruptly, so that no step of the solver skips one.

The function is watched as it runs, on each path that it can take. If it hands the time to code that
can't be watched, such as a spline, then its rates are also scanned along the time.
"""

from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.graph.crossings import TooMany, resolution
from ppe_framework.graph.nodes import Node, elementwise, make_inputs
from ppe_framework.graph.tracing import Untraceable, trace
from ppe_framework.graph.watching import Watcher, watchable
from ppe_framework.models.odes.expressions import Expression, FunctionExpression
from ppe_framework.models.odes.gauges import Gauge, Gauges, is_peaked, switch_of, table_gauge
from ppe_framework.models.odes.kernels import MOST_OPERATIONS, StackKernel, on_scalars
from ppe_framework.models.odes.table import distinct_rows, padded

MOST_CROSSINGS = 400_000  # of one expression, for a whole stack
MOST_DETOURS = 64  # runs that take a branch which other states or parameters would
SCANNED = 8192  # times: more would see briefer pulses, and slow every model with a spline in it


class PathExploration:
    """What runs of `expression` show from `low` to `high`, around the `states` and `parameters`.

    Attributes:
        hides_time: the time went where it could not be followed.
        is_local: a parameter did, so the `gauges` may hold for these parameters alone.
    """

    def __init__(
        self,
        expression: Expression,
        layout: Layout,
        states: Array,
        parameters: Array,
        span: tuple[float, float],
        detours: int = MOST_DETOURS,
    ) -> None:
        self._plain = self._function = on_scalars(expression, layout, len(states))
        if isinstance(expression, FunctionExpression):
            opened = expression.running(watchable(expression.function))
            self._function = on_scalars(opened, layout, len(states))
        self._point, self._detours = [*states, *parameters], detours
        self._inputs = make_inputs([()] * (1 + len(self._point)))
        self._states = (2 << len(states)) - 2  # their bits among a node's inputs
        self._numbering: dict[Hashable, int] = {}
        self._switches: dict[Hashable, Gauge] = {}
        self._peaked: dict[int, Node] = {}
        self._turned: set[int] = set()
        self.hides_time = self.is_local = self._branches_on_time = False
        self.span, visited, edges = span, np.empty(0), np.array(span)
        # Between two switches it takes one path, on which there may be further switches.
        while (unseen := np.diff(np.searchsorted(visited, edges)) == 0).any():
            middles = ((edges[1:] + edges[:-1]) / 2)[unseen]
            for time in middles:
                self._explore(time)
            self.gauges = Gauges(
                self._inputs, len(states), [*self._switches.values()], [*self._peaked.values()]
            )
            if not self._branches_on_time:
                break
            found = self.gauges.times(parameters[:, None], *span, span[1] - span[0], MOST_CROSSINGS)
            visited = np.union1d(visited, middles)
            edges = np.union1d(span, _rows(*found, 1, *span))
        self.is_local &= self.gauges.exist

    def _explore(self, time: float) -> None:
        pending: list[dict[int, bool]] = [{}]
        while pending:
            watcher = self._watch(time, pending.pop())
            path: dict[int, bool] = {}
            for node, answer in watcher.answers.items():
                number = watcher.numbers[node]
                self._branches_on_time |= self._is_of_time(node)
                if node.inputs != 1 and number not in self._turned:
                    self._turned.add(number)
                    if node.dtype == bool and len(self._turned) <= self._detours:
                        pending.append(path | {number: not answer})
                    else:
                        self.is_local = True
                path[number] = answer

    def _watch(self, time: float, forced: dict[int, bool]) -> Watcher:
        def on_time_alone(t: Any, *_: Any) -> Any:
            return self._plain(t, *np.array(self._point))

        for function in (self._function, on_time_alone):
            watcher = Watcher(self._inputs, [time, *self._point], self._numbering, forced)
            watcher.allowance = MOST_OPERATIONS
            try:
                with silenced():
                    trace(function, self._inputs, watcher)
                has_failed = False
            except Untraceable:  # the user's function takes only real numbers, or refuses this path
                has_failed = not forced
            self._note(watcher)
            if not has_failed:
                return watcher
            self.is_local = True
        self.hides_time = True
        return watcher

    def _note(self, watcher: Watcher) -> None:
        for node, number in watcher.numbers.items():
            if self._is_of_time(node) and number not in self._switches:
                if (gauge := switch_of(node)) and gauge.node.inputs & 1:
                    self._switches[number] = gauge
                elif is_peaked(node):
                    self._peaked.setdefault(number, node)
        for node, knots, heights in watcher.tables:
            if self._is_of_time(node):
                key = watcher.numbers[node], knots.tobytes(), np.asarray(heights, float).tobytes()
                self._switches[key] = table_gauge(node, knots, heights)
        for node in watcher.escaped:
            if self._is_of_time(node):  # it may go into any function, such as a narrow Gaussian
                self._peaked.setdefault(watcher.numbers[node], elementwise(np.tanh, node))
                self.hides_time = True
            self.is_local |= not node.inputs & (self._states | 1)

    def _is_of_time(self, node: Node) -> bool:
        """Whether it reads the time, and no state."""
        return node.inputs & (self._states | 1) == 1


class Switches:
    """Those of the `rates`, which run `expression`, for states like `states`."""

    def __init__(self, expression: Expression, layout: Layout, rates: StackKernel, states: Array):
        self._expression, self._layout, self._rates = expression, layout, rates
        self._states = np.where(states == 0, 0.1 * np.abs(states).max() or 1, states)
        self._explored: PathExploration | None = None
        self._fixed: tuple[tuple[float, ...], Array] = (), np.empty(0)
        self._safe_step = np.inf

    def prepare(self, parameters: Array, low: float, high: float, step: float) -> float:
        """For parameters like these, `(p,)`, over that span. It returns a `step` that is safe."""
        known = self._explored.span if self._explored else (np.inf, -np.inf)
        if low < known[0] or high > known[1]:
            span = min(low, known[0]), max(high, known[1])
            self._explored = PathExploration(
                self._expression, self._layout, self._states, parameters, span
            )
            self._fixed = (), np.empty(0)
            if self._explored.hides_time:
                edges = self.between(parameters[None], *span, step)[0]
                self._safe_step = min(self._safe_step, self._scan(parameters, *span, edges))
        return min(step, self._safe_step)

    @property
    def used(self) -> Any:
        """An index of the parameters that the times may depend on."""
        assert self._explored
        return slice(None) if self._explored.is_local else self._explored.gauges.used

    def between(self, parameters: Array, low: float, high: float, step: float) -> Array:
        """A row of rising times for each of `(k, p)`, padded with infinity; NaN for too many."""
        settings = low, high, step
        if parameters[:, self.used].size:
            firsts, kinds = distinct_rows(parameters[:, self.used])
            return self._of(parameters[firsts], *settings)[kinds]
        if self._fixed[0] != settings:
            self._fixed = settings, self._of(parameters[:1], *settings)
        if np.isnan(self._fixed[1]).any():
            raise InputError(
                f"The right-hand side switches over {MOST_CROSSINGS:,} times between t = "
                f"{low:g} and {high:g}. Check the unit of its period, or use its average."
            )
        return self._fixed[1].repeat(len(parameters), axis=0)

    def _of(self, parameters: Array, low: float, high: float, step: float) -> Array:
        explored, count = self._explored, len(parameters)
        assert explored
        if explored.is_local and count == 1:
            point = self._states, parameters[0]
            explored = PathExploration(self._expression, self._layout, *point, (low, high), 0)
        if count == 1 or not explored.is_local:
            with suppress(TooMany):
                found = explored.gauges.times(parameters.T, low, high, step, MOST_CROSSINGS)
                return _rows(*found, count, low, high)
        if count == 1:
            return np.full((1, 1), np.nan)
        parts = [self._of(part, low, high, step) for part in np.array_split(parameters, 2)]
        width = max(part.shape[1] for part in parts)
        room = [[(0, 0), (0, width - part.shape[1])] for part in parts]
        return np.vstack([*map(partial(np.pad, constant_values=np.inf), parts, room)])

    def _scan(self, parameters: Array, low: float, high: float, edges: Array) -> float:
        """Half the width of the briefest pulse in the rates that is not at one of the `edges`."""
        times, gap = np.linspace(low, high, SCANNED + 1, retstep=True)
        states = np.broadcast_to(self._states[:, None], (len(self._states), len(times)))
        rates = self._rates(times, states, parameters[:, None])
        ranges = np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1)
        passed = np.searchsorted(np.sort(edges), times)
        for lag, longer in pairwise(2**i for i in range(9)):
            # A pulse stands no higher above further neighbours, as a smooth maximum would.
            heights = _heights(rates, lag) / ranges[:, None]
            is_pulse = heights > np.fmax(0.7 * _heights(rates, longer) / ranges[:, None], 1e-5)
            is_pulse &= np.roll(passed, lag) == np.roll(passed, -lag)
            is_pulse &= (ranges > 1e-6 * np.fmax.reduce(np.abs(rates), axis=1))[:, None]
            places = np.flatnonzero((is_pulse & (heights > 0.1)).any(axis=0))
            if lag == 1 and 0 < len(places) < SCANNED / 20:  # more than that are a noisy input
                raise InputError(
                    f"The right-hand side has a pulse at t = {times[places[0]]:.6g} that is too "
                    "brief to be found reliably, since the time goes into code that can't be "
                    "traced. Write the pulse with comparisons of t or with NumPy's functions, or "
                    "give it as a dose."
                )
            if is_pulse.any():
                return float(max(lag / 2, 1) * gap)
        return np.inf


def _heights(values: Array, lag: int) -> Array:
    """By how much each stands above, or below, both of its neighbours at that `lag`."""
    wider = np.pad(values, [(0, 0), (lag, lag)], mode="edge")
    left, right = values - wider[:, : -2 * lag], values - wider[:, 2 * lag :]
    return np.where(left * right > 0, np.minimum(np.abs(left), np.abs(right)), 0)


def _rows(times: Array, owners: Array, count: int, low: float, high: float) -> Array:
    """The times of each of `count` owners that differ by more than rounding, as a padded row."""
    order = np.lexsort([times, owners])
    order = order[(times[order] >= low) & (times[order] <= high)]
    times, owners = times[order], owners[order]
    is_new = np.diff(times, prepend=-np.inf) > 2 * resolution(times, high - low)
    is_new |= np.diff(owners, prepend=-1) > 0
    return padded(times[is_new], owners[is_new], count, np.inf)
