"""Where the rows start, and which lines above them hold the names and the units.

A line that may be a damaged row of data is kept as one, so that it is reported and not lost.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import islice

from ppe_framework.base.errors import InputError
from ppe_framework.tables.cells import is_missing, is_number, is_reading
from ppe_framework.tables.layout import Layout
from ppe_framework.tables.names import is_unit
from ppe_framework.tables.records import COMMENT, SPACES, Record, filled, records, split

_LONGEST_PREAMBLE = 100_000
_RULE = re.compile(r"[\s|+:]*[-=_*]{3}[-=_*\s|+:]*")
_LEAD_IN = re.compile(r"^\s*(?:columns?\b\s*[:=]?|(?:data|fields|names|labels)\s*[:=])", re.I)
_WORD_AND_UNIT = re.compile(r'"[^"]*"|\S+(?:\s+(?:\([^()]*\)|\[[^\[\]]*\]))?')
REMEDY = "Give the line of the column names (header=N, --header N), or 0 if there is none."


@dataclass(frozen=True)
class Header:
    first: Record  # the first row of data
    labels: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    text: str = ""  # the line of the names


def find_header(data: bytes, layout: Layout, line: int | None) -> Header:
    """`line` is the line of the names, where the user gave it, and 0 for none."""
    if line is not None:
        return _given_header(data, layout, line)
    above, first = _up_to_first_sound_row(data, layout)
    rows = [record for record in above if record.cells and not _RULE.fullmatch(record.text)]
    if header := _last_header(rows, first, layout):
        return header
    while rows and _is_damaged_row(rows[-1], layout):
        if _is_numbered_header(rows[-1], data, first, layout):
            return Header(first, rows[-1].cells, text=rows[-1].text)
        first = rows.pop()
    if rows and _may_be_either(rows[-1], layout):
        if _is_numbered_header(rows[-1], data, first, layout):
            return Header(first, rows[-1].cells, text=rows[-1].text)
        raise InputError(
            f"line {rows[-1].line} ({rows[-1].text[:60]!r}) could be the column names or a row "
            f"of data. {REMEDY}"
        )
    comments = [_uncomment(r, layout) for r in above if not r.cells and r.line < first.line]
    comments = [r for r in comments if not _RULE.fullmatch(r.text) and _has_word(r.cells, layout)]
    header = _last_header(comments[-2:], first, layout)
    if header and header.first is first:
        return header
    if rows and rows[-1].line == first.line - 1:
        _refuse_short_header(rows[-1], first, layout)
    return Header(first)


def _given_header(data: bytes, layout: Layout, line: int) -> Header:
    rest = (record for record in records(data, layout.delimiter) if record.line >= line)
    names = next(rest, None) if line else None
    rows = list(islice((r for r in rest if r.cells and not _RULE.fullmatch(r.text)), 2))
    if not rows or (line and (names is None or names.line != line)):
        raise InputError(f"header is {line}, but that line is empty or has no rows below it.")
    if names is None:
        return Header(rows[0])
    names = names if names.cells else _uncomment(names, layout)
    labels = _labels(names, layout) or names.cells
    if len(rows) == 2 and _is_unit_row(rows[0], layout):
        return Header(rows[1], labels, rows[0].cells, names.text)
    return Header(rows[0], labels, text=names.text)


def _up_to_first_sound_row(data: bytes, layout: Layout) -> tuple[list[Record], Record]:
    above: list[Record] = []
    for record in islice(records(data, layout.delimiter), _LONGEST_PREAMBLE):
        cells = _readings(record.cells, layout)
        numbers = sum(map(is_number, cells))
        if numbers == len(cells):
            return above, record
        if numbers > 1 and cells[0] and all(is_number(c) or is_missing(c) for c in cells):
            return above, record
        above.append(record)
    for index, record in enumerate(above):  # every row has a gap
        cells = _readings(record.cells, layout)
        if any(map(is_number, cells)) and all(map(is_reading, cells)):
            return above[:index], record
    raise InputError(f"no row has a number in each column of numbers. {REMEDY}")


def _last_header(rows: list[Record], first: Record, layout: Layout) -> Header | None:
    """The nearest line of names. Whatever lies below it and its units is data."""
    for index in reversed(range(len(rows))):
        row = rows[index]
        if index and _is_unit_row(row, layout):
            upper = _labels(rows[index - 1], layout)
            if upper and not _is_setting(rows[index - 1]) and _has_word(upper, layout):
                return Header(first, upper, _labels(row, layout) or row.cells, rows[index - 1].text)
        labels = _labels(row, layout)
        cells = _readings(labels or row.cells, layout)
        if index and _is_failed_reading(cells, _labels(rows[index - 1], layout), layout):
            pass
        elif labels and _has_word(labels, layout) and not any(map(is_number, cells)):
            return None if _is_setting(row) else Header(first, labels, text=row.text)
        elif _is_title(row, layout):
            return None
        first = row
    return None


def _labels(record: Record, layout: Layout) -> list[str]:
    """The line as a name for each column, or nothing where it does not fit them."""
    cells, width = record.cells, layout.width
    named = [cell for cell in cells if cell]
    if layout.delimiter != SPACES:
        if layout.delimiter == "\t" and len(named) == width == len(layout.numeric):
            return named  # tabs that only align
        covers = len(cells) > layout.numeric[-1]
        if covers and (len(named) > 1 or width == 1 or (named and not cells[0] and width == 2)):
            return cells
        if len(named) > 1:
            return []
    # Instruments often space out their names, whatever separates the numbers.
    for text in (record.text.strip(), _LEAD_IN.sub("", record.text).strip()):
        ways = [re.split(r"\s{2,}|\t", text), [label.strip() for label in re.split("[,;]", text)]]
        if layout.delimiter in (SPACES, "\t") and cells == named:
            ways.insert(1, _WORD_AND_UNIT.findall(text))
        for labels in ways:
            if len(labels) == width and all(labels):
                return [label.strip('"') for label in labels]
    return []


def _readings(cells: list[str], layout: Layout) -> list[str]:
    return [cells[index] if index < len(cells) else "" for index in layout.numeric]


def _has_word(cells: list[str], layout: Layout) -> bool:
    return not all(map(is_reading, _readings(cells, layout)))


def _uncomment(record: Record, layout: Layout) -> Record:
    text = COMMENT.sub("", record.text, count=1).strip(" ")
    return record._replace(text=text, cells=split(text, layout.delimiter) or [""])


def _is_unit_row(record: Record, layout: Layout) -> bool:
    cells = _readings(_labels(record, layout) or record.cells, layout)
    stated = [cell for cell in cells if not is_missing(cell)]
    others = [cell for cell in stated if not is_unit(cell)]
    return len(others) < len(stated) >= 2 * len(others) and not any(map(is_reading, others))


def _is_setting(record: Record) -> bool:
    """Such as "Temperature (K): 297", or the "sep=;" that Excel reads."""
    text = _LEAD_IN.sub("", record.text)
    return bool(re.match(r'\s*"?[^\W\d][^,;\t:=]*[:=](?=[\s,;"]|$)', text))


def _is_failed_reading(cells: list[str], above: list[str], layout: Layout) -> bool:
    """Words such as "OVER, OVER" or "n/a, broken", under a line that reads as names."""
    names = _readings(above, layout)
    if len(set(names)) < 2 or any(map(is_reading, names)):
        return False
    return len(set(cells)) == 1 or any(is_missing(c) or re.match(r"-?\d+[.,]", c) for c in cells)


def _is_title(record: Record, layout: Layout) -> bool:
    """Not a lone cell, nor words with a number: under names, those are damaged rows."""
    if layout.delimiter == SPACES and _is_setting(record):
        return True
    words = _has_word(record.cells, layout) and not any(map(is_number, record.cells))
    return words and filled(record.cells) > 1


def _is_damaged_row(record: Record, layout: Layout) -> bool:
    cells = record.cells
    if _is_setting(record):
        return False
    if layout.delimiter == SPACES and len(cells) > layout.width:
        return sum(map(is_number, cells)) >= max(layout.width, len(cells) - 1)
    lone_text = filled(cells) == 1 < layout.width and not is_reading(cells[0])
    return not lone_text and not _has_word(cells, layout)


def _may_be_either(record: Record, layout: Layout) -> bool:
    cells = _readings(record.cells, layout)
    fits = filled(record.cells) == layout.width
    return fits and any(map(is_number, cells)) and not _is_setting(record)


def _is_numbered_header(record: Record, data: bytes, first: Record, layout: Layout) -> bool:
    """Names of which some are numbers: "time,force,1470533", "nm,400,450" or pandas' ",0,1"."""
    cells = record.cells
    if len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]:
        return first.cells[0] == "0"
    words = sum(not is_reading(cell) for cell in _readings(cells, layout))
    numbered = [index for index, cell in enumerate(cells) if is_number(cell)]
    below = islice(records(data, layout.delimiter, first.offset, first.line), 20)
    whole_below = any(c.isdigit() for row in below for c in row.cells[min(numbered, default=0) :])
    whole = len({cells[index] for index in numbered if cells[index].isdigit()})
    return words > 1 or (words == 1 and whole == len(numbered) > 1 and not whole_below)


def _refuse_short_header(record: Record, first: Record, layout: Layout) -> None:
    """Fewer names than cells: commas may be both the delimiter and the decimal mark."""
    names = filled(record.cells)
    if layout.delimiter == SPACES or _is_setting(record) or names >= layout.width:
        return
    halves = layout.delimiter == "," and re.fullmatch(r"-?\d+,\d+", first.text.strip())
    if (names > 1 and not any(map(is_number, record.cells))) or halves:
        raise InputError(
            f"line {record.line} has {names} name(s), but line {first.line} has {layout.width} "
            f"cells: {first.text[:60]!r}. Name each column, or start a title with #. If these are "
            "decimal commas, separate the columns with semicolons (delimiter=';', --delimiter ';')."
        )
