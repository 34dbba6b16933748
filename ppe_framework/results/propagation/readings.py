"""The noise on new readings: the data's own, or one that is given."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise, NoiseModel, are_independent
from ppe_framework.noise.binding import alike, as_gaussian, bind, groups_of, renewed
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.propagation.inputs import by_observation
from ppe_framework.results.propagation.quantities import normals
from ppe_framework.results.propagation.summaries import hill_power
from ppe_framework.results.record import Record

AMPLE_VALUES, FEWEST_DRAWS = 400_000, 2000  # of a noise that is not Gaussian: precision for time
STANDARD_ERRORS = 5  # for draws to overrule a declared moment: with fewer, chance would
LARGEST_COUNT = 1e18  # NumPy draws no larger


@dataclass(frozen=True)
class ReadingNoise:
    """The noise of a `dataset` of q readings, in the units of y, whose parameters are in `names`.

    `points` are `(k, len(names))`, and the model gives `expected` there, `(k, q)`.
    """

    dataset: Dataset
    names: tuple[str, ...]

    @cached_property
    def is_gaussian(self) -> bool:
        return self.dataset.noise.log_widths(self._ones[None]) is not None

    @property
    def has_closed_form(self) -> bool:
        """Whether a reading of a Gaussian fit is Gaussian, or Student's t."""
        return self.is_gaussian and not self.dataset.noise.parameters

    @cached_property
    def gain(self) -> Array:
        """The units of y in one of the model's, as a count of successes has its trials."""
        return 1 / self.dataset.noise.observed(self._ones)

    @cached_property
    def column(self) -> Array:
        """Where each value's estimated noise level stands in `names`, or -1."""
        noise = self.dataset.noise
        columns = np.array([*map(self.names.index, noise.levels)] or [-1])
        return columns[noise.groups] if len(columns) > 1 else columns.repeat(len(self._ones))

    @property
    def scale(self) -> Array:
        """As `column`, or else where the parameter that scales the noise does."""
        return np.where(self.column < 0, estimated_scale(self.dataset, self.names), self.column)

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The predictions that the noise takes: any, positive ones, or probabilities."""
        noise = self.dataset.noise

        def takes(value: float) -> bool:
            predicted = value * self._ones[None]
            with suppress(ValueError, ArithmeticError):
                y = noise.sample(predicted, 1.0, np.random.default_rng(0))
                return bool(np.isfinite(noise.log_terms(predicted, y)).any())
            return False

        highest = (
            1 if takes(0.5) and not takes(1.5) else LARGEST_COUNT if noise.discrete else np.inf
        )
        return -np.inf if takes(-0.5) else 1e-300, highest

    def at(self, points: Array) -> tuple[Noise, Any]:
        """The noise and its scale, for a batch or for one point."""
        dataset, columns = self.dataset, points.T[..., None] if points.ndim > 1 else points
        own = (*dataset.noise_names, *dataset.noise.levels)
        return dataset.noise_at({name: columns[self.names.index(name)] for name in own})

    def std(self, points: Array, expected: Array) -> Array | None:
        """As the noise declares it, if it does."""
        noise, scale = self.at(points)
        std = noise.standard_deviation(expected.clip(*self.domain))
        return None if std is None else np.broadcast_to(std * scale * self.gain, expected.shape)

    def shared_errors(self, point: Array, expected: Array) -> dict[str, Array]:
        """Those that the readings have in common, at one point."""
        noise, scale = self.at(point)
        return {
            name: one * scale * self.gain for name, one in noise.shared_errors(expected).items()
        }

    def moments(self, point: Array, expected: Array) -> tuple[Array, Array]:
        """The mean and standard deviation at one point. Without a variance, the median and inf.

        The model need not be a noise's mean, so what it declares stands only if draws bear it out.
        """
        noise, std = self.dataset.noise, self.std(point, expected)
        mean = (expected + noise.mean) * self.gain
        if std is not None and (self.is_gaussian or noise.additive):
            return mean, std
        count = max(AMPLE_VALUES // len(expected), FEWEST_DRAWS)
        drawn = self.draw(point, np.tile(expected, (count, 1)), np.random.default_rng(0))
        seen, median = drawn.mean(axis=0), np.median(drawn, axis=0)
        squares, allowed = (drawn - seen) ** 2, STANDARD_ERRORS / np.sqrt(count)
        variance = squares.mean(axis=0)
        if std is None:
            std = np.where(hill_power(drawn - median) <= 2, np.inf, np.sqrt(variance))
        is_off = np.isfinite(std) & (np.abs(variance - std**2) > allowed * squares.std(axis=0))
        mean = np.where(np.abs(seen - mean) > allowed * std, seen, mean)
        return np.where(np.isinf(std), median, mean), np.where(is_off, np.sqrt(variance), std)

    def lacks_variance(self, points: Array, expected: Array, heavy: Array) -> Array:
        """Which readings do, given the parameters that are `heavy`, with a last entry of False."""
        some, dataset = slice(None, None, max(len(points) // 200, 1)), self.dataset
        if (std := self.std(points[some], expected[some])) is None:
            std = self.moments(points[0], expected[0])[1][None]
        own = zip(dataset.noise.parameters, dataset.noise_names, strict=True)
        is_wild = any(heavy[self.names.index(name)] for one, name in own if one.exponent > 0)
        return np.isinf(std).any(axis=0) | heavy[self.column] | is_wild

    def draw(self, points: Array, expected: Array, rng: np.random.Generator) -> Array:
        """One set of readings for each row of `expected`."""
        (noise, scale), known = self.at(points), np.isfinite(expected)
        predicted = np.where(known, expected, 0.5).clip(*self.domain)
        return np.where(known, noise.sample(predicted, scale, rng), expected)

    def sample(self, points: Array, expected: Array, rng: np.random.Generator) -> Array:
        """Readings to summarise, each by itself. There may be several for each point."""
        if self.is_gaussian:  # one error serves all values, which keeps a band smooth
            errors = self.std(points, expected) * normals(len(expected), rng)[:, None]
            return (expected + self.dataset.noise.mean) * self.gain + errors
        repeats = np.clip(AMPLE_VALUES // expected.size, 1, 100)
        return np.vstack([self.draw(points, expected, rng) for _ in range(repeats)])

    @cached_property
    def _ones(self) -> Array:
        return np.ones(self.dataset.observations.size)


@dataclass(frozen=True)
class NoisePattern:
    """The `rows` of a data set's values whose noise new readings take in turn, if any will do.

    `complaint` says why there may be no such noise, and how to give another.
    """

    dataset: Dataset
    names: tuple[str, ...]
    rows: Array | None
    complaint: str = ""

    def scatter(self, readings: Observations, places: Array) -> ReadingNoise:
        """For `readings`, which stand at these `places` among all the new values."""
        rows = None if self.rows is None else self.rows[places % len(self.rows)]
        if not (noise := renewed(self.dataset.noise, readings, rows)):
            raise InputError(self.complaint)
        dataset = replace(self.dataset, observations=readings, noise=noise, x_noise=None)
        return ReadingNoise(dataset, self.names)


def taken_at(x: Any, y: Array) -> Observations:
    """New readings. Ones, which every noise takes, stand for any that are yet to be taken."""
    readings = Observations(y)
    readings.x = x
    return readings


def estimated_scale(dataset: Dataset, names: tuple[str, ...]) -> int:
    """Where the first parameter that scales a data set's noise stands in `names`, or -1."""
    own = zip(dataset.noise.parameters, dataset.noise_names, strict=True)
    return next((names.index(name) for one, name in own if one.exponent), -1)


def data_pattern(result: Record, dataset: Dataset, group: Any, remedy: str) -> NoisePattern:
    """The noise that the data, or a `group` of them, share. `remedy` says how to give another."""
    if dataset.noise.correlated and are_independent(dataset.noise, dataset.observations.size):
        plain = as_gaussian(dataset.noise, dataset.observations)  # it only whitens in its own way
        dataset = replace(dataset, noise=plain or dataset.noise)
    noise, groups = dataset.noise_at(result.best)[0], groups_of(dataset.noise)
    if group is not None and str(group) not in groups:
        raise InputError(f"There is no noise group {group!r}. {suggestion(group, groups)}")
    rows = alike(noise, dataset.observations, True if group is None else groups[str(group)])
    complaint = "The data have no one noise that a new reading would share."
    if rows is None and group is None and len(groups) > 1:
        complaint = f"Each group has its own noise. Pass group= one of {list(groups)}."
    elif noise.correlated:
        complaint = "The data's noise is correlated or uneven, so a new reading's is unknown."
    return NoisePattern(dataset, result.names, rows, f"{complaint} {remedy}")


def given_pattern(
    result: Record, dataset: Dataset, given: Any, readings: Observations, name: str
) -> NoisePattern:
    """From a standard deviation, or a noise model, which may leave its parameters to the fit."""
    if isinstance(given, NoiseModel):
        noise = bind(given, readings, name)
    else:
        mean = np.resize(common_mean(dataset), readings.size)
        noise = GaussianNoise(Diagonal(given_sigma(given, readings, name)), mean)
    own = tuple(one.full_name for one in noise.parameters)
    if unknown := [one for one in (*own, *noise.levels) if one not in result.names]:
        raise InputError(f"{name} needs {listed(unknown)}, which the fit lacks. Give it a value.")
    complaint = f"{name} ties the readings together. Give each its own standard deviation."
    dataset = replace(dataset, noise=noise, noise_names=own)
    return NoisePattern(dataset, result.names, np.arange(readings.size), complaint)


def given_sigma(sigma: Any, observations: Observations, name: str) -> Array:
    """Absolute standard deviations, `(q,)`, from one for all or one for each."""
    array = numeric(sigma, name)
    valid = np.isfinite(array) & (array.real >= 0) & (array.imag >= 0)
    require(valid, array, name, "a standard deviation must be finite and not negative.")
    return observations.per_value(array, name)


def common_mean(dataset: Dataset) -> Any:
    """The noise's mean where the data share one, or one for each column of y, and otherwise 0."""
    table = np.ma.masked_invalid(by_observation(dataset.observations, dataset.noise.mean))
    first = table.max(axis=0).filled(0)
    return first if np.ma.allclose(table, first, rtol=1e-9, atol=0) else 0.0
