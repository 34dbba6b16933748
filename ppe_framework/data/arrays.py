"""Private float64 copies of users' arrays, with errors that name the place."""

import copy
from collections.abc import Iterator, Mapping, Sized
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import Element, InputError, Message
from ppe_framework.base.options import given_options
from ppe_framework.base.types import Array
from ppe_framework.data.quantities import own_unit

MASKED = type(np.ma.masked)


class Columns(dict[Any, Array]):
    """A data frame's columns as arrays, which broadcast where pandas' own refuse."""

    def __getattr__(self, name: str) -> Array:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def in_memory(value: Any) -> Any:
    """An array that is held or computed elsewhere, with the mask that `np.asarray` would drop."""
    if isinstance(value, list | tuple):
        is_plain = not value or (np.isscalar(value[0]) and MASKED not in set(map(type, value)))
        parts = [] if is_plain else [in_memory(part) for part in value]
        has_mask = any(map(np.ma.isMaskedArray, parts)) and not is_ragged(parts)
        return np.ma.stack(parts) if has_mask else value
    if hasattr(value, "iloc") or own_unit(value):
        return value
    if hasattr(value, "isel"):  # xarray's
        return in_memory(value.data)
    if hasattr(value, "unmasked"):  # astropy's
        return np.ma.array(value.unmasked, mask=value.mask)
    if hasattr(value, "compute"):  # Dask's
        return value.compute()
    return value[...] if hasattr(value, "set_auto_mask") else value  # netCDF4's


def numeric(value: Any, name: str) -> Array:
    """A read-only copy as float64 or complex128, with NaN where `value` is masked."""
    value = in_memory(value)
    other = getattr(value, "units", None) if isinstance(value, np.ndarray) else None  # as unyt's
    if (unit := own_unit(value) or other) is not None:
        raise InputError(f"{name} is in {unit}, which can't be converted here. Give plain numbers.")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "USMm":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(complex if array.dtype.kind == "c" else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, but {error}.") from error
    if np.ma.is_masked(value):
        array[np.ma.getmaskarray(value)] = np.nan
    array.flags.writeable = False
    return array


def require(valid: Array, array: Array, name: str, *remedy: object) -> None:
    """Refuse the first element of `array` that is not `valid`."""
    if not np.all(valid):
        index = np.unravel_index(np.argmin(valid), np.shape(valid))
        element = Element(name, index, array[index])
        raise InputError(Message(element, f" is {array[index]:g}, but ", *remedy))


def place(name: str, index: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(str(int(i)) for i in index)}]" if index else name


def is_ragged(value: Any) -> bool:
    """Whether `value` is a list of vectors of differing lengths."""
    if not isinstance(value, list | tuple):
        return False
    return len({len(v) if isinstance(v, Sized) and np.iterable(v) else -1 for v in value}) > 1


def is_frame(value: Any) -> bool:
    """Whether `value` is a data frame, judged without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "iloc")


def as_table(x: Any) -> Any:
    """A table of astropy's as a dict of its columns, and anything else as it is."""
    return dict(x.items()) if hasattr(x, "colnames") else x


def is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and not hasattr(value, "columns")


def parts_of(x: Any, name: str = "x") -> Iterator[tuple[str, Any]]:
    """What a dict or tuple holds, or else `x` itself, each with its name."""
    if isinstance(x, Mapping | tuple):
        for key, part in x.items() if isinstance(x, Mapping) else enumerate(x):
            yield from parts_of(part, f"{name}[{key!r}]")
    else:
        yield name, x


def refilled(sequence: Any, items: list[Any]) -> Any:
    """`items` in a list, tuple or named tuple like `sequence`."""
    return sequence._make(items) if hasattr(sequence, "_make") else type(sequence)(items)


def snapshot(value: Any) -> Any:
    """A copy of an argument that later changes to the user's lists and arrays can't reach."""
    # A deep copy would spoil distributions in an array. pandas copies values once they are changed.
    if type(value) is np.ndarray or hasattr(value, "iloc"):
        return copy.copy(value)
    if hasattr(value, "__array__") and hasattr(value, "__deepcopy__"):
        return copy.deepcopy(value)
    if hasattr(value, "__array__") and hasattr(value, "chunks"):  # it lies in an open file
        return value[...]
    if isinstance(value, Mapping):
        return {key: snapshot(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        is_flat = value and np.isscalar(value[0])
        return refilled(value, [*value] if is_flat else [*map(snapshot, value)])
    if not is_dataclass(value) or isinstance(value, type):
        return in_memory(value) if hasattr(value, "__array__") else value
    other = copy.copy(value)
    for name, part in given_options(value).items():
        object.__setattr__(other, name, snapshot(part))
    return other


def own_inputs(
    x: Any,
    unused: Array | None = None,
    name: str = "x",
    series: bool = False,
    infinite: bool = False,
) -> Any:
    """A copy of x in the same container, with numbers as float64, which must be finite.

    `unused`, `(m,)`, marks observations that are left out, where anything goes. A pandas Series
    becomes an array, unless `series` is set. Plus infinity is allowed if `infinite` is set.
    """
    own = partial(own_inputs, infinite=infinite)
    if is_frame(x):
        frame = x.copy()
        for column in frame.columns:
            if frame[column].dtype.kind in "iuf":
                frame[column] = own(frame[column], unused, f"{name}[{column!r}]")
        return frame
    if isinstance(x, Mapping):
        return {key: own(v, unused, f"{name}[{key!r}]", series) for key, v in x.items()}
    if _has_parts(x):
        return refilled(x, [own(v, unused, f"{name}[{i}]", series) for i, v in enumerate(x)])
    if series and is_series(x):
        return own(x.to_frame(0), unused, name)[0].rename(x.name)
    if isinstance(x, str) or not (isinstance(x, list | tuple | range) or hasattr(x, "__array__")):
        return copy.deepcopy(x)
    if np.asarray(x := in_memory(x)).dtype.kind not in "iufc":
        return np.array(x)
    array = numeric(x, name)
    valid = np.isfinite(array) | (array == np.inf) if infinite else np.isfinite(array)
    if unused is not None and array.shape[:1] == unused.shape:
        valid[unused] = True
    require(valid, array, name, "data must be finite. To leave a point out, mask it in y.")
    return array


def _has_parts(x: Any) -> bool:
    """Whether x is a list or tuple that would not survive as one array."""
    if not isinstance(x, list | tuple):
        return False
    if isinstance(x, tuple) and not all(map(np.isscalar, x)):
        return True
    try:
        return np.asarray(x).dtype.kind not in "biufcM" and not all(isinstance(v, str) for v in x)
    except ValueError:  # of differing lengths
        return True


def scratch(x: Any, integers: bool = False) -> Any:
    """A copy of x that the model may change in place; with `integers`, whole numbers as such."""
    if type(x) is np.ndarray and not integers:
        return x.copy()
    if isinstance(x, dict):
        return type(x)({key: scratch(value, integers) for key, value in x.items()})
    if isinstance(x, list | tuple):
        return refilled(x, [scratch(value, integers) for value in x])
    if integers and is_frame(x):
        return x.apply(lambda column: scratch(column.to_numpy(), integers))
    if integers and isinstance(x, np.ndarray) and x.dtype == float and (x == np.round(x)).all():
        return x.astype(int)
    return x.copy() if isinstance(x, np.ndarray) or hasattr(x, "iloc") else x
