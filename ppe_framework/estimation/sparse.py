"""Run an estimator on a large joint problem as on one with groups, and put its result together."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import IdentifiabilityError, listed
from ppe_framework.base.types import Array
from ppe_framework.estimation.grouped import GroupedJob, GroupShared
from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.groups.joint import as_groups
from ppe_framework.groups.members import Members
from ppe_framework.groups.refusals import NeedsWhole
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.posterior.constants import support
from ppe_framework.problem.statement import Problem
from ppe_framework.results import group_refits
from ppe_framework.results.group_views import own_sources
from ppe_framework.results.result import Result
from ppe_framework.results.scores import Scores


def estimate_sparse(estimator: Estimator, job: Job) -> Result | None:
    """None where the data sets can't be taken one by one."""
    if not (regrouped := as_groups(job.problem)):
        return None
    request: dict[str, Any] = vars(job) | {"problem": regrouped.problem, "shared": GroupShared()}
    cells = {
        name: (code, i) for code, own in enumerate(regrouped.own) for i, name in enumerate(own)
    }
    ours = {f"own {i}[{code}]": name for name, (code, i) in cells.items()}
    try:
        result = estimator.estimate(GroupedJob(**request))
    except NeedsWhole:
        return None
    except IdentifiabilityError as error:
        if not (names := [ours[name] for name in error.parameters if name in ours]):
            raise
        raise IdentifiabilityError(
            f"The data do not determine {listed(names)}. Fix a parameter, remove one, or leave its "
            "data set out. If the fit is poor, try a better start.",
            names,
        ) from None
    assert result.members is not None
    checks = {k: replace(v, message=_renamed(v.message, ours)) for k, v in result.checks.items()}
    return Result(
        **_together(result, result.members, job.problem, cells) | dict[str, Any](checks=checks)
    )


class LateScores(Mapping[str, Any]):
    """The fields of `Scores`, found when they are first wanted. Data sets have these `sizes`."""

    def __init__(self, result: Result, sizes: list[int]) -> None:
        self.result, self.sizes = result, sizes

    def __getitem__(self, name: str) -> Any:
        value = getattr(self.result, name)
        return np.split(value, np.cumsum(self.sizes)[:-1]) if name == "residuals" else value

    def __iter__(self) -> Iterator[str]:
        return iter(Scores._fields)

    def __len__(self) -> int:
        return len(Scores._fields)


def _renamed(message: str, ours: Mapping[str, str]) -> str:
    message = re.sub(r"own \d+\[\d+\]", lambda found: ours[found[0]], message)
    return message.replace("random= in place of local=", "by= and random=")


def _together(
    result: Result, members: Members, problem: Problem, cells: Mapping[str, tuple[int, int]]
) -> dict[str, Any]:
    """The fields of the joint problem's result. `cells` has where each set's own parameters are."""
    codes, columns = np.array([*cells.values()]).T
    places = {name: i for i, name in enumerate([*cells, *result.names])}
    at = np.array([places[name] for name in problem.names])
    best = np.append(members.best[codes, columns], [*result.best.values()])[at]
    scores = LateScores(result, [one.observations.size for one in problem.datasets])
    record = result.contents(names=problem.names, problem=problem, members=None, redraw=None)
    record.update(best=dict(zip(problem.names, best.tolist(), strict=True)), posterior_draws=None)
    record.update(saved_scores=scores, chains=None, sampler_stats={})
    draws = group_refits.with_draws(result, members, result.options["draws"]).draws
    if result.approximation and (draws is None or not len(draws)):
        found = _closed_form(result.approximation, members, codes, columns, at, problem)
        drawn = partial(found.seeded_sample, result.options["draws"], result.seed)
        record.update(approximation=found, samples=drawn)
    elif draws is not None:
        samples = np.hstack([draws[:, codes, columns], result.samples])[:, at]
        record.update(
            approximation=None, samples=samples, linear_holds=result.linear_holds and False
        )
    return record


def _closed_form(
    found: Approximation,
    members: Members,
    codes: Array,
    columns: Array,
    at: Array,
    problem: Problem,
) -> Approximation:
    """Each source of error has columns for the shared parameters, and for its own data sets'."""
    size, width, at = len(found.centre), members.roots.shape[-1], at[: len(at) - len(found.levels)]
    sources = own_sources(found, members) % len(found.factors)
    turns = np.empty(len(sources), dtype=int)
    for source in np.unique(sources):
        turns[sources == source] = np.arange((sources == source).sum())
    factors = np.zeros((len(found.factors), len(at), size + width * (turns.max() + 1)))
    slopes = np.vstack([members.slopes[codes, columns, :size], np.eye(size)])
    factors[..., :size] = slopes[at] @ found.factors
    rows, own = (
        np.argsort(at)[: len(codes), None],
        size + width * turns[codes, None] + np.arange(width),
    )
    factors[sources[codes, None], rows, own] = members.roots[codes, columns]
    lower, upper = support(problem)[:, : len(at)]
    supports = found.supports
    if supports is not None:
        supports = np.hstack([np.full((2, len(codes)), [[-np.inf], [np.inf]]), supports])[:, at]
    centre = np.append(members.best[codes, columns], found.centre)[at]
    return replace(
        found, centre=centre, factors=factors, lower=lower, upper=upper, supports=supports
    )
