"""Gaussian noise that drifts: each error keeps a share of the one before."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtbtrs

from ppe_framework.base.errors import InputError, Message
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.normal import NormalNoise
from ppe_framework.noise.parameter import Parameter, distribution
from ppe_framework.noise.support import in_words, span

SHORTEST_GAP = 0.03  # below it, phi is a high power of the correlation, and spans too many decades


class AR1Noise(NormalNoise):
    """Each column of y is a series. `previous` is the index of the value before each, at the
    distance `lags`, and `order` lists the values series by series.
    """

    additive = True
    correlated = True

    def __init__(self, model: "AR1", observations: Observations) -> None:
        plain = Gaussian(model.sigma).bind(observations)
        self.sigma, self.levels, self.groups = plain.sigma, plain.levels, plain.groups
        self.order, lags = _series(model.times, observations)
        self.previous, own = np.empty_like(self.order), np.empty(len(lags))
        self.previous[self.order], own[self.order] = np.roll(self.order, 1), lags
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

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        kept = np.broadcast_to(self._correlations() * self.follows, predicted.shape)
        kept = kept[..., self.order].ravel()
        fresh = np.sqrt(1 - kept**2) * rng.standard_normal(len(kept))
        # The recursion, for all series at once, is one bidiagonal system.
        band = np.array([np.ones(len(kept)), -np.roll(kept, -1)])
        errors = np.empty(predicted.shape)
        errors[..., self.order] = dtbtrs(band, fresh, uplo="L")[0].reshape(predicted.shape)
        return predicted + scale * self.sigma * errors

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        """Readings that are too far from the data, and from each other, to be correlated."""
        if rows is None:
            return None
        new = self._taken(rows)
        new.order = new.previous = np.arange(len(rows))
        new.follows, new.correlated = np.zeros(len(rows), dtype=bool), False
        return new

    def describe(self) -> str:
        return in_words(self, "Gaussian AR(1)" + f", sigma {span(self.sigma)}" * (not self.levels))

    def _correlations(self) -> Any:
        """Of each value with the one before, if it `follows` one."""
        return self.current["phi"] ** self.lags


def _series(times: Any, observations: Observations) -> tuple[Array, Array]:
    """The values in order of column and time, and each one's lag in that order; 0 for a first."""
    sizes, kept = observations.sizes, observations.kept
    rows = np.repeat(np.arange(len(sizes)), sizes)[kept]
    columns = np.flatnonzero(kept) - (np.cumsum(sizes) - sizes)[rows]
    steps = np.arange(len(sizes), dtype=float)
    if by := observations.by:  # each group is a series of its own
        columns, steps[by.order] = columns + sizes.max() * by.codes[rows], steps.copy()
    when = steps[rows] if times is None else observations.per_value(times, "times")
    order = np.lexsort((when, columns))
    lags, is_next = np.diff(when[order], prepend=0), np.diff(columns[order], prepend=-1) == 0
    if len(ties := np.flatnonzero(is_next & (lags == 0))):
        first, second = (observations.element(order[i]) for i in (ties[0] - 1, ties[0]))
        fault = " have the same time, so AR1 would give them the same error."
        remedy = " Average them, or give each its own time."
        raise InputError(Message(first, " and ", second, fault, remedy))
    return order, lags * is_next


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
class AR1:
    """Gaussian noise with the standard deviation `sigma` and the correlation phi**abs(lag).

    The lag is counted in rows, or in `times`.
    """

    sigma: Any = None
    phi: Any = None
    times: Any = None

    def bind(self, observations: Observations) -> AR1Noise:
        return AR1Noise(self, observations)
