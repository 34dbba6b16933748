"""Published PEtab problems, beside pyPESTO with AMICI and fides.

    pip install pypesto amici fides petab
    PETAB_BENCHMARKS=Benchmark-Models python -m tests.benchmarks petab

The folder is that of Benchmarking-Initiative/Benchmark-Models-PEtab. AMICI's models are compiled
once, into the folder AMICI_MODELS, and that time is left out. The peer's time to its first hit is
its time over its hits, in PEER_SECONDS for each problem. Raise that for a steadier figure.
"""

import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import ppe_petab

import ppe_framework as ppe
from ppe_framework.likelihood.likelihood import Likelihood

FITTED = ("Bruno_JExpBot2016", "Boehm_JProteomeRes2014", "Sneyd_PNAS2002")
TIMED = (*FITTED, "Elowitz_Nature2000", "Bachmann_MSB2011")
HIT = 0.1  # in the log likelihood, from that at the nominal values, which are the best known fit


def peer_of(path):
    """pyPESTO's problem, its likelihood without any prior, and the nominal point."""
    from pypesto.petab import PetabImporter

    models = Path(os.environ.get("AMICI_MODELS", Path(tempfile.gettempdir(), "amici_models")))
    importer = PetabImporter.from_yaml(
        str(path), output_folder=str(models / path.stem), model_name=path.stem
    )
    problem = importer.create_problem()
    likelihood = importer.create_objective_creator().create_objective()
    likelihood.update_from_problem(
        problem.dim_full, problem.x_free_indices, problem.x_fixed_indices, problem.x_fixed_vals
    )
    return problem, likelihood, np.array(importer.petab_problem.x_nominal_free_scaled)


def seconds_each(call):
    """At points that differ enough for nothing to be remembered."""
    call(1.0)
    began, count = time.process_time(), 0
    while time.process_time() - began < 0.5 or count < 3:
        call(1 - 1e-3 * (1 + (count := count + 1) % 7))
    return (time.process_time() - began) / count


def jacobian_seconds(problem, peer, nominal):
    likelihood, point = Likelihood(problem), problem.parameters.start
    likelihood.calibrate(point)
    assert abs(problem.log_likelihood(problem.start) + peer(nominal)) < 1e-2
    ours = seconds_each(lambda factor: likelihood.expand(factor * point[None]))
    return ours, seconds_each(lambda factor: peer(factor * nominal, sensi_orders=(0, 1)))


def peer_seconds_to_hit(problem, best):
    """With how many hits that rests on. With none, it is a lower limit."""
    from pypesto import optimize

    optimizer, hits = optimize.FidesOptimizer(verbose=logging.ERROR), 0
    np.random.seed(1)  # noqa: NPY002  pyPESTO draws its starts from the global state
    began = time.process_time()
    while time.process_time() - began < float(os.environ.get("PEER_SECONDS", 20)):
        found = optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False)
        hits += -found.optimize_result.fval[0] > best - HIT
    return (time.process_time() - began) / max(hits, 1), hits


def ratios():
    logging.disable(logging.ERROR)
    for name in TIMED:
        path = Path(os.environ["PETAB_BENCHMARKS"], name, f"{name}.yaml")
        problem, (other, likelihood, nominal) = ppe_petab.problem(path), peer_of(path)
        ours, theirs = jacobian_seconds(problem, likelihood, nominal)
        times = f"{1e3 * ours:.3g} ms against AMICI's {1e3 * theirs:.3g}"
        yield f"{name}: a likelihood with its Jacobian, {times}", theirs / ours
        if name in FITTED:
            best, blind = problem.log_likelihood(problem.start), ppe_petab.problem(path, False)
            began = time.process_time()
            result = ppe.estimate(blind, "ml", seed=1)
            ours = time.process_time() - began
            assert blind.log_likelihood(result.best) > best - HIT
            theirs, hits = peer_seconds_to_hit(other, best)
            times = f"{ours:.3g} s against {theirs:.3g} to fides' first hit ({hits} hits)"
            yield f"{name}: the whole of ml with no start, {times}", theirs / ours
