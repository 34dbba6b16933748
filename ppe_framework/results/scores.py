"""How well the best fit explains the data: the numbers by which fits are compared."""

from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.maximum import Maximum
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.search import search
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.record import Record
from ppe_framework.results.storage.problems import has_likelihood


class FitScores(NamedTuple):
    """`residuals` has an array for each data set."""

    log_likelihood: float
    chi2: float | None
    residuals: list[Array]


@np.errstate(all="ignore")
def scores(result: Record) -> FitScores:
    if result.saved_scores:
        return FitScores(**result.saved_scores)
    if not has_likelihood(problem := result.problem):
        raise UnsupportedError(
            "This needs the model and its noise: ppe.load(path, model=, noise=)."
        )
    likelihood, size = Likelihood(problem), len(problem.parameters.names)
    best = np.array([result.best[name] for name in problem.names])
    residuals = [
        _residuals(part.term.by_observation.dataset, best[part.columns])
        for part in likelihood.parts[: len(problem.datasets)]
    ]
    squares = float((likelihood.residuals(best[None, :size]) ** 2).sum())
    chi2 = squares if all(map(has_stated_size, problem.datasets)) else None
    return FitScores(_highest(likelihood, best[:size], result.uses_prior), chi2, residuals)


def _residuals(dataset: Dataset, point: Array) -> Array:
    y = dataset.observations.values
    if not dataset.is_curve:
        return dataset.observations.unflatten(np.nan * y)
    expected = dataset.predict(point) / dataset.noise.observed(np.ones(len(y)))
    return dataset.observations.unflatten(y - expected)


def has_stated_size(dataset: Dataset) -> bool:
    """Whether the squared residuals have a scale of the user's, even one that is rescaled."""
    noise: Any = dataset.noise
    is_stated = not noise.levels or getattr(noise.source, "rescale", False)
    return is_stated and noise.has_chi_squared(dataset.observations.values)


def _highest(likelihood: Likelihood, best: Array, uses_prior: bool) -> float:
    """The normalised log likelihood at its maximum, which a prior may have led `best` away from."""
    likelihood.calibrate(best)
    objective = Maximum(likelihood)
    points = [objective.clip(best)]
    if not likelihood.has_edges:
        top, converged, _ = objective.climb(points[0])
        if uses_prior and any(not term.is_default for term in likelihood.parameters.priors):
            top = objective.climb(search(Optima.at(objective, top, converged), None).best.points)[0]
        points += [] if objective.collapsed(top).any() else [top.points]
    levels = objective.levels(likelihood.misfit(np.array(points)))
    return float(np.fmax.reduce(normalised_log_likelihood(likelihood, np.array(points), levels)))


def normalised_log_likelihood(likelihood: Likelihood, points: Array, levels: Array) -> Array:
    """`(k,)`, from `(k, n)` and `(k, g)`."""
    totals = likelihood.pointwise(points, levels).sum(axis=1)
    totals += [
        sum(p.term.log_volume(point[p.columns]) for p in likelihood.parts) for point in points
    ]
    # The stated size of an error that all x share is no datum, so its density has no constant.
    stated = sum(len(dataset.x_errors) for dataset in likelihood.problem.datasets)
    return totals + stated * LOG_ROOT_TWO_PI
