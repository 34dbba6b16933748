"""Where the data give no answer, the error that says exactly why."""

import numpy as np

from ppe_framework.base.errors import (
    ConvergenceError,
    IdentifiabilityError,
    InputError,
    UnsupportedError,
    listed,
)
from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle, undetermined
from ppe_framework.estimation.answers import Answers
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.fit import is_exact, no_freedom, unseen_parameters
from ppe_framework.optimise.fit_checks import misfit_advice
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import MAX_MODES, Optima
from ppe_framework.posterior.landscape import LEFT_OUT, Landscape

RUN_OFF = " If a parameter has run off to a huge or tiny value, the method 'auto' gives its limit."
FEW = 10  # parameters, which are fitted even to too few values, to name the ones at fault


def require_freedom(request: Answers, *, with_priors: bool) -> None:
    levels, parameters = request.problem.levels, request.problem.parameters
    size, count = parameters.model_size, request.likelihood.size
    free = np.array(parameters.names[:size])[parameters.flat[:size] | (not with_priors)].tolist()
    if len(free) > max(count, FEW):
        raise IdentifiabilityError(
            f"{count} value(s) can't determine {len(free)} parameters: {listed(free)}. Fix "
            "some, remove some, or give them priors and use a method for the posterior.",
            free,
        )
    stated = [term for term in parameters.priors if not term.is_default]
    if with_priors and (stated or not all(level.is_default for level in levels)):
        return  # whether the data can be fitted exactly shows only at the mode
    names = request.problem.names[parameters.model_size :]
    if names and request.likelihood.size <= parameters.model_size:
        raise no_freedom(names[-1], request.likelihood.size)


def require_maximum(request: Answers, objective: Objective, best: Local) -> None:
    """Refuse where the likelihood rises for ever: as a scale shrinks, or as outcomes separate."""
    likelihood, names = objective.likelihood, np.array(objective.likelihood.parameters.names)
    if len(scales := names[objective.collapsed(best)]) and not is_exact(objective, best):
        raise InputError(
            f"The likelihood rises without limit as {listed(scales)} takes the scatter to 0, "
            "because the model can fit some of the values exactly. Give it to the noise model as "
            "known, or give it a bound, such as the resolution of the readings."
        )
    if objective.prior or likelihood.is_additive or not np.isfinite(best.values):
        return
    if (certain := likelihood.vanished(best.points)).any():
        size = likelihood.parameters.model_size
        rows = likelihood.information(best.points)[:size]
        loose = undetermined(triangle(rows * ~certain), likelihood.derivative_errors[:size] + 1e-7)
        loose &= lengths(covariance_root(triangle(rows))) > 10 * np.abs(best.points[:size])
        loose &= np.isinf(objective.domain.working[:, :size]).all(axis=0)
        if doubtful := names[:size][loose & (best.points[:size] != 0)].tolist():
            raise IdentifiabilityError(
                f"The likelihood has no maximum: the data are separated, so the fit improves for "
                f"ever as {listed(doubtful)} run off and make {certain.sum()} outcomes certain. "
                "Use the method 'auto', which gives an interval.",
                doubtful,
                request.best_only(best, doubtful),
            )


def require_solution(request: Answers, optima: Optima) -> None:
    objective, parameters, best = (
        optima.objective,
        optima.objective.likelihood.parameters,
        optima.best,
    )
    require_maximum(request, objective, best)
    usable, place = np.isfinite(best.values), parameters.describe(best.points, 6)
    if usable and (unseen := unseen_parameters(objective, best)).any():
        names = np.array(parameters.names)[unseen].tolist()
        change = "they can change together" if len(names) > 1 else "it can change"
        raise IdentifiabilityError(
            f"The data do not determine {listed(names)}: near {place}, {change} without "
            "changing the curve, so more data at the same x would not help. Fix a parameter, "
            "remove one, or give it a prior. If the fit is poor, try a better start."
            + RUN_OFF * (not objective.is_posterior)
            + misfit_advice(request.problem),
            names,
            request.best_only(best, names),
        )
    if not (usable and optima.converged):
        raise ConvergenceError(
            f"The solver did not converge, and stopped at {place}. Give a better start, or bounds."
            + misfit_advice(request.problem),
            request.best_only(best, parameters.names),
        )


def require_proper(request: Answers, landscape: Landscape) -> None:
    names = request.problem.parameters.names
    if tails := sorted(landscape.improper, key=lambda tail: -tail.height):
        sides = listed(
            (
                f"{names[tail.index]} has no {('lower', 'upper')[tail.side]} limit, as values far "
                f"out stay {tail.height:.2g} times as likely as the best"
                for tail in tails
            ),
            "; ",
            4,
        )
        doubtful = list(dict.fromkeys(names[tail.index] for tail in tails))
        raise IdentifiabilityError(
            f"The data leave a parameter open: {sides}. Under a flat prior the posterior is then "
            "improper. Give a bound or a prior that says what you know"
            + ("." if request.likelihood.is_bare else ", or use the default prior 'jeffreys'."),
            doubtful,
            request.best_only(landscape.modes[0].optimum, doubtful),
        )
    if landscape.left_out > LEFT_OUT:
        raise UnsupportedError(
            f"The posterior has more than {MAX_MODES} modes that matter, which no method here can "
            "weigh. If some differ only by a sign or a period, give bounds that keep one."
        )
    prior = landscape.objective.prior
    for index in (i for mode in landscape.modes if prior for i in prior.unresolved(mode.point)):
        raise UnsupportedError(
            f"The prior of {names[index]} has much of its mass closer to its edge than floating "
            "point can resolve, and the data allow that. Use a milder prior, or give a bound."
        )
