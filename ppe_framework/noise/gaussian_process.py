"""Stationary Gaussian noise with a kernel that a Markov process of one or two states has."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.data.rows import columns_of
from ppe_framework.noise.base import Addable, Noise, NormalNoise
from ppe_framework.noise.parameter import Parameter, distribution, scale_parameter
from ppe_framework.noise.series import Series
from ppe_framework.noise.sums import added
from ppe_framework.noise.support import in_words

BEYOND = 1e3  # the spacing and the span, where `ml` stops: no data tell such lengths apart
PEAKS = 12  # of a periodogram, that are tried as the period


def _exponential(lags: Array, values: Mapping[str, Any]) -> Array:
    return np.exp(lags * (-1 / values["length"]))[None, None]


def _matern32(lags: Array, values: Mapping[str, Any]) -> Array:
    """The states are the noise and its slope."""
    steps = lags * (np.sqrt(3) / values["length"])
    kept = np.exp(-steps)
    turned = steps * kept
    return np.array([[kept + turned, turned], [-turned, kept - turned]])


def _oscillator(lags: Array, values: Mapping[str, Any]) -> Array:
    kept, angles = np.exp(lags * (-1 / values["length"])), lags * (2 * np.pi / values["period"])
    along, across = kept * np.cos(angles), kept * np.sin(angles)
    return np.array([[along, across], [-across, along]])


KERNELS = {"exponential": _exponential, "matern32": _matern32, "oscillator": _oscillator}


class ProcessTerm(NormalNoise):
    """What a sum, even of this term alone, needs to know of it."""

    additive = True
    correlated = True

    def __init__(self, model: "GaussianProcess", observations: Observations) -> None:
        times = _only_predictor(observations) if model.times is None else model.times
        self.kernel, self.series = model.kernel, Series.of(times, observations)
        lags, y = self.series.lags, observations.values
        if not lags.any():
            raise InputError("A Gaussian process needs values at two or more different times.")
        gap, span = np.median(lags[lags > 0]), lags.sum() / (~self.series.follows).sum()
        width = np.log(span / gap)
        self.declare(scale_parameter("amplitude", y), model.amplitude, observations)
        if self.kernel == "oscillator":
            # Evenly spaced times can't tell a period below two steps from its alias.
            bounds = 2 * lags[lags > 0].min(), BEYOND * span
            prior = distribution("lognorm", max(width / 3, 1), 0, np.sqrt(gap * span))
            guesses = partial(_periods, self.series)
            start = guesses(y)[0] if model.period is None else span
            period = Parameter("period", start, low=0, prior=prior, bounds=bounds, guesses=guesses)
            self.declare(period, model.period, observations)
        # Data can hardly rule out a length near their span, so a prior that favoured those would
        # widen the model's intervals for nothing.
        start, bounds = float(gap**0.6 * span**0.4), (gap / BEYOND, BEYOND * span)
        prior = distribution("lognorm", max(width / 4, 1), 0, start)
        length = Parameter("length", start, low=0, prior=prior, bounds=bounds)
        self.declare(length, model.length, observations)
        if np.ndim(self.current["length"]) or np.ndim(self.current.get("period", 0)):
            raise InputError("length and period must be one number each, or None to be estimated.")
        self.sigma = self.current["amplitude"]

    def transitions(self) -> Array:
        """`(s, s, ..., m)`, from each state to the next in the order of the `series`."""
        return KERNELS[self.kernel](self.series.lags, self.current) * self.series.follows

    def variance(self, predicted: Array) -> Any:
        return self.current["amplitude"] ** 2

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        """Readings that are too far from the data, and from each other, to be correlated."""
        if rows is None:
            return None
        new = self._taken(rows)
        new.correlated = False
        return new

    def describe(self) -> str:
        return in_words(self, f"a Gaussian process with the {self.kernel} kernel")


def _only_predictor(observations: Observations) -> Array:
    columns = columns_of(observations.x, len(observations.sizes))
    names = [name for name, one in columns.items() if one.ndim == 1 and one.dtype.kind in "fiu"]
    if len(names) != 1:
        has = f"the columns {listed(names)}" if names else "no column of numbers"
        raise InputError(f"GaussianProcess runs along x, but x has {has}. Give it times=.")
    times, shape = columns[names[0]], observations.shape
    return times.reshape(-1, *[1] * (len(shape) - 1))


def _periods(series: Series, residuals: Array) -> Array:
    """The highest peaks in the periodogram, with the series end to end on a grid."""
    times, values = np.cumsum(series.lags), residuals[series.order]
    step = max(np.median(series.lags[series.lags > 0]) / 2, times[-1] / (8 * len(times)))
    values = values - np.polyval(np.polyfit(times / times[-1], values, 1), times / times[-1])
    grid = np.bincount((times / step).round().astype(int), values)
    size = 2 ** int(np.log2(8 * len(grid)))
    periods = size * step / np.arange(1, size // 4 + 2)
    # Red noise would put all the peaks at long periods, and a weight of 1/period all at short ones.
    power = np.abs(np.fft.rfft(grid, size)[1 : len(periods) + 1]) ** 2 / np.sqrt(periods)
    is_peak = np.r_[False, (power[1:-1] >= power[2:]) & (power[1:-1] >= power[:-2]), False]
    return periods[np.argsort(-power * is_peak)[:PEAKS]]


@dataclass(frozen=True, eq=False)
class GaussianProcess(Addable):
    """Correlated noise along x or `times`. With d = abs(lag)/length, the covariance is amplitude^2
    times the `kernel`:

    - "exponential": exp(-d)
    - "matern32": (1 + sqrt(3) d) exp(-sqrt(3) d)
    - "oscillator": exp(-d) cos(2 pi lag/period)
    """

    kernel: str = "exponential"
    amplitude: Any = None
    length: Any = None
    times: Any = None
    period: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, str) or self.kernel not in KERNELS:
            raise InputError(
                f"There is no kernel {self.kernel!r}. {suggestion(self.kernel, KERNELS)}"
            )
        if self.period is not None and self.kernel != "oscillator":
            raise InputError(f'The kernel "{self.kernel}" has no period. Use "oscillator".')

    def as_term(self, observations: Observations) -> ProcessTerm:
        return ProcessTerm(self, observations)

    def bind(self, observations: Observations) -> Noise:
        return added([self], observations)
