"""Polynomials in several variables, for a batch along the last axis."""

from itertools import combinations_with_replacement

import numpy as np

from ppe_framework.plugin import Array


class Monomials:
    """All q products of up to `degree` of `size` variables, the lowest degree first."""

    def __init__(self, size: int, degree: int) -> None:
        layers = [list(combinations_with_replacement(range(size), d)) for d in range(degree + 1)]
        terms = [term for layer in layers for term in layer]
        place = {term: i for i, term in enumerate(terms)}
        self.count, self.degree = len(terms), degree
        # In this order, the terms of a degree that start with variable j are j times a run of
        # the degree below.
        self._runs = [
            (j, place[(j,) * (d + 1)], place[(j,) * d], place[(size - 1,) * d] + 1)
            for d in range(degree)
            for j in range(size)
        ]
        lower = terms[: -len(layers[-1])]
        self._raised = np.array(
            [[place[tuple(sorted((*t, j)))] for t in lower] for j in range(size)]
        )
        self._powers = np.array([[t.count(j) + 1.0 for t in lower] for j in range(size)])

    def __call__(self, points: Array) -> Array:
        """`(n, k)` to `(q, k)`."""
        values = np.ones((self.count, points.shape[1]))
        for j, at, first, last in self._runs:
            np.multiply(values[first:last], points[j], out=values[at : at + last - first])
        return values

    def gradient(self, coefficients: Array, values: Array) -> Array:
        """`(n, k)`, of the polynomials with `coefficients` where the monomials have `values`."""
        lower = values[: self._raised.shape[1]]
        pairs = zip(self._raised, self._powers, strict=True)
        return np.array([powers @ (coefficients[at] * lower) for at, powers in pairs])
