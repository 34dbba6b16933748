"""What sets the ends of the intervals where the data don't: the prior, a bound or a failure."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import listed
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.predictions import ModelValues
from ppe_framework.numerics.descent import pressed
from ppe_framework.numerics.walk import End, ProfilePath
from ppe_framework.optimise.failures import NEAR, crossings
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import distance
from ppe_framework.optimise.profile import critical_deviance
from ppe_framework.optimise.profile_paths import held_at, predicted, subdivide
from ppe_framework.posterior.modes import Mode
from ppe_framework.posterior.probes import straight_paths

PRESSED = 0.02  # density at a bound, times its distance in standard deviations
CONTRADICTED = 3.0  # standard deviations, by which the data pull past a bound
FLATTER = 1.5  # by how much a profile stays below its parabola where it is levelling off


class OpenEnd(NamedTuple):
    """A `side` of a `path` along which the fit never gets much worse."""

    path: ProfilePath
    side: int


def tolerated(objective: Objective) -> float:
    """By how much the objective rises to the end of a 95% profile interval."""
    likelihood = objective.likelihood
    has_freedom = likelihood.size > len(objective.lower) or not likelihood.counts.size
    return critical_deviance(likelihood, 0.95) / 2 if has_freedom else 2.0


def open_ends(mode: Mode, least: float) -> list[OpenEnd]:
    """Those that Jeffreys' prior closes. `least` is the objective at the best fit."""
    found = []
    for path, side in mode.sides():
        positions, _, nodes = path.side(side)
        is_far = abs(positions[-1] - path.origin) > NEAR * path.std
        end = path.ends[side]
        runs_on = end is not End.BOUND and (end is not End.FAILS or is_far)
        is_level = runs_on and nodes.values.max() < least + tolerated(mode.objective)
        if is_level and mode.objective.has_jeffreys[path.index] and len(positions) > 1:
            found.append(OpenEnd(path, side))
    return found


def open_end_checks(mode: Mode, ends: list[OpenEnd], least: float) -> dict[str, Check]:
    names, findings = np.array(mode.objective.likelihood.parameters.names), {}
    ceiling, limits = least + tolerated(mode.objective), {}
    walls = {(path.index, side): _wall(mode.objective, path, side, ceiling) for path, side in ends}
    for path, side in [one for one in ends if np.isnan(walls[one.path.index, one.side])] or ends:
        name, last = names[path.index], path.side(side).nodes[-1]
        carried = np.abs(last.points) > 10 * np.abs(mode.point) + 10 * mode.optimum.std
        carried[path.index] = False
        along = f", with {listed(names[carried].tolist())} growing without limit" * int(
            carried.any()
        )
        limit = _profile_limit(mode.objective, path, 1 - side, ceiling)
        limit = walls.get((path.index, 1 - side), limit)
        if np.isfinite(limit):
            limits[str(name)] = (float(limit), np.inf) if side else (-np.inf, float(limit))
        any_value = "nearer to 0" if path.ends[side] is End.ZERO else ("smaller", "larger")[side]
        findings[name] = (
            f"The data give {name} only {('an upper', 'a lower')[side]} limit, {name} "
            f"{'<>'[side]} {limit:.3g}: any value {any_value} fits about as well{along}."
            if np.isfinite(limit)
            else f"The data give {name} no {('lower', 'upper')[side]} limit{along}."
        )
    message = (
        f"{' '.join(findings.values())} The interval's open end is set by the default prior, so "
        "don't report it. Measure over a wider or finer range of x, or give a prior."
    )
    return {"open_end": Check(len(ends), False, message, limits)} if ends else {}


def _wall(objective: Objective, path: ProfilePath, side: int, ceiling: float) -> float:
    """Where a level path ends only because another parameter runs off, and otherwise NaN.

    So it is with the place of a step that gets ever steeper as it nears the data.
    """
    positions, _, nodes = path.side(side)
    if path.ends[side] is not End.FELL:
        return np.nan
    last, indices = positions[-1], np.array([path.index])
    beyond = 2 * last - path.origin
    start = predicted(
        objective, nodes[-1:], indices, np.array([beyond if beyond * last > 0 else last / 2])
    )
    there = held_at(objective, start, indices, tolerance=0.01, iterations=40)[0]
    return float(last) if ceiling + FLATTER < there.values[0] < np.inf else np.nan


def _profile_limit(objective: Objective, path: ProfilePath, side: int, ceiling: float) -> float:
    """Where the profile rises through `ceiling`, and NaN if it never does."""
    for is_last in (False, True):
        positions, _, nodes = path.side(side)
        if not (past := int(np.argmax(nodes.values > ceiling))):
            return np.nan
        pair = slice(past - 1, past + 1)
        if not is_last:
            first = np.searchsorted(path.positions, positions[pair].min())
            (path,) = subdivide(objective, [path], [first + np.arange(1, 16) / 16])
    return float(np.interp(ceiling, nodes.values[pair], positions[pair]))


def bounds_check(mode: Mode, pressure: Array, bounds: Array, least: float) -> dict[str, Check]:
    """`bounds`, `(2, n)`, are the user's or the model's, and `pressure` is the density there."""
    objective, optimum, places = mode.objective, mode.optimum, []
    parameters = objective.likelihood.parameters
    at_failure = (bounds == mode.working) & (pressure > PRESSED)
    for side, j in np.argwhere(at_failure):
        beyond = bounds[side, j] + (2 * side - 1) * 0.01 * optimum.std[j]
        at_failure[side, j] = _fails(
            objective, np.where(np.arange(len(mode.point)) == j, beyond, mode.point)[None]
        )[0]
    for path, side in mode.sides():
        if objective.has_jeffreys[path.index]:  # its density may be high where there is little mass
            fits = path.side(side).nodes.values[-1] < least + 2 * tolerated(objective)
            at_failure[side, path.index] &= fits and path.ends[side] is not End.ZERO
    pull = np.abs(optimum.gradient) * optimum.std * pressed(objective, optimum)
    opposed = np.array([optimum.gradient > 0, optimum.gradient < 0]) & (pull > CONTRADICTED)
    closing = np.zeros_like(opposed)
    for side, j in _closing(mode, pressure, bounds, least):
        closing[side, j] = True
    for side, j in np.argwhere((at_failure | opposed | closing) & np.isfinite(bounds)):
        limit = bounds[side, j]
        remark = "the data pull past it" if opposed[side, j] else "the data alone give no limit"
        if limit == mode.working[side, j]:
            limit = round(limit, 5 - int(np.log10(optimum.std[j]))) + 0.0
            remark = "the model fails beyond"
        places.append(f"{parameters.names[j]} {('>=', '<=')[side]} {limit:g} ({remark})")
    # A failure that slants across the parameters, as far out as a bound could press.
    force = pressure.max()
    may_slant = mode.paths and objective.likelihood.failures
    if may_slant and len(found := crossings(objective, mode.point, 3.2 * straight_paths(optimum))):
        points = found[:, 0]
        forces = np.exp(optimum.values - objective.values(points)) * _fails(objective, found[:, 1])
        forces *= np.maximum(1, distance(optimum, points))
        force = max(force, forces.max())
        if forces.max() > PRESSED:
            place = parameters.describe(points[forces.argmax()], 4)
            places.append(f"the model fails beyond {place}")
    message = (
        f"A bound, and not the data alone, sets this answer: {', '.join(places)}. Make sure that "
        "it is a true limit, and state it with the result."
    )
    check = Check(force, not places, message if places else "The data agree with every bound.")
    return {"bounds": check} if places or np.isfinite(bounds).any() else {}


def _fails(objective: Objective, points: Array) -> Array:
    """Whether the model itself does. A mean count of 0, or a probability of 1, is only a bound."""
    return ~np.asarray(np.isfinite(ModelValues(objective.likelihood).values(points)).all(axis=1))


def _closing(mode: Mode, pressure: Array, bounds: Array, least: float) -> Iterator[tuple[int, int]]:
    """The sides and parameters of bounds that a profile reaches as it levels off."""
    objective, std = mode.objective, mode.optimum.std
    for path, own in mode.sides():
        nodes = path.side(own).nodes
        for side, j in np.argwhere(np.isfinite(bounds)) if path.ends[own] is not End.ZERO else ():
            on_it = np.abs(nodes.points[:, j] - bounds[side, j]) < 0.01 / lengths(nodes.root, 1)[
                :, j
            ].clip(1 / std[j])
            on_it |= nodes.points[:, j] == (objective.lower, objective.upper)[side][j]
            rise = nodes.values[on_it].min(initial=np.inf) - least
            matters = rise < tolerated(objective) or (
                pressure[side, j] > PRESSED and not objective.has_jeffreys[j]
            )
            if (
                matters
                and rise < objective.rise((bounds[side, j] - mode.point[j]) / std[j]) - FLATTER
            ):
                yield side, j
