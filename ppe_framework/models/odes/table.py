"""An ODE's x: the times, and any columns that set each row's experiment, such as its dose."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric
from ppe_framework.models.odes.doses import label_of

TIME_COLUMNS = ("t", "x", "time")
OBSERVABLE = "observable"  # the column that says what each row measures, if `observe` is a dict


def column_names(x: Any) -> list[Any]:
    """None at all for a plain array."""
    return list(x.keys()) if hasattr(x, "keys") and getattr(x, "ndim", 2) != 1 else []


def table_of(
    x: Any,
    columns: Sequence[str],
    experiment: Sequence[str],
    dosed: Mapping[str, Mapping[Any, int]],
    observables: Sequence[str],
) -> Array:
    """`(..., width)`: each row's time; its value in each of `columns`; a number for its label in
    each column of `experiment`; its label's place in each of the doses' columns, `dosed`, or -1;
    and the place of its observable, if there are `observables`.
    """
    names, labels = column_names(x), [*experiment, *dosed, *[OBSERVABLE][: len(observables)]]
    for name in (*columns, *labels):
        if name not in names:
            hint = suggestion(name, list(map(str, names))) if names else "Pass x as a dict."
            reader = "doses have" if name in dosed else "ODE reads"
            raise InputError(f"The {reader} the column {name!r}, which x does not have. {hint}")

    def coded(name: str, codes_of: Callable[[list[str]], Any]) -> Array:
        found, places = np.unique(np.asarray(x[name]).astype(str), return_inverse=True)
        return np.array(codes_of(found.tolist()))[places].reshape(np.shape(x[name]))

    parts = [numeric(x[name], f"The column {name!r}") for name in columns]
    parts += [coded(name, lambda found: range(len(found))) for name in experiment]
    parts += [coded(name, partial(_dosed, name, known)) for name, known in dosed.items()]
    parts += [coded(OBSERVABLE, partial(_observed, observables))] if observables else []
    if names:
        others = [name for name in names if name not in (*columns, *labels)]
        chosen = [name for name in others if str(name).lower() in TIME_COLUMNS] or others
        if len(chosen) != 1 and "t" not in chosen:
            raise InputError(
                f"An ODE is a model of time, but x has the columns {listed([*map(str, names)])}. "
                "Name that of the times t."
            )
        x = x["t" if "t" in chosen else chosen[0]]
    table = np.stack(np.broadcast_arrays(numeric(x, "The times"), *parts), axis=-1)
    if table.dtype.kind == "c":
        raise InputError("The times are complex, but must be real.")
    if not table.size:
        raise InputError("There are no times to solve the ODE at.")
    return table


def _dosed(column: str, known: Mapping[Any, int], found: list[str]) -> list[int]:
    """A subject may have no doses, as on a placebo, but not through another spelling."""
    labels, spellings = [*map(label_of, found)], {str(one).casefold() for one in known}
    are_alike = bool({*map(type, labels)} & {*map(type, known)})
    for text, label in zip(found, labels, strict=True):
        if label not in known and (not are_alike or str(label).casefold() in spellings):
            raise InputError(
                f"The column {column!r} has {text!r} in x, but labels such as "
                f"{next(iter(known))!r} in the doses. Spell them alike."
            )
    return [known.get(label, -1) for label in labels]


def _observed(observables: Sequence[str], found: list[str]) -> list[int]:
    places = {label_of(name): i for i, name in enumerate(observables)}
    for name in found:
        if label_of(name) not in places:
            raise InputError(
                f"The column {OBSERVABLE!r} has {name!r}, which is not in observe. "
                f"{suggestion(name, observables)}"
            )
    return [places[label_of(name)] for name in found]


def require_constant(table: Array, columns: Sequence[str], series: Array) -> None:
    """Refuse a table, `(m, 1 + c)`, in which a column seems to change within one of the `series`.

    That is so if one run of like rows takes over where the one before it ends in time.
    """
    order = np.argsort(series, kind="stable")
    rows = np.column_stack([table, series])[order[np.isfinite(table[order]).all(axis=1)]]
    if not len(rows):
        return
    times, keys = rows[:, 0], rows[:, 1:]
    firsts = np.flatnonzero(np.append(True, np.diff(keys, axis=0).any(axis=1)))
    starts, ends = np.minimum.reduceat(times, firsts), np.maximum.reduceat(times, firsts)
    # A value may come back, or recur in another series. In shuffled rows that is mere chance.
    is_ordered = (np.diff(times) < 0).sum() <= len(times) / 4
    is_long = (ends > starts) & is_ordered
    follows = is_long[:-1] & is_long[1:] & (ends[:-1] < starts[1:])
    # In any order, all the rows of one value may come before all those of the next.
    kinds = np.unique(keys[firsts], axis=0, return_inverse=True)[1].ravel()
    low, high = np.full((2, len(firsts)), [[np.inf], [-np.inf]])
    np.minimum.at(low, kinds, starts)
    np.maximum.at(high, kinds, ends)
    for a, b in ((kinds[:-1], kinds[1:]), (kinds[1:], kinds[:-1])):
        is_apart = (high[a] < low[b]) & ((low[a] < high[a]) | (low[b] < high[b]))
        follows |= is_apart | ((low[a] < high[a]) & (high[a] == low[b]) & (low[b] < high[b]))
    follows &= np.diff(keys[firsts, -1]) == 0
    if follows.any():
        row = firsts[1 + follows.argmax()]
        column = int((keys[row] != keys[row - 1]).argmax())
        raise InputError(
            f"The column {columns[column]!r} goes from {keys[row - 1, column]:g} to "
            f"{keys[row, column]:g} at t = {times[row]:g}, so it is not clear whether those rows "
            "are one experiment or two. If it changes during an experiment, give the ODE "
            'experiment="id", with the column that tells experiments apart, or experiment=[] if '
            f"there is only one. If each value starts afresh, give experiment={list(columns)!r}."
        )


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """The places of the distinct ones among `(k, n)` numbers, and each row's among those."""
    bits = np.ascontiguousarray(rows, float).view(np.uint64)
    # A hash is many times as quick as sorting the rows themselves.
    weights = np.arange(1, 2 * bits.shape[1], 2, dtype=np.uint64) ** 11
    _, firsts, kinds = np.unique((bits ^ bits >> 29) @ weights, True, True)
    if not np.array_equal(bits[firsts].take(kinds, axis=0), bits):
        _, firsts, kinds = np.unique(bits, True, True, axis=0)
    return firsts, kinds.ravel()


def ranks(owners: Array) -> Array:
    """Each one's place among those of its owner, where the `owners` are in order."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


def padded(values: Array, owners: Array, count: int, filler: float) -> Array:
    """The `values` of each of `count` owners as a row. The `owners` are in order."""
    places = ranks(owners)
    rows = np.full((count, places.max(initial=-1) + 1, *values.shape[1:]), filler, values.dtype)
    rows[owners, places] = values
    return rows


class Experiments:
    """The e experiments of some `tables`, `(u, m, width)`, each of which is solved once.

    The columns at the places `labels` tell them apart, and the equations read those at `read`.
    A row with NaN is left out.

    Attributes:
        counts: `(u,)`, how many each table has. They are numbered table by table.
        times: `(e, n)`, distinct and rising, padded with NaN. The last is always NaN.
        rows: `(e, n, width)`, a row at each of those times, whose values hold until the next.
        changes: `(e, z)`, the places among the times at which a value changes, padded with -1.
        change_times: `(e, z)`, those times themselves, padded with infinity.
        within, places: `(u, m)`, each row's experiment among its table's, and its time's place.
    """

    def __init__(self, tables: Array, labels: Sequence[int], read: Sequence[int]) -> None:
        count, length, width = tables.shape
        rows, owners = tables.reshape(-1, width), np.repeat(np.arange(count), length)
        order = np.lexsort([rows[:, 0], *rows[:, labels].T, owners])
        order = order[~np.isnan(rows[order]).any(axis=1)]
        rows, owners = rows[order], owners[order]
        keys = np.column_stack([owners, rows[:, labels]])
        is_first = np.diff(keys, axis=0, prepend=np.nan).any(axis=1)
        is_new = is_first | (rows[:, 0] != np.roll(rows[:, 0], 1))
        experiments, is_last = is_first.cumsum() - 1, np.roll(is_new, -1)
        self.counts = np.bincount(owners[is_first], minlength=count)
        own = padded(rows[is_last], experiments[is_last], self.counts.sum(), np.nan)
        self.rows = np.concatenate([own, np.full((len(own), 1, width), np.nan)], axis=1)
        self.times = np.ascontiguousarray(self.rows[..., 0])
        differs = np.abs(np.diff(self.rows[..., read], axis=1)) > 0
        changed, places = np.nonzero(differs.any(axis=2))
        self.changes = padded(places + 1, changed, len(own), -1)
        self.change_times = padded(self.times[changed, places + 1], changed, len(own), np.inf)
        self.within, self.places = np.full((2, count, length), [[[0]], [[own.shape[1]]]])
        self.within.flat[order] = ranks(owners[is_first])[experiments]
        self.places.flat[order] = ranks(experiments[is_new])[is_new.cumsum() - 1]
