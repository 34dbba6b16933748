"""The limits of the model's domain: where it fails, near enough to an optimum to act as a bound."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, undetermined
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective

NEAR = 30  # standard deviations. Further out, a model that fails is more likely to have overflowed
MARGIN = 1e-3  # standard deviations, by which fits keep off such a limit, and paths off a bound too
PRECISION = 1e-8  # as a share of the way that is searched; each digit costs a round of calls


def working_limits(objective: Objective, optimum: Local, indices: Array) -> Array:
    """The limits of `indices` beyond which the model fails whatever the others are, `(2, n)`."""
    centre, size = optimum.points, len(optimum.points)
    limits, axes = objective.domain.working.copy(), NEAR * np.diag(optimum.std)[indices]
    for inside, outside in crossings(objective, centre, np.vstack([-axes, axes])):
        j, count = np.argmax(outside != centre), objective.likelihood.affordable(6, 24)
        normal = np.random.default_rng(0).standard_normal((count, size))
        shifts = np.geomspace(0.03, 3, count)[:, None] * normal @ covariance_root(optimum.root).T
        beside = objective.clip(centre + np.vstack([-shifts, shifts]))
        beside[:, j] = outside[j]
        if not _works(objective, beside).any():
            limits[int(outside[j] > centre[j]), j] = inside[j]
    return limits


def narrowed(objective: Objective, optimum: Local, gain: float) -> Objective | None:
    """The objective inside new limits, if the model's failure there keeps a fit from its `gain`."""
    likelihood, domain = objective.likelihood, objective.domain
    limits_mean = not likelihood.is_additive
    if not (likelihood.failures or limits_mean) or gain < 1e-6 or not np.isfinite(optimum.values):
        return None
    if undetermined(optimum.root, likelihood.derivative_errors).any():
        return None  # on a plateau, far-off overflow would pass for a limit
    steps = np.diag(1 / lengths(optimum.root, 0))
    works = _works(objective, objective.clip(optimum.points + np.vstack([-steps, steps])))
    working = working_limits(objective, optimum, np.flatnonzero(~works.reshape(2, -1).all(axis=0)))
    is_touching = np.abs(working - optimum.points) * lengths(optimum.root, 0) < 1
    start = likelihood.parameters.start
    # Where a parameter hardly matters, all of its values lie within the precision of a limit.
    is_touching &= PRECISION * NEAR * optimum.std < np.where(start, np.abs(start), np.inf)
    working = np.where(is_touching, working, domain.working)
    if np.array_equal(working, domain.working):
        return None
    # A mean of zero must still be seen as one.
    margins = (PRECISION if limits_mean else MARGIN) / lengths(optimum.root, 0)
    limits = np.clip(working + np.array([margins, -margins]), *domain.limits)
    return objective.within(replace(domain, limits=limits, working=working))


def crossings(objective: Objective, origin: Array, shifts: Array) -> Array:
    """For each of `shifts` that makes the model fail, the points about the place: `(k, 2, n)`."""
    ends = objective.clip(origin + shifts)
    shifts = ends[~_works(objective, ends)] - origin if len(ends) else shifts
    ladder = np.arange(1, objective.likelihood.affordable(5, 16))
    reached, width = np.zeros((len(shifts), 1)), 1.0
    while len(shifts) and width > PRECISION:
        width /= len(ladder) + 1
        points = origin + (reached + width * ladder)[..., None] * shifts[:, None]
        works = _works(objective, np.concatenate(points)).reshape(len(shifts), -1)
        reached += width * (works * ladder).max(axis=1, keepdims=True)
    return origin + np.hstack([reached, reached + width])[..., None] * shifts[:, None]


def _works(objective: Objective, points: Array) -> Array:
    return np.asarray(np.isfinite(objective.likelihood.residuals(points)).all(axis=1))
