"""Errors of offset and gain that all values share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Addable, Noise, NormalNoise
from ppe_framework.noise.binding import as_gaussian, bind
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.support import span
from ppe_framework.noise.wrapping import Scaled


class SystematicNoise(Scaled):
    """Each shared error adds u u' to the covariance. It is taken out of each value as the values
    before it have shown it, which takes only running sums.
    """

    log_terms = NormalNoise.log_terms
    log_tails = Noise.log_tails
    standard_deviation = Noise.standard_deviation

    def __init__(
        self, inner: Noise, observations: Observations, offset: Array, gain: Array
    ) -> None:
        super().__init__(inner, observations)
        self.offset, self.gain, self.correlated = offset, gain, True
        self.additive = inner.additive and not gain.any()

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        deviations = super().weigh(predicted, deviations)
        for shared in self._shared(predicted):
            deviations = _without(shared, deviations)
        return deviations

    def log_widths(self, predicted: Array) -> Any:
        widths = super().log_widths(predicted)
        for shared in self._shared(predicted):
            widths = widths + 0.5 * np.log1p(shared**2 / (1 + _sum_before(shared**2)))
        return widths

    def variance(self, predicted: Array) -> Any:
        return super().variance(predicted) + self.offset**2 + (self.gain * predicted) ** 2

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        offsets, gains = rng.standard_normal((2, *predicted.shape[:-1], 1))
        shared = offsets * self.offset + gains * self.gain * predicted
        return super().sample(predicted, scale, rng) + shared

    def shared_errors(self, predicted: Array) -> dict[str, Array]:
        errors = super().shared_errors(predicted)
        for name, size, error in (("offset", self.offset, 1), ("gain", self.gain, predicted)):
            if size.any():
                count = sum(other.startswith(name) for other in errors)
                errors[f"{name} {count + 1}" if count else name] = size * error
        return errors

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        """Readings that share an offset and a gain of their own."""
        if new := super().for_new(readings, rows):
            new.correlated = True
        return new

    def describe(self) -> str:
        shared = f"a common offset of {span(self.offset)} and gain of {span(self.gain)}"
        return f"{self.inner.describe()}; {shared}"

    def _shared(self, predicted: Any) -> list[Any]:
        """Each u, as whitened by all that comes before it."""
        vectors = [self.offset] if self.offset.any() else []
        vectors += [self.gain * predicted] if self.gain.any() else []
        whitened = [Scaled.weigh(self, predicted, vector) for vector in vectors]
        return [whitened[0], _without(*whitened)] if len(whitened) == 2 else whitened


def _sum_before(values: Any) -> Any:
    return np.cumsum(values, axis=-1) - values


def _without(shared: Any, values: Any) -> Any:
    precision = 1 + _sum_before(shared**2)
    known = _sum_before(shared * values) / precision
    return (values - shared * known) / np.sqrt(1 + shared**2 / precision)


@dataclass(frozen=True, eq=False)
class Systematic(Addable):
    """Gaussian `noise`, plus an `offset` and a relative `gain` that are common to all values.

    Both are standard uncertainties. The gain scales the model, and never the data.
    As `x_noise`, it needs no `noise` of its own.
    """

    noise: Any = None
    offset: Any = 0
    gain: Any = 0

    def bind(self, observations: Observations) -> SystematicNoise:
        inner: Noise | None = bind(Gaussian() if self.noise is None else self.noise, observations)
        if inner and inner.log_widths(observations.values[None]) is None:
            inner = as_gaussian(inner, observations)
        if not inner:
            raise InputError("Systematic needs Gaussian noise, such as ppe.noise.Gaussian(sigma).")
        return SystematicNoise(inner, observations, **self.sizes(observations))

    def sizes(self, observations: Observations) -> dict[str, Array]:
        """The standard uncertainties of the offset and the gain, for each value."""
        sizes = {}
        for name, given in (("offset", self.offset), ("gain", self.gain)):
            if given is None or ((size := observations.per_value(given, name)) < 0).any():
                raise InputError(
                    f"{name} must be a standard uncertainty, of 0 or more. One set of data holds "
                    "one such error, which can't show its size."
                )
            sizes[name] = size
        return sizes
