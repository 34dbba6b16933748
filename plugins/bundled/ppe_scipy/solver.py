"""SciPy's least-squares solvers, with the core's derivatives."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares, leastsq

from ppe_framework.plugin import Array, LeastSquares, Solutions, require_count, silenced

TOLERANCE = 1e-13  # of the cost. More would save steps, and lose digits of an ill-conditioned fit
LARGE = 2000  # residuals, from which compressing them is quicker than MINPACK's own decomposition
PATIENCE = 5  # evaluations of a slow model for each parameter, before the core's steps take over
LEFT_TO_GAIN = 1e-5  # in chi-squared, by a large fit. Less would cost it another Jacobian


@dataclass(frozen=True, kw_only=True)
class Scipy:
    """MINPACK's Levenberg-Marquardt, or once a step meets a bound the reflective method.

    `max_evaluations` is the budget of each.
    """

    max_evaluations: int = 5000

    def __post_init__(self) -> None:
        require_count("max_evaluations", self.max_evaluations)

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        fits = [self._solve_one(OneFit(task, i, start)) for i, start in enumerate(starts)]
        points, costs, converged = map(np.array, zip(*fits, strict=True))
        return Solutions(points, costs, converged)

    def _solve_one(self, fit: "OneFit") -> tuple[Array, float, bool]:
        task, converged = fit.task, False
        if np.isfinite(fit.cost):
            least = 1e-9 if fit.large else TOLERANCE
            ftol = max(least, (0.01 * task.tolerance) ** 2 / (fit.cost + 1))
            try:
                converged = self._unbounded(fit, ftol)
            except Finished:
                converged = True
            except OutOfBounds:
                with suppress(np.linalg.LinAlgError):
                    converged = self._bounded(fit, least)
        return fit.best, fit.cost, converged

    def _unbounded(self, fit: "OneFit", ftol: float) -> bool:
        is_bounded = np.isfinite([fit.task.lower, fit.task.upper]).any()

        def residuals(point: Array) -> Array:
            if is_bounded and (fit.task.clip(point) != point).any():
                raise OutOfBounds
            values = fit.residuals(point)
            if fit.is_at_edge or (fit.task.size > LARGE and fit.finish(point)):
                raise Finished
            return values

        # The first step may be as long as the start itself. MINPACK's default of a hundred times
        # that lands on plateaus, but a start near zero needs room too.
        length = np.linalg.norm(np.linalg.norm(fit.jacobian(fit.best), axis=0) * fit.best)
        room = np.sqrt(fit.cost) * (1e-3 if fit.task.covariance_root is None else 100)
        with silenced():  # it warns of what the status says
            _, status = leastsq(
                residuals,
                fit.best.copy(),
                Dfun=fit.jacobian,
                ftol=ftol,
                xtol=1e-15,
                maxfev=self.max_evaluations,
                factor=max(1, room / (length or 1)),
            )
        return status not in (0, 5)

    def _bounded(self, fit: "OneFit", ftol: float) -> bool:
        """In units of the fit's own, since SciPy starts at least 1e-10 inside each bound."""
        task, most = fit.task, self.max_evaluations
        patience = most if task.likelihood.is_batched else min(most, PATIENCE * (len(fit.best) + 1))
        noise = _unit(np.sqrt(fit.cost / task.size))
        widths = noise / np.linalg.norm(fit.jacobian(fit.best), axis=0)
        units = _unit(np.maximum(np.abs(fit.best), np.where(np.isfinite(widths), widths, 0)))
        found = least_squares(
            lambda scaled: fit.residuals(scaled * units) / noise,
            fit.best / units,
            lambda scaled: fit.jacobian(scaled * units) * (units / noise),
            bounds=(task.lower / units, task.upper / units),
            x_scale="jac",
            ftol=ftol,
            xtol=TOLERANCE,
            gtol=None,
            max_nfev=patience,
        )
        if found.status > 0 or patience == most:
            return found.status > 0
        # It can zigzag along a bound for thousands of steps, which a slow model can't afford.
        reached = task.select(fit.sets).descend(fit.best[None], most - patience)
        fit.best, fit.cost = reached.points[0], reached.costs[0]
        return bool(reached.converged[0])


def _unit(size: Array) -> Array:
    """A power of two near `size`, or 1 for 0. Scaling by it is exact."""
    return np.ldexp(1.0, np.frexp(size)[1])


class OutOfBounds(Exception):
    """Ends a run of MINPACK, which knows no bounds."""


class Finished(Exception):
    """Ends a run of MINPACK, which would spend several more Jacobians to confirm a minimum."""


class OneFit:
    """One data set's functions, as SciPy wants them. It notes the `best` point, and its `cost`.

    A solver needs only |r|, J'r and J'J. For large data, a rotation that leaves r in the first row
    keeps those in n + 1 rows, and spares the solver a decomposition of all m.
    """

    def __init__(self, task: LeastSquares, index: int, start: Array) -> None:
        self.task, self.sets = task, np.array([index])
        self.large = not len(start) < task.size <= LARGE
        self.best, self.cost = start, np.inf
        self._key, self._gain = b"", 0.0
        self.is_at_edge, self._slopes = False, np.zeros((len(start), 1))
        self._rough = task.size > LARGE or task.allows_rough or not task.likelihood.is_batched
        self._linearise(start)

    def residuals(self, point: Array) -> Array:
        # A step is usually taken, so get its Jacobian at once and not the residuals twice.
        return self._linearise(point)[0]

    def jacobian(self, point: Array) -> Array:
        return self._linearise(point)[1]

    def finish(self, point: Array) -> bool:
        """Take a last Gauss-Newton step unseen, if the steps shrink so fast that it will do."""
        if (point != self.best).any() or not self.cost:
            return False
        values, slopes = self._linearise(point)
        lengths = np.linalg.norm(slopes, axis=0) + 1e-300
        step = np.linalg.lstsq(slopes / lengths, -values)[0] / lengths
        fall = float(np.sum((slopes @ step) ** 2))
        before, self._gain = self._gain, fall / self.cost * self.task.size  # in units of the noise
        inside = (self.task.clip(point + step) == point + step).all()
        done = inside and self._gain < 1 and self._gain**2 < LEFT_TO_GAIN * before
        if done:
            self.best, self.cost = point + step, self.cost - fall
        return bool(done)

    def _linearise(self, point: Array) -> tuple[Array, Array]:
        if point.tobytes() != self._key:
            residuals, jacobian = self.task.linearise(point[None], self.sets, rough=self._rough)
            values, slopes = residuals[0], jacobian[0]
            cost = float(values @ values)
            if not math.isfinite(cost):  # where the model fails, look far worse than the best
                # If even a step far inside the noise fails, shorter ones would only crawl.
                change = (point - self.best) @ self._slopes
                self.is_at_edge = bool(change @ change < 1e-3 * self.cost / len(values))
                values, slopes = np.full(len(values), 1e100), np.zeros_like(slopes)
            elif cost < self.cost:
                self.best, self.cost, self._slopes = point.copy(), cost, slopes
            if not math.isfinite(np.vdot(slopes, slopes)):
                slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
            self._found = _rotate(self.task, values, slopes) if self.large else (values, slopes.T)
            self._key = point.tobytes()
        return self._found[0].copy(), self._found[1].copy()


def _rotate(task: LeastSquares, values: Array, slopes: Array) -> tuple[Array, Array]:
    """Residuals, `(n + 1,)`, and a Jacobian, `(n + 1, n)`, with the same products as these."""
    root = task.root(slopes)
    scale = np.linalg.norm(root, axis=0) + 1e-300
    along = np.linalg.lstsq((root / scale).T, slopes @ values / scale, rcond=1e-15)[0]
    total = values @ values
    along *= min(np.sqrt(total / (along @ along + 1e-300)), 1)  # rounding must not add to the cost
    rest = np.sqrt(max(total - along @ along, 0))
    return np.append(along, rest), np.vstack([root, np.zeros(len(root))])
