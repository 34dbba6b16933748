"""What finite differences tell of a model: its Jacobian, and which parameters enter linearly.

A model comes as a function of families, from `(k, s, n)` to `(k, s, m)`. A family is a point with
its neighbours. An integrator gives them the same steps, so that its error cancels between them.
"""

from collections.abc import Callable

import numpy as np

from ppe_framework.base.limits import within
from ppe_framework.base.types import Array

Families = Callable[[Array], Array]

STRAIGHT = 1e-7  # the bend, over the change, of a linear parameter. Less would see an ODE's error


def displaced(points: Array, moved: Array) -> Array:
    """`(k, n, n)`: each point with each parameter in turn at its `moved` value."""
    return np.where(np.eye(points.shape[1], dtype=bool), moved[:, None], points[:, None])


def quotients(
    function: Families,
    points: Array,
    steps: Array,
    limits: Array,
    is_central: bool,
    values: Array | None = None,
) -> tuple[Array, Array]:
    """The `values`, unless given, and the Jacobian, `(k, n, m)`, inside `limits`, `(2, n)`.

    A forward difference, (f(p + h) - f(p)) / h, errs by O(h), and a central one by O(h^2).
    """
    size, ahead = points.shape[1], points + np.where(points + steps > limits[1], -steps, steps)
    sides = np.clip([2 * points - ahead, ahead] if is_central else [ahead], *limits)
    centre = [points[:, None]] if values is None else []
    found = function(np.concatenate([*centre, *(displaced(points, one) for one in sides)], axis=1))
    values = found[:, 0].copy() if values is None else values
    behind = found[:, -2 * size : -size] if is_central else values[:, None]
    jacobian = found[:, -size:] - behind
    jacobian *= 1 / (sides[-1] - (sides[0] if is_central else points))[..., None]
    return values, jacobian


@np.errstate(all="ignore")
def linear_by_trial(function: Families, point: Array, limits: Array, far: bool) -> Array:
    """Which parameters enter linearly, all at once: each alone, and then beside those before it.

    With `far`, each is also tried a long way off, where a corner would show.
    """

    def changes(*moves: Array) -> Array:
        found = function((point + np.vstack([0 * point, *moves]))[None])[0]
        return found[1:] - found[0]

    steps = np.where(point == 0, 1, 0.2 * np.abs(point))
    steps = np.where(point + steps > limits[1], -steps, steps)
    steps = np.diag(within(point, point + steps, *limits) - point)
    half, whole = np.split(changes(steps / 2, steps), 2)
    linear = _is_same(2 * half, whole)
    for j in np.flatnonzero(linear):
        if (others := steps[:j][linear[:j]].sum(axis=0)).any():
            without, alone, both = changes(others, steps[j], others + steps[j])
            linear[j] = _is_same(both - without, alone)
        if far and linear[j]:
            moves = within(point, point + np.outer([1e9, -1e9], steps[j]), *limits) - point
            moves = moves[moves[:, j] != 0]
            linear[j] = _is_same(changes(moves), moves[:, [j]] / steps[j, j] * whole[j]).all()
    return linear


def _is_same(found: Array, change: Array) -> Array:
    return np.abs(found - change).max(axis=-1) < STRAIGHT * np.abs(change).max(axis=-1)
