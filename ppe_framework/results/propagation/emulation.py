"""A surrogate for an expensive quantity at thousands of draws, from its values at a few of them.

It is a polyharmonic spline: a polynomial plus cubic radial functions. It passes through more and
more of the draws, until its leave-one-out error is small. Half of the first are outlying ones.
"""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.spatial.distance import cdist

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array
from ppe_framework.results.propagation.quantities import Quantity

STAGES = 48, 72, 96, 150, 400, 1000  # calls of the model: finer steps spare calls, but refit more
OUTLYING = 75  # draws chosen to pin the tails, which leave fewer to lend their values
TOLERANCE = 0.05  # of the spread. Such errors add in quadrature, so they hardly move a summary.


def emulate(quantity: Quantity, points: Array, exact_if_rough: bool) -> Array:
    """`quantity(points)`, `(k, q)`, closely enough for its distribution."""
    own, first, inverse = np.unique(points[:, quantity.columns], True, True, axis=0)
    if len(own) <= STAGES[0]:
        return quantity(points[first])[inverse.ravel()]
    z = _whitened(own)
    order = _order(z)
    z, points, values = z[order], points[first[order]], np.empty((0, quantity.size))
    for count in STAGES:
        values = np.vstack([values, quantity(points[len(values) : count])])
        if len(values) == len(z):
            return values[np.argsort(order)[inverse.ravel()]]
        spline, middle = Spline(z[:count]), np.median(values, axis=0)
        shifts = np.nan_to_num(values - middle, nan=0, posinf=0, neginf=0)
        size = np.maximum(np.abs(shifts), 1.5 * np.median(np.abs(shifts[1::2]), axis=0))
        errors = spline.left_out(shifts) / (size + 1e-13 * np.abs(middle) + 1e-300)
        rough = ~(np.sqrt(np.mean(errors**2, axis=0)) < TOLERANCE) | ~np.isfinite(values).all(0)
        rough &= ~np.isnan(values).all(axis=0)
        if not rough.any():
            break
    if rough.any() and exact_if_rough:
        others = quantity(points[count:])
    else:
        others = middle + spline(shifts, z[count:])
        others[:, rough] = _borrowed(spline, values[:, rough], z[count:])
    return np.vstack([values, others])[np.argsort(order)[inverse.ravel()]]


class Spline:
    """Interpolation through `nodes`, `(k, d)`."""

    def __init__(self, nodes: Array) -> None:
        self.nodes, (count, size) = nodes, nodes.shape
        degree = max(d for d in range(5) if comb(size + d, d) <= count * (0.9 if d < 2 else 0.65))
        self.terms = np.array(list(combinations_with_replacement(range(size + 1), degree)), int)
        rows = self._basis(nodes)
        system = np.vstack([rows, np.pad(rows[:, count:].T, [(0, 0), (0, len(self.terms))])])
        system[count:, count:] -= 1e-12 * np.eye(len(self.terms))  # draws may lie on a surface
        self.weights = np.linalg.inv(system)[:, :count]

    def __call__(self, values: Array, z: Array) -> Array:
        weights, parts = self.weights @ values, chunks(len(z), len(self.nodes), 200_000)
        return np.vstack([self._basis(z[rows]) @ weights for rows in parts])

    def left_out(self, values: Array) -> Array:
        """Each node's value minus what the other nodes give there, by Rippa's formula."""
        return self.weights[: len(values)] @ values / np.diag(self.weights)[:, None]

    def _basis(self, z: Array) -> Array:
        powers = np.column_stack([np.ones(len(z)), z])[:, self.terms].prod(axis=2)
        return np.hstack([cdist(z, self.nodes) ** 3, powers])


def _borrowed(spline: Spline, values: Array, z: Array) -> Array:
    """For a quantity with jumps or poles: the true value of the draw that should rank the same.

    Only draws that were taken at random lend theirs, so a poor guess adds scatter but no bias.
    """
    ranks = values.argsort(axis=0).argsort(axis=0).astype(float)
    expected, wanted = (ranks - spline.left_out(ranks))[2 * OUTLYING :], spline(ranks, z)
    for j, order in enumerate(expected.argsort(axis=0).T):
        nearest = np.interp(wanted[:, j], expected[order, j], np.arange(len(order))).round()
        wanted[:, j] = values[2 * OUTLYING :, j][order[nearest.astype(int)]]
    return wanted


def _whitened(points: Array) -> Array:
    shifts = points - np.median(points, axis=0)
    left, sizes, _ = np.linalg.svd(shifts / (np.ptp(shifts, axis=0) + 1e-300), full_matrices=False)
    return left[:, sizes > 1e-13 * sizes[0]] * np.sqrt(len(points))


def _order(z: Array) -> Array:
    """A random order, but that at first every other point is the farthest from those before."""
    order, gaps = np.random.default_rng(0).permutation(len(z)), (z**2).sum(axis=1)
    for i in range(min(2 * OUTLYING, len(z))):
        if i % 2 == 0:
            far = i + gaps[order[i:]].argmax()
            order[[i, far]] = order[[far, i]]
        gaps = np.minimum(gaps, ((z - z[order[i]]) ** 2).sum(axis=1))
    return order
