"""Pint's and astropy's quantities behind one face. Both are optional, and are imported by users."""

import math
import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Self, cast

import numpy as np

from ppe_framework.base.types import Array

EXPONENT = re.compile(
    r"\^\s*-?\d(\.\d+)?(?![\d\s.]*\^)|\b1\s*/"
)  # the numbers that a unit may have
ARITHMETIC = re.compile(r"\^|\b\d")  # any other power or number
POWER_OF_PERCENT = re.compile(r"%(?=[\d(²³⁰-⁹])")  # which neither library can read back
ANGLES = ("radian", "rad")
LOGARITHM = "dex"  # astropy's name for the dimension of a difference of logarithms
DEGREES = {"deg_C": (1, 273.15), "deg_F": (5 / 9, 459.67)}  # kelvins in one, and those below zero


@dataclass(frozen=True, eq=False)
class Unit(ABC):
    """A library's `own` unit, with its `kind` of quantity."""

    own: Any
    kind: Any

    @abstractmethod
    def in_si(self, numbers: Array) -> tuple[Array, dict[str, float]]:
        """So many of it in the SI, and the power of each base unit there."""

    @abstractmethod
    def numbers(self, quantity: Any) -> Any:
        """Those of a `quantity` that is in this unit."""

    @abstractmethod
    def _parse(self, text: str) -> Any: ...

    @property
    @abstractmethod
    def step(self) -> "Unit":
        """The unit of a difference, as it enters a product."""

    def read(self, text: str) -> Self | None:
        """Another of its library's units, or None if that can't read the text."""
        if text == str(self):
            return self
        # A parser does arithmetic, and a unit needs none that could take for ever.
        if len(text) < 100 and not ARITHMETIC.search(EXPONENT.sub("", text.replace("**", "^"))):
            with suppress(Exception):  # each library's parser has many kinds of error
                return type(self)(self._parse(text.replace("%", "percent")), self.kind)
        return None

    def times(self, other: "Unit", power: float = 1) -> "Unit":
        power = int(power) if float(power).is_integer() else power
        return type(self)(self.own * other.own**power, self.kind)

    @cached_property
    def _marks(self) -> tuple[Array, dict[str, float]]:
        return self.in_si(np.arange(3.0))

    @property
    def zero(self) -> float:
        """What 0 of it is in the SI."""
        return float(self._marks[0][0])

    @property
    def is_logarithmic(self) -> bool:
        first, second = np.diff(self._marks[0])
        return not math.isclose(first, second, rel_tol=1e-9)

    @property
    def has_offset(self) -> bool:
        return bool(self.zero) and not self.is_logarithmic

    @property
    def size(self) -> float:
        """That of a difference of 1, in the SI or else in decades."""
        zero, one, _ = self._marks[0]
        return float(np.log10(one / zero) if self.is_logarithmic else one - zero)

    @property
    def roots(self) -> dict[str, float]:
        """The power of each base unit, with the radian as one."""
        return self._marks[1]

    @property
    def dimensions(self) -> dict[str, float]:
        return {name: power for name, power in self.roots.items() if name not in ANGLES}

    def step_dimensions(self, power: float = 1) -> dict[str, float]:
        own = {LOGARITHM: 1.0} if self.is_logarithmic else self.dimensions
        return {name: one * power for name, one in own.items() if power}

    def is_like(self, other: "Unit") -> bool:
        """Whether a difference is the same number in both."""
        return self.roots == other.roots and math.isclose(self.size, other.size, rel_tol=1e-11)

    def from_unit(self, numbers: Any, other: "Unit") -> Any:
        """`numbers` in the `other` unit, which has the same dimensions, as numbers in this."""
        if self.is_like(other) and self.zero == other.zero:
            return numbers
        if not (self.zero or other.zero):
            return numbers * (other.size / self.size)
        scaled = numbers * other.size
        si = other.zero * 10**scaled if other.is_logarithmic else other.zero + scaled
        return (np.log10(si / self.zero) if self.is_logarithmic else si - self.zero) / self.size


class PintUnit(Unit):
    def __str__(self) -> str:
        try:
            return POWER_OF_PERCENT.sub("percent", f"{self.own:~P}")
        except (AttributeError, KeyError):  # see in_si
            return f"{self.own:P}".replace("delta_decibel", "dB")

    def in_si(self, numbers: Array) -> tuple[Array, dict[str, float]]:
        try:
            quantity = self.kind(numbers, self.own).to_base_units()
        except (AttributeError, TypeError):  # Pint can state dB/km, but not convert it
            return PintStep(self.own, self.kind).in_si(numbers)
        return quantity.magnitude, dict(quantity.unit_items())

    def times(self, other: Unit, power: float = 1) -> Unit:
        own = super().times(other, power).own
        is_step = LOGARITHM in self.roots or LOGARITHM in other.roots
        return (PintStep if is_step else PintUnit)(own, self.kind)

    def numbers(self, quantity: Any) -> Any:
        return quantity.magnitude

    def _parse(self, text: str) -> Any:
        return self.kind(1.0, text).units

    @property
    def step(self) -> Unit:
        if self.is_logarithmic and math.isclose(self.size, 0.1):
            return PintStep(self._parse("dB/m") * self._parse("m"), self.kind)
        if not self.has_offset:
            return self
        return type(self)((self.kind(1, self.own) - self.kind(0, self.own)).units, self.kind)


class PintStep(PintUnit):
    """A unit in which a decibel is a difference, which not every version of Pint can say."""

    def in_si(self, numbers: Array) -> tuple[Array, dict[str, float]]:
        size, roots = 1.0, cast(Any, Counter())
        for name, power in self.kind(1, self.own).unit_items():
            part = PintUnit(self._parse(name.removeprefix("delta_")), self.kind)
            size *= part.size**power
            roots.update(part.step_dimensions(power))
        return numbers * size, {name: power for name, power in roots.items() if power}

    def read(self, text: str) -> Any:
        return self if text == str(self) else PintUnit(self.own, self.kind).read(text)


class AstropyUnit(Unit):
    """Its `kind` is the module `astropy.units`."""

    def __str__(self) -> str:
        return POWER_OF_PERCENT.sub("percent", str(self.own))

    def in_si(self, numbers: Array) -> tuple[Array, dict[str, float]]:
        quantity = numbers * self.own
        if hasattr(self.own, "physical_unit"):  # such as dB(mW). Plain dB is an ordinary unit here
            quantity = quantity.physical
        quantity = quantity.decompose()
        numbers, roots = quantity.value, dict[str, float]()
        for base, power in zip(quantity.unit.bases, quantity.unit.powers, strict=True):
            size, below = DEGREES.get(name := base.name, (1, 0))
            numbers = (numbers + below * (quantity.unit == base)) * size ** float(power)
            name = "K" if name in DEGREES else name
            roots[name] = roots.get(name, 0) + float(power)
        return numbers, {name: power for name, power in roots.items() if power}

    def numbers(self, quantity: Any) -> Any:
        values = quantity.value
        if not hasattr(values, "unmasked"):
            return values
        return np.ma.array(values.unmasked, mask=values.mask)

    def _parse(self, text: str) -> Any:
        with import_module("astropy.units.imperial").enable():
            return self.kind.Unit(text)

    @property
    def step(self) -> Self:
        return type(self)(getattr(self.own, "function_unit", self.own), self.kind)


def own_unit(value: Any) -> Unit | None:
    """That of a quantity, or of a column of astropy's that has one."""
    if hasattr(type(value), "m_as"):
        return PintUnit(value.units, type(value))
    if isinstance(value, np.ndarray) and hasattr(getattr(value, "unit", None), "decompose"):
        return AstropyUnit(getattr(value, "unit", None), sys.modules["astropy.units"])
    return None


def are_in_use() -> bool:
    return "pint" in sys.modules or "astropy.units" in sys.modules
