"""Events or a sample as a histogram with its curve, and a censored sample as a survival curve.

Each function gives the fields of a `FitSeries`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.numerics.survival import turnbull
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.events import COUNTS, rate_at
from ppe_framework.problem.families import ends_of
from ppe_framework.results.plots.components import component_name, components_of
from ppe_framework.results.propagation.quantities import centre_of
from ppe_framework.results.record import Record
from ppe_framework.results.storage.models import AbsentModel

# More points and draws smooth a curve and its band, but take time; more bins are each noisier.
GRID, BAND_DRAWS, MOST_BINS = 400, 400, 100
MOST_VALUES = 5000  # of a survival curve; more would look the same


@np.errstate(all="ignore")
def sample_series(result: Record, dataset: Dataset, band: bool, parts: bool) -> dict[str, Any]:
    columns = [result.names.index(name) for name in dataset.layout.names]
    draws = result.samples[evenly_spaced(len(result.samples), min(BAND_DRAWS, len(result.samples)))]
    points = np.vstack([centre_of(result)[columns], draws[: BAND_DRAWS * band, columns]])
    points = points[:0] if isinstance(dataset.model, AbsentModel) else points
    note = "" if len(points) else "no fit shown: load the result with its model"
    if hasattr(dataset.noise, "histogram"):
        found = _events(dataset, points, parts)
    else:
        found = (_survival if np.any(dataset.noise.censoring) else _sample)(dataset, points)
    label, nothing = str(dataset.captions.of_column("x")), np.nan * found["x"]
    return {"title": note, "note": note, "x_label": label, "x_sigma": None} | (
        {"y_sigma": nothing, "residuals": nothing, "whole": found["y_label"]} | found
    )


def _events(dataset: Dataset, points: Array, parts: bool) -> dict[str, Any]:
    noise: Any = dataset.noise
    counts, bins = noise.histogram
    low, high = noise.shown
    grid = np.union1d(np.linspace(low, high, GRID), noise.source.edges.clip(low, high))
    grid, width = (grid[1:] + grid[:-1]) / 2, bins[1] - bins[0]
    means = noise.expected(partial(rate_at, dataset, points[0])) if len(points) else np.nan
    found = _histogram(dataset, counts, bins, means)
    found["curve"] = _curve(grid, points, lambda point: width * rate_at(dataset, point, grid))
    if parts and len(points):
        placed = replace(dataset, x=grid, observations=Observations(grid))
        each = components_of(placed, points[0])
        found["components"] = {
            component_name(name, grid, one): np.array([grid, width * one])
            for name, one in each.items()
        }
    return found


def _sample(dataset: Dataset, points: Array) -> dict[str, Any]:
    y, (*_, least, most) = dataset.observations.values, ends_of(dataset.x)
    count = int(np.clip(2 * len(y) ** 0.4, 5, MOST_BINS))
    bins, each = np.histogram_bin_edges(y, count), 1
    if dataset.noise.discrete:
        step = np.ceil((np.ptp(y) + 1) / max(count, 40))
        bins = np.arange(y.min() - 0.5, y.max() + step, step)
    else:
        each = GRID // count
    fine = np.linspace(bins[0], bins[-1], each * (len(bins) - 1) + 1)
    if (least == least[0]).all() and (most == most[0]).all():
        least, most = least[:1], most[:1]

    def means(point: Array) -> Array:
        return len(y) * np.diff(_below(dataset, point, fine, least, most))

    expected = means(points[0]).reshape(-1, each).sum(axis=1) if len(points) else np.nan
    curve = _curve((fine[1:] + fine[:-1]) / 2, points, lambda point: each * means(point))
    return _histogram(dataset, np.histogram(y, bins)[0], bins, expected) | {"curve": curve}


def _survival(dataset: Dataset, points: Array) -> dict[str, Any]:
    """The residuals are in Peto's standard errors."""
    y = dataset.observations.values
    rows = evenly_spaced(len(y), min(len(y), MOST_VALUES))
    low, high, least, most = ends_of(dataset.x)[:, y.argsort()[rows]]
    x, survival = turnbull(low - dataset.noise.discrete * (low < high), high, least, most)
    first = max(least.min(), min(y.min(), 0) if y.min() < np.ptp(y) else y.min() - np.ptp(y) / 10)
    x, survival = (x, survival) if len(x) else (y.max(keepdims=True), np.ones(1))
    last = max(y.max(), x.max())

    def fitted(point: Array, at: Array) -> Array:
        return 1 - _below(dataset, point, at, least.min(), most.max())

    # It is finer near its start, for a logarithmic axis.
    grid = first + (last - first) * np.linspace(0, 1, GRID) ** 3
    steps = np.append(1, survival).repeat(2)
    found = {"x": x, "y": survival, "y_label": "share that survives"}
    found["outline"] = np.array([[first, *x.repeat(2), last], steps])
    found["curve"] = _curve(grid, points, partial(fitted, at=grid))
    if len(points):
        model = fitted(points[0], x)
        at_risk = np.searchsorted(np.sort(least), x, "right") - np.searchsorted(np.sort(y)[rows], x)
        variance = model * (1 - model) / np.clip(at_risk / model, 1, len(rows))
        # At a value that is known exactly, the curve should pass through the middle of the step.
        middle = survival - np.diff(survival, prepend=1) / 2 * np.isin(x, low[low == high])
        found["residuals"] = (middle - model) / np.sqrt(variance)
    return found


def _below(dataset: Dataset, point: Array, x: Array, least: Array, most: Array) -> Array:
    """The mean over the values of the probability of at most x, given the truncation."""
    family: Any = dataset.model
    cdf, step = family.at(dataset.layout.unpack(point)).cdf, dataset.noise.discrete
    low, x = cdf(least - step), np.floor(x) if step else x
    return ((cdf(x[:, None]) - low) / (cdf(most) - low)).clip(0, 1).mean(axis=1)


def _histogram(dataset: Dataset, counts: Array, bins: Array, means: Any) -> dict[str, Any]:
    width = f"{bins[1] - bins[0]:.3g} {dataset.captions.of_column('x').unit}"
    return {
        "x": (bins[1:] + bins[:-1]) / 2,
        "y": counts.astype(float),
        "y_label": f"count in a bin of {width.strip()}",
        "outline": np.array([bins.repeat(2), np.pad(counts.repeat(2), 1)]),
        "residuals": -COUNTS.residuals(means + 0 * counts, counts),
    }


def _curve(grid: Array, points: Array, function: Callable[[Array], Array]) -> Array:
    """x, the fit at the first of `points`, and the band of the others."""
    if not len(points):
        return np.empty((4, 0))
    best, *others = map(function, points)
    others = [one for one in others if np.isfinite(one).all()] or [np.nan * best]
    return np.vstack([grid, best, np.quantile(others, [0.025, 0.975], axis=0)])
