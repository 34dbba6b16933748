"""Where one table ends and another begins, and which of them hold data."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ppe_framework.tables.cells import is_number, is_reading
from ppe_framework.tables.header import Block, find_header
from ppe_framework.tables.layout import layout_of, layouts
from ppe_framework.tables.names import is_unit
from ppe_framework.tables.records import COMMENT, Record, Text, split
from ppe_framework.tables.scans import starts_scan
from ppe_framework.tables.settings import DOMINANCE, is_section_title, without_settings


def find_blocks(data: bytes, delimiter: str | None, line: int | None) -> list[Block]:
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


def tables_among(blocks: list[Block]) -> list[Block]:
    """The grids, and the last block if it is the longest."""
    longest = max(reversed(blocks), key=len)
    return [b for b in blocks if b.is_grid or b is longest is blocks[-1]] or [longest]


def main_table(tables: list[Block]) -> Block | None:
    """The one that is four times as long as any other, and is not continued in another."""
    *others, main = sorted(tables, key=len)
    alike = (b.layout.width == main.layout.width and b.labels in ([], main.labels) for b in others)
    return None if any(alike) or (others and DOMINANCE * len(others[-1]) > len(main)) else main


def _parts(text: Text) -> Iterator[Text]:
    gaps: list[list[Record]] = []  # each a stretch of lines without a number
    for record in (record for record in text.irregular if not record.has_number):
        if not gaps or gaps[-1][-1].stop != record.line:
            gaps.append([])
        gaps[-1].append(record)
    for gap in gaps:
        above, rest = replace(text, stop=gap[0].line), text.since(gap[-1].stop)
        if _ends_table(above.last_rows(2), gap, rest) or starts_scan(above, gap, rest):
            yield above
            text = replace(text, first=gap[0].line)
    yield text


def _ends_table(before: list[Record], gap: list[Record], rest: Text) -> bool:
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


def _differ(one: Record, other: Record) -> bool:
    numbers = [[i for i, cell in enumerate(row.cells) if is_number(cell)] for row in (one, other)]
    return len(one.cells) != len(other.cells) and numbers[0] != numbers[1]
