"""Lines of text as rows of cells, with their line numbers."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppe_framework.base.errors import InputError
from ppe_framework.tables.cells import SHEET_ERROR, is_number

SPACES = " "  # as a delimiter: any run of spaces and tabs
MAX_LINE_BYTES = 1_000_000
_LINES_IN_A_CELL = 50
PADDING = " \t\r\n\0\x1a\ufeff\u200b\u00a0"

# A spreadsheet's #DIV/0! or ####, and a unit of %, are cells.
COMMENT = re.compile(rf"\s*(?:(?!{SHEET_ERROR}|##+[,;\t])#+|%(?![,;\t])|//|```)")
_END_COMMENT = re.compile(r"(?<=\d)\s+#\s.*")
_WORD = re.compile(r'"([^"]*)"(?![^ \t])|([^ \t]+)')


class Record(NamedTuple):
    line: int
    offset: int  # in bytes
    text: str
    cells: list[str]  # none for a comment


def split(text: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        cells = [quoted or bare for quoted, bare in _WORD.findall(text)]
    elif '"' in text:
        cells = _split_quoted(text, delimiter) or text.split(delimiter)
    else:
        cells = text.split(delimiter)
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


def records(data: bytes, delimiter: str, offset: int = 0, line: int = 1) -> Iterator[Record]:
    """The rows and comments from `offset`, which is the start of `line`. Empty rows are skipped."""
    file = io.BytesIO(data)
    file.seek(offset)
    while raw := file.readline(MAX_LINE_BYTES + 1):
        if len(raw) > MAX_LINE_BYTES:
            raise InputError(f"line {line} is over the limit of {MAX_LINE_BYTES:,} bytes.")
        text = raw.decode().rstrip("\r\n")
        if COMMENT.match(text):
            yield Record(line, offset, text, [])
        else:
            if '"' not in text:
                text = _END_COMMENT.sub("", text) if "#" in text else text
            elif text.count('"') % 2 and delimiter != SPACES:
                rest = _rest_of_cell(file, text, delimiter)
                raw += rest
                text = raw.decode().rstrip("\r\n")
                file.seek(offset + len(raw))
            cells = split(text, delimiter)
            if any(cells):
                yield Record(line, offset, text, cells)
        line += raw.count(b"\n")
        offset += len(raw)


def _rest_of_cell(file: io.BytesIO, text: str, delimiter: str) -> bytes:
    """The further lines of a quoted cell; none if a stray quote would swallow rows of data."""
    width, rest = text.count(delimiter) + 1, b""
    for raw in islice(file, _LINES_IN_A_CELL):
        rest += raw
        if raw.count(b'"') % 2:
            whole = _split_quoted(f"{text}\n{rest.decode()}".rstrip("\r\n"), delimiter)
            inner = (part.split(delimiter) for part in rest.decode().split("\n"))
            has_rows = any(len(row) == width and any(map(is_number, row)) for row in inner)
            return b"" if whole is None or (has_rows and len(whole) == width) else rest
    return b""


def line_starts(data: bytes) -> NDArray[np.intp]:
    """The offset of each line, and then the end of the data."""
    return np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1, len(data)]


def count_lines(data: bytes, start: int, end: int) -> int:
    text, block = np.frombuffer(data, np.uint8)[start:end], 1 << 18  # faster than bytes.count
    blocks = (text[offset : offset + block] for offset in range(0, len(text), block))
    return 1 + sum(int(np.count_nonzero(part == ord("\n"))) for part in blocks)


def filled(cells: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return count
