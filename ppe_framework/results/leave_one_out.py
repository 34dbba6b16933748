"""The log density of each observation given all the others, which is what `arviz.loo` needs.

With independent observations that is each one's own density. With a full covariance V it is the
conditional Gaussian: for the values B of one observation and P the inverse of V, its precision is
P_BB, and its residual is the inverse of P_BB times (P r)_B.
"""

from collections.abc import Callable

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood, Part
from ppe_framework.noise.covariances import Blocks
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.readings import block_sizes, is_correlated
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_likelihood

CHUNK_VALUES = 1_000_000
FEWEST_DRAWS, MOST_DRAWS = (
    1,
    4000,
)  # a model that affords only the fewest is too slow to run unasked


def log_likelihood(result: Record, most: float, if_cheap: bool = False) -> dict[str, Array]:
    """{"y": `(chain, draw, observation)`}. A joint problem's data sets follow one another."""
    problem = result.stated_problem
    draws = result.all_draws
    counts = [len(block_sizes(dataset.observations)) for dataset in problem.datasets]
    if len(draws) * sum(counts) > most:
        raise UnsupportedError(
            f"It would have {len(draws) * sum(counts):,} values. To compute it anyway, pass "
            "log_likelihood=True."
        )
    if not has_likelihood(problem):
        raise UnsupportedError("It needs the model and its noise: ppe.load(path, model=f).")
    if any(
        d.x_noise and (is_correlated(d.noise) or is_correlated(d.x_noise)) for d in problem.datasets
    ):
        raise UnsupportedError("It is not computed for errors in x with a full covariance matrix.")
    with np.errstate(all="ignore"):
        likelihood = Likelihood(problem)
        if if_cheap and likelihood.affordable(1, len(draws)) < len(draws) / 100:
            return {}
        size = len(problem.parameters.names)
        parts = list(zip(likelihood.parts, problem.datasets, strict=True))
        combiners = [_combiner(part, dataset) for part, dataset in parts]
        values = np.empty((len(draws), sum(counts)))
        for rows in chunks(len(draws), likelihood.size, CHUNK_VALUES):
            points, levels = draws[rows, :size], draws[rows, size:]
            terms = likelihood.pointwise(points, levels)
            values[rows] = np.hstack([combine(terms, points, levels) for combine in combiners])
        # az.loo fails on a term that is the same at every draw, as at x = 0 for a*x.
        constant = np.ptp(values, axis=0) == 0
        values[:, constant] += 1e-12 * np.random.default_rng(0).random((len(values), 1))
    chains = 1 if result.chains is None else len(result.chains)
    return {"y": np.where(np.isnan(values), -np.inf, values).reshape(chains, -1, sum(counts))}


def _combiner(part: Part, dataset: Dataset) -> Callable[[Array, Array, Array], Array]:
    """A function from all values' terms, points and levels to this data set's observations."""
    sizes = block_sizes(dataset.observations)
    firsts = np.cumsum(sizes) - sizes
    noise = part.term.noise
    if not is_correlated(noise):
        return lambda terms, points, levels: np.add.reduceat(terms[:, part.rows], firsts, axis=1)
    whitener = noise.whiten(np.eye(part.term.size))  # transposed, so that P is this times its own
    rows = np.split(whitener, firsts[1:])
    precision = Blocks([b @ b.T for b in rows], [np.ones(len(b), bool) for b in rows], "precision")

    def conditional(terms: Array, points: Array, levels: Array) -> Array:
        scale = noise.scale(levels[:, part.levels])
        residuals = noise.residuals(*part.term.compare(points[:, part.columns], part.term.data))
        pulls = precision.whiten(residuals @ whitener.T) / scale
        own = np.log(precision.diagonal / scale / np.sqrt(2 * np.pi)) - pulls**2 / 2
        return np.add.reduceat(own, firsts, axis=1)

    return conditional
