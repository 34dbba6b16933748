"""What repeated readings say of the curve's value where they were taken."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import require
from ppe_framework.results.propagation.quantities import Extra, centre_of, normals
from ppe_framework.results.propagation.readings import ReadingNoise
from ppe_framework.results.record import Record

SIMULATED_READINGS = 2_000_000  # more refuse true repeats more rarely, but take longer
STEPS = np.sinh(np.linspace(-12, 12, 1501))  # widths from the middle: fine there, and 80,000 out
BANDS = 100  # of draws whose noise is alike, so that one stands for all: precision for time


def signal_from_sigmas(result: Record, y: Array, sigmas: Array) -> tuple[float, Extra]:
    """The best estimate of the value and its error, for Gaussian readings. A sigma may be 0."""
    weights = (sigmas.min() / sigmas) ** 2 if sigmas.all() else 1.0 * (sigmas == 0)
    _require_repeats(result, y, lambda draws, rng: rng.normal(0, sigmas, (len(draws), len(y))))
    return np.average(y, weights=weights), Extra.normal(sigmas.min() / np.sqrt(weights.sum()))


def signal_from_noise(result: Record, y: Array, scatter: ReadingNoise) -> tuple[float, Extra]:
    """The same, for readings with any noise."""
    noise, centre = scatter.dataset.noise, centre_of(result)[:-1]
    if noise.discrete:
        require(y == y.round(), y, "y", "readings with this noise are whole numbers.")
    target = float(np.mean(noise.observed(y) - noise.mean))

    def std(points: Array) -> Any:
        (one, scale), ones = scatter.at(points), np.ones(len(y))
        return 1 / np.linalg.norm(one.weigh(target * ones, ones) / scale, axis=-1)

    def errors(draws: Array, rng: np.random.Generator) -> Array:
        expected = np.full((len(draws), len(y)), target)
        return scatter.draw(draws, expected, rng) - (target + noise.mean) * scatter.gain

    if scatter.is_gaussian and noise.additive:
        _require_repeats(result, y, errors)
        column = scatter.column[0]
        return target, Extra(std(centre), column, lambda at, rng: std(at) * normals(len(at), rng))
    value = ValuePosterior(scatter, y, centre)
    # The readings' mean is the estimate only where least squares weighs y itself.
    if not noise.finite_variance or (noise.least_squares and not noise.discrete):
        target = value.middle
    _require_repeats(result, y, errors)
    width = std(centre) if noise.finite_variance else value.std
    if len(y) == 1 and np.isinf(scatter.moments(centre, np.array([target]))[1]).all():
        width = np.inf
    width = width if width > value.width / 2 else value.std  # as for a count of 0
    return target, Extra(
        width, scatter.column[0], lambda at, rng: value.sample(at, rng) - target, is_normal=False
    )


class ValuePosterior:
    """The posterior of the one value that the model has at all the readings `y`.

    Its prior is flat in units of the noise's own width, so that noise which multiplies gives exact
    intervals. For counts it is flat, over any factor by which their variance exceeds their mean.
    `middle`, `width` and `std` describe it at `centre`.
    """

    def __init__(self, scatter: ReadingNoise, y: Array, centre: Array) -> None:
        self.scatter, self.y, noise = scatter, y, scatter.dataset.noise
        self.middle = float(np.median(noise.observed(y) - noise.mean))
        std = scatter.std(centre, np.full(len(y), self.middle))
        self.width = 0.0 if std is None else np.mean(std / scatter.gain)
        if not 1e-6 * np.mean(noise.sigma) < self.width < np.inf:
            self.width = np.mean(noise.sigma) if noise.additive else 0.1 * abs(self.middle) or 1e-3
        edges, below = self._distribution(centre)
        if np.isnan(below).any():
            what = f"{y[0]:g}" if len(y) == 1 else "these: they are not repeats of one reading"
            raise InputError(f"At no value of the curve can the noise give {what}. Check y.")
        low, self.middle, high = np.interp([0.16, 0.5, 0.84], below, edges)
        self.width = (high - low) / 2
        edges, below = self._distribution(centre)
        shifts, masses = (edges[1:] + edges[:-1]) / 2 - self.middle, np.diff(below)
        self.middle = float(np.interp(0.5, below, edges))
        self.std = np.sqrt(masses @ shifts**2 - (masses @ shifts) ** 2)

    def sample(self, draws: Array, rng: np.random.Generator) -> Array:
        """One value for each draw of the parameters."""
        noise, scale = self.scatter.at(draws)
        count, values = len(draws), np.empty(len(draws))
        chances, bands = (rng.permutation(count) + 0.5) / count, [np.arange(count)]
        if noise.parameters or noise.levels:
            heights = noise.log_density(np.full((count, len(self.y)), self.middle), self.y, scale)
            bands = np.array_split(np.argsort(heights.sum(axis=1)), min(BANDS, count))
        for rows in bands:
            edges, below = self._distribution(draws[rows[len(rows) // 2]])
            values[rows] = np.interp(chances[rows], below, edges)
        return values

    def _distribution(self, point: Array) -> tuple[Array, Array]:
        """Some values, and the probability below each."""
        noise, scale = self.scatter.at(point)
        edges = (self.middle + self.width * STEPS).clip(*self.scatter.domain)
        predicted = np.outer((edges[1:] + edges[:-1]) / 2, np.ones(len(self.y)))
        logs = noise.log_density(predicted, self.y, scale).sum(axis=1) + np.log(np.diff(edges))
        if not noise.discrete:
            logs += np.log(np.linalg.norm(noise.weigh(predicted, np.ones_like(predicted)), axis=1))
        elif noise.finite_variance and (std := self.scatter.std(point, predicted)) is not None:
            logs -= np.log(np.fmax(std**2 / (predicted * self.scatter.gain), 1)).mean(axis=1)
        logs = np.where(np.isfinite(logs), logs, -np.inf)
        below = np.append(0, np.exp(logs - logs.max()).cumsum())
        return edges, below / below[-1]


def _require_repeats(result: Record, y: Array, errors: Callable[..., Array]) -> None:
    """Refuse readings that lie well further apart than any of many sets of simulated `errors`."""
    if not np.ptp(y):
        return
    rows = np.arange(np.clip(SIMULATED_READINGS // len(y), 200, 10_000)) % len(result.samples)
    sets = np.vstack([y, errors(result.samples[rows], np.random.default_rng(0))])
    scale = np.quantile(np.abs(sets[1:]), 0.9, axis=0) + 1e-12 * np.abs(y).max()
    gaps = np.sort(np.abs(sets - np.median(sets, axis=1, keepdims=True)) / scale)
    # Under heavy tails one wild reading is nothing, but a second one tells.
    for scatter in (gaps[:, -1], gaps[:, -2], np.linalg.norm(gaps, axis=1)):
        if scatter[0] > 1.15 * scatter[1:].max() - 0.15 * np.median(scatter[1:]):
            raise InputError(
                f"These are not repeats of one reading: they run from {y.min():g} to {y.max():g}, "
                "which their noise can't explain. Invert each by itself, or give their sigma."
            )
