"""Quantities that depend on the parameters, and perhaps on one more uncertain input.

A point here has N + 1 numbers: the result's N `names`, and then that extra input.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.models.derivatives import Derivatives
from ppe_framework.models.evaluation import Evaluator, probes_near
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.record import Record

EXTRA = "extra input"  # no function's argument has this name
SPOT_CHECKS = 48


@dataclass(frozen=True)
class Extra:
    """An error about 0, such as a new reading's. `sample` takes `(k, N)` draws to `(k,)`.

    `column` is the estimated level that `std` is in proportion to, or -1.
    """

    std: float = 0.0
    column: int = -1
    sample: Callable[[Array, np.random.Generator], Array] = lambda draws, rng: np.zeros(len(draws))


class Quantity(Protocol):
    """q real numbers. `batched` says that many points cost little more than one."""

    size: int
    extra: Extra
    batched: bool

    def __call__(self, points: Array) -> Array:
        """`(k, N + 1)` to `(k, q)`, with NaN where there is no value."""

    def slopes(self, point: Array) -> Array:
        """`(q, N + 1)`."""


class Function:
    """What a data set's model gives at its x, as an array like `output`."""

    def __init__(
        self,
        result: Record,
        dataset: Dataset,
        output: Array,
        near: Array,
        extra: Extra | None = None,
    ) -> None:
        position = {name: i for i, name in enumerate((*result.names, EXTRA))}
        self._columns = np.array([position[name] for name in dataset.layout.names], dtype=int)
        self._limits = limits(result)[:, self._columns]
        self._real = output.dtype.kind != "c"
        dataset = replace(dataset, observations=Observations(np.zeros_like(output)))
        self._evaluator = Evaluator(dataset, probes_near(near[self._columns], *self._limits))
        self.size, self.batched = self._evaluator.size, self._evaluator.batched
        self.extra = extra or Extra()

    def __call__(self, points: Array) -> Array:
        points = points[:, self._columns]
        values = self._evaluator(points)
        if not self.batched or len(points) < 4 * SPOT_CHECKS:
            return values
        # A maximum or a branch taken over the whole batch may show in the tails alone.
        extremes = np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])[:SPOT_CHECKS]
        rows = np.concatenate([extremes, evenly_spaced(len(points), SPOT_CHECKS)])
        plain = self._one_by_one(points[rows])
        allowed = 1e-9 * np.nan_to_num(np.abs(plain), posinf=0).max(axis=0)
        if np.isclose(values[rows], plain, 0, allowed, equal_nan=True).all():
            return values
        return self._one_by_one(points)

    def slopes(self, point: Array) -> Array:
        slopes, own = np.zeros((self.size, len(point))), point[self._columns]
        if len(own):
            lower, upper = self._limits
            found = Derivatives(
                self._evaluator, np.nan_to_num, lower, upper, allow_complex=self._real
            )
            found.calibrate(own)
            slopes[:, self._columns] = found(own[None], self._evaluator(own[None]))[0].T
        return slopes

    def _one_by_one(self, points: Array) -> Array:
        return np.concatenate([self._evaluator(point[None]) for point in points])


def centre_of(result: Record) -> Array:
    """The point that stands for the result, `(N + 1,)`."""
    found = result.approximation
    return np.append(found.mean if found else [result.best[name] for name in result.names], 0)


def limits(result: Record) -> Array:
    """Where a point may lie, `(2, N + 1)`."""
    ends = np.repeat([[-np.inf], [np.inf]], len(result.names) + 1, axis=1)
    if result.problem:
        parameters = result.problem.parameters
        ends[:, : len(parameters.names)] = parameters.lower, parameters.upper
    return ends
