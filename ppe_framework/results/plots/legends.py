"""A legend that covers nothing that is drawn."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.legend import Legend

from ppe_framework.base.types import Array
from ppe_framework.results.plots.figures import fonts_for

# In the order of preference, with each one's place in the room that the legend leaves.
PLACES = {
    "upper right": (1, 1),
    "upper left": (0, 1),
    "lower right": (1, 0),
    "lower left": (0, 0),
    "center right": (1, 0.5),
    "center left": (0, 0.5),
    "upper center": (0.5, 1),
    "lower center": (0.5, 0),
}
CLEARANCE = 0.045  # of the axes, for the legend's border, the markers, and changes of layout
HEADROOM, MOST_RAISES = 0.06, 12  # of the y axis: what is added at a time, to make room


def add_legend(axes: Axes, **options: Any) -> None:
    """In a clear place. If there is none, the y axis is extended, or else it stands outside."""
    drawn = _points(axes)
    if _place(_legend(axes, 1, options), drawn):
        return
    legend = _legend(axes, 2, options)
    if _extent(legend)[0] > 1:
        legend = _legend(axes, 1, options)
    for _ in range(MOST_RAISES):
        if _place(legend, drawn):
            return
        if not axes.get_autoscaley_on() or (_extent(legend) > (1, 0.6)).any():
            break
        axes.update_datalim([(axes.transAxes - axes.transData).transform((0.5, 1 + HEADROOM))])
        axes.autoscale_view(scalex=False)
    _legend(axes, 1, options | {"loc": "upper left", "bbox_to_anchor": (1, 1)})


def _legend(axes: Axes, columns: int, options: dict[str, Any]) -> Legend:
    options = {"loc": "upper right", "fontsize": "small", "ncols": columns} | options
    legend = axes.legend(**options)
    for text in legend.get_texts():
        text.set(usetex=False, **fonts_for(text.get_text()))
    return legend


def _extent(legend: Any) -> Array:
    """Its width and height, as shares of the axes'."""
    legend.axes.apply_aspect()
    return legend.get_window_extent().size / legend.axes.get_window_extent().size + CLEARANCE


def _place(legend: Any, drawn: Array) -> bool:
    """Move it to where it covers none of the `drawn` points. Says whether that could be done."""
    extent, axes = _extent(legend), legend.axes
    axes.get_ylim()  # which brings the limits up to date
    points = (axes.transData - axes.transAxes).transform(drawn)
    for name, place in PLACES.items() if extent.max() < 1 else ():
        offsets = points - np.multiply(place, 1 - extent)
        if not ((offsets >= 0) & (offsets <= extent)).all(axis=1).any():
            legend.set_loc(name)
            return True
    return False


def _points(axes: Axes) -> Array:
    """`(k, 2)`, along the lines, error bars and patches, in the units of the data."""
    paths = [
        (line.get_xydata(), line.get_linestyle() != "None")
        for line in axes.lines
        if line.get_transform() == axes.transData
    ]
    paths += [
        (one.get_patch_transform().transform(one.get_path().vertices), True) for one in axes.patches
    ]
    bars = (one for one in axes.collections if isinstance(one, LineCollection))
    paths += [(ends, True) for one in bars for ends in one.get_segments() if len(ends)]
    points = [np.empty((0, 2))]
    for path, is_joined in paths:
        path = np.asarray(path, float)
        between = np.linspace(path[:-1], path[1:], 12) if is_joined and len(path) < 5000 else path
        points += [path, between.reshape(-1, 2)]
    return np.vstack(points)
