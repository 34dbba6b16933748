"""A model typed as text, such as "a*exp(-k*x)". See docs/formulas.md."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.models.formula_program import Postfix


@dataclass(frozen=True)
class Formula:
    """A model in which `x` and the names in `columns` are data, and other names are parameters."""

    text: str
    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(
                f'A formula is text such as "a*exp(-k*x)", not a {type(self.text).__name__}.'
            )
        object.__setattr__(self, "columns", _names(self.columns))
        _ = self._program  # refuse a bad formula now, not in the middle of a fit

    def __reduce__(self) -> tuple[type[Formula], tuple[str, tuple[str, ...]]]:
        return type(self), (self.text, self.columns)

    @cached_property
    def _program(self) -> Postfix:
        return Postfix(self.text, self.columns)

    @property
    def parameters(self) -> Mapping[str, None]:
        """The parameters in order of first appearance. None has a default value."""
        return dict.fromkeys(self._program.parameters)

    @property
    def data(self) -> tuple[str, ...]:
        """The data names that the formula uses, in order of first appearance."""
        return self._program.data

    @property
    def response(self) -> str | None:
        """The name left of the equals sign in "rate = ...", if there is one."""
        return self._program.response

    def with_columns(self, names: Iterable[str]) -> Formula:
        """The same formula, with `names` as data too."""
        return Formula(self.text, self.columns + _names(names))

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The formula's value, with data (m,) and `values` broadcast against each other.

        `x` is a mapping or data frame that has the data names, or else the only predictor.
        """
        known = self._read_data(x)
        for name in self._program.parameters:
            if name not in values:
                raise InputError(f"The formula's parameter {name!r} has no value.")
            known[name] = _floating(values[name])
        result = self._program.run(known)
        return result if self.data else result + np.zeros(_rows(x))

    def _read_data(self, x: Any) -> dict[str, Any]:
        available = _column_names(x)
        if available is None:
            if len(self.data) > 1:
                raise InputError(
                    f"The formula uses the data {', '.join(self.data)}, but x has no named "
                    "columns. Pass x as a dict or a data frame."
                )
            return {name: _numeric(name, x) for name in self.data}
        for name in self.data:
            if name not in available:
                raise InputError(
                    f"The formula uses the data {name!r}, but there is no such column. "
                    + suggestion(name, available)
                )
        return {name: _numeric(name, x[available[name]]) for name in self.data}


def formula(text: str, columns: Iterable[str] = ()) -> Formula:
    """A model from text, which can do mathematics and nothing else.

    `x` and the names in `columns` are data. Every other name is a parameter.
    """
    return Formula(text, _names(columns))


def _names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable):
        raise InputError(f"columns must be a list of names, not {names!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def _column_names(x: Any) -> dict[str, Any] | None:
    """The keys of a table, by their text; None for a plain array."""
    if isinstance(x, np.ndarray):
        keys: Any = x.dtype.names
    else:
        keys = x if isinstance(x, Mapping) else getattr(x, "columns", None)
    return None if keys is None else {str(key): key for key in keys}


def _rows(x: Any) -> tuple[int, ...]:
    if keys := _column_names(x):
        x = x[next(iter(keys.values()))]
    return np.shape(x[0] if isinstance(x, tuple) and x and np.ndim(x[0]) else x)[:1]


def _floating(value: Any) -> Any:
    """Integers as floats, since they overflow. Anything else, a proxy above all, is untouched."""
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(float) if value.dtype.kind in "biu" else value
    return float(value) if isinstance(value, int) else value


def _numeric(name: str, data: Any) -> Any:
    if not (isinstance(data, np.ndarray | list | tuple | range) or hasattr(data, "to_numpy")):
        return _floating(data)
    try:
        array = np.asanyarray(data)
        if array.dtype.kind in "mM":
            raise TypeError("dates and durations need converting to a unit, such as seconds")
        return array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The formula's data {name!r} must be numbers: {error}.") from None
