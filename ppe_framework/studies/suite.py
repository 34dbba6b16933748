"""A comparison over many problems: what each estimator achieved on them, and at what cost."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ppe_framework.base.errors import InputError, listed
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.studies.report import Section, Study, number

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SAME_OPTIMUM = 0.01  # in the log likelihood, which falls by that much over 0.14 u
COSTS = {"seconds": "time", "cpu_seconds": "CPU time", "evaluations": "number of evaluations"}
SHARES = ["answered", "best_optimum", "agreed"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Suite(Study):
    """What `compare` found for many problems.

    Attributes:
        comparisons: a `Comparison` for each problem, by its label.
        table: their tables, one under another. docs/studies.md explains the columns.
    """

    comparisons: dict[str, Any]

    @property
    def results(self) -> dict[str, dict[str, Result]]:
        """By problem, and then by estimator, for the problems that have any."""
        return {label: one.results for label, one in self.comparisons.items() if one.results}

    @property
    def errors(self) -> dict[str, dict[str, Exception]]:
        """Likewise."""
        return {label: one.errors for label, one in self.comparisons.items() if one.errors}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """For each estimator, three shares of all the problems, and its median costs on those
        that it answered. `total_seconds` counts its failures too.
        """
        runs = self._runs.groupby("estimator", sort=False)
        answers = self._runs[self._runs.answered].groupby("estimator")
        summary = runs[SHARES].mean().join(answers[[*COSTS, "ess_per_second"]].median())
        solvers = runs.solver.agg(lambda names: ", ".join(sorted({*names} - {""})))
        return summary.assign(total_seconds=runs.seconds.sum(), solver=solvers).reset_index()

    def plot_profile(self, cost: str = "seconds") -> Figure:
        """Dolan and Moré's performance profile: the share of the problems on which each estimator
        got to the best optimum, at no more than so many times the least `cost` of any that did.

        `cost` is "seconds", "cpu_seconds" or "evaluations".
        """
        from ppe_framework.studies import plots

        if cost not in COSTS:
            raise InputError(f"cost is {cost!r}, but must be one of {listed(COSTS)}.")
        spent = self._runs[cost].clip(1e-6).where(self._runs.best_optimum)
        ratios = spent / spent.groupby(self._runs.problem).transform("min")
        return plots.profile(dict([*ratios.groupby(self._runs.estimator, sort=False)]), COSTS[cost])

    plot = plot_profile

    @cached_property
    def _runs(self) -> pd.DataFrame:
        """A row for each problem and estimator."""
        table = self.table.assign(agreed=self.table.verdict.isin(["agrees", "reference"]))
        rows = table.groupby(["problem", "estimator"], sort=False)
        runs = rows[[*COSTS, "log_likelihood", "failed_checks", "error", "solver"]].first()
        runs = runs.join(rows[["agreed", "ess_per_second"]].min()).reset_index()
        runs["short"] = runs.groupby("problem").log_likelihood.transform("max")
        runs["short"] -= runs.log_likelihood
        # An optimum that the core had to finish is not the solver's.
        is_own = ~runs.failed_checks.str.contains(r"\bsolver\b")
        is_best = (runs.short < SAME_OPTIMUM) & is_own
        return runs.assign(answered=runs.error == "", best_optimum=is_best)

    def _sections(self) -> list[Section]:
        runs, failed = self._runs, self._runs[~self._runs.answered]
        shares = ("answered", "best optimum", "agreed")
        costs = ("seconds", "CPU seconds", "evaluations", "least ESS/s")
        return [
            Section(
                f"{len(self.comparisons)} problems, with seed {self.seed}. The shares are of all "
                "the problems, and the costs are medians over those that were answered.",
                ("estimator", "solver", *shares, *costs),
                [_as_text(row) for row in self.summary.itertuples()],
            ),
            Section(
                "Answers that fall short of the best log likelihood, or that fail a check:",
                ("problem", "estimator", "short by", "failed checks"),
                [
                    (row.problem, row.estimator, number(row.short, ".2f"), row.failed_checks)
                    for row in runs[runs.answered].itertuples()
                    if row.failed_checks or row.short >= SAME_OPTIMUM
                ],
            ),
            Section(
                "No answer:",
                (),
                [(f"{row.estimator} on {row.problem}", row.error) for row in failed.itertuples()],
            ),
        ]

    def _figures(self) -> list[tuple[Any, str]]:
        costs = ("seconds", "evaluations")
        return [(self.plot_profile(one), f"Performance profile by {COSTS[one]}") for one in costs]

    def _problems(self) -> list[Problem]:
        return [one.problem for one in self.comparisons.values()]

    def _versions(self) -> dict[str, str]:
        return {k: v for one in self.comparisons.values() for k, v in one._versions().items()}


def _as_text(row: Any) -> list[str]:
    forms = dict.fromkeys(SHARES, ".0%") | dict.fromkeys(("seconds", "cpu_seconds"), ".3f")
    forms |= dict.fromkeys(("evaluations", "ess_per_second"), ",.0f")
    return [row.estimator, row.solver, *(number(getattr(row, key), forms[key]) for key in forms)]
