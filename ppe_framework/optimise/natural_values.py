"""Values that a parameter might have, given the data: a place, a width, a rate, a frequency.

What a parameter means is unknown, so each is offered values of every kind.
"""

from functools import cached_property

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.domain import highest_frequency

POOL = 200  # values drawn for each unit of a kind's weight
MOST_BINS = 2**17  # of a periodogram. More resolve higher frequencies, and take longer
PERIODS = 4  # its peaks that are offered. More dilute the tallest


def natural_values(
    likelihood: Likelihood, point: Array, rng: np.random.Generator, periodic: bool
) -> Array:
    """A pool to draw from. What the fit at `point` leaves unexplained guides places and periods."""
    part = likelihood.parts[rng.integers(len(likelihood.parts))]
    dataset, pool = part.term.dataset, []
    observations = dataset.observations
    predictors = [*dataset.predictors.values()] or [np.arange(1.0, len(observations.sizes) + 1)]
    residuals = np.nan_to_num(likelihood.residuals(point[None])[0, part.rows], posinf=0, neginf=0)
    rows = np.repeat(np.arange(len(observations.sizes)), observations.sizes)[observations.kept]
    for index in rng.permutation(len(predictors))[:3]:
        axis = Axis(predictors[index][rows], residuals, observations.values)
        pool.append(axis.values(rng, periodic))
    values = np.concatenate(pool)
    return values[np.isfinite(values)]


class Axis:
    """One predictor `x`, with the `residuals` and the data `y` along it, each `(m,)`."""

    def __init__(self, x: Array, residuals: Array, y: Array) -> None:
        self.x, self.residuals, self.y = x, residuals, y
        self.span = float(x.max() - x.min()) or 1.0

    def values(self, rng: np.random.Generator, periodic: bool) -> Array:
        x, count = self.x, POOL // 10
        uniform = rng.random((6, POOL))
        power = np.cumsum(self.residuals**2 + 1e-300)
        unexplained = x[np.searchsorted(power, uniform[0] * power[-1]).clip(max=len(x) - 1)]
        sizes = np.abs(x[(uniform[1] * len(x)).astype(int)]) * 10 ** (uniform[2] - 0.5)
        widths = self.span * (2 * len(x)) ** (0.15 - 1.15 * uniform[3])
        heights = self.y[(uniform[4] * len(x)).astype(int)]
        plain = 10 ** (2 * uniform[5] - 1)
        remote = 10 ** rng.uniform(-5, 5, POOL)
        kinds = [
            unexplained,
            x.min() + self.span * uniform[5],
            widths,
            widths[: 5 * count] * plain[: 5 * count],
            sizes[: 5 * count],
            1 / widths,
            1 / sizes[: 5 * count],
            plain,
            np.pi * (2 * uniform[0, : 3 * count] - 1),
            heights[: 6 * count],
            np.abs(self.y).max() * plain[: 2 * count] ** 0.3,
            (heights / widths)[: 2 * count],
            np.log(np.abs(heights[:count])),
            widths[: 2 * count] ** 2,
            widths[:count] ** -2.0,
            (sizes * remote)[: 4 * count],
            (remote / sizes)[: 3 * count],
            remote[: 2 * count],
        ]
        if periodic:
            cycles = np.resize(self.frequencies, 4 * count)
            cycles = cycles + 0.1 / self.span * rng.standard_normal(len(cycles))
            kinds += [cycles, 2 * np.pi * cycles, 1 / cycles, np.pi * cycles[:count]]
        return np.concatenate(kinds)

    @cached_property
    def frequencies(self) -> Array:
        """The periodogram's highest peaks, in the data and in the residuals; the highest twice."""
        if np.isinf(highest := highest_frequency(self.x)[0]):
            return np.ones(1)
        bins = min(2 ** int(np.log2(8 * highest * self.span + 8) + 1), MOST_BINS)
        index = np.rint((self.x - self.x.min()) * (bins / self.span)).astype(int)
        grid = np.fft.rfftfreq(8 * bins, self.span / bins)
        grid = grid[grid <= highest]
        found = []
        for signal in (self.y, self.residuals):
            binned = np.bincount(index, signal - signal.mean())
            power = np.abs(np.fft.rfft(binned, 8 * bins))[: len(grid)]
            peaks = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])) + 1
            tallest = peaks[np.argsort(-power[peaks])[:PERIODS]]
            found += [*grid[tallest], *grid[tallest[:1]], *grid[tallest[:2]]]
        return np.array(found or [1 / self.span])
