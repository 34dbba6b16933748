"""A function of the parameters for many sets at once, without fitting any of them again.

A sampled set has its draws. Any other has each parameter's quantiles and their correlations, and a
quantile of the function is then its value at the most probable point that lies so far out, as in
the second-order reliability method. See docs/algorithms/propagation.md.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import CheckWarning, Error, UnsupportedError
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import place
from ppe_framework.problem.statement import Problem
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.propagation.derived import Function, Scope
from ppe_framework.results.propagation.first_order import BEND
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.propagation.propagation import FEWEST_BEYOND
from ppe_framework.results.propagation.quantities import ModelOutput
from ppe_framework.results.propagation.summaries import (
    FIRST_ORDER,
    HIGH,
    LOW,
    MEAN,
    STD,
    UNDEFINED,
    summarise,
    tail_powers,
    without_variance,
)
from ppe_framework.results.record import Record
from ppe_framework.results.result import Result
from ppe_framework.results.sets.marginals import TAILS, Marginals
from ppe_framework.results.sets.sets import Sets
from ppe_framework.results.sides import two_sided_level

SCORES, WEIGHTS = hermegauss(5)  # quadrature for the mean and the variance
AT_ONCE = 500_000  # values of slopes: more leave the cache
MOST_SKEW = 10  # the ratio of the two halves of a 99.9% interval, beyond which a pole may be near


class SetData(Protocol):
    """The way back to each set's data, by its index in C order.

    `common` is a problem whose fixed values are those of all the sets, or None if theirs differ.
    """

    @property
    def common(self) -> Problem | None: ...

    @property
    def uses_prior(self) -> bool: ...

    def problem(self, index: int) -> Problem: ...

    def result(self, index: int) -> Result: ...


@dataclass(frozen=True)
class EachSet:
    """What a prediction of `g` for all the `sets` comes from."""

    sets: Sets
    data: SetData
    g: Any

    def prediction(self, level: float, side: str) -> Prediction:
        own, labels = self.function, self.sets.labels
        index = () if labels is None or own.shape else tuple(labels.tolist())
        others = (), own.unit, own.definition, self, index
        both, shape = two_sided_level(level, side), self.sets.shape + own.shape
        return Prediction.of(self.table(both), shape, both, *others).at_level(level, side)

    @np.errstate(all="ignore")
    def best(self) -> Array:
        """At each set's optimum, `(sets, q)`."""
        values = np.full((self.sets.ok.size, self.function.values.size), np.nan)
        for function, _, rows in self._parts():
            values[rows] = function(_points(self.sets.best, rows))
        return values

    @np.errstate(all="ignore")
    def table(self, level: float) -> Array:
        """With the rows that `summaries` names. It is NaN for a set that has no answer."""
        tail, size = (1 - level) / 2, self.function.values.size
        table = np.full((UNDEFINED + 1, self.sets.ok.size, size), np.nan)
        for function, part, rows in self._parts():
            if not part.draws:
                table[:, rows] = self._from_quantiles(function, part, rows, tail)
            elif len(part.draws[0]) * tail >= FEWEST_BEYOND:
                table[:, rows[0]] = _from_draws(function, part.draws[0], tail)
            std = _points(self.sets.std, rows)[:, function.columns]
            table[:, rows] = without_variance(table[:, rows], np.isinf(std.sum(1, keepdims=True)))
        for index in np.flatnonzero(self.sets.ok.ravel() & np.isnan(table[UNDEFINED, :, 0])):
            with suppress(Error), silenced(category=CheckWarning):  # it then has NaN
                alone = self.data.result(int(index)).derive(self.g, level)
                table[:FIRST_ORDER, index] = alone.numbers
                table[FIRST_ORDER, index] = np.all(alone.first_order)
                table[UNDEFINED, index] = np.max(alone.undefined)
        table[FIRST_ORDER:, np.isnan(table[UNDEFINED])] = [[0], [1]]
        return table.reshape(len(table), -1)

    def correlation(self) -> NoReturn:
        raise UnsupportedError("The sets are fitted separately. For one, use fits[i].derive(...).")

    shares = correlation

    @cached_property
    def function(self) -> Function:
        return Function.of(scope_of(self.sets, self.data), self.g)

    def _parts(self) -> Iterator[tuple[ModelOutput, Marginals, Array]]:
        """The answered sets, in batches. One that has draws or fixed values of its own is alone."""
        sets, own = self.sets, self.function.values
        for part in sets.marginals:
            rows = np.arange(sets.ok.size) if part.rows is None else part.rows
            kept = np.flatnonzero(sets.ok.ravel()[rows])
            at_once = 1 if part.draws or not self.data.common else AT_ONCE
            for some in chunks(len(kept), own.size**2 * len(sets.names), at_once):
                if not self.data.common:
                    own = Function.of(scope_of(sets, self.data, rows[kept[some]][0]), self.g).values
                yield own, part[kept[some]], rows[kept[some]]

    def _from_quantiles(self, g: ModelOutput, part: Marginals, rows: Array, tail: float) -> Array:
        """`(7, k, q)`, and NaN for a set for which that can't be verified."""
        used, centre = g.columns, _points(self.sets.mean, rows)
        value, slopes = g(centre), g.slopes_at(centre)[..., used]
        corr = part.correlations(len(self.sets.names))[:, used][..., used]
        median = part.quantile(0.5)

        def moved(directions: Array, chance: float) -> Array:
            """Points, `(k, d, N + 1)`, that far out along `directions`, `(k, d, used)`."""
            here, opposite = (
                (part.quantile(p) - median)[:, None, used] for p in (chance, 1 - chance)
            )
            shifts = (directions * (here - opposite) + directions**2 * (here + opposite)) / 2
            points = np.repeat(centre[:, None], directions.shape[1], axis=1)
            points[..., used] = median[:, None, used] + shifts
            return points

        def at(directions: Array, chance: float) -> Array:
            points = moved(directions, chance)
            return g(points.reshape(-1, points.shape[-1])).reshape(*points.shape[:2], -1)

        std = _points(self.sets.std, rows)[:, None, used]
        pulls = slopes * np.where(
            np.isinf(std), (part.quantile(ndtr(1)) - median)[:, None, used], std
        )
        spread = np.sqrt(np.vecdot(pulls @ corr, pulls))
        steepest = np.nan_to_num(pulls @ corr / spread[..., None])
        ends = [
            value + np.vecdot(slopes, (moved(steepest, p) - centre[:, None])[..., used])
            for p in (tail, 0.5, 1 - tail)
        ]
        linear = np.array([value, spread, *ends, np.ones_like(value), ~np.isfinite(value + spread)])
        if not (self.data.uses_prior and len(used)):  # such a method is first order by definition
            return linear

        def along(*chances: float) -> Array:
            return np.array([at(steepest, p).diagonal(axis1=1, axis2=2) for p in chances])

        # Curvature across that direction moves every quantile alike.
        nodes, axes = along(TAILS[0], *ndtr(SCORES), TAILS[-1]), _roots(corr).mT
        whole = np.sum([at(axes, p) - nodes[3][:, None] for p in ndtr([-1, 1])], axis=(0, 2)) / 2
        across = whole - (along(*ndtr([-1, 1])) - nodes[3]).mean(axis=0)
        mean = np.average(nodes[1:-1], 0, WEIGHTS)
        width = np.sqrt(np.average((nodes[1:-1] - mean) ** 2, 0, WEIGHTS))
        curved = along(tail, 0.5, 1 - tail) + across
        table = np.array([mean + across, width, *curved, 0 * mean, 0 * mean])
        is_closed = (centre == _points(self.sets.best, rows)).all(axis=1, keepdims=True)
        is_straight = is_closed & (np.abs(curved - ends) <= BEND * spread).all(axis=0)
        halves = np.abs(nodes[[0, -1]] - nodes[3])
        is_sound = (np.diff(nodes, axis=0) >= 0).all(axis=0) & (np.abs(across) <= 2 * BEND * width)
        is_sound &= (halves.max(axis=0) <= MOST_SKEW * halves.min(axis=0)) & np.isfinite(width)
        return np.where(is_sound.all(axis=1)[:, None], np.where(is_straight, linear, table), np.nan)


def derived_by_model(sets: Sets, data: SetData, level: float, side: str) -> dict[str, Array]:
    """For each real value, its best, mean, std, low and high: `(5, *sets.shape)`."""
    found: dict[str, Array] = {}
    for name in (name for name in scope_of(sets, data).derived if name not in sets.names):
        with unless_user_code_fails():  # a table must be had, whatever the model does
            own = EachSet(sets, data, name)
            table = own.prediction(level, side).numbers[[MEAN, STD, LOW, HIGH]]
            numbers = np.vstack([own.best().ravel(), table]).reshape(5, *sets.shape, -1)
            labels = (place(name, at) for at in np.ndindex(own.function.shape))
            found |= dict(zip(labels, np.moveaxis(numbers, -1, 0), strict=False))
    return found


def scope_of(sets: Sets, data: SetData, index: int | None = None) -> Scope:
    """What a function may use, with the values of one set, or of the first that has an answer."""
    index = int(sets.ok.argmax()) if index is None else index
    best = {name: float(values.flat[index]) for name, values in sets.best.items()}
    return Scope(Record.at(data.common or data.problem(index), best))


def _points(values: Any, rows: Array) -> Array:
    """`(k, N + 1)`, from an array for each name."""
    return np.column_stack([*(one.flat[rows] for one in values.values()), np.zeros(len(rows))])


def _roots(corr: Array) -> Array:
    variances, axes = np.linalg.eigh(np.nan_to_num(corr))
    return axes * np.sqrt(variances.clip(0))[:, None]


def _from_draws(g: ModelOutput, draws: Array, tail: float) -> Array:
    table = summarise(values := g(points := np.pad(draws, [(0, 0), (0, 1)])), tail)
    return without_variance(table, tail_powers(g, points, values, table) <= 2)
