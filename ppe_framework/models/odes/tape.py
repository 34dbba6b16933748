"""A graph of scalars with its partial derivatives, as plain data for a plugin to compile."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.graph.differentiation import SLOPES, Derivative, times
from ppe_framework.graph.nodes import Node
from ppe_framework.graph.program import Slots
from ppe_framework.graph.tracing import Untraceable

# The jumps of these are switching times, so only their slopes in between matter.
BETWEEN_JUMPS = {
    **SLOPES,
    **dict.fromkeys([np.floor, np.ceil, np.trunc, np.rint], (None,)),
    np.floor_divide: (None, None),
    np.remainder: (1, lambda y, a, b: (y - a) / b),
}
ON_TRUTHS = {
    "add": "logical_or", "bitwise_or": "logical_or", "bitwise_and": "logical_and",
    "invert": "logical_not",
}  # fmt: skip


class Tape(NamedTuple):
    """Numbered slots: the time, `states` states and the parameters, which are the `inputs`; then
    one for each of the `steps`.

    A step is the name of a function of NumPy's or `scipy.special`, and its operands' slots; or
    "constant" and a number. Truth is 1 or 0, and "times" is a product in which 0 wins over
    infinity. `outputs` are slots, and each of the `partials` that are not 0 is (output, input,
    slot).
    """

    inputs: int
    states: int
    steps: tuple[tuple[Any, ...], ...]
    outputs: tuple[int, ...]
    partials: tuple[tuple[int, int, int], ...]


def tape_of(inputs: Sequence[Node], states: int, outputs: Sequence[Any]) -> Tape:
    try:
        known = Derivative(list(outputs), len(inputs), BETWEEN_JUMPS).known
    except Untraceable as error:
        raise UnsupportedError(str(error)) from None
    slopes = [known[one] if type(one) is Node else {} for one in outputs]
    pairs = [(i, j) for i, own in enumerate(slopes) for j in sorted(own)]
    slots = Slots(inputs, [*outputs, *(slopes[i][j] for i, j in pairs)])
    operands = {slot: key[1:] for key, slot in slots.steps.items()}
    steps = tuple(
        (_name(one), *operands[slot]) if type(one) is Node else ("constant", float(one))
        for slot, one in enumerate(slots.contents[len(inputs) :], len(inputs))
    )
    results, others = slots.outputs[: len(outputs)], slots.outputs[len(outputs) :]
    partials = tuple((i, j, slot) for (i, j), slot in zip(pairs, others, strict=True))
    return Tape(len(inputs), states, steps, tuple(results), partials)


def _name(node: Node) -> str:
    function, name = node.function, node.function.__name__
    if not (function is times or function in BETWEEN_JUMPS or function is getattr(np, name, None)):
        return repr(function)  # a user's may have any name
    return ON_TRUTHS.get(name, name) if node.dtype == bool else name
