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


def table_of(x: Any, columns: Sequence[str]) -> Array:
    """`(..., 1 + c)`: each row's time, and its value in each of `columns`."""
    names = column_names(x)
    for name in columns:
        if name not in names:
            hint = suggestion(name, list(map(str, names))) if names else "Pass x as a dict."
            raise InputError(f"The ODE reads the column {name!r}, which x does not have. {hint}")
    parts = [numeric(x[name], f"The column {name!r}") for name in columns]
    if names:
        others = [name for name in names if name not in columns]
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


class Experiments(NamedTuple):
    """The rows of k tables, gathered by their table and their values in its c columns.

    For each experiment there is its table in `owners`, `(e,)`, its `settings`, `(c, e)`, and its
    `times`, `(e, length)`, padded with NaN. `places` leads from those back to the `(k, m)` rows.
    """

    owners: Array
    settings: Array
    times: Array
    places: tuple[Array, Array]

    @classmethod
    def of(cls, tables: Array) -> "Experiments":
        count, length, width = tables.shape
        rows, owners = tables.reshape(-1, width), np.repeat(np.arange(count), length)
        order = np.lexsort([*rows[:, 1:].T, owners])
        keys = np.column_stack([owners, rows[:, 1:]])[order]
        is_first = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
        firsts, (experiment, rank) = np.flatnonzero(is_first), np.empty((2, len(rows)), dtype=int)
        experiment[order] = is_first.cumsum() - 1
        rank[order] = np.arange(len(rows)) - firsts[experiment[order]]
        times = np.full((len(firsts), rank.max() + 1), np.nan)
        times[experiment, rank] = rows[:, 0]
        places = experiment.reshape(count, length), rank.reshape(count, length)
        return cls(owners[order[firsts]], keys[firsts, 1:].T, times, places)
