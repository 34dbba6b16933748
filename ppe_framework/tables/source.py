"""A text file, a workbook or standard input, as UTF-8 with a line feed after each line."""

from __future__ import annotations

import csv
import io
import os
import re
import sys
import warnings
import zipfile
from codecs import BOM_UTF8
from contextlib import nullcontext
from typing import Any

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.tables.cells import TWO_WAYS, is_number

MAX_BYTES = 500_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000

# In order of preference. A few symbols among numbers are too little for a detector's own ranking,
# or to tell code pages apart, so the others are taken only by name.
ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1", "utf_16_le"]
_NOTHING = b" \t\r\n,;\0"


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"the table is over the limit of {limit:,} {what}. "
            "Split it, or load it yourself and pass the arrays to ppe.Problem."
        )


def read_source(path: str, encoding: str | None, sheet: str | None) -> tuple[bytes, str | None]:
    """The text, and its delimiter where the format fixes one."""
    raw = _read_bytes(path)
    if raw.startswith(b"PK\x03\x04"):
        return _sheet_as_text(raw, sheet), "\t"
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an .xls or password-protected workbook. Save it as xlsx or CSV.")
    if sheet is not None:
        raise InputError(f"sheet {sheet!r} was asked for, but this is not an xlsx workbook.")
    text = _as_utf8(raw, encoding)
    if b"\r" in text and _has_lone_return(text):
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text[-200:].strip(_NOTHING):  # a spreadsheet can append a million empty rows
        end = text.find(b"\n", len(text.rstrip(_NOTHING)))
        text = text[:end] if end >= 0 else text
    return text, None


def _has_lone_return(text: bytes) -> bool:
    """Windows line ends are left in place, because rewriting them takes as long as parsing."""
    return re.search(rb"\r[^\n]", text) is not None


def _read_bytes(path: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            if path != "-":
                check_size(os.fstat(file.fileno()).st_size, MAX_BYTES, "bytes")
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None
    check_size(len(raw), MAX_BYTES, "bytes")
    return raw


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    from charset_normalizer import from_bytes

    if encoding is None and raw.isascii() and b"\0" not in raw:
        return raw  # nothing to decode, which would take as long as the parsing
    allowed = [encoding] if encoding else ENCODINGS
    matches = from_bytes(raw, cp_isolation=allowed, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"this is not text in {encoding or 'a known encoding'}.")
    rank = {name: place for place, name in enumerate(ENCODINGS)}
    match = min(matches, key=lambda m: ("\0" in str(m)[:4], rank.get(m.encoding, 0)))
    return raw.removeprefix(BOM_UTF8) if match.encoding == "utf_8" else str(match).encode()


def _sheet_as_text(raw: bytes, sheet: str | None) -> bytes:
    """The named sheet, or the first that holds a number, with a line for each of its rows."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            check_size(sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we skip
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            pages = [page for page in book.worksheets if _is_named(page.title, sheet)]
            if sheet is not None and not pages:
                raise InputError(f"no sheet {sheet!r}. {suggestion(sheet, book.sheetnames)}")
            for text, numeric in map(_page_as_text, pages):
                if numeric:
                    return text
            raise InputError("no row of numbers was found in the workbook.")
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its zip or XML layer does
        raise InputError(f"not a readable xlsx workbook ({error}). Save it again.") from error


def _is_named(title: str, sheet: str | None) -> bool:
    return sheet is None or title.strip().casefold() == sheet.strip().casefold()


def _page_as_text(page: Any) -> tuple[bytes, bool]:
    page.reset_dimensions()  # some writers state too small a range, which would lose rows
    out, cells, numeric = io.StringIO(), 0, False
    writer = csv.writer(out, delimiter="\t", lineterminator="\n")
    for values in page.iter_rows(values_only=True):
        row = [_cell_as_text(value) for value in values]
        numeric = numeric or any(map(is_number, row))
        cells += len(row) + 1
        check_size(cells, MAX_CELLS, "cells")
        check_size(out.tell(), MAX_BYTES, "bytes")
        writer.writerow(row)
    return out.getvalue().encode(), numeric


def _cell_as_text(value: object) -> str:
    text = "" if value is None else " ".join(str(value).split())
    # A stored number has one reading, and a fourth decimal keeps it so.
    return text + "0" if isinstance(value, float) and TWO_WAYS.fullmatch(text) else text
