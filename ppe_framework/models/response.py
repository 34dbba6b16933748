"""A model with its x, and the plain path from a point to the values that it predicts."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.data.each import own_parts, with_own
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations, OutputError
from ppe_framework.data.rows import columns_of
from ppe_framework.data.units import is_quantity
from ppe_framework.graph.nodes import Node, make_inputs
from ppe_framework.graph.tracing import trace
from ppe_framework.models.protocol import Model


@dataclass(frozen=True)
class Response:
    """`layout` names the n free parameters, and `observations` lays out the m values."""

    model: Model
    layout: Layout
    x: Any
    observations: Observations

    @property
    def row_axis(self) -> int:
        """Observations are rows of x, or columns if it is `(predictors, m)`, as in `curve_fit`."""
        shape: Any = self.x.shape if isinstance(self.x, np.ndarray) else ()
        count = len(self.observations.sizes)
        return int(len(shape) == 2 and shape[0] != count and shape[1] == count)

    @property
    def columns(self) -> dict[str, Array]:
        """The parts of x that have an entry for each observation, by name."""
        return columns_of(self.x, len(self.observations.sizes), self.row_axis)

    @property
    def predictors(self) -> dict[str, Array]:
        """Those of `columns` that have one real number for each."""
        return {name: a for name, a in self.columns.items() if a.ndim == 1 and a.dtype.kind == "f"}

    def predict(self, point: Array, x: Any = None) -> Array:
        """`(n,)` to `(m,)`, at the data's own x unless another is given."""
        return self.flatten(self.call(self.layout.unpack(point), self.x if x is None else x), point)

    def trace(self, x: Any = None) -> tuple[list[Node], Any]:
        """`predict` as a graph: its inputs, one for each parameter, and its output.

        An `x` with parts that are `Each` stands in for the data's, and those parts are inputs too.
        """
        size, own = len(self.layout.names), own_parts(x)

        def predict(*inputs: Any) -> Any:
            given, recorder = iter(inputs[size:]), inputs[0].recorder
            traced_x = with_own(lambda values: next(given), x) if own else self.x
            output = self._run(self.layout.unpack(inputs[:size]), traced_x)
            return self.flatten(recorder.wrap(recorder.operand(output)), inputs[0])

        inputs = make_inputs([()] * size + [part.shape[1:] for part in own])
        return inputs, trace(predict, inputs)

    def call(self, values: dict[str, Any], x: Any) -> Array:
        """The model's output as it comes, for arguments by name."""
        output = self._run(values, x)
        if type(output) is np.ndarray:
            return output
        if is_quantity(output):
            raise OutputError(
                "The model returned a quantity, but it gets plain numbers and must return them. "
                "Make a constant that has a unit a parameter, and give it in fixed=."
            )
        return np.ma.filled(output, np.nan) if np.ma.is_masked(output) else np.asarray(output)

    def as_data(self, output: Any, points: Any) -> Any:
        """`output` as real numbers, unless y or the parameters are complex."""
        if output.dtype.kind in "mM":
            raise OutputError("The model returned dates or durations. Convert x to a unit first.")
        if self.observations.is_complex or points.dtype.kind == "c":
            return output.astype(complex, copy=False)
        if output.dtype.kind == "c":
            rounding = abs(output.imag) <= 1e-12 * abs(output.real)
            return output.__array_namespace__().where(rounding, output.real, np.nan)
        return output.astype(float, copy=False)

    def flatten(self, output: Any, point: Any) -> Any:
        """The model's output at one point as the m values."""
        return self.observations.flatten(self.observations.conform(self.as_data(output, point)))

    def _run(self, values: dict[str, Any], x: Any) -> Any:
        with double_precision(), np.errstate(all="ignore"):
            try:
                output = self._run_as(self._integers[0], values, x)
            except (IndexError, TypeError) as error:
                try:
                    output = self._run_as(not self._integers[0], values, x)
                except Exception:  # the user's model fails either way, and the first says more
                    raise error from None
                self._integers[0] = not self._integers[0]
        if output is None:
            raise OutputError("The model returned None. Does it lack a return statement?")
        return output

    @cached_property
    def _integers(self) -> list[bool]:
        """Whether the model last needed whole numbers as integers, to index or count by."""
        return [False]

    def _run_as(self, integers: bool, values: dict[str, Any], x: Any) -> Any:
        if integers:
            fixed = self.layout.fixed.items()
            values = values | {n: int(v) for n, v in fixed if n in values and float(v).is_integer()}
        return self.model.predict(scratch(x, integers), values)


def double_precision() -> AbstractContextManager[Any]:
    """Make a model written with jax.numpy use float64, without touching global settings."""
    if "jax._src" not in sys.modules:  # "jax" may be a lazy stub
        return nullcontext()
    jax = sys.modules["jax"]
    home = jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")
    return home.enable_x64(True)
