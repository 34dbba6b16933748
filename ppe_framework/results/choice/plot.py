"""Rival fits over their data, above the residuals of each."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure, FigureBase

from ppe_framework.base.errors import InputError
from ppe_framework.results.plots.figures import (
    COLOURS,
    FIT_COLOUR,
    OVERVIEW_PANELS,
    as_entry,
    dots,
    new_figure,
    scale_for,
    set_axis,
)
from ppe_framework.results.plots.fit import NO_DATA, RESIDUAL, draw_fits
from ppe_framework.results.plots.legends import add_legend
from ppe_framework.results.plots.series import FitSeries, Wanted, dataset_indices, series_of
from ppe_framework.results.record import Record

DATA_COLOUR = "#333333"  # neutral, since the rivals have the colours
PANEL_INCHES = 6.8, 5.2  # the width and height of one series with its residuals


class RivalFit(NamedTuple):
    label: str
    colour: str
    series: FitSeries


def rivals_figure(
    results: Mapping[Any, Record],
    weights: Mapping[Any, float],
    dataset: int | None,
    xscale: str | None,
    yscale: str | None,
) -> Figure:
    colours = dict(zip(results, cycle((FIT_COLOUR, *COLOURS)), strict=False))
    ranked = sorted(results, key=lambda label: -weights[label])
    every = {label: _series(results[label], dataset, xscale) for label in ranked}
    panels = max(every.values(), key=len)
    if not panels:
        raise InputError(NO_DATA)
    count = min(len(panels), OVERVIEW_PANELS)
    across, down = 1 + (count > 1), 1 + (count > 2)
    figure = new_figure(np.multiply(PANEL_INCHES, [across, down]))
    places = [figure] if count == 1 else figure.subfigures(down, across, squeeze=False).flat
    for i, place in zip(range(count), places, strict=False):
        rivals = [
            RivalFit(f"{as_entry(k)} (weight {weights[k]:.2f})", colours[k], series)
            for k, own in every.items()
            for series in (own if len(own) == 1 else own[i : i + 1])  # one curve serves all groups
        ]
        _draw(place, panels[i], rivals, xscale, yscale)
    if len(panels) > count:
        figure.suptitle(f"Only the first {count} series are shown.", fontsize="small")
    return figure


def _series(result: Record, dataset: int | None, xscale: str | None) -> list[FitSeries]:
    indices, wanted = dataset_indices(result, dataset), Wanted(xscale, band=False, smooth=True)
    every = (one for i in indices for one in series_of(result, i, wanted))
    return list(islice(every, OVERVIEW_PANELS + 1))


def _draw(
    figure: FigureBase,
    first: FitSeries,
    rivals: list[RivalFit],
    xscale: str | None,
    yscale: str | None,
) -> None:
    """`first` gives the data and the axes."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    data, marks = replace(first, name="", curve=first.curve[:, :0]), dots(len(first.x))
    draw_fits(top, [data], xscale, yscale, DATA_COLOUR, has_legend=False)
    of_data = top.dataLim.intervaly.copy()  # a poor rival must not set the axis
    for (label, colour, series), style in zip(rivals, cycle(("-", "--", "-.", ":")), strict=False):
        has_same_rows = np.array_equal(series.y, first.y, equal_nan=True)
        if has_same_rows and not np.array_equal(series.x, first.x, equal_nan=True):
            # It has other predictors, so it has a value only at each observation.
            curve = series.curve[:2, np.argsort(series.curve[0])]
            fitted = np.interp(series.x, *curve) if curve.size else np.nan * first.x
            top.plot(first.x, fitted, color=colour, marker="x", linestyle="", label=label)
        else:
            top.plot(*series.curve[:2], color=colour, linestyle=style, linewidth=1.5, label=label)
        if has_same_rows:
            bottom.plot(first.x, series.residuals, color=colour, zorder=-len(bottom.lines), **marks)
    bottom.axhline(0, color=DATA_COLOUR, linewidth=0.8)
    set_axis(bottom, "x", first.x_label, first.x, scale_for(first.x, xscale))
    bottom.set_ylabel(RESIDUAL)
    top.set_xlabel("")
    top.dataLim.intervaly = of_data
    add_legend(top, markerscale=4.5 / marks["ms"])
