"""What the findings of any study offer: text, a CSV file, and an HTML page that stands alone."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from ppe_framework.base.files import PathLike
from ppe_framework.estimation.estimate import core_versions
from ppe_framework.problem.statement import Problem
from ppe_framework.results.display.page import environment, write_page
from ppe_framework.results.display.spreadsheets import write_csv
from ppe_framework.results.display.text import aligned

if TYPE_CHECKING:
    import pandas as pd


class Section(NamedTuple):
    """A table of text with the sentences that introduce it. Without a header, it is a list."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study:
    table: pd.DataFrame
    problem: Any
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
        paragraphs = []
        for caption, header, rows in (one for one in self._sections() if one.rows):
            lines = [textwrap.fill(caption, 100)]
            if header:
                lines += aligned([header, *rows], "<" * len(header))
            else:
                lines += [
                    textwrap.fill(f"  {a}: {b}", 100, subsequent_indent=" " * 4) for a, b in rows
                ]
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs)

    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def _figures(self) -> list[tuple[Any, str]]:
        """Each with a description."""
        raise NotImplementedError

    def _problems(self) -> list[Problem]:
        return [self.problem]

    def _versions(self) -> dict[str, str]:
        return {}


def write_report(
    path: PathLike, studies: list[Study], title: str = "Study", data: str = "", config: str = ""
) -> None:
    from ppe_framework.results.storage.models import model_listing

    template = files("ppe_framework.studies").joinpath("report.html").read_text(encoding="utf-8")
    datasets = [dataset for one in studies[0]._problems() for dataset in one.datasets]
    content = {
        "sections": [(one.heading, one._sections(), one._figures()) for one in studies],
        "models": dict.fromkeys(model_listing(dataset.model) for dataset in datasets),
        "versions": core_versions() | {k: v for one in studies for k, v in one._versions().items()},
    }
    page = environment().from_string(template)
    write_page(path, page.render(content, title=title, data=data, config=config))


def by_parameter(table: pd.DataFrame) -> list[Any]:
    return [row for _, rows in table.groupby("parameter", sort=False) for row in rows.itertuples()]


def number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)
