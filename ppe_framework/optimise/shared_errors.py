"""Errors that all of a data set's values share, such as a gain, and how they move an estimate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, triangle
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.approximation import Approximation


class Pull(NamedTuple):
    """One standard uncertainty of the error `name`, in the data set `dataset`, moves the model's
    parameters by their covariance times `force`, `(n,)`.
    """

    dataset: int
    name: str
    force: Array


def pulls(likelihood: Likelihood, point: Array, levels: Array) -> Iterator[Pull]:
    weights, rows = np.broadcast_to(likelihood.weights(levels), likelihood.size), None
    for i, part in enumerate(likelihood.parts):
        noise, size = part.noise(point), part.term.dataset.observations.size
        fitted = part.term.expected(point[part.columns])[:size]
        for name, error in noise.shared_errors(fitted).items():
            if rows is None:
                rows = likelihood.information(point)[: likelihood.parameters.model_size] * weights
            whitened = noise.weigh(fitted, error) * weights[part.rows]
            yield Pull(i, name, rows[:, part.rows] @ whitened)


def absorbed(likelihood: Likelihood, point: Array, levels: Array) -> float:
    """How many of the model's parameters the shared errors stand in for, from 0 to their number.

    The likelihood's maximum has already charged the scatter a degree of freedom for each.
    """
    forces = _forces(likelihood, point, levels)
    if not len(forces):
        return 0.0
    rows = likelihood.information(point)[: forces.shape[1]] * likelihood.weights(levels)
    return float(((forces @ covariance_root(triangle(rows))) ** 2).sum())


def with_stated(found: Approximation, likelihood: Likelihood) -> Approximation:
    """`found`, in which what the shared errors cause no longer rests on the estimated scale."""
    forces = _forces(likelihood, *np.split(found.centre, [len(likelihood.parameters.names)]))
    if not len(forces) or found.known_dof == np.inf:
        return found
    factor = found.factors[-1]
    left, parts, right = np.linalg.svd(forces @ factor[: forces.shape[1]], full_matrices=False)
    # The observed information is not quite the expected one, and no part may exceed the whole.
    return replace(found, stated=(left * np.minimum(parts, 1)) @ right @ factor.T)


def _forces(likelihood: Likelihood, point: Array, levels: Array) -> Array:
    has_shared = any(noise.shared_errors(noise.sigma) for noise in likelihood.noises)
    return np.array([pull.force for pull in pulls(likelihood, point, levels)] if has_shared else [])
