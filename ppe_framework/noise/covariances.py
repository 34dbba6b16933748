"""Covariance matrices V = L L', each factored once and stored as sparsely as it allows.

`whiten` multiplies by the inverse of L and `colour` by L, along the last axis. Both take JAX
arrays too. `diagonal` is the diagonal of L, and `variances` that of V. `scope` says what a
matrix is over, and `correlated` whether it ties one observation to another.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri, dtrtrs

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import require


class Diagonal:
    scope, correlated = "", False

    def __init__(self, sigma: Array) -> None:
        self.diagonal = sigma
        self._weights = 1 / (sigma[0] if (sigma == sigma[0]).all() else sigma)
        self._is_unit = not self._weights.ndim and self._weights == 1

    @property
    def variances(self) -> Array:
        return self.diagonal**2

    def whiten(self, values: Any) -> Any:
        return values if self._is_unit else values * self._weights

    def colour(self, values: Any) -> Any:
        return values * self.diagonal


class Dense:
    scope = "all values"

    def __init__(self, matrix: Array, kept: Array, name: str) -> None:
        self.factor = _cholesky(matrix, kept, name)
        self.diagonal = np.diag(self.factor)
        self.variances = np.diag(matrix)[kept]
        self.correlated = bool(np.tril(self.factor, -1).any())
        self._inverse = dtrtri(self.factor, lower=True)[0]

    def whiten(self, values: Any) -> Any:
        return _times(values, self._inverse)

    def colour(self, values: Any) -> Any:
        return _times(values, self.factor)


class DenseAtEach:
    """For a batch of points, each with the matrix that `covariance` gives from its own `values`.

    Those are `(..., m)` or `(..., 1)`. To spare memory, only the last factor is kept.
    """

    def __init__(self, covariance: Callable[..., Array], values: Mapping[str, Any]) -> None:
        self._shape = np.broadcast_shapes(*map(np.shape, values.values()))
        self._covariance, self._values, self._last = covariance, values, dict[Any, Array]()

    @property
    def diagonal(self) -> Array:
        return self._each(lambda factor, ones: np.diag(factor)[:, None], np.ones(self._shape))

    def whiten(self, values: Array) -> Array:
        return self._each(lambda factor, own: dtrtrs(factor, own, lower=True)[0], values)

    def colour(self, values: Array) -> Array:
        return self._each(np.matmul, values)

    def _each(self, function: Callable[[Array, Array], Array], values: Array) -> Array:
        shape = np.broadcast_shapes(values.shape, self._shape)
        found = np.broadcast_to(values, shape).astype(float)
        for at in np.ndindex(self._shape[:-1]):
            axes = zip(at, self._shape, strict=False)
            own = found[..., *(i if size > 1 else slice(None) for i, size in axes), :]
            columns = own.reshape(-1, own.shape[-1]).T
            own[:] = function(self._factor(at), columns).T.reshape(own.shape)
        return found

    def _factor(self, at: tuple[int, ...]) -> Array:
        if at not in self._last:
            batch, every = self._shape[:-1], self._values.items()
            own = {k: np.broadcast_to(v, batch + np.shape(v)[-1:])[at] for k, v in every}
            factor, has_failed = dpotrf(self._covariance(own), lower=True)
            self._last = {at: factor + np.nan if has_failed else factor}
        return self._last[at]


class Blocks:
    """Block diagonal. Each row keeps its few entries, beside the columns that they are in."""

    scope, correlated = "each observation", False

    def __init__(self, matrices: Sequence[Array], kept: Sequence[Array], name: str) -> None:
        sizes = np.array([mask.sum() for mask in kept])
        firsts = np.cumsum(sizes) - sizes
        self._factor = np.zeros((sizes.max(), sizes.sum()))
        self._inverse = np.zeros_like(self._factor)
        self._columns = np.zeros(self._factor.shape, dtype=int)
        self.diagonal = np.empty(sizes.sum())
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            factors = _cholesky_of_many(matrices, kept, alike, name)
            rows = firsts[alike, None] + np.arange(size)
            self._factor[:size, rows] = factors.transpose(2, 0, 1)
            self._inverse[:size, rows] = np.tril(np.linalg.inv(factors)).transpose(2, 0, 1)
            self._columns[:size, rows] = rows.T[:, :, None]
            self.diagonal[rows] = factors.diagonal(axis1=1, axis2=2)
        self.variances = (self._factor**2).sum(axis=0)

    def whiten(self, values: Any) -> Any:
        return self._multiply(self._inverse, values)

    def colour(self, values: Any) -> Any:
        return self._multiply(self._factor, values)

    def _multiply(self, entries: Array, values: Any) -> Any:
        return sum(values[..., at] * row for at, row in zip(self._columns, entries, strict=True))


def _times(values: Any, matrix: Array) -> Any:
    # Flattened, it is one matrix product and not a stack of them.
    return (values.reshape(-1, len(matrix)) @ matrix.T).reshape(values.shape)


def _cholesky_of_many(
    matrices: Sequence[Array], kept: Sequence[Array], which: Array, name: str
) -> Array:
    """All at once where all is well; otherwise one by one, to name the fault."""
    stack = np.array([matrices[i][kept[i]][:, kept[i]] for i in which])
    try:
        if np.isfinite(stack).all() and _symmetric(stack).all():
            return np.linalg.cholesky(stack)
    except np.linalg.LinAlgError:
        pass
    return np.array([_cholesky(matrices[i], kept[i], f"{name}[{i}]") for i in which])


def _cholesky(matrix: Array, kept: Array, name: str) -> Array:
    unused = ~np.outer(kept, kept)
    require(np.isfinite(matrix) | unused, matrix, name, "a covariance must be finite.")
    require(_symmetric(matrix) | unused, matrix, name, "a covariance must be symmetric.")
    used = matrix if kept.all() else matrix[np.ix_(kept, kept)]
    factor, failed_at = dpotrf(used, lower=True)
    if not failed_at:
        # Rounding can leave a singular matrix with a tiny positive pivot.
        singular = np.diag(factor) ** 2 < 4 * np.finfo(float).eps * np.diag(used)
        failed_at = np.argmax(singular) + 1 if singular.any() else 0
    if failed_at:
        row = np.flatnonzero(kept)[failed_at - 1]
        raise InputError(
            f"{name} is not positive definite, from row {row} on. Variances must be positive, "
            "and no value may be fully determined by the others."
        )
    return factor


def _symmetric(matrix: Array) -> Array:
    sigma = np.sqrt(np.abs(matrix.diagonal(axis1=-2, axis2=-1)))
    tolerance = 1e-6 * sigma[..., :, None] * sigma[..., None, :]
    return np.abs(matrix - matrix.swapaxes(-2, -1)) <= tolerance
