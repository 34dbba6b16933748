"""A function to second order at a batch of points, with its curvature as a square root."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle
from ppe_framework.base.types import Array


@dataclass
class Local:
    """An objective to second order at k points. Indexing takes rows, and one row drops the k.

    `root`, `(k, n, n)`, is an R such that R'R is the Gauss-Newton curvature. `levels`, `(k, g)`,
    are the noise levels that suit each point.
    """

    points: Array
    values: Array
    gradient: Array
    root: Array
    levels: Array

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Any, other: Self) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs

    def __len__(self) -> int:
        return len(self.values)

    @property
    def std(self) -> Array:
        """Each parameter's standard deviation under this curvature."""
        return lengths(covariance_root(self.root))

    def screened(self) -> Self:
        """Itself, with an infinite value and no slope wherever anything is not finite."""
        sizes = self.values + (self.gradient + np.vecdot(self.root, self.root)).sum(axis=1)
        if not (usable := np.isfinite(sizes)).all():
            self.values[~usable], self.gradient[~usable] = np.inf, 0
            self.root[~usable] = np.eye(self.points.shape[1])
        return self

    @classmethod
    def of_squares(cls, points: Array, residuals: Array, jacobian: Array) -> Self:
        """Of half the sum of the squared `residuals`, `(k, m)`, whose `jacobian` is `(k, n, m)`."""
        values, gradient = (
            np.vecdot(residuals, residuals) / 2,
            np.vecdot(jacobian, residuals[:, None]),
        )
        levels = np.empty((len(points), 0))
        return cls(points.copy(), values, gradient, triangle(jacobian), levels).screened()

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
