"""A look at single lines: the last few, which show a table's layout, and the irregular ones."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppe_framework.base.errors import InputError
from ppe_framework.tables.cells import PADDING, SHEET_ERROR, is_number

SPACES = " "  # as a delimiter: any run of spaces and tabs
MAX_LINE_BYTES = 1_000_000  # a longer line is likelier binary data, and slow to search
_STRETCH = 4096  # lines searched at once: one odd line slows them all, and few cost more calls
# It may be a ruled line. A spreadsheet's #DIV/0! or ####, and a unit of %, are cells.
COMMENT = re.compile(rf"\s*((?!{SHEET_ERROR}|##+[,;\t])#+|%(?![,;\t])|//|```|[-=]{{4}}[-= +]*$)")
_END_COMMENT = re.compile(r"(?<=\d)\s+#\s.*")
_WORD = re.compile(r'"([^"]*)"(?![^ \t])|([^ \t]+)')
_REST_OF_CELL = re.compile(rb'(?:[^"]|""){0,10000}+".*')
_NO_NUMBER = rb'\n(?![\w"]*+%s-?\d|(?:(?![ \t]*[%%/`]).*?[%s\t])??[ "]*+[-+]?[.,]?\d|\Z)'
_OPEN_QUOTE = rb'\n(?=[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+")'
_OTHER = bytes(set(range(256)) - set(b'"\n'))  # than quotes and line ends
_RUN_OF_NUMBERS = re.compile(r"[-+.,\deE]*\d(?:[,;]|[,;]?\s+[-+.,\deE\s]+)")


class FileRecord(NamedTuple):
    line: int
    stop: int  # the next record's line
    text: str
    cells: list[str]  # none for a comment or an empty row

    @property
    def has_number(self) -> bool:
        return any(map(is_number, self.cells))


@dataclass(frozen=True)
class Lines:
    """The lines of `data` from `first`, counted from 1, up to `stop`."""

    data: bytes
    starts: NDArray[np.intp]  # the offset of each line by its number, and then the end
    delimiter: str
    first: int
    stop: int
    irregular: list[FileRecord] = field(default_factory=list)  # of the whole text, once `scanned`

    def __iter__(self) -> Iterator[FileRecord]:
        """The rows and comments."""
        line = self.first
        while line < self.stop:
            record = self.record(line)
            if record.cells or COMMENT.match(record.text):
                yield record
            line = record.stop

    def since(self, line: int) -> Lines:
        return replace(self, first=line)

    def last_rows(self, count: int) -> list[FileRecord]:
        """The last rows that hold a number, unless 500 others follow them."""
        rows = (r for r in map(self.record, range(self.first, self.stop)[::-1]) if r.cells)
        return list(islice((row for row in islice(rows, 500) if row.has_number), count))[::-1]

    def record(self, line: int) -> FileRecord:
        start, end = self.starts[line : line + 2].tolist()
        if end - start > MAX_LINE_BYTES:
            raise InputError(f"line {line} is over the limit of {MAX_LINE_BYTES:,} bytes.")
        text = self.data[start:end].decode().rstrip("\r\n")
        if COMMENT.match(text):
            return FileRecord(line, line + 1, text, [])
        if '"' not in text:
            text = _END_COMMENT.sub("", text) if "#" in text else text
        elif text.count('"') % 2 and (match := _REST_OF_CELL.match(self.data, end)):
            text = _continued(text, match[0].decode().rstrip("\r"), self.delimiter)
        cells = split(text, self.delimiter)
        return FileRecord(line, line + 1 + text.count("\n"), text, cells if any(cells) else [])

    def scanned(self) -> Lines:
        """With its `irregular` lines: those that have no number, a comment or an open quote."""
        ends = (end for line in range(self.first, self.stop, _STRETCH) for end in self._scan(line))
        lines = np.unique(np.searchsorted(self.starts, list(ends), "right") - 1).tolist()
        found: list[FileRecord] = []
        for line in lines:
            if (found[-1].stop if found else self.first) <= line < self.stop:
                found.append(self.record(line))
        return replace(self, irregular=found)

    def _scan(self, line: int) -> list[int]:
        """Their offsets in a stretch. Searches are slow, so only promising ones are made."""
        starts = self.starts[max(line, 2) : min(line + _STRETCH, self.stop) + 1]
        stretch, codes = self.data[starts[0] - 1 : starts[-1]], np.frombuffer(self.data, np.uint8)
        leads = codes.take(starts[:-1] + (codes[starts[:-1]] == ord("-")), mode="clip")
        delimiter = re.escape(self.delimiter.encode())
        signs = [_NO_NUMBER % (delimiter, delimiter)] if (leads - ord("0") > 9).any() else []
        signs += [rb"\n[\[<>]"] * bool(signs)  # a section's title, such as [Scan 2]
        signs += [rb"\n.*#"] * (b"#" in stretch)
        if b'"' in stretch and b'"' in stretch.translate(None, _OTHER).replace(b'""', b""):
            signs.append(_OPEN_QUOTE)
        return [starts[0] + hit.start() for sign in signs for hit in re.finditer(sign, stretch)]


def _continued(text: str, rest: str, delimiter: str) -> str:
    """With the further lines of a quoted cell, unless a stray quote would swallow rows of data."""
    width, whole = text.count(delimiter) + 1, _split_quoted(f"{text}\n{rest}", delimiter)
    inner = (part.split(delimiter) for part in rest.split("\n"))
    has_rows = any(len(row) == width and any(map(is_number, row)) for row in inner)
    is_stray = delimiter == SPACES or whole is None or (has_rows and len(whole) == width)
    return text if is_stray else f"{text}\n{rest}"


def split(text: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        cells = [quoted or bare for quoted, bare in _WORD.findall(text)]
    else:
        cells = ('"' in text and _split_quoted(text, delimiter)) or text.split(delimiter)
    return [cell.strip(PADDING) for cell in cells]


def _split_quoted(text: str, delimiter: str) -> list[str] | None:
    """None where the quotes are unbalanced, or misplaced as in "1"2."""
    tidy = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text)
    if delimiter != "\t":
        tidy = tidy.replace(f'{delimiter}\t"', f'{delimiter}"')
    try:
        return next(csv.reader([tidy], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def filled(cells: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


@dataclass(frozen=True)
class TableLayout:
    """The delimiter and the columns of numbers, judged from the last rows, far from titles."""

    text: Lines
    delimiter: str
    width: int  # of a typical row, without empty cells at its end
    numeric: tuple[int, ...]  # the columns that mostly hold numbers
    support: int  # the number of rows that the delimiter splits, and that have a number
    clean: bool  # no cell looks like several numbers

    def readings(self, cells: list[str]) -> list[str]:
        return [cells[index] if index < len(cells) else "" for index in self.numeric]


def layouts(data: bytes, delimiter: str | None) -> list[TableLayout]:
    """The plausible layouts, the likeliest first."""
    codes, step = np.frombuffer(data, np.uint8)[:-1], 1 << 18  # steps that stay in the cache
    ends = (np.flatnonzero(codes[i : i + step] == 10) + i + 1 for i in range(0, len(codes), step))
    starts = np.concatenate([[0, 0], *ends, [len(data)]])
    signs = delimiter or ["\t", *(sign for sign in ";|, " if sign.encode() in data[-100_000:])]
    texts = [Lines(data, starts, sign, 1, len(starts) - 1) for sign in signs]
    found = [layout for text in texts if (layout := layout_of(text))]
    most = max((layout.support for layout in found), default=0)
    found = [layout for layout in found if layout.support >= most / 2]
    return sorted(found, key=lambda layout: (not layout.clean, layout.width == 1))


def layout_of(text: Lines) -> TableLayout | None:
    rows = [record.cells for record in text.last_rows(50)]
    if not rows:
        return None
    # In a short file the sample reaches the titles, so later rows count for more.
    weighted = [(rank**2, cells) for rank, cells in enumerate(rows, start=4)]
    widths: Counter[int] = Counter()
    for weight, cells in weighted:
        widths[filled(cells)] += weight
    width = max(size for size in widths if widths[size] >= max(widths.values()) / 1.5)
    numbers: Counter[int] = Counter()
    for weight, cells in (pair for pair in weighted if filled(pair[1]) == width):
        numbers.update({index: weight for index, cell in enumerate(cells) if is_number(cell)})
    runs = sum(weight for weight, cells in weighted if any(map(_RUN_OF_NUMBERS.fullmatch, cells)))
    most = max(numbers.values())
    numeric = tuple(sorted(index for index in numbers if numbers[index] > most / 3))
    support = sum(len(cells) > 1 for cells in rows)
    return TableLayout(
        text, text.delimiter, width, numeric, support, clean=runs < widths.total() / 2
    )
