"""The numbers that are taken from one table or from several, and a record of which they are."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array


@dataclass(frozen=True)
class Usage:
    """What was taken from a table. `columns` gives the column of each name, the `inputs` first."""

    source: str
    columns: dict[str, str]
    inputs: int
    rows: int
    dropped: int
    notes: list[str]  # on what else was left out or converted

    def __str__(self) -> str:
        roles = ", ".join(f"{role} = {column!r}" for role, column in self.columns.items())
        dropped = f" ({self.dropped:,} left out for missing values)" if self.dropped else ""
        used = f"{self.source}: {self.rows:,} row{'s' * (self.rows != 1)}{dropped}; {roles}"
        return "; ".join([used, *self.notes])


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`values` has a column for each role: the `inputs`, the `outputs` and the noise's options."""

    model: Any
    usage: Usage
    values: dict[str, Array]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    titles: dict[str, str]
    units: dict[str, str]
    lines: NDArray[np.int64]  # of each row, in its file
    labels: NDArray[Any] | None = None  # of each row's data set
    faults: dict[str, str] = field(default_factory=dict)  # why a data set can't be fitted
    order: tuple[str, ...] = ()  # of the data sets, those with faults included

    def require_whole(self) -> None:
        for fault in self.faults.values():
            raise InputError(fault)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's line where a message has an index, as in "sigma[3] is 0"."""
        try:
            yield
        except InputError as error:
            raise InputError(self._with_line(str(error))) from error

    def _with_line(self, message: str) -> str:
        if match := re.match(r"(\w+)\[(\d+)\] is ([^,]+),", message):
            role, row, value = match[1], int(match[2]), match[3]
            for own in (role, f"x_{role}"):
                if own in self.values and f"{self.values[own][row]:g}" == value:
                    place = f"{self._place(row)}, column {self.usage.columns[own]!r}"
                    return f"{place}: {role} is {value},{message[match.end() :]}"
        return re.sub(r"\by\[(\d+)\]", lambda match: self._place(int(match[1])), message)

    def _place(self, row: int) -> str:
        within = "" if self.labels is None else f" (in {self.labels[row]!r})"
        return f"{self.usage.source}, line {self.lines[row]}{within}"


def joined(files: Mapping[str, Selection | str]) -> Selection:
    """One long table, in which each file, or each data set of each file, has its own label.

    Text in place of a selection is why that file can't be read.
    """
    parts = {file: part for file, part in files.items() if isinstance(part, Selection)}
    first, labels, faults, order = next(iter(parts.values())), [], {}, []
    for file, part in files.items():
        order += [f"{file}: {label}" for label in getattr(part, "order", ())] or [file]
        if isinstance(part, str):
            faults[file] = part
            continue
        own = np.full(len(part.lines), "", object) if part.labels is None else ": " + part.labels
        labels.append(file + own)
        faults |= {f"{file}: {label}": fault for label, fault in part.faults.items()}
    uses = [part.usage for part in parts.values()]
    usage = replace(
        first.usage,
        source=f"{len(parts):,} files" if len(parts) > 1 else first.usage.source,
        rows=sum(one.rows for one in uses),
        dropped=sum(one.dropped for one in uses),
        notes=[f"{one.source}: {note}" for one in uses for note in one.notes],
    )
    values = {key: np.concatenate([p.values[key] for p in parts.values()]) for key in first.values}
    lines = np.concatenate([part.lines for part in parts.values()])
    sets: dict[str, Any] = {"labels": np.concatenate(labels), "order": tuple(order)}
    return replace(first, usage=usage, values=values, lines=lines, faults=faults, **sets)
