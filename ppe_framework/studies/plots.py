"""The figures of a study."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d
from scipy.stats import binom

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.results.plots.figures import as_entry
from ppe_framework.results.result import Result
from ppe_framework.studies.tally import RANKS, rank_counts

MOST_PANELS = 12  # more would be too small to read
ACROSS = 3  # panels that fit the width of a page
CHANCE = 0.99  # the probability within a grey band
GREY = "0.88"  # of those bands: light enough to show the lines over them


def overlay(results: Mapping[str, Result], reference: str | None, level: float) -> Figure:
    if not results:
        raise UnsupportedError("No estimator gave an answer, so there is nothing to plot.")
    labels = list(results)
    names, height = results[labels[0]].names, 0.22 * len(labels) + 0.2
    caption = f"Densities (dashed: closed forms), then means and {100 * level:g}% intervals"
    figure, cells = _grid(names, 2.2 + height, caption)
    for j, (name, cell) in enumerate(zip(names, cells, strict=False)):
        halves = cell.subgridspec(2, 1, height_ratios=[1.8, height], hspace=0)
        top, bottom = halves.subplots(sharex=True)
        tails = [np.quantile(one.samples[:, j], [0.003, 0.997]) for one in results.values()]
        low, high = np.min(tails), np.max(tails)
        edges = np.linspace(low, high if high > low else low + max(abs(low), 1) * 1e-9, 121)
        for i, (label, result) in enumerate(results.items()):
            draws = result.all_draws[:, j]
            density = np.histogram(draws, edges)[0] / len(draws)
            spread = np.subtract(*np.quantile(draws, [0.75, 0.25])) / 1.35 / np.ptp(edges) * 120
            density = gaussian_filter1d(density, 0.8 * spread * len(draws) ** -0.2 + 0.1)
            style = _style(i, label == reference)
            line = "--" if result.approximation else "-"
            top.plot((edges[1:] + edges[:-1]) / 2, density, line, lw=1.3, **style)
            bottom.plot(result.own_interval(level)[name], [i, i], "|-", **style)
            if name not in result.infinite_std:
                bottom.plot(result.mean[name], i, "o", ms=4, **style)
        top.set(yticks=[], ylim=(0, None), title=as_entry(name))
        bottom.locator_params(axis="x", nbins=5)
        _label_rows(bottom, labels, j % ACROSS == 0)
    return figure


def coverage(table: pd.DataFrame, repeats: int, level: float) -> Figure:
    labels, names = list(table.estimator.unique()), tuple(table.parameter.unique())
    caption = f"Coverage in %, with its error. Grey: {CHANCE:.0%} range for exact intervals"
    figure, cells = _grid(names, 0.3 * len(labels) + 1.1, caption)
    band = 100 * np.array(binom.interval(CHANCE, repeats, level)) / repeats
    for j, (name, cell) in enumerate(zip(names, cells, strict=False)):
        axes = figure.add_subplot(cell, sharex=figure.axes[0] if j else None)
        axes.axvspan(*band, color=GREY)
        axes.axvline(100 * level, color="0.4", lw=0.8)
        for i, row in enumerate(table[table.parameter == name].itertuples()):
            error = 100 * row.coverage_error
            axes.errorbar(100 * row.coverage, i, xerr=error, fmt="o", ms=4, **_style(i))
        axes.set_title(as_entry(name))
        _label_rows(axes, labels, j % ACROSS == 0)
    return figure


def ranks(by_label: Mapping[str, Array], names: tuple[str, ...]) -> Figure:
    shown = names[:MOST_PANELS]
    size = (max(2.6 * len(shown), 5.5), 1.5 * len(by_label) + 0.7)
    caption = f"The truth's rank among {RANKS - 1} draws. Grey: {CHANCE:.0%} range if uniform"
    figure = _figure(size, caption, names)
    grid = figure.subplots(len(by_label), len(shown), squeeze=False, sharex=True, sharey="row")
    for i, (label, some) in enumerate(by_label.items()):
        counts = rank_counts(some)
        for j, axes in enumerate(grid[i]):
            axes.axhspan(*binom.interval(CHANCE, len(some), 1 / len(counts)), color=GREY)
            edges = np.linspace(0, RANKS, len(counts) + 1)
            axes.stairs(counts[:, j], edges, lw=1.5, **_style(i))
            axes.set(xlim=(0, RANKS), title=as_entry(shown[j]) if i == 0 else "")
        grid[i, 0].set_ylabel(as_entry(label), rotation=0, ha="right", va="center")
    return figure


def profile(ratios: Mapping[str, Any], cost: str) -> Figure:
    """`ratios` has each estimator's cost over the least, for each problem, and NaN for a miss."""
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, end = figure.subplots(), 2 * np.nanmax([1, *np.concatenate([*ratios.values()])])
    for i, own in enumerate(ratios.values()):
        places = np.sort([1, *own.dropna(), end])
        shares = [(own <= place).mean() for place in places]
        axes.step(places, shares, ("-", "--", ":")[i % 3], where="post", lw=1.8, **_style(i))
    axes.set(xscale="log", xlim=(1, end), ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set(xlabel=f"Factor over the least {cost}", ylabel="Share of problems at the best optimum")
    figure.legend(axes.lines, map(as_entry, ratios), loc="outside right upper", frameon=False)
    return figure


def _grid(names: tuple[str, ...], height: float, caption: str) -> tuple[Figure, list[Any]]:
    count = min(len(names), MOST_PANELS)
    across, down = min(count, ACROSS), math.ceil(count / ACROSS)
    figure = _figure((max(3 * across + 1.2, 6), height * down + 0.3), caption, names)
    grid = figure.add_gridspec(down, across)
    return figure, [grid[i] for i in range(count)]


def _label_rows(axes: Any, labels: list[str], named: bool) -> None:
    axes.set_yticks(range(len(labels)), [as_entry(label) * named for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)


def _style(index: int, is_reference: bool = False) -> dict[str, Any]:
    colour = colormaps["tab20"](2 * (index % 10) + index // 10 % 2)  # ten dark, then ten light
    return {"color": "black", "zorder": 3} if is_reference else {"color": colour}


def _figure(size: tuple[float, float], caption: str, names: tuple[str, ...]) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    omitted = f". The first {MOST_PANELS} of {len(names)} parameters" * (len(names) > MOST_PANELS)
    figure.supxlabel(caption + omitted, fontsize="small")
    return figure
