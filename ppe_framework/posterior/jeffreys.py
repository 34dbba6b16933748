"""Jeffreys' prior: the root of the determinant of the Fisher information."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.likelihood.jeffreys import JeffreysFactor
from ppe_framework.numerics.surrogate import Polynomial, fitted_polynomial
from ppe_framework.posterior.expansion_point import ExpansionPoint

EXPENSIVE = 2000  # the cost of a Jacobian from which a surrogate repays a curved posterior
TOLERANCE = 0.02  # in the log density; it moves a quantile by about as many standard deviations
CHECKED = 24  # draws at which a surrogate is tested. Each costs a Jacobian


class Jeffreys:
    """The `factor` of a dense likelihood, with what it holds at the `reference` point.

    A polynomial `surrogate` replaces expensive Jacobians while it is found to be right.
    """

    def __init__(self, expansion: ExpansionPoint) -> None:
        origin, self.likelihood = expansion.origin, expansion.objective.likelihood
        factor = JeffreysFactor.of(self.likelihood.parameters, expansion.linear)
        self.factor = factor._replace(covered=expansion.objective.has_jeffreys)
        self.reference = np.where(origin.points == 0, origin.std, origin.points)
        self.weights = self.likelihood.weights(origin.levels)
        self.errors = np.minimum(self.likelihood.derivative_errors, 1e-8)[self.factor.covered]
        self.surrogate: Polynomial | None = None
        self.exact: Callable[[Array], Array] = self._from_jacobians

    def is_expensive(self, is_curved: bool) -> bool:
        return self.likelihood.cost * len(self.factor.covered) > (
            EXPENSIVE if is_curved else EXPENSIVE / 20
        )

    def log_density(self, points: Array) -> Array:
        """`(k, n)` to `(k,)`."""
        return self.surrogate(points) if self.surrogate else self.exact(points)

    def of_rows(self, rows: Any) -> Any:
        """From the weighted Jacobian, `(..., n, m)`. It takes JAX arrays too."""
        return self.factor.of_rows(
            rows * self.weights if self.weights.size > 1 else rows, self.errors
        )

    def approximate(self, probes: Array) -> None:
        """Look for a surrogate that is right at `probes`, `(k, n)`, in random order."""
        self.surrogate = fitted_polynomial(self.exact, probes, TOLERANCE)

    def confirms(self, draws: Array) -> bool:
        """Whether the surrogate is right at `draws`, `(k, n)`. If not, it is dropped."""
        if self.surrogate:
            some = draws[:: max(len(draws) // CHECKED, 1)]
            some = np.vstack([some, draws[np.argsort(draws, axis=0)[len(draws) // 100, :4]]])
            if not np.std(self.exact(some) - self.surrogate(some)) < 2 * TOLERANCE:
                self.surrogate = None
                return False
        return True

    def _from_jacobians(self, points: Array) -> Array:
        points, density = np.where(self.factor.held, self.reference, points), np.empty(len(points))
        for some in self.likelihood.batches(len(points)):
            density[some] = self.of_rows(self.likelihood.information(points[some]))
        return np.where(np.isfinite(density), density, -np.inf)
