"""The checks that come with an optimum."""

import numpy as np

from ppe_framework.checks import Check
from ppe_framework.numerics.goodness import goodness_of_fit
from ppe_framework.numerics.linear_algebra import covariance_root
from ppe_framework.numerics.objective import Local, Objective
from ppe_framework.numerics.search import Optima
from ppe_framework.problem.parameters import Parameters
from ppe_framework.results.approximation import Approximation

RIVAL_MASS = 0.02  # of the best optimum's


def data_checks(objective: Objective, optima: Optima, exact: bool) -> dict[str, Check]:
    """What holds for every method: the goodness of fit, an exact fit, and twins."""
    likelihood, best = objective.likelihood, optima.best
    parameters, checks = likelihood.parameters, {}
    if goodness := goodness_of_fit(likelihood, best.points, len(best.points)):
        checks["goodness_of_fit"] = goodness
    if exact:
        checks["exact_fit"] = Check(
            best.levels.min(),
            False,
            "The residuals are zero to rounding, so the estimated noise and the uncertainties are "
            "zero too. If the data have noise, state it: ppe.noise.Gaussian(sigma).",
        )
    if optima.twins:
        twin = min(optima.twins, key=lambda t: np.linalg.norm(best.root @ (t.points - best.points)))
        more = f" (and {len(optima.twins) - 1} more)" if len(optima.twins) > 1 else ""
        checks["twins"] = Check(
            len(optima.twins),
            True,
            f"A twin solution predicts the same: {parameters.describe(twin.points, 6)}{more}. "
            "This result is for the one reached from the start.",
        )
    return checks


def local_checks(parameters: Parameters, optima: Optima, found: Approximation) -> dict[str, Check]:
    """What a distribution about one optimum can't show: a bound, or a rival."""
    checks = {}
    std = np.sqrt(np.diag(found.cov))[: len(found.centre)]
    room = np.minimum(found.centre - found.lower, found.upper - found.centre) / (std + 1e-300)
    if np.isfinite(room).any() and np.isfinite([found.lower, found.upper]).any():
        near = ", ".join(np.array(parameters.names)[room < 2])
        message = (
            f"The estimate of {near} is at or within two standard uncertainties of a bound, which "
            "the stated mean and uncertainty ignore. The method 'auto' takes it into account."
        )
        checks["bounds"] = Check(room.min(), not near, message if near else "No bound is close.")
    masses = [np.exp(log_mass(other) - log_mass(optima.best)) for other in optima.others]
    rivals = [
        (mass, other)
        for mass, other in zip(masses, optima.others, strict=True)
        if mass > RIVAL_MASS and other.values < optima.best.values + 6
    ]
    if rivals:
        mass, rival = min(rivals, key=lambda pair: pair[1].values)
        checks["rival_optimum"] = Check(
            mass,
            False,
            f"Another optimum fits nearly as well: {parameters.describe(rival.points, 6)}. "
            "This result leaves it out; the method 'auto' weighs both.",
        )
    return checks


def log_mass(optimum: Local) -> float:
    """Laplace's estimate of the mass about an optimum, up to a constant."""
    return float(np.linalg.slogdet(covariance_root(optimum.root))[1] - optimum.values)
