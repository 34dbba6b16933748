"""What a cell holds, and how a column settles its decimal mark."""

import math
import re
from collections.abc import Iterable, Sequence

PADDING = " \t\r\n\x1a\ufeff\u200b\u00a0\u3000"
_FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789.,+-eE"}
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
_ESCAPED = re.compile(r"'+\s*[-=+@]")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

DURATION = re.compile(r"([-\u2212]?)(\d{1,9}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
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
    cell = cell if cell.isascii() else cell.translate(_FULL_WIDTH)
    return bool(_GRAMMAR["."].fullmatch(cell) or _GRAMMAR[","].fullmatch(cell))


def as_text(cell: str) -> str:
    """Without padding, or the apostrophe that keeps a spreadsheet from seeing a formula."""
    cell = cell.strip(PADDING)
    return cell[1:].lstrip() if _ESCAPED.match(cell) else cell


def is_missing(cell: str) -> bool:
    return cell in MISSING or bool(_NO_READING.fullmatch(cell))


def is_reading(cell: str) -> bool:
    """Whether the cell is a number, a mistyped one or a gap, rather than a word."""
    return is_missing(cell) or bool(_MISTYPED.fullmatch(cell))


def are_words(cells: Sequence[str]) -> bool:
    """Whether at most half of the cells that are not gaps are numbers."""
    return sum(not is_missing(cell) for cell in cells) >= max(2 * sum(map(is_number, cells)), 1)


def to_float(cell: str, mark: str) -> float:
    """The cell's value with this decimal mark, or NaN. A duration is in seconds."""
    cell = cell if cell.isascii() else cell.translate(_FULL_WIDTH)
    if _GRAMMAR[mark].fullmatch(cell):
        return float(cell.translate(_SPELLING[mark]))
    if match := DURATION.fullmatch(cell):
        seconds = 3600 * int(match[2]) + 60 * int(match[3]) + float(match[4].replace(",", "."))
        return -seconds if match[1] else seconds
    return float(cell) if _INFINITY.fullmatch(cell) else math.nan


def proven_marks(cells: Iterable[str]) -> list[str]:
    """The decimal marks that some cell needs in order to be a number, the commonest first."""
    point, comma = _GRAMMAR["."].fullmatch, _GRAMMAR[","].fullmatch
    marked = [cell for cell in cells if "." in cell or "," in cell]
    counts = {
        ".": sum(1 for cell in marked if not comma(cell) and point(cell)),
        ",": sum(1 for cell in marked if not point(cell) and comma(cell)),
    }
    return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])
