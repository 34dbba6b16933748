"""The delimiter and the columns of numbers, judged from the end of the file, far from titles."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from ppe_framework.base.errors import InputError
from ppe_framework.tables.cells import is_number
from ppe_framework.tables.records import MAX_LINE_BYTES, SPACES, filled, records
from ppe_framework.tables.source import MAX_COLUMNS, check_size

DELIMITERS = ("\t", ";", "|", ",", SPACES)
_SAMPLE_ROWS = 50
_SAMPLE_BYTES = 8_000
_LONGEST_FOOTER = 500
_RUN_OF_NUMBERS = re.compile(r"[-+.,\deE]*\d(?:[,;]|[,;]?\s+[-+.,\deE\s]+)")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int  # of a typical row, without empty cells at its end
    numeric: tuple[int, ...]  # the columns that mostly hold numbers
    support: int  # the number of rows that the delimiter splits, and that have a number
    clean: bool  # no cell looks like several numbers


def layouts(data: bytes, delimiter: str | None) -> list[Layout]:
    """The plausible layouts, the likeliest first."""
    choices = DELIMITERS if delimiter is None else (delimiter,)
    found = [layout for choice in choices if (layout := _layout(data, choice))]
    if not found:
        problem = "no row of numbers was found" if data.strip() else "the file is empty"
        raise InputError(f"{problem}. Expected columns of numbers, as text or in an xlsx workbook.")
    most = max(layout.support for layout in found)
    found = [layout for layout in found if layout.support >= most / 2]
    return sorted(found, key=lambda layout: (not layout.clean, layout.width == 1))


def _last_rows(data: bytes, delimiter: str) -> list[list[str]]:
    """The last rows that hold a number."""
    size = _SAMPLE_BYTES
    while True:
        start = data.rfind(b"\n", 0, max(len(data) - size, 0)) + 1
        try:
            sample = [record.cells for record in records(data, delimiter, start)]
        except InputError:
            raise InputError(f"a line is over the limit of {MAX_LINE_BYTES:,} bytes.") from None
        rows = [cells for cells in sample if any(map(is_number, cells))]
        if start == 0 or len(rows) >= 5 or sum(map(bool, sample)) > _LONGEST_FOOTER:
            return rows[-_SAMPLE_ROWS:]
        size *= 8


def _layout(data: bytes, delimiter: str) -> Layout | None:
    rows = _last_rows(data, delimiter)
    if not rows:
        return None
    check_size(max(map(filled, rows)), MAX_COLUMNS, "columns")
    # In a short file the sample reaches the titles, so later rows count for more.
    weighted = [(rank**2, cells) for rank, cells in enumerate(rows, start=4)]
    widths: Counter[int] = Counter()
    for weight, cells in weighted:
        widths[filled(cells)] += weight
    width = max(size for size in widths if widths[size] >= max(widths.values()) / 1.5)
    numbers: Counter[int] = Counter()
    runs = 0
    for weight, cells in weighted:
        if filled(cells) == width:
            numbers.update({index: weight for index, cell in enumerate(cells) if is_number(cell)})
        runs += weight * any(map(_RUN_OF_NUMBERS.fullmatch, cells))
    most = max(numbers.values())
    numeric = tuple(sorted(index for index in numbers if numbers[index] > most / 3))
    support = sum(len(cells) > 1 for cells in rows)
    return Layout(delimiter, width, numeric, support, clean=runs < widths.total() / 2)
