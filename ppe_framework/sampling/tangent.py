"""Proposals in tangent-plane coordinates: randomise-then-optimise (Bardsley and others, 2014).

Let r be the whitened residuals, and Q an orthonormal basis of their Jacobian J at a point amid the
mass. In u = Q'r, Jeffreys' posterior is the likelihood times sqrt(det J'J) / |det Q'J|. All
parameter-effects curvature is gone, so a t distribution in u is close to it. Newton's method finds
the parameters from u. What the data don't hold, such as a prior or the noise, enters u linearly.

The map can fold over. This proposal has density only where Newton's method leads back, so it must
be mixed with another that reaches the rest.
"""

import numpy as np

from ppe_framework.base.limits import within
from ppe_framework.base.linear_algebra import covariance_root, lengths
from ppe_framework.base.types import Array
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.whitening import log_level_law
from ppe_framework.sampling.student import Student

STEPS = 10  # more reach a little more of the tails, which the other proposals cover anyway
ARRIVED = 0.03  # in u, before a last step; it leaves an error of about 1% in a weight
PROGRESS = 0.8  # the share of the gap that a step may leave. More means no solution in the bounds
SAME = 0.2  # standard deviations, between a point and where Newton's method leads back to


class TangentPlane:
    """A `Proposal` for a `posterior` that `suits`."""

    def __init__(self, posterior: Posterior) -> None:
        assert posterior.objective
        self.posterior, self.likelihood = posterior, posterior.objective.likelihood
        likelihood, objective, size = self.likelihood, posterior.objective, posterior.size
        self.origin = posterior.values(posterior.peaks[0].centre)[:size]
        here = objective.local(self.origin[None])[0]
        self.spread = covariance_root(here.root)
        self.inverse = np.linalg.inv(self.spread)
        deviations, jacobian = (one[0] for one in likelihood.deviations(self.origin[None]))
        ratios = lengths(likelihood.information(self.origin), 0) / lengths(jacobian, 0)
        weights = np.where(np.isfinite(ratios), ratios, 1) * likelihood.weights(here.levels)
        seen = self.spread.T @ jacobian * weights
        self.basis, self.base = (seen * weights).T, deviations
        self.rest = self.inverse.T @ (np.eye(size) - seen @ seen.T)
        self.centre = -here.gradient @ self.spread
        dofs = np.maximum(objective.counts * (1 - np.vdot(seen, seen) / likelihood.size), 1)
        shift, self.level_width = log_level_law(objective.counts, dofs)
        self.reference = np.log(here.levels)
        self.level_centre = self.reference + shift
        self.coupling = np.vdot(seen, seen) / size * likelihood.counts / likelihood.size
        dimension = posterior.dimension
        self.standard = Student(np.zeros(dimension), np.eye(dimension), 10 + 2 * dimension)
        self._drawn: dict[bytes, float] = {}

    @staticmethod
    def suits(posterior: Posterior) -> bool:
        """Whether it has residuals, and one mode in which every component is present."""
        is_plain = not (posterior.faint or posterior.has_edges or posterior.modes_apart)
        return is_plain and posterior.objective is not None and posterior.likelihood.has_residuals

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        standard, size = self.standard.sample(count, rng), len(self.origin)
        logs = self.level_centre + self.level_width * standard[:, size:]
        points, log_slopes = self._solved(self.centre + standard[:, :size] * self._scales(logs))
        found, z = np.isfinite(log_slopes), np.full(standard.shape, np.nan)
        z[found] = self.posterior.whitening.unconstrain(np.hstack([points, np.exp(logs)])[found])
        densities = self._log_density(standard, logs, log_slopes)
        self._drawn = dict(zip((row.tobytes() for row in z), densities.tolist(), strict=True))
        return z

    def log_density(self, z: Array) -> Array:
        """Of its own last draws it is known. Any other point is tested for the way back."""
        density = np.array([self._drawn.get(row.tobytes(), np.nan) for row in z])
        rows = np.flatnonzero(np.isfinite(z).all(axis=1))
        values, log_volume = self.posterior.whitening.constrain(z[rows])
        if (is_new := np.isnan(density[rows]) & np.isfinite(log_volume)).any():
            density[rows[is_new]] = self._tested(values[is_new])
        density[rows] += log_volume
        return np.where(np.isfinite(density), density, -np.inf)

    def _tested(self, values: Array) -> Array:
        points, logs = values[:, : len(self.origin)], np.log(values[:, len(self.origin) :])
        u, slopes = self._coordinates(points)
        back, log_slopes = self._solved(u)
        log_slopes[~(lengths(np.vecdot(slopes, (back - points)[:, None])) < SAME)] = -np.inf
        levels = (logs - self.level_centre) / self.level_width
        standard = np.hstack([(u - self.centre) / self._scales(logs), levels])
        return self._log_density(standard, logs, log_slopes)

    def _log_density(self, standard: Array, logs: Array, log_slopes: Array) -> Array:
        """In the user's own parameters."""
        volume = len(self.origin) * np.log(self._scales(logs)[:, 0])
        volume += logs.sum(axis=1) + np.log(self.level_width).sum()
        return self.standard.log_density(standard) + log_slopes - volume

    def _scales(self, logs: Array) -> Array:
        """The parameters widen with the noise, as far as the data hold them: `(k, 1)`."""
        return np.exp((logs - self.reference) @ self.coupling)[:, None]

    def _coordinates(self, points: Array) -> tuple[Array, Array]:
        """u, `(k, n)`, and its slopes in the parameters, `(k, n, n)`."""
        u, slopes = np.empty(points.shape), np.empty((*points.shape, points.shape[1]))
        held = np.where(self.likelihood.parameters.of_noise, self.origin, points)
        for rows in self.likelihood.batches(len(points)):
            deviations, jacobian = self.likelihood.deviations(held[rows])
            u[rows] = (deviations - self.base) @ self.basis
            slopes[rows] = (jacobian @ self.basis + self.rest).swapaxes(1, 2)
        return u + (points - self.origin) @ self.rest, slopes

    def _solved(self, u: Array) -> tuple[Array, Array]:
        """The points, and log |det du/dx| there, which is -inf where there is none."""
        limits = self.posterior.limits
        points = within(self.origin, self.origin + u @ self.spread.T, limits[0], limits[1], 0.2)
        log_slopes, last = np.full(len(u), -np.inf), np.full(len(u), np.inf)
        active = np.flatnonzero(np.isfinite(u).all(axis=1))
        for step in range(STEPS):
            reached, slopes = self._coordinates(points[active])
            gaps = lengths(u[active] - reached)
            volumes = np.linalg.slogdet(np.nan_to_num(slopes, posinf=0, neginf=0))[1]
            going = np.isfinite(gaps + volumes) & ((gaps < PROGRESS * last[active]) | (step < 3))
            last[active], active = gaps, active[going]
            moves = np.linalg.solve(slopes[going], (u[active] - reached[going])[..., None])[..., 0]
            wanted = points[active] + moves
            points[active] = within(points[active], wanted, limits[0], limits[1], 0.2)
            arrived = (gaps[going] < ARRIVED) & (points[active] == wanted).all(axis=1)
            log_slopes[active[arrived]] = volumes[going][arrived]
            if not len(active := active[~arrived]):
                break
        return points, log_slopes
