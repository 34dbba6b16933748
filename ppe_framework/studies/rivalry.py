"""A study file's `[choose]`: rival models on its data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ppe_framework.base.errors import CheckWarning
from ppe_framework.base.silence import silenced
from ppe_framework.estimation.choose import choose
from ppe_framework.problem.statement import Problem
from ppe_framework.results.choice import Choice
from ppe_framework.studies.report import Findings
from ppe_framework.studies.tables import Block


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rivalry(Findings):
    choice: Choice

    heading = "Choice of model"

    @classmethod
    def run(cls, rivals: Mapping[str, Problem], seed: int, **arguments: Any) -> Rivalry:
        with silenced(category=CheckWarning):  # the remarks name them
            choice = choose(rivals, seed=seed, **arguments)
        table, best = choice.table.reset_index(), rivals[choice.best]
        return cls(table=table, problem=best, level=0.95, seed=seed, choice=choice)

    def _blocks(self) -> list[Block]:
        header, *rows = self.choice.rows()
        remarks = [("note", remark) for remark in self.choice.remarks()]
        return [Block(self.choice.verdict, header, rows), Block("Also:", (), remarks)]

    def _figures(self) -> list[tuple[Any, str]]:
        return [(self.choice.plot(), "The rivals' curves over the data")]
