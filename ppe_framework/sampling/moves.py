"""Moves along the posterior's ridges, whose far ends other proposals miss."""

from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.ridges import Ridge
from ppe_framework.sampling.student import Student


class Move(NamedTuple):
    """Proposed points `z`, `(k, dimension)`, and the log of q(back) / q(forth), `(k,)`."""

    z: Array
    log_ratio: Array

    @classmethod
    def checked(cls, origin: Array, z: Array, log_ratio: Array) -> "Move":
        """A point outside the posterior's limits gives way to one that is sure to be refused."""
        usable = np.isfinite(log_ratio + z.sum(axis=1))
        return cls(np.where(usable[:, None], z, origin), np.where(usable, log_ratio, -np.inf))


def slide(posterior: Posterior, z: Array, rng: np.random.Generator) -> Move:
    """To a new position on one of the ridges, at the same offsets across it."""
    whitening, ridge = posterior.whitening, posterior.ridges[rng.integers(len(posterior.ridges))]
    values, log_volume = whitening.constrain(z)
    offsets, back = ridge.measure(values)
    moved = ridge.place(ridge.sample_positions(len(z), rng), offsets)
    proposed = whitening.unconstrain(moved)
    forth = ridge.measure(moved)[1] + whitening.constrain(proposed)[1]
    return Move.checked(z, proposed, back + log_volume - forth)


class AlongRidge:
    """A position from the ridge's marginal density, and heavy-tailed offsets across it."""

    def __init__(self, posterior: Posterior, ridge: Ridge) -> None:
        self.posterior, self.ridge = posterior, ridge
        size = posterior.dimension - 1
        self.offsets = Student(np.zeros(size), np.eye(size), 4 + size)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        positions = self.ridge.sample_positions(count, rng)
        offsets = self.offsets.sample(count, rng)
        return self.posterior.whitening.unconstrain(self.ridge.place(positions, offsets))

    def log_density(self, z: Array) -> Array:
        values, log_volume = self.posterior.constrained(z)
        offsets, density = self.ridge.measure(values)
        return density + self.offsets.log_density(offsets) + log_volume
