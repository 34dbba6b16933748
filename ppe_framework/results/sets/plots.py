"""Plots of many fits: each parameter over the sets, and a grid of the fits themselves."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import Error, InputError, suggestion
from ppe_framework.base.types import Array
from ppe_framework.problem.captions import Caption
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.plots.figures import (
    DATA_COLOUR,
    as_entry,
    as_label,
    dots,
    fonts_for,
    new_figure,
)
from ppe_framework.results.plots.fit import SeriesSelection, chosen_series
from ppe_framework.results.plots.grid import Grid
from ppe_framework.results.plots.series import FitSeries, Wanted
from ppe_framework.results.record import Record
from ppe_framework.results.sets.sets import Sets
from ppe_framework.results.storage.models import AbsentModel

MOST_PARAMETERS = 12  # shown unless some are named: more make a very tall figure
USUAL_FITS, MOST_FITS = 24, 400  # panels of a grid: more are slow to draw
MOST_NAMED, MOST_BARS = 40, 300  # sets
FAILED_COLOUR = "0.85"  # the grey of a set that has no answer


def overview(sets: Sets, parameters: Sequence[str] | str | None, units: Any) -> Figure:
    names = [parameters] if isinstance(parameters, str) else parameters
    names = list(names or sets.names[:MOST_PARAMETERS])
    for name in (name for name in names if name not in sets.names):
        raise InputError(f"{name!r} is not a parameter. {suggestion(name, sets.names)}")
    captions = [Caption(name, units.get(name, "")) for name in names]
    if len(sets.shape) == 2:
        figure = new_figure((8.4, 3.1 * len(names)))
        rows = figure.subplots(len(names), 2, squeeze=False)
        for (left, right), (name, unit) in zip(rows, captions, strict=True):
            _draw_map(left, sets, sets.best[name], Caption(name, unit))
            _draw_map(right, sets, sets.std[name], Caption(f"u({name})", unit))
        return figure
    figure, intervals = new_figure((7.5, 1 + 1.7 * len(names))), sets.interval()
    column = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    places = np.arange(sets.ok.size)
    for axes, caption in zip(column, captions, strict=True):
        if len(places) <= MOST_BARS:
            axes.vlines(places, *map(np.ravel, intervals[caption.title]), color=DATA_COLOUR, lw=1)
        axes.plot(places, sets.best[caption.title].ravel(), color=DATA_COLOUR, **dots(len(places)))
        axes.yaxis.set_label_text(**as_label(caption))
    axes.xaxis.set_label_text(**as_label(", ".join(sets.dims) or "set"))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    if sets.labels is not None and len(places) <= MOST_NAMED:
        texts = [*map(as_entry, sets.labels)]
        axes.set_xticks(places, texts, rotation=90, **fonts_for("".join(texts)))
    return figure


def grid(
    sets: Sets,
    problem_of: Callable[[int], Problem],
    chosen: Sequence[int] | None,
    xscale: str | None,
    yscale: str | None,
    shared: bool,
) -> Figure:
    count, status = sets.ok.size, sets.status.ravel()
    indices = evenly_spaced(count, min(count, USUAL_FITS)).tolist() if chosen is None else chosen
    if not 0 < len(indices) <= MOST_FITS:
        raise InputError(f"A grid shows from 1 to {MOST_FITS} sets, and not {len(indices):,}.")
    panels = []
    for index in indices:
        position = ", ".join(map(str, np.unravel_index(index, sets.shape)))
        title = position if sets.labels is None else sets.labels[index]
        cause = [] if sets.ok.flat[index] else [shorten(status[index], 32, placeholder="…")]
        own: list[FitSeries] = []
        with suppress(Error):  # a set that is no problem at all has only its cause to show
            own = _series(sets, index, problem_of(index), xscale)
        panels.append(("\n".join(map(as_entry, [title, *cause])), own))
    return Grid(panels, xscale, yscale, shared).figure()


def _series(sets: Sets, index: int, problem: Problem, xscale: str | None) -> list[FitSeries]:
    """Without error bars, for which a panel is too small. A set that failed has only its data."""
    point = {name: sets.best[name].flat[index] for name in problem.names}
    if not sets.ok.flat[index]:
        no_model = AbsentModel("", "", False, np.empty(0), np.empty(0), None)
        dataset = replace(problem.datasets[0], model=no_model)
        problem, point = assembled((dataset,), problem.parameters, problem.levels), problem.start
    wanted = Wanted(xscale, band=False, smooth=True)
    every = chosen_series(Record.at(problem, point), SeriesSelection(), wanted)
    return [replace(one, y_sigma=np.nan * one.y, title="", note="") for one in every]


def _draw_map(axes: Axes, sets: Sets, values: Array, caption: Caption) -> None:
    """A few wild sets must not take up the whole range of colours."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.005, 0.995], method="nearest") if len(finite) else (0, 1)
    colours = colormaps["viridis"].with_extremes(bad=FAILED_COLOUR)
    aspect: Any = "equal" if max(values.shape) < 4 * min(values.shape) else "auto"
    image = axes.imshow(
        values, colours, aspect=aspect, interpolation="nearest", vmin=low, vmax=high
    )
    axes.figure.colorbar(image, ax=axes).ax.yaxis.set_label_text(**as_label(caption))
    for axis, name in zip((axes.yaxis, axes.xaxis), sets.dims or ("", ""), strict=True):
        axis.set_label_text(**as_label(name))
        axis.set_major_locator(ticker.MaxNLocator(6, integer=True))
