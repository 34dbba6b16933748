"""An ODE's evaluator: stacked solutions, their differences, and tolerances that suit the noise."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric
from ppe_framework.models.odes.integration import Accuracy
from ppe_framework.models.odes.system import Effort, Equations, System
from ppe_framework.models.response import Response

USUAL, FINE = Accuracy(1e-8, 1e-11, 50), Accuracy(1e-10, 1e-15, 400)
LADDER = (USUAL, FINE, Accuracy(1e-12, 1e-21, 3000), Accuracy(1e-13, 1e-30, 10_000))
NEGLIGIBLE = 2e-3  # of the noise, for all the values' errors together
FORWARD, CENTRAL, ACROSS_JUMPS = 1e-7, 1e-5, 1e-4  # relative steps
RETRIES = 4  # of a step that moves the solution too little or too much


class Stacked:
    """An `Evaluator` that checks its own accuracy. A point may have its own x, in `inputs`."""

    def __init__(self, equations: Equations, response: Response) -> None:
        self.equations, self.response = equations, response
        # A prediction has no data, and so no noise to go by.
        self.accuracy = USUAL if response.observations.values.any() else FINE
        self._is_thorough, self._calls = False, 300
        self._confirmed = np.array(np.nan)
        self._limits = np.array([[-np.inf], [np.inf]])
        self._system: System | None = None

    @property
    def cost(self) -> float:
        work = self._system.rates.work + 10 * self._system.count if self._system else 30
        return self.response.observations.size + self._calls * work / 3

    @property
    def error(self) -> float:
        """About the relative error of the Jacobian's columns."""
        return {FORWARD: 1e-6, CENTRAL: 1e-8, ACROSS_JUMPS: 1e-5}[self._step]

    def prepare(self, near: Array, limits: Array) -> None:
        """Learn what a usual solution takes, and where differences may step: `(2, n)`."""
        self._limits = limits
        self._measure(near, self.accuracy)

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        return self._solve(points[:, None], inputs)[:, 0]

    @np.errstate(all="ignore")
    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]:
        """Each step starts from its parameter's size, and then follows what it does."""
        self._system_for(points[0])
        share, rows = self._step, np.arange(len(points))
        steps = share * np.where(points == 0, 1, np.abs(points))
        values, jacobian = self._differences(points, steps, inputs)
        if (lost := np.isnan(values).any(axis=1)).any():  # perhaps only by a neighbour's fault
            values[lost] = self.values(points[lost], None if inputs is None else inputs[lost])
        size = np.abs(values).max(axis=1, keepdims=True)
        for attempt in range(RETRIES):
            change = np.abs(jacobian).max(axis=2) * np.abs(steps) / (share * size)
            # Far from 0, a parameter that does little is saturated, and a long step tells nothing.
            growth = np.where(change < 1e-4, np.minimum(1e-2 / change, 1e5), 1)
            growth = np.where(change > 1e3, 1 / change, growth)
            if not attempt:
                growth[np.isnan(change) & (size > 0)] = -1
            rows = rows[(growth[rows] != 1).any(axis=1)]
            if not len(rows):
                break
            steps[rows] *= growth[rows]
            own = None if inputs is None else inputs[rows]
            found = self._differences(points[rows], steps[rows], own)[1]
            jacobian[rows] = np.where(np.isnan(found), jacobian[rows], found)
            rows = rows[~np.isnan(found).any(axis=(1, 2))]
        return values, jacobian

    def calibrate(self, point: Array, thorough: bool = False) -> None:
        """Take the loosest tolerances that tighter ones confirm at `point`, against the noise."""
        self._is_thorough |= thorough
        y = self.response.observations.values
        if not y.any() or np.allclose(point, self._confirmed, rtol=1e-3, atol=0):
            return
        self._confirmed, values = point.copy(), self._measure(point, USUAL)
        for self.accuracy, tighter in pairwise(LADDER):
            effort = Effort(family=100_000 + 30 * self._calls)
            better = self._solve(point[None, None], None, tighter, effort)[0, 0]
            with np.errstate(all="ignore"):
                errors = np.where(better == values, 0, (better - values) / self._noise(better))
            if not np.linalg.norm(errors) > NEGLIGIBLE:
                break
            values = better

    @property
    def _step(self) -> float:
        if self._system and not self._system.rates.is_smooth:
            return ACROSS_JUMPS
        return CENTRAL if self._is_thorough else FORWARD

    @cached_property
    def _times(self) -> Array:
        return times_of(self.response.x).ravel()

    def _noise(self, values: Array) -> Array:
        """A low guess of each value's noise, whether that is constant or follows the signal."""
        observations = self.response.observations
        residuals = np.abs(values - observations.values)
        columns = np.flatnonzero(observations.kept) % (len(observations.kept) // len(self._times))
        for own in (columns == column for column in np.unique(columns)):
            usual, sizes = np.median(residuals[own]), np.abs(values[own])
            share = np.median(np.nan_to_num(residuals[own] / sizes))
            least = np.where(observations.values[own] == 0, usual, np.fmin(usual, share * sizes))
            residuals[own] = np.maximum(residuals[own], least)
        return residuals

    def _measure(self, point: Array, accuracy: Accuracy) -> Array:
        values = self._solve(point[None, None], None, accuracy, Effort())[0, 0]
        if np.isfinite(values).all():
            self._calls = max(self._system_for(point).calls, 100)
        return values

    def _differences(
        self, points: Array, steps: Array, inputs: Array | None
    ) -> tuple[Array, Array]:
        """With each point's neighbours in the same stack, and inside the limits."""
        (low, high), size = self._limits, points.shape[1]
        ahead = points + np.where(points + steps > high, -steps, steps)
        sides = [ahead] if self._step == FORWARD else [ahead, 2 * points - ahead]
        moved = np.clip(sides, low, high)
        is_moved = np.eye(size, dtype=bool)
        members = [np.where(is_moved, side[:, None], points[:, None]) for side in moved]
        found = self._solve(np.concatenate([points[:, None], *members], axis=1), inputs)
        behind, origin = (found[:, :1], points) if len(sides) == 1 else (found[:, -size:], moved[1])
        return found[:, 0].copy(), (found[:, 1 : size + 1] - behind) / (moved[0] - origin)[
            ..., None
        ]

    def _system_for(self, point: Array) -> System:
        self._system = self._system or System(self.equations, self.response.layout.unpack(point))
        return self._system

    @np.errstate(all="ignore")
    def _solve(
        self,
        families: Array,
        inputs: Array | None,
        accuracy: Accuracy | None = None,
        effort: Effort | None = None,
    ) -> Array:
        """`(k, s, n)` to `(k, s, m)`."""
        (count, members, size), system = families.shape, self._system_for(families[0, 0])
        values = self.response.layout.unpack(families.reshape(count * members, size).T)
        parameters = system.flatten(values, count * members)
        parameters = parameters.reshape(len(parameters), count, members)
        times = self._times if inputs is None else times_of(inputs).reshape(count, -1)
        calls = self._calls * (1 + LADDER.index(self.accuracy))
        effort = effort or Effort(1000 + 4 * calls, 10_000 + 30 * calls)
        found = system.solve(parameters, times, accuracy or self.accuracy, effort)
        found = found.reshape(count, members, -1)
        return self.response.observations.flatten(found, (count, members))


def times_of(x: Any) -> Array:
    """x is the times, or a table with one column or with one named t."""
    if hasattr(x, "keys") and getattr(x, "ndim", 2) != 1:
        if "t" not in x and len(x.keys()) != 1:
            raise InputError("An ODE is a model of time. Give the times as x, or in a column t.")
        x = x["t" if "t" in x else next(iter(x))]
    if (times := numeric(x, "The times")).dtype.kind == "c":
        raise InputError("The times are complex, but must be real.")
    return times
