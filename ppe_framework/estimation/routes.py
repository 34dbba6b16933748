"""How an estimator gets to a problem with groups. The route is chosen before it runs.

- A few local values are written out, for the general engine.
- Otherwise the groups are eliminated, once `groups.doubts` has tested what that assumes.
- A doubt about the shared parameters has them written out after all, if they are not too many.
- For a population, errors that all the groups share become shared parameters.
- Each group that is in doubt goes to the general engine by itself.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.budget import Exhausted
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import (
    ConvergenceError,
    IdentifiabilityError,
    InputError,
    UnsupportedError,
)
from ppe_framework.base.types import Array
from ppe_framework.estimation.alone import job_like, one_by_one
from ppe_framework.estimation.findings import SolverChoice, check_starts
from ppe_framework.estimation.grouped import GroupedJob
from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.checks import bias_check
from ppe_framework.groups.common import with_common_errors
from ppe_framework.groups.doubts import kept_in_order, open_values, tamed
from ppe_framework.groups.fitting import Fitter
from ppe_framework.groups.forms import selected, square
from ppe_framework.groups.joint import as_groups
from ppe_framework.groups.members import Members, own_levels
from ppe_framework.groups.refusals import not_determined, obstacle
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.groups.whole import as_whole, grouped
from ppe_framework.optimise.fit import Fit
from ppe_framework.problem.grouping import Grouping
from ppe_framework.problem.order import group_pairs
from ppe_framework.results.groups.refits import with_draws
from ppe_framework.results.groups.result import GroupedResult
from ppe_framework.results.groups.views import Views
from ppe_framework.results.record import Record, Redraw
from ppe_framework.results.result import Result
from ppe_framework.results.scores import FitScores

# Local values. The general engine's cost grows with their cube, and elimination's in proportion.
FEW_LOCAL = 16  # up to which it is as quick
DOUBTED_LOCAL = 100  # up to which it takes seconds, even with rivals or open ends
MOST_LOCAL = 300  # up to which it is better than a refusal


class CommonErrorsJob(GroupedJob):
    """The only priors are those of the common errors, which belong to the likelihood."""

    def fit(
        self, solver: SolverChoice = None, starts: int | None = None, start: Array | None = None
    ) -> Fit:
        return self.laplace(solver, starts)

    def maximum(self, solver: SolverChoice = None, starts: int | None = None) -> Fit:
        return self.laplace(solver, starts)


def estimate_groups(estimator: Estimator, job: GroupedJob) -> Result:
    grouping = grouped(job.problem).grouping
    reason = _why_written_out(estimator, job)
    uses_prior = getattr(estimator, "uses_prior", True)
    if reason and grouping.random and (problem := with_common_errors(job.problem, uses_prior)):
        wider = job_like(GroupedJob if uses_prior else CommonErrorsJob, job, problem)
        if not _why_written_out(estimator, wider):
            return _without_common_errors(_run(estimator, wider), job)
    if reason and (grouping.random or grouping.local_count > MOST_LOCAL):
        raise UnsupportedError(
            f"{job.method} can treat this problem only with local= for up to {MOST_LOCAL} values, "
            f"and without random=. {reason}"
        )
    if reason or (not grouping.random and 0 < grouping.local_count <= FEW_LOCAL):
        if not (anchor := _rough_fit(estimator, job)):
            return _written_out(estimator, job, None, {})
        is_open = open_values(anchor)
        # A group that loses one parameter of its shape sets the others loose. It then has endless
        # modes, which would slow all the other groups.
        of_shape = is_open[~anchor.terms.is_linear[: len(is_open)]]
        is_lost = of_shape.any(axis=0) & (len(of_shape) > 1)
        if reason or is_lost.all() or not is_lost.any():
            bias = bias_check(anchor, is_open.sum(axis=0) == 0)
            return _written_out(estimator, job, anchor, bias)
    fitter = _verified(estimator, job)
    if _is_better_whole(fitter):
        bias = bias_check(fitter.anchor, ~fitter.doubts.groups)
        return _written_out(estimator, job, fitter.anchor, bias)
    result = estimator.estimate(job)
    return one_by_one(estimator, job, result, fitter, grouping.local_count <= FEW_LOCAL)


def estimate_sets(estimator: Estimator, job: Job) -> Result | None:
    """A joint problem as one with groups, or None, before the estimator has run, if it is better
    left as it is.
    """
    if not (problem := as_groups(job.problem)):
        return None
    regrouped = job_like(GroupedJob, job, problem)
    if _why_written_out(estimator, regrouped):
        return None
    if _is_better_whole(fitter := _verified(estimator, regrouped)):
        return None
    result = one_by_one(estimator, regrouped, _run(estimator, regrouped), fitter)
    assert result.members is not None
    views = Views(result, grouped(problem), with_draws(result, result.members, job.draws))
    sizes = [one.observations.size for one in job.problem.datasets]
    return replace(views.written_out(job.problem), saved_scores=LateScores(result, sizes))


class LateScores(Mapping[str, Any]):
    """The fields of `FitScores`, found when they are first wanted. Data sets have these `sizes`."""

    def __init__(self, result: Result, sizes: list[int]) -> None:
        self.result, self.sizes = result, sizes

    def __getitem__(self, name: str) -> Any:
        value = getattr(self.result, name)
        return np.split(value, np.cumsum(self.sizes)[:-1]) if name == "residuals" else value

    def __iter__(self) -> Iterator[str]:
        return iter(FitScores._fields)

    def __len__(self) -> int:
        return len(FitScores._fields)


def redraw_whole(redraw: Redraw, record: Record, least: int, most: int) -> Array | None:
    """The `Redraw` of groups that were written out."""
    try:
        whole = GroupedResult(**record.contents()).written_out(uses_prior=True)
    except UnsupportedError:  # a file holds no code
        return None
    draws = redraw(whole, least, most)
    return None if draws is None else draws[:, -len(record.names) :]


def _why_written_out(estimator: Estimator, job: GroupedJob) -> str:
    if getattr(estimator, "needs_residuals", False):
        return "This method needs the residuals in all the parameters at once."
    if job.backends.solver:
        return "A solver needs the residuals in all the parameters at once. Leave out solver=."
    return obstacle(job.likelihood.terms)


def _verified(estimator: Estimator, job: GroupedJob) -> Fitter:
    uses_prior = getattr(estimator, "uses_prior", True)
    return job.fitter(None, job.options.get("starts"), uses_prior)


def _is_better_whole(fitter: Fitter) -> bool:
    is_doubted = not all(check.passed for check in fitter.doubts.checks.values())
    return is_doubted and fitter.terms.grouping.local_count <= DOUBTED_LOCAL


def _rough_fit(estimator: Estimator, job: GroupedJob) -> Anchor | None:
    """A start in which each group has been searched by itself, and its components are in order.

    Linear local parameters need no search.
    """
    terms, uses_prior = job.likelihood.terms, getattr(estimator, "uses_prior", True)
    check_starts(starts := job.options.get("starts"))
    if terms.is_linear[: terms.own].all() and not group_pairs(terms.dataset):
        return None
    try:
        return Fitter(terms, uses_prior).search(job.backends, starts).best()
    except InputError:  # the model fails at every start that was tried
        return None


def _run(estimator: Estimator, job: Job) -> Result:
    try:
        return estimator.estimate(job)
    except (Exhausted, KeyboardInterrupt) as cause:
        job.cut_short(cause)


def _written_out(
    estimator: Estimator, job: GroupedJob, anchor: Anchor | None, checks: dict[str, Check]
) -> Result:
    problem = as_whole(kept_in_order(anchor), tamed(anchor)) if anchor else as_whole(job.problem)
    terms, whole = job.likelihood.terms, job_like(Job, job, problem)
    try:
        result = _run(estimator, whole)
    except ConvergenceError as error:
        error.result = error.result and _taken_apart(error.result, terms)
        raise
    except IdentifiabilityError as error:
        error.result = error.result and _taken_apart(error.result, terms)
        cells = np.isin(_local_names(terms.grouping), error.parameters)
        if cells.sum() == len(error.parameters) > 0:
            raise not_determined(terms.grouping, cells.T, error.result) from None
        raise
    return _taken_apart(replace(result, checks={**result.checks, **checks}), terms)


def _without_common_errors(result: Result, job: Job) -> Result:
    """As draws of the problem's own names, with which those of the groups' values go."""
    members = result.members
    assert members is not None
    first, names = len(result.names) - len(job.problem.names), job.problem.names
    result = replace(result, approximation=None, posterior_draws=None, linear_holds=False)
    members = with_draws(result, members, job.draws)
    record = result.contents(names=names, problem=job.problem, redraw=None, dof=result.dof + first)
    record["best"] = {name: result.best[name] for name in names}
    record["members"] = replace(members, slopes=members.slopes[..., first:])
    record["samples"] = result.samples[:, first:]
    record["chains"] = None if result.chains is None else result.chains[..., first:]
    return GroupedResult(**record)


def _local_names(grouping: Grouping) -> Array:
    """`(g, l)`."""
    codes = range(len(grouping))
    return np.array([[grouping.name_of(name, code) for name in grouping.local] for code in codes])


def _taken_apart(result: Result, terms: GroupTerms) -> Result:
    """The inverse of `Views.written_out`."""
    problem, grouping, found = terms.problem, terms.grouping, result.approximation
    first, order = grouping.local_count, [grouping.local.index(name) for name in grouping.names]

    def by_group(values: Array, fixed: Array | float) -> Array:
        """`(first, ...)` to `(g, q, ...)`."""
        table = np.zeros((*values.shape[1:], *grouping.is_fixed.shape)) + fixed
        table[..., ~grouping.is_fixed] = np.moveaxis(values, 0, -1)
        return np.moveaxis(table[..., order], (-2, -1), (0, 1))

    best = by_group(np.array([*result.best.values()])[:first], grouping.limits[0])
    slopes, roots = np.zeros((first, len(problem.names))), np.zeros((first, first))
    record, draws = result.contents(samples=result.samples), np.empty((0, *best.shape))
    if found:
        size = len(found.centre) - first
        root = square(np.roll(found.root, size, axis=0))
        sizes = np.abs(root[:size]).max(axis=1, keepdims=True, initial=1e-300)
        slopes[:, :size] = root[size:, :size] @ np.linalg.pinv(root[:size, :size] / sizes) / sizes.T
        roots, found = root[size:, size:], selected(found, range(first, first + size))
    else:
        draws = np.moveaxis(by_group(result.samples.T[:first], grouping.limits[0]), -1, 0)
    dof = result.dof if problem.levels else found.known_dof if found else np.inf
    names = _local_names(grouping)[:, order]
    marks = (np.isin(names, marked) for marked in (result.faint, result.infinite_std))
    spread = by_group(slopes, 0), by_group(roots, 0)
    members = Members(best, *spread, own_levels(terms), dof, np.empty(0), draws, True, *marks)
    for name in ("samples", "chains", "posterior_draws"):
        record[name] = None if record[name] is None else record[name][..., first:]
    for name in ("no_variance", "heavy_tailed", "faint"):
        record[name] = tuple(one for one in record[name] if one in problem.names)
    record |= {"names": problem.names, "best": {name: result.best[name] for name in problem.names}}
    record |= {"approximation": found, "problem": problem, "members": members}
    record["redraw"] = result.redraw and partial(redraw_whole, result.redraw)
    return GroupedResult(**record)
