"""Plots by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.results.corner import chosen_columns, corner_inches, draw_corner
from ppe_framework.results.figures import (
    DATA_COLOUR,
    FIT_COLOUR,
    as_label,
    axes_for,
    dots,
    new_figure,
    set_axis,
)
from ppe_framework.results.fit_plot import draw_fits
from ppe_framework.results.group_sets import Groups
from ppe_framework.results.group_views import Views
from ppe_framework.results.naming import caption_of
from ppe_framework.results.record import Record
from ppe_framework.results.series import Series, Wanted, series_of

MOST_PANELS, MOST_NAMED = 16, 40
PANEL_INCHES = 2.7, 2.2


def group_series(views: Views, codes: Sequence[int], wanted: Wanted | None) -> Iterator[Series]:
    labels = views.dataset.grouping.labels.labels
    for code in codes:
        for series in series_of(views.of_group(code), 0, wanted):
            name, title = (
                ", ".join(filter(None, [str(labels[code]), own]))
                for own in (series.name, series.title)
            )
            yield replace(series, name=name, title=as_label(title)["label"].replace("$", r"\$"))


def overview(result: Record, views: Views, codes: Sequence[int], parameters: Any) -> Figure:
    columns = chosen_columns(result, parameters)
    every = list(islice(group_series(views, codes, None), MOST_PANELS + 1))
    across = int(np.ceil(np.sqrt(len(every[:MOST_PANELS]))))
    down = -(-len(every[:MOST_PANELS]) // across)
    width, side = max(across * PANEL_INCHES[0], 5), corner_inches(len(columns))
    height = max(side, down * PANEL_INCHES[1])
    figure = new_figure((width + height, height))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[width, height])[0]
    for i, series in enumerate(every[:MOST_PANELS]):
        draw_fits(axes := left.add_subplot(down, across, i + 1), [replace(series, name="")])
        if legend := axes.get_legend():
            legend.set_visible(len(every) == 1)
    if len(every) > MOST_PANELS:
        note = (
            f"Only the first {MOST_PANELS} series are shown. Choose others with plot(group=[...])."
        )
        left.suptitle(note, fontsize="small")
    draw_corner(right, result, columns)
    return figure


def plot_values(result: Record, groups: Groups, name: str | None, ax: Any) -> Axes:
    """A few groups stand in their own order, by name, and many in the order of their values."""
    name = groups.names[0] if name is None else name
    if name not in groups.names:
        raise InputError(f"The groups have no value of {name!r}. {suggestion(name, groups.names)}")
    count, middle, (low, high) = len(groups), groups.median[name], groups.interval()[name]
    axes = axes_for(ax, (5.6, np.clip(1.2 + 0.22 * count, 3, 7)))
    places = np.arange(count) if count <= MOST_NAMED else np.argsort(np.argsort(middle))
    axes.hlines(
        places,
        low,
        high,
        color=DATA_COLOUR,
        lw=1,
        alpha=min(1, 0.15 + 50 / count),
        rasterized=count > 5000,
    )
    axes.plot(middle, places, color=DATA_COLOUR, **dots(count))
    if name in result.names:
        axes.axvline(result.median[name], color=FIT_COLOUR, lw=1)
        axes.axvspan(*result.own_interval()[name], color=FIT_COLOUR, alpha=0.2, lw=0)
    set_axis(axes, "x", caption_of(result, name), np.append(low, high))
    axes.set_ylabel("group" if count <= MOST_NAMED else "groups, in order")
    if count <= MOST_NAMED:
        labels = [as_label(label)["label"] for label in groups.views.dataset.grouping.labels.labels]
        axes.set_yticks(places, labels, parse_math=False, usetex=False)
        axes.set_ylim(count - 0.5, -0.5)
    return axes
