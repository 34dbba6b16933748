"""What the ready-made models share: each is a sum of amplitudes times curves of a given form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar, Self

import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array, Clues, require_count
from ppe_models.pursuit import Pursuit
from ppe_models.sample import Sample, predictor

MOST_COMPONENTS = 50  # a guess of more would take minutes
VALUES_EACH = 30  # that a guess keeps for each component, where there are very many


@dataclass(frozen=True, kw_only=True, eq=False)
class Shape:
    """A subclass gives `curves`, `candidates` and the names of its parameters.

    Attributes:
        amplitudes: the parameters that multiply `curves`.
        form: the others, with their defaults.
        positive: those of `form` that are positive by nature.
        most_values: how many values of x a guess works on.
    """

    amplitudes: ClassVar[tuple[str, ...]] = ("amplitude",)
    form: ClassVar[Mapping[str, float]]
    positive: ClassVar[tuple[str, ...]] = ()
    most_values: ClassVar[float] = 600

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        """One for each of `amplitudes`, in NumPy that can be traced."""
        raise NotImplementedError

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        """`(k, p)`, forms that may fit the weighted `residuals`."""
        raise NotImplementedError

    def reach(self, x: Array) -> Mapping[str, tuple[float, float]]:
        """Where a guess looks for some of the parameters of form, given the sorted x."""
        return {}

    def units(self, x: Array, forms: Array) -> Array:
        """The change in each of `(..., p)` that alters a curve markedly. A scale's is itself."""
        return forms

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: 1.0 + i for i, name in enumerate(self.amplitudes)} | dict(self.form)

    @property
    def bounds(self) -> dict[str, tuple[float, None]]:
        return dict.fromkeys(self.positive, (0.0, None))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: np.shape(value) for name, value in self.parameters.items()}

    @property
    def logarithmic(self) -> Array:
        return np.array([name in self.positive for name in self.form])

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        curves = self.curves(predictor(x), *(values[name] for name in self.form))
        return reduce(add, (values[n] * c for n, c in zip(self.amplitudes, curves, strict=True)))

    def for_data(self, x: Any) -> Self:
        numbers_of(x)
        return self

    def sketch(self, x: Array, forms: Array) -> Array:
        return np.stack(self.curves(x, *columns(forms)), axis=-2)

    def guess(self, clues: Clues) -> dict[str, Any]:
        names = (*self.amplitudes, *self.form)
        found = self.pursue(clues, [clues.limits[name] for name in self.amplitudes])
        return {n: one.reshape(self.shapes[n]) for n, one in zip(names, found, strict=False)}

    def pursue(self, clues: Clues, linear: Sequence[Array]) -> Array:
        """`(b + p, n)`: amplitudes within the limits `linear`, then forms. Empty for a single x."""
        sample = Sample.of(clues, max(self.most_values, VALUES_EACH * linear[0].size / 2))
        if len(sample.x) < 2:
            return np.empty(0)
        reach, limits = self.reach(sample.x), list(linear)
        for name in self.form:
            stated = clues.limits[name]
            # Where the two have nothing in common, this leaves the user's nearer end.
            usual = reach.get(name, (1e-300 if name in self.positive else -np.inf, np.inf))
            limits.append(np.array([np.clip(end, *stated) for end in usual]))
        by_component = np.stack([ends.reshape(2, -1) for ends in limits], axis=-1)
        return Pursuit(self, sample, by_component).run().T


@dataclass(frozen=True, kw_only=True, eq=False)
class Repeated(Shape):
    """`count` components, so that each parameter is a vector. The first of `form` orders them."""

    count: int = 1

    def __post_init__(self) -> None:
        require_count("count", self.count, most=MOST_COMPONENTS)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: np.full(self.count, one) for name, one in super().parameters.items()}

    @property
    def exchangeable(self) -> list[tuple[str, ...]]:
        return [(*self.form, *self.amplitudes)]

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return reduce(add, self.components(x, values).values())

    def components(self, x: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        label, curves = type(self).__name__.removesuffix("Peaks").lower(), {}
        for i in range(self.count):
            own = {name: one[i] if np.ndim(one) else one for name, one in values.items()}
            curves[f"{label}[{i}]"] = super().predict(x, own)
        return curves


def columns(forms: Array) -> list[Array]:
    """`(..., p)` as p arrays that broadcast against x."""
    return [forms[..., i, None] for i in range(forms.shape[-1])]


def grid(*axes: Any) -> Array:
    """Every combination of the values on p `axes`, `(k, p)`."""
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def least_gap(x: Array) -> float:
    """The spacing of the sorted x where they are dense."""
    gaps = np.sort(np.diff(x))
    return float(gaps[len(gaps) // 10])


def numbers_of(x: Any) -> Array:
    """The predictor's finite values, or a refusal if it is not one column of numbers."""
    values = np.asarray(predictor(x))
    if values.dtype.kind in "mM":
        raise InputError(
            "x holds dates or durations. Convert them to a unit, as in "
            "(t - t[0]) / np.timedelta64(1, 's')."
        )
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise InputError(
            f"A ready-made model takes one real x for each y, but x has shape {values.shape} and "
            f"type {values.dtype}."
        )
    return values[np.isfinite(values)]


def require_finite(name: str, value: float) -> None:
    if not np.isfinite(value):
        raise InputError(f"{name} is {value}, but must be a finite number.")


def require_not_negative(x: Any, what: str, remedy: str = "") -> None:
    if (least := numbers_of(x).min(initial=0)) < 0:
        raise InputError(
            f"x goes down to {least:g}, but {what} can't be negative. {remedy}".strip()
        )
