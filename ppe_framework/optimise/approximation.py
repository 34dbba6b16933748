"""A closed-form distribution: Gaussian, or Student's t where a noise level is estimated."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from ppe_framework.base.linear_algebra import upper_root
from ppe_framework.base.types import Array

REJECTION_ROUNDS = 30
GIBBS_SWEEPS = 60


@dataclass(frozen=True)
class Approximation:
    """The n parameters are `centre` plus `factors[i] @ z_i` summed over g + 1 sources of error.

    Each z_i is standard normal. The first g sources are the estimated `levels`, which have `dofs`
    degrees of freedom and scale their z; the last is all that is known exactly. `factors` is
    `(g + 1, n, n)`. Samples and intervals stay between `lower` and `upper`.
    """

    centre: Array
    factors: Array
    levels: Array
    dofs: Array
    lower: Array
    upper: Array

    @property
    def mean(self) -> Array:
        """The parameters and then the levels, `(n + g,)`."""
        return np.concatenate([self.centre, self.levels])

    @property
    def cov(self) -> Array:
        size = len(self.centre)
        cov = np.diag(np.concatenate([np.zeros(size), self.levels**2 / (2 * self.dofs)]))
        cov[:size, :size] = sum(factor @ factor.T for factor in self.factors)
        return cov

    def propagate(self, slopes: Array, extra: Array | None = None) -> tuple[Array, Array]:
        """The standard uncertainty and degrees of freedom of quantities with `slopes`, `(q, n)`.

        `extra`, `(g + 1, q)`, adds variance to each source. Sources combine by the
        Welch-Satterthwaite formula, which is exact for one.
        """
        variances = ((slopes @ self.factors) ** 2).sum(axis=2) + (0 if extra is None else extra)
        total = variances.sum(axis=0)
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(variances[:-1] / total)
            return np.sqrt(total), 1 / (shares**2 / self.dofs[:, None]).sum(axis=0)

    def interval(self, level: float) -> Array:
        """Equal-tailed limits, `(2, n + g)`."""
        tails = np.array([[1 - level], [1 + level]]) / 2
        std, dof = self.propagate(np.eye(len(self.centre)))
        parameters = np.clip(self.centre + stdtrit(dof, tails) * std, self.lower, self.upper)
        return np.hstack([parameters, self.levels * np.sqrt(self.dofs / chdtri(self.dofs, tails))])

    @property
    def root(self) -> Array:
        """A lower triangular L, `(n, n)`, with L L' the parameters' covariance."""
        lower = upper_root(np.concatenate(self.factors, axis=1).T).T
        return lower * np.copysign(1, lower.diagonal())

    def sample_levels(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, g)`."""
        return self.levels * self._ratios(count, rng)[:, :-1]

    def seeded_sample(self, count: int, seed: int) -> Array:
        return self.sample(count, np.random.default_rng(seed))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, n + g)`."""
        points, ratios = self._unbounded(count, rng)
        outside = np.flatnonzero(self._outside(points))
        for _ in range(REJECTION_ROUNDS):
            if not len(outside):
                break
            points[outside], ratios[outside] = self._unbounded(len(outside), rng)
            outside = outside[self._outside(points[outside])]
        if len(outside):
            points[outside] = self._truncated(len(outside), rng)
        return np.hstack([points, self.levels * ratios[:, :-1]])

    def _ratios(self, count: int, rng: np.random.Generator) -> Array:
        """Each source's true scale over its estimate."""
        ratios = np.sqrt(self.dofs / rng.chisquare(self.dofs, size=(count, len(self.dofs))))
        return np.hstack([ratios, np.ones((count, 1))])

    def _unbounded(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        ratios = self._ratios(count, rng)
        shifts = np.zeros((count, len(self.centre)))
        for factor, ratio in zip(self.factors, ratios.T, strict=True):
            if factor.any():
                shifts += rng.standard_normal(shifts.shape) @ factor.T * ratio[:, None]
        return self.centre + shifts, ratios

    def _outside(self, points: Array) -> Array:
        return np.asarray(((points < self.lower) | (points > self.upper)).any(axis=1))

    def _truncated(self, count: int, rng: np.random.Generator) -> Array:
        """Gibbs sampling, for when the bounds leave too little room for rejection."""
        size = len(self.centre)
        cov = self.cov[:size, :size]
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        std = np.sqrt(np.diag(cov))[bounded] + 1e-300
        correlation = cov[np.ix_(bounded, bounded)] / np.outer(std, std)
        precision = np.linalg.pinv(correlation, hermitian=True)
        low, high = ((end - self.centre)[bounded] / std for end in (self.lower, self.upper))
        z = np.zeros((count, len(std)))
        for j in np.tile(np.flatnonzero(np.diag(precision)), GIBBS_SWEEPS):
            mean, width = z[:, j] - z @ precision[j] / precision[j, j], precision[j, j] ** -0.5
            chance = rng.uniform(ndtr((low[j] - mean) / width), ndtr((high[j] - mean) / width))
            z[:, j] = np.clip(mean + width * ndtri(chance), low[j], high[j])
        # The other parameters follow by conditioning a free draw on the bounded ones.
        free = self._unbounded(count, rng)[0]
        gap = z - (free - self.centre)[:, bounded] / std
        points = free + gap @ precision @ (cov[bounded] / std[:, None])
        return np.clip(points, self.lower, self.upper)
