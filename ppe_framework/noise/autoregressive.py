"""Gaussian noise that drifts: each error keeps a share of the one before."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Addable, Noise, NormalNoise
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.parameter import Parameter, distribution
from ppe_framework.noise.series import Series
from ppe_framework.noise.state_space import StateSpace
from ppe_framework.noise.support import in_words, span

SHORTEST_GAP = 0.03  # below it, phi is a high power of the correlation, and spans too many decades


class AR1Noise(NormalNoise):
    """`previous` is the index of the value before each in its series, at the distance `lags`."""

    additive = True
    correlated = True

    def __init__(self, model: "AR1", observations: Observations) -> None:
        plain = Gaussian(model.sigma).bind(observations)
        self.sigma, self.levels, self.groups = plain.sigma, plain.levels, plain.groups
        order, _, lags = self.series = Series.of(model.times, observations)
        self.series.require_distinct(
            observations, "AR1", "Average them, or give each its own time."
        )
        self.previous, own = np.empty_like(order), np.empty(len(lags))
        self.previous[order], own[order] = np.roll(order, 1), lags
        self.follows = own > 0
        gaps = own[self.follows] if self.follows.any() else np.ones(1)
        self.lags = float(gaps[0]) if np.ptp(gaps) == 0 else np.where(self.follows, own, 1)
        self.declare(_phi(gaps, model.phi is None), model.phi, observations)
        self.least_squares = not self.parameters

    def whiten(self, deviations: Any) -> Any:
        kept, standard = self._correlations(), deviations / self.sigma
        fresh = (standard - kept * standard[..., self.previous]) * (1 - kept**2) ** -0.5
        return np.where(self.follows, fresh, standard)

    def log_widths(self, predicted: Array) -> Any:
        return np.log(self.sigma) + 0.5 * np.log1p(-(self._correlations() ** 2)) * self.follows

    def variance(self, predicted: Array) -> Any:
        return self.sigma**2

    def transitions(self) -> Array:
        """`(1, 1, ..., m)`, from each error to the next in the order of the `series`."""
        return (self._correlations() * self.follows)[None, None, ..., self.series.order]

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        transitions = self.transitions()
        process = StateSpace(self.series.order, transitions, np.ones(transitions.shape[1:]), 0.0)
        return predicted + scale * self.sigma * process.colour(rng.standard_normal(predicted.shape))

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        """Readings that are too far from the data, and from each other, to be correlated."""
        if rows is None:
            return None
        new = self._taken(rows)
        new.previous, new.follows = np.arange(len(rows)), np.zeros(len(rows), dtype=bool)
        new.series, new.correlated = Series(new.previous, new.follows, 0 * new.previous), False
        return new

    def describe(self) -> str:
        return in_words(self, "Gaussian AR(1)" + f", sigma {span(self.sigma)}" * (not self.levels))

    def _correlations(self) -> Any:
        """Of each value with the one before, if it `follows` one."""
        return self.current["phi"] ** self.lags


def _phi(gaps: Array, is_estimated: bool) -> Parameter:
    """By default the correlation across a typical gap is uniform, whatever the unit of time."""
    if (gaps == np.round(gaps)).all() and (gaps.min() == 1 or not is_estimated):
        return Parameter("phi", 0, low=-1, high=1, prior=distribution("uniform", -1, 2))
    gap = float(np.median(gaps))
    if is_estimated and gap < SHORTEST_GAP * (1 - 1e-6):
        raise InputError(
            f"times are about {gap:.3g} apart, so phi, the correlation at a distance of 1, would "
            f"be too small to estimate. Give times in a smaller unit, as in times / {gap:.3g}."
        )
    prior = distribution("beta", gap, 1) if is_estimated else None
    return Parameter("phi", 0.3 ** (1 / gap), low=0, high=1, prior=prior)


@dataclass(frozen=True, eq=False)
class AR1(Addable):
    """Gaussian noise with the standard deviation `sigma` and the correlation phi**abs(lag).

    The lag is counted in rows, or in `times`.
    """

    sigma: Any = None
    phi: Any = None
    times: Any = None

    def bind(self, observations: Observations) -> AR1Noise:
        return AR1Noise(self, observations)
