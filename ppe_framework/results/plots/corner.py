"""The corner plot: draws one by one and in pairs, under the linear approximation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtr

from ppe_framework.base.errors import Error, InputError, suggestion
from ppe_framework.base.linear_algebra import upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.nearby import linear_answer_near
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.plots.figures import (
    DATA_COLOUR,
    FIT_COLOUR,
    as_label,
    axes_for,
    fonts_for,
    new_figure,
)
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_likelihood

USUAL_PARAMETERS, MOST_PARAMETERS = 6, 15  # the cells, and their time, grow as the square
SHOWN_DRAWS = 4000  # more would blot out the shape
GAP = 0.08  # between cells, as a share of their side
MINUS, RAISED = "\N{MINUS SIGN}", str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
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


def corner_inches(count: int) -> float:
    return max(4.2, 1.4 + 1.25 * count)


def plot_corner(result: Record, ax: Any, parameters: Sequence[str] | None) -> Axes:
    if isinstance(ax, str | list | tuple):  # as `plot` takes them
        ax, parameters = parameters, ax
    corner = Corner(result, chosen_columns(result, parameters))
    count = len(corner.columns)
    axes = axes_for(ax, [corner_inches(count)] * 2)
    if count <= 2:
        corner.draw_cell(axes, count - 1, 0)
        axes.legend(**corner.legend, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        return axes
    axes.set_axis_off()
    side = 1 / (count + GAP * (count - 1))
    corner.draw(
        lambda i, j: axes.inset_axes(
            (j * side * (1 + GAP), 1 - side - i * side * (1 + GAP), side, side)
        )
    )
    axes.legend(**corner.legend, loc="upper right")
    return axes


def draw_corner(figure: FigureBase, result: Record, columns: list[int]) -> None:
    corner, grid = Corner(result, columns), figure.add_gridspec(len(columns), len(columns))
    corner.draw(lambda i, j: figure.add_subplot(grid[i, j]))
    figure.legend(**corner.legend, loc="upper right")


def beside_corner(
    result: Record, columns: list[int], inches: Any, draw: Callable[[FigureBase], None]
) -> Figure:
    """What `draw` puts in at least so many `inches`, with a corner plot on its right."""
    width, height = inches[0], max(corner_inches(len(columns)), inches[1])
    figure = new_figure((width + height, height))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[width, height])[0]
    draw(left)
    draw_corner(right, result, columns)
    return figure


class Corner:
    """The cells for the parameters at `columns`."""

    def __init__(self, result: Record, columns: list[int]) -> None:
        self.result, self.columns, self.linear = result, columns, _linear(result)
        self.views = {column: _view(result.samples[:, column]) for column in columns}

    @property
    def legend(self) -> dict[str, Any]:
        result, count = self.result, len(self.columns)
        handles = [Line2D([], [], color=DATA_COLOUR, marker=".", linestyle="", label="samples")]
        if self.linear:
            is_own = result.approximation and not result.linear_holds
            label = (result.method if is_own else "linear") + ", 95% region" * (count > 1)
            handles.append(Line2D([], [], color=FIT_COLOUR, label=label))
        is_part = USUAL_PARAMETERS <= count < len(result.names)
        title = f"{count} of {len(result.names)} parameters" if is_part else None
        return {"handles": handles, "title": title, "frameon": False, "fontsize": "small"}

    def draw(self, make_axes: Callable[[int, int], Axes]) -> None:
        count = len(self.columns)
        for i, j in np.transpose(np.tril_indices(count)).tolist():
            axes = make_axes(i, j)
            axes.tick_params(labelsize="small")
            axes.tick_params("x", labelrotation=45 * (count > 2))
            self.draw_cell(axes, i, j)

    def draw_cell(self, axes: Axes, i: int, j: int) -> None:
        down, across, linear = self.columns[i], self.columns[j], self.linear
        if i == j:
            _marginal(axes, self.result.samples[:, down], self.views[down], linear, down)
        else:
            axes.plot(*self.result.samples[:SHOWN_DRAWS, [across, down]].T, "o", **DOTS)
            if linear and max(across, down) < len(linear.centre):
                axes.plot(*ellipse(linear, across, down), color=FIT_COLOUR)
            axes.set_ylim(self.views[down])
            self._mark(axes.yaxis, down, outer=j == 0)
        axes.set_xlim(self.views[across])
        self._mark(axes.xaxis, across, outer=i == len(self.columns) - 1)

    def _mark(self, axis: Axis, column: int, outer: bool) -> None:
        """Any offset and power of ten stand in the label, as a cell has no other room for them."""
        name, unit = caption_of(self.result.problem, self.result.names[column])
        is_small = len(self.columns) > 2
        ticks = _ticks(*self.views[column], 3 if is_small else 4)
        axis.set_ticks(ticks.places, [text * outer for text in ticks.texts])
        name = as_label(name)["label"] + ticks.offset
        unit = f"{ticks.factor} {as_label(unit)['label']}".strip()
        parting = "\n" if is_small and len(name + unit) > 12 else " "
        if outer:
            text = f"{name}{parting}({unit})" if unit else name
            axis.set_label_text(text, parse_math=False, usetex=False, **fonts_for(text))


class Ticks(NamedTuple):
    """The `texts` give each of `places`, with the `offset`, in units of the `factor`."""

    places: Array
    texts: list[str]
    offset: str
    factor: str


def _ticks(low: float, high: float, most: int) -> Ticks:
    places = np.array(MaxNLocator(most, steps=[1, 2, 3, 4, 5, 10]).tick_values(low, high))
    step = places[1] - places[0]
    places = places[(places >= low) & (places <= high)]
    offset = 0.0
    if high - low < 1e-4 * abs(high):
        offset = round(float(low), -int(np.ceil(np.log10(high - low))))
    size = max(abs(low - offset), abs(high - offset))
    power = 0 if 1e-2 <= size < 1e5 else 3 * int(np.log10(size) // 3)
    digits = max(power - int(np.floor(np.log10(1.01 * step))), 0)
    texts = [
        f"{value:z.{digits}f}".replace("-", MINUS) for value in (places - offset) / 10.0**power
    ]
    taken = f" {'+' if offset < 0 else MINUS} {abs(offset):.15g}" if offset else ""
    return Ticks(places, texts, taken, f"10{str(power).translate(RAISED)}" if power else "")


def ellipse(linear: Approximation, first: int, second: int) -> Array:
    """The edge of two parameters' joint 95% region, `(2, points)`."""
    pair = [first, second]
    dof = linear.propagate(np.eye(len(linear.centre))[pair])[1].min()
    radius = np.sqrt(2 * np.log(20) if np.isinf(dof) else dof * np.expm1(2 * np.log(20) / dof))
    factor = upper_root(linear.root[pair].T).T
    angles = np.linspace(0, 2 * np.pi, 200)
    return linear.centre[pair, None] + radius * factor @ [np.cos(angles), np.sin(angles)]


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
    if not has_likelihood(problem):
        return None
    start = np.array([result.best[name] for name in problem.parameters.names])
    with suppress(Error), np.errstate(all="ignore"):
        return linear_answer_near(problem, start)
    return None
