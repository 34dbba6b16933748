"""Look for the best optimum from several starts, and sort the others into twins and rivals."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.optimise.candidates import combinations, promising_starts, sweep_minima
from ppe_framework.optimise.descent import descend
from ppe_framework.optimise.goodness import looks_poor
from ppe_framework.optimise.objective import Local, Objective
from ppe_framework.optimise.optima import (
    MAX_MODES,
    NEGLIGIBLE,
    RIVAL_MASS,
    Optima,
    are_twins,
    distance,
    log_mass,
    may_rival,
    same,
)

STARTS, COSTLY_STARTS = 24, 3
ROUNDS = 4
HUGE = 50_000  # residuals, with which a fit that looks good has rivals only by symmetry


class Search:
    """The search is the same for every seed, so that an optimum never depends on one."""

    def __init__(self, objective: Objective, first: Local, converged: bool) -> None:
        self.objective, self.likelihood = objective, objective.likelihood
        self.parameters = self.likelihood.parameters
        self.optima = Optima(first, converged)
        self._rng = np.random.default_rng(0)
        self._from_start = True  # whether the best is the one reached from the user's start

    def run(self, starts: int | None) -> Optima:
        """Try `starts` starts in all; or with None, as many as the evidence calls for."""
        if starts is None:
            self._run_rounds()
        elif starts > 1:
            self.explore(promising_starts(self.objective, self.optima, starts - 1, self._rng))
        if doubtful := self.optima.others:  # rough derivatives can stall short of an optimum
            self.likelihood.calibrate(self.optima.best.points)
            self.optima.others = []
            self.explore(np.array([other.points for other in doubtful]), rough=False)
        return self.optima

    def _run_rounds(self) -> None:
        if self._has_one_optimum():
            return
        costly = self.likelihood.is_costly
        count = COSTLY_STARTS if costly else max(8, min(STARTS, 400 // len(self.parameters.names)))
        count = 1 if self.likelihood.size > HUGE else count
        harder, calm, improved = 0, 0, True
        rivals: list[Local] = []
        for _ in range(3 * ROUNDS):
            wanted = max(4 * count, 12) if harder or rivals else count
            points = [promising_starts(self.objective, self.optima, wanted, self._rng)]
            if not costly and (improved or harder == 1):
                points.append(sweep_minima(self.objective, self.optima.best, thorough=harder > 0))
            points.append(combinations(self.objective, self.optima, rivals))
            improved = self.explore(np.vstack(points))
            poor = not self.optima.converged or looks_poor(self.likelihood, self.optima.best)
            harder = harder + 1 if poor else 0
            # Where there is one rival there may be many, so go on until no more turn up.
            least = log_mass(self.objective, self.optima.best) + np.log(RIVAL_MASS)
            found = [one for one in self.optima.others if log_mass(self.objective, one) > least]
            rivals, calm = found, calm + 1 if len(found) <= len(rivals) else 0
            unsettled = 0 < harder < (2 if self.likelihood.size > HUGE else ROUNDS)
            promising = improved or unsettled or calm < min(len(rivals), 2)
            if len(rivals) > 2 * MAX_MODES or not promising:
                break

    def explore(self, points: Array, rough: bool = True) -> bool:
        """Descend from `points`, and file what they reach. Says whether the best has changed."""
        best = self.optima.best

        def abandon(local: Local, hope: Array) -> Array:
            gap = local.values - best.values - NEGLIGIBLE
            if self.objective.counts.size:  # the log of the squares falls faster than it promises
                gap = np.minimum(gap, self.likelihood.size)
            arrived = (distance(best, local.points) < 1) & (local.values > best.values)
            return (hope < gap) | (arrived & self.optima.converged)

        found, converged = descend(
            self.objective, points, tolerance=1e-4, iterations=60, damping=1e-2, rough=rough,
            abandon=abandon,
        )  # fmt: skip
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

    def _has_one_optimum(self) -> bool:
        """Whether this is linear least squares, judged at points far off in every parameter."""
        if self.objective.prior or not self.objective.squares or len(self.objective.counts) > 1:
            return False
        best = self.optima.best.points
        factors = np.array([[-1], [1], [1]]) * 10 ** self._rng.uniform(-0.7, 0.7, (3, len(best)))
        points = self.objective.clip(np.where(best == 0, 1, best) * factors)
        residuals, jacobian = self.likelihood.linearise(best[None])
        change = (points - best) @ jacobian[0]
        bend = np.linalg.norm(self.likelihood.residuals(points) - residuals - change, axis=1)
        moved = (points != best).any(axis=0).all() and jacobian[0].any(axis=1).all()
        allowed = np.minimum(
            1e-7 * np.linalg.norm(change, axis=1), 1e-3 * np.linalg.norm(residuals) + 1e-9
        )
        return bool(moved and (bend < allowed).all())

    def _file(self, new: Local, converged: bool) -> bool:
        optima, best = self.optima, self.optima.best
        if same(new, best):
            if new.values < best.values - 1e-3:
                optima.best, optima.converged = new, converged
            return False
        if are_twins(self.objective, new, best):
            if not any(same(new, twin) for twin in optima.twins):
                if not self._from_start and self._remoteness(new) < self._remoteness(best):
                    optima.best, new = new, best
                optima.twins.append(new)
            return False
        if new.values < best.values - 1e-3:
            others = [*optima.others, best] if optima.converged else optima.others
            others = [other for other in others if may_rival(other, new)]
            self.optima, self._from_start = Optima(new, converged, [], others), False
            return True
        if may_rival(new, best):
            for i, other in enumerate(optima.others):
                level = abs(new.values - other.values) < 0.1
                if same(new, other) or (level and are_twins(self.objective, new, other)):
                    nearer = min(other, new, key=lambda one: self._remoteness(one, best.points))
                    optima.others[i] = nearer
                    return False
            optima.others.append(new)
        return False

    def _remoteness(self, optimum: Local, origin: Array | None = None) -> float:
        origin = self.parameters.start if origin is None else origin
        unit = np.where(origin == 0, 1, np.abs(origin))
        flipped = optimum.points * origin < 0
        return float((np.log1p(np.abs(optimum.points - origin) / unit) + flipped).sum())
