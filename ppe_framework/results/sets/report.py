"""The report of many separate fits."""

from collections.abc import Iterator, Mapping
from typing import Any

from ppe_framework.base.files import PathLike
from ppe_framework.results.display.markup import Tabular
from ppe_framework.results.display.page import render, write_page
from ppe_framework.results.sets.plots import USUAL_FITS

MOST_DRAWN = 96  # sets: more make a page that is slow to write


def write_report(fits: Any, path: PathLike, tables: Mapping[str, Tabular], **head: str) -> None:
    """`head` is the page's title and source."""
    named = {f"Fitted parameters, by {fits.method} with seed {fits.seed}": fits, **tables}
    sections = {heading: (one.printed().rows, one.remarks()) for heading, one in named.items()}
    write_page(path, render("sets.html", **head, sections=sections, figures=_figures(fits)))


def _figures(fits: Any) -> Iterator[tuple[Any, str]]:
    yield fits.plot(), "Each parameter over the sets"
    if fits.members and len(fits.shape) == 1 and len(fits) <= MOST_DRAWN:
        for first in range(0, len(fits), USUAL_FITS):
            yield fits.plot_fits(range(len(fits))[first : first + USUAL_FITS]), "Data and fits"
    elif fits.members:
        yield fits.plot_fits(), "Data and fits of some of the sets"
