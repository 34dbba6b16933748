"""Polynomial surrogates for a smooth function that is expensive to compute."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array

DEGREES = (1, 2, 3, 4, 6)  # tried in turn. Each needs more points than the one before
SPARE = 8  # points, beyond twice the number of terms. Fewer make the estimated error unsure
HOPELESS = 4  # tolerances, which more points won't mend. Less gives up on a fit that would do
REACH = 1.3  # of the furthest probe, where it levels off. More lets it run wild between draws


class Monomials:
    """All `count` products of up to `degree` of `size` variables, the lowest degree first."""

    def __init__(self, size: int, degree: int) -> None:
        layers = [list(combinations_with_replacement(range(size), d)) for d in range(degree + 1)]
        self._terms = [term for layer in layers for term in layer]
        self.size, self.degree, self.count = size, degree, len(self._terms)
        # The terms of a degree that start with variable j are j times the last few below it.
        self._runs = [[layer.index((j,) * len(layer[0])) for j in range(size)] for layer in layers]

    def __call__(self, points: Any) -> Any:
        """`(n, ...)` to `(count, ...)`, in NumPy or JAX."""
        xp = points.__array_namespace__()
        layers = [xp.ones_like(points[:1])]
        for firsts in self._runs[:-1]:
            layers.append(xp.concat([layers[-1][at:] * points[j] for j, at in enumerate(firsts)]))
        return xp.concat(layers)

    def gradient(self, coefficients: Array, values: Array) -> Array:
        """`(n, k)`, of the polynomials with `coefficients` where the monomials have `values`."""
        return np.array([by @ (coefficients[at] * values[: len(at)]) for at, by in self._slopes])

    @cached_property
    def _slopes(self) -> list[tuple[Array, Array]]:
        """For each variable, the place of each lower term times it, and its power there."""
        place = {term: i for i, term in enumerate(self._terms)}
        lower = [term for term in self._terms if len(term) < self.degree]
        return [
            (
                np.array([place[tuple(sorted((*term, j)))] for term in lower]),
                np.array([term.count(j) + 1.0 for term in lower]),
            )
            for j in range(self.size)
        ]


class Polynomial:
    """In the logarithm of each parameter that has one sign at all `probes`, and in the others as
    they are. Far from the probes it levels off.
    """

    def __init__(self, probes: Array, degree: int) -> None:
        self.centre = np.median(probes, axis=0)
        self.logged = (probes * self.centre > 0).all(axis=0)
        shifts = self._shifts(probes)
        self.axes = covariance_root(upper_root(shifts)) * np.sqrt(len(probes))
        self.reach = REACH * np.abs(shifts @ self.axes).max(axis=0)
        self.monomials = Monomials(probes.shape[1], degree)
        self.coefficients = np.zeros(self.monomials.count)

    def __call__(self, points: Any) -> Any:
        """`(..., n)` to `(...)`. It takes JAX arrays too."""
        return self.terms(points) @ self.coefficients

    def terms(self, points: Any) -> Any:
        xp = points.__array_namespace__()
        z = xp.clip(self._shifts(points) @ self.axes, -self.reach, self.reach)
        return xp.moveaxis(self.monomials(xp.moveaxis(z, -1, 0)), 0, -1)

    def _shifts(self, points: Any) -> Any:
        xp = points.__array_namespace__()
        ratios = xp.where(self.logged, points / np.where(self.logged, self.centre, 1), 1)
        return xp.where(self.logged, xp.log(xp.abs(ratios)), points - self.centre)


def regressed(probes: Array, values: Array, degree: int) -> tuple[Polynomial, float]:
    """The least-squares fit to the `values` of the first `probes`, and its rms leave-one-out error.

    Left out of the fit, a point would have the residual r / (1 - h), where h is its leverage.
    """
    polynomial = Polynomial(probes, degree)
    terms = polynomial.terms(probes[: len(values)])
    inverse = np.linalg.pinv(terms)
    polynomial.coefficients = inverse @ values
    left_out = (values - terms @ polynomial.coefficients) / (1 - np.vecdot(terms, inverse.T))
    return polynomial, float(np.sqrt(np.mean(left_out**2)))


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
        polynomial, errors[degree] = regressed(probes, values, degree)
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
