"""Lay out a result's plots: in one figure for `plot`, and one by one for the report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from matplotlib.figure import Figure, FigureBase

from ppe_framework.results.plots.corner import (
    beside_corner,
    chosen_columns,
    corner_inches,
    draw_corner,
)
from ppe_framework.results.plots.figures import OVERVIEW_PANELS, Picture, new_figure
from ppe_framework.results.plots.fit import draw_fits, draw_residuals
from ppe_framework.results.plots.series import (
    FitSeries,
    Wanted,
    dataset_indices,
    in_the_plane,
    series_of,
)
from ppe_framework.results.record import Record

REPORT_PANELS = 24  # figures: more make a page that is slow to write
PANEL_INCHES = 5.4, 4.6  # the width and height of one series with its residuals


class Panel(NamedTuple):
    draw: Callable[[FigureBase, FitSeries], None]
    series: FitSeries


def overview(result: Record, parameters: Sequence[str] | None, dataset: int | None) -> Figure:
    columns = chosen_columns(result, parameters)
    panels, note = _panels(result, dataset, OVERVIEW_PANELS)
    if not panels:
        draw_corner(figure := new_figure([corner_inches(len(columns))] * 2), result, columns)
        return figure
    across, down = 1 + (len(panels) > 2), 1 + (len(panels) > 1)

    def draw_panels(figure: FigureBase) -> None:
        places = figure.subfigures(down, across, squeeze=False).flat
        for place, (draw, series) in zip(places, panels, strict=False):
            draw(place, series)
        if note:
            figure.suptitle(note, fontsize="small")

    inches = across * PANEL_INCHES[0], PANEL_INCHES[1] * (1 if down == 1 else 1.6)
    return beside_corner(result, columns, inches, draw_panels)


def separate_figures(result: Record) -> Iterator[tuple[Figure, str]]:
    """Each figure with a description. They leave pyplot alone."""
    panels, note = _panels(result, None, REPORT_PANELS)
    for draw, series in panels:
        figure = Picture(figsize=(7.5, 5), layout="constrained")
        draw(figure, series)
        if note and series is panels[-1].series:
            figure.supxlabel(note, fontsize="small")
        yield figure, f"{series.y_label} against {series.x_label}, with the fit"
    columns = chosen_columns(result, None)
    side = corner_inches(len(columns))
    figure = Picture(figsize=(side, side), layout="constrained")
    draw_corner(figure, result, columns)
    yield figure, "The parameters' distribution, one by one and in pairs"


def _panels(result: Record, only: int | None, most: int) -> tuple[list[Panel], str]:
    wanted = dataset_indices(result, only)
    every = (panel for index in wanted for panel in _panels_of(result, index))
    panels = list(islice(every, most + 1))
    hint = " Choose others with plot(dataset=...)." if len(wanted) > 1 else ""
    return panels[:most], f"Only the first {most} series are shown.{hint}" * (len(panels) > most)


def _panels_of(result: Record, index: int) -> Iterator[Panel]:
    """Complex data are shown in the plane and as magnitude and phase too."""
    dataset = result.problem.datasets[index]
    every = series_of(result, index, Wanted(components=hasattr(dataset.model, "components")))
    polar = series_of(result, index, Wanted(polar=True))
    for series in every:
        yield Panel(_draw_fit, series)
        if dataset.observations.is_complex:
            yield Panel(_draw_fit, imaginary := next(every))
            yield Panel(_draw_plane, in_the_plane(series, imaginary))
            magnitude, phase = islice(polar, 2)
            yield Panel(partial(_draw_polar, phase=phase), magnitude)


def _draw_fit(figure: FigureBase, series: FitSeries) -> None:
    """The fit above its residuals."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    draw_fits(top, every := [replace(series, name="")])
    draw_residuals(bottom, every)
    top.set_xlabel("")


def _draw_plane(figure: FigureBase, series: FitSeries) -> None:
    (axes := figure.subplots()).set_aspect("equal", adjustable="datalim")
    draw_fits(axes, [replace(series, name="")], "linear")


def _draw_polar(figure: FigureBase, magnitude: FitSeries, phase: FitSeries) -> None:
    for axes, series in zip(figure.subplots(2, sharex=True), (magnitude, phase), strict=True):
        label = series.y_label.rpartition(", ")[2]  # half a panel has no room for y's title
        draw_fits(axes, [replace(series, name="", y_label=label)], has_legend=False)
        axes.label_outer()
