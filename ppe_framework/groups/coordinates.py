"""Coordinates for the shared parameters in which their likelihood is nearly a Gaussian."""

import math
from typing import Any

import numpy as np

from ppe_framework.base.links import linked
from ppe_framework.base.types import Array
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.problem.grouping import SPREAD, correlation_name


class Coordinates:
    """Scales and lognormal centres are in their logarithms, and correlations are partial ones.

    A spread is asinh(sd / s), for its group's `resolutions` s: itself near 0, and its logarithm
    where the groups are told apart. The likelihood is even in it, if its correlations turn too.

    Attributes:
        supports: `(2, d)`, the open ranges that logarithms and logits fill.
        limits: `(2, d)`, in these coordinates.
        spreads, correlations: their places among the problem's names.
    """

    def __init__(self, terms: GroupTerms, resolutions: Array) -> None:
        self.grouping, self.names = grouping, names = terms.grouping, terms.problem.names
        self.supports = np.full((2, len(names)), [[-np.inf], [np.inf]])
        size = terms.problem.parameters.model_size
        self.supports[0, np.isin(names, grouping.lognormal) | (np.arange(len(names)) >= size)] = 0
        for i, one in enumerate(terms.dataset.noise.parameters, size):
            self.supports[:, i] = one.low, one.high
        is_free = [name + SPREAD in names for name in grouping.random]
        spreads = [name + SPREAD for name in grouping.random]
        self.spreads = np.flatnonzero(np.isin(names, spreads))
        self.resolutions = resolutions[is_free]
        at = {name: i for i, name in enumerate(names)}
        self._pairs = [  # the place of each free correlation, and those of its free spreads
            (at[correlation_name(*pair)], [at[n + SPREAD] for n in pair if n + SPREAD in at])
            for pair in grouping.pairs
            if correlation_name(*pair) in at
        ]
        self.correlations = np.array([place for place, _ in self._pairs], dtype=int)
        self.support = terms.problem.support
        self.limits = self._linked(self.support)
        self.limits[:, self._conditioned()] = [[-1], [1]]

    def values(self, points: Array) -> tuple[Array, Array]:
        """`(k, d)` to the problem's own values, and the log of the Jacobian determinant."""
        values, volume = self.unfolded(points)
        return values * self.turns(points), volume

    def unfolded(self, points: Any) -> tuple[Any, Any]:
        """The same where no spread is negative. It takes JAX arrays too."""
        xp, (has_low, has_high) = points.__array_namespace__(), np.isfinite(self.supports)
        (low, high), is_ranged = self.supports, has_low & has_high
        is_linked, sign = has_low | has_high, np.where(has_low, 1, -1)
        links, width = xp.where(is_linked, sign * points, 0), np.where(is_ranged, high - low, 1)
        fall = xp.where(is_ranged, xp.logaddexp(0, links), 0) if is_ranged.any() else 0
        end = np.where(has_low, low, np.where(has_high, high, 0))
        values = xp.where(is_linked, end + sign * width * xp.exp(links - fall), points)
        volume = (links - 2 * fall + np.log(width)).sum(axis=1)
        own, sizes = points[:, self.spreads], np.zeros(len(self.names))
        sizes[self.spreads] = self.resolutions
        values = xp.where(sizes > 0, sizes * xp.sinh(xp.where(sizes > 0, points, 0)), values)
        values, stretch = self._converted(values, to_partial=False)
        return values, volume + stretch + xp.log(self.resolutions * xp.cosh(own)).sum(axis=1)

    def turns(self, points: Array) -> Array:
        """The signs that make each spread positive, and turn its correlations with it."""
        signs = np.ones(points.shape)
        signs[..., self.spreads] = np.copysign(1, points[..., self.spreads])
        for correlation, spreads in self._pairs:
            signs[..., correlation] = signs[..., spreads].prod(axis=-1)
        return signs

    def points(self, values: Array) -> Array:
        """The inverse of `values`."""
        return self._converted(self._linked(values), to_partial=True)[0]

    def features(self, values: Array) -> Array:
        """What a polynomial of the likelihood is in. As the likelihood, they are even in each
        spread, and lose a correlation as its spreads fall to 0.
        """
        features, ratios = linked(values, self.supports), values[:, self.spreads] / self.resolutions
        features[:, self.spreads] = np.log1p(ratios**2)
        shares = dict(zip(self.spreads.tolist(), (ratios / np.hypot(ratios, 1)).T, strict=True))
        for correlation, spreads in self._pairs:
            features[:, correlation] *= math.prod(shares[j] for j in spreads)
        return features

    def holds(self, values: Array) -> Array:
        """Whether each of `values`, `(k, d)`, is within the bounds, to rounding."""
        low, high = self.support + np.nan_to_num(np.abs(self.support), posinf=0) * [
            [-1e-12],
            [1e-12],
        ]
        return np.asarray(((values >= low) & (values <= high)).all(axis=1))

    def _linked(self, values: Array) -> Array:
        points = linked(values, self.supports)
        points[:, self.spreads] = np.arcsinh(values[:, self.spreads] / self.resolutions)
        return points

    def _conditioned(self) -> list[int]:
        """The correlations that differ from their partial ones."""
        later = {second for _, second in self.grouping.pairs}
        names = (correlation_name(*pair) for pair in self.grouping.pairs if pair[0] in later)
        return [self.names.index(name) for name in names if name in self.names]

    def _converted(self, array: Any, to_partial: bool) -> tuple[Any, Any]:
        """With the correlations changed by way of their Cholesky factor, and the log Jacobian."""
        if not self._conditioned():
            return array, 0.0
        xp, columns = array.__array_namespace__(), dict(zip(self.names, array.T, strict=True))
        root: dict[str, dict[str, Any]] = {name: {} for name in self.grouping.random}
        volume, zero = 0.0, xp.zeros(len(array))
        for first, second in self.grouping.pairs:
            name, earlier = correlation_name(first, second), [*root[first]]
            known = sum(root[first][one] * root[second][one] for one in earlier)
            squares = (sum(root[row][one] ** 2 for one in earlier) for row in (second, first))
            room, pivot = (xp.sqrt(xp.maximum(1 - total + zero, 1e-30)) for total in squares)
            if name not in self.names:
                root[second][first] = (self.grouping.held[name] - known) / pivot
                continue
            partial = (columns[name] - known) / (room * pivot) if to_partial else columns[name]
            root[second][first] = partial * room
            columns[name] = partial if to_partial else known + partial * room * pivot
            volume += xp.log(room * pivot)
        return xp.stack([*columns.values()], axis=1), volume
