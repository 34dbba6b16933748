"""What every likelihood states, whether it is dense or has its groups eliminated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ppe_framework.base.budget import Budget
from ppe_framework.base.effort import affordable
from ppe_framework.noise.base import Noise
from ppe_framework.problem.statement import Problem


class BaseLikelihood(ABC):
    """A job, a posterior and a sampler need no more than this.

    Attributes:
        size: the number of residuals, m.
        lowest: the point with the least squares so far, for a run that is cut short.
        has_residuals: whether no model gives log densities, so that least squares can apply.
        is_curve: whether every model predicts values of y.
        failures: at how many of the `evaluations` the model raised or gave NaN.
        last_failure: a sentence on what it last raised, if it ever did.
    """

    has_residuals = is_curve = True
    failures = property(lambda self: 0)
    last_failure = property(lambda self: "")

    def __init__(
        self, problem: Problem, budget: Budget, noises: Sequence[Noise], size: int
    ) -> None:
        self.problem, self.parameters, self.budget = problem, problem.parameters, budget
        self.noises, self.size, self.lowest = noises, size, problem.parameters.start
        self.has_edges = any(noise.edges is not None for noise in noises)

    @property
    @abstractmethod
    def evaluations(self) -> int:
        """How many points it has been evaluated at."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Of one point, as an `Evaluator` counts it. A clock would make results irreproducible."""

    @property
    @abstractmethod
    def is_batched(self) -> bool:
        """Whether the model takes many points in one call."""

    @property
    def is_cost_known(self) -> bool:
        """A model that is called point by point may take a microsecond or an hour."""
        return self.is_batched

    @property
    def count(self) -> int:
        """How many observations there are."""
        return self.size

    @property
    def is_additive(self) -> bool:
        return all(noise.additive for noise in self.noises)

    @property
    def has_variance(self) -> bool:
        return all(noise.finite_variance for noise in self.noises)

    def affordable(self, least: int, most: int) -> int:
        """How many to take of something that costs evaluations: `most` if they are cheap, falling
        to `least` for large data or a model that takes one point at a time.
        """
        return affordable(self.cost, least, most)
