"""Carry a result's uncertainty to other quantities: to first order where draws confirm that, and
else by the Monte Carlo method (GUM Supplement 1). See docs/algorithms/propagation.md.
"""

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.results.propagation.first_order import (
    USUAL_TAIL,
    FirstOrder,
    effective_count,
    has_quantiles,
)
from ppe_framework.results.propagation.quantities import Identity, Quantity, centre_of
from ppe_framework.results.propagation.readings import ReadingNoise
from ppe_framework.results.propagation.summaries import (
    HIGH,
    LOW,
    STD,
    summarise,
    tail_powers,
    without_variance,
)
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_posterior
from ppe_framework.results.storage.values import is_whole

CHEAP_VALUES = 20_000_000  # draws times quantities that take about a second, and 160 MB
# More draws steady an interval and take longer: 4,000 fix its ends to 0.04 u, and 1,000 to 0.08 u.
USUAL_DRAWS, ENOUGH_DRAWS, MOST_DRAWS = 4000, 1000, 1_000_000
TAIL_DRAWS = 100_000  # to judge a heavy tail by: with fewer, the verdict depends on the seed
FEWEST_BEYOND, ENOUGH_BEYOND, AMPLE_BEYOND = 10, 40, 200  # draws beyond each end of an interval


def intervals(result: Record, level: float) -> dict[str, tuple[float, float]]:
    with np.errstate(all="ignore"):
        table = Propagation(result, level, len(result.names))(Identity(result))
    return result.named_intervals(table[[LOW, HIGH]])


class Propagation:
    """One call's settings, for `total` quantities in all, which may come in several pieces.

    `slow` says that a quantity which is not batched is expensive, as a model is. `is_high` says
    that the coverage probability, `level`, is above the 95% that a result's own draws are meant
    for. `draws` are the most that any quantity has gone through.
    """

    def __init__(self, result: Record, level: float, total: int, slow: bool = True) -> None:
        self.result, self.level, self.total, self.slow = result, level, total, slow
        self.tail, self.is_high = (1 - level) / 2, level > 1 - 2 * USUAL_TAIL
        least, ample = (
            round(min(n / self.tail, MOST_DRAWS)) for n in (ENOUGH_BEYOND, AMPLE_BEYOND)
        )
        self.least_draws = least if self.is_high else ENOUGH_DRAWS
        self.ample_draws = ample if self.is_high else USUAL_DRAWS
        self.draws, self._doubt = np.empty((0, len(result.names))), ""

    def __call__(self, quantity: Quantity, reading: ReadingNoise | None = None) -> Array:
        """The table for `quantity`, or for a `reading` of it."""
        result, found = self.result, self.result.approximation
        if result.is_only_a_point:
            table = summarise(quantity(centre_of(result)[None]), self.tail)
            table[[STD, LOW, HIGH]] = [[np.inf], [-np.inf], [np.inf]]
            return table
        if found is None:
            return self._through(quantity, *self._at(quantity, self._sampled()), reading)
        linear = FirstOrder(result, found, quantity, self.tail)
        table, few = linear.table(reading, self._rng(1)), result.posterior_draws
        if few is None:
            return table
        if self.is_high and (cheap := self._more(0, self.ample_draws)) is not None:
            few = cheap
        points, values = self._at(quantity, few, screening=not self.is_high)
        confirmed = linear.is_confirmed(points, values)
        if confirmed.all():
            return table
        draws: Array | None = few
        if (count := effective_count(few)) < min(self.least_draws, MOST_DRAWS / 2):
            wanted = max(self.least_draws, USUAL_DRAWS)
            # For a slow model, the closed form's draws are tried before a sampler's.
            draws = self._more(0 if self.slow and not self.is_high else wanted, self.ample_draws)
            if draws is None and (surrogate := self._surrogate(found, quantity, points, values)):
                return np.where(confirmed, table, self._through(quantity, *surrogate, reading))
            draws = self._more(wanted, self.ample_draws) if draws is None else draws
        self.require(count if draws is None else len(draws))
        if draws is None:
            self._doubt = (
                f"The answer rests on only {len(np.unique(points[:, 0]))} distinct draws. Estimate "
                "with a sampler, or give a loaded result its model: ppe.load(path, model=f)."
            )
        else:
            if draws is not few or len(points) < len(few):
                points, values = self._at(quantity, draws)
            confirmed = linear.is_confirmed(points, values)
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

    def points(self, quantity: Quantity, draws: Array) -> Array:
        """Each draw with a value of the quantity's extra input."""
        return np.column_stack([draws, quantity.extra.sample(draws, self._rng(0))])

    def values(self, quantity: Quantity, points: Array) -> Array:
        if quantity.batched or not self.slow:
            return quantity(points)
        # Late, since the part of SciPy that it needs is slow to import.
        from ppe_framework.results.propagation.emulation import emulate

        return emulate(quantity, points, exact_if_rough=self.is_high)

    def plenty(self, count: int) -> Array:
        """The posterior's draws if they are at hand or cheap, else `count` of the closed form."""
        found, few = self.result.approximation, self.result.posterior_draws
        if found is None:
            return self._sampled()
        if few is not None and effective_count(few) >= self.least_draws:
            return few
        more = None if few is None else self._more(0, self.ample_draws)
        return found.sample(count, self._rng(2)) if more is None else more

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.result.seed, stream + 1])

    def _more(self, least: int, most: int) -> Array | None:
        result, problem = self.result, self.result.problem
        if not (result.redraw and has_posterior(problem) and is_whole(result.options)):
            return None
        if (least, most) not in result.redrawn and MOST_DRAWS * self.tail >= FEWEST_BEYOND:
            result.redrawn[least, most] = result.redraw(result, least, most)
        return result.redrawn.get((least, most))

    def _sampled(self) -> Array:
        """The result's own draws, or more if the level needs them."""
        count = len(self.result.samples)
        if self.is_high and count < self.least_draws:
            least = self.least_draws if count * self.tail < FEWEST_BEYOND else 0
            if (more := self._more(least, self.ample_draws)) is not None:
                return more
        self.require(count)
        return self.result.all_draws

    def require(self, count: float) -> None:
        if self.is_high and count * self.tail < FEWEST_BEYOND:
            raise UnsupportedError(
                f"The level {self.level} needs {ENOUGH_BEYOND / self.tail:,.0f} draws. This result "
                f"has {count:,.0f}, and can't get that many. Lower the level, estimate with more "
                "draws, or give a loaded result its model: ppe.load(path, model=f)."
            )

    def _at(self, quantity: Quantity, draws: Array, screening: bool = False) -> tuple[Array, Array]:
        """Points from as many of `draws` as are affordable, and the values there."""
        if self.least_draws * quantity.size > 5 * CHEAP_VALUES:
            raise InputError(
                f"All {quantity.size:,} values would be held at {self.least_draws:,} draws, since "
                "they can't be taken in pieces. Ask for fewer values, or at fewer x."
            )
        usual = min(10 * CHEAP_VALUES // self.total, CHEAP_VALUES // quantity.size, USUAL_DRAWS)
        count = max(usual, self.least_draws, CHEAP_VALUES // self.total)
        count = count if quantity.batched else min(count, self.ample_draws + 2 * TAIL_DRAWS)
        count = max(CHEAP_VALUES // self.total, 200) if screening else count
        draws = draws[evenly_spaced(len(draws), count)] if len(draws) > count else draws
        points = self.points(quantity, draws)
        return points, self.values(quantity, points)

    def _surrogate(
        self, found: Approximation, quantity: Quantity, few: Array, values: Array
    ) -> tuple[Array, Array] | None:
        """Points and values from the closed form, if a `few` true draws bear them out."""
        self.require(self.ample_draws)
        points, many = self._at(quantity, found.sample(4 * self.ample_draws, self._rng(2)))
        ordered, count = np.sort(values.T, axis=1), effective_count(few)
        agree = has_quantiles(
            ordered, 0, count, lambda at: np.quantile(many, at, 0, method="lower"), USUAL_TAIL
        )
        return (points, many) if (agree | np.isnan(many).all(axis=0)).all() else None

    def _through(
        self, quantity: Quantity, points: Array, values: Array, reading: ReadingNoise | None
    ) -> Array:
        self.draws = max(self.draws, points[:, :-1], key=len)
        read = reading.sample(points[:, :-1], values, self._rng(1)) if reading else values
        table = summarise(read, self.tail)
        no_variance = self._inherits_no_variance(quantity, points, values, reading)
        powers = tail_powers(quantity, points, values, table)
        # One draw or another decides a heavy tail. Many give the same verdict for every seed.
        if np.isfinite(powers[~no_variance]).any() and self.total * TAIL_DRAWS <= CHEAP_VALUES:
            close_call = not self.slow and ((powers > 1.4) & (powers < 3)).any()
            least = TAIL_DRAWS // 5 if close_call else 0
            draws = self._more(least, TAIL_DRAWS) if 2 * len(points) < TAIL_DRAWS else None
            if draws is not None and len(draws) > 2 * len(points):
                return self._through(quantity, *self._at(quantity, draws), reading)
        return without_variance(table, no_variance | (powers <= 2))

    def _inherits_no_variance(
        self, quantity: Quantity, points: Array, values: Array, reading: ReadingNoise | None
    ) -> Array:
        """Which quantities depend on something that has no variance."""
        result, centre = self.result, centre_of(self.result)
        heavy = np.append(np.isin(result.names, result.no_variance), False)
        if result.approximation and (result.approximation.dofs <= 2).any():
            heavy[:-1] = True
        no_variance = np.zeros(quantity.size, dtype=bool)
        if reading:
            no_variance |= reading.lacks_variance(points[:, :-1], values, heavy)
        heavy[-1] = heavy[quantity.extra.column] or np.isinf(quantity.extra.std)
        if heavy.any():
            moved = quantity(np.where(heavy, points[:: max(len(points) // 8, 1)], centre))
            no_variance |= (moved != moved[0]).any(axis=0)
        return no_variance
