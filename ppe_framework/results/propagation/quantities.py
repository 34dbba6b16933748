"""Quantities that depend on the parameters, and perhaps on one more uncertain input.

A point here has N + 1 numbers: the result's N `names`, and then that extra input.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.record import Record

EXTRA = "extra input"  # no function's argument has this name
READING = "new reading"


def normals(count: int, rng: np.random.Generator) -> Array:
    """Standard normal quantiles in random order, which have less Monte Carlo error than draws."""
    return ndtri((rng.permutation(count) + 0.5) / count)


@dataclass(frozen=True)
class Extra:
    """An error about 0, such as a new reading's. `sample` takes `(k, N)` draws to `(k,)`.

    `column` is the estimated noise level that `std` is in proportion to, or -1. For a budget,
    `name` says what it is, `scale` is the estimated noise that it rests on, and `shared` holds the
    parts of it that other readings have too.
    """

    std: float = 0.0
    column: int = -1
    sample: Callable[[Array, np.random.Generator], Array] = lambda draws, rng: np.zeros(len(draws))
    is_normal: bool = True
    name: str = READING
    scale: int = -1
    shared: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def normal(cls, std: float, name: str = READING) -> "Extra":
        return cls(std, -1, lambda draws, rng: std * normals(len(draws), rng), name=name)


class Quantity(Protocol):
    """q real numbers, which depend on these `columns` of a point.

    `batched` says that many points cost little more than one.
    """

    size: int
    columns: Array
    extra: Extra
    batched: bool

    def __call__(self, points: Array) -> Array:
        """`(k, N + 1)` to `(k, q)`, with NaN where there is no value."""

    def slopes(self, point: Array) -> Array:
        """`(q, N + 1)`."""


class ModelOutput:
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
        self.columns = np.array([position[name] for name in dataset.layout.names], dtype=int)
        dataset = replace(dataset, observations=Observations(np.zeros_like(output)))
        own_limits = limits(result)[:, self.columns]
        self._evaluator = VerifiedEvaluator(dataset, near[self.columns], own_limits)
        self.size, self.batched = self._evaluator.size, self._evaluator.stacks
        self.extra = extra or Extra()

    def __call__(self, points: Array) -> Array:
        return self._evaluator.values(points[:, self.columns])

    def slopes(self, point: Array) -> Array:
        if len(self.columns):
            self._evaluator.calibrate(point[self.columns])
        return self.slopes_at(point[None])[0]

    def slopes_at(self, points: Array) -> Array:
        """`(k, q, N + 1)`, with any steps as `slopes` last chose them."""
        slopes = np.zeros((len(points), self.size, points.shape[1]))
        if len(self.columns):
            slopes[..., self.columns] = self._evaluator.linearise(points[:, self.columns])[1].mT
        return slopes


class Identity:
    """The result's own parameters."""

    extra, batched = Extra(), True

    def __init__(self, result: Record) -> None:
        self.size, self.columns = len(result.names), np.arange(len(result.names))

    def __call__(self, points: Array) -> Array:
        return points[:, :-1]

    def slopes(self, point: Array) -> Array:
        return np.eye(self.size, self.size + 1)


def centre_of(result: Record) -> Array:
    """The point that stands for the result, `(N + 1,)`."""
    found = result.approximation
    return np.append(found.mean if found else [result.best[name] for name in result.names], 0)


def limits(result: Record) -> Array:
    """Where a point may lie, `(2, N + 1)`."""
    ends = np.repeat([[-np.inf], [np.inf]], len(result.names) + 1, axis=1)
    parameters = result.problem.parameters
    ends[:, : len(parameters.names)] = parameters.lower, parameters.upper
    return ends
