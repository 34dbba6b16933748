"""One fit in the form that lmfit's minimisers handle well."""

import lmfit
import numpy as np

from ppe_framework.plugin import Array, LeastSquares

ONLY = np.array([0])  # the index of the task's one data set
MARGIN = 0.1  # from a bound at the start, in the scaled variables


class ScaledFit:
    """Variables that are 0 at `point`, and move the residuals by about their own scatter.

    lmfit's transform for bounds has no slope at one. So a parameter that presses on its bound is
    held there, and the `free` ones start a little inside. `gain` is what a Gauss-Newton step
    promises. `best` and `cost` follow the lowest point that is tried.
    """

    def __init__(self, task: LeastSquares, point: Array, whiten: bool) -> None:
        self.task, self.best = task, point
        values, slopes = self._linearise(point)
        self.cost = float(values @ values)
        if not np.isfinite(self.cost):
            return
        near = task.covariance_root is not None  # and then the residuals have unit noise
        self.scatter = 1.0 if near else np.sqrt(self.cost / len(values)) or 1.0
        lengths = np.linalg.norm(slopes, axis=1)
        units = np.where(lengths > 1e-100, self.scatter / lengths, np.abs(point) + 1)
        gradient = slopes @ values

        downhill = np.where(gradient > 0, task.lower, task.upper)
        reach = units * np.minimum(MARGIN, np.abs(gradient) * units / self.scatter**2)
        self.free = np.abs(downhill - point) > reach
        self.origin = np.where(self.free, point, downhill)
        self.low, self.high = ((np.array([task.lower, task.upper]) - point) / units)[:, self.free]
        unbounded = np.isinf([self.low, self.high]).all()

        self.basis = np.diag(units)[:, self.free]
        tangent, sizes, axes = np.linalg.svd(slopes.T @ self.basis / self.scatter, False)
        seen = sizes > 1e-12
        self.gain = np.sum((values @ tangent[:, seen]) ** 2) + 2 * (point - self.origin) @ gradient
        if (whiten or near) and unbounded and seen.sum() == len(self.low):
            self.basis = self.basis @ axes.T / sizes
        # MINPACK's first step is as long as the start itself, since longer ones land on plateaus.
        length = 100.0 if near else max(np.linalg.norm(point / units), 0.01)
        self.radius = length if unbounded else 1.0
        if not self.free.all():
            self._note(self.origin)

    def parameters(self) -> lmfit.Parameters:
        parameters = lmfit.Parameters()
        for i, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            margin = min(MARGIN, (high - low) / 10)
            parameters.add(f"v{i}", np.clip(0, low + margin, high - margin), min=low, max=high)
        return parameters

    def residuals(self, parameters: lmfit.Parameters) -> Array:
        """Padded with zeros, since MINPACK wants no fewer residuals than variables."""
        values = self._note(self._point(parameters)) / self.scatter
        return np.concatenate([values, np.zeros(len(self.low))])

    def jacobian(self, parameters: lmfit.Parameters) -> Array:
        slopes = self._linearise(self._point(parameters))[1].T @ self.basis / self.scatter
        return np.vstack([slopes, np.zeros((len(self.low), len(self.low)))])

    def _point(self, parameters: lmfit.Parameters) -> Array:
        return self.task.clip(self.origin + self.basis @ [one.value for one in parameters.values()])

    def _note(self, point: Array) -> Array:
        """The residuals; or where the model fails, ones that are far worse than the best."""
        values = self.task.residuals(point[None], ONLY)[0]
        cost = float(values @ values)
        if cost <= self.cost:
            self.best, self.cost = point, cost
        return values if cost < 1e200 else np.full(len(values), 1e6 * self.scatter)

    def _linearise(self, point: Array) -> tuple[Array, Array]:
        values, slopes = self.task.linearise(point[None], ONLY, rough=self.task.allows_rough)
        return values[0], np.nan_to_num(slopes[0], posinf=0, neginf=0)
