"""The kind of `Job` that a problem needs. The code for groups is imported only for them."""

from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.estimation.logarithms import in_suitable_coordinates
from ppe_framework.estimation.ordering import ordered
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

if TYPE_CHECKING:
    from ppe_framework.estimation.grouped import GroupedJob

MANY_SETS = 20  # from which a joint problem is quicker set by set, for all its calls of the models


def job_for(problem: Problem, *request: Any) -> Job:
    """From the fields of a `Request`."""
    if not problem.grouping:
        return Job(problem, *request)
    from ppe_framework.estimation.grouped import GroupedJob

    return GroupedJob(problem, *request)


def run(estimator: Estimator, job: Job) -> Result:
    if job.problem.grouping:
        from ppe_framework.estimation.routes import estimate_groups

        return estimate_groups(estimator, cast("GroupedJob", job))
    if len(job.problem.datasets) >= MANY_SETS:
        from ppe_framework.estimation.routes import estimate_sets

        if result := estimate_sets(estimator, job):
            return result
    return ordered(in_suitable_coordinates(estimator.estimate, job))


def restored(**fields: Any) -> Result:
    """From the fields of a `Record`."""
    if not (fields["problem"] and fields["problem"].grouping):
        return Result(**fields)
    from ppe_framework.estimation.routes import redraw_whole
    from ppe_framework.groups.members import Members
    from ppe_framework.results.groups.result import GroupedResult

    fields["members"] = fields["members"] and Members(**fields["members"])
    if fields["members"] and fields["members"].is_coupled:
        fields["redraw"] = partial(redraw_whole, fields["redraw"])
    return GroupedResult(**fields)
