"""The bases of noise models, and of what they are once bound to m data values."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from scipy.special import log_ndtr

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError, PluginError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.data.observations import Observations
from ppe_framework.noise.parameter import Parameter

LEVEL = "noise.sigma"


class Noise(ABC):
    """What `NoiseModel.bind` returns. A subclass gives `log_terms` and `sample`; the rest is
    optional.

    `predicted` and `y` are `(..., m)` throughout. A noise with `parameters` reads their values
    from `current`, which `at` sets: each is a number, or `(..., 1)` for a batch of points.

    Attributes:
        parameters: what it estimates, apart from `levels`.
        levels: the names of estimated factors on the whole scatter, which a fit integrates out
            if the residuals are Gaussian. `scale_of` turns their values into each value's factor.
        groups: `(m,)`, the index of each value's level.
        sigma, mean: the standard deviation and mean of y - predicted. Where parameters or the
            prediction change them, rough values that weigh the first fit.
        additive: whether y - predicted has the same distribution whatever is predicted.
        discrete: whether y is a whole number.
        mean_range: the least and the greatest prediction that it allows.
        edges: the limits of y - predicted, where the density ends.
        censoring: for each value, -1 if y is only an upper limit, 1 if a lower one, and else 0.
        least_squares: whether the log density is -residuals^2/2 plus a constant.
        misfit_name: what a message calls the sum of the squared residuals.
        source: the noise model that it was bound from, which `noise.binding` records.
    """

    parameters: tuple[Parameter, ...] = ()
    current: Mapping[str, Any] = {}
    levels: tuple[str, ...] = ()
    groups: Array | None = None
    sigma: Any = 1.0
    mean: Any = 0.0
    additive = True
    discrete = False
    mean_range: tuple[float, float] = (-np.inf, np.inf)
    edges: tuple[Any, Any] | None = None
    censoring: Any = 0
    least_squares = False
    misfit_name = "Chi-squared"
    source: Any = None

    @abstractmethod
    def log_terms(self, predicted: Array, y: Array) -> Array:
        """The normalised log density of each value, given any that it is correlated with and
        that come before it, with every level at 1.
        """

    @abstractmethod
    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        """New data, `(k, m)`. `scale` holds each value's level, and is 1 if there are none."""

    def cdf(self, predicted: Array, y: Array) -> Array | None:
        """The probability of a value of at most y, if it can say."""
        return None

    def variance(self, predicted: Array) -> Any:
        """Of each value on its own, as `observed` gives it, with every level at 1."""
        return self.sigma**2

    def standard_deviation(self, predicted: Array) -> Any:
        """The root of `variance`, infinite where none exists, or None if that is only rough."""
        is_known = self._overrides("variance") or (self.additive and self.finite_variance)
        return np.sqrt(self.variance(predicted)) if is_known else None

    def observed(self, y: Array) -> Array:
        """The data on the scale of the prediction, as a share is for a count of successes."""
        return y

    def describe(self) -> str:
        """The noise in words, for a report."""
        return type(self.source or self).__name__

    def for_new(self, readings: Observations, rows: Array | None) -> "Noise | None":
        """The noise of new readings at `readings.x`, with the same parameters and levels.

        Each is like the data's value in `rows`, which the caller has chosen with `alike`. A noise
        that depends on x overrides this; `rows` is then None if no values are alike.
        """
        return None if rows is None or self.correlated else self._taken(rows)

    def shared_errors(self, predicted: Array) -> dict[str, Array]:
        """For a budget: by name, what one standard uncertainty of each error that all values have
        in common adds to them, `(m,)`.
        """
        return {}

    def for_data(self, observations: Observations) -> "Noise":
        """The same noise for other data that it drew."""
        return self

    # What follows serves the core, and few noise models need to change any of it.

    @cached_property
    def finite_variance(self) -> bool:
        """Whether least squares with the weights 1/`variance` is sound."""
        return not self.parameters or self._overrides("variance")

    @cached_property
    def correlated(self) -> bool:
        """Whether the noise of one observation depends on that of another."""
        return self._overrides("whiten")

    @cached_property
    def reweighted(self) -> bool:
        """Whether least squares needs the prediction or the parameters to know its weights."""
        return not self.least_squares and (bool(self.parameters) or self._overrides("variance"))

    def declare(self, parameter: Parameter, given: Any, observations: Observations) -> None:
        """Estimate `parameter` if `given` is None, and otherwise check and keep that."""
        value: Any = parameter.start
        if given is None:
            self.parameters = (*self.parameters, parameter)
        else:
            value = observations.per_value(given, parameter.name)
            if not (inside := (value > parameter.low) & (value < parameter.high)).all():
                raise InputError(
                    f"{parameter.name} is {value[inside.argmin()]:g}, but must lie between "
                    f"{parameter.low:g} and {parameter.high:g}, or be None to be estimated."
                )
            value = float(value[0]) if (value == value[0]).all() else value
        self.current = {**self.current, parameter.name: value}

    def at(self, values: Mapping[str, Any]) -> Self:
        """The same noise with some of its parameters at `values`."""
        if not values:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self), current={**self.current, **values})
        return other

    def log_density(self, predicted: Array, y: Array, scale: Any = 1.0) -> Array:
        """`log_terms`, with each value's level at `scale`."""
        if not self.levels:
            return self.log_terms(predicted, y)
        if (widths := self.log_widths(predicted)) is not None:
            peak = -widths - LOG_ROOT_TWO_PI
        elif self.least_squares:
            peak = self.log_terms(self.observed(y) - self.mean, y)
        else:
            return self.log_terms(self._unscaled(predicted, y, scale), y) - np.log(scale)
        return peak - 0.5 * (self.residuals(predicted, y) / scale) ** 2 - np.log(scale)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array] | None:
        """The log probabilities of at most y and of at least y, conditional as `log_terms` is."""
        if (self.levels and self.least_squares) or self.log_widths(predicted) is not None:
            return self._normal_tails(predicted, y, scale)
        predicted = self._unscaled(predicted, y, scale) if self.levels else predicted
        if (at_most := self.cdf(predicted, y)) is None:
            return None
        less: Any = self.cdf(predicted, y - 1) if self.discrete else at_most
        return np.log(at_most), np.log1p(-less)

    def log_widths(self, predicted: Array) -> Any:
        """For Gaussian noise, the log of each value's standard deviation given those before it:
        `log_terms` is -residuals^2/2 less this and a constant. For other noise, None.
        """
        if not (self.least_squares and self.additive):
            return None
        return -self.log_terms(predicted, predicted + self.mean) - LOG_ROOT_TWO_PI

    def whiten(self, deviations: Any) -> Any:
        """The linear map after which the noise has unit covariance, as far as `sigma` is right."""
        return deviations / self.sigma

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        """`whiten`, for the noise about `predicted`. `deviations` may have more leading axes."""
        if not self.reweighted or self._overrides("whiten"):
            return self.whiten(deviations)
        return deviations / np.sqrt(self.variance(predicted))

    def residuals(self, predicted: Any, y: Any) -> Any:
        """What least squares minimises the squares of."""
        return self.weigh(predicted, predicted - (self.observed(y) - self.mean))

    def residual_jacobian(self, predicted: Array, y: Array, jacobian: Array) -> Array:
        """The Jacobian of `residuals` at fixed weights, from the model's, both `(k, n, m)`."""
        return self.weigh(predicted, jacobian.swapaxes(0, 1)).swapaxes(0, 1)

    def information(self, predicted: Array, jacobian: Array) -> Array:
        """A J, `(k, n, m)`, such that J J' is Fisher's information, or else that of the weights."""
        return self.weigh(predicted, jacobian.swapaxes(0, 1)).swapaxes(0, 1)

    def pull(self, predicted: Array, y: Array, jacobian: Array) -> tuple[Array, Array]:
        """An r and a J such that J r is the gradient of minus the log density, and J J' is close
        to its curvature. `jacobian` is the model's, `(k, n, m)`.
        """
        if self.least_squares:
            return self.residuals(predicted, y), self.residual_jacobian(predicted, y, jacobian)
        # Differencing y - predicted keeps the step exact when y is far larger than its noise.
        origin = predicted if self.additive else 0
        centre, step = predicted - origin, 1e-5 * self.sigma
        fall = self.log_terms(centre - step, y - origin) - self.log_terms(centre + step, y - origin)
        return fall / 2e-5, self.whiten(jacobian)

    def thinned(self, rows: Array) -> "Noise | None":
        """The noise of some values alone, if it can say. Large data are first fitted on those."""
        return None

    def excess_over_chi_squared(self, predicted: Array) -> tuple[float, float]:
        """By how much the mean and variance of the sum of squared residuals exceed m and 2m."""
        return 0.0, 0.0

    def vanished(self, predicted: Array) -> Array:
        """Which predictions lie on an end of what the noise allows, which then acts as a bound."""
        return np.zeros(len(predicted), dtype=bool)

    def verify(self, predicted: Array, y: Array) -> None:
        """Refuse claims that the core would rely on, but that the density and draws belie."""
        name, rows = type(self).__name__, np.array([predicted, (predicted + self.observed(y)) / 2])
        with np.errstate(all="ignore"):
            squares = (self.residuals(rows, y) ** 2).sum(axis=1) / 2
            gap = np.ptp(self.log_terms(rows, y).sum(axis=1) + squares)
            if self.least_squares and (self.parameters or gap > 1e-6 * (1 + squares.max())):
                raise PluginError(
                    f"{name} claims least_squares, but its log density is not -residuals^2/2 plus "
                    "a constant."
                )
            if not self.levels:
                return
            draws = [self.sample(rows, scale, np.random.default_rng(0)) for scale in (0.1, 1.0)]
            narrow, wide = (
                self.whiten(rows + self.mean - one) if self.additive else self.residuals(rows, one)
                for one in draws
            )
            if not np.allclose(10 * narrow, wide, 1e-3, 1e-3, True):
                raise UnsupportedError(
                    f"{name} has estimated levels, which need residuals that grow in proportion "
                    "to them. Declare its scale among its parameters."
                )

    def has_chi_squared(self, y: Array) -> bool:
        """Whether the squared residuals follow it, with every level known."""
        return not self.parameters and (self.least_squares or self.log_widths(y[None]) is not None)

    def _unscaled(self, predicted: Array, y: Array, scale: Any) -> Array:
        """The prediction that is as far from y at level 1 as this one is at `scale`."""
        return y - self.mean - (y - self.mean - predicted) / scale

    def _normal_tails(self, predicted: Array, y: Array, scale: Any) -> tuple[Array, Array]:
        residuals = self.residuals(predicted, y) / scale
        return log_ndtr(-residuals), log_ndtr(residuals)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Noise, method)

    def _taken(self, rows: Array) -> Self:
        """A copy in which each vector that it holds has only `rows`."""

        def take(values: Mapping[str, Any]) -> dict[str, Any]:
            vectors = {k: v for k, v in values.items() if isinstance(v, np.ndarray) and v.ndim == 1}
            return {**values, **{k: v[rows] for k, v in vectors.items() if len(v) > rows.max()}}

        other = copy.copy(self)
        vars(other).update(take(vars(self)), current=take(self.current))
        return other


class NormalNoise(Noise):
    """A subclass gives `variance`, and if it is correlated, `weigh`, `log_widths` and `sample`."""

    additive = False

    def log_widths(self, predicted: Array) -> Any:
        return 0.5 * np.log(self.variance(predicted))

    def log_terms(self, predicted: Array, y: Array) -> Array:
        squares = self.residuals(predicted, y) ** 2
        return -0.5 * squares - self.log_widths(predicted) - LOG_ROOT_TWO_PI

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        widths = scale * np.sqrt(self.variance(predicted))
        return predicted + self.mean + widths * rng.standard_normal(predicted.shape)


def scale_of(noise: Noise, levels: Any) -> Any:
    """Each value's level: `(..., g)` to something that broadcasts against `(..., m)`."""
    if not noise.levels:
        return 1.0
    return levels if len(noise.levels) == 1 else levels[..., noise.groups]


def with_level_names(noise: Any, names: Sequence[str]) -> Any:
    """The same noise with other `names` for its levels. Those that get one name become one."""
    other = copy.copy(noise)
    other.levels = tuple(dict.fromkeys(names))
    index = np.array([other.levels.index(name) for name in names])
    other.groups = None if noise.groups is None else index[noise.groups]
    return other


def are_independent(noise: Noise, size: int) -> bool:
    """Whether each of its `size` values is, even within an observation."""
    ones, others = np.ones(size), np.cos(np.arange(size))
    weighed = noise.weigh(ones / 2, others)
    return np.allclose(weighed, others * noise.weigh(ones / 2, ones), 1e-9, 0)


@runtime_checkable
class NoiseModel(Protocol):
    """How data scatter about the model. It is stated before the data's layout is known."""

    def bind(self, observations: Observations) -> Noise:
        """Check this model against the data, and do once whatever is costly."""


class Addable:
    """A Gaussian noise model. The sum is made by its name, since it is built on all of them."""

    def __add__(self, other: Any) -> Any:
        return registry.create("noise", "ppe-framework:sum", first=self, second=other)

    def __radd__(self, other: Any) -> Any:
        return registry.create("noise", "ppe-framework:sum", first=other, second=self)
