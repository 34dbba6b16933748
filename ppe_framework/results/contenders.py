"""A rival's best fit as that of a problem without groups, which is what nesting is judged on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.posterior.nesting import embedding
from ppe_framework.problem.grouping import SPREAD, correlation_name, some_of
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.result import Result
from ppe_framework.results.storage.problems import has_likelihood

MOST_LOCAL = 100


def parameter_count(result: Result) -> int:
    """As the information criteria count them."""
    grouping = result.problem.grouping
    return len(result.names) + (grouping.local_count if grouping else 0)


@dataclass(frozen=True)
class Contender:
    """Each local value is a parameter of `likelihood`, and a population has shrunk to its centre.

    `population` says, by the name of each spread and correlation, what kind it is.
    """

    label: Any
    result: Result
    likelihood: Likelihood
    values: Array
    population: Mapping[str, Any]

    @classmethod
    def of(cls, label: Any, result: Any) -> "Contender | None":
        problem, best, population = result.problem, dict(result.best), {}
        if not has_likelihood(problem):
            return None
        if (grouping := problem.grouping) and grouping.local:
            if grouping.random or grouping.local_count > MOST_LOCAL or not result.members:
                return None
            from ppe_framework.groups.whole import as_whole

            for name, own in result.groups.best.items():
                best |= {grouping.name_of(name, code): value for code, value in enumerate(own)}
            problem = as_whole(problem, None)
        elif grouping:
            codes = grouping.labels.codes.tobytes()
            population = {
                name + SPREAD: (codes, name in grouping.lognormal) for name in grouping.random
            }
            population |= {correlation_name(*pair): (codes, False) for pair in grouping.pairs}
            problem = _at_centre(problem, population)
        values = np.array([best[name] for name in problem.names])
        return cls(label, result, Likelihood(problem), values, population)

    @property
    def count(self) -> int:
        return parameter_count(self.result)

    @property
    def has_one_level(self) -> bool:
        """Whether its likelihood depends on one sum of squares alone."""
        is_plain = self.likelihood.is_least_squares and not self.population
        return is_plain and self.likelihood.counts.tolist() == [self.likelihood.size]

    def place_in(self, other: "Contender") -> Array | None:
        """The values at which `other` is this fit, if it is a special case of that."""
        if self.likelihood.size != other.likelihood.size:  # they differ in the errors that x shares
            return None
        held = other.population.keys() - other.result.names
        if held or not self.population.items() <= other.population.items():
            return None
        return embedding(self.likelihood, self.values, other.likelihood, other.values)


def _at_centre(problem: Any, population: Mapping[str, Any]) -> Problem:
    names = [name for name in problem.parameters.names if name not in population]
    parameters = some_of(problem.parameters, names)
    return assembled((problem.datasets[0].plain,), parameters, problem.levels)
