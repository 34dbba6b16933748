"""The front door: a file as a `Table` or a data frame."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ppe_framework.base.errors import InputError
from ppe_framework.tables.cells import is_number
from ppe_framework.tables.header import Header, find_header
from ppe_framework.tables.layout import Layout, layouts
from ppe_framework.tables.records import SPACES, count_lines, filled, split
from ppe_framework.tables.source import read_source
from ppe_framework.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd


def load_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    delimiter: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a text table or an xlsx workbook; "-" is standard input.

    Each option replaces a guess. `decimal` is "." or ",". `delimiter` is one character, where
    " " means any run of spaces. `header` is the line of the names, or 0 for a file without any.
    """
    delimiter = {"tab": "\t", r"\t": "\t", "space": SPACES}.get(delimiter or "", delimiter)
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}, but must be a file's name or '-'.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}, but must be '.' or ','.")
    if delimiter is not None and not re.fullmatch(r'(?![\w".+-])[\t -~]', delimiter):
        raise InputError(f"delimiter is {delimiter!r}, but must be one sign, 'tab' or 'space'.")
    if header is not None and (type(header) is not int or header < 0):
        raise InputError(f"header is {header!r}, but must be a line number from 1, or 0 for none.")
    source = "standard input" if path == "-" else os.fspath(path)
    try:
        data, fixed = read_source(os.fspath(path), encoding, sheet)
        layout, found = _choose_layout(data, fixed or delimiter, header)
        _refuse_labels_like_comments(data, layout)
        return Table(source, data, layout, found, decimal)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str | int] | None = None,
    drop_missing: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A file as a data frame, with `attrs["units"]`. The options are those of `load_table`.

    With `columns`, the frame has only those, and each cell must be a finite number;
    `drop_missing` then leaves out the other rows and counts them in `attrs["dropped"]`.
    """
    import pandas as pd

    if columns is None and drop_missing:
        raise InputError("drop_missing needs columns=, the columns in which a gap matters.")
    table = load_table(path, **options)
    if columns is None:
        return table.to_frame()
    values, _, dropped = table.numbers(columns, drop_missing)
    frame = pd.DataFrame(values)
    units = [table.units[table.names.index(name)] for name in values]
    frame.attrs.update(units=units if any(units) else None, dropped=dropped)
    return frame


def _choose_layout(data: bytes, delimiter: str | None, line: int | None) -> tuple[Layout, Header]:
    """The likeliest layout that splits the names as it does the rows, or else the likeliest."""
    choices = layouts(data, delimiter)
    for layout in choices:
        with suppress(InputError):
            header = find_header(data, layout, line)
            if len(split(header.text, layout.delimiter)) >= max(len(header.labels), 2):
                return layout, header
    return choices[0], find_header(data, choices[0], line)


def _refuse_labels_like_comments(data: bytes, layout: Layout) -> None:
    """Where the first column is text, "#2,0.5,7" could be sample 2 or a row to leave out."""
    if layout.numeric[0] == 0 or b"#" not in data:
        return
    for match in re.finditer(rb"\n(#\d[^\r\n]*)", data):
        cells = split(match[1].decode(), layout.delimiter)
        if filled(cells) == layout.width and is_number(cells[layout.numeric[0]]):
            raise InputError(
                f"line {count_lines(data, 0, match.end())} starts with {cells[0]!r}, which could "
                "be a label or a comment. Put a label in quotes, or a space after a comment's #."
            )
