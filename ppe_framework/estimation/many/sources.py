"""The user's data as sets, which are read a block at a time: from an array, or a long table."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Protocol

import numpy as np

from ppe_framework.base.batches import chunks, evenly_spaced
from ppe_framework.base.errors import InputError, listed
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import in_memory, is_frame, is_series, numeric
from ppe_framework.data.each import (
    Bucket,
    Each,
    alike_in_length,
    by_rows,
    leaves,
    mapped,
    of_sets,
    own_parts,
)
from ppe_framework.data.labels import Labels, labelled
from ppe_framework.data.pairing import as_series, axes_of, paired, require_one_order
from ppe_framework.estimation.many.blocks import BY_ROW, BY_SET, Block, as_read_by
from ppe_framework.models.sets import allows_padding
from ppe_framework.problem.statement import Problem

SAMPLED = 200  # sets among which a typical one is sought: more find a better one, and take longer
READ_AHEAD = 4_000_000  # values of an array that is computed, or read from a file, on demand
MOST_SET_AXES = 3  # ways to split y's axes into sets and values: each costs some trial problems


class Source(Protocol):
    """The sets have the `shape`, and are counted in C order. `axes` are the fields of `Sets` that
    name them.
    """

    shape: tuple[int, ...]
    axes: dict[str, Any]

    def block(self, sets: Array) -> Block:
        """`sets` are in order, and alike in length."""

    def allows_padding(self, problem: Problem) -> bool:
        """Whether sets of different lengths can share a block, given one set's `problem`."""

    def alike(self, padded: bool) -> Iterator[tuple[Array, int]]:
        """The sets that can share a block, and how many values each has."""

    def samples(self) -> Iterator[Array]:
        """Sets to look among for a typical one, the quickest to read first."""


class Rows:
    """An array as its entries over the `leading` axes. It may be lazy, as Dask's or HDF5's are."""

    def __init__(self, array: Any, leading: int) -> None:
        self.array, self.leading = getattr(array, "variable", array), array.shape[:leading]
        with suppress(ValueError, TypeError):  # a view is quicker to read, where there is one
            if type(array) in (np.ndarray, np.memmap):
                self.array = array.reshape(-1, *array.shape[leading:], copy=False)
                self.leading = self.array.shape[:1]
        self.is_lazy = not isinstance(self.array, np.ndarray)
        self._width, self._first, self._window = math.prod(array.shape[leading:]), 0, np.empty(0)

    def __getitem__(self, sets: Array) -> Array:
        first, last = int(sets[0]), int(sets[-1]) + 1
        if not self.is_lazy:
            is_run = len(self.leading) == 1 and last - first == len(sets)
            at = slice(first, last) if is_run else np.unravel_index(sets, self.leading)
            rows = self.array[at]
            return rows if np.ma.isMaskedArray(rows) else np.asarray(rows)
        if not self._first <= first < last <= self._first + len(self._window):
            end = min(max(last, first + READ_AHEAD // self._width), math.prod(self.leading))
            self._first, self._window = first, _read(self.array, len(self.leading), first, end)
        return self._window[sets - self._first]


def _read(array: Any, leading: int, first: int, last: int, at: tuple[int, ...] = ()) -> Array:
    """By slices, which every lazy array takes. `at` picks one entry along the first axes."""
    inner = math.prod(array.shape[len(at) + 1 : leading])
    low, high = first // inner, -(-last // inner)
    if (high - low) * inner <= 2 * (last - first):
        slab = array[*at, low:high]
        slab = np.asanyarray(slab.compute() if hasattr(slab, "compute") else slab)
        return slab.reshape(-1, *array.shape[leading:])[first - low * inner : last - low * inner]
    ends = ((i, max(first - i * inner, 0), min(last - i * inner, inner)) for i in range(low, high))
    return np.ma.concatenate([_read(array, leading, a, b, (*at, i)) for i, a, b in ends])


class Stacked:
    """The sets are the `leading` axes of y. Of the `arguments`, only those in `own` may differ."""

    def __init__(self, y: Any, leading: int, arguments: Mapping[str, Any], own: set[str]) -> None:
        self.axes: dict[str, Any] = {}
        self._labelled = axes_of(y)
        if is_frame(y):
            self.axes = {"labels": y.index.to_numpy(), "dims": (str(y.index.name or "label"),)}
            y = numeric(y, "y")
        elif self._labelled:
            dims = tuple(y.dims[:leading])
            coords = {d: y[d].to_numpy() for d in dims if d in getattr(y, "coords", ())}
            self.axes = {"dims": dims, "coords": coords}
        self.y, self.shape, self._whole = Rows(y, leading), y.shape[:leading], y.shape
        if "labels" in self.axes:  # a value for each set may be a dict by label, as with `by`
            arguments = {
                name: _keyed(tree) if name in BY_SET else tree for name, tree in arguments.items()
            }
        self.arguments = {
            name: mapped(partial(self._split, name=name, may_differ=name in own), tree)
            for name, tree in arguments.items()
        }

    def block(self, sets: Array) -> Block:
        return Block.of(sets, self.y[sets], of_sets(self.arguments, sets))

    def allows_padding(self, problem: Problem) -> bool:
        return False

    def alike(self, padded: bool) -> Iterator[tuple[Array, int]]:
        yield np.arange(math.prod(self.shape)), math.prod(self._whole[len(self.shape) :])

    def samples(self) -> Iterator[Array]:
        [(every, width)] = self.alike(padded=False)
        if not self.y.is_lazy:
            yield evenly_spaced(len(every), min(len(every), SAMPLED, READ_AHEAD // (8 * width) + 1))
        yield from (every[some] for some in chunks(len(every), width, READ_AHEAD // 8))

    def _split(self, part: Any, name: str, may_differ: bool) -> Any:
        """By its labels if it shares any with y, and otherwise by its shape."""
        leading, is_parameter = len(self.shape), name in BY_SET
        if self._labelled and (own := axes_of(part)):
            part, along = paired(part, self._labelled, self._whole, name)
            if along and along[0] < leading:
                return self._along(part, along)
            if along:
                return part
            is_each = part.shape[:leading] == self.shape and (
                is_parameter or part.shape != self._whole[leading:]
            )
            if is_each and own[0].is_labelled and self._labelled[0].is_labelled:
                raise InputError(
                    f"{name} has the labels {listed(own[0].labels[:5])}, but y's sets are "
                    f"{listed(self._labelled[0].labels[:5])}. To pair them by position, use "
                    ".to_numpy()."
                )
        return self._by_shape(part, is_parameter) if may_differ else part

    def _along(self, part: Any, along: list[int]) -> Each:
        """For a `part` whose first axes are those of y in `along`."""
        leading = len(self.shape)
        if missing := [axis for axis in range(leading) if axis not in along]:
            part = np.expand_dims(in_memory(part), missing)
            part = np.broadcast_to(part, self.shape + part.shape[leading:])
        if part.shape[:leading] != self.shape:
            raise InputError(
                f"y has {self.shape} sets, but an argument has {part.shape[:leading]}."
            )
        return Each(Rows(part.to_numpy() if hasattr(part, "iloc") else part, leading))

    def _by_shape(self, part: Any, is_parameter: bool) -> Any:
        part = in_memory(part) if isinstance(part, np.ndarray) else part
        try:
            array = part if hasattr(part, "dtype") and not is_series(part) else np.asarray(part)
        except ValueError:  # a list of differing lengths
            return part
        shape, leading = getattr(array, "shape", ()), len(self.shape)
        if shape == self._whole[leading:] and not is_parameter:
            return part
        if shape[:leading] == self.shape:
            return Each(Rows(array, leading))
        broadcasts = all(own in (1, size) for own, size in zip(shape, self.shape, strict=False))
        if len(shape) == len(self._whole) and broadcasts and not is_parameter:
            return Each(Rows(np.broadcast_to(array, self.shape + shape[leading:]), leading))
        return part


class LongTable:
    """The rows of a long table, and a label for each."""

    def __init__(self, y: Any, by: Any, arguments: Mapping[str, Any], own: set[str]) -> None:
        first_by = by[0] if isinstance(by, list | tuple) and by else by
        require_one_order([("y", y), ("by", first_by), *_named(arguments, BY_ROW)])
        y = in_memory(y)
        self.y = y if isinstance(y, np.ndarray) and y.dtype.kind in "biufc" else numeric(y, "y")
        self.labels: Labels = labelled(by, len(self.y))
        self.shape: tuple[int, ...] = (len(self.labels.labels),)
        name = getattr(by, "name", None)
        self.axes = {"labels": self.labels.labels, "dims": (name,) if isinstance(name, str) else ()}
        self.arguments = {
            name: mapped(_as_array, tree, frames=True)
            if name in BY_ROW
            else self._by_label(tree, name, name in own)
            for name, tree in arguments.items()
        }
        if arguments["x"] is not None and not own_parts(
            by_rows(arguments["x"], len(self.y), np.zeros((1, 1), int))
        ):
            raise InputError(f"y has {len(self.y):,} rows, but x does not. It needs one for each.")

    def block(self, sets: Array) -> Block:
        bucket = Bucket.of(self.labels, sets)
        arguments = {
            name: by_rows(tree, len(self.y), bucket.rows) if name in BY_ROW else of_sets(tree, sets)
            for name, tree in self.arguments.items()
        }
        y = self.y[bucket.rows]
        if not np.ptp(bucket.lengths):
            return Block.of(sets, y, arguments)
        y = np.ma.array(y)
        y[~bucket.is_real] = np.ma.masked
        return Block.of(sets, y, arguments, bucket.lengths)

    def allows_padding(self, problem: Problem) -> bool:
        dataset, parameters = problem.datasets[0], problem.parameters.of_model()
        table = replace(dataset, x=as_read_by(dataset, self.arguments["x"]))
        limits = np.array([parameters.lower, parameters.upper])
        return bool(np.ptp(self.labels.counts)) and allows_padding(
            table, self.labels, parameters.start, limits
        )

    def alike(self, padded: bool) -> Iterator[tuple[Array, int]]:
        for sets in alike_in_length(self.labels, padded):
            yield np.sort(sets), int(self.labels.counts[sets[0]]) * self.y[0].size

    def samples(self) -> Iterator[Array]:
        for sets, _ in self.alike(padded=True):
            yield from np.array_split(sets, -(-len(sets) // SAMPLED))

    def _by_label(self, tree: Any, name: str, is_own: bool) -> Any:
        """A value for each set is in the order of the labels, or is looked up by them."""

        def split(value: Any) -> Any:
            value = as_series(value)
            if is_series(value) and not value.index.is_unique:
                raise InputError(f"{name} has some labels twice. Give one value for each set.")
            if isinstance(value, Mapping) or is_series(value):
                if missing := [label for label in self.labels.labels if label not in value]:
                    raise InputError(f"{name} has no value for {listed(missing)}.")
                return Each(np.array([value[label] for label in self.labels.labels]))
            is_each = is_own and np.shape(value)[:1] == self.shape
            return Each(np.asarray(value)) if is_each else value

        if isinstance(tree, Mapping):
            return {key: split(value) for key, value in tree.items()}
        return split(tree) if isinstance(tree, np.ndarray) and tree.ndim == 2 else tree


def _as_array(part: Any) -> Any:
    """Once, and not for every block."""
    part = in_memory(part)
    is_column = is_series(part) or (isinstance(part, list) and np.isscalar(part[0]))
    return np.asarray(part) if is_column else part


def _keyed(tree: Any) -> Any:
    import pandas as pd

    if not isinstance(tree, Mapping):
        return tree
    return {key: pd.Series(one) if isinstance(one, Mapping) else one for key, one in tree.items()}


def _named(arguments: Mapping[str, Any], names: Iterable[str]) -> list[tuple[str, Any]]:
    return [(name, part) for name in names for part in leaves(arguments[name])]


def _orders(y: Any, x: Any) -> list[Any]:
    """y, and before it an xarray with x's one dimension last. It can't be y's first."""
    parts = [(axes_of(part), part) for part in leaves(x)]
    dims = {axes[0].dimension for axes, _ in parts if len(axes) == 1}
    if not hasattr(y, "isel") or len(dims) != 1:
        return [y]
    [dim] = dims
    if str(dim).startswith("dim_") or dim not in y.dims[:-1]:
        return [y]
    if any(len(axes) > 1 or (not axes and np.ndim(part)) for axes, part in parts):
        return [y]
    return [y.transpose(..., dim)] + [y] * (dim != y.dims[0])


def readings(y: Any, by: Any, arguments: Mapping[str, Any]) -> Iterator[Source]:
    """The ways in which the shapes could be meant, the likeliest first."""
    if by is not None:
        yield from (LongTable(y, by, arguments, own) for own in ({*BY_SET}, set()))
        return
    if len(y.shape) < 2:
        raise InputError(
            f"y has the shape {y.shape}, which is one data set. Give a row for each set, or label "
            "the rows of a long table with by=."
        )
    if not axes_of(y):
        require_one_order(_named(arguments, arguments))
    counts = range(len(y.shape) - 1, 0, -1)[:MOST_SET_AXES]
    for turned, leading in product(_orders(y, arguments["x"]), counts):
        every = Stacked(turned, leading, arguments, set(arguments))
        differing = [name for name, tree in every.arguments.items() if own_parts(tree)]
        for chosen in product((True, False), repeat=len(differing)):
            own = {name for name, is_own in zip(differing, chosen, strict=True) if is_own}
            yield Stacked(turned, leading, arguments, own)
