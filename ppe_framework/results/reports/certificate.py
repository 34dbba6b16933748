"""The quantities that a report states as its results, in the GUM's terms, with their budgets."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ppe_framework.base.errors import Error, InputError
from ppe_framework.base.types import Array
from ppe_framework.results.display.text import rounded
from ppe_framework.results.propagation.budget import LOPSIDED
from ppe_framework.results.propagation.derived import derive
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.propagation.predictions import Predictions
from ppe_framework.results.record import Record

MOST_VALUES, MOST_BUDGETS = 2000, 100  # more make a page that is slow to write and to open
MATRIX_SIZE, STRONGEST_PAIRS = 12, 20  # a larger matrix is wider than the page, so pairs replace it
AGREEMENT = 0.03  # of k: how far Student's factor may be from it, beside degrees of freedom


class Line(NamedTuple):
    """A row of the results, as text. `factor` and `expanded` are blank for a lopsided interval."""

    name: str
    value: str
    unit: str
    std: str
    dof: str
    factor: str
    expanded: str
    level: str
    interval: str


class BudgetRow(NamedTuple):
    source: str
    contribution: str
    dof: str
    share: float


class BudgetTable(NamedTuple):
    line: Line
    terms: list[BudgetRow]


class Correlations(NamedTuple):
    rows: Sequence[Sequence[str]]
    note: str = ""


def named_quantities(include: Any) -> Any:
    """What a report's `include` asks for, as `derive` takes several quantities."""
    if isinstance(include, str | Prediction) or callable(include):
        include = {include if isinstance(include, str) else "result": include}
    if include is not None and not isinstance(include, Mapping | list | tuple):
        raise InputError('include must be a dict, such as {"ratio": "a/b"}.')
    if isinstance(include, Mapping):  # several that were derived together stand each by itself
        include = {
            f"{name}: {key}" if key else name: one
            for name, given in include.items()
            for key, one in (given if isinstance(given, Predictions) else {"": given}).items()
        }
    return include


def included_quantities(result: Record, include: Any, units: Any) -> Predictions:
    named = named_quantities(include)
    found = derive(result, named, 0.95, units) if named else Predictions({})
    if (count := sum(one.numbers.shape[1] for one in found.values())) > MOST_VALUES:
        raise InputError(f"include has {count:,} values, and a report takes {MOST_VALUES:,}.")
    return found


def certificate(included: Predictions) -> dict[str, Any]:
    """The content of the page's sections on `included`."""
    lines: list[Line] = []
    budgets: list[BudgetTable] = []
    notes, correlations = list(included.notes), Correlations([])
    for name, one in included.items():
        try:
            frame, dofs = one.budget(), np.repeat(one.dof, 1 + np.iscomplexobj(one.mean))
        except Error as error:
            frame, dofs = None, np.full(one.numbers.shape[1], np.nan)
            notes.append(f"{name} has no budget. {error}")
        lines += (own := _lines(name, one, dofs))
        if frame is not None:
            rows = frame[list(BudgetRow._fields)].itertuples(index=False)
            for line in own[: max(MOST_BUDGETS - len(budgets), 0)]:
                terms = [_term(*row) for row in islice(rows, len(frame) // len(own))]
                budgets += [BudgetTable(line, terms)] * math.isfinite(terms[0].share)
    if len(budgets) == MOST_BUDGETS < len(lines):
        notes.append(f"Only the first {MOST_BUDGETS} budgets are shown.")
    if len(lines) > 1:
        try:
            correlations = correlation_table(included.names, included.corr)
        except Error as error:
            notes.append(f"Their correlations are unknown. {error}")
    return {
        "results": lines,
        "definitions": [(k, v.definition) for k, v in included.items() if v.definition != k],
        "is_drawn": not all(np.all(one.first_order) for one in included.values()),
        "budgets": budgets,
        "notes": notes,
        "of_results": correlations,
    }


def correlation_table(names: Sequence[str], corr: Array) -> Correlations:
    def text(value: float) -> str:
        return "" if np.isnan(value) else f"{value:z.3f}"

    if len(names) <= MATRIX_SIZE:
        rows = [(name, *map(text, row)) for name, row in zip(names, corr, strict=True)]
        return Correlations([("", *names), *rows] if len(names) > 1 else [])
    first, second = np.triu_indices(len(names), 1)
    order = np.argsort(-np.abs(corr[first, second]))[:STRONGEST_PAIRS]
    pairs = zip(first[order], second[order], strict=True)
    rows = [("", "", "correlation"), *((names[i], names[j], text(corr[i, j])) for i, j in pairs)]
    return Correlations(rows, f"The {STRONGEST_PAIRS} strongest of {len(first):,} pairs.")


def _lines(name: str, one: Prediction, dofs: Array) -> list[Line]:
    lines, level = [], f"{100 * one.level:g}%"
    for row, numbers, dof in zip(one.rows(name), one.numbers.T.tolist(), dofs, strict=True):
        (label, value, shown, interval, unit, note), (mean, std, low, _, high) = row, numbers
        half, factor, expanded = (high - low) / 2, "", ""
        if 0 < std < math.inf and abs(mean - low - half) <= LOPSIDED * half:
            factor, expanded = f"{half / std:.2f}", rounded(half, half, scientific="e" in value)
        if factor and abs(stdtrit(dof, (1 + one.level) / 2) * std - half) > AGREEMENT * half:
            dof = math.nan
        label += " (median)" * bool(note)
        lines.append(Line(label, value, unit, shown, _dof(dof), factor, expanded, level, interval))
    return lines


def _term(source: str, contribution: float, dof: float, share: float) -> BudgetRow:
    return BudgetRow(
        source, rounded(contribution, contribution) if share > 1e-12 else "0", _dof(dof), share
    )


def _dof(dof: float) -> str:
    return "" if np.isnan(dof) else "∞" if dof > 1e5 else f"{dof:.1f}".removesuffix(".0")
