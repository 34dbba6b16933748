"""The further tables that `ppe fit` prints, for one fit or for many."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ppe_framework.cli.arguments import Derivations
from ppe_framework.results.display.markup import Printed, Tabular
from ppe_framework.results.display.text import aligned, printable, rounded
from ppe_framework.results.result import Result
from ppe_framework.results.sets.sets import Sets

FORMATS = {
    "share": "{:.1%}".format,
    "contribution": lambda value: rounded(value, value),
    "dof": "{:.3g}".format,
}


@dataclass(frozen=True)
class PrintedBudget(Tabular):
    frame: pd.DataFrame

    def printed(self) -> Printed:
        columns = [[name, *map(FORMATS.get(name, str), self.frame[name])] for name in self.frame]
        rows = [[*map(printable, row)] for row in zip(*columns, strict=True)]
        return Printed(rows, "".join("n" if name in FORMATS else "t" for name in self.frame))

    def __str__(self) -> str:
        rows, kinds = self.printed()
        return "\n".join(aligned(rows, "<" * kinds.count("t")))


def budget_of(result: Result, derived: Any) -> pd.DataFrame:
    """That of what was derived, or else of the model's parameters."""
    own = result.problem.parameters
    return (derived or result.derive(list(own.names[: own.model_size]))).budget()


def with_intervals(sets: Sets, wanted: Derivations) -> list[object]:
    """The sets, and then each one's intervals, if others than the usual were asked for."""
    if wanted.interval == (0.95, "both"):
        return [sets]
    rows = sets.printed_intervals(*wanted.interval).rows
    return [sets, "\n".join([f"{100 * wanted.level:g}% intervals:", *aligned(rows)])]
