"""An ODE's x: the times, and any columns that set each row's experiment, such as its dose."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric

TIME_COLUMNS = ("t", "x", "time")


def column_names(x: Any) -> list[Any]:
    """None at all for a plain array."""
    return list(x.keys()) if hasattr(x, "keys") and getattr(x, "ndim", 2) != 1 else []


def table_of(x: Any, columns: Sequence[str], experiment: Sequence[str] | None = None) -> Array:
    """`(..., 1 + c + e)`: each row's time, its value in each of `columns`, and a number for its
    label in each column of `experiment`.
    """
    names, labels = column_names(x), experiment or ()
    for name in (*columns, *labels):
        if name not in names:
            hint = suggestion(name, list(map(str, names))) if names else "Pass x as a dict."
            raise InputError(f"The ODE reads the column {name!r}, which x does not have. {hint}")
    parts = [numeric(x[name], f"The column {name!r}") for name in columns]
    for name in labels:
        codes = np.unique(np.asarray(x[name]).astype(str), return_inverse=True)[1]
        parts.append(codes.reshape(np.shape(x[name])))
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


class Experiments(NamedTuple):
    """The rows of k tables, gathered by their table and by the columns that tell them apart.

    For each experiment there is its table in `owners`, `(e,)`, and its `rows` in order of time,
    `(e, length, width)`, padded with NaN. `places` leads from those back to the `(k, m)` rows.
    """

    owners: Array
    rows: Array
    places: tuple[Array, Array]

    @classmethod
    def of(cls, tables: Array, first_label: int) -> "Experiments":
        """The columns from `first_label` onwards tell experiments apart."""
        count, length, width = tables.shape
        rows, owners = tables.reshape(-1, width), np.repeat(np.arange(count), length)
        order = np.lexsort([rows[:, 0], *rows[:, first_label:].T, owners])
        keys = np.column_stack([owners, rows[:, first_label:]])[order]
        is_first = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
        firsts, (experiment, rank) = np.flatnonzero(is_first), np.empty((2, len(rows)), dtype=int)
        experiment[order] = is_first.cumsum() - 1
        rank[order] = np.arange(len(rows)) - firsts[experiment[order]]
        gathered = np.full((len(firsts), rank.max() + 1, width), np.nan)
        gathered[experiment, rank] = rows
        places = experiment.reshape(count, length), rank.reshape(count, length)
        return cls(owners[order[firsts]], gathered, places)


class Schedule:
    """What a stack's equations read: its `parameters`, `(p, k, s)`, and then the c columns.

    `rows`, `(k or 1, length, 1 + c)`, are in order of time if there are columns. A value holds
    until the next row, and the first from the start. `changes` are the times at which any changes.
    """

    def __init__(self, parameters: Array, rows: Array) -> None:
        self._parameters, self._times, self._settings = parameters, rows[..., 0], rows[..., 1:]
        self.changes = np.empty(0)
        if not self._settings.size:
            return
        is_known = np.isfinite(rows).all(axis=2)  # not so for padding, or a row that is left out
        places = np.where(is_known, np.arange(rows.shape[1]), is_known.argmax(axis=1)[:, None])
        latest = np.maximum.accumulate(places, axis=1)
        self._settings = np.take_along_axis(self._settings, latest[..., None], axis=1)
        has_changed = (np.abs(np.diff(self._settings, axis=1)) > 0).any(axis=2)
        self.changes = np.unique(self._times[:, 1:][has_changed])

    def at(self, time: float) -> Array:
        """`(p + c, k s)`, from `time` onwards."""
        settings = self._settings[:, :1]
        if len(self.changes):
            latest = np.maximum((self._times <= time + 1e-14 * abs(time)).sum(axis=1) - 1, 0)
            settings = self._settings[np.arange(len(latest)), latest, None]
        joined = self._joined(settings)
        return joined.reshape(len(joined), joined.shape[1] * joined.shape[2])

    def at_rows(self) -> Array:
        """`(p + c, k, s, length or 1)`."""
        return self._joined(self._settings if len(self.changes) else self._settings[:, :1])

    def _joined(self, settings: Array) -> Array:
        size, shape = len(self._parameters), (*self._parameters.shape[1:], settings.shape[1])
        joined = np.empty((size + settings.shape[2], *shape))
        joined[:size] = self._parameters[..., None]
        joined[size:] = settings.transpose(2, 0, 1)[:, :, None]
        return joined
