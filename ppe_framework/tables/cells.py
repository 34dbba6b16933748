"""What a cell holds, and how a column settles its decimal mark."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

_SPACES = " '\u2019\u00a0\u202f\u2009"


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{other}{_SPACES}])\d{{3}}(?:\1\d{{3}})*"
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+\u2212\u2013]?(?:{digits})(?:[eE][-+\u2212]?\d+|[dD][-+]\d+)?")


def _spelling(mark: str, other: str) -> dict[int, str | None]:
    signs = {"\u2212": "-", "\u2013": "-", "d": "e", "D": "e"}
    return str.maketrans({**dict.fromkeys(other + _SPACES), mark: ".", **signs})


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_SPELLING = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

TWO_WAYS = re.compile(r"[-+\u2212\u2013]?[1-9]\d{0,2}[.,]\d{3}")
SHEET_ERROR = r"#(?:N/A|NV\b|[A-Z/0]+[!?])"
MISSING = ["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "null", "NULL", "None", "-"]
MISSING += ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"]
_NO_READING = re.compile(
    rf"{SHEET_ERROR}|[-\u2013\u2014?*#.]+|[-+]?(?i:nan|inf|infinity|n\.[ad]\.?|n/[ad]|nd|null|none"
    r"|missing|err|error|over|overflow|overload|ovl|ovf)"
)
_MISTYPED = re.compile(r"[-+\u2212<>~\u2248=('\"$ ]*[.,]?\d.*|[OolI]\d*[.,]\d+|.*\s-?\d+[.,]\d+")


def is_number(cell: str) -> bool:
    """Whether the cell is a number with one decimal mark or the other."""
    return bool(_GRAMMAR["."].fullmatch(cell) or _GRAMMAR[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell in MISSING or bool(_NO_READING.fullmatch(cell))


def is_reading(cell: str) -> bool:
    """Whether the cell is a number, a mistyped one or a gap, rather than a word."""
    return is_missing(cell) or bool(_MISTYPED.fullmatch(cell))


def to_float(cell: str, mark: str) -> float:
    """The cell's value with this decimal mark, or NaN."""
    if _GRAMMAR[mark].fullmatch(cell):
        return float(cell.translate(_SPELLING[mark]))
    return float(cell) if _INFINITY.fullmatch(cell) else math.nan


def proven_marks(cells: Sequence[str]) -> list[str]:
    """The decimal marks that some cell needs in order to be a number, the commonest first."""
    point, comma = _GRAMMAR["."].fullmatch, _GRAMMAR[","].fullmatch
    marked = [cell for cell in cells if "." in cell or "," in cell]
    counts = {
        ".": sum(1 for cell in marked if not comma(cell) and point(cell)),
        ",": sum(1 for cell in marked if not point(cell) and comma(cell)),
    }
    return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])


def first_doubt(
    cells: Sequence[str], own: Sequence[str], others: set[str], delimiter: str
) -> int | None:
    """The first cell such as 1,234 that its column leaves open.

    `own` and `others` are the marks that this column and the whole table prove. 1.234 is in
    doubt only where something suggests that points group thousands: decimal commas elsewhere,
    or semicolons and a column that runs 998, 1.002.
    """
    if len(own) == 1:
        return None
    points_may_group = "," in others or (
        delimiter == ";" and not others and any(len(c) == 3 and c.isdigit() for c in cells)
    )
    for row, cell in enumerate(cells):
        if (points_may_group or "," in cell) and TWO_WAYS.fullmatch(cell):
            return row
    return None
