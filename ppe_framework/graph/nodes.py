"""The graph's nodes, and the few kinds of operation that make them.

An operand is a `Node` or a constant. An operation on constants alone is done at once, so what
depends on x alone is computed only once.

A node's `shape` is that for one point. When the graph runs, each value has one more axis, last,
over a batch of points. Broadcasting and axis numbers then mean what they did for one point.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.types import Array

Shape = tuple[int, ...]


class Node:
    """`operation` of `operands`, or else an input. `inputs` has a bit for each that it rests on.

    An operation's `bind(xp, twin)` is its function on batches in the array namespace `xp`, where
    `twin` finds NumPy's functions.
    """

    __slots__ = ("dtype", "inputs", "operands", "operation", "shape")

    def __init__(self, operation: Any, operands: Sequence[Any], shape: Shape, dtype: Any) -> None:
        self.operation, self.operands, self.shape, self.dtype = operation, operands, shape, dtype
        self.inputs = 0
        for operand in operands:
            if type(operand) is Node:
                self.inputs |= operand.inputs

    @property
    def function(self) -> Any:
        """The one that its operation applies, or None."""
        return getattr(self.operation, "function", None)


def make_inputs(shapes: Sequence[Shape]) -> list[Node]:
    nodes = [Node(None, (), shape, np.dtype(float)) for shape in shapes]
    for i, node in enumerate(nodes):
        node.inputs = 1 << i
    return nodes


def in_order(outputs: Sequence[Any]) -> list[Node]:
    """The nodes that `outputs` need, each after its operands."""
    done: dict[Node, None] = {}
    pending = [output for output in reversed(outputs) if type(output) is Node]
    while pending:  # not recursive: a long sum is a deep graph
        waiting = [one for one in pending[-1].operands if type(one) is Node and one not in done]
        if waiting:
            pending += waiting
        else:
            done[pending.pop()] = None
    return list(done)


def shape_of(operand: Any) -> Shape:
    return getattr(operand, "shape", ())


def is_constant(*operands: Any) -> bool:
    return Node not in map(type, operands)


class Elementwise(NamedTuple):
    function: Callable[..., Any]

    def bind(self, xp: Any, twin: Callable[[Any], Any]) -> Callable[..., Any]:
        function = twin(self.function)
        # In Fortran's order each point's values lie together.
        return partial(function, order="F") if isinstance(function, np.ufunc) else function


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    if is_constant(*operands):
        return function(*operands)
    shape: Shape = ()
    for operand in operands:
        if (own := shape_of(operand)) and own != shape:
            shape = np.broadcast_shapes(shape, own) if shape else own
    types: Any = tuple(getattr(one, "dtype", type(one)) for one in operands)
    operation, dtype = _resolved(function, *types)
    return Node(operation, operands, shape, dtype)


@lru_cache(maxsize=1000, typed=True)
def _resolved(function: Callable[..., Any], *types: Any) -> tuple[Elementwise, Any]:
    """Python's own numbers are tried as they are, since they don't widen a type."""
    return Elementwise(function), function(*(getattr(one, "type", one)(1) for one in types)).dtype


@dataclass(frozen=True, eq=False)
class Gather:
    """Elements of the operands, flattened and joined: every way to index, stack or reshape."""

    index: Array
    of_scalars: bool

    def bind(self, xp: Any, twin: Callable[[Any], Any]) -> Callable[..., Any]:
        def gather(*values: Any) -> Any:
            count = max(value.shape[-1] for value in values)
            flat = [value.reshape(-1, value.shape[-1]) for value in values]
            flat = [v if v.shape[1] == count else xp.repeat(v, count, axis=1) for v in flat]
            return (xp.concatenate(flat) if len(flat) > 1 else flat[0]).take(self.index, axis=0)

        return gather


def places(operands: Sequence[Any]) -> list[Array]:
    """Each operand's elements, as their indices in `Gather`. Rearrange those to make an index."""
    first, indices = 0, []
    for shape in map(shape_of, operands):
        indices.append(np.arange(first, first := first + math.prod(shape)).reshape(shape))
    return indices


def gather(operands: Sequence[Any], index: Any) -> Any:
    """It reaches through other gathers, so that an element of a vector is the input itself."""
    index = np.asarray(index)
    operands = [one if type(one) is Node else np.asarray(one) for one in operands]
    sizes = np.array([math.prod(one.shape) for one in operands])
    firsts = np.cumsum(sizes) - sizes
    owners = np.searchsorted(firsts, index, side="right") - 1
    within = index - firsts[owners]
    sources: dict[int, tuple[Any, int]] = {}
    total, starts, inner = 0, np.zeros(len(operands), dtype=int), {}
    for owner in np.flatnonzero(np.bincount(owners.ravel())).tolist():
        source = operands[owner]
        if type(source) is Node and type(source.operation) is Gather:
            inner[owner] = source
        elif id(source) not in sources:
            sources[id(source)], total = (source, total), total + int(sizes[owner])
        starts[owner] = sources.get(id(source), (None, 0))[1]
    index = np.asarray(starts[owners] + within)
    used = [source for source, _ in sources.values()]
    for owner, source in inner.items():
        own = owners == owner
        index[own] = total + source.operation.index.ravel()[within[own]]
        used += source.operands
        total += sum(math.prod(one.shape) for one in source.operands)
    if inner:
        return gather(used, index)
    if is_constant(*used):
        return np.concatenate([np.ravel(one) for one in used] or [np.empty(0)])[index]
    if index.shape == used[0].shape and (index.ravel() == np.arange(index.size)).all():
        return used[0]
    operation = Gather(index, not any(one.shape for one in used))
    return Node(operation, used, index.shape, np.result_type(*{one.dtype for one in used}))


def broadcast_to(operand: Any, shape: Shape) -> Any:
    if shape_of(operand) == shape:
        return operand
    return gather([operand], np.broadcast_to(places([operand])[0], shape))


@dataclass(frozen=True)
class Reduction:
    """`function` over an axis or several, counted from the first. A running sum is one too."""

    function: Callable[..., Any]
    axis: int | Shape

    def bind(self, xp: Any, twin: Callable[[Any], Any]) -> Callable[..., Any]:
        return partial(twin(self.function), axis=self.axis)

    def __call__(self, operand: Any) -> Any:
        if is_constant(operand):
            return self.function(operand, axis=self.axis)
        sample = self.function(np.ones(operand.shape, operand.dtype), axis=self.axis)
        return Node(self, (operand,), sample.shape, sample.dtype)


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """A constant `matrix` times a vector."""

    matrix: Array

    def bind(self, xp: Any, twin: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda vectors: (vectors.T @ self.matrix.T).T

    def __call__(self, vector: Any) -> Any:
        if is_constant(vector):
            return self.matrix @ vector
        dtype = np.result_type(self.matrix, vector.dtype)
        return Node(self, (vector,), self.matrix.shape[:1], dtype)


@dataclass(frozen=True, eq=False)
class Opaque:
    """Any other function of NumPy's. It takes a batch of one, and has no derivative here.

    `call(function, *operands)` puts the operands among its other arguments.
    """

    function: Callable[..., Any]
    call: Callable[..., Any]

    def bind(self, xp: Any, twin: Callable[[Any], Any]) -> Callable[..., Any]:
        function = twin(self.function)
        return lambda *values: self.call(function, *(v[..., 0] for v in values))[..., None]


def takes_batches(output: Any) -> bool:
    return not any(type(node.operation) is Opaque for node in in_order([output]))
