"""Python values as JSON, with their numeric arrays set aside. Nothing here can run code.

A value that JSON lacks is an object whose "$" names its kind. Any other object is kept as text.
"""

import datetime
import math
import sys
from collections import namedtuple
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.arrays import is_frame, is_series

MAX_DEPTH = 50  # of nested containers, well within Python's limit on recursion
MAX_TEXT = 2000  # characters that describe an object


class Described(str):
    """The text that stands for an object that a file can't hold."""


def described(value: Any) -> Described:
    try:
        return Described(repr(value)[:MAX_TEXT])
    except Exception:  # of the user's __repr__, which must not cost them a result
        return Described(f"<{type(value).__name__}>")


def is_whole(value: Any) -> bool:
    """Whether a decoded value is what was saved, with no part replaced by text."""
    if isinstance(value, Mapping):
        return all(map(is_whole, value.values()))
    if isinstance(value, list | tuple):
        return all(map(is_whole, value))
    if hasattr(value, "shape") and np.asarray(value).dtype == object:
        return not any(isinstance(item, Described) for item in np.ravel(value))
    return not isinstance(value, Described)


class Encoder:
    """`arrays` collects the numeric arrays, by the names that the JSON gives them."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._open: list[int] = []

    def __call__(self, value: Any) -> Any:
        if id(value) in self._open or len(self._open) > MAX_DEPTH:
            return self._convert(described(value))
        self._open.append(id(value))
        try:
            return self._convert(value)
        finally:
            self._open.pop()

    def _convert(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
            value = value.item()
        if isinstance(value, Described):
            return {"$": "text", "value": str(value)}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, complex):
            return {"$": "complex", "value": str(value)}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, tuple):
            return {"$": "tuple", "value": self([*value]), "fields": getattr(value, "_fields", [])}
        if isinstance(value, Mapping):
            if all(type(key) is str and key != "$" for key in value):
                return {key: self(item) for key, item in value.items()}
            return {"$": "mapping", "value": self([[*pair] for pair in value.items()])}
        if isinstance(value, np.ndarray):
            return self._array(np.asarray(value))
        if is_frame(value):
            columns = [[self(name), self._column(column)] for name, column in value.items()]
            return {"$": "frame", "value": columns, "index": self._column(value.index)}
        if is_series(value):
            column = [self(value.name), self._column(value)]
            return {"$": "series", "value": column, "index": self._column(value.index)}
        return self._of_time(value) or self._convert(described(value))

    def _of_time(self, value: Any) -> dict[str, Any] | None:
        """A date, duration, period or interval, such as labels are."""
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"$": "time", "value": [int(value.astype(np.int64)), value.dtype.str]}
        if type(value) in (datetime.date, datetime.datetime, datetime.time):
            return {"$": "iso", "value": [type(value).__name__, value.isoformat()]}
        if type(value) is datetime.timedelta:
            return {"$": "duration", "value": [value.days, value.seconds, value.microseconds]}
        pd = sys.modules.get("pandas")
        if pd and isinstance(value, pd.Period):
            return {"$": "period", "value": [value.ordinal, value.freqstr]}
        if pd and isinstance(value, pd.Interval):
            return {"$": "interval", "value": self([value.left, value.right, value.closed])}
        if pd and isinstance(value, pd.Timestamp | pd.Timedelta):
            zone = getattr(value, "tz", None)
            return {"$": "stamp", "value": self([value.to_numpy(), zone and str(zone)])}
        return None

    def _column(self, column: Any) -> Any:
        values, dtype = column.array, column.dtype
        if hasattr(dtype, "categories"):
            parts = [self(values.codes), self._column(dtype.categories), bool(dtype.ordered)]
            return {"$": "categories", "value": parts}
        if getattr(dtype, "tz", None):
            times = values.tz_convert(None).to_numpy()
            return {"$": "zoned", "value": self([times, str(dtype.tz)])}
        return self(column.to_numpy())

    def _array(self, array: Array) -> dict[str, Any]:
        kind = array.dtype.kind
        if array.dtype.names:
            return {"$": "records", "value": {n: self(array[n]) for n in array.dtype.names}}
        if kind in "biufcMm" and array.size:
            name = f"array{len(self.arrays)}"
            self.arrays[name] = storable(array)
            content: dict[str, Any] = {"$": "array", "value": name}
        else:
            items = (np.strings.decode(array, "latin-1") if kind == "S" else array).ravel().tolist()
            content = {"$": "items", "value": self(items)}
        return content | {"dtype": "|O" if kind in "TV" else array.dtype.str, "shape": array.shape}


def storable(array: Array) -> Array:
    """`array` in a type that NetCDF has. A complex one gains a last axis for its two parts."""
    kind = array.dtype.kind
    if kind == "c":
        return np.stack([array.real, array.imag], axis=-1).astype(float, copy=False)
    plain = {"b": np.int8, "f": float, "M": np.int64, "m": np.int64}.get(kind)
    return array.astype(plain or array.dtype.newbyteorder("="), copy=False)


def decode(value: Any, read: Callable[[str], Array]) -> Any:
    """The inverse of `Encoder`. `read` gives an array by its name."""
    if isinstance(value, list):
        return [decode(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    if "$" not in value:
        return {key: decode(item, read) for key, item in value.items()}
    content = decode(value["value"], read)
    match value["$"]:
        case "text":
            return Described(content)
        case "float":
            return float(content)
        case "complex":
            return complex(content)
        case "tuple" if value["fields"]:
            # namedtuple accepts identifiers only, so a file can put no code into it.
            return namedtuple("Row", value["fields"], rename=True)(*content)
        case "tuple":
            return tuple(content)
        case "mapping":
            return dict(content)
        case "time":
            return np.int64(content[0]).astype(content[1])
        case "iso" if content[0] in ("date", "datetime", "time"):
            return getattr(datetime, content[0]).fromisoformat(content[1])
        case "duration":
            return datetime.timedelta(*content)
        case "frame" | "series" | "categories" | "zoned" | "period" | "interval" | "stamp":
            return _for_pandas(value["$"], content, decode(value.get("index"), read))
        case "records":
            fields = [(name, part.dtype) for name, part in content.items()]
            rows = np.rec.fromarrays(list(content.values()), dtype=fields).tolist()
            return np.array(rows, fields)
        case "items":
            items = np.fromiter(content, object, len(content))
            if np.dtype(value["dtype"]).kind == "S":
                items = np.strings.encode(items.astype(str), "latin-1")
            return items.astype(value["dtype"]).reshape(value["shape"])
        case "array":
            array = read(content)
            if np.dtype(value["dtype"]).kind == "c":
                array = np.ascontiguousarray(array, dtype=float).view(complex)
            return array.astype(value["dtype"], copy=False).reshape(value["shape"])
    raise ValueError(f"{value['$']!r} is no kind of value")


def _for_pandas(kind: str, content: Any, index: Any) -> Any:
    import pandas as pd

    if kind == "period":
        return pd.Period(ordinal=content[0], freq=content[1])
    if kind == "interval":
        return pd.Interval(*content)
    if kind == "stamp":
        times, zone = np.array([content[0]]), content[1]
        return (_for_pandas("zoned", [times, zone], None) if zone else pd.Index(times))[0]
    if kind == "categories":
        return pd.Categorical.from_codes(*content)
    if kind == "series":
        return pd.Series(content[1], index, name=content[0])
    if kind == "zoned":
        times = pd.DatetimeIndex(content[0], tz="UTC")
        with suppress(LookupError, ValueError):  # a zone unknown here leaves the same times in UTC
            times = times.tz_convert(content[1])
        return times
    frame = pd.DataFrame(dict(enumerate(column for _, column in content)))
    return frame.set_axis([name for name, _ in content], axis=1).set_axis(index)
