"""`imh` against emcee by hand: the smallest bulk ESS per second, with sigma known."""

import statistics
import time

import emcee
import numpy as np
from arviz_stats.base import array_stats

import ppe_framework as ppe
from tests.reference import NIST

PROBLEMS = ("Misra1a", "Rat42", "Chwirut2", "Gauss1")


def rate(chains, seconds):
    return array_stats.ess(np.moveaxis(chains, -1, 0), method="bulk").min() / seconds


def by_hand(case):
    def log_density(point):
        value = -0.5 * np.sum(((case.y - case.model(case.x, *point)) / case.sigma) ** 2)
        return value if np.isfinite(value) else -np.inf

    starts = case.values + 0.01 * case.std * np.random.default_rng(1).normal(
        size=(32, len(case.std))
    )
    began = time.perf_counter()
    sampler = emcee.EnsembleSampler(32, len(case.values), log_density)
    sampler.run_mcmc(starts, 5000)
    seconds = time.perf_counter() - began
    return rate(sampler.get_chain(discard=1000).swapaxes(0, 1), seconds)


def ours(case, seed):
    noise = ppe.noise.Gaussian(case.sigma)
    problem = ppe.Problem(case.model, case.x, case.y, noise=noise, start=case.starts[1])
    began = time.perf_counter()
    result = ppe.estimate(problem, "imh", draws=100_000, seed=seed)
    seconds = time.perf_counter() - began
    return rate(result.chains, seconds)


if __name__ == "__main__":
    ours(NIST["Rat42"], 0)  # imports
    ratios = []
    for name in PROBLEMS:
        fast, slow = statistics.median(ours(NIST[name], s) for s in range(5)), by_hand(NIST[name])
        ratios.append(fast / slow)
        print(f"{name:10} ESS/s: imh {fast:9,.0f}  emcee {slow:6,.0f}  ratio {ratios[-1]:5.0f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.0f}")
