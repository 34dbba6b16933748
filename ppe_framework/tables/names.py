"""Names of columns, their units, and the labels of rows that sum up others."""

import re
import unicodedata
from collections import Counter

_SYMBOL = (
    r"(?:[fpnu\u03bcmcdhkMGT]?(?:m|g|s|A|K|mol|Hz|N|Pa|J|W|C|V|F|\u03a9|[Oo]hms?|S|T|H|Bq|Gy|Sv"
    r"|[lL]|M|eV|bar|rad|sec|Torr|Wh|Ah|Oe|Da|cal)|\u00b0[CFK]?|%|\u00c5|h|d|1|a\.u\.|arb\.?"
    r"|(?i:min|hrs?|deg ?[CF]?|dBm?|pp[mb]|rpm|psi|atm|cps|au|od|px|ft|in|lbf?|mmHg|kelvin|celsius"
    r"|(?:second|minute|hour|day|year|degree|count|volt|amp|meter|metre|gram|newton|unit)s?))"
    r"(?:\^?[-\u2212]?\d)?"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|{_SYMBOL}(?:[/*\u00b7. ]{_SYMBOL}){{0,5}}")
_NAME_AND_UNIT = re.compile(r"(.*?\S)(\s*(?:\(([^()]+)\)|\[([^\[\]]+)\]))")
_SUM = (
    r"(?:grand |sub-?)?total(?:s|e|t|en)?|totaal|sum(?:s|a|me|ma)?|somme|gesamt|mean|average|avg"
    r"|mittelwert|moyenne|promedio|итого|合計|合计|平均"
)
_SPREAD = r"median|s\.?d|sem?|st(?:an)?d(?:ard)?\.? ?(?:dev\w*|err\w*)?|min\w*|max\w*|count|n"
TOTAL = re.compile(rf"\b(?:{_SUM})\b", re.IGNORECASE)
SUMMARY = re.compile(rf"\W*(?:{_SUM}|{_SPREAD})\W*(?:\(.*\))?", re.IGNORECASE)


def key(name: str) -> str:
    """The name without regard to case, spacing or the way its accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_unit(cell: str) -> bool:
    return cell != "1" and bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", cell)))


def is_dash(cell: str) -> bool:
    """What a row of units has under a name that has none."""
    return bool(re.fullmatch("[-\u2013\u2014\u2212]+", cell))


def _split_unit(label: str) -> tuple[str, str | None]:
    """Lag time (s) has a unit; sin(x) and p[0] do not."""
    if match := _NAME_AND_UNIT.fullmatch(label):
        unit = (match[3] or match[4]).strip()
        if match[2][0].isspace() or is_unit(unit):
            return match[1], unit
    return label, None


def names_and_units(labels: list[str], unit_row: list[str]) -> tuple[list[str], list[str | None]]:
    """Each column's name and unit. Names repeat only where the file's labels do."""
    labels = [" ".join(unicodedata.normalize("NFC", label).split()) for label in labels]
    parts = [_split_unit(label) for label in labels]
    uses = Counter(name for name, _ in parts)
    names, units = [], []
    for index, (label, (name, unit), below) in enumerate(zip(labels, parts, unit_row, strict=True)):
        below = below[1:-1].strip() if below and below[0] + below[-1] in ("()", "[]") else below
        below = "" if is_dash(below) else below
        names.append((label if below or uses[name] > 1 else name) or f"column{index + 1}")
        units.append(below or unit)
    return names, units


def distinct(names: list[str]) -> list[str]:
    """The names, with the column's number after each that is repeated."""
    uses = Counter(names)
    numbered = [f"{name}_{n}" if uses[name] > 1 else name for n, name in enumerate(names, start=1)]
    return names if numbered == names else distinct(numbered)
