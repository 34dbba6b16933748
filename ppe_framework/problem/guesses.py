"""Ask a model for its starts, within what the user has fixed, bounded or given a prior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.data.rows import with_columns
from ppe_framework.models.protocol import Clues
from ppe_framework.models.ties import untied
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import Parameters, numbers_by_element
from ppe_framework.problem.tied_starts import best_order

PRIOR_DRAWS = 300  # their range is where a prior lets a guess go: more reach further into its tails


def guess(
    dataset: Dataset, parameters: Parameters, held: Array, flattening: float = 0.0
) -> dict[str, float]:
    """Starts by name, if the model has any to offer, with the parameters in `held` at theirs.

    `flattening` is the share of the way to their mean by which the data are moved first.
    """
    if not (hasattr(dataset.model, "guess") or hasattr(dataset.model, "rough_start")):
        return {}
    if binned := getattr(dataset.noise, "binned", None):  # events show their shape in a histogram
        dataset = binned(dataset)
    layout, at = dataset.layout, parameters.indices(dataset.layout.names)
    ends = _limits(parameters, held)[:, at]
    if not layout.tied:
        return _guess(dataset, ends, flattening)
    plain, own_ends = untied(layout, ends)
    if not (values := _guess(replace(dataset, layout=plain), own_ends, flattening)):
        return {}
    y = dataset.noise.observed(dataset.observations.values)
    point = best_order(dataset, values, y, _weights(dataset, y), ends, parameters.start[at])
    return dict(zip(layout.names, point, strict=True))


def _guess(dataset: Dataset, ends: Array, flattening: float) -> dict[str, float]:
    layout, observations = dataset.layout, dataset.observations
    x, y = dataset.x, dataset.noise.observed(observations.values)
    if rough_start := getattr(dataset.model, "rough_start", None):
        if flattening:
            return {}
        return dict(zip(layout.names, rough_start(dataset, y, ends), strict=True))
    method = getattr(dataset.model, "guess", None)
    if method is None or (observations.sizes != 1).any():
        return {}
    if not observations.complete:
        columns = {name: column[observations.kept] for name, column in dataset.columns.items()}
        x = with_columns(x, columns, dataset.row_axis)
    low, high = map(layout.unpack, ends)
    limits = {name: np.array([low[name], high[name]]) for name in layout.shapes}
    with np.errstate(all="ignore"):
        weights, nothing = _weights(dataset, y), np.empty((0, len(y)))
        found = method(Clues(x, y + flattening * (y.mean() - y), weights, limits, nothing))
    return _within(layout, found, ends)


def moved(parameters: Parameters, point: Array, values: Mapping[str, float]) -> Array:
    """`point` with the named parameters at `values`."""
    point = point.copy()
    point[parameters.indices(list(values))] = list(values.values())
    return point


def _limits(parameters: Parameters, held: Array) -> Array:
    ends = np.array([parameters.lower, parameters.upper])
    for term in parameters.priors:
        at = parameters.indices(term.names)
        draws = term.sample(PRIOR_DRAWS, np.random.default_rng(0))
        likely = np.clip([draws.min(axis=0), draws.max(axis=0)], *ends[:, at])
        ends[:, at] = np.where(likely[0] < likely[1], likely, ends[:, at])
    return np.where(held, parameters.start, ends)


def _weights(dataset: Dataset, y: Array) -> Array:
    noise = dataset.noise
    sigma = noise.sigma
    if not (noise.additive or np.ndim(sigma)):  # a count of 0 is not an exact one
        sigma = np.sqrt(noise.variance(y + y[y > 0].min(initial=1)))
    weights = np.broadcast_to(1 / sigma, y.shape)
    return weights if np.isfinite(weights).all() else np.ones(len(y))


def _within(layout: Layout, found: Mapping[str, Array], ends: Array) -> dict[str, float]:
    finite = {name: value for name, value in found.items() if np.isfinite(value).all()}
    values = numbers_by_element(layout, finite, "The model's guess")
    limits = zip(layout.names, *ends, strict=True)
    return {name: min(max(values[name], low), high) for name, low, high in limits if name in values}
