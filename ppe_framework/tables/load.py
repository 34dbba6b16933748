"""The front door: a file as a `Table` or a data frame."""

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ppe_framework.base.errors import CheckWarning, InputError
from ppe_framework.base.files import PathLike, as_path
from ppe_framework.base.options import require_count
from ppe_framework.data.units import TableUnits
from ppe_framework.tables.blocks import find_blocks, main_table, tables_among
from ppe_framework.tables.header import RowBlock
from ppe_framework.tables.records import SPACES
from ppe_framework.tables.settings import settings_around
from ppe_framework.tables.source import read_pages
from ppe_framework.tables.table import Table


def load_table(
    path: PathLike, *, table: int | None = None, totals: int | None = None, **options: Any
) -> Table:
    """Read a text table or an xlsx workbook; "-" is standard input.

    Each option replaces a guess. `table` is a number from `list_tables`, which has the others.
    `totals` is how many closing rows are not data.
    """
    require_count("table", 1 if table is None else table)
    source = "standard input" if path == "-" else str(path)
    listed: dict[int, str] = {}
    try:
        for sheet, blocks, text in _pages(path, **options):
            tables = dict(enumerate(tables_among(blocks), start=len(listed) + 1))
            listed |= {number: f"{sheet}{block}" for number, block in tables.items()}
            main = blocks[0] if options.get("header") else main_table([*tables.values()])
            if chosen := main if table is None else tables.get(table):
                found = Table(source, chosen, options.get("decimal"), totals)
                others = [b for b in blocks if b in tables.values() or b.first > chosen.first]
                unasked = [block for block in others if block is not chosen and table is None]
                found.left_out += [f"another table, on {block}" for block in unasked[:5]]
                last = int(found.lines[-1]) if chosen is tables[max(tables)] else None
                found.settings = settings_around(text, chosen.first.line, last, chosen.title)
                return found
            if table is None:
                break
        if not listed:
            raise InputError("no row of numbers was found. It is empty, or not text or a workbook.")
        choices = "".join(f"\n  {n}: {text}" for n, text in listed.items() if n <= 20)
        raise InputError(f"choose one of its {len(listed)} table(s) (table=N, --table N):{choices}")
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__


def list_tables(path: PathLike, **options: Any) -> dict[int, str]:
    """A description of each table in a file or in its visible sheets, by its number from 1.

    `decimal` is "." or ",". `delimiter` is one character, where " " means any run of spaces.
    `header` is the line of the names, or 0 for none. `sheet` and `encoding` are names.
    """
    pages = _pages(path, **options)
    return dict(enumerate((f"{s}{b}" for s, blocks, _ in pages for b in tables_among(blocks)), 1))


def read_table(
    path: PathLike,
    *,
    columns: Iterable[str | int] | None = None,
    drop_missing: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A file as a data frame, with `attrs["units"]` and `attrs["settings"]`.

    The options are those of `load_table`.
    With `columns`, the frame has only those, and each cell must be a finite number;
    `drop_missing` then leaves out the other rows and counts them in `attrs["dropped"]`.

    Warns:
        CheckWarning: if totals or another table were left out, unasked.
    """
    if columns is None and drop_missing:
        raise InputError("drop_missing needs columns=, the columns in which a gap matters.")
    table = load_table(path, **options)
    for part in table.left_out:
        warnings.warn(f"{table.source}: left out {part}.", CheckWarning, stacklevel=2)
    if columns is None:
        return table.to_frame()
    values, _, dropped = table.numbers(columns, drop_missing)
    frame = pd.DataFrame(values)
    units = [table.caption(name)[1] or None for name in values]
    frame.attrs.update(units=TableUnits(units, values) if any(units) else None, dropped=dropped)
    frame.attrs["settings"] = table.settings
    return frame


def _pages(
    path: PathLike,
    decimal: str | None = None,
    delimiter: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[tuple[str, list[RowBlock], bytes]]:
    """For each sheet that holds a number, words to place it, its blocks and its text."""
    delimiter = {"tab": "\t", r"\t": "\t", "space": SPACES}.get(delimiter or "", delimiter)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}, but must be '.' or ','.")
    if delimiter is not None and not re.fullmatch(r'(?![\w".+-])[\t -~]', delimiter):
        raise InputError(f"delimiter is {delimiter!r}, but must be one sign, 'tab' or 'space'.")
    require_count("header", header or 0, least=0)
    for name, text in read_pages(str(as_path(path)), encoding, sheet, decimal):
        if blocks := find_blocks(text, "\t" if name else delimiter, header):
            yield f"sheet {name!r}, " if name else "", blocks, text
