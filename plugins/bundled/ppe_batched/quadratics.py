"""Many small quadratic problems at once. The batch is the last axis, where NumPy is fastest."""

import numpy as np

from ppe_framework.plugin import Array, LeastSquares, solve_free

STIFFNESS = 1e7  # of the spring that holds a parameter at its bound
PASSES = 10


class Quadratics:
    """Sums of squares to second order, in the coordinates z that the task's hint whitens.

    Points are `(n, k)`, and a step z moves them by `basis @ z`.
    """

    def __init__(self, task: LeastSquares) -> None:
        self.task, hint = task, task.covariance_root
        self.basis = np.eye(len(task.lower)) if hint is None else hint
        self.bounded = bool(np.isfinite([task.lower, task.upper]).any())

    def expand(self, points: Array, sets: Array) -> tuple[Array, Array, Array]:
        """The sums of squares, `(k,)`, half their gradients, and J J', `(n, n, k)`."""
        return self.task.expand(points, sets, self.basis)[:3]

    def steps(self, points: Array, gradient: Array, curvature: Array) -> Array:
        """The z that minimise z'Az/2 + g'z inside the bounds, and NaN where A is singular.

        A stiff spring pulls back whatever crosses a bound. It leaves that parameter just outside,
        so that `move` puts it on the bound, and it lets go of one that wants to move inside.
        """
        steps, basis = solve_positive(curvature, -gradient), self.basis
        if not self.bounded:
            return steps
        low, high = self.task.lower[:, None] - points, self.task.upper[:, None] - points
        held = np.zeros(steps.shape, dtype=int)
        for _ in range(PASSES):
            moves = basis @ steps
            sides = (moves > high).astype(int) - (moves < low)
            fits = np.flatnonzero((sides != held).any(axis=0))
            if not len(fits):
                break
            held, side, own = sides, sides[:, fits], curvature[..., fits]
            target = np.where(side > 0, high[:, fits], np.where(side < 0, low[:, fits], 0))
            springs = STIFFNESS * np.abs(side) / (basis**2 @ (1 / own.diagonal().T))
            own += (basis.T * springs.T[:, None] @ basis).T
            steps[:, fits] = solve_positive(own, basis.T @ (springs * target) - gradient[:, fits])
        return steps

    def move(self, points: Array, steps: Array) -> Array:
        moved = points + self.basis @ steps
        return self.task.clip(moved.T).T if self.bounded else moved


def solve_positive(matrices: Array, vectors: Array) -> Array:
    """`(n, n, k)` against `(n, k)`, with NaN where a matrix is not positive definite."""
    solution, pivots = solve_free(matrices, vectors, None)
    return np.where((pivots > 0).all(axis=0), solution, np.nan)


def dot(first: Array, second: Array) -> Array:
    return np.einsum("ik,ik->k", first, second)


def keep(fits: Array, *arrays: Array) -> list[Array]:
    """The `fits`, a mask, of each array."""
    indices = np.flatnonzero(fits)
    return [array if fits.all() else array.take(indices, axis=-1) for array in arrays]
