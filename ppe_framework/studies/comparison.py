"""`compare`: several estimators on one problem or on many, each held against a reference."""

from __future__ import annotations

import importlib
import itertools
import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ppe_framework.base.errors import Error, InputError, suggestion
from ppe_framework.base.files import PathLike
from ppe_framework.base.progress import progress
from ppe_framework.estimation.checkpoint import Checkpoint, open_checkpoint
from ppe_framework.estimation.executors import portable, run_tasks
from ppe_framework.estimation.redraw import load
from ppe_framework.problem.statement import Problem
from ppe_framework.results.display.text import MEANINGS, summary_row
from ppe_framework.results.record import require_level
from ppe_framework.results.result import Result
from ppe_framework.studies.agreement import STANDARD_ERRORS, TOLERANCE, choose_reference, tabulate
from ppe_framework.studies.entrants import Trial, enter, labelled, plugins_behind
from ppe_framework.studies.fingerprint import fingerprint
from ppe_framework.studies.report import Section, Study, by_parameter, number
from ppe_framework.studies.suite import Suite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SLOW_IMPORTS = ("scipy.optimize", "scipy.stats")  # made before a method is timed


class Attempt(NamedTuple):
    """One estimator on one problem. Only a suite asks for the `log_likelihood`."""

    outcome: Any
    seconds: float
    cpu_seconds: float = float("nan")
    log_likelihood: float = float("nan")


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
        against = (
            f"Shifts are from the ends of {self.reference}, in its u, with Monte Carlo errors. "
            f"Within {TOLERANCE} u or {STANDARD_ERRORS} such errors, a method agrees."
        )
        meanings = dict.fromkeys(result.meaning for result in self.results.values())
        header = ("parameter", "estimator", "mean", "u", f"{100 * self.level:g}% interval")
        costs = ("seconds", "evaluations", "least ESS/s")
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
                ("estimator", "method", "question", "prior", *costs),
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
    problem: Problem | Mapping[str, Problem],
    estimators: Any,
    *,
    reference: str | None = None,
    level: float = 0.95,
    draws: int = 4000,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
) -> Any:
    """Run each estimator on `problem`. One that fails is a row in the table, and the rest go on.

    It returns a `Comparison`, or a `Suite` for a dict of problems by label.

    Args:
        estimators: names and objects from `ppe.estimator`, or a dict of them by label.
        reference: a label. The default is the first that sampled the posterior.
        executor: a `concurrent.futures` executor or a Dask client. The numbers don't depend on it.
        checkpoint: a folder that keeps finished results, from which the same study resumes.
    """
    require_level(level)
    labels = list(entrants := enter(estimators))
    trial = Trial(labelled(problem), entrants, draws, seed or 0)
    if reference is not None and reference not in labels:
        raise InputError(f"reference is {reference!r}, no label. {suggestion(reference, labels)}")
    with open_checkpoint(checkpoint) as kept:
        seed = kept.seed(seed)
        trial = replace(trial, seed=seed)
        if kept.folder:
            kept.claim({"study": "compare"} | fingerprint(trial), seed)
        runs = _run_all(trial, [*itertools.product(trial.by_label, labels)], kept, executor)
    found = {
        name: _compared(one, {key: runs[name, key] for key in labels}, reference, level, seed)
        for name, one in trial.by_label.items()
    }
    if not isinstance(problem, Mapping):
        return found[""]
    import pandas as pd

    table = pd.concat({name: one.table for name, one in found.items()}, names=["problem"])
    table = table.reset_index(level=0).reset_index(drop=True)
    for column in ("cpu_seconds", "log_likelihood"):
        tasks = zip(table.problem, table.estimator, strict=True)
        table[column] = [getattr(runs[task], column) for task in tasks]
    return Suite(problem=dict(problem), comparisons=found, table=table, level=level, seed=seed)


def _run_all(
    trial: Trial, tasks: list[tuple[str, str]], kept: Checkpoint, executor: Any
) -> dict[tuple[str, str], Attempt]:
    """Each task is the label of a problem and that of an estimator."""
    runs, keys = {}, {task: json.dumps(task) if task[0] else task[1] for task in tasks}
    for task in tasks:
        for name, *figures in kept.records(keys[task], 0, 0):
            file = (kept.folder or Path()) / Path(name).name
            try:
                runs[task] = Attempt(load(file), *figures)
            except (InputError, OSError):  # gone or damaged, so it is made again
                file.unlink(missing_ok=True)
    waiting = [task for task in tasks if task not in runs]
    with progress("compare") as report:
        for [(task, run)] in run_tasks(_timed, trial, waiting, executor):
            runs[task] = run
            if kept.folder and isinstance(run.outcome, Result):  # a failure gets another try
                file = _new_file(kept.folder, tasks.index(task) + 1, " ".join(task))
                _holding(run.outcome, trial.by_label[task[0]]).save(file)
                kept.keep([(keys[task], 0, (file.name, *run[1:]))])
            report(len(runs) / len(tasks))
    return runs


def _compared(
    problem: Problem, runs: dict[str, Attempt], reference: str | None, level: float, seed: int
) -> Comparison:
    outcomes = {label: _holding(run.outcome, problem) for label, run in runs.items()}
    results = {label: one for label, one in outcomes.items() if isinstance(one, Result)}
    reference = reference or choose_reference(results)
    reference = reference if reference in results else None
    return Comparison(
        problem=problem,
        results=results,
        errors={label: one for label, one in outcomes.items() if label not in results},
        table=tabulate(outcomes, {key: run.seconds for key, run in runs.items()}, reference, level),
        reference=reference,
        level=level,
        seed=seed,
    )


def _timed(trial: Trial, task: tuple[str, str]) -> Attempt:
    name, label = task
    # Imports would count against whichever method came first in its process.
    needs = [module for plugin in plugins_behind(trial.entrants[label]) for module in plugin.needs]
    for module in (*SLOW_IMPORTS, *needs):
        with suppress(Exception, SystemExit):  # a backend's fault, which its run will report
            importlib.import_module(module)
    began, cpu_began = time.perf_counter(), time.process_time()
    outcome = trial.attempt(label, trial.by_label[name])
    run = Attempt(None, time.perf_counter() - began, time.process_time() - cpu_began)
    if name and isinstance(outcome, Result):
        with suppress(Error):  # some problems have none
            run = run._replace(log_likelihood=outcome.log_likelihood)
    outcome = _holding(outcome, None)  # the caller has the problem already
    return run._replace(outcome=outcome if isinstance(outcome, Result) else portable(outcome))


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
