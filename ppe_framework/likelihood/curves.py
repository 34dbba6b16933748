"""The sums of squares of k data sets, each at its own point. The sets are the last axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.quadratics import Quadratic, blank, dot, put, taken
from ppe_framework.base.types import Array
from ppe_framework.likelihood.scatter import Scatter
from ppe_framework.models.set_graph import Linearised
from ppe_framework.models.sets import Stack

CACHED_VALUES = 20_000
SMALLEST_CHUNK = 64  # sets, or the loops over them are too short
LARGEST_CHUNK = 400_000  # values

Products = Callable[[Sequence[tuple[Any, Any]]], Sequence[Any]]


def products(pairs: Sequence[tuple[Any, Any]]) -> list[Any]:
    return [dot(*pair) for pair in pairs]


class Curves:
    """A `stack` of the model with its `scatter`. With `has_level`, each set has a noise level.

    `order`, `(m,)` or `(m, k)`, sorts the values along x, unless they are in order already.

    Attributes:
        counts: how many values each set has.
        data: all that differs between the sets. Methods take it for the sets that they work on.
    """

    def __init__(
        self, stack: Stack, scatter: Scatter, counts: Array, has_level: bool, order: Array | None
    ) -> None:
        self.stack, self.scatter, self.counts, self.has_level = stack, scatter, counts, has_level
        self.size, self._order = stack.size, order
        inputs = [
            np.moveaxis(part, 0, -1).astype(float, order="C") for part in stack.own if stack.graph
        ]
        own_order = [order] if order is not None and order.ndim > 1 else []
        self.data: list[Any] = [scatter.data, inputs, own_order, np.arange(len(counts))]
        self._is_careful = False

    @property
    def shared(self) -> Any:
        """All but x that `quadratic` takes from here, and not from its `data`."""
        order = None if self.data[2] else self._order
        return type(self.scatter), self.scatter.shared, self.size, order, [*map(len, self.data[:3])]

    def of(self, sets: Array) -> list[Any]:
        """The `data` of some `sets`, which are distinct and in order."""
        return self.data if len(sets) == len(self.counts) else taken(self.data, sets)

    def chunks(self, count: int) -> list[slice]:
        values = min(max(CACHED_VALUES, SMALLEST_CHUNK * self.size), LARGEST_CHUNK)
        values = values if self.stack.graph else LARGEST_CHUNK
        return list(chunks(count, self.size, values))

    def expand(self, points: Array, data: Sequence[Any]) -> Quadratic:
        """At `points`, `(n, k)`."""
        found = blank(*points.shape)
        for some in self.chunks(points.shape[1]):
            own = taken(data, some)
            put(found, some, self.quadratic(self.linearise(points[:, some], own), own))
        if self.stack.graph and not self._is_careful:
            is_lost = np.isnan(found.gradient.sum(axis=0)) & np.isfinite(found.cost)
            if is_lost.any():  # zero times infinity, perhaps
                lost, self._is_careful = np.flatnonzero(is_lost), True
                put(found, lost, self.expand(points[:, lost], taken(data, lost)))
                self._is_careful = len(lost) > len(is_lost) / 4
        return found

    def linearise(self, points: Array, data: Sequence[Any]) -> Linearised:
        if self.stack.graph:
            return self.stack.linearisers[self._is_careful]([*points, *data[1]])
        values, jacobian = self.stack.linearise(points.T, data[3])
        return Linearised(values.T, [1.0] * len(points), list(jacobian.transpose(1, 2, 0)))

    def quadratic(
        self, model: Linearised, data: Sequence[Any], xp: Any = np, products: Products = products
    ) -> Quadratic:
        """From the `model` at the points. `products` gives the `dot` of each pair of arrays."""
        score, size, count = (
            self.scatter.score(model.values, data[0], xp),
            len(model.rows),
            len(data[3]),
        )
        residuals, ones = score.residuals, np.ones((self.size, 1))
        rows = [
            score.weigh(row if np.ndim(row) == 2 and len(row) == self.size else row * ones)
            for row in model.rows
        ]
        ordered = self.in_order(residuals, data, xp)
        pairs = [(rows[i], rows[j]) for i in range(size) for j in range(i + 1)]
        pairs += [(row, residuals) for row in rows]
        pairs += [(residuals, residuals) if score.terms is None else (ones, score.terms)]
        sums = products(pairs)
        packed = xp.stack(
            [xp.broadcast_to(one, count) if len(one) != count else one for one in sums]
        )
        factors = xp.stack([factor * xp.full(count, score.factor) for factor in model.factors])
        high, low = np.maximum(*np.indices((size, size))), np.minimum(*np.indices((size, size)))
        curvature = packed[high * (high + 1) // 2 + low] * factors * factors[:, None]
        pattern = dot(ordered[1:], ordered[:-1])
        return Quadratic(packed[-1], packed[-1 - size : -1] * factors, curvature, pattern)

    def in_order(self, values: Any, data: Sequence[Any], xp: Any = np) -> Any:
        """`(m, k)`, along x."""
        if data[2]:
            return xp.take_along_axis(values, data[2][0], axis=0)
        return values if self._order is None else values[self._order]

    def variances(self, costs: Array, sets: Any, fitted: int) -> Array:
        """The square of each of these sets' noise levels, given the cost left by a fit."""
        return costs / (self.counts[sets] - fitted) if self.has_level else np.ones(len(costs))
