"""Record what a function does with tracers for its arrays, through NumPy's dispatch protocols.

Whatever can't be recorded raises. Nothing here is trusted: the caller verifies the graph.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppe_framework.base.types import Array
from ppe_framework.graph.functions import COMPOSED, REARRANGING
from ppe_framework.graph.leftovers import Leftover
from ppe_framework.graph.nodes import Node, Opaque, Shape, elementwise, gather, places

MOST_OPERATIONS = 5000  # more would trace a long loop, which runs no quicker as a graph
MOST_OBJECTS = 100  # in an array that `np.array` builds from traced values
OBJECT_OPERATIONS = 500  # after that, since arithmetic on such an array goes element by element


class Untraceable(TypeError):
    """The function does something that no graph can hold."""


def trace(
    function: Callable[..., Any], inputs: Sequence[Node], recorder: "Recorder | None" = None
) -> Any:
    """The node, or the constant, that `function` makes of `inputs`."""
    recorder = recorder or Recorder()
    recorder.allowance += len(inputs)
    try:
        return recorder.operand(function(*map(recorder.wrap, inputs)))
    except Untraceable:
        raise
    except Exception as error:  # the user's code may refuse a tracer in any way
        raise Untraceable(f"{type(error).__name__}: {error}") from error
    finally:
        for array, content in reversed(recorder.spoilt):
            array[...] = content
        while recorder.tracers:
            recorder.tracers.pop().__class__ = Leftover


class Recorder:
    """What the tracers of one trace share."""

    def __init__(self) -> None:
        self.allowance = MOST_OPERATIONS
        self.spoilt: list[tuple[Array, Array]] = []
        self.tracers: list[Any] = []
        self._copies: dict[int, Array] = {}

    def operand(self, value: Any) -> Any:
        """`value` as a node or a constant. An array is copied, since the function may change it."""
        if isinstance(value, Tracer):
            return value.node
        if isinstance(value, int | float | complex | np.number):
            return value
        if isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
            parts = [self.operand(item) for item in value]
            return gather(parts, np.array(places(parts)))
        array = np.asarray(value)
        if array.dtype == object:
            return self._from_objects(array)
        if array.dtype.kind not in "biufc" or np.ma.is_masked(value):
            raise Untraceable(f"An array of {array.dtype}, or a masked one, can't be traced.")
        earlier = self._copies.get(id(value))
        if earlier is None or earlier.dtype != array.dtype or not np.array_equal(earlier, array):
            self._copies[id(value)] = array.copy()
        return self._copies[id(value)]

    def wrap(self, operand: Any) -> Any:
        self.allowance -= 1
        if self.allowance < 0:
            raise Untraceable("It has too many operations.")
        return Tracer(operand, self)

    def _from_objects(self, array: Array) -> Any:
        if not all(isinstance(item, Tracer) or np.isscalar(item) for item in array.flat):
            raise Untraceable("An array of objects can't be traced.")
        parts = [self.operand(item) for item in array.flat]
        return gather(parts, np.arange(array.size).reshape(array.shape))


class Tracer(NDArrayOperatorsMixin):
    """Passes for an array. A view has a `base`, and the `index` of its elements there."""

    __pandas_priority__ = 5000  # a data frame's column leaves arithmetic to the tracer

    def __init__(self, node: Any, recorder: Recorder) -> None:
        self._node, self.recorder = node if hasattr(node, "shape") else np.asarray(node), recorder
        self._view: tuple[Tracer, Array] | None = None
        self._seen: Any = None
        recorder.tracers.append(self)

    @property
    def node(self) -> Any:
        if self._view and self._view[0].node is not self._seen:
            self._seen = self._view[0].node
            self._node = gather([self._seen], self._view[1])
        return self._node

    shape = property(lambda self: self._node.shape)
    dtype = property(lambda self: self._node.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    real = property(np.real)
    imag = property(np.imag)
    T = property(np.transpose)

    def elementwise(self, function: Callable[..., Any], *values: Any) -> "Tracer":
        return self.recorder.wrap(elementwise(function, *map(self.recorder.operand, values)))

    def rearranged(self, function: Callable[..., Array], *values: Any) -> "Tracer":
        """`function(*values)`, where it only moves elements about. It may give a view."""
        operands = [self.recorder.operand(value) for value in values]
        indices = places(operands)
        index = function(*indices)
        result = self.recorder.wrap(gather(operands, index))
        if isinstance(values[0], Tracer) and np.may_share_memory(index, indices[0]):
            result._view, result._seen = (values[0], index), operands[0]
        return result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        (target,) = options.pop("out", (None,))
        if method == "outer" and not options:
            first, second = values
            result = ufunc(np.reshape(first, np.shape(first) + (1,) * np.ndim(second)), second)
        elif method != "__call__" or (ufunc.signature and ufunc not in COMPOSED):
            result = self._opaque(getattr(ufunc, method), values, options)
        elif options or ufunc.nout > 1:
            raise Untraceable(f"{ufunc.__name__} can't be traced with these arguments.")
        elif ufunc in COMPOSED:
            result = COMPOSED[ufunc](self, *values)
        else:
            result = self.elementwise(ufunc, *values)
        return result if target is None else self._store(result, target)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if (target := options.get("out")) is not None:
            return self._store(function(*args, **options | {"out": None}), target)
        options.pop("out", None)
        if function in COMPOSED:
            return COMPOSED[function](self, *args, **options)
        if function not in REARRANGING:
            return self._opaque(function, args, options)
        first, *rest = args
        if isinstance(first, Tracer):
            return self.rearranged(lambda index: function(index, *rest, **options), first)
        return self.rearranged(lambda *indices: function(indices, *rest, **options), *first)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """For `np.asarray(p)` and `np.array([a, b])`: an array of scalar tracers."""
        if self.size > MOST_OBJECTS or dtype not in (None, object):
            raise Untraceable("A traced value can't become an array of numbers.")
        self.recorder.allowance = min(self.recorder.allowance, OBJECT_OPERATIONS)
        objects = np.empty(self.shape, dtype=object)
        for index in np.ndindex(self.shape):
            objects[index] = self[index] if index else self
        return objects

    def __array_namespace__(self) -> Any:
        return np

    def __getattr__(self, name: str) -> Any:
        """NumPy's functions as methods. On an array of objects, `np.exp` calls each `exp`."""
        function = None if name.startswith("_") or name == "sort" else getattr(np, name, None)
        if not callable(function) or isinstance(function, type):
            raise AttributeError(name)
        return lambda *args, **options: function(self, *args, **options)

    def reshape(self, *shape: Any) -> "Tracer":
        return self.rearranged(lambda index: index.reshape(*shape), self)

    def flatten(self) -> "Tracer":
        return self.rearranged(np.ndarray.flatten, self)

    def __getitem__(self, key: Any) -> "Tracer":
        operation = getattr(self.node, "operation", None)
        if type(key) is int and self.ndim == 1 and getattr(operation, "of_scalars", False):
            return self.recorder.wrap(self.node.operands[self.node.operation.index[key]])
        return self.rearranged(lambda index: index[key], self)

    def __setitem__(self, key: Any, value: Any) -> None:
        def assign(index: Array, new: Array) -> Array:
            index = index.copy()
            index[key] = new
            return index

        if isinstance(key, Tracer) and key.dtype == bool and not np.ndim(value):
            self._write(self.elementwise(np.where, key, value, self))
        else:
            self._write(self.rearranged(assign, self, value))

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator["Tracer"]:
        return iter([self[i] for i in range(len(self))])

    def __bool__(self) -> bool:
        raise Untraceable("A branch on a parameter can't be traced.")

    def _write(self, new: "Tracer") -> None:
        if new.shape != self.shape or not np.can_cast(new.dtype, self.dtype):
            raise Untraceable("A value that changes its type when it is stored can't be traced.")
        if not self._view:
            self._node = new.node
            return
        base, index = self._view
        base[np.unravel_index(index, base.shape) if base.shape else ...] = new

    def _store(self, result: "Tracer", target: Any) -> "Tracer":
        if not np.ndim(target):  # a number, whose `+=` makes a new one
            return result
        result = self.rearranged(lambda index: np.broadcast_to(index, target.shape).copy(), result)
        if isinstance(target, Tracer):
            target._write(result)
            return target
        # `array += tracer` binds the name to the result. Any other name for that array is now
        # out of date, and NaN makes sure that a graph which uses one is never verified.
        self.recorder.spoilt.append((target, target.copy()))
        target[...] = np.nan
        return result

    def _opaque(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> "Tracer":
        def is_traced(value: Any) -> bool:
            items = value if isinstance(value, list | tuple) else [value]
            has_tracer = any(isinstance(item, Tracer) for item in items)
            return has_tracer or np.asarray(value).dtype == object

        given = dict(enumerate(args)) | options
        traced = [key for key, value in given.items() if value is not None and is_traced(value)]
        operands = [self.recorder.operand(given[key]) for key in traced]
        given |= {k: self.recorder.operand(v) for k, v in given.items() if _is_data(v)}

        def call(twin: Any, *values: Any) -> Any:
            every = given | dict(zip(traced, values, strict=True))
            positional = (every[i] for i in range(len(args)))
            return twin(*positional, **{key: every[key] for key in options})

        rng = np.random.default_rng(0)
        sample = call(function, *(rng.random(one.shape).astype(one.dtype) for one in operands))
        shape: Shape = sample.shape
        return self.recorder.wrap(Node(Opaque(function, call), operands, shape, sample.dtype))


def _is_data(value: Any) -> bool:
    """Whether an argument is an array, and not a setting such as an axis or a mode."""
    return hasattr(value, "__array__") or (isinstance(value, list) and float in map(type, value))
