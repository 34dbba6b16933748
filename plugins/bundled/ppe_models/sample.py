"""The data as a guess wants them: sorted, few, weighted, and without what other parts can fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array, Clues


def predictor(x: Any) -> Any:
    """x as one array: itself, its only column, or its column named x."""
    if isinstance(x, Mapping) or hasattr(x, "columns"):
        names = list(x)
        if len(names) != 1 and "x" not in names:
            raise InputError(
                f"A ready-made model has one predictor, but x has the columns "
                f"{', '.join(map(str, names))}. Pass one of them, or name it x."
            )
        x = x[names[0] if len(names) == 1 else "x"]
    if isinstance(x, list | tuple | range) or hasattr(x, "to_numpy"):
        x = np.asarray(x)
    return x[:, 0] if np.shape(x)[1:] == (1,) else x


@dataclass(frozen=True)
class Sample:
    """`x` rises. `y` and the orthonormal rows of `beside` are weighted, and y is clear of those.

    A fit to it is also charged `ridge` times the squares of each of its components.
    """

    x: Array
    y: Array
    weights: Array
    beside: Array
    ridge: float = 0.0

    @classmethod
    def of(cls, clues: Clues, most: float) -> Self:
        """Replicates are averaged, and so are neighbours if there are over `most` values of x."""
        used = clues.weights > 0
        x, bins = np.unique(np.asarray(predictor(clues.x), float)[used], return_inverse=True)
        precision = (clues.weights[used] / clues.weights.max()) ** 2 + 1e-200
        rows = np.vstack([clues.y, clues.beside])[:, used]
        whole = cls._averaged(x, rows, precision, bins)
        if len(x) <= most:
            return whole
        # Half of the bins go to where the signal is, so that a narrow line keeps its shape.
        noise = np.median(np.abs(np.diff(whole.y)))  # about one standard deviation
        energy = np.cumsum(np.maximum(np.abs(whole.y - np.median(whole.y)) - 3 * noise, 0) ** 2)
        shares = np.linspace(0, 0.5, len(x)) + np.nan_to_num(0.5 * energy / energy[-1])
        coarse = np.unique((shares * most).astype(int), return_inverse=True)[1]
        x = np.bincount(coarse, x * whole.weights**2) / np.bincount(coarse, whole.weights**2)
        return cls._averaged(x, rows, precision, coarse[bins])

    @classmethod
    def _averaged(cls, x: Array, rows: Array, precision: Array, bins: Array) -> Self:
        weights = np.sqrt(np.bincount(bins, precision))
        rows = np.array([np.bincount(bins, row * precision) for row in rows]) / weights
        beside = orthonormal(rows[1:])
        return cls(x, cleared(rows[0], beside), weights, beside)

    def prepared(self, curves: Array) -> Array:
        """`(..., m)` as `y` is: weighted, and clear of what lies `beside`."""
        weighted = curves * self.weights
        weighted[~np.isfinite(weighted)] = 0
        return cleared(weighted, self.beside)


def orthonormal(rows: Array) -> Array:
    """A basis for `(k, m)` curves."""
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    if not sizes.any():
        return rows[:0]
    _, values, basis = np.linalg.svd(rows / np.where(sizes, sizes, 1), full_matrices=False)
    return basis[values > 1e-14 * values[0]]


def cleared(curves: Array, basis: Array) -> Array:
    """What is left of `(..., m)` curves once those of an orthonormal `basis` are taken out."""
    flat = curves.reshape(-1, curves.shape[-1])
    return (flat - flat @ basis.T @ basis).reshape(curves.shape) if len(basis) else curves
