"""Evaluate a model at many points in one call, by handing it arrays for its parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.arrays import Columns, is_frame
from ppe_framework.models.response import Response


@dataclass(frozen=True)
class Broadcast:
    """One way to pass k points at once. A scalar becomes `(k, 1, ...)`, with `padding` ones.

    A vector is `(n, k, 1, ...)` for indexing, or with `for_matmul` `(k, n, 1)` for `x @ p`.
    `axis` is where k stands in the output.
    """

    response: Response
    x: Any
    padding: int
    for_matmul: bool = False
    axis: int = 0

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        observations, count = self.response.observations, len(points)
        output = self.response.as_data(self.call(points, inputs), points)
        output = np.moveaxis(output, self.axis, 0) if self.axis else output
        if output.shape[0] != count:
            raise ValueError("the batch axis has moved")
        if output.size == count:
            output = output.reshape(count, *[1] * len(observations.shape))
            output = np.broadcast_to(output, (count, *observations.shape))
        values = observations.flatten(output.reshape(count, *observations.shape), (count,))
        # The model may hand back one buffer each time, or its own input.
        return values.copy()

    def call(self, points: Array, inputs: Array | None) -> Array:
        layout = self.response.layout
        values = layout.unpack(points.T.reshape(*points.T.shape, *[1] * self.padding))
        if self.for_matmul:
            for name, shape in layout.shapes.items():
                if len(shape) == 1 and values[name].ndim > 1:
                    values[name] = values[name][..., 0].swapaxes(0, 1)
        return self.response.call(values, self.x if inputs is None else inputs)


def ways(response: Response) -> Iterator[Broadcast]:
    x = response.x
    for form in [Columns({c: x[c].to_numpy() for c in x.columns}), x] if is_frame(x) else [x]:
        yield Broadcast(response, form, 1)
        if len(response.observations.shape) > 1 or getattr(form, "ndim", 1) > 1:
            yield Broadcast(response, form, 2)
        if any(len(shape) == 1 for shape in response.layout.shapes.values()):
            yield Broadcast(response, form, 2, for_matmul=True)
