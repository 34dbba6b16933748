"""`ppe fit` for several files, or for the data sets of one."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import ppe_framework as ppe
from ppe_framework.base.progress import progress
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
    whole = joined(parts)
    return replace(whole, faults=whole.faults | faults)


def fit_each(
    recipe: Recipe, selection: Selection, method: Any, workers: int | None, settings: dict[str, Any]
) -> Any:
    """A `Fits`, in which a set that could not be read is a row with its cause."""
    assert selection.labels is not None
    faults = selection.faults
    # Each stands as one row without a y, so that it has its place in every table, plot and file.
    kept = np.flatnonzero(~pd.Series(selection.labels).isin(faults))
    if not len(kept):
        raise ppe.InputError(f"No data set can be fitted. {next(iter(faults.values()))}")
    rows = np.append(kept, np.full(len(faults), kept[0]))
    values = {role: column[rows] for role, column in selection.values.items()}
    for role in selection.outputs:
        values[role][len(kept) :] = np.nan
    labels = np.append(selection.labels[kept], list(faults))
    usable = replace(selection, values=values, labels=labels, lines=selection.lines[rows])
    with usable.blamed(), nullcontext() if workers is None else process_pool(workers) as pool:
        stated = recipe.arguments(usable)
        fits = ppe.estimate_many(**stated, method=method, executor=pool, **settings)
    codes = np.zeros(len(fits), int) if fits.codes is None else fits.codes.astype(int)
    codes[len(fits) - len(faults) :] = len(fits.causes) + np.arange(len(faults))
    name = selection.usage.columns.get("by", "file")
    return replace(fits, codes=codes, causes=(*fits.causes, *faults.values()), dims=(name,))


def _reading(part: Selection) -> str:
    """What must be the same in every file: the names that are data, and their units."""
    roles = (*part.inputs, *part.outputs)
    return ", ".join(f"{role} in {part.units[role] or 'no unit'}" for role in roles)
