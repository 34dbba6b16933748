"""The observations in any x, as named columns, and x again from other columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.arrays import Columns, is_frame, is_series, refilled


def row_count(x: Any, axis: int = 0) -> int | None:
    """How many observations `x` describes, if that can be seen."""
    if isinstance(x, Mapping | tuple):
        counts = [row_count(part) for part in (x.values() if isinstance(x, Mapping) else x)]
        return next((count for count in counts if count is not None), None)
    shape = (len(x),) if isinstance(x, list) else getattr(x, "shape", ())
    return shape[axis] if len(shape) > axis else None


def columns_of(x: Any, count: int | None, axis: int = 0, name: str = "") -> dict[str, Array]:
    """The parts of `x` with `count` rows, by name. Parts of another length are settings."""
    if parts := _parts(x, axis, name):
        found = (columns_of(part, count, 0, key) for key, part in parts.items())
        return {key: column for columns in found for key, column in columns.items()}
    if count is None or row_count(x) != count:
        return {}
    return {name or "x": np.fromiter(x, object, count) if isinstance(x, list) else np.asarray(x)}


def with_columns(x: Any, columns: Mapping[str, Array], axis: int = 0, name: str = "") -> Any:
    """`x` with other `columns`, which may have other lengths, or a leading axis for a batch."""
    if not (parts := _parts(x, axis, name)):
        return like(x, columns[name or "x"]) if (name or "x") in columns else x
    new = [with_columns(part, columns, 0, key) for key, part in parts.items()]
    if isinstance(x, np.ndarray):
        return np.stack(new, axis=-1 - axis if x.ndim == 2 else 0)
    if isinstance(x, tuple):
        return refilled(x, new)
    kind = dict if isinstance(x, Mapping) else type(x) if np.ndim(new[0]) == 1 else Columns
    return kind(dict(zip(x, new, strict=True)))


def _parts(x: Any, axis: int, name: str) -> dict[str, Any]:
    """What a container holds. Only an x that is a matrix itself is taken apart."""
    if isinstance(x, Mapping) or is_frame(x):
        return {f"{name}.{key}" if name else str(key): part for key, part in x.items()}
    if isinstance(x, np.ndarray) and (x.ndim == 2 or axis) and not name:
        x = tuple(x if axis else x.T)
        return {f"x[{i}]" if len(x) > 1 else "x": part for i, part in enumerate(x)}
    if isinstance(x, tuple):
        names = getattr(x, "_fields", [f"{name or 'x'}[{i}]" for i in range(len(x))])
        return dict(zip(names, x, strict=True))
    return {}


def like(old: Any, values: Array) -> Any:
    if is_series(old) and values.ndim == 1:
        dtype = None if old.dtype.kind in "iuf" else old.dtype
        return type(old)(values, name=old.name, dtype=dtype)
    return list(values) if isinstance(old, list) else values
