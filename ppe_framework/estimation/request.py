"""What a call of `estimate` asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.optima import Optima
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.problem.statement import Problem
from ppe_framework.results.record import Redraw


@dataclass
class Shared:
    """What one run finds once, whichever estimators take part in it.

    `fitted` is how many parameters the data set, and not a prior.
    """

    likelihood: Likelihood | None = None
    mode: Optima | None = None
    posterior: Posterior | None = None
    fitted: float | None = None


@dataclass(frozen=True, eq=False)
class Request:
    """The `problem`, how many `draws` are wanted, and `rng`, the only source of randomness."""

    problem: Problem
    draws: int
    seed: int
    rng: np.random.Generator
    method: str
    options: Mapping[str, Any]
    versions: Mapping[str, str]
    budget: Budget = field(default_factory=Budget)
    redraw: Redraw | None = None
    shared: Shared = field(default_factory=Shared)
    has_default_effort: bool = False  # neither `draws` nor a budget was given
    backends: Backends = field(default_factory=Backends)

    @property
    def likelihood(self) -> Likelihood:
        self.shared.likelihood = self.shared.likelihood or Likelihood(self.problem, self.budget)
        return self.shared.likelihood
