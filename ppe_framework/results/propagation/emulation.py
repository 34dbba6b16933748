"""A surrogate for an expensive quantity at thousands of draws, from its values at a few of them.

It is a polyharmonic spline: a polynomial plus cubic radial functions. It passes through more and
more of the draws, until its leave-one-out error is small. Half of the first are outlying ones.
"""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.surrogate import Spline, whitened
from ppe_framework.results.propagation.quantities import Quantity

STAGES = 48, 72, 96, 150, 400, 1000  # calls of the model: finer steps spare calls, but refit more
OUTLYING = 75  # draws chosen to pin the tails, which leave fewer to lend their values
TOLERANCE = 0.05  # of the spread. Such errors add in quadrature, so they hardly move a summary.


def emulate(quantity: Quantity, points: Array, exact_if_rough: bool) -> Array:
    """`quantity(points)`, `(k, q)`, closely enough for its distribution."""
    own, first, inverse = np.unique(points[:, quantity.columns], True, True, axis=0)
    if len(own) <= STAGES[0]:
        return quantity(points[first])[inverse.ravel()]
    z = whitened(own)
    order = _order(z)
    z, points, values = z[order], points[first[order]], np.empty((0, quantity.size))
    for count in STAGES:
        values = np.vstack([values, quantity(points[len(values) : count])])
        if len(values) == len(z):
            return values[np.argsort(order)[inverse.ravel()]]
        middle = np.median(values, axis=0)
        shifts = np.nan_to_num(values - middle, nan=0, posinf=0, neginf=0)
        size = np.maximum(np.abs(shifts), 1.5 * np.median(np.abs(shifts[1::2]), axis=0))
        spline = Spline(z[:count], shifts)
        errors = spline.left_out / (size + 1e-13 * np.abs(middle) + 1e-300)
        rough = ~(np.sqrt(np.mean(errors**2, axis=0)) < TOLERANCE) | ~np.isfinite(values).all(0)
        rough &= ~np.isnan(values).all(axis=0)
        if not rough.any():
            break
    if rough.any() and exact_if_rough:
        others = quantity(points[count:])
    else:
        others = middle + spline(z[count:])
        others[:, rough] = _borrowed(z[:count], values[:, rough], z[count:])
    return np.vstack([values, others])[np.argsort(order)[inverse.ravel()]]


def _borrowed(nodes: Array, values: Array, z: Array) -> Array:
    """For a quantity with jumps or poles: the true value of the draw that should rank the same.

    Only draws that were taken at random lend theirs, so a poor guess adds scatter but no bias.
    """
    ranks = values.argsort(axis=0).argsort(axis=0).astype(float)
    spline = Spline(nodes, ranks)
    expected, wanted = (ranks - spline.left_out)[2 * OUTLYING :], spline(z)
    for j, order in enumerate(expected.argsort(axis=0).T):
        nearest = np.interp(wanted[:, j], expected[order, j], np.arange(len(order))).round()
        wanted[:, j] = values[2 * OUTLYING :, j][order[nearest.astype(int)]]
    return wanted


def _order(z: Array) -> Array:
    """A random order, but that at first every other point is the farthest from those before."""
    order, gaps = np.random.default_rng(0).permutation(len(z)), (z**2).sum(axis=1)
    for i in range(min(2 * OUTLYING, len(z))):
        if i % 2 == 0:
            far = i + gaps[order[i:]].argmax()
            order[[i, far]] = order[[far, i]]
        gaps = np.minimum(gaps, ((z - z[order[i]]) ** 2).sum(axis=1))
    return order
