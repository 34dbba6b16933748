"""Proposers: each offers starts for a round of the search, `(k, n)`, given its progress."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.likelihood.predictions import ModelValues
from ppe_framework.numerics.impression import Impression
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.symmetries import exchanges
from ppe_framework.optimise.natural_values import natural_values
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import NEGLIGIBLE, Optima, distance
from ppe_framework.optimise.projection import VariableProjection
from ppe_framework.optimise.twins import safe_limits
from ppe_framework.problem.guesses import guess, moved

# More of each finds rarer optima, and costs every fit time in proportion.
STARTS = 3, 24  # in a round: of an expensive model, and of a cheap one
SEARCH_COST = 150_000  # of one Jacobian at each start, as an `Evaluator` counts it
SCREENED = 12  # candidates looked at for each descent
SWEPT_VALUES = 200_000  # model values that the sweeps may cost, and 150 times that for a poor fit
SLOW_SWEEP = 29  # calls of a slow model for each parameter
MOST_COMBINED = 200  # starts from pairs of rivals
NOTABLE = 0.1  # a fall in the objective. A smaller one is a step along a plateau, and no find
FAR_FACTORS = 1e-3, 0.03  # that take one rate past another


class Progress(NamedTuple):
    """The `optima` so far, how the best looks, and its `rivals` at the end of the last round.

    The counts are of the rounds since a better optimum was found, and since a new rival was.
    """

    optima: Optima
    impression: Impression
    rivals: tuple[Local, ...] = ()
    since_find: int = 0
    since_rival: int = 0

    def after(self, optima: Optima, at_least: Impression) -> "Progress":
        is_find = bool(optima.best.values < self.optima.best.values - NOTABLE)
        rivals = tuple(optima.rivals)
        is_open = optima.finds > self.optima.finds or self.impression is Impression.POOR
        return Progress(
            optima,
            max(optima.impression, at_least) if is_open else self.impression,
            rivals,
            0 if is_find else self.since_find + 1,
            0 if len(rivals) > len(self.rivals) else self.since_rival + 1,
        )


def over_decades(lower: Array, upper: Array) -> Array:
    """Which ranges are searched in logarithms."""
    return (lower > 0) & (upper > 100 * lower)


def usual_count(likelihood: Likelihood) -> int:
    """How many starts a round is worth."""
    count = int(SEARCH_COST / likelihood.cost / len(likelihood.parameters.names))
    return min(max(count, STARTS[0]), likelihood.affordable(*STARTS))


def guesses(optima: Optima) -> Array:
    """The models' own, `(0 or 1, n)`, unless the search began there and found a good fit."""
    parameters, best = optima.objective.likelihood.parameters, optima.best.points
    every = optima.objective.likelihood.problem.datasets
    datasets = [one for one in every if hasattr(one.model, "guess")]
    expensive = [one for one in every if hasattr(one.model, "rough_start")]
    if expensive and parameters.given.any() and optima.impression is Impression.POOR:
        datasets += expensive
    point, nothing = best, np.zeros(len(best), dtype=bool)
    is_new = parameters.given[: parameters.model_size].any()
    if datasets and (is_new or optima.impression is Impression.POOR):
        for dataset in reversed(datasets):
            with suppress(InputError):  # a model may decline to guess
                point = moved(parameters, point, guess(dataset, parameters, nothing))
    return optima.objective.clip(point[None])[: int(point is not best)]


def variations(progress: Progress, rng: np.random.Generator) -> Array:
    """Random ones: few for a clear fit, and ever more while it stays poor or has rivals."""
    optima, verdict = progress.optima, progress.impression
    objective, is_poor = optima.objective, verdict is Impression.POOR
    count = usual_count(objective.likelihood)
    if progress.rivals or (is_poor and progress.since_find):
        count = max(min(2 + is_poor * (1 + progress.since_find), 4) * count, 12)
    elif verdict is Impression.CLEAR:
        count = max(count // 4, 2)
    is_unguided = verdict is Impression.FAIR and not optima.is_from_start
    points = varied(optima, count, rng, is_poor or is_unguided or bool(progress.rivals))
    is_lone = optima.is_from_start and not (objective.prior or progress.rivals)
    if verdict is Impression.CLEAR and is_lone and len(points):
        # Only much the same curve could rival this one, and its images come close at once. With
        # no start, a false fit of overlapping peaks can look as clear, so all are tried.
        gaps = objective.values(points) - optima.best.values
        points = points[gaps < NEGLIGIBLE + 1.5 * objective.likelihood.size]
    return points


def second_solutions(progress: Progress, rng: np.random.Generator) -> Array:
    """Where no start chooses between them: the aliases of each frequency, and two rates in series
    that have traded places. A swap then keeps the curve's shape, unless a rate is written as a
    ratio, so in a small model each parameter is also moved far by itself.
    """
    projection, point = progress.optima.projection, progress.optima.best.points
    likelihood, parameters = (
        projection.objective.likelihood,
        projection.objective.likelihood.parameters,
    )
    if progress.since_find or parameters.given[: parameters.model_size].all():
        return np.empty((0, len(point)))
    swaps = images(projection, point)
    if len(swaps := swaps[(swaps * point >= 0).all(axis=1)]):
        curves = ModelValues(likelihood).values(np.vstack([point, swaps]))
        curves -= curves.mean(axis=1, keepdims=True)
        swaps = swaps[
            np.abs(curves[1:] @ curves[0]) > (1 - 1e-6) * lengths(curves[1:]) * lengths(curves[0])
        ]
    starts = [projection.objective.domain.aliases(point), swaps]
    shapes = np.eye(len(point))[~projection.all_linear & ~parameters.of_noise]
    if 3 <= len(shapes) <= 4 and not parameters.has_start:
        starts += [projection.objective.towards(point, point * one**shapes) for one in FAR_FACTORS]
    return projection.project(np.vstack(starts))[0]


def other_cycles(progress: Progress, rng: np.random.Generator) -> Array:
    """A fit with one cycle too many between two runs of x can look as clear as the right one."""
    projection, point = progress.optima.projection, progress.optima.best.points
    starts = projection.objective.domain.other_cycles(point)
    return projection.project(starts)[0] if len(starts) and not progress.since_find else starts[:0]


def prior_spikes(progress: Progress, rng: np.random.Generator) -> Array:
    """The best and its rivals, with a parameter where its prior's density is infinite."""
    prior, best = progress.optima.objective.prior, progress.optima.best
    if not prior or (progress.since_find and progress.since_rival):
        return np.empty((0, len(best.points)))
    starts = np.vstack([prior.at_spikes(one.points) for one in (best, *progress.rivals)])
    return starts[:MOST_COMBINED]


def images(projection: VariableProjection, point: Array) -> Array:
    """The point with signs changed, or with the parameters of two components swapped."""
    objective = projection.objective
    maps = exchanges(objective.likelihood.parameters.names, ~projection.linear)
    found = objective.towards(point, np.array([*(one(point) for one in maps), -point]))
    return found[(found >= safe_limits(objective, point)[0]).all(axis=1)]


def varied(optima: Optima, count: int, rng: np.random.Generator, thorough: bool) -> Array:
    """The most promising of many candidates, and some at random, since a valley is narrow."""
    projection = optima.projection
    objective, best = projection.objective, optima.best
    likelihood = objective.likelihood
    natural = natural_values(likelihood, best.points, rng, thorough)
    bases = np.array([best.points, best.points, likelihood.parameters.start])
    size = count * (SCREENED if likelihood.is_batched else SCREENED // 2)
    fresh = _redrawn(projection, bases, best, natural, size, rng)
    if not thorough:
        fresh = fresh[(fresh >= safe_limits(objective, best.points)[0]).all(axis=1)]
    mirrored = images(projection, best.points)
    mirrored = mirrored if len(mirrored) <= size else rng.permutation(mirrored)[:size]
    pool, values = projection.project(np.vstack([mirrored, fresh]))
    inside = (distance(best, pool) < 3) & (values >= best.values - 1e-3) & optima.converged
    usable = np.flatnonzero(np.isfinite(values) & ~inside)
    if not len(usable):
        return pool[:0]
    # A start that is lower than the best's own bowl predicts lies in some other bowl.
    bowl = np.minimum(objective.bowl(best, pool[usable]), 2 * NEGLIGIBLE)
    ranked = usable[np.argsort(values[usable] - 0.5 * bowl)]
    # Candidates that differ only in what does not matter have one value, but so do images.
    is_new = np.diff(values[ranked].round(6), prepend=np.inf) != 0
    ranked = ranked[is_new | (ranked < len(mirrored))]
    top = (count + 1) // 2
    rest = ranked[top : max(len(ranked) // 2, count)]
    points = pool[np.concatenate([ranked[:top], rng.permutation(rest)[: count - top]])]
    is_worthwhile = thorough and projection.linear.any() and likelihood.is_batched
    return projection.approach(points) if is_worthwhile else points


def sweeps(progress: Progress, rng: np.random.Generator) -> Array:
    """The deepest dips as each parameter with a known range crosses it, the others staying put."""
    objective, best = progress.optima.objective, progress.optima.best
    parameters = objective.likelihood.parameters
    is_slow = not objective.likelihood.is_cost_known
    if progress.since_find or not (objective.likelihood.is_batched or is_slow):
        return np.empty((0, len(best.points)))
    low, high = np.where(
        np.isinf([parameters.lower, parameters.upper]),
        [[-np.inf], [np.inf]],
        [objective.lower, objective.upper],
    )
    for term in parameters.priors:
        at = parameters.indices(term.names)
        low[at] = np.maximum(low[at], term.centre - 5 * term.width)
        high[at] = np.minimum(high[at], term.centre + 5 * term.width)
        if is_slow:  # the very end of a prior's support may hang an integrator
            drawn = np.reshape(term.sample(100, rng), (100, -1))
            low[at], high[at] = np.clip([drawn.min(axis=0), drawn.max(axis=0)], low[at], high[at])
    ranged = np.flatnonzero(np.isfinite(high - low) & (low < high))
    budget = SWEPT_VALUES * (150 if progress.impression is Impression.POOR else 1)
    most = budget / max(objective.likelihood.cost, 100) / max(len(ranged), 1)
    if is_slow:
        most, ranged = SLOW_SWEEP, ranged[~progress.optima.projection.all_linear[ranged]]
    dips, depths = [np.empty((0, len(low)))], [np.empty(0)]
    for j in ranged:
        widths = (high[j] - low[j]) * np.linalg.norm(best.root[:, j])
        points = np.tile(best.points, (int(min(most, 30 + widths / 2)) + 3, 1))
        spaced = np.geomspace if over_decades(low[j], high[j]) else np.linspace
        points[:, j] = spaced(low[j], high[j], 2 * len(points) + 1)[1::2]
        values = np.concatenate([[np.inf], objective.values(points), [np.inf]])
        lowest = (values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:])
        lowest &= np.abs(points[:, j] - best.points[j]) > np.gradient(points[:, j])
        dips.append(points[lowest])
        depths.append(values[1:-1][lowest])
    return np.vstack(dips)[np.argsort(np.concatenate(depths))[: 3 if is_slow else 12]]


def combinations(progress: Progress, rng: np.random.Generator) -> Array:
    """Two rivals' moves from the best at once: independent choices multiply, and periods add."""
    optima, objective, best = (
        progress.optima,
        progress.optima.objective,
        progress.optima.best.points,
    )
    moves = np.reshape([rival.points - best for rival in progress.rivals], (-1, len(best)))
    if not len(moves):
        return moves
    both = np.vstack([(moves[:, None] + moves[:30]).reshape(-1, len(best)), -moves])
    points = objective.towards(best, best + both)
    values = objective.values(points)
    points = points[np.argsort(values)[: (values < optima.best.values + NEGLIGIBLE).sum()]]
    for known in (optima.best, *optima.others):
        points = points[distance(known, points) > 1]
    cells = np.round((points - best) @ optima.best.root.T / 2)
    return points[np.sort(np.unique(cells, axis=0, return_index=True)[1])][:MOST_COMBINED]


def plausible(
    objective: Objective, base: Array, best: Local, natural: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """For each of `base`, `(k, n)`, a value near it, from the data, or across the bounds or the
    prior; and for each row a further uniform number.
    """
    parameters, lower, upper = objective.likelihood.parameters, objective.lower, objective.upper
    count, chance, normal = len(base), rng.random((7, *base.shape)), rng.standard_normal(base.shape)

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
        by_ratios = parameters.lower * (parameters.upper / parameters.lower) ** chance[0]
        across = np.where(over_decades(parameters.lower, parameters.upper), by_ratios, across)
        for term in parameters.priors:
            across[:, parameters.indices(term.names)] = term.sample(count, rng)
        outside = (fresh < lower) | (fresh > upper)
        fresh = np.where((outside | (chance[5] < 0.6)) & np.isfinite(across), across, fresh)
        fresh = np.where(fresh < lower, 2 * lower - fresh, fresh)
        fresh = np.where(fresh > upper, 2 * upper - fresh, fresh)
    return np.where((fresh > lower) & (fresh < upper), fresh, base), chance[6, :, :1]


def _redrawn(
    projection: VariableProjection,
    bases: Array,
    best: Local,
    natural: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Copies of `bases`, with one, a few neighbouring or all nonlinear parameters drawn afresh."""
    base = bases[np.arange(count) % len(bases)]
    fresh, chance = plausible(projection.objective, base, best, natural, rng)
    places = np.cumsum(~projection.linear) - 1
    size = max(places[-1] + 1, 1)
    runs = np.array([1, 1, 2, 2, 3, size])[(6 * chance).astype(int)]
    first = (rng.random((count, 1)) * np.maximum(size - runs + 1, 1)).astype(int)
    changed = (places >= first) & (places < first + runs) & ~projection.linear
    return np.where(changed, fresh, base)


PROPOSERS: tuple[Callable[[Progress, np.random.Generator], Array], ...] = (
    variations,
    sweeps,
    second_solutions,
    other_cycles,
    prior_spikes,
    combinations,
)
