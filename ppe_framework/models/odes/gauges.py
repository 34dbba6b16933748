"""The expressions of time in a right-hand side whose crossings are its switching times."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ppe_framework.base.types import Array
from ppe_framework.graph.crossings import Samples
from ppe_framework.graph.nodes import Elementwise, Node, elementwise, in_order, takes_batches
from ppe_framework.graph.program import Program

ZERO = np.zeros(1)  # the levels of a gauge that switches where it changes sign
COMPARING: set[Any] = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
CHOOSING = {np.maximum, np.minimum, np.fmax, np.fmin}
SIGNED = {np.sign, np.signbit, np.heaviside}
DIVIDING = {np.remainder, np.fmod, np.floor_divide}
ROUNDING = {np.floor, np.ceil, np.trunc}
JUMPING = {*SIGNED, *DIVIDING, *ROUNDING, np.rint}
# These can make a narrow pulse with no switch. It lies where a sum inside them is zero.
PEAKED = {np.exp, np.exp2, np.expm1, np.power, np.reciprocal, np.tanh, np.cosh, np.arctan, np.sinc}
PEAKED |= {special.expit, special.erf, special.erfc, special.ndtr}
FEW_KNOTS = 100  # of a table, all of which are met. In a longer one, only the sharp bends are.


class Event(Enum):
    JUMP = auto()
    KINK = auto()
    PEAK = auto()  # the rates are smooth there, but may have a peak


class Gauge(NamedTuple):
    """The `event` may happen where `node` passes one of `levels`, or if None a whole number."""

    node: Node
    levels: Array | None
    event: Event = Event.JUMP

    @property
    def distance(self) -> Any:
        """From the nearest whole number if those are its levels, and otherwise from 0."""
        nearest = elementwise(np.rint, self.node) if self.levels is None else 0.0
        return elementwise(np.subtract, self.node, nearest)


def switch_of(node: Node) -> Gauge | None:
    function, operands = node.function, node.operands
    if type(node.operation) is not Elementwise:
        return None
    if function in COMPARING | CHOOSING:
        first, second = (elementwise(np.multiply, one, 1.0) for one in operands)
        event = Event.KINK if function in CHOOSING else Event.JUMP
        return Gauge(elementwise(np.subtract, first, second), ZERO, event)
    if function in (np.absolute, np.fabs):
        return Gauge(operands[0], ZERO, Event.KINK)
    if function in DIVIDING:
        return Gauge(elementwise(np.divide, *operands), None)
    if function is np.rint:
        return Gauge(elementwise(np.add, operands[0], 0.5), None)
    if function in SIGNED | ROUNDING and type(operands[0]) is Node:
        return Gauge(operands[0], ZERO if function in SIGNED else None)
    return None


def table_gauge(node: Node, knots: Array, heights: Array | None) -> Gauge:
    if heights is not None and len(knots) > FEW_KNOTS:
        bends = np.abs(np.diff(np.diff(heights) / np.diff(knots), prepend=0, append=0))
        knots = knots[~(bends <= 10 * np.nanmedian(bends))]
    return Gauge(node, np.unique(knots))


def is_peaked(node: Node) -> bool:
    divisor = node.operands[1] if node.function is np.divide else None
    return node.function in PEAKED or bool(getattr(divisor, "inputs", 0) & 1)


def _peak_of(node: Node) -> Gauge | None:
    if node.function in (np.sin, np.cos, np.tan):
        return Gauge(elementwise(np.divide, node.operands[0], np.pi / 4), None, Event.PEAK)
    is_sum = node.function in (np.add, np.subtract, np.log)
    return Gauge(node, ZERO, Event.PEAK) if is_sum else None


class Gauges:
    """The `switches` and the `peaked` nodes of the `inputs`: the time, states and parameters.

    None of them reads a state. `used` lists the parameters that they read.
    """

    def __init__(
        self, inputs: list[Node], count: int, switches: list[Gauge], peaked: list[Node]
    ) -> None:
        self._inputs, self._count = inputs, count
        nodes = in_order([*(gauge.node for gauge in switches), *peaked])
        self.used = [i for i, node in enumerate(inputs[1 + count :]) if node in nodes]
        taken = {gauge.node for gauge in switches if gauge.levels is ZERO}
        own: dict[Node, list[Gauge]] = {node: [] for node in nodes if node.inputs & 1}
        for node in own:
            if (gauge := _peak_of(node)) and node not in taken and takes_batches(node):
                own[node].append(gauge)
        for gauge in switches:
            own[gauge.node].append(gauge)
        self._gauges = [(one, self._runner(one.node)) for some in own.values() for one in some]
        self._peaked = [self._runner(node) for node in peaked]
        self.exist = bool(self._gauges)

    def times(
        self, parameters: Array, low: float, high: float, step: float, most: float
    ) -> tuple[Array, Array]:
        """Of switches, and of pulses that a `step` could miss; with their owners in `(p, k)`."""
        samples = Samples(parameters.shape[1], low, high, most)
        found = {event: [(np.empty(0), np.empty(0, dtype=int))] for event in Event}
        for gauge, run in self._gauges:

            def function(times: Array, owners: Array, run: Any = run) -> Array:
                return run(times, parameters[:, owners])

            found[Event.PEAK].append(samples.turns(function))
            # A kink that all members share costs the stack just one stop.
            is_shared = gauge.event is Event.KINK and gauge.node.inputs == 1
            event = Event.JUMP if is_shared else gauge.event
            found[event].append(samples.crossings(function, gauge.levels))
        switches = found[Event.JUMP]
        # The solver finds a lone kink by itself, but can step over two that make a pulse.
        times, owners = map(np.concatenate, zip(*found[Event.KINK], strict=True))
        order = np.lexsort([times, owners])
        is_pair = (np.diff(times[order]) < 2 * step) & (np.diff(owners[order]) == 0)
        switches += [(times[one[is_pair]], owners[one[is_pair]]) for one in (order[:-1], order[1:])]
        others = found[Event.KINK] + found[Event.PEAK]
        times, owners = map(np.concatenate, zip(*others, strict=True))
        # An odd share of the step, so that it is no multiple of a period.
        around = (times + 0.437 * step * np.array([0, -1, 1, -2, 2])[:, None]).ravel()
        for run in self._peaked if len(times) else ():
            values = run(around, np.tile(parameters[:, owners], 5)).reshape(-1, 5, len(times))
            changes = np.abs(values[:, 1:] - values[:, :1])
            # A slope would go twice as far in twice the time, but a narrow feature is over by then.
            is_narrow = (changes[:, 2:] < 1.5 * changes[:, :2]).any(axis=(0, 1))
            switches.append((times[is_narrow], owners[is_narrow]))
        times, owners = map(np.concatenate, zip(*switches, strict=True))
        return times, owners

    def _runner(self, node: Node) -> Any:
        """From k times and `(p, k)` parameters to the node's elements, `(e, k)`."""
        program, unread = Program(self._inputs, [node]), [None] * self._count

        def run(times: Array, parameters: Array) -> Array:
            return np.real(program([times, *unread, *parameters])[0]).reshape(-1, len(times))

        def one_by_one(times: Array, parameters: Array) -> Array:
            return np.hstack([run(times[[i]], parameters[:, [i]]) for i in range(len(times))])

        return run if takes_batches(node) else one_by_one
