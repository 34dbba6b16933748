"""Coordinates in which the linear parameters and the noise level follow all the others.

Given the rest, those have a known distribution. So a ridge over many decades becomes straight, an
amplitude gets its heavy tail at no cost, and a sampler has only the rest to learn.
"""

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, gram_schmidt, lengths, upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.objective import Local, Objective
from ppe_framework.posterior.transforms import SoftBox
from ppe_framework.posterior.whitening import log_level_law


class Collapse:
    """As a `Whitening`, but it calls the model, and has no gradient.

    `mode` is in the coordinates of `box`, and `linear`, `(n,)`, marks the parameters that follow.
    """

    def __init__(self, objective: Objective, box: SoftBox, mode: Local, linear: Array) -> None:
        self.likelihood = likelihood = objective.likelihood
        self.linear, self.free = np.flatnonzero(linear), np.flatnonzero(~linear)
        self.box = SoftBox(np.array([box.lower, box.upper])[:, ~linear], box.knees[~linear])
        self.centre, self.spread = mode.points[~linear], self.marginal(mode)
        point = objective.clip(box.constrain(mode.points)[0])
        self.base = np.where(linear, objective.clip(0 * point), point)
        plain, weighted = likelihood.deviations(point[None])[1][0], likelihood.information(point)
        ratios = lengths(weighted[linear], 0) / lengths(plain[linear], 0)
        self.weights = np.where(np.isfinite(ratios), ratios, 1) * likelihood.weights(mode.levels)
        counts = objective.counts
        dofs = np.maximum(counts * (1 - len(linear) / likelihood.size), 0.7)
        shift, self.level_spread = log_level_law(counts, dofs)
        self.reference, self.level_centre = np.log(mode.levels), shift
        self.is_scaled = likelihood.counts.tolist() == [likelihood.size]
        self.follows = self.is_scaled and likelihood.problem.levels[0].is_default

    def marginal(self, mode: Local) -> Array:
        """A root of the covariance of the parameters that don't follow."""
        return upper_root(covariance_root(mode.root)[self.free].T).T

    def constrain(self, z: Array) -> tuple[Array, Array]:
        """The values, `(k, n + g)`, and the log Jacobian determinant."""
        size = len(self.base)
        others, volume = self.box.constrain(z[:, self.free] @ self.spread.T + self.centre)
        points, steps, typical = self._given(others)
        logs = typical + self.level_centre + self.level_spread * z[:, size:]
        scale = np.exp(logs[:, 0]) if self.is_scaled else 1
        shifts = np.ones((len(z), len(steps) + 1))
        for i, (square, shares) in reversed(list(enumerate(steps))):
            width = scale / np.sqrt(square)
            shifts[:, i] = width * z[:, self.linear[i]] - np.vecdot(shares, shifts[:, i + 1 :])
            volume += np.log(width)
        points[:, self.linear] += shifts[:, :-1]
        logs += self.reference
        volume += np.linalg.slogdet(self.spread)[1] + np.log(self.level_spread).sum()
        return np.hstack([points, np.exp(logs)]), volume + logs.sum(axis=1)

    def unconstrain(self, values: Array) -> Array:
        """The inverse of `constrain`."""
        size, z = len(self.base), np.empty_like(values)
        others = values[:, self.free]
        z[:, self.free] = np.linalg.solve(
            self.spread, (self.box.unconstrain(others) - self.centre).T
        ).T
        _, steps, typical = self._given(others)
        logs = np.log(values[:, size:]) - self.reference
        z[:, size:] = (logs - typical - self.level_centre) / self.level_spread
        scale = np.exp(logs[:, 0]) if self.is_scaled else 1
        shifts = np.hstack([(values[:, :size] - self.base)[:, self.linear], np.ones((len(z), 1))])
        for i, (square, shares) in enumerate(steps):
            along = shifts[:, i] + np.vecdot(shares, shifts[:, i + 1 :])
            z[:, self.linear[i]] = along * np.sqrt(square) / scale
        return z

    def _given(self, others: Array) -> tuple[Array, list[tuple[Array, Array]], Array]:
        """Points with these values, their least squares, and the log of the level that is left."""
        points = np.tile(self.base, (len(others), 1))
        points[:, self.free] = others
        rows = np.empty((len(points), len(self.linear) + 1, self.likelihood.size))
        for some in self.likelihood.batches(len(points)):
            rows[some, -1], jacobian = self.likelihood.deviations(points[some])
            rows[some, :-1] = jacobian[:, self.linear]
        rows *= self.weights
        *steps, (left, _) = gram_schmidt(rows)
        typical = np.log(left / self.likelihood.size) / 2 if self.follows else np.zeros(len(left))
        return points, steps, typical[:, None]
