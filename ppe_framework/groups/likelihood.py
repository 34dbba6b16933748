"""The likelihood of a problem whose groups are eliminated, as a job and a sampler see it."""

from typing import Any, NoReturn

from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.likelihood.base import BaseLikelihood
from ppe_framework.problem.statement import Problem


class GroupLikelihood(BaseLikelihood):
    """Its `terms` do the work. A posterior sets the `cost` of its points, and counts them."""

    evaluations, cost = 0, 0.0

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.terms = terms = GroupTerms(problem, budget)
        super().__init__(problem, budget, [terms.noise], len(terms.y))
        self.cost = float(self.size)

    @property
    def is_batched(self) -> bool:
        return all(stack.graph for _, stack in self.terms.curves.stacks)

    def spend(self, count: int) -> None:
        self.budget.allow(self.evaluations + count)
        self.evaluations += count

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise UnsupportedError(
            "With groups, job.likelihood has no residuals or data unless the estimator's class has "
            "needs_residuals = True."
        )

    # The shared parameters alone have none of what the manual lists for a dense likelihood.
    residuals = linearise = log_density = information = weights = expected = simulate = _refuse
    data = noise_mean = property(_refuse)
