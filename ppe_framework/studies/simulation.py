"""`coverage`: how often each method's intervals hold the truth, over simulated data sets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.base.files import PathLike
from ppe_framework.base.options import require_count
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.problem.statement import Problem
from ppe_framework.results.record import require_level
from ppe_framework.results.result import Result
from ppe_framework.studies import plots, tables
from ppe_framework.studies.checkpoint import Folder, open_checkpoint
from ppe_framework.studies.entrants import Trial, enter, explain
from ppe_framework.studies.executors import run_tasks
from ppe_framework.studies.fingerprint import digest, fingerprint
from ppe_framework.studies.report import write_report
from ppe_framework.studies.tally import RANKS, Tally
from ppe_framework.studies.truth import checked_truth, draw_truth

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_REPEATS = 10_000_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coverage:
    """What `coverage` found.

    Attributes:
        table: a row for each estimator and parameter; docs/studies.md explains the columns.
        failures: a row for each estimator and kind of error, with its count and first message.
        ranks: without `truth`, for each label `(answers, parameters)`: how many of 99 draws lay
            below the truth. They are uniform for a method that gives the posterior.
    """

    table: pd.DataFrame
    failures: pd.DataFrame
    ranks: dict[str, Array] | None
    truth: dict[str, float] | None
    problem: Problem
    repeats: int
    level: float
    seed: int

    def plot(self) -> Figure:
        """Each method's coverage, against the range that chance allows."""
        return plots.coverage(self)

    def plot_ranks(self) -> Figure:
        """The histograms of `ranks`, against the range that chance allows."""
        if self.ranks is None:
            raise InputError("Ranks need a truth that is drawn from the prior. Leave out truth.")
        return plots.ranks(self.ranks, self.problem.names)

    def to_csv(self, path: PathLike) -> None:
        """Write `table`, such that a spreadsheet takes no text for a formula."""
        tables.write_csv(self.table, path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML file."""
        write_report(path, coverage=self)

    def __repr__(self) -> str:
        return tables.as_text(tables.of_coverage(self))


def coverage(
    problem: Problem,
    estimators: Any,
    *,
    truth: Mapping[str, Any] | None = None,
    repeats: int = 1000,
    level: float = 0.95,
    draws: int = 1000,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: Folder = None,
) -> Coverage:
    """Simulate `repeats` data sets like that of `problem`, and run every estimator on each.

    Args:
        estimators: names and objects from `ppe.estimator`, or a dict of them by label.
        truth: a value for each free parameter. None draws them from the prior each time, which is
            simulation-based calibration.
        executor: a `concurrent.futures` executor or a Dask client. The numbers don't depend on it.
        checkpoint: a folder that keeps finished repeats, from which the same study resumes.
    """
    import pandas as pd

    require_count("repeats", repeats, most=MAX_REPEATS)
    require_level(level)
    trial = Trial(problem, enter(estimators), draws, seed or 0)
    values = checked_truth(problem, truth)
    with open_checkpoint(checkpoint) as kept, progress("coverage") as report:
        trial = replace(trial, seed=kept.seed(seed))
        if kept.folder:
            settings = {"study": "coverage", "truth": digest(values), "level": str(level)}
            kept.claim(settings | fingerprint(trial), trial.seed)
        waiting, finished = (n for n in range(repeats) if n not in kept), len(kept)
        for batch in run_tasks(partial(_repeat, values, level), trial, waiting, executor, True):
            kept.keep(batch)
            finished += len(batch)
            report(finished / repeats)
        tallies = {label: Tally(problem.names, repeats, values is None) for label in trial.entrants}
        for _, record in islice(kept.records(), repeats):
            for label, tally in tallies.items():
                tally.add(record[label])
    failures = [(label, *row) for label, tally in tallies.items() for row in tally.failures()]
    return Coverage(
        table=pd.concat([t.rows(label) for label, t in tallies.items()], ignore_index=True),
        failures=pd.DataFrame(failures, columns=["estimator", "error", "count", "message"]),
        ranks=None if values else {label: tally.ranks for label, tally in tallies.items()},
        truth=values,
        problem=problem,
        repeats=repeats,
        level=level,
        seed=trial.seed,
    )


def _repeat(truth: dict[str, float] | None, level: float, trial: Trial, repeat: int) -> Any:
    """Each estimator's record for one data set, which all of them share."""
    rng = trial.stream(repeat)
    truth = truth or draw_truth(trial.problem, rng)
    try:
        problem = trial.problem.simulate(truth, rng)
    except (ValueError, ArithmeticError) as error:
        return dict.fromkeys(trial.entrants, f"No data: {explain(error)}")
    values = np.array(list(truth.values()))
    return {
        label: _score(trial.attempt(label, problem, repeat), values, level)
        for label in trial.entrants
    }


def _score(result: Result | Exception, truth: Array, level: float) -> str | dict[str, Any]:
    if isinstance(result, Exception):
        return explain(result)
    low, high = np.array(list(result.interval(level).values())).T
    centre = np.array(list(result.mean.values()))
    if result.no_variance:  # nor, perhaps, a mean
        centre = np.median(result.samples, axis=0)
    some = result.samples[evenly_spaced(len(result.samples), RANKS - 1)]
    return {
        "covered": ((low <= truth) & (truth <= high)).tolist(),
        "error": (centre - truth).tolist(),
        "width": (high - low).tolist(),
        "rank": (some < truth).sum(axis=0).tolist(),
        "flagged": not all(check.passed for check in result.checks.values()),
    }
