"""Least squares under noise whose weights follow the prediction, or parameters of its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ppe_framework.base.errors import START_OR_BOUNDS, InputError, Message
from ppe_framework.base.links import linked, unlinked
from ppe_framework.base.quadratics import blank, dot, solve_free
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.stepping import Goal, Rules, State, advance, iterate
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.fit import least_squares_optima, solve
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima, distance

RUNG = 0.7  # of a ladder, in a parameter's logarithm or logit
RUNGS = 20  # to either side of its start
MOST_ROUNDS = 100  # of reweighting. Weights that have not settled by then never will
SETTLED = 1e-5  # standard uncertainties


def first_points(
    objective: Objective, backends: Backends, starts: int | None
) -> tuple[Objective, Array]:
    """Starts for the likelihood itself: the optima under rough weights, the best first, each with
    noise parameters that suit it. Failing those, the problem's own start. The objective comes back
    within the domain that their search found.
    """
    likelihood = objective.likelihood
    rough, size = likelihood.rough(), likelihood.parameters.model_size
    start = likelihood.parameters.start
    optima = least_squares_optima(Objective(rough, posterior=False), backends, start[:size], starts)
    objective = objective.within(optima.objective.domain)
    found = [np.append(one.points, start[size:]) for one in (optima.best, *optima.others[:5])]
    points, values = with_suitable_noise(objective, np.array(found))
    if likelihood.parameters.given.any() and (
        objective.logarithms.any() or not likelihood.has_variance
    ):
        # Least squares can lead far from a start that the noise favours, as with angles that wrap.
        own, value = with_suitable_noise(objective, start[None])
        if value[0] < values.min():
            points, values = np.vstack([own, points]), np.append(value, values)
    if not np.isfinite(values).any():
        points, values = with_suitable_noise(objective, _towards_support(objective, points[0]))
        points, values = points[np.argsort(values)[:3]], np.sort(values)[:3]
    if not np.isfinite(values).any():
        raise _no_density(likelihood, found[0])
    return objective, points[np.isfinite(values)]


def with_suitable_noise(objective: Objective, points: Array) -> tuple[Array, Array]:
    """The best of a ladder of values for each noise parameter in turn, and about the objective."""
    parameters, points = objective.likelihood.parameters, objective.clip(points)
    free = np.flatnonzero(parameters.of_noise & ~parameters.given)
    values = np.empty(len(points)) if len(free) else objective.values(points)
    for i, j in product(range(len(points)), free):
        found = _best_guess(objective, points[i], int(j))
        points[i, j], values[i] = found or _climb_ladder(objective, points[i], int(j))
    return points, values


def _best_guess(objective: Objective, point: Array, j: int) -> tuple[float, float] | None:
    """Of those that the noise makes from the residuals, if it makes any."""
    for part in objective.likelihood.parts:
        for one, column in zip(part.term.noise.parameters, part.own, strict=True):
            if column == j and one.guesses:
                guesses = one.guesses(part.term.data - part.term.expected(point[part.columns]))
                tried = objective.clip(
                    np.where(np.arange(len(point)) == j, guesses[:, None], point)
                )
                values = objective.values(tried)
                return tried[values.argmin(), j], values.min()
    return None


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
    return float(objective.clip(tried[best])[j]), table[best]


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
        Message(
            f"The model gives {part.term.expected(point[part.columns])[index]:g} for ",
            part.term.dataset.observations.element(index),
            f" near its best fit, where the noise ({part.term.noise.describe()}) has no density. "
            "Choose a ",
            START_OR_BOUNDS,
            " that avoid this, mask that value, or use noise with a floor: "
            "ppe.noise.Proportional(floor=None).",
        )
    )


def reweighted_optima(
    true: Objective, backends: Backends, start: Array | None, starts: int | None
) -> tuple[Optima, Array]:
    """Iteratively reweighted least squares: the optima under the last weights, and the whole point,
    whose noise parameters are the likeliest for that solution under the `true` objective.
    """
    point = start
    if point is None:
        true, (point, *_) = first_points(true, backends, starts)
    for _ in range(3):
        first, point = _fixed_point(true, backends, point)
        optima = backends.search(first, starts)
        if distance(first.best, optima.best.points) < 1e-3:
            return optima, point
        point = np.append(optima.best.points, point[len(first.best.points) :])
    return replace(optima, converged=False), point


def _fixed_point(true: Objective, backends: Backends, point: Array) -> tuple[Optima, Array]:
    likelihood = true.likelihood
    size, share, last = likelihood.parameters.model_size, 1.0, np.inf
    held = ~likelihood.parameters.of_noise[None]
    for _ in range(MOST_ROUNDS):
        if size < len(point):
            point = descend(true, point[None], held=held, tolerance=1e-11)[0].points[0]
        frozen = Objective(likelihood.frozen(point), posterior=False).within(true.domain)
        found = solve(frozen, backends, point[:size])
        optimum, true = found.best, true.within(found.objective.domain)
        moved = float(distance(optimum, point[:size]))
        if not moved > SETTLED:
            return found, np.append(optimum.points, point[size:])
        share, last = share / 2 if moved > last else min(1.2 * share, 1), moved
        point = np.append(point[:size] + share * (optimum.points - point[:size]), point[size:])
    return replace(found, converged=False), point


def settle(likelihood: Likelihood, fit: Array, points: Array, data: Array) -> tuple[Array, Array]:
    """Take each of the model's `points` to where least squares on its row of `data` gives back the
    weights that it was given. The noise's parameters and levels stay at those in `fit`.

    Says which arrived. No function has that point as its minimum, so the steps of Fisher's scoring
    are judged by the length of the step that is left.
    """
    size, total = points.shape[1], len(likelihood.parameters.names)
    weights, held = likelihood.weights(fit[total:]), fit[size:total]

    def step(state: State, goal: Goal, own: Sequence[Array], rules: Rules) -> State:
        there = blank(*state.trial.shape)
        for rows in likelihood.batches(len(own[0])):
            at = np.hstack([state.trial.T[rows], np.tile(held, (len(own[0][rows]), 1))])
            residuals, jacobian = likelihood.linearise(at, data[own[0][rows]])
            residuals, jacobian = residuals * weights, jacobian[:, :size] * weights
            there.gradient[:, rows] = np.vecdot(jacobian, residuals[:, None]).T
            there.curvature[..., rows] = (jacobian @ jacobian.swapaxes(1, 2)).T
        free = np.where(there.gradient > 0, state.trial > rules.lower, state.trial < rules.upper)
        there.cost[:] = dot(solve_free(there.curvature, there.gradient, free)[0], there.gradient)
        return advance(state, there, goal, rules)

    none, rules = np.zeros(len(points)), Rules(*likelihood.limits[:, :size, None])
    goal, sets = Goal(none + 2 * SETTLED, none, none), [np.arange(len(points))]
    found, _, arrived = iterate(step, points.T, goal, sets, rules, MOST_ROUNDS, 1e-12).ending()
    return found.T, arrived
