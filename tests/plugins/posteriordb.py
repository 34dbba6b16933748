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


def log_populations(years, theta, z_init):
    """Hares and lynxes, once a year, by the classical Runge-Kutta method in their logarithms."""
    growth, coupling = np.stack([theta[0], -theta[2]]), np.stack([-theta[1], theta[3]])

    def rates(z):
        return growth + coupling * np.exp(z[::-1])

    path, h = [np.log(z_init)], 1 / 2
    for _ in range(2 * (len(years) - 1)):
        z = path[-1]
        k1 = rates(z)
        k2 = rates(z + h / 2 * k1)
        k3 = rates(z + h / 2 * k2)
        path.append(z + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(z + h * k3)))
    return np.stack(path[::2])


def lotka_volterra():
    data = posteriordb("lotka_volterra")["data"]
    rate, coupling = st.norm(1, 0.5), st.norm(0.05, 0.05)
    return ppe.Problem(
        log_populations,
        np.arange(21),
        np.log(np.vstack([data["y_init"], data["y"]])),
        noise=Gaussian(groups=["hare", "lynx"]),
        start={"theta": [0.5, 0.03, 0.8, 0.03], "z_init": data["y_init"]},
        bounds={"theta": (0, None)},
        prior={f"theta[{i}]": prior for i, prior in enumerate([rate, coupling] * 2)}
        | {"z_init": st.lognorm(1, scale=10), "noise.sigma": st.lognorm(1, scale=np.exp(-1))},
    )


PROBLEMS = {f.__name__: f for f in (eight_schools, kidiq, mesquite, sblrc, lotka_volterra)}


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
