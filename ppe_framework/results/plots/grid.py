"""A grid of fits, with a panel for each of many sets or groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from ppe_framework.base.types import Array
from ppe_framework.results.plots.figures import (
    as_entry,
    fonts_for,
    new_figure,
    scale_for,
    set_title,
)
from ppe_framework.results.plots.fit import draw_fits
from ppe_framework.results.plots.series import FitSeries

PANEL_INCHES = 2.2, 1.9  # the width and height of one fit


@dataclass(frozen=True)
class Grid:
    """Each of `panels` is a title and what to draw under it. The `note` heads the legend.

    If they are `shared`, all have one x axis, and those of the same quantity have one y axis.
    """

    panels: Sequence[tuple[str, Sequence[FitSeries]]]
    xscale: str | None = None
    yscale: str | None = None
    shared: bool = True
    note: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        count = len(self.panels)
        across = int(np.ceil(np.sqrt(count))) if count > 3 else count
        return -(-count // across), across

    @property
    def inches(self) -> Array:
        return np.maximum(np.multiply(self.shape[::-1], PANEL_INCHES) + 0.8, (5, 3.8))

    def figure(self) -> Figure:
        self.draw(figure := new_figure(self.inches))
        return figure

    def draw(self, figure: FigureBase) -> None:
        every = [series for _, own in self.panels for series in own]
        x, across = np.concatenate([[], *(series.x for series in every)]), self.shape[1]
        xscale, firsts = scale_for(x[np.isfinite(x)], self.xscale), dict[str, Axes]()
        cells = [figure.add_subplot(*self.shape, i + 1) for i in range(len(self.panels))]
        for axes, (title, all_own) in zip(cells, self.panels, strict=True):
            own = [one for one in all_own if self.yscale != "log" or (one.y > 0).any()]
            axes.tick_params(labelsize="small")
            if own and self.shared:
                axes.sharey(firsts.setdefault(own[0].y_label, axes))
                axes.sharex(next(iter(firsts.values())))
            if own:
                draw_fits(axes, own, xscale, self.yscale, has_legend=False)
            else:
                axes.set_axis_off()
            set_title(axes, title)
        drawn = [axes for axes in cells if axes.axison]
        for axis, name in (("xaxis", figure.supxlabel), ("yaxis", figure.supylabel)):
            labels = [getattr(axes, axis).label for axes in drawn]
            if len(texts := {label.get_text() for label in labels}) == 1:
                [text] = texts
                name(as_entry(text), fontsize="medium", **fonts_for(text))
                for label in labels:
                    label.set_visible(False)
        for place, axes in enumerate(cells if self.shared else ()):
            is_left = place % across == 0 or len(firsts) > 1
            is_low = place + across >= len(self.panels)
            axes.tick_params(which="both", labelbottom=is_low, labelleft=is_left)
        if drawn:
            entries = max(
                (axes.get_legend_handles_labels() for axes in drawn), key=lambda e: len(e[1])
            )
            figure.legend(
                *entries, title=self.note, loc="outside upper center", ncols=5, frameon=False
            )
