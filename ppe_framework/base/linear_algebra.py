"""What a curvature R'R says about the parameters, whatever their units.

One small matrix goes straight to LAPACK, since NumPy's checks take several times as long.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ppe_framework.base.types import Array

SINGULAR = 1e-13  # of a matrix with unit columns
SQUARABLE = 1e-3  # the reciprocal condition number down to which J J' keeps ten digits
WORTH_SQUARING = 100_000  # products; below it, QR is as quick and keeps all the digits


def lengths(array: Array, axis: int = -1) -> Array:
    """Euclidean, along the last axis or the one before."""
    rows = array.swapaxes(axis, -1)
    return np.sqrt(np.vecdot(rows, rows))


def upper_root(rows: Array) -> Array:
    """The triangular R with R'R = A'A, for `rows` A, `(..., m, n)`."""
    *batch, length, size = rows.shape
    if not 0 < size <= length or rows.size != length * size:
        return np.asarray(np.linalg.qr(rows, mode="r"))
    packed = lapack.dgeqrf(rows.reshape(length, size))[0]
    return np.where(_upper(size), packed[:size], 0).reshape(*batch, size, size)


def stiffened(roots: Array, stiffness: Array) -> Array:
    """The triangular roots of R'R plus the diagonal `stiffness` squared, `(..., n)`."""
    rows = np.broadcast_to(stiffness[..., None] * np.eye(roots.shape[-1]), roots.shape)
    return upper_root(np.concatenate([roots, rows], axis=-2))


def triangle(rows: Array) -> Array:
    """The triangular R, `(..., n, n)`, with R'R = J J' for `rows` J, `(..., n, m)`.

    It comes from QR, unless J is large, and so well conditioned that J J' loses few digits.
    """
    *batch, size, length = rows.shape
    if length < size:
        rows = np.concatenate([rows, np.zeros((*batch, size, size - length))], axis=-1)
    if size * size * length < WORTH_SQUARING:
        return upper_root(rows.swapaxes(-1, -2))
    roots = [_large_triangle(one) for one in rows.reshape(-1, *rows.shape[-2:])]
    return np.reshape(roots, (*batch, size, size))


def _large_triangle(rows: Array) -> Array:
    products = np.vecdot(rows[:, None], rows) if len(rows) < 6 else rows @ rows.T
    scale = np.sqrt(products.diagonal())
    root, failed = lapack.dpotrf(products / scale / scale[:, None])
    if not failed and lapack.dtrcon(root)[0] * len(root) > SQUARABLE:
        return root * scale
    size, length = rows.shape
    blocks = np.array_split(rows.T, max(length // max(2048, 8 * size), 1))  # each fits the cache
    return upper_root(np.vstack([upper_root(block) for block in blocks]))


def gram_schmidt(rows: Any) -> Iterator[tuple[Any, Any]]:
    """For each of `rows`, `(..., n, m)`, less what the earlier ones explain: its squared length,
    `(...)`, and its share in each later row. For many small matrices this is far faster than QR.
    """
    xp = rows.__array_namespace__()
    while rows.shape[-2]:
        first, rows = rows[..., :1, :], rows[..., 1:, :]
        square = xp.vecdot(first, first)
        shares = xp.vecdot(rows, first) / square
        yield square[..., 0], shares
        rows = rows - shares[..., None] * first


def log_volume(rows: Any, errors: Array | float = 0.0) -> Any:
    """Half the log determinant of J J', for `rows` J, `(..., n, m)`. It takes JAX arrays too.

    It is -inf where only their relative `errors`, `(n,)`, tell the rows apart.
    """
    xp = rows.__array_namespace__()
    if rows.shape[-2] <= 8:
        squares = xp.stack([square for square, _ in gram_schmidt(rows)], axis=-1)
    else:
        squares = xp.linalg.qr(rows.swapaxes(-1, -2), mode="r").diagonal(0, -2, -1) ** 2
    is_real = squares > (errors + 10 * SINGULAR) ** 2 * xp.vecdot(rows, rows)
    return xp.where(is_real, xp.log(squares), -xp.inf).sum(axis=-1) / 2


def log_determinant(triangles: Array) -> Array:
    """`log_volume` where the triangular roots, `(k, n, n)`, are at hand. It is always finite."""
    return np.log(np.abs(triangles.diagonal(axis1=1, axis2=2)) + 1e-300).sum(axis=1)


def singular_axes(matrices: Array) -> tuple[Array, Array]:
    """The singular values, `(..., n)`, and the right singular vectors as rows, `(..., n, n)`."""
    *batch, length, size = matrices.shape
    if matrices.size == length * size and length == size:
        _, singular, axes, failed = lapack.dgesdd(matrices.reshape(size, size))
        if not failed:
            return singular.reshape(*batch, size), axes.reshape(*batch, size, size)
    return np.linalg.svd(matrices, full_matrices=False)[1:]


def covariance_root(root: Array) -> Array:
    """An L with L L' the inverse of R'R, `(..., n, n)`. Where R is singular, it is huge."""
    scale = lengths(root, -2)[..., None, :]
    scale[~(scale > 1e-100)] = 1
    singular, axes = singular_axes(root / scale)
    return (axes / scale / np.maximum(singular, 1e-16)[..., None]).swapaxes(-1, -2)


def undetermined(root: Array, errors: Array) -> Array:
    """Which parameters take part in a direction that R does not see, `(n,)`.

    `errors` are the relative errors of R's columns. A direction that stands out from them is
    real, however poorly it is determined.
    """
    scale = lengths(root, 0)
    singular, axes = singular_axes(root / np.where(scale > 1e-100, scale, np.inf))
    return lengths(axes[singular < SINGULAR + 3 * np.abs(axes) @ errors], 0) > 1e-3


def matrix_root(matrix: Array) -> Array:
    """The symmetric square root, with negative eigenvalues taken as zero."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(eigenvalues, 0)) @ vectors.T


@lru_cache(maxsize=8)
def _upper(size: int) -> Array:
    return np.tri(size, dtype=bool).T
