"""The data's layout: new x in the container that the model takes, and x and y as columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import (
    is_frame,
    is_ragged,
    is_series,
    own_inputs,
    place,
    refilled,
)
from ppe_framework.data.observations import Observations
from ppe_framework.data.rows import columns_of, like, row_count, with_columns
from ppe_framework.problem.captions import Caption
from ppe_framework.problem.dataset import Dataset


def like_data(x: Any, dataset: Dataset) -> tuple[Any, bool]:
    """`x` as the model takes it, and whether it was a single observation and not a list of them."""
    data = dataset.x
    own = partial(own_inputs, infinite=getattr(dataset.model, "takes_infinite_x", False))
    if isinstance(data, tuple):
        if not hasattr(x, "__len__") or len(x) != len(data):
            raise InputError(f"x must be a tuple of {len(data)} arrays, as it was in the fit.")
        columns, single = _as_rows(list(x), list(data))
        return own(refilled(data, columns), series=True), single
    if isinstance(data, Mapping) or is_frame(data):
        keys = list(data)
        if not hasattr(x, "keys") or (hasattr(x, "dtype") and not set(keys) & set(x.keys())):
            if len(keys) > 1 and dataset.is_curve:  # a sample's other columns are its limits
                raise InputError(f"x must be a dict or a data frame with the columns {keys}.")
            x = {keys[0] if keys else "x": x}
        keys = [key for key in keys if key in x] or list(x.keys())
        columns, single = _as_rows([x[key] for key in keys], [data.get(key, ()) for key in keys])
        table = dict(zip(keys, columns, strict=True))
        if is_frame(data):
            table = type(data)(table).set_axis(x.index) if is_frame(x) else type(data)(table)
        return own(table, series=True), single
    if is_series(data):
        column = x if is_series(x) else like(data, np.atleast_1d(x))
        return own(column, series=True), np.ndim(x) == 0
    if (
        not isinstance(data, np.ndarray)
        or is_ragged(x)
        or (hasattr(x, "keys") and data.ndim < 2 and not hasattr(x, "dtype"))
    ):
        return own(x), False
    array = own(np.asanyarray(x))
    axis = dataset.row_axis
    if data.ndim == 2 and data.shape[1 - axis] == 1 and array.ndim < 2:
        return np.expand_dims(array.reshape(-1), 1 - axis), array.ndim == 0
    if array.ndim == data.ndim - 1:
        return np.expand_dims(array, axis), True
    return array, False


def by_observation(observations: Observations, values: Any) -> Array:
    """`(m,)` as a row for each observation, with NaN where y is masked.

    Vectors of differing lengths give a row for each of their elements.
    """
    return observations.padded(values).reshape(observations.shape[0], -1)


def value_captions(dataset: Dataset) -> list[Caption]:
    """One for each of the real or complex numbers in an observation."""
    captions, each = dataset.captions, dataset.observations.shape[1:]
    if len(captions.y) == np.prod(each):
        return list(captions.y)
    title, unit = captions.of_output()
    return [Caption(place(title, at * (int(np.prod(each)) > 1)), unit) for at in np.ndindex(each)]


def column_captions(dataset: Dataset) -> list[Caption]:
    """One for each column of `by_observation`."""
    parts = (", real part", ", imaginary part") if dataset.observations.is_complex else ("",)
    return [
        Caption(one.title + part, one.unit) for one in value_captions(dataset) for part in parts
    ]


@dataclass(frozen=True)
class Abscissa:
    """The data's one predictor, `values`, which the model can be plotted against or solved for.

    Any other columns are `steady`: each has one value throughout, such as a subject's dose.
    """

    dataset: Dataset
    name: str
    values: Array
    steady: Mapping[str, Any]

    @classmethod
    def of(cls, dataset: Dataset) -> "Abscissa | None":
        columns = dataset.predictors
        every = columns_of(dataset.x, len(dataset.observations.sizes), dataset.row_axis)
        others = every if len(every) > 1 and not dataset.x_noise else {}
        steady = {
            name: one[0]
            for name, one in others.items()
            if one.ndim == 1 and one.dtype.kind in "iuf" and (one == one[0]).all()
        }
        moving = [name for name in every if name not in steady]
        if len(moving) != 1 or moving[0] not in columns:
            return None
        return cls(dataset, moving[0], columns[moving[0]], steady)

    @property
    def caption(self) -> Caption:
        return self.dataset.captions.of_column(self.name)

    def as_x(self, values: Array) -> Any:
        """`(..., count)` in the container that the model takes."""
        columns = {name: np.full(np.shape(values), one) for name, one in self.steady.items()}
        return with_columns(self.dataset.x, columns | {self.name: values}, self.dataset.row_axis)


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
        like(old, np.asarray(new)) if is_series(old) else new for old, new in pairs
    ], not lengths
