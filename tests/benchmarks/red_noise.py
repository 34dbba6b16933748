"""A line under error bars and red noise, against celerite2 and emcee by hand."""

import time

import numpy as np
from scipy import optimize, stats

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, GaussianProcess
from ppe_framework.sampling.diagnostics import diagnose

TRUTH = {"a": 1.0, "b": 0.01, "noise.amplitude": 0.5, "noise.length": 5.0, "noise.period": 7.0}


def line(x, a, b):
    return a + b * x


def light_curve(kernel, size, seed=0):
    rng = np.random.default_rng(seed)
    t, err = np.sort(rng.uniform(0, size, size)), rng.uniform(0.1, 0.3, size)
    problem = ppe.Problem(line, t, np.cos(t), noise=Gaussian(err) + GaussianProcess(kernel))
    y = problem.simulate(TRUTH, rng).datasets[0].observations.values
    return problem.replace(y=y), t, y, err


def rate(chains, seconds):
    """Effective samples a second, of the worst parameter, by one measure for both."""
    return diagnose(chains).ess_bulk.min() / seconds


def by_hand(kernel, t, y, err):
    import celerite2
    import emcee
    from celerite2 import terms

    def term(amplitude, length, period=1.0):
        return {
            "exponential": lambda: terms.RealTerm(a=amplitude**2, c=1 / length),
            "matern32": lambda: terms.Matern32Term(sigma=amplitude, rho=length),
            "oscillator": lambda: terms.ComplexTerm(
                a=amplitude**2, b=0, c=1 / length, d=2 * np.pi / period
            ),
        }[kernel]()

    def log_density(p):
        process.kernel = term(*np.exp(p[2:]))
        process.compute(t, yerr=err, check_sorted=False, quiet=True)
        return process.log_likelihood(y - line(t, *p[:2])) - ((p[3:] - 2.7) ** 2).sum() / 8

    began, process = time.process_time(), celerite2.GaussianProcess(term(1, 1))
    start = np.r_[1, 0.01, np.log([0.5, 5, 7][: 2 + (kernel == "oscillator")])]
    best = optimize.minimize(lambda p: -log_density(p), start, method="Nelder-Mead").x
    sampler = emcee.EnsembleSampler(32, len(best), log_density)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(best + 1e-4 * stats.norm.rvs(size=(32, len(best)), random_state=0), 2000)
    return rate(sampler.get_chain(discard=300).swapaxes(0, 1), time.process_time() - began)


def ours(problem):
    began = time.process_time()
    result = ppe.estimate(problem, seed=1)
    return rate(result.chains, time.process_time() - began)


def seconds_a_density(problem):
    noise, y = problem.datasets[0].noise, problem.datasets[0].observations.values
    times = []
    for length in np.linspace(4, 6, 7):
        began = time.process_time()
        noise.at({"length": length}).log_terms(0 * y[None], y)
        times.append(time.process_time() - began)
    return min(times)


def ratios():
    for kernel in ("exponential", "matern32", "oscillator"):
        problem, *data = light_curve(kernel, 300)
        peer = by_hand(kernel, *data)
        yield f"{kernel}: effective samples a second, over {peer:.0f} by hand", ours(problem) / peer
        small, large = (seconds_a_density(light_curve(kernel, m)[0]) for m in (10_000, 100_000))
        yield f"{kernel}: the time for 100,000 points over that for 10,000", large / small
