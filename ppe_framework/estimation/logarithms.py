"""A run on a problem in logarithms, with its result given back in the user's own parameters."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.budget import Exhausted
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import ConvergenceError, IdentifiabilityError, listed
from ppe_framework.base.types import Array
from ppe_framework.estimation.job import Job
from ppe_framework.estimation.request import Shared
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.problem.logarithms import Restated, in_logarithms
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

LOOSE = np.log(10)  # the uncertainty of a logarithm, beyond which not even the decade is known


def in_suitable_coordinates(estimate: Callable[[Job], Result], job: Job) -> Result:
    """`estimate(job)`, in logarithms if its problem calls for them."""
    if not (restated := in_logarithms(job.problem)):
        return estimate(job)
    inner = replace(job, problem=restated.problem, shared=Shared())
    try:
        try:
            return _restored(estimate(inner), restated, job.problem)
        except (Exhausted, KeyboardInterrupt) as cause:
            inner.cut_short(cause)
    except (ConvergenceError, IdentifiabilityError, KeyboardInterrupt) as error:
        if (result := getattr(error, "result", None)) is not None:
            error.result = _restored(result, restated, job.problem)  # type: ignore[union-attr]
        if isinstance(error, IdentifiabilityError):
            error.parameters = _own_names(error.parameters, restated, job.problem)
        raise


def _restored(result: Result, restated: Restated, problem: Problem) -> Result:
    size, total = len(restated.order), len(problem.names)
    order = np.append(restated.order, np.arange(size, total))
    is_log = np.append(restated.is_log, np.zeros(total - size, dtype=bool))
    limits = np.tile([[-np.inf], [np.inf]], total)
    limits[:, :size] = problem.parameters.lower, problem.parameters.upper

    def own(values: Any) -> Any:
        if values is None:
            return None
        values = values[..., order]
        return np.where(is_log, np.exp(values * is_log).clip(*limits), values)

    record = result.contents(
        names=problem.names, problem=problem, samples=lambda: own(result.samples)
    )
    record["best"] = dict(
        zip(problem.names, own(np.array([*result.best.values()])).tolist(), strict=True)
    )
    record |= {name: own(record[name]) for name in ("chains", "posterior_draws")}
    for name in ("no_variance", "heavy_tailed", "faint"):
        record[name] = _own_names(record[name], restated, problem)
    if (found := result.approximation) and result.uses_prior:
        # A posterior that is Gaussian in the logarithms has another mean and spread than its own
        # linear answer, so its draws stand for it.
        record |= {"approximation": None, "posterior_draws": None, "meaning": "inverse"}
        record["linear_holds"] = None if result.linear_holds is None else False
    elif found:
        width = len(found.centre)
        record["approximation"] = _exponentiated(found, order[:width], is_log[:width], own)
        is_loose = is_log & (np.sqrt(np.diag(found.cov))[order] > LOOSE)
        if loose := np.array(problem.names)[is_loose].tolist():
            message = (
                f"The data do not determine {listed(loose)} to within a factor of ten, so those "
                "intervals are only rough. The method 'auto' gives the limits that the data set."
            )
            record["checks"] = {**result.checks, "determined": Check(len(loose), False, message)}
    return Result(**record)


def _exponentiated(
    found: Approximation, order: Array, is_log: Array, own: Callable[[Array], Array]
) -> Approximation:
    centre, lower, upper = (
        own(np.append(one, found.levels))[: len(order)]
        for one in (found.centre, found.lower, found.upper)
    )
    slopes = np.where(is_log, centre, 1)
    supports = (
        np.array([[-np.inf], [np.inf]]) if found.supports is None else found.supports[:, order]
    )
    return replace(
        found,
        centre=centre,
        factors=found.factors[:, order] * slopes[:, None],
        lower=lower,
        upper=upper,
        supports=np.where(is_log, np.array([[0], [np.inf]]), supports),
        stated=None if found.stated is None else found.stated[:, order] * slopes,
    )


def _own_names(names: tuple[str, ...], restated: Restated, problem: Problem) -> tuple[str, ...]:
    own = dict(zip(np.array(restated.problem.names)[restated.order], problem.names, strict=False))
    return tuple(own.get(name, name) for name in names)
