"""A model's graph for many data sets, each with its own parameters and perhaps its own x."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.introspect import opt_func_info

from ppe_framework.base.batches import order_for
from ppe_framework.data.each import own_parts
from ppe_framework.graph.differentiation import Derivative, split_factor, times
from ppe_framework.graph.nodes import takes_batches
from ppe_framework.graph.program import Program
from ppe_framework.graph.tracing import Untraceable
from ppe_framework.models.response import Response

# NumPy vectorises the tangent on some processors, but the sine and cosine of doubles on none.
HAS_QUICK_TANGENT = any(
    loops["dd"]["current"].startswith(("X86_V4", "AVX512"))
    for loops in opt_func_info("^tan$").values()
)


class Linearised(NamedTuple):
    """`values`, and their slope in the i-th parameter as `factors[i]` times `rows[i]`.

    The sets are the last axis. Each broadcasts to `(m, k)`, and a factor to `(k,)`.
    """

    values: Any
    factors: Sequence[Any]
    rows: Sequence[Any]


class SetGraph:
    """`response` is that of one set. The parts of `x` that are `Each` become inputs.

    It raises if the model can't be traced and differentiated, and the caller verifies it.
    """

    def __init__(self, response: Response, x: Any) -> None:
        self._order = order_for(response.observations.size)
        if any(part.dtype.kind not in "iuf" for part in own_parts(x)):
            raise Untraceable("Only numbers can differ between the sets.")
        size = len(response.layout.names)
        self.inputs, self.output = response.trace(x)
        if not takes_batches(self.output):
            raise Untraceable("It has a function that takes no batches.")
        self.derivative = Derivative(self.output, size)
        tangents, jumps = self.derivative.tangents, self.derivative.jumps
        if any(jumps >> i & 1 and i not in tangents for i in range(size)):
            raise Untraceable("A parameter has no slope, and only differences can move it.")
        split = [split_factor(tangents.get(i, 0.0)) for i in range(size)]
        self._factors, self._rows = zip(*split, strict=True)
        self.values = Program(self.inputs, [self.output], twin=self._in_order)

    def lineariser(
        self, careful: bool, xp: Any = np, twin: Callable[[Any], Any] | None = None
    ) -> Callable[[Sequence[Any]], Linearised]:
        """A function of the n parameters and then the own parts of x, each `(..., k)`.

        If it is `careful`, zero times infinity is zero in the chain rule, which takes longer.
        """
        usual = twin or self._in_order
        product = partial(times, xp=xp) if careful else usual(np.multiply)

        def translated(function: Any) -> Any:
            return product if function is times else usual(function)

        program = Program(self.inputs, [self.output, *self._factors, *self._rows], xp, translated)
        size = len(self._rows)

        def linearise(inputs: Sequence[Any]) -> Linearised:
            outputs = program(inputs)
            return Linearised(outputs[0], outputs[1 : 1 + size], outputs[1 + size :])

        return linearise

    def _in_order(self, function: Any) -> Any:
        if function in (np.sin, np.cos) and HAS_QUICK_TANGENT:
            return partial(_by_tangent, function)
        return partial(function, order=self._order) if isinstance(function, np.ufunc) else function


def _by_tangent(function: Any, angle: Any) -> Any:
    """A sine or cosine from the half angle, to the rounding of 1, and ten times as quickly."""
    if np.result_type(angle) != np.float64:
        return function(angle)
    tangent = np.tan(0.5 * angle)
    share = 2 / (1 + tangent * tangent)
    return tangent * share if function is np.sin else share - 1
