"""The posteriordb models in plain NumPy. tests/data/README.md states them."""

import numpy as np
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from tests.reference import posteriordb


def eight_schools():
    data = posteriordb("eight_schools")["data"]
    return ppe.Problem(
        lambda x, eta, mu, tau: mu + tau * eta,
        np.arange(8),
        data["y"],
        noise=Gaussian(data["sigma"]),
        start={"eta": np.zeros(8)},
        prior={"eta": st.norm(), "mu": st.norm(0, 5), "tau": st.halfcauchy(0, 5)},
    )


def regression(columns, y, prior):
    start = {"beta": np.zeros(columns.shape[1])}
    return ppe.Problem(lambda x, beta: x @ beta, columns, y, start=start, prior=prior)


def kidiq():
    data = posteriordb("kidiq")["data"]
    columns = np.column_stack([np.ones(data["N"]), data["mom_iq"]])
    return regression(columns, data["kid_score"], {"noise.sigma": st.halfcauchy(0, 2.5)})


def mesquite():
    data = posteriordb("mesquite")["data"]
    sizes = ("diam1", "diam2", "canopy_height", "total_height", "density")
    columns = np.column_stack([np.ones(46), *np.log([data[s] for s in sizes]), data["group"]])
    return regression(columns, np.log(data["weight"]), {"noise.sigma": st.uniform(0, 1000)})


def sblrc():
    data = posteriordb("sblrc")["data"]
    prior = {"beta": st.norm(0, 10), "noise.sigma": st.halfnorm(0, 10)}
    return regression(data["X"], data["y"], prior)


PROBLEMS = {f.__name__: f for f in (eight_schools, kidiq, mesquite, sblrc)}


def errors(name, result):
    """The worst error of a mean, in reference sds, and the worst relative error of an sd."""
    draws = result.all_draws
    if name == "eight_schools":
        eta, mu, tau = np.split(draws, [8, 9], axis=1)
        draws = np.hstack([mu + tau * eta, mu, tau])
    mean, std = np.array([(s["mean"], s["sd"]) for s in posteriordb(name)["reference"].values()]).T
    return np.abs((draws.mean(axis=0) - mean) / std).max(), np.abs(
        draws.std(axis=0) / std - 1
    ).max()
