"""A smooth stand-in for a function of the parameters that is dear to compute."""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array

DEGREES = (1, 2, 3, 4, 6)
SPARE = 8  # points, beyond twice the number of terms
HOPELESS = 4  # tolerances: more points won't mend such a fit


class Polynomial:
    """In the logarithm of each parameter that has one sign at all `probes`, and in the others as
    they are. Far from the probes it levels off.
    """

    def __init__(self, probes: Array, degree: int) -> None:
        self.centre = np.median(probes, axis=0)
        self.logged = (probes * self.centre > 0).all(axis=0)
        shifts = self._shifts(probes)
        self.axes = covariance_root(upper_root(shifts)) * np.sqrt(len(probes))
        self.reach = 1.3 * np.abs(shifts @ self.axes).max(axis=0)
        factors = combinations_with_replacement(range(probes.shape[1] + 1), degree)
        self.factors = np.array(list(factors)).T
        self.coefficients = np.zeros(self.factors.shape[1])

    def __call__(self, points: Any) -> Any:
        """`(..., n)` to `(...)`. It takes JAX arrays too."""
        return self.terms(points) @ self.coefficients

    def terms(self, points: Any) -> Any:
        xp = points.__array_namespace__()
        z = xp.clip(self._shifts(points) @ self.axes, -self.reach, self.reach)
        padded = xp.concatenate([xp.ones_like(z[..., :1]), z], axis=-1)
        return math.prod(padded[..., factor] for factor in self.factors)

    def _shifts(self, points: Any) -> Any:
        xp = points.__array_namespace__()
        ratios = xp.where(self.logged, points / np.where(self.logged, self.centre, 1), 1)
        return xp.where(self.logged, xp.log(xp.abs(ratios)), points - self.centre)


def fitted_polynomial(
    function: Callable[[Array], Array], probes: Array, tolerance: float
) -> Polynomial | None:
    """The lowest that predicts `function` to `tolerance`, if `probes` are enough to show one."""
    values = np.empty(0)
    errors: dict[int, float] = {}
    for degree, count in _attempts(*probes.shape):
        if errors.get(degree, 0) > HOPELESS * tolerance:
            break
        values = np.append(values, function(probes[len(values) : count]))
        if not np.isfinite(values).all():
            break
        polynomial = Polynomial(probes, degree)
        terms = polynomial.terms(probes[:count])
        inverse = np.linalg.pinv(terms)
        polynomial.coefficients = inverse @ values
        left_out = (values - terms @ polynomial.coefficients) / (1 - np.vecdot(terms, inverse.T))
        errors[degree] = np.sqrt(np.mean(left_out**2))
        if errors[degree] < tolerance:
            return polynomial
    return None


def _attempts(probes: int, size: int) -> list[tuple[int, int]]:
    """Each degree that the probes allow, with how many it takes. The highest then gets them all,
    since a fit to twice its number of terms predicts only half as well as it could.
    """
    counts = {degree: 2 * math.comb(size + degree, degree) + SPARE for degree in DEGREES}
    attempts = [(degree, count) for degree, count in counts.items() if count <= probes]
    return attempts + [(degree, probes) for degree, count in attempts[-1:] if count < probes]
