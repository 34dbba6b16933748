"""The evaluator that runs a model's graph, with exact derivatives."""

from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.batches import CHUNK_VALUES, chunks
from ppe_framework.base.types import Array
from ppe_framework.data.each import Each
from ppe_framework.graph.differentiation import Derivative, times
from ppe_framework.graph.nodes import elementwise, in_order, takes_batches
from ppe_framework.graph.program import Program
from ppe_framework.graph.tracing import Untraceable
from ppe_framework.models.derivatives import bears_out
from ppe_framework.models.response import Response

USUAL_STEPS = 6  # of a simple formula, which is the unit of cost
CHECKED_VALUES = 2000  # at which a derivative is verified, out of many more


class Traced:
    """With `with_x`, each point comes with its own x, as `inputs`."""

    def __init__(self, response: Response, with_x: bool) -> None:
        self.size, self.count = response.observations.size, len(response.layout.names)
        x = Each(np.asarray(response.x)[None]) if with_x else None
        self._inputs, self._output = response.trace(x)
        if not takes_batches(self._output):
            raise Untraceable("It has a function that takes no batches.")
        self._values = Program(self._inputs, [self._output])
        self._meets_infinity = False

    @cached_property
    def derivative(self) -> Derivative | None:
        """None if some function has no rule for it."""
        try:
            return Derivative(self._output, self.count)
        except Untraceable:
            return None

    @property
    def cost(self) -> float:
        return max(self.size, self._values.work / USUAL_STEPS)

    def phases(self, points: Array) -> list[Array]:
        """The angles that the model takes sines and the like of, each `(values, k)`."""
        angles = []
        for node in in_order([self._output]):
            if node.function in (np.sin, np.cos, np.tan):
                angles.append(elementwise(np.real, node.operands[0]))
            elif node.function is np.exp and node.dtype.kind == "c":
                angles.append(elementwise(np.imag, node.operands[0]))
        if not angles or len(self._inputs) > self.count:
            return []
        return [one.reshape(-1, len(points)) for one in Program(self._inputs, angles)([*points.T])]

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        return self._run(self._values, points, inputs)[0]

    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]:
        """Plain products first. Only where they give NaN need zero times infinity be looked for."""
        if self._meets_infinity:
            return self._run(self._careful, points, inputs)
        values, jacobian = self._run(self._quick, points, inputs)
        if np.isnan(np.add.reduce(jacobian, axis=None)):
            rows = np.isnan(jacobian.sum(axis=(1, 2))) & np.isfinite(values.sum(axis=1))
            if rows.any():
                self._meets_infinity = bool(rows.all())
                some = None if inputs is None else inputs[rows]
                jacobian[rows] = self._run(self._careful, points[rows], some)[1]
        return values, jacobian

    def has_right_slopes(self, point: Array, inputs: Array | None, limits: Array) -> bool:
        """Whether a difference `bears_out` the derivative. Of large data, some rows will do."""
        is_long = self.size > 2 * CHECKED_VALUES and inputs is None and self._quick.is_rowwise
        stride = self.size // CHECKED_VALUES if is_long else 1

        def values(points: Array) -> Array:
            return self._run(self._values, points, inputs, stride)[0]

        centre, slopes = self._run(self._quick, point[None], inputs, stride)
        return bears_out(values, point, centre[0], np.nan_to_num(slopes[0]), limits)

    @cached_property
    def _quick(self) -> Program:
        return self._with_slopes(np.multiply)

    @cached_property
    def _careful(self) -> Program:
        return self._with_slopes(times)

    def _with_slopes(self, product: Any) -> Program:
        tangents = self.derivative.tangents if self.derivative else {}
        outputs = [self._output, *(tangents.get(i, 0.0) for i in range(self.count))]
        return Program(self._inputs, outputs, twin=lambda f: product if f is times else f)

    def _run(
        self, program: Program, points: Array, inputs: Array | None, stride: int = 1
    ) -> tuple[Array, Array]:
        """The first output, `(k, m)`, and the others, `(k, n, m)`, at every `stride`-th row."""
        arguments = [*points.T] if inputs is None else [*points.T, np.moveaxis(inputs, 0, -1)]
        size = len(range(0, self.size, stride))
        first = np.empty((len(points), size), points.dtype)
        others = np.empty((len(points), program.outputs - 1, size))
        targets = [first.T, *others.transpose(1, 2, 0)]
        in_blocks = size > CHUNK_VALUES and program.is_rowwise
        thinned = slice(None, None, stride) if stride > 1 else None
        for rows in chunks(size, 2 * len(points)) if in_blocks else [None]:
            for target, output in zip(targets, program(arguments, rows or thinned), strict=True):
                target[rows or ...] = output
        return first, others
