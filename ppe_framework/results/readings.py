"""The noise on a new reading: the data's own where they share one, or a sigma that is given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.distributions import Univariate
from ppe_framework.data.observations import Observations
from ppe_framework.noise import GaussianNoise, IndependentNoise, Noise, PoissonNoise
from ppe_framework.noise.base import LEVEL
from ppe_framework.noise.covariances import Blocks, Dense
from ppe_framework.problem.dataset import Dataset


@dataclass(frozen=True)
class Scatter:
    """Independent errors on q values. Each array is `(q,)`.

    The standard deviation is `sigma` times the parameter in `column`, which is an estimated
    level, or -1 for none. Errors are Gaussian, unless they follow `shape` or are `counts`.
    """

    sigma: Array
    mean: Array
    column: Array
    shape: Univariate | None = None
    counts: bool = False

    @property
    def is_gaussian(self) -> bool:
        return self.shape is None and not self.counts

    def __getitem__(self, part: slice) -> Self:
        return replace(self, sigma=self.sigma[part], mean=self.mean[part], column=self.column[part])

    def std(self, points: Array, expected: Any = 0.0) -> Array:
        """`(..., q)`, at `points`, `(..., len(names))`, where the model gives `expected`."""
        if self.counts:
            return np.sqrt(np.maximum(expected, 0))
        return self.sigma * np.where(self.column < 0, 1, points[..., self.column])

    def sample(self, points: Array, expected: Array, rng: np.random.Generator) -> Array:
        """Readings about `expected`, `(k, q)`."""
        if self.counts:
            drawn = rng.poisson(np.nan_to_num(expected).clip(0, 1e18))
            return np.where(np.isfinite(expected), drawn, np.nan)
        # One error serves all values, since each is summarised alone. It keeps a band smooth.
        errors = normals(len(expected), rng)[:, None]
        if self.shape:
            return expected + self.shape.quantile(ndtr(errors))
        return expected + self.mean + self.std(points) * errors


def normals(count: int, rng: np.random.Generator) -> Array:
    """Standard normal quantiles in random order, which have less Monte Carlo error than draws."""
    return ndtri((rng.permutation(count) + 0.5) / count)


def given_scatter(sigma: Any, observations: Observations, name: str, mean: Any = 0.0) -> Scatter:
    """Gaussian errors whose `sigma` is absolute: one for all, or one for each."""
    array = numeric(sigma, name)
    valid = np.isfinite(array) & (array.real >= 0) & (array.imag >= 0)
    require(valid, array, name, "a standard deviation must be finite and not negative.")
    flat = observations.per_value(array, name)
    return Scatter(flat, np.resize(mean, len(flat)), np.full(len(flat), -1))


def data_scatter(
    dataset: Dataset, names: tuple[str, ...], size: int, group: Any, remedy: str
) -> Scatter:
    """The noise that the data share, for `size` new values. `remedy` says how to give another."""
    noise, observations = dataset.noise, dataset.observations
    if isinstance(noise, PoissonNoise):
        return Scatter(np.ones(size), np.zeros(size), np.full(size, -1), counts=True)
    if is_correlated(noise):
        raise InputError(f"The data's noise is correlated, so a new reading's is unknown. {remedy}")
    chosen: Array = np.ones(observations.size, dtype=bool)
    labels = [level[len(LEVEL) + 1 : -1] for level in noise.levels if level != LEVEL]
    if group is not None:
        if str(group) not in labels:
            raise InputError(f"There is no noise group {group!r}. {suggestion(group, labels)}")
        chosen = np.asarray(noise.groups == labels.index(str(group)))
    sigma, mean, column = (
        common(values, observations, chosen)
        for values in (marginal_sigma(noise, observations), noise.mean, _columns(noise, names))
    )
    if column is None:
        raise InputError(f"Each group has its own noise. Pass group= one of {labels}. {remedy}")
    shape = None
    if isinstance(noise, IndependentNoise) and len(noise.shares) == 1:
        shape = noise.shares[0].distribution
        shape = shape if shape.median.size == 1 else _only_one(shape)
    if sigma is None or mean is None or not (shape or isinstance(noise, GaussianNoise)):
        raise InputError(f"The data have no one noise that a new reading would share. {remedy}")
    sigma = sigma if noise.finite_variance else sigma * np.inf
    return Scatter(np.resize(sigma, size), np.resize(mean, size), np.resize(column, size), shape)


def own_scatter(dataset: Dataset, names: tuple[str, ...]) -> Scatter | None:
    """Each of the data's own Gaussian noise, with NaN where y is masked."""
    noise, observations = dataset.noise, dataset.observations
    if not isinstance(noise, GaussianNoise) or is_correlated(noise):
        return None
    table = np.repeat([[np.nan], [np.nan], [-1]], len(observations.kept), axis=1)
    own = marginal_sigma(noise, observations), noise.mean, _columns(noise, names)
    table[:, observations.kept] = np.broadcast_arrays(*own)
    return Scatter(table[0], table[1], table[2].astype(int))


def common_mean(dataset: Dataset) -> Any:
    """The noise's mean where the data share one, and otherwise 0."""
    mean = common(dataset.noise.mean, dataset.observations, True)
    return 0.0 if mean is None else mean


def common(values: Any, observations: Observations, chosen: Any) -> Array | None:
    """The one value that the `chosen` data have, or else one for each column of y, or None."""
    chosen = np.broadcast_to(chosen, observations.size)
    values = np.broadcast_to(values, observations.size)[chosen]
    places = np.flatnonzero(observations.kept)[chosen]
    for width in (1, observations.sizes[0]) if np.ptp(observations.sizes) == 0 else (1,):
        found, first = np.unique(places % width, return_index=True)
        if len(found) == width and np.allclose(values, values[first][places % width], 1e-9, 0):
            return values[first]
    return None


def is_correlated(noise: Noise) -> bool:
    """Whether a full covariance matrix ties any values together."""
    covariance = getattr(noise, "covariance", None)
    return isinstance(covariance, Dense) and bool(np.tril(covariance.factor, -1).any())


def marginal_sigma(noise: Noise, observations: Observations) -> Array:
    """Each value's own standard deviation with every level at 1, `(m,)`."""
    covariance = getattr(noise, "covariance", None)
    if isinstance(covariance, Dense):
        return np.linalg.norm(covariance.factor, axis=1)
    if isinstance(noise, GaussianNoise) and isinstance(covariance, Blocks):
        return np.linalg.norm(block_factors(noise, observations), axis=1)
    return np.broadcast_to(noise.sigma, observations.size)


def block_sizes(observations: Observations) -> Array:
    """How many values count in each observation that has any."""
    rows = np.repeat(np.arange(len(observations.sizes)), observations.sizes)[observations.kept]
    sizes = np.bincount(rows)
    return sizes[sizes > 0]


def block_factors(noise: GaussianNoise, observations: Observations) -> Array:
    """Each value's row of its own block's Cholesky factor, `(m, largest block)`."""
    sizes = block_sizes(observations)
    within = np.arange(observations.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return noise.covariance.colour(np.eye(sizes.max())[:, within]).T


def _columns(noise: Noise, names: tuple[str, ...]) -> Any:
    """Where each value's level stands in `names`, or -1."""
    return np.array([*map(names.index, noise.levels)])[noise.groups] if noise.levels else -1


def _only_one(many: Univariate) -> Univariate | None:
    """The distribution, if its arrays of parameters all repeat one value."""
    source = many.source
    if not hasattr(source, "dist") or any(np.ptp(v) for v in (*source.args, *source.kwds.values())):
        return None
    keywords = {key: np.ravel(value)[0] for key, value in source.kwds.items()}
    return Univariate(source.dist(*(np.ravel(v)[0] for v in source.args), **keywords), "noise")
