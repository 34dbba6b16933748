"""Whether comments among the rows are remarks, or the heading of another scan."""

import re
from itertools import islice, takewhile

import numpy as np

from ppe_framework.tables.cells import is_number, is_reading, to_float
from ppe_framework.tables.records import COMMENT, Record, Text, filled

ROWS = 5  # on each side, by which the course of the first column is judged
JUMP = 3  # times its largest step
HEADING_LINES = 200


def starts_scan(above: Text, gap: list[Record], rest: Text) -> bool:
    """It takes comments like those that head the table, or a break in the first column."""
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


def _worded(rows: list[Record]) -> list[list[str]]:
    """The words of each comment or title that starts with one, with scan2 as scan."""
    texts = (COMMENT.sub("", row.text, count=1) for row in rows if filled(row.cells) < 2)
    lines = (re.findall(r"[^\s,;:=]+", re.sub(r"[(\[].*?[)\]]", "", text)) for text in texts)
    worded = (words for words in lines if words and not is_reading(words[0]))
    return [[first.rstrip("0123456789"), *others] for first, *others in worded]


def _course(before: list[Record], after: list[Record]) -> tuple[bool, bool, bool]:
    """Whether the first column is in order on both sides, and turns back or jumps between them."""
    firsts = (next(filter(is_number, row.cells)) for row in (*before, *after))
    steps = np.diff([to_float(cell, "," if "," in cell else ".") for cell in firsts])
    left, across, right = np.split(steps, [len(before) - 1, len(before)])
    if not all((side > 0).all() or (side < 0).all() for side in (left, right)):
        return False, False, False
    turns = across[0] * left[0] <= 0 or left[0] * right[0] < 0
    return True, bool(turns), bool(abs(across[0]) > JUMP * abs(np.append(left, right)).max())
