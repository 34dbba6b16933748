"""The rows of data, as columns, read cell by cell. `fast` must give the same result."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppe_framework.tables.cells import (
    first_doubt,
    is_missing,
    is_reading,
    proven_marks,
    to_float,
)
from ppe_framework.tables.layout import Layout
from ppe_framework.tables.records import COMMENT, SPACES, Record, filled, records, split

PROBE_ROWS = 200


@dataclass(frozen=True)
class Column:
    values: NDArray[np.float64]  # (rows,), NaN where there is no number
    cells: Any = None  # (rows,), kept only if some cell is neither a number nor a gap
    doubt: tuple[int, str] | None = None  # the line and text of a cell with two readings

    def is_empty(self) -> bool:
        return self.cells is None and bool(np.isnan(self.values).all())


@dataclass(frozen=True)
class TextColumn:
    """One that looks like text, in which numbers are sought only if it is asked for."""

    cells: list[str]

    def is_empty(self) -> bool:
        return False


@dataclass(frozen=True)
class Body:
    columns: Sequence[Column | TextColumn]
    lines: NDArray[np.int64]  # (rows,)
    ragged: list[int] = field(default_factory=list)  # rows whose cells do not fit the columns


def end_of_rows(data: bytes, layout: Layout, first: Record) -> int:
    """The offset after the last row. Only empty rows, comments and words alone may follow it."""
    end = len(data)
    while (start := data.rfind(b"\n", 0, end) + 1) > first.offset:
        text = data[start:end].decode().rstrip("\r")
        cells = split(text, layout.delimiter)
        alone = len(cells) != layout.width if layout.delimiter == SPACES else len(cells) == 1
        alone = alone or (filled(cells) == 1 and " " in cells[0])  # a sheet pads its footer
        prose = alone and layout.width > 1 and layout.numeric[0] == 0 and '"' not in text
        footer = prose and not any(map(is_reading, re.findall(r"[^\s,;]+", text)))
        if any(cells) and not footer and not COMMENT.match(text):
            break
        end = start - 1
    return end


def padded(cells: list[str], width: int) -> list[str]:
    return cells if len(cells) == width else (cells + [""] * width)[:width]


def read_cell_by_cell(
    data: bytes, layout: Layout, first: Record, width: int, decimal: str | None
) -> Body:
    flat: list[str] = []
    lines: list[int] = []
    ragged = []
    for line, _, _, cells in records(data, layout.delimiter, first.offset, first.line):
        if not cells:
            continue
        if len(cells) != width:
            too_many = filled(cells) > width
            if too_many and width - 1 > layout.numeric[-1] and not is_reading(cells[width - 1]):
                # A closing remark may hold the delimiter.
                cells[width - 1] = layout.delimiter.join(cells[width - 1 : filled(cells)])
            elif too_many or (layout.delimiter == SPACES and len(cells) <= layout.numeric[-1]):
                ragged.append(len(lines))  # spaces do not show which cell is the missing one
                cells = []
        flat += padded(cells, width)
        lines.append(line)
    texts = [flat[index::width] for index in range(width)]
    elsewhere = {mark for cells in texts for mark in proven_marks(cells[:PROBE_ROWS])}
    numbered = np.array(lines)
    columns = [read_column(c, numbered, decimal, elsewhere, layout.delimiter) for c in texts]
    return Body(columns, numbered, ragged)


def read_column(
    cells: list[str],
    lines: NDArray[np.int64],
    decimal: str | None,
    elsewhere: set[str],
    delimiter: str,
) -> Column:
    """`elsewhere` holds the decimal marks that the table's columns are seen to use."""
    own = [decimal] if decimal else proven_marks(cells)
    mark = own[0] if own else "."
    values = np.array([to_float(cell, mark) for cell in cells])
    words = any(not is_missing(cells[row]) for row in np.flatnonzero(np.isnan(values)))
    row = first_doubt(cells, own, elsewhere | set(own), delimiter)
    doubt = None if row is None else (int(lines[row]), cells[row])
    return Column(values, cells if words else None, doubt)
