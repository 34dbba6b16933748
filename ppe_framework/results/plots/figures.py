"""What all plots share: a figure that needs no pyplot, scales, ticks, and labels that stay text."""

import sys
from typing import Any, Literal

import numpy as np
from matplotlib import font_manager, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.results.display.page import png
from ppe_framework.results.display.text import printable

DATA_COLOUR, FIT_COLOUR = "#28527a", "#d9541e"
COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00", "#7f3c8d", "#56b4e9", "#8c564b", "#666666")
OVERVIEW_PANELS = 4  # series in one figure: more would leave each too small to read
LONGEST_LABEL = 50  # characters: a longer name would squeeze the axes, so it is cut short
MOST_TICKS = 8  # intervals on an axis: more are easier to read off, but crowd it
DIGIT_WIDTH = 0.64  # of the font's size


class Picture(Figure):
    """A figure that pyplot does not know of, which still shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        return png(self, self.dpi)


def new_figure(inches: Any) -> Figure:
    """One of pyplot's own if the user has imported that, so that `pyplot.show()` shows it."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    return (pyplot.figure if pyplot else Picture)(figsize=tuple(inches), layout="constrained")


def axes_for(ax: Any, inches: Any = (6.4, 4.4)) -> Axes:
    """The user's axes, or else new ones, which show themselves in a notebook."""
    if ax is None:
        ax = new_figure(inches).subplots()
        if isinstance(ax.figure, Picture):
            ax._repr_png_ = ax.figure._repr_png_  # type: ignore[attr-defined]
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, and not {type(ax).__name__}.")
    return ax


def as_label(name: object) -> dict[str, Any]:
    """Arguments for `set_label_text` that show a user's name as it is, never as mathematics."""
    text = printable(str(name))
    if len(text) > LONGEST_LABEL:  # its end may hold a unit
        text = f"{text[: LONGEST_LABEL - 16]}…{text[-15:]}"
    return {"label": text, "parse_math": False, "usetex": False, **fonts_for(text)}


def as_entry(name: object) -> str:
    """A user's name as a line's label, which stays text in any legend that is made from it."""
    text = as_label(name)["label"].replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # which a legend would leave out


def set_title(axes: Axes, text: str, **options: Any) -> None:
    """`text` is ours, or has been through `as_entry`."""
    axes.set_title(text, fontsize="small", **fonts_for(text), **options)


def fonts_for(text: str) -> dict[str, Any]:
    """Arguments for a `Text`, with installed fonts for any characters that the usual one lacks."""
    if text.isascii():
        return {}
    usual = font_manager.findfont(font_manager.FontProperties())
    others = (_font_with(c) for c in dict.fromkeys(text) if c.isprintable() and not _has(usual, c))
    families = [*dict.fromkeys(filter(None, others))]
    return {"fontfamily": [*rcParams["font.family"], *families]} if families else {}


def _font_with(character: str) -> str | None:
    upright = (one for one in font_manager.fontManager.ttflist if one.style == "normal")
    # Matplotlib's font of last resort has a box for every character.
    fonts = (one for one in upright if one.weight == 400 and "Last Resort" not in one.name)
    return next((one.name for one in fonts if _has(one.fname, character)), None)


def _has(path: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # the font has been removed, or is a bitmap
        return False


def dots(count: int) -> dict[str, Any]:
    """The style for so many data."""
    size = float(np.clip(40 / max(count, 1) ** 0.4, 0.7, 4.5))
    return {"marker": "o", "linestyle": "", "ms": size, "mew": 0, "rasterized": count > 5000}


def scale_for(values: Array, scale: str | None = None) -> str:
    """`scale`, or by default "log" where most `values` would crowd at the left of a linear axis."""
    if scale not in (None, "linear", "log"):
        raise InputError(f"The scale is {scale!r}, but must be 'linear' or 'log'.")
    positive = values[values > 0]
    is_wide = len(positive) and positive.max() > max(300 * positive.min(), 10 * np.median(positive))
    return scale or ("log" if is_wide and not (values < 0).any() else "linear")


def grid_for(values: Array, scale: str, count: int) -> Array:
    """Places that look evenly spaced on the axis that `set_axis` makes for `values`."""
    positive = values[values > 0]
    if scale == "linear" or not len(positive):
        return np.linspace(values.min(), values.max(), count)
    if values.min() != 0:
        return np.geomspace(positive.min(), positive.max(), count)
    edge = _edge(positive)
    return np.append(np.linspace(0, edge, 20)[:-1], np.geomspace(edge, positive.max(), count))


def set_axis(
    axes: Axes, which: Literal["x", "y"], label: object, values: Array, scale: str = "linear"
) -> int:
    """Name an axis and give it its scale and ticks. Returns how many `values` it can't show.

    A logarithmic x axis has a place for 0, as for a control without a dose.
    """
    axis: Axis = getattr(axes, f"{which}axis")
    axis.set_label_text(**as_label(label))
    values, is_log = values[np.isfinite(values)], scale == "log"
    if is_log and not (values > 0).any():
        raise InputError(f"{label} has no positive value to show on a logarithmic axis.")
    if is_log and which == "x" and (values.min() == 0 or axes.get_xscale() == "symlog"):
        _log_with_zero(axes, values[values > 0])
        return int((values < 0).sum())
    if axis.get_scale() != scale or isinstance(axis.get_major_locator(), Roomy | OneTwoFive):
        axes.set(**{f"{which}scale": scale})  # which resets ticks that were chosen for fewer data
    shown = np.concatenate([values, *(getattr(one, f"get_{which}data")() for one in data_in(axes))])
    low, high = (shown[shown > 0].min(), shown[shown > 0].max()) if is_log else (1, 1)
    if high < 5 * low:
        space_ticks(axis)
    elif high < 100 * low and low > 1e-3 and high < 1e5:
        axis.set_major_locator(OneTwoFive())
        axis.set_minor_formatter(ticker.NullFormatter())
        axis.set_major_formatter("{x:g}")
    return int((values <= 0).sum()) if is_log else 0


def data_in(axes: Axes) -> list[Any]:
    """The lines of data that earlier plots left there."""
    return [line for line in axes.lines if line.get_gid() == "data"]


def space_ticks(axis: Axis) -> None:
    """Round numbers that don't overprint, however many digits they need. A user's own stay."""
    if axis.isDefault_majloc and axis.isDefault_majfmt:  # type: ignore[attr-defined]
        axis.set_major_locator(Roomy())
        axis.set_major_formatter(SparingOffset(useMathText=True))
        if axis.get_scale() == "log":
            axis.set_minor_locator(ticker.NullLocator())


class Roomy(ticker.MaxNLocator):
    """As many ticks as have room for their labels."""

    def __init__(self) -> None:
        super().__init__(MOST_TICKS, steps=[1, 2, 5, 10])

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        is_across = axis.axis_name == "x" and not axis.get_tick_params().get("rotation")
        room = axis.get_tick_space() * (3 if axis.axis_name == "x" else 2)  # in font sizes
        for bins in range(MOST_TICKS, 0, -1):
            self.set_params(nbins=bins)
            ticks = np.array(super().__call__())
            labels = axis.get_major_formatter().format_ticks(ticks)
            digits = max(sum(c.isdigit() or c in ".\N{MINUS SIGN}" for c in one) for one in labels)
            needed = DIGIT_WIDTH * (digits + 2) if is_across else 2
            if len(ticks) < 2 or needed * (high - low) <= room * (ticks[1] - ticks[0]):
                break
        return ticks


class OneTwoFive(ticker.LogLocator):
    """1, 2, 5, 10, for a logarithmic axis of only a decade or two."""

    def __init__(self) -> None:
        super().__init__(subs=(1, 2, 5))


class SparingOffset(ticker.ScalarFormatter):
    """An offset is easily overlooked, so it is kept for numbers that would be too long without."""

    def set_locs(self, locs: Any) -> None:
        self.set_useOffset(bool(len(locs) and np.ptp(locs) < 1e-5 * np.abs(locs).max()))
        super().set_locs(locs)


def _edge(positive: Array) -> float:
    """Where the logarithmic part of an axis with a 0 begins."""
    return float(10 ** np.floor(np.log10(positive.min())))


def _log_with_zero(axes: Axes, positive: Array) -> None:
    edge, highest = _edge(positive), positive.max()
    if axes.get_xscale() == "symlog":  # it holds another fit already
        earlier: Any = axes.xaxis.get_transform()
        edge, highest = min(edge, earlier.linthresh), max(highest, axes.dataLim.x1)
    count = max(int(np.ceil(np.log10(highest / edge))), 1)
    axes.set_xscale("symlog", linthresh=edge, linscale=max(0.5, count / 8))
    decades = edge * 10.0 ** np.arange(count + 1)
    axes.xaxis.set_major_locator(ticker.FixedLocator([0, *decades[:: 1 + count // 8]]))
    axes.xaxis.set_minor_locator(ticker.FixedLocator([*np.outer(decades, range(1, 10)).flat]))
    axes.set_xlim(-0.3 * edge, highest * 10 ** (0.05 * count))
    for old in [text for text in axes.texts if text.get_gid() == "break"]:
        old.remove()
    gap = {"facecolor": axes.get_facecolor(), "linewidth": 0, "pad": 0}
    mark = axes.text(edge / 2, 0, "//", ha="center", va="center", bbox=gap, gid="break")
    mark.set(transform=axes.get_xaxis_transform(), in_layout=False)
