"""A graph as a list of steps, to run on a batch of points."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppe_framework.graph.faddeeva import wofz
from ppe_framework.graph.nodes import Elementwise, Node, in_order

FADDEEVA_STEPS = 40  # the plain steps that take as long as that function


class Slots:
    """A numbered slot for each value on the way from `inputs` to `outputs`. Equal steps share one.

    Attributes:
        contents: the node or the constant in each slot. The inputs come first.
        steps: from an operation and its operands' slots to its own slot, in the order of work.
        outputs: their slots.
        known: the slot of each node, and of each constant by a key.
    """

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Any]) -> None:
        self.contents: list[Any] = list(inputs)
        self.known: dict[Any, int] = {node: i for i, node in enumerate(inputs)}
        self.steps: dict[tuple[Any, ...], int] = {}
        for node in in_order(outputs):
            if node.operation is not None:
                key = (node.operation, *map(self._slot, node.operands))
                if key not in self.steps:
                    self.steps[key] = len(self.contents)
                    self.contents.append(node)
                self.known[node] = self.steps[key]
        self.outputs = [self._slot(output) for output in outputs]

    def _slot(self, operand: Any) -> int:
        if type(operand) is Node:
            return self.known[operand]
        key = id(operand) if isinstance(operand, np.ndarray) else (type(operand), repr(operand))
        if key not in self.known:
            self.known[key] = len(self.contents)
            self.contents.append(operand)
        return self.known[key]


class Program:
    """Computes `outputs` from `inputs`, in the namespace `xp`.

    `twin` gives that namespace's own version of a function of NumPy's or SciPy's. `work` counts
    the numbers that one point makes. `is_rowwise` says that each row of the outputs needs only
    that row of the constants.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Any],
        xp: Any = np,
        twin: Callable[[Any], Any] = lambda function: function,
    ) -> None:
        numbered = Slots(inputs, outputs)
        self._constants: list[Any] = [
            None if type(one) is Node else batched(one) for one in numbered.contents
        ]
        self._outputs, self.outputs = numbered.outputs, len(outputs)
        # A value is dropped after its last use, so that its memory is used again while it is warm.
        needed, self._steps = set(self._outputs), []
        for (operation, *slots), target in reversed(numbered.steps.items()):
            spent = {slot for slot in slots if slot not in needed}
            self._steps.append((operation.bind(xp, twin), slots, target, spent))
            needed |= spent
        self._steps.reverse()
        nodes = [node for node in numbered.known if type(node) is Node]
        self.work = sum(math.prod(node.shape) * _steps(node) for node in nodes)
        shapes = {node.shape for node in nodes} - {()}
        operations = {type(node.operation) for node in nodes if node.shape}
        self.is_rowwise = operations <= {Elementwise} and [*map(len, shapes)] == [1]

    def __len__(self) -> int:
        return len(self._steps)

    def __call__(self, inputs: Sequence[Any], rows: slice | None = None) -> list[Any]:
        """Each input and output is `(*shape, k)`. A constant output is a number, or has k = 1."""
        values = self._constants.copy()
        if rows:
            values = [v[rows] if getattr(v, "shape", ())[:1] > (1,) else v for v in values]
        values[: len(inputs)] = inputs
        fetch = values.__getitem__
        for function, slots, target, spent in self._steps:
            values[target] = function(*map(fetch, slots))
            for slot in spent:
                values[slot] = None
        return [values[slot] for slot in self._outputs]


def batched(constant: Any) -> Any:
    """An array gains the axis of the batch."""
    return constant[..., None] if isinstance(constant, np.ndarray) else constant


def _steps(node: Node) -> int:
    return FADDEEVA_STEPS if node.function is wofz else 1
