"""A table that has been read: finding its columns and taking their numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.tables.body import (
    Column,
    TextColumn,
    end_of_rows,
    padded,
    read_cell_by_cell,
    read_column,
)
from ppe_framework.tables.cells import is_number
from ppe_framework.tables.fast import read_fast
from ppe_framework.tables.header import Header
from ppe_framework.tables.layout import Layout
from ppe_framework.tables.names import distinct, key, names_and_units
from ppe_framework.tables.records import count_lines, filled, line_starts, records
from ppe_framework.tables.source import MAX_CELLS, MAX_COLUMNS, check_size

if TYPE_CHECKING:
    import pandas as pd

_DROP = "Correct it, or leave such rows out (drop_missing=True, --drop-missing)."


class Numbers(NamedTuple):
    values: dict[str, NDArray[np.float64]]  # (rows,) for each column, by its name in the table
    lines: NDArray[np.int64]  # (rows,), each row's line in the file, from 1
    dropped: int


class Table:
    """Made by `load_table`. A cell is checked only when its column is asked for."""

    def __init__(
        self, source: str, data: bytes, layout: Layout, header: Header, decimal: str | None
    ) -> None:
        width = max(layout.width, filled(header.labels))
        check_size(width, MAX_COLUMNS, "columns")
        first = header.first
        end = end_of_rows(data, layout, first)
        count = count_lines(data, first.offset, end)
        check_size(count * width, MAX_CELLS, "cells")
        body = read_fast(data, layout, first, width, decimal, count)
        body = body or read_cell_by_cell(data[:end], layout, first, width, decimal)
        # A sheet's table need not start in column A.
        labels = padded(header.labels, width)
        used = (label or not c.is_empty() for label, c in zip(labels, body.columns, strict=True))
        self._margin = margin = next((index for index, use in enumerate(used) if use), 0)
        self._body = replace(body, columns=body.columns[margin:])
        self._labels, self.units = names_and_units(
            labels[margin:], padded(header.units, width)[margin:]
        )
        self.names = distinct(self._labels)
        self.source = source
        self._data, self._delimiter, self._decimal = data, layout.delimiter, decimal

    def __len__(self) -> int:
        return len(self._body.lines)

    def find(self, column: str | int) -> str:
        """The entry of `names` for a name, with or without its unit, or a number from 1.

        An int, or "#2", is always a position. Text that could mean two columns is refused.
        """
        text = str(column).strip()
        found = self._named(text) if isinstance(column, str) else []
        position = re.fullmatch(r"#?([0-9]{1,9})", text)
        if position and 1 <= int(position[1]) <= len(self.names):
            found = sorted({*found, int(position[1]) - 1})
        if len(found) == 1:
            return self.names[found[0]]
        if found:
            choices = " or ".join(f"'#{index + 1}' for {self.names[index]!r}" for index in found)
            raise InputError(f"{self.source}: column {text!r} is ambiguous. Write {choices}.")
        count = f"Columns are numbered from 1 to {len(self.names)}. " if position else ""
        hint = suggestion(text, self.names)
        raise InputError(f"{self.source} has no column {text!r}. {count}{hint}")

    def _named(self, text: str) -> list[int]:
        """The columns with this name; case counts only where it tells them apart."""
        spellings = []
        for name, label, unit in zip(self.names, self._labels, self.units, strict=True):
            bare = re.sub(rf"\s*[(\[]{re.escape(unit)}[)\]]$", "", label) if unit else label
            forms = ("{} ({})", "{}({})", "{} [{}]", "{}[{}]") if unit else ()
            spellings.append([name, label, bare, *(form.format(bare, unit) for form in forms)])
        exact = [index for index, name in enumerate(self.names) if name == text]
        cased = [index for index, forms in enumerate(spellings) if text in forms]
        loose = [index for index, forms in enumerate(spellings) if key(text) in map(key, forms)]
        return exact or cased or loose

    def numbers(self, columns: Iterable[str | int], drop_missing: bool = False) -> Numbers:
        """The columns as finite numbers. An entry of `names` means itself; `find` takes the rest.

        A row with any other cell in these columns is an error, or with `drop_missing` is left out.
        """
        columns = [columns] if isinstance(columns, str) else columns
        names = [c if isinstance(c, str) and c in self.names else self.find(c) for c in columns]
        values = {name: self._values(self.names.index(name)) for name in names}
        good = np.ones(len(self), dtype=bool)
        for array in values.values():
            good &= np.isfinite(array)
        dropped = len(self) - int(good.sum())
        if dropped and not (drop_missing and good.any()):
            row = int(good.argmin())
            name = next(name for name in values if not np.isfinite(values[name][row]))
            more = f" {dropped} of the {len(self)} rows are affected." if dropped > 1 else ""
            remedy = _DROP if good.any() else "No row is left: check the choice of columns."
            if row == 0:
                remedy += (
                    " If it is not data, start it with #, or give the names' line (--header N)."
                )
            raise InputError(f"{self._fault(row, self.names.index(name))}{more} {remedy}")
        kept = {name: array[good] for name, array in values.items()}
        return Numbers(kept, self._body.lines[good], dropped)

    def _values(self, index: int) -> NDArray[np.float64]:
        column = self._column(index)
        if column.doubt:
            line, cell = column.doubt
            raise InputError(
                f"{self.source}, line {line}, column {self.names[index]!r}: {cell!r} could be "
                f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}, and its column does not "
                "settle which. Give the decimal mark (decimal=',' or '.', --decimal)."
            )
        return column.values

    def _column(self, index: int) -> Column:
        column = self._body.columns[index]
        if isinstance(column, Column):
            return column
        return read_column(column.cells, self._body.lines, self._decimal, set(), self._delimiter)

    def _fault(self, row: int, index: int) -> str:
        line = int(self._body.lines[row])
        offset = int(line_starts(self._data)[line - 1])
        record = next(records(self._data, self._delimiter, offset, line))
        place = f"{self.source}, line {line}"
        if row in self._body.ragged:
            count = f"{filled(record.cells)} cell(s), but the table has {len(self.names)} columns"
            return f"{place}: {record.text[:80]!r} has {count}."
        cell = padded(record.cells[self._margin :], len(self.names))[index]
        if is_number(cell) and np.isnan(self._values(index)[row]):
            problem = f"{cell!r} does not have its column's decimal mark"
        else:
            problem = f"{cell[:80]!r} is not a finite number" if cell else "the cell is empty"
        return f"{place}, column {self.names[index]!r}: {problem}."

    def to_frame(self) -> pd.DataFrame:
        """Every row and column. A gap is NaN, and a cell that is not a number keeps its text."""
        import pandas as pd

        if self._body.ragged:
            fault = self._fault(self._body.ragged[0], 0)
            raise InputError(f"{fault} Correct it, or pass columns= and drop_missing=True.")
        arrays: dict[str, Any] = {}
        for index, (name, column) in enumerate(zip(self.names, self._body.columns, strict=True)):
            if isinstance(column, TextColumn):
                arrays[name] = column.cells
            elif column.cells is None:
                arrays[name] = self._values(index)
            elif np.isfinite(column.values).mean() < 0.5:  # mostly text
                arrays[name] = column.cells
            else:
                values = self._values(index)
                arrays[name] = np.where(np.isnan(values), np.array(column.cells, object), values)
        frame = pd.DataFrame(arrays)
        frame.attrs["units"] = list(self.units) if any(self.units) else None
        return frame
