"""Gaussian noise that grows as a power of the signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.adding import Addable
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.normal import NormalNoise
from ppe_framework.noise.parameter import Parameter, distribution
from ppe_framework.noise.support import in_words, span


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
