"""Normal or Laplace noise, in y or in its logarithm, whose scale is a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr

import ppe_framework as ppe
from ppe_framework.plugin import Array

DISTRIBUTIONS = ("normal", "log-normal", "laplace", "log-laplace")


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaNoise:
    """Each value has one of `scales`, a formula, and one of `distributions`.

    In the formulas, x is the model's value and parameters stand in backticks. They keep their names
    in the problem, so the model may have them too. `starts` has a rough value for each, and
    `positive` lists those that can't be negative.
    """

    scales: Sequence[str]
    distributions: Sequence[str]
    starts: Mapping[str, float] = field(default_factory=dict)
    positive: Sequence[str] = ()

    def bind(self, observations: Any) -> "BoundNoise":
        return BoundNoise(self, observations)


class BoundNoise(ppe.noise.Noise):
    def __init__(self, model: FormulaNoise, observations: Any) -> None:
        kinds = observations.per_value([*map(DISTRIBUTIONS.index, model.distributions)], "kinds")
        self.is_laplace, self.is_log = kinds > 1, kinds % 2 == 1
        texts, which = np.unique(model.scales, return_inverse=True)
        formulas = [ppe.formula(str(text)) for text in texts]
        self.which = observations.per_value(which, "scales").astype(int)
        self.varying = {i: formula for i, formula in enumerate(formulas) if formula.data}
        known = [1.0 if one.data else one.predict(0.0, {}) for one in formulas]
        self.known = np.array(known)[self.which]
        self.additive = not (self.is_log.any() or any("x" in one.data for one in formulas))
        self.mean_range = (0.0 if self.is_log.all() else -np.inf, np.inf)
        self.current = dict(model.starts)
        self.parameters = tuple(
            ppe.noise.Parameter(
                name,
                start,
                low=0 if name in model.positive else -np.inf,
                exponent=float(f"`{name}`" in texts),
                prefix="",
            )
            for name, start in model.starts.items()
        )
        y = observations.values
        widths = np.sqrt(self.variance(np.where(y == 0, np.abs(y).mean() or 1, y)))
        self.sigma = np.where(widths > 0, widths, 1.0)

    def widths(self, predicted: Array) -> Array:
        """The standard deviation of each value, or of its logarithm."""
        scales, names = self.known, {**self.current, "x": predicted}
        for i, formula in self.varying.items():
            scales = np.where(self.which == i, formula.predict(names, {}), scales)
        return scales * np.sqrt(1 + self.is_laplace)

    def residuals(self, predicted: Any, y: Any) -> Any:
        return (self._transformed(predicted) - self._transformed(y)) / self.widths(predicted)

    def variance(self, predicted: Array) -> Any:
        """To first order, where the noise is in the logarithm."""
        return (self.widths(predicted) * np.where(self.is_log, predicted, 1)) ** 2

    def log_widths(self, predicted: Array) -> Any:
        return None if self.is_laplace.any() else np.log(self.widths(predicted))

    def log_terms(self, predicted: Array, y: Array) -> Array:
        z = self.residuals(predicted, y)
        normal, laplace = z**2 / 2 + np.log(2 * np.pi) / 2, np.sqrt(2) * abs(z) + np.log(2) / 2
        stretch = self.widths(predicted) * np.where(self.is_log, y, 1)
        return -np.where(self.is_laplace, laplace, normal) - np.log(stretch)

    def cdf(self, predicted: Array, y: Array) -> Array:
        z = self.residuals(predicted, y)
        tail = np.exp(-np.sqrt(2) * abs(z)) / 2
        return np.where(self.is_laplace, np.where(z > 0, tail, 1 - tail), ndtr(-z))

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        laplace = rng.laplace(0, np.sqrt(0.5), predicted.shape)
        errors = np.where(self.is_laplace, laplace, rng.standard_normal(predicted.shape))
        errors = errors * self.widths(predicted)
        return np.where(self.is_log, predicted * np.exp(errors * self.is_log), predicted + errors)

    def describe(self) -> str:
        kinds = " and ".join(dict.fromkeys(self.source.distributions))
        return f"{kinds}, with the scale that a formula gives"

    def _transformed(self, values: Any) -> Any:
        if not self.is_log.any():
            return values
        return np.where(self.is_log, np.log(np.where(self.is_log, values, 1)), values)
