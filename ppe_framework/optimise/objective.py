"""What the optimiser minimises: minus a log density, with the noise levels integrated out."""

from copy import copy
from typing import Any, Self

import numpy as np

from ppe_framework.base.limits import within
from ppe_framework.base.linear_algebra import lengths, triangle, upper_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood, Misfit
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.domain import Domain
from ppe_framework.problem.logarithms import logarithms


class Objective:
    """Least squares, or with `posterior` the likelihood times the prior.

    Under the prior 1/sigma, a level with c residuals whose squares sum to S integrates to
    S^(-c/2). Another prior is mimicked by changing `counts` and `offsets`, which add to S.
    `squares` treats all noise as Gaussian. `stiffness`, `(n,)`, is curvature that the Jacobian
    can't show. A step leaves the share `caution` of the way to a bound, where a slow model, such
    as an integrator, may never return, and where a noise's scale has no slope left.
    """

    def __init__(self, likelihood: Likelihood, *, posterior: bool, squares: bool = True) -> None:
        parameters = likelihood.parameters
        self.likelihood = likelihood
        self.squares, self.is_posterior = squares, posterior
        self.caution = 0.0 if likelihood.is_batched and not parameters.of_noise.any() else 0.1
        self.is_eager = not likelihood.is_cost_known
        self.level_limits: Array | None = None
        self.prior = parameters.density() if posterior and parameters.priors else None
        own = self.prior or parameters
        self.domain = Domain.of(likelihood)
        self.lower, self.upper = self.domain.limits.clip(own.lower, own.upper)
        self.counts = likelihood.counts.astype(float)
        self.magnitudes = _magnitudes(likelihood)
        self.rounding = (np.finfo(float).eps * self.magnitudes[:-1]) ** 2 + 1e-200
        self.offsets = self.rounding.copy()
        self.has_jeffreys = np.zeros(len(self.lower), dtype=bool)
        self.logarithms = logarithms(parameters)
        # That of a Gaussian as wide as the bounds. A rate often ceases to matter before its bound.
        self.stiffness = np.sqrt(12) / (own.upper - own.lower) * (posterior | self.logarithms)

    @property
    def is_plain(self) -> bool:
        """Whether it has the minima of one unweighted sum of squares."""
        counts = self.likelihood.counts
        return not self.prior and self.squares and counts.tolist() in ([], [self.likelihood.size])

    def changed(self, **attributes: Any) -> Self:
        """A copy with other `attributes`. An objective that others hold never changes."""
        other = copy(self)
        for name, value in attributes.items():
            setattr(other, name, value)
        return other

    def within(self, domain: Domain) -> Self:
        """The same inside `domain`, which may have been found under another noise."""
        if domain.limits.shape != self.domain.limits.shape:
            domain = domain.resized(self.likelihood)
        own = self.prior or self.likelihood.parameters
        lower, upper = domain.limits.clip(own.lower, own.upper)
        return self.changed(domain=domain, lower=lower, upper=upper)

    def values(self, points: Array) -> Array:
        """`(k,)`, and infinite where the model fails."""
        total = self._total(self.likelihood.misfit(points, squares=self.squares))
        if self.prior:
            total -= self.prior.log_density(points)
        return np.where(np.isfinite(total), total, np.inf)

    def local(self, points: Array, rough: bool = False) -> Local:
        if len(points) == 1:
            return self._local(points, rough)
        parts = [self._local(points[s], rough) for s in self.likelihood.batches(len(points))]
        return parts[0] if len(parts) == 1 else Local.join(parts)

    def gradients(self, points: Array) -> tuple[Array, Array]:
        """The values and their gradients, `(k, n)`, which cost less than `local`."""
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        for rows in self.likelihood.batches(len(points)):
            expansion = self.likelihood.expand(points[rows], squares=self.squares, curved=False)
            values[rows] = self._total(expansion.misfit)
            gradients[rows] = self.likelihood.slope(expansion, self.levels(expansion.misfit))
        if self.prior:
            density, slope, _ = self.prior.expand(points)
            return values - density, gradients - slope
        return values, gradients

    def bowl(self, optimum: Local, points: Array) -> Array:
        """The rise from `optimum` to `points` that its curvature predicts."""
        return self.rise(lengths((points - optimum.points) @ optimum.root.T))

    def rise(self, distances: Array) -> Array:
        """That of a linear model, at `distances` in standard deviations."""
        total = self.counts.sum()
        return total / 2 * np.log1p(distances**2 / total) if total else distances**2 / 2

    def towards(self, origin: Array, points: Array) -> Array:
        """`points`, or short of any bound that is in the way from `origin`."""
        return within(origin, points, self.lower, self.upper, 0.03)

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def levels(self, misfit: Misfit) -> Array:
        """Those that suit `misfit`, `(k, g)`."""
        levels = np.sqrt((misfit.squares + self.offsets) / self.counts)
        return levels if self.level_limits is None else levels.clip(*self.level_limits)

    def at_noise_bounds(self, local: Local) -> Array:
        """Which of the noise's parameters press on a limit, so that they have no curvature."""
        gaps = np.where(local.gradient >= 0, local.points - self.lower, self.upper - local.points)
        is_close = gaps * (np.abs(local.gradient) + lengths(local.root, -2)) < 1e-2
        return is_close & self.likelihood.parameters.of_noise

    def collapsed(self, local: Local) -> Array:
        """Which of the noise's parameters are on their way to an open end of their range, as a
        scale to 0, with the density rising for ever.
        """
        parameters, points, gradient = self.likelihood.parameters, local.points, local.gradient
        if not parameters.of_noise.any():
            return np.zeros(points.shape, dtype=bool)
        if self.prior:  # the spike of a proper prior has a finite mass
            slopes = self.prior.expand(np.atleast_2d(points))[1].reshape(points.shape)
            gradient = gradient + slopes * ~parameters.flat
        ends = np.where(gradient > 0, *self.likelihood.supports)
        is_open = ends == np.where(gradient > 0, parameters.lower, parameters.upper)
        gaps, start = np.abs(points - ends), parameters.start
        is_steep = (gaps < 1e-3 * np.abs(start - ends)) & (gaps * np.abs(gradient) > 0.4)
        is_endless = (self.likelihood.exponents < 0) & (points > 1e18 * start)  # as a precision
        return (is_open & is_steep) | is_endless

    def _local(self, points: Array, rough: bool) -> Local:
        misfit, pulls, rows, more = self.likelihood.expand(
            points, squares=self.squares, rough=rough
        )
        values, levels = self._total(misfit), self.levels(misfit)
        weights = self.likelihood.weights(levels)
        if weights.shape[1] > 1 or more is not None:
            pulls, rows, weights = pulls * weights, rows * weights[:, None], np.ones((1, 1))
        gradient = np.vecdot(rows, pulls[:, None]) * weights**2
        if more is not None:
            gradient += more.sum(axis=2)
            is_free = np.ones(levels.shape, dtype=bool)
            if self.level_limits is not None:
                is_free = (levels > self.level_limits[0]) & (levels < self.level_limits[1])
            rows = self.likelihood.curvature_rows(pulls, rows, more, is_free)
        root = triangle(rows) * weights[:, None]
        extra = []
        if self.prior:
            density, slope, prior_root = self.prior.expand(points)
            values, gradient, extra = values - density, gradient - slope, [prior_root]
        if self.stiffness.any():
            extra.append(np.broadcast_to(np.diag(self.stiffness), root.shape))
        if extra:
            root = upper_root(np.concatenate([root, *extra], axis=1))
        return Local(points.copy(), values, gradient, root, levels).screened()

    def _total(self, misfit: Misfit) -> Array:
        if self.level_limits is not None:
            levels = self.levels(misfit)
            terms = misfit.squares / levels**2 / 2 + self.counts * np.log(levels)
            return misfit.known + terms.sum(axis=1)
        return misfit.known + np.log(misfit.squares + self.offsets) @ self.counts / 2


def _magnitudes(likelihood: Likelihood) -> Array:
    """The length of the whitened data under each level, and last of those under none."""
    squares = np.zeros(len(likelihood.counts) + 1)
    for part in likelihood.parts:
        y = part.term.dataset.noise.whiten(part.term.dataset.observations.values)
        groups = likelihood.groups[part.rows]
        if len(part.levels) > 1:
            squares += np.bincount(groups, y**2, minlength=len(squares))
        else:
            squares[groups[0]] += y @ y
    return np.sqrt(squares)
