"""A data set whose rows fall into groups, each with its own value of some parameters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.each import by_rows, of_set
from ppe_framework.data.labels import Labels
from ppe_framework.data.observations import Observations
from ppe_framework.models.sets import Ragged
from ppe_framework.noise.base import LEVEL, Noise
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import ARRAYS, Parameters

SPREAD = ".sd"  # ends the name of a population's standard deviation


def correlation_name(first: str, second: str) -> str:
    return f"corr[{first},{second}]"


def lower_root(matrices: Array) -> Array:
    """Cholesky's factor of each of `(n, n, ...)`. A pivot that is not positive counts as tiny."""
    root = np.zeros(matrices.shape)
    for j in range(len(matrices)):
        column = matrices[j:, j] - (root[j:, :j] * root[j, :j]).sum(axis=1)
        column[0] = np.maximum(column[0], 1e-16 * matrices[j, j] + 1e-300)
        root[j:, j] = column / np.sqrt(column[0])
    return root


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which of the model's `parameters` differ between the g groups that `labels` make.

    Attributes:
        parameters: the model's, as one group has them. Its priors are those of the `local` ones.
        random: those that are drawn from a population; in their logarithm, if `lognormal`.
        pairs: those of them that are correlated.
        local: the l that are free in each group, with those that have a prior first.
        held: the centres, spreads and correlations that are fixed.
        starts: `(g, l)`, and NaN where a group has none of its own.
        limits: `(2, g, l)`. The two are equal where a group's value is fixed.
        truth: `(g, len(names))`, the values from which the data were simulated, if they were.
    """

    labels: Labels
    parameters: Parameters
    random: tuple[str, ...]
    lognormal: tuple[str, ...]
    pairs: tuple[tuple[str, str], ...]
    local: tuple[str, ...]
    held: Mapping[str, float]
    starts: Array
    limits: Array
    truth: Array | None = None

    def __len__(self) -> int:
        return len(self.labels.labels)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters that each group has its own value of, in the model's order."""
        return tuple(name for name in self.parameters.names if name in self.random + self.local)

    @property
    def is_fixed(self) -> Array:
        """`(g, l)`."""
        return np.asarray(self.limits[0] == self.limits[1])

    @property
    def local_count(self) -> int:
        """How many values are fitted to one group alone."""
        return int((~self.is_fixed).sum())

    def name_of(self, name: str, code: int) -> str:
        return f"{name}[{self.labels.labels[code]}]"

    def root(self, values: Mapping[str, Any]) -> Array:
        """An L, `(r, r, ...)`, with L L' the population's covariance, or NaN if there is none."""
        values = {**self.held, **values}
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        spreads = [np.broadcast_to(values[name + SPREAD], shape) for name in self.random]
        root = np.zeros((len(spreads), len(spreads), *shape))
        root[np.diag_indices(len(root))] = 1
        for pair in self.pairs:
            root[tuple(map(self.random.index, pair[::-1]))] = values[correlation_name(*pair)]
        if self.pairs:
            root = lower_root(root)
            root = np.where(np.abs((root**2).sum(axis=1) - 1).max(axis=0) < 1e-7, root, np.nan)
        return root * np.reshape(spreads, (len(root), 1, *shape))

    def drawn(self, values: Mapping[str, Any], normal: Array) -> dict[str, Array]:
        """Members of the population, from standard `normal` numbers, `(r, ...)`."""
        shifts = np.einsum("ij...,j...->i...", self.root(values), normal)
        centres = {**self.held, **values}
        return {
            name: centres[name] * np.exp(shift) if name in self.lognormal else centres[name] + shift
            for name, shift in zip(self.random, shifts, strict=True)
        }

    def local_values(self, truth: Mapping[str, Any], name: str) -> Array:
        """Each group's own entry in `truth`, or else the one for all, or else NaN: `(g,)`."""
        given = np.broadcast_to(truth.get(name, np.nan), len(self))
        own = [truth.get(self.name_of(name, code), value) for code, value in enumerate(given)]
        at = self.local.index(name)
        return np.where(self.is_fixed[:, at], self.limits[0, :, at], own)


@dataclass(frozen=True)
class GroupedDataset(Dataset):
    """The model is called with one group's x at a time."""

    grouping: Grouping = field(kw_only=True)

    @classmethod
    def of(cls, dataset: Dataset, grouping: Grouping) -> "GroupedDataset":
        return cls(**_fields(dataset), grouping=grouping)

    @property
    def plain(self) -> Dataset:
        """With all its rows as one group."""
        return Dataset(**_fields(self))

    def curves(self, near: Array) -> Ragged:
        return Ragged(self, self.grouping.labels, near, self.limits)

    @property
    def limits(self) -> Array:
        """Of the model's parameters in any group, `(2, p)`."""
        grouping = self.grouping
        limits = np.array([grouping.parameters.lower, grouping.parameters.upper])
        at = grouping.parameters.indices
        limits[:, at(grouping.random)] = [[-np.inf], [np.inf]]  # bounds hold only the centre
        limits[0, at(grouping.lognormal)] = 0
        limits[:, at(grouping.local)] = grouping.limits[0].min(0), grouping.limits[1].max(0)
        return limits

    @np.errstate(all="ignore")
    def predict(self, point: Array, x: Any = None) -> Array:
        """`point` is `(n,)` for all the groups, or `(g, n)`."""
        if x is not None:
            return super().predict(point, x)
        points = np.broadcast_to(point, (len(self.grouping), len(self.layout.names)))
        curves = self.curves(points[0])
        curves.calibrate(points)
        return curves.values(points)

    def points(self, values: Mapping[str, Any]) -> Array:
        """`(g, n)`. Random parameters are at their centre, and what `values` lacks at its start."""
        grouping, parameters = self.grouping, self.grouping.parameters
        known = {**dict(zip(parameters.names, parameters.start, strict=True)), **grouping.held}
        points = np.tile(super().points({**known, **values}), (len(grouping), 1))
        for name, starts in zip(grouping.local, grouping.starts.T, strict=True):
            own, at = grouping.local_values(values, name), parameters.names.index(name)
            own = np.where(np.isnan(own), starts, own)
            points[:, at] = np.where(np.isnan(own), points[:, at], own)
        return points

    def at_truth(self, truth: Mapping[str, Any], rng: np.random.Generator) -> tuple[Dataset, Array]:
        grouping = self.grouping
        numbers = {name: value for name, value in truth.items() if not np.ndim(value)}
        values = {**truth, **{name: grouping.local_values(truth, name) for name in grouping.local}}
        values |= grouping.drawn(
            numbers, rng.standard_normal((len(grouping.random), len(grouping)))
        )
        points = np.stack(np.broadcast_arrays(*(values[name] for name in self.layout.names)), -1)
        own = points[:, grouping.parameters.indices(grouping.names)]
        return replace(self, grouping=replace(grouping, truth=own)), self.predict(points)

    def part(self, codes: Iterable[int]) -> tuple[Dataset, Array]:
        """Some groups as one plain data set with rough noise, and which of the values it has."""
        whole, labels = self.observations, self.grouping.labels
        rows = np.sort(np.concatenate([labels.rows(code) for code in codes]))
        places = (rows[:, None] * whole.sizes[0] + np.arange(whole.sizes[0])).ravel()
        values = (whole.kept.cumsum() - 1)[places[whole.kept[places]]]
        observations = Observations(np.ma.masked_invalid(whole.unflatten(whole.values)[rows]))
        observations.x = x = of_set(by_rows(self.x, len(labels.codes), rows[None]), 0)
        noise = self.noise.thinned(values) or rough_noise(self.noise, whole.values, values)
        plain = replace(self.plain, inputs=None, x_noise=None, noise_names=())
        return replace(plain, x=x, observations=observations, noise=noise), values


def rough_noise(
    noise: Noise, y: Array, values: Any = slice(None), sets: Array | None = None
) -> GaussianNoise:
    """Gaussian, with weights that are roughly those of `noise`, and a level that makes up.

    Weights from y itself let one low value rule a fit, so within `sets` they are evened out.
    """
    sigma, mean = np.broadcast_to(noise.sigma, y.shape), y - noise.observed(y) + noise.mean
    if sets is not None:
        typical = np.bincount(sets, np.log(sigma)) / np.bincount(sets)
        sigma = np.sqrt(sigma * np.exp(typical)[sets])
    return GaussianNoise(Diagonal(sigma[values]), mean[values], (LEVEL,))


def some_of(parameters: Parameters, names: Sequence[str]) -> Parameters:
    """Without their priors."""
    at = parameters.indices(names)
    arrays = {name: getattr(parameters, name)[..., at] for name in ARRAYS}
    return replace(parameters, names=tuple(names), priors=(), **arrays)


def _fields(dataset: Dataset) -> dict[str, Any]:
    return {one.name: getattr(dataset, one.name) for one in fields(Dataset)}
