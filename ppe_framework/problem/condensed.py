"""A large sample as few weighted rows, whose log likelihood is the same.

Equal rows are counted. Then, since a log density or a log survival is smooth in the value, its sum
over many neighbouring values is a weighted sum over the nodes of a quadrature.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.numerics import panels

LARGE = 3000  # values, below which little would be saved
OUTERMOST = 30  # at each end, which stay as they are, since a support may end there
GROWTH, WIDEST = 1.15, 0.02  # of a panel's rank over its outer neighbour's; its most of the values


def condensed(dataset: Any) -> Any:
    """`dataset` with a `weight` in x for each row, or None if that would not be far smaller."""
    ends = dataset.x["ends"]
    if len(ends) < LARGE:
        return None
    values, (low, high, least, most) = dataset.x["x"], ends.T
    is_usual = (least == least[0]) & (most == most[0])
    is_above, is_below = (high == most) & (low < high), (low == least) & (high < most)
    kinds = {(0, 1): low == high, (0,): is_above, (1,): is_below & (low < high)}
    rows, rest = [], np.ones(len(ends), dtype=bool)
    for moving, own in kinds.items():
        if (own := own & is_usual & rest).any():
            nodes, weights = _nodes(ends[own, moving[0]])
            rows.append(np.tile(np.r_[0, ends[own.argmax()], 0], (len(nodes), 1)))
            rows[-1][:, [0, *np.add(moving, 1)]], rows[-1][:, -1] = nodes[:, None], weights
            rest &= ~own
    others, counts = np.unique(np.c_[values[rest], ends[rest]], axis=0, return_counts=True)
    table = np.vstack([*rows, np.c_[others, counts]])
    if not len(dataset.layout.names) <= len(table) < len(ends) / 2:
        return None
    x = {"x": table[:, 0], "ends": table[:, 1:-1], "weight": table[:, -1]}
    return replace(dataset, x=x, observations=Observations(x["x"]))


def _nodes(values: Array) -> tuple[Array, Array]:
    """With their weights. The panels narrow towards both ends, where a density may be singular."""
    points, counts = np.unique(values, return_counts=True)
    if len(points) < LARGE or (points == np.floor(points)).all():
        return points, counts
    count = int(np.log(len(points) / 2 / OUTERMOST) / np.log(GROWTH))
    ranks = OUTERMOST * GROWTH ** np.arange(count)
    even = np.arange(WIDEST, 1 - WIDEST / 2, WIDEST) * len(points)
    ranks = np.unique(np.r_[ranks, even, len(points) - 1 - ranks].astype(int))
    inner = np.zeros(len(points), dtype=bool)
    inner[ranks[0] : ranks[-1] + 1] = True
    edges = points[ranks]
    shares = panels.shares(edges, points[inner], counts[inner])
    return np.append(panels.rule(edges)[0], points[~inner]), np.append(shares, counts[~inner])
