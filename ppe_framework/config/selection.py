"""The numbers that are taken from one table or from several, and a record of which they are."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppe_framework.base.errors import Element, InputError, Message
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
    captions: dict[str, tuple[str, str]]  # the title and unit of each input and output
    lines: NDArray[np.int64]  # of each row, in its file
    labels: NDArray[Any] | None = None  # of each row's data set
    faults: dict[str, str] = field(default_factory=dict)  # why a data set can't be fitted
    order: tuple[str, ...] = ()  # of the data sets, those with faults included
    settings: dict[str, dict[str, str]] = field(default_factory=dict)  # the file's, by label, or ""

    @property
    def reading(self) -> str:
        """What must be the same in every file: the names that are data, and their units."""
        return ", ".join(f"{role} in {u or 'no unit'}" for role, (_, u) in self.captions.items())

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's line where a message has an index, as in "sigma[3] is 0"."""
        try:
            yield
        except InputError as error:
            raise InputError(Message(*map(self._in_file, error.parts))) from error

    def _in_file(self, part: object) -> object:
        if not (isinstance(part, Element) and part.index and part.index[0] < len(self.lines)):
            return part
        role, row = part.argument, part.index[0]
        within = "" if self.labels is None else f" (in {self.labels[row]!r})"
        line = f"{self.usage.source}, line {self.lines[row]}{within}"
        for own in (role, f"x_{role}"):  # the noises of y and of x have the same arguments
            if own in self.values and self.values[own][row] == part.value:
                return f"{line}, column {self.usage.columns[own]!r}: {role}"
        return line if role == "y" else part


def joined(files: Mapping[str, Selection | str]) -> Selection:
    """One long table, in which each file, or each data set of each file, has its own label.

    Text in place of a selection is why that file can't be read.
    """
    readings = {file: part.reading for file, part in files.items() if isinstance(part, Selection)}
    if not readings:
        cause = next(iter(files.values()))
        raise InputError(f"None of the {len(files):,} files can be fitted. {cause}")
    [(usual, _)] = Counter(readings.values()).most_common(1)
    parts, labels, faults, order = [], [], {}, []
    settings: dict[str, dict[str, str]] = {}
    for file, part in files.items():
        if readings.get(file, usual) != usual:
            part = f"{file}: it has {readings[file]}, but most files have {usual}."
        if isinstance(part, str):
            order.append(file)
            faults[file] = part
            continue
        parts.append(part)
        own = np.full(len(part.lines), "", object) if part.labels is None else ": " + part.labels
        labels.append(file + own)
        order += (names := [f"{file}: {label}" for label in part.order] or [file])
        settings |= dict.fromkeys(names, part.settings.get("", {}))
        faults |= {f"{file}: {label}": fault for label, fault in part.faults.items()}
    first, uses = parts[0], [part.usage for part in parts]
    usage = replace(
        first.usage,
        source=f"{len(parts):,} files" if len(parts) > 1 else first.usage.source,
        rows=sum(one.rows for one in uses),
        dropped=sum(one.dropped for one in uses),
        notes=[f"{one.source}: {note}" for one in uses for note in one.notes],
    )
    values = {key: np.concatenate([p.values[key] for p in parts]) for key in first.values}
    lines = np.concatenate([part.lines for part in parts])
    sets: dict[str, Any] = {
        "labels": np.concatenate(labels),
        "order": tuple(order),
        "settings": settings,
    }
    return replace(first, usage=usage, values=values, lines=lines, faults=faults, **sets)
