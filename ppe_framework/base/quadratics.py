"""Many small quadratic problems at once, in any array namespace.

The k problems are the last axis, so that each operation is one long loop.
"""

from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array

RIDGE = 1e-14  # keeps the equations solvable where the data leave an unknown open


class QuadraticCost(NamedTuple):
    """A sum of squares to second order: `cost`, `(k,)`, and half of its `gradient`, `(n, k)`, and
    of its Gauss-Newton `curvature`, `(n, n, k)`. `pattern` sums the products of neighbouring
    residuals.
    """

    cost: Any
    gradient: Any
    curvature: Any
    pattern: Any


def solve_positive(matrices: Any, vectors: Any, xp: Any = np) -> tuple[Any, Any]:
    """Solve `(n, n, k)` against `(n, q, k)` by Cholesky's elimination. Returns the pivots too.

    Those, `(n, k)`, are positive if the matrix is, and multiply to its determinant. LAPACK, called
    once for each matrix, is many times slower, and one failure ends the whole call.
    """
    size, pivots, rows = len(matrices), [], []
    rest = xp.concatenate([matrices, vectors], axis=1)
    for _ in range(size):
        pivots.append(rest[0, 0])
        rows.append(rest[0, 1:] / rest[0, 0])
        rest = rest[1:, 1:] - rest[1:, :1] * rows[-1]
    solution: list[Any] = []
    for row in reversed(rows):
        known = row[len(solution) :]
        for share, later in zip(row, solution, strict=False):
            known = known - share * later
        solution.insert(0, known)
    return xp.stack(solution), xp.stack(pivots)


def solve_free(matrices: Any, vectors: Any, free: Any, xp: Any = np) -> tuple[Any, Any]:
    """For one vector, `(n, k)`. An unknown that is not `free` is zero, and has a pivot of 1."""
    if free is not None:
        matrices = xp.where(free[:, None] & free, matrices, identity(len(matrices)))
        vectors = xp.where(free, vectors, 0)
    solution, pivots = solve_positive(matrices, vectors[:, None], xp)
    return solution[:, 0], pivots


def inverse(matrices: Array) -> tuple[Array, Array]:
    """With the pivots."""
    size, _, count = matrices.shape
    inverses, pivots = np.empty(matrices.shape), np.empty((size, count))
    for some in chunks(count, size * size):
        own = matrices[..., some]
        put(
            [inverses, pivots],
            some,
            solve_positive(own, np.broadcast_to(identity(size), own.shape)),
        )
    return inverses, pivots


def identity(size: int) -> Array:
    return np.eye(size)[..., None]


def diagonal(matrices: Any, xp: Any = np) -> Any:
    return xp.stack([matrices[i, i] for i in range(len(matrices))])


def dot(first: Any, second: Any) -> Any:
    """The sum over the first axis of a product. Either may be the same for all k."""
    if not isinstance(first, np.ndarray) or not isinstance(second, np.ndarray):
        return (first * second).sum(axis=0)
    if first.shape[1] == 1:
        return first[:, 0] @ second
    if second.shape[1] == 1:
        return second[:, 0] @ first
    if first.strides[0] == second.strides[0] == first.itemsize:
        return np.vecdot(first.T, second.T)
    return np.einsum("ik,ik->k", first, second)


def taken(arrays: Any, sets: Any) -> Any:
    """Some `sets` of each of the `arrays`, which are in tuples or lists, at any depth."""
    if type(arrays) is not np.ndarray:
        return getattr(arrays, "_make", list)([taken(array, sets) for array in arrays])
    if type(sets) is slice:
        return arrays[..., sets]
    return arrays.T.take(sets, axis=0).T if arrays.flags.fnc else arrays.take(sets, axis=-1)


def put(arrays: Any, sets: Any, others: Any) -> None:
    """The inverse of `taken`."""
    if type(arrays) is np.ndarray:
        arrays[..., sets] = others
        return
    for array, other in zip(arrays, others, strict=True):
        put(array, sets, other)


def blank(size: int, count: int) -> QuadraticCost:
    """One with an infinite cost, which any other improves on."""
    cost, gradient = np.full(count, np.inf), np.zeros((size, count))
    return QuadraticCost(cost, gradient, np.zeros((size, size, count)), np.zeros(count))


def solved(matrices: Array, vectors: Array) -> tuple[Array, Array]:
    """`solve_positive` for `(n, n, ...)` against `(n, q, ...)`, even where a matrix is singular."""
    ridge = np.eye(len(matrices)).reshape(*matrices.shape[:2], *[1] * (matrices.ndim - 2))
    vectors = np.broadcast_to(vectors, (*vectors.shape[:2], *matrices.shape[2:]))
    return solve_positive(matrices + ridge * (RIDGE * matrices + 1e-300), vectors)


def log_determinants(matrices: Array) -> Array:
    """`(n, n, ...)` to `(...)`."""
    return np.log(solved(matrices, matrices[:, :0])[1]).sum(axis=0)
