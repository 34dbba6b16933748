"""Differential equations against `odeint` by hand, with the same right-hand sides and starts.

    python -m tests.benchmarks.odes [auto] [emcee] [numpyro] [pymc] ...

Run alone, it samples posteriordb's Lotka-Volterra posterior with each method named, and fails
unless every mean is within 0.1 reference sd, and every sd within 10%.
"""

import sys
import time
import warnings
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import ppe_framework as ppe
from tests.odes.cases import REFERENCE, STARTS, lotka_volterra, predation, sir
from tests.plugins.posteriordb import errors

DRAWS, LOOPED = 20_000, 40  # refits; the loop's time is scaled up
WALKERS, STEPS = 16, 700


def gasoil(t, u, k1, k3, k2):
    return [-(k1 + k3) * u[0] ** 2, k1 * u[0] ** 2 - k2 * u[1]]


def pinene(t, u, k1, k2, k3, k4, k5):
    a, _, c, _, e = u
    return [-(k1 + k2) * a, k1 * a, k2 * a - (k3 + k4) * c + k5 * e, k3 * c, k4 * c - k5 * e]


class Case(NamedTuple):
    rhs: object
    initial: list
    observe: int | None
    t: np.ndarray
    y: np.ndarray
    start: list

    def problem(self):
        model = ppe.ode(self.rhs, self.initial, observe=self.observe)
        bounds = dict.fromkeys(model.parameters, (0, None))
        noise = ppe.noise.Gaussian()
        return ppe.Problem(model, self.t, self.y, noise=noise, start=self.start, bounds=bounds)

    def curve(self, p):
        path = odeint(self.rhs, self.initial, np.append(0, self.t), tuple(p), tfirst=True)[1:]
        return path if self.observe is None else path[:, self.observe]

    def fit(self, y, start):
        return least_squares(lambda p: (self.curve(p) - y).ravel(), start, bounds=(0, np.inf))


def cases():
    rng, t = np.random.default_rng(0), np.arange(1.0, 21)
    hunt = Case(predation, [34, 6], None, t, None, [0.5, 0.03, 0.8, 0.03])
    yield hunt._replace(y=rng.normal(hunt.curve([0.55, 0.028, 0.8, 0.024]), 4))
    stated = {"flu": (sir, [762, 1], 1), "gasoil": (gasoil, [1, 0], None)}
    for name, own in (stated | {"pinene": (pinene, [100, 0, 0, 0, 0], None)}).items():
        yield Case(*own, REFERENCE[name]["t"], np.squeeze(REFERENCE[name]["y"]), STARTS[name])


def seconds(function, *arguments, repeats=1):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        function(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def our_fit(case, **options):
    return ppe.estimate(case.problem(), "linear", **options)


def our_refits(case):
    return ppe.estimate(case.problem(), "forward", draws=DRAWS, seed=1)


def our_rate(case):
    """Of effective draws, with the search and the checks."""
    began = time.process_time()
    result = ppe.estimate(case.problem(), "imh", seed=1)
    return result.checks["ess_bulk"].value / (time.process_time() - began)


def looped_refits(case):
    rng, fit = np.random.default_rng(1), case.fit(case.y, case.start)
    sets = rng.normal(case.curve(fit.x), fit.fun.std(), (LOOPED, *case.y.shape))
    return seconds(lambda: [case.fit(y, fit.x) for y in sets]) * DRAWS / LOOPED


def emcee_rate(case):
    """The walkers start from posterior draws, so that no time goes on a burn-in."""
    import emcee
    from arviz_stats.base import array_stats

    def log_density(p):  # with sigma integrated out
        if (p < 0).any():
            return -np.inf
        return -case.y.size / 2 * np.log(np.sum((case.curve(p) - case.y) ** 2))

    draws = ppe.estimate(case.problem(), "imh", seed=1).samples[:, :-1]
    start = np.random.default_rng(1).choice(np.unique(draws, axis=0), WALKERS, replace=False)
    sampler = emcee.EnsembleSampler(*start.shape, log_density)
    state = emcee.State(start, random_state=np.random.RandomState(1).get_state())
    spent = seconds(sampler.run_mcmc, state, STEPS)
    return (
        min(float(array_stats.ess(chains, method="bulk")) for chains in sampler.get_chain().T)
        / spent
    )


def ratios():
    rows = []
    for case in cases():
        by_hand = seconds(case.fit, case.y, case.start, repeats=3)
        rows.append(
            [
                our_rate(case) / emcee_rate(case),
                looped_refits(case) / seconds(our_refits, case),
                seconds(our_fit, case, repeats=3) / by_hand,
                seconds(lambda case=case: our_fit(case, starts=1), repeats=3) / by_hand,
            ]
        )
    labels = (
        "ODE posterior, ESS per second over emcee with odeint",
        "ODE refits over a loop of least_squares with odeint",
        "ODE fit, time over least_squares with odeint",
        "ODE fit with starts=1, time over least_squares with odeint",
    )
    yield from zip(labels, map(geometric_mean, zip(*rows, strict=True)), strict=True)
    yield from dosed_population()


def dosed_population(subjects=20):
    """Each takes three oral doses at its own times, and has three random parameters."""
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(subjects), 10)
    t = np.sort(rng.uniform([0.3] + [1.5] * 9, [1.5] + [48] * 9, (subjects, 10))).ravel()
    times = rng.uniform([0, 10, 22], [0, 14, 26], (subjects, 3))
    x = {"t": t, "id": ids} | {f"at{i}": times[ids, i] for i in range(3)}

    def closed(x, ka, ke, V):
        since = [np.maximum(x["t"] - x[f"at{i}"], 0) for i in range(3)]
        return 100 * ka / (ka - ke) / V * sum(np.exp(-ke * s) - np.exp(-ka * s) for s in since)

    doses = {
        "id": np.repeat(range(subjects), 3),
        "time": times.ravel(),
        "state": "gut",
        "amount": 100,
    }
    model = ppe.ode({"gut": "-ka*gut", "c": "ka*gut - ke*c"}, [0, 0], observe="c/V", doses=doses)
    y = rng.normal(
        closed(x, *([1.2, 0.12, 30] * rng.lognormal(0, 0.25, (subjects, 3)))[ids].T), 0.1
    )
    start = {"ka": 1, "ke": 0.1, "V": 25}
    options = {"by": ids, "start": start, "random": dict.fromkeys(start, "lognormal")}
    for method in ("ml", "auto"):
        solved, exact = (
            seconds(partial(ppe.estimate, ppe.Problem(one, x, y, **options), method, seed=1))
            for one in (model, closed)
        )
        yield f"A dosed population by {method}, time as an ODE over the closed form", solved / exact


def posteriors(methods):
    print(f"{'':10}{'mean, in sds':>14}{'sd':>8}{'ESS':>8}{'CPU seconds':>13}")
    worst = 0
    for method in methods:
        began = time.process_time()
        result = ppe.estimate(lotka_volterra(), method, seed=1)
        spent, ess = time.process_time() - began, result.checks["ess_bulk"].value
        mean, std = errors("lotka_volterra", result)
        print(f"{method:10}{mean:14.3f}{std:8.1%}{ess:8.0f}{spent:13.0f}", flush=True)
        worst = max(worst, mean, std)
    return int(worst > 0.1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(posteriors(sys.argv[1:] or ["auto", "emcee", "numpyro", "pymc"]))
