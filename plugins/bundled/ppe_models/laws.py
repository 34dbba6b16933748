"""Polynomials, and laws with one amplitude and one constant."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import lsq_linear

from ppe_framework import InputError
from ppe_framework.plugin import Array, Clues, require_count
from ppe_models.sample import Sample, predictor
from ppe_models.shape import Shape, numbers_of, require_finite, require_not_negative

MOST_DEGREE = 20  # beyond which the powers of x differ only by rounding
GAS_CONSTANT = 8.31446261815324  # J/(mol K), exact in the SI
MOST_EXPONENT = 200  # the square of exp(200) is still a number


@dataclass(frozen=True, kw_only=True)
class PolynomialCurve:
    """c0 + c1 (x - origin) + c2 (x - origin)^2 + ..."""

    degree: int = 1
    origin: float = 0.0

    def __post_init__(self) -> None:
        require_count("degree", self.degree, least=0, most=MOST_DEGREE)
        require_finite("origin", self.origin)

    @property
    def parameters(self) -> dict[str, float]:
        return {f"c{power}": 1.0 for power in range(self.degree + 1)}

    @property
    def amplitudes(self) -> tuple[str, ...]:
        return tuple(self.parameters)

    @property
    def dimensions(self) -> dict[str, str]:
        forms = ["y", "y/x", *(f"y/x^{power}" for power in range(2, self.degree + 1))]
        return dict(zip(self.parameters, forms, strict=False))

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        offset = predictor(x) - self.origin
        total = values[f"c{self.degree}"] + (0 if self.degree else 0 * offset)
        for power in reversed(range(self.degree)):
            total = total * offset + values[f"c{power}"]
        return total

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [] if self.degree else [values["c0"]]

    def for_data(self, x: Any) -> Self:
        numbers_of(x)
        return self

    def guess(self, clues: Clues) -> dict[str, Any]:
        sample = Sample.of(clues, math.inf)
        powers = sample.prepared(np.vander(sample.x - self.origin, self.degree + 1, True).T)
        low, high = np.transpose([clues.limits[name] for name in self.parameters])
        sizes, free = np.abs(powers).max(axis=1), low < high
        found = np.clip(0, low, high)
        if (free := free & (sizes > 0)).any():
            left = sample.y - found[~free] @ powers[~free]
            limits = (np.array([low, high]) * sizes)[:, free]
            columns = powers[free].T / sizes[free]
            found[free] = lsq_linear(columns, left, limits, method="bvls").x / sizes[free]
        return dict(zip(self.parameters, found, strict=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class PowerCurve(Shape):
    """amplitude x^exponent"""

    form: ClassVar[Mapping[str, float]] = {"exponent": 1.5}

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        return [np.power(x, form[0])]

    def for_data(self, x: Any) -> Self:
        require_not_negative(x, "the base of a power")
        return self

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        most = MOST_EXPONENT / np.abs(np.log(x[x > 0])).max(initial=1)
        return {"exponent": (-most if x[0] else 1e-3, most)}

    def units(self, x: Array, forms: Array) -> Array:
        return np.full_like(forms, 2 / max(np.ptp(np.log(x[x > 0])), 1e-3))

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        return _signed_ladder() * self.units(sample.x, np.ones(1))


@dataclass(frozen=True, kw_only=True, eq=False)
class MichaelisMenten(Shape):
    """vmax x / (km + x)"""

    amplitudes: ClassVar[tuple[str, ...]] = ("vmax",)
    form: ClassVar[Mapping[str, float]] = {"km": 1.5}
    dimensions: ClassVar[Mapping[str, str]] = {"vmax": "y", "km": "x"}
    positive: ClassVar[tuple[str, ...]] = ("km",)

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [0.0, values["vmax"]]

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        return [x / (form[0] + x)]

    def for_data(self, x: Any) -> Self:
        require_not_negative(x, "a concentration")
        return self

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        return {"km": (x[x > 0][0] / 100, x[-1] * 100)}

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        return np.geomspace(*self.reach(sample.x)["km"], 25)[:, None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Arrhenius(Shape):
    """prefactor exp(-activation_energy / (gas_constant x))"""

    gas_constant: float = GAS_CONSTANT

    amplitudes: ClassVar[tuple[str, ...]] = ("prefactor",)
    form: ClassVar[Mapping[str, float]] = {"activation_energy": 10.0}

    def __post_init__(self) -> None:
        if not 0 < self.gas_constant < math.inf:
            raise InputError(f"gas_constant is {self.gas_constant}, but must be positive.")

    @property
    def dimensions(self) -> dict[str, str]:
        is_in_si = self.gas_constant == GAS_CONSTANT
        return {"x": "K", "prefactor": "y"} | ({"activation_energy": "J/mol"} if is_in_si else {})

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        return [np.exp(form[0] * (-1 / (self.gas_constant * x)))]

    def for_data(self, x: Any) -> Self:
        if (least := numbers_of(x).min(initial=1)) <= 0:
            raise InputError(f"x goes down to {least:g}, but must be a temperature in kelvin.")
        return self

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        most = MOST_EXPONENT * self.gas_constant
        return {"activation_energy": (-most * x[0], most * x[-1])}

    def units(self, x: Array, forms: Array) -> Array:
        return np.full_like(forms, 2 * self.gas_constant / np.ptp(1 / x))

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        return _signed_ladder() * self.units(sample.x, np.ones(1))


def _signed_ladder() -> Array:
    return np.outer([1, -1], np.geomspace(0.05, 30, 15)).reshape(-1, 1)
