"""From a noise model to a bound noise, and what the core then does with any of them."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError, PluginError
from ppe_framework.base.options import given_options
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import snapshot
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise, NoiseModel, are_independent
from ppe_framework.noise.gaussian import CorrelatedGaussian, Gaussian, GaussianNoise
from ppe_framework.noise.wrapping import Scaled


def bind(model: Any, observations: Observations, name: str = "noise") -> Noise:
    """A noise model, or a plugin's name, bound to data, with its parameters at their starts."""
    model = registry.create("noise", model) if isinstance(model, str) else model
    if isinstance(model, type) or not isinstance(model, NoiseModel):
        raise InputError(
            f"{name} must be a noise model, such as ppe.noise.Gaussian(sigma) or "
            f"ppe.noise.Independent(distribution), and not {type(model).__name__}."
        )
    noise = model.bind(observations)
    if not isinstance(noise, Noise):
        raise PluginError(f"{type(model).__name__}.bind must return a ppe.noise.Noise.")
    noise = noise.at({one.name: one.start for one in noise.parameters})
    noise.source = snapshot(model)
    if noise.levels and noise.groups is None:
        noise.groups = np.zeros(observations.size, dtype=int)
    if not noise.levels or _can_integrate(noise, observations):
        return noise
    if not noise.additive:
        raise PluginError(
            f"{type(noise).__name__} has levels, but is neither Gaussian nor additive. Declare "
            "its scale among its parameters."
        )
    inner = copy.copy(noise)
    inner.least_squares = False
    return Scaled(inner, observations)


@np.errstate(all="ignore")
def _can_integrate(noise: Noise, observations: Observations) -> bool:
    """Whether the levels scale Gaussian residuals. A density may be bent into a sum of squares."""
    if isinstance(noise, GaussianNoise):
        return True
    y = observations.values
    if not (noise.least_squares and noise.additive):
        return noise.least_squares or noise.log_widths(y[None]) is not None
    near, far = noise.residuals(y - noise.mean + noise.sigma * np.array([[1], [3]]), y)
    return np.allclose(3 * near, far, 1e-3, 1e-3)


def held(noise: Noise, values: Mapping[str, float]) -> Noise:
    """The noise with some of its parameters known."""
    other = copy.copy(noise.at(values))
    # What it derives from having parameters must outlast them.
    other.finite_variance, other.reweighted = noise.finite_variance, noise.reweighted
    other.parameters = tuple(one for one in noise.parameters if one.name not in values)
    return other


def as_gaussian(noise: Noise, observations: Observations) -> GaussianNoise | None:
    """Any noise whose density shows it to be Gaussian, with one covariance, as the core's own."""
    if isinstance(noise, GaussianNoise):
        return noise
    if noise.parameters or not noise.additive:
        return None
    size, y = observations.size, observations.values
    shifts = np.random.default_rng(0).standard_normal((4, size)) * [[0], [0.3], [1], [4]]
    predicted = y - noise.mean + noise.sigma * shifts
    squares = (noise.residuals(predicted, y) ** 2).sum(axis=1) / 2
    if not np.ptp(noise.log_terms(predicted, y).sum(axis=1) + squares) < 1e-6 * squares.max():
        return None
    spread = 1 / np.abs(noise.weigh(y, np.ones(size)))
    if not are_independent(noise, size):
        factor = np.linalg.inv(noise.weigh(y, np.eye(size)))
        spread = factor.T @ factor
    model = gaussian_model(spread, np.full(size, noise.mean), bool(noise.levels), observations)
    plain = model.bind(observations)
    plain.levels, plain.groups, plain.source = noise.levels, noise.groups, model
    return plain


def gaussian_model(
    spread: Array, mean: Array, rescale: bool, observations: Observations
) -> Gaussian | CorrelatedGaussian:
    """From the standard deviations, or the covariance, of the values that are not masked."""
    kept, mean = observations.kept, observations.unflatten(mean)
    if spread.ndim == 1:
        sigma = None if rescale and (spread == 1).all() else observations.unflatten(spread)
        return Gaussian(sigma, mean=mean, rescale=rescale and sigma is not None)
    cov = np.eye(len(kept))
    cov[np.ix_(kept, kept)] = spread
    return CorrelatedGaussian(cov, mean=mean, rescale=rescale)


def alike(noise: Noise, observations: Observations, among: Any = True) -> Array | None:
    """A value that has the noise of all those `among` the data, or else one for each column of y.

    Repeated to the number of new readings, these are the `rows` of `Noise.for_new`.
    """
    chosen = np.flatnonzero(np.broadcast_to(among, observations.size))
    y = np.full(observations.size, observations.values[chosen[0]])
    predicted = np.full((1, len(y)), np.median(noise.observed(observations.values)) or 0.5)
    groups = 0 if noise.groups is None else noise.groups
    traits = [noise.mean, noise.observed(np.ones(len(y))), groups]
    with np.errstate(all="ignore"):
        while isinstance(noise, Scaled):  # neither its limits nor its levels' values matter
            traits += [noise.variance(predicted), 0 if not noise.names else noise.inner.groups]
            noise = noise.inner
        traits.append(noise.sigma if noise.additive else 0)
        own = noise.variance(predicted) if noise.correlated else noise.log_terms(predicted, y)
        traits.append(own)
    table = np.array([np.broadcast_to(trait, predicted.shape)[0, chosen] for trait in traits])
    places, sizes = np.flatnonzero(observations.kept)[chosen], observations.sizes
    for width in (1, sizes[0]) if np.ptp(sizes) == 0 else (1,):
        found, first = np.unique(places % width, return_index=True)
        is_full = len(found) == width
        if is_full and np.allclose(table, table[:, first[places % width]], 1e-9, 0, True):
            return chosen[first]
    return None


def groups_of(noise: Noise) -> dict[str, Array]:
    """Which values belong to each labelled level."""
    while isinstance(noise, Scaled):
        noise = noise.inner
    labels = (level.partition("[")[2][:-1] for level in noise.levels)
    return {label: np.asarray(noise.groups == i) for i, label in enumerate(labels) if label}


def renewed(noise: Noise, readings: Observations, rows: Array | None) -> Noise | None:
    """`Noise.for_new`, with the parameters and levels that the problem has given the noise.

    Noise whose density shows it to be Gaussian comes as the core's own.
    """
    if not (new := noise.for_new(readings, rows)) or (rows is None and len(noise.levels) > 1):
        return None
    new = copy.copy(new.at({k: v for k, v in noise.current.items() if not np.ndim(v)}))
    new.parameters, new.levels = noise.parameters, noise.levels
    new.groups = None if noise.groups is None or rows is None else noise.groups[rows]
    is_plain = new.correlated or new.log_widths(readings.values[None]) is not None
    return new if is_plain else as_gaussian(new, readings) or new


def record(noise: Noise) -> dict[str, Any]:
    """What `restore` needs. An option that is no number, text or array, such as a function,
    stands there as it was given.
    """
    free = {one.name for one in noise.parameters}
    known = {k: v for k, v in noise.current.items() if k not in free and not np.ndim(v)}
    return model_record(noise.source) | {
        "known": known,
        "levels": noise.levels,
        "groups": noise.groups if len(noise.levels) > 1 else None,
    }


def restore(record: Mapping[str, Any], observations: Observations, model: Any = None) -> Noise:
    """The noise from its `record`, or from its `model` where that is no registered plugin."""
    noise = bind(model or _restored_model(record), observations)
    if noise.levels and not record["levels"]:  # a joint prior took them in
        noise = Scaled(noise, observations)
    free = {one.name for one in noise.parameters}
    noise = held(noise, {k: v for k, v in record["known"].items() if k in free})
    if noise.levels:
        noise.levels, groups = tuple(record["levels"]), record["groups"]
        noise.groups = np.zeros(observations.size, dtype=int) if groups is None else groups
    return noise


def model_record(model: Any) -> dict[str, Any]:
    """A noise model's name and options. Only a dataclass has any."""
    if not dataclasses.is_dataclass(model):
        return {"model": None, "options": {}, "inner": {}}
    options = given_options(model)
    inner = {k: model_record(v) for k, v in options.items() if isinstance(v, NoiseModel)}
    plain = {key: value for key, value in options.items() if key not in inner}
    return {"model": registry.name_of(model), "options": plain, "inner": inner}


def _restored_model(record: Mapping[str, Any]) -> Any:
    inner = {key: _restored_model(one) for key, one in record["inner"].items()}
    return registry.create("noise", record["model"], **record["options"], **inner)
