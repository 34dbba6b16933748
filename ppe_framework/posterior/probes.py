"""A few evaluations about an optimum show which parameters bend."""

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import covariance_root
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.profile_paths import NO_MASS, REMOTE


def straight_paths(optimum: Local) -> Array:
    """The straight paths, `(2 n, n)`, down and then up, to one standard deviation of each."""
    spread = covariance_root(optimum.root)
    up = (spread / np.linalg.norm(spread, axis=1, keepdims=True)) @ spread.T
    return np.vstack([-up, up])


def curved_parameters(objective: Objective, optimum: Local) -> Array:
    """The parameters whose path is not nearly Gaussian for as far as it has any mass.

    A probe goes straight out to there, and takes one step back towards the path with the
    optimum's own Jacobian. Where that step is short and does its job, no walk would find more.
    """
    likelihood, centre, size = objective.likelihood, optimum.points, len(optimum.points)
    directions, own = straight_paths(optimum), np.tile(np.eye(size, dtype=bool), (2, 1))
    room = np.concatenate([objective.lower - centre, objective.upper - centre]) / directions[own]
    span = np.where(np.tile(likelihood.parameters.flat, 2) & (room < REMOTE), room, 0)
    dof = max(objective.counts.min(initial=1e9) - size, 1)
    fall = np.log(np.maximum(span, 10) / NO_MASS)
    reach = np.sqrt((dof + size) * np.expm1(2 * fall / (dof + 1))).clip(max=1e3)  # of Student's t
    probes, weights = centre + directions * reach[:, None], likelihood.weights(optimum.levels)
    residuals, jacobian = likelihood.linearise(centre[None])
    spread = covariance_root(optimum.root)
    basis = spread.T @ (jacobian[0] * weights)
    inside = np.flatnonzero((probes == objective.clip(probes)).all(axis=1))
    benign = np.zeros(2 * size, dtype=bool)
    for rows in (inside[some] for some in chunks(len(inside), likelihood.size, 200_000)):
        straight = residuals + (probes[rows] - centre) @ jacobian[0]
        gap = (likelihood.residuals(probes[rows]) - straight) * weights
        back = -np.nan_to_num(gap @ basis.T @ spread.T, posinf=0, neginf=0)
        points = objective.clip(probes[rows] + back)
        left = (likelihood.residuals(points) - straight) * weights
        rise = objective.values(points) - optimum.values  # a straight model can have heavy tails
        benign[rows] = (
            (np.linalg.norm(gap, axis=1) < 0.9 * reach[rows])
            & (np.linalg.norm(left, axis=1) < 0.25 * reach[rows])
            & (np.abs(back / directions[rows])[own[rows]] < 0.35 * reach[rows])
            & (rise > 0.75 * objective.bowl(optimum, probes[rows]))
        )
    return np.flatnonzero(~benign.reshape(2, size).all(axis=0))
