"""Published and simulated problems with groups."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

import ppe_framework as ppe

PUBLISHED = json.loads((Path(__file__).parents[1] / "data" / "groups.json").read_text())
ABSORPTION = "dose*exp(lKe + lKa - lCl)*(exp(-exp(lKe)*x) - exp(-exp(lKa)*x))/(exp(lKa) - exp(lKe))"
MODELS = {  # the formula, what is random, and the start
    "dyestuff": ("a", ["a"], None),
    "rail": ("a", ["a"], None),
    "orthodont": ("a + b*x", [("a", "b")], None),
    "orange": ("Asym/(1 + exp((xmid - x)/scal))", ["Asym"], None),
    "theoph": (ABSORPTION, ["lKa", "lCl"], {"lKe": -2.5, "lKa": 0.5, "lCl": -3.2}),
    "indometh": (
        "A1*exp(-exp(lrc1)*x) + A2*exp(-exp(lrc2)*x)",
        ["A1", "lrc1", "A2"],
        {"A1": 2.8, "lrc1": 0.8, "A2": 0.46, "lrc2": -1.3},
    ),
}
START = {"A": 5, "k": 1, "c": 0.5}
POPULATION = START | {"A.sd": 0.8, "k.sd": 0.2, "c.sd": 0.2, "noise.sigma": 0.1}


def published(name):
    (text, random, start), data = MODELS[name], PUBLISHED[name]["data"]
    return ppe.Problem(ppe.formula(text), data, data["y"], by="group", random=random, start=start)


def schools():
    data = PUBLISHED["schools"]["data"]
    return ppe.Problem(
        lambda x, mu: mu + 0 * x,
        np.arange(8),
        data["y"],
        noise=ppe.noise.Gaussian(data["sigma"]),
        prior={"mu": stats.norm(0, 5), "mu.sd": stats.halfcauchy(0, 5)},
        by=list("abcdefgh"),
        random=["mu"],
    )


def decay(x, A, k, c):
    return A * np.exp(-k * x) + c


def design(count, length):
    """x, and each row's group."""
    return np.tile(np.linspace(0, 5, length), count), np.repeat(np.arange(count), length)


def decays(count, length, seed=0, truth=POPULATION, **options):
    """Drawn from a population, and stated with `options`."""
    x, by = design(count, length)
    blank = ppe.Problem(decay, x, decay(x, **START), by=by, random=list(START), start=START)
    y = blank.simulate(truth, np.random.default_rng(seed)).datasets[0].observations.values
    return ppe.Problem(decay, x, y, by=by, **{"start": START} | options)
