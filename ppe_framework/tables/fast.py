"""The rows of data by pandas' parser, which gives way wherever its reading could differ."""

from __future__ import annotations

import io
import re
import warnings
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ppe_framework.tables.body import PROBE_ROWS, Body, Column, TextColumn, padded
from ppe_framework.tables.cells import MISSING, is_missing, is_number, proven_marks, to_float
from ppe_framework.tables.layout import Layout
from ppe_framework.tables.records import COMMENT, PADDING, SPACES, Record, line_starts, records

if TYPE_CHECKING:
    import pandas as pd


def read_fast(
    data: bytes, layout: Layout, first: Record, width: int, decimal: str | None, count: int
) -> Body | None:
    """The `count` lines from `first`, or None if they must be read cell by cell."""
    probe = islice(records(data, layout.delimiter, first.offset, first.line), PROBE_ROWS)
    sample = list(zip(*(padded(row.cells, width) for row in probe if row.cells), strict=True))
    marks = [proven_marks(cells) for cells in sample]
    mark = decimal or ("," if [","] in marks else ".")
    text = [
        index
        for index, cells in enumerate(sample)
        if not any(map(is_number, cells)) and not all(map(is_missing, cells))
    ]
    if b"\0" in data or mark == layout.delimiter or _has_end_comment(data, first.offset):
        return None
    frame = _parse(data, layout.delimiter, first, mark, text, count)
    if frame is None or len(frame) != count or frame.shape[1] < width:
        return None
    if frame.iloc[:, width:].notna().to_numpy().any():
        return None
    keep = _rows_to_keep(data, layout, first, frame, text)
    if keep is None:
        return None
    columns: list[Column | TextColumn] = []
    for index in range(width):
        cells = frame[index].to_numpy()[keep]
        if index in text:
            columns.append(TextColumn([cell.strip(PADDING) for cell in cells]))
            continue
        settled = decimal or marks[index] == [mark] or (mark == "." and layout.delimiter != ";")
        if cells.dtype.kind == "i" or (
            cells.dtype.kind == "f" and (settled or np.isnan(cells).all())
        ):
            columns.append(Column(cells.astype(np.float64, copy=False)))
        elif cells.dtype == object and settled and (column := _mixed(cells, mark)):
            columns.append(column)
        else:
            return None
    return Body(columns, np.arange(first.line, first.line + count)[keep])


def _has_end_comment(data: bytes, offset: int) -> bool:
    start = data.find(b"#", offset)
    return start >= 0 and bool(re.compile(rb"#(?<=[ \t]#)").search(data, start))


def _parse(
    data: bytes, delimiter: str, first: Record, mark: str, text: list[int], count: int
) -> pd.DataFrame | None:
    import pandas as pd

    file = io.BytesIO(data)
    file.seek(first.offset)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                file,
                sep=r"\s+" if delimiter == SPACES else delimiter,
                header=None,
                decimal=mark,
                dtype=dict.fromkeys(text, object),
                keep_default_na=False,
                na_values={i: MISSING for i in range(len(first.cells)) if i not in text},
                skip_blank_lines=False,
                skipinitialspace=True,
                nrows=count,
            )
    except (ValueError, OverflowError):
        return None


def _rows_to_keep(
    data: bytes, layout: Layout, first: Record, frame: pd.DataFrame, text: list[int]
) -> NDArray[np.bool_] | slice | None:
    """All but empty rows and comments, by a look at each line that could be one."""
    watched = layout.numeric[-1 if layout.delimiter == SPACES else 0]
    suspect = frame[watched].isna().to_numpy(copy=True)
    if watched in text:
        return None
    if frame[watched].dtype.kind not in "if":
        suspect |= [type(c) is str and not c.strip(PADDING) for c in frame[watched].to_numpy()]
    if frame[0].dtype.kind not in "if" and any(sign in data for sign in b"#%/`"):
        suspect |= [isinstance(c, str) and bool(COMMENT.match(c)) for c in frame[0].to_numpy()]
    if not suspect.any():
        return slice(None)
    starts = line_starts(data)
    keep = ~suspect
    for row in np.flatnonzero(suspect):
        line = first.line + row
        record = next(records(data[starts[line - 1] : starts[line]], layout.delimiter), None)
        if record and record.cells:
            if layout.delimiter == SPACES and len(record.cells) <= watched:
                return None
            keep[row] = True
    return keep


def _mixed(cells: NDArray[Any], mark: str) -> Column | None:
    """pandas works in blocks, and leaves as text each block that has a word in this column."""
    rows = [row for row, cell in enumerate(cells) if type(cell) not in (float, int)]
    texts = [str(cells[row]).strip(PADDING) for row in rows]
    joined = "".join(texts)
    if ("," if mark == "." else ".") in joined or '"' in joined:
        return None
    cells = cells.copy()
    cells[rows] = [to_float(cell, mark) for cell in texts]
    values = cells.astype(np.float64)
    gaps = np.flatnonzero(np.isnan(values[rows]))
    if all(is_missing(texts[gap]) for gap in gaps):
        return Column(values)
    cells[rows] = texts
    return Column(values, cells)
