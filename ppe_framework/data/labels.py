"""`by=`: a label for each row, as the distinct labels and a number for each row."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import in_memory, is_frame
from ppe_framework.data.pairing import require_one_order
from ppe_framework.data.rows import row_count


@dataclass(frozen=True, eq=False)
class Labels:
    """`labels`, `(g,)`, are distinct, and `codes`, `(m,)`, give each row's place among them."""

    labels: Array
    codes: Array

    @cached_property
    def counts(self) -> Array:
        """How many rows have each label."""
        return np.bincount(self.codes, minlength=len(self.labels))

    @cached_property
    def order(self) -> Array:
        """The rows, label by label, and in their own order within each."""
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def firsts(self) -> Array:
        """Where each label's rows begin in `order`."""
        return np.cumsum(self.counts) - self.counts

    def rows(self, code: int) -> Array:
        return self.order[self.firsts[code] :][: self.counts[code]]


def labelled(by: Any, count: int | None = None, name: str = "by") -> Labels:
    """Labels in the order that they first appear, or a categorical's in its own order.

    `count` is the number of rows that there must be. Several columns make tuples.
    """
    by = _as_columns(by, count)
    values = _values(by, name)
    if count is not None and len(values) != count:
        raise InputError(
            f"{name} has {len(values):,} labels, but y has {count:,} rows. Give one for each row."
        )
    if len(missing := np.flatnonzero(_are_missing(by, values))):
        more = f", as are {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(
            f"{name}[{missing[0]}] is missing{more}. Give each row a label, or leave the row out."
        )
    if values.dtype == object:
        seen: dict[Any, int] = {}
        try:
            keys = np.array([seen.setdefault(value, len(seen)) for value in values], dtype=int)
        except TypeError as error:
            raise InputError(f"{name} must hold words or numbers, but has an {error}.") from error
    else:
        keys = values
    categories = getattr(getattr(by, "cat", by), "codes", None)
    is_ranked = hasattr(getattr(by, "dtype", None), "categories")
    _, first, codes = np.unique(np.asarray(categories) if is_ranked else keys, True, True)
    if not is_ranked:
        first, codes = np.sort(first), np.argsort(np.argsort(first))[codes]
    labels = values[first]
    if labels.dtype.kind == "f" and ((abs(labels) < 2**53) & (labels == labels.round())).all():
        labels = labels.astype(int)  # a table reads its subjects' numbers as floats
    return Labels(labels.astype(object) if labels.dtype.kind in "UT" else labels, codes)


def column_of(x: Any, by: Any) -> Any:
    """`by` itself, or the columns of x that it names."""
    if not (isinstance(x, Mapping) or is_frame(x)):
        return by
    if isinstance(by, str) and by not in x:
        raise InputError(f"x has no column {by!r}. {suggestion(by, map(str, x))}")
    if isinstance(by, list) and 0 < len(by) != row_count(x) and all(isinstance(n, str) for n in by):
        return [column_of(x, name) for name in by] if by[0] in x else by
    return x[by] if isinstance(by, str) else by


def has_several_columns(by: Any, count: int) -> bool:
    columns = _as_columns(by, count)
    are_rows = type(columns) is list and columns is not by
    return are_rows or (is_frame(columns) and columns.shape[1] > 1)


def position_of(label: Any, labels: Array, what: str = "group") -> int:
    """Where `label` is among `labels`. Its text will do too, as in a formula or a command."""
    for key in (lambda value: value, lambda value: str(value).removesuffix(".0")):
        for position, known in enumerate(labels):
            if np.array_equal(key(known), key(label)):
                return position
    raise InputError(f"There is no {what} {label!r}. {suggestion(label, map(str, labels[:1000]))}")


def _as_columns(by: Any, count: int | None) -> Any:
    """Several columns as a data frame or as rows, in whatever they came."""
    if getattr(by, "nlevels", 1) > 1:
        return by.to_frame(index=False, allow_duplicates=True)
    if not isinstance(by, list | tuple):
        return in_memory(by)
    # Where they could be either, tuples are labels, and other sequences are columns.
    are_columns = all(np.iterable(one) and not isinstance(one, str | bytes) for one in by)
    if not (by and are_columns and {len(one) for one in by} == {count}) or type(by[0]) is tuple:
        return by
    require_one_order((f"by[{i}]", one) for i, one in enumerate(by))
    columns = [labelled(one, count, f"by[{i}]") for i, one in enumerate(by)]
    each = (one.labels[one.codes] for one in columns)
    rows = [list(one) if one.dtype.kind in "mM" else one.tolist() for one in each]
    return list(zip(*rows, strict=True)) if len(by) > 1 else by[0]


def _values(by: Any, name: str) -> Array:
    if is_frame(by):
        rows = list(by.itertuples(index=False, name=None))
        by = rows if by.shape[1] > 1 else by.iloc[:, 0]
    if isinstance(by, list | tuple):
        kinds = set(map(type, by))
        is_plain = len(kinds) == 1 and issubclass(kinds.pop(), int | float | str | np.generic)
        return np.array(by) if is_plain else np.fromiter(by, object, len(by))
    values = np.asarray(by)
    if values.ndim != 1:
        found = f"has the shape {values.shape}" if values.ndim else f"is {by!r}"
        raise InputError(f"{name} {found}, but must be a column with a label for each row.")
    return values


def _are_missing(by: Any, values: Array) -> Array:
    if hasattr(by, "isna"):
        return np.asarray(np.asarray(by.isna()).reshape(len(values), -1).any(axis=1))
    if values.dtype == object:
        gaps = np.array([_is_missing(value) for value in values], dtype=bool)
    else:
        gaps = values != values
    return gaps | np.ma.getmaskarray(by) if np.ma.isMaskedArray(by) else gaps


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither true nor false
        return True
    except ValueError:  # an array, which is refused as no label
        return False
