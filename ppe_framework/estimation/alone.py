"""Each group that is in doubt, fitted by itself with the general engine."""

from collections import defaultdict
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import (
    ConvergenceError,
    IdentifiabilityError,
    UnsupportedError,
    listed,
)
from ppe_framework.base.linear_algebra import covariance_root, stiffened, triangle
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.estimation.grouped import GroupedJob
from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.estimation.request import Request
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import Arrow
from ppe_framework.groups.doubts import kept_in_order, tamed
from ppe_framework.groups.fitting import Fitter
from ppe_framework.groups.forms import square
from ppe_framework.groups.whole import grouped, one_alone
from ppe_framework.priors.terms import make_term
from ppe_framework.problem.grouping import some_of
from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.statement import Problem
from ppe_framework.results.groups.refits import with_draws
from ppe_framework.results.result import Result

OF_THE_DATA = ("goodness_of_fit", "residuals")  # checks that are made on all the groups at once

Kind = TypeVar("Kind", bound=Job)


def job_like(kind: type[Kind], job: Job, problem: Problem) -> Kind:
    """The same request for another problem."""
    names = [one.name for one in fields(Request) if one.name not in ("problem", "shared")]
    return kind(problem, **{name: getattr(job, name) for name in names})


def one_by_one(
    estimator: Estimator, job: GroupedJob, result: Result, fitter: Fitter, refuses: bool = False
) -> Result:
    """`result`, with the values and the failed checks of each doubtful group from its own fit.

    For a posterior, the other groups give the shared parameters a prior, and otherwise those are
    held. A group that determines nothing fails a check, unless the whole fit `refuses` it.
    """
    if not (fitter.doubts.groups.any() and result.members):
        return result
    grouping, codes = grouped(job.problem).grouping, np.flatnonzero(fitter.doubts.groups)
    members = with_draws(result, result.members, job.draws, fitter.doubts.groups)
    peak = job.shared.peak if members.draws is not None else None
    problem, points = kept_in_order(fitter.anchor), tamed(fitter.anchor)
    for i, name in enumerate(grouping.parameters.names):
        points[:, i] = result.best.get(name, points[:, i])
    best, roots, failed = members.best.copy(), members.roots.copy(), defaultdict(list)
    is_faint, is_endless = np.zeros((2, *best.shape), dtype=bool)
    columns = np.array([grouping.names.index(name) for name in grouping.local])
    with progress("Fitting the doubtful groups") as report:
        for done, code in enumerate(codes.tolist()):
            report(done / len(codes))
            shared = (
                _cavity(peak.marginal.anchor, code) if peak else some_of(problem.parameters, ())
            )
            free = columns[~grouping.is_fixed[code]]  # which come first in its own fit
            names = [grouping.name_of(grouping.names[column], code) for column in free]
            alone = job_like(Job, job, one_alone(problem, code, points, result.best, shared))
            try:
                own = estimator.estimate(alone)
            except (IdentifiabilityError, ConvergenceError, UnsupportedError) as error:
                if job.budget.has_ended or (refuses and isinstance(error, IdentifiabilityError)):
                    raise
                failed["determined"].append(f"There is no answer for {listed(names)}. {error}")
                is_endless[code, free] = True
                if members.draws is not None:
                    members.draws[:, code, free] = np.nan
                continue
            best[code, free] = [own.best[name] for name in names]
            is_faint[code, free] = np.isin(names, own.faint)
            is_endless[code, free] = np.isin(names, own.infinite_std)
            if members.draws is not None:
                members.draws[:, code, free] = _paired(own, result, len(members.draws))[
                    :, : len(free)
                ]
            elif own.approximation:
                roots[code][np.ix_(free, free)] = square(own.approximation.root[: len(free)])
            for name, check in own.checks.items():
                if not check.passed and name not in OF_THE_DATA:
                    failed[name].append(f"Group {grouping.labels.labels[code]}: {check.message}")
    checks = dict(result.checks)
    for name, messages in failed.items():
        before = [checks[name].message] if name in checks and not checks[name].passed else []
        checks[name] = Check(len(messages), False, listed(before + messages, " ", 5))
    members = replace(members, best=best, roots=roots, is_faint=is_faint, is_endless=is_endless)
    return replace(result, members=members, checks=checks)


def _cavity(anchor: Anchor, code: int) -> Parameters:
    """The shared parameters, with the Gaussian prior that all but one group give them.

    Its curvature is theirs. At the mode their slope is minus that group's, which places its centre.
    """
    from scipy.stats import Covariance, multivariate_normal

    terms, rows = anchor.terms, anchor.eliminated.rows[0].copy()
    shared = some_of(terms.problem.parameters, [terms.names[i] for i in terms.free])
    if not shared.names:
        return shared
    rows[:, np.flatnonzero(terms.sets == code)] *= 1e-3  # in case no other group has a say
    root = square(covariance_root(stiffened(triangle(rows), Arrow(anchor, 0).stiffness)))
    slope = anchor.data.slope[terms.free, 0, code]
    centre = anchor.setting.centres[terms.free, 0] + root @ (root.T @ slope)
    prior = multivariate_normal(centre, Covariance.from_cholesky(root * np.sign(root.diagonal())))
    return replace(shared, priors=(make_term(prior, shared.names, {}, "The other groups"),))


def _paired(own: Result, result: Result, count: int) -> Array:
    """`count` draws of `own`, each in the place of one of `result` with like shared parameters.

    They are matched in rank, along the direction that says most about the group's first value.
    """
    draws, names = own.samples[:count], [name for name in own.names if name in result.names]
    mine, theirs = (
        one.samples[:count, [one.names.index(name) for name in names]] for one in (own, result)
    )
    sizes = mine.std(axis=0) + 1e-300
    ranks = draws[:, 0].argsort().argsort()
    direction = np.linalg.lstsq((mine - mine.mean(axis=0)) / sizes, ranks)[0] / sizes
    return draws[(mine @ direction).argsort()][(theirs @ direction).argsort().argsort()]
