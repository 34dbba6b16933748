"""Noise that is built on another noise."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.parameter import PREFIX, scale_parameter


class Scaled(Noise):
    """The `inner` noise with its levels as ordinary parameters, for where they can't be
    integrated out. It has all of that noise's parameters too.
    """

    def __init__(self, inner: Noise, observations: Observations) -> None:
        self.inner, self.names = inner, [name.removeprefix(PREFIX) for name in inner.levels]
        self.mean, self.additive, self.discrete = inner.mean, inner.additive, inner.discrete
        self.correlated, self.finite_variance = inner.correlated, inner.finite_variance
        self.mean_range, self.source = inner.mean_range, inner.source
        standard = inner.observed(observations.values) / inner.sigma
        own = [scale_parameter(name, standard) for name in self.names]
        self.parameters = (*own, *inner.parameters)
        self.current = {one.name: one.start for one in self.parameters}
        self.sigma, self.reweighted = inner.sigma * (own[0].start if own else 1), True

    @property
    def factor(self) -> Any:
        """Each value's level."""
        if len(self.names) < 2:
            return self.current[self.names[0]] if self.names else 1.0
        return sum(
            self.current[name] * (self.inner.groups == i) for i, name in enumerate(self.names)
        )

    def at(self, values: Mapping[str, Any]) -> Self:
        other = super().at(values)
        other.inner = self.inner.at({k: v for k, v in values.items() if k not in self.names})
        return other

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return self.inner.log_density(predicted, y, self.factor)

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return self.inner.sample(predicted, self.factor, rng)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array] | None:
        return self.inner.log_tails(predicted, y, self.factor)

    def log_widths(self, predicted: Array) -> Any:
        widths = self.inner.log_widths(predicted)
        return None if widths is None else widths + np.log(self.factor)

    def variance(self, predicted: Array) -> Any:
        return self.inner.variance(predicted) * self.factor**2

    def standard_deviation(self, predicted: Array) -> Any:
        std = self.inner.standard_deviation(predicted)
        return None if std is None else std * self.factor

    def observed(self, y: Array) -> Array:
        return self.inner.observed(y)

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        return self.inner.weigh(predicted, deviations) / self.factor

    def shared_errors(self, predicted: Array) -> dict[str, Array]:
        return {k: v * self.factor for k, v in self.inner.shared_errors(predicted).items()}

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        if rows is None or not (inner := self.inner.for_new(readings, rows)):
            return None
        new = self._taken(rows)
        new.inner, new.correlated = inner, inner.correlated
        return new

    def verify(self, predicted: Array, y: Array) -> None:
        self.inner.verify(predicted, y)

    def describe(self) -> str:
        return self.inner.describe()


class Frozen(Noise):
    """Gaussian noise with the weights that `inner` has about the prediction `anchor`."""

    least_squares = True

    def __init__(self, inner: Noise, anchor: Array) -> None:
        self.inner, self.anchor, self.correlated = inner, anchor, inner.correlated
        self.mean, self.levels, self.groups = inner.mean, inner.levels, inner.groups
        self.sigma = np.sqrt(inner.variance(anchor))

    def whiten(self, deviations: Any) -> Any:
        return self.inner.weigh(self.anchor, deviations)

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return -0.5 * self.residuals(predicted, y) ** 2

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return self.inner.sample(predicted, scale, rng)
