"""`compare`: several estimators on one problem, each held against a reference."""

from __future__ import annotations

import importlib
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.files import PathLike
from ppe_framework.base.progress import progress
from ppe_framework.estimation.redraw import load
from ppe_framework.problem.statement import Problem
from ppe_framework.results.record import require_level
from ppe_framework.results.result import Result
from ppe_framework.studies import plots, tables
from ppe_framework.studies.agreement import choose_reference, tabulate
from ppe_framework.studies.checkpoint import Checkpoint, Folder, open_checkpoint
from ppe_framework.studies.entrants import Trial, enter
from ppe_framework.studies.executors import portable, run_tasks
from ppe_framework.studies.fingerprint import fingerprint
from ppe_framework.studies.report import write_report

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SLOW_IMPORTS = ("scipy.optimize", "scipy.stats", "arviz_stats.base")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    Attributes:
        results, errors: by label. Each estimator is in one of them.
        table: a row for each estimator and parameter, and one for each failure.
            docs/studies.md explains the columns.
        reference: the label that the others are held against, or None if it failed.
    """

    results: dict[str, Result]
    errors: dict[str, Exception]
    table: pd.DataFrame
    problem: Problem
    reference: str | None
    level: float
    seed: int

    def plot(self) -> Figure:
        """For each parameter, the methods' densities over one another, and their intervals."""
        return plots.overlay(self)

    def to_csv(self, path: PathLike) -> None:
        """Write `table`, such that a spreadsheet takes no text for a formula."""
        tables.write_csv(self.table, path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML file."""
        write_report(path, comparison=self)

    def __repr__(self) -> str:
        return tables.as_text(tables.of_comparison(self))


def compare(
    problem: Problem,
    estimators: Any,
    *,
    reference: str | None = None,
    level: float = 0.95,
    draws: int = 4000,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: Folder = None,
) -> Comparison:
    """Run each estimator on `problem`. One that fails is a row in the table, and the rest go on.

    Args:
        estimators: names and objects from `ppe.estimator`, or a dict of them by label.
        reference: a label. The default is the first that sampled the posterior.
        executor: a `concurrent.futures` executor or a Dask client. The numbers don't depend on it.
        checkpoint: a folder that keeps finished results, from which the same study resumes.
    """
    require_level(level)
    trial = Trial(problem, enter(estimators), draws, seed or 0)
    labels = list(trial.entrants)
    if reference is not None and reference not in labels:
        raise InputError(f"reference is {reference!r}, no label. {suggestion(reference, labels)}")
    with open_checkpoint(checkpoint) as kept, progress("compare") as report:
        trial = replace(trial, seed=kept.seed(seed))
        if kept.folder:
            kept.claim({"study": "compare"} | fingerprint(trial), trial.seed)
        runs = _restore(kept, kept.folder, labels) if kept.folder else {}
        waiting = [label for label in labels if label not in runs]
        for [(label, (outcome, seconds))] in run_tasks(_timed, trial, waiting, executor):
            runs[label] = _holding(outcome, problem), seconds
            if kept.folder and isinstance(outcome, Result):  # a failure gets another try
                runs[label][0].save(_file(kept.folder, labels, label))
                kept.keep([(labels.index(label), seconds)])
            report(len(runs) / len(labels))
    outcomes = {label: _holding(runs[label][0], problem) for label in labels}
    results = {label: one for label, one in outcomes.items() if isinstance(one, Result)}
    reference = reference or choose_reference(results)
    reference = reference if reference in results else None
    return Comparison(
        problem=problem,
        results=results,
        errors={label: one for label, one in outcomes.items() if label not in results},
        table=tabulate(outcomes, {label: runs[label][1] for label in labels}, reference, level),
        reference=reference,
        level=level,
        seed=trial.seed,
    )


def _timed(trial: Trial, label: str) -> tuple[Any, float]:
    # Imports would count against whichever method came first in its process.
    name = registry.name_of(trial.entrants[label])
    needs = [module for p in registry.available() if p.name == name for module in p.needs]
    for module in (*SLOW_IMPORTS, *needs):
        with suppress(Exception, SystemExit):  # the run itself will meet it, and report it
            importlib.import_module(module)
    began = time.perf_counter()
    outcome = trial.attempt(label, trial.problem)
    seconds = time.perf_counter() - began
    outcome = _holding(outcome, None)  # the caller has the problem already
    return outcome if isinstance(outcome, Result) else portable(outcome), seconds


def _holding(outcome: Any, problem: Problem | None) -> Any:
    """A result, or an error with the result that it carries, tied to `problem`."""
    if isinstance(outcome, Result):
        return replace(outcome, problem=problem)
    if isinstance(getattr(outcome, "result", None), Result):
        outcome.result = replace(outcome.result, problem=problem)
    return outcome


def _restore(kept: Checkpoint, folder: Path, labels: list[str]) -> dict[str, tuple[Any, float]]:
    runs = {}
    for number, seconds in kept.records():
        with suppress(InputError, OSError):  # a file that is gone or damaged is made again
            runs[labels[number]] = load(_file(folder, labels, labels[number])), seconds
    return runs


def _file(folder: Path, labels: list[str], label: str) -> Path:
    words = re.sub(r"[^A-Za-z0-9]+", "-", label)[:60].strip("-")
    return folder / f"{labels.index(label) + 1}-{words}.nc"
