"""Oscillations. A guess fits a sine and a cosine, and turns them into an amplitude and a phase."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ppe_framework.plugin import Array, Clues
from ppe_models.decays import lifetimes, require_near_origin
from ppe_models.sample import Sample, predictor
from ppe_models.shape import Shape, grid, least_gap, require_finite

TURN = 2 * np.pi
PADDING = 4  # frequencies tried for each cycle over the data
MOST_CELLS = 2**20  # of a periodogram's grid: memory against the highest frequency for uneven x
LINES = 5  # of a periodogram, that become candidates. Fewer could all be aliases


@dataclass(frozen=True, kw_only=True, eq=False)
class Sine(Shape):
    """amplitude sin(2 pi frequency (x - origin) + phase)"""

    origin: float = 0.0

    form: ClassVar[Mapping[str, float]] = {"frequency": 0.7}
    positive: ClassVar[tuple[str, ...]] = ("frequency",)
    most_values: ClassVar[float] = np.inf  # an average would lose a fast wave

    def __post_init__(self) -> None:
        require_finite("origin", self.origin)

    @property
    def parameters(self) -> dict[str, Any]:
        return {"amplitude": 1.0, "frequency": None, "phase": 0.5} | dict(self.form)

    @property
    def dimensions(self) -> dict[str, str]:
        own = {"amplitude": "y", "phase": "rad", "period": "x"}
        return own | dict.fromkeys(self.form, "x") | {"frequency": "1/x"}

    @property
    def logarithmic(self) -> Array:
        return np.array([name == "tau" for name in self.form])

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        angle = TURN * values["frequency"] * (predictor(x) - self.origin) + values["phase"]
        return values["amplitude"] * np.sin(angle)

    def derived(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"period": 1 / values["frequency"]}

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        """With their phase taken at the first x, where it does not race with the frequency."""
        angle = TURN * form[0] * (x - x[0])
        return [np.sin(angle), np.cos(angle)]

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        return {"frequency": (0.02 / np.ptp(x), 0.5 / _cell(x))}

    def units(self, x: Array, forms: Array) -> Array:
        duration = forms[..., 1:].min(axis=-1, keepdims=True, initial=np.ptp(x))
        return np.where(self.logarithmic, forms, 0.25 / duration)

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        slow = np.array([0.15, 0.4, 0.7, 1.0]) / np.ptp(sample.x)
        return np.append(_lines(sample.x, residuals * sample.weights), slow)[:, None]

    def guess(self, clues: Clues) -> dict[str, Any]:
        if not len(found := self.pursue(clues, [np.array([-np.inf, np.inf])] * 2)):
            return {}
        sine, cosine, *form = found[:, 0]
        first = predictor(clues.x)[clues.weights > 0].min()
        phase = np.arctan2(cosine, sine) - TURN * form[0] * (first - self.origin)
        wave = _allowed(np.hypot(sine, cosine), phase, clues.limits)
        return wave | dict(zip(self.form, form, strict=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class DampedSine(Sine):
    """amplitude exp(-(x - origin) / tau) sin(2 pi frequency (x - origin) + phase)"""

    form: ClassVar[Mapping[str, float]] = {"frequency": 0.7, "tau": 2.0}
    positive: ClassVar[tuple[str, ...]] = ("frequency", "tau")

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return super().predict(x, values) * np.exp((self.origin - predictor(x)) / values["tau"])

    def derived(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return super().derived(values) | {"quality": np.pi * values["frequency"] * values["tau"]}

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        envelope = np.exp((self.origin - x) / form[1])
        return [wave * envelope for wave in super().curves(x, form[0])]

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        return super().reach(x) | {"tau": lifetimes(x, self.origin)}

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        """A short ring-down stands out only if the noise after it is weighed down."""
        x, found = sample.x, []
        for tau in np.ptp(x) * np.array([1, 0.2, 0.04]):
            waves = super().candidates(sample, residuals * np.exp((x[0] - x) / tau))
            found.append(grid(waves.ravel(), tau))
        return np.vstack(found)

    def guess(self, clues: Clues) -> dict[str, Any]:
        if found := super().guess(clues):
            require_near_origin(found["tau"], clues.x, self.origin)
        return found


def _allowed(amplitude: float, phase: float, limits: Mapping[str, Array]) -> dict[str, Any]:
    """The same wave, with the sign and the turn that come nearest to lying within `limits`."""
    low, high = limits["phase"]
    middle = (low + high) / 2 if high - low < TURN else np.clip(0, low + np.pi, high - np.pi)
    amplitudes = amplitude * np.array([1, -1])
    phases = middle + (phase + np.array([np.pi, 0]) - middle) % TURN - np.pi
    misfit = np.abs(phases - phases.clip(low, high))
    misfit += np.pi * (amplitudes * amplitudes.clip(*limits["amplitude"]) <= 0)
    return {"amplitude": amplitudes[misfit.argmin()], "phase": phases[misfit.argmin()]}


def _cell(x: Array) -> float:
    """The step of the grid that x lie on, with or without gaps, or else a finer one."""
    gaps = np.diff(x)
    steps = gaps / least_gap(x)
    on_grid = np.abs(steps - steps.round()).max() < 0.02
    finest = np.ptp(x) / max(MOST_CELLS, len(x))
    return float(max(least_gap(x) if on_grid else np.median(gaps) / 4, finest))


def _lines(x: Array, values: Array) -> Array:
    """The frequencies of the highest peaks in a periodogram."""
    cell = _cell(x) / 2  # so that rounding x to it leaves the fastest wave its phase
    cells = np.bincount(np.round((x - x[0]) / cell).astype(int), values)
    size = 2 ** int(np.ceil(np.log2(PADDING * len(cells))))
    power = np.abs(np.fft.rfft(cells, size)[: size // 4 + 2])
    peaks = 1 + np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]))
    return peaks[np.argsort(power[peaks])[-LINES:]] / (size * cell)
