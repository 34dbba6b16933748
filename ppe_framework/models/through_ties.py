"""A model's own integrator, which knows nothing of ties, in the free parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.response import Response
from ppe_framework.models.ties import untied


@dataclass(frozen=True)
class Echo:
    """A model whose response is its arguments."""

    parameters: Mapping[str, Any]

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return np.stack(np.broadcast_arrays(*(values[name] for name in self.parameters)), axis=-1)


def echo(layout: Layout) -> Response:
    """Of the arguments of `layout`, which are all scalars."""
    return Response(Echo(layout.shapes), layout, None, Observations(np.zeros(len(layout.shapes))))


class ThroughTies:
    """An `Integrator`, by the chain rule. `evaluator` makes one that differentiates the ties."""

    def __init__(
        self, evaluator: Callable[..., Any], response: Response, near: Array, limits: Array
    ) -> None:
        layout, (inner, ends) = response.layout, untied(response.layout, limits)
        elements = Layout(dict.fromkeys(inner.names, ()), layout.fixed, layout.tied)
        self._ties = evaluator(echo(elements), near, limits)
        self._moves = np.array([np.isin(layout.names, layout.only(n).names) for n in inner.names])
        make = response.model.integrator  # type: ignore[attr-defined]
        self._inner = make(replace(response, layout=inner), self._ties.values(near[None])[0], ends)

    @property
    def cost(self) -> float:
        return self._inner.cost

    @property
    def error(self) -> float:
        return self._inner.error

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        return self._inner.values(self._ties.values(points), inputs)

    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]:
        elements, slopes = self._ties.linearise(points)
        values, jacobian = self._inner.linearise(elements, inputs)
        return values, slopes @ jacobian

    def linear_parameters(self, point: Array) -> Array:
        is_curved = ~self._inner.linear_parameters(self._ties.values(point[None])[0])
        is_linear = self._ties.linear_parameters(point)
        return is_linear & ~self._moves[is_curved].any(axis=0)

    def calibrate(self, point: Array, thorough: bool = False) -> None:
        self._inner.calibrate(self._ties.values(point[None])[0], thorough)
