"""Look for the best optimum from several starts, and sort the others into twins and rivals."""

from dataclasses import dataclass, field

import numpy as np

from ppe_framework.numerics.candidates import candidates
from ppe_framework.numerics.descent import descend, pressed
from ppe_framework.numerics.goodness import looks_poor
from ppe_framework.numerics.linear_algebra import covariance_root
from ppe_framework.numerics.objective import Local, Objective
from ppe_framework.protocols import Array

STARTS, COSTLY_STARTS = 24, 3
SCREENED = 12  # candidates looked at for each descent
NEGLIGIBLE = 20.0  # an optimum this far above the best, in log density, is of no interest
RIVAL_MASS = 1e-3  # of the best mode's: less is left out
ROUNDS = 4
HUGE = 50_000  # residuals, with which a fit that looks good has rivals only by symmetry


@dataclass
class Optima:
    """The `best` optimum, its `twins`, which predict the same, and the other local optima."""

    best: Local
    converged: bool = True
    twins: list[Local] = field(default_factory=list)
    others: list[Local] = field(default_factory=list)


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
            self.explore(self._choose_starts(starts - 1))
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
        harder, rivals, calm = 0, 0, 0
        for _ in range(3 * ROUNDS):
            improved = self.explore(
                self._choose_starts(max(4 * count, 12) if harder or rivals else count)
            )
            poor = not self.optima.converged or looks_poor(self.likelihood, self.optima.best)
            harder = harder + 1 if poor else 0
            # Where there is one rival there may be many, so go on until no more turn up.
            least = log_mass(self.objective, self.optima.best) + np.log(RIVAL_MASS)
            found = sum(log_mass(self.objective, other) > least for other in self.optima.others)
            rivals, calm = found, calm + 1 if found <= rivals else 0
            unsettled = 0 < harder < (2 if self.likelihood.size > HUGE else ROUNDS)
            if not (improved or unsettled or calm < min(rivals, 2)):
                break

    def explore(self, points: Array, rough: bool = True) -> bool:
        """Descend from `points`, and file what they reach. Says whether the best has changed."""
        best = self.optima.best

        def abandon(local: Local, hope: Array) -> Array:
            gap = local.values - best.values - NEGLIGIBLE
            if self.objective.counts.size:  # the log of the squares falls faster than it promises
                gap = np.minimum(gap, self.likelihood.size)
            arrived = (_distance(best, local.points) < 1) & (local.values > best.values)
            return (hope < gap) | (arrived & self.optima.converged)

        found, converged = descend(
            self.objective, points, tolerance=1e-4, iterations=60, damping=1e-2, rough=rough,
            abandon=abandon,
        )  # fmt: skip
        lowest = min(found.values.min(), best.values)
        # On exact data the log of the squares is ruled by rounding, and twins differ widely in it.
        worthwhile = converged & (
            found.values < lowest + NEGLIGIBLE + 5 * self.objective.counts.sum()
        )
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
        return bool(
            moved
            and (
                bend
                < np.minimum(
                    1e-7 * np.linalg.norm(change, axis=1), 1e-3 * np.linalg.norm(residuals) + 1e-9
                )
            ).all()
        )

    def _file(self, new: Local, converged: bool) -> bool:
        optima, best = self.optima, self.optima.best
        if _same(new, best):
            if new.values < best.values - 1e-3:
                optima.best, optima.converged = new, converged
            return False
        if self._are_twins(new, best):
            if not any(_same(new, twin) for twin in optima.twins):
                if not self._from_start and self._remoteness(new) < self._remoteness(best):
                    optima.best, new = new, best
                optima.twins.append(new)
            return False
        if new.values < best.values - 1e-3:
            others = [*optima.others, best] if optima.converged else optima.others
            others = [other for other in others if _may_rival(other, new)]
            self.optima, self._from_start = Optima(new, converged, [], others), False
            return True
        if _may_rival(new, best):
            for i, other in enumerate(optima.others):
                if _same(new, other) or self._are_twins(new, other):
                    optima.others[i] = min(
                        other, new, key=lambda o: self._remoteness(o, best.points)
                    )
                    return False
            optima.others.append(new)
        return False

    def _are_twins(self, first: Local, second: Local) -> bool:
        """Whether they predict the same, and differ only in parameters with flat priors."""
        if abs(first.values - second.values) > 0.1 and not self.objective.counts.size:
            return False
        residuals = self.likelihood.residuals(np.array([first.points, second.points]))
        gap = residuals[0] - residuals[1]
        levels = np.minimum(first.levels, second.levels)
        same = np.linalg.norm(gap * self.likelihood.weights(levels)) < 0.05
        if not same and np.linalg.norm(gap) > 1e-13 * np.linalg.norm(self.objective.magnitudes):
            return False
        if self.objective.prior is None:
            return True
        spread = np.linalg.norm(covariance_root(second.root), axis=1)
        return bool(self.parameters.flat[np.abs(first.points - second.points) > 0.2 * spread].all())

    def _remoteness(self, optimum: Local, origin: Array | None = None) -> float:
        origin = self.parameters.start if origin is None else origin
        unit = np.where(origin == 0, 1, np.abs(origin))
        flipped = optimum.points * origin < 0
        return float((np.log1p(np.abs(optimum.points - origin) / unit) + flipped).sum())

    def _choose_starts(self, count: int) -> Array:
        """The most promising of many candidates, and some at random, since a valley is narrow."""
        best = self.optima.best
        size = len(best.points)
        mirrored = best.points * np.vstack([1 - 2 * np.eye(size), -np.ones(size)])
        pool = self.objective.clip(
            np.vstack([mirrored, candidates(self.objective, best, count * SCREENED, self._rng)])
        )
        pool = pool[np.sort(np.unique(pool, axis=0, return_index=True)[1])]
        values = self.objective.values(pool)
        inside = (_distance(best, pool) < 3) & (values >= best.values) & self.optima.converged
        usable = np.flatnonzero(np.isfinite(values) & ~inside)
        if not len(usable):
            return pool[:1]
        # A start that is lower than the best's own bowl predicts lies in some other bowl.
        bowl = self.objective.bowl(best, pool[usable])
        promise = values[usable] - best.values - 0.5 * np.minimum(bowl, 2 * NEGLIGIBLE)
        ranked = usable[np.argsort(promise)]
        top = (count + 1) // 2
        rest = self._rng.permutation(ranked[top:])[: count - top]
        return pool[np.concatenate([ranked[:top], rest])]


def log_mass(objective: Objective, optimum: Local) -> float:
    """Laplace's estimate of the mass about an optimum, up to a constant."""
    # Against a bound the density falls exponentially, at the rate of its gradient.
    rows = np.vstack([optimum.root, np.diag(optimum.gradient * pressed(objective, optimum))])
    return float(np.linalg.slogdet(covariance_root(rows))[1] - optimum.values)


def _distance(origin: Local, points: Array) -> Array:
    """How far `points` are from an optimum, in its standard deviations."""
    return np.linalg.norm((points - origin.points) @ origin.root.T, axis=-1)


def _may_rival(found: Local, best: Local) -> bool:
    """Not if it is far worse, or on a plateau, where some parameter has ceased to matter."""
    width, usual = (np.linalg.norm(covariance_root(one.root), axis=1) for one in (found, best))
    on_plateau = (width > 30 * (usual + np.abs(found.points - best.points))).any()
    return bool(found.values < best.values + NEGLIGIBLE and not on_plateau)


def _same(first: Local, second: Local) -> bool:
    close = max(_distance(first, second.points), _distance(second, first.points)) < 0.5
    return bool(close or np.allclose(first.points, second.points, rtol=1e-7, atol=0))
