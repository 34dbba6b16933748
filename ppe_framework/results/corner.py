"""The corner plot: draws one by one and in pairs, under the linear approximation."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from scipy.special import stdtr

from ppe_framework.base.errors import Error, InputError, suggestion
from ppe_framework.base.linear_algebra import upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.nearby import linear_answer_near
from ppe_framework.results.fit_plot import DATA_COLOUR, FIT_COLOUR, as_label
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_likelihood

USUAL_PARAMETERS, MOST_PARAMETERS = 6, 15
SHOWN_DRAWS = 4000
DOTS: dict[str, Any] = {"color": DATA_COLOUR, "ms": 2, "mew": 0, "alpha": 0.25, "rasterized": True}


def chosen_columns(result: Record, parameters: Sequence[str] | None) -> list[int]:
    """Where `parameters` stand in `names`. A vector's name stands for its elements."""
    if parameters is None:
        return list(range(min(len(result.names), USUAL_PARAMETERS)))
    columns = []
    for wanted in [parameters] if isinstance(parameters, str) else parameters:
        found = [i for i, n in enumerate(result.names) if n == wanted or n.startswith(f"{wanted}[")]
        if not found:
            raise InputError(
                f"There is no parameter {wanted!r}. {suggestion(wanted, result.names)}"
            )
        columns += found
    if not 0 < len(columns) <= MOST_PARAMETERS:
        raise InputError(
            f"A corner plot takes 1 to {MOST_PARAMETERS} parameters, not {len(columns)}."
        )
    return columns


def draw_corner(figure: FigureBase, result: Record, columns: list[int]) -> None:
    count, draws = len(columns), result.samples[:SHOWN_DRAWS]
    linear = _linear(result)
    views = {column: _view(result.samples[:, column]) for column in columns}
    grid = figure.add_gridspec(count, count)
    for i, down in enumerate(columns):
        for j, across in enumerate(columns[: i + 1]):
            axes = figure.add_subplot(grid[i, j])
            if i == j:
                _marginal(axes, result.samples[:, down], views[down], linear, down)
            else:
                axes.plot(draws[:, across], draws[:, down], "o", **DOTS)
                if linear and max(across, down) < len(linear.centre):
                    axes.plot(*ellipse(linear, across, down), color=FIT_COLOUR)
                axes.set_ylim(views[down])
                _mark(axes.yaxis, result.names[down], views[down], outer=j == 0)
            axes.set_xlim(views[across])
            _mark(axes.xaxis, result.names[across], views[across], outer=i == count - 1)
            axes.tick_params(labelsize="small", labelbottom=i == count - 1, labelleft=j == 0)
            axes.tick_params("x", labelrotation=45 * (count > 2))
    handles = [Line2D([], [], color=DATA_COLOUR, marker=".", linestyle="", label="samples")]
    if linear:
        name = "quadratic" if result.approximation and result.method == "quadratic" else "linear"
        label = f"{name}, 95% region" if count > 1 else name
        handles.append(Line2D([], [], color=FIT_COLOUR, label=label))
    part = f"{count} of {len(result.names)} parameters" if count < len(result.names) else None
    figure.legend(handles=handles, title=part, loc="upper right", frameon=False, fontsize="small")


def ellipse(linear: Approximation, first: int, second: int) -> Array:
    """The edge of two parameters' joint 95% region, `(2, points)`."""
    pair = [first, second]
    dof = linear.propagate(np.eye(len(linear.centre))[pair])[1].min()
    radius = np.sqrt(2 * np.log(20) if np.isinf(dof) else dof * np.expm1(2 * np.log(20) / dof))
    factor = upper_root(linear.root[pair].T).T
    angles = np.linspace(0, 2 * np.pi, 200)
    return linear.centre[pair, None] + radius * factor @ [np.cos(angles), np.sin(angles)]


def _mark(axis: Axis, name: str, view: tuple[float, float], outer: bool) -> None:
    axis.set_major_locator(MaxNLocator(3))
    # An offset is easily overlooked, so it is kept for numbers that would be too long without one.
    axis.set_major_formatter(ScalarFormatter(useOffset=bool(np.ptp(view) < 1e-6 * abs(view[0]))))
    axis.get_offset_text().set(visible=outer, fontsize="x-small")
    if outer:
        axis.set_label_text(**as_label(name))


def _marginal(
    axes: Axes, draws: Array, view: tuple[float, float], linear: Approximation | None, column: int
) -> None:
    edges = np.linspace(*view, 41)
    heights = np.histogram(draws, edges)[0] / len(draws)
    axes.stairs(heights, edges, fill=True, color=DATA_COLOUR, alpha=0.45)
    if linear and column < len(linear.centre):
        std, dof = linear.propagate(np.eye(len(linear.centre))[[column]])
        if std > 0:
            fine = np.linspace(*view, 201)
            shares = 5 * np.diff(stdtr(dof, (fine - linear.centre[column]) / std))
            axes.plot((fine[1:] + fine[:-1]) / 2, shares, color=FIT_COLOUR)
    axes.set_yticks([])


def _view(draws: Array) -> tuple[float, float]:
    """A range that a few draws far out in a tail do not stretch."""
    low, high = np.quantile(draws, [0.004, 0.996])
    margin = max(0.15 * (high - low), 1e-12 * abs(high)) or 1.0
    return low - margin, high + margin


def _linear(result: Record) -> Approximation | None:
    """The result's own closed form, or else the linear answer where there is one."""
    if result.approximation:
        return None if result.no_variance else result.approximation
    problem = result.problem
    if not (problem and has_likelihood(problem)):
        return None
    start = np.array([result.best[name] for name in problem.parameters.names])
    with suppress(Error), np.errstate(all="ignore"):
        return linear_answer_near(problem, start)
    return None
