"""The units that data carry: as Pint quantities, or as columns of a table that was read.

Pint is optional, and is never imported here.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.data.arrays import refilled

PROBED_VALUES = 16
EXPONENT = re.compile(r"\^\s*-?\d(\.\d+)?(?![\d\s.]*\^)|\b1\s*/")
ARITHMETIC = re.compile(r"\^|\b\d")


class TableUnits(list[str | None]):
    """A frame's `attrs["units"]`: one for each column.

    pandas hands `attrs` on to whatever is computed from a column, such as its logarithm. So this
    keeps the columns, and vouches only for values that are among them.
    """

    def __init__(self, units: list[str | None], columns: Mapping[str, Any]) -> None:
        super().__init__(units)
        pairs = zip(columns.items(), units, strict=True)
        self._known = {name: (unit, values) for (name, values), unit in pairs if unit}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def of(self, column: Any) -> str:
        values = np.asarray(column)
        if values.dtype.kind not in "iuf" or not len(values := values[values == values]):
            return ""
        probes = values[evenly_spaced(len(values), min(len(values), PROBED_VALUES))]
        name = getattr(column, "name", "")
        unit, original = self._known.get(name, ("", ()))
        return unit if unit and np.isin(probes, original).all() else ""


def is_quantity(value: Any) -> bool:
    return hasattr(type(value), "m_as")


def quantities_in(value: Any) -> Iterator[Any]:
    """Those in a container. A list of plain numbers is judged by its ends."""
    if is_quantity(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        parts = list(value.values()) if isinstance(value, Mapping) else value
        is_plain = len(parts) > 100 and not (is_quantity(parts[0]) or is_quantity(parts[-1]))
        for part in () if is_plain else parts:
            yield from quantities_in(part)


def unit_of(data: Any) -> str:
    """The unit that `data` say they have, or ""."""
    if not isinstance(data, tuple) and (first := next(quantities_in(data), None)) is not None:
        return f"{first.units:~P}"
    attrs = getattr(data, "attrs", None)
    units = attrs.get("units") if isinstance(attrs, Mapping) else None
    if isinstance(units, TableUnits):
        return units.of(data)
    units = units.get(getattr(data, "name", None)) if isinstance(units, Mapping) else units
    return units if isinstance(units, str) else ""


def without_quantities(value: Any, convert: Callable[[Any], Any]) -> Any:
    """`value` in the same container, with each quantity in it converted."""
    if is_quantity(value):
        return convert(value)
    if next(quantities_in(value), None) is None:
        return value
    if isinstance(value, Mapping):
        return {key: without_quantities(part, convert) for key, part in value.items()}
    return refilled(value, [without_quantities(part, convert) for part in value])


def one_of(unit: str, like: Any) -> Any:
    """1 of `unit` in the registry of the quantity `like`, or None if Pint can't read the text."""
    # Its parser does arithmetic, and a unit needs none that could take for ever.
    if len(unit) < 100 and not ARITHMETIC.search(EXPONENT.sub("", unit.replace("**", "^"))):
        with suppress(Exception):
            return type(like)(1.0, unit)
    return None


def step(quantity: Any) -> Any:
    """`quantity` as a difference, which in degrees Celsius has no offset."""
    return quantity - type(quantity)(0, quantity.units)


def in_unit(value: Any, unit: str, name: str, power: int | None = None) -> Any:
    """`value` with any quantities as numbers in `unit`.

    With a `power` they are differences, as an uncertainty is, in that power of `unit`.
    """

    def convert(quantity: Any) -> Any:
        one, own = one_of("" if power == 0 else unit, quantity), f"{quantity.units:~P}"
        if one is None:
            raise InputError(
                f"{name} is in {own}, but must be in {unit!r}, which Pint does not know. Give it "
                "as a plain number in that unit."
            )
        if power is not None:
            quantity, one = step(quantity), step(one) ** power
        if not quantity.is_compatible_with(one.units):
            wanted = f"{one.units:~P}"
            remedy = f"can't be converted to {wanted}." if wanted else "must be a plain number."
            hint = "" if wanted or power == 0 else " To say what the data are in, pass units=."
            raise InputError(f"{name} is in {own}, but {remedy}{hint}")
        return quantity.m_as(one.units)

    return without_quantities(value, convert)
