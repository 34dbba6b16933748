"""Ready-made models against lmfit: the time of a fit, and how often a guess finds the optimum.

For the second, run: python -m tests.benchmarks.shapes [SETS SETS_FOR_LMFIT [KIND ...]]
"""

import operator
import re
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


def success(kind, sets, fit):
    """The share of data sets on which `fit` reaches the optimum that the truth leads to."""
    reached = 0
    for seed in range(1000, 1000 + sets):
        case = simulate(kind, seed)
        with suppress(ppe.Error, ValueError):
            reached += case.is_optimum(fit(case))
    return reached / sets


def our_residuals(case):
    return ppe.estimate(case.problem(), "linear", seed=1).residuals


def lmfits_residuals(case):
    return by_lmfit(case.text, case.x, case.y)().residual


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
    for noise in (0.02, 0.05, 0.1):
        y = model.predict(x, truth) + np.random.default_rng(0).normal(0, noise, len(x))
        ours, theirs = seconds(
            lambda y=y: ppe.estimate(ppe.Problem(model, x, y), seed=1), by_lmfit(text, x, y, starts)
        )
        yield f"3 Voigt peaks, noise {noise}: auto, no start, over lmfit's good ones", ours / theirs


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets, peer_sets, *kinds = sys.argv[1:] or [100, 100]
    for kind in kinds or KINDS:
        line = f"{kind:20} ours {success(kind, int(sets), our_residuals):4.0%}"
        case = simulate(kind, 0)
        if int(peer_sets) and not case.options and re.match(r"\w+", case.text)[0] in PEERS:
            line += f"  lmfit {success(kind, int(peer_sets), lmfits_residuals):4.0%}"
        print(line, flush=True)
