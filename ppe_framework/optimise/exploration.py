"""Descend from many starts at once, and keep what they reach: as the best, a twin or a rival."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import Steps, descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import (
    NEGLIGIBLE,
    Optima,
    distance,
    may_rival,
    on_one_ridge,
    same,
)
from ppe_framework.optimise.rounding import is_scrambled
from ppe_framework.optimise.twins import are_aliases, are_twins, roughness

TOLERANCE = 1e-4  # left to gain: 0.014 standard deviations, which tells optima apart
ITERATIONS = 60  # a start that needs more is in a valley that another start does better in
SLOW_ITERATIONS = 20  # of a model that takes one point at a time
RESUMPTIONS = 3  # of a stalled descent. More tell it from a rival better, at their cost
BETTER = 1e-3  # in the log density: more than two descents to one optimum differ by
DOWNHILL = np.array([0, 0.013, 0.07, 0.29, 0.61, 1])[:, None]  # uneven, so that no period fits


def explored(optima: Optima, starts: Array, rough: bool = True) -> Optima:
    """`optima`, with what descents from `starts`, `(k, n)`, reach."""
    if not len(starts):
        return optima
    objective, best = optima.objective, optima.best

    def abandon(local: Local, hope: Array) -> Array:
        arrived = (distance(best, local.points) < 1) & (local.values > best.values)
        return is_hopeless(objective, best.values, local, hope) | (arrived & optima.converged)

    most = ITERATIONS if objective.likelihood.is_cost_known else SLOW_ITERATIONS
    found, converged = descend(
        objective, starts, tolerance=TOLERANCE, iterations=most, damping=1e-2, rough=rough,
        abandon=abandon,
    )  # fmt: skip
    _resume(objective, found, converged & (abs(found.values - best.values) < NEGLIGIBLE))
    found.values[objective.collapsed(found).any(axis=1)] = np.inf
    returns = int(
        ((found.values < best.values + 0.5) & (found.values > best.values - BETTER)).sum()
    )
    optima = replace(optima, returns=optima.returns + returns)
    for i in np.argsort(found.values)[: np.isfinite(found.values).sum()]:
        least = optima.best.values
        # On exact data the log of the squares is ruled by rounding, and twins differ widely in it.
        ceiling = least + NEGLIGIBLE + 5 * objective.counts.sum()
        if found.values[i] < (ceiling if converged[i] else least):
            optima = _kept(optima, found[i], bool(converged[i]))
    return optima


def is_hopeless(objective: Objective, least: Array, local: Local, hope: Array) -> Array:
    """Which descents, with `hope` left to fall, can't come near the value `least`."""
    gap = local.values - least - NEGLIGIBLE
    if objective.counts.size:  # the log of the squares falls faster than it promises
        gap = np.minimum(gap, objective.likelihood.size)
    return hope < gap


def _resume(objective: Objective, found: Local, ended: Array) -> None:
    """Damping stalls a descent along a direction as ill-conditioned as a slope far from x = 0,
    and each would pass for a rival. Those that `ended` with much to gain go on undamped.
    """
    rows = np.flatnonzero(ended)
    for _ in range(RESUMPTIONS if objective.likelihood.is_batched else 0):
        if len(rows) and len(rows := rows[Steps(objective, found[rows]).gain > 0.01]):
            found[rows] = descend(
                objective, found.points[rows], tolerance=TOLERANCE, iterations=30
            )[0]


def _kept(optima: Optima, new: Local, converged: bool) -> Optima:
    objective, best = optima.objective, optima.best
    is_better = bool(new.values < best.values - BETTER)
    if same(new, best):
        is_better = is_better and not is_scrambled(objective, new)
        return replace(optima, best=new, converged=converged) if is_better else optima
    if are_twins(objective, new, best):
        return optima if is_scrambled(objective, new) else _with_twin(optima, new, converged)
    if not (is_better or may_rival(new, best)) or is_scrambled(objective, new):
        return optima
    if not is_better:
        return optima if _in_one_basin(objective, best, new) else _with_rival(optima, new)
    others = (*optima.others, best) if optima.converged else optima.others
    others = tuple(other for other in others if may_rival(other, new))
    return Optima(optima.projection, new, converged, others=others, finds=optima.finds + 1)


def _with_twin(optima: Optima, new: Local, converged: bool) -> Optima:
    """Of aliases, the best is the one that the start led to, or else the smoothest."""
    likelihood, best = optima.objective.likelihood, optima.best
    is_known = any(same(new, known) for known in optima.same_curve)
    if is_known or on_one_ridge(optima.objective, best, new.points):
        return optima
    if not are_aliases(likelihood, new, best):
        return replace(optima, twins=(*optima.twins, new))
    if optima.is_from_start or roughness(likelihood, new) > roughness(likelihood, best):
        return replace(optima, aliases=(*optima.aliases, new))
    return replace(optima, best=new, converged=converged, twins=(), aliases=(*optima.aliases, best))


def _in_one_basin(objective: Objective, best: Local, new: Local) -> bool:
    """Whether the way from `new` to the best stays below it, if need be after a change of signs
    that costs nothing. So it is for descents that stall where the model fails, or on a
    plateau.
    """
    signs = new.points if objective.likelihood.is_bare else best.points  # its mirror is a mode too
    ends = np.unique([new.points, objective.clip(np.copysign(new.points, signs))], axis=0)
    ways = ends[:, None] + DOWNHILL * (best.points - ends)[:, None]
    values = objective.values(np.concatenate(ways)).reshape(len(ends), -1)
    is_same = np.abs(values[:, 0] - new.values) < BETTER
    if np.isinf(values).any() and Steps(objective, new[None]).gain[0] > 0.01:
        values[np.isinf(values)] = new.values  # the edge that it stalled at curves across the way
    return bool((is_same & (values < new.values + BETTER).all(axis=1)).any())


def _with_rival(optima: Optima, new: Local) -> Optima:
    """Of two rivals that are twins, the one nearer to the best stays."""
    objective, std, others = optima.objective, new.std, list(optima.others)
    for i, other in enumerate(others):
        # Two rivals are one only under a relabelling that the whole prior allows.
        differing = np.abs(new.points - other.points) > 0.2 * std
        may_fold = optima.twins or objective.likelihood.parameters.flat[differing].all()
        is_level = abs(new.values - other.values) < 0.1 and may_fold
        if same(new, other) or (is_level and are_twins(objective, new, other)):
            others[i] = min(other, new, key=lambda one: float(distance(optima.best, one.points)))
            break
    else:
        others.append(new)
    return replace(optima, others=tuple(others))
