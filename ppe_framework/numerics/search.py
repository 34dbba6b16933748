"""Look for the best optimum from several starts, and sort the others into twins and rivals."""

from dataclasses import dataclass, field

import numpy as np

from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.goodness import looks_poor
from ppe_framework.numerics.linear_algebra import covariance_root
from ppe_framework.numerics.objective import Local, Objective
from ppe_framework.protocols import Array

STARTS, COSTLY_STARTS = 24, 3
SCREENED = 12  # candidates looked at for each descent
NEGLIGIBLE = 20.0  # an optimum this far above the best, in log density, is of no interest
ROUNDS = 4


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
        if starts is not None:
            if starts > 1:
                self.explore(self._choose_starts(starts - 1))
            return self.optima
        if self._has_one_optimum():
            return self.optima
        costly = self.likelihood.is_costly
        count = COSTLY_STARTS if costly else max(8, min(STARTS, 400 // len(self.parameters.names)))
        harder = 0
        for _ in range(2 * ROUNDS):
            improved = self.explore(self._choose_starts(count * (4 if harder else 1)))
            poor = not self.optima.converged or looks_poor(self.likelihood, self.optima.best)
            harder = harder + 1 if poor else 0
            if not improved and not 0 < harder < (2 if self.likelihood.size > 1e5 else ROUNDS):
                break
        return self.optima

    def explore(self, points: Array) -> bool:
        """Descend from `points`, and file what they reach. Says whether the best has changed."""
        best = self.optima.best

        def abandon(local: Local, gain: Array) -> Array:
            gap = np.minimum(local.values - best.values - NEGLIGIBLE, self.likelihood.size)
            arrived = (_distance(best, local.points) < 1) & (local.values > best.values)
            return (gain < 0.01 * gap) | (arrived & self.optima.converged)

        found, converged = descend(
            self.objective, points, tolerance=1e-4, iterations=60, damping=1e-2, rough=True,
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
            others = (
                [*optima.others, best]
                if optima.converged and not _on_plateau(best, new)
                else optima.others
            )
            self.optima, self._from_start = Optima(new, converged, [], others), False
            return True
        if new.values < best.values + NEGLIGIBLE and not _on_plateau(new, best):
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
        pool = self.objective.clip(np.vstack([mirrored, self._candidates(count * SCREENED)]))
        pool = pool[np.sort(np.unique(pool, axis=0, return_index=True)[1])]
        values = self.objective.values(pool)
        inside = _distance(best, pool) < 3 if self.optima.converged else False
        usable = np.flatnonzero(np.isfinite(values) & ~np.asarray(inside))
        if not len(usable):
            return pool[:1]
        # A start that is lower than the best's own bowl predicts lies in some other bowl.
        bowl = 0.5 * _distance(best, pool[usable]) ** 2
        if total := self.objective.counts.sum():
            bowl = total / 2 * np.log1p(2 * bowl / total)
        promise = values[usable] - best.values - 0.5 * np.minimum(bowl, 2 * NEGLIGIBLE)
        ranked = usable[np.argsort(promise)]
        top = (count + 1) // 2
        rest = self._rng.permutation(ranked[top:])[: count - top]
        return pool[np.concatenate([ranked[:top], rest])]

    def _candidates(self, count: int) -> Array:
        """Copies of the best or the start, with one, a few or all parameters drawn afresh."""
        rng, best, parameters = self._rng, self.optima.best, self.parameters
        lower, upper = self.objective.lower, self.objective.upper
        shape = (count, len(lower))
        base = np.where(rng.random((count, 1)) < 0.6, best.points, parameters.start)
        # Far values can take a slow model, such as a stiff ODE, for ever.
        decades = rng.choice(
            [0.1, 0.3, 0.8] if self.likelihood.is_costly else [0.1, 0.3, 0.8, 2], shape
        )
        fresh = np.where(base == 0, 1, base) * 10 ** (decades * rng.standard_normal(shape))
        fresh *= np.where(rng.random(shape) < 0.15, -1, 1)
        spread = np.linalg.norm(covariance_root(best.root), axis=1)
        spread = np.minimum(spread, 10 * np.abs(best.points) + 10 * np.abs(parameters.start))
        nearby = best.points + 8 * spread * rng.standard_normal(shape)
        fresh = np.where(rng.random(shape) < 0.15, nearby, fresh)
        strata = (rng.permuted(np.indices(shape)[0], axis=0) + rng.random(shape)) / count
        across = np.where(np.isfinite(upper - lower), lower + strata * (upper - lower), np.nan)
        for term in parameters.priors:
            across[:, parameters.indices(term.names)] = term.sample(count, rng)
        outside = (fresh < lower) | (fresh > upper)
        fresh = np.where(np.isfinite(across) & (outside | (rng.random(shape) < 0.7)), across, fresh)
        fresh = np.where(fresh < lower, 2 * lower - fresh, fresh)
        fresh = np.where(fresh > upper, 2 * upper - fresh, fresh)
        changed = rng.random(shape) < rng.choice([0, 0.3, 1], (count, 1))
        changed[np.arange(count), rng.integers(shape[1], size=count)] = True
        return np.where(changed, fresh, base)


def _distance(origin: Local, points: Array) -> Array:
    """How far `points` are from an optimum, in its standard deviations."""
    return np.linalg.norm((points - origin.points) @ origin.root.T, axis=-1)


def _on_plateau(found: Local, best: Local) -> bool:
    """Whether a descent stopped only because some parameter has ceased to matter."""
    width, usual = (np.linalg.norm(covariance_root(one.root), axis=1) for one in (found, best))
    return bool((width > 30 * (usual + np.abs(found.points - best.points))).any())


def _same(first: Local, second: Local) -> bool:
    close = max(_distance(first, second.points), _distance(second, first.points)) < 0.5
    return bool(close or np.allclose(first.points, second.points, rtol=1e-7, atol=0))
