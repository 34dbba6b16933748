"""What instruments write around their data: settings, and short sections under titles.

Those lines are emptied before the table's layout is judged, so that the others keep their numbers.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from ppe_framework.tables.cells import is_number, is_reading
from ppe_framework.tables.names import SUMMARY, is_unit
from ppe_framework.tables.records import COMMENT, SPACES, filled, split

DOMINANCE = 4  # how many times as long the data are as anything that is passed over
SHORT_SECTION = 40  # rows of numbers; more may be data that the user should hear of
SHORT_AND_ALIKE = 9  # the same, where its rows are as wide as the data's
MARGIN_BYTES = 30_000  # at each end, in which settings are sought: more would slow every file
_TITLE = re.compile(r"(?:\$\w+:|\[([^\W\d][^\[\]]*)\]|<<.*>>|>>.*<<)[\s,;]*")
_MAYBE_TITLE = re.compile(rb"(?m)\n([$\[<>].*|#[A-Z_]+\r?$|[A-Za-z][\w ]*: *\r?$)")
_ROW = re.compile(rb'(?m)^[ \t"]*[-+]?[.,]?\d.*')
_CELL = re.compile(rb"[^\s,;]+")
_DATE = re.compile(rb"\d+[-/.]\w+[-/.]\d+|\d+:\d\d")
_NAMES_AND_ROWS = re.compile(rb"\n[ #]*[A-Za-z][^\n:=,;\t]*[,;\t][^\n:=]*(?:\n *[-+.\d].*){2}")
_CHANNEL_RANGE = re.compile(rb"(.*\n) *\d+[ \t]+\d+ *\r?(?=(?:\n *\d+ *\r?){3}\n)")
_BARE_TITLE = re.compile(rb"[A-Za-z][A-Za-z _]*\r?")
_DATA_TITLE = re.compile(rb"(?i)[a-z _]*(?:data|spectrum) *\r?")
_COUNT = re.compile(r"[A-Za-z][A-Za-z_ ]*[\s,;]+(\d{1,9})[,;]*")
_STATEMENT = re.compile(r"[^,;\t]*[^\d,;\t][:=]|(?i:end|eof)$")
_KEY_AND_VALUE = re.compile(
    r'[\s#%/;!*"]*(?P<key>[^\W\d][^,;\t:="]*?)\s*(?:=|(?<!\d):(?!//)|:(?!\d|//))(?P<value>.*)'
)


class _Margin(NamedTuple):
    """The lines from one end of the file up to the data, and the data's first row from there."""

    lines: list[str]
    cells: list[list[str]]  # none for a comment or an empty line
    width: int  # of the data

    def with_numbers(self, least: int, most: float) -> list[int]:
        """The lines that start with a word and have this many numbers."""
        rows = ((i, row) for i, row in enumerate(self.cells) if row and not is_reading(row[0]))
        return [index for index, row in rows if least <= sum(map(is_number, row)) <= most]


def is_section_title(line: str) -> bool:
    """As in $DATA:, [Spectrum] or <<DATA>>."""
    match = _TITLE.fullmatch(line)
    return match is not None and not is_unit(match[1] or "")


def without_settings(data: bytes, header: int | None) -> bytes:
    """If the user gave the `header`'s line, only settings at the end are sought."""
    if not header:
        data = _without_short_sections(data)
        head = data[:MARGIN_BYTES].split(b"\n")
        margin = _margin(head)
        count = _leading(margin) or _up_to_row_count(margin, data) or _under_bare_titles(head)
        if count and _are_few(head, count):
            data = b"\n" * count + data[len(b"\n".join(head[:count])) + 1 :]
    tail = data[-MARGIN_BYTES:].split(b"\n")[::-1]
    if (count := _trailing(_margin(tail))) and _are_few(tail, count):
        kept = data[: -len(b"\n".join(tail[:count]))]
        return kept if kept.count(b"\n") > (header or 0) else data
    return data


def settings_around(data: bytes, first: int, last: int | None, names: str) -> dict[str, str]:
    """The "key: value" and "key = value" lines above the line `first`, and below the line `last`.

    Of two with one key, the nearer to the table counts. `names` is the line of its columns' names.
    """
    above = b"\n".join(data.split(b"\n", first - 1)[:-1])
    count = 0 if last is None else max(data.count(b"\n") + 1 - last, 0)
    below = data[-MARGIN_BYTES:].split(b"\n")[::-1][:count]
    ends = (
        above[:MARGIN_BYTES] + b"\n" + above[-MARGIN_BYTES:] if above[2 * MARGIN_BYTES :] else above
    )
    found = {}
    for line in (*below, *ends.split(b"\n")):
        text = line.decode(errors="replace").strip()
        if (match := _KEY_AND_VALUE.fullmatch(text)) and not (names and names.strip() in text):
            found[match["key"]] = match["value"].strip('" \t,;')
    return {key: value for key, value in found.items() if value}


def _without_short_sections(data: bytes) -> bytes:
    if not _MAYBE_TITLE.search(b"\n" + data[:MARGIN_BYTES]):  # spare large files the search
        return data
    lines = _MAYBE_TITLE.finditer(b"\n" + data)
    starts = [
        m.start() for m in lines if m[1][:1] not in b"$[<>" or is_section_title(m[1].decode())
    ]
    sections = [data[start:stop] for start, stop in pairwise([0, *starts, len(data)])]
    main = max(sections, key=lambda section: len(_ROW.findall(section)))
    place, rows = sections.index(main), _ROW.findall(main)
    for index, section in list(enumerate(sections))[1:]:
        if rows and _is_beside(section, _title(main), rows, index < place):
            sections[index] = b"\n" * section.count(b"\n")
        elif channels := _CHANNEL_RANGE.match(section):
            sections[index] = channels[1] + section[channels.end() :]
    return b"".join(sections)


def _is_beside(section: bytes, title: bytes, rows: list[bytes], is_above: bool) -> bool:
    """Whether it is too slight to be data, beside the longest section's `title` and `rows`."""
    own = _ROW.findall(section)
    is_labelled = section.count(b"\n") > max(len(rows), 3 * SHORT_SECTION)  # rows led by words
    if is_labelled or _title(section) == title or _NAMES_AND_ROWS.search(section):
        return False
    width = len(_CELL.findall(rows[-1]))
    is_alike = not own or len(_CELL.findall(own[-1])) == width
    if is_section_title(section.partition(b"\n")[0].decode()):
        most = SHORT_AND_ALIKE if is_alike else SHORT_SECTION
    elif is_alike:  # "Note:" or "#PAUSE" may stand among the rows
        most = int(is_above and width == len(own) == 1)
    else:
        most = SHORT_SECTION
    return max(len(own), 1) <= min(most, len(rows) / DOMINANCE)


def _title(section: bytes) -> bytes:
    """Its letters alone, since [Scan 2] is data if [Scan 1] is, however short."""
    return re.sub(rb"[\W\d]", b"", section.partition(b"\n")[0])


def _margin(lines: list[bytes]) -> _Margin:
    """It is empty unless three rows of numbers follow it, and it has none itself."""
    led = (index for index, line in enumerate(lines[:-2]) if _ROW.match(line))
    start = next((index for index in led if all(map(_ROW.match, lines[index : index + 3]))), 0)
    if not start or any(_ROW.match(line) and not _DATE.match(line) for line in lines[:start]):
        return _Margin([], [], 0)
    *texts, row = (line.decode(errors="replace").rstrip() for line in lines[: start + 1])
    own = next((sign for sign in "\t;|," if sign in row), SPACES)
    width = filled(split(row, own))
    delimiter = own if width > 1 else next((s for s in "\t;," if s in "".join(texts)), SPACES)
    cells = ([] if COMMENT.match(text) else split(text, delimiter) for text in texts)
    return _Margin(texts, [row[: filled(row)] for row in cells], width)


def _are_few(lines: list[bytes], count: int) -> bool:
    """Whether the rows of numbers far outnumber the first `count` lines' settings."""
    settings = sum(bool(re.search(rb"\d", line)) for line in lines[:count])
    return sum(bool(_ROW.match(line)) for line in lines[count:]) >= DOMINANCE * settings


def _leading(margin: _Margin) -> int:
    """How many lines are settings such as GAIN<tab>3, which would be taken for rows or names."""
    keyed, cells = margin.with_numbers(1, 1), margin.cells
    if len(keyed) <= len(margin.with_numbers(2, float("inf"))):
        return 0
    is_word = len(cells[-1]) == 1 and " " not in cells[-1][0] and not is_reading(cells[-1][0])
    if margin.width == 1:
        return keyed[-1] + 1
    if is_word:  # such as XYDATA, which announces the data
        return len(cells)
    names = max((i for i, row in enumerate(cells) if row[1:] and i not in keyed), default=-1)
    if len(keyed) > 1 and keyed[-1] + 1 == names == len(cells) - 1:  # names, and not units
        return names
    # A row or two such as "blank,0.01" under names are data, to be reported.
    least = 3 if 0 <= names < keyed[0] and len(cells[-1]) != 1 else 2
    return keyed[-1] + 1 if len({cells[i][0] for i in keyed if i > names}) >= least else 0


def _up_to_row_count(margin: _Margin, data: bytes) -> int:
    """How many lines end with one such as NPOINTS 200, if that is the number of rows."""
    stated = _COUNT.fullmatch(margin.lines[-1]) if margin.lines else None
    has_names = any(len(row) == margin.width for row in margin.cells[:-1])
    is_count = stated and not has_names and int(stated[1]) == len(_ROW.findall(data))
    return len(margin.lines) if is_count else 0


def _under_bare_titles(head: list[bytes]) -> int:
    """How many lines are titles such as LIVE TIME, each with one row, above one such as DATA."""
    has_values = False
    for index, line in enumerate(head):
        if has_values and _DATA_TITLE.fullmatch(line):
            return index
        if _ROW.match(line):
            if not (index and _BARE_TITLE.fullmatch(head[index - 1])):
                break
            has_values = True
    return 0


def _trailing(margin: _Margin) -> int:
    """How many lines are settings: "Gain: 3", or several such as GAIN<tab>3."""
    stated = {i for i, line in enumerate(margin.lines) if _STATEMENT.match(line)}
    keyed, cells = sorted({*margin.with_numbers(1, 1)} - stated), margin.cells
    wide = {*margin.with_numbers(2, float("inf"))} - stated
    numbered = {index for index, row in enumerate(cells) if any(map(is_number, row))}
    if numbered - {*keyed, *stated, *wide} or len(wide) >= len(keyed) + len(stated):
        return 0
    if any(SUMMARY.fullmatch(cells[index][0]) for index in numbered):
        return 0
    if not (rows := [*keyed, *wide]):
        return len(cells)
    is_apart = any(len(row) < 2 for row in cells[max(rows) + 1 :])
    return len(cells) if len({cells[i][0] for i in numbered}) >= (2 if is_apart else 3) else 0
