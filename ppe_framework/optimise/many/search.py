"""Take every set to its best optimum, at little more than the cost of one local fit for each.

A fit that looks doubtful starts again from a library of curves. One that stays poor gets the full
search of a single fit, the worst first, for as long as those searches find anything. Full searches
of the weakest sets then show how far up the ranking an optimum has rivals.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.quadratics import put, taken
from ppe_framework.base.types import Array
from ppe_framework.numerics.stepping import State
from ppe_framework.optimise.many.background import Background
from ppe_framework.optimise.many.clipping import ties_in
from ppe_framework.optimise.many.descents import Descents, Found
from ppe_framework.optimise.many.library import Library, Match, variations
from ppe_framework.optimise.many.verdicts import Verdicts
from ppe_framework.optimise.optima import Optima

DOUBTFUL, POOR = 2.7, 4.2  # standard errors of misfit, for the library and for a full search
CLOSE = 0.005  # a fit that leaves less of the signal has no better rival
FAINT = 100  # the gain in chi-squared on the background, below which noise can make a rival
RIVAL = 10  # in chi-squared, or about 1% of the mass. More leaves more faint sets to single fits
RIVAL_STARTS = 3  # for the faintest sets. Each finds more rivals, and costs a descent
KNOWN_CURVES = 100  # solutions that the library starts from. More cover more shapes, more slowly
FAIR_TRIAL = 2  # steps before a fit with no signal is given up. More make blank sets costly
PROMISING = 0.5  # of the gain that a signal needs. Less spends steps on noise; more loses signals
CROWD = 2000  # sets, of which the weakest is so far out that it alone will do at first
CLEAN = 2, 5  # full searches in a row that must find no rival: at first, and once one has


@dataclass(frozen=True)
class Help:
    """What a search of many sets takes from that of one.

    Attributes:
        seeds: `(s, n)`, points that suit some sets.
        natural: gives values that a parameter might have.
        search: gives the optima of one set, or None.
        patience: how many of those in a row may find nothing better.
    """

    seeds: Array
    natural: Callable[[], Array]
    search: Callable[[int], Optima | None]
    patience: int


class SetSearch:
    """`found` holds each set's best fit so far.

    Attributes:
        is_faint: which sets are not worth a fit of their own: they look like noise, or a search
            has found no signal in them or in those like them.
        is_blank: which others are not: beside the rest, they only drift a little.
        ties: the sets with many values at their greatest or least.
    """

    def __init__(self, background: Background, descents: Descents, help: Help) -> None:
        self.background, self.descents, self.help = background, descents, help
        self.curves, self.verdicts = background.curves, Verdicts(background)
        self.every, self._seeds = np.arange(len(background.costs)), help.seeds
        self.is_faint = np.zeros(len(self.every), dtype=bool)
        self._runner_up = np.full(len(self.every), np.inf)  # the cost of another optimum
        self._may_be_flat = not background.is_own
        self._rng = np.random.default_rng(0)

    def run(self, starts: Array | None, is_local: bool) -> Found:
        """From `starts`, `(n, k)`, or else from the library. If it `is_local`, that is all."""
        every, verdicts = self.every, self.verdicts
        if starts is None:
            self.found = self._from(self._library(self._seeds).match(every), every)
        else:
            self.found = self.descents.run(starts, every, None if is_local else self._is_hopeless)
        sets = every[:0] if is_local or self.background.linear.all() else every
        if len(sets := sets[self._is_doubtful(sets, DOUBTFUL) | (self._gains(sets) < FAINT)]):
            library = self._library(self._known(sets))
            match = library.match(sets)
            costs = np.fmin(match.costs, self.found.here.cost[sets])
            verdicts.expect_blanks(costs, sets)
            some = np.flatnonzero(verdicts.has_signal(costs, sets, PROMISING) | self._may_be_flat)
            self._keep(self._from(taken(match, some), sets[some]), sets[some])
            some = sets[self.has_signal(sets)]
            for skipped in range(1, RIVAL_STARTS + 1):
                starts = library.match(some, skipped).points
                self._keep(self.descents.run(starts, some, self._is_no_rival), some)
                some = some[self._gains(some) < FAINT / 3]
        self.ties = ties_in(self.curves, self.found.points)
        weak = np.flatnonzero(~verdicts.is_ample(self.found.here.cost, every))
        self.is_faint[weak] = verdicts.are_white(weak)
        self.is_blank = verdicts.are_blank()
        sets = np.setdiff1d(sets[~(self.is_faint | self.is_blank)[sets]], self.ties.clipped, True)
        if self.help.patience:
            self._search(sets := sets[self._is_doubtful(sets, POOR)])
            self.is_faint[sets] = ~self.has_signal(sets)
        return self.found

    def has_signal(self, sets: Array) -> Array:
        """A model without a background may rightly be flat, so any fit that settles will do."""
        is_settled = self.found.converged[sets] & self._may_be_flat
        return is_settled | self.verdicts.has_signal(self.found.here.cost[sets], sets)

    def unrivalled(
        self, sets: Array, strengths: Array, search: Callable[[int], Optima | None]
    ) -> tuple[Array, Optima | None]:
        """Which of `sets` have one optimum, and the optima of one of them, from `search`.

        How near a model comes to its own curve again depends on the model and on x, and whether
        that makes a rival on the signal's strength. So the sets are searched at doubling ranks,
        from the weakest up, and those below the last rival are left out. `strengths` are those of
        their weakest components. The rivals that noise makes of a faint signal come from the
        library.
        """
        gains, costs = self._gains(sets), self.found.here.cost[sets]
        gaps = (self._runner_up[sets] - costs) / self.curves.variances(costs, sets, 0)
        is_single = gaps > RIVAL
        strengths = np.fmin(gains, strengths) * self.curves.evenness(sets) ** 2
        order = np.flatnonzero(gains >= min(FAINT, np.quantile(gains, 0.9, method="lower")))
        order, rank, clean, pilot = order[strengths[order].argsort()], 0, 0, None
        needed = 1 if len(sets) > CROWD else CLEAN[0]
        while rank < len(order) and clean < needed:
            index, rank = order[rank], 2 * rank + 1
            optima = search(int(sets[index]))
            optima = None if self._improves(optima, sets[[index]]) else optima
            rises = [one.values - optima.best.values for one in optima.others] if optima else [0]
            if min(rises, default=np.inf) > gains[index] / 4:
                clean, pilot = clean + 1, optima
            elif needed < CLEAN[1]:  # it may be this set's alone
                is_single[order[:rank]], clean, needed = False, 0, CLEAN[1]
            else:
                is_single &= strengths >= (strengths[order[rank]] if rank < len(order) else np.inf)
                clean = 0
        return is_single, pilot

    def margin(self, costs: Array, sets: Array) -> Array:
        """By how much the `costs` of one optimum may differ."""
        return 1e-3 * self.curves.variances(costs, sets, 0) + self.descents.goal.rounding[sets]

    def _gains(self, sets: Array) -> Array:
        costs = self.found.here.cost[sets]
        variances = self.curves.variances(costs, sets, self.verdicts.size)
        return np.nan_to_num((self.background.costs[sets] - costs) / variances)

    def _is_hopeless(self, steps: int, sets: Array, state: State) -> Array:
        if steps < FAIR_TRIAL or self._may_be_flat:
            return np.zeros(len(sets), dtype=bool)
        near, far = (np.maximum(state.here.cost - n * state.promise, 0) for n in (2, 20))
        has_signal = self.verdicts.has_signal
        return ~(has_signal(near, sets, PROMISING) & has_signal(far, sets))

    def _is_no_rival(self, steps: int, sets: Array, state: State) -> Array:
        best = self.found.here.cost[sets]
        ceiling = best + RIVAL * self.curves.variances(best, sets, 0)
        return (steps >= FAIR_TRIAL) & (state.here.cost - 20 * state.promise > ceiling)

    def _is_doubtful(self, sets: Array, errors: float) -> Array:
        verdicts = self.verdicts
        left = verdicts.residue(taken(self.found.here, sets), sets)
        is_off = left.looks_poor(not self.curves.has_level or errors == POOR, errors)
        is_off |= verdicts.is_too_large(left.squares, sets, ndtr(-errors), verdicts.size)
        is_off &= left.squares > CLOSE * left.signal
        return is_off | ~self.found.converged[sets] | ~self.has_signal(sets)

    def _search(self, sets: Array) -> None:
        """What it finds for one set is tried on the others, ever more rarely."""
        left = self.found.here.cost[sets] / self.background.costs[sets]
        queue, idle, finds = sets[np.argsort(-left)].tolist()[::-1], 0, 0
        while queue and idle < self.help.patience:
            one = np.array([queue.pop()])
            if not (self._improves(self.help.search(int(one[0])), one) and self.has_signal(one)[0]):
                idle += 1 if self.found.converged[one[0]] else 3  # which takes as long
                continue
            idle, finds = 0, finds + 1
            self._seeds = np.vstack([self.found.points[:, one].T, self._seeds[:KNOWN_CURVES]])
            if queue and finds.bit_count() == 1:
                rest = np.sort(queue)
                self._keep(self._from(self._library(self._known(rest)).match(rest), rest), rest)
                poor = set(rest[self._is_doubtful(rest, POOR)].tolist())
                queue = [index for index in queue if index in poor]

    def _improves(self, optima: Optima | None, one: Array) -> bool:
        """Whether a full search has a better fit for `one` set, which is then kept."""
        if optima is None:
            return False
        return self._keep(
            self.descents.run(optima.best.points[: self.verdicts.size, None], one), one
        )

    def _from(self, match: Match, sets: Array) -> Found:
        found = self.descents.run(match.points, sets, self._is_hopeless)
        if len(lost := np.flatnonzero(np.isinf(found.here.cost))):  # as with a negative mean count
            again = self.descents.run(match.others[:, lost], sets[lost], self._is_hopeless)
            put(found, lost, again)
        return found

    def _keep(self, new: Found, sets: Array) -> bool:
        """Take the fits that are better, and note the others. Says whether any is."""
        costs, old, had = new.here.cost, self.found.here.cost[sets], self.found.converged[sets]
        margin = self.margin(costs, sets)
        is_other = np.where(costs > old, new.converged, had) & (abs(costs - old) > margin)
        others = np.where(is_other, np.maximum(costs, old), np.inf)
        self._runner_up[sets] = np.minimum(self._runner_up[sets], others)
        better = np.flatnonzero(costs < np.where(new.converged & ~had, old + margin, old - margin))
        put(self.found, sets[better], taken(new, better))
        return bool(len(better))

    def _known(self, doubtful: Array) -> Array:
        """The seeds, and some solutions of the other sets."""
        others = np.delete(self.every, doubtful)
        others = others[evenly_spaced(len(others), min(len(others), KNOWN_CURVES))]
        return np.vstack([self._seeds, self.found.points[:, others].T])

    def _library(self, known: Array) -> Library:
        limits, linear = self.descents.limits, self.background.linear
        if self.curves.stack.graph:  # other models may be slow, and more so at far values
            known = variations(known, self.help.natural(), linear, limits, self._rng)
        return Library(self.background, known, limits)
