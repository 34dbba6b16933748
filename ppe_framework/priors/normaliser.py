"""The constant that a density lacks, from its own draws, by bridge sampling."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, gammaln

from ppe_framework.base.types import Array

DOF = 3
STANDARD_ERRORS = 4


@np.errstate(all="ignore")
def log_integral(log_density: Callable[[Array], Array], draws: Array) -> float:
    """Of the density that `draws`, `(k, n)`, are from. It is 0 unless they show otherwise."""
    (count, size), rng = draws.shape, np.random.default_rng(0)
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    bulk = ((draws - centre) / (high - low)).clip(-2, 2)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(bulk.T))) * (high - low)[:, None]
    shifts = rng.standard_normal(draws.shape) / np.sqrt(rng.chisquare(DOF, (count, 1)) / DOF)
    points = np.vstack([draws, centre + shifts @ root.T])
    squares = (np.linalg.solve(root, (points - centre).T) ** 2).sum(axis=0)
    peak = gammaln((DOF + size) / 2) - gammaln(DOF / 2) - size / 2 * np.log(DOF * np.pi)
    student = peak - np.log(root.diagonal()).sum() - (DOF + size) / 2 * np.log1p(squares / DOF)
    odds = np.fmax(log_density(points) - student, -np.inf)
    if len(finite := odds[np.isfinite(odds)]) <= count:
        return 0.0
    # With the right constant, the odds put half of all the points down to the density.
    found = brentq(lambda c: expit(odds - c).sum() - count, finite.min() - 40, finite.max() + 40)
    chances = expit(odds - found)
    variance = 1 / (chances @ (1 - chances)) - 2 / count
    return float(found) if found**2 > STANDARD_ERRORS**2 * variance else 0.0
