"""The multivariate Student's t distribution, as a proposal that can be fitted to draws."""

import math

import numpy as np

from ppe_framework.base.types import Array


class Student:
    """With the scale matrix `spread @ spread.T`. Points `z` are `(k, dimension)`."""

    def __init__(self, centre: Array, spread: Array, dof: float) -> None:
        self.centre, self.spread, self.dof = centre, spread, dof
        self.inverse = np.linalg.inv(spread)
        size = len(centre)
        self._constant = math.lgamma((dof + size) / 2) - math.lgamma(dof / 2)
        self._constant -= size / 2 * math.log(dof * math.pi) + np.linalg.slogdet(spread)[1]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((len(self.centre), count))  # NumPy is fast along long rows
        normal *= np.sqrt(self.dof / rng.chisquare(self.dof, count))
        return (self.spread @ normal + self.centre[:, None]).T

    def distances(self, z: Array) -> Array:
        """Squared Mahalanobis distances."""
        offsets = self.inverse @ z.T - (self.inverse @ self.centre)[:, None]
        return np.einsum("ik,ik->k", offsets, offsets)

    def log_density(self, z: Array) -> Array:
        return self._constant - (self.dof + z.shape[1]) / 2 * np.log1p(self.distances(z) / self.dof)

    def refitted(self, z: Array, weights: Array, memory: float = 1) -> "Student":
        """One EM step, shrunk towards the present fit by as much as the weights are few.

        `memory` is how many of the points it takes to make an independent one.
        """
        size = z.shape[1]
        weights = weights / weights.sum()
        trust = 1 / (1 + memory * (size + 3) * (weights @ weights))
        weights = weights * (self.dof + size) / (self.dof + self.distances(z))
        offsets = (z - self.centre) @ self.inverse.T
        shift = trust * (weights @ offsets) / weights.sum()
        offsets -= shift
        scatter = trust * (offsets.T * weights) @ offsets + (1 - trust) * np.eye(size)
        root = np.linalg.cholesky(scatter + 1e-12 * np.trace(scatter) * np.eye(size))
        return Student(self.centre + self.spread @ shift, self.spread @ root, self.dof)
