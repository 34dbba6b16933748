"""Problems whose model can be stated in plain NumPy, or hidden in a black box."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import ppe_framework as ppe


class Box:
    """A `function` that takes only plain numbers, as a simulator does. It logs its `calls`."""

    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.function, self.calls = function, []

    def __call__(self, x, *values):
        if not all(isinstance(value, float) for value in values):
            raise TypeError("the simulator takes real numbers")
        self.calls.append(values)
        return self.function(np.asarray(x), *values)


@dataclass
class Case:
    function: Any
    x: Any
    truth: dict
    sigma: float
    keywords: dict = field(default_factory=dict)
    seed: int = 1

    def problem(self, model=None):
        rng = np.random.default_rng(self.seed)
        y = self.function(self.x, *self.truth.values()) + rng.normal(0, self.sigma, len(self.x))
        start = {name: v * (1.15, 0.9)[i % 2] for i, (name, v) in enumerate(self.truth.items())}
        return ppe.Problem(model or self.function, self.x, y, **{"start": start} | self.keywords)


def disagreement(result, reference):
    """The largest gap between the ends of their 95% intervals, as a share of what is allowed.

    That is 0.2 standard uncertainties, or 3.5 Monte Carlo errors if they are more.
    """
    draws, sizes = reference.samples, [result.checks["ess"], reference.checks["ess_tail"]]
    ends, inner, outer = np.quantile(draws, [[0.025, 0.975], [0.035, 0.965], [0.015, 0.985]], 0)
    errors = np.abs(outer - inner) / 0.02 * np.sqrt(0.025 * 0.975 * sum(1 / s.value for s in sizes))
    gaps = np.abs(np.array([*result.interval().values()]).T - ends)
    return (gaps / np.maximum(0.2 * draws.std(axis=0), 3.5 * errors)).max()


def decay(x, a, k):
    return a * np.exp(-k * x)


def saturation(x, v, k):
    return v * x / (k + x)


def logistic(x, top, rate, middle):
    return top / (1 + np.exp(-rate * (x - middle)))


def hill(x, low, high, half, slope):
    return low + (high - low) / (1 + (half / x) ** slope)


def damped(x, a, tau, omega, phase):
    return a * np.exp(-x / tau) * np.cos(omega * x + phase)


def two_decays(x, a, fast, b, slow):
    return a * np.exp(-fast * x) + b * np.exp(-slow * x)


def peak(x, height, centre, width, level, slope):
    return height / (1 + ((x - centre) / width) ** 2) + level + slope * x


def two_peaks(x, a, left, first, b, right, second):
    return a * np.exp(-0.5 * ((x - left) / first) ** 2) + b * np.exp(
        -0.5 * ((x - right) / second) ** 2
    )


def peaks_on_decay(x, a, left, first, b, right, second, c, k):
    return two_peaks(x, a, left, first, b, right, second) + decay(x, c, k)


def ringing(x, a, tau, omega, phase, b, k, level):
    return damped(x, a, tau, omega, phase) + decay(x, b, k) + level


def two_roots(x, a, b):
    """The data fix a^2 well and its sign poorly, so there are two modes of unequal mass."""
    return a**2 * x + 0.02 * a * np.sin(5 * x) + b


def two_places(x, height, place, level):
    """A pair of lines that are nearly alike, whichever side of 0 the `place` is."""
    return height * (np.exp(-((x - place) ** 2)) + 0.97 * np.exp(-((x + place) ** 2))) + level


def line(low, high, count):
    return np.linspace(low, high, count)


PEAKS = {"a": 3, "left": 4, "first": 0.7, "b": 2, "right": 6, "second": 0.9}
WAVE = {"a": 1, "tau": 4, "omega": 2, "phase": 0.5}
CASES = {
    "decay": Case(decay, line(0, 4, 30), {"a": 2, "k": 1}, 0.02),
    "noisy decay": Case(decay, line(0, 4, 12), {"a": 2, "k": 1}, 0.25),
    "saturation": Case(saturation, line(0.2, 4, 12), {"v": 2, "k": 3}, 0.16),
    "logistic": Case(logistic, line(0, 6, 20), {"top": 5, "rate": 1.2, "middle": 4.5}, 0.2),
    "hill": Case(
        hill, np.geomspace(0.05, 30, 16), {"low": 0.2, "high": 2, "half": 2, "slope": 1.3}, 0.1
    ),
    "damped cosine": Case(damped, line(0, 10, 25), WAVE, 0.1),
    "noisy damped cosine": Case(damped, line(0, 10, 25), WAVE, 0.3),
    "noisier damped cosine": Case(damped, line(0, 10, 25), WAVE, 0.35, seed=2),
    "two decays": Case(two_decays, line(0, 8, 40), {"a": 2, "fast": 2, "b": 1, "slow": 0.4}, 0.12),
    "peak": Case(
        peak,
        line(0, 10, 40),
        {"height": 2, "centre": 5, "width": 1, "level": 1, "slope": 0.1},
        0.25,
    ),
    "two peaks": Case(two_peaks, line(0, 10, 60), PEAKS, 0.15),
    "ringing": Case(ringing, line(0, 10, 80), WAVE | {"b": 2, "k": 0.5, "level": 1}, 0.15),
    "peaks on a decay": Case(peaks_on_decay, line(0, 10, 80), PEAKS | {"c": 3, "k": 0.3}, 0.15),
    "two roots": Case(
        two_roots, line(0, 2, 20), {"a": 1, "b": 0.5}, 0.15, {"bounds": {"a": (-3, 3)}}, 3
    ),
    "two places": Case(
        two_places,
        line(-5, 5, 30),
        {"height": 2, "place": 2, "level": 0.3},
        0.1,
        {"bounds": {"place": (-4, 4)}},
    ),
}
