"""The published fits in data/likelihoods.json, as problems."""

import json
from pathlib import Path

import numpy as np

import ppe_framework as ppe
from ppe_framework import noise

STORED = json.loads((Path(__file__).parents[1] / "data" / "likelihoods.json").read_text())
FITS = STORED["fits"]
NOISES = {
    "beetles_cloglog": lambda data: noise.Binomial(data.pop("n")),
    "beetles_logit": lambda data: noise.Binomial(data.pop("n")),
    "clotting_gamma": lambda data: noise.Gamma(),
    "clotting_lognormal": lambda data: noise.LogNormal(),
    "lakehuron_ar1": lambda data: noise.AR1(),
    "newcomb_t": lambda data: noise.StudentT(df=None),
    "ovary_mare1_ar1": lambda data: noise.AR1(),
    "quine_negbin": lambda data: noise.NegativeBinomial(),
    "soybean_addprop": lambda data: noise.Proportional(floor=None),
    "soybean_power": lambda data: noise.PowerLaw(),
    "stackloss_t": lambda data: noise.StudentT(df=None),
    "stackloss_t4": lambda data: noise.StudentT(),
    "tobin_left": lambda data: noise.Censored(noise.Gaussian(), below=data.pop("censored")),
}


def published(name, **keywords):
    data = {key: np.array(values) for key, values in STORED["data"][FITS[name]["data"]].items()}
    own, y = NOISES[name](data), data.pop("y")
    return ppe.Problem(ppe.formula(FITS[name]["formula"]), data, y, noise=own, **keywords)
