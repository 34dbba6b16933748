"""The data with the fit and its band, and the residuals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ppe_framework.base.errors import InputError
from ppe_framework.results.plots.figures import (
    COLOURS,
    DATA_COLOUR,
    FIT_COLOUR,
    as_entry,
    as_label,
    axes_for,
    data_in,
    dots,
    scale_for,
    set_axis,
    set_title,
)
from ppe_framework.results.plots.legends import add_legend
from ppe_framework.results.plots.series import (
    FitSeries,
    Wanted,
    dataset_indices,
    in_the_plane,
    series_of,
)
from ppe_framework.results.propagation.inputs import value_captions
from ppe_framework.results.record import Record

# More bars would hide the data, more series repeat a colour, and more names swell the legend.
MOST_ERROR_BARS, MOST_SERIES, MOST_NAMED_COMPONENTS = 300, len(COLOURS), 8
# Which of a complex value's two series each choice of `part` takes.
PARTS = {"real": slice(1), "imag": slice(1, 2), "both": slice(2), "plane": slice(2)}
POLAR = {"magnitude": slice(1), "phase": slice(1, 2)}
PARTS |= POLAR
ESTIMATED = "±1 s.d. (estimated)"
BEYOND = 0.3  # of the data's range: how much is shown of a band that goes over a whole range beyond
NO_DATA = "A bare log likelihood has no data to plot. Its result has plot() and plot_corner()."
RESIDUAL = "residual / \N{GREEK SMALL LETTER SIGMA}"


class SeriesSelection(NamedTuple):
    """Which series to draw, and the name and colour that tell them from others in the axes."""

    dataset: int | None = None
    output: int | None = None
    part: str | None = None
    label: str | None = None
    colour: Any = None


def plot_fit(
    result: Record,
    ax: Any,
    xscale: str | None,
    yscale: str | None,
    components: bool,
    selection: SeriesSelection,
) -> Axes:
    is_complex = all(one.observations.is_complex for one in result.problem.datasets)
    if selection.part is None and is_complex and not (xscale or yscale):
        selection = selection._replace(part="plane")
    xscale, yscale = xscale or _scale_of(ax, "x"), yscale or _scale_of(ax, "y")
    every = chosen_series(result, selection, Wanted(xscale, components=components))
    is_plane = selection.part == "plane"
    axes = axes_for(ax, (5.6, 5) if is_plane else (6.4, 4.4))
    if is_plane and (xscale or "linear") == (yscale or "linear"):
        axes.set_aspect("equal", adjustable="datalim" if ax is None else None)
    draw_fits(axes, every, xscale or ("linear" if is_plane else None), yscale, selection.colour)
    return axes


def plot_residuals(result: Record, ax: Any, xscale: str | None, selection: SeriesSelection) -> Axes:
    every, axes = chosen_series(result, selection, Wanted(band=False)), axes_for(ax, (6.4, 2.8))
    if selection.part == "plane" or not any(np.isfinite(one.residuals).any() for one in every):
        raise InputError(
            "Residuals are drawn against x, as part='real', 'imag', 'both', 'magnitude' or 'phase'."
            if selection.part == "plane"
            else "The residuals need the model. Pass it again: ppe.load(path, model=f)."
        )
    draw_residuals(axes, every, xscale or _scale_of(ax, "x"), selection.colour)
    if any(one.name for one in every):
        add_legend(axes)
    return axes


def draw_fits(
    axes: Axes,
    every: Sequence[FitSeries],
    xscale: str | None = None,
    yscale: str | None = None,
    colour: Any = None,
    curve_name: str = "fit",
    has_legend: bool = True,
) -> None:
    count, before = sum(len(series.x) for series in every), axes.dataLim.intervaly.copy()
    style = dots(count)
    for series, (of_data, of_fit) in zip(every, _colours(axes, every, colour), strict=False):
        name = as_entry(series.name or "data")
        axes.plot(series.x, series.y, color=of_data, label=name, gid="data", **style)
        if series.outline is not None:
            axes.plot(*series.outline, color=of_data, linewidth=0.8)
        if count <= MOST_ERROR_BARS and np.isfinite(series.y_sigma).any():
            is_said = ESTIMATED in axes.get_legend_handles_labels()[1]
            label = ESTIMATED if series.is_sigma_estimated and not is_said else None
            errors = series.x, series.y, series.y_sigma, series.x_sigma
            axes.errorbar(*errors, fmt="none", color=of_data, linewidth=0.8, label=label)
        is_sole = len(data_in(axes)) == 1 and not series.name
        if series.omitted is not None and np.isfinite(series.omitted).any():
            label = "not fitted" * is_sole
            axes.plot(series.x, series.omitted, color="0.7", label=label, zorder=1.9, **style)
        _draw_curves(axes, series, of_fit, is_sole, curve_name)
    y = np.concatenate([series.y for series in every])
    label = ", ".join(dict.fromkeys(series.y_label for series in every))
    if len({series.y_label for series in every}) > 1:
        label = ", ".join(dict.fromkeys(series.whole for series in every))
    hidden = _set_x(axes, every, xscale)
    hidden += set_axis(axes, "y", label, y, scale_for(y, yscale or "linear"))
    low, high = _y_range(every, yscale == "log", count <= MOST_ERROR_BARS)
    axes.dataLim.intervaly = min(low, before[0]), max(high, before[1])
    axes.autoscale_view(scalex=False)
    notes = [every[0].title] if len(every) == 1 else [series.note for series in every]
    notes += [f"{hidden:,} of the data are off the log scale"] * bool(hidden)
    if title := "; ".join(filter(None, dict.fromkeys(notes))):
        set_title(axes, title, loc="left")
    if has_legend:
        add_legend(axes, markerscale=4.5 / style["ms"])


def _y_range(every: Sequence[FitSeries], is_log: bool, has_bars: bool) -> tuple[float, float]:
    """That of the data and of most of the curve. A wild band or component is cut off."""
    data, curves, others = [], [], []
    for one in every:
        bars = [one.y + one.y_sigma, one.y - one.y_sigma] if has_bars and not is_log else []
        data += [one.y, *bars, *([] if one.omitted is None else [one.omitted])]
        if len(fit := one.curve[1, np.isfinite(one.curve[1])]):
            curves.append(np.quantile(fit, [0.1, 0.9]))
        others += [one.curve[1:].ravel(), *(part[1] for part in one.components.values())]
    if is_log:  # a curve may fall for many decades below the data
        shown = np.concatenate(data)
        return shown[shown > 0].min(), np.nanmax(np.concatenate(data + curves))
    shown = np.concatenate(data + curves + [[0]] * any(one.components for one in every))
    low, high = np.nanmin(shown), np.nanmax(shown)
    rest, span = np.concatenate([shown, *others]), high - low
    least, most = np.nanmin(rest), np.nanmax(rest)
    return (
        least if least >= low - span else low - BEYOND * span,
        most if most <= high + span else high + BEYOND * span,
    )


def draw_residuals(
    axes: Axes, every: Sequence[FitSeries], xscale: str | None = None, colour: Any = None
) -> None:
    style = dots(sum(len(series.x) for series in every))
    for series, (own, _) in zip(every, _colours(axes, every, colour), strict=False):
        label = as_entry(series.name)
        axes.plot(series.x, series.residuals, color=own, label=label, gid="data", **style)
    axes.axhline(0, color=FIT_COLOUR if len(data_in(axes)) == 1 else "0.3", linewidth=1)
    _set_x(axes, every, xscale)
    axes.yaxis.set_label_text(**as_label(RESIDUAL))


def _draw_curves(axes: Axes, series: FitSeries, colour: Any, is_sole: bool, name: str) -> None:
    """Among several fits, a legend names only the data, whose colour they have."""
    x, fit, low, high = series.curve
    if len(x):
        label, is_long = name * is_sole, len(x) > 5000
        axes.plot(x, fit, color=colour, label=label, lw=1.4, rasterized=is_long, zorder=2.1)
    if np.isfinite(low).any():
        axes.fill_between(x, low, high, color=colour, alpha=0.25, lw=0, label="95% band" * is_sole)
    is_named = is_sole and len(series.components) <= MOST_NAMED_COMPONENTS
    for (name, part), own in zip(series.components.items(), cycle(COLOURS[1:]), strict=False):
        label = as_entry(name) * is_named
        axes.plot(*part, "--", color=own if is_sole else colour, lw=1, label=label)


def chosen_series(result: Record, selection: SeriesSelection, wanted: Wanted) -> list[FitSeries]:
    every = list(islice(_candidates(result, selection, wanted), MOST_SERIES + 1))
    if not every:
        raise InputError(NO_DATA)
    if len(every) > MOST_SERIES:
        note = f"the first {MOST_SERIES} series; choose others with dataset= and output="
        every = [replace(series, note=note) for series in every[:-1]]
    if len(every) == 1:
        return [replace(every[0], name=str(selection.label or ""))]
    lead = f"{selection.label}, " if selection.label else ""
    return [replace(series, name=lead + series.name) for series in every]


def _candidates(result: Record, selection: SeriesSelection, wanted: Wanted) -> Iterator[FitSeries]:
    output = selection.output
    for index in dataset_indices(result, selection.dataset):
        dataset = result.problem.datasets[index]
        is_complex, count = dataset.observations.is_complex, len(value_captions(dataset))
        if selection.part is not None and not (is_complex and selection.part in PARTS):
            raise InputError(f"part is for complex data, and is one of {', '.join(PARTS)}.")
        if output is not None and output not in range(count):
            raise InputError(f"output is {output!r}, but must be a number from 0 to {count - 1}.")
        found = series_of(result, index, wanted._replace(polar=selection.part in POLAR))
        for i, parts in enumerate(zip(*[found] * (1 + is_complex), strict=True)):
            if output in (None, i):
                own = parts[PARTS[selection.part or "both"]]
                yield from [in_the_plane(*own)] if selection.part == "plane" else own


def _set_x(axes: Axes, every: Sequence[FitSeries], scale: str | None) -> int:
    x = np.concatenate([series.x[np.isfinite(series.y)] for series in every])
    label = ", ".join(dict.fromkeys(series.x_label for series in every))
    return set_axis(axes, "x", label, x, scale_for(x, scale))


def _scale_of(ax: Any, which: str) -> str | None:
    """That which the user, or an earlier fit, has given the axes."""
    if not isinstance(ax, Axes):
        return None
    is_log = getattr(ax, f"get_{which}scale")() in ("log", "symlog")
    return "log" if is_log else "linear" if data_in(ax) else None


def _colours(axes: Axes, every: Sequence[FitSeries], colour: Any) -> Iterator[tuple[Any, Any]]:
    """Those of the data and of the fit, which differ only where there is no other fit."""
    taken = len(data_in(axes))
    if colour is None and not taken and len(every) == 1 and not every[0].name:
        return cycle([(DATA_COLOUR, FIT_COLOUR)])
    palette = islice(cycle(COLOURS if colour is None else [colour]), taken, None)
    return ((one, one) for one in palette)
