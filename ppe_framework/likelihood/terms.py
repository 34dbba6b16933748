"""One data set's share of the likelihood, as a function of its own parameters."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import InputError, describe
from ppe_framework.base.types import Array
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.noise.base import Noise
from ppe_framework.problem.dataset import Dataset

TOLERABLE_JITTER = 1e-3  # of the residuals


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
        self.evaluator = VerifiedEvaluator(
            dataset,
            start,
            np.array([lower, upper]),
            whiten=dataset.noise.whiten,
            budget=budget,
            inputs=dataset.x if dataset.x_noise else None,
        )

    def with_noise(self, noise: Noise) -> "Term":
        """The same model and data, whose evaluations count here too."""
        other = copy(self)
        other.noise, other.dataset = noise, replace(self.dataset, noise=noise, noise_names=())
        return other

    @property
    def cost(self) -> float:
        """Of one point, as an `Evaluator` counts it."""
        return self.evaluator.cost

    @cached_property
    def is_gaussian(self) -> bool:
        return self.noise.log_widths(self.dataset.observations.values[None]) is not None

    def linear_parameters(self, point: Array) -> Array:
        return self.evaluator.linear_parameters(point)

    def calibrate(self, point: Array, *, lean: bool, thorough: bool) -> None:
        self.evaluator.calibrate(point, lean=lean, thorough=thorough)
        if not self.evaluator.jitter:
            return
        noise, y = self.dataset.noise, self.dataset.observations.values
        misfit = np.linalg.norm(noise.whiten(self.evaluator.values(point[None])[0] - y))
        jitter, rounding = self.evaluator.jitter, 1e-12 * np.linalg.norm(noise.whiten(y))
        if jitter > TOLERABLE_JITTER * misfit + rounding:
            place = describe(self.dataset.layout.names, point, 6)
            raise InputError(
                f"The model does not repeat itself: two calls at {place} differ by "
                f"{jitter / misfit:.2%} of the residuals. If it draws random numbers, give it the "
                "same seed at every call."
            )

    def compare(self, points: Array, data: Array) -> tuple[Array, Array]:
        """What `noise` compares: the predictions, `(k, m)`, and the data."""
        return self.evaluator.values(points), data

    def linearise(self, points: Array, data: Array, rough: bool) -> tuple[Array, Array, Array]:
        """As `compare`, and the predictions' Jacobian, `(k, n, m)`."""
        predicted, jacobian = self.evaluator.linearise(points, rough=rough)
        return predicted, data, jacobian

    def expected(self, point: Array) -> Array:
        """The data without their noise, `(d,)`."""
        return self.evaluator.values(point[None])[0]

    def log_volume(self, points: Array) -> Array:
        """What takes the log density of `noise` to that of y: `(..., n)` to `(...)`."""
        return np.zeros(points.shape[:-1])

    @property
    def noise_mean(self) -> Array:
        return np.broadcast_to(self.noise.mean, self.data.shape)
