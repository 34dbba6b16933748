"""`Choice`: rival fits of the same data, weighed against each other."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import ConvergenceError, UnsupportedError, listed
from ppe_framework.base.evidence import Evidence
from ppe_framework.results.choice.criteria import (
    CLOSE,
    LooScores,
    Weighing,
    aicc,
    for_counts,
    for_free_values,
    for_priors,
    loo_scores,
    weighed_by_bic,
    with_common_bounds,
)
from ppe_framework.results.choice.nested_tests import NestedTest, nested_tests
from ppe_framework.results.display.markup import Printed, Tabular
from ppe_framework.results.display.text import aligned, printable
from ppe_framework.results.result import Result, parameter_count
from ppe_framework.sampling.weights import normalised

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

STRENGTHS = {150.0: "decisively", 20.0: "strongly", CLOSE: "moderately"}  # after Kass and Raftery
CONVERGENCE = frozenset({"r_hat", "ess_bulk", "ess_tail", "warmup"})  # what a longer run mends
FORMATS = {"parameters": "d", "weight": ".3f"}  # other columns have two decimals
# The adjustments to the weights, in the words of the remarks that report them.
COUNTS = "a density is taken over the values that round to each count"
PRIORS = "stated priors count"
FREE = "against a population, each group's own value pays for how far the groups differ"
NOTICEABLE = 0.1  # in the log of the odds: a smaller adjustment is not worth a remark


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Tabular):
    """What `choose` returns.

    Attributes:
        results: each rival's fit, by its label.
        evidences: by label, for the rivals that have one.
    """

    results: Mapping[Any, Result]
    evidences: Mapping[Any, Evidence]
    _lacking: str
    _adjusted: Mapping[str, np.ndarray]
    _loo: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def among(cls, results: Mapping[Any, Result], posterior: Callable[[Result], Result]) -> Choice:
        """`posterior` gives, for a result that ignored its priors, one in which they count."""
        evidences, improper, failed = _evidences(results)
        lacking = f"there is no evidence without proper priors for {_quoted(improper)}"
        lacking = lacking if evidences else "the priors are not all proper"
        lacking = lacking if improper else f"the evidence of {_quoted(failed)} did not converge"
        adjusted = {COUNTS: for_counts(results)}
        if len(evidences) < len(results):
            posteriors = {label: posterior(result) for label, result in results.items()}
            shared = _evidences(with_common_bounds(posteriors))[0]
            if len(shared) == len(results):
                evidences, lacking = shared, ""
            else:
                adjusted |= {PRIORS: for_priors(posteriors), FREE: for_free_values(results)}
        return cls(dict(results), evidences, lacking, adjusted)

    def with_loo(self) -> Choice:
        """The same with leave-one-out scores in its table."""
        if np.abs(self._adjusted[COUNTS]).max() > 1:
            raise UnsupportedError("loo=True can't compare a density with these small counts.")
        if len({_x_noises(one) for one in self.results.values()}) > 1:
            raise UnsupportedError("With x_noise, loo=True needs the same noise in all the rivals.")
        scores = np.transpose([loo_scores(result) for result in self.results.values()])
        return replace(self, _loo=dict(zip(LooScores._fields, scores, strict=True)))

    @property
    def criterion(self) -> str:
        """What the weights come from: "evidence" or "bic"."""
        return "evidence" if len(self.evidences) == len(self.results) else "bic"

    @property
    def best(self) -> Any:
        """The label of the rival with the largest weight."""
        return list(self.results)[self._order[0]]

    @property
    def is_close(self) -> bool:
        """Whether the data leave the choice open."""
        return len(self._in_contention) > 1

    @property
    def table(self) -> DataFrame:
        """A row for each rival, by label. `weight` is its probability, from equal prior odds."""
        from pandas import DataFrame, Index

        labels = Index(list(self.results), name="model", tupleize_cols=False)
        return DataFrame(self._columns, index=labels)

    @property
    def verdict(self) -> str:
        """The choice in plain words: how firm it is, and what it rests on."""
        best, second = (list(self.results)[i] for i in self._order[:2])
        log_odds = float(-np.diff(self._weighing.scores[self._order[:2]])[0])
        odds = f"{np.exp(log_odds):.3g} to 1" if log_odds < np.log(1000) else "over 1000 to 1"
        basis = "the evidence" if self.criterion == "evidence" else "BIC"
        if self.is_close:
            odds = f"{np.exp(log_odds):.1f} to 1"
            text = (
                f"It is a close call between {_quoted(self._in_contention)}: by {basis}, "
                f"the odds on {best!r} are only {odds}."
            )
        else:
            strength = next(word for least, word in STRENGTHS.items() if log_odds >= np.log(least))
            text = f"The data {strength} favour {best!r}: by {basis}, {odds} against {second!r}."
        if not all(check.passed for check in self.results[best].checks.values()):
            text += f" But {best!r} fails a check of its own, so print its result."
        return printable(text)

    @cached_property
    def tests(self) -> list[NestedTest]:
        """A test for each rival that is a special case of another, with none between them."""
        return nested_tests(self.results)

    def plot(
        self, *, dataset: int | None = None, xscale: str | None = None, yscale: str | None = None
    ) -> Figure:
        """The rivals' curves over the data, and their residuals. The scales are `plot_fit`'s."""
        from ppe_framework.results.choice.plot import rivals_figure

        weights = dict(zip(self.results, self._columns["weight"], strict=True))
        return rivals_figure(self.results, weights, dataset, xscale, yscale)

    def __repr__(self) -> str:
        remarks = (textwrap.fill(remark, 100) for remark in (self.verdict, *self.remarks()))
        return "\n".join([*aligned(self.rows()), "", *remarks])

    def _repr_html_(self) -> str:
        from ppe_framework.results.display.page import render

        header, *rows = self.rows()
        content = {"verdict": self.verdict, "remarks": self.remarks(), "best": self._order[0]}
        return render("table.html", header=header, rows=rows, **content)

    @cached_property
    def _weighing(self) -> Weighing:
        if self.criterion == "evidence":
            return Weighing(self._log_evidences)
        return weighed_by_bic(self.results, sum(self._adjusted.values()), lambda: self.tests)

    @property
    def _log_evidences(self) -> np.ndarray:
        logs = [self.evidences.get(label, Evidence(np.nan)).log for label in self.results]
        return logs + self._adjusted[COUNTS]

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self._weighing.scores, kind="stable")

    @property
    def _in_contention(self) -> list[Any]:
        labels, least = list(self.results), self._weighing.scores.max() - np.log(CLOSE)
        return [labels[i] for i in self._order if self._weighing.scores[i] >= least]

    @cached_property
    def _columns(self) -> dict[str, Any]:
        results, gains = list(self.results.values()), self._adjusted[COUNTS]
        return {
            "log_likelihood": [one.log_likelihood for one in results] + gains,
            "parameters": list(map(parameter_count, results)),
            "aicc": list(map(aicc, results)) - 2 * gains,
            "bic": [one.bic for one in results] - 2 * gains,
            "log_evidence": self._log_evidences,
            "weight": normalised(self._weighing.scores),
            **self._loo,
        }

    def rows(self) -> list[list[str]]:
        shown = {name: one for name, one in self._columns.items() if not np.isnan(one).all()}
        rows = [["model", *shown]]
        for i, label in enumerate(self.results):
            cells = (format(one[i], FORMATS.get(name, ".2f")) for name, one in shown.items())
            rows.append([printable(str(label)), *(cell.replace("nan", "") for cell in cells)])
        return rows

    def printed(self) -> Printed:
        return Printed.labelled(self.rows())

    def remarks(self) -> list[str]:
        remarks = [str(test) for test in self.tests]
        for label, result in self.results.items():
            failed = [name for name, check in result.checks.items() if not check.passed]
            words = dict.fromkeys("too short a run" if n in CONVERGENCE else n for n in failed)
            remarks += [f"Failed checks of {label!r}: {listed(words)}."] * bool(failed)
        for label in self._weighing.lucky:
            remarks.append(
                f"{label!r} has less weight than its BIC gives, since BIC overlooks how "
                "many shapes its extra component can take to fit noise."
            )
        remarks += [
            f"In these weights, {how}."
            for how, gains in self._adjusted.items()
            if np.ptp(gains) > NOTICEABLE
        ]
        if not self._lacking:
            remarks.append(
                "The rivals differ only in their priors. Those that are not proper are the same in "
                "each, and add one arbitrary constant to every log evidence."
            )
        if self.criterion != "evidence":
            remarks.append(f"BIC is used because {self._lacking}.")
        elif (error := max(one.error for one in self.evidences.values())) > 0.015:
            remarks.append(f"The log evidence has a Monte Carlo error of up to {error:.2f}.")
        return list(map(printable, remarks))


def _evidences(results: Mapping[Any, Result]) -> tuple[dict[Any, Evidence], list[Any], list[Any]]:
    """By label, and the labels of those whose priors are improper, and whose integral failed."""
    evidences, improper, failed = {}, [], []
    for label, result in results.items():
        try:
            evidences[label] = result.evidence()
        except UnsupportedError:
            improper.append(label)
        except ConvergenceError:
            failed.append(label)
    return evidences, improper, failed


def _x_noises(result: Result) -> tuple[bytes, ...]:
    """The uncertainties that a term of the log likelihood has no constant for."""
    datasets = result.problem.datasets
    return tuple(np.append(d.noise.sigma, d.x_noise.sigma).tobytes() for d in datasets if d.x_noise)


def _quoted(labels: list[Any]) -> str:
    return " and ".join(listed(map(repr, some)) for some in (labels[:-1], labels[-1:]) if some)
