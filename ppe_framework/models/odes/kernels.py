"""Run an expression for a stack of k members: from its graph, by broadcasting, or in a loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import Error, InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.graph.nodes import Elementwise, Gather, Node, elementwise, in_order, make_inputs
from ppe_framework.graph.tracing import Recorder, Untraceable, trace
from ppe_framework.models.odes.compiling import CompiledKernel
from ppe_framework.models.odes.expressions import Expression
from ppe_framework.models.odes.tape import Tape
from ppe_framework.models.verification import agree, first_verified, tried

PROBES = 7  # at least, or as many more as differ from the length of every other axis
MOST_OPERATIONS = 100_000  # of a graph: more than for other models, since it runs so often


class LoopedKernel:
    """Plain calls, which the other kernels are held to. All have the same members.

    A kernel gives `size` outputs of d states and p parameters, for about `work` operations on
    numbers. `is_smooth` says that it has no jumps that depend on the states, `is_linear` that it is
    A u + b at all times, and `calls_code` that it runs the user's own function.
    """

    reads_time, is_smooth, is_linear, calls_code = True, False, False, True
    work_per_output = 1000

    def __init__(self, expression: Expression, layout: Layout, size: int) -> None:
        self.expression, self.layout, self.size = expression, layout, size
        self.work = self.work_per_output * size

    @property
    def tape(self) -> Tape:
        raise UnsupportedError(
            "A function of this ODE can't be traced. Write it with formulas or NumPy's functions."
        )

    def __call__(self, t: Any, states: Array, parameters: Array) -> Array:
        """`(d, ...)` and `(p, ...)` to `(size, ...)`. `t` and the parameters are broadcast."""
        shape = states.shape[1:]
        times, result = np.broadcast_to(t, shape), np.empty((self.size, *shape))
        functions = np.empty(parameters.shape[1:], dtype=object)
        for place in np.ndindex(functions.shape):
            functions[place] = self.expression.bind(self.layout.unpack(parameters[:, *place]))
        for place, function in np.ndenumerate(np.broadcast_to(functions, shape)):
            result[:, *place] = self._one(function, times[place], states[:, *place])
        return result

    def flat(self, parameters: Array) -> Callable[[Any, Array], Any]:
        """For `(p, k)`, the function that an integrator calls, with one member after another.

        The time is one number, or one for each member.
        """
        functions = [self.expression.bind(self.layout.unpack(one)) for one in parameters.T]

        def run(t: Any, y: Array) -> Array:
            result = np.empty((len(functions), self.size))
            for i, states in enumerate(y.reshape(len(functions), -1)):
                result[i] = self._one(functions[i], t[i] if np.ndim(t) else t, states)
            return result.ravel()

        return run

    def _one(self, function: Callable[[Any, Any], Any], t: Any, states: Array) -> Any:
        try:
            return function(t, states.copy())
        except Error:
            raise
        except (ArithmeticError, ValueError, RuntimeError, AssertionError):
            return np.nan


class BroadcastKernel(LoopedKernel):
    """Arrays over the members in place of numbers, as long as the function takes them."""

    work_per_output = 10

    def __call__(self, t: Any, states: Array, parameters: Array) -> Array:
        found = tried(self.at_once, t, states, parameters)  # not so for an `if` on their own times
        return super().__call__(t, states, parameters) if found is None else found

    def at_once(self, t: Any, states: Array, parameters: Array) -> Array:
        function = self.expression.bind(self.layout.unpack(parameters))
        return self._stacked(function(t, states.copy()), states.shape[1:]).T

    def flat(self, parameters: Array) -> Callable[[Any, Array], Any]:
        looped, count = super().flat, parameters.shape[1]
        if count < 3:
            return looped(parameters)
        function = self.expression.bind(self.layout.unpack(parameters))

        def run(t: Any, y: Array) -> Array:
            try:
                return self._stacked(function(t, y.reshape(count, -1).T.copy()), (count,)).ravel()
            except Exception:  # the user's code took a branch that the probes never took
                return looped(parameters)(t, y)

        return run

    def _stacked(self, outputs: Any, shape: tuple[int, ...]) -> Array:
        result = np.empty((*shape[::-1], self.size))
        is_one = not isinstance(outputs, list | tuple) and np.ndim(outputs) <= len(shape)
        for row, output in zip(result.T, [outputs] if is_one else outputs, strict=True):
            row[...] = output
        return result


StackKernel = LoopedKernel | CompiledKernel


def output_at(expression: Expression, layout: Layout, t: float, u: Array, p: Array) -> Array:
    """One plain call. Whatever it raises is for the user to see."""
    output = np.asarray(expression.bind(layout.unpack(p))(np.float64(t), u.copy()))
    if output.dtype.kind not in "biuf" or output.ndim > 1:
        raise InputError(
            f"A function of this ODE returned {output!r}, but must return a real number or a list "
            "of them. Write a complex state as two real ones."
        )
    return output.astype(float)


def best_kernel(
    expression: Expression, layout: Layout, size: int, t: float, u: Array, p: Array
) -> StackKernel:
    """The quickest that agrees with plain calls around the states `u` and the parameters `p`."""
    looped = LoopedKernel(expression, layout, size)
    count = next(k for k in range(PROBES, 2 * PROBES) if k not in (size, len(u), len(p)))
    spread = 1 + 0.3 * np.sin(np.arange(1.0, 1 + (len(u) + len(p)) * count) ** 2).reshape(-1, count)
    states = np.where(u == 0, 0.1 * np.abs(u).max(initial=0) or 1, u)[:, None] * spread[: len(u)]
    parameters = np.where(p == 0, 0.1, p)[:, None] * spread[len(u) :]
    expected = looped(t, states, parameters)

    def holds(kernel: Any) -> bool:
        found = tried(getattr(kernel, "at_once", kernel), t, states, parameters)
        # A plain call that raises loses all its outputs, where arrays lose only some.
        return found is not None and agree(found + 0 * expected, expected)

    makers: list[Callable[[], StackKernel]] = [
        partial(_traced, expression, layout, len(u)),
        partial(BroadcastKernel, expression, layout, size),
    ]
    return first_verified(makers, holds) or looped


def on_scalars(expression: Expression, layout: Layout, count: int) -> Callable[..., Any]:
    """As a function to trace: of the time, `count` states and the parameters, each a scalar."""

    def run(t: Any, *numbers: Any) -> Any:
        elements = dict(zip(layout.names, numbers[count:], strict=True))
        values = {
            name: _objects([elements[one] for one in members]).reshape(layout.shapes[name])[()]
            for name, members in layout.members.items()
        }
        output = expression.bind(values)(t, _objects(numbers[:count]))
        return output if isinstance(output, list | tuple) or np.ndim(output) else [output]

    return run


def _traced(expression: Expression, layout: Layout, count: int) -> CompiledKernel:
    inputs = make_inputs([()] * (1 + count + len(layout.names)))
    (recorder := Recorder()).allowance = MOST_OPERATIONS
    output = trace(on_scalars(expression, layout, count), inputs, recorder)
    return CompiledKernel(inputs, count, [*_elements(output)])


def _elements(output: Any) -> Array:
    """A node for each element, with arithmetic on vectors, as in -k*u, written out."""
    known: dict[Node, Any] = {}
    for node in in_order([output]):
        parts = [known[one] if type(one) is Node else one for one in node.operands]
        if type(node.operation) is Gather:
            known[node] = np.concatenate([*map(np.ravel, parts)])[node.operation.index]
        elif type(node.operation) is Elementwise:
            make = partial(elementwise, node.function)
            known[node] = np.frompyfunc(make, len(parts), 1)(*parts) if node.shape else make(*parts)
        elif node.operation is None:
            known[node] = node
        else:
            raise Untraceable("It has more than functions of real numbers.")
    return known[output] if type(output) is Node else output


def _objects(items: Sequence[Any]) -> Array:
    """An array that NumPy works on element by element, so that the graph has only scalars."""
    is_plain = all(isinstance(item, float) for item in items)
    return np.fromiter(items, dtype=float if is_plain else object, count=len(items))
