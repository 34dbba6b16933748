"""Follow a function that has no graph, to see what it does with its inputs.

Each traced value also has its number at one point, with which it answers `if`, `int()` and
`float()`. A run thus shows one path through the function (this is concolic execution).
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.graph.nodes import Gather, MatrixProduct, Node, Opaque
from ppe_framework.graph.program import batched
from ppe_framework.graph.tracing import Recorder, Tracer, Untraceable

MOST_NODES = 20_000  # of one run. More would follow a long loop, at a cost to every fit
# Whether each takes the table before the value to look up.
LOOKUPS = {np.interp: False, np.digitize: False, np.searchsorted: True}
# Python's own functions would turn a watched value into a plain number.
MATH = ("sin", "cos", "tan", "tanh", "cosh", "atan", "exp", "expm1", "sqrt", "pow", "fabs", "fmod")
WATCHED_MATH = {name: getattr(np, name) for name in MATH} | {
    "log": lambda x, base=math.e: np.log(x) / np.log(base)
}


def watchable(function: Any, depth: int = 3) -> Any:
    """A copy of a Python function in which `math` and `float` keep a value under watch.

    The functions of its own module that it names are copied too, to that `depth`.
    """
    function = getattr(function, "py_func", function)  # as numba keeps it
    if type(function) is not FunctionType or not depth:
        return function

    def watched(value: Any) -> Any:
        if value is math:
            return SimpleNamespace(**vars(math) | WATCHED_MATH)
        if callable(value) and getattr(value, "__module__", None) == function.__module__:
            return watchable(value, depth - 1)
        return next(
            (new for name, new in WATCHED_MATH.items() if value is getattr(math, name)), value
        )

    scope = function.__globals__
    named = {name: watched(scope[name]) for name in function.__code__.co_names if name in scope}
    cells = tuple(CellType(watched(cell.cell_contents)) for cell in function.__closure__ or ())
    scope = {"float": _Float} | scope | named
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Float:
    """Passes for `float`, also as a dtype."""

    dtype = np.dtype(float)

    def __new__(cls, value: Any) -> Any:
        return 1.0 * value if isinstance(value, Watched) else float(value)


class Watcher(Recorder):
    """One run, at the `point` of the `inputs`, where the conditions in `forced` get its answers.

    Runs that share `numbering` give the same number to the same expression.

    Attributes:
        numbers: each node that was made, after its operands, with its number.
        answers: each condition that the function branched on, with the answer that it got.
        escaped: the nodes that became plain numbers, so that their further use is unknown.
        tables: each node that was looked up in a table, with the table's x, and its y if known.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        point: Sequence[float],
        numbering: dict[Hashable, int],
        forced: Mapping[int, bool],
    ) -> None:
        super().__init__()
        self._numbering, self._forced = numbering, forced
        self._values = {node: np.array([one]) for node, one in zip(inputs, point, strict=True)}
        self.numbers = {node: -1 - i for i, node in enumerate(inputs)}
        self.answers: dict[Node, bool] = {}
        self.escaped: list[Node] = []
        self.tables: list[tuple[Node, Array, Array | None]] = []

    def wrap(self, operand: Any) -> Any:
        if len(self.numbers) > MOST_NODES:
            raise Untraceable("It has too many operations.")
        self._batch(operand)
        return Watched(operand, self)

    def value(self, operand: Any, escapes: bool = False) -> Any:
        if type(operand) is not Node:
            return operand
        if escapes:
            self.escaped.append(operand)
        return self._batch(operand)[..., 0]

    def answer(self, operand: Any) -> bool:
        answer = bool(self.value(operand))
        if type(operand) is Node:
            answer = self.answers[operand] = self._forced.get(self.numbers[operand], answer)
        return answer

    def _batch(self, operand: Any) -> Any:
        """Its value, as a batch of one."""
        if type(operand) is not Node:
            return batched(operand)
        if operand not in self._values:
            function = operand.operation.bind(np, lambda function: function)
            self._values[operand] = function(*map(self._batch, operand.operands))
            key = tuple(map(self._signature, (operand.operation, *operand.operands)))
            self.numbers[operand] = self._numbering.setdefault(key, len(self._numbering))
        return self._values[operand]

    def _signature(self, item: Any) -> Hashable:
        match item:
            case Node():
                return "node", self.numbers[item]
            case Gather(index=array) | MatrixProduct(matrix=array) | (np.ndarray() as array):
                return array.shape, array.tobytes()
            case Opaque():  # its other arguments are hidden, so its value has to tell them
                return item.function, np.asarray(next(reversed(self._values.values()))).tobytes()
        return item


class Watched(Tracer):
    recorder: Watcher

    def __bool__(self) -> bool:
        return self.recorder.answer(self.node)

    def __float__(self) -> float:
        return float(self.recorder.value(self.node, escapes=True))

    def __index__(self) -> int:
        if self.dtype.kind != "i":
            raise TypeError("Only a whole number is an index.")
        return int(self)

    def __int__(self) -> int:
        return self._whole(np.trunc)

    def __floor__(self) -> int:
        return self._whole(np.floor)

    def __ceil__(self) -> int:
        return self._whole(np.ceil)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole(np.rint) if digits is None else np.rint(self * 10**digits) / 10**digits

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if dtype in (None, object):
            return super().__array__()
        return np.array(self.recorder.value(self.node, escapes=True), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.round, np.around) and len(args) == 1 and not options:
            return np.rint(self)
        result = super().__array_function__(function, types, args, options)
        if function in LOOKUPS and len(args) > 1 and "period" not in options:
            x, knots = map(self.recorder.operand, args[1::-1] if LOOKUPS[function] else args[:2])
            is_curve = function is np.interp and len(args) > 2
            heights = self.recorder.operand(args[2]) if is_curve else None
            if type(x) is Node and isinstance(knots, np.ndarray):
                self.recorder.tables.append((x, knots, None if type(heights) is Node else heights))
                return result
        if type(getattr(getattr(result, "node", None), "operation", None)) is Opaque:
            self.recorder.escaped.append(result.node)
        return result

    def _whole(self, rounding: Callable[..., Any]) -> int:
        """What follows may rest on the number, as it does on the answer to a condition."""
        node = rounding(1.0 * self).node
        self.recorder.answer(node)
        return int(self.recorder.value(node))
