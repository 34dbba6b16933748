"""Plots by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ppe_framework.results.groups.views import Views
from ppe_framework.results.plots.figures import as_entry
from ppe_framework.results.plots.grid import Grid
from ppe_framework.results.plots.series import FitSeries, Wanted, series_of

MOST_PANELS = 25  # more show more groups, but each smaller, and take longer to draw


def group_series(views: Views, codes: Sequence[int], wanted: Wanted | None) -> Iterator[FitSeries]:
    labels = views.dataset.grouping.labels.labels
    for code in codes:
        for series in series_of(views.of_group(code), 0, wanted):
            name, title = (
                ", ".join(filter(None, [str(labels[code]), own]))
                for own in (series.name, series.title)
            )
            yield replace(series, name=name, title=as_entry(title))


def grid_of(views: Views, codes: Sequence[int]) -> Grid:
    """A panel for each series of the first few groups, with its data, its fit and its band."""
    every = list(islice(group_series(views, codes, None), MOST_PANELS + 1))
    note = f"Only the first {MOST_PANELS} series are shown. Choose others with group=[...]."
    panels = [(one.title, [replace(one, name="", title="")]) for one in every[:MOST_PANELS]]
    return Grid(panels, note=note if len(every) > MOST_PANELS else None)
