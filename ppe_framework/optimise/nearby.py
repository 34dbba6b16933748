"""The linear answer next to a known optimum, with no search and no checks."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.fit import approximate, unseen_parameters
from ppe_framework.optimise.objective import Objective
from ppe_framework.problem.statement import Problem

TOLERANCE = 1e-4  # left to gain in the log likelihood: about 0.01 standard uncertainties


def linear_answer_near(problem: Problem, point: Array) -> Approximation | None:
    """N(a, V_a) about the least-squares solution downhill of `point`, if there is one."""
    likelihood = Likelihood(problem)
    if likelihood.is_reweighted or not likelihood.has_variance:
        return None
    likelihood.calibrate(point)
    objective = Objective(likelihood, posterior=False)
    found, converged = descend(objective, point[None], tolerance=TOLERANCE)
    optimum = found[0]
    if not (converged[0] and np.isfinite(optimum.values)):
        return None
    return None if unseen_parameters(objective, optimum).any() else approximate(objective, optimum)
