"""Estimated noise levels: their priors, and which values share one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.distributions import Univariate, log_probability
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import LEVEL, with_level_names
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import bounds_pair, number

MOST_COLUMNS = 8  # more are an image or a spectrum, and not different kinds of reading


@dataclass(frozen=True)
class Level:
    """An estimated noise level. Without a `prior`, its density is 1/sigma between the limits."""

    name: str
    prior: Univariate | None = None
    lower: float = 0.0
    upper: float = np.inf
    start: float | None = None  # the user's. A fit needs none

    @property
    def is_default(self) -> bool:
        return self.prior is None and self.lower == 0 and self.upper == np.inf

    def log_density(self, sigma: Array) -> Array:
        density = -np.log(sigma) if self.prior is None else self.prior.log_density(sigma)
        return np.where((sigma >= self.lower) & (sigma <= self.upper), density, -np.inf)

    def log_mass(self) -> float:
        """The log of the integral of `log_density`."""
        if self.prior is None:
            return float(np.log(np.log(self.upper / self.lower)))
        if self.lower == self.prior.low and self.upper == self.prior.high:
            return 0.0
        return float(log_probability(self.prior.source, np.array(self.lower), np.array(self.upper)))

    def expand(self, sigma: Array) -> tuple[Array, Array]:
        """The log density and its derivative."""
        if self.prior is None:
            return -np.log(sigma), -1 / sigma
        room = np.minimum(sigma - self.lower, self.upper - sigma)
        step = 1e-5 * np.minimum(room, self.prior.width)
        centre, high, low = self.prior.log_density(np.array([sigma, sigma + step, sigma - step]))
        return centre, np.nan_to_num((high - low) / (2 * step))


def make_level(
    name: str, prior: Mapping[str, Any], bounds: Mapping[str, Any], start: Mapping[str, Any]
) -> Level:
    source = prior.get(name, prior.get(LEVEL))
    low, high = bounds_pair(bounds.get(name, bounds.get(LEVEL, (None, None))), (), (), name)
    distribution = None if source is None else Univariate(source, f"prior[{name!r}]")
    if distribution:
        low, high = max(low, float(distribution.low)), min(high, float(distribution.high))
    if high <= max(low, 0):
        raise InputError(f"The prior and bounds of {name} leave it no positive value.")
    if (given := start.get(name, start.get(LEVEL))) is not None:
        given = number(given, f"start of {name}")
    return Level(name, distribution, max(low, 0.0), high, given)


def column_labels(y: Any, observations: Observations) -> Array | None:
    """A label for each column of y, `(1, l)`, where by default each has a level of its own."""
    if len(observations.shape) != 2 or not 1 < observations.shape[1] <= MOST_COLUMNS:
        return None
    return np.array([[str(label) for label in getattr(y, "columns", range(observations.shape[1]))]])


def can_be_fitted_exactly(dataset: Dataset, point: Array) -> bool:
    """Whether some level has no more values than there are parameters that move them."""
    groups = np.asarray(dataset.noise.groups)
    counts = np.bincount(groups)
    if counts.min() > len(point) or len(counts) == 1:
        return bool(counts.min() <= len(point))
    moves, centre = np.zeros(len(counts)), dataset.predict(point + 1e-3 * (point == 0))
    for nudge in 1e-6 * np.diag(np.where(point == 0, 1, point)):
        try:
            moved = dataset.predict(point + 1e-3 * (point == 0) + nudge) != centre
        except (ArithmeticError, ValueError):
            return True
        moves += np.bincount(groups, moved) > 0
    return bool((counts <= moves).any())


def renamed(dataset: Dataset, names: Sequence[str]) -> Dataset:
    x_noise = dataset.x_noise and with_level_names(dataset.x_noise, names)
    return replace(dataset, noise=with_level_names(dataset.noise, names), x_noise=x_noise)


def are_pooled(datasets: Sequence[Dataset]) -> bool:
    """Whether data sets or columns share a level only because one could be fitted exactly."""
    names = {name for dataset in datasets if dataset.unnamed for name in dataset.noise.levels}
    return sum(len(dataset.unnamed) for dataset in datasets) > len(names)
