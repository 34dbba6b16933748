"""A graph of scalars as straight Python code, since an integrator calls it thousands of times.

The code holds only numbered names and arithmetic signs. Nothing that a user typed is in it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.graph.nodes import Node, in_order
from ppe_framework.graph.program import Slots
from ppe_framework.graph.tracing import Untraceable
from ppe_framework.models.odes.gauges import JUMPING
from ppe_framework.models.odes.tape import Tape, tape_of

FEW = 14  # members, up to which Python's floats are quicker than NumPy's arrays
SIGNS: dict[Any, str] = {
    np.add: "{} + {}", np.subtract: "{} - {}", np.multiply: "{} * {}", np.divide: "{} / {}",
    np.negative: "-{}", np.square: "{0} * {0}",
}  # fmt: skip
ON_FLOATS: dict[Any, Any] = {
    **{getattr(np, name): getattr(math, name) for name in ("exp", "log", "sqrt", "sin", "cos")},
    np.tanh: math.tanh, np.power: math.pow, np.absolute: abs,
    np.where: lambda test, yes, no: yes if test else no,
}  # fmt: skip
SOURCE = """
def prepare({parameters}):
    {once}
    return [{prepared}]
def run(n0, states, members):
    outputs = []
    for [{prepared}], {states} in zip(members, {columns}):
        {always}
        outputs += ({outputs},)
    return outputs
"""


class CompiledKernel:
    """For the `outputs` of `inputs`: the time, `count` states, and the parameters."""

    calls_code = False

    def __init__(self, inputs: Sequence[Node], count: int, outputs: Sequence[Any]) -> None:
        nodes = [node for node in in_order(outputs) if node.operation is not None]
        if any(node.dtype.kind == "c" for node in nodes):
            raise Untraceable("It has complex numbers.")
        self.size, self.work, self.graph = len(outputs), len(nodes), (inputs, count, outputs)
        self.reads_time = any(getattr(output, "inputs", 0) & 1 for output in outputs)
        jumps = [n for n in nodes if n.dtype.kind == "b" or n.function in JUMPING]
        self.is_smooth = not any(node.inputs & ((2 << count) - 2) for node in jumps)
        self.is_linear = not self.reads_time and _is_linear(inputs[1 : 1 + count], nodes)
        source, known = _write(Slots(inputs, outputs), count, len(inputs))
        on_floats = {name: ON_FLOATS.get(one, one) for name, one in known.items()}
        on_arrays: Any = {n: one if callable(one) else np.float64(one) for n, one in known.items()}
        for namespace in (on_floats, on_arrays):
            exec(_compiled(source), namespace)
        self._prepare, self._on_arrays = on_arrays["prepare"], on_arrays["run"]
        self._on_floats, self._count = on_floats["run"], count

    @cached_property
    def tape(self) -> Tape:
        return tape_of(*self.graph)

    def __call__(self, t: Any, states: Array, parameters: Array) -> Array:
        return self._on_all(t, states, [self._prepare(*parameters)])

    def flat(self, parameters: Array) -> Callable[[Any, Array], Any]:
        prepared, count = [self._prepare(*parameters)], parameters.shape[1]

        def on_arrays(t: Any, y: Array) -> Array:
            return self._on_all(np.float64(t), y.reshape(count, -1).T, prepared).T.ravel()

        if count > FEW:
            return on_arrays
        members, run = np.reshape(prepared, (-1, count)).T.tolist(), self._on_floats

        def on_floats(t: Any, y: Array) -> Any:
            if type(t) is np.ndarray:
                return on_arrays(t, y)
            try:
                return run(t, iter(y.tolist()), members)
            except (ArithmeticError, ValueError):  # perhaps on the side that a `where` leaves out
                return on_arrays(t, y)

        return on_floats

    def _on_all(self, t: Any, states: Array, prepared: list[Any]) -> Array:
        result = np.empty((*states.shape[:0:-1], self.size), states.dtype).T
        columns = iter([states[i] for i in range(self._count)] or [None])
        for i, output in enumerate(self._on_arrays(t, columns, prepared)):
            result[i] = output
        return result


def _is_linear(states: Sequence[Node], nodes: Sequence[Node]) -> bool:
    """Whether the `nodes` only add the `states`, and multiply or divide them by constants."""
    bits = sum(state.inputs for state in states)
    for node in nodes:
        function = node.function
        reads = [bool(getattr(operand, "inputs", 0) & bits) for operand in node.operands]
        is_sum = function in (np.add, np.subtract, np.negative, np.positive)
        is_scaling = function is np.multiply or (function is np.divide and reads[0])
        if any(reads) and not (is_sum or (is_scaling and not all(reads))):
            return False
    return True


def _write(slots: Slots, count: int, inputs: int) -> tuple[str, dict[str, Any]]:
    """The source, for `count` states among the `inputs`; and the constants and functions in it."""
    contents = dict(enumerate(slots.contents))
    known: dict[str, Any] = {f"n{i}": float(c) for i, c in contents.items() if type(c) is not Node}
    varying = (2 << count) - 1  # the bits of the time and the states
    fixed = {i for i, one in contents.items() if type(one) is Node and not one.inputs & varying}
    once, always, read = [], [], set(slots.outputs)
    for (operation, *operands), slot in slots.steps.items():
        if operation.function in SIGNS and contents[slot].dtype.kind == "f":
            step = SIGNS[operation.function].format(*(f"n{i}" for i in operands))
        else:
            step, known[f"f{slot}"] = f"f{slot}({_names(operands)})", operation.function
        if slot in fixed:
            once.append(f"n{slot} = {step}")
        else:
            always.append(f"n{slot} = {step}")
            read.update(operands)
    source = SOURCE.format(
        outputs=_names(slots.outputs),
        parameters=_names(range(1 + count, inputs)),
        states=_names(range(1, 1 + count)) or "_",
        columns=", ".join(["states"] * max(count, 1)),
        prepared=_names(sorted(read & fixed)),
        once="; ".join(once),
        always="; ".join(always),
    )
    return source, known


def _names(slots: Iterable[int]) -> str:
    return ", ".join(f"n{slot}" for slot in slots)


@lru_cache(maxsize=64)
def _compiled(source: str) -> CodeType:
    return compile(source, "<equations>", "exec")
