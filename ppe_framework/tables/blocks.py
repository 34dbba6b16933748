"""Where one table ends and another begins, and which of them hold data."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from ppe_framework.tables.cells import is_number, is_reading, to_float
from ppe_framework.tables.header import RowBlock, find_header
from ppe_framework.tables.names import is_unit
from ppe_framework.tables.records import (
    COMMENT,
    FileRecord,
    Lines,
    filled,
    layout_of,
    layouts,
    split,
)
from ppe_framework.tables.settings import DOMINANCE, is_section_title, without_settings

ROWS = 5  # on each side, that show the first column's course: fewer are in order by chance
JUMP = 3  # times its largest step: less would split a scan at a few lost rows
HEADING_LINES = 200  # that are searched for the first scan's comments, once for every gap


def find_blocks(data: bytes, delimiter: str | None, line: int | None) -> list[RowBlock]:
    """`line` is that of the names, where the user gave it. What lies above it is passed over."""
    data = without_settings(data, line)
    wholes = [find_header(layout, line) for layout in layouts(data, delimiter)]
    if not wholes:
        return []
    # The right delimiter splits the names as it does the rows.
    fits = (b for b in wholes if len(split(b.title, b.layout.delimiter)) >= max(len(b.labels), 2))
    text = next(fits, wholes[0]).layout.text.since(line or 1).scanned()
    found = enumerate(filter(None, map(layout_of, _parts(text))))
    return [find_header(layout, None if index else line) for index, layout in found] or wholes[:1]


def tables_among(blocks: list[RowBlock]) -> list[RowBlock]:
    """The grids, and the last block if it is the longest."""
    longest = max(reversed(blocks), key=len)
    return [b for b in blocks if b.is_grid or b is longest is blocks[-1]] or [longest]


def main_table(tables: list[RowBlock]) -> RowBlock | None:
    """The one that is four times as long as any other, and is not continued in another."""
    *others, main = sorted(tables, key=len)
    alike = (b.layout.width == main.layout.width and b.labels in ([], main.labels) for b in others)
    return None if any(alike) or (others and DOMINANCE * len(others[-1]) > len(main)) else main


def _parts(text: Lines) -> Iterator[Lines]:
    gaps: list[list[FileRecord]] = []  # each a stretch of lines without a number
    for record in (record for record in text.irregular if not record.has_number):
        if not gaps or gaps[-1][-1].stop != record.line:
            gaps.append([])
        gaps[-1].append(record)
    for gap in gaps:
        above, rest = replace(text, stop=gap[0].line), text.since(gap[-1].stop)
        if _ends_table(above.last_rows(2), gap, rest) or _starts_scan(above, gap, rest):
            yield above
            text = replace(text, first=gap[0].line)
    yield text


def _ends_table(before: list[FileRecord], gap: list[FileRecord], rest: Lines) -> bool:
    """At names, a section's title, or an empty row that words or rows of another shape follow."""
    after = list(islice((row for row in rest if row.has_number), 2))
    words = [row.cells for row in gap if not all(map(is_reading, row.cells))]
    if len(before) < 2:
        return False
    if after and any(is_section_title(row.text) for row in gap):
        return True
    if any(not (row.cells or COMMENT.match(row.text)) for row in gap):
        return bool(words or (after and all(_differ(a, b) for a in before for b in after)))
    if not (words and after) or all(map(is_unit, words[0])):  # units go under numbered names too
        return False
    most = max(len({cell for cell in cells if not is_reading(cell)}) for cells in words)
    return most >= max(sum(map(is_number, after[0].cells)), 2)  # failed readings repeat one word


def _differ(one: FileRecord, other: FileRecord) -> bool:
    numbers = [[i for i, cell in enumerate(row.cells) if is_number(cell)] for row in (one, other)]
    return len(one.cells) != len(other.cells) and numbers[0] != numbers[1]


def _starts_scan(above: Lines, gap: list[FileRecord], rest: Lines) -> bool:
    """Whether comments head another scan, and are no mere remarks.

    It takes comments like those that head the table, or a break in the first column.
    """
    comments = _worded(gap)
    if not comments:
        return False
    opening = list(takewhile(lambda row: not row.has_number, islice(above, HEADING_LINES)))
    heading, has_plain_names = _worded(opening), bool(opening and opening[-1].cells)
    if not heading and (has_plain_names or len(comments) < 2):
        return False
    before = above.last_rows(ROWS)
    after = list(islice((row for row in rest if row.has_number), ROWS))
    if min(len(before), len(after)) < 2:
        return False
    width = filled(after[0].cells)
    if not {filled(row.cells) for row in before} & {filled(row.cells) for row in after}:
        return True
    is_ordered, turns, jumps = _course(before, after)
    if {words[0] for words in comments} & {words[0] for words in heading}:
        has_names = len(comments[-1]) == width and not any(map(is_reading, comments[-1]))
        return has_names or turns or jumps or not is_ordered
    stands_out = len(gap) > 1 or len(comments[-1]) == len(heading[-1]) == 1
    return not has_plain_names and (turns or (jumps and stands_out))


def _worded(rows: list[FileRecord]) -> list[list[str]]:
    """The words of each comment or title that starts with one, with scan2 as scan."""
    texts = (COMMENT.sub("", row.text, count=1) for row in rows if filled(row.cells) < 2)
    lines = (re.findall(r"[^\s,;:=]+", re.sub(r"[(\[].*?[)\]]", "", text)) for text in texts)
    worded = (words for words in lines if words and not is_reading(words[0]))
    return [[first.rstrip("0123456789"), *others] for first, *others in worded]


def _course(before: list[FileRecord], after: list[FileRecord]) -> tuple[bool, bool, bool]:
    """Whether the first column is in order on both sides, and turns back or jumps between them."""
    firsts = (next(filter(is_number, row.cells)) for row in (*before, *after))
    steps = np.diff([to_float(cell, "," if "," in cell else ".") for cell in firsts])
    left, across, right = np.split(steps, [len(before) - 1, len(before)])
    if not all((side > 0).all() or (side < 0).all() for side in (left, right)):
        return False, False, False
    turns = across[0] * left[0] <= 0 or left[0] * right[0] < 0
    return True, bool(turns), bool(abs(across[0]) > JUMP * abs(np.append(left, right)).max())
