"""Gaussian noise that grows with the signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Addable, NormalNoise
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.parameter import Parameter, distribution, scale_parameter
from ppe_framework.noise.support import in_words, require_support, span


class ProportionalNoise(NormalNoise):
    def __init__(self, model: "Proportional", observations: Observations) -> None:
        y, size = observations.values, float(np.sqrt(np.mean(observations.values**2))) or 1.0
        has_fraction, has_floor = (v is None or np.any(v) for v in (model.fraction, model.floor))
        if not (has_fraction or has_floor):
            raise InputError("fraction and floor are both 0. Give one, or None to estimate it.")
        if not has_floor:
            need = "noise in proportion to it would be 0 too. Give a floor, or floor=None."
            require_support(observations, y != 0, need)
        # Beside a floor the data may allow a fraction of 0, so there the prior must stay finite.
        prior = distribution("halfcauchy") if has_floor else distribution("lognorm", 3, 0, 0.1)
        self.current = {"fraction": 0.0, "floor": 0.0}
        if has_fraction:
            fraction = Parameter("fraction", 0.1, low=0, prior=prior, exponent=1)
            self.declare(fraction, model.fraction, observations)
        if has_floor:
            wide = distribution("halfcauchy").dist(0, size) if model.floor is None else None
            self.declare(scale_parameter("floor", 0.1 * y, wide), model.floor, observations)
        self.sigma = np.sqrt(self.variance(np.hypot(y, 0.1 * np.median(np.abs(y)))))

    def variance(self, predicted: Array) -> Any:
        return self.current["floor"] ** 2 + (self.current["fraction"] * predicted) ** 2

    def information(self, predicted: Array, jacobian: Array) -> Array:
        variance = self.variance(predicted)
        from_width = 2 * (self.current["fraction"] ** 2 * predicted / variance) ** 2
        return jacobian * np.sqrt(1 / variance + from_width)[:, None]

    def describe(self) -> str:
        return in_words(self, "Gaussian in proportion to the model")


@dataclass(frozen=True, eq=False)
class Proportional(Addable):
    """Gaussian noise with the standard deviation hypot(floor, fraction * model)."""

    fraction: Any = None
    floor: Any = 0

    def bind(self, observations: Observations) -> ProportionalNoise:
        return ProportionalNoise(self, observations)


class PowerLawNoise(NormalNoise):
    def __init__(self, model: "PowerLaw", observations: Observations) -> None:
        plain, y = Gaussian(model.sigma).bind(observations), observations.values
        self.factor, self.levels, self.groups = plain.sigma, plain.levels, plain.groups
        power = Parameter("power", 0.5, prior=distribution("norm", 1, 1))
        self.declare(power, model.power, observations)
        self.sigma = np.sqrt(self.variance(np.hypot(y, 0.1 * np.abs(y).mean() or 1)))

    def variance(self, predicted: Array) -> Any:
        return (self.factor * np.abs(predicted) ** self.current["power"]) ** 2

    def describe(self) -> str:
        known = "" if self.levels else f", sigma {span(self.factor)}"
        return in_words(self, f"Gaussian as a power of the model{known}")


@dataclass(frozen=True, eq=False)
class PowerLaw(Addable):
    """Gaussian noise with the standard deviation sigma * abs(model)**power."""

    sigma: Any = None
    power: Any = None

    @property
    def unit_powers(self) -> dict[str, float | None]:
        """The power of y's unit that sigma has, which is unknown if `power` is estimated."""
        return {"sigma": 1 - self.power if isinstance(self.power, int | float) else None}

    def bind(self, observations: Observations) -> PowerLawNoise:
        return PowerLawNoise(self, observations)
