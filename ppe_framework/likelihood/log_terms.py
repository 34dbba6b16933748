"""A term whose model gives log densities. It has no residuals, so its curvature is measured."""

from functools import cached_property

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array
from ppe_framework.likelihood.terms import Term
from ppe_framework.noise.base import Noise
from ppe_framework.numerics.differences import hessians_from_values

BEND = 0.01  # over a step, which is then a tenth of a standard deviation: enough to pass a corner
ROUNDS = 8  # in each of which the steps can grow or shrink by a factor of 100
ROUNDING = 1e-14  # of the terms' sizes


class DensityTerm(Term):
    """The steps are along axes that follow the curvature, so their scale and slant cost nothing."""

    has_residuals = False
    may_have_twins = False  # points that are equally likely need not mean the same

    @property
    def errors(self) -> Array:
        return np.full(len(self.start), 1e-7)

    def linear_parameters(self, point: Array) -> Array:
        return np.zeros(len(point), dtype=bool)

    def calibrate(self, point: Array, *, lean: bool, thorough: bool) -> None:
        """One standard deviation away, since no difference can confirm a slope of zero."""
        self._axes = axes = self._curvature(point[None])[0][0]
        beside = point + np.array([[1], [-1]]) * axes.sum(axis=0) / np.sqrt(BEND * len(axes))
        tried = np.vstack([beside.clip(*self.limits), point])
        works = np.isfinite(self.evaluator.values(tried).sum(axis=1))
        super().calibrate(tried[works.argmax()], lean=lean, thorough=thorough)

    def pull(
        self, points: Array, pieces: tuple[Array, Array, Array], noise: Noise, curved: bool
    ) -> tuple[Array, Array]:
        predicted, _, jacobian = pieces
        if not curved:
            return np.full(predicted.shape, -1.0), jacobian
        size, (axes, roots) = points.shape[1], self._curvature(points)
        slopes = np.vecdot(axes, jacobian.sum(axis=2)[:, None])
        pulls, rows = np.zeros(predicted.shape), np.zeros(jacobian.shape)
        pulls[:, :size], rows[..., :size] = -slopes / roots, np.linalg.inv(axes) * roots[:, None]
        return pulls, rows

    def information(self, points: Array, noise: Noise) -> Array:
        """The observed one."""
        axes, roots = self._curvature(points)
        return np.linalg.inv(axes) * roots[:, None]

    @cached_property
    def _axes(self) -> Array:
        """Those from which a measurement begins, as rows. `calibrate` brings them up to date."""
        return np.diag(1e-3 * self._sizes)

    @cached_property
    def _sizes(self) -> Array:
        return np.where(self.start, np.abs(self.start), 1)

    def _curvature(self, points: Array) -> tuple[Array, Array]:
        """Its axes as rows, `(k, n, n)`, and the root of its size along each, `(k, n)`."""
        (low, high), count = self.limits, len(points)
        room = np.minimum(points - low, high - points).clip(0.01 * self._sizes, (high - low) / 2)
        room = np.minimum(room, 1e9 * (np.abs(points) + self._sizes))
        axes, roots = np.tile(self._axes, (count, 1, 1)), np.full(points.shape, np.nan)
        trial, rows = axes.copy(), np.flatnonzero(np.isfinite(points).all(axis=1))
        for _ in range(ROUNDS):
            if not len(rows):
                break
            excess = (4 * np.abs(trial[rows]) / room[rows, None]).max(axis=2, keepdims=True)
            steps = trial[rows] / np.maximum(excess, 1)
            reach = 2 * np.abs(steps).max(axis=1)
            centres = points[rows].clip(low + reach, high - reach)
            values, slopes, hessians = hessians_from_values(self._totals, centres, steps)
            works = np.isfinite(hessians.sum(axis=(1, 2)))
            bends, turns = np.linalg.eigh(np.where(works[:, None, None], hessians, 0))
            steps, slopes = turns.mT @ steps, np.abs(np.vecdot(turns.mT, slopes[:, None]))
            noise = ROUNDING * (np.abs(values[:, None]) + self.size)
            # Where there is a slope and no bend, a descent is to go as far as this step did.
            bends = np.where(np.abs(bends) > noise, np.abs(bends), slopes * (slopes > noise))
            axes[rows[works]], roots[rows[works]] = steps[works], np.sqrt(bends[works] + 1e-40)
            growth = np.sqrt(np.maximum(BEND, 1e4 * noise) / (bends + 1e-40)).clip(0.01, 100)
            growth[~works] = 0.03
            is_capped = (8 * np.abs(steps) > room[rows, None]).any(axis=2)
            is_off = (growth < 0.2) | ((growth > 5) & ~is_capped)
            trial[rows] = steps * growth[..., None]
            rows = rows[is_off.any(axis=1) & np.isfinite(values)]
        return axes, roots

    def _totals(self, points: Array) -> Array:
        flat = points.reshape(-1, points.shape[-1])
        parts = (self.evaluator.values(flat[rows]) for rows in chunks(len(flat), self.size, 10**6))
        return np.concatenate([part.sum(axis=1) for part in parts]).reshape(points.shape[:-1])
