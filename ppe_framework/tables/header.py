"""Where the rows start, and which lines above them hold the names and the units.

A line that may be a damaged row of data is kept as one, so that it is reported and not lost.
"""

import re
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ppe_framework.tables.cells import is_missing, is_number, is_reading, to_float
from ppe_framework.tables.names import is_dash, is_unit
from ppe_framework.tables.records import COMMENT, SPACES, FileRecord, TableLayout, filled, split
from ppe_framework.tables.settings import is_section_title

_RULE = re.compile(r"[\s|+:]*[-=_*]{3}[-=_*\s|+:]*")
_LEAD_IN = re.compile(r"^\s*(?:columns?\b\s*[:=]?|(?:data|fields|names|labels)\s*[:=])", re.I)
_SETTING = re.compile(r'\s*"?[^\W\d][^,;\t:=]*[:=](?=[\s,;"]|$)')  # "Bath (K): 297", "sep=;"
_WORD_AND_UNIT = re.compile(r'"[^"]*"|\S+(?:\s+(?:\([^()]*\)|\[[^\[\]]*\]))?')
_FAR = 5  # times the range of a column's readings: less would doubt a first row that is data
REMEDY = "Give the line of the column names (header=N, --header N), or 0 if there is none."


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Rows of numbers, with what the lines above say of them. Its length is in lines."""

    layout: TableLayout
    first: FileRecord  # the first row of data
    labels: list[str] = field(default_factory=list)
    title: str = ""  # the line of the names
    units: list[str] = field(default_factory=list)
    fault: str = ""  # why it can't be read, which matters only if it is chosen

    @property
    def is_grid(self) -> bool:
        """More than a stray row, or than settings with one number to each word."""
        is_wide = bool(self.labels and self.layout.numeric[1:])
        return len(self) > 1 and (is_wide or all(map(is_reading, self.first.cells[:1])))

    def __len__(self) -> int:
        return max(self.layout.text.stop - self.first.line, 1)

    def __str__(self) -> str:
        names = ", ".join(filter(None, self.labels))[:60] or "no names"
        return f"lines {self.first.line} to {self.layout.text.stop - 1} ({names})"


class _NearbyLine:
    """A line near the first row, by what it has in the columns of numbers."""

    def __init__(self, record: FileRecord, layout: TableLayout) -> None:
        self.record, self.labels = record, _labels(record, layout)
        self.cells = cells = layout.readings(self.labels or record.cells)
        self.has_number = any(map(is_number, cells))
        self.has_word = not all(map(is_reading, cells))
        is_title = layout.width > 1 and is_section_title(record.text)
        self.is_setting = is_title or bool(_SETTING.match(_LEAD_IN.sub("", record.text)))
        self.has_names = bool(self.labels) and self.has_word and not self.is_setting
        stated = [cell for cell in cells if not is_missing(cell)]
        others = [cell for cell in stated if not is_unit(cell)]
        is_most = len(others) < len(stated) >= 2 * len(others)
        self.has_units = (is_most and not any(map(is_reading, others))) or all(map(is_dash, cells))

    def is_failed_reading(self, above: "_NearbyLine") -> bool:
        """Words such as "OVER, OVER" or "n/a, broken", under a line that reads as names."""
        gaps = any(is_missing(cell) or re.match(r"-?\d+[.,]", cell) for cell in self.cells)
        are_names = len({*above.cells}) > 1 and not any(map(is_reading, above.cells))
        return bool(above.labels) and are_names and (gaps or len({*self.cells}) == 1)


def find_header(layout: TableLayout, line: int | None) -> RowBlock:
    """`line` is the line of the names, where the user gave it, and 0 for none."""
    if line is not None:
        return _given_header(layout, line)
    *above, first = _up_to_first_sound_row(layout)
    rows = [record for record in above if record.cells]
    if header := _last_header(rows, first, layout):
        return header
    while rows and not (near := _NearbyLine(row := rows.pop(), layout)).is_setting:
        is_damaged = _is_damaged_row(near, layout)
        if not (is_damaged or (near.has_number and filled(row.cells) == layout.width)):
            if row.line == first.line - 1 and (header := _short_header(row, first, layout)):
                return header
            break
        if _is_numbered_header(near, first, layout):
            return RowBlock(layout, first, row.cells, row.text)
        if not is_damaged:
            return _in_doubt(layout, first, row)
        first = row
    comments = [_uncomment(r, layout) for r in above if not r.cells and r.line < first.line]
    comments = [
        r for r in comments if not _RULE.fullmatch(r.text) and _NearbyLine(r, layout).has_word
    ]
    header = _last_header(comments[-2:], first, layout)
    if header and header.first is first:
        return header
    if _stands_apart(first, layout):
        return _in_doubt(layout, first, first)
    return RowBlock(layout, first)


def _in_doubt(layout: TableLayout, first: FileRecord, row: FileRecord) -> RowBlock:
    fault = f"line {row.line} ({row.text[:60]!r}) could be the names or a row of data."
    return RowBlock(layout, first, fault=f"{fault} {REMEDY}")


def _stands_apart(first: FileRecord, layout: TableLayout) -> bool:
    """Whole numbers in order, as in "0,1,2" or "0,400,450", unlike any of the readings below."""
    cells = layout.readings(first.cells)
    are_positions = cells == [*map(str, range(len(cells)))]
    if len(cells) < 3 - are_positions or not all(cell.isdecimal() for cell in cells[1:]):
        return False
    below = [layout.readings(row.cells)[1:] for row in islice(layout.text.since(first.stop), 50)]
    values = np.array([[to_float(c.replace(",", "."), ".") for c in row] for row in below])
    values = values[np.isfinite(values).all(axis=1)] if below else values
    names = np.array([to_float(cell, ".") for cell in cells[1:]])
    if len(values) < 3 or not (values % 1).any() or len({*np.sign(np.diff(names))} - {0}) > 1:
        return False
    is_far = abs(names - values[0]) > _FAR * np.ptp(values, axis=0)
    return bool(is_far.all() or (are_positions and len(cells) > 2))


def _given_header(layout: TableLayout, line: int) -> RowBlock:
    below = (r for r in layout.text if r.line > line and r.cells and not _RULE.fullmatch(r.text))
    rows = list(islice(below, 2))
    if not line:
        return RowBlock(layout, rows[0])
    if not (rows and (names := layout.text.record(line)).text.strip()):
        fault = f"header is {line}, but that line is empty or has no rows below it."
        return RowBlock(layout, layout.text.record(1), fault=fault)
    names = names if names.cells else _uncomment(names, layout)
    units = rows.pop(0).cells if rows[1:] and _NearbyLine(rows[0], layout).has_units else []
    return RowBlock(layout, rows[0], _labels(names, layout) or names.cells, names.text, units)


def _up_to_first_sound_row(layout: TableLayout) -> list[FileRecord]:
    """If every row has a gap, the first with a number and no word."""
    seen: list[FileRecord] = []
    for record in islice((row for row in layout.text if not _RULE.fullmatch(row.text)), 100_000):
        seen.append(record)
        cells = layout.readings(record.cells)
        numbers = sum(map(is_number, cells))
        if numbers + (numbers > 1 and bool(cells[0])) * sum(map(is_missing, cells)) == len(cells):
            return seen
    first = max(seen, key=lambda row: (row.has_number, not _NearbyLine(row, layout).has_word))
    return seen[: seen.index(first) + 1]


def _last_header(rows: list[FileRecord], first: FileRecord, layout: TableLayout) -> RowBlock | None:
    """The nearest line of names. Whatever lies below it and its units is data."""
    for index, row in reversed(list(enumerate(rows))):
        line, upper = _NearbyLine(row, layout), _NearbyLine(rows[max(index - 1, 0)], layout)
        are_gaps = index > 1 and upper.has_units and not line.has_word  # dashes under the units
        if index and upper.has_names and line.has_units and not are_gaps:
            return RowBlock(
                layout, first, upper.labels, upper.record.text, line.labels or row.cells
            )
        if not (index and line.is_failed_reading(upper)):
            if line.has_names and not line.has_number:
                return RowBlock(layout, first, line.labels, row.text)
            is_title = line.has_word and not row.has_number and filled(row.cells) > 1
            if is_title or (line.is_setting and layout.delimiter == SPACES):
                return None
        first = row
    return None


def _labels(record: FileRecord, layout: TableLayout) -> list[str]:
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


def _uncomment(record: FileRecord, layout: TableLayout) -> FileRecord:
    text = COMMENT.sub("", record.text, count=1).strip(" ")
    return record._replace(text=text, cells=split(text, layout.delimiter) or [""])


def _is_damaged_row(line: _NearbyLine, layout: TableLayout) -> bool:
    cells = line.record.cells
    if layout.delimiter == SPACES and len(cells) > layout.width:
        return sum(map(is_number, cells)) >= max(layout.width, len(cells) - 1)
    return not line.has_word and (filled(cells) > 1 or layout.width == 1 or is_reading(cells[0]))


def _is_numbered_header(line: _NearbyLine, first: FileRecord, layout: TableLayout) -> bool:
    """Names of which some are numbers: "time,force,1470533", "nm,400,450" or pandas' ",0,1"."""
    cells = line.record.cells
    if len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]:
        return first.cells[0] == "0"
    words = sum(not is_reading(cell) for cell in line.cells)
    numbered = [index for index, cell in enumerate(cells) if is_number(cell)]
    below = islice(layout.text.since(first.line), 20)
    whole_below = any(c.isdigit() for row in below for c in row.cells[min(numbered, default=0) :])
    whole = len({cells[index] for index in numbered if cells[index].isdigit()})
    return words > 1 or (words == 1 and whole == len(numbered) > 1 and not whole_below)


def _short_header(record: FileRecord, first: FileRecord, layout: TableLayout) -> RowBlock | None:
    """Fewer names than cells: there is an index, or commas are also the decimal mark."""
    names = filled(record.cells)
    is_printed = record.text.startswith(" ") and first.text.startswith("0 ")  # by pandas
    if names == layout.width - 1 and (is_printed or first.text.startswith('"1"')):  # or by R
        return RowBlock(layout, first, ["", *record.cells], record.text)
    halves = layout.delimiter == "," and re.fullmatch(r"-?\d+,\d+", first.text.strip())
    is_short = halves or (names > 1 and not record.has_number and layout.delimiter != SPACES)
    fault = (
        f"line {record.line} has {names} name(s), but line {first.line} has {layout.width} "
        f"cells: {first.text[:60]!r}. Name each column, or start a title with #. If these are "
        "decimal commas, separate the columns with semicolons (delimiter=';', --delimiter ';')."
    )
    return RowBlock(layout, first, fault=fault) if is_short and names < layout.width else None
