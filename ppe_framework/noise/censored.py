"""Values that are known only to lie beyond a limit."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from ppe_framework.base.errors import InputError, Message
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise, are_independent
from ppe_framework.noise.binding import as_gaussian, bind
from ppe_framework.noise.wrapping import Scaled


class CensoredNoise(Scaled):
    """New data are cut off at `limits`, `(2, m)`: each censored value's own, and for the others
    the one that those share, if they do.
    """

    def __init__(
        self, inner: Noise, observations: Observations, below: Array, above: Array
    ) -> None:
        super().__init__(inner, observations)
        self.finite_variance = self.additive = False
        self.below, self.above, y = below, above, observations.values
        self.limits = np.array([_limits(y, below, -np.inf), _limits(y, above, np.inf)])

    @property
    def censoring(self) -> Array:
        return 1 * self.above - self.below

    def log_terms(self, predicted: Array, y: Array) -> Array:
        exact = super().log_terms(predicted, y)
        if super().log_widths(predicted) is None:
            tails: Any = super().log_tails(predicted, y)
            return np.where(self.below, tails[0], np.where(self.above, tails[1], exact))
        # A tail costs many times what a density does, so take only those that count.
        if len(cut := np.flatnonzero(self.below | self.above)):
            signs = np.where(self.above[cut], 1, -1)
            exact[..., cut] = log_ndtr(signs * self.residuals(predicted, y)[..., cut])
        return exact

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return np.clip(super().sample(predicted, scale, rng), *self.limits)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        tails: Any = super().log_tails(predicted, y)
        return np.where(self.above, 0, tails[0]), np.where(self.below, 0, tails[1])

    def log_widths(self, predicted: Array) -> None:
        return None

    def for_data(self, observations: Observations) -> Noise:
        other, y = copy.copy(self), observations.values
        other.below, other.above = y <= self.limits[0], y >= self.limits[1]
        below, above = (observations.unflatten(mask) == 1 for mask in (other.below, other.above))
        other.source = replace(self.source, below=below, above=above)
        return other

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        """Readings that no limit cuts off."""
        new: Any = super().for_new(readings, rows)
        if new:
            new.below = new.above = np.zeros(readings.size, dtype=bool)
            new.limits, new.additive = np.array([[-np.inf], [np.inf]]), self.inner.additive
        return new

    def describe(self) -> str:
        return f"{self.inner.describe()}; {(self.below | self.above).sum()} values censored"


def _limits(y: Array, censored: Array, none: float) -> Array:
    shared = y[censored][0] if censored.any() and np.ptp(y[censored]) == 0 else none
    return np.where(censored, y, shared)


@dataclass(frozen=True, eq=False)
class Censored:
    """`noise`, where the true value is at most y in the mask `below`, and at least y in `above`."""

    noise: Any
    below: Any = None
    above: Any = None

    def bind(self, observations: Observations) -> CensoredNoise:
        inner, y = bind(self.noise, observations), observations.values
        below, above = (
            _mask(getattr(self, side), side, observations) for side in ("below", "above")
        )
        if (both := below & above).any():
            fault = " is in both below and above. Keep it in one of them."
            raise InputError(Message(observations.element(int(both.argmax())), fault))
        if below.all() or above.all():
            raise InputError("Every value is censored on one side, which leaves nothing to fit.")
        with np.errstate(all="ignore"):
            if not inner.correlated and inner.log_tails(inner.observed(y)[None], y) is None:
                inner = as_gaussian(inner, observations) or inner
            has_tails = inner.log_tails(inner.observed(y)[None], y) is not None
        if not (has_tails and are_independent(inner, len(y))):
            raise InputError(
                f"Censored needs independent noise that has a cdf, which {inner.describe()} is not."
            )
        return CensoredNoise(inner, observations, below, above)


def _mask(given: Any, name: str, observations: Observations) -> Array:
    mask = np.asarray(False if given is None else given)
    if given is not None and not (mask.ndim and np.isin(mask, (0, 1)).all()):
        raise InputError(
            f"{name} must be True or False for each value of y, as in {name}=(y == limit). Put the "
            "limit itself in y."
        )
    return observations.spread(mask.astype(bool), name)
