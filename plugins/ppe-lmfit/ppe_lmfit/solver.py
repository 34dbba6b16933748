"""lmfit's `Minimizer`, on a problem that is scaled for it."""

from dataclasses import dataclass
from typing import Any, Literal

import lmfit
import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array, LeastSquares, Solutions, require_count
from ppe_lmfit.scaling import ScaledFit

GLOBAL = ("differential_evolution", "dual_annealing")
ROUNDS = 8  # calls of lmfit, each scaled afresh: more finish harder fits, and delay a failure


class Minimizer(lmfit.Minimizer):
    def _calculate_uncertainties_correlations(self) -> None:
        """Nobody reads lmfit's error bars, and they warn and swap the warnings filters."""


@dataclass(frozen=True, kw_only=True)
class Lmfit:
    """`method` is lmfit's. `max_evaluations` is the budget of one call to it.

    Each fit calls it again, scaled afresh, until that gains nothing.
    """

    method: Literal[
        "leastsq",
        "least_squares",
        "nelder",
        "powell",
        "lbfgsb",
        "bfgs",
        "cg",
        "tnc",
        "slsqp",
        "cobyla",
        "basinhopping",
        "differential_evolution",
        "dual_annealing",
    ] = "leastsq"
    max_evaluations: int = 10_000

    def __post_init__(self) -> None:
        require_count("max_evaluations", self.max_evaluations)

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        if self.method in GLOBAL and not np.isfinite([task.lower, task.upper]).all():
            raise InputError(f"lmfit's {self.method} needs finite bounds on every parameter.")
        fits = [self._solve_one(task.select(np.array([i])), s) for i, s in enumerate(starts)]
        points, costs, converged = map(np.array, zip(*fits, strict=True))
        return Solutions(points, costs, converged)

    def _solve_one(self, task: LeastSquares, point: Array) -> tuple[Array, float, bool]:
        before, finished = np.inf, False
        for turn in range(ROUNDS + 1):
            fit = ScaledFit(task, point, whiten=self.method not in ("leastsq", "least_squares"))
            enough = max((0.3 * task.tolerance) ** 2, 1e-13 * fit.cost)
            if not np.isfinite(fit.cost) or turn == ROUNDS:
                break
            if turn and (fit.gain <= enough or (finished and before - fit.cost <= enough)):
                return fit.best, fit.cost, True
            before = fit.cost
            finished = not (fit.free.any() and self._minimise(fit).aborted)
            point = fit.best
        return fit.best, fit.cost, False

    def _minimise(self, fit: ScaledFit) -> Any:
        options: dict[str, Any] = {}
        if self.method == "leastsq":
            options = {"Dfun": fit.jacobian, "ftol": 1e-13, "xtol": 1e-13, "factor": fit.radius}
        elif self.method == "least_squares":
            options = {"jac": fit.jacobian, "ftol": 1e-13, "xtol": 1e-13, "x_scale": "jac"}
        elif self.method in (*GLOBAL, "basinhopping"):
            options = {"seed": 0}
        minimizer = Minimizer(
            fit.residuals, fit.parameters(), max_nfev=self.max_evaluations, calc_covar=False
        )
        return minimizer.minimize(self.method, **options)
