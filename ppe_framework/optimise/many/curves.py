"""The sums of squares of k data sets, each at its own point. The sets are the last axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks, order_for
from ppe_framework.base.quadratics import QuadraticCost, dot, put, taken
from ppe_framework.base.types import Array
from ppe_framework.models.set_graph import Linearised
from ppe_framework.models.sets import Stack
from ppe_framework.noise.base import Noise
from ppe_framework.optimise.many.scatter import Scatter
from ppe_framework.optimise.residual_statistics import along

CACHED_VALUES = 40_000  # in a chunk: more leave the cache, and fewer add NumPy's overhead
SMALLEST_CHUNK = 64  # sets, or the loops over them are too short
LARGEST_CHUNK = 400_000  # values, which bounds the memory for a model with no graph

Products = Callable[[Sequence[tuple[Any, Any]]], Sequence[Any]]


def products(pairs: Sequence[tuple[Any, Any]]) -> list[Any]:
    return [dot(*pair) for pair in pairs]


def unpacked(packed: Any, size: int, xp: Any = np) -> QuadraticCost:
    """From `Curves.sums`, each `(k,)`, for `size` parameters."""
    factors, sums = packed[:size], iter(packed[size:])
    lower = [[factors[i] * factors[j] * next(sums) for j in range(i + 1)] for i in range(size)]
    curvature = [[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)]
    gradient = [factor * next(sums) for factor in factors]
    return QuadraticCost(packed[-2], xp.array(gradient), xp.array(curvature), packed[-1])


class Curves:
    """A `stack` of the model with its `scatter`.

    `kept`, `(k, m)`, says which values count, unless all do. Each of `predictors` has an entry for
    each value, `(m,)` or `(k, m)`.

    Attributes:
        counts: how many values each set has.
        has_level: whether each set has a noise level.
        data: all that differs between the sets. Methods take it for the sets that they work on.
    """

    def __init__(
        self, stack: Stack, scatter: Scatter, kept: Array | None, predictors: dict[str, Array]
    ) -> None:
        self.stack, self.scatter, self.kept, self.predictors = stack, scatter, kept, predictors
        self.size, self.noise, self.has_level = (
            stack.size,
            scatter.noise,
            bool(scatter.noise.levels),
        )
        self.counts = np.full(stack.count, self.size) if kept is None else kept.sum(axis=1)
        self._order = order = _order(predictors, self.size, stack.response.observations.sizes[0])
        inputs = [
            np.moveaxis(part, 0, -1).astype(float, order=order_for(self.size))
            for part in stack.own
            if stack.graph
        ]
        own_order = [order] if order is not None and order.ndim > 1 else []
        self.data: list[Any] = [scatter.data, inputs, own_order, np.arange(stack.count)]
        self._is_careful, self._ones = False, np.ones((self.size, 1))

    @property
    def shared(self) -> Any:
        """All but x that `sums` takes from here, and not from its `data`."""
        order = None if self.data[2] else self._order
        return type(self.scatter), self.scatter.shared, self.size, order, [*map(len, self.data[:3])]

    def of(self, sets: Array) -> list[Any]:
        """The `data` of some `sets`, which are distinct and in order."""
        return self.data if len(sets) == len(self.counts) else taken(self.data, sets)

    def chunks(self, count: int) -> list[slice]:
        values = min(max(CACHED_VALUES, SMALLEST_CHUNK * self.size), LARGEST_CHUNK)
        values = values if self.stack.graph else LARGEST_CHUNK
        return list(chunks(count, self.size, values))

    def expand(self, points: Array, data: Sequence[Any]) -> QuadraticCost:
        """At `points`, `(n, k)`."""
        size, count = points.shape
        packed = np.empty((size * (size + 5) // 2 + 2, count))
        # Sets that start together have the same curve and slopes, unless each has its own x.
        is_common = count and not self.stack.own and (points == points[:, :1]).all()
        common = self.linearise(points[:, :1], taken(data, slice(1))) if is_common else None
        for some in self.chunks(count):
            own = taken(data, some)
            model = common or self.linearise(points[:, some], own)
            for row, values in zip(packed, self.sums(model, own), strict=True):
                row[some] = values
        found = unpacked(packed, size)
        if self.stack.graph and not self._is_careful:
            is_lost = np.isnan(found.gradient.sum(axis=0)) & np.isfinite(found.cost)
            if is_lost.any():  # zero times infinity, perhaps
                lost, self._is_careful = np.flatnonzero(is_lost), True
                put(found, lost, self.expand(points[:, lost], taken(data, lost)))
                self._is_careful = len(lost) > len(is_lost) / 4
        return found

    def meets_infinity(self, point: Array) -> bool:
        """Whether the chain rule may multiply zero by infinity, as judged at one `point`."""
        if self.data[1] or not self.stack.graph:
            return True
        model = self.stack.linearisers[False]([*point[:, None]])
        return not all(np.isfinite(part).all() for part in (*model.rows, *model.factors))

    def linearise(self, points: Array, data: Sequence[Any]) -> Linearised:
        if self.stack.graph:
            return self.stack.linearisers[self._is_careful]([*points, *data[1]])
        values, jacobian = self.stack.linearise(points.T, data[3])
        return Linearised(values.T, [1.0] * len(points), list(jacobian.transpose(1, 2, 0)))

    def values(self, points: Array, data: Sequence[Any]) -> Array:
        if not self.stack.graph:
            return self.stack.values(points.T, data[3]).T
        values = self.stack.graph.values([*points, *data[1]])[0]
        return np.broadcast_to(values, (self.size, points.shape[1]))

    def sums(
        self, model: Linearised, data: Sequence[Any], xp: Any = np, products: Products = products
    ) -> list[Any]:
        """What `unpacked` takes, from the `model` at the points. Each broadcasts to `(k,)`.

        `products` gives the `dot` of each pair of arrays.
        """
        score, ones = self.scatter.score(model.values, data[0], xp), self._ones
        whole = (row if np.shape(row)[:-1] == (self.size,) else row * ones for row in model.rows)
        rows, residuals = list(map(score.weigh, whole)), score.residuals
        pairs = [(row, other) for i, row in enumerate(rows) for other in rows[: i + 1]]
        pairs += [(row, residuals) for row in rows]
        pairs += [(residuals, residuals) if score.terms is None else (ones, score.terms)]
        ordered = self.in_order(residuals, data, xp)
        factors = [factor * score.factor for factor in model.factors]
        return [*factors, *products(pairs), *products([(ordered[1:], ordered[:-1])])]

    def standardised(
        self, points: Array, data: Sequence[Any]
    ) -> tuple[Array, Array, Array, list[Array]]:
        """The model's values, y, the residuals, and rows that span their Jacobian, all as
        `(k, m)`."""
        model, y = self.linearise(points, data), data[0][0]
        score = self.scatter.score(model.values, data[0])
        rows = [score.weigh(row if np.ndim(row) == 2 else row * self._ones) for row in model.rows]
        values, z, *rows = (
            np.broadcast_to(one, y.shape).T.copy() for one in (model.values, score.roots, *rows)
        )
        return values, y.T, z, rows

    def noise_of(self, points: Array, sets: Array, places: Array) -> Noise:
        """That of the values at `places`, `(c,)` or `(k, c)`, of these `sets`."""
        if self.noise.additive or self.scatter.is_portable:
            return self.noise
        return self.noise.thinned(along(self.scatter.places.T[sets], places))  # type: ignore

    def in_order(self, values: Any, data: Sequence[Any], xp: Any = np) -> Any:
        """`(m, k)`, along x."""
        if data[2]:
            return xp.take_along_axis(values, data[2][0], axis=0)
        return values if self._order is None else values[self._order]

    def evenness(self, sets: Array) -> Array | float:
        """Simpson's index of the gaps in each set's own x: near 0 if they are in clumps."""
        shares = [np.diff(np.sort(x[sets])) for x in self.predictors.values() if x.ndim > 1]
        return np.fmin.reduce([1 - np.vecdot(s, s) / s.sum(axis=1) ** 2 for s in shares] or [1.0])

    def variances(self, costs: Array, sets: Any, fitted: int) -> Array:
        """The square of each of these sets' noise levels, given the cost left by a fit."""
        return costs / (self.counts[sets] - fitted) if self.has_level else np.ones(len(costs))


def _order(predictors: dict[str, Array], size: int, width: int) -> Array | None:
    """That of the values along a single predictor, and of one of `width` outputs after another:
    `(m,)` or `(m, k)`, and None if they are in it already.
    """
    x = next(iter(predictors.values())) if len(predictors) == 1 else np.arange(size)
    if width == 1 and not (x[..., 1:] < x[..., :-1]).any():
        return None
    return np.lexsort(np.broadcast_arrays(x, np.arange(size) % width)).T
