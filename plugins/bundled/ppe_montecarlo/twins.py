"""Keep refits with the twin that was reached from the start."""

from functools import cached_property

import numpy as np

from ppe_framework.plugin import Array, Fit, Likelihood

SWEEPS = 10
MARGIN = 0.01  # standard uncertainties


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
        best, least = points[rows], distances[rows]
        for _ in range(SWEEPS if len(rows) else 0):
            before = least
            for origin, relabel, target in self._maps:
                images = target + (best - origin) @ relabel
                distance = self._distance(images)
                nearer = distance < least - MARGIN
                best = np.where(nearer[:, None], images, best)
                least = np.where(nearer, distance, least)
            if (least == before).all():
                break
        moved = least < distances[rows]
        return rows[moved], best[moved]

    @cached_property
    def _maps(self) -> list[tuple[Array, Array, Array]]:
        """Each twin's map to the solution, and its inverse, which goes a period the other way."""
        scaled = self.likelihood.information(self.centre) * self.std[:, None]
        inverse, maps = np.linalg.pinv(scaled), []
        for twin in self.twins:
            relabel = self.likelihood.information(twin) * self.std[:, None] @ inverse
            units = self.std / self.std[:, None]
            maps.append((twin, relabel * units, self.centre))
            maps.append((self.centre, np.linalg.pinv(relabel) * units, twin))
        return maps

    def _distance(self, points: Array) -> Array:
        shifts = (points - self.centre) / self.std
        return np.sqrt(np.vecdot(shifts, shifts))
