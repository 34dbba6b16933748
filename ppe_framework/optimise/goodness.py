"""Whether the model explains the data."""

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.objective import Local

SIGNIFICANCE = 1e-3


def goodness_of_fit(likelihood: Likelihood, point: Array, fitted: float) -> Check | None:
    """Chi-squared of the values whose noise is known. `fitted` parameters took their freedom."""
    from scipy.special import chdtrc

    known = likelihood.groups < 0
    dof = known.sum() - fitted * known.mean()
    if dof < 0.5 or not likelihood.is_least_squares:
        return None
    chi_squared = float((likelihood.residuals(point[None])[0, known] ** 2).sum())
    mean, variance = dof, 2 * dof
    for part in likelihood.parts:
        if not part.term.noise.additive:
            expected = part.term.expected(point[part.columns])
            excess, spread = part.term.noise.excess_over_chi_squared(expected)
            mean += excess * dof / known.sum()
            variance += spread * dof / known.sum()
    name = max(noise.misfit_name for noise in likelihood.noises)
    scale = max(variance, 1e-9) / (2 * max(mean, 1e-9))
    tail = chdtrc(max(mean, 1e-9) / scale, chi_squared / scale)
    message = (
        f"{name} is {chi_squared:.4g} on {round(dof, 1):.10g} degrees of freedom (p = {tail:.2g})."
    )
    if tail < SIGNIFICANCE:
        message += " The model does not fit, or the stated noise is too small."
    elif tail > 1 - SIGNIFICANCE:
        message += " The data scatter less than the stated noise."
    return Check(chi_squared, tail >= SIGNIFICANCE, message)


def looks_poor(likelihood: Likelihood, optimum: Local) -> bool:
    """Whether the residuals hint at a false optimum: too large, patterned, or most of the data."""
    check = goodness_of_fit(likelihood, optimum.points, len(optimum.points))
    if not np.isfinite(optimum.values) or (check and not check.passed):
        return True
    if likelihood.is_least_squares and not likelihood.counts.size:
        return False
    residuals = likelihood.residuals(optimum.points[None])[0]
    total = residuals @ residuals
    y = np.concatenate([d.observations.values / d.noise.sigma for d in likelihood.problem.datasets])
    if total < 1e-20 * (y @ y):
        return False
    patterned = abs(residuals[1:] @ residuals[:-1]) > (0.2 + 2.5 / np.sqrt(len(y))) * total
    return bool(patterned or total > 0.4 * len(y) * y.var())
