"""Plots of many fits: each parameter over the sets, and a grid of the fits themselves."""

from collections.abc import Callable, Sequence
from contextlib import suppress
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
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.statement import Problem
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.plots.figures import (
    DATA_COLOUR,
    FIT_COLOUR,
    as_entry,
    as_label,
    dots,
    fonts_for,
    grid_for,
    hide_inner_labels,
    new_figure,
    scale_for,
    set_axis,
    set_title,
)
from ppe_framework.results.propagation.inputs import Abscissa
from ppe_framework.results.sets.sets import Sets

MOST_PARAMETERS = 12
USUAL_FITS, MOST_FITS = 24, 400
MOST_NAMED, MOST_BARS = 40, 300  # sets
CURVE_POINTS = 200
FAILED_COLOUR = "0.85"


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
        axes.set_xticks(
            places,
            (texts := [*map(as_entry, sets.labels)]),
            rotation=90,
            **fonts_for("".join(texts)),
        )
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
    across = int(np.ceil(np.sqrt(1.4 * len(indices)))) if len(indices) > 3 else len(indices)
    down, datasets = -(-len(indices) // across), {}
    for index in indices:
        with suppress(Error):  # a set that is no problem at all has only its cause to show
            datasets[index] = problem_of(index).datasets[0]
    every_x = np.concatenate([[], *(_data(dataset)[0] for dataset in datasets.values())])
    xscale, yscale = (
        scale_for(every_x[np.isfinite(every_x)], xscale),
        scale_for(every_x, yscale or "linear"),
    )
    figure, first = new_figure((0.9 + 2.1 * across, 0.7 + 1.8 * down)), None
    for place, index in enumerate(indices):
        axes = figure.add_subplot(down, across, place + 1, sharex=first, sharey=first)
        axes.tick_params(labelsize="x-small")
        if shared:
            first = first or axes
            hide_inner_labels(axes, place + across < len(indices), place % across > 0)
        if dataset := datasets.get(index):
            point = np.array([sets.best[name].flat[index] for name in dataset.layout.names])
            captions = _draw_set(axes, dataset, point, xscale, yscale)
            for label, caption in zip((figure.supxlabel, figure.supylabel), captions, strict=True):
                label(as_entry(caption), fontsize="medium", **fonts_for(str(caption)))
        position = ", ".join(map(str, np.unravel_index(index, sets.shape)))
        title = position if sets.labels is None else sets.labels[index]
        cause = [] if sets.ok.flat[index] else [shorten(status[index], 32, placeholder="…")]
        set_title(axes, "\n".join(map(as_entry, [title, *cause])))
    return figure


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


def _data(dataset: Dataset) -> tuple[Array, Array]:
    """The one predictor, or else the row, and y with a row for each of those."""
    observations, abscissa = dataset.observations, Abscissa.of(dataset)
    x = abscissa.values if abscissa else np.arange(observations.kept.size)
    return x, observations.padded(dataset.noise.observed(observations.values)).reshape(len(x), -1)


def _draw_set(
    axes: Axes, dataset: Dataset, point: Array, scale: str, yscale: str
) -> tuple[Any, Any]:
    """Returns what the two axes show."""
    observations, rows = dataset.observations, len(dataset.observations.sizes)
    abscissa, (x, y) = Abscissa.of(dataset), _data(dataset)
    axes.plot(x, y, color=DATA_COLOUR, gid="data", **dots(4 * y.size))
    set_axis(axes, "x", "", x, scale)
    axes.set_yscale(yscale)
    of_data = axes.dataLim.intervaly.copy()
    if np.isfinite(point).all():
        order = np.argsort(x)
        curve = x[order], observations.padded(dataset.predict(point)).reshape(y.shape)[order]
        with unless_user_code_fails():  # the model may work at the data's own x alone
            fine = grid_for(x[np.isfinite(x)], scale, CURVE_POINTS)
            if abscissa and y.size == rows:
                inputs = abscissa.as_x(np.append(x, fine))
                values = np.ravel(dataset.call(dataset.layout.unpack(point), inputs))
                if np.allclose(values[:rows][observations.kept], dataset.predict(point), 1e-5, 0):
                    curve = fine, values[rows:]
        axes.plot(*curve, color=FIT_COLOUR, lw=1.2, gid="fit")
    shown = y[y > 0] if yscale == "log" else ()
    axes.dataLim.intervaly = (min(shown), max(shown)) if len(shown) else of_data  # not the curve's
    return abscissa.caption if abscissa else "value", dataset.captions.of_output()
