"""Rules for a Gaussian integral in several dimensions, from Laplace's one node upwards."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ppe_framework.base.linear_algebra import matrix_root
from ppe_framework.base.types import Array

ORDERS = (1, 4, 6, 9, 14, 22, 35, 56)  # of Gauss and Hermite's; 3 misses the leading error
MOST_NODES, MOST_AXES = 11_000, 5
RANDOM_NODES = (200, 800, 3200, 12_800)  # where a product of such rules would have too many


class Rule(NamedTuple):
    """`nodes`, `(s, n)`, and the logs of their weights over the standard normal's height there."""

    nodes: Array
    log_weights: Array


@cache
def rule(size: int, rung: int) -> Rule:
    """The one at `rung` of the ladder for `size` dimensions."""
    orders = _orders(size)
    if rung < len(orders):
        places, weights = np.polynomial.hermite_e.hermegauss(orders[rung])
        index = np.array(list(product(range(len(places)), repeat=size)), dtype=int).T
        nodes, logs = places[index], np.log(weights / weights.sum())[index].sum(axis=0)
    else:  # in opposite pairs, with the right covariance
        half: Array = np.random.default_rng(0).standard_normal(
            (size, RANDOM_NODES[rung - len(orders)] // 2)
        )
        half = np.linalg.solve(matrix_root(half @ half.T / half.shape[1]), half)
        nodes = np.hstack([half, -half])
        logs = np.full(nodes.shape[1], -np.log(nodes.shape[1]))
    return Rule(nodes, logs + (nodes**2).sum(axis=0) / 2)


def rung_count(size: int) -> int:
    return len(_orders(size)) if size <= MOST_AXES else 1 + len(RANDOM_NODES)


def _orders(size: int) -> list[int]:
    return [n for n in ORDERS if n**size <= MOST_NODES] if 0 < size <= MOST_AXES else [1]
