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
from ppe_framework.optimise.fit import is_exact
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.profile_paths import End, ProfilePath, Walk, off_bounds
from ppe_framework.problem.statement import Problem

FAR = 1e8  # standard deviations, beyond which an end is open
DRAWN_TO = 1.5  # the curve goes on to this multiple of the threshold
GROWTH, MOST_STRIDES = (
    1.3,
    25,
)  # of a plain walk: faster growth reaches further, with a coarser curve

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
        walk = ProfileWalk(
            objective, optimum[0], names.index(name), critical_deviance(likelihood, level)
        )
        (path,) = walk.run()
        low, high = (walk.end(path, side) for side in (0, 1))
    deviance = -2 * path.log_density
    return Profile(
        name, level, float(path.origin), low, high, path.positions, deviance, walk.threshold
    )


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
    """In short, exact steps, on the likelihood alone, until it is well past `threshold`."""

    tolerance, iterations, finest, most_steps = 1e-10, 200, 1e-8, 400

    def __init__(self, objective: Objective, optimum: Local, index: int, threshold: float) -> None:
        self.least, self.threshold = optimum.values, threshold
        parameters = objective.likelihood.parameters
        own = parameters if parameters.of_noise[index] else objective
        self.bounds = own.lower[index], own.upper[index]
        # Where the model is stationary in a parameter, the curvature gives it no scale.
        std = np.minimum(optimum.std, 1e3 * np.where(optimum.points, np.abs(optimum.points), 1))
        super().__init__(off_bounds(objective, optimum, 1e-9), optimum, np.array([index]), std, 0.3)

    def log_density(self, nodes: Local, indices: Array) -> Array:
        return self.least - nodes.values

    def judge(self, w: Array, reach: Array, left: Array) -> None:
        fell = -2 * self.density[w] > DRAWN_TO * self.threshold
        for walker in w[fell | (reach > FAR) | (left == 0)]:
            self.ends[walker] = End.OPEN

    def end(self, path: ProfilePath, side: int) -> float:
        """One end of the interval."""
        positions, density, _ = path.side(side)
        if not (past := np.argmax(-2 * density > self.threshold)):
            # At a wall the model ends, unless it is so far out that only rounding does.
            is_near = abs(positions[-1] - path.origin) < 1e3 * path.std
            return float(
                positions[-1] if path.ends[side] is End.FAILS and is_near else self.bounds[side]
            )
        inner, outer = positions[past - 1 : past + 1]
        start = path.nodes[path.positions == inner]

        def excess(position: float) -> float:
            found = self.settle(start, self.indices[:1], np.array([position]))[0]
            return float(min(2 * (found.values[0] - self.least), 1e6) - self.threshold)

        return float(brentq(excess, inner, outer, xtol=1e-9 * abs(outer - inner)))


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

    def held_at(value: float, start: Array) -> tuple[float, Array]:
        limits[:, index] = value
        there = descend(objective, start[None], tolerance=1e-9)[0][0]
        return 2 * float(there.values - least), there.points

    step, ends = 0.2 * best / np.sqrt(likelihood.counts[index]), np.array([0, np.inf])
    return walked_profile(name, level, threshold, best, step, ends, held_at, optimum.points)


def walked_profile(
    name: str,
    level: float,
    threshold: float,
    best: float,
    step: float,
    limits: Array,
    held_at: Callable[[float, State], tuple[float, State]],
    top: State,
) -> Profile:
    """Walk out from `best` in growing steps, within `limits`, and bisect for each end.

    `held_at` fits the other parameters at a value, from the nearest fit so far, of which the
    first is `top`. It returns the deviance, and that fit.
    """
    found = {best: (0.0, top)}

    def excess(value: float) -> float:
        found[value] = held_at(value, found[min(found, key=lambda known: abs(known - value))][1])
        return min(found[value][0], 1e6) - threshold

    ends = []
    for side, limit in zip((-1, 1), limits, strict=True):
        inner, end = best, limit
        for stride in step * GROWTH ** np.arange(MOST_STRIDES):
            outer = inner + side * min(stride, 0.7 * abs(limit - inner))
            if (rise := excess(outer)) > 0 and end == limit:
                end = brentq(excess, inner, outer, xtol=1e-5 * step)
            if rise > (DRAWN_TO - 1) * threshold or abs(limit - outer) < 1e-3 * step:
                break
            inner = outer
        ends.append(float(end))
    values = np.array(sorted(found))
    deviance = np.array([found[value][0] for value in values])
    return Profile(name, level, float(best), ends[0], ends[1], values, deviance, threshold)
