"""Rival fits over their data, above the residuals of each."""

from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure, FigureBase

from ppe_framework.results.plots.figures import (
    COLOURS,
    FIT_COLOUR,
    OVERVIEW_PANELS,
    as_label,
    dots,
    new_figure,
    scale_for,
    set_axis,
)
from ppe_framework.results.plots.fit import MOST_ERROR_BARS, RESIDUAL
from ppe_framework.results.plots.series import FitSeries, Wanted, dataset_indices, series_of
from ppe_framework.results.record import Record

DATA_COLOUR = "#333333"
PANEL_INCHES = 6.8, 5.2


class RivalFit(NamedTuple):
    label: str
    colour: str
    series: FitSeries


def rivals_figure(
    results: Mapping[Any, Record], weights: Mapping[Any, float], dataset: int | None
) -> Figure:
    colours = dict(zip(results, cycle((FIT_COLOUR, *COLOURS)), strict=False))
    ranked = sorted(results, key=lambda label: -weights[label])
    every = {label: _series(results[label], dataset) for label in ranked}
    panels = max(every.values(), key=len)
    count = min(len(panels), OVERVIEW_PANELS)
    across, down = 1 + (count > 1), 1 + (count > 2)
    figure = new_figure(np.multiply(PANEL_INCHES, [across, down]))
    places = [figure] if count == 1 else figure.subfigures(down, across, squeeze=False).flat
    for i, place in zip(range(count), places, strict=False):
        rivals = [
            RivalFit(f"{as_label(str(k))['label']} (weight {weights[k]:.2f})", colours[k], series)
            for k, own in every.items()
            for series in (own if len(own) == 1 else own[i : i + 1])  # one curve serves all groups
        ]
        _draw(place, panels[i], rivals)
    if len(panels) > count:
        figure.suptitle(f"Only the first {count} series are shown.", fontsize="small")
    return figure


def _series(result: Record, dataset: int | None) -> list[FitSeries]:
    wanted = dataset_indices(result, dataset)
    every = (one for i in wanted for one in series_of(result, i, Wanted(band=False)))
    return list(islice(every, OVERVIEW_PANELS + 1))


def _draw(figure: FigureBase, first: FitSeries, rivals: list[RivalFit]) -> None:
    """`first` gives the data and the axes."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    marks = dots(len(first.x))
    handles = top.plot(first.x, first.y, color=DATA_COLOUR, **marks)
    if len(first.x) <= MOST_ERROR_BARS and np.isfinite(first.y_sigma).any():
        top.errorbar(first.x, first.y, first.y_sigma, fmt="none", color=DATA_COLOUR, linewidth=0.6)
    for (_, colour, series), style in zip(rivals, cycle(("-", "--", "-.", ":")), strict=False):
        has_same_rows = np.array_equal(series.y, first.y, equal_nan=True)
        if has_same_rows and not np.array_equal(series.x, first.x, equal_nan=True):
            # It has other predictors, so it has a value only at each observation.
            curve = series.curve[:2, np.argsort(series.curve[0])]
            fitted = np.interp(series.x, *curve) if curve.size else np.nan * first.x
            handles += top.plot(first.x, fitted, color=colour, marker="x", linestyle="")
        else:
            handles += top.plot(*series.curve[:2], color=colour, linestyle=style, linewidth=1.5)
        if has_same_rows:
            bottom.plot(first.x, series.residuals, color=colour, **marks)
    bottom.axhline(0, color=DATA_COLOUR, linewidth=0.8)
    set_axis(top, "y", first.y_label, first.y)
    set_axis(bottom, "x", first.x_label, first.x, scale_for(first.x))
    bottom.set_ylabel(RESIDUAL)
    top.set_title(first.title, fontsize="small", loc="left")
    place = "best" if len(first.x) < 20_000 else "upper right"
    labels = ["data", *(one.label for one in rivals)]
    for text in top.legend(handles, labels, loc=place, fontsize="small").get_texts():
        text.set(parse_math=False, usetex=False)
