"""The curvature of a log density whose widths are unknown, from its values alone.

The steps of the differences turn and stretch until each is along an axis of the curvature, and a
share of a standard deviation long. So scales and correlations cost no digits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.differences import expansion_from_values

BEND = 0.04  # over a step, which is then 0.2 standard deviations: enough to reach over a corner
ROUNDS = 10  # in each of which a step can grow or shrink by a factor of 100
ROUNDING = 2e-14  # of the value
REACH = 1e4  # a parameter's sizes, beyond which no step goes


class Bends(NamedTuple):
    """The `steps` as rows, `(k, n, n)`, their `inverse`, and the root of the bend over each."""

    steps: Array
    inverse: Array
    roots: Array


def measured_bends(
    function: Callable[[Array], Array], points: Array, first: Array, sizes: Array, limits: Array
) -> Bends:
    """At `points`, `(k, n)`, from the `first` steps, `(n, n)`, and never outside `limits`.

    `function` takes `(..., n)`, and is -inf where it fails. `sizes` are typical of the parameters.
    A bend upwards counts as one downwards, so that a descent can leave a saddle.
    """
    (low, high), shape = limits, (len(points), 1, 1)
    room = np.minimum(points - low, high - points).clip(0.01 * sizes, (high - low) / 2)
    room = np.minimum(room, REACH * (np.abs(points) + sizes))[:, None] / 4
    steps, inverse = np.tile(first, shape), np.tile(np.linalg.inv(first), shape)
    found = Bends(steps.copy(), inverse.copy(), np.full(points.shape, np.nan))
    rows = np.flatnonzero(np.isfinite(function(points)))
    growth, centres = np.ones((len(rows), len(first))), points[rows]
    steps, inverse = steps[rows], inverse[rows]
    for _ in range(ROUNDS):
        if not len(rows):
            break
        growth = np.minimum(growth, (room[rows] / np.abs(steps)).min(axis=2))
        steps, inverse = steps * growth[..., None], inverse / growth[:, None]
        reach = 2 * np.abs(steps).max(axis=1)
        centres = centres.clip(low + reach, high - reach)
        values, slopes, hessians = expansion_from_values(function, centres, steps, 1)
        # A wall to one side moves the centre off it. Walls that leave no room shrink the steps.
        works, sides = np.isfinite(hessians.sum(axis=(1, 2))), np.sign(slopes) * np.isinf(slopes)
        moves = np.abs(sides).sum(axis=1) > 0
        shifted = centres + 2 * np.einsum("kw,kwn->kn", sides, steps)
        centres = np.where(moves[:, None], shifted, np.where(works[:, None], centres, points[rows]))
        bends, turns = np.linalg.eigh(np.where(works[:, None, None], hessians, 0))
        steps, inverse = turns.mT @ steps, inverse @ turns
        noise = ROUNDING * (np.abs(values[:, None]) + 10)
        bends = np.abs(bends) * (np.abs(bends) > noise)
        slopes = np.abs(np.vecdot(turns.mT, slopes[:, None]))
        # With a slope and no bend, the density falls by e, or a descent goes one step further.
        roots = np.sqrt(np.where(bends, bends, np.minimum(slopes, slopes**2) * (slopes > noise)))
        for whole, part in zip(found, (steps, inverse, roots), strict=True):
            whole[rows[works]] = part[works]
        growth = np.sqrt(np.maximum(BEND, 1e4 * noise) / bends).clip(0.01, 100)
        growth[~works] = np.where(moves, 1, 0.1)[~works, None]
        has_room = (2 * np.abs(steps) < room[rows]).all(axis=2)
        is_off = ((growth < 0.25) | ((growth > 4) & has_room)).any(axis=1) | ~works
        rows, centres, steps, inverse, growth = (
            one[is_off] for one in (rows, centres, steps, inverse, growth)
        )
    return found
