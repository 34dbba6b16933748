"""A model on a few rows of its x, before its problem is stated, to see what it does to units."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import Columns, in_memory
from ppe_framework.data.each import mapped
from ppe_framework.models.combination import fitted_to
from ppe_framework.problem.scaling import Scaling

ROWS = 40
MOST_ELEMENTS = 100  # of a parameter. More are the starts of many sets


def scaling_of(model: Any, x: Any, columns: Collection[str], start: Any, fixed: Any) -> Scaling:
    """The first way of calling `model` that works, if any does. It varies the named `columns`,
    and if it can, all others that hold numbers.
    """
    given = {**start, **fixed} if isinstance(fixed, Mapping) else start
    models = [model, *([model.row_by_row()] if hasattr(model, "row_by_row") else [])]
    for cut, one, kinds in product((_few, _of_one_set, _whole), models, ("iuf", "f")):
        some = mapped(cut, dict(x.items()) if isinstance(x, Mapping) else x, frames=True)
        parts = {str(k): v for k, v in some.items()} if isinstance(some, Mapping) else {"x": some}
        try:
            own = fitted_to(one, some)
            varied = {
                key: np.asarray(part, float)
                for key, part in parts.items()
                if key in columns or (isinstance(part, np.ndarray) and part.dtype.kind in kinds)
            }
        except (InputError, TypeError, ValueError):
            continue
        varied = {key: part for key, part in varied.items() if key not in own.parameters}
        for values in _starts(own, given):
            scaling = Scaling(
                partial(_call, own, some), varied, values, getattr(model, "function", None)
            )
            if scaling.points:
                return scaling
    return Scaling(lambda _: np.nan, {}, {})


def _call(model: Any, x: Any, values: Mapping[str, Any]) -> Any:
    own = {name: values[name][()] for name in model.parameters}
    if isinstance(x, Mapping):
        return model.predict(Columns({k: values.get(str(k), part) for k, part in x.items()}), own)
    return model.predict(x if "x" in own else values.get("x", x), own)


def _starts(model: Any, given: Mapping[str, Any]) -> Iterator[dict[str, Array]]:
    """The user's values, and then plain ones, in case those were for each group or set."""
    for source in (given, {}):
        values = {}
        for name, default in model.parameters.items():
            length = sum(str(key).startswith(f"{name}[") for key in source)
            usual = np.ones(length or ()) if default is None else np.asarray(default, float)
            value = np.asarray(source.get(name, usual))
            is_usable = value.dtype.kind in "iuf" and value.size <= MOST_ELEMENTS
            shape = getattr(model, "shapes", {}).get(name, value.shape)
            values[name] = value.astype(float) if is_usable and value.shape == shape else usual
        yield values


def _whole(part: Any) -> Any:
    is_array = isinstance(part, list | tuple | range) or hasattr(part, "__array__")
    return np.asarray(np.ma.getdata(in_memory(part))) if is_array else part


def _few(part: Any) -> Any:
    if not isinstance(part := _whole(part), np.ndarray):
        return part
    rows = [evenly_spaced(length, min(length, ROWS)) for length in part.shape]
    return part[np.ix_(*rows)] if rows else part


def _of_one_set(part: Any) -> Any:
    return part[(0,) * (part.ndim - 1)] if np.ndim(part := _few(part)) > 1 else part
