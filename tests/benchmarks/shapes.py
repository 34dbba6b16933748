"""Ready-made models against lmfit: the time of a fit, and how often a guess finds the optimum.

For the second, run: python -m tests.benchmarks.shapes [SETS [NAME ...]]
"""

import operator
import sys
import warnings
from contextlib import suppress
from functools import partial, reduce

import numpy as np
from lmfit import models

import ppe_framework as ppe
from ppe_framework.models.model_text import read_model
from tests.benchmarks.fits import seconds
from tests.shapes.simulated import KINDS, simulate

PEERS = {  # lmfit has no guess for the others
    "gaussian": models.GaussianModel,
    "lorentzian": models.LorentzianModel,
    "voigt": models.VoigtModel,
    "exponential": models.ExponentialModel,
    "sine": models.SineModel,
    "power_law": models.PowerLawModel,
    "step": partial(models.StepModel, form="erf"),
    "logistic": partial(models.StepModel, form="logistic"),
    "polynomial": models.PolynomialModel,
}


def by_lmfit(text, x, y, starts=None):
    """Each component from its own `guess`, which sees what the earlier ones' guesses leave."""
    whole, parts, left = read_model(text), [], y
    for one in reversed(getattr(whole, "models", [whole])):
        options = {"degree": one.degree} if one.name == "polynomial" else {}
        for _ in range(getattr(one, "count", 1)):
            part = PEERS[one.name](prefix=f"p{len(parts)}_", **options)
            guessed = part.guess(left, x=x)
            if one.name == "voigt":
                guessed[f"{part.prefix}gamma"].set(expr="", vary=True, min=0)
            parts.append((part, guessed))
            left = left - part.eval(guessed, x=x)
    model, params = (reduce(operator.add, some) for some in zip(*parts, strict=True))
    for name, value in (starts or {}).items():
        params[name].set(value)
    return partial(model.fit, y, params, x=x, max_nfev=1500)


def success(kind, sets):
    """The shares of data sets on which we and lmfit reach the optimum that the truth leads to."""
    ours = theirs = 0
    for seed in range(sets):
        case = simulate(kind, seed)
        with suppress(ppe.Error):
            ours += case.is_optimum(ppe.estimate(case.problem(), "linear", seed=1).residuals)
        with suppress(KeyError, ValueError):
            theirs += not case.options and case.is_optimum(
                by_lmfit(case.text, case.x, case.y)().residual
            )
    return ours / sets, theirs / sets


def ratios():
    text, x = "voigt(count=3) + polynomial(degree=1)", np.linspace(0, 10, 400)
    truth = {"area": [3, 2, 4], "center": [3, 4.2, 7], "sigma": [0.3, 0.25, 0.4]}
    truth |= {"gamma": [0.2, 0.15, 0.3], "c0": 1, "c1": 0.1}
    starts = {"p0_c0": 0.9, "p0_c1": 0.1}
    for i in range(3):
        starts |= {f"p{i + 1}_{n}": 1.1 * truth[n][i] for n in ("sigma", "gamma")}
        starts |= {f"p{i + 1}_amplitude": truth["area"][i] / 1.1}
        starts |= {f"p{i + 1}_center": truth["center"][i] + 0.05}
    model = read_model(text)
    for noise in (0.02, 0.1):
        y = model.predict(x, truth) + np.random.default_rng(0).normal(0, noise, len(x))
        ours, theirs = seconds(
            lambda y=y: ppe.estimate(ppe.Problem(model, x, y), seed=1), by_lmfit(text, x, y, starts)
        )
        yield f"3 Voigt peaks, noise {noise}: auto, no start, over lmfit's good ones", ours / theirs


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count, *kinds = sys.argv[1:] or [100]
    for kind in kinds or KINDS:
        print("{:5.0%} {:5.0%} ".format(*success(kind, int(count))), kind, flush=True)
