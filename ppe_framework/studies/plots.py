"""The figures of a study."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.studies.tally import RANKS, rank_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppe_framework.studies.comparison import Comparison
    from ppe_framework.studies.simulation import Coverage

MOST_PANELS = 12
ACROSS = 3
CHANCE = 0.99  # the probability within a grey band
GREY = "0.88"


def overlay(study: Comparison) -> Figure:
    from scipy.ndimage import gaussian_filter1d

    if not study.results:
        raise UnsupportedError("No estimator gave an answer, so there is nothing to plot.")
    labels, results = list(study.results), list(study.results.values())
    names, height = results[0].names, 0.22 * len(labels) + 0.2
    figure, cells = _grid(names, 2.2 + height)
    for j, (name, cell) in enumerate(zip(names, cells, strict=False)):
        halves = cell.subgridspec(2, 1, height_ratios=[1.8, height], hspace=0)
        top, bottom = halves.subplots(sharex=True)
        tails = np.array([np.quantile(one.samples[:, j], [0.003, 0.997]) for one in results])
        low, high = tails.min(), tails.max()
        edges = np.linspace(low, high if high > low else low + max(abs(low), 1) * 1e-9, 121)
        for i, (label, result) in enumerate(study.results.items()):
            draws = result.all_draws[:, j]
            density = np.histogram(draws, edges)[0] / len(draws)
            spread = np.subtract(*np.quantile(draws, [0.75, 0.25])) / 1.35 / np.ptp(edges) * 120
            density = gaussian_filter1d(density, 0.8 * spread * len(draws) ** -0.2 + 0.1)
            style = _style(i, label == study.reference)
            line = "--" if result.approximation else "-"
            top.plot((edges[1:] + edges[:-1]) / 2, density, line, lw=1.3, **style)
            bottom.plot(result.interval(study.level)[name], [i, i], "|-", **style)
            if name not in result.no_variance:
                bottom.plot(result.mean[name], i, "o", ms=4, **style)
        top.set(yticks=[], ylim=(0, None), title=_text(name))
        bottom.locator_params(axis="x", nbins=5)
        _label_rows(bottom, labels, j % ACROSS == 0)
    caption = f"Densities (dashed: closed forms), then means and {100 * study.level:g}% intervals"
    figure.supxlabel(caption + _omitted(names), fontsize="small")
    return figure


def coverage(study: Coverage) -> Figure:
    from scipy.stats import binom

    labels = list(dict.fromkeys(study.table.estimator))
    figure, cells = _grid(study.problem.names, 0.3 * len(labels) + 1.1)
    band = 100 * np.array(binom.interval(CHANCE, study.repeats, study.level)) / study.repeats
    for j, (name, cell) in enumerate(zip(study.problem.names, cells, strict=False)):
        axes = figure.add_subplot(cell, sharex=figure.axes[0] if j else None)
        axes.axvspan(*band, color=GREY)
        axes.axvline(100 * study.level, color="0.4", lw=0.8)
        for i, row in enumerate(study.table[study.table.parameter == name].itertuples()):
            error = 100 * row.coverage_error
            axes.errorbar(100 * row.coverage, i, xerr=error, fmt="o", ms=4, **_style(i))
        axes.set_title(_text(name))
        _label_rows(axes, labels, j % ACROSS == 0)
    caption = f"Coverage in %, with its error. Grey: {CHANCE:.0%} range for exact intervals"
    figure.supxlabel(caption + _omitted(study.problem.names), fontsize="small")
    return figure


def ranks(by_label: Mapping[str, Array], names: tuple[str, ...]) -> Figure:
    from matplotlib.figure import Figure
    from scipy.stats import binom

    shown = names[:MOST_PANELS]
    size = (max(2.6 * len(shown), 5.5), 1.5 * len(by_label) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(by_label), len(shown), squeeze=False, sharex=True, sharey="row")
    for i, (label, some) in enumerate(by_label.items()):
        counts = rank_counts(some)
        for j, axes in enumerate(grid[i]):
            axes.axhspan(*binom.interval(CHANCE, len(some), 1 / len(counts)), color=GREY)
            edges = np.linspace(0, RANKS, len(counts) + 1)
            axes.stairs(counts[:, j], edges, lw=1.5, **_style(i))
            axes.set(xlim=(0, RANKS), title=_text(shown[j]) if i == 0 else "")
        grid[i, 0].set_ylabel(_text(label), rotation=0, ha="right", va="center")
    caption = f"The truth's rank among {RANKS - 1} draws. Grey: {CHANCE:.0%} range if uniform"
    figure.supxlabel(caption + _omitted(names), fontsize="small")
    return figure


def _grid(names: tuple[str, ...], height: float) -> tuple[Figure, list[Any]]:
    from matplotlib.figure import Figure

    count = min(len(names), MOST_PANELS)
    across, down = min(count, ACROSS), math.ceil(count / ACROSS)
    figure = Figure(figsize=(max(3 * across + 1.2, 6), height * down + 0.3), layout="constrained")
    grid = figure.add_gridspec(down, across)
    return figure, [grid[i] for i in range(count)]


def _label_rows(axes: Any, labels: list[str], named: bool) -> None:
    axes.set_yticks(range(len(labels)), [_text(label) * named for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)


def _style(index: int, is_reference: bool = False) -> dict[str, Any]:
    from matplotlib import colormaps

    colour = colormaps["tab20"](2 * (index % 10) + index // 10 % 2)  # ten dark, then ten light
    return {"color": "black", "zorder": 3} if is_reference else {"color": colour}


def _omitted(names: tuple[str, ...]) -> str:
    return f". The first {MOST_PANELS} of {len(names)} parameters" * (len(names) > MOST_PANELS)


def _text(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return text.replace("$", r"\$")
