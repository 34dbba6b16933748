"""One data set's share of the likelihood, as a function of its own parameters."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError, describe
from ppe_framework.base.types import Array
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.noise.base import Noise
from ppe_framework.problem.dataset import Dataset

TOLERABLE_JITTER = 1e-3  # of the residuals


class FitStatistic(NamedTuple):
    """A `value` that follows about a scaled chi-squared distribution with these moments."""

    name: str
    value: float
    dof: float
    mean: float
    variance: float


class Term:
    """`data` is `(d,)` for the observed values, or `(k, d)` for a data set per point."""

    has_residuals, is_bare = True, False

    def __init__(
        self,
        dataset: Dataset,
        start: Array,
        lower: Array,
        upper: Array,
        budget: Budget | None = None,
    ) -> None:
        self.dataset, self.start, self.limits = dataset, start, np.array([lower, upper])
        self.noise: Noise = dataset.noise
        self.size = dataset.observations.size
        self.data = dataset.observations.values
        self.evaluator = VerifiedEvaluator(
            dataset,
            start,
            self.limits,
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

    @property
    def is_curve(self) -> bool:
        return self.dataset.is_curve

    @property
    def by_observation(self) -> "Term":
        """The same with a row for each observation, where this one has condensed them."""
        return self

    @property
    def errors(self) -> Array:
        """The relative error of each row of `information`, `(n,)`."""
        return self.evaluator.errors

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

    def pull(
        self, points: Array, pieces: tuple[Array, Array, Array], noise: Noise, curved: bool
    ) -> tuple[Array, Array]:
        """`Noise.pull`, from what `linearise` gave. Unless it is `curved`, only J r matters."""
        return noise.pull(*pieces)

    def information(self, points: Array, noise: Noise) -> Array:
        """A J, `(k, n, m)` or with fewer columns, such that J J' is the information."""
        predicted, _, jacobian = self.linearise(points, self.data, False)
        return noise.information(predicted, jacobian)

    def fit_statistic(self, point: Array) -> FitStatistic | None:
        """A test of fit of its own, for data that are no curve."""
        return None

    def checks(self, point: Array) -> dict[str, Check]:
        """Any others of its own, at an optimum."""
        return {}

    def expected(self, point: Array) -> Array:
        """The data without their noise, `(d,)`."""
        return self.evaluator.values(point[None])[0]

    def log_volume(self, points: Array) -> Array:
        """What takes the log density of `noise` to that of y: `(..., n)` to `(...)`."""
        return np.zeros(points.shape[:-1])

    @property
    def noise_mean(self) -> Array:
        return np.broadcast_to(self.noise.mean, self.data.shape)
