"""What the findings of any study offer: text, a CSV file, and an HTML page that stands alone."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ppe_framework.base.files import PathLike
from ppe_framework.estimation.estimate import core_versions
from ppe_framework.problem.statement import Problem
from ppe_framework.results.page import environment, write_page
from ppe_framework.results.spreadsheets import write_csv
from ppe_framework.studies import tables

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Findings:
    table: pd.DataFrame
    problem: Problem
    level: float
    seed: int

    @property
    def heading(self) -> str:
        return type(self).__name__

    def to_csv(self, path: PathLike) -> None:
        """Write `table`, such that a spreadsheet takes no text for a formula."""
        write_csv(self.table, path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML file."""
        write_report(path, [self])

    def __repr__(self) -> str:
        return tables.as_text(self._blocks())

    def _blocks(self) -> list[tables.Block]:
        raise NotImplementedError

    def _figures(self) -> list[tuple[Any, str]]:
        """Each with a description."""
        raise NotImplementedError

    def _versions(self) -> dict[str, str]:
        return {}


def write_report(
    path: PathLike, studies: list[Findings], title: str = "Study", data: str = "", config: str = ""
) -> None:
    from ppe_framework.results.storage.models import model_listing

    template = files("ppe_framework.studies").joinpath("report.html").read_text(encoding="utf-8")
    content = {
        "sections": [(one.heading, one._blocks(), one._figures()) for one in studies],
        "models": [model_listing(dataset.model) for dataset in studies[0].problem.datasets],
        "versions": core_versions() | {k: v for one in studies for k, v in one._versions().items()},
    }
    page = environment().from_string(template)
    write_page(path, page.render(content, title=title, data=data, config=config))
