"""One solution under several labels: twins, aliases, and which of them to report."""

from contextlib import suppress
from itertools import combinations

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.data.rows import with_columns
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.projection import Projection

MOST_SWAPPED = 12  # nonlinear parameters
INTO_GAP = np.array([0, 0.211, 0.472, 0.737])  # irregular, so that no harmonic vanishes at all
MOST_GAPS = 200
TURN = 2 * np.pi


def images(projection: Projection, point: Array) -> Array:
    """The point with signs changed, or with the parameters of two components swapped."""
    free = np.flatnonzero(~projection.linear)
    flips = 1 - 2 * np.eye(len(point))[free]
    found = [*(point * flips), -point]
    if len(free) <= MOST_SWAPPED / 2:
        found += [point * one * other for one, other in combinations(flips, 2)]
    # People write a component's parameters together, so swap runs of them.
    for run in (1, 2, 3) if len(free) <= MOST_SWAPPED else ():
        for first, second in combinations(range(len(free) - run + 1), 2):
            if (second - first) % run == 0:
                one, other = free[first : first + run], free[second : second + run]
                found.append(point.copy())
                found[-1][one], found[-1][other] = point[other], point[one]
    return safe_signs(projection, point, projection.objective.towards(point, np.array(found)))


def safe_signs(projection: Projection, point: Array, pool: Array) -> Array:
    """A model that takes no batch may hide an integrator, which a negative rate can hang."""
    likelihood = projection.objective.likelihood
    if likelihood.is_batched:
        return pool
    positive = (point > 0) & (likelihood.parameters.start > 0)
    return pool[~(pool[:, positive] < 0).any(axis=1)]


def plainest(projection: Projection, optimum: Local) -> Array:
    """The twin that is nearest to what the user gave as a start, and otherwise plain: positive,
    with a phase in one turn about zero, and with its components in order.
    """
    likelihood, point = projection.objective.likelihood, optimum.points
    start, given = likelihood.parameters.start, likelihood.parameters.informed
    free = np.eye(len(point))[~projection.linear]
    if not len(free):
        return point
    weights = likelihood.weights(optimum.levels)

    def twins_among(pool: Array) -> tuple[Array, Array]:
        if not len(pool):
            return pool, np.zeros(0, dtype=bool)
        is_inside = (projection.objective.clip(pool) == pool).all(axis=1)
        pool, values = projection.project(np.where(is_inside[:, None], pool, point))
        residuals = likelihood.residuals(np.vstack([optimum.points, pool]))
        gaps = np.linalg.norm((residuals[1:] - residuals[0]) * weights, axis=1)
        is_level = (values < optimum.values + 0.01) | (projection.objective.prior is None)
        return pool, is_inside & (gaps < 0.05) & is_level

    def costs(pool: Array) -> Array:
        odd = np.where(
            is_phase, np.abs(pool) / 100, (pool < 0) * np.where(projection.linear, 0.5, 1)
        )
        away = np.log1p(np.abs(pool - start) / np.where(start == 0, 1, np.abs(start)))
        return np.where(given, away + (pool * start < 0), odd)

    # A whole turn changes nothing in a phase, nor in a parameter that is far less certain.
    is_phase = ~projection.linear & (optimum.std < TURN) & (optimum.std > 1e-9 * abs(point))
    # No turn brings it nearer to a start that it is close to, unless that mends a sign.
    is_phase &= ~given | (abs(point - start) > 1) | ((point < 0) != (start < 0)).any()
    turned = point + np.copysign(TURN, point) * np.eye(len(point))[is_phase]
    turned = np.where(projection.objective.clip(turned) == turned, turned, 2 * point - turned)
    is_phase[is_phase] = twins_among(turned)[1]
    phases = np.eye(len(point))[is_phase]
    for _ in range(2 * len(free) + 2):
        halves = np.copysign(TURN / 2, point) * phases
        wrapped = point - phases * np.round(point / TURN) * TURN
        moves = [point - 2 * halves, point - halves, wrapped, images(projection, point)]
        pool = np.vstack(moves + [images(projection, one) for one in point - halves])
        least = costs(pool)[:, ~projection.linear].sum(axis=1)  # a wild point may be dear to try
        may_win = (least < costs(point).sum() + 1e-4) & (pool != point).any(axis=1)
        pool, is_twin = twins_among(pool[may_win])
        pool = np.vstack([point, pool[is_twin]])
        chosen = np.lexsort([*(pool @ free.T).T[::-1], costs(pool).sum(axis=1).round(4)])[0]
        if not chosen:
            break
        point = pool[chosen]
    return point


def between(likelihood: Likelihood, point: Array) -> Array:
    """The model on a finer grid than the data's x, for the data sets that have one predictor."""
    curves = [np.zeros(1)]
    for part in likelihood.parts:
        dataset = part.term.dataset
        if len(dataset.columns) == len(dataset.predictors) == 1:
            ((name, x),) = dataset.predictors.items()
            x = np.unique(x[np.isfinite(x)])
            at = evenly_spaced(len(x) - 1, min(len(x) - 1, MOST_GAPS))
            grid = (x[at, None] + np.diff(x)[at, None] * INTO_GAP).ravel()
            part.term.evaluator.plain.spend(1)
            with suppress(Exception):  # the model may work at the data's own x alone
                finer = with_columns(dataset.x, {name: grid}, dataset.row_axis)
                curve = dataset.call(dataset.layout.unpack(point[part.columns]), finer)
                curves.append(np.nan_to_num(curve.T.ravel()) / np.median(dataset.noise.sigma))
    return np.concatenate(curves)


def are_aliases(likelihood: Likelihood, first: Local, second: Local) -> bool:
    """Whether two optima that agree at the data's x differ by more than the noise between them."""
    one, other = between(likelihood, first.points), between(likelihood, second.points)
    noise = max(first.levels, default=1) + 1e-9 * np.abs(one).max()
    return one.shape == other.shape and bool(np.abs(one - other).max() > 0.5 * noise)


def roughness(likelihood: Likelihood, optimum: Local) -> float:
    return float(np.abs(np.diff(between(likelihood, optimum.points))).sum())
