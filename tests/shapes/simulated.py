"""Random data sets for the ready-made models, from formulas that share no code with them.

Each is drawn and solved from its truth in plain units, and then put in others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import erf, ndtr, voigt_profile

import ppe_framework as ppe
from ppe_framework.models.model_text import read_model


class Curve(NamedTuple):
    """`shifts` says that x may have any offset."""

    text: str
    x: np.ndarray
    function: Callable
    truth: list
    shifts: bool = False
    response: np.ndarray | None = None
    noise: tuple[float, float] = (0.003, 0.05)  # its range, as a share of the curve's


@dataclass
class Case:
    text: str
    x: np.ndarray
    y: np.ndarray
    least: float  # the sum of squares at the optimum
    options: dict = field(default_factory=dict)

    def problem(self, **keywords):
        model = read_model(self.text)
        if self.options:
            model = ppe.model("exponential", **model.options, **self.options)
            model += ppe.model("polynomial", degree=0)
        return ppe.Problem(model, self.x, self.y, **keywords)

    def is_optimum(self, residuals):
        """Within 0.1 in chi-squared, or better."""
        return bool(np.sum(np.square(residuals)) < self.least * (1 + 0.1 / len(self.y)))


def simulate(kind, seed, **options):
    rng = np.random.default_rng([seed, *kind.encode()])
    curve = KINDS[kind](rng, **options)
    clean = curve.function(curve.x, *curve.truth)
    y = clean + np.ptp(clean) * _between(rng, *curve.noise) * rng.standard_normal(len(clean))
    with np.errstate(all="ignore"):
        fit = least_squares(lambda p: curve.function(curve.x, *p) - y, curve.truth, x_scale="jac")
    x_unit, y_unit = rng.choice([1, 1e-9, 1e-3, 1e4, 1e9], 2)
    offset = rng.choice([0, -3, 100, 1e5]) if curve.shifts else 0
    rows = [np.arange(len(y)), np.arange(len(y))[::-1], rng.permutation(len(y))][seed % 3]
    response = {} if curve.response is None else {"response": curve.response[rows]}
    x = (curve.x[rows] + offset) * x_unit
    return Case(curve.text, x, y[rows] * y_unit, 2 * fit.cost * y_unit**2, response)


def _between(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _grid(rng, fewest, most):
    """From 0 to 1, and uneven one time in four."""
    size = rng.integers(fewest, most)
    return np.sort(rng.random(size)) if rng.random() < 0.25 else np.linspace(0, 1, size)


def peaks(name, count, rng, signs=None, apart=(0.8, 2), noise=(0.002, 0.015)):
    """Neighbours are `apart` by so many mean widths, and differ in height by up to 4 times."""
    fwhm = _between(rng, 0.6, 1.6, count) * _between(rng, 0.15, 0.4) / (count + 1)
    gaps = (fwhm[1:] + fwhm[:-1]) / 2 * rng.uniform(*apart, count - 1)
    centers = np.append(0, np.cumsum(gaps))
    centers += (1 - centers[-1]) * rng.uniform(0.3, 0.7)
    share = {"gaussian": 0, "lorentzian": 1, "voigt": rng.uniform(0.25, 0.7, count)}[name]
    widths = {"sigma": fwhm * np.sqrt(1 - share) / 2.355, "gamma": fwhm * share / 2}
    used = [key for key, width in widths.items() if width.any()]
    areas = fwhm * _between(rng, 0.25, 1, count) * (signs or rng.choice([1, -1], count))

    def function(x, c0, c1, *rest):
        area, center, *own = np.reshape(rest, (-1, count, 1))
        given = {"sigma": 0, "gamma": 0} | dict(zip(used, np.abs(own), strict=True))
        return c0 + c1 * x + (area * voigt_profile(x - center, *given.values())).sum(axis=0)

    truth = [*rng.normal(0, [3, 0.7]), *areas, *centers, *np.ravel([widths[key] for key in used])]
    text = f"{name}(count={count}) + polynomial(degree=1)"
    return Curve(text, _grid(rng, 150, 500), function, truth, True, noise=noise)


def decays(count, rng, blurred=False):
    x = np.linspace(0, 1, rng.integers(200, 500))
    taus = _between(rng, 0.15, 0.4) / np.cumprod([1, *rng.uniform(3, 5, count - 1)])
    # The closed form below is the optimum only of a response that the channels resolve.
    width = _between(rng, 3, 6) / len(x) if blurred else None
    response = np.exp(-0.5 * ((x - 0.1) / width) ** 2) if blurred else None

    def decay(x, tau):
        if not blurred:
            return np.exp(-x / tau)
        rise = ndtr((x - 0.1) / width - width / tau)
        return rise * np.exp((0.1 - x) / tau + (width / tau) ** 2 / 2)

    def function(x, c0, *rest):
        return c0 + sum(a * decay(x, tau) for a, tau in np.reshape(rest, (2, -1)).T)

    text = f"exponential(count={count})" + " + polynomial(degree=0)" * (not blurred)
    truth = [rng.normal(), *_between(rng, 0.3, 1, count), *taus]
    return Curve(text, x, function, truth, response=response, noise=(0.0005, 0.02 / count**2))


def sine(rng):
    def function(x, c0, a, f, phase):
        return c0 + a * np.sin(2 * np.pi * f * x + phase)

    x = _grid(rng, 40, 300)
    truth = [rng.normal(0, 3), 1, _between(rng, 0.8, 0.4 * len(x)), rng.uniform(-3, 3)]
    return Curve("sine + polynomial(degree=0)", x, function, truth, True, noise=(0.005, 0.2))


def damped_sine(rng):
    def function(x, a, f, phase, tau):
        return a * np.exp(-x / tau) * np.sin(2 * np.pi * f * x + phase)

    x = _grid(rng, 100, 400)
    truth = [1, _between(rng, 3, 0.3 * len(x)), rng.uniform(-3, 3), _between(rng, 0.1, 1)]
    return Curve("damped_sine", x, function, truth)


def dose_response(rng):
    def function(x, first, last, log_ec50, hill):
        return first + (last - first) * x**hill / (np.exp(log_ec50 * hill) + x**hill)

    x = np.repeat([0, *np.geomspace(1e-4, 1, rng.integers(8, 13))], rng.integers(1, 4))
    levels = rng.permutation([rng.normal(0, 0.3), 1.5])
    truth = [*levels, np.log(_between(rng, 1e-3, 0.1)), _between(rng, 0.6, 2.5)]
    return Curve("dose_response", x, function, truth)


def step(rng):
    def function(x, c0, a, center, sigma):
        return c0 + a * (1 + erf((x - center) / sigma / np.sqrt(2))) / 2

    truth = [
        rng.normal(0, 3),
        rng.choice([1, -1]),
        rng.uniform(0.2, 0.8),
        _between(rng, 0.02, 0.15),
    ]
    return Curve("step + polynomial(degree=0)", _grid(rng, 60, 300), function, truth, True)


def logistic(rng):
    truth = [1, rng.uniform(0.25, 0.75), rng.choice([1, -1]) * _between(rng, 6, 30)]
    x = _grid(rng, 25, 100)
    return Curve("logistic", x, lambda x, a, c, k: a / (1 + np.exp(k * (c - x))), truth, True)


def power_law(rng):
    x, truth = (
        np.geomspace(1, _between(rng, 5, 100), 30),
        [1, rng.choice([1, -1]) * rng.uniform(0.3, 3)],
    )
    return Curve("power_law", x, lambda x, a, b: a * x**b, truth)


def michaelis_menten(rng):
    x, truth = np.linspace(0, 1, rng.integers(8, 30)), [1, _between(rng, 0.05, 1)]
    return Curve("michaelis_menten", x, lambda x, v, k: v * x / (k + x), truth)


def arrhenius(rng):
    x, truth = np.linspace(300, rng.uniform(330, 400), 15), [1, rng.uniform(2e3, 1.2e4)]
    return Curve("arrhenius", x, lambda x, a, b: a * np.exp(b / 350 - b / x), truth)


def polynomial(rng):
    truth = list(rng.standard_normal(rng.integers(2, 6)))
    text = f"polynomial(degree={len(truth) - 1})"
    return Curve(text, _grid(rng, 20, 100), lambda x, *c: np.polyval(c, x), truth)


KINDS = {
    **{
        f"{name}-{count}": partial(peaks, name, count, signs=1)
        for name in ("gaussian", "lorentzian", "voigt")
        for count in (1, 3, 5)
    },
    "dips-3": partial(peaks, "lorentzian", 3, signs=-1),
    "peaks-and-dips-4": partial(peaks, "gaussian", 4),
    **{f"exponential-{count}": partial(decays, count) for count in (1, 2, 3)},
    "response-2": partial(decays, 2, blurred=True),
    **{f.__name__: f for f in (sine, damped_sine, dose_response, step, logistic, power_law)},
    **{f.__name__: f for f in (michaelis_menten, arrhenius, polynomial)},
}
