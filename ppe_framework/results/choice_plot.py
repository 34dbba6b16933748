"""Rival fits over their data, above the residuals of each."""

import sys
from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase

from ppe_framework.results.figures import OVERVIEW_PANELS, Picture
from ppe_framework.results.fit_plot import MOST_ERROR_BARS, Series, as_label, series_of
from ppe_framework.results.predicting import chosen_dataset
from ppe_framework.results.record import Record

COLOURS = "#d9541e", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d"
DATA_COLOUR = "#333333"
PANEL_INCHES = 6.8, 5.2


def rivals_figure(
    results: Mapping[Any, Record], weights: Mapping[Any, float], dataset: int | None
) -> Figure:
    colours = dict(zip(results, cycle(COLOURS), strict=False))
    ranked = sorted(results, key=lambda label: -weights[label])
    every = {label: _series(results[label], dataset) for label in ranked}
    count = len(every[ranked[0]])
    across, down = 1 + (count > 1), 1 + (count > 2)
    pyplot, size = sys.modules.get("matplotlib.pyplot"), np.multiply(PANEL_INCHES, [across, down])
    figure = (pyplot.figure if pyplot else Picture)(figsize=tuple(size), layout="constrained")
    places = [figure] if count == 1 else figure.subfigures(down, across, squeeze=False).flat
    for i, place in zip(range(count), places, strict=False):
        rivals = {
            f"{as_label(str(label))['label']} (weight {weights[label]:.2f})": (
                one[i],
                colours[label],
            )
            for label, one in every.items()
            if len(one) == count
        }
        _draw(place, rivals)
    return figure


def _series(result: Record, dataset: int | None) -> list[Series]:
    indices = range(len(result.stated_problem.datasets))
    if dataset is not None:
        chosen_dataset(result, dataset)
    wanted = indices if dataset is None else [indices[dataset]]
    return list(islice((one for i in wanted for one in series_of(result, i)), OVERVIEW_PANELS))


def _draw(figure: FigureBase, rivals: Mapping[str, tuple[Series, str]]) -> None:
    """The first of `rivals` sets the axes."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    first = next(iter(rivals.values()))[0]
    size = np.clip(40 / len(first.x) ** 0.4, 0.7, 4.5)
    dots: dict[str, Any] = {
        "marker": "o",
        "linestyle": "",
        "markersize": size,
        "markeredgewidth": 0,
    }
    dots["rasterized"] = len(first.x) > 5000
    handles = top.plot(first.x, first.y, color=DATA_COLOUR, **dots)
    if len(first.x) <= MOST_ERROR_BARS and np.isfinite(first.y_sigma).any():
        top.errorbar(first.x, first.y, first.y_sigma, fmt="none", color=DATA_COLOUR, linewidth=0.6)
    for (series, colour), style in zip(
        rivals.values(), cycle(("-", "--", "-.", ":")), strict=False
    ):
        if np.array_equal(series.x, first.x, equal_nan=True):
            handles += top.plot(*series.curve[:2], color=colour, linestyle=style, linewidth=1.5)
        else:  # it has other predictors, so it has a value only at each observation
            order = np.argsort(series.curve[0])
            fitted = (
                np.interp(series.x, *series.curve[:2, order]) if len(order) else np.nan * first.x
            )
            handles += top.plot(first.x, fitted, color=colour, marker="x", linestyle="")
        bottom.plot(first.x, series.residuals, color=colour, **dots)
    bottom.axhline(0, color=DATA_COLOUR, linewidth=0.8)
    steps = np.diff(first.curve[0])
    if len(steps) > 1 and first.curve[0, 0] > 0 and steps.min() > 0 and steps[-1] > 100 * steps[0]:
        top.set_xscale("log")
    top.yaxis.set_label_text(**as_label(first.y_label))
    bottom.xaxis.set_label_text(**as_label(first.x_label))
    bottom.set_ylabel("residual / \N{GREEK SMALL LETTER SIGMA}")
    top.set_title(first.title, fontsize="small", loc="left")
    place = "best" if len(first.x) < 20_000 else "upper right"
    for text in top.legend(handles, ["data", *rivals], loc=place, fontsize="small").get_texts():
        text.set(parse_math=False, usetex=False)
