"""Spectral lines. Each has unit area, so a negative `area` is a dip."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import wofz

from ppe_framework.plugin import Array
from ppe_framework.plugin import wofz as quick_wofz
from ppe_models.sample import Sample
from ppe_models.shape import Repeated, columns, least_gap

HALF_WIDTH = float(np.sqrt(2 * np.log(2)))  # of a Gaussian, over its sigma
ROOT_TWO, ROOT_PI = float(np.sqrt(2)), float(np.sqrt(np.pi))
PER_SCALE = 2  # peaks, and as many dips, tried at each width. More find a faint one, and take time


@dataclass(frozen=True, kw_only=True, eq=False)
class Peaks(Repeated):
    """`form` has the center, and then the widths of a peak whose half width is 1."""

    amplitudes: ClassVar[tuple[str, ...]] = ("area",)

    def fwhm(self, *widths: Any) -> Any:
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, Any]:
        spacing, defaults = 2.5 / self.count, super().parameters
        widths = {name: defaults[name] * spacing / 4 for name in self.positive}
        return defaults | widths | {"center": 0.5 + spacing * (0.5 + np.arange(self.count))}

    @property
    def dimensions(self) -> dict[str, str]:
        return {"area": "y*x", "height": "y"} | dict.fromkeys([*self.form, "fwhm"], "x")

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [0.0]

    def derived(self, values: Mapping[str, Any]) -> dict[str, Any]:
        area, *widths = (_vector(values[name]) for name in ("area", *self.positive))
        return {"height": area * self.curves(0.0, 0.0, *widths)[0], "fwhm": self.fwhm(*widths)}

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        span, narrowest = x[-1] - x[0], least_gap(x) / 3 ** len(self.positive)
        widths = dict.fromkeys(self.positive, (narrowest, span))
        return {"center": (x[0] - span / 4, x[-1] + span / 4)} | widths

    def units(self, x: Array, forms: Array) -> Array:
        return np.where(self.logarithmic, forms, forms[..., 1:].sum(axis=-1, keepdims=True))

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        """Where the residuals stand out most from their two sides, and broad peaks everywhere."""
        x, size = sample.x, len(sample.x)
        reaches = 2 ** np.arange(max(int(np.log2(size)) - 2, 1))[:, None]
        edges = (np.arange(size) + np.multiply.outer([-2, -1, 1, 2], reaches)).clip(0, size - 1)
        sums = (np.cumsum(residuals) - residuals / 2)[edges]
        contrast = 2 * (sums[2] - sums[1]) - (sums[3] - sums[0])
        contrast = np.vstack([contrast, -contrast])
        contrast[:, 1:-1] *= contrast[:, 1:-1] >= np.maximum(contrast[:, 2:], contrast[:, :-2])
        at = np.argsort(contrast, axis=1)[:, -PER_SCALE:]
        widths = np.take_along_axis(np.tile(x[edges[2]] - x[edges[1]], (2, 1)) / 2, at, axis=1)
        broad = [(c, (x[-1] - x[0]) / n) for n in (3, 7, 14) for c in np.linspace(x[0], x[-1], n)]
        centers, widths = np.vstack([np.column_stack([x[at].ravel(), widths.ravel()]), broad]).T
        return np.column_stack([centers, *(widths * self.form[name] for name in self.positive)])


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianPeaks(Peaks):
    """area exp(-(x - center)^2 / (2 sigma^2)) / (sigma sqrt(2 pi))"""

    form: ClassVar[Mapping[str, float]] = {"center": 0.0, "sigma": 1 / HALF_WIDTH}
    positive: ClassVar[tuple[str, ...]] = ("sigma",)

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        center, sigma = form
        bell = np.exp(np.square(x - center) * (-0.5 / sigma**2))
        return [bell * (1 / (ROOT_TWO * ROOT_PI * sigma))]

    def fwhm(self, *widths: Any) -> Any:
        return 2 * HALF_WIDTH * widths[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class LorentzianPeaks(Peaks):
    """area gamma / (pi ((x - center)^2 + gamma^2))"""

    form: ClassVar[Mapping[str, float]] = {"center": 0.0, "gamma": 1.0}
    positive: ClassVar[tuple[str, ...]] = ("gamma",)

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        center, gamma = form
        return [(gamma / np.pi) / (np.square(x - center) + gamma**2)]

    def fwhm(self, *widths: Any) -> Any:
        return 2 * widths[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class VoigtPeaks(Peaks):
    """The convolution of a Gaussian with a Lorentzian."""

    form: ClassVar[Mapping[str, float]] = {"center": 0.0, "sigma": 0.55, "gamma": 0.55}
    positive: ClassVar[tuple[str, ...]] = ("sigma", "gamma")

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        return [_voigt(wofz, x, *form)]

    def fwhm(self, *widths: Any) -> Any:
        """Newton's method, from a start that is right to 1%, reaches rounding in three steps."""
        scale = _inverse_width(*widths)
        height, half = widths[1] * scale, _rough_half_width(*widths) * scale
        wanted = np.real(wofz(1j * height)) / 2
        for _ in range(3):
            z = half + 1j * height
            value = wofz(z)
            half = half + (np.real(value) - wanted) / np.real(2 * z * value)
        return 2 * half / scale

    @property
    def logarithmic(self) -> Array:
        """A gamma that had shrunk by factors could never grow back."""
        return np.array([False, True, False])

    def sketch(self, x: Array, forms: Array) -> Array:
        return _voigt(partial(quick_wofz, terms=12), x, *columns(forms))[..., None, :]


def _voigt(faddeeva: Callable[[Any], Any], x: Any, center: Any, sigma: Any, gamma: Any) -> Any:
    scale = _inverse_width(sigma, gamma)
    return np.real(faddeeva((x - center) * scale + 1j * gamma * scale)) * (scale / ROOT_PI)


def _inverse_width(sigma: Any, gamma: Any) -> Any:
    """The floor keeps sigma = 0 finite, and changes the profile by under 1e-9 of its height."""
    return 1 / (ROOT_TWO * np.hypot(sigma, 2e-5 * gamma))


def _rough_half_width(sigma: Any, gamma: Any) -> Any:
    return gamma / 2 + np.hypot(gamma / 2, HALF_WIDTH * sigma)


def _vector(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, list | tuple) else value
