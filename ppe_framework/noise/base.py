"""A noise model once it is bound to m data values."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from ppe_framework.base.errors import PluginError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations

LEVEL = "noise.sigma"


class Noise(ABC):
    """What `NoiseModel.bind` returns. A subclass sets `sigma` and gives two methods.

    `predicted` and `y` are `(..., m)` throughout.

    Attributes:
        sigma, mean: the standard deviation (or a like scale) and mean of y - predicted.
        finite_variance: whether least squares makes sense.
        additive: whether y - predicted has the same distribution whatever is predicted.
        edges: the limits of y - predicted, where the density ends.
        least_squares: whether the log density is -residuals^2/2 plus a constant.
        misfit_name: what a message calls the sum of the squared residuals.
        levels: the names of estimated factors on the residuals; only with `least_squares`.
        groups: `(m,)`, the index of each value's level.
    """

    sigma: Any = 1.0
    mean: Any = 0.0
    finite_variance = True
    additive = True
    edges: tuple[Any, Any] | None = None
    least_squares = False
    misfit_name = "Chi-squared"
    levels: tuple[str, ...] = ()
    groups: Array | None = None

    @abstractmethod
    def log_terms(self, predicted: Array, y: Array) -> Array:
        """The log density of each value, with every level at 1."""

    @abstractmethod
    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        """New data, `(k, m)`. `scale` holds each value's level, and is 1 if there are none."""

    def whiten(self, deviations: Any) -> Any:
        """The linear map after which the noise has unit covariance."""
        return deviations / self.sigma

    def residuals(self, predicted: Any, y: Any) -> Any:
        """What least squares minimises the squares of."""
        return self.whiten(predicted - (y - self.mean))

    def residual_jacobian(self, predicted: Array, y: Array, jacobian: Array) -> Array:
        """The Jacobian of `residuals`, from the model's, both `(k, n, m)`."""
        return self.whiten(jacobian)

    def information(self, predicted: Array, jacobian: Array) -> Array:
        """The weighted Jacobian J, `(k, n, m)`, such that V_a is the inverse of J J'."""
        return self.whiten(jacobian)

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

    def with_levels(self, names: Sequence[str]) -> Self:
        """The same noise with its levels renamed. Those that get one name become one."""
        other = copy.copy(self)
        other.levels = tuple(dict.fromkeys(names))
        other.groups = np.array([other.levels.index(name) for name in names])[self.groups]
        return other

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
        name, rows = type(self).__name__, np.array([predicted, (predicted + y) / 2])
        with np.errstate(all="ignore"):
            squares = (self.residuals(rows, y) ** 2).sum(axis=1) / 2
            gap = np.ptp(self.log_terms(rows, y).sum(axis=1) + squares)
            if self.least_squares and gap > 1e-6 * (1 + squares.max()):
                raise PluginError(
                    f"{name} claims least_squares, but its log density is not -residuals^2/2 plus "
                    "a constant."
                )
            if not self.levels:
                return
            narrow, wide = (
                self.residuals(rows, self.sample(rows, scale, np.random.default_rng(0)))
                for scale in (0.1, 1.0)
            )
            if not (self.least_squares and np.allclose(10 * narrow, wide, 1e-3, 1e-3, True)):
                raise UnsupportedError(
                    f"{name} has estimated levels, which need Gaussian residuals that grow in "
                    "proportion to them. Give its scale as a known value."
                )

    def scale(self, levels: Any) -> Any:
        """Each value's level: `(..., g)` to something that broadcasts against `(..., m)`."""
        if not self.levels:
            return 1.0
        return levels if len(self.levels) == 1 else levels[..., self.groups]


@runtime_checkable
class NoiseModel(Protocol):
    """How data scatter about the model. It is stated before the data's layout is known."""

    def bind(self, observations: Observations) -> Noise:
        """Check this model against the data, and do once whatever is costly."""
