"""`ml` against iminuit's Migrad and Hesse, and how correlated noise scales with the data.

Both start a tenth off, and iminuit is given the likelihood in plain NumPy.
"""

import tracemalloc
from functools import partial

import numpy as np
from iminuit import Minuit
from scipy.special import gammaln, log_ndtr, xlogy

import ppe_framework as ppe
from ppe_framework.noise import (
    AR1,
    Censored,
    Gaussian,
    NegativeBinomial,
    Proportional,
    StudentT,
    Systematic,
)
from tests.benchmarks.fits import decay, seconds

TRUTH = {"amplitude": 50, "rate": 0.5, "offset": 10}
LIMIT = 10.5


def proportional(y, mu, fraction):
    width = fraction * mu
    return (0.5 * ((y - mu) / width) ** 2 + np.log(width)).sum()


def student(y, mu, sigma):
    return (2.5 * np.log1p(((y - mu) / sigma) ** 2 / 4)).sum() + len(y) * np.log(sigma)


def autoregressive(y, mu, phi, sigma):
    errors = (y - mu) / sigma
    squares = errors[0] ** 2 + ((errors[1:] - phi * errors[:-1]) ** 2).sum() / (1 - phi**2)
    return squares / 2 + len(y) * np.log(sigma) + (len(y) - 1) / 2 * np.log(1 - phi**2)


def censored(y, mu, sigma):
    z = (y - mu) / sigma
    return np.where(y <= LIMIT, -log_ndtr(z), z**2 / 2 + np.log(sigma)).sum()


def negative_binomial(y, mu, theta):
    share = mu / (mu + theta)
    return -(gammaln(y + theta) - gammaln(theta) + xlogy(y, share) + theta * np.log1p(-share)).sum()


FAMILIES = {  # the noise that draws, the one that is fitted to y, its parameters, and the peer's
    "Proportional": (Proportional(0.05), lambda y: Proportional(), [0.05], proportional),
    "StudentT": (StudentT(1), lambda y: StudentT(), [1], student),
    "AR1": (AR1(1, 0.6), lambda y: AR1(), [0.6, 1], autoregressive),
    "Censored": (Gaussian(1), lambda y: Censored(Gaussian(), y <= LIMIT), [1], censored),
    "NegativeBinomial": (
        NegativeBinomial(20),
        lambda y: NegativeBinomial(),
        [20],
        negative_binomial,
    ),
}


def simulated(own, size):
    x = np.linspace(0, 10, size)
    template = ppe.Problem(decay, x, np.ones(size), noise=own, start=TRUTH)
    return x, template.simulate(TRUTH, np.random.default_rng(1)).datasets[0].observations.values


def ours(x, y, own, **options):
    start = {name: 1.1 * value for name, value in TRUTH.items()}
    return ppe.estimate(ppe.Problem(decay, x, y, noise=own, start=start), "ml", seed=1, **options)


def by_iminuit(x, y, cost, own):
    minuit = Minuit(
        lambda p: cost(y, decay(x, *p[:3]), *p[3:]), 1.1 * np.array([*TRUTH.values(), *own])
    )
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.limits[3:] = [(-1, 1), (0, None)][-len(own) :]
    return minuit.migrad().hesse()


def against_iminuit():
    for size in (50, 1000, 30_000):
        for name, (drawing, fitted, own, cost) in FAMILIES.items():
            x, y = simulated(drawing, size)
            y = np.maximum(y, LIMIT) if name == "Censored" else y
            run, peer = partial(ours, x, y, fitted(y)), partial(by_iminuit, x, y, cost, own)
            result, minuit = run(), peer()
            shifts = np.subtract([*result.best.values()], minuit.values) / [*result.std.values()]
            assert (np.abs(shifts) < 0.05).all(), name
            whole, local, theirs = seconds(
                run, partial(run, starts=1), peer, turns=5 if size < 2000 else 1
            )
            yield f"ml, {name}, {size:,} points, over iminuit", whole / theirs
            yield f"ml with starts=1, {name}, {size:,} points, over iminuit", local / theirs


def scaling():
    for name, drawing, fitted in (
        ("AR1", AR1(1, 0.6), AR1()),
        ("Systematic", Gaussian(1), Systematic(Gaussian(), 0.1, 0.01)),
    ):
        times, peaks = [], []
        for size in (100_000, 1_000_000):
            run = partial(ours, *simulated(drawing, size), fitted)
            tracemalloc.start()
            times.append(seconds(run, turns=1)[0] / size)
            peaks.append(tracemalloc.get_traced_memory()[1] / size)
            tracemalloc.stop()
        yield (
            f"{name}: time for each of a million points, over that at 100,000",
            times[1] / times[0],
        )
        yield f"{name}: memory for each, likewise", peaks[1] / peaks[0]


def ratios():
    yield from against_iminuit()
    yield from scaling()
