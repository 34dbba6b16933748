"""The kind of `Job` that a problem needs. The code for groups is imported only for them."""

from typing import Any

from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.estimation.ordering import ordered
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

MANY_SETS, MANY_PARAMETERS = 20, 100  # from which a joint problem is solved set by set


def job_for(problem: Problem, *request: Any) -> Job:
    """From the fields of a `Request`."""
    if not problem.grouping:
        return Job(problem, *request)
    from ppe_framework.estimation.grouped import GroupedJob

    return GroupedJob(problem, *request)


def run(estimator: Estimator, job: Job) -> Result:
    problem = job.problem
    if len(problem.datasets) >= MANY_SETS and len(problem.parameters.names) >= MANY_PARAMETERS:
        from ppe_framework.estimation.sparse import estimate_sparse

        if result := estimate_sparse(estimator, job):
            return result
    if not problem.grouping:
        return ordered(estimator.estimate(job))
    from ppe_framework.estimation.whole import estimate_whole
    from ppe_framework.groups.refusals import NeedsWhole

    try:
        return estimator.estimate(job)
    except NeedsWhole as cause:
        return estimate_whole(estimator, job, cause)


def restored(**fields: Any) -> Result:
    """From the fields of a `Record`."""
    if not (fields["problem"] and fields["problem"].grouping):
        return Result(**fields)
    from ppe_framework.groups.members import Members
    from ppe_framework.results.grouped import GroupedResult

    fields["members"] = fields["members"] and Members(**fields["members"])
    return GroupedResult(**fields)
