"""A term whose model gives log densities. It has no residuals, so its curvature is measured."""

from functools import cached_property

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array
from ppe_framework.likelihood.terms import Term
from ppe_framework.noise.base import Noise
from ppe_framework.numerics.bends import BEND, Bends, measured_bends

HELD_VALUES = 1_000_000  # at once, of the points about those whose curvature is wanted


class DensityTerm(Term):
    has_residuals, is_bare = False, True

    @property
    def errors(self) -> Array:
        return np.full(len(self.start), 3e-10)

    def linear_parameters(self, point: Array) -> Array:
        return np.zeros(len(point), dtype=bool)

    def calibrate(self, point: Array, *, lean: bool, thorough: bool) -> None:
        """One standard deviation away, since no difference can confirm a slope of zero."""
        found = self._bends(point[None])
        steps = found.steps[0, found.roots[0] > 0]
        if len(steps) == len(point):
            self._steps = steps
        beside = point + np.array([[1], [-1]]) * steps.sum(axis=0) / np.sqrt(BEND * len(point))
        tried = np.vstack([beside.clip(*self.limits), point])
        works = np.isfinite(self._totals(tried))
        super().calibrate(tried[works.argmax()], lean=lean, thorough=thorough)

    def pull(
        self, points: Array, pieces: tuple[Array, Array, Array], noise: Noise, curved: bool
    ) -> tuple[Array, Array]:
        predicted, _, jacobian = pieces
        if not curved:
            return np.full(predicted.shape, -1.0), jacobian
        size, (steps, inverse, roots) = points.shape[1], self._bends(points)
        slopes = np.vecdot(steps, jacobian.sum(axis=2)[:, None])
        width = max(self.size, size)
        pulls, rows = np.zeros((len(points), width)), np.zeros((*points.shape, width))
        pulls[:, :size] = -slopes / np.where(roots, roots, np.inf)
        rows[..., :size] = inverse * roots[:, None]
        return pulls, rows

    def information(self, points: Array, noise: Noise) -> Array:
        """The observed one."""
        _, inverse, roots = self._bends(points)
        return inverse * roots[:, None]

    @cached_property
    def _steps(self) -> Array:
        """Those from which a measurement begins, as rows. `calibrate` brings them up to date."""
        return np.diag(1e-3 * self._sizes)

    @cached_property
    def _sizes(self) -> Array:
        return np.where(self.start, np.abs(self.start), 1)

    def _bends(self, points: Array) -> Bends:
        return measured_bends(self._totals, points, self._steps, self._sizes, self.limits)

    def _totals(self, points: Array) -> Array:
        flat = points.reshape(-1, points.shape[-1])
        pieces = chunks(len(flat), self.size, HELD_VALUES)
        totals = np.concatenate([self.evaluator.values(flat[rows]).sum(axis=1) for rows in pieces])
        return np.where(np.isfinite(totals), totals, -np.inf).reshape(points.shape[:-1])
