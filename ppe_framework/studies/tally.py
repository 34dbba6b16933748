"""One estimator's score in a coverage study, as running sums, so that memory stays flat."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import explain
from ppe_framework.base.types import Array
from ppe_framework.problem.grouping import Grouping
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

RANKS = 100  # the truth's rank among 99 draws runs from 0 to 99


class Performance(NamedTuple):
    columns: dict[str, Any]  # of a table with a row for each parameter
    failures: list[list[Any]]  # each kind of error, with its count and its first message
    ranks: Array  # (answers, parameters)


def scored_names(problem: Problem) -> tuple[str, ...]:
    """The problem's, and then one for all the groups' values of each parameter that they have."""
    own = problem.grouping.names if problem.grouping else ()
    return (*problem.names, *(f"{name}[each group]" for name in own))


def score(result: Result | Exception, truth: Array, level: float) -> str | list[Any]:
    """One repeat as JSON: rows of a value for each parameter, or the error as "Kind: message"."""
    if isinstance(result, Exception):
        return explain(result)
    low, high = np.array(list(result.own_interval(level).values())).T
    centre = np.array(list(result.mean.values()))
    if result.infinite_std:  # nor, perhaps, a mean
        centre = np.median(result.samples, axis=0)
    rank = (result.samples[evenly_spaced(len(result.samples), RANKS - 1)] < truth).sum(axis=0)
    flagged = np.full(len(truth), not all(check.passed for check in result.checks.values()))
    covered, error = (low <= truth) & (truth <= high), centre - truth
    rows = np.array([covered, error, error**2, high - low, flagged, rank])
    if grouping := result.problem.grouping:
        own = _score_groups(result, grouping, level)
        rows = np.hstack([rows, np.insert(own, 4, flagged[0], axis=0)])
    return rows.tolist()


def _score_groups(result: Any, grouping: Grouping, level: float) -> Array:
    """The rows of a score but for `flagged`, averaged over the groups. A rank is the first's."""
    groups, truth = result.groups, np.asarray(grouping.truth).T
    low, high = np.stack([*groups.interval(level).values()], axis=1)
    error, first = np.array([*groups.mean.values()]) - truth, groups[0]
    draws = first.samples[evenly_spaced(len(first.samples), RANKS - 1)]
    rank = (draws[:, [first.names.index(name) for name in groups.names]] < truth[:, 0]).sum(axis=0)
    rows = np.array([(low <= truth) & (truth <= high), error, error**2, high - low])
    is_free = np.ones(truth.shape, dtype=bool)
    is_free[[groups.names.index(name) for name in grouping.local]] = ~grouping.is_fixed.T
    return np.vstack([rows.mean(axis=2, where=is_free), rank])


def tally(scores: Iterable[Any], size: int, repeats: int) -> Performance:
    sums, ranks, answers = np.zeros((5, size)), np.zeros((repeats, size), dtype=np.int16), 0
    failures: dict[str, list[Any]] = {}
    for one in scores:
        if isinstance(one, str):
            kind, _, message = one.partition(": ")
            failures.setdefault(kind, [kind, 0, message])[1] += 1
        else:
            sums += one[:-1]
            ranks[answers] = one[-1]
            answers += 1
    # A failure counts as a miss: a method can't raise its coverage by refusing hard data.
    covered, counts = sums[0] / repeats, rank_counts(ranks[:answers])
    with np.errstate(all="ignore"):
        answered, bias, square, width = sums[:4] / answers
        columns = {
            "coverage": covered,
            "coverage_error": np.sqrt(covered * (1 - covered) / repeats),
            "bias": bias,
            "bias_error": np.sqrt((square - bias**2) / (answers - 1)),
            "width": width,
            "failed": repeats - answers,
            "coverage_of_answers": answered,
            "flagged": sums[4].astype(int),
            "rank_p": chdtrc(len(counts) - 1, len(counts) * counts.var(0) / counts.mean(0)),
        }
    return Performance(columns, list(failures.values()), ranks[:answers])


def rank_counts(ranks: Array) -> Array:
    """`(answers, parameters)` to a histogram, `(bins, parameters)`, with 5 or more to a bin."""
    bins = next((bins for bins in (20, 10, 5) if len(ranks) >= 5 * bins), 2)
    counts = [np.bincount(column // (RANKS // bins), minlength=bins) for column in ranks.T]
    return np.array(counts).T
