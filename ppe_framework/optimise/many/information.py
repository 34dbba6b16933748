"""The curvature that Gauss and Newton leave out, by differences of many sets' gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppe_framework.base.quadratics import Quadratic, inverse
from ppe_framework.base.types import Array
from ppe_framework.optimise.many.curves import Curves

STEPS = 0.1, 0.01  # standard uncertainties: for derivatives by differences, and for exact ones


def axes_of(cov: Array) -> Array:
    """Directions, `(n, n, k)`, that are each one standard uncertainty long, and independent."""
    axes, rest = [], cov
    for j in range(len(cov)):
        axes.append(rest[j] / np.sqrt(rest[j, j]))
        rest = rest - axes[-1] * axes[-1][:, None]
    return np.array(axes)


def to_either_side(
    curves: Curves, data: Sequence[Any], points: Array, shift: Array, limits: Array
) -> list[Quadratic]:
    """Only a model with a graph is called outside its bounds. Any other gives NaN there."""
    found = []
    for moved in (points + shift, points - shift):
        inside = (
            moved
            if curves.stack.graph
            else np.where(np.isfinite(moved), moved, points).clip(*limits[..., None])
        )
        found.append(curves.expand(inside, data))
        found[-1].gradient[:, (inside != moved).any(axis=0)] = np.nan
    return found


def observed_covariance(
    curves: Curves, sets: Array, points: Array, cov: Array, limits: Array
) -> Array:
    """The inverse of the Hessian, or NaN, given the `cov` of Gauss and Newton, `(n, n, k)`."""
    axes, data, bends = axes_of(cov), curves.of(sets), []
    step = STEPS[bool(curves.stack.graph)]
    for axis in axes:
        sides = to_either_side(curves, data, points, step * axis, limits)
        high, low = (one.gradient / curves.variances(one.cost, sets, 0) for one in sides)
        bends.append((axes * (high - low)).sum(axis=1) / (2 * step))
    hessian = np.array(bends)
    whitened, pivots = inverse((hessian + hessian.swapaxes(0, 1)) / 2)
    whitened[..., ~(pivots > 1e-3).all(axis=0)] = np.nan
    return np.einsum("aik,ajk->ijk", axes, np.einsum("abk,bjk->ajk", whitened, axes))
