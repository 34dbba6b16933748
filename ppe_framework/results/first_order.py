"""The law of propagation of uncertainty, and whether posterior draws bear it out."""

from collections.abc import Callable

import numpy as np
from scipy.special import betaincinv, stdtrit

from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.results.quantities import Quantity, centre_of
from ppe_framework.results.readings import Scatter
from ppe_framework.results.record import Record

PROBABILITIES = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
RARE = 1e-4  # the chance that Monte Carlo error alone takes a quantile past one of its limits
TOLERANCE = 0.1  # standard uncertainties: what `linear_holds` allows an interval's end
BEND = 0.15  # the same, plus the Monte Carlo error that going through the draws would bring
READING_DRAWS = 4000


class FirstOrder:
    """A quantity's `value`, `std` and `dof`, each `(q,)`, from its `slopes`, `(q, N + 1)`."""

    def __init__(self, result: Record, found: Approximation, quantity: Quantity) -> None:
        self.result, self.found = result, found
        self.centre, self.size = centre_of(result), len(self.found.centre)
        self.value = quantity(self.centre[None])[0]
        self.slopes = quantity.slopes(self.centre)
        self._alone = ((self.slopes != 0).sum(axis=1) == 1) & (self.slopes[:, -1] == 0)
        by_level = self.slopes[:, self.size : -1] ** 2 * np.diag(self.found.cov)[self.size :]
        self._others = np.vstack([by_level.T, np.zeros(quantity.size)])
        extra = (self.slopes[:, -1] * quantity.extra.std) ** 2
        self._others[self._source(quantity.extra.column)] += extra
        self.std, self.dof = self.found.propagate(self.slopes[:, : self.size], self._others)

    def table(self, tails: Array, reading: Scatter | None, rng: np.random.Generator) -> Array:
        """As `propagation` describes it."""
        mean, std, dof = self.value, self.std, self.dof
        if reading:
            others, each = self._others.copy(), np.arange(len(mean))
            others[self._source(reading.column), each] += reading.std(self.centre[:-1], mean) ** 2
            std, dof = self.found.propagate(self.slopes[:, : self.size], others)
            mean = mean + reading.mean
        ends = mean + _student(dof, tails) * std
        if reading is None:
            self._keep_own_intervals(ends, tails)
        elif not reading.is_gaussian:
            curves = self.value + self.std * rng.standard_normal((READING_DRAWS, 1))
            drawn = reading.sample(np.tile(self.centre[:-1], (READING_DRAWS, 1)), curves, rng)
            ends = np.quantile(drawn, tails, axis=0)
        unknown = self.slopes[:, :-1][:, np.isin(self.result.names, self.result.no_variance)]
        endless = unknown.any(axis=1)
        std, ends = np.where(endless, np.inf, std), np.where(endless, [[-np.inf], [np.inf]], ends)
        return np.array([mean, std, *ends, np.ones(len(mean)), ~np.isfinite(mean) | np.isnan(std)])

    def is_confirmed(self, points: Array, values: Array, curved: bool) -> Array:
        """Where `values` at posterior `points` agree with this.

        A quantity and its tangent share their Monte Carlo error, so few draws show any bend. But
        on a curved ridge it is the tangent that is off, while the quantity may match first order.
        With `curved`, for many draws, such a match within its Monte Carlo error is enough.
        """
        actual = np.sort(np.array((values - self.value).T, order="C"), axis=1)
        tangent = np.sort(self.slopes @ (points - self.centre).T, axis=1)
        count = effective_count(points)
        rounding = 16 * np.finfo(float).eps * np.abs(self.value)
        gap, near = actual - tangent, len(points) // 40
        window = slice(near // 2, near + near // 2 + 1)
        bends = [part.mean(axis=1) for part in (gap[:, window], gap[:, ::-1][:, window], gap)]
        bends.append(2 * (actual.std(axis=1) - tangent.std(axis=1)))
        straight = (np.abs(bends) <= BEND * self.std + rounding).all(axis=0)
        matches = has_quantiles(actual, count, self._quantiles, TOLERANCE * self.std + rounding)
        confirmed = straight & (matches | self._alone)  # `auto` has tested each parameter alone
        if curved:
            off_ridge = ~has_quantiles(tangent, count, self._quantiles, rounding)
            confirmed |= off_ridge & has_quantiles(actual, count, self._quantiles, rounding)
        # Where the quantity has no value at any draw, the draws have nothing to add.
        return np.where(np.isfinite(actual).all(axis=1), confirmed, np.isnan(actual).all(axis=1))

    def _quantiles(self, probabilities: Array) -> Array:
        return _student(self.dof, probabilities) * self.std

    def _keep_own_intervals(self, ends: Array, tails: Array) -> None:
        """A function of one parameter inherits its interval: cut at a bound, or chi-squared."""
        alone = self._alone
        columns = (self.slopes[alone] != 0).argmax(axis=1)
        shifts = (self.found.interval(tails[1] - tails[0]) - self.centre[:-1])[:, columns]
        ends[:, alone] = np.sort(self.value[alone] + self.slopes[alone, columns] * shifts, axis=0)

    def _source(self, column: Array | int) -> Array:
        """The source of error that a level's column is. The last is the one that is known."""
        return np.where(np.asarray(column) < 0, -1, column - self.size)


def has_quantiles(
    ordered: Array, count: float, quantiles: Callable[[Array], Array], allowed: Array | float = 0
) -> Array:
    """Whether sorted draws, `(q, k)`, worth `count` independent ones, have these `quantiles`."""
    # The mass below an order statistic has a beta distribution, which is far from normal in a tail.
    shape = PROBABILITIES * count + 0.5, (1 - PROBABILITIES) * count + 0.5
    low, high = (quantiles(betaincinv(*shape, chance)) for chance in (RARE, 1 - RARE))
    seen = ordered[:, (PROBABILITIES * ordered.shape[1]).astype(int)].T
    return np.asarray(((seen >= low - allowed) & (seen <= high + allowed)).all(axis=0))


def effective_count(points: Array) -> float:
    """How many independent draws these are worth, given that they repeat."""
    repeats = np.unique(points[:, 0], return_counts=True)[1]
    return min(len(points) ** 2 / (repeats**2).sum(), len(points) / 2)


def _student(dof: Array, probabilities: Array) -> Array:
    """Quantiles, `(probabilities, q)`. Most quantities share their degrees of freedom."""
    distinct, index = np.unique(np.where(np.isnan(dof), np.inf, dof).round(9), return_inverse=True)
    return stdtrit(distinct, probabilities[:, None])[:, index]
