"""A table that has been read: finding its columns and taking their numbers."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.options import require_count
from ppe_framework.data.units import TableUnits
from ppe_framework.tables.body import read_body, rows_of_totals
from ppe_framework.tables.cells import DURATION, PADDING, as_text, is_missing, is_number
from ppe_framework.tables.header import RowBlock
from ppe_framework.tables.names import distinct, key, names_and_units
from ppe_framework.tables.records import filled, padded
from ppe_framework.tables.source import MAX_CELLS, MAX_COLUMNS, check_size

_DROP = "Correct it, or leave such rows out (drop_missing=True, --drop-missing)."
_MISREAD = "Check the choice of columns, and the layout (--header, --delimiter, --decimal)."
_FEW_IN_A_ROW = 4  # more unread numbers than this in succession are data in another form
_NOT_DATA = " If it is not data, start it with #, or give the names' line (--header N)."
_HALF_A_DAY = 43_200  # seconds: a clock that goes back by more has passed midnight


class Numbers(NamedTuple):
    values: dict[str, NDArray[np.float64]]  # (rows,) for each column, by its name in the table
    lines: NDArray[np.int64]  # (rows,), each row's line in the file, from 1
    dropped: int


class Table:
    """Made by `load_table`. A cell is checked only when its column is asked for.

    `left_out` describes the totals and other tables that were not taken for data. `index` is
    the first column, if it has no name and could be the row labels that pandas and R write.
    `settings` has the "key: value" lines around the table, as text.
    """

    def __init__(
        self, source: str, block: RowBlock, decimal: str | None, totals: int | None
    ) -> None:
        if block.fault:
            raise InputError(block.fault)
        width = max(block.layout.width, filled(block.labels))
        check_size(width, MAX_COLUMNS, "columns")
        check_size(width * len(block), MAX_CELLS, "cells")
        columns, lines, self._ragged = read_body(block, width, decimal)
        # A sheet's table need not start in column A.
        labels = padded([*map(as_text, block.labels)], width)
        used = (i for i, one in enumerate(columns) if labels[i] or (one.parsed == one.parsed).any())
        self._margin = margin = next(used, 0)
        columns, labels, units = columns[margin:], labels[margin:], padded(block.units, width)
        require_count("totals", totals or 0, least=0, most=len(lines) - 1)
        rows = rows_of_totals(columns) if totals is None else [*range(len(lines))[::-1][:totals]]
        note = "the totals on line {} (totals=0, --totals 0 keeps them)"
        places = ", ".join(map(str, lines[rows][:20]))
        self.left_out = [note.format(places)] if rows and totals is None else []
        if rows:
            columns = [replace(column, parsed=np.delete(column.parsed, rows)) for column in columns]
        self.source, self._text, self.lines = source, block.layout.text, np.delete(lines, rows)
        self._labels, self.units = names_and_units(labels, units[margin:])
        self.names, self.settings = distinct(self._labels), dict[str, str]()
        self._columns = dict(zip(self.names, columns, strict=True))
        is_unnamed = any(labels[2:]) and labels[0] in ("", "Unnamed: 0")
        self.index = self.names[0] if is_unnamed and not (columns[0].values % 1 > 0).any() else None

    def __len__(self) -> int:
        return len(self.lines)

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
            bare = _without_unit(label, unit)
            forms = ("{} ({})", "{}({})", "{} [{}]", "{}[{}]") if unit else ()
            spellings.append([name, label, bare, *(form.format(bare, unit) for form in forms)])
        exact = [index for index, name in enumerate(self.names) if name == text]
        cased = [index for index, forms in enumerate(spellings) if text in forms]
        loose = [index for index, forms in enumerate(spellings) if key(text) in map(key, forms)]
        return exact or cased or loose

    def numbers(
        self, columns: Iterable[str | int], drop_missing: bool = False, infinite: str = ""
    ) -> Numbers:
        """The columns as finite numbers. An entry of `names` means itself; `find` takes the rest.

        A row with any other cell in these columns is an error, or with `drop_missing` is left out.
        The column `infinite` may hold plus infinity.
        """
        columns = [columns] if isinstance(columns, str) else columns
        names = [c if isinstance(c, str) and c in self.names else self.find(c) for c in columns]
        values = {name: self._values(name) for name in names}
        judged = {n: np.where(v == np.inf, 0, v) if n == infinite else v for n, v in values.items()}
        good = self._are_good(judged)
        dropped = len(self) - int(good.sum())
        if dropped and not (drop_missing and good.any()):
            row = int(good.argmin())
            more = f" {dropped} of the {len(self)} rows are affected." if dropped > 1 else ""
            remedy = self.remedy(names) if good.any() else f"No row is left. {_MISREAD}"
            remedy += _NOT_DATA if row == 0 else ""
            raise InputError(f"{self._fault(row, judged)}{more} {remedy}")
        kept = {name: array[good] for name, array in values.items()}
        return Numbers(kept, self.lines[good], dropped)

    def remedy(self, names: Iterable[str], drop: str = _DROP) -> str:
        """For the bad cells in these columns. Leaving rows out is advised only for stray ones."""
        values = {name: self._values(name) for name in names}
        unread = np.isin(self.lines, self._ragged)
        for name, numbers in values.items():
            texts = self._columns[name].texts
            unread[[r for r in texts if np.isnan(numbers[r]) and _has_digit(texts[r])]] = True
        rows = np.flatnonzero(np.isfinite(first := self._columns[self.names[0]].values))
        if starts_again(first[rows], rows):
            return "The first column starts again there: put a line of names above each scan."
        is_stretch = b"\1" * (_FEW_IN_A_ROW + 1) in unread.tobytes()
        return _MISREAD if is_stretch or self._are_good(values).mean() < 0.5 else drop

    def labels(self, name: str) -> NDArray[Any]:
        """A column whose cells name the sets of rows, as text. An empty cell is ""."""
        codes, cells = pd.factorize(self._columns[name].parsed)  # a gap is -1
        texts = [
            as_text(cell) if isinstance(cell, str) else str(cell).removesuffix(".0")
            for cell in cells.tolist()
        ]
        return np.array([*texts, ""], object)[codes]

    def faults_by_label(self, names: list[str], labels: NDArray[Any]) -> dict[str, str]:
        """The first bad cell in these columns, for each label that has one, and its remedy."""
        values = {name: self._values(name) for name in names}
        bad = np.flatnonzero(~self._are_good(values))[::-1]
        first = dict(zip(labels[bad], bad.tolist(), strict=True))
        remedy = self.remedy(names)
        return {label: f"{self._fault(row, values)} {remedy}" for label, row in first.items()}

    def caption(self, name: str) -> tuple[str, str]:
        """A column's title without its unit, and the unit of its numbers."""
        unit = self.units[self.names.index(name)]
        return _without_unit(name, unit), "s" if self.is_duration(name) else unit or ""

    def holds_numbers(self, name: str) -> bool:
        return not self._columns[name].is_text

    def is_duration(self, name: str) -> bool:
        """Whether the column is written h:mm:ss, so that its numbers are seconds."""
        cells = self._columns[name].parsed[:10]
        return any(DURATION.fullmatch(str(cell).strip(PADDING)) for cell in cells)

    def _values(self, name: str) -> NDArray[np.float64]:
        column = self._columns[name]
        if (row := column.doubt()) is not None:
            cell = column.texts[row]
            raise InputError(
                f"{self._place(row, name)}: {cell!r} could be {cell.replace(',', '.')} or "
                f"{re.sub('[.,]', '', cell)}, and its column does not settle which. Give the "
                "decimal mark (decimal=',' or '.', --decimal)."
            )
        if self.is_duration(name) and column.values[0] > _HALF_A_DAY:
            for row in (np.flatnonzero(np.diff(column.values) < -_HALF_A_DAY) + 1).tolist():
                remedy = "Give the time as a duration, with hours past 24, or in seconds."
                raise InputError(f"{self._place(row, name)}: the clock passes midnight. {remedy}")
        return column.values

    def _are_good(self, values: dict[str, NDArray[np.float64]]) -> NDArray[np.bool_]:
        good = ~np.isin(self.lines, self._ragged)
        for array in values.values():
            good &= np.isfinite(array)
        return good

    def _place(self, row: int, name: str) -> str:
        return f"{self.source}, line {self.lines[row]}, column {name!r}"

    def _fault(self, row: int, values: dict[str, NDArray[np.float64]]) -> str:
        """What is wrong with a row: its length, or else its first bad cell among these columns."""
        record = self._text.record(int(self.lines[row]))
        if record.line in self._ragged:
            count = f"{filled(record.cells)} cell(s), but the table has {len(self.names)} columns"
            return f"{self.source}, line {record.line}: {record.text[:80]!r} has {count}."
        name = next(name for name in values if not np.isfinite(values[name][row]))
        cell = padded(record.cells[self._margin :], len(self.names))[self.names.index(name)]
        if is_number(cell) and np.isnan(values[name][row]):
            problem = f"{cell!r} does not have its column's decimal mark"
        elif re.fullmatch(r"\d+:\d\d([.,]\d+)?", cell):
            problem = f"{cell!r} could be hours or minutes. Write a duration as h:mm:ss"
        else:
            problem = f"{cell[:80]!r} is not a finite number" if cell else "the cell is empty"
        return f"{self._place(row, name)}: {problem}."

    def to_frame(self) -> pd.DataFrame:
        """Every row and column. A gap is NaN, and a cell that is not a number keeps its text."""
        for row in np.flatnonzero(np.isin(self.lines, self._ragged)).tolist():
            remedy = self.remedy([], "Correct it, or pass columns= and drop_missing=True.")
            raise InputError(f"{self._fault(row, {})} {remedy}")
        arrays: dict[str, Any] = {}
        for name, column in self._columns.items():
            if column.is_text:
                arrays[name] = self.labels(name)
                continue
            arrays[name] = values = self._values(name)
            gaps = np.flatnonzero(np.isnan(values)).tolist() if column.texts else []
            if rows := [row for row in gaps if not is_missing(column.texts.get(row, ""))]:
                arrays[name] = values.astype(object)
                arrays[name][rows] = [column.texts[row] for row in rows]
        frame = pd.DataFrame(arrays)
        frame.attrs["units"] = TableUnits(self.units, arrays) if any(self.units) else None
        frame.attrs["settings"] = self.settings
        return frame


def starts_again(values: NDArray[np.float64], rows: NDArray[Any]) -> bool:
    """Whether they are in order, but turn back where `rows` skip some, as between scans."""
    if not (is_across := np.diff(rows) > 1).any():
        return False
    steps = np.sign(np.diff(values))
    usual = np.unique(steps[~is_across])
    return len(usual) == 1 and bool((steps[is_across] * usual < 0).any())


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not is_missing(cell)


def _without_unit(label: str, unit: str | None) -> str:
    return re.sub(rf"\s*[(\[]{re.escape(unit)}[)\]]$", "", label) if unit else label
