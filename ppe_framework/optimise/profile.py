"""The profile likelihood of one parameter, and the interval that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError, suggestion
from ppe_framework.base.linear_algebra import covariance_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.descent import descend
from ppe_framework.optimise.fit import is_exact
from ppe_framework.optimise.objective import Local, Objective
from ppe_framework.optimise.traces import follow
from ppe_framework.problem.statement import Problem

FAR = 1e8  # standard deviations, beyond which an end is open
MAX_STEPS = 400
DRAWN_TO = 1.5  # the curve goes on to this multiple of the threshold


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
            return _of_level(objective, optimum[0], name, level)
        index, threshold = names.index(name), _threshold(likelihood, level)
        (low, down), (high, up) = (
            _side(objective, optimum, index, sign, threshold) for sign in (-1, 1)
        )
    values, deviance = np.array([*down[::-1], *up[1:]]).T
    centre = float(optimum.points[0, index])
    return Profile(name, level, centre, low, high, values, deviance, threshold)


def _threshold(likelihood: Likelihood, level: float) -> float:
    """Chi-squared's quantile; with estimated noise, the F test's, which is exact if linear."""
    from scipy.special import chdtri, fdtri

    count = likelihood.counts.sum()
    if not count:
        return float(chdtri(1, 1 - level))
    dof = count * (1 - len(likelihood.parameters.names) / likelihood.size)
    if dof <= 0:
        raise UnsupportedError("With no degrees of freedom there is no profile. Use interval().")
    return float(count * np.log1p(fdtri(1, dof, level) / dof))


def _side(
    objective: Objective, optimum: Local, index: int, sign: int, threshold: float
) -> tuple[float, list[tuple[float, float]]]:
    """One end of the interval, and the curve from the optimum outwards."""
    from scipy.optimize import brentq

    def step(start: Local, target: float) -> tuple[Local, float]:
        guess = follow(objective, start, np.array([index]), np.array([target]))
        held = np.arange(guess.shape[1])[None] == index
        found = descend(objective, guess, held=held, tolerance=1e-10)[0]
        return found, float(2 * (found.values[0] - optimum.values[0]))

    origin, limit = optimum.points[0, index], (objective.lower, objective.upper)[sign > 0][index]
    std = float(np.linalg.norm(covariance_root(optimum.root[0])[index]))
    here, curve, end = optimum, [(origin, 0.0)], None
    length = min(std, 1e3 * (abs(origin) or 1)) / 3
    for _ in range(MAX_STEPS):
        position, deviance = curve[-1]
        is_far = abs(position - origin) > FAR * std
        if position == limit or deviance > DRAWN_TO * threshold or is_far:
            break
        target = limit if length >= abs(limit - position) else position + sign * length
        there, next_deviance = step(here, target)
        rise = np.sqrt(max(next_deviance, 0)) - np.sqrt(max(deviance, 0))
        if not rise < 0.7:  # the optimiser may have lost the ridge
            length /= 3
            if length > 1e-9 * (std + abs(position - origin)):
                continue
            if end is None:  # the model ends here, unless it is only rounding that does
                end = position if abs(position - origin) < 1e3 * std else limit
            break
        if end is None and next_deviance > threshold:
            end = brentq(
                lambda value, start=here: min(step(start, value)[1], 1e6) - threshold,
                position,
                target,
                xtol=1e-9 * length,
            )
        here, length = there, length * np.clip(0.3 / max(rise, 1e-3), 0.5, 2)
        curve.append((target, next_deviance))
    return float(limit if end is None else end), curve


def _of_level(objective: Objective, optimum: Local, name: str, level: float) -> Profile:
    """For a lone noise level the best parameters stay put, which leaves a closed form.

    It uses the residuals' degrees of freedom, so that its maximum is at s.
    """
    from scipy.special import chdtri, lambertw

    likelihood = objective.likelihood
    if likelihood.counts[0] < likelihood.size:
        raise UnsupportedError(f"{name} shares the data with other noise. Use interval() for it.")
    dof, threshold = likelihood.size - len(optimum.points), float(chdtri(1, 1 - level))
    _threshold(likelihood, level)  # it refuses a fit with no degrees of freedom
    best = float(optimum.levels[0] * np.sqrt(likelihood.size / dof))

    def ends(deviance: float) -> Array:
        return best / np.sqrt(-lambertw(-np.exp(-1 - deviance / dof), np.array([-1, 0])).real)

    first, last = ends(DRAWN_TO * threshold)
    values = np.geomspace(first, last, 41)
    ratios = (best / values) ** 2
    low, high = ends(threshold).tolist()
    deviance = dof * (ratios - 1 - np.log(ratios))
    return Profile(name, level, best, low, high, values, deviance, threshold)
