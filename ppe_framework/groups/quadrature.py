"""Nodes for an integral that is nearly Gaussian, in standard deviations from its centre.

Each has the log of its weight over the standard normal's constant, so that the weighted sum of
exp(-z^2/2) is 1.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array

ORDERS = (1, 4, 6, 9, 14, 22, 35, 56)  # of Gauss and Hermite's; 3 misses the leading error
ROOT_TWO_PI = np.sqrt(2 * np.pi)
LOGISTIC_SCALE = 0.65  # a little wider than the integrand: narrower would leave heavy weights


class Rule(NamedTuple):
    """`nodes`, `(s, n, ...)`, and their `log_weights`, `(n, ...)`."""

    nodes: Array
    log_weights: Array


@cache
def gauss_hermite(size: int, rung: int) -> Rule:
    """The product rule at a `rung` of the `ORDERS`, in `size` dimensions."""
    places, weights = np.polynomial.hermite_e.hermegauss(ORDERS[rung])
    index = np.array(list(product(range(len(places)), repeat=size)), dtype=int).T
    nodes, logs = places[index], np.log(weights / weights.sum())[index].sum(axis=0)
    return Rule(nodes[..., None, None], (logs + (nodes**2).sum(axis=0) / 2)[:, None, None])


def shifted_lattice(rows: Array, count: int, shifts: Array) -> Array:
    """Some `rows` of `count` quasi-random logistic nodes, `(s, n, k, g)`, for each of `shifts`.

    With `shifts`, `(s, k, g)`, that are uniform on [0, 1), each node has that distribution, so a
    sum over them is unbiased for any integral, with corners or limits too (Cranley and Patterson).
    """
    shares = _generators(len(shifts), count)[:, None] * rows % 1
    shares = shares[..., None, None] + shifts[:, None]
    shares -= shares >= 1
    return LOGISTIC_SCALE * np.log(shares / (1 - shares) + 1e-300)


def logistic_height(nodes: Array) -> Array:
    """The density of such `nodes`, `(s, ...)`, over the standard normal's constant."""
    falls = np.exp(np.abs(nodes) / -LOGISTIC_SCALE)
    return (falls / (1 + falls) ** 2).prod(axis=0) * (ROOT_TWO_PI / LOGISTIC_SCALE) ** len(nodes)


@cache
def _generators(size: int, count: int) -> Array:
    """Korobov's (1, a, a^2, ...)/`count`, with the best of some a by the usual criterion, P2."""
    odd = np.unique(np.linspace(0, count / 4, 40, endpoint=False).astype(int)) * 2 + 1
    tried = np.array([[pow(int(a), j, count) for j in range(size)] for a in odd]) / count
    shares = tried[..., None] * np.arange(count) % 1
    return tried[(1 + 6 * (shares**2 - shares + 1 / 6)).prod(axis=1).mean(axis=1).argmin()]
