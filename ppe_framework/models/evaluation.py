"""Evaluate a model at many points: in one call where that is verified, and else in a loop."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.batches import CHUNK_VALUES, chunks
from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.problem.dataset import Dataset

FEWEST_IN_BATCH = 4


class Columns(dict[Any, Array]):
    """A data frame's columns as arrays, which broadcast where pandas' own refuse."""

    def __getattr__(self, name: str) -> Array:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True)
class Broadcast:
    """One way to pass k points at once. A scalar becomes `(k, 1, ...)`, with `padding` ones.

    A vector is `(n, k, 1, ...)` for indexing, or with `for_matmul` `(k, n, 1)` for `x @ p`.
    `axis` is where k stands in the output.
    """

    x: Any
    padding: int
    for_matmul: bool = False
    axis: int = 0


class Evaluator:
    """`(k, n)` points to `(k, m)` predictions, with NaN where the model fails.

    With `inputs`, each point has its own x. `probes` are where broadcasting is first tried.
    """

    def __init__(
        self,
        dataset: Dataset,
        probes: Array,
        inputs: Array | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.dataset, self.budget = dataset, budget or Budget()
        self.size = dataset.observations.size
        self.evaluations = self.failures = 0
        self._broadcast = None
        if self.size * FEWEST_IN_BATCH <= CHUNK_VALUES:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._broadcast = self._find_broadcast(probes, inputs)

    @property
    def batched(self) -> bool:
        return self._broadcast is not None

    def __call__(self, points: Array, inputs: Array | None = None) -> Array:
        self.budget.allow(self.evaluations + len(points))
        self.evaluations += len(points)
        pieces = [
            self._chunk(points[rows], None if inputs is None else inputs[rows])
            for rows in chunks(len(points), self.size)
        ]
        if not pieces:
            return np.empty((0, self.size))
        values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        if values.dtype == float and np.isnan(values.min(initial=0)):
            self.failures += int(np.isnan(values).any(axis=1).sum())
        return values

    def _chunk(self, points: Array, inputs: Array | None) -> Array:
        if self._broadcast is None or len(points) < FEWEST_IN_BATCH:
            return self._loop(points, inputs)
        try:
            output = self._call(self._broadcast, points, inputs)
            values = self._arrange(output, self._broadcast.axis, points)
        except Exception:  # one bad point can fail the call; the loop finds which
            return self._loop(points, inputs)
        # A branch or a reduction over the batch may matter only here, so check a row every time.
        row = self.evaluations % len(points)
        one = slice(row, row + 1)
        plain = self._loop(points[one], None if inputs is None else inputs[one])
        if _agree(values[one], plain, 1e-9):
            return values
        looped = self._loop(points, inputs)
        # At wild points rounding can differ too. That is no reason to give the fast path up.
        if np.mean(_rows_agree(values, looped, 1e-9)) < 0.5:
            self._broadcast = None
        return looped

    def _loop(self, points: Array, inputs: Array | None) -> Array:
        values = np.empty((len(points), self.size), dtype=points.dtype)
        for i, point in enumerate(points):
            self.budget.allow(0)
            try:
                values[i] = self.dataset.predict(point, None if inputs is None else inputs[i])
            except InputError:
                raise
            except (ArithmeticError, ValueError):
                values[i] = np.nan
            except Exception as error:
                names = zip(self.dataset.layout.names, point, strict=True)
                place = ", ".join(f"{name}={value}" for name, value in names)
                error.add_note(f"The model raised this at {place}.")
                raise
        return values

    def _call(self, way: Broadcast, points: Array, inputs: Array | None) -> Array:
        layout = self.dataset.layout
        values = layout.unpack(points.T.reshape(*points.T.shape, *[1] * way.padding))
        if way.for_matmul:
            for name, shape in layout.shapes.items():
                if len(shape) == 1:
                    values[name] = values[name][..., 0].swapaxes(0, 1)
        return self.dataset.call(values, way.x if inputs is None else inputs)

    def _arrange(self, output: Array, axis: int, points: Array) -> Array:
        observations, count = self.dataset.observations, len(points)
        output = self.dataset.as_data(output, points)
        output = np.moveaxis(output, axis, 0) if axis else output
        if output.shape[0] != count:
            raise ValueError("the batch axis has moved")
        if output.size == count:
            output = output.reshape(count, *[1] * len(observations.shape))
            output = np.broadcast_to(output, (count, *observations.shape))
        values = observations.flatten(output.reshape(count, *observations.shape), (count,))
        # The model may hand back one buffer each time, or its own input.
        return values.copy()

    def _find_broadcast(self, probes: Array, inputs: Array | None) -> Broadcast | None:
        # A batch as long as another axis could broadcast by accident.
        of_inputs = () if inputs is None else inputs.shape[1:]
        taken = {*self.dataset.observations.shape, *of_inputs, probes.shape[1]}
        count = next(k for k in range(5, len(probes) + 1) if k not in taken)
        probes, inputs = probes[:count], None if inputs is None else inputs[:count]
        expected = None
        for way in self._ways():
            try:
                output = self._call(way, probes, inputs)
                for axis in np.flatnonzero(np.array(output.shape) == count).tolist():
                    values = self._arrange(output, axis, probes)
                    expected = self._loop(probes, inputs) if expected is None else expected
                    usable = np.isfinite(expected).all(axis=1).sum() >= 2
                    if usable and _agree(values, expected, 1e-12):
                        return Broadcast(way.x, way.padding, way.for_matmul, axis)
            except Exception:  # any failure means only that this is not the way
                continue
        return None

    def _ways(self) -> Iterator[Broadcast]:
        x = self.dataset.x
        forms = [Columns({c: x[c].to_numpy() for c in x.columns}), x] if hasattr(x, "iloc") else [x]
        for form in forms:
            yield Broadcast(form, 1)
            if len(self.dataset.observations.shape) > 1 or getattr(form, "ndim", 1) > 1:
                yield Broadcast(form, 2)
            if any(len(shape) == 1 for shape in self.dataset.layout.shapes.values()):
                yield Broadcast(form, 2, for_matmul=True)


def probes_near(point: Array, lower: Array, upper: Array) -> Array:
    """Twelve points around `point`, some close and some less so, that differ in every parameter."""
    spread = np.resize([1e-6, 0.05], 12)[:, None] * np.where(point == 0, 1, np.abs(point))
    shifts = spread * np.random.default_rng(0).uniform(-1, 1, spread.shape)
    outside = (point + shifts < lower) | (point + shifts > upper)
    return np.clip(point + np.where(outside, -shifts, shifts), lower, upper)


def _agree(values: Array, expected: Array, tolerance: float) -> bool:
    return bool((values == expected).all() or _rows_agree(values, expected, tolerance).all())


def _rows_agree(values: Array, expected: Array, tolerance: float) -> Array:
    """Rows agree if both are unusable, or if they match against the row's largest value."""
    with np.errstate(all="ignore"):
        close = np.abs(values - expected).max(axis=1) <= tolerance * np.abs(expected).max(axis=1)
    usable, expected_usable = np.isfinite(values).all(axis=1), np.isfinite(expected).all(axis=1)
    return np.where(expected_usable, close, ~usable)
