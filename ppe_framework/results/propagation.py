"""Carry a result's uncertainty to other quantities: to first order, or through draws.

The answer is a table, `(6, q)`. Its rows are the mean, the standard uncertainty, the interval's
two ends, whether first order was used, and the share of draws that had no value.
"""

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.results.first_order import FirstOrder, effective_count, has_quantiles
from ppe_framework.results.quantities import Quantity, centre_of
from ppe_framework.results.readings import Scatter
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_posterior

CHEAP_VALUES = 20_000_000  # draws times quantities that take about a second, and 160 MB
USUAL_DRAWS, ENOUGH_DRAWS, SCREENING_DRAWS = 4000, 1000, 200
LOOPED_DRAWS = 200_000  # a plain function of the parameters takes microseconds


class Propagation:
    """One call's settings, for `total` quantities in all, which may come in several pieces.

    `slow` says that a quantity which is not batched is costly, as a model is.
    """

    def __init__(self, result: Record, level: float, total: int, slow: bool = True) -> None:
        self.result, self.total, self.slow = result, total, slow
        self.tails = np.array([1 - level, 1 + level]) / 2
        self._doubt = ""

    def __call__(self, quantity: Quantity, reading: Scatter | None = None) -> Array:
        """The table for `quantity`, or for a `reading` of it."""
        result = self.result
        if result.approximation is None:
            count = self._affordable(quantity)
            draws = result.all_draws if len(result.all_draws) <= count else result.samples
            if len(draws) < min(count, USUAL_DRAWS):
                draws = result.all_draws
            points = self._points(quantity, draws, count)
            return self._through(quantity, points, quantity(points), reading)
        linear = FirstOrder(result, result.approximation, quantity)
        table = linear.table(self.tails, reading, self._rng(1))
        if result.posterior_draws is None:
            return table
        draws = result.posterior_draws
        points = self._points(quantity, draws, max(CHEAP_VALUES // self.total, SCREENING_DRAWS))
        values = quantity(points)
        confirmed = linear.is_confirmed(points, values, curved=False)
        if confirmed.all():
            return table
        enough = draws if effective_count(draws) >= ENOUGH_DRAWS else self._more_draws()
        if enough is None:
            points, values = self._make_do(result.approximation, quantity, points, values)
        else:
            if enough is not draws or len(points) < len(draws):
                points = self._points(quantity, enough, self._affordable(quantity))
                values = quantity(points)
            confirmed = linear.is_confirmed(points, values, curved=True)
        return np.where(confirmed, table, self._through(quantity, points, values, reading))

    def notes(self, undefined: Array, what: str) -> tuple[str, ...]:
        """What the caller must know, given each quantity's `undefined` share."""
        notes = [self._doubt] if self._doubt else []
        if (undefined == 1).any():
            notes.append(f"{what} has no finite value at {(undefined == 1).sum():,} of the places.")
        if (partial := undefined[undefined < 1]).any():
            notes.append(
                f"{what} has no finite value at up to {100 * partial.max():.3g}% of the draws. The "
                "mean and uncertainty describe the others."
            )
        return tuple(notes)

    def _more_draws(self) -> Array | None:
        problem = self.result.problem
        return self.result._more_draws if problem and has_posterior(problem) else None

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.result.seed, stream + 1])

    def _affordable(self, quantity: Quantity) -> int:
        by_time, by_memory = 10 * CHEAP_VALUES // self.total, CHEAP_VALUES // quantity.size
        usual = int(np.clip(min(by_time, by_memory), ENOUGH_DRAWS, USUAL_DRAWS))
        if quantity.batched:
            return max(usual, CHEAP_VALUES // self.total)
        return usual if self.slow else max(usual, min(LOOPED_DRAWS, CHEAP_VALUES // self.total))

    def _points(self, quantity: Quantity, draws: Array, most: int) -> Array:
        if len(draws) > most:
            draws = draws[evenly_spaced(len(draws), most)]
        return np.column_stack([draws, quantity.extra.sample(draws, self._rng(0))])

    def _make_do(
        self, found: Approximation, quantity: Quantity, few: Array, values: Array
    ) -> tuple[Array, Array]:
        """With only a `few` true draws to be had: the closed form's, if those bear them out."""
        draws = found.sample(USUAL_DRAWS, self._rng(2))
        points = self._points(quantity, draws, self._affordable(quantity))
        many = quantity(points)
        ordered, count = np.sort(values.T, axis=1), effective_count(few)
        if has_quantiles(ordered, count, lambda at: np.quantile(many, at, 0, method="lower")).all():
            return points, many
        self._doubt = (
            f"The answer rests on only {len(np.unique(few[:, 0]))} distinct draws. Estimate with a "
            "sampler, or give a loaded result its model: ppe.load(path, model=f)."
        )
        return few, values

    def _through(
        self, quantity: Quantity, points: Array, values: Array, reading: Scatter | None
    ) -> Array:
        if reading:
            values = reading.sample(points[:, :-1], values, self._rng(1))
        table = summarise(values, self.tails)
        table[1, self._endless(quantity, points, reading) & (table[1] > 0)] = np.inf
        return table

    def _endless(self, quantity: Quantity, points: Array, reading: Scatter | None) -> Array:
        """Which quantities depend on something that has no variance."""
        result, centre = self.result, centre_of(self.result)
        heavy = np.append(np.isin(result.names, result.no_variance), False)
        if result.approximation and (result.approximation.dofs <= 2).any():
            heavy[:-1] = True
        endless = np.zeros(quantity.size, dtype=bool)
        if reading:
            endless |= heavy[reading.column] | np.isinf(reading.sigma)
        heavy[-1] = heavy[quantity.extra.column] or np.isinf(quantity.extra.std)
        if heavy.any():
            moved = quantity(np.where(heavy, points[:: max(len(points) // 8, 1)], centre))
            endless |= (moved != moved[0]).any(axis=0)
        return endless


def summarise(values: Array, tails: Array) -> Array:
    """The table for draws, `(k, q)`. Infinite ones count in the interval, and NaN in nothing."""
    ordered = np.array(values.T, order="C")
    ordered.sort(axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)[:, None]
    position = tails * last
    below = position.astype(int)
    low, high = (np.take_along_axis(ordered, at, 1) for at in (below, np.minimum(below + 1, last)))
    ends = np.where(np.isinf(low), low, low + (high - low) * (position - below))
    finite = np.isfinite(ordered)
    count = finite.sum(axis=1)
    middle = np.nan_to_num(np.take_along_axis(ordered, last // 2, 1), posinf=0, neginf=0)
    ordered -= middle  # keeps the digits of a narrow spread about a large value
    ordered[~finite] = 0
    shift = ordered.sum(axis=1) / count
    squares = np.maximum(np.vecdot(ordered, ordered) - count * shift**2, 0)
    std = np.sqrt(squares / np.maximum(count - 1, 1))
    return np.array([middle[:, 0] + shift, std, *ends.T, 0 * count, 1 - count / len(values)])
