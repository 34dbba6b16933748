"""Curves that pass from one level to another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, ndtr

from ppe_framework.plugin import Array, Clues
from ppe_models.sample import Sample
from ppe_models.shape import Shape, grid, least_gap, require_not_negative

LOG_OF_NO_DOSE = -1e8  # finite, so that derivatives are, and far enough for any slope
PLACES = 24  # along x, for a candidate's middle. Fewer could miss a sharp edge


@dataclass(frozen=True, kw_only=True, eq=False)
class DoseResponse(Shape):
    """bottom + (top - bottom) / (1 + (ec50 / x)^hill)"""

    amplitudes: ClassVar[tuple[str, ...]] = ("bottom", "top")
    form: ClassVar[Mapping[str, float]] = {"ec50": 1.5, "hill": 3.0}
    dimensions: ClassVar[Mapping[str, str]] = {"bottom": "y", "top": "y", "ec50": "x"}
    positive: ClassVar[tuple[str, ...]] = ("ec50",)

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [values["bottom"], values["top"]]

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        ec50, hill = form
        log_dose = np.log(np.where(x == 0, 1, x)) + LOG_OF_NO_DOSE * (x == 0)
        share = expit(hill * (log_dose - np.log(ec50)))
        return [1 - share, share]

    def for_data(self, x: Any) -> Self:
        require_not_negative(x, "a dose", "Give the doses themselves, and not their logarithms.")
        return self

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        return {"ec50": (x[x > 0][0] / 100, x[-1] * 100), "hill": (-20, 20)}

    def units(self, x: Array, forms: Array) -> Array:
        return np.where(self.logarithmic, forms, 0.1 + np.abs(forms) / 2)

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        doses = sample.x[sample.x > 0]
        return grid(np.geomspace(doses[0] / 2, doses[-1] * 2, PLACES), [-3, -0.8, 0.8, 3])

    def guess(self, clues: Clues) -> dict[str, Any]:
        """Of the two ways to write a curve, the one whose top is above its bottom, if allowed."""
        found = super().guess(clues)
        if not found or found["top"] >= found["bottom"]:
            return found
        turned = found | {"bottom": found["top"], "top": found["bottom"], "hill": -found["hill"]}
        allowed = all(one == np.clip(one, *clues.limits[name]) for name, one in turned.items())
        return turned if allowed else found


@dataclass(frozen=True, kw_only=True, eq=False)
class Step(Shape):
    """amplitude Phi((x - center) / sigma), where Phi is the normal distribution function."""

    form: ClassVar[Mapping[str, float]] = {"center": 1.5, "sigma": 0.5}
    dimensions: ClassVar[Mapping[str, str]] = {"amplitude": "y", "center": "x", "sigma": "x"}
    positive: ClassVar[tuple[str, ...]] = ("sigma",)

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [0.0, values["amplitude"]]

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        return [ndtr((x - form[0]) / form[1])]

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        span = x[-1] - x[0]
        return {"center": (x[0] - span, x[-1] + span), "sigma": (least_gap(x) / 4, 2 * span)}

    def units(self, x: Array, forms: Array) -> Array:
        return forms[..., [1, 1]]

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        return _edges(sample.x)


@dataclass(frozen=True, kw_only=True, eq=False)
class Logistic(Shape):
    """capacity / (1 + exp(-rate (x - midpoint)))"""

    amplitudes: ClassVar[tuple[str, ...]] = ("capacity",)
    form: ClassVar[Mapping[str, float]] = {"midpoint": 1.5, "rate": 3.0}
    dimensions: ClassVar[Mapping[str, str]] = {"capacity": "y", "midpoint": "x", "rate": "1/x"}

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [0.0, values["capacity"]]

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        return [expit(form[1] * (x - form[0]))]

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        span, steepest = x[-1] - x[0], 6 / least_gap(x)
        return {"midpoint": (x[0] - span, x[-1] + span), "rate": (-steepest, steepest)}

    def units(self, x: Array, forms: Array) -> Array:
        rate = np.abs(forms[..., 1]) + 1 / (x[-1] - x[0])
        return np.stack([2 / rate, rate / 2], axis=-1)

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        middles, widths = _edges(sample.x).T
        # Rising ones come first, and so win where a background makes the two alike.
        return np.column_stack([np.tile(middles, 2), np.outer([1.7, -1.7], 1 / widths).ravel()])


def _edges(x: Array) -> Array:
    """`(k, 2)`, the places and widths of edges all along the sorted x."""
    middles = np.interp(np.linspace(0, len(x) - 1, PLACES), np.arange(len(x)), x)
    return grid(middles, (x[-1] - x[0]) * np.array([0.02, 0.07, 0.25]))
