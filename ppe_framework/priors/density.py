"""The prior of the model's parameters, with its derivatives."""

from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.priors.terms import IndependentTerm, PriorTerm

STEP = 1e-4  # of the prior's width, or less near its edge: rounding against curvature


class Spike(NamedTuple):
    """The prior's mass within d of its `edge` is as d^`power`. Optimisers `stop` short of it."""

    parameter: int
    edge: float
    stop: float
    power: float
    resolved: bool


class PriorDensity:
    """`terms` pairs each term with its parameters' indices. The bounds are not applied here."""

    def __init__(self, terms: list[tuple[PriorTerm, Array]], lower: Array, upper: Array) -> None:
        self.terms, self.lower, self.upper = terms, lower.copy(), upper.copy()
        self._spikes: list[Spike] = []
        # A density may be zero or infinite at the edge of its support, so optimisers stop short.
        for term, at in self.terms:
            margin = 1e-16 * np.minimum(term.width, term.centre - term.low)
            self._keep_off(term, at, margin, margin)

    def keep_off_spikes(self, widths: Array) -> None:
        """Stop well short of an edge at which a density is infinite, as gamma(0.5)'s is at 0.

        The point itself has no mass, and no scale. `widths` are those that the data allow.
        """
        for term, at in self.terms:
            if isinstance(term, IndependentTerm):
                margin = 1e-3 * np.fmin(term.width, widths[at])
                low, high = term.log_terms(np.array([term.low, term.high])) == np.inf
                self._keep_off(term, at, margin * low, margin * high)
                for side, spiked in enumerate((low, high)):
                    stops = (self.lower, self.upper)[side][at]
                    self._spikes += _spikes(term, at, stops, side, spiked)

    def at_spikes(self, point: Array) -> Array:
        """Copies of `point`, each with one parameter at a spike, which is a mode of its own."""
        points = np.tile(point, (len(self._spikes), 1))
        for row, spike in zip(points, self._spikes, strict=True):
            row[spike.parameter] = spike.stop
        return points

    def spike_powers(self, point: Array) -> Array:
        """`(n,)`: the power of the spike at which each parameter of `point` stops, or else 1."""
        powers = np.ones(len(point))
        for spike in self._reached(point):
            powers[spike.parameter] = spike.power
        return powers

    def spike_excess(self, point: Array) -> float:
        """The log of the true mass behind `point`, over Laplace's, where it stops at a spike."""
        return sum(np.log(1 / spike.power - 1) for spike in self._reached(point))

    def unresolved(self, point: Array) -> list[int]:
        """The parameters of `point` that stop at a spike too sharp for floating point."""
        return [spike.parameter for spike in self._reached(point) if not spike.resolved]

    def _reached(self, point: Array) -> list[Spike]:
        return [
            one
            for one in self._spikes
            if abs(point[one.parameter] - one.edge) < 2 * abs(one.stop - one.edge)
        ]

    def _keep_off(self, term: PriorTerm, at: Array, below: Array, above: Array) -> None:
        low, high = np.nextafter(term.low, np.inf), np.nextafter(term.high, -np.inf)
        room = (self.upper[at] - self.lower[at]) / 10
        low = np.where(np.isfinite(term.low), low + np.minimum(below, room), -np.inf)
        high = np.where(np.isfinite(term.high), high - np.minimum(above, room), np.inf)
        self.lower[at], self.upper[at] = np.fmax(self.lower[at], low), np.fmin(self.upper[at], high)

    def log_density(self, points: Array) -> Array:
        """`(k, n)` to `(k,)`."""
        total = np.zeros(len(points))
        for term, at in self.terms:
            total += term.log_density(points[:, at])
        return total

    def expand(self, points: Array) -> tuple[Array, Array, Array]:
        """The log density, its gradient, `(k, n)`, and a root of its curvature, `(k, n, n)`.

        The curvature is never less than a quarter of that of a Gaussian that reaches as far.
        """
        count, size = points.shape
        value, gradient = np.zeros(count), np.zeros((count, size))
        root = np.zeros((count, size, size))
        for term, at in self.terms:
            own = points[:, at]
            centre, high, low, steps = _stencil(term, own)
            gradient[:, at] = np.nan_to_num((high - low) / (2 * steps), posinf=0, neginf=0)
            if isinstance(term, IndependentTerm):
                value += centre.sum(axis=1)
                bend = (2 * centre - high - low) / steps**2
                # Next to an edge the step is so small that rounding swamps the difference.
                bend[~(bend * steps**2 > 1e-13 * (1 + np.abs(centre))) | np.isinf(bend)] = 0
                reach = np.maximum(term.width, np.abs(own - term.centre))
                root[:, at, at] = np.sqrt(np.maximum(bend, 0.25 / reach**2))
            else:
                value += centre
                root[:, at[:, None], at] = term.precision_root
        return value, gradient, root


def _spikes(
    term: IndependentTerm, at: Array, stops: Array, side: int, spiked: Array
) -> list[Spike]:
    """Near its edge such a density is a power of the distance, d^(a - 1), with mass d^a / a."""
    edges = (term.low, term.high)[side]
    here, halfway = term.log_terms(np.array([stops, (stops + edges) / 2]))
    power = np.clip(1 - (halfway - here) / np.log(2), 1e-6, 0.99)
    finest = np.maximum(np.abs(np.spacing(edges)), 1e-300) / np.abs(stops - edges)
    resolved = finest**power < 0.01
    return [Spike(at[i], edges[i], stops[i], power[i], resolved[i]) for i in np.flatnonzero(spiked)]


def _stencil(term: PriorTerm, points: Array) -> tuple[Array, Array, Array, Array]:
    """The log density at the points, and with each parameter a step up and a step down."""
    room = np.minimum(points - term.low, term.high - points)
    steps = STEP * np.minimum(term.width, room)
    steps = (points + steps) - points
    if isinstance(term, IndependentTerm):
        stacked = term.log_terms(np.concatenate([points, points + steps, points - steps]))
        centre, high, low = np.split(stacked, 3)
        return centre, high, low, steps
    size = points.shape[1]
    shifts = steps[:, :, None] * np.eye(size)
    stacked = points[:, None] + np.concatenate([shifts, -shifts, 0 * shifts[:, :1]], axis=1)
    table = term.log_density(stacked.reshape(-1, size)).reshape(len(points), -1)
    return table[:, -1], table[:, :size], table[:, size:-1], steps
