"""The data with the fit and its band, above the residuals."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.figure import FigureBase

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.adjusted import AdjustedTerm
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.curves import Curve, evaluate
from ppe_framework.results.inputs import Abscissa, by_observation, value_labels
from ppe_framework.results.predicting import predict
from ppe_framework.results.prediction import Prediction
from ppe_framework.results.quantities import centre_of, limits
from ppe_framework.results.record import Record
from ppe_framework.results.storage.models import AbsentModel
from ppe_framework.results.storage.values import is_whole
from ppe_framework.results.text import printable

DATA_COLOUR, FIT_COLOUR = "#28527a", "#d9541e"
MOST_ERROR_BARS, MOST_BANDED = 300, 20_000
LONGEST_LABEL = 40


@dataclass(frozen=True)
class Series:
    """One of an observation's values against x. What is unknown or left out is NaN.

    `curve` is `(4, points)`: x, the fit, and the two edges of its band.
    """

    title: str
    x_label: str
    y_label: str
    x: Array
    y: Array
    x_sigma: Array | None
    y_sigma: Array
    residuals: Array
    curve: Array


def series_of(result: Record, index: int) -> Iterator[Series]:
    datasets = result.stated_problem.datasets
    dataset, centre = datasets[index], centre_of(result)
    observations = dataset.observations
    noise, scale = dataset.noise_at(dict(zip(result.names, centre, strict=False)))
    fitted = noise.observed(observations.values)  # a stand-in, until the model has given its own
    y = by_observation(observations, fitted)
    abscissa = Abscissa.of(dataset) if len(y) == len(observations.sizes) else None
    x = abscissa.values if abscissa else np.arange(len(y), dtype=float)
    x_sigma = None
    if abscissa and dataset.x_noise and dataset.inputs:
        x_sigma = dataset.x_noise.standard_deviation(dataset.inputs.values) * scale
        x_sigma = by_observation(dataset.inputs, x_sigma)[:, 0]
    notes = [f"data set {index}"] * (len(datasets) > 1)
    places, curves, residuals = x[:0], np.empty((3, 0, y.shape[1])), np.nan * y
    with np.errstate(all="ignore"):
        if isinstance(dataset.model, AbsentModel) or not is_whole(dataset.x):
            notes.append("no fit shown: load the result with its model")
        else:
            fitted, whitened = _residuals(result, replace(dataset, noise=noise))
            residuals = by_observation(observations, whitened / scale)
            places, curves, doubtful = _curves(result, dataset, abscissa, x)
            notes += ["the band is doubtful: predict() says why"] * doubtful
        std = noise.standard_deviation(fitted)
    sigma = by_observation(observations, np.nan if std is None else std * scale)
    sigma[np.isinf(sigma)] = np.nan
    for i, label in enumerate(value_labels(dataset)):
        curve = np.vstack([places, curves[..., i]])
        across, name = x, abscissa.name if abscissa else "observation"
        if not abscissa and len(np.unique(curve[1])) > 1:  # several predictors
            across, name = curve[1], f"fitted {label}"
            curve = curve[[1, 1, 2, 3]][:, np.argsort(across)]
        data = across, y[:, i], x_sigma, sigma[:, i], residuals[:, i]
        yield Series(", ".join(notes), name, label, *data, curve)


def draw_fit(figure: FigureBase, series: Series) -> None:
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    count = len(series.x)
    dots: dict[str, Any] = {
        "color": DATA_COLOUR,
        "marker": "o",
        "linestyle": "",
        "markeredgewidth": 0,
    }
    dots |= {"markersize": np.clip(40 / count**0.4, 0.7, 4.5), "rasterized": count > 5000}
    top.plot(series.x, series.y, label="data", **dots)
    if count <= MOST_ERROR_BARS and np.isfinite(series.y_sigma).any():
        errors = series.y_sigma, series.x_sigma
        top.errorbar(series.x, series.y, *errors, fmt="none", color=DATA_COLOUR, linewidth=0.8)
    x, fit, low, high = series.curve
    if len(x):
        top.plot(x, fit, color=FIT_COLOUR, label="fit", linewidth=1.4, rasterized=len(x) > 5000)
    if np.isfinite(low).any():
        top.fill_between(x, low, high, color=FIT_COLOUR, alpha=0.25, linewidth=0, label="95% band")
    bottom.plot(series.x, series.residuals, **dots)
    bottom.axhline(0, color=FIT_COLOUR, linewidth=1)
    if _spans_decades(series.x[np.isfinite(series.y)]):
        top.set_xscale("log")
    top.yaxis.set_label_text(**as_label(series.y_label))
    bottom.xaxis.set_label_text(**as_label(series.x_label))
    bottom.set_ylabel("residual / \N{GREEK SMALL LETTER SIGMA}")
    top.set_title(series.title, fontsize="small", loc="left")
    # Finding the best place means testing every point.
    place = "best" if count < 20_000 else "upper right"
    top.legend(loc=place, fontsize="small", markerscale=4.5 / dots["markersize"])


def as_label(name: str) -> dict[str, Any]:
    """Arguments for `set_label_text` that show a user's name as it is, never as mathematics."""
    text = printable(name)
    text = text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"
    return {"label": text, "parse_math": False, "usetex": False}


def _residuals(result: Record, dataset: Dataset) -> tuple[Array, Array]:
    """The fit, and the data minus the fit, whitened: each `(m,)`."""
    columns = [result.names.index(name) for name in dataset.layout.names]
    point = centre_of(result)[columns]
    fitted = dataset.predict(point)
    if dataset.x_noise:
        term = AdjustedTerm(dataset, point, *limits(result)[:, columns])
        return fitted, -term.compare(point[None], term.data)[0][0]
    return fitted, -dataset.noise.residuals(fitted, dataset.observations.values)


def _curves(
    result: Record, dataset: Dataset, abscissa: Abscissa | None, x: Array
) -> tuple[Array, Array, bool]:
    """Places, the fit and its band there, `(3, places, series)`, and whether that is doubtful."""
    centre, observations = centre_of(result), dataset.observations
    fit = _columns(observations.conform(evaluate(result, dataset, dataset.x, centre)), len(x))
    if abscissa:
        used = x[~observations.unused]
        space = np.geomspace if _spans_decades(used) else np.linspace
        grid = space(used.min(), used.max(), np.clip(len(used), 200, 1500))
        with suppress(Exception):  # the model may work at the data's own x alone
            dense = abscissa.as_x(grid)
            placed = Curve(result, dataset).at(dense)
            smooth = evaluate(result, placed, dense, centre)
            placed = replace(placed, x=dense, observations=Observations(np.zeros_like(smooth)))
            return grid, *_banded(_columns(smooth, len(grid)), predict(result, placed, None))
    order = np.argsort(x)
    if fit.size > MOST_BANDED:
        return x[order], np.array([fit, np.nan * fit, np.nan * fit])[:, order], False
    curves, doubtful = _banded(fit, predict(result, dataset, None))
    return x[order], curves[:, order], doubtful


def _banded(fit: Array, band: Prediction) -> tuple[Array, bool]:
    edges = [_columns(edge, len(fit)) for edge in (band.low, band.high)]
    return np.array([fit, *edges]), bool(band.notes)


def _columns(output: Array, rows: int) -> Array:
    return np.ascontiguousarray(output).view(float).reshape(rows, -1)


def _spans_decades(x: Array) -> bool:
    """Whether most points would crowd at the left of a linear axis."""
    return bool(len(x) and x.min() > 0 and x.max() > max(300 * x.min(), 10 * np.median(x)))
