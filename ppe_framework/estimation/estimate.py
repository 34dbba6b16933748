"""The front door: `estimate`."""

import numbers
import platform
import secrets
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib.metadata import distributions, version
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.batches import scratch_space
from ppe_framework.base.budget import Budget, Exhausted
from ppe_framework.base.errors import CheckWarning, InputError
from ppe_framework.base.files import PathLike
from ppe_framework.base.options import require_count
from ppe_framework.base.progress import progress
from ppe_framework.base.registry import options_of
from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.estimation.jobs import job_for, run
from ppe_framework.estimation.redraw import redraw
from ppe_framework.models.odes.integrators import recording
from ppe_framework.optimise.backends import OWN_STEPS, Backends
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

DRAWS = 4000  # by default, which place the end of a 95% interval to about 0.04 u
MAX_SAMPLE_VALUES = 200_000_000  # draws times parameters: 1.6 GB


def estimate(
    problem: Problem,
    method: str | Estimator = "auto",
    *,
    draws: int | None = None,
    seed: int | None = None,
    max_seconds: float | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Result:
    """A distribution over the parameters of `problem`.

    Args:
        method: an estimator's name, or an object from `estimator(name, **options)`.
        draws: how many rows `Result.samples` has. By default 4,000, which in a costly run may be
            worth only 400 independent ones.
        seed: the same seed gives the same result. None draws one, which the result records.
        max_seconds: when to stop with a `ConvergenceError`, which holds what the run had.
        executor: a `concurrent.futures` executor or a Dask client, to call a model that takes one
            point at a time. The numbers are the same.
        checkpoint: a folder that keeps each such call, so that the same run resumes.
        options: the estimator's own; and for any, `solver=` and `search=`, each a plugin, its name,
            or a dict with `name` and its options.

    Warns:
        CheckWarning: once, if any check failed.
    """
    options |= {"executor": executor, "checkpoint": checkpoint}
    result = estimate_quietly(
        problem, method, draws=draws, seed=seed, max_seconds=max_seconds, **options
    )
    if failed := [check.message for check in result.checks.values() if not check.passed]:
        warnings.warn(" ".join(failed), CheckWarning, stacklevel=2)
    return result


def estimate_quietly(
    problem: Problem,
    method: str | Estimator,
    *,
    draws: int | None,
    seed: int | None,
    max_seconds: float | None = None,
    max_sampled: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Result:
    """`estimate`, for callers that show the checks themselves."""
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a ppe.Problem, and not {type(problem).__name__}.")
    is_default, draws = draws is None, DRAWS if draws is None else draws
    require_count("draws", draws, most=MAX_SAMPLE_VALUES // len(problem.names))
    require_count("seed", 0 if seed is None else seed, least=0)
    name, estimator = choose_estimator(method, options)
    backends = Backends.of(estimator)
    recorded = {"estimator": name, "draws": int(draws), **options_of(estimator)}
    if max_seconds is not None and not (isinstance(max_seconds, numbers.Real) and max_seconds > 0):
        raise InputError(f"max_seconds is {max_seconds!r}, but must be a positive number.")
    if (most := recorded.get("max_evaluations")) is not None:
        require_count("max_evaluations", most)
    size = sum(dataset.observations.size for dataset in problem.datasets)
    with ExitStack() as stack:
        if executor is not None or checkpoint is not None:
            from ppe_framework.estimation.calls import calling  # most fits need neither's imports

            seed = stack.enter_context(calling(problem, executor, checkpoint, seed))
        seed = secrets.randbelow(2**31) if seed is None else int(seed)
        rng, budget = np.random.default_rng(seed), Budget(most, max_seconds, max_sampled)
        versions = _versions(name)
        stack.enter_context(recording(backends.usage.ran))
        job = job_for(problem, int(draws), seed, rng, name, recorded, versions, budget, redraw)
        job = replace(job, has_default_effort=is_default and most is None, backends=backends)
        stack.enter_context(progress("Fitting", has_phases=True))
        try:
            # Points of our own choosing overflow all the time.
            with np.errstate(all="ignore"), scratch_space(size):
                return _with_what_ran(run(estimator, job), job)
        except (Exhausted, KeyboardInterrupt) as cause:
            job.cut_short(cause)


def _with_what_ran(result: Result, job: Job) -> Result:
    backends, given = job.backends, job.options
    backends.require_used(job.method)
    if not isinstance(result, Result):  # the kit says what is wrong with that
        return result
    options = dict(result.options)
    for kind, one in ({"solver": OWN_STEPS} | backends.usage.ran).items():
        name = one if isinstance(one, str) else given.get(kind) or registry.name_of(one)
        options[kind] = name
    versions = _versions(*map(options.get, ("solver", "search", "integrator")))
    versions |= result.versions
    checks = {**result.checks, **backends.checks()}
    return type(result)(**result.contents(options=options, versions=versions, checks=checks))


def choose_estimator(method: str | Estimator, options: dict[str, Any]) -> tuple[str, Estimator]:
    """The estimator that `method` and `options` describe, and its name."""
    if isinstance(method, str):
        return method.rpartition(":")[2], registry.estimator(method, **options)
    if isinstance(method, type) or not isinstance(method, Estimator):
        raise InputError(f"method is {method!r}, but must be a name or ppe.estimator(name).")
    if options:
        raise InputError(
            f"Give {', '.join(options)} to ppe.estimator(), or choose the method by name."
        )
    return registry.name_of(method), method


def _versions(*used: Any) -> dict[str, str]:
    """Of the core, and of the plugins with these names, or these mappings with a name."""
    names = {one.get("name") if isinstance(one, Mapping) else one for one in used}
    versions = {"python": platform.python_version()} | core_versions()
    for plugin in registry.installed().plugins:
        if plugin.name in names and not plugin.fault:
            versions |= {plugin.provider: plugin.version} | _module_versions(plugin.needs)
    return versions


@cache
def core_versions() -> dict[str, str]:
    """Of the packages that every result rests on. The dict is shared, so copy it to change it."""
    return {name: version(name) for name in ("ppe-framework", "numpy", "scipy")}


@cache
def _module_versions(modules: tuple[str, ...]) -> dict[str, str]:
    # A module that is not named as its distribution is has no version to record.
    return {name: found.version for name in modules for found in distributions(name=name)}
