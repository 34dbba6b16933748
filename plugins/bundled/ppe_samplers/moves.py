"""Metropolis-Hastings moves for a population of points, each good at something else."""

from collections.abc import Callable

import numpy as np

from ppe_framework.plugin import Array, Mixture, Move, Posterior, Student, slide

TARGET_ACCEPTANCE = 0.3  # near the best for a random walk: more means shorter steps


class Moves:
    """`learn` fits the moves to a population. They stay as they are until it is called again."""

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
        moves = {
            "jump": lambda z: self.mixture.jump(z, self.rng),
            "autoregressive": self.autoregressive,
            "differential": self.differential,
        }
        if self.posterior.ridges:
            moves["slide"] = lambda z: slide(self.posterior, z, self.rng)
        for name, propose in moves.items():
            move = propose(z)
            new = target(move.z)
            taken = -self.rng.standard_exponential(len(z)) < new - density + move.log_ratio
            z[taken], density[taken] = move.z[taken], new[taken]
            if tune and name in self.sizes:
                size = self.sizes[name] * np.exp(2 * (taken.mean() - TARGET_ACCEPTANCE))
                self.sizes[name] = float(np.clip(size, 1e-3, 1))

    def autoregressive(self, z: Array) -> Move:
        """A step that leaves the fitted t invariant, so it need not shrink as dimensions grow."""
        bulk, size = self.bulk, self.sizes["autoregressive"]
        chi_squared = self.rng.chisquare(bulk.dof + z.shape[1], len(z))
        scale = np.sqrt((bulk.dof + bulk.distances(z)) / chi_squared)[:, None]
        noise = scale * self.rng.standard_normal(z.shape) @ bulk.spread.T
        proposed = bulk.centre + np.sqrt(1 - size**2) * (z - bulk.centre) + size * noise
        return Move(proposed, bulk.log_density(z) - bulk.log_density(proposed))

    def differential(self, z: Array) -> Move:
        """The difference of two earlier points, at many scales, in all or a few coordinates."""
        first, second = self.archive[self.rng.integers(len(self.archive), size=(2, len(z)))]
        chosen = self.rng.random(z.shape) < self.rng.choice([1, 2 / z.shape[1]], (len(z), 1))
        scale = self.sizes["differential"] * 10 ** self.rng.uniform(-1, 0.3, (len(z), 1))
        scale *= 1.7 / np.sqrt(np.maximum(chosen.sum(axis=1, keepdims=True), 1))
        return Move(z + chosen * scale * (first - second), np.zeros(len(z)))
