"""Where the model fails, near enough to an optimum to act as a bound would."""

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, undetermined
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective

NEAR = 30  # standard deviations. Further out, a model that fails is more likely to have overflowed
MARGIN = 1e-3  # standard deviations, by which fits keep off a wall, and traces off a bound too
PRECISION = 1e-8  # as a share of the way that is searched


def find_walls(objective: Objective, optimum: Local, indices: Array) -> Array:
    """The limits of `indices` beyond which the model fails whatever the others are, `(2, n)`."""
    centre, size = optimum.points, len(optimum.points)
    walls = objective.likelihood.walls.copy()
    axes = NEAR * np.diag(optimum.std)[indices]
    for inside, outside in crossings(objective, centre, np.vstack([-axes, axes])):
        j = np.argmax(outside != centre)
        normal = np.random.default_rng(0).standard_normal(
            (objective.likelihood.affordable(6, 24), size)
        )
        shifts = (
            np.geomspace(0.03, 3, len(normal))[:, None] * normal @ covariance_root(optimum.root).T
        )
        beside = objective.clip(centre + np.vstack([-shifts, shifts]))
        beside[:, j] = outside[j]
        if not _works(objective, beside).any():
            walls[int(outside[j] > centre[j]), j] = inside[j]
    return walls


def is_stuck_at_wall(objective: Objective, optimum: Local, gain: float) -> bool:
    """Whether new walls keep a fit from its `gain`. They become bounds for the whole run."""
    likelihood = objective.likelihood
    limits_mean = not likelihood.is_additive
    if not (likelihood.failures or limits_mean) or gain < 1e-6 or not np.isfinite(optimum.values):
        return False
    if undetermined(optimum.root, likelihood.derivative_errors).any():
        return False  # on a plateau, far-off overflow would pass for a wall
    walls = find_walls(objective, optimum, np.arange(len(optimum.points)))
    is_touching = np.abs(walls - optimum.points) * lengths(optimum.root, 0) < 1
    walls = np.where(is_touching, walls, likelihood.walls)
    if is_new := not np.array_equal(walls, likelihood.walls):
        margin = PRECISION if limits_mean else MARGIN  # a mean of zero must still be seen as one
        likelihood.walls, margins = walls, margin / lengths(optimum.root, 0)
        likelihood.limits = np.clip(walls + np.array([margins, -margins]), *likelihood.limits)
        objective.take_limits()
    return is_new


def crossings(objective: Objective, origin: Array, shifts: Array) -> Array:
    """For each of `shifts` that makes the model fail, the points about the place: `(k, 2, n)`."""
    ends = objective.clip(origin + shifts)
    shifts = ends[~_works(objective, ends)] - origin if len(ends) else shifts
    ladder = np.arange(1, objective.likelihood.affordable(2, 16))
    reached, width = np.zeros((len(shifts), 1)), 1.0
    while len(shifts) and width > PRECISION:
        width /= len(ladder) + 1
        points = origin + (reached + width * ladder)[..., None] * shifts[:, None]
        works = _works(objective, np.concatenate(points)).reshape(len(shifts), -1)
        reached += width * (works * ladder).max(axis=1, keepdims=True)
    return origin + np.hstack([reached, reached + width])[..., None] * shifts[:, None]


def _works(objective: Objective, points: Array) -> Array:
    return np.asarray(np.isfinite(objective.likelihood.residuals(points)).all(axis=1))
