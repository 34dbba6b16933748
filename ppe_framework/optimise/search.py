"""Look for the best optimum from several starts, and sort the others into twins and rivals."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.linear_algebra import lengths, undetermined
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import Steps, descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.candidates import combinations, promising_starts, sweep_minima
from ppe_framework.optimise.goodness import Impression, impression, unexplained
from ppe_framework.optimise.labels import are_aliases, plainest, roughness
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import (
    MAX_MODES,
    NEGLIGIBLE,
    RIVAL_MASS,
    Optima,
    are_twins,
    distance,
    log_mass,
    may_rival,
    on_one_ridge,
    same,
)
from ppe_framework.optimise.projection import Projection
from ppe_framework.problem.guesses import guess, moved
from ppe_framework.problem.order import in_order

STARTS, FEWEST_STARTS = 24, 3
SEARCH_COST = 150_000  # of one Jacobian at each start, as an `Evaluator` counts it
ROUNDS, RESUMPTIONS = 4, 3
PROJECTED_STEPS = 15
MOST_PRECISION = 1e8  # that a poor fit is believed to have


class Search:
    """The search is the same for every seed, so that an optimum never depends on one."""

    def __init__(self, objective: Objective, first: Local, converged: bool) -> None:
        self.objective, self.likelihood = objective, objective.likelihood
        self.parameters = self.likelihood.parameters
        self.optima = Optima(first, converged)
        self._from_start = self.parameters.has_start  # whether the best came from it
        self._is_vouched_for = False  # by the data that these are a share of
        self._most_precision = max(MOST_PRECISION, 3 * float(_precision(first)))

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.objective, self.optima.best.points)

    @property
    def usual_count(self) -> int:
        """How many starts a round is worth."""
        count = int(SEARCH_COST / self.likelihood.cost / len(self.parameters.names))
        return min(max(count, FEWEST_STARTS), self.likelihood.affordable(FEWEST_STARTS, STARTS))

    def run(self, starts: int | None) -> Optima:
        """Try `starts` starts in all; or with None, as many as the evidence calls for."""
        if starts is None:
            self._run_rounds()
        elif starts > 1:
            self.explore(self.starts(starts - 1, thorough=True))
        if doubtful := self.optima.others:  # rough derivatives can stall short of an optimum
            self.likelihood.calibrate(self.optima.best.points)
            self.optima.others = []
            self.explore(np.array([other.points for other in doubtful]), rough=False)
        if starts != 1:
            self._relabel()
        self._put_in_order()
        return self.optima

    def _run_rounds(self) -> None:
        likelihood, objective = self.likelihood, self.objective
        if objective.is_plain and self.projection.linear.all():
            return  # linear least squares has one optimum
        if likelihood.stand_in and self._scout(likelihood.stand_in):
            return
        count = self.usual_count
        self.explore(self._guesses())
        verdict = self.impression()
        harder, calm, improved = int(verdict is Impression.POOR), 0, True
        rivals: list[Local] = []
        for _ in range(3 * ROUNDS):
            is_close = verdict is Impression.CLEAR or (
                self._from_start
                and self._is_sound()
                and unexplained(likelihood, self.optima.best) < 0.005
            )
            wanted = max(count // 4, 2) if is_close else count
            wanted = max(min(2 + harder, 4) * count, 12) if harder > 1 or rivals else wanted
            thorough = bool(harder or rivals) or (
                verdict is Impression.FAIR and not self._from_start
            )
            points = [self.starts(wanted, thorough)]
            if verdict is Impression.CLEAR and not (rivals or objective.prior) and len(points[0]):
                # Only much the same curve could rival this one, and its images come close at once.
                gaps = objective.values(points[0]) - self.optima.best.values
                points = [points[0][gaps < NEGLIGIBLE + 1.5 * likelihood.size]]
            if likelihood.is_batched and (improved or harder == 1):
                points.append(sweep_minima(objective, self.optima.best, thorough=harder > 0))
            if objective.prior and improved:
                points.append(objective.prior.at_spikes(self.optima.best.points))
            if rivals:
                points.append(combinations(objective, self.optima, rivals))
            improved = self.explore(np.vstack(points))
            verdict = self.impression() if improved or harder else verdict
            harder = (1 if improved else harder + 1) if verdict is Impression.POOR else 0
            # Where there is one rival there may be many, so go on until no more turn up.
            found = self._rivals()
            rivals, calm = found, calm + 1 if len(found) <= len(rivals) else 0
            unsettled = 0 < harder <= self._patience()
            if len(rivals) > 2 * MAX_MODES or not (
                improved or unsettled or calm < min(len(rivals), 2)
            ):
                break

    def _guesses(self) -> Array:
        """The models' own, `(0 or 1, n)`, unless the search began there and found a good fit."""
        parameters, best = self.parameters, self.optima.best.points
        every = self.likelihood.problem.datasets
        datasets = [one for one in every if hasattr(one.model, "guess")]
        dear = [one for one in every if hasattr(one.model, "rough_start")]
        if dear and parameters.given.any() and self.impression() is Impression.POOR:
            datasets += dear
        point, nothing = best, np.zeros(len(best), dtype=bool)
        if datasets and (
            parameters.given[: parameters.model_size].any() or self.impression() is Impression.POOR
        ):
            for dataset in reversed(datasets):
                with suppress(InputError):
                    point = moved(parameters, point, guess(dataset, parameters, nothing))
        return self.objective.clip(point[None])[: int(point is not best)]

    def _patience(self) -> int:
        """How many rounds a poor fit is worth. Most often it is the model or the noise that is."""
        if self._from_start and self._is_sound():
            return 1 if unexplained(self.likelihood, self.optima.best) < 0.1 else 2
        return self.likelihood.affordable(2, ROUNDS)

    def starts(self, count: int, thorough: bool) -> Array:
        projection = self.projection
        points = promising_starts(projection, self.optima, count, self._rng, thorough)
        if thorough and len(points) and projection.linear.any() and self.likelihood.is_batched:
            points = approach(projection, points)
        return points

    def _scout(self, thinned: Likelihood) -> bool:
        """Search a share of large data, and try its finds on all. Says whether that will do."""
        objective = Objective(
            thinned, posterior=bool(self.objective.prior), squares=self.objective.squares
        )
        found, converged = descend(objective, self.optima.best.points[None], tolerance=1e-4)
        scout = Search(objective, found[0], bool(converged[0]))
        # A weak signal is plain in all the data, though their share leaves it in doubt.
        verdict = self.impression()
        scout._is_vouched_for = verdict is not Impression.POOR
        optima = scout.run(None)
        others = [one.points for one in (optima.best, *optima.others, *optima.twins[:2])]
        if points := [point for point in others if distance(found[0], point) > 0.5]:
            self.explore(np.array(points))
            verdict = self.impression()
        is_linear = self.projection.all_linear[: self.parameters.model_size].all()
        # Only a place or a width can turn on a feature that the share has missed.
        return verdict is not Impression.POOR or bool(
            is_linear and thinned.size < self.likelihood.size
        )

    def impression(self) -> Impression:
        best = self.optima.best
        verdict = impression(self.likelihood, best) if self._is_sound() else Impression.POOR
        if verdict is Impression.CLEAR and not self._from_start and self._has_cancelling_parts():
            verdict = Impression.POOR
        return Impression.FAIR if self._is_vouched_for and verdict is Impression.POOR else verdict

    def _is_sound(self) -> bool:
        """Whether the best is a minimum at all, and not a place on a plateau."""
        errors = self.likelihood.derivative_errors
        return self.optima.converged and not undetermined(self.optima.best.root, errors).any()

    def _has_cancelling_parts(self) -> bool:
        """Whether two components are each larger than the signal, and uncertain by as much. A peak
        less a narrower one mimics two that overlap so well that the residuals don't show it.
        """
        best = self.optima.best
        sizes = (np.minimum(abs(best.points), best.std) * lengths(best.root, 0)) ** 2
        is_large = sizes * unexplained(self.likelihood, best) > self.likelihood.size
        return bool(is_large[self.projection.linear].sum() > 1)

    def _rivals(self) -> list[Local]:
        if not self.optima.others:
            return []
        least = log_mass(self.objective, self.optima.best) + np.log(RIVAL_MASS)
        return [one for one in self.optima.others if log_mass(self.objective, one) > least]

    def explore(self, points: Array, rough: bool = True) -> bool:
        """Descend from `points`, and file what they reach. Says whether the best has changed."""
        best = self.optima.best
        if not len(points):
            return False

        def abandon(local: Local, hope: Array) -> Array:
            arrived = (distance(best, local.points) < 1) & (local.values > best.values)
            lost = is_hopeless(self.objective, best.values, local, hope)
            return lost | (arrived & self.optima.converged)

        found, converged = descend(
            self.objective, points, tolerance=1e-4, iterations=60, damping=1e-2, rough=rough,
            abandon=abandon,
        )  # fmt: skip
        self._resume(found, converged & (abs(found.values - best.values) < NEGLIGIBLE))
        found.values[self.objective.collapsed(found).any(axis=1)] = np.inf
        # Far enough out, as with a phase of 1e16, rounding scrambles a model, and it fits by luck.
        is_scrambled = _precision(found) > self._most_precision
        is_luck = found.values > best.values - NEGLIGIBLE - 2 * len(best.points)
        found.values[is_scrambled & is_luck] = np.inf
        lowest = min(found.values.min(), best.values)
        # On exact data the log of the squares is ruled by rounding, and twins differ widely in it.
        ceiling = lowest + NEGLIGIBLE + 5 * self.objective.counts.sum()
        worthwhile = converged & (found.values < ceiling)
        worthwhile |= (found.values == lowest) & np.isfinite(lowest)
        order = np.flatnonzero(worthwhile)[np.argsort(found.values[worthwhile])]
        improved = False
        for i in order:
            improved |= self._file(found[i], bool(converged[i]))
        return improved

    def _resume(self, found: Local, ended: Array) -> None:
        """Damping stalls a descent along a direction as ill-conditioned as a slope far from x = 0,
        and each would pass for a rival. Those that `ended` with much to gain go on undamped.
        """
        rows = np.flatnonzero(ended)
        for _ in range(RESUMPTIONS if self.likelihood.is_batched else 0):
            if len(rows) and len(rows := rows[Steps(self.objective, found[rows]).gain > 0.01]):
                found[rows] = descend(
                    self.objective, found.points[rows], tolerance=1e-4, iterations=30
                )[0]

    def _file(self, new: Local, converged: bool) -> bool:
        optima, best = self.optima, self.optima.best
        if same(new, best):
            if new.values < best.values - 1e-3:
                optima.best, optima.converged = new, converged
            return False
        if are_twins(self.objective, new, best):
            if any(same(new, known) for known in (*optima.twins, *optima.aliases)):
                return False
            if on_one_ridge(self.objective, best, new.points):
                return False
            if not are_aliases(self.likelihood, new, best):
                optima.twins.append(new)
            elif self._from_start or roughness(self.likelihood, new) > roughness(
                self.likelihood, best
            ):
                optima.aliases.append(new)
            else:
                self.optima = Optima(new, converged, [], optima.others, [*optima.aliases, best])
            return False
        if new.values < best.values - 1e-3:
            others = [*optima.others, best] if optima.converged else optima.others
            others = [other for other in others if may_rival(other, new)]
            self.optima, self._from_start = Optima(new, converged, [], others), False
            return True
        if may_rival(new, best):
            std = new.std
            for i, other in enumerate(optima.others):
                # Two rivals are one only under a relabelling that the whole prior allows.
                differing = np.abs(new.points - other.points) > 0.2 * std
                may_fold = optima.twins or self.parameters.flat[differing].all()
                level = abs(new.values - other.values) < 0.1 and may_fold
                if same(new, other) or (level and are_twins(self.objective, new, other)):
                    nearer = min(other, new, key=lambda one: _remoteness(one.points, best.points))
                    optima.others[i] = nearer
                    return False
            optima.others.append(new)
        return False

    def _relabel(self) -> None:
        """Move to the plainest twin, unless the best has the start's own signs and order."""
        optima, best, start = self.optima, self.optima.best, self.parameters.start
        is_as_started: Any = self._from_start and self.parameters.informed.all()
        if is_as_started:
            shapes = ~self.projection.linear
            is_as_started = (best.points * start >= 0).all() and np.array_equal(
                best.points[shapes].argsort(), start[shapes].argsort()
            )
        if is_as_started or not optima.converged:
            return
        if (point := plainest(self.projection, best)) is not best.points:
            found, converged = descend(self.objective, point[None], tolerance=1e-6)
            if converged[0] and not same(found[0], best):
                twins = [twin for twin in optima.twins if not same(twin, found[0])]
                optima.best, optima.twins = found[0], [*twins, best]

    def _put_in_order(self) -> None:
        optima, best = self.optima, self.optima.best
        if (point := in_order(self.likelihood.problem, best.points)) is not best.points:
            optima.best = self.objective.local(point[None])[0]
            optima.twins = [twin for twin in (*optima.twins, best) if not same(twin, optima.best)]


def is_hopeless(objective: Objective, least: Array, local: Local, hope: Array) -> Array:
    """Which descents, with `hope` left to fall, can't come near the value `least`."""
    gap = local.values - least - NEGLIGIBLE
    if objective.counts.size:  # the log of the squares falls faster than it promises
        gap = np.minimum(gap, objective.likelihood.size)
    return hope < gap


def _precision(local: Local) -> Array:
    """The size of the parameters, in their standard deviations given the others."""
    return lengths(local.points * lengths(local.root, -2))


def _remoteness(point: Array, origin: Array) -> float:
    unit = np.where(origin == 0, 1, np.abs(origin))
    return float((np.log1p(np.abs(point - origin) / unit) + (point * origin < 0)).sum())


def approach(projection: Projection, points: Array) -> Array:
    """A few steps with the linear parameters solved for, which straightens valleys."""
    options: dict[str, Any] = {"tolerance": 0.01, "iterations": PROJECTED_STEPS, "damping": 0.1}
    return descend(projection, points, rough=True, **options)[0].points


def guessed_start(objective: Objective, rough: Array) -> Array:
    """For a user who gave none. From a wild start a solver would spend its whole budget."""
    near = approach(Projection(objective, rough), rough[None])
    found, converged = descend(objective, near, tolerance=1e-4, iterations=PROJECTED_STEPS)
    if not np.isfinite(found.values[0]) or (
        _precision(found[0]) > MOST_PRECISION and unexplained(objective.likelihood, found[0]) > 0.01
    ):
        found, converged = descend(objective, rough[None], iterations=0)
    search = Search(objective, found[0], bool(converged[0]))
    for _ in range(2):
        if search.impression() is Impression.POOR:
            search.explore(search.starts(search.usual_count, thorough=True))
    return search.optima.best.points
