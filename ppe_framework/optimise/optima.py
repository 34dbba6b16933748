"""Local optima, and how two of them relate."""

from dataclasses import dataclass, field

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle, undetermined
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import pressed
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective

NEGLIGIBLE = 20.0  # an optimum this far above the best, in log density, is of no interest
RIVAL_MASS = 1e-3  # of the best mode's: less is left out
MAX_MODES = 100
ON_THE_WAY = np.sqrt([0, 0.1, 0.5, 1])[:, None]  # shares that no period repeats


@dataclass
class Optima:
    """The `best` optimum, its `twins`, which predict the same, its `aliases`, which do so only at
    the data's x, and the other local optima.
    """

    best: Local
    converged: bool = True
    twins: list[Local] = field(default_factory=list)
    others: list[Local] = field(default_factory=list)
    aliases: list[Local] = field(default_factory=list)


def log_mass(objective: Objective, optimum: Local) -> float:
    """Laplace's estimate of the mass about an optimum, up to a constant."""
    # Against a bound the density falls exponentially, at the rate of its gradient.
    rows = np.vstack([optimum.root, np.diag(optimum.gradient * pressed(objective, optimum))])
    spike = objective.prior.spike_excess(optimum.points) if objective.prior else 0
    return float(np.linalg.slogdet(covariance_root(rows))[1] - optimum.values + spike)


def distance(origin: Local, points: Array) -> Array:
    """How far `points` are from an optimum, in its standard deviations."""
    return lengths((points - origin.points) @ origin.root.T)


def may_rival(found: Local, best: Local) -> bool:
    """Not if it is far worse, or on a plateau, where some parameter has ceased to matter."""
    on_plateau = (found.std > 30 * (best.std + np.abs(found.points - best.points))).any()
    return bool(found.values < best.values + NEGLIGIBLE and not on_plateau)


def same(first: Local, second: Local) -> bool:
    close = max(distance(first, second.points), distance(second, first.points)) < 0.5
    if close or abs(first.points - second.points).max() > 1e-7 * abs(first.points).max():
        return bool(close)
    # An exact fit has no width to measure by. But a place far from zero has few digits that differ.
    size = abs(first.points)
    return bool(
        ((abs(first.points - second.points) <= 1e-7 * size) & (first.std < 1e-7 * size)).all()
    )


def on_one_ridge(objective: Objective, origin: Local, point: Array) -> bool:
    """Whether they differ only where the data see nothing: along a*b under a uniform prior, or in
    the place of a step between two x.
    """
    likelihood = objective.likelihood
    move = np.where(np.abs(point - origin.points) > 0.1 * origin.std, point - origin.points, 0)
    if move.any():
        along = likelihood.residuals(origin.points + ON_THE_WAY * move)
        if (along == along[0]).all():
            return True
    size = likelihood.parameters.model_size
    root = triangle(likelihood.information(origin.points)[:size])
    loose = undetermined(root, likelihood.derivative_errors[:size])
    differs = np.abs(point - origin.points) > 0.01 * origin.std
    return bool(loose.any() and loose[differs[:size]].all())


def are_twins(objective: Objective, first: Local, second: Local) -> bool:
    """Whether they predict the same at the data's x, and the stated priors are equal at both."""
    if abs(first.values - second.values) > 0.1 and not objective.counts.size:
        return False
    residuals = objective.likelihood.residuals(np.array([first.points, second.points]))
    gap = residuals[0] - residuals[1]
    levels = np.minimum(first.levels, second.levels)
    alike = np.linalg.norm(gap * objective.likelihood.weights(levels)) < 0.05
    if not alike and np.linalg.norm(gap) > 1e-13 * np.linalg.norm(objective.magnitudes):
        return False
    if objective.prior is None:
        return True
    return bool(np.ptp(objective.prior.log_density(np.array([first.points, second.points]))) < 0.01)
