"""The independent errors behind predictions, by which several of them keep their correlations.

Each error has a key. Predictions that hold the same key share that error, both to first order
(`Component`) and in a Monte Carlo propagation (`JointDraws`).
"""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.results.propagation.propagation import CHEAP_VALUES, Propagation
from ppe_framework.results.propagation.sources import sources_of
from ppe_framework.results.record import Record

JOINT_DRAWS = 40_000  # which fix the ends of a 95% interval to about 0.015 u


def key_of(result: Record) -> Hashable:
    """That of a fit's error. It is the same for a copy, and after saving and loading."""
    return tuple(result.best.items())


class Component(NamedTuple):
    """r independent errors, and the `loadings`, `(q, r)`, by which they move q values.

    `scale` is where the estimated noise that they rest on stands in the `result`'s names, or -1.
    """

    label: str
    loadings: Array
    result: Record | None = None
    scale: int = -1

    @property
    def shifts(self) -> Array:
        """The values' standard deviations from each error, with their signs."""
        return self.loadings

    def terms(self) -> Iterator[tuple[str, Array, int]]:
        """Its rows in a budget: a name, the variance that it gives each value, and its scale."""
        yield self.label, np.vecdot(self.shifts, self.shifts), self.scale


class FitComponent(Component):
    """The error of a whole fit. Its `loadings` are the values' slopes in the parameters."""

    result: Record

    @property
    def shifts(self) -> Array:
        return self.loadings @ self.result.cov_root

    def terms(self) -> Iterator[tuple[str, Array, int]]:
        sources, shifts = sources_of(self.result), self.shifts
        variances = sources.shares(self.loadings, None, shifts) * np.vecdot(shifts, shifts)
        for source, variance in zip(sources.sources, variances, strict=True):
            yield within(self.label, source.name), variance, source.scale


def within(outer: str, inner: str) -> str:
    """A label such as "c: new reading"."""
    return ": ".join(filter(None, (outer, inner)))


class JointDraws:
    """`count` draws of each error, made once. There are fewer where each has a large `size`."""

    def __init__(self, result: Record, level: float, size: int) -> None:
        needed = Propagation(result, level, size)
        wanted = min(max(needed.ample_draws, JOINT_DRAWS), CHEAP_VALUES // size)
        self.count, self.level = max(wanted, needed.least_draws), level
        needed.require(self.count)
        self.rng = np.random.default_rng([result.seed, 4])
        self.made: dict[Hashable, Array] = {}

    def once(self, key: Hashable, make: Callable[[], Array]) -> Array:
        if key not in self.made:
            self.made[key] = make()
        return self.made[key]

    def normals(self, key: Hashable, size: int) -> Array:
        return self.once(key, lambda: self.rng.standard_normal((self.count, size)))

    def parameters(self, result: Record) -> Array:
        """In a new order, since two results with one seed have draws that are not independent."""

        def shuffled() -> Array:
            draws = Propagation(result, self.level, len(result.names)).plenty(self.count)
            return draws[
                self.rng.permutation(max(self.count, len(draws)))[: self.count] % len(draws)
            ]

        return self.once(key_of(result), shuffled)
