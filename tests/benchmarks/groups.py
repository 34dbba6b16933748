"""Problems with groups: against NumPyro and R's nlme, and as their number grows.

    python -m tests.benchmarks.groups [posteriors] [nlme] [scaling] [calibration] [bias]

Times are CPU times. Compilation counts, and imports do not. nlme is run if `Rscript` is on the
path, or is named by the variable RSCRIPT.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np

import ppe_framework as ppe
from ppe_framework.sampling.diagnostics import diagnose
from tests.groups.cases import POPULATION, PUBLISHED, START, decay, decays, design, published

NLME = """
suppressMessages(library(nlme)); d <- read.csv(commandArgs(TRUE)[1])
spent <- system.time(nlme(y ~ A*exp(-k*x) + c, d, fixed = A + k + c ~ 1, groups = ~g,
    random = pdDiag(A + k + c ~ 1), start = c(A = 5, k = 1, c = 0.5), method = "ML"))
cat(spent[1] + spent[2])
"""


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def by_hand(curve, x, y, by, centres, random):
    """Non-centred, with weak priors and NumPyro's defaults. Returns the shared ones' chains."""
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS, init_to_median

    def model():
        own = {name: numpyro.sample(name, dist.Normal(at, 1)) for name, at in centres.items()}
        for name in random:
            z = numpyro.sample(f"z_{name}", dist.Normal().expand([by.max() + 1]))
            own[name] = (own[name] + numpyro.sample(f"sd_{name}", dist.HalfNormal(1)) * z)[by]
        sigma = numpyro.sample("sigma", dist.HalfNormal(1))
        numpyro.sample("y", dist.Normal(curve(jax.numpy, x, **own), sigma), obs=y)

    kernel = NUTS(model, init_strategy=init_to_median)
    run = MCMC(kernel, num_warmup=1000, num_samples=1000, num_chains=2, progress_bar=False)
    run.run(jax.random.key(1))
    draws = run.get_samples(group_by_chain=True)
    return np.stack([np.asarray(v) for k, v in draws.items() if not k.startswith("z_")], axis=-1)


def posteriors():
    import numpyro

    numpyro.enable_x64()
    dose = np.array(PUBLISHED["theoph"]["data"]["dose"])

    def absorption(xp, x, lKe, lKa, lCl):
        falls = xp.exp(-xp.exp(lKe) * x) - xp.exp(-xp.exp(lKa) * x)
        return dose * xp.exp(lKe + lKa - lCl) * falls / (xp.exp(lKa) - xp.exp(lKe))

    for name, problem, curve in (
        ("Theophylline", published("theoph"), absorption),
        (
            "40 decays",
            decays(40, 20, random=list(START)),
            lambda xp, x, A, k, c: A * xp.exp(-k * x) + c,
        ),
    ):
        (dataset,), grouping = problem.datasets, problem.grouping
        centres = dict(zip(grouping.parameters.names, grouping.parameters.start, strict=True))
        data = dataset.predictors["x"], dataset.observations.values, grouping.labels.codes
        chains, theirs = timed(by_hand, curve, *data, centres, grouping.random)
        result, ours = timed(ppe.estimate, problem, seed=1)
        rate = diagnose(result.chains).ess_bulk.min() / (diagnose(chains).ess_bulk.min() / theirs)
        yield f"{name}: auto over NumPyro by hand, ESS/s", rate / ours
        yield (
            f"{name}: the same, with the groups' draws",
            rate / (ours + timed(getattr, result, "groups")[1]),
        )


def nlme():
    if not (program := os.environ.get("RSCRIPT") or shutil.which("Rscript")):
        return
    problem, (x, by) = decays(1000, 10, random=list(START)), design(1000, 10)
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([by, x, problem.datasets[0].observations.values])
        np.savetxt(
            path := Path(folder) / "decays.csv", table, delimiter=",", header="g,x,y", comments=""
        )
        done = subprocess.run([program, "-e", NLME, str(path)], capture_output=True, check=True)
    yield (
        "ml on 1,000 groups, times as fast as nlme",
        float(done.stdout) / timed(ppe.estimate, problem, "ml")[1],
    )


def scaling():
    for kind, method in (("local", "linear"), ("random", "ml")):
        costs = []
        for count in (1000, 10_000):
            problem = decays(count, 8, truth=POPULATION | {"c.sd": 0}, **{kind: ["A", "k"]})
            seconds = timed(lambda p=problem, m=method: ppe.estimate(p, m).groups)[1]
            tracemalloc.start()
            _ = ppe.estimate(problem, method).groups
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        for what, ratio in zip(("time", "memory"), np.divide(costs[1], costs[0]), strict=True):
            yield f"{kind}=, {method}: {what} of 10,000 groups over 1,000", ratio


def calibration(repeats=400):
    """How often `auto`'s 95% intervals hold the truth, with 12 groups."""
    problem = decays(12, 8, random={"A": "gaussian", "k": "lognormal"})
    truth = {name: POPULATION[name] for name in problem.names} | {"noise.sigma": 0.2}
    table = ppe.coverage(problem, ["auto"], truth=truth, repeats=repeats, seed=1).table
    return zip("coverage of " + table.parameter, table.coverage, strict=True)


def bias(repeats=40):
    """The mean error of a shared offset with 4,000 short decays, and what the check says of it."""
    x, by = design(4000, 8)
    rng, errors, said = np.random.default_rng(1), [], []
    for _ in range(repeats):
        y = decay(x, rng.normal(5, 0.8, 4000)[by], rng.normal(1, 0.2, 4000)[by], 0.5)
        problem = ppe.Problem(decay, x, rng.normal(y, 0.2), by=by, local=["A", "k"], start=START)
        result = ppe.estimate(problem, "linear")
        errors.append((result.best["c"] - 0.5) / result.std["c"])
        said.append(result.checks["bias"].value)
    yield "the bias, in standard uncertainties", abs(np.mean(errors))
    yield "the check's estimate of it", np.mean(said)


def ratios():
    ppe.estimate(published("rail"))  # it imports what the others use
    for part in (posteriors, nlme, scaling):
        yield from part()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ppe.estimate(published("rail"))
    for name in sys.argv[1:] or ["ratios"]:
        for label, ratio in globals()[name]():
            print(f"{ratio:8.3g}  {label}", flush=True)
