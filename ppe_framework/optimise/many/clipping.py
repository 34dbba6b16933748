"""Sets with many values at their greatest or least, where an instrument may have cut them off.

Such ties also come of rounding, of low counts and of a plateau. So a set is clipped only if they
are too many for chance, and its other values call for a curve that goes beyond them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import pdtrc

from ppe_framework.base.quadratics import dot, identity, solve_positive, taken
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.optimise.many.curves import Curves

FEWEST_TIES = 3  # two are common in rounded data, and cost a fit little
SOLID_TIES = 10  # fewer may lie side by side by chance
PILED = 3  # the ties, over those at the next value. Less would take rounding for a limit
FLANK = 0.2  # of the range: how far above a floor the data must have been, before they meet it
MANY_TIES, TIED_SHARE = 4, 0.1  # fewer that are capped bias the plateau too little for a doubt
CHANCE = 1e-3  # that rounding would give so many ties, and so that a sound set is refused


class Ties(NamedTuple):
    """The sets that are `clipped`, and those that are `capped` where the curve is anyway."""

    clipped: Array
    capped: Array


def ties_in(curves: Curves, points: Array) -> Ties:
    """Given each set's fit, `(n, k)`."""
    top = _ties_at(curves, points, 1)
    # Counts and probabilities have a least value by nature.
    bottom = _ties_at(curves, points, -1) if curves.noise.additive else top
    return Ties(*map(np.union1d, top, bottom))


def _ties_at(curves: Curves, points: Array, side: int) -> Ties:
    raw = curves.data[0][0]
    if raw.flags.c_contiguous:
        ends = raw.max(axis=0) if side > 0 else raw.min(axis=0)
        repeats = np.add.reduce(raw == ends, axis=0, dtype=np.uint16)
    else:  # along a contiguous axis, these are several times as quick
        ends = raw[(np.argmax if side > 0 else np.argmin)(raw, axis=0), np.arange(raw.shape[1])]
        repeats = np.bincount(np.flatnonzero((raw == ends).T) // len(raw))
    sets = np.flatnonzero((repeats >= FEWEST_TIES) & (ends != 0))  # a signal may die away to zero
    if not len(sets):
        return Ties(sets, sets)
    y, weigh = curves.scatter.plain(taken(curves.data[0], sets))
    y = np.where(weigh(np.ones(y.shape)) != 0, side * y, np.nan)
    top = np.nanmax(y, axis=0)
    tied, next_value = y == top, np.where(y < top, y, -np.inf).max(axis=0)
    ties = tied.sum(axis=0)
    is_piled = (ties >= FEWEST_TIES) & (ties >= PILED * (y == next_value).sum(axis=0))
    is_piled &= top == (side * raw[:, sets]).max(axis=0)  # all of the trials may succeed
    if side < 0:  # the lag before growth is flat by nature, whatever the model makes of it
        depths, is_tied = (
            curves.in_order(one, taken(curves.data, sets)) for one in (top - y, tied)
        )
        before = np.nanmax(depths * (is_tied.cumsum(axis=0) == 0), axis=0)
        is_piled &= before > FLANK * np.nanmax(depths, axis=0)
    sets, y, tied = sets[is_piled], y[:, is_piled], tied[:, is_piled]
    if not len(sets):
        return Ties(sets, sets)
    values, ties = side * curves.stack.values(points[:, sets].T, sets).T, ties[is_piled]
    gaps = np.diff(np.sort(y, axis=0), axis=0)
    misfit = np.nanmean((values - y) ** 2, axis=0) ** 0.5
    unit = np.where(gaps > 0, gaps, np.inf).min(axis=0) / misfit  # of rounding, at most
    densities = np.exp(-0.5 * ((top[is_piled] - values) / misfit) ** 2 - LOG_ROOT_TWO_PI)
    by_chance = unit * (densities * ~np.isnan(y)).sum(axis=0)
    is_limit = (unit < 2) & (pdtrc(ties - 1, by_chance) < CHANCE)
    # A top that is cut off near its foot leaves too little for a step to show it.
    middle = np.where(tied, values, 0).sum(axis=0) / ties
    is_bowed = np.where(tied, values, -np.inf).max(axis=0) > middle + misfit / 2
    is_solid = (tied | (values < middle) | np.isnan(y)).all(axis=0) & (ties >= SOLID_TIES)
    is_sawn = (is_bowed & is_solid)[is_limit]
    sets, tied, ties = sets[is_limit], tied[:, is_limit], ties[is_limit]
    if not len(sets):
        return Ties(sets, sets)
    is_cut = is_sawn | _goes_beyond(curves, points[:, sets], sets, tied, side)
    are_many = ties >= np.maximum(MANY_TIES, TIED_SHARE * curves.counts[sets])
    return Ties(sets[is_cut], sets[are_many & ~is_cut])


def _goes_beyond(curves: Curves, points: Array, sets: Array, tied: Array, side: int) -> Array:
    """Whether a Gauss-Newton step without the `tied` values, `(m, k)`, takes the curve past one of
    them by more than the noise.
    """
    data = taken(curves.data, sets)
    model = curves.linearise(points, data)
    score = curves.scatter.score(model.values, data[0])
    residuals, ones = score.residuals, np.ones(tied.shape)
    rows = np.nan_to_num([score.weigh(row * ones) for row in model.rows], posinf=0, neginf=0)
    normal = np.einsum("imk,jmk->ijk", rows * ~tied, [*rows, residuals])
    # Where the other values leave a parameter open, the tied ones still hold it.
    ridge = identity(len(rows)) * (1e-6 * (rows**2).sum(axis=1) + 1e-300)
    step = solve_positive(normal[:, :-1] + ridge, normal[:, -1:])[0][:, 0]
    after = residuals - np.einsum("imk,ik->mk", rows, step)
    dofs = curves.counts[sets] - tied.sum(axis=0) - len(rows)
    level = np.sqrt(dot(after, after * ~tied) / dofs)
    excess = (side * after * tied).max(axis=0)
    return (dofs < 1) | (excess > (level if curves.has_level else np.fmax(level, 1)))
