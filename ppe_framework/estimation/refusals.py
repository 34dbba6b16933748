"""Where the data give no answer, the error that says exactly why."""

import numpy as np

from ppe_framework.base.errors import (
    ConvergenceError,
    IdentifiabilityError,
    UnsupportedError,
    listed,
)
from ppe_framework.estimation.answers import Answers
from ppe_framework.optimise.fit import no_freedom, unseen_parameters
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import MAX_MODES, Optima
from ppe_framework.posterior.landscape import LEFT_OUT, Landscape


def require_freedom(request: Answers, *, with_priors: bool) -> None:
    levels, parameters = request.problem.levels, request.problem.parameters
    if with_priors and (parameters.priors or not all(level.is_default for level in levels)):
        return  # whether the data can be fitted exactly shows only at the mode
    if levels and request.likelihood.size <= len(parameters.names):
        raise no_freedom(levels[0].name, request.likelihood.size)


def require_solution(request: Answers, objective: Objective, optima: Optima) -> None:
    parameters, best = request.problem.parameters, optima.best
    usable, place = np.isfinite(best.values), parameters.describe(best.points, 6)
    if usable and (unseen := unseen_parameters(objective, best)).any():
        names = np.array(parameters.names)[unseen].tolist()
        change = "they can change together" if len(names) > 1 else "it can change"
        raise IdentifiabilityError(
            f"The data do not determine {listed(names)}: near {place}, {change} without "
            "changing the fit. Fix a parameter, remove one, or give it a prior. If the fit is "
            "poor, try a better start.",
            names,
            request.best_only(best, names),
        )
    if not (usable and optima.converged):
        raise ConvergenceError(
            f"The solver did not converge, and stopped at {place}. Give a better start, or bounds.",
            request.best_only(best, parameters.names),
        )


def require_proper(request: Answers, landscape: Landscape) -> None:
    names = request.problem.parameters.names
    if tails := sorted(landscape.improper, key=lambda tail: -tail.height):
        sides = listed(
            (
                f"{names[tail.index]} has no {('lower', 'upper')[tail.side]} limit, as its density "
                f"levels off at {tail.height:.2g} of the peak"
                for tail in tails
            ),
            "; ",
            4,
        )
        doubtful = list(dict.fromkeys(names[tail.index] for tail in tails))
        raise IdentifiabilityError(
            f"The posterior is improper: {sides}. Give a bound or a prior that says what you know.",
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
