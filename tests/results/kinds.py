"""One small problem of every kind, with the models that a loaded result needs again."""

import math
from collections import namedtuple
from functools import cache

import numpy as np
import pandas as pd
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.noise import BlockGaussian, CorrelatedGaussian, Gaussian, Independent, Poisson
from tests import cases
from tests.cases import X, line

WOBBLE = np.array([0.3, -0.5, 0.1, 0.6, -0.2, -0.7, 0.4, 0.2, -0.4, 0.3])
Y, Z = 1 + 2 * X + WOBBLE, np.cos(X)
COVARIANCE = 0.25 * 0.6 ** np.abs(X[:, None] - X)
KNOWN = Gaussian(0.5)
Pair = namedtuple("Pair", "t z")


def unbatched_line(x, a, b):
    return math.fsum([a]) + b * x


def masked():
    x, y = np.append(X, np.nan), np.ma.masked_invalid(np.append(Y, np.nan))
    return ppe.Problem(line, x, y, noise=KNOWN)


def ragged():
    model = ppe.pointwise(lambda x, a, b: a + b * np.arange(x))
    y = [Y[:2], Y[:3], Y[:4]]
    noise = BlockGaussian([COVARIANCE[:n, :n] for n in (2, 3, 4)])
    return ppe.Problem(model, [2, 3, 4], y, noise=noise)


def joint():
    first = ppe.Problem(lambda x, a, b: a + b * x, X[:5], Y[:5], noise=Gaussian(0.1))
    second = ppe.Problem(lambda x, c, b: c + b * x, X[:3], Y[:3] + 4, noise=Gaussian(0.2))
    return ppe.Problem.joint([first, second])


def frame():
    x = pd.DataFrame({"t": X, "kind": list("ababababab")}, index=list("qrstuvwxyz"))
    return ppe.Problem(lambda x, a, b: a * (x.kind == "a") + b * x.t, x, Y, noise=KNOWN)


def wave(x, a, b):
    return (a + 1j * b) * np.exp(1j * x)


def plane(x, a, b):
    return a * x[1] + b * x[0]


KINDS = {
    "formula": lambda: ppe.Problem(ppe.formula("v = a + b*t"), {"t": X}, Y),
    "vector": lambda: ppe.Problem(
        lambda x, c, beta: c + x @ beta,
        np.column_stack([X, Z]),
        Y,
        start={"beta": [1, 1]},
        fixed={"c": 1},
        prior={"beta": st.norm(0, 100), "noise.sigma": st.uniform(0, 50)},
    ),
    "partly fixed": lambda: ppe.Problem(
        lambda x, p: p[0] + p[1] * x, X, Y, start=[1, 2], fixed={"p[0]": 1}, noise=KNOWN
    ),
    "masked": masked,
    "column": lambda: ppe.Problem(line, X[:, None], Y[:, None], noise=KNOWN),
    "complex": lambda: ppe.Problem(wave, X, wave(X, 1, 2) + 0.1 * WOBBLE, noise=Gaussian(0.1)),
    "multivariate": lambda: cases.julia(4),
    "ragged": ragged,
    "tuple": lambda: ppe.Problem(plane, Pair(X, Z), Y, noise=KNOWN),
    "stacked": lambda: ppe.Problem(plane, np.array([X, Z]), Y, noise=KNOWN),
    "dict": lambda: ppe.Problem(
        lambda x, a, b: a + b * x["t"] * x["gain"], {"t": X, "gain": 2}, Y, noise=KNOWN
    ),
    "frame": frame,
    "groups": lambda: ppe.Problem(line, X, Y, noise=Gaussian(groups=list("ababababab"))),
    "weights": lambda: ppe.Problem(line, X, Y, noise=Gaussian(1 + X / 9, rescale=True, mean=0.3)),
    "correlated": lambda: ppe.Problem(line, X, Y, noise=CorrelatedGaussian(COVARIANCE)),
    "counts": lambda: ppe.Problem(line, X, np.round(20 * Y), noise=Poisson(), start=[20, 40]),
    "student": lambda: ppe.Problem(line, X, Y, noise=Independent(st.t(5, scale=0.4))),
    "errors in x": lambda: ppe.Problem(line, X, Y, noise=KNOWN, x_noise=Gaussian(0.1)),
    "joint": joint,
}


def fit(problem, method="auto", seed=1, draws=4000, **options):
    """Without the warning for a failed check, so that a test can forbid all warnings."""
    return estimate_quietly(problem, method, draws=draws, seed=seed, **options)


@cache
def fitted(kind, method):
    return fit(KINDS[kind](), method, draws=1000)


def models_of(result):
    return [dataset.model for dataset in result.problem.datasets]


def four(prediction):
    return np.array([prediction.mean, prediction.std, prediction.low, prediction.high])
