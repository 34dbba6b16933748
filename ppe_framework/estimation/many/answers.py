"""What is found for some of the sets, and where all of that is gathered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from textwrap import shorten
from typing import Any

import numpy as np

from ppe_framework.base.errors import ConvergenceError, Error, IdentifiabilityError, explain, listed
from ppe_framework.base.types import Array
from ppe_framework.results.result import Result
from ppe_framework.results.sets.marginals import LEVELS, Marginals, Tabulated
from ppe_framework.results.sets.sets import OK

LONGEST_CAUSE = 200  # characters, so that a table stays readable
KEPT_DRAWS = 4000  # of a sampled set, for what is derived from it
UNFINISHED = "the run was stopped before this set was fitted"


@dataclass(frozen=True)
class Answer:
    """For these `sets`: `best`, `mean` and `std`, `(k, len(names))`, and their `marginals`.

    `doubts` has for each set the names of the checks that it failed, as one text.
    """

    sets: Array
    best: Array
    mean: Array
    std: Array
    marginals: Marginals
    doubts: Array

    def interval(self, level: float) -> Array:
        """`(2, k, len(names))`."""
        return np.array([self.marginals.quantile((1 + side * level) / 2) for side in (-1, 1)])

    def __getitem__(self, some: Array) -> "Answer":
        return Answer(*(getattr(self, one.name)[some] for one in fields(self)))

    @classmethod
    def of(cls, result: Result, index: int, names: tuple[str, ...]) -> "Answer":
        def row(values: Any, missing: Any = np.nan) -> Array:
            return np.array([[values.get(name, missing) for name in names]])

        ends = np.array([row(result.own_interval(level), (np.nan, np.nan)) for level in LEVELS])
        quantiles = np.concatenate([ends[::-1, ..., 0], [row(result.median)], ends[..., 1]])
        failed = ", ".join(name for name, check in result.checks.items() if not check.passed)
        best, mean, std = map(row, (result.best, result.mean, result.std))
        at = [result.names.index(name) if name in result.names else 0 for name in names]
        draws = () if result.approximation else (result.samples[:KEPT_DRAWS, at],)
        marginals = Tabulated(quantiles, cov=result.corr[np.ix_(at, at)][None], draws=draws)
        return cls(np.array([index]), best, mean, std, marginals, np.array([failed], object))


@dataclass
class BlockResult:
    """The `answers` of some sets, those that `failed` by cause, and those left to do `alone`.

    `ran` has the solver and the search that gave the answers. `limits` has, by set, the one-sided
    limits that its checks found.
    """

    answers: list[Answer] = field(default_factory=list)
    failed: list[tuple[str, Array]] = field(default_factory=list)
    limits: dict[int, Any] = field(default_factory=dict)
    alone: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    ran: dict[str, Any] = field(default_factory=dict)


def doubts_of(failed: Mapping[str, Array], count: int) -> Array:
    """For each of `count` sets, the names of the checks that it `failed`, as one text."""
    codes = sum((fails << i for i, fails in enumerate(failed.values())), np.zeros(count, dtype=int))
    texts = np.empty(codes.max(initial=0) + 1, dtype=object)
    for code in np.flatnonzero(np.bincount(codes)):
        texts[code] = ", ".join(name for i, name in enumerate(failed) if code >> i & 1)
    return texts[codes]


def cause_of(error: Exception) -> str:
    """Sets that fail alike have the same, unless the error names a value."""
    if isinstance(error, IdentifiabilityError):
        return f"the data do not determine {listed(error.parameters)}"
    if isinstance(error, ConvergenceError):
        return "did not converge"
    return shorten(str(error) if isinstance(error, Error) else explain(error), LONGEST_CAUSE)


class Ledger:
    """The answers of all the sets, which have this `shape`."""

    def __init__(self, names: tuple[str, ...], shape: tuple[int, ...]) -> None:
        self.names, self.shape, count = names, shape, math.prod(shape)
        self.moments = np.full((3, len(names), count), np.nan)
        self.codes, self.doubts = np.zeros((2, count), dtype=np.int32)
        self.causes, self.texts = {OK: 0}, {"": 0}
        self.marginals: list[Marginals] = []
        self._single: list[Any] = []
        self.limits: dict[int, Any] = {}
        self.answered = self.done = 0
        self.ran: dict[str, Any] = {}

    def enter(self, outcome: BlockResult) -> None:
        self.ran = outcome.ran | self.ran  # the first answers are those of the largest batch
        self.limits |= outcome.limits
        for cause, sets in (pair for pair in outcome.failed if len(pair[1])):
            self.codes[sets] = self.causes.setdefault(cause, len(self.causes))
            self.done += len(sets)
        for answer in (answer for answer in outcome.answers if len(answer.sets)):
            sets, marginals = answer.sets, replace(answer.marginals, rows=answer.sets)
            self.moments[..., sets] = answer.best.T, answer.mean.T, answer.std.T
            some = np.flatnonzero(answer.doubts != "")
            for text in dict.fromkeys(texts := answer.doubts[some].tolist()):
                self.texts.setdefault(text, len(self.texts))
            self.doubts[sets[some]] = [self.texts[text] for text in texts]
            is_single = len(sets) == 1 and isinstance(marginals, Tabulated)
            (self._single if is_single else self.marginals).append(marginals)
            self.answered, self.done = self.answered + len(sets), self.done + len(sets)

    def stop(self) -> None:
        """Give the sets that have neither an answer nor a cause the cause that the run stopped."""
        waiting = self.codes == 0
        for marginals in (*self.marginals, *self._single):
            waiting[marginals.rows] = False
        self.moments[..., waiting], self.doubts[waiting] = np.nan, 0
        self.enter(BlockResult(failed=[(UNFINISHED, np.flatnonzero(waiting))]))

    def fields(self) -> dict[str, Any]:
        """Those of `Fits`."""
        best, mean, std = (
            dict(zip(self.names, one.reshape(-1, *self.shape), strict=True)) for one in self.moments
        )
        return {
            "best": best,
            "mean": mean,
            "std": std,
            "marginals": (*self.marginals, *Tabulated.join(self._single)),
            "codes": self.codes.reshape(self.shape),
            "causes": tuple(self.causes),
            "doubt_codes": self.doubts.reshape(self.shape),
            "doubt_texts": tuple(self.texts),
            "limits": tuple((i, *one) for i, own in self.limits.items() for one in own.items()),
        }
