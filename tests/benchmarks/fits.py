"""One fit, the whole call, against lmfit and curve_fit: our CPU time over the peer's."""

import statistics
import time
import warnings
from functools import partial

import lmfit
import numpy as np
from scipy.optimize import curve_fit

import ppe_framework as ppe


def seconds(*runs, turns=3):
    """The least CPU time of each, from several turns side by side."""

    def once(run):
        began = time.process_time()
        run()
        return time.process_time() - began

    return np.min([[once(run) for run in runs] for _ in range(turns)], axis=0)


def ours(model, x, y, start, method="linear", **options):
    return ppe.estimate(ppe.Problem(model, x, y, start=start), method, seed=1, **options)


def decay(x, amplitude, rate, offset):
    return amplitude * np.exp(-rate * x) + offset


def peak(x, height, centre, width, offset):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + offset


def hill(x, top, half, slope):
    return top / (1 + (half / x) ** slope)


def ringing(x, amplitude, rate, frequency, phase):
    return amplitude * np.exp(-rate * x) * np.cos(frequency * x + phase)


def resonance(x, height, centre, width, slope, offset):
    return height / (1 + ((x - centre) / width) ** 2) + slope * x + offset


SMALL = [  # the model, x, the truth, and the noise
    (decay, np.linspace(0, 10, 40), [5, 0.5, 1], 0.02),
    (peak, np.linspace(-5, 5, 80), [3, 0.7, 1.1, 0.5], 0.03),
    (hill, np.geomspace(0.01, 100, 24), [90, 1.5, 1.2], 0.3),
    (ringing, np.linspace(0, 10, 120), [2, 0.3, 2.1, 0.4], 0.02),
    (resonance, np.linspace(0, 20, 100), [4, 9, 1.5, 0.1, 1], 0.03),
]


def simulated(model, x, truth, sigma):
    """The model, x, y, and a start that is a tenth off."""
    rng = np.random.default_rng(1)
    start = truth * (1 + 0.1 * rng.choice([-1, 1], len(truth)))
    return model, x, rng.normal(model(x, *truth), sigma), start


def by_lmfit(model, x, y, start):
    wrapped = lmfit.Model(model)
    wrapped.fit(y, x=x, **dict(zip(wrapped.param_names, start, strict=True)))


def small():
    fits = partial(ours, starts=1), ours, partial(ours, method="auto"), by_lmfit
    times = np.array(
        [seconds(*(partial(f, *simulated(*case)) for f in fits), turns=7) for case in SMALL]
    )
    for label, column in zip(("linear, starts=1", "linear", "auto"), times.T, strict=False):
        yield (
            f"Small fit, {label}, time over lmfit's",
            statistics.geometric_mean(column / times[:, -1]),
        )


def large():
    for size in (10_000, 1_000_000):
        case = simulated(decay, np.linspace(0, 10, size), [5, 0.3, 1], 0.1)
        mine, peer = seconds(partial(ours, *case), partial(curve_fit, *case))
        yield f"{size:,} points, linear, time over curve_fit's", mine / peer


def peaks(x, *p):
    total = p[-1]
    for height, centre, width in zip(p[0:-1:3], p[1::3], p[2::3], strict=True):
        total = total + height * np.exp(-0.5 * ((x - centre) / width) ** 2)
    return total


def many_peaks():
    rng, x = np.random.default_rng(1), np.linspace(0, 340, 2000)
    truth = np.array([rng.uniform(2, 9, 33), 10.0 * np.arange(1, 34), rng.uniform(1, 1.6, 33)]).T
    start = np.append(truth + 0.2 * rng.uniform(-1, 1, truth.shape), 0.4)
    case = peaks, x, rng.normal(peaks(x, *truth.ravel(), 0.5), 0.1), start
    runs = partial(ours, *case), partial(ours, *case, "auto"), partial(curve_fit, *case)
    linear, auto, peer = seconds(*runs, turns=1)
    yield "33 peaks, linear, time over curve_fit's", linear / peer
    yield "33 peaks, auto, time over curve_fit's", auto / peer


class Renamed:
    """`decay`, with an amplitude and an offset of its own."""

    def __init__(self, i):
        self.parameters = {f"amplitude{i}": 4, "rate": 0.4, f"offset{i}": 0.5}

    def predict(self, x, values):
        return decay(x, *(values[name] for name in self.parameters))


def joint(count=100):
    rng, t = np.random.default_rng(1), np.linspace(0, 10, 30)
    y, noise = (
        rng.normal(decay(t, rng.uniform(2, 8, (count, 1)), 0.5, 1), 0.1),
        ppe.noise.Gaussian(0.1),
    )
    sets = np.repeat(np.arange(count), len(t))

    def in_parts():
        parts = [ppe.Problem(Renamed(i), t, y[i], noise=noise) for i in range(count)]
        ppe.estimate(ppe.Problem.joint(parts), "linear")

    def as_one():
        def model(x, amplitude, rate, offset):
            return decay(x, amplitude[sets], rate, offset[sets])

        start = {"amplitude": np.full(count, 4), "rate": 0.4, "offset": np.full(count, 0.5)}
        problem = ppe.Problem(model, np.tile(t, count), y.ravel(), noise=noise, start=start)
        ppe.estimate(problem, "linear")

    parts, one = seconds(in_parts, as_one, turns=1)
    yield "A joint fit of 100 data sets, time over the same as one model", parts / one


def errors_in_x():
    model, x, y, start = simulated(decay, np.linspace(0, 10, 100), [5, 0.5, 1], 0.05)
    x = np.random.default_rng(2).normal(x, 0.05)
    noise = ppe.noise.Gaussian(0.05)
    problem = ppe.Problem(model, x, y, start=start, noise=noise, x_noise=noise)
    default, single = (ppe.estimate(problem, "linear", starts=n).evaluations for n in (None, 1))
    yield "x_noise, evaluations at the defaults over those of starts=1", default / single


def ratios():
    warnings.simplefilter("ignore")
    for job in (small, large, many_peaks, joint, errors_in_x):
        yield from job()
