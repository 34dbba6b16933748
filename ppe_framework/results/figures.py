"""Lay out a result's plots: in one figure for `plot`, and one by one for the report."""

import sys
from collections.abc import Iterator, Sequence
from itertools import islice

from matplotlib.figure import Figure

from ppe_framework.results.corner import chosen_columns, draw_corner
from ppe_framework.results.fit_plot import Series, draw_fit, series_of
from ppe_framework.results.page import png
from ppe_framework.results.predicting import chosen_dataset
from ppe_framework.results.record import Record

OVERVIEW_PANELS, REPORT_PANELS = 4, 24
PANEL_INCHES = 5.4, 4.6


class Picture(Figure):
    """A figure that pyplot does not know of, which still shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        return png(self, self.dpi)


def overview(result: Record, parameters: Sequence[str] | None, dataset: int | None) -> Figure:
    columns = chosen_columns(result, parameters)
    if dataset is not None:
        chosen_dataset(result, dataset)
    panels, note = _panels(result, dataset, OVERVIEW_PANELS)
    across, down = (1 + (len(panels) > 2), 1 + (len(panels) > 1)) if panels else (0, 1)
    side = _corner_inches(len(columns))
    height = max(side, PANEL_INCHES[1] * (1 if down == 1 else 1.6))
    size = across * PANEL_INCHES[0] + height, height
    pyplot = sys.modules.get("matplotlib.pyplot")
    figure = (pyplot.figure if pyplot else Picture)(figsize=size, layout="constrained")
    if not panels:
        draw_corner(figure, result, columns)
        return figure
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[size[0] - height, height])[0]
    places = left.subfigures(down, across, squeeze=False).flat
    for place, series in zip(places, panels, strict=False):
        draw_fit(place, series)
    if note:
        left.suptitle(note, fontsize="small")
    draw_corner(right, result, columns)
    return figure


def separate_figures(result: Record) -> Iterator[tuple[Figure, str]]:
    """Each figure with a description. They leave pyplot alone."""
    panels, note = _panels(result, None, REPORT_PANELS)
    for series in panels:
        figure = Picture(figsize=(7.5, 5), layout="constrained")
        draw_fit(figure, series)
        if note and series is panels[-1]:
            figure.supxlabel(note, fontsize="small")
        yield figure, f"{series.y_label} against {series.x_label}, with the fit and its residuals"
    columns = chosen_columns(result, None)
    side = _corner_inches(len(columns))
    figure = Picture(figsize=(side, side), layout="constrained")
    draw_corner(figure, result, columns)
    yield figure, "The parameters' distribution, one by one and in pairs"


def _panels(result: Record, only: int | None, most: int) -> tuple[list[Series], str]:
    indices = range(len(result.problem.datasets) if result.problem else 0)
    wanted = indices if only is None else [indices[only]]
    every = (series for index in wanted for series in series_of(result, index))
    panels = list(islice(every, most + 1))
    hint = " Choose others with plot(dataset=...)." if len(wanted) > 1 else ""
    return panels[:most], f"Only the first {most} series are shown.{hint}" * (len(panels) > most)


def _corner_inches(count: int) -> float:
    return max(4.2, 1.4 + 1.25 * count)
