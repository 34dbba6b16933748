"""`compare`: several estimators on one problem, each held against a reference."""

from __future__ import annotations

import importlib
import itertools
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.files import PathLike
from ppe_framework.base.progress import progress
from ppe_framework.estimation.executors import portable, run_tasks
from ppe_framework.estimation.redraw import load
from ppe_framework.problem.statement import Problem
from ppe_framework.results.display.text import MEANINGS, summary_row
from ppe_framework.results.record import require_level
from ppe_framework.results.result import Result
from ppe_framework.studies.agreement import STANDARD_ERRORS, TOLERANCE, choose_reference, tabulate
from ppe_framework.studies.checkpoint import open_checkpoint
from ppe_framework.studies.entrants import Trial, enter, plugins_behind
from ppe_framework.studies.fingerprint import fingerprint
from ppe_framework.studies.report import Section, Study, by_parameter, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SLOW_IMPORTS = ("scipy.optimize", "scipy.stats")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Study):
    """What `compare` found.

    Attributes:
        results, errors: by label. Each estimator is in one of them.
        table: a row for each estimator and parameter, and one for each failure.
            docs/studies.md explains the columns.
        reference: the label that the others are held against, or None if it failed.
    """

    results: dict[str, Result]
    errors: dict[str, Exception]
    reference: str | None

    def plot(self) -> Figure:
        """For each parameter, the methods' densities over one another, and their intervals."""
        from ppe_framework.studies import plots

        return plots.overlay(self.results, self.reference, self.level)

    def _sections(self) -> list[Section]:
        table = self.table[self.table.estimator.isin(self.results)]
        against = f"Shifts are from the ends of {self.reference}, in its u, with Monte Carlo "
        against += (
            f"errors. Within {TOLERANCE} u or {STANDARD_ERRORS} such errors, a method agrees."
        )
        meanings = dict.fromkeys(result.meaning for result in self.results.values())
        header = ("parameter", "estimator", "mean", "u", f"{100 * self.level:g}% interval")
        notes = [(row.estimator, row.error) for row in self.table.itertuples() if row.error]
        doubts = [
            (label, check.message)
            for label, result in self.results.items()
            for check in result.checks.values()
            if not check.passed
        ]
        return [
            Section(
                f"Comparison with seed {self.seed}. "
                + (against if self.reference else "There are no shifts, as the reference failed."),
                (*header, "low shift", "high shift", "verdict"),
                [_estimate(row) for row in by_parameter(table)],
            ),
            Section(
                "What each method answers, and its cost.",
                (
                    "estimator",
                    "method",
                    "question",
                    "prior",
                    "seconds",
                    "evaluations",
                    "least ESS/s",
                ),
                [_cost(table[table.estimator == label]) for label in self.results],
            ),
            Section("The questions:", (), [(m, MEANINGS[m]) for m in meanings if m in MEANINGS]),
            Section("Failed checks:", (), doubts),
            Section("No answer:", (), notes),
        ]

    def _figures(self) -> list[tuple[Any, str]]:
        return [(self.plot(), "Densities and intervals")] if self.results else []

    def _versions(self) -> dict[str, str]:
        return {k: v for result in self.results.values() for k, v in result.versions.items()}


def compare(
    problem: Problem,
    estimators: Any,
    *,
    reference: str | None = None,
    level: float = 0.95,
    draws: int = 4000,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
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
        runs: dict[str, tuple[Any, float]] = {}
        if kept.folder:
            kept.claim({"study": "compare"} | fingerprint(trial), trial.seed)
            for label in labels:
                for name, seconds in kept.records(label, 0, 0):
                    file = kept.folder / Path(name).name
                    try:
                        runs[label] = load(file), seconds
                    except (InputError, OSError):  # gone or damaged, so it is made again
                        file.unlink(missing_ok=True)
        waiting = [label for label in labels if label not in runs]
        for [(label, (outcome, seconds))] in run_tasks(_timed, trial, waiting, executor):
            runs[label] = outcome, seconds
            if kept.folder and isinstance(outcome, Result):  # a failure gets another try
                file = _new_file(kept.folder, labels.index(label) + 1, label)
                _holding(outcome, problem).save(file)
                kept.keep([(label, 0, (file.name, seconds))])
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
    needs = [module for plugin in plugins_behind(trial.entrants[label]) for module in plugin.needs]
    for module in (*SLOW_IMPORTS, *needs):
        with suppress(Exception, SystemExit):  # a backend's fault, which its run will report
            importlib.import_module(module)
    began = time.perf_counter()
    outcome = trial.attempt(label, trial.problem)
    seconds = time.perf_counter() - began
    outcome = _holding(outcome, None)  # the caller has the problem already
    return outcome if isinstance(outcome, Result) else portable(outcome), seconds


def _holding(outcome: Any, problem: Any) -> Any:
    """A result, or an error with the result that it carries, tied to `problem`."""
    if isinstance(outcome, Result):
        return replace(outcome, problem=problem)
    if isinstance(getattr(outcome, "result", None), Result):
        outcome.result = replace(outcome.result, problem=problem)
    return outcome


def _new_file(folder: Path, number: int, label: str) -> Path:
    words = re.sub(r"[^A-Za-z0-9]+", "-", label)[:60].strip("-")
    files = (folder / f"{n}-{words}.nc" for n in itertools.count(number))
    return next(file for file in files if not file.exists())


def _estimate(row: Any) -> Sequence[str]:
    name, *summary = summary_row(row.parameter, row.mean, row.std, row.low, row.high)
    compared = row.verdict not in ("", "reference")
    shifts = ((row.low_shift, row.low_shift_error), (row.high_shift, row.high_shift_error))
    shown = (f"{shift:+z.2f} +- {error:.2f}" if compared else "" for shift, error in shifts)
    return name, row.estimator, *summary, *shown, row.verdict


def _cost(rows: Any) -> Sequence[str]:
    row = next(rows.itertuples())
    return (
        *(row.estimator, row.method, row.meaning, "used" if row.uses_prior else "left out"),
        *(f"{row.seconds:.3f}", f"{row.evaluations:,.0f}"),
        number(rows.ess_per_second.min(), ",.0f"),
    )
