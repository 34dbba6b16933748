"""The model's values at the data's x, apart from the data."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local


@dataclass(frozen=True)
class ModelValues:
    """Those of all the data sets of `likelihood`, times `weights`, `(m,)`."""

    likelihood: Likelihood
    weights: Array | float = 1.0

    @classmethod
    def in_noise_units(cls, likelihood: Likelihood, levels: Array) -> "ModelValues":
        """Roughly, since correlations are left out and the weights are held."""
        sigmas = [
            np.broadcast_to(p.term.dataset.noise.sigma, p.term.size) for p in likelihood.parts
        ]
        return cls(likelihood, likelihood.weights(levels) / np.hstack(sigmas))

    def values(self, points: Array) -> Array:
        """`(k, n)` to `(k, m)`."""
        parts = self.likelihood.parts
        own = [part.term.evaluator.values(points[:, part.columns]) for part in parts]
        return np.hstack(own) * self.weights

    def jacobian(self, points: Array) -> Array:
        """`(k, n, m)`."""
        rows = np.zeros((*points.shape, self.likelihood.size))
        for part in self.likelihood.parts:
            own, x = points[:, part.columns], part.term.dataset.x
            x = np.broadcast_to(x, (len(own), *x.shape)) if part.term.dataset.x_noise else None
            rows[:, part.columns, part.rows] = part.term.evaluator.linearise(own, x)[1]
        return rows * self.weights

    def matched(self, points: Array, target: Array, free: Array, limits: Array) -> Local:
        """From `points`, the `free` parameters that come nearest to the curve `target`, `(m,)`."""
        held, tolerance = np.broadcast_to(~free, points.shape), (1e-13 * lengths(target)) ** 2
        gap = Gap(self, target, *limits)
        return descend(gap, points, held=held, tolerance=tolerance, iterations=3)[0]


@dataclass
class Gap:
    """Half the squared distance from the predictions to a `target`, as a surface to descend."""

    predictions: ModelValues
    target: Array
    lower: Array
    upper: Array

    def values(self, points: Array) -> Array:
        squares = [
            lengths(self.predictions.values(points[rows]) - self.target) ** 2
            for rows in self.predictions.likelihood.batches(len(points))
        ]
        return np.fmin(np.concatenate(squares) / 2, np.inf)

    def local(self, points: Array, rough: bool = False) -> Local:
        model = self.predictions
        parts = (points[rows] for rows in model.likelihood.batches(len(points)))
        return Local.join(
            [
                Local.of_squares(at, model.values(at) - self.target, model.jacobian(at))
                for at in parts
            ]
        )
