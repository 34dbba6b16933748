"""Keep refits with the twin that was reached from the start."""

from functools import cached_property

import numpy as np

from ppe_framework.plugin import Array, Fit, Likelihood


class Twins:
    """Each twin's relabelling, as the linear map that matches its Jacobian to the solution's.

    That is exact for the usual ones: a sign, a swap, a period or an alias.
    """

    def __init__(self, likelihood: Likelihood, fit: Fit, std: Array) -> None:
        self.likelihood, self.centre, self.twins, self.std = likelihood, fit.point, fit.twins, std

    def nearer_images(self, points: Array) -> tuple[Array, Array]:
        """Which of `points`, `(k, n)`, have an image closer to the solution, and those images."""
        if not len(self.twins):
            return np.zeros(0, dtype=int), points[:0]
        distances = self._distance(points)
        rows = np.flatnonzero(distances > self._distance(self.twins).min() / 4)
        points, best, least = points[rows], points[rows], distances[rows]
        for twin, relabel in zip(self.twins, self._maps if len(rows) else [], strict=False):
            images = self.centre + (points - twin) @ relabel
            distance = self._distance(images)
            best = np.where((distance < least)[:, None], images, best)
            least = np.minimum(distance, least)
        nearer = least < distances[rows] - 1e-3
        return rows[nearer], best[nearer]

    @cached_property
    def _maps(self) -> list[Array]:
        scaled = self.likelihood.information(self.centre) * self.std[:, None]
        inverse = np.linalg.pinv(scaled) * self.std
        return [self.likelihood.information(twin) @ inverse for twin in self.twins]

    def _distance(self, points: Array) -> Array:
        shifts = (points - self.centre) / self.std
        return np.sqrt(np.vecdot(shifts, shifts))
