"""The rows of a table as columns, and those that only sum up the others.

pandas parses them all, once irregular lines are made plain.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppe_framework.base.errors import InputError
from ppe_framework.base.silence import silenced
from ppe_framework.tables import cells
from ppe_framework.tables.header import RowBlock
from ppe_framework.tables.names import SUMMARY, TOTAL
from ppe_framework.tables.records import (
    SPACES,
    FileRecord,
    Lines,
    TableLayout,
    filled,
    padded,
    split,
)

_HUNDREDS = set(map(str, range(100, 1000)))


@dataclass(frozen=True)
class ParsedColumn:
    """Numbers are sought in a column's text only if it is asked for."""

    parsed: NDArray[Any]  # (rows,): pandas' numbers, and text where it left that to us
    is_text: bool  # for the most part
    decimal: str | None  # the mark, if it is settled already
    points_may_group: bool  # as decimal commas elsewhere suggest, or semicolons and 998, 1.002

    @cached_property
    def texts(self) -> dict[int, str]:
        found = enumerate(self.parsed.tolist() if self.parsed.dtype == object else [])
        return {row: cell.strip(cells.PADDING) for row, cell in found if type(cell) is str}

    @cached_property
    def marks(self) -> list[str]:
        return [self.decimal] if self.decimal else cells.proven_marks(self.texts.values())

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """(rows,), NaN where there is no number."""
        values, mark = self.parsed.copy() if self.texts else self.parsed, [*self.marks, "."][0]
        for row, cell in self.texts.items():
            values[row] = cells.to_float(cell, mark)
        return values.astype(np.float64, copy=False)

    def doubt(self) -> int | None:
        """The first row with a cell such as 1,234 that the column leaves open."""
        texts = self.texts.items() if len(self.marks) != 1 else ()
        rows = (row for row, cell in texts if self.points_may_group or self.marks or "," in cell)
        return next((row for row in rows if cells.TWO_WAYS.fullmatch(self.texts[row])), None)


def read_body(
    block: RowBlock, width: int, decimal: str | None
) -> tuple[list[ParsedColumn], NDArray[np.int64], list[int]]:
    """The columns, the line of each row, and the lines whose cells don't fit the columns."""
    text, last = block.layout.text.since(block.first.line), block.layout.numeric[-1]
    probe = islice((row for row in text if row.cells), 200)
    sample = list(zip(*(padded(row.cells, width) for row in probe), strict=True))
    marks = [cells.proven_marks(column) for column in sample]
    seen, mark = set().union(*marks), decimal or ("," if [","] in marks else ".")
    worded = [cells.are_words(column) for column in sample]
    # Where a point could group thousands, a column's mark is settled only from all of its text.
    unproven = text.delimiter == ";" and not seen and text.data.find(b".") >= 0
    decimals, as_text = [], []
    for column, own, is_text in zip(sample, marks, worded, strict=True):
        is_open = unproven or ("," in seen and any(map(cells.TWO_WAYS.fullmatch, column)))
        as_text.append(is_text or (not decimal and own != [mark] and is_open))
        decimals.append(decimal or (mark if own == [mark] and not is_text else None))
    irregular, stop = _irregular(block)
    skipped = [line for row in irregular for line in range(row.line + bool(row.cells), row.stop)]
    lines = np.delete(np.arange(stop), skipped)[text.first :]
    try:
        *parsed, overflow = _parse(_plain(text, irregular, stop), text, mark, [*as_text, False])
        lines = lines.reshape(overflow.shape)
    except ValueError as error:
        raise InputError("a quote is out of place, so that rows run together.") from error
    is_short = text.delimiter == SPACES and pd.isna(parsed[last])  # with no sign of where
    ragged = []
    for row in np.flatnonzero(pd.notna(overflow) | is_short):
        found = text.record(lines[row]).cells
        if filled(found) > width > last + 1 and not cells.is_reading(found[width - 1]):
            parsed[-1][row] = text.delimiter.join(found[width - 1 : filled(found)])  # a remark
        elif not last < filled(found) <= width:
            ragged.append(int(lines[row]))
    groups = ["," in seen or (unproven and bool(_HUNDREDS.intersection(c))) for c in parsed]
    return list(map(ParsedColumn, parsed, worded, decimals, groups)), lines, ragged


def _irregular(block: RowBlock) -> tuple[list[FileRecord], int]:
    """The first row and the irregular lines below it, and the line after the last row."""
    text, layout, stop = block.layout.text, block.layout, block.layout.text.stop
    irregular = [row for row in text.irregular if block.first.line < row.line < stop]
    for row in irregular if layout.numeric[0] else ():  # where the first column is text
        if re.match(r"#\d", row.text) and (found := split(row.text, text.delimiter))[1:]:
            raise InputError(
                f"line {row.line} starts with {found[0]!r}, which could be a label or a comment. "
                "Put a label in quotes, or a space after a comment's #."
            )
    while irregular and irregular[-1].stop == stop and _is_footer(irregular[-1], layout):
        stop = irregular.pop().line
    return [block.first, *irregular], stop


def _plain(text: Lines, irregular: list[FileRecord], stop: int) -> Iterator[bytes]:
    """The rows alone, in pieces, with the irregular ones quoted."""
    for row, end in zip(irregular, [*(row.line for row in irregular[1:]), stop], strict=True):
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in row.cells)
        yield f"{text.delimiter.join(quoted)}\n".encode()
        for line in range(row.stop, end, 4096):
            piece = text.data[text.starts[line] : text.starts[min(line + 4096, end)]]
            has_tabs = text.delimiter != "\t" and b"\t" in piece
            yield piece.replace(b'\t"', b' "') if has_tabs else piece  # pandas skips only spaces


def _is_footer(row: FileRecord, layout: TableLayout) -> bool:
    found = row.cells
    alone = len(found) != layout.width if layout.delimiter == SPACES else len(found) == 1
    alone = alone or (filled(found) == 1 and " " in found[0])  # a sheet pads its footer
    is_prose = not any(map(cells.is_reading, re.findall(r"[^\s,;]+", row.text)))
    return not found or (alone and is_prose and layout.width > 1 and layout.numeric[0] == 0)


def _parse(
    rows: Iterator[bytes], text: Lines, mark: str, as_text: list[bool]
) -> list[NDArray[Any]]:
    pieces = chain([text.delimiter.join(map(str, range(len(as_text)))).encode() + b"\n"], rows)
    is_padded = any(text.data.find(sign, text.starts[text.first]) >= 0 for sign in b" \t")
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    with silenced(category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            SimpleNamespace(read=lambda size: next(pieces, b""), __iter__=None),
            sep=r"\s+" if text.delimiter == SPACES else text.delimiter,
            usecols=range(len(as_text)),  # the last is spare, and shows the rows that are too long
            index_col=False,
            decimal=mark,
            dtype={index: object for index, is_text in enumerate(as_text) if is_text},
            na_values={i: [""] if is_text else cells.MISSING for i, is_text in enumerate(as_text)},
            keep_default_na=False,
            skipinitialspace=is_padded,  # which slows the parser by a quarter
            **({} if is_exact else {"float_precision": "round_trip"}),
        )
    return [column.to_numpy(copy=column.dtype == object) for _, column in frame.items()]


def rows_of_totals(columns: list[ParsedColumn]) -> list[int]:
    """Closing rows called Total, Mean and so on, and others that the arithmetic gives away."""
    end = count = len(columns[0].parsed)
    numbers = [column.values for column in columns if not column.is_text]
    labels: Any = next((column.parsed for column in columns if column.parsed.dtype == object), [])
    is_labelled = any(TOTAL.search(str(label)) for label in {*labels[:500], *labels[-500:]})
    marked = [r for r in range(count) if TOTAL.search(str(labels[r]))] if is_labelled else []
    if marked and labels is columns[0].parsed:
        while end > 1 and SUMMARY.fullmatch(str(labels[end - 1])):
            end -= 1
        end = end if marked[-1] >= end and not {*labels[:end]} & {*labels[end:]} else count
    found, marked = list(range(end, count)), [row for row in marked if row < end]
    for above, row in zip([-1, *marked], marked, strict=False):
        whole = [np.delete(np.arange(end), marked)] if row in (marked[0], marked[-1]) else []
        if any(_sums_up(numbers, row, rows, 0.01, 2) for rows in [slice(above + 1, row), *whole]):
            found.append(row)
    unlabelled = (r for r in range(max(end - 3, 0), end) if _sums_up(numbers, r, slice(r), 1e-4, 3))
    return sorted(found) or list(range(next(unlabelled, end), end))


@np.errstate(all="ignore")
def _sums_up(numbers: list[Any], row: int, rows: Any, slack: float, least: int) -> bool:
    """Whether `row` has the sums of `least` or more `rows`, or within `slack` their means."""
    sums, means, varied = [], [], 0
    for value, others in ((column[row], column[rows]) for column in numbers):
        if abs(value) > 0 and np.count_nonzero(near := others[-500:]) >= least:
            total, low, high = others.sum(), np.fmin.reduce(near), np.fmax.reduce(near)
            if np.isnan(total):
                total = (others := others[~np.isnan(others)]).sum()
            # In a series that doubles, each value is nearly the sum of those before.
            rounding = 1e-9 if abs(total) < 2.1 * max(high, -low) else 0.002
            sums.append(abs(value / total - 1) <= rounding and value not in others)
            means.append(np.isclose(value, total / len(others), 1e-12, slack * (high - low)))
            varied += high > low
    are_sums = sum(sums) >= max(min(2, len(sums)), len(sums) / 2, 1)
    return are_sums or (all(means) and varied >= least - 1)
