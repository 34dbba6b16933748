"""Surrogates for a smooth function that is expensive to compute.

A polynomial is regressed on a function that is nearly one. A spline adds radial functions to it,
and passes through the values of any other. Each is judged by its leave-one-out error.
"""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array

DEGREES = (1, 2, 3, 4, 6)  # tried in turn. Each needs more points than the one before
SPARE = 8  # points, beyond twice the number of terms. Fewer make the estimated error unsure
HOPELESS = 4  # tolerances, which more points won't mend. Less gives up on a fit that would do
TERMS_PER_NODE = np.array([0.9, 0.9, 0.65, 0.65, 0.65])  # of a spline's polynomial, by its degree
HELD = 60_000  # distances at once, so that they stay in the cache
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
        return np.array(
            [by @ (coefficients[at] * values[: len(at)]) for at, by in self.derivatives]
        )

    @cached_property
    def derivatives(self) -> list[tuple[Array, Array]]:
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


class Spline:
    """The polyharmonic spline through `values`, `(k, q)`, at `nodes`, `(k, n)`: a polynomial, plus
    a multiple of the distance from each node to an odd `power`. A higher one is closer to a smooth
    function, and rings more at a jump.

    The polynomial's degree is as high as the nodes allow, up to `degree`. With `slack`, a number or
    one for each node, the spline may miss the values for the sake of being smooth.

    `left_out`, `(k, q)`, is each value minus what the other nodes give there, by Rippa's formula.
    """

    def __init__(
        self, nodes: Array, values: Array, power: int = 3, degree: int = 4, slack: Any = 0
    ) -> None:
        count, size = nodes.shape
        room = np.maximum(count * TERMS_PER_NODE[: degree + 1], 1)
        degree = max(d for d, most in enumerate(room) if math.comb(size + d, d) <= most)
        self.nodes, self.monomials = nodes, Monomials(size, degree)
        self.power = power if 2 * degree + 1 >= power else 3
        rows, terms = self._basis(nodes), self.monomials.count
        rows[:, :count] += np.eye(count) * slack * (-1) ** (self.power // 2 + 1)
        system = np.vstack([rows, np.pad(rows[:, count:].T, [(0, 0), (0, terms)])])
        system[count:, count:] -= 1e-12 * np.eye(terms)  # the nodes may lie on a surface
        inverse = np.linalg.inv(system)[:, :count]
        self.coefficients = inverse @ values
        self.coefficients += inverse @ (values - rows @ self.coefficients)  # it is ill conditioned
        self.left_out = self.coefficients[:count] / np.diag(inverse)[:, None]

    def __call__(self, z: Array) -> Array:
        """`(k, n)` to `(k, q)`."""
        parts = chunks(len(z), len(self.nodes), HELD)
        return np.vstack([self._basis(z[rows]) @ self.coefficients for rows in parts])

    def slopes(self, z: Array) -> Array:
        """`(k, n, q)`. That of r^p is p r^(p - 2) times the offset from its node."""
        radial, polynomial = np.split(self.coefficients, [len(self.nodes)])
        moments = np.hstack([radial, *(column[:, None] * radial for column in self.nodes.T)])
        parts = chunks(len(z), len(self.nodes), HELD)
        sums = np.vstack([self._distances(z[rows], self.power - 2) @ moments for rows in parts])
        sums = self.power * sums.reshape(len(z), 1 + z.shape[1], -1)
        slopes = z[..., None] * sums[:, :1] - sums[:, 1:]
        terms = self.monomials(z.T).T
        for j, (at, by) in enumerate(self.monomials.derivatives if self.monomials.degree else ()):
            slopes[:, j] += terms[:, : len(at)] @ (by[:, None] * polynomial[at])
        return slopes

    def _basis(self, z: Array) -> Array:
        return np.hstack([self._distances(z, self.power), self.monomials(z.T).T])

    def _distances(self, z: Array, power: int) -> Array:
        squares = squared_distances(z, self.nodes)
        powers = np.sqrt(squares)
        for _ in range(power // 2):
            powers *= squares
        return powers


def squared_distances(first: Array, second: Array) -> Array:
    """`(j, k)`, between the rows of `(j, n)` and `(k, n)`."""
    squares = first @ (-2 * second.T)
    squares += np.vecdot(first, first)[:, None]
    squares += np.vecdot(second, second)
    return np.abs(squares, out=squares)


def whitened(points: Array) -> Array:
    """About their median, with unit variance along each axis that they span."""
    shifts = points - np.median(points, axis=0)
    left, sizes, _ = np.linalg.svd(shifts / (np.ptp(shifts, axis=0) + 1e-300), full_matrices=False)
    return left[:, sizes > 1e-13 * sizes[0]] * np.sqrt(len(points))


def farthest(z: Array, nodes: Array, count: int) -> Array:
    """The indices of `count` of the points `z`, each the farthest from `nodes` and those before."""
    gaps = squared_distances(z, nodes).min(axis=1)
    chosen = np.empty(count, dtype=int)
    for i in range(count):
        chosen[i] = gaps.argmax()
        gaps = np.minimum(gaps, ((z - z[chosen[i]]) ** 2).sum(axis=1))
    return chosen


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
