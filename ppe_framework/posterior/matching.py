"""Whether a model gives some curve exactly, once its linear parameters are solved for."""

from typing import NamedTuple

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood


class Match(NamedTuple):
    """`points`, `(k, n)`, and by how much their curves miss, `(k, m)`."""

    points: Array
    gaps: Array


def curves(likelihood: Likelihood, points: Array) -> Array:
    """The model's values at the data's x, `(k, m)`."""
    return np.hstack([p.term.evaluator.values(points[:, p.columns]) for p in likelihood.parts])


def slopes(likelihood: Likelihood, points: Array) -> Array:
    """The Jacobian of `curves`, `(k, n, m)`."""
    rows = np.zeros((*points.shape, likelihood.size))
    for part in likelihood.parts:
        own, dataset = points[:, part.columns], part.term.dataset
        x = np.broadcast_to(dataset.x, (len(own), *dataset.x.shape)) if dataset.x_noise else None
        rows[:, part.columns, part.rows] = part.term.evaluator.linearise(own, x)[1]
    return rows


def matched(likelihood: Likelihood, points: Array, targets: Array, linear: Array) -> Match:
    """`points` with the `linear` parameters, `(n,)`, as near as they get to `targets`, `(k, m)`."""
    points = stepped(likelihood, np.where(linear, 0, points), targets, linear)
    gaps = np.empty(targets.shape)
    for rows in likelihood.batches(len(points)):
        gaps[rows] = curves(likelihood, points[rows]) - targets[rows]
    return Match(points, np.nan_to_num(gaps, nan=np.inf))


def stepped(likelihood: Likelihood, points: Array, targets: Array, free: Array) -> Array:
    """`points` after one Gauss-Newton step of the `free` parameters towards `targets`."""
    points = points.copy()
    for rows in likelihood.batches(len(points) * int(free.any())):
        columns = np.nan_to_num(slopes(likelihood, points[rows])[:, free], posinf=0, neginf=0)
        scale = np.where((sizes := lengths(columns)) > 1e-150, sizes, np.inf)
        inverse = np.linalg.pinv(columns / scale[..., None], 1e-12) / scale[:, None]
        missing = np.nan_to_num(targets[rows] - curves(likelihood, points[rows]))
        points[rows, free] += (missing[:, None] @ inverse)[:, 0]
    return points
