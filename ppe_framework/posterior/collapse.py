"""Coordinates in which the linear parameters and the noise level follow all the others.

Given the rest, those have a known distribution. So a ridge over many decades becomes straight, an
amplitude gets its heavy tail at no cost, and a sampler has only the rest to learn.
"""

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, gram_schmidt, lengths, upper_root
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.projection import linear_slopes
from ppe_framework.posterior.transforms import SoftBox
from ppe_framework.posterior.whitening import Peak, log_level_law

STRETCH = 2.5  # standard deviations, past which the map grows exponentially


class Collapse:
    """As a `Whitening`, but it calls the model, and has no gradient.

    `modes` are in the coordinates of `box`, and have `shares` of the mass. `linear`, `(n,)`, marks
    the parameters that follow. The others are stretched by a sinh, which tames tails that fall as
    powers. A diffuse posterior has mass all over an `extent`, `(2, n)`, in the same coordinates.
    """

    def __init__(
        self,
        objective: Objective,
        box: SoftBox,
        modes: Local,
        shares: Array,
        linear: Array,
        extent: Array | None,
    ) -> None:
        self.likelihood = likelihood = objective.likelihood
        self.linear, self.free, mode = np.flatnonzero(linear), np.flatnonzero(~linear), modes[0]
        self.box = SoftBox(np.array([box.lower, box.upper])[:, ~linear], box.knees[~linear])
        centres, spreads = modes.points[:, ~linear], covariance_root(modes.root)[:, ~linear]
        self.centre, rows, self.stretch = centres[0], spreads[0].T, STRETCH
        diffuse = extent is not None
        if extent is not None:
            self.centre, self.stretch = extent[:, ~linear].mean(axis=0), 1.5
            rows = np.vstack([rows, np.diag(np.ptp(extent[:, ~linear], axis=0) / 3)])
        self.spread = upper_root(rows).T
        self.peaks = [
            self._peak(share / (1 + diffuse), centre, spread)
            for share, centre, spread in zip(shares, centres, spreads, strict=True)
        ]
        self.peaks += [self._peak(0.5, self.centre, self.spread)] if diffuse else []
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
        self.usual = np.where(point != self.base, point, mode.std)
        width = len(likelihood.problem.names)
        self._last = np.full((1, width), np.nan), np.empty((1, width)), np.empty(1)

    def constrain(self, z: Array) -> tuple[Array, Array]:
        """The values, `(k, n + g)`, and the log Jacobian determinant.

        A chain's draws are mostly among the last points proposed, so those are remembered.
        """
        known, values, volume = self._last
        order = known[:, self.free[0]].argsort()
        at = np.searchsorted(known[order, self.free[0]], z[:, self.free[0]])
        at = order[at.clip(max=len(order) - 1)]
        values, volume, is_new = values[at], volume[at], (known[at] != z).any(axis=1)
        if is_new.any():
            values[is_new], volume[is_new] = self._constrained(z[is_new])
            self._last = z.copy(), values.copy(), volume.copy()
        return values, volume

    def _constrained(self, z: Array) -> tuple[Array, Array]:
        size = len(self.base)
        angles = z[:, self.free] / self.stretch
        free = self.stretch * np.sinh(angles) @ self.spread.T + self.centre
        others, volume = self.box.constrain(free)
        volume += np.log(np.cosh(angles)).sum(axis=1)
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
        z[:, self.free] = self._unstretched(self.box.unconstrain(others))
        _, steps, typical = self._given(others)
        logs = np.log(values[:, size:]) - self.reference
        z[:, size:] = (logs - typical - self.level_centre) / self.level_spread
        scale = np.exp(logs[:, 0]) if self.is_scaled else 1
        shifts = np.hstack([(values[:, :size] - self.base)[:, self.linear], np.ones((len(z), 1))])
        for i, (square, shares) in enumerate(steps):
            along = shifts[:, i] + np.vecdot(shares, shifts[:, i + 1 :])
            z[:, self.linear[i]] = along * np.sqrt(square) / scale
        return z

    def _unstretched(self, free: Array) -> Array:
        whitened = np.linalg.solve(self.spread, (free - self.centre).T).T
        return self.stretch * np.arcsinh(whitened / self.stretch)

    def _peak(self, weight: float, centre: Array, spread: Array) -> Peak:
        size = len(self.likelihood.problem.names)
        z, whole = np.zeros(size), np.eye(size)
        z[self.free] = self._unstretched(centre)
        own = np.linalg.solve(self.spread, spread).T / np.cosh(z[self.free] / self.stretch)
        whole[np.ix_(self.free, self.free)] = upper_root(own).T
        return Peak(weight, z, whole)

    def _given(self, others: Array) -> tuple[Array, list[tuple[Array, Array]], Array]:
        """Points with these values, their least squares, and the log of the level that is left."""
        points, count = np.tile(self.base, (len(others), 1)), len(self.linear)
        points[:, self.free] = others
        steps = [(np.empty(len(points)), np.empty((len(points), i))) for i in range(count, -1, -1)]
        for some in self.likelihood.batches(len(points)):
            deviations, slopes = linear_slopes(
                self.likelihood, points[some], self.linear, self.usual
            )
            rows = np.concatenate([slopes, deviations[:, None]], axis=1) * self.weights
            for (squares, shares), found in zip(steps, gram_schmidt(rows), strict=True):
                squares[some], shares[some] = found
        left = steps.pop()[0]
        typical = np.log(left / self.likelihood.size) / 2 if self.follows else np.zeros(len(left))
        return points, steps, typical[:, None]
