"""A closed-form distribution as a map from a standard normal, which gives it a density."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, gammaln, ndtr

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation


class StandardForm:
    """Standard normal points, `(k, n + g)`, to and from the values of an `Approximation`.

    The bounds are ignored, and so is `known_dof`.
    """

    def __init__(self, approximation: Approximation) -> None:
        self._of, self._root = approximation, approximation.root
        self._size = len(approximation.centre)
        self._sources = [i for i, factor in enumerate(approximation.factors) if factor.any()]
        whitened = np.linalg.solve(self._root, approximation.factors)
        self._shares = whitened @ whitened.swapaxes(1, 2)

    @property
    def has_exact_intervals(self) -> bool:
        """With several sources of error, the intervals are Welch and Satterthwaite's, and close."""
        return len(self._sources) == 1 and self._of.known_dof == np.inf

    def mass_beyond(self, ends: Array, rng: np.random.Generator) -> Array:
        """Its own, below the first of `ends`, `(2, n + g)`, and above the second."""
        if not len(self._of.levels):
            return ndtr(self._of.shifts(ends)[0] / lengths(self._root) * [[1], [-1]])
        endless = np.full(self._size, np.inf)
        same = replace(self._of, lower=-endless, upper=endless, known_dof=np.inf)
        draws = same.sample(200_000 // ends.shape[1] + 20_000, rng)
        return np.array([(draws < ends[0]).mean(axis=0), (draws > ends[1]).mean(axis=0)])

    def values(self, normal: Array) -> Array:
        dofs = self._of.dofs
        ratios = np.sqrt(dofs / chdtri(dofs, ndtr(normal[:, self._size :].clip(-7, 7))))
        scale = self._scale(ratios)
        shifts = normal[:, : self._size, None]
        shifts = (scale * shifts if len(self._sources) == 1 else scale @ shifts)[..., 0]
        return np.hstack([self._of.shifted(shifts @ self._root.T), self._of.levels * ratios])

    def log_density(self, values: Array) -> Array:
        half, levels = self._of.dofs / 2, values[:, self._size :]
        ratios = levels / self._of.levels
        scale = self._scale(ratios)
        offsets, stretch = self._of.shifts(values[:, : self._size])
        shifts = np.linalg.solve(self._root, offsets.T).T[..., None]
        normal = shifts / scale if len(self._sources) == 1 else np.linalg.solve(scale, shifts)
        volume = np.log(scale.diagonal(axis1=1, axis2=2)).mean(axis=1) * self._size
        volume += np.log(np.diag(self._root) * np.sqrt(2 * np.pi)).sum()
        inverse_chi = half * np.log(half / ratios**2) - half / ratios**2 - gammaln(half)
        of_levels = (inverse_chi + np.log(2 / levels)).sum(axis=1)
        return of_levels - 0.5 * (normal**2).sum(axis=(1, 2)) - volume + stretch

    def _scale(self, ratios: Array) -> Array:
        """The whitened parameters' root covariance given the levels: a number with one source."""
        ratios = np.hstack([ratios, np.ones((len(ratios), 1))])
        if len(self._sources) == 1:
            return ratios[:, self._sources, None]
        squares = np.nan_to_num(ratios, nan=1).clip(1e-4, 1e4) ** 2
        cov = np.tensordot(squares, self._shares, 1)
        return np.linalg.cholesky(cov + 1e-12 * np.eye(self._size))
