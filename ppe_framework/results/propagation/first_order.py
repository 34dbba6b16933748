"""The law of propagation of uncertainty (GUM 5.2), and whether posterior draws bear it out.

With slopes J and the parameters' covariance V, a quantity has the variance J V J'. Its interval is
Student's t, with Welch and Satterthwaite's degrees of freedom.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.results.propagation.quantities import Quantity, centre_of
from ppe_framework.results.propagation.readings import ReadingNoise
from ppe_framework.results.record import Record

RARE = 1e-4  # the chance that Monte Carlo error alone takes a quantile past one of its limits
TOLERANCE = 0.1  # standard uncertainties: what `linear_holds` allows an interval's end
BEND = 0.15  # the same, plus the Monte Carlo error that going through the draws would bring
READING_DRAWS = 4000  # for a reading that is not Gaussian: more steady its interval, but take time
USUAL_TAIL = 0.025  # that of a 95% interval, which a result's own draws are meant for


class FirstOrder:
    """A quantity's `value`, `std` and `dof`, each `(q,)`, from its `slopes`, `(q, N + 1)`."""

    def __init__(
        self, result: Record, found: Approximation, quantity: Quantity, tail: float
    ) -> None:
        self.result, self.found, self.tail, self.extra = result, found, tail, quantity.extra
        self.centre, self.size = centre_of(result), len(self.found.centre)
        self.value = quantity(self.centre[None])[0]
        self.slopes = quantity.slopes(self.centre)
        self._alone = ((self.slopes != 0).sum(axis=1) == 1) & (self.slopes[:, -1] == 0)
        by_noise_level = self.slopes[:, self.size : -1] ** 2 * np.diag(self.found.cov)[self.size :]
        self._others = np.vstack([by_noise_level.T, np.zeros(quantity.size)])
        extra = (self.slopes[:, -1] * quantity.extra.std) ** 2
        self._others[self._source(quantity.extra.column)] += extra
        self.std, self.dof = self.found.propagate(self.slopes[:, : self.size], self._others)

    def table(self, reading: ReadingNoise | None, rng: np.random.Generator) -> Array:
        """With the rows that `summaries` names."""
        tails = np.array([self.tail, 0.5, 1 - self.tail])
        mean, std, dof = self.value, self.std, self.dof
        if reading:
            mean, scatter = reading.moments(self.centre[:-1], mean)
            others, each = self._others * reading.gain**2, np.arange(len(mean))
            others[self._source(reading.column), each] += scatter**2
            slopes = self.slopes[:, : self.size] * reading.gain[:, None]
            std, dof = self.found.propagate(slopes, others)
        ends = mean + _student(dof, tails) * std
        if not (reading.has_closed_form if reading else self.extra.is_normal):
            ends = np.quantile(self._drawn(reading, rng), tails, axis=0)
        elif reading is None:
            self._keep_own_intervals(ends)
        unknown = self.slopes[:, :-1][:, np.isin(self.result.names, self.result.no_variance)]
        no_variance = unknown.any(axis=1)
        std, ends[::2, no_variance] = np.where(no_variance, np.inf, std), [[-np.inf], [np.inf]]
        return np.array([mean, std, *ends, np.ones(len(mean)), ~np.isfinite(mean) | np.isnan(std)])

    def is_confirmed(self, points: Array, values: Array) -> Array:
        """Where `values` at posterior `points` agree with this.

        A quantity and its tangent share their Monte Carlo error, so few draws show any bend.
        """
        actual = np.sort(np.array((values - self.value).T, order="C"), axis=1)
        tangent = np.sort(self.slopes @ (points - self.centre).T, axis=1)
        count = effective_count(points)
        rounding = 16 * np.finfo(float).eps * np.abs(self.value)
        tail = min(self.tail, USUAL_TAIL)
        seen = min(max(tail, 3 / len(points)), USUAL_TAIL)  # beyond it, a bend grows as a square
        gap, near = actual - tangent, int(len(points) * seen)
        window = slice(near // 2, near + near // 2 + 1)
        bends = [part.mean(axis=1) for part in (gap[:, window], gap[:, ::-1][:, window], gap)]
        bends.append(2 * (actual.std(axis=1) - tangent.std(axis=1)))
        allowed = BEND * (ndtri(seen) / ndtri(tail)) ** 2 * self.std + rounding
        slack = TOLERANCE * self.std + rounding
        matches = has_quantiles(actual, slack, count, self._quantiles, seen)
        if count * tail < 10 or tail == USUAL_TAIL:  # the method has tested each parameter alone
            matches |= self._alone
        confirmed = (np.abs(bends) <= allowed).all(axis=0) & matches
        # Where the quantity has no value at any draw, the draws have nothing to add.
        return np.where(np.isfinite(actual).all(axis=1), confirmed, np.isnan(actual).all(axis=1))

    def _drawn(self, reading: ReadingNoise | None, rng: np.random.Generator) -> Array:
        """Draws of the tangent, or of a reading of it."""
        times = np.clip(max(USUAL_TAIL / self.tail, 10 / len(self.value)), 1, 250)
        draws = self.found.sample(round(READING_DRAWS * times), rng)
        points = np.column_stack([draws, self.extra.sample(draws, rng)])
        values = self.value + (points - self.centre) @ self.slopes.T
        return reading.sample(draws, values, rng) if reading else values

    def _quantiles(self, probabilities: Array) -> Array:
        return _student(self.dof, probabilities) * self.std

    def _keep_own_intervals(self, ends: Array) -> None:
        """A function of one parameter inherits its interval: cut at a bound, or chi-squared."""
        alone = self._alone
        columns = (self.slopes[alone] != 0).argmax(axis=1)
        own = np.vstack([self.found.interval(1 - 2 * self.tail), self.found.interval(0)[0]])
        shifts = (own - self.centre[:-1])[:, columns]
        ends[:, alone] = np.sort(self.value[alone] + self.slopes[alone, columns] * shifts, axis=0)

    def _source(self, column: Array | int) -> Array:
        """The source of error that a noise level's column is. The last is the one that is known."""
        return np.where(np.asarray(column) < 0, -1, column - self.size)


def has_quantiles(
    ordered: Array, allowed: Any, count: float, quantiles: Callable[[Array], Array], tail: float
) -> Array:
    """Whether sorted draws, `(q, k)`, worth `count` independent ones, have these `quantiles`."""
    chances = np.array([tail, 0.16, 0.5, 0.84, 1 - tail])
    # The mass below an order statistic has a beta distribution, which is far from normal in a tail.
    shape = chances * count + 0.5, (1 - chances) * count + 0.5
    low, high = (quantiles(betaincinv(*shape, chance)) for chance in (RARE, 1 - RARE))
    seen = ordered[:, (chances * ordered.shape[1]).astype(int)].T
    return np.asarray(((seen >= low - allowed) & (seen <= high + allowed)).all(axis=0))


def effective_count(points: Array) -> float:
    """How many independent draws these are worth, given that they repeat."""
    repeats = np.unique(points[:, 0], return_counts=True)[1]
    return min(len(points) ** 2 / (repeats**2).sum(), len(points) / 2)


def _student(dof: Array, probabilities: Array) -> Array:
    """Quantiles, `(probabilities, q)`. Most quantities share their degrees of freedom."""
    distinct, index = np.unique(np.where(np.isnan(dof), np.inf, dof).round(9), return_inverse=True)
    return stdtrit(distinct, probabilities[:, None])[:, index]
