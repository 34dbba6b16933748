"""Run an estimator on a few groups as one ordinary problem, and take its result apart again."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import Error, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.estimation.findings import OWN_SOLVER
from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.estimation.request import Shared
from ppe_framework.groups.effects import Effects
from ppe_framework.groups.forms import square
from ppe_framework.groups.members import Members
from ppe_framework.groups.refusals import NeedsWhole
from ppe_framework.groups.starts import Starts
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.groups.whole import as_whole
from ppe_framework.problem.grouping import Grouping, rough_noise
from ppe_framework.problem.statement import Problem
from ppe_framework.results.grouped import GroupedResult
from ppe_framework.results.result import Result
from ppe_framework.results.scores import scores

MOST_LOCAL = 300


def estimate_whole(estimator: Estimator, job: Job, cause: NeedsWhole) -> Result:
    problem, grouping = job.problem, job.problem.grouping
    assert grouping is not None
    if grouping.random or grouping.local_count > MOST_LOCAL:
        raise UnsupportedError(
            f"{job.method} can treat this problem only with local= for up to {MOST_LOCAL} values, "
            f"and without random=. {cause}"
        ) from None
    terms, points = GroupTerms(problem, job.budget), None
    with suppress(Error):
        rough = Effects(terms.with_noise(rough_noise(terms.noise, terms.y)), False)
        points = Starts(rough, job.solver(OWN_SOLVER), None).best().points
    request: dict[str, Any] = vars(job) | {"problem": as_whole(problem, points), "shared": Shared()}
    whole = Job(**request)
    return _taken_apart(estimator.estimate(whole), problem, grouping)


def _taken_apart(result: Result, problem: Problem, grouping: Grouping) -> Result:
    first, found = grouping.local_count, result.approximation
    order = [grouping.local.index(name) for name in grouping.names]

    def by_group(values: Array, fixed: Array | float) -> Array:
        """`(first, ...)` to `(g, q, ...)`."""
        table = np.zeros((*values.shape[1:], *grouping.is_fixed.shape)) + fixed
        table[..., ~grouping.is_fixed] = np.moveaxis(values, 0, -1)
        return np.moveaxis(table[..., order], (-2, -1), (0, 1))

    best = by_group(np.array([*result.best.values()])[:first], grouping.limits[0])
    slopes, roots = np.zeros((first, len(problem.names))), np.zeros((first, first))
    draws: Array = np.moveaxis(by_group(result.samples.T[:first], grouping.limits[0]), -1, 0)
    if found:
        size, draws = len(found.centre) - first, draws[:0]
        root = square(np.roll(found.root, size, axis=0))
        slopes[:, :size], roots = (
            root[size:, :size] @ np.linalg.inv(root[:size, :size]),
            root[size:, size:],
        )
        names = ("centre", "lower", "upper", "supports", "stated")
        own = {name: getattr(found, name) for name in names}
        own = {name: value[..., first:] for name, value in own.items() if value is not None}
        found = replace(
            found, factors=np.array([square(one[first:]) for one in found.factors]), **own
        )
    levels = np.full(len(grouping), len(problem.levels) - 1)
    dof = result.dof if problem.levels else found.known_dof if found else np.inf
    members = Members(
        best, by_group(slopes, 0), by_group(roots, 0), levels, dof, np.empty(0), draws, True
    )
    record = result.contents(samples=result.samples, saved_scores=scores(result)._asdict())
    for name in ("samples", "chains", "posterior_draws"):
        record[name] = None if record[name] is None else record[name][..., first:]
    for name in ("no_variance", "heavy_tailed", "faint"):
        record[name] = tuple(one for one in record[name] if one in problem.names)
    record |= {"names": problem.names, "best": {name: result.best[name] for name in problem.names}}
    record |= {"approximation": found, "problem": problem, "members": members, "redraw": None}
    return GroupedResult(**record)
