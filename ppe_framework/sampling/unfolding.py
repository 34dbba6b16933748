"""The likelihood times the prior, with each point standing for all its twins.

Draws from a cover q of one twin, mapped by every symmetry g, are draws from a mixture over them
all. The likelihood L is the same at each, so a draw's weight is L sum(prior(g)) / sum(q(g)),
however much the twins overlap and whether or not their priors are equal.
"""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.posterior.constants import log_prior
from ppe_framework.posterior.twin_group import TwinGroup
from ppe_framework.sampling.integral import Cover

FEW = 8  # symmetries, which are all summed; of more, so many are drawn for each batch
OVERLAP = -14.0  # the log of a ratio of the cover's densities, below which an image is left out


class Unfolded:
    """Up to the constants of the likelihood and the prior. `probes` are points of the posterior."""

    def __init__(
        self,
        likelihood: Likelihood,
        symmetries: TwinGroup,
        probes: Array,
        rng: np.random.Generator,
    ) -> None:
        self.likelihood, self.symmetries, self.rng = likelihood, symmetries, rng
        self.limits, self.every = likelihood.problem.support, np.arange(len(symmetries))
        self.probes = probes
        self._near: tuple[Cover | None, Array] = None, self.every[1:]
        if len(symmetries) > FEW:
            logs = self._log_priors(symmetries.images(self.every, probes))
            chances = np.nanmean(np.exp(logs - np.logaddexp.reduce(logs)), axis=1)
            self.chances = 0.98 * chances + 0.02 / len(chances)

    def log_density(self, values: Array) -> Array:
        density = self._log_twins_prior(values)
        rows = np.isfinite(density) & self._holds(values)
        points, levels = np.split(values[rows], [len(self.likelihood.parameters.names)], axis=1)
        density[~rows] = -np.inf
        density[rows] += self.likelihood.log_density(points, levels)
        for part in self.likelihood.parts:
            density[rows] += part.term.log_volume(points[:, part.columns])
        return density

    def log_overlap(self, cover: Cover, values: Array, own: Array) -> Array:
        for which in self._overlapping(cover)[:, None]:
            image = self.symmetries.images(which, values)[0]
            own = np.logaddexp(own, cover.log_density(image))
        return own

    def _overlapping(self, cover: Cover) -> Array:
        """The symmetries that take some of the cover's mass to more of it."""
        if len(self.every) > FEW and self._near[0] is not cover:
            images = self.symmetries.images(self.every, self.probes)
            logs = cover.log_density(images.reshape(-1, images.shape[2])).reshape(len(images), -1)
            self._near = cover, self.every[1:][(logs[1:] - logs[0] > OVERLAP).any(axis=1)]
        return self._near[1]

    def _log_twins_prior(self, values: Array) -> Array:
        if len(self.every) <= FEW:
            return np.logaddexp.reduce(self._log_priors(self.symmetries.images(self.every, values)))
        # A sample of the twins for each point, which leaves the weights unbiased.
        ladder = (np.arange(FEW)[:, None] + self.rng.random(len(values))) / FEW
        chosen = np.searchsorted(np.cumsum(self.chances), ladder).clip(max=len(self.every) - 1)
        size, images = self.symmetries.shifts.shape[1], np.tile(values, (FEW, 1, 1))
        for image, which in zip(images, chosen, strict=True):
            moved = np.vecdot(self.symmetries.matrices[which], values[:, None, :size])
            image[:, :size] = moved + self.symmetries.shifts[which]
        return np.logaddexp.reduce(self._log_priors(images) - np.log(FEW * self.chances[chosen]))

    def _log_priors(self, images: Array) -> Array:
        inside, density = self._holds(images), np.full(images.shape[:-1], -np.inf)
        density[inside] = log_prior(self.likelihood.problem, images[inside])
        return density

    def _holds(self, values: Array) -> Array:
        return np.asarray(((values > self.limits[0]) & (values < self.limits[1])).all(axis=-1))
