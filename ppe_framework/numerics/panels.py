"""Gauss and Legendre's rule on panels, for integrals and for sums over many points."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array

NODES = 8  # in each panel
ROOTS, WEIGHTS = leggauss(NODES)
# From Legendre's polynomials at a place to the weights that interpolate there between the nodes.
INTERPOLATION = np.linalg.inv(legvander(ROOTS, NODES - 1))
PROBES = np.linspace(-1, 1, 257)[1::2]  # where a panel's interpolation is tested
MOST_PANELS, MOST_HALVINGS = 1500, 30  # more resolve a sharper peak, and slow every step


def rule(edges: Array) -> tuple[Array, Array]:
    """The nodes and the weights of the panels between `edges`, each `(panels, NODES)`."""
    half = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half * (1 + ROOTS), half * WEIGHTS


def panel_of(edges: Array, points: Array) -> Array:
    return np.searchsorted(edges[1:-1], points, "right")


def shares(edges: Array, points: Array, counts: Array) -> Array:
    """Weights at the nodes that sum a smooth function as `counts` do at the sorted `points`."""
    moments, half = np.zeros((len(edges) - 1, NODES)), np.diff(edges) / 2
    for rows in chunks(len(points), 1):
        panels = panel_of(edges, points[rows])
        terms = legvander((points[rows] - edges[panels]) / half[panels] - 1, NODES - 1)
        firsts = np.flatnonzero(np.diff(panels, prepend=-1))
        moments[panels[firsts]] += np.add.reduceat(terms.T * counts[rows], firsts, axis=1).T
    return moments @ INTERPOLATION


def refined(edges: Array, rate: Callable[[Array], Array], tolerance: float) -> Array:
    """`edges`, with panels halved until the nodes of each interpolate `rate` and its logarithm,
    to within the share `tolerance` of the whole integral.
    """
    between = (legvander(PROBES, NODES - 1) @ INTERPOLATION).T
    low, high, total = edges[:-1, None], edges[1:, None], 0.0
    for _ in range(MOST_HALVINGS):
        places = low + (high - low) / 2 * (1 + np.append(ROOTS, PROBES))
        nodes, probes = np.split(rate(places.ravel()).reshape(places.shape), [NODES], axis=1)
        of_log = np.nan_to_num(np.log(nodes) @ between - np.log(probes), posinf=0, neginf=0)
        misses = (np.abs(nodes @ between - probes) + np.abs(probes * of_log)) * (high - low)
        total = total or np.abs(probes * (high - low)).mean(axis=1).sum()
        coarse = misses.mean(axis=1) > tolerance * total
        if not coarse.any() or len(edges) + coarse.sum() > MOST_PANELS:
            break
        middle = (low[coarse] + high[coarse]) / 2
        low, high = np.vstack([low[coarse], middle]), np.vstack([middle, high[coarse]])
        edges = np.union1d(edges, middle)
    return edges
