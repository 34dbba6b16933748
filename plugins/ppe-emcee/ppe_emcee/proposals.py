"""Proposals for emcee's Metropolis-Hastings move, from what the core knows of the posterior.

Each takes the walkers, `(k, dimension)`, and gives new points and the log of Hastings' ratio.
"""

from collections.abc import Sequence

import numpy as np

from ppe_framework.plugin import Array, Peak, Posterior

DOF = 4  # plus the dimension, as heavy tails waste more proposals in many
TRUST = 30  # in a refit, the old peak counts as this many draws for each dimension


class Jumps:
    """A Student's t distribution at each peak, so walkers cross between modes in one step."""

    def __init__(self, peaks: Sequence[Peak]) -> None:
        self.peaks = peaks
        self.dof = DOF + len(peaks[0].centre)
        weights = np.array([peak.weight for peak in peaks]) + 0.1 / len(peaks)
        self.weights = weights / weights.sum()
        self._inverses = [np.linalg.inv(peak.spread) for peak in peaks]
        self._heights = np.log(self.weights) + np.linalg.slogdet(self._inverses)[1]

    def __call__(self, z: Array, random: np.random.RandomState) -> tuple[Array, Array]:
        proposed = random.standard_normal(z.shape)
        proposed *= np.sqrt(self.dof / random.chisquare(self.dof, (len(z), 1)))
        chosen = np.searchsorted(self.weights.cumsum()[:-1], random.random_sample(len(z)))
        for i, peak in enumerate(self.peaks):
            proposed[chosen == i] = peak.centre + proposed[chosen == i] @ peak.spread.T
        return proposed, self._log_densities(z)[1] - self._log_densities(proposed)[1]

    def refitted(self, z: Array) -> "Jumps":
        """Each peak moved towards the mean and covariance of its share of `z`, `(k, dimension)`."""
        each, total = self._log_densities(z)
        peaks = []
        for peak, shares in zip(self.peaks, np.exp(each - total), strict=True):
            trust = TRUST * z.shape[1]
            count = shares.sum() + trust
            centre = (shares @ z + trust * peak.centre) / count
            scatter = (shares * (z - centre).T) @ (z - centre) + trust * peak.spread @ peak.spread.T
            peaks.append(Peak(shares.mean(), centre, np.linalg.cholesky(scatter / count)))
        return Jumps(peaks)

    def _log_densities(self, z: Array) -> tuple[Array, Array]:
        """Of each peak, `(peak, k)`, and of the mixture, up to one constant."""
        pairs = zip(self.peaks, self._inverses, strict=True)
        offsets = np.array([(z - peak.centre) @ inverse.T for peak, inverse in pairs])
        falls = (self.dof + z.shape[1]) / 2 * np.log1p(np.vecdot(offsets, offsets) / self.dof)
        each = self._heights[:, None] - falls
        return each, np.logaddexp.reduce(each)


class Slides:
    """To a new place along one of the ridges, at the same offset across it."""

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.whitening, self.ridges, self.rng = posterior.whitening, posterior.ridges, rng

    def __call__(self, z: Array, random: np.random.RandomState) -> tuple[Array, Array]:
        ridge = self.ridges[random.randint(len(self.ridges))]

        def measure(points: Array) -> tuple[Array, Array]:
            values, log_volume = self.whitening.constrain(points)
            offsets, log_density = ridge.measure(values)
            return offsets, log_density + log_volume

        offsets, before = measure(z)
        positions = ridge.sample_positions(len(z), self.rng)
        proposed = self.whitening.unconstrain(ridge.place(positions, offsets))
        ratios = before - measure(proposed)[1]
        usable = np.isfinite(ratios + proposed.sum(axis=1))
        return np.where(usable[:, None], proposed, z), np.where(usable, ratios, -np.inf)
