"""The calls that a black box needs, beside emcee's, and the gain from eight workers."""

import time

import emcee
import numpy as np

import ppe_framework as ppe
from ppe_framework.studies import process_pool
from tests.slow_models.boxes import CASES, Box, damped, disagreement

SECONDS = 0.025  # that a call sleeps


def emcee_calls_per_effective_draw(case, reference):
    """By hand, with flat priors on a wide box, from starts amid the mass and with no burn-in."""
    y, draws = case.problem().datasets[0].observations.values, reference.samples
    low, high = np.quantile(draws, [0.0005, 0.9995], axis=0)

    def log_density(points):
        squares = ((case.function(case.x, *points.T[:-1, :, None]) - y) ** 2).sum(axis=1)
        logs = -0.5 * squares / points[:, -1] ** 2 - (len(y) + 1) * np.log(np.abs(points[:, -1]))
        return np.where(((points >= low) & (points <= high)).all(axis=1), logs, -np.inf)

    sampler = emcee.EnsembleSampler(32, draws.shape[1], log_density, vectorize=True)
    starts = np.unique(draws[((draws > low) & (draws < high)).all(axis=1)], axis=0)
    starts = np.random.default_rng(0).permutation(starts)[:32]
    sampler.run_mcmc(emcee.State(starts, random_state=np.random.MT19937(0).state), 4000)
    return sampler.get_autocorr_time(tol=0).max()


def sleeping(x, a, tau, omega, phase):
    time.sleep(SECONDS)
    return damped(x, float(a), float(tau), float(omega), float(phase))


def seconds(problem, executor):
    began = time.perf_counter()
    result = ppe.estimate(problem, seed=1, executor=executor)
    return time.perf_counter() - began, result.samples


def ratios():
    rows = []
    for name, case in CASES.items():
        reference = ppe.estimate(case.problem(), "imh", draws=8000, seed=2)
        result = ppe.estimate(case.problem(box := Box(case.function)), seed=1)
        ours = len(box.calls) / result.checks["ess"].value
        saving = emcee_calls_per_effective_draw(case, reference) / ours
        rows.append((len(box.calls), disagreement(result, reference), saving))
        yield f"{name}: emcee's calls over our {len(box.calls):,}, for the same ESS", saving
    calls, gaps, savings = np.transpose(rows)
    yield "median calls (target: at most 1,500)", np.median(calls)
    yield "most calls (target: at most 5,000)", calls.max()
    yield "largest gap from NumPy's intervals, over what is allowed (target: under 1)", gaps.max()
    yield "emcee's calls over ours, at the least (target: 20)", savings.min()
    problem = CASES["damped cosine"].problem(sleeping)
    alone, expected = seconds(problem, None)
    with process_pool(8) as pool:
        list(pool.map(time.sleep, [0.5] * 8))
        seconds(problem, pool)  # the workers import the library
        shared, found = seconds(problem, pool)
    assert np.array_equal(found, expected)
    yield "speed of eight workers over one, for a model that sleeps (target: 5)", alone / shared
