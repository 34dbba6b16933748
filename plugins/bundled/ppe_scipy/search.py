"""SciPy's differential evolution, as the search for the best optimum."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution

from ppe_framework.plugin import Array, SearchTask, require_count

SETTLED = 0.1  # the spread of the population's log densities, from which a descent is quicker
DESCENTS = 24  # from the leaders of as many generations, so that rivals of the best are kept


@dataclass(frozen=True, kw_only=True)
class DifferentialEvolution:
    """`population` is the number of members for each parameter that is searched."""

    population: int = 20
    generations: int = 200

    def __post_init__(self) -> None:
        require_count("population", self.population, least=5)
        require_count("generations", self.generations)

    def search(self, task: SearchTask) -> None:
        first = task.sample(self.population * len(task.names))
        # A side with no bound ends where the plausible values do.
        lower = np.where(np.isfinite(task.lower), task.lower, first.min(axis=0))
        upper = np.where(np.isfinite(task.upper), task.upper, first.max(axis=0))
        # In these units, arcsinh is a logarithm over the decades that the members span.
        units = np.quantile(np.abs(first), 0.1, axis=0) + 1e-6 * (upper - lower) + 1e-300
        leaders = []

        def points(members: Array) -> Array:
            return np.clip(units * np.sinh(members), lower, upper)

        def note(intermediate_result: Any) -> None:
            leaders.append(intermediate_result.x.copy())

        differential_evolution(
            lambda members: task.values(points(members.T)),
            np.arcsinh(np.array([lower, upper]) / units).T,
            strategy="rand1bin",  # slower than SciPy's default, and less easily trapped
            maxiter=self.generations,
            tol=0,
            atol=SETTLED,
            init=np.arcsinh(first / units),
            rng=task.rng,
            callback=note,
            polish=False,
            updating="deferred",
            vectorized=True,
        )
        picks = np.linspace(len(leaders) - 1, 0, task.starts or DESCENTS).astype(int)
        task.descend(points(np.unique(np.array(leaders)[picks], axis=0)))
