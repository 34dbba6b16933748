"""Metropolis-Hastings moves for a population of points, each good at something else."""

from collections.abc import Callable

import numpy as np

from ppe_framework.plugin import Array, Posterior
from ppe_samplers.components import Student
from ppe_samplers.mixture import Mixture

TARGET_ACCEPTANCE = 0.3


class Moves:
    """Each move takes `(k, dimension)` points to proposals and the log of q(back) / q(forth).

    `learn` fits the moves to a population. They stay as they are until it is called again.
    """

    def __init__(self, posterior: Posterior, mixture: Mixture, rng: np.random.Generator) -> None:
        self.posterior, self.mixture, self.rng = posterior, mixture, rng
        self.bulk = Student(np.zeros(posterior.dimension), np.eye(posterior.dimension), 30)
        self.archive = np.empty((0, posterior.dimension))
        self.sizes = {"autoregressive": 0.5, "differential": 1.0}

    def learn(self, z: Array, weights: Array, grow: bool) -> None:
        self.mixture = self.mixture.refitted(z, weights, grow=grow)
        for _ in range(3):
            self.bulk = self.bulk.refitted(z, weights)
        self.archive = z[self.rng.choice(len(z), len(z), p=weights)]

    def sweep(
        self, z: Array, density: Array, target: Callable[[Array], Array], *, tune: bool = False
    ) -> None:
        """Try every move on every point, in place. `density` is `target` at `z`."""
        moves = [self.independent, self.autoregressive, self.differential]
        for move in moves + [self.slide] * bool(self.posterior.ridges):
            proposed, correction = move(z)
            new = target(proposed)
            taken = -self.rng.standard_exponential(len(z)) < new - density + correction
            z[taken], density[taken] = proposed[taken], new[taken]
            if tune and move.__name__ in self.sizes:
                size = self.sizes[move.__name__] * np.exp(2 * (taken.mean() - TARGET_ACCEPTANCE))
                self.sizes[move.__name__] = float(np.clip(size, 1e-3, 1))

    def independent(self, z: Array) -> tuple[Array, Array]:
        """A fresh draw from the mixture, which crosses between modes."""
        proposed = self.mixture.sample(len(z), self.rng)
        back, forth = np.split(self.mixture.log_density(np.vstack([z, proposed])), 2)
        return proposed, back - forth

    def autoregressive(self, z: Array) -> tuple[Array, Array]:
        """A step that leaves the fitted t invariant, so it need not shrink as dimensions grow."""
        bulk, size = self.bulk, self.sizes["autoregressive"]
        chi_squared = self.rng.chisquare(bulk.dof + z.shape[1], len(z))
        scale = np.sqrt((bulk.dof + bulk.distances(z)) / chi_squared)[:, None]
        noise = scale * self.rng.standard_normal(z.shape) @ bulk.spread.T
        proposed = bulk.centre + np.sqrt(1 - size**2) * (z - bulk.centre) + size * noise
        return proposed, bulk.log_density(z) - bulk.log_density(proposed)

    def differential(self, z: Array) -> tuple[Array, Array]:
        """The difference of two earlier points, at many scales, in all or a few coordinates."""
        first, second = self.archive[self.rng.integers(len(self.archive), size=(2, len(z)))]
        chosen = self.rng.random(z.shape) < self.rng.choice([1, 2 / z.shape[1]], (len(z), 1))
        scale = self.sizes["differential"] * 10 ** self.rng.uniform(-1, 0.3, (len(z), 1))
        scale *= 1.7 / np.sqrt(np.maximum(chosen.sum(axis=1, keepdims=True), 1))
        return z + chosen * scale * (first - second), np.zeros(len(z))

    def slide(self, z: Array) -> tuple[Array, Array]:
        """A new position on one ridge, at the same offsets across it."""
        whitening, ridges = self.posterior.whitening, self.posterior.ridges
        ridge = ridges[self.rng.integers(len(ridges))]
        values, log_volume = whitening.constrain(z)
        offsets, back = ridge.measure(values)
        moved = ridge.place(ridge.sample_positions(len(z), self.rng), offsets)
        proposed = whitening.unconstrain(moved)
        forth = ridge.measure(moved)[1] + whitening.constrain(proposed)[1]
        return proposed, back + log_volume - forth
