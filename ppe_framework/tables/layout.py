"""The delimiter and the columns of numbers, judged from the last rows, far from titles."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ppe_framework.tables.cells import is_number
from ppe_framework.tables.records import Text, filled

_RUN_OF_NUMBERS = re.compile(r"[-+.,\deE]*\d(?:[,;]|[,;]?\s+[-+.,\deE\s]+)")


@dataclass(frozen=True)
class Layout:
    text: Text
    delimiter: str
    width: int  # of a typical row, without empty cells at its end
    numeric: tuple[int, ...]  # the columns that mostly hold numbers
    support: int  # the number of rows that the delimiter splits, and that have a number
    clean: bool  # no cell looks like several numbers

    def readings(self, cells: list[str]) -> list[str]:
        return [cells[index] if index < len(cells) else "" for index in self.numeric]


def layouts(data: bytes, delimiter: str | None) -> list[Layout]:
    """The plausible layouts, the likeliest first."""
    codes, step = np.frombuffer(data, np.uint8)[:-1], 1 << 18  # steps that stay in the cache
    ends = (np.flatnonzero(codes[i : i + step] == 10) + i + 1 for i in range(0, len(codes), step))
    starts = np.concatenate([[0, 0], *ends, [len(data)]])
    signs = delimiter or ["\t", *(sign for sign in ";|, " if sign.encode() in data[-100_000:])]
    texts = [Text(data, starts, sign, 1, len(starts) - 1) for sign in signs]
    found = [layout for text in texts if (layout := layout_of(text))]
    most = max((layout.support for layout in found), default=0)
    found = [layout for layout in found if layout.support >= most / 2]
    return sorted(found, key=lambda layout: (not layout.clean, layout.width == 1))


def layout_of(text: Text) -> Layout | None:
    rows = [record.cells for record in text.last_rows(50)]
    if not rows:
        return None
    # In a short file the sample reaches the titles, so later rows count for more.
    weighted = [(rank**2, cells) for rank, cells in enumerate(rows, start=4)]
    widths: Counter[int] = Counter()
    for weight, cells in weighted:
        widths[filled(cells)] += weight
    width = max(size for size in widths if widths[size] >= max(widths.values()) / 1.5)
    numbers: Counter[int] = Counter()
    for weight, cells in (pair for pair in weighted if filled(pair[1]) == width):
        numbers.update({index: weight for index, cell in enumerate(cells) if is_number(cell)})
    runs = sum(weight for weight, cells in weighted if any(map(_RUN_OF_NUMBERS.fullmatch, cells)))
    most = max(numbers.values())
    numeric = tuple(sorted(index for index in numbers if numbers[index] > most / 3))
    support = sum(len(cells) > 1 for cells in rows)
    return Layout(text, text.delimiter, width, numeric, support, clean=runs < widths.total() / 2)
