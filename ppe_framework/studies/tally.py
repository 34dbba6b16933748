"""One estimator's score in a coverage study, as running sums, so that memory stays flat."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.types import Array

if TYPE_CHECKING:
    import pandas as pd

RANKS = 100  # the truth's rank among 99 draws runs from 0 to 99


class Tally:
    def __init__(self, names: tuple[str, ...], repeats: int, ranked: bool) -> None:
        self.names, self.repeats, self.ranked = names, repeats, ranked
        self.answers = self.flagged = 0
        self._sums = np.zeros((4, len(names)))
        self._ranks = np.zeros((repeats * ranked, len(names)), dtype=np.int16)
        self._counts: Counter[str] = Counter()
        self._messages: dict[str, str] = {}

    def add(self, record: str | dict[str, Any]) -> None:
        """One repeat: its scores, or the error as "Kind: message"."""
        if isinstance(record, str):
            kind, _, message = record.partition(": ")
            self._counts[kind] += 1
            self._messages.setdefault(kind, message)
            return
        error = np.array(record["error"])
        self._sums += [record["covered"], error, error**2, record["width"]]
        if self.ranked:
            self._ranks[self.answers] = record["rank"]
        self.answers += 1
        self.flagged += record["flagged"]

    @property
    def ranks(self) -> Array:
        return self._ranks[: self.answers]

    def failures(self) -> list[tuple[str, int, str]]:
        return [(kind, count, self._messages[kind]) for kind, count in self._counts.items()]

    def rows(self, label: str) -> pd.DataFrame:
        import pandas as pd

        # A failure counts as a miss: a method can't raise its coverage by refusing hard data.
        covered = self._sums[0] / self.repeats
        with np.errstate(all="ignore"):
            answered, bias, square, width = self._sums / self.answers
            bias_error = np.sqrt((square - bias**2) / (self.answers - 1))
        columns = {
            "estimator": label,
            "parameter": self.names,
            "coverage": covered,
            "coverage_error": np.sqrt(covered * (1 - covered) / self.repeats),
            "bias": bias,
            "bias_error": bias_error,
            "width": width,
            "failed": self.repeats - self.answers,
            "coverage_of_answers": answered,
            "flagged": self.flagged,
        }
        return pd.DataFrame(columns | ({"rank_p": self._uniformity()} if self.ranked else {}))

    def _uniformity(self) -> Any:
        from scipy.stats import chisquare

        return chisquare(rank_counts(self.ranks)).pvalue if self.answers else np.nan


def rank_counts(ranks: Array) -> Array:
    """`(answers, parameters)` to a histogram, `(bins, parameters)`, with 5 or more to a bin."""
    bins = next((bins for bins in (20, 10, 5) if len(ranks) >= 5 * bins), 2)
    counts = [np.bincount(column // (RANKS // bins), minlength=bins) for column in ranks.T]
    return np.array(counts).T
