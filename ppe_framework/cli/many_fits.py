"""`ppe fit` for several files, or for the data sets of one."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ppe_framework as ppe
from ppe_framework.base.progress import progress
from ppe_framework.cli.arguments import Wanted
from ppe_framework.cli.many_derived import Derived, derive_each
from ppe_framework.cli.options import Statement
from ppe_framework.config.recipe import Recipe
from ppe_framework.config.selection import Selection, joined
from ppe_framework.estimation.executors import process_pool


def gather(files: list[str], recipe: Recipe, statement: Statement) -> Selection:
    """All the files as one long table. One that can't be read is among its `faults`."""
    parts, faults = {}, {}
    with progress(f"Reading {len(files):,} files") as report:
        for count, file in enumerate(files, start=1):
            try:
                part = recipe.select(table := statement.load(file))
                statement.require_clear(table, part.usage)
                parts[file] = part
            except (ppe.InputError, OSError) as error:
                faults[file] = str(error)
            report(count / len(files))
    if not parts:
        raise ppe.InputError(f"None of the {len(files):,} files can be fitted. {faults[files[0]]}")
    [(usual, _)] = Counter(map(_reading, parts.values())).most_common(1)
    for file in [file for file, part in parts.items() if _reading(part) != usual]:
        faults[file] = f"{file}: it has {_reading(parts.pop(file))}, but most files have {usual}."
    return joined({file: parts.get(file) or faults[file] for file in files})


class ManyFits(NamedTuple):
    """`derived` holds what `--derive` and `--invert` ask for. `stop` ended the run early."""

    fits: Any
    derived: Derived | None
    stop: BaseException | None = None

    @property
    def table(self) -> pd.DataFrame:
        table = self.fits.table
        return table.join(self.derived.table, rsuffix="_derived") if self.derived else table

    def __str__(self) -> str:
        return "\n\n".join(map(str, filter(None, (self.fits, self.derived))))


def fit_each(
    recipe: Recipe,
    selection: Selection,
    wanted: Wanted,
    workers: int | None,
    settings: dict[str, Any],
) -> ManyFits:
    """A set that could not be read is a row with its cause."""
    assert selection.labels is not None
    faults = selection.faults
    # Each stands as one row without a y, so that it has its place in every table, plot and file.
    kept = np.flatnonzero(~pd.Series(selection.labels).isin(faults))
    if not len(kept):
        raise ppe.InputError(f"No data set can be fitted. {next(iter(faults.values()))}")
    rows = np.append(kept, np.full(len(faults), kept[0]))
    labels = np.append(selection.labels[kept], np.array(list(faults), object))
    order = np.argsort(pd.Index(selection.order).get_indexer(labels), kind="stable")
    rows, labels = rows[order], labels[order]
    values = {role: column[rows] for role, column in selection.values.items()}
    for role in selection.outputs:
        values[role][order >= len(kept)] = np.nan
    usable = replace(selection, values=values, labels=labels, lines=selection.lines[rows])
    fits, workplace = None, nullcontext() if workers is None else process_pool(workers)
    try:
        with usable.blamed(), workplace as pool:
            fits = ppe.estimate_many(**recipe.arguments(usable), executor=pool, **settings)
            fits = _with_faults(fits, selection)
            derived = derive_each(fits, wanted, pool) if wanted and fits.ok.any() else None
    except (KeyboardInterrupt, ppe.Error) as error:
        if isinstance(so_far := getattr(error, "result", None), ppe.Fits):
            fits = _with_faults(so_far, selection)
        if fits is None or not fits.ok.any() or isinstance(error, ppe.InputError):
            raise
        return ManyFits(fits, None, error)
    return ManyFits(fits, derived)


def _with_faults(fits: Any, selection: Selection) -> Any:
    faults = selection.faults
    codes = np.zeros(len(fits), int) if fits.codes is None else fits.codes.astype(int)
    places = pd.Index(fits.labels).get_indexer(list(faults))
    codes[places] = len(fits.causes) + np.arange(len(faults))
    causes = (cause.removeprefix(label).lstrip(":, ") for label, cause in faults.items())
    name = selection.usage.columns.get("by", "file")
    return replace(fits, codes=codes, causes=(*fits.causes, *causes), dims=(name,))


def _reading(part: Selection) -> str:
    """What must be the same in every file: the names that are data, and their units."""
    roles = (*part.inputs, *part.outputs)
    return ", ".join(f"{role} in {part.units[role] or 'no unit'}" for role in roles)
