"""One data set's share of the likelihood, as a function of its own parameters."""

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.types import Array
from ppe_framework.models.derivatives import Derivatives
from ppe_framework.models.evaluation import Evaluator, probes_near
from ppe_framework.noise.base import Noise
from ppe_framework.problem.dataset import Dataset


class Term:
    """`data` is `(d,)` for the observed values, or `(k, d)` for a data set per point."""

    def __init__(
        self,
        dataset: Dataset,
        start: Array,
        lower: Array,
        upper: Array,
        budget: Budget | None = None,
    ) -> None:
        self.dataset = dataset
        self.noise: Noise = dataset.noise
        self.size = dataset.observations.size
        self.data = dataset.observations.values
        self.evaluator = Evaluator(dataset, probes_near(start, lower, upper), budget=budget)
        real = not dataset.observations.is_complex
        self.derivatives = Derivatives(
            self.evaluator, dataset.noise.whiten, lower, upper, allow_complex=real
        )

    @property
    def evaluations(self) -> int:
        return self.evaluator.evaluations

    def compare(self, points: Array, data: Array) -> tuple[Array, Array]:
        """What `noise` compares: the predictions, `(k, m)`, and the data."""
        return self.evaluator(points), data

    def linearise(self, points: Array, data: Array, rough: bool) -> tuple[Array, Array, Array]:
        """As `compare`, and the predictions' Jacobian, `(k, n, m)`."""
        predicted = self.evaluator(points)
        return predicted, data, self.derivatives(points, predicted, rough)

    def expected(self, point: Array) -> Array:
        """The data without their noise, `(d,)`."""
        return self.evaluator(point[None])[0]

    def sample(self, expected: Array, scale: Array, rng: np.random.Generator) -> Array:
        """Data sets about `expected`, `(k, d)`."""
        return self.noise.sample(expected, scale, rng)

    @property
    def noise_mean(self) -> Array:
        return np.broadcast_to(self.noise.mean, self.data.shape)
