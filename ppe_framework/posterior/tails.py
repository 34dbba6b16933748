"""Tails that don't fall, under a flat prior."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.numerics.walk import End, ProfilePath
from ppe_framework.optimise.failures import NEAR
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.profile_paths import REMOTE


@dataclass(frozen=True)
class Tail:
    """A side on which a flat parameter's density stops falling, at `height` times its peak."""

    index: int
    side: int
    height: float
    cut: float


def is_open(objective: Objective, path: ProfilePath, side: int) -> bool:
    limit = (objective.lower, objective.upper)[side][path.index]
    flat = objective.likelihood.parameters.flat[path.index]
    return bool(flat and abs(limit - path.origin) > REMOTE * path.std)


def find_tail(objective: Objective, path: ProfilePath, side: int) -> Tail | None:
    """The plateau of an open side, unless its tail integrates."""
    end = path.ends[side]
    if objective.has_jeffreys[path.index]:
        return None
    positions, density, _ = path.side(side)
    reach = np.maximum(np.abs(positions - path.origin) / path.std, 1)
    near_wall = end is End.FAILS and reach[-1] < NEAR
    if end in (End.FELL, End.BOUND) or near_wall or not is_open(objective, path, side):
        return None
    depth = density - np.maximum.accumulate(density)
    decade = np.flatnonzero(reach >= reach[-1] / 30)[0]
    fall = (density[decade] - density[-1]) / max(np.log(reach[-1] / reach[decade]), 1e-9)
    if end is not End.ROSE and fall > 1.3:
        return None
    plateau = depth.min()
    if end is not End.ROSE and fall > 0.3:
        # It falls, but too slowly to integrate. What levels off is the mass in each decade.
        mass = np.where(reach > 2, depth + np.log(reach), np.inf)
        plateau = depth[np.argmax(mass < mass.min() + np.log(2))] - np.log(2)
    target = min(plateau + np.log(2), 0)
    past = max(int(np.argmax(depth <= target)), 1)
    cut = np.interp(target, depth[[past, past - 1]], positions[[past, past - 1]])
    return Tail(path.index, side, float(np.exp(plateau)), float(cut))
