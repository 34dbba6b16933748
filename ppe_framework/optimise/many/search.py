"""Take every set to its best optimum, at little more than the cost of one local fit for each.

A fit that looks doubtful starts again from a library of curves. One that stays poor gets the full
search of a single fit, the worst first, for as long as those searches find anything.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.quadratics import put, taken
from ppe_framework.base.types import Array
from ppe_framework.numerics.stepping import State
from ppe_framework.optimise.many.background import Background
from ppe_framework.optimise.many.clipping import ties_in
from ppe_framework.optimise.many.descents import Descents, Found
from ppe_framework.optimise.many.library import Library, Match, variations
from ppe_framework.optimise.many.verdicts import Verdicts

DOUBTFUL, POOR = 3e-3, 1e-5  # the chance that a right fit looks so
CLOSE = 0.005  # a fit that leaves less of the signal has no better rival
KNOWN_CURVES = 100
LEAST_PATIENCE = 2
FAIR_TRIAL, LONG_TRIAL = 2, 15  # steps before a fit is given up: with no signal, and a faint one
PROMISING = 0.5  # of the gain that a signal needs


@dataclass(frozen=True)
class Help:
    """What a search of many sets takes from that of one.

    Attributes:
        seeds: `(s, n)`, points that suit some sets.
        natural: gives values that a parameter might have.
        search: gives the best optimum of one set, or None.
        patience: how many of those in a row may find nothing new.
    """

    seeds: Array
    natural: Callable[[], Array]
    search: Callable[[int], Array | None]
    patience: int


class SetSearch:
    """`found` holds each set's best fit so far.

    Attributes:
        is_faint: which sets are not worth a fit of their own: they look like noise, or a search
            has found no signal in them or in those like them.
        ties: the sets with many values at their greatest or least.
    """

    def __init__(self, background: Background, descents: Descents, help: Help) -> None:
        self.background, self.descents, self.help = background, descents, help
        self.curves, self.verdicts = background.curves, Verdicts(background)
        self.every, self._seeds = np.arange(len(background.costs)), help.seeds
        self.is_faint = np.zeros(len(self.every), dtype=bool)
        self._may_be_flat = not background.is_own
        self._rng = np.random.default_rng(0)

    def run(self, starts: Array | None, is_local: bool) -> Found:
        """From `starts`, `(n, k)`, or else from the library. If it `is_local`, that is all."""
        every, verdicts = self.every, self.verdicts
        if starts is None:
            self.found = self._from(self._library(self._seeds).match(every), every)
        else:
            self.found = self.descents.run(starts, every, None if is_local else self._is_hopeless)
        sets = np.flatnonzero(self._is_doubtful(every) & ~self.background.linear.all())
        if len(sets) and not is_local:
            match = self._library(self._known(sets)).match(sets)
            costs = np.fmin(match.costs, self.found.here.cost[sets])
            verdicts.expect_blanks(costs, sets)
            some = np.flatnonzero(verdicts.has_signal(costs, sets, PROMISING) | self._may_be_flat)
            self._keep(self._from(taken(match, some), sets[some]), sets[some])
        self.ties = ties_in(self.curves, self.found.points)
        weak = np.flatnonzero(~verdicts.is_ample(self.found.here.cost, every))
        self.is_faint[weak] = verdicts.are_white(weak)
        sets = np.setdiff1d(sets[~self.is_faint[sets]], self.ties.clipped, True)
        if self.help.patience and not is_local:
            is_thorough = self.help.patience > LEAST_PATIENCE
            self._search(sets := sets[self._is_doubtful(sets, DOUBTFUL if is_thorough else POOR)])
            self.is_faint[sets] = ~self.has_signal(sets)
        return self.found

    def has_signal(self, sets: Array) -> Array:
        """A model without a background may rightly be flat, so any fit that settles will do."""
        is_settled = self.found.converged[sets] & self._may_be_flat
        return is_settled | self.verdicts.has_signal(self.found.here.cost[sets], sets)

    def _is_hopeless(self, steps: int, sets: Array, state: State) -> Array:
        if steps < FAIR_TRIAL or self._may_be_flat:
            return np.zeros(len(sets), dtype=bool)
        near, far = (np.maximum(state.here.cost - n * state.promise, 0) for n in (2, 20))
        is_worthwhile = self.verdicts.has_signal if steps < LONG_TRIAL else self.verdicts.is_ample
        return ~(self.verdicts.has_signal(near, sets, PROMISING) & is_worthwhile(far, sets))

    def _is_doubtful(self, sets: Array, chance: float = DOUBTFUL) -> Array:
        verdicts, here = self.verdicts, taken(self.found.here, sets)
        left = verdicts.unexplained(here.cost, sets)
        is_off = verdicts.is_patterned(here, sets, chance)
        is_off |= verdicts.is_too_large(here.cost, sets, chance, verdicts.size)
        if chance >= DOUBTFUL:  # a pattern can't show in few values, nor under much noise
            is_off |= left > np.minimum(self.curves.counts[sets] / 200, 0.3)
        return (is_off & (left > CLOSE)) | ~self.found.converged[sets] | ~self.has_signal(sets)

    def _search(self, sets: Array) -> None:
        """What it finds for one set is tried on the others, ever more rarely."""
        left = self.verdicts.unexplained(self.found.here.cost[sets], sets)
        queue, idle, finds = sets[np.argsort(-left)].tolist()[::-1], 0, 0
        while queue and idle < self.help.patience:
            one = np.array([queue.pop()])
            point = self.help.search(int(one[0]))
            is_better = point is not None and self._keep(
                self.descents.run(point[:, None], one), one
            )
            is_find = is_better and self.has_signal(one)[0]
            idle, finds = (0, finds + 1) if is_find else (idle + 1, finds)
            if is_find:
                self._seeds = np.vstack([self.found.points[:, one].T, self._seeds[:KNOWN_CURVES]])
            if is_find and queue and finds.bit_count() == 1:
                rest = np.sort(queue)
                self._keep(self._from(self._library(self._known(rest)).match(rest), rest), rest)
                solved = set(rest[~self._is_doubtful(rest, POOR)].tolist())
                queue = [
                    index
                    for index in queue
                    if index not in solved or self.help.patience > len(queue)
                ]

    def _from(self, match: Match, sets: Array) -> Found:
        found = self.descents.run(match.points, sets, self._is_hopeless)
        if len(lost := np.flatnonzero(np.isinf(found.here.cost))):  # as with a negative mean count
            put(
                found, lost, self.descents.run(match.others[:, lost], sets[lost], self._is_hopeless)
            )
        return found

    def _keep(self, new: Found, sets: Array) -> bool:
        """Take the fits that are better. Says whether any is."""
        old = self.found.here.cost[sets]
        margin = (
            1e-3 * self.curves.variances(new.here.cost, sets, 0) + self.descents.goal.rounding[sets]
        )
        is_finished = new.converged & ~self.found.converged[sets]
        better = np.flatnonzero(new.here.cost < np.where(is_finished, old + margin, old - margin))
        put(self.found, sets[better], taken(new, better))
        return bool(len(better))

    def _known(self, doubtful: Array) -> Array:
        """The seeds, and some solutions of the other sets."""
        others = np.delete(self.every, doubtful)
        others = others[evenly_spaced(len(others), min(len(others), KNOWN_CURVES))]
        return np.vstack([self._seeds, self.found.points[:, others].T])

    def _library(self, known: Array) -> Library:
        limits = self.descents.limits
        if self.curves.stack.graph:  # other models may be slow, and more so at far values
            known = variations(
                known, self.help.natural(), self.background.linear, limits, self._rng
            )
        return Library(self.background, known, limits)
