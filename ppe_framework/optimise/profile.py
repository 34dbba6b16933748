"""The profile likelihood of one parameter, and the interval that it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, fdtri, lambertw

from ppe_framework.base.errors import InputError, UnsupportedError, suggestion
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.walk import End, ProfilePath, Walk
from ppe_framework.optimise.fit import is_exact
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.profile_paths import held_at, off_bounds, predicted
from ppe_framework.problem.statement import Problem

FAR = 1e8  # standard deviations, beyond which an end is open
DRAWN_TO = 1.5  # the curve goes on to this multiple of the threshold

State = TypeVar("State")


@dataclass(frozen=True, repr=False, eq=False)
class Profile:
    """The `deviance`, twice the fall in log likelihood, at `values` of the parameter `name`.

    The interval from `low` to `high` holds the values whose deviance is below `threshold`. An end
    that the data leave open is infinite, and one that a bound cuts off is that bound.
    """

    name: str
    level: float
    best: float
    low: float
    high: float
    values: Array
    deviance: Array
    threshold: float

    def __repr__(self) -> str:
        low, high = (f"{end:.6g}" if np.isfinite(end) else "open" for end in (self.low, self.high))
        return (
            f"{self.name} = {self.best:.6g}, {100 * self.level:g}% profile interval [{low}, {high}]"
        )


def profile(problem: Problem, best: Mapping[str, float], name: str, level: float) -> Profile:
    """Profile the likelihood, without the prior, from its maximum nearest to `best`."""
    if name not in problem.names:
        raise InputError(f"{name!r} is not a free parameter. {suggestion(name, problem.names)}")
    with np.errstate(all="ignore"):
        likelihood = Likelihood(problem)
        if likelihood.has_edges:
            raise UnsupportedError(
                "A likelihood with hard edges has no chi-squared threshold. Use interval() of a "
                "result from 'auto'."
            )
        names = problem.parameters.names
        point = np.array([best[one] for one in names])
        likelihood.calibrate(point)
        objective = Objective(likelihood, posterior=False, squares=False)
        optimum = descend(objective, point[None], tolerance=1e-14, iterations=2000)[0]
        if is_exact(objective, optimum[0]):
            only = best[name]
            return Profile(name, level, only, only, only, np.array([only]), np.zeros(1), 0.0)
        if name not in names:
            return (_of_moving_level if likelihood.is_reweighted else _of_level)(
                objective, optimum[0], name, level
            )
        return _of_parameter(objective, optimum[0], name, level)


def critical_deviance(likelihood: Likelihood, level: float, held: int = 1) -> float:
    """Chi-squared's quantile; with estimated noise, the F test's, which is exact if linear."""
    count = likelihood.size if likelihood.exponents.any() else likelihood.counts.sum()
    if not count:
        return float(chdtri(held, 1 - level))
    dof = count * (1 - likelihood.parameters.model_size / likelihood.size)
    if dof <= 0:
        raise UnsupportedError("With no degrees of freedom there is no profile. Use interval().")
    return float(count * np.log1p(held * fdtri(held, dof, level) / dof))


class ProfileWalk(Walk):
    """In short, exact steps, on the likelihood alone, until it is well past `threshold`.

    `hold(here, targets)` fits the other parameters, and says which fits converged.
    """

    finest, most_steps = 1e-8, 400

    def __init__(
        self,
        hold: Callable[[Local, Array], tuple[Local, Array]],
        optimum: Local,
        index: int,
        std: Array,
        limits: Array,
        threshold: float,
    ) -> None:
        self.hold, self.least, self.threshold = hold, optimum.values, threshold
        super().__init__(optimum, np.array([index]), std, limits, 0.3)

    def log_density(self, nodes: Local, indices: Array) -> Array:
        return self.least - nodes.values

    def settle(
        self, here: Local, indices: Array, targets: Array, reach: Array
    ) -> tuple[Local, Array]:
        return self.hold(here, targets)

    def judge(self, w: Array, reach: Array, left: Array) -> None:
        fell = -2 * self.density[w] > DRAWN_TO * self.threshold
        for walker in w[fell | (reach > FAR) | (left == 0)]:
            self.ends[walker] = End.OPEN

    def profile(self, name: str, level: float, bounds: Array, precision: float) -> Profile:
        """An end that the data leave open is one of `bounds`. `precision` is a share of a step."""
        (path,) = self.run()
        low, high = (self._end(path, side, bounds[side], precision) for side in (0, 1))
        curve = path.positions, -2 * path.log_density
        return Profile(name, level, float(path.origin), low, high, *curve, self.threshold)

    def _end(self, path: ProfilePath, side: int, bound: float, precision: float) -> float:
        positions, density, _ = path.side(side)
        if not (past := np.argmax(-2 * density > self.threshold)):
            # At a wall the model ends, unless it is so far out that only rounding does.
            is_near = abs(positions[-1] - path.origin) < 1e3 * path.std
            return float(positions[-1] if path.ends[side] is End.FAILS and is_near else bound)
        inner, outer = positions[past - 1 : past + 1]
        start = path.nodes[path.positions == inner]

        def excess(position: float) -> float:
            found = self.hold(start, np.array([position]))[0]
            return float(min(2 * (found.values[0] - self.least), 1e6) - self.threshold)

        return float(brentq(excess, inner, outer, xtol=precision * abs(outer - inner)))


def _of_parameter(objective: Objective, optimum: Local, name: str, level: float) -> Profile:
    likelihood, inside = objective.likelihood, off_bounds(objective, optimum, 1e-9)
    parameters, index = likelihood.parameters, likelihood.parameters.names.index(name)

    def hold(here: Local, targets: Array) -> tuple[Local, Array]:
        indices = np.full(len(targets), index)
        return held_at(inside, predicted(inside, here, indices, targets), indices, 1e-10, 200)

    # Where the model is stationary in a parameter, the curvature gives it no scale.
    std = np.minimum(optimum.std, 1e3 * np.where(optimum.points, np.abs(optimum.points), 1))
    limits, threshold = np.array([inside.lower, inside.upper]), critical_deviance(likelihood, level)
    own = parameters if parameters.of_noise[index] else objective
    walk = ProfileWalk(hold, optimum, index, std, limits, threshold)
    return walk.profile(name, level, np.array([own.lower[index], own.upper[index]]), 1e-9)


def _of_level(objective: Objective, optimum: Local, name: str, level: float) -> Profile:
    """For a lone noise level the best parameters stay put, which leaves a closed form.

    It uses the residuals' degrees of freedom, so that its maximum is at s.
    """
    likelihood = objective.likelihood
    if likelihood.counts[0] < likelihood.size:
        raise UnsupportedError(f"{name} shares the data with other noise. Use interval() for it.")
    dof, threshold = likelihood.size - len(optimum.points), float(chdtri(1, 1 - level))
    critical_deviance(likelihood, level)  # it refuses a fit with no degrees of freedom
    best = float(optimum.levels[0] * np.sqrt(likelihood.size / dof))

    def ends(deviance: float) -> Array:
        return best / np.sqrt(-lambertw(-np.exp(-1 - deviance / dof), np.array([-1, 0])).real)

    first, last = ends(DRAWN_TO * threshold)
    values = np.geomspace(first, last, 41)
    ratios = (best / values) ** 2
    low, high = ends(threshold).tolist()
    deviance = dof * (ratios - 1 - np.log(ratios))
    return Profile(name, level, best, low, high, values, deviance, threshold)


def _of_moving_level(objective: Objective, optimum: Local, name: str, level: float) -> Profile:
    """Where the best parameters change with a level, hold it at each value and fit them."""
    likelihood, threshold = objective.likelihood, critical_deviance(objective.likelihood, level)
    index = [one.name for one in likelihood.problem.levels].index(name)
    best = float(optimum.levels[index])
    limits = np.tile([[0], [np.inf]], len(optimum.levels))
    objective = objective.changed(level_limits=limits)
    least = objective.values(optimum.points[None])[0]

    def refit(value: float, start: Array) -> tuple[float, Array]:
        limits[:, index] = value
        there = descend(objective, start[None], tolerance=1e-9)[0][0]
        return float(there.values - least), there.points

    std, ends = best / np.sqrt(2 * likelihood.counts[index]), np.array([0, np.inf])
    return profile_of_refits(name, level, threshold, best, std, ends, refit, optimum.points)


def profile_of_refits(
    name: str,
    level: float,
    threshold: float,
    best: float,
    std: float,
    bounds: Array,
    refit: Callable[[float, State], tuple[float, State]],
    top: State,
) -> Profile:
    """Where the other parameters have a fit of their own kind, of which `top` is the best.

    `refit` fits them at a value, from the nearest fit so far. It returns the fall in the log
    likelihood, and that fit.
    """
    falls, fits = {best: 0.0}, {best: top}

    def nodes(values: Array) -> Local:
        depths, none = np.array([falls[value] for value in values]), np.empty((len(values), 0))
        return Local(values[:, None], np.fmin(depths, np.inf), none, none, none)

    def hold(here: Local, targets: Array) -> tuple[Local, Array]:
        for value in (value for value in targets if value not in falls):
            nearest = min(fits, key=lambda known: abs(known - value))
            falls[value], fit = refit(value, fits[nearest])
            if np.isfinite(falls[value]):
                fits[value] = fit
        return nodes(targets), np.ones(len(targets), dtype=bool)

    # No likelihood is defined on the end of an open range, as at a scale of 0.
    limits = bounds + 1e-6 * np.nan_to_num(best - bounds, posinf=0, neginf=0)
    optimum = nodes(np.array([best]))[0]
    walk = ProfileWalk(hold, optimum, 0, np.array([std]), limits[:, None], threshold)
    return walk.profile(name, level, bounds, 1e-4)
