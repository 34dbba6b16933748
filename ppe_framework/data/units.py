"""The units that data carry: as quantities, or as columns of a table that was read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.data.arrays import is_frame, is_series, refilled
from ppe_framework.data.quantities import Unit, are_in_use, own_unit

PROBED_VALUES = 16  # that show a column to be the file's: fewer may agree by chance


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
    return own_unit(value) is not None


def units_in(value: Any) -> Iterator[Unit]:
    """Those of the quantities in a container. A list of plain numbers is judged by its ends."""
    if not are_in_use():
        return
    if unit := own_unit(value):
        yield unit
    elif isinstance(value, Mapping) or is_frame(value):
        for _, part in value.items():
            yield from units_in(part)
    elif isinstance(value, list | tuple):
        is_plain = len(value) > 100 and np.isscalar(value[0]) and np.isscalar(value[-1])
        for part in () if is_plain else value:
            yield from units_in(part)
    elif hasattr(value, "isel"):  # a corner of it, since an xarray may be on disk
        yield from units_in(value.isel(dict.fromkeys(value.dims, slice(1))).data)
    elif is_series(value):  # of pint-pandas
        yield from units_in(getattr(value.array, "quantity", None))


def has_units(value: Any) -> bool:
    return any(units_in(value))


def unit_of(data: Any) -> str:
    """The unit that `data` have, or "". Plain `attrs` give none, as they outlive arithmetic."""
    if not isinstance(data, tuple) and (first := next(units_in(data), None)):
        return str(first)
    units = data.attrs.get("units") if is_series(data) else None
    return units.of(data) if isinstance(units, TableUnits) else ""


def without_quantities(value: Any, convert: Callable[[Any, Unit], Any]) -> Any:
    """`value` in the same container, with `convert(numbers, unit)` for each quantity in it."""
    if unit := own_unit(value):
        return convert(unit.numbers(value), unit)
    if not has_units(value):
        return value
    if isinstance(value, Mapping) or is_frame(value):
        parts = {key: without_quantities(part, convert) for key, part in value.items()}
        return type(value)(parts) if is_frame(value) else parts
    if hasattr(value, "isel"):
        return value.copy(deep=False, data=without_quantities(value.data, convert))
    if is_series(value):
        numbers = without_quantities(value.array.quantity, convert)
        return type(value)(numbers, value.index, name=value.name)
    return refilled(value, [without_quantities(part, convert) for part in value])


def in_unit(value: Any, unit: str, name: str, power: float | None = None) -> Any:
    """`value` with any quantities as numbers in `unit`.

    With a `power` they are differences, as an uncertainty is, in that power of `unit`.
    """

    def convert(numbers: Any, own: Unit) -> Any:
        wanted = own.read("" if power == 0 else unit)
        if wanted is None:
            raise InputError(
                f"{name} is in {own}, but must be in {unit!r}, which is not one known unit. "
                "Give it as a plain number in that unit."
            )
        is_ratio = own.is_logarithmic and not (own.dimensions or str(wanted))  # 10 log, or 20 log?
        if power is None and own.dimensions == wanted.dimensions and not is_ratio:
            return wanted.from_unit(numbers, own)
        if power is not None and own.step_dimensions() == wanted.step_dimensions(power):
            return numbers * (own.size / wanted.size**power)
        if not str(wanted):
            hint = "" if power == 0 else " To say what the data are in, pass units=."
            raise InputError(f"{name} is in {own}, but must be a plain number.{hint}")
        target = f"{wanted}" if power in (None, 1) else f"({wanted})^{power:g}"
        raise InputError(f"{name} is in {own}, but can't be converted to {target}.")

    return without_quantities(value, convert)
