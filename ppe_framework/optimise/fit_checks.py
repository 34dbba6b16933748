"""The checks that come with an optimum."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import listed
from ppe_framework.base.linear_algebra import covariance_root, triangle, upper_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.bands import band_checks
from ppe_framework.optimise.goodness import goodness_of_fit
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima, distance, log_mass
from ppe_framework.optimise.residual_checks import residual_checks
from ppe_framework.problem.levels import are_pooled

NOTABLE_MASS = 0.02  # of the best optimum's


def data_checks(
    objective: Objective, optima: Optima, exact: bool, true: tuple[Likelihood, Array] | None = None
) -> dict[str, Check]:
    """What holds for every method: the goodness of fit, the residuals, an exact fit, and twins.

    Where `objective` has frozen weights, `true` is the likelihood itself, and the point in it.
    """
    likelihood, best = objective.likelihood, optima.best
    judged, point = true or (likelihood, best.points)
    parameters, checks = likelihood.parameters, {}
    if goodness := goodness_of_fit(judged, point, fitted_count(objective, best)):
        checks["goodness_of_fit"] = goodness
    if are_pooled(likelihood.problem.datasets):
        checks["shared_noise"] = Check(
            1,
            False,
            "A data set or column has so few values that it could be fitted exactly, so all share "
            "one noise level. If their noise differs, state it, or name groups that share one.",
        )
    if exact:
        checks |= exact_fit_check(best.levels.min())
    else:
        checks |= residual_checks(judged, replace(best, points=point))
    for name, others, opening in (
        ("twins", optima.twins, "A twin solution predicts the same"),
        ("aliases", optima.aliases, "An alias fits these x as well, but differs between them"),
    ):
        if others:
            nearest = min(others, key=lambda one: float(distance(best, one.points)))
            more = f" (and {len(others) - 1} more)" if len(others) > 1 else ""
            message = f"{opening}: {parameters.describe(nearest.points, 6)}{more}."
            checks[name] = Check(len(others), True, f"{message} To get that one, start there.")
    return checks | band_checks(likelihood)


def exact_fit_check(level: float) -> dict[str, Check]:
    message = (
        "The residuals are zero to rounding, so the estimated noise and the uncertainties are "
        "zero too. If the data have noise, state it: ppe.noise.Gaussian(sigma)."
    )
    return {"exact_fit": Check(level, False, message)}


def fitted_count(objective: Objective, optimum: Local) -> float:
    """How many parameters the data set. One that a prior sets counts for nothing."""
    if objective.prior is None:
        return objective.likelihood.parameters.model_size
    likelihood = objective.likelihood
    rows = likelihood.information(optimum.points) * likelihood.weights(optimum.levels)
    prior_root = objective.prior.expand(optimum.points[None])[2][0]
    size = likelihood.parameters.model_size
    rows, prior_root = rows[:size], prior_root[:size, :size]
    spread = covariance_root(upper_root(np.vstack([triangle(rows), prior_root])))
    return len(spread) - float(((prior_root @ spread) ** 2).sum())


def bounds_check(likelihood: Likelihood, found: Approximation) -> dict[str, Check]:
    names, limits = likelihood.parameters.names, np.array([found.lower, found.upper])
    room = np.abs(found.shifts(limits)[0]).min(axis=0)[: len(names)]
    if not np.isfinite(room).any():
        return {}
    room /= np.sqrt(np.diag(found.cov))[: len(names)] + 1e-300
    near = listed(np.array(names)[room < 2])
    message = (
        f"The estimate of {near} is at or within two standard uncertainties of a bound, or of "
        "where the model fails, which the stated mean and uncertainty ignore. The method "
        "'auto' takes it into account."
    )
    return {"bounds": Check(room.min(), not near, message if near else "No bound is close.")}


def local_checks(objective: Objective, optima: Optima, found: Approximation) -> dict[str, Check]:
    """What a distribution about one optimum can't show: a bound, or a rival."""
    parameters, checks = objective.likelihood.parameters, bounds_check(objective.likelihood, found)
    if not objective.likelihood.is_additive:
        checks |= _zero_mean_check(objective.likelihood, found)
    own = log_mass(objective, optima.best) if optima.others else 0
    masses = [np.exp(log_mass(objective, other) - own) for other in optima.others]
    rivals = [
        (mass, other)
        for mass, other in zip(masses, optima.others, strict=True)
        if mass > NOTABLE_MASS and other.values < optima.best.values + 6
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


def _zero_mean_check(likelihood: Likelihood, found: Approximation) -> dict[str, Check]:
    """A mean count can't be negative, which acts as a bound."""
    size = len(likelihood.parameters.names)
    if not (vanished := likelihood.vanished(found.centre[:size])).any():
        return {}
    rows = likelihood.information(found.centre[:size])[:, vanished]
    leverage = ((found.root[:size].T @ rows) ** 2).sum()
    message = (
        "The best fit has a mean count of zero, which acts as a bound that the stated "
        "uncertainty ignores. The method 'auto' takes it into account."
    )
    return {"bounds": Check(0, False, message)} if leverage > 0.01 else {}
