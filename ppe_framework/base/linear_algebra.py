"""What a curvature R'R says about the parameters, whatever their units."""

import numpy as np

from ppe_framework.base.types import Array

SINGULAR = 1e-13  # of a matrix with unit columns


def upper_root(rows: Array) -> Array:
    """The triangular R with R'R = A'A, for `rows` A, `(..., m, n)`."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def covariance_root(root: Array) -> Array:
    """An L with L L' the inverse of R'R, `(..., n, n)`. Where R is singular, it is huge."""
    lengths = np.linalg.norm(root, axis=-2, keepdims=True)
    lengths = np.where(lengths > 1e-100, lengths, 1)
    _, singular, axes = np.linalg.svd(root / lengths, full_matrices=False)
    return (axes / lengths / np.maximum(singular, 1e-16)[..., None]).swapaxes(-1, -2)


def undetermined(root: Array, errors: Array) -> Array:
    """Which parameters take part in a direction that R does not see, `(n,)`.

    `errors` are the relative errors of R's columns. A direction that stands out from them is
    real, however poorly it is determined.
    """
    lengths = np.linalg.norm(root, axis=0)
    _, singular, axes = np.linalg.svd(root / np.where(lengths > 1e-100, lengths, np.inf))
    unseen = singular < SINGULAR + 3 * np.abs(axes) @ errors
    return np.linalg.norm(axes[unseen], axis=0) > 1e-3


def matrix_root(matrix: Array) -> Array:
    """The symmetric square root, with negative eigenvalues taken as zero."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(eigenvalues, 0)) @ vectors.T
