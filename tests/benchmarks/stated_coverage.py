"""Coverage for red noise, a small sample and an upper limit. Refusals count as misses.

python -m tests.benchmarks.stated_coverage REPEATS [red_noise weibull limit]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, GaussianProcess


def red_noise(rng):
    """A line at 300 irregular times, with noise drawn from its dense covariance."""
    t, err = np.sort(rng.uniform(0, 300, 300)), rng.uniform(0.1, 0.3, 300)
    cov = np.diag(err**2) + 0.5**2 * np.exp(-np.abs(t - t[:, None]) / 5)
    y = 1 + 0.01 * t + np.linalg.cholesky(cov) @ rng.standard_normal(300)
    noise = Gaussian(err) + GaussianProcess("exponential")
    truth = {"a": 1, "b": 0.01, "noise.amplitude": 0.5, "noise.length": 5}
    yield "", ppe.Problem(ppe.formula("a + b*x"), t, y, noise=noise), truth, "both"


def weibull(rng):
    problem = ppe.Problem.from_distribution(stats.weibull_min, 100 * rng.weibull(1.7, 15))
    yield "", problem, {"c": 1.7, "scale": 100}, "both"


def limit(rng):
    """A line of known place and width, on 20 expected events of flat background."""
    for count in (0, 3, 10):
        events = np.append(
            rng.normal(5, 0.3, rng.poisson(count)), rng.uniform(0, 10, rng.poisson(20))
        )
        known = {"fixed": {"center": 5, "sigma": 0.3}, "bounds": {"area": (0, None)}}
        rate = ppe.model("gaussian") + "background"
        problem = ppe.Problem.from_events(rate, events, (0, 10), **known)
        yield f"yield {count}, ", problem, {"area[0]": count}, "upper"


def coverage(make, repeats):
    rng, hits = np.random.default_rng(1), Counter()
    for seed in range(repeats):
        for label, problem, truth, side in make(rng):
            try:
                ends = ppe.estimate(problem, seed=seed).interval(side=side)
            except ppe.Error:
                hits["refused"] += 1
                continue
            for name, value in truth.items():
                hits[label + name] += bool(ends[name][0] <= value <= ends[name][1])
    return {name: f"{count / repeats:.1%}" for name, count in hits.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", ppe.CheckWarning)
    makers = {make.__name__: make for make in (weibull, limit, red_noise)}
    for name in sys.argv[2:] or makers:
        print(name, coverage(makers[name], int(sys.argv[1])), flush=True)
