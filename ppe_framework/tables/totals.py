"""Rows that sum up the others, and so are not data."""

from typing import Any

import numpy as np

from ppe_framework.tables.body import Column
from ppe_framework.tables.names import SUMMARY, TOTAL


def rows_of_totals(columns: list[Column]) -> list[int]:
    """Closing rows called Total, Mean and so on, and others that the arithmetic gives away."""
    end = count = len(columns[0].parsed)
    numbers = [column.values for column in columns if not column.is_text]
    labels: Any = next((column.parsed for column in columns if column.parsed.dtype == object), [])
    is_labelled = any(TOTAL.search(str(label)) for label in {*labels[:500], *labels[-500:]})
    marked = [r for r in range(count) if TOTAL.search(str(labels[r]))] if is_labelled else []
    if marked and labels is columns[0].parsed:
        while end > 1 and SUMMARY.fullmatch(str(labels[end - 1])):
            end -= 1
        end = end if marked[-1] >= end and not {*labels[:end]} & {*labels[end:]} else count
    found, marked = list(range(end, count)), [row for row in marked if row < end]
    for above, row in zip([-1, *marked], marked, strict=False):
        whole = [np.delete(np.arange(end), marked)] if row in (marked[0], marked[-1]) else []
        if any(_sums_up(numbers, row, rows, 0.01, 2) for rows in [slice(above + 1, row), *whole]):
            found.append(row)
    unlabelled = (r for r in range(max(end - 3, 0), end) if _sums_up(numbers, r, slice(r), 1e-4, 3))
    return sorted(found) or list(range(next(unlabelled, end), end))


@np.errstate(all="ignore")
def _sums_up(numbers: list[Any], row: int, rows: Any, slack: float, least: int) -> bool:
    """Whether `row` has the sums of `least` or more `rows`, or within `slack` their means."""
    sums, means, varied = [], [], 0
    for value, others in ((column[row], column[rows]) for column in numbers):
        if abs(value) > 0 and np.count_nonzero(near := others[-500:]) >= least:
            total, low, high = others.sum(), np.fmin.reduce(near), np.fmax.reduce(near)
            if np.isnan(total):
                total = (others := others[~np.isnan(others)]).sum()
            # In a series that doubles, each value is nearly the sum of those before.
            rounding = 1e-9 if abs(total) < 2.1 * max(high, -low) else 0.002
            sums.append(abs(value / total - 1) <= rounding and value not in others)
            means.append(np.isclose(value, total / len(others), 1e-12, slack * (high - low)))
            varied += high > low
    are_sums = sum(sums) >= max(min(2, len(sums)), len(sums) / 2, 1)
    return are_sums or (all(means) and varied >= least - 1)
