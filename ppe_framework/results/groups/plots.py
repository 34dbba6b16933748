"""Plots by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from ppe_framework.results.groups.views import Views
from ppe_framework.results.plots.corner import chosen_columns, corner_inches, draw_corner
from ppe_framework.results.plots.figures import (
    as_entry,
    hide_inner_labels,
    new_figure,
    scale_for,
)
from ppe_framework.results.plots.fit import draw_fits
from ppe_framework.results.plots.series import FitSeries, Wanted, series_of
from ppe_framework.results.record import Record

MOST_PANELS = 25
PANEL_INCHES = 2.3, 1.9


def group_series(views: Views, codes: Sequence[int], wanted: Wanted | None) -> Iterator[FitSeries]:
    labels = views.dataset.grouping.labels.labels
    for code in codes:
        for series in series_of(views.of_group(code), 0, wanted):
            name, title = (
                ", ".join(filter(None, [str(labels[code]), own]))
                for own in (series.name, series.title)
            )
            yield replace(series, name=name, title=as_entry(title))


def overview(result: Record, views: Views, codes: Sequence[int], parameters: Any) -> Figure:
    columns, grid = chosen_columns(result, parameters), Grid(views, codes)
    width, height = grid.inches[0], max(corner_inches(len(columns)), grid.inches[1])
    figure = new_figure((width + height, height))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[width, height])[0]
    grid.draw(left)
    draw_corner(right, result, columns)
    return figure


class Grid:
    """A panel for each series of the first few groups, with its data, its fit and its band."""

    def __init__(self, views: Views, codes: Sequence[int]) -> None:
        every = list(islice(group_series(views, codes, None), MOST_PANELS + 1))
        self.shown, self.is_whole = every[:MOST_PANELS], len(every) <= MOST_PANELS
        self.across = int(np.ceil(np.sqrt(len(self.shown))))
        self.down = -(-len(self.shown) // self.across)
        self.inches = np.maximum(np.multiply([self.across, self.down], PANEL_INCHES), (5, 3.8))

    def figure(self) -> Figure:
        self.draw(figure := new_figure(self.inches))
        return figure

    def draw(self, figure: FigureBase) -> None:
        """The panels share their x axis, and those that show the same quantity their y axis."""
        firsts: dict[str, Axes] = {}
        x, count = np.concatenate([series.x for series in self.shown]), len(self.shown)
        is_one = len({series.y_label for series in self.shown}) == 1
        for i, series in enumerate(self.shown):
            shared = {
                "sharex": next(iter(firsts.values()), None),
                "sharey": firsts.get(series.y_label),
            }
            axes = figure.add_subplot(self.down, self.across, i + 1, **shared)
            firsts.setdefault(series.y_label, axes)
            draw_fits(
                axes, [replace(series, name="")], scale_for(x[np.isfinite(x)]), has_legend=False
            )
            hide_inner_labels(axes, i + self.across < count, is_one and i % self.across > 0)
        figure.legend(
            *axes.get_legend_handles_labels(),
            loc="outside lower center",
            ncols=5,
            fontsize="small",
            frameon=False,
        )
        if not self.is_whole:
            note = f"Only the first {MOST_PANELS} series are shown. Choose others with group=[...]."
            figure.suptitle(note, fontsize="small")
