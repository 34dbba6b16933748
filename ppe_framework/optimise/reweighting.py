"""Least squares under noise whose weights follow the prediction, or parameters of its own."""

from itertools import product

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.linear_algebra import triangle
from ppe_framework.base.links import linked, unlinked
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import Steps, descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.fit import least_squares_optima, solve
from ppe_framework.optimise.least_squares import Solver
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima, distance
from ppe_framework.optimise.search import Search

RUNG = 0.7  # of a ladder, in a parameter's logarithm or logit
RUNGS = 20  # to either side of its start
MOST_ROUNDS = 100
SETTLED = 1e-5  # standard uncertainties


def first_points(objective: Objective, solver: Solver, starts: int | None) -> Array:
    """Starts for the likelihood itself: the optima under rough weights, the best first, each with
    noise parameters that suit it. Failing those, the problem's own start.
    """
    likelihood = objective.likelihood
    rough, size = likelihood.rough(), likelihood.parameters.model_size
    start = likelihood.parameters.start
    optima = least_squares_optima(Objective(rough, posterior=False), solver, start[:size], starts)
    likelihood.limits[:, :size], likelihood.walls[:, :size] = rough.limits, rough.walls
    likelihood.bands = rough.bands
    objective.take_limits()
    found = [np.append(one.points, start[size:]) for one in (optima.best, *optima.others[:5])]
    points, values = with_suitable_noise(objective, np.array(found))
    if not np.isfinite(values).any():
        points, values = with_suitable_noise(objective, _towards_support(objective, points[0]))
        points, values = points[np.argsort(values)[:3]], np.sort(values)[:3]
    if not np.isfinite(values).any():
        raise _no_density(likelihood, found[0])
    return points[np.isfinite(values)]


def with_suitable_noise(objective: Objective, points: Array) -> tuple[Array, Array]:
    """The best of a ladder of values for each noise parameter in turn, and about the objective."""
    parameters, points = objective.likelihood.parameters, objective.clip(points)
    free = np.flatnonzero(parameters.of_noise & ~parameters.given)
    values = np.empty(len(points)) if len(free) else objective.values(points)
    for i, j in product(range(len(points)), free):
        points[i, j], values[i] = _climb_ladder(objective, points[i], int(j))
    return points, values


def _climb_ladder(objective: Objective, point: Array, j: int) -> tuple[float, float]:
    """All rungs at once where that is cheap, and else those about the best so far."""
    likelihood, rungs = objective.likelihood, np.arange(-RUNGS, RUNGS + 1)
    support, start = likelihood.supports[:, j], likelihood.parameters.start[j]
    unit = RUNG if np.isfinite(support).any() else (abs(start) or 1) / 3
    tried, table = np.tile(point, (len(rungs), 1)), np.full(len(rungs), np.nan)
    origin, best, reach = linked(point[j], support), RUNGS, 1 + int(3000 / likelihood.cost)
    tried[:, j] = unlinked(origin + unit * rungs, support)
    while (new := np.isnan(table) & (np.abs(rungs - rungs[best]) <= reach)).any():
        table[new] = objective.values(objective.clip(tried[new]))
        # Far out on a plateau a descent would have no slope to follow.
        best = int(np.nanargmin(table + 0.15 * np.abs(rungs)))
    low, middle, high = table[[max(best - 1, 0), best, min(best + 1, 2 * RUNGS)]]
    vertex = np.nan_to_num((low - high) / (2 * (low - 2 * middle + high))).clip(-0.5, 0.5)
    value = unlinked(origin + unit * (rungs[best] + vertex), support)
    return float(np.clip(value, objective.lower[j], objective.upper[j])), middle


def _towards_support(objective: Objective, point: Array) -> Array:
    """Least squares can predict what the noise rules out, such as a negative mean. Try the way
    to the start, and each parameter moved alone.
    """
    parameters = objective.likelihood.parameters
    line = point + np.geomspace(0.01, 1, 8)[:, None] * (parameters.start - point)
    alone = np.diag(point)[: parameters.model_size]
    return np.vstack([line, *(point + share * alone for share in (-2, -1.1, -0.5, 1))])


def _no_density(likelihood: Likelihood, point: Array) -> InputError:
    terms = likelihood.pointwise(point[None], np.ones((1, len(likelihood.counts))))[0]
    index = int(np.argmin(np.isfinite(terms)))
    part = next(part for part in likelihood.parts if index < part.rows.stop)
    index -= part.rows.start
    return InputError(
        f"The model gives {part.term.expected(point[part.columns])[index]:g} for "
        f"{part.term.dataset.observations.place(index)} near its best fit, where the noise "
        f"({part.term.noise.describe()}) has no density. Choose a start= or bounds= that avoid "
        "this, mask that value, or use noise with a floor: ppe.noise.Proportional(floor=None)."
    )


def reweighted_optima(
    likelihood: Likelihood, solver: Solver, start: Array | None, starts: int | None
) -> tuple[Objective, Optima, Array]:
    """Least squares with weights from its own solution: that last objective, its optima, and the
    whole point, whose noise parameters are the likeliest for that solution.
    """
    true = Objective(likelihood, posterior=False, squares=False)
    point = first_points(true, solver, starts)[0] if start is None else start
    for _ in range(3):
        objective, optimum, converged, point = _fixed_point(true, solver, point)
        optima = Search(objective, optimum, converged).run(starts)
        if distance(optimum, optima.best.points) < 1e-3:
            break
        point = np.append(optima.best.points, point[len(optimum.points) :])
    else:
        optima.converged = False
    return objective, optima, point


def _fixed_point(
    true: Objective, solver: Solver, point: Array
) -> tuple[Objective, Local, bool, Array]:
    likelihood = true.likelihood
    size, share, last = likelihood.parameters.model_size, 1.0, np.inf
    held = ~likelihood.parameters.of_noise[None]
    for _ in range(MOST_ROUNDS):
        if size < len(point):
            point = descend(true, point[None], held=held, tolerance=1e-11)[0].points[0]
        objective = Objective(likelihood.frozen(point), posterior=False)
        optimum, converged = solve(objective, solver, point[:size])
        moved = float(distance(optimum, point[:size]))
        if not moved > SETTLED:
            return objective, optimum, converged, np.append(optimum.points, point[size:])
        share, last = share / 2 if moved > last else min(1.2 * share, 1), moved
        point = np.append(point[:size] + share * (optimum.points - point[:size]), point[size:])
    return objective, optimum, False, point


def settle(likelihood: Likelihood, fit: Array, points: Array, data: Array) -> tuple[Array, Array]:
    """Take each of the model's `points` to where least squares on its row of `data` gives back the
    weights that it was given. The noise's parameters and levels stay at those in `fit`.
    Says which arrived.
    """
    size, total = points.shape[1], len(likelihood.parameters.names)
    objective, weights = Objective(likelihood, posterior=False), likelihood.weights(fit[total:])
    points = np.hstack([points, np.tile(fit[size:total], (len(points), 1))])
    active = np.arange(len(points))
    gains, shares = np.full(len(points), np.inf), np.ones(len(points))
    for _ in range(MOST_ROUNDS):
        for rows in (active[some] for some in likelihood.batches(len(active))):
            residuals, jacobian = (
                one * weights for one in likelihood.linearise(points[rows], data[rows])
            )
            gradient, none = np.vecdot(jacobian, residuals[:, None]), np.zeros(len(rows))
            here = Local(points[rows], none.copy(), gradient, triangle(jacobian), none).screened()
            steps = Steps(objective, here)
            shares[rows] /= 1 + (steps.gain > gains[rows])
            gains[rows] = np.where(np.isfinite(here.values), steps.gain, np.nan)
            step = steps.take(np.arange(len(rows)), none)[0] * shares[rows, None]
            points[rows] = objective.clip(points[rows] + step)
        if not len(active := active[gains[active] > 1e-5]):
            break
    return points[:, :size], gains <= 1e-5
