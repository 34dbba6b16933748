"""The data's layout: new x in the container that the model takes, and x and y as columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import (
    Columns,
    is_frame,
    is_ragged,
    is_series,
    own_inputs,
    place,
    refilled,
)
from ppe_framework.data.observations import Observations
from ppe_framework.problem.dataset import Dataset


def like_data(x: Any, dataset: Dataset) -> tuple[Any, bool]:
    """`x` as the model takes it, and whether it was a single observation and not a list of them."""
    data = dataset.x
    if isinstance(data, tuple):
        if not hasattr(x, "__len__") or len(x) != len(data):
            raise InputError(f"x must be a tuple of {len(data)} arrays, as it was in the fit.")
        columns, single = _as_rows(list(x), list(data))
        return own_inputs(refilled(data, columns), series=True), single
    if isinstance(data, Mapping) or is_frame(data):
        keys = list(data)
        if not hasattr(x, "keys") or (hasattr(x, "dtype") and not set(keys) & set(x.keys())):
            if len(keys) > 1:
                raise InputError(f"x must be a dict or a data frame with the columns {keys}.")
            x = {keys[0] if keys else "x": x}
        keys = [key for key in keys if key in x] or list(x.keys())
        columns, single = _as_rows([x[key] for key in keys], [data.get(key, ()) for key in keys])
        table = dict(zip(keys, columns, strict=True))
        if is_frame(data):
            table = type(data)(table).set_axis(x.index) if is_frame(x) else type(data)(table)
        return own_inputs(table, series=True), single
    if is_series(data):
        column = x if is_series(x) else _like(data, np.atleast_1d(x))
        return own_inputs(column, series=True), np.ndim(x) == 0
    if (
        not isinstance(data, np.ndarray)
        or is_ragged(x)
        or (hasattr(x, "keys") and data.ndim < 2 and not hasattr(x, "dtype"))
    ):
        return own_inputs(x), False
    array = own_inputs(np.asanyarray(x))
    axis = row_axis(dataset)
    if data.ndim == 2 and data.shape[1 - axis] == 1 and array.ndim < 2:
        return np.expand_dims(array.reshape(-1), 1 - axis), array.ndim == 0
    if array.ndim == data.ndim - 1:
        return np.expand_dims(array, axis), True
    return array, False


def row_axis(dataset: Dataset) -> int:
    """Observations are rows of x, but columns if it is `(predictors, m)`, as for `curve_fit`."""
    shape: Any = dataset.x.shape if isinstance(dataset.x, np.ndarray) else ()
    count = len(dataset.observations.sizes)
    return int(len(shape) == 2 and shape[0] != count and shape[1] == count)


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
        return _like(x, columns[name or "x"]) if (name or "x") in columns else x
    new = [with_columns(part, columns, 0, key) for key, part in parts.items()]
    if isinstance(x, np.ndarray):
        return np.stack(new, axis=-1 - axis if x.ndim == 2 else 0)
    if isinstance(x, tuple):
        return refilled(x, new)
    kind = dict if isinstance(x, Mapping) else type(x) if np.ndim(new[0]) == 1 else Columns
    return kind(dict(zip(x, new, strict=True)))


def numeric_columns(dataset: Dataset) -> dict[str, Array]:
    """The parts of the data's x that have one real number per observation, by name."""
    columns = columns_of(dataset.x, len(dataset.observations.sizes), row_axis(dataset))
    return {name: a for name, a in columns.items() if a.ndim == 1 and a.dtype.kind == "f"}


def by_observation(observations: Observations, values: Any) -> Array:
    """`(m,)` as a row for each observation, with NaN where y is masked.

    Vectors of differing lengths give a row for each of their elements.
    """
    return observations.padded(values).reshape(observations.shape[0], -1)


def value_labels(dataset: Dataset) -> list[str]:
    """A name for each column of `by_observation`."""
    name, each = getattr(dataset.model, "response", None), dataset.observations.shape[1:]
    name = name if isinstance(name, str) else "y"
    labels = [place(name, at) for at in np.ndindex(each)] if np.prod(each) > 1 else [name]
    parts = (", real part", ", imaginary part") if dataset.observations.is_complex else ("",)
    return [label + part for label in labels for part in parts]


@dataclass(frozen=True)
class Abscissa:
    """The data's one predictor, `values`, which the model can be plotted against or solved for."""

    dataset: Dataset
    name: str
    values: Array

    @classmethod
    def of(cls, dataset: Dataset) -> "Abscissa | None":
        columns = numeric_columns(dataset)
        every = columns_of(dataset.x, len(dataset.observations.sizes), row_axis(dataset))
        return cls(dataset, *columns.popitem()) if len(every) == len(columns) == 1 else None

    def as_x(self, values: Array) -> Any:
        """`(..., count)` in the container that the model takes."""
        return with_columns(self.dataset.x, {self.name: values}, row_axis(self.dataset))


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


def _like(old: Any, values: Array) -> Any:
    if is_series(old) and values.ndim == 1:
        return type(old)(
            values, name=old.name, dtype=None if old.dtype.kind in "iuf" else old.dtype
        )
    return list(values) if isinstance(old, list) else values


def _as_rows(given: list[Any], fitted: list[Any]) -> tuple[list[Any], bool]:
    """Columns of one length. A single value serves every row, unless it was single in the fit."""
    rowwise = [row_count(part) is not None for part in fitted]
    short = [
        wanted and not is_ragged(part) and np.ndim(part) < max(getattr(old, "ndim", 1), 1)
        for part, old, wanted in zip(given, fitted, rowwise, strict=True)
    ]
    lengths = [
        len(p) for p, one, wanted in zip(given, short, rowwise, strict=True) if wanted and not one
    ]
    count = lengths[0] if lengths else 1
    arrays = [np.asarray(part) if hasattr(part, "iloc") else part for part in given]
    columns = [
        np.repeat(np.asarray(part)[None], count, axis=0) if one else part
        for part, one in zip(arrays, short, strict=True)
    ]
    pairs = zip(fitted, columns, strict=True)
    return [
        _like(old, np.asarray(new)) if is_series(old) else new for old, new in pairs
    ], not lengths
