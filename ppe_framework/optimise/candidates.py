"""Places from which the search for the optimum might start."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.optimise.objective import Local, Objective
from ppe_framework.optimise.optima import NEGLIGIBLE, Optima, distance
from ppe_framework.problem.statement import Problem

SCREENED = 12  # candidates looked at for each descent
SWEPT_VALUES = 1_000_000  # model values that the sweeps may cost, and 30 times that if thorough
MOST_COMBINED = 200


def promising_starts(
    objective: Objective, optima: Optima, count: int, rng: np.random.Generator
) -> Array:
    """The most promising of many candidates, and some at random, since a valley is narrow."""
    best = optima.best
    size = len(best.points)
    mirrored = best.points * np.vstack([1 - 2 * np.eye(size), -np.ones(size)])
    fresh = _candidates(objective, best, count * SCREENED, rng)
    pool = objective.clip(np.vstack([mirrored, fresh]))
    pool = pool[np.sort(np.unique(pool, axis=0, return_index=True)[1])]
    values = objective.values(pool)
    inside = (distance(best, pool) < 3) & (values >= best.values) & optima.converged
    usable = np.flatnonzero(np.isfinite(values) & ~inside)
    if not len(usable):
        return pool[:1]
    # A start that is lower than the best's own bowl predicts lies in some other bowl.
    bowl = np.minimum(objective.bowl(best, pool[usable]), 2 * NEGLIGIBLE)
    ranked = usable[np.argsort(values[usable] - 0.5 * bowl)]
    top = (count + 1) // 2
    return pool[np.concatenate([ranked[:top], rng.permutation(ranked[top:])[: count - top]])]


def sweep_minima(objective: Objective, best: Local, *, thorough: bool) -> Array:
    """The deepest dips as each parameter with a known range crosses it, the others staying put."""
    parameters = objective.likelihood.parameters
    low, high = objective.lower.copy(), objective.upper.copy()
    for term in parameters.priors:
        at = parameters.indices(term.names)
        low[at] = np.maximum(low[at], term.centre - 5 * term.width)
        high[at] = np.minimum(high[at], term.centre + 5 * term.width)
    ranged = np.flatnonzero(np.isfinite(high - low) & (low < high))
    budget = SWEPT_VALUES * (30 if thorough else 1)
    most = budget / max(objective.likelihood.size, 100) / max(len(ranged), 1)
    dips, depths = [np.empty((0, len(low)))], [np.empty(0)]
    for j in ranged:
        widths = (high[j] - low[j]) * np.linalg.norm(best.root[:, j])
        points = np.tile(best.points, (int(min(most, 30 + widths / 2)) + 3, 1))
        points[:, j] = np.linspace(low[j], high[j], len(points))
        values = np.concatenate([[np.inf], objective.values(points), [np.inf]])
        lowest = (values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:])
        lowest &= np.abs(points[:, j] - best.points[j]) > points[1, j] - points[0, j]
        dips.append(points[lowest])
        depths.append(values[1:-1][lowest])
    return np.vstack(dips)[np.argsort(np.concatenate(depths))[:12]]


def combinations(objective: Objective, optima: Optima, rivals: list[Local]) -> Array:
    """Two rivals' moves from the best at once: independent choices multiply, and periods add."""
    best = optima.best.points
    moves = np.reshape([rival.points - best for rival in rivals], (-1, len(best)))
    pairs = np.vstack([(moves[:, None] + moves[:30]).reshape(-1, len(best)), -moves])
    points = objective.clip(best + pairs)
    values = objective.values(points)
    points = points[np.argsort(values)[: (values < optima.best.values + NEGLIGIBLE).sum()]]
    for known in (optima.best, *optima.others):
        points = points[distance(known, points) > 1]
    cells = np.round((points - best) @ optima.best.root.T / 2)
    return points[np.sort(np.unique(cells, axis=0, return_index=True)[1])][:MOST_COMBINED]


def _candidates(objective: Objective, best: Local, count: int, rng: np.random.Generator) -> Array:
    """Copies of the best point or the start, with one, a few or all parameters drawn afresh."""
    likelihood, parameters = objective.likelihood, objective.likelihood.parameters
    lower, upper = objective.lower, objective.upper
    shape = (count, len(lower))
    base = np.where(rng.random((count, 1)) < 0.6, best.points, parameters.start)

    def sometimes(chance: Any, these: Array, others: Array) -> Array:
        return np.where((rng.random(shape) < chance) & np.isfinite(these), these, others)

    # Far values can take a slow model, such as a stiff ODE, for ever.
    decades = rng.choice([0.1, 0.3, 0.8] if likelihood.is_costly else [0.1, 0.3, 0.8, 2], shape)
    fresh = np.where(base == 0, 1, base) * 10 ** (decades * rng.standard_normal(shape))
    spread = np.minimum(best.std, 10 * np.abs(best.points) + 10 * np.abs(parameters.start))
    fresh = sometimes(0.15, best.points + 8 * spread * rng.standard_normal(shape), fresh)
    chance = np.where(parameters.given, 0 if likelihood.is_costly else 0.1, 0.5)
    fresh = sometimes(chance, _natural_values(likelihood.problem, shape, rng), fresh)
    fresh = sometimes(0.12, -fresh, fresh)

    strata = (rng.permuted(np.indices(shape)[0], axis=0) + rng.random(shape)) / count
    across = lower + strata * (upper - lower)
    for term in parameters.priors:
        across[:, parameters.indices(term.names)] = term.sample(count, rng)
    fresh = sometimes(np.where((fresh < lower) | (fresh > upper), 1, 0.7), across, fresh)
    fresh = np.where(fresh < lower, 2 * lower - fresh, fresh)
    fresh = np.where(fresh > upper, 2 * upper - fresh, fresh)

    changed = rng.random(shape) < rng.choice([0, 0.3, 1], (count, 1))
    changed[np.arange(count), rng.integers(shape[1], size=count)] = True
    return np.where(changed, fresh, base)


def _natural_values(problem: Problem, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Values in the data's units, such as a position, a width, a rate, a height or a slope."""
    dataset = problem.datasets[rng.integers(len(problem.datasets))]
    x = dataset.x
    if isinstance(x, Mapping | tuple) and len(x):
        x = list(x.values() if isinstance(x, Mapping) else x)[rng.integers(len(x))]
    usable = isinstance(x, np.ndarray) and x.dtype == float and x.size
    first, second = rng.choice(x.ravel(), (2, *shape)) if usable else np.ones((2, *shape))
    height = rng.choice(dataset.observations.values, shape)
    width = np.abs(first - second) * 10 ** rng.uniform(-1.5, 0, shape)
    kinds = [first, width, 1 / width, height, height / width]
    return np.choose(rng.choice(len(kinds), shape, p=[0.2, 0.2, 0.2, 0.3, 0.1]), kinds)
