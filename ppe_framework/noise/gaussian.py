"""Gaussian noise: independent, in blocks, or correlated throughout."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import is_ragged, numeric
from ppe_framework.data.labels import labelled
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import LEVEL, Addable, Noise
from ppe_framework.noise.covariances import Blocks, Dense, Diagonal
from ppe_framework.noise.support import in_words, span


class GaussianNoise(Noise):
    """Any of the Gaussian models, bound to data."""

    least_squares = True

    def __init__(
        self,
        covariance: Diagonal | Blocks | Dense,
        mean: Array,
        levels: tuple[str, ...] = (),
        groups: Array | None = None,
    ) -> None:
        self.covariance, self.correlated = covariance, covariance.correlated
        self.sigma = covariance.diagonal
        self.mean = mean if mean.any() else 0.0
        self.levels = levels
        self.groups = np.zeros(len(mean), dtype=int) if levels and groups is None else groups

    def whiten(self, deviations: Any) -> Any:
        return self.covariance.whiten(deviations)

    def variance(self, predicted: Array) -> Any:
        return self.covariance.variances

    def log_widths(self, predicted: Array) -> Any:
        return np.log(self.sigma)

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        """Each value on its own, whatever ties it to others of its observation."""
        if rows is None or self.correlated:
            return None
        new = self._taken(rows)
        new.sigma = np.sqrt(self.covariance.variances[rows])
        new.covariance = Diagonal(new.sigma)
        return new

    def describe(self) -> str:
        sigma, parts = np.sqrt(self.covariance.variances), ["Gaussian"]
        if scope := self.covariance.scope:
            parts.append(f"with a covariance matrix over {scope}, which Result.save keeps")
        if not (self.levels and (sigma == 1).all()):
            parts.append(f"sigma {span(sigma)}" + " times a factor" * bool(self.levels))
        mean = f", mean {span(self.mean)}" * bool(np.any(self.mean))
        return in_words(self, ", ".join(parts)) + mean

    def residuals(self, predicted: Any, y: Any) -> Any:
        return self.whiten(predicted - (y - self.mean if np.ndim(self.mean) else y))

    def thinned(self, rows: Array) -> "GaussianNoise | None":
        if self.covariance.scope or len(self.levels) > 1:
            return None
        mean = np.broadcast_to(self.mean, len(self.sigma))[rows]
        return GaussianNoise(Diagonal(self.sigma[rows]), mean, self.levels)

    def verify(self, predicted: Array, y: Array) -> None:
        """Its claims hold by construction."""

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return -0.5 * self.residuals(predicted, y) ** 2 - np.log(self.sigma * np.sqrt(2 * np.pi))

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        errors = self.covariance.colour(rng.standard_normal(predicted.shape) * scale)
        return predicted + self.mean + errors


@dataclass(frozen=True, eq=False)
class Gaussian(Addable):
    """Independent Gaussian noise.

    A given `sigma` is absolute, and with `rescale=True` known up to a factor. None means that it
    is estimated. With `groups`, a label for each value, each group has its own estimate.
    """

    sigma: Any = None
    _: KW_ONLY
    mean: Any = 0
    rescale: bool = False
    groups: Any = None

    def bind(self, observations: Observations) -> GaussianNoise:
        given = 1.0 if self.sigma is None else self.sigma
        covariance = Diagonal(observations.per_value(given, "sigma", positive=True))
        mean = observations.per_value(self.mean, "mean")
        estimated = self.sigma is None or self.rescale
        if self.groups is None:
            return GaussianNoise(covariance, mean, (LEVEL,) if estimated else ())
        if not estimated:
            raise InputError(
                "groups= estimates a level per group. Drop sigma, or set rescale=True."
            )
        given = np.hstack(self.groups) if is_ragged(self.groups) else np.asarray(self.groups)
        groups = labelled(observations.spread(given.astype(str), "groups"))
        levels = tuple(f"{LEVEL}[{label}]" for label in groups.labels)
        return GaussianNoise(covariance, mean, levels, groups.codes)


@dataclass(frozen=True, eq=False)
class BlockGaussian(Addable):
    """A covariance matrix for each observation, or one for all, and no correlation between them."""

    covs: Any
    _: KW_ONLY
    mean: Any = 0

    def bind(self, observations: Observations) -> GaussianNoise:
        sizes = observations.sizes
        matrices: Any
        if is_ragged(self.covs):
            matrices = [np.atleast_2d(numeric(c, f"covs[{i}]")) for i, c in enumerate(self.covs)]
        else:
            matrices = numeric(self.covs, "covs")
            if matrices.ndim < 2:
                matrices = matrices.reshape(-1, 1, 1)
            if matrices.ndim == 2:
                matrices = [matrices] * len(sizes)
        if len(matrices) != len(sizes):
            raise InputError(f"covs has {len(matrices)} matrices for {len(sizes)} observations.")
        for i, (matrix, size) in enumerate(zip(matrices, sizes, strict=True)):
            _require_square(matrix, size, f"covs[{i}]")
        kept = np.split(observations.kept, np.cumsum(sizes)[:-1])
        covariance = Blocks(matrices, kept, "covs")
        return GaussianNoise(covariance, observations.per_value(self.mean, "mean"))


@dataclass(frozen=True, eq=False)
class CorrelatedGaussian(Addable):
    """One covariance matrix over y flattened row by row; with `rescale`, up to a factor."""

    cov: Any
    _: KW_ONLY
    mean: Any = 0
    rescale: bool = False

    def bind(self, observations: Observations) -> GaussianNoise:
        matrix = numeric(self.cov, "cov")
        _require_square(matrix, len(observations.kept), "cov")
        return GaussianNoise(
            Dense(matrix, observations.kept, "cov"),
            observations.per_value(self.mean, "mean"),
            (LEVEL,) if self.rescale else (),
        )


def _require_square(matrix: Array, size: int, name: str) -> None:
    if matrix.shape != (size, size) or matrix.dtype.kind == "c":
        raise InputError(
            f"{name} has shape {matrix.shape}, but must be real and {size} by {size}: a row for "
            "each value, and two for a complex one."
        )
