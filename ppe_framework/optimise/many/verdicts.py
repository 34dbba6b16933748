"""What the cost and the residuals of each set say: whether it has a signal, and fits."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri, fdtri, ndtri

from ppe_framework.base.batches import chunks
from ppe_framework.base.quadratics import QuadraticCost, dot, taken
from ppe_framework.base.types import Array
from ppe_framework.numerics.impression import Residue
from ppe_framework.optimise.many.background import Background

FALSE_CLAIMS = 0.03  # of noise taken for a signal, as in a single fit. Fewer lose faint signals
VALUES_PER_PLACE = 4  # noise offers a peak about one independent place for so many values
TOLERATED_BLANKS = 10  # beyond which the test tightens, and loses more faint signals
ALIKE = 10  # in variance: a set that is so much larger than the blanks is not judged with them
PLAIN_GAIN = 100  # over the cost left: a signal, where too few values are spare for a test
SLIGHT = 0.02  # of the larger sets' variation. More spares slow fits, and loses weak slow signals
MEAN_DEVIANCE = 1.17  # the most that a count adds on average, which it does for a mean near 1


class Verdicts:
    """What a fit must gain on the background depends on how many sets have no signal."""

    def __init__(self, background: Background) -> None:
        self.background, self.curves = background, background.curves
        self.size, self.counts = len(background.linear), self.curves.counts
        self._distinct, self._kinds = np.unique(self.counts, return_inverse=True)
        self._needed = self._ample = self._threshold(FALSE_CLAIMS)
        self._least_chance = FALSE_CLAIMS

    def expect_blanks(self, costs: Array, sets: Array) -> None:
        """From about the least `costs` of the doubtful `sets`. The more of them show no signal, the
        likelier a faint one of their size is noise, unless faint ones are too many for that.
        """
        is_blank, usual = ~self.has_signal(costs, sets), self._needed
        if not (blanks := int(is_blank.sum())):
            return
        strict = self._threshold(FALSE_CLAIMS / (1 + blanks / TOLERATED_BLANKS))
        faint = int((~self._gains(costs, sets, strict[sets])).sum()) - blanks
        rarity = 1 + blanks / (TOLERATED_BLANKS + 2 * max(faint - FALSE_CLAIMS * blanks, 0))
        sizes = self.background.costs / self.counts
        is_alike = sizes < ALIKE * np.median(sizes[sets[is_blank]])
        self._least_chance = FALSE_CLAIMS / rarity**2
        self._needed = np.where(is_alike, self._threshold(FALSE_CLAIMS / rarity), usual)
        self._ample = np.where(is_alike, self._threshold(self._least_chance), usual)

    def has_signal(self, costs: Array, sets: Array, share: float = 1.0) -> Array:
        """Whether `costs` are below the background's by that `share` of what noise could gain."""
        return self._gains(costs, sets, share * self._needed[sets])

    def is_ample(self, costs: Array, sets: Array) -> Array:
        """Whether the signal is so sure that the set is worth a slow fit of its own."""
        return self._gains(costs, sets, self._ample[sets])

    def _gains(self, costs: Array, sets: Array, needed: Array) -> Array:
        gains = self.background.costs[sets] - costs
        return (gains > (needed * costs if self.curves.has_level else needed)) | (needed < 0)

    def _threshold(self, chance: float) -> Array:
        if not (shapes := int((~self.background.linear).sum())):
            return np.full(len(self.counts), -1.0)  # a slope of zero is as good an answer as any
        places = np.maximum(self._distinct / VALUES_PER_PLACE, 1) if shapes > 1 else 1
        gain = self._gain(chance / places, max(self.size - self.background.size, 1), self.size)
        is_short = self.curves.has_level & (self.counts <= self.size + 1)
        return np.where(is_short, np.minimum(gain, PLAIN_GAIN), gain)

    def residue(self, here: QuadraticCost, sets: Array) -> Residue:
        signal = self.background.costs[sets]
        return Residue(here.cost, here.pattern, signal, self.counts[sets], self.size)

    def is_too_large(self, costs: Array, sets: Array, chance: float, fitted: int) -> Array:
        """For the stated noise."""
        if self.curves.has_level:
            return np.zeros(len(costs), dtype=bool)
        most = self._by_count(lambda counts: chdtri(np.maximum(counts - fitted, 1), chance))
        return costs > most[sets] * (MEAN_DEVIANCE if self.curves.noise.discrete else 1)

    def are_blank(self) -> Array:
        """Which sets are slight beside the others, and show nothing but drift or rounding."""
        sizes, is_blank = self.background.costs / self.counts, np.zeros(len(self.counts), bool)
        if (
            not (self.curves.has_level and self.background.is_own)
            or sizes.min() > SLIGHT**2 * sizes.max()
        ):
            return is_blank
        sets = np.flatnonzero(sizes < SLIGHT**2 * np.quantile(sizes, 0.9))
        steps = np.count_nonzero(np.diff(np.sort(self.curves.data[0][0].T[sets])), axis=1)
        is_blank[sets] = (steps < np.minimum(3, self.counts[sets] / 4)) | self.are_white(
            sets, drifts=True
        )
        return is_blank

    def are_white(self, sets: Array, drifts: bool = False) -> Array:
        """Whether the background, with a straight line if it `drifts`, leaves only noise, for any
        model: no trend, spike or wave.
        """
        chance, fitted = self._least_chance / 4, self.background.size
        spike = self._gain(chance / self._distinct, 1, fitted + 1)
        wave = self._gain(2 * chance / self._distinct, 2, fitted + 2)
        white = np.empty(len(sets), dtype=bool)
        for some in chunks(len(sets), self.curves.size, 100_000):
            own, costs = sets[some], self.background.costs[sets[some]]
            residuals = self.background.residuals(taken(self.curves.data, own))
            if drifts:
                line = np.where(residuals == 0, np.nan, np.arange(len(residuals))[:, None])
                line = np.nan_to_num(line - np.nanmean(line, axis=0))
                residuals = residuals - line * dot(line, residuals) / dot(line, line)
            total = dot(residuals, residuals)
            here = QuadraticCost(total, None, None, dot(residuals[1:], residuals[:-1]))
            stands_out = self.residue(here, own).is_patterned(-ndtri(chance))
            stands_out |= self.is_too_large(costs, own, chance, fitted)
            spectrum = np.fft.rfft((residuals / np.sqrt(total)).T.astype(np.float32, order="C"))
            spectrum[:, 0] /= np.sqrt(2)  # a constant has no phase
            tallest = 2 * abs(spectrum[:, : (self.curves.size + 1) // 2]).max(axis=1) ** 2
            largest = np.maximum(residuals.max(axis=0), -residuals.min(axis=0)) ** 2 / total
            for share, needed in ((largest, spike), (tallest / self.counts[own], wave)):
                stands_out |= share * costs > needed[own] * (
                    costs * (1 - share) if self.curves.has_level else 1
                )
            white[some] = ~stands_out
        return white

    def _gain(self, chance: Array | float, held: int, fitted: int) -> Array:
        """What `held` more parameters gain on noise; with a level, as a share of the cost left."""
        if not self.curves.has_level:
            return self._by_count(lambda counts: chdtri(held, chance + 0 * counts))
        dofs = np.maximum(self._distinct - fitted, 1)
        return (held * fdtri(held, dofs, 1 - chance) / dofs)[self._kinds]

    def _by_count(self, function: Callable[[Array], Array]) -> Array:
        return function(self._distinct)[self._kinds]
