"""An ODE's evaluator: stacked solutions, at tolerances that suit the noise."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations, OutputError
from ppe_framework.models.odes.differences import (
    ACROSS_JUMPS,
    CENTRAL,
    LastJacobian,
    SolutionDifferences,
)
from ppe_framework.models.odes.integration import Accuracy
from ppe_framework.models.odes.system import MOST_TIMES, Effort, Equations, System
from ppe_framework.models.quotients import linear_by_trial
from ppe_framework.models.response import Response

# Tolerances from the loosest. Each costs about twice as much as the one before it.
LADDER = (
    Accuracy(1e-8, 1e-11, 50, allows_exponential=True),
    Accuracy(1e-10, 1e-15, 400),
    Accuracy(1e-12, 1e-21, 3000),
    Accuracy(1e-13, 1e-30, 10_000),
)
USUAL, FINE = LADDER[0], LADDER[1]._replace(allows_exponential=True)
EXPONENTIAL_CALLS = 60  # of the right-hand side, which take as long as a matrix exponential
NEGLIGIBLE = 2e-3  # of the noise, for all the values' errors together


class StackedIntegrator:
    """An `Integrator` for points like `near` and inside `limits`.

    A point may bring its own x, as an entry of `inputs` that is laid out as `table_of` does.
    """

    def __init__(self, equations: Equations, response: Response, near: Array, limits: Array):
        self.response = response
        table = equations.table(response.x)
        self.table = table.reshape(-1, table.shape[-1])
        with np.errstate(all="ignore"):
            self.system = System(equations, response.layout.unpack(near), self.table)
        self._require_shape(response.observations)
        # A prediction has no data, and so no noise to go by.
        self.accuracy = USUAL if response.observations.values.any() else FINE
        self._differences = SolutionDifferences(self.solve, limits, response.observations.values)
        if not self.system.rates.is_smooth:
            self._differences.rule = ACROSS_JUMPS
        self._experiments = (
            len(equations.experiments(self.table[None]).owners) if equations.columns else 1
        )
        self._near, self._confirmed = near, np.array(np.nan)
        self._calls = 0  # that a usual solution takes, once that is known
        self._tangent: LastJacobian | None = None
        self._linear: Array | None = None

    @property
    def cost(self) -> float:
        work = self.system.rates.work + 10 * self.system.count
        is_exact = self.system.is_linear and self.accuracy.allows_exponential
        is_exact = is_exact and len(self.table) <= MOST_TIMES
        calls = EXPONENTIAL_CALLS if is_exact else self._calls or 300
        return self.response.observations.size + calls * self._experiments * work / 3

    @property
    def error(self) -> float:
        """About the relative error of the Jacobian's columns."""
        return self._differences.rule.error

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        if tangent := self._tangent_at(points, inputs):
            return tangent.at(points)
        return self.solve(points[:, None], inputs)[:, 0]

    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]:
        # Several Jacobians close together are for the curvature, of which a tangent has none.
        if len(points) == 1 and (tangent := self._tangent_at(points, inputs)):
            return tangent.at(points), tangent.jacobian[None].copy()
        values, jacobian = self._differences.linearise(points, inputs)
        if len(points) == 1 and inputs is None:
            self._tangent = LastJacobian(points[0].copy(), values[0].copy(), jacobian[0].copy())
        return values, jacobian

    def linear_parameters(self, point: Array) -> Array:
        if self._linear is None:
            self._linear = linear_by_trial(self.solve, point, self._differences.limits, far=False)
        return self._linear.copy()

    def calibrate(self, point: Array, thorough: bool = False) -> None:
        """Tighten the tolerances until tighter ones change nothing at `point` beside the noise."""
        differences = self._differences
        if thorough and not differences.rule.is_central:
            differences.rule, self._tangent = CENTRAL, None
        if differences.idle.any():  # they may not be so here
            differences.idle[:], self._tangent = False, None
        y = self.response.observations.values
        if not y.any() or np.allclose(point, self._confirmed, rtol=1e-3, atol=0):
            return
        self._confirmed, values = point.copy(), self.values(point[None])[0]
        for tighter in LADDER[LADDER.index(self.accuracy) + 1 :]:
            effort = Effort(*[100_000 + 30 * self._calls] * 2)
            better = self.solve(point[None, None], None, tighter, effort)[0, 0]
            if not np.isfinite(better).all():
                break
            self._calls = max(self.system.calls, 100)
            with np.errstate(all="ignore"):
                errors = np.where(better == values, 0, (better - values) / self._noise(better))
            if not np.linalg.norm(errors) > NEGLIGIBLE:
                break
            values, self.accuracy, self._tangent = better, tighter, None

    @np.errstate(all="ignore")
    def solve(
        self,
        families: Array,
        inputs: Array | None = None,
        accuracy: Accuracy | None = None,
        effort: Effort | None = None,
    ) -> Array:
        """`(k, s, n)` to `(k, s, m)`. A point that takes far more than a usual one has no value."""
        count, members, size = families.shape
        if not (effort or self._calls):
            is_near = count == 1 and inputs is None and np.array_equal(families[0, 0], self._near)
            by_steps = self.accuracy._replace(allows_exponential=False)
            found = self.solve(
                families if is_near else self._near[None, None], None, by_steps, Effort()
            )
            self._calls = max(self.system.calls, 100)
            if is_near:
                return found
        values = self.response.layout.unpack(families.reshape(count * members, size).T)
        table = self.table if inputs is None else inputs.reshape(count, *self.table.shape)
        effort = effort or Effort(1000 + 4 * self._calls, 10_000 + 30 * self._calls)
        found = self.system.solve(
            values, (count, members), table, accuracy or self.accuracy, effort
        )
        found = found.reshape(count, members, -1)
        return self.response.observations.flatten(found, (count, members))

    def _require_shape(self, y: Observations) -> None:
        shape = (len(self.table), *self.system.shape)
        if y.is_complex or np.prod(y.shape) != np.prod(shape):
            raise OutputError(
                f"The ODE gives real values of shape {shape}, but y has shape {y.shape}. It needs "
                "a row for each time, and a column for each state, unless observe= chooses some."
            )

    def _tangent_at(self, points: Array, inputs: Array | None) -> LastJacobian | None:
        reach = 0.1 * self.accuracy.relative**0.5
        if self._tangent and inputs is None and self._tangent.reaches(points, reach):
            return self._tangent
        return None

    def _noise(self, values: Array) -> Array:
        """A low guess of each value's noise, whether that is constant or follows the signal."""
        observations = self.response.observations
        residuals = np.abs(values - observations.values)
        columns = np.flatnonzero(observations.kept) % self.system.observed.size
        for own in (columns == column for column in np.unique(columns)):
            usual, sizes = np.median(residuals[own]), np.abs(values[own])
            share = np.median(np.nan_to_num(residuals[own] / sizes))
            least = np.where(observations.values[own] == 0, usual, np.fmin(usual, share * sizes))
            residuals[own] = np.maximum(residuals[own], least)
        return residuals
