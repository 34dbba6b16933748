"""An ODE's evaluator: solutions and their derivatives, at tolerances that suit the noise."""

from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations, OutputError
from ppe_framework.models.odes.differences import (
    ACROSS_JUMPS,
    CENTRAL,
    LastJacobian,
    SolutionDifferences,
)
from ppe_framework.models.odes.integrators import Accuracy, record
from ppe_framework.models.odes.system import MOST_CALLS, Equations, System
from ppe_framework.models.quotients import linear_by_trial
from ppe_framework.models.response import Response

# Tolerances from the loosest. Each costs about twice as much as the one before it.
LADDER = (
    Accuracy(1e-8, 1e-11, 50, allows_exponential=True),
    Accuracy(1e-10, 1e-15, 400),
    Accuracy(1e-12, 1e-21, 3000),
    Accuracy(1e-13, 1e-30, 10_000),
)
# The first is for a fit. The second is for a prediction, which has no noise to go by.
USUAL, FINE = LADDER[0], LADDER[1]._replace(allows_exponential=True)
EXPONENTIAL_CALLS = 60  # of the right-hand side, which take as long as a matrix exponential
NEGLIGIBLE = 2e-3  # of the noise, for all the values' errors together
DISAGREEING = 0.05  # the same, between two integrators
SLOPES = 1e-3  # the relative error that is allowed in a column of an exact Jacobian


class ODEEvaluator:
    """An `Integrator` for points like `near` and inside `limits`.

    A point may bring its own x, as an entry of `inputs` that is laid out as `table_of` does.
    """

    def __init__(
        self, equations: Equations, choice: Any, response: Response, near: Array, limits: Array
    ) -> None:
        self.response, self._is_chosen = response, choice is not None
        table, layout = equations.table(response.x), response.layout
        self.table = table.reshape(-1, table.shape[-1])
        with np.errstate(all="ignore"):
            self.system = System(equations, layout.unpack(near), self.table, choice)
        record(self.system.integrator)
        self._free = np.flatnonzero([name not in layout.fixed for name in layout.elements])
        self._require_shape(response.observations)
        # A prediction has no data, and so no noise to go by.
        self.accuracy = USUAL if response.observations.values.any() else FINE
        self._differences = SolutionDifferences(self.solve, limits, response.observations.values)
        shares_steps = self.system.takes_neighbours or self.system.has_tangents
        if not (self.system.kernels.rates.is_smooth and shares_steps):
            self._differences.rule = ACROSS_JUMPS
        self._experiments = len(self.system.plan(self.table[None])[0].times)
        self._near, self._confirmed = near, np.array(np.nan)
        self._calls = 0  # that a usual solution takes, once that is known
        self._takes_steps = False  # as linear equations do too, if they are very stiff
        self._tangent: LastJacobian | None = None
        self._linear: Array | None = None

    @property
    def cost(self) -> float:
        rates = self.system.kernels.rates
        is_exact = rates.is_linear and self.accuracy.allows_exponential and not self._takes_steps
        calls = EXPONENTIAL_CALLS if is_exact and len(self.table) <= 250 else self._calls or 300
        work = calls * self._experiments * (rates.work + 10 * self.system.count)
        return self.response.observations.size + work / (3 if self.system.takes_neighbours else 6)

    @property
    def error(self) -> float:
        """About the relative error of the Jacobian's columns."""
        return self._differences.rule.error

    @cached_property
    def channels(self) -> Array:
        """For each value, the place of its observable or of its column of y."""
        kept = np.flatnonzero(self.response.observations.kept)
        if self.system.equations.observables:
            return self.table[kept, -1].astype(int)
        return kept % self.system.kernels.observed.size

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        if tangent := self._tangent_at(points, inputs):
            return tangent.at(points)
        return self.solve(points[:, None], inputs)[:, 0]

    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]:
        # Several Jacobians close together are for the curvature, of which a tangent has none.
        if len(points) == 1 and (tangent := self._tangent_at(points, inputs)):
            return tangent.at(points), tangent.jacobian[None].copy()
        if self.system.has_tangents:
            is_thorough = self._differences.rule is CENTRAL
            accuracy = min(self.accuracy, FINE) if is_thorough else self.accuracy
            values, jacobian = self._exactly(points, inputs, accuracy, 2 * self._most_calls())
        else:
            values, jacobian = self._differences.linearise(points, inputs)
        if len(points) == 1 and inputs is None:
            self._tangent = LastJacobian(points[0].copy(), values[0].copy(), jacobian[0].copy())
        return values, jacobian

    def linear_parameters(self, point: Array) -> Array:
        def alone(families: Array) -> Array:  # they lie too far apart for a family
            points = families.reshape(-1, 1, len(point))
            found = self.solve(points, None, LADDER[2], MOST_CALLS / 10)
            return found.reshape(*families.shape[:2], -1)

        if self._linear is None:
            self._linear = linear_by_trial(alone, point, self._differences.limits, far=False)
        return self._linear.copy()

    def calibrate(self, point: Array, thorough: bool = False) -> None:
        """Tighten the tolerances until tighter ones change nothing at `point` beside the noise.

        An integrator that nobody chose gives way to the bundled one if that then disagrees.
        """
        differences = self._differences
        if thorough and not differences.rule.is_central:
            differences.rule, self._tangent = CENTRAL, None
        if differences.idle.any():  # they may not be so here
            differences.idle[:], self._tangent = False, None
        y = self.response.observations.values
        if not y.any() or np.allclose(point, self._confirmed, rtol=1e-3, atol=0):
            return
        self._confirmed, (values, slopes) = point.copy(), self._at(point, self.accuracy)
        self._takes_steps = self.system.calls > 5 * EXPONENTIAL_CALLS
        for tighter in LADDER[LADDER.index(self.accuracy) + 1 :]:
            better, better_slopes = self._at(point, tighter)
            if not np.isfinite(better).all():
                break
            self._calls = max(self.system.calls, 100)
            # Tangents swell in a quick transition, and what they lose there stays lost.
            room = SLOPES * np.linalg.norm(better_slopes, axis=1) + 1e-7 * np.linalg.norm(better)
            are_off = (np.linalg.norm(slopes - better_slopes, axis=1) > room).any()
            if not (are_off or self._gap(values, better) > NEGLIGIBLE):
                break
            values, slopes, self.accuracy, self._tangent = better, better_slopes, tighter, None
        own, bundled = self.system, registry.default("integrator")
        if not self._is_chosen and type(own.integrator) is not type(bundled):
            self.system = own.with_integrator(bundled)
            if all(self._gap(values, self._at(point, one)[0]) > DISAGREEING for one in LADDER[1:]):
                self._tangent, self._confirmed = None, np.array(np.nan)
                record(bundled, takes_over=True)
                return self.calibrate(point)
            self.system = own

    def parameters(self, points: Array) -> Array:
        """All of the model's, `(..., size)`, for the free ones, `(..., n)`."""
        if len(self._free) == self.system.size:
            return points
        whole = np.tile(self.system.usual[: self.system.size], (*points.shape[:-1], 1))
        whole[..., self._free] = points
        return whole

    @np.errstate(all="ignore")
    def solve(
        self,
        families: Array,
        inputs: Array | None = None,
        accuracy: Accuracy | None = None,
        most: float | None = None,
    ) -> Array:
        """`(k, s, n)` to `(k, s, m)`. A point that takes far more than a usual one has no value."""
        if families.shape[1] > 1 and not self.system.takes_neighbours:
            accuracy = min(self.accuracy, LADDER[2])  # since their errors won't cancel
            most = 10 * self._most_calls()
        given = self._tables(inputs), accuracy or self.accuracy, most or self._most_calls()
        return self._flat(self.system.solve(self.parameters(families), *given))

    @np.errstate(all="ignore")
    def _exactly(
        self, points: Array, inputs: Array | None, accuracy: Accuracy, most: float
    ) -> tuple[Array, Array]:
        given = self._free, self._tables(inputs), accuracy, most
        values, jacobian = self.system.linearise(self.parameters(points), *given)
        return self._flat(values), self._flat(jacobian)

    def _most_calls(self) -> float:
        if not self._calls:
            by_steps = self.accuracy._replace(allows_exponential=False)
            self.solve(self._near[None, None], None, by_steps, MOST_CALLS)
            self._calls = max(self.system.calls, 100)
        return 10_000 + 30 * self._calls

    @np.errstate(all="ignore")
    def _at(self, point: Array, accuracy: Accuracy) -> tuple[Array, Array]:
        """The values, and their slopes in the parameters' logarithms if those come with them."""
        most = 100_000 + self._most_calls()
        if not self.system.has_tangents:
            return self.solve(point[None, None], None, accuracy, most)[0, 0], np.empty((0, 0))
        values, jacobian = self._exactly(point[None], None, accuracy, most)
        return values[0], point[:, None] * jacobian[0]

    @np.errstate(all="ignore")
    def _gap(self, values: Array, better: Array) -> float:
        """In units of the noise, for all the values together."""
        errors = np.where(better == values, 0, (better - values) / self._noise(better))
        return float(np.linalg.norm(errors))

    def _tables(self, inputs: Array | None) -> Array:
        return self.table[None] if inputs is None else inputs.reshape(-1, *self.table.shape)

    def _flat(self, found: Array) -> Array:
        batch = found.shape[:-2]
        return self.response.observations.flatten(found.reshape(*batch, -1), batch)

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
        columns = self.channels
        for own in (columns == column for column in np.unique(columns)):
            usual, sizes = np.median(residuals[own]), np.abs(values[own])
            share = np.median(np.nan_to_num(residuals[own] / sizes))
            least = np.where(observations.values[own] == 0, usual, np.fmin(usual, share * sizes))
            residuals[own] = np.maximum(residuals[own], least)
        return residuals
