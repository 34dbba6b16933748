"""`ppe fit` for several files, or for the data sets of one, which are fitted separately."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ppe_framework as ppe
from ppe_framework.base.errors import CheckWarning, Error, InputError, UnsupportedError
from ppe_framework.base.progress import progress
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.cli.arguments import Derivations
from ppe_framework.cli.outputs import Outputs, as_command, aside
from ppe_framework.cli.tables import PrintedBudget, budget_of, with_intervals
from ppe_framework.config.recipe import Recipe
from ppe_framework.config.selection import Selection
from ppe_framework.estimation.executors import run_tasks
from ppe_framework.results.propagation.prediction import HIGH, LOW, MEAN, MEDIAN, STD
from ppe_framework.results.sets.marginals import TAILS, Tabulated
from ppe_framework.results.sets.sets import Sets

ALIKE = 5  # sets that fail in the same words, with none answered, before the fault is the request's


def fit_each(
    recipe: Recipe,
    selection: Selection,
    settings: dict[str, Any],
    wanted: Derivations,
    outputs: Outputs,
) -> None:
    """A set that could not be read is a row with its cause. A run that stops keeps what it has."""
    usable = _with_blank_rows(selection)
    pool = settings.get("executor")
    fits = derived = budget = stop = None
    try:
        with aside(), usable.blamed():
            fits = ppe.estimate_many(**recipe.arguments(usable), **settings)
            fits = _with_faults(fits, selection)
            if (wanted or outputs.budget) and fits.ok.any():
                derived, budget = _derive_each(fits, wanted, outputs.budget, pool)
    except (KeyboardInterrupt, ppe.Error) as error:
        if isinstance(so_far := getattr(error, "result", None), ppe.Fits):
            fits = _with_faults(so_far, selection)
        if fits is None or not fits.ok.any() or isinstance(error, ppe.InputError):
            raise
        stop = error

    def table() -> pd.DataFrame:
        own = fits.to_frame(*wanted.interval)
        own = own.join(derived.to_frame(), rsuffix="_derived") if derived else own
        return own.join(_varying(selection.settings), rsuffix=" (setting)")

    def members() -> dict[str, Any]:
        found = {name: getattr(fits, name) for name in ("method", "seed", "names")}
        found["sets"] = table().to_dict("index")
        return found | ({"budget": budget.frame.to_dict("records")} if budget else {})

    figure = partial(fits.plot_fits, None, outputs.xscale, outputs.yscale)
    try:
        if outputs.save:
            fits.save(outputs.save)
        outputs.write(lambda: table().reset_index(), None if stop else figure)
        if outputs.report and not stop:
            others = {"Results": derived, "Uncertainty budgets": budget}
            tables = {title: one for title, one in others.items() if one}
            fits.report(outputs.report, tables, source=str(selection.usage))
    finally:
        parts = [part for sets in (fits, derived) if sets for part in with_intervals(sets, wanted)]
        outputs.show(selection.usage, filter(None, [*parts, budget]), members)
    if stop or not fits.ok.any():
        raise stop or ppe.Error("No data set has an answer.")


def _varying(settings: dict[str, dict[str, str]]) -> pd.DataFrame:
    """A row for each set, and a column for each setting that is not the same in all the files."""
    frame = pd.DataFrame(list(settings.values()), list(settings), dtype=object)
    return frame.loc[:, frame.nunique(dropna=False) > 1]


def _with_blank_rows(selection: Selection) -> Selection:
    """Each faulty set as one row without a y, so that it has its place in every table and plot."""
    assert selection.labels is not None
    faults = selection.faults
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
    return replace(selection, values=values, labels=labels, lines=selection.lines[rows])


def _with_faults(fits: Any, selection: Selection) -> Any:
    faults = selection.faults
    codes = np.zeros(len(fits), int) if fits.codes is None else fits.codes.astype(int)
    places = pd.Index(fits.labels).get_indexer(list(faults))
    codes[places] = len(fits.causes) + np.arange(len(faults))
    causes = (cause.removeprefix(label).lstrip(":, ") for label, cause in faults.items())
    name = selection.usage.columns.get("by", "file")
    return replace(fits, codes=codes, causes=(*fits.causes, *causes), dims=(name,))


class SetValues(NamedTuple):
    """For one set: by name each value's `numbers`, as a `Prediction` has them, and its unit."""

    numbers: dict[str, Array]
    units: dict[str, str]
    errors: list[str]
    notes: list[str]
    budgets: list[pd.DataFrame]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DerivedSets(Sets):
    """`notes` says for each set why it lacks a value, or why one is in doubt. The only
    intervals that are known are those that were asked for, `ends`.
    """

    units: dict[str, str]
    notes: Array
    ends: dict[str, tuple[Array, Array]]

    def interval(self, level: float = 0.95, side: str = "both") -> dict[str, tuple[Array, Array]]:
        return self.ends

    def to_frame(self, level: float = 0.95, side: str = "both") -> pd.DataFrame:
        own = super().to_frame().drop(columns=[self._unused("ok"), self._unused("status")])
        return own.assign(**{self._unused("notes"): self.notes})

    def _heading(self, name: str) -> str:
        return f"{name} ({unit})" if (unit := self.units[name]) else name

    def remarks(self) -> list[str]:
        codes, texts = pd.factorize(np.append("", self.notes))
        return self._tally(codes[1:], tuple(texts), "has a note")


def _derive_each(
    fits: Any, wanted: Derivations, has_budget: bool, executor: Any
) -> tuple[DerivedSets | None, PrintedBudget | None]:
    """From each set's full result."""
    found: dict[int, SetValues] = {}
    sets = np.flatnonzero(fits.ok).tolist()
    work = partial(_derive, fits.members, wanted, has_budget)
    with progress(f"Deriving for {len(sets):,} sets") as report:
        for done in run_tasks(work, fits.members.plan, sets, executor, True):
            found.update(done)
            report(len(found) / len(sets))
            if len(found) - len(done) < min(ALIKE, len(sets)) <= len(found):
                for error in set.intersection(*(set(one.errors) for one in found.values())):
                    raise InputError(error)
    frames = {fits.labels[i]: pd.concat(found[i].budgets) for i in sets if found[i].budgets}
    budget = PrintedBudget(pd.concat(frames, names=fits.dims).reset_index(0)) if frames else None
    if not wanted:
        return None, budget
    fullest = sorted(found.values(), key=lambda one: -len(one.units))
    units = {name: unit for one in fullest for name, unit in one.units.items()}
    if not units:
        raise InputError(" ".join(fullest[0].errors + fullest[0].notes))
    numbers = np.full((HIGH + 1, len(fits), len(units)), np.nan)
    notes = np.full(len(fits), "", object)
    for index, one in found.items():
        notes[index] = " ".join(one.errors + one.notes)
        for column, name in enumerate(units):
            numbers[:, index, column] = one.numbers.get(name, np.nan)
    quantiles = np.full((len(TAILS), *numbers.shape[1:]), np.nan)
    quantiles[TAILS == 0.5] = numbers[MEDIAN]
    mean, std = (dict(zip(units, numbers[row].T, strict=True)) for row in (MEAN, STD))
    ends = dict(zip(units, zip(numbers[LOW].T, numbers[HIGH].T, strict=True), strict=True))
    derived = DerivedSets(
        best=mean,
        mean=mean,
        std=std,
        marginals=(Tabulated(quantiles),),
        labels=fits.labels,
        dims=fits.dims,
        units=units,
        notes=notes,
        ends=ends,
    )
    return derived, budget


def _derive(
    members: Any, wanted: Derivations, has_budget: bool, _plan: Any, index: int
) -> SetValues:
    """A quantity that fails leaves the others."""
    found = SetValues({}, {}, [], [], [])
    try:
        result = members.result(index)
    except Error as error:
        return found._replace(notes=[as_command(error)])
    for name in (*wanted.formulas, *wanted.readings):
        try:
            with silenced(category=CheckWarning):
                prediction = (derived := wanted.of(result, only=name))[name]
        except Error as error:
            found.errors.append(as_command(error))
            continue
        labels = derived.names if len(derived.names) > 1 else [name]
        found.numbers.update(zip(labels, prediction.numbers.T, strict=True))
        found.units.update(dict.fromkeys(labels, prediction.unit))
        found.notes.extend(derived.notes)
        if has_budget and np.isfinite(prediction.std).any():
            found.budgets.append(derived.budget())
    if has_budget and not wanted:
        with suppress(UnsupportedError):  # none of its parameters has a variance
            found.budgets.append(budget_of(result, None))
    return found
