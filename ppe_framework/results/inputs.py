"""The data's layout: new x in the container that the model takes, and x and y as columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import Columns, is_frame, is_ragged, own_inputs, place, refilled
from ppe_framework.data.observations import Observations
from ppe_framework.problem.dataset import Dataset


def like_data(x: Any, dataset: Dataset) -> tuple[Any, bool]:
    """`x` as the model takes it, and whether it was a single observation and not a list of them."""
    data = dataset.x
    if isinstance(data, tuple):
        if not hasattr(x, "__len__") or len(x) != len(data):
            raise InputError(f"x must be a tuple of {len(data)} arrays, as it was in the fit.")
        columns, single = _as_rows(list(x), list(data))
        return own_inputs(refilled(data, columns)), single
    if isinstance(data, Mapping) or is_frame(data):
        keys = list(data)
        if not hasattr(x, "keys") or (hasattr(x, "dtype") and not set(keys) & set(x.keys())):
            if len(keys) > 1:
                raise InputError(f"x must be a dict or a data frame with the columns {keys}.")
            x = {keys[0] if keys else "x": x}
        keys = [key for key in keys if key in x] or list(x.keys())
        columns, single = _as_rows([x[key] for key in keys], [data.get(key, ()) for key in keys])
        table = dict(zip(keys, columns, strict=True))
        return own_inputs(type(data)(table) if is_frame(data) else table), single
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


def take_rows(x: Any, rows: slice, count: int, axis: int = 0) -> Any:
    """Some of the `count` observations in `x`. Parts of another length are settings, and stay."""
    if isinstance(x, Mapping):
        return {key: take_rows(part, rows, count) for key, part in x.items()}
    if isinstance(x, tuple):
        return refilled(x, [take_rows(part, rows, count) for part in x])
    if row_count(x, axis) != count:
        return x
    return x.iloc[rows] if is_frame(x) else x[:, rows] if axis else x[rows]


def numeric_columns(dataset: Dataset) -> dict[str, Array]:
    """The parts of the data's x that have one real number per observation, by name."""
    x, count = dataset.x, len(dataset.observations.sizes)
    if isinstance(x, Mapping) or is_frame(x):
        parts = {str(key): part for key, part in x.items()}
    elif isinstance(x, tuple):
        names = getattr(x, "_fields", [f"x[{i}]" for i in range(len(x))])
        parts = dict(zip(names, x, strict=True))
    elif isinstance(x, np.ndarray) and x.ndim == 2 and x.size > count:
        parts = {f"x[{i}]": part for i, part in enumerate(x if row_axis(dataset) else x.T)}
    else:
        parts = {"x": x.ravel() if isinstance(x, np.ndarray) else x}
    arrays = {name: np.asarray(part) for name, part in parts.items() if hasattr(part, "dtype")}
    return {name: a for name, a in arrays.items() if a.shape == (count,) and a.dtype.kind == "f"}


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


class Abscissa:
    """The data's one predictor, `values`, which the model can be plotted against or solved for."""

    def __init__(self, dataset: Dataset, name: str, values: Array) -> None:
        self._x, self.name, self.values = dataset.x, name, values
        self._axis = row_axis(dataset)

    @classmethod
    def of(cls, dataset: Dataset) -> "Abscissa | None":
        columns, x = numeric_columns(dataset), dataset.x
        if isinstance(x, Mapping | tuple):
            parts = x.values() if isinstance(x, Mapping) else x
            width = sum(row_count(part) is not None for part in parts)
        else:
            width = len(x.columns) if is_frame(x) else len(columns)
        return cls(dataset, *columns.popitem()) if width == len(columns) == 1 else None

    def within(self, x: Any) -> Array:
        """The predictor's values in another x of the data's form."""
        if isinstance(x, Mapping | tuple):
            parts = x.values() if isinstance(x, Mapping) else x
            x = next(part for part in parts if row_count(part) is not None)
        return np.ravel(x)

    def as_x(self, values: Array) -> Any:
        """`(..., count)` in the container that the model takes."""
        x = self._x
        if is_frame(x):
            return (type(x) if values.ndim == 1 else Columns)({x.columns[0]: values})
        if isinstance(x, Mapping):
            return {key: part if row_count(part) is None else values for key, part in x.items()}
        if isinstance(x, tuple):
            return refilled(x, [part if row_count(part) is None else values for part in x])
        return np.expand_dims(values, -1 - self._axis) if x.ndim == 2 else values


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
    return columns, not lengths
