"""Every family of noise, and one as an outsider would write it, with data that each takes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework import noise

X = np.linspace(1, 4, 30)
Y = np.round(6 * X)
LIMITED = np.maximum(Y, 8)


class BoundWideningSecant(noise.Noise):
    """It gives no variance and no cdf, and depends on x."""

    additive = False

    def __init__(self, x, parameters=()):
        self.x, self.parameters = x, parameters

    def log_terms(self, predicted, y):
        width = self.current["width"] * np.sqrt(self.x)
        return -np.logaddexp((y - predicted) / width, (predicted - y) / width) - np.log(
            np.pi * width / 2
        )

    def sample(self, predicted, scale, rng):
        errors = np.log(np.tan(np.pi / 2 * rng.random(predicted.shape)))
        return predicted + self.current["width"] * np.sqrt(self.x) * errors

    def for_new(self, readings, rows):
        return BoundWideningSecant(readings.x)


@dataclass(frozen=True)
class WideningSecant:
    """A hyperbolic secant, whose width grows as the root of x."""

    def bind(self, observations):
        return BoundWideningSecant(observations.x, (noise.Parameter("width", 0.3, low=0),))


def logistic(mu, b):
    return st.logistic(mu, b * mu)


class Family(NamedTuple):
    """`about(mu, x, *values)` is SciPy's distribution of one reading, at the noise's `truth`."""

    model: Any
    text: str
    truth: dict[str, float]
    about: Any
    y: Any = Y


FAMILIES = {
    "gaussian": Family(
        noise.Gaussian(), "gaussian", {"sigma": 0.5}, lambda mu, x, s: st.norm(mu, s)
    ),
    "poisson": Family(noise.Poisson(), "poisson", {}, lambda mu, x: st.poisson(mu)),
    "proportional": Family(
        noise.Proportional(),
        "proportional",
        {"fraction": 0.1},
        lambda mu, x, f: st.norm(mu, f * mu),
    ),
    "power_law": Family(
        noise.PowerLaw(),
        "power_law",
        {"power": 0.7, "sigma": 0.2},
        lambda mu, x, p, s: st.norm(mu, s * mu**p),
    ),
    "log_normal": Family(
        noise.LogNormal(), "log_normal", {"sigma": 0.3}, lambda mu, x, s: st.lognorm(s, 0, mu)
    ),
    "gamma": Family(noise.Gamma(), "gamma", {"shape": 9}, lambda mu, x, k: st.gamma(k, 0, mu / k)),
    "student_t": Family(
        noise.StudentT(), "student_t(df=4)", {"sigma": 0.5}, lambda mu, x, s: st.t(4, mu, s)
    ),
    "binomial": Family(noise.Binomial(40), "binomial(n)", {}, lambda mu, x: st.binom(40, mu)),
    "negative_binomial": Family(
        noise.NegativeBinomial(),
        "negative_binomial",
        {"theta": 5},
        lambda mu, x, t: st.nbinom(t, t / (t + mu)),
    ),
    "ar1": Family(
        noise.AR1(times=np.arange(30)),
        "ar1(times=row)",
        {"phi": -0.5, "sigma": 0.5},
        lambda mu, x, phi, s: st.norm(mu, s),
    ),
    "censored": Family(
        noise.Censored(noise.Gaussian(), below=LIMITED == 8),
        "censored(gaussian, below=low)",
        {"sigma": 1.5},
        lambda mu, x, s: st.norm(mu, s),
        LIMITED,
    ),
    "systematic": Family(
        noise.Systematic(noise.Gaussian(), gain=0.02),
        "systematic(gaussian(), gain=0.02)",
        {"sigma": 0.5},
        lambda mu, x, s: st.norm(mu, np.hypot(s, 0.02 * mu)),
    ),
    "custom": Family(
        noise.Custom(logistic, {"b": 0.05}),
        "custom(logistic(mu, b*mu), start={'b': 0.05})",
        {"b": 0.05},
        lambda mu, x, b: logistic(mu, b),
    ),
    "outsider": Family(
        WideningSecant(),
        "widening_secant",
        {"width": 0.3},
        lambda mu, x, w: st.hypsecant(mu, w * np.sqrt(x)),
    ),
}


def problem_for(name):
    """A power law, with data drawn from the family."""
    family, a = FAMILIES[name], 0.15 if name == "binomial" else 6
    stated = ppe.Problem(ppe.formula("a*x^p"), X, family.y, noise=family.model, start=[a, 1])
    truth = {"a": a, "p": 1} | {f"noise.{key}": value for key, value in family.truth.items()}
    return stated.simulate(truth, np.random.default_rng(2))
