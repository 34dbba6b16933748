"""A model's values and Jacobian for many data sets at once, each at its own point and x."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks, evenly_spaced
from ppe_framework.base.budget import Budget
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import own_inputs
from ppe_framework.data.each import (
    Bucket,
    alike_in_length,
    by_rows,
    of_set,
    own_parts,
    shared_if_equal,
    with_own,
)
from ppe_framework.data.labels import Labels, labelled
from ppe_framework.data.observations import Observations
from ppe_framework.models.derivatives import bears_out, distance
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.response import Response
from ppe_framework.models.set_graph import SetGraph
from ppe_framework.models.verification import agree, first_verified, probes_near, tried


class Stack:
    """`count` sets whose y has the `shape`, with the model and the layout of `response`.

    The parts of `x` that are `Each` differ between the sets. It is first tried `near` a point
    inside `limits`, `(2, n)`. `graph` is the model's if that agrees with plain calls. Otherwise the
    sets that share an x share an evaluator. Methods take a point for each of `sets`, `(k,)`.
    """

    def __init__(
        self,
        response: Response,
        x: Any,
        shape: tuple[int, ...],
        count: int,
        near: Array,
        limits: Array,
        budget: Budget | None = None,
    ) -> None:
        self.x, self.count = shared_if_equal(x), count
        dtype = complex if response.observations.is_complex else float
        blank = Observations(np.zeros(shape, dtype))
        self.response = Response(response.model, response.layout, None, blank)
        self.size, self.own = blank.size, own_parts(self.x)
        self._near, self._limits, self._budget = near, limits, budget
        self._evaluators: dict[int, VerifiedEvaluator] = {}
        self.graph: SetGraph | None = None
        self._tables: Array | None = None
        if as_inputs := getattr(response.model, "as_inputs", None):
            self._tables = as_inputs(with_own(np.asanyarray, self.x)) if self.own else None
        elif not hasattr(response.model, "evaluator"):
            probes = probes_near(near, *limits)[:3], evenly_spaced(count, 3)
            makers = [partial(SetGraph, self._response_of(0), self.x)]
            self.graph = first_verified(makers, partial(self._holds, *probes))

    @property
    def cost(self) -> float:
        """Of one set, as an `Evaluator` counts it."""
        return float(self.size) if self.graph else self._evaluator(0).cost

    @property
    def errors(self) -> Array:
        """The relative error of each column of the Jacobian, `(n,)`."""
        each = [one.errors for one in self._evaluators.values()]
        return np.max([np.full(len(self._near), np.finfo(float).eps), *each], axis=0)

    def linear_parameters(self, point: Array) -> Array:
        """Which parameters enter linearly, all at once, `(n,)`."""
        if not self.graph:
            return self._evaluator(0).linear_parameters(point)
        return np.isin(np.arange(len(point)), self.graph.derivative.linear_inputs())

    def values(self, points: Array, sets: Array) -> Array:
        """`(k, n)` to `(k, m)`, with NaN where the model fails."""
        values = np.empty((len(points), self.size))
        if self.graph:
            for some in chunks(len(points), self.size):
                values.T[:, some] = self.graph.values(self._inputs(points[some], sets[some]))[0]
        for rows, evaluator, inputs in self._shares(sets):
            values[rows] = evaluator.values(points[rows], inputs)
        return values

    def linearise(self, points: Array, sets: Array) -> tuple[Array, Array]:
        """`values`, and their Jacobian, `(k, n, m)`."""
        values, jacobian = np.empty((len(points), self.size)), np.empty((*points.shape, self.size))
        for some in chunks(len(points), self.size) if self.graph else ():
            for linearise in self.linearisers:
                found = linearise(self._inputs(points[some], sets[some]))
                values.T[:, some] = found.values
                for i, (factor, row) in enumerate(zip(found.factors, found.rows, strict=True)):
                    jacobian[some, i].T[...] = factor * row
                if not np.isnan(jacobian[some].sum()):
                    break
        for rows, evaluator, inputs in self._shares(sets):
            values[rows], jacobian[rows] = evaluator.linearise(points[rows], inputs)
        return values, jacobian

    @cached_property
    def linearisers(self) -> list[Any]:
        """The graph's: the quick one, and the careful one."""
        return [self.graph.lineariser(careful) for careful in (False, True) if self.graph]

    def calibrate(self, points: Array, sets: Array) -> None:
        """Verify the values and derivatives at the extremes of `points`, where a branch shows."""
        if len(points) and self.graph:
            extremes = np.unique([points.argmin(axis=0), points.argmax(axis=0)])
            some = points[extremes], sets[extremes]
            if not (self._holds(*some, self.graph) and self._has_right_slopes(*some)):
                self.graph = None
        for rows, evaluator, _ in self._shares(sets):
            evaluator.calibrate(points[rows[np.argsort(points[rows, 0])[len(rows) // 2]]])

    @silenced()
    @np.errstate(all="ignore")
    def _holds(self, points: Array, sets: Array, graph: SetGraph) -> bool:
        plain = [tried(self._response_of(i).predict, p) for p, i in zip(points, sets, strict=True)]
        found = tried(graph.values, self._inputs(points, sets))
        if found is None or any(one is None for one in plain):
            return False
        return agree(np.broadcast_to(found[0], (self.size, len(points))).T, np.array(plain))

    @np.errstate(all="ignore")
    def _has_right_slopes(self, points: Array, sets: Array) -> bool:
        """Where a difference casts doubt on the graph's, that set's own evaluator decides."""
        linearised = zip(points, sets, *self.linearise(points, sets), strict=True)
        for point, index, values, slopes in linearised:
            function = partial(self.values, sets=np.array([index, index]))
            if not bears_out(function, point, values, slopes, self._limits):
                own = VerifiedEvaluator(self._response_of(index), point, self._limits)
                own.calibrate(point)
                if max(map(distance, slopes, own.linearise(point[None])[1][0])) > 1e-4:
                    return False
        return True

    def _inputs(self, points: Array, sets: Array) -> list[Array]:
        own = (np.moveaxis(part[sets], 0, -1) for part in self.own)
        return [np.ascontiguousarray(one, dtype=float) for one in (*points.T, *own)]

    def _response_of(self, index: int) -> Response:
        x = own_inputs(of_set(self.x, index), np.ones(self.response.observations.shape[0], bool))
        return replace(self.response, x=x)

    @cached_property
    def kinds(self) -> Array:
        """For each set, the first that has the same x."""
        if not self.own:
            return np.zeros(self.count, dtype=int)
        found = labelled([repr([part[i].tolist() for part in self.own]) for i in range(self.count)])
        return found.order[found.firsts][found.codes]

    def _shares(self, sets: Array) -> Iterator[tuple[Array, VerifiedEvaluator, Array | None]]:
        """The places among `sets` that each evaluator takes, with their own x if it takes that."""
        if self._tables is not None and len(sets):
            yield np.arange(len(sets)), self._evaluator(0), self._tables[sets]
        elif not self.graph and len(sets):
            found = labelled(self.kinds[sets])
            for code, kind in enumerate(found.labels):
                yield found.rows(code), self._evaluator(kind), None

    def _evaluator(self, kind: int) -> VerifiedEvaluator:
        if kind not in self._evaluators:
            self._evaluators[kind] = VerifiedEvaluator(
                self._response_of(kind), self._near, self._limits, budget=self._budget
            )
        return self._evaluators[kind]


class Ragged:
    """The sets that `labels` make of the rows of `response`. The model sees each one's x alone.

    `points` are `(..., g, n)`, a point for each set. Values come as `response` lays them out, and
    `sets`, `(m,)`, says whose each is. The other arguments are those of `Stack`.
    """

    def __init__(
        self,
        response: Response,
        labels: Labels,
        near: Array,
        limits: Array,
        budget: Budget | None = None,
    ) -> None:
        self.observations = observations = response.observations
        self._width = int(observations.sizes[0])
        self.sets = np.repeat(labels.codes, self._width)[observations.kept]

        def stacked(sets: Array) -> tuple[Bucket, Stack]:
            bucket = Bucket.of(labels, sets)
            x = by_rows(response.x, len(labels.codes), bucket.rows)
            shape = (bucket.rows.shape[1], *observations.shape[1:])
            return bucket, Stack(response, x, shape, len(sets), near, limits, budget)

        padded = np.ptp(labels.counts) > 0 and allows_padding(response, labels, near, limits)
        self.stacks = [stacked(sets) for sets in alike_in_length(labels, padded)]

    @property
    def cost(self) -> float:
        """Of a point for every set."""
        return sum(stack.cost * stack.count for _, stack in self.stacks)

    @property
    def errors(self) -> Array:
        return np.max([stack.errors for _, stack in self.stacks], axis=0)

    def linear_parameters(self, point: Array) -> Array:
        return self.stacks[0][1].linear_parameters(point)

    def calibrate(self, points: Array) -> None:
        """At `(g, n)`."""
        for bucket, stack in self.stacks:
            stack.calibrate(points[bucket.sets], np.arange(stack.count))

    def values(self, points: Array) -> Array:
        """`(..., m)`."""
        found = [stack.values(*self._of(bucket, points)) for bucket, stack in self.stacks]
        return self._joined([one[:, None] for one in found], points)[..., 0, :]

    def linearise(self, points: Array) -> tuple[Array, Array]:
        """`values`, and the slope of each in its own set's parameters, `(..., n, m)`."""
        found = [stack.linearise(*self._of(bucket, points)) for bucket, stack in self.stacks]
        values = self._joined([one[:, None] for one, _ in found], points)[..., 0, :]
        return values, self._joined([jacobian for _, jacobian in found], points)

    @staticmethod
    def _of(bucket: Bucket, points: Array) -> tuple[Array, Array]:
        own = points[..., bucket.sets, :].reshape(-1, points.shape[-1])
        return own, np.arange(len(own)) % len(bucket.sets)

    def _joined(self, parts: list[Array], points: Array) -> Array:
        """From `(points * sets, depth, values)` for each stack."""
        depth, count = parts[0].shape[1], int(np.prod(points.shape[:-2]))
        flat = [
            part.reshape(count, -1, depth, part.shape[2]).swapaxes(1, 2).reshape(count, depth, -1)
            for part in parts
        ]
        whole = np.concatenate(flat, axis=2) if len(flat) > 1 else flat[0]
        return whole.take(self.sources, axis=2).reshape(*points.shape[:-2], depth, -1)

    @cached_property
    def sources(self) -> Array:
        """Where each value stands among those of the stacks, laid end to end."""
        rows = np.concatenate([bucket.rows.ravel() for bucket, _ in self.stacks])
        first = np.unique(rows, return_index=True)[1]
        places = first[:, None] * self._width + np.arange(self._width)
        return places.ravel()[self.observations.kept]


def allows_padding(response: Response, labels: Labels, near: Array, limits: Array) -> bool:
    """Whether the model has a graph, and repeats of a set's last row leave its values alone."""
    if getattr(response.model, "is_rowwise", False):
        return True
    rows, found = labels.rows(int(labels.counts.argmax())), []
    for own in (rows, np.append(rows, [rows[-1]] * 3)):
        x = by_rows(response.x, len(labels.codes), np.array([own, own[::-1]]))
        shape = (len(own), *response.observations.shape[1:])
        if (stack := Stack(response, x, shape, 2, near, limits)).graph is None:
            return False
        with np.errstate(all="ignore"):
            found.append(stack.values(probes_near(near, *limits)[1:2], np.zeros(1, dtype=int))[0])
    return np.allclose(found[0], found[1][: len(found[0])], 1e-12, 0, equal_nan=True)
