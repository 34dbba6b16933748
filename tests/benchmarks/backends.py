"""Smallest bulk ESS per second through ppe_framework, over that of the same backend used by hand.

    python -m tests.benchmarks.backends [emcee] [numpyro] [pymc] [--seeds N] [--estimate-sigma]

Each run is a fresh process, and is timed by its CPU, with that of any processes that it starts.
Compilation, our search and our checks count, and imports do not. By hand means default settings,
flat priors and a start at the optimum. Ours starts from NIST's near start.

A problem is left out if the peer did not converge on it: if its R-hat is over 1.01 or its bulk ESS
under 400, or if it has not ended after `PATIENCE`. Such runs would only flatter the ratio. The
targets for the geometric mean are 5 with emcee, 25 with NumPyro and 20 with PyMC.
"""

import argparse
import importlib
import itertools
import os
import signal
import subprocess
import sys
import types
from statistics import geometric_mean

import numpy as np

import ppe_framework as ppe
from tests.reference import NIST

PROBLEMS = ("Misra1a", "Rat42", "Chwirut2", "Gauss1")
PATIENCE = 25  # seconds of CPU
IMPORTS = {
    "emcee": ["emcee", "ppe_emcee.sampler"],
    "numpyro": ["numpyro.infer", "ppe_numpyro.sampler"],
    "pymc": ["pymc", "numba", "ppe_pymc.sampler"],
}
SHARED_IMPORTS = ["scipy.optimize", "scipy.stats"]


def rewritten(model, module):
    """The model as a user would rewrite it, with `module` in place of NumPy."""
    return types.FunctionType(model.__code__, {"np": module})


def emcee_by_hand(case, sigma, seed):
    import emcee

    def log_density(p):
        scale = sigma or np.exp(p[-1])
        residuals = (case.model(case.x, *p[: len(case.names)]) - case.y) / scale
        return -0.5 * residuals @ residuals - (0 if sigma else len(case.y) * p[-1])

    centre = case.values if sigma else np.append(case.values, np.log(case.sigma))
    ball = centre * (1 + 1e-4 * np.random.default_rng(seed).standard_normal((32, len(centre))))
    sampler = emcee.EnsembleSampler(32, len(centre), log_density)
    sampler.run_mcmc(emcee.State(ball, random_state=np.random.RandomState(seed).get_state()), 5000)
    return sampler.get_chain(discard=1000).swapaxes(0, 1)


def numpyro_by_hand(case, sigma, seed):
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS, init_to_value

    numpyro.enable_x64()
    curve, start = rewritten(case.model, jax.numpy), _optimum(case, sigma)

    def model():
        flat = dist.ImproperUniform(dist.constraints.real, (), ())
        p = [numpyro.sample(name, flat) for name in start]
        mean = curve(case.x, *p[: len(case.names)])
        numpyro.sample("y", dist.Normal(mean, sigma or jax.numpy.exp(p[-1])), obs=case.y)

    kernel = NUTS(model, init_strategy=init_to_value(values=start))
    run = MCMC(kernel, num_warmup=1000, num_samples=2000, num_chains=2, progress_bar=False)
    run.run(jax.random.key(seed))
    return np.stack(list(run.get_samples(group_by_chain=True).values()), axis=-1)


def pymc_by_hand(case, sigma, seed):
    import pymc as pm

    start = _optimum(case, sigma)
    with pm.Model():
        p = [pm.Flat(name) for name in start]
        mean = rewritten(case.model, pm.math)(case.x, *p[: len(case.names)])
        pm.Normal("y", mean, sigma or pm.math.exp(p[-1]), observed=case.y)
        trace = pm.sample(
            2000, tune=1000, chains=2, cores=1, initvals=start, random_seed=seed, progressbar=False
        )
    return np.stack([trace.posterior[name].values for name in start], axis=-1)


def _optimum(case, sigma):
    level = {} if sigma else {"log_sigma": np.log(case.sigma)}
    return dict(zip(case.names, case.values, strict=True)) | level


BY_HAND = {"emcee": emcee_by_hand, "numpyro": numpyro_by_hand, "pymc": pymc_by_hand}


def one_run(method, name, way, seed, estimate_sigma=False, draws=4000, prior="jeffreys"):
    """Print the smallest bulk ESS per second of CPU."""
    for module in IMPORTS[method] + SHARED_IMPORTS if method in IMPORTS else ():
        importlib.import_module(module)
    case = NIST[name]
    sigma = None if estimate_sigma else case.sigma
    began = cpu_seconds()
    if way == "hand":
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)  # whose signal ends this process
        chains = BY_HAND[method](case, sigma, seed)
        signal.setitimer(signal.ITIMER_PROF, 0)
    else:
        stated = {"noise": ppe.noise.Gaussian(sigma), "default_prior": prior}
        problem = ppe.Problem(case.model, case.x, case.y, start=case.starts[1], **stated)
        chains = ppe.estimate(problem, method, draws=draws, seed=seed).chains
    seconds = cpu_seconds() - began
    judge, columns = (
        importlib.import_module("arviz_stats.base").array_stats,
        chains.T.swapaxes(1, 2),
    )
    ess = min(judge.ess(column, method="bulk") for column in columns)
    # An ensemble's walkers are short and not independent, so R-hat says little about them.
    r_hat = 1 if method == "emcee" else max(judge.rhat(column) for column in columns)
    print(ess / seconds if way != "hand" or (r_hat <= 1.01 and ess >= 400) else np.nan)


def cpu_seconds():
    return sum(os.times()[:4])


def rate(*arguments, **keywords):
    """What `one_run` prints in a fresh process, which is NaN if a peer did not converge."""
    code = f"from tests.benchmarks.backends import one_run; one_run(*{arguments}, **{keywords})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if done.returncode == -signal.SIGPROF:
        return np.nan
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.split()[-1])


def ratios(backends=tuple(BY_HAND), seeds=1, estimate_sigma=False):
    for backend in backends:
        each = []
        for name, seed in itertools.product(PROBLEMS, range(1, seeds + 1)):
            peer = rate(backend, name, "hand", seed, estimate_sigma)
            if np.isnan(peer):
                yield f"{backend} on {name}: left out, as the peer did not converge", peer
                continue
            ours = rate(backend, name, "ours", seed, estimate_sigma)
            each.append(ours / peer)
            yield f"{backend} on {name}: {ours:,.0f} ESS/s over {peer:,.0f} by hand", each[-1]
        yield f"{backend} over {backend} by hand, ESS/s", geometric_mean(each or [np.nan])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=list(BY_HAND))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--estimate-sigma", action="store_true")
    for label, ratio in ratios(**vars(parser.parse_args())):
        print(f"{label}: {ratio:.1f}", flush=True)
