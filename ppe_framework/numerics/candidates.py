"""Places from which the search for the optimum might start."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.numerics.linear_algebra import covariance_root
from ppe_framework.numerics.objective import Local, Objective
from ppe_framework.problem.statement import Problem
from ppe_framework.protocols import Array


def candidates(objective: Objective, best: Local, count: int, rng: np.random.Generator) -> Array:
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
    spread = np.linalg.norm(covariance_root(best.root), axis=1)
    spread = np.minimum(spread, 10 * np.abs(best.points) + 10 * np.abs(parameters.start))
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
