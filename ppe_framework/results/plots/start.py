"""The data with the curve at the start, before any fit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppe_framework.problem.grouping import some_of
from ppe_framework.problem.levels import Level
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.plots.figures import axes_for
from ppe_framework.results.plots.fit import MOST_SERIES, SeriesSelection, chosen_series, draw_fits
from ppe_framework.results.plots.series import FitSeries, Wanted
from ppe_framework.results.record import Record


def plot_start(
    problem: Problem, ax: Any, xscale: str | None, yscale: str | None, **choice: Any
) -> Axes:
    wanted, start = Wanted(xscale, band=False, smooth=True), problem.start
    if problem.grouping:
        every = list(islice(_of_groups(problem, SeriesSelection(**choice), wanted), MOST_SERIES))
    else:
        every = chosen_series(Record.at(problem, start), SeriesSelection(**choice), wanted)
    if problem.levels or problem.parameters.model_size < len(start):
        every = [replace(one, y_sigma=np.nan * one.y) for one in every]  # they would be guesses
    draw_fits(axes := axes_for(ax), every, xscale, yscale, curve_name="start")
    return axes


def _of_groups(problem: Problem, selection: SeriesSelection, wanted: Wanted) -> Iterator[FitSeries]:
    whole: Any = problem.datasets[0]
    names, points = whole.layout.names, whole.points(problem.start)
    for code, label in enumerate(whole.grouping.labels.labels):
        dataset = whole.part([code])[0]
        levels = tuple(map(Level, dataset.noise.levels))
        one = assembled((dataset,), some_of(whole.grouping.parameters, names), levels)
        start = dict(zip(one.names, [*points[code], *[1.0] * len(levels)], strict=True))
        yield from chosen_series(
            Record.at(one, start), selection._replace(label=str(label)), wanted
        )
