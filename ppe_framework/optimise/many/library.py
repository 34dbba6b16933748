"""Starts for many sets: the curve, out of a library of them, that each set is most like."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.quadratics import dot, put, solve_free, taken
from ppe_framework.base.types import Array
from ppe_framework.optimise.many.background import Background

CANDIDATES, MOST_CURVES = 400, 160  # more find narrower features, and take longer to match
AKIN = 0.7  # the correlation above which two curves would lead to one optimum
ALIKE = 0.98  # the correlation above which a curve adds nothing to the library
FEWEST_TRIED, TRIALS = 8, 20_000  # for each set with an x of its own; and in all, if that is more


class Match(NamedTuple):
    """For each set a start, `(n, k)`, one to fall back on, and about the cost of the first."""

    points: Array
    others: Array
    costs: Array


def variations(
    known: Array, natural: Array, linear: Array, limits: Array, rng: np.random.Generator
) -> Array:
    """The `known` points, `(s, n)`, then copies with some nonlinear parameters drawn afresh: near
    by, from the `natural` values, or from between finite limits.
    """
    base = known[rng.integers(len(known), size=CANDIDATES)]
    kind, share, changed = rng.random((3, *base.shape))
    near = base * 10 ** (0.25 * rng.standard_normal(base.shape))
    fresh = np.where(kind < 0.4, near, rng.choice(natural, base.shape))
    across = limits[0] + share * (limits[1] - limits[0])
    is_outside = ~((fresh > limits[0]) & (fresh < limits[1]))
    fresh = np.where((is_outside | (kind > 0.7)) & np.isfinite(across), across, fresh)
    is_new = ~linear & (changed < max(0.5, 1 / max((~linear).sum(), 1)))
    return np.vstack(
        [known, np.where(is_new & (fresh > limits[0]) & (fresh < limits[1]), fresh, base)]
    )


class Library:
    """The distinct curves among those of `points`, `(d, n)`, of which the first are preferred."""

    def __init__(self, background: Background, points: Array, limits: Array) -> None:
        self.background, self.curves, self.limits = background, background.curves, limits
        fullest = int(self.curves.counts.argmax())
        data = taken(self.curves.data, slice(fullest, fullest + 1))
        level, weigh = background.level(data), self.curves.scatter.plain(data[0])[1]
        values = self.curves.stack.values(points, np.full(len(points), fullest)).T
        coefficients, under = level.fit(values, weigh)
        shapes, whole = weigh(values - under), weigh(values)
        lengths = np.sqrt(dot(shapes, shapes))
        usable = np.flatnonzero((lengths > 1e-6 * np.sqrt(dot(whole, whole))) & (lengths < 1e100))
        units = shapes[:, usable] / lengths[usable]
        alike = ALIKE if background.has_amplitude else 1 - (1 - ALIKE) / 20
        close = (units.T @ units) > alike
        kept: list[int] = []
        is_new = np.ones(len(usable), dtype=bool)
        while is_new.any() and len(kept) < MOST_CURVES:
            kept.append(int(is_new.argmax()))
            is_new &= ~close[kept[-1]]
        self.points, self._units = points[usable[kept]].T, units[:, kept].astype(np.float32)
        self._are_akin = abs(self._units.T @ self._units) > AKIN
        self._lengths, self._coefficients = lengths[usable[kept]], coefficients[:, usable[kept]]

    def match(self, sets: Array, skipped: int = 0) -> Match:
        """The best curve for each set, once so many better ones are `skipped` with their like."""
        points, others = np.empty((2, len(self.points), len(sets)))
        found = Match(points, others, np.full(len(sets), np.inf))
        if not self.points.size:
            found.points[:] = found.others[:] = self.background.reference[:, None]
            return found

        def choose(merits: Array) -> Array:
            for _ in range(skipped):
                is_akin = self._are_akin[merits.argmax(axis=1), : merits.shape[1]]
                merits = np.where(is_akin, -np.inf, merits)
            return merits.argmax(axis=1)

        tried = min(max(TRIALS // max(len(sets), 1), FEWEST_TRIED), self.points.shape[1])
        way = partial(self._by_trial, tried) if self.curves.stack.own else self._by_products
        for some in chunks(len(sets), self.curves.size + MOST_CURVES, 200_000):
            put(found, some, way(sets[some], choose))
        return found

    def _by_products(self, sets: Array, choose: Callable[[Array], Array]) -> Match:
        """With one x, a matrix product compares every set with every curve."""
        background, data = self.background, taken(self.curves.data, sets)
        y, weigh = self.curves.scatter.plain(data[0])
        coefficients, under = background.level(data).fit(y, weigh)
        signal = weigh(y - under)
        sizes = np.sqrt(dot(signal, signal))
        cosines = (signal / sizes).astype(np.float32).T @ self._units
        if not background.has_amplitude:
            ratios = self._lengths / sizes[:, None]
            shares = ratios * (2 * cosines - ratios)
            points, share = self.points[:, best := choose(shares)], shares[range(len(sets)), best]
            return Match(points, points, background.costs[sets] * (1 - share))
        is_signed = ((self.limits[0] >= 0) | (self.limits[1] <= 0))[background.linear].all()
        best = choose(cosines if is_signed else abs(cosines))
        cosine = cosines[np.arange(len(sets)), best].astype(float)
        scale, linear = cosine * sizes / self._lengths[best], background.linear[:, None]
        points = self.points[:, best]
        moves = background.combinations @ (coefficients - scale * self._coefficients[:, best])
        scaled = points * np.where(linear, scale, 1) + moves
        costs = background.costs[sets] * np.maximum(1 - cosine**2, 0)
        return Match(scaled, points * np.where(linear, abs(scale), 1), costs)

    def _by_trial(self, tried: int, sets: Array, choose: Callable[[Array], Array]) -> Match:
        """Each of the first curves at each set's own x, with its linear parameters solved for."""
        points = np.tile(self.points[:, :tried], len(sets))
        here = self.curves.expand(points, taken(self.curves.data, sets.repeat(tried)))
        matrices = here.curvature * (1 + 1e-10 * np.eye(len(points))[..., None])
        steps = np.nan_to_num(
            solve_free(matrices, -here.gradient, self.background.linear[:, None])[0]
        )
        costs = np.fmin(np.maximum(here.cost + dot(steps, here.gradient), 0), np.inf)
        best = choose(-costs.reshape(-1, tried)) + tried * np.arange(len(sets))
        return Match((points + steps)[:, best], points[:, best], costs[best])
