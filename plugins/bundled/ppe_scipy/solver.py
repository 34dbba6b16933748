"""`scipy.optimize.least_squares`, with the core's derivatives."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ppe_framework.plugin import Array, LeastSquares, Solutions, require_count, triangle

TOLERANCE = 1e-13
LARGE = 2000  # residuals


@dataclass(frozen=True, kw_only=True)
class Scipy:
    """The trust-region reflective method. `max_evaluations` is the budget for each fit."""

    max_evaluations: int = 5000

    def __post_init__(self) -> None:
        require_count("max_evaluations", self.max_evaluations)

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        fits = [self._solve_one(task, np.array([i]), start) for i, start in enumerate(starts)]
        return Solutions(*(np.array(column) for column in zip(*fits, strict=True)))

    def _solve_one(self, task: LeastSquares, row: Array, start: Array) -> tuple[Array, float, bool]:
        # The solver needs only |r|, J'r and J'J. For large data, a rotation that leaves r in the
        # first row keeps those in n + 1 rows, and spares it a decomposition of all m.
        large = task.size > max(LARGE, len(start))

        def residuals(point: Array) -> Array:
            values = task.residuals(point[None], row)[0]
            return np.linalg.norm(values) * np.eye(len(point) + 1)[0] if large else values

        def jacobian(point: Array) -> Array:
            values, slopes = task.linearise(point[None], row, rough=large)
            slopes = np.nan_to_num(slopes[0], copy=False, posinf=0, neginf=0)
            if not large:
                return slopes.T
            rotated = triangle(np.concatenate([values, slopes]))
            return rotated[:, 1:] * np.copysign(1, rotated[0, 0])

        try:
            fit = least_squares(
                residuals,
                start,
                jacobian,
                bounds=(task.lower, task.upper),
                x_scale="jac",
                ftol=1e-10 if large else TOLERANCE,
                xtol=TOLERANCE,
                gtol=None,
                max_nfev=self.max_evaluations,
            )
        except (ValueError, np.linalg.LinAlgError):  # the model fails at this start
            return start, np.inf, False
        return fit.x, 2 * fit.cost, fit.status > 0
