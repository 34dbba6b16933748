"""Hessians by finite differences, along axes that are each about one standard deviation long.

In such axes one step suits every parameter, and the Hessian is close to the identity.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppe_framework.base.types import Array


def hessians_from_gradients(
    gradients: Callable[[Array], Array], points: Array, axes: Array, step: float
) -> Array:
    """A' H A, `(..., w, w)`, by central differences at `points`, `(..., n)`.

    The `axes` A' are rows, `(w, ..., n)`, and `gradients` takes and gives `(2 w, ..., n)`.
    """
    high, low = np.split(gradients(points + step * np.concatenate([axes, -axes])), 2)
    changes = np.einsum("a...n,b...n->...ab", high - low, axes) / (2 * step)
    return (changes + changes.swapaxes(-1, -2)) / 2


def expansion_from_values(
    function: Callable[[Array], Array], points: Array, axes: Array, step: float, trust: float = 0.0
) -> tuple[Any, Array, Array]:
    """The values at `points`, `(..., n)`, with the slopes and Hessians along `axes`, `(..., w, n)`.

    If the Hessian's diagonal is within `trust` of 1, the rest is taken to be 0, and not measured.
    """
    shifts, size = step * axes, axes.shape[-2]
    count, (first, second) = 2 * size + 1, np.triu_indices(size, 1)
    both = shifts[..., first, :] + shifts[..., second, :]
    moves = np.concatenate([0 * points[..., None, :], shifts, -shifts, both, -both], axis=-2)
    stencil = points[..., None, :] + moves
    values = function(stencil[..., : count if trust else None, :])
    high, low = np.split(values[..., 1:count] - values[..., :1], 2, axis=-1)
    bends, slope = high + low, (high - low) / (2 * step)
    hessian = np.where(np.eye(size, dtype=bool), bends[..., None], 0)
    if values.shape[-1] < stencil.shape[-2]:
        if np.abs(bends / step**2 - 1).max() < trust:
            return values[..., 0][()], slope, hessian / step**2
        values = np.append(values, function(stencil[..., count:, :]), axis=-1)
    mixed = np.add(*np.split(values[..., count:] - values[..., :1], 2, axis=-1))
    mixed = (mixed - bends[..., first] - bends[..., second]) / 2
    hessian[..., first, second] = hessian[..., second, first] = mixed
    return values[..., 0][()], slope, hessian / step**2


def expansion_from_gradients(
    function: Callable[[Array], tuple[Array, Array]], point: Array, axes: Array, step: float
) -> tuple[float, Array, Array]:
    """The same by forward differences, for a `function` that gives its gradients too."""
    values, gradients = function(point + step * np.vstack([0 * point, axes]))
    changes = (gradients[1:] - gradients[0]) @ axes.T / step
    return values[0], axes @ gradients[0], (changes + changes.T) / 2 + 0 * values.sum()


def width_on_bound(
    function: Callable[[Array], Array], point: Array, index: int, room: float
) -> Array:
    """For a parameter on a bound, which has no curvature: half the way over which minus a log
    likelihood rises by 2, as a column, `(n, 1)`. `room` is the most to go, with its sign.
    """
    axis, shares = np.eye(len(point))[index], (1e-9, 1.0)
    for _ in range(2):  # the second ladder lies between two rungs of the first
        ladder = np.geomspace(*shares, 20)
        least, *others = function(point + room * np.append(0, ladder[:-1])[:, None] * axis)
        past = int(np.argmax(np.append(np.array(others) > least + 2, True)))
        shares = ladder[max(past - 1, 0)], ladder[past]
    return axis[:, None] * abs(room) * shares[1] / 2
