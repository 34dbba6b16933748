"""The log density of each observation given all the others, which is what `arviz.loo` needs.

With independent observations that is each one's own density. With a full covariance V it is the
conditional Gaussian: for the values B of one observation and P the inverse of V, its precision is
P_BB, and its residual is the inverse of P_BB times (P r)_B.
"""

from dataclasses import replace

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.likelihood import Likelihood, Part
from ppe_framework.noise.base import Noise, scale_of
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_likelihood

CHUNK_VALUES = 1_000_000  # at a time: fewer save memory, and take more calls
PRODUCTS_PER_VALUE = 10  # of a covariance that is formed for each draw, which cost as much as one


def log_likelihood(result: Record, most: float, if_cheap: bool = False) -> dict[str, Array]:
    """{"y": `(chain, draw, observation)`}. A joint problem's data sets follow one another."""
    problem = result.problem
    if any(len(one.sample) != one.observations.size for one in problem.datasets):
        if if_cheap:
            return {}
        raise UnsupportedError("This likelihood does not have a term for each observation.")
    draws = result.all_draws
    sizes = [block_sizes(dataset.observations) for dataset in problem.datasets]
    count = sum(map(len, sizes))
    products = sum(
        d.observations.size**2 * (len(draws) if _varies(d.noise) else PRODUCTS_PER_VALUE)
        for d in problem.datasets
        if d.noise.correlated
    )
    if (work := max(len(draws) * count, products // PRODUCTS_PER_VALUE)) > most:
        raise UnsupportedError(
            f"It would take {work:,} values. To compute it anyway, pass log_likelihood=True."
        )
    if not has_likelihood(problem):
        raise UnsupportedError("It needs the model and its noise: ppe.load(path, model=, noise=).")
    if any(d.x_noise and (d.noise.correlated or d.x_noise.correlated) for d in problem.datasets):
        raise UnsupportedError("It is not computed for errors in x with a full covariance matrix.")
    with np.errstate(all="ignore"):
        likelihood = Likelihood(problem)
        if if_cheap and likelihood.affordable(1, len(draws)) < len(draws) / 100:
            return {}
        points, levels = np.split(draws, [len(problem.parameters.names)], axis=1)
        values = np.empty((len(draws), count))
        shares = np.split(values, np.cumsum([*map(len, sizes)])[:-1], axis=1)
        for part, own, share in zip(likelihood.parts[: len(sizes)], sizes, shares, strict=True):
            part = replace(part, term=part.term.by_observation)
            noise, size = part.term.noise, part.term.size
            width = size**2 if noise.correlated and _varies(noise) else size
            for rows in chunks(len(draws), width, CHUNK_VALUES):
                share[rows] = _terms(part, own, points[rows], levels[rows])
        # az.loo fails on a term that is the same at every draw, as at x = 0 for a*x.
        constant = np.ptp(values, axis=0) == 0
        values[:, constant] += 1e-12 * np.random.default_rng(0).random((len(values), 1))
    chains = 1 if result.chains is None else len(result.chains)
    return {"y": np.where(np.isnan(values), -np.inf, values).reshape(chains, -1, count)}


def block_sizes(observations: Observations) -> Array:
    """How many values count in each observation that has any."""
    rows = np.repeat(np.arange(len(observations.sizes)), observations.sizes)[observations.kept]
    sizes = np.bincount(rows)
    return sizes[sizes > 0]


def _varies(noise: Noise) -> bool:
    """Whether its covariance differs from draw to draw by more than a factor."""
    return bool(noise.parameters) or not noise.additive


def _terms(part: Part, sizes: Array, points: Array, levels: Array) -> Array:
    """`(k, observations)` for one data set, whose observations have `sizes` values."""
    noise, firsts = part.noise(points), np.cumsum(sizes) - sizes
    predicted, y = part.term.compare(points[:, part.columns], part.term.data)
    scale = scale_of(noise, levels[:, part.levels])
    if not noise.correlated or noise.log_widths(predicted) is None:
        return np.add.reduceat(noise.log_density(predicted, y, scale), firsts, axis=1)
    # P is this times its own transpose. It has one entry on the first axis if all draws share it.
    root = noise.weigh(predicted, np.eye(len(y))[:, None]).swapaxes(0, 1)
    residuals = noise.residuals(predicted, y) / scale
    pulls = np.vecdot(root, residuals[:, None]) if len(root) > 1 else residuals @ root[0].T
    terms = np.empty((len(points), len(sizes)))
    for size in np.unique(sizes):
        rows = firsts[sizes == size, None] + np.arange(size)
        factor = np.linalg.cholesky(root[:, rows] @ root[:, rows].swapaxes(-1, -2))
        standard = (np.linalg.inv(factor) @ pulls[:, rows, None])[..., 0]
        own = np.log(factor.diagonal(axis1=-2, axis2=-1)) - standard**2 / 2 - LOG_ROOT_TWO_PI
        terms[:, sizes == size] = own.sum(axis=-1)
    return terms - np.add.reduceat(np.broadcast_to(np.log(scale), pulls.shape), firsts, axis=1)
