"""Jeffreys' factor, the root of the determinant of the Fisher information, for any likelihood."""

from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.linear_algebra import log_volume
from ppe_framework.base.quadratics import log_determinants
from ppe_framework.base.types import Array
from ppe_framework.problem.parameters import Parameters


class JeffreysFactor(NamedTuple):
    """The information is that of the parameters `covered`, with those `held` at their best fit.

    Each is `(n,)`. The noise is held, and so is a linear parameter with a prior of its own, which
    the factor would otherwise distort.
    """

    covered: Array
    held: Array

    @classmethod
    def of(cls, parameters: Parameters, linear: Array | bool = False) -> "JeffreysFactor":
        """It covers the model's parameters that have no stated prior."""
        covered = parameters.flat & ~parameters.of_noise & (parameters.default_prior == "jeffreys")
        return cls(covered, (linear & ~parameters.flat) | parameters.of_noise)

    def of_rows(self, rows: Any, errors: Array | float = 0.0) -> Any:
        """Its logarithm from weighted Jacobians, `(..., n, m)`, in NumPy or JAX. `errors` are the
        relative ones of the rows that are covered.
        """
        return log_volume(rows if self.covered.all() else rows[..., self.covered, :], errors)

    def of_information(self, matrices: Array) -> Array:
        """The same from their products, `(n, n, k)`."""
        return log_determinants(matrices[np.ix_(self.covered, self.covered)]) / 2
