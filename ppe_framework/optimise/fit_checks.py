"""The checks that come with an optimum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import listed
from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle, upper_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.goodness import goodness_of_fit
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima, distance, log_mass
from ppe_framework.optimise.residual_checks import residual_checks
from ppe_framework.problem.levels import are_pooled
from ppe_framework.problem.statement import Problem

NOTABLE_MASS = 0.02  # of the best optimum's: about what a 95% interval leaves out on one side
BINDING = 0.01  # the leverage of mean counts of zero. With less they hardly move the fit
TOO_SHORT = 0.15  # standard uncertainties at an interval's end, with which 95% covers about 93%


def data_checks(
    optima: Optima, exact: bool, true: tuple[Likelihood, Array] | None = None
) -> dict[str, Check]:
    """What holds for every method: the goodness of fit, the residuals, an exact fit, and twins.

    Where the objective has frozen weights, `true` is the likelihood itself, and the point in it.
    """
    objective, likelihood, best = optima.objective, optima.objective.likelihood, optima.best
    judged, point = true or (likelihood, best.points)
    checks = {}
    if goodness := goodness_of_fit(judged, point, fitted_count(objective, best)):
        checks["goodness_of_fit"] = goodness
    for part in judged.parts:
        checks |= part.term.checks(point[part.columns])
    is_flat = objective.is_posterior and judged.problem.default_prior == "flat"
    if is_flat and not judged.has_residuals and judged.parameters.flat.any():
        names = listed(np.array(judged.parameters.names)[judged.parameters.flat])
        checks["flat_prior"] = Check(1, True, f"The prior is flat in {names}, within any bounds.")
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
    return with_advice(checks, likelihood.problem) | twin_checks(optima) | objective.domain.checks()


def misfit_advice(problem: Problem) -> str:
    """A model may know the usual cause of its own misfit. It is to follow another sentence."""
    texts = (getattr(one.model, "misfit_advice", "") for one in problem.datasets)
    return "".join(f" {text}" for text in dict.fromkeys(texts) if text)


def with_advice(checks: dict[str, Check], problem: Problem) -> dict[str, Check]:
    advice = misfit_advice(problem)
    return {
        name: replace(check, message=check.message + advice)
        if name in ("goodness_of_fit", "residuals") and not check.passed
        else check
        for name, check in checks.items()
    }


def twin_checks(optima: Optima) -> dict[str, Check]:
    """A second solution fails its check, unless it is only a relabelling or a start chooses."""
    likelihood, best, checks = optima.objective.likelihood, optima.best, {}
    parameters, models = likelihood.parameters, [one.model for one in likelihood.problem.datasets]
    is_guessed = any(hasattr(model, "guess") or hasattr(model, "rough_start") for model in models)
    stated = parameters.given if is_guessed else parameters.is_meant
    for name, labels, solutions, opening in (
        ("twins", optima.twins, optima.equivalents, "A twin solution predicts the same"),
        ("aliases", (), optima.aliases, "An alias fits these x as well, but differs between them"),
    ):
        moves = (abs(one.points - best.points) > np.minimum(best.std, one.std) for one in solutions)
        open_ones = [
            one
            for one, moved in zip(solutions, moves, strict=True)
            if moved.any() and not stated[moved].any()
        ]
        if shown := open_ones or solutions or labels:
            nearest = min(shown, key=lambda one: float(distance(best, one.points)))
            count = len(labels) + len(solutions)
            more = f" (and {count - 1} more)" if count > 1 else ""
            advice = "The data can't choose between them, so give a start or bounds that do."
            advice = advice if open_ones else "To get that one, start there."
            message = f"{opening}: {parameters.describe(nearest.points, 6)}{more}. {advice}"
            checks[name] = Check(count, not open_ones, message)
    return checks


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


def bounds_check(found: Approximation, names: Sequence[str]) -> dict[str, Check]:
    """For the first parameters of `found`, which have these `names`."""
    return room_check(room_to_bounds(found)[: len(names)], names)


def room_to_bounds(found: Approximation) -> Array:
    """In standard uncertainties, `(n,)`."""
    gaps = np.abs(found.shifts(np.array([found.lower, found.upper]))[0]).min(axis=0)
    return gaps / (np.sqrt(np.diag(found.cov))[: len(gaps)] + 1e-300)


def room_check(room: Array, names: Sequence[str]) -> dict[str, Check]:
    if not np.isfinite(room).any():
        return {}
    near = listed(np.array(names)[room < 2])
    message = (
        f"The estimate of {near} is at or within two standard uncertainties of a bound, or of "
        "where the model fails, which the stated mean and uncertainty ignore. The method "
        "'auto' takes it into account."
    )
    return {"bounds": Check(np.nanmin(room), not near, message if near else "No bound is close.")}


def local_checks(optima: Optima, found: Approximation) -> dict[str, Check]:
    """What a distribution about one optimum can't show: a bound, or a rival."""
    objective = optima.objective
    parameters = objective.likelihood.parameters
    checks = bounds_check(found, parameters.names)
    if not objective.likelihood.is_additive:
        checks |= _vanished_check(objective.likelihood, found)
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


def noise_check(likelihood: Likelihood, found: Approximation) -> dict[str, Check]:
    """Whether the noise's parameters are known well enough for the uncertainties that rest on them.

    If log u has the variance v, then u has 1 / (2 v) degrees of freedom, by Satterthwaite's
    approximation. The intervals allow only for those of one scale.
    """
    parameters, size = likelihood.parameters, likelihood.parameters.model_size
    has_shape = (parameters.of_noise & (likelihood.exponents == 0)).any()
    if not (likelihood.has_variance and (has_shape or parameters.of_noise.sum() > 1)):
        return {}
    shifts = np.zeros((len(found.centre) - size, len(found.centre)))
    shifts[:, size:] = 1e-3 * triangle(found.factors[-1, size:])
    values = found.shifted(np.vstack([shifts, -shifts])).clip(found.lower, found.upper)
    logs = np.empty((len(values), size))
    for some in likelihood.batches(len(values)):
        points, levels = np.split(values[some], [len(parameters.names)], axis=1)
        rows = likelihood.information(points)[:, :size] * likelihood.weights(levels)[:, None]
        logs[some] = np.log(
            lengths(covariance_root(triangle(np.nan_to_num(rows, posinf=0, neginf=0))))
        )
    variances = (np.subtract(*np.split(logs, 2)) ** 2).sum(axis=0) / 2e-3**2
    worst = int(np.nan_to_num(variances).argmax())
    excess = float(interval_shortfall(variances[worst], found.known_dof))
    if not excess > TOO_SHORT:
        return {}
    message = (
        f"The noise's parameters are so uncertain that the uncertainty of "
        f"{parameters.names[worst]} is itself uncertain by {np.sqrt(variances[worst]):.0%}. This "
        "method leaves that out, so its intervals are too short. Use the method 'auto'."
    )
    return {"noise": Check(excess, False, message)}


def no_curvature_check(is_exact: bool) -> dict[str, Check]:
    message = (
        "The log likelihood has no curvature at its maximum, as at a corner or a bound, so "
        "the uncertainties come from its slopes. The method 'auto' needs neither."
    )
    return {"information": Check(0, is_exact, message)}


def interval_shortfall(variance: Array, dof: Array | float) -> Array:
    """In u, of a 95% interval on `dof` degrees of freedom, where log u has this `variance`."""
    return stdtrit(0.5 / variance, 0.975) - stdtrit(dof, 0.975)


def _vanished_check(likelihood: Likelihood, found: Approximation) -> dict[str, Check]:
    """A mean count can't be negative, which acts as a bound."""
    size = len(likelihood.parameters.names)
    if not (vanished := likelihood.vanished(found.centre[:size])).any():
        return {}
    rows = likelihood.information(found.centre[:size])[:, vanished]
    return zero_mean_check(((found.root[:size].T @ rows) ** 2).sum())


def zero_mean_check(leverage: float) -> dict[str, Check]:
    """From the `leverage` of the values whose mean is zero."""
    message = (
        "The best fit has a mean count of zero, which acts as a bound that the stated "
        "uncertainty ignores. The method 'auto' takes it into account."
    )
    return {"bounds": Check(0, False, message)} if leverage > BINDING else {}
