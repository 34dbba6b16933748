"""Distributions over the whitened coordinates z, from which proposals are made."""

import math
from typing import Protocol

import numpy as np

from ppe_framework.plugin import Approximation, Array, Posterior, Ridge, StandardForm


class Component(Protocol):
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, dimension)`. A draw outside the posterior's limits is not finite."""

    def log_density(self, z: Array) -> Array:
        """`(k,)`, normalised."""


class Student:
    """A multivariate t with scale matrix `spread @ spread.T`."""

    def __init__(self, centre: Array, spread: Array, dof: float) -> None:
        self.centre, self.spread, self.dof = centre, spread, dof
        self.inverse = np.linalg.inv(spread)
        size = len(centre)
        self._constant = math.lgamma((dof + size) / 2) - math.lgamma(dof / 2)
        self._constant -= size / 2 * math.log(dof * math.pi) + np.linalg.slogdet(spread)[1]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, len(self.centre)))
        normal *= np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
        return self.centre + normal @ self.spread.T

    def distances(self, z: Array) -> Array:
        """Squared Mahalanobis distances."""
        offsets = self.inverse @ (z - self.centre).T
        return np.einsum("ik,ik->k", offsets, offsets)

    def log_density(self, z: Array) -> Array:
        return self._constant - (self.dof + z.shape[1]) / 2 * np.log1p(self.distances(z) / self.dof)

    def refitted(self, z: Array, weights: Array) -> "Student":
        """One EM step, shrunk towards the present fit by as much as the weights are few."""
        size = z.shape[1]
        weights = weights / weights.sum()
        trust = 1 / (1 + (size + 3) * (weights @ weights))
        weights = weights * (self.dof + size) / (self.dof + self.distances(z))
        offsets = (z - self.centre) @ self.inverse.T
        shift = trust * (weights @ offsets) / weights.sum()
        offsets -= shift
        scatter = trust * (offsets.T * weights) @ offsets + (1 - trust) * np.eye(size)
        root = np.linalg.cholesky(scatter + 1e-12 * np.trace(scatter) * np.eye(size))
        return Student(self.centre + self.spread @ shift, self.spread @ root, self.dof)


class AlongRidge:
    """A position from the ridge's marginal density, and heavy-tailed offsets across it."""

    def __init__(self, posterior: Posterior, ridge: Ridge) -> None:
        self.whitening, self.ridge = posterior.whitening, ridge
        size = posterior.dimension - 1
        self.offsets = Student(np.zeros(size), np.eye(size), 4 + size)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        positions = self.ridge.sample_positions(count, rng)
        offsets = self.offsets.sample(count, rng)
        return self.whitening.unconstrain(self.ridge.place(positions, offsets))

    def log_density(self, z: Array) -> Array:
        values, log_volume = self.whitening.constrain(z)
        offsets, density = self.ridge.measure(values)
        return density + self.offsets.log_density(offsets) + log_volume


class ClosedForm:
    """N(a, V_a) or N(a, V_a^Q), which are Gaussian in the user's own parameters."""

    def __init__(self, posterior: Posterior, approximation: Approximation) -> None:
        self.whitening, self.form = posterior.whitening, StandardForm(approximation)
        self.dimension = posterior.dimension

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, self.dimension))
        return self.whitening.unconstrain(self.form.values(normal))

    def log_density(self, z: Array) -> Array:
        values, log_volume = self.whitening.constrain(z)
        return self.form.log_density(values) + log_volume
