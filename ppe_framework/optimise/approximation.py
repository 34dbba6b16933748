"""A closed-form distribution: Gaussian, or Student's t where a noise level is estimated."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri, gammaln, ndtr, ndtri, stdtridf, stdtrit

from ppe_framework.base.linear_algebra import lengths, upper_root
from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.types import Array

REJECTION_ROUNDS = 30  # of draws inside the bounds, before Gibbs' sampler takes over
GIBBS_SWEEPS = 60  # more forget their start better, and take longer


@dataclass(frozen=True)
class Approximation:
    """The n parameters are `centre` plus `factors[i] @ z_i` summed over g + 1 sources of error.

    Each z_i is standard normal. The first g sources are the estimated `levels`, which have `dofs`
    degrees of freedom and scale their z; the last is all that is known exactly. `factors` is
    `(g + 1, n, w)`. Samples and intervals stay between `lower` and `upper`.

    A parameter with a finite end in `supports`, `(2, n)`, has that distribution in its logarithm
    or logit, to first order. With `known_dof`, the last source too rests on an estimated scale.
    `shortfall`, `(g + 1,)`, is the factor by which each source's scale, as a maximum of the
    likelihood, is too small. Samples and intervals make up for it, and `cov` does not. `stated`,
    `(r, n)`, has the shifts from r errors that are part of the last source, but known exactly.
    """

    centre: Array
    factors: Array
    levels: Array
    dofs: Array
    lower: Array
    upper: Array
    supports: Array | None = None
    known_dof: float = np.inf
    shortfall: Array | None = None
    stated: Array | None = None

    @property
    def standard_form(self) -> "StandardForm":
        """The distribution as a map from a standard normal, which gives it a density."""
        return StandardForm(self)

    @property
    def mean(self) -> Array:
        """The parameters and then the levels, `(n + g,)`."""
        return np.concatenate([self.centre, self.levels])

    @property
    def cov(self) -> Array:
        size = len(self.centre)
        cov = np.diag(np.concatenate([np.zeros(size), self.levels**2 / (2 * self._counts[:-1])]))
        cov[:size, :size] = (whole := np.concatenate(self.factors, axis=1)) @ whole.T
        return cov

    def propagate(self, slopes: Array, extra: Array | None = None) -> tuple[Array, Array]:
        """The standard uncertainty and degrees of freedom of quantities with `slopes`, `(q, n)`.

        `extra`, `(g + 1, q)`, adds variance to each source. Sources combine by the
        Welch-Satterthwaite formula, which is exact for one.
        """
        variances = ((slopes @ self.factors) ** 2).sum(axis=2) + (0 if extra is None else extra)
        exact = 0 if self.stated is None else ((slopes @ self.stated.T) ** 2).sum(axis=1)
        std, (wide, dof) = np.sqrt(variances.sum(axis=0)), self._combined(variances, exact)
        if self.shortfall is not None:  # those that give the same 95% interval
            with np.errstate(all="ignore"):
                dof = np.where(wide > std, stdtridf(0.975, stdtrit(dof, 0.975) * wide / std), dof)
        return std, dof

    def _combined(self, variances: Array, exact: Any) -> tuple[Array, Array]:
        """The scale and the degrees of freedom of Student's t, for the sources' `variances`.

        `exact` is the part of the last that is `stated`.
        """
        variances = np.vstack([variances[:-1], variances[-1] - exact]) * self._growth[:, None] ** 2
        total = variances.sum(axis=0) + exact
        with np.errstate(all="ignore"):
            shares, dofs = np.nan_to_num(variances / total), np.append(self.dofs, self.known_dof)
            return np.sqrt(total), 1 / (shares**2 / dofs[:, None]).sum(axis=0)

    @property
    def _growth(self) -> Array:
        return np.ones(len(self.factors)) if self.shortfall is None else self.shortfall

    @property
    def _counts(self) -> Array:
        return np.append(self.dofs, self.known_dof) * self._growth**2

    def shifted(self, shifts: Array) -> Array:
        """The parameters that are `shifts`, `(..., n)`, from the centre to first order."""
        if self.supports is None:
            return self.centre + shifts
        origin, slope = linked(self.centre, self.supports), link_slope(self.centre, self.supports)
        return unlinked(origin + slope * shifts, self.supports)

    def shifts(self, points: Array) -> tuple[Array, Any]:
        """The inverse of `shifted`, and the log of its Jacobian's determinant."""
        if self.supports is None:
            return points - self.centre, 0.0
        origin, slope = linked(self.centre, self.supports), link_slope(self.centre, self.supports)
        volume = np.log(link_slope(points, self.supports) / slope).sum(axis=-1)
        return (linked(points, self.supports) - origin) / slope, volume

    def interval(self, level: float) -> Array:
        """Equal-tailed limits, `(2, n + g)`."""
        tails = np.array([[1 - level], [1 + level]]) / 2
        exact = 0 if self.stated is None else (self.stated**2).sum(axis=0)
        std, dof = self._combined((self.factors**2).sum(axis=2), exact)
        parameters = np.clip(self.shifted(stdtrit(dof, tails) * std), self.lower, self.upper)
        return np.hstack(
            [parameters, self.levels * np.sqrt(self._counts[:-1] / chdtri(self.dofs, tails))]
        )

    @property
    def root(self) -> Array:
        """A lower triangular L, `(n, n)`, with L L' the parameters' covariance."""
        lower = upper_root(np.concatenate(self.factors, axis=1).T).T
        return lower * np.copysign(1, lower.diagonal())

    def sample_levels(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, g)`."""
        return self.levels * self._ratios(count, rng)[:, :-1]

    def sample_after(self, size: int, count: int, rng: np.random.Generator) -> Array:
        """Draws of all that follows the first `size` parameters."""
        if size == len(self.centre):
            return self.sample_levels(count, rng)
        return self.sample(count, rng)[:, size:]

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
        dof = self.known_dof
        last = (
            np.sqrt(dof / rng.chisquare(dof, (count, 1))) if dof < np.inf else np.ones((count, 1))
        )
        return np.hstack([ratios, last]) * self._growth

    def _unbounded(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        ratios = self._ratios(count, rng)
        shifts = np.zeros((count, len(self.centre)))
        factors = list(self.factors)
        if self.stated is not None:
            factors[-1] = _without(factors[-1], self.stated)
            shifts += rng.standard_normal((count, len(self.stated))) @ self.stated
        used = [i for i, factor in enumerate(factors) if factor.any()]
        if used:
            steps = [
                rng.standard_normal((count, factors[i].shape[1])) * ratios[:, [i]] for i in used
            ]
            shifts += np.hstack(steps) @ np.hstack([factors[i] for i in used]).T
        return self.shifted(shifts), ratios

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


def _without(factor: Array, stated: Array) -> Array:
    """A square root of `factor` `factor`' - `stated`' `stated`."""
    sizes = np.linalg.norm(factor, axis=1, keepdims=True) + 1e-300
    rest = (factor / sizes) @ (factor / sizes).T - (stated.T / sizes) @ (stated.T / sizes).T
    variances, axes = np.linalg.eigh(rest)
    return sizes * axes * np.sqrt(variances.clip(0))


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
