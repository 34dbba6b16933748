"""The curvature that Gauss and Newton leave out, by differences of many sets' gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppe_framework.base.quadratics import QuadraticCost, inverse
from ppe_framework.base.types import Array
from ppe_framework.numerics.differences import hessians_from_gradients
from ppe_framework.optimise.many.curves import Curves

STEPS = 0.1, 0.002  # standard uncertainties: for derivatives by differences, and for exact ones


def axes_of(cov: Array) -> Array:
    """Directions, `(n, n, k)`, that are each one standard uncertainty long, and independent."""
    axes, rest = [], cov
    for j in range(len(cov)):
        axes.append(rest[j] / np.sqrt(rest[j, j]))
        rest = rest - axes[-1] * axes[-1][:, None]
    return np.array(axes)


def expand_inside(
    curves: Curves, data: Sequence[Any], moved: Array, points: Array, limits: Array
) -> QuadraticCost:
    """At places `moved` from `points`. Only a model with a graph is called outside its bounds, and
    any other has no gradient there.
    """
    if curves.stack.graph:
        return curves.expand(moved, data)
    inside = np.where(np.isfinite(moved), moved, points).clip(*limits[..., None])
    found = curves.expand(inside, data)
    found.gradient[:, (inside != moved).any(axis=0)] = np.nan
    return found


def observed_covariance(
    curves: Curves, sets: Array, points: Array, cov: Array, limits: Array
) -> Array:
    """The inverse of the Hessian of minus the log likelihood, with any noise level at its best.

    It is NaN unless that is close to `cov`, `(n, n, k)`, as it is where there is no corner.
    """
    axes, data = axes_of(cov), curves.of(sets)

    def gradients(stencil: Array) -> Array:
        found = [expand_inside(curves, data, moved.T, points, limits) for moved in stencil]
        return np.array([(one.gradient / curves.variances(one.cost, sets, 0)).T for one in found])

    step = STEPS[bool(curves.stack.graph)]
    hessians = hessians_from_gradients(gradients, points.T, axes.swapaxes(1, 2), step)
    whitened, pivots = inverse(hessians.transpose(1, 2, 0))
    whitened[..., ~((pivots > 0.01) & (pivots < 20)).all(axis=0)] = np.nan
    return np.einsum("aik,ajk->ijk", axes, np.einsum("abk,bjk->ajk", whitened, axes))
