"""`coverage`: how often each method's intervals hold the truth, over simulated data sets."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import InputError, explain
from ppe_framework.base.files import PathLike
from ppe_framework.base.options import require_count
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.estimation.checkpoint import open_checkpoint
from ppe_framework.estimation.executors import run_tasks
from ppe_framework.estimation.fingerprint import digest
from ppe_framework.problem.statement import Problem
from ppe_framework.results.display.text import rounded
from ppe_framework.results.record import require_level
from ppe_framework.studies.entrants import Trial, enter
from ppe_framework.studies.fingerprint import fingerprint
from ppe_framework.studies.report import Section, Study, by_parameter, number
from ppe_framework.studies.tally import score, scored_names, tally
from ppe_framework.studies.truth import checked_truth, draw_truth, is_drawn_as_fitted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_REPEATS = 10_000_000  # their ranks are held in memory


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coverage(Study):
    """What `coverage` found.

    Attributes:
        table: a row for each estimator and parameter; docs/studies.md explains the columns.
        failures: a row for each estimator and kind of error, with its count and first message.
        ranks: without `truth`, for each label `(answers, parameters)`: how many of 99 draws lay
            below the truth. They are uniform for a method that gives the posterior.
    """

    failures: pd.DataFrame
    ranks: dict[str, Array] | None
    truth: dict[str, float] | None
    repeats: int

    def plot(self) -> Figure:
        """Each method's coverage, against the range that chance allows."""
        from ppe_framework.studies import plots

        return plots.coverage(self.table, self.repeats, self.level)

    def plot_ranks(self) -> Figure:
        """The histograms of `ranks`, against the range that chance allows."""
        from ppe_framework.studies import plots

        if self.ranks is None:
            raise InputError(
                "Ranks need a truth that is drawn from the prior. Leave out truth, and give each "
                "parameter of a nonlinear model a prior, or else default_prior='flat'."
            )
        return plots.ranks(self.ranks, scored_names(self.problem))

    def _sections(self) -> list[Section]:
        values = ", ".join(f"{name} = {value:g}" for name, value in (self.truth or {}).items())
        ranked = "rank_p" in self.table
        rows = [
            (
                *(row.parameter, row.estimator),
                _percentage(row.coverage, row.coverage_error, self.repeats),
                _with_error(row.bias, row.bias_error),
                *(number(row.width, ".3g"), str(row.failed), str(row.flagged)),
                *([number(row.rank_p, ".2g")] if ranked else []),
            )
            for row in by_parameter(self.table)
        ]
        caption = (
            f"Coverage of {100 * self.level:g}% intervals over {self.repeats:,} data sets, "
            f"simulated with seed {self.seed} at {values or 'draws from the prior'}. A failed "
            "fit counts as a miss; a flagged one failed a check, and counts as it stands."
        ) + ranked * " A tiny rank p shows that a method does not give the posterior."
        header = ("parameter", "estimator", "coverage", "bias", "width", "failed", "flagged")
        failures = [
            (label, f"{count:,} times {error}, first: {message}")
            for label, error, count, message in self.failures.itertuples(index=False)
        ]
        return [
            Section(caption, (*header, *["rank p"] * ranked), rows),
            Section("Failures:", (), failures),
        ]

    def _figures(self) -> list[tuple[Any, str]]:
        ranks = [(self.plot_ranks(), "Histograms of ranks")] if self.ranks else []
        return [(self.plot(), "Each method's coverage"), *ranks]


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
    checkpoint: PathLike | None = None,
) -> Coverage:
    """Simulate `repeats` data sets like that of `problem`, and run every estimator on each.

    Args:
        estimators: names and objects from `ppe.estimator`, or a dict of them by label.
        truth: a value for each free parameter. None draws them from the prior each time, which is
            simulation-based calibration. A population gets new members each time.
        executor: a `concurrent.futures` executor or a Dask client. The numbers don't depend on it.
        checkpoint: a folder that keeps finished repeats, from which the same study resumes.
    """
    import pandas as pd

    require_count("repeats", repeats, most=MAX_REPEATS)
    require_level(level)
    trial = Trial({"": problem}, enter(estimators), draws, seed or 0)
    values, names = checked_truth(problem, truth), scored_names(problem)
    has_ranks = not values and is_drawn_as_fitted(problem)
    with open_checkpoint(checkpoint) as kept, progress("coverage") as report:
        trial = replace(trial, seed=kept.seed(seed))
        if kept.folder:
            settings = {"study": "coverage", "truth": digest(values), "level": str(level)}
            kept.claim(settings | fingerprint(trial), trial.seed)
        lacking = (
            [label for label in trial.entrants if not any(kept.records(label, n, n))]
            for n in range(repeats)
        )
        tasks = ((n, labels) for n, labels in enumerate(lacking) if labels)
        for batch in run_tasks(partial(_repeat, values, level), trial, tasks, executor, True):
            kept.keep((label, n, one) for (n, _), scores in batch for label, one in scores.items())
            report((batch[-1][0][0] + 1) / repeats)
        tallies = {
            label: tally(kept.records(label, 0, repeats - 1), len(names), repeats)
            for label in trial.entrants
        }
    keys = {"parameter": names}
    table = [pd.DataFrame({"estimator": label} | keys | t.columns) for label, t in tallies.items()]
    failures = [(label, *row) for label, one in tallies.items() for row in one.failures]
    return Coverage(
        table=pd.concat(table, ignore_index=True).drop(columns=[] if has_ranks else ["rank_p"]),
        failures=pd.DataFrame(failures, columns=["estimator", "error", "count", "message"]),
        ranks={label: one.ranks for label, one in tallies.items()} if has_ranks else None,
        truth=values,
        problem=problem,
        repeats=repeats,
        level=level,
        seed=trial.seed,
    )


def _repeat(truth: dict[str, float] | None, level: float, trial: Trial, task: Any) -> Any:
    """Each estimator's record for one data set, which all of them share."""
    repeat, labels = task
    stated, rng = trial.by_label[""], trial.stream(repeat)
    truth = truth or draw_truth(stated, rng)
    try:
        problem = stated.simulate(truth, rng)
    except (ValueError, ArithmeticError) as error:
        return dict.fromkeys(labels, f"No data: {explain(error)}")
    values = np.array([truth[name] for name in problem.names])
    return {label: score(trial.attempt(label, problem, repeat), values, level) for label in labels}


def _percentage(share: float, error: float, repeats: int) -> str:
    # At 0% and 100% the binomial error is 0, so show the width of Wilson's interval.
    return f"{100 * share:.1f}% +- {100 * (error or 1 / (repeats + 1)):.1f}"


def _with_error(value: float, error: float) -> str:
    if math.isnan(error):
        return number(value, ".3g")
    return f"{rounded(value, error)} +- {rounded(error, error)}"
