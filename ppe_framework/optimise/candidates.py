"""Places from which the search for the optimum might start."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise import labels
from ppe_framework.optimise.natural_values import natural_values
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import NEGLIGIBLE, Optima, distance
from ppe_framework.optimise.projection import Projection

SCREENED = 12  # candidates looked at for each descent
GENERATIONS = 3  # of candidates bred from the best of those before, in a thorough search
SWEPT_VALUES = 200_000  # model values that the sweeps may cost, and 150 times that if thorough
MOST_COMBINED = 200


def promising_starts(
    projection: Projection, optima: Optima, count: int, rng: np.random.Generator, thorough: bool
) -> Array:
    """The most promising of many candidates, and some at random, since a valley is narrow."""
    objective, best = projection.objective, optima.best
    likelihood = objective.likelihood
    natural = natural_values(likelihood, best.points, rng, thorough)
    bases = np.array([best.points, best.points, likelihood.parameters.start])
    size = count * (SCREENED if likelihood.is_batched else SCREENED // 2)
    fresh = _varied(projection, bases, best, natural, size, rng)
    fresh = fresh if thorough else labels.safe_signs(projection, best.points, fresh)
    images = labels.images(projection, best.points)
    images = images if len(images) <= size else rng.permutation(images)[:size]
    pool, values = projection.project(np.vstack([images, fresh]))
    for _ in range(GENERATIONS if thorough and likelihood.is_batched else 0):
        bases = pool[np.argsort(values)[: max(count // 2, 3)]]
        more, their_values = projection.project(
            _varied(projection, bases, best, natural, size, rng)
        )
        pool, values = np.vstack([pool, more]), np.append(values, their_values)
    inside = (distance(best, pool) < 3) & (values >= best.values - 1e-3) & optima.converged
    usable = np.flatnonzero(np.isfinite(values) & ~inside)
    if not len(usable):
        return pool[:0]
    # A start that is lower than the best's own bowl predicts lies in some other bowl.
    bowl = np.minimum(objective.bowl(best, pool[usable]), 2 * NEGLIGIBLE)
    ranked = usable[np.argsort(values[usable] - 0.5 * bowl)]
    # Candidates that differ only in what does not matter have one value, but so do images.
    is_new = np.diff(values[ranked].round(6), prepend=np.inf) != 0
    ranked = ranked[is_new | (ranked < len(images))]
    top = (count + 1) // 2
    rest = ranked[top : max(len(ranked) // 2, count)]
    return pool[np.concatenate([ranked[:top], rng.permutation(rest)[: count - top]])]


def sweep_minima(objective: Objective, best: Local, *, thorough: bool) -> Array:
    """The deepest dips as each parameter with a known range crosses it, the others staying put."""
    parameters = objective.likelihood.parameters
    low, high = np.where(
        np.isinf([parameters.lower, parameters.upper]),
        [[-np.inf], [np.inf]],
        [objective.lower, objective.upper],
    )
    for term in parameters.priors:
        at = parameters.indices(term.names)
        low[at] = np.maximum(low[at], term.centre - 5 * term.width)
        high[at] = np.minimum(high[at], term.centre + 5 * term.width)
    ranged = np.flatnonzero(np.isfinite(high - low) & (low < high))
    budget = SWEPT_VALUES * (150 if thorough else 1)
    most = budget / max(objective.likelihood.cost, 100) / max(len(ranged), 1)
    dips, depths = [np.empty((0, len(low)))], [np.empty(0)]
    for j in ranged:
        widths = (high[j] - low[j]) * np.linalg.norm(best.root[:, j])
        points = np.tile(best.points, (int(min(most, 30 + widths / 2)) + 3, 1))
        points[:, j] = np.linspace(low[j], high[j], 2 * len(points) + 1)[1::2]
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
    both = np.vstack([(moves[:, None] + moves[:30]).reshape(-1, len(best)), -moves])
    points = objective.towards(best, best + both)
    values = objective.values(points)
    points = points[np.argsort(values)[: (values < optima.best.values + NEGLIGIBLE).sum()]]
    for known in (optima.best, *optima.others):
        points = points[distance(known, points) > 1]
    cells = np.round((points - best) @ optima.best.root.T / 2)
    return points[np.sort(np.unique(cells, axis=0, return_index=True)[1])][:MOST_COMBINED]


def _varied(
    projection: Projection,
    bases: Array,
    best: Local,
    natural: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Copies of `bases`, with one, a few neighbouring or all nonlinear parameters drawn afresh."""
    objective = projection.objective
    parameters, lower, upper = objective.likelihood.parameters, objective.lower, objective.upper
    shape = (count, len(lower))
    base, chance, normal = (
        bases[np.arange(count) % len(bases)],
        rng.random((7, *shape)),
        rng.standard_normal(shape),
    )

    # Far values can take a slow model, such as a stiff ODE, for ever.
    is_bold = objective.likelihood.is_batched
    decades = np.array([0.1, 0.3, 0.8, 2])[(chance[0] * (3 + is_bold)).astype(int)]
    fresh = np.where(base == 0, 1, base) * 10 ** (decades * normal)
    spread = np.minimum(best.std, 10 * np.abs(best.points) + 10 * np.abs(parameters.start))
    fresh = np.where(chance[1] < 0.15, best.points + 8 * spread * normal, fresh)
    from_data = chance[2] < np.where(parameters.given, 0.5 * is_bold, 0.75)
    fresh = np.where(from_data, natural[(chance[3] * len(natural)).astype(int)], fresh)
    fresh = np.where(chance[4] < 0.15, -fresh, fresh)

    if np.isfinite([lower, upper]).any() or parameters.priors:
        across = parameters.lower + chance[0] * (parameters.upper - parameters.lower)
        for term in parameters.priors:
            across[:, parameters.indices(term.names)] = term.sample(count, rng)
        outside = (fresh < lower) | (fresh > upper)
        fresh = np.where((outside | (chance[5] < 0.6)) & np.isfinite(across), across, fresh)
        fresh = np.where(fresh < lower, 2 * lower - fresh, fresh)
        fresh = np.where(fresh > upper, 2 * upper - fresh, fresh)

    places = np.cumsum(~projection.linear) - 1
    size = max(places[-1] + 1, 1)
    runs = np.array([1, 1, 2, 2, 3, size])[(6 * chance[6, :, :1]).astype(int)]
    first = (rng.random((count, 1)) * np.maximum(size - runs + 1, 1)).astype(int)
    changed = (places >= first) & (places < first + runs) & ~projection.linear
    return np.where(changed & (fresh > lower) & (fresh < upper), fresh, base)
