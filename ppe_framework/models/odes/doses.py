"""Doses as people give them, in triples or a table, and as one expression for all of them."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.models.odes.expressions import Formulas, Namespace

REQUIRED, OPTIONAL = ("time", "state", "amount"), ("duration", "every", "count")
MOST_DOSES = 1_000_000  # repeats of one row, each of which takes memory and a stop


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A table's rows, without their empty cells."""
    lengths = {len(column) for column in columns.values() if isinstance(column, list)} or {1}
    if len(lengths) > 1:
        raise InputError(f"The columns of doses have differing lengths: {sorted(lengths)}.")
    full = [one if isinstance(one, list) else [one] * max(lengths) for one in columns.values()]
    names = [str(name).strip() for name in columns]
    names = [name.lower() if name.lower() in REQUIRED + OPTIONAL else name for name in names]
    rows = [zip(names, row, strict=True) for row in zip(*full, strict=True)]
    return [{name: cell for name, cell in row if not _is_empty(cell)} for row in rows]


def label_of(cell: Any) -> float | str:
    """One spelling of a label, so that 1, 1.0 and "1" name the same subject."""
    try:
        return float(cell)
    except (TypeError, ValueError):
        return str(cell).strip()


class Doses:
    """The `given` triples or rows, with each repeat as a dose of its own.

    It is also an expression. Doses whose formulas differ only in their numbers are of one kind, and
    it takes a dose's row of `numbers` in place of states. For each kind it gives the start, the
    size and the end. The size of a bolus is its amount, and that of an infusion is its rate.

    Attributes:
        kinds, states: `(doses,)`.
        infused: the states that may get an infusion.
        labels: for each column that picks rows of x, its distinct values.
        codes: `(doses, len(labels))`, each dose's place among those.
    """

    def __init__(
        self, given: Sequence[Any], scope: Namespace, index: Callable[[Any, str], int], t0: float
    ) -> None:
        rows = [_as_row(one, i) for i, one in enumerate(given) if one != {}]
        keys = dict.fromkeys(key for row in rows for key in row if key not in REQUIRED + OPTIONAL)
        self.labels: dict[str, dict[float | str, int]] = {key: {} for key in keys}
        self.parameters: dict[str, Any] = {}
        self._kinds: dict[Any, tuple[int, Formulas]] = {}
        counts, kinds, states, own_numbers, codes, infused = [], [], [], [], [], set()
        for i, row in enumerate(rows):
            if missing := [name for name in (*REQUIRED, *keys) if name not in row]:
                raise InputError(_lacks(i, missing[0], [*keys]))
            cells = {
                f"The {name} of doses[{i}]": row.get(name, 0)
                for name in ("time", "amount", "duration", "every")
            }
            formulas, own = scope.constants(cells).without_numbers()
            time, _, duration, every = map(label_of, cells.values())
            if isinstance(time, float) and time < t0:
                raise InputError(f"doses[{i}] comes before t0 = {t0:g}. Give an earlier t0.")
            if isinstance(duration, float) and duration < 0:
                raise InputError(f"The duration of doses[{i}] is {duration:g}, which is negative.")
            counts.append(_count(row, every, i))
            kinds.append(self._kinds.setdefault(formulas.shape, (len(self._kinds), formulas))[0])
            states.append(index(row["state"], f"doses[{i}]"))
            own_numbers.append(own)
            codes.append([v.setdefault(label_of(row[k]), len(v)) for k, v in self.labels.items()])
            infused |= {states[-1]} if duration else set()
            self.parameters |= formulas.parameters
        self.infused, self.size = sorted(infused), 3 * len(self._kinds)
        each = np.repeat(np.arange(len(rows)), np.array(counts, int))
        self.kinds, self.states = np.array(kinds, int)[each], np.array(states, int)[each]
        self.codes = np.array(codes, int).reshape(len(rows), len(keys))[each]
        table = np.zeros((len(rows), 1 + max(map(len, own_numbers), default=0)))
        for place, own in zip(table, own_numbers, strict=True):
            place[: len(own)] = own
        self.numbers = table[each]
        self.numbers[:, -1] = np.arange(len(each)) - np.searchsorted(each, each)  # which repeat

    def bind(self, values: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
        kinds = [formulas.bind(values) for _, formulas in self._kinds.values()]

        def run(t: Any, own: Any) -> list[Any]:
            outputs = []
            for time, amount, duration, every in (kind(t, own) for kind in kinds):
                start = time + every * own[-1]
                size = amount / np.where(start + duration > start, duration, 1.0)
                outputs += [start, size, start + duration]
            return outputs

        return run


def _is_empty(cell: Any) -> bool:
    return cell is None or str(cell).strip() in ("", "nan", "<NA>")


def _as_row(dose: Any, i: int) -> Mapping[str, Any]:
    if isinstance(dose, Mapping):
        return dose
    if not isinstance(dose, list) or len(dose) != 3:
        raise InputError(f"doses[{i}] is {dose!r}, but must be (time, state, amount).")
    return dict(zip(REQUIRED, dose, strict=True))


def _lacks(i: int, name: str, others: list[str]) -> str:
    if name not in REQUIRED:
        return (
            f"doses[{i}] has no {name!r}. That column says which rows of x get the dose, so it "
            f"needs a value in every row. The columns of a dose are {listed(REQUIRED + OPTIONAL)}."
        )
    hint = suggestion(name, others) if others else ""
    return f"doses[{i}] has no {name!r}. Each dose needs {listed(REQUIRED)}. {hint}".strip()


def _count(row: Mapping[str, Any], every: float | str, i: int) -> int:
    count = label_of(row.get("count", math.nan if every else 1))
    if not (isinstance(count, numbers.Real) and 0 <= count <= MOST_DOSES and count % 1 == 0):
        raise InputError(
            f"The count of doses[{i}] is {row.get('count', 'empty')}, but must be a whole number "
            f"up to {MOST_DOSES:,}: how many doses there are in all, with the first."
        )
    if count > 1 and isinstance(every, float) and every <= 0:
        raise InputError(f"doses[{i}] is repeated, so it needs a time above 0 in 'every'.")
    return int(count)
