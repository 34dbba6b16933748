"""An argument such as x, of which some parts are shared by k data sets and others are their own.

It stays in the user's containers: dicts, tuples, data frames, and dataclasses such as noise models.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.options import given_options
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import Columns, is_frame, refilled
from ppe_framework.data.labels import Labels

MOST_PADDING = 1.4  # a bucket's longest set over its shortest: wasted rows against more buckets


@dataclasses.dataclass(frozen=True, eq=False)
class Each:
    """A part that differs between the sets, `(k, ...)`."""

    values: Any


class FrameColumns(Columns):
    """The columns of what was a data frame, and is one again for a single set."""


def mapped(function: Callable[[Any], Any], tree: Any, frames: bool = False) -> Any:
    """`tree` with `function` applied to each part that is no container. With `frames`, a data
    frame is one.
    """
    if frames and is_frame(tree):
        return FrameColumns({name: function(column) for name, column in tree.items()})
    if isinstance(tree, Mapping):
        kind = type(tree) if isinstance(tree, Columns) else dict
        return kind({key: mapped(function, part) for key, part in tree.items()})
    if isinstance(tree, tuple) and not all(map(np.isscalar, tree)):
        return refilled(tree, [mapped(function, part) for part in tree])
    if dataclasses.is_dataclass(tree) and not isinstance(tree, Each | type):
        old = given_options(tree)
        new = {key: mapped(function, part) for key, part in old.items()}
        is_same = all(new[key] is old[key] for key in old)
        return tree if is_same else dataclasses.replace(tree, **new)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """The parts that are no containers."""
    parts: list[Any] = []

    def note(part: Any) -> Any:
        parts.append(part)
        return part

    mapped(note, tree)
    return parts


def own_parts(tree: Any) -> list[Any]:
    """The values of the parts that are `Each`, in order."""
    return [part.values for part in leaves(tree) if type(part) is Each]


def with_own(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` of the values in place of each `Each`."""
    return mapped(lambda part: function(part.values) if type(part) is Each else part, tree)


def of_sets(tree: Any, sets: Any) -> Any:
    return with_own(lambda values: Each(values[sets]), tree)


def of_set(tree: Any, index: Any) -> Any:
    """As it would be given for that set alone."""
    one = with_own(lambda values: values[index], tree)
    if type(one) is FrameColumns:
        import pandas as pd

        return pd.DataFrame(dict(one))
    return one


def shared_if_equal(tree: Any) -> Any:
    """A part that is the same in all the sets is shared."""

    def shared(values: Array) -> Any:
        is_equal = np.array_equal(values[0], values[-1]) and (values == values[0]).all()
        return values[0] if is_equal else Each(values)

    return with_own(shared, tree)


def by_rows(tree: Any, count: int, rows: Array) -> Any:
    """From a long table with `count` rows: each set's own `rows`, `(k, length)`.

    A part of another length is a setting, and a matrix may have the rows as its columns.
    """

    def take(part: Any) -> Any:
        shape = (len(part),) if isinstance(part, list | tuple) else getattr(part, "shape", ())
        if not isinstance(shape, tuple) or count not in shape[: 2 if len(shape) == 2 else 1]:
            return part
        array = np.asanyarray(part)
        return Each(array[rows] if shape[0] == count else array[:, rows].swapaxes(0, 1))

    return mapped(take, tree, frames=True)


class Bucket(NamedTuple):
    """Some `sets` of a long table, with their `rows`, `(k, length)`, and their true `lengths`.

    A set that is shorter repeats its last row.
    """

    sets: Array
    rows: Array
    lengths: Array

    @classmethod
    def of(cls, labels: Labels, sets: Array) -> "Bucket":
        lengths = labels.counts[sets]
        places = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        return cls(sets, labels.order[labels.firsts[sets, None] + places], lengths)

    @property
    def is_real(self) -> Array:
        """Which of `rows` are no repeats."""
        return np.arange(self.rows.shape[1]) < self.lengths[:, None]


def alike_in_length(labels: Labels, padded: bool) -> Iterator[Array]:
    """The sets of each length, or with `padded` of nearly one length. The longest come first."""
    order = np.argsort(-labels.counts, kind="stable")
    while len(order):
        lengths = labels.counts[order]
        count = np.count_nonzero(lengths * (MOST_PADDING if padded else 1) >= lengths[0])
        yield order[:count]
        order = order[count:]
