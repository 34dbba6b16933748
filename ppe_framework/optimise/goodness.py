"""Whether the model explains the data."""

from enum import Enum, auto

import numpy as np
from scipy.special import chdtrc

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import MANY, Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.residual_series import normal_scores

SIGNIFICANCE = 1e-3


def goodness_of_fit(
    likelihood: Likelihood, point: Array, fitted: float, residuals: Array | None = None
) -> Check | None:
    """Chi-squared of the values whose noise is known. `fitted` parameters took their freedom."""
    if likelihood.counts.sum() == likelihood.size:
        return None
    known = likelihood.groups < 0
    for part in likelihood.parts:
        known[part.rows] &= part.term.noise.has_chi_squared(part.term.dataset.observations.values)
    dof = known.sum() - fitted * known.mean()
    if dof < 0.5:
        return None
    residuals = likelihood.residuals(point[None])[0] if residuals is None else residuals
    chi_squared = float((residuals[known] ** 2).sum())
    mean, variance = dof, 2 * dof
    for part in likelihood.parts:
        if not part.term.noise.additive:
            expected = part.term.expected(point[part.columns])
            excess, spread = part.term.noise.excess_over_chi_squared(expected)
            mean += excess * dof / known.sum()
            variance += spread * dof / known.sum()
    name = max(noise.misfit_name for noise in likelihood.noises)
    mean, variance = max(mean, 0.1), max(variance, 0.2)  # sure outcomes leave only rounding
    scale = variance / (2 * mean)
    tail = chdtrc(mean / scale, chi_squared / scale)
    message = (
        f"{name} is {chi_squared:.4g} on {round(dof, 1):.10g} degrees of freedom (p = {tail:.2g})."
    )
    if tail < SIGNIFICANCE:
        message += " The model does not fit, or the stated noise is too small."
    elif tail > 1 - SIGNIFICANCE:
        message += " The data scatter less than the stated noise."
    return Check(chi_squared, tail >= SIGNIFICANCE, message)


class Impression(Enum):
    """What the residuals say of an optimum."""

    POOR = auto()  # too large, patterned, or most of the data: it may well be a false one
    FAIR = auto()
    CLEAR = auto()  # noise, and far smaller than the signal


def impression(likelihood: Likelihood, optimum: Local) -> Impression:
    if not np.isfinite(optimum.values):
        return Impression.POOR
    residuals = likelihood.residuals(optimum.points[None])[0]
    check = goodness_of_fit(likelihood, optimum.points, likelihood.parameters.model_size, residuals)
    if check and not check.passed:
        return Impression.POOR
    total = residuals @ residuals
    y, unit = _whitened(likelihood, optimum.points)
    if total < 1e-20 * (y @ y):
        return Impression.CLEAR
    signal, noise_is_known = _signal(y, unit), check and not likelihood.counts.size
    dof = max(len(y) - len(optimum.points), 1)
    # A false optimum on noise explains little, unless there are few points.
    is_weak = total / dof > max(0.25 * signal / len(y), (signal - total) / 100)
    is_clear = total < 0.03 * signal and dof >= 2 * len(optimum.points)
    if is_clear and likelihood.expects_pattern:
        return Impression.CLEAR
    if (is_weak and not noise_is_known) or _shows_pattern(likelihood, optimum, residuals):
        return Impression.FAIR if noise_is_known and len(y) < 30 else Impression.POOR
    return Impression.CLEAR if is_clear else Impression.FAIR


def unexplained(likelihood: Likelihood, optimum: Local) -> float:
    """The share of the data's variance that is left in the residuals."""
    squares = (likelihood.residuals(optimum.points[None]) ** 2).sum()
    return float(squares / _signal(*_whitened(likelihood, optimum.points)))


def _signal(whitened: Array, unit: Array) -> float:
    """The squares that the best constant would leave. Weights that follow y make it look flat."""
    left = whitened - unit * (unit @ whitened / (unit @ unit))
    return float(left @ left)


def _whitened(likelihood: Likelihood, point: Array) -> Array:
    """The data and a constant, `(2, m)`, with the weights that the residuals have at `point`."""
    pairs = []
    for part in likelihood.parts:
        noise, y = part.term.dataset.noise, part.term.dataset.observations.values
        pair = np.array([noise.observed(y), np.ones(len(y))])
        if noise.reweighted and noise.finite_variance:
            pairs.append(part.noise(point).weigh(part.term.expected(point[part.columns]), pair))
        else:
            pairs.append(noise.whiten(pair))
    return np.hstack(pairs)


def _shows_pattern(likelihood: Likelihood, optimum: Local, residuals: Array) -> bool:
    """Skewed or censored noise leaves a slight one in the residuals of a right model, which large
    data reveal. Their normal scores have none.
    """
    order = np.concatenate([part.rows.start + part.along_x for part in likelihood.parts])
    if not _is_patterned(residuals[order]):
        return False
    if likelihood.is_additive or likelihood.size < MANY:
        return True
    scores = [normal_scores(part, optimum) for part in likelihood.parts]
    if not all(one and np.isfinite(one.values).all() for one in scores):
        return True
    return _is_patterned(np.concatenate([one.values for one in scores if one])[order])


def _is_patterned(residuals: Array) -> bool:
    """Whether neighbours, or the sums over longer stretches, are more alike than noise is."""
    count, total = len(residuals), residuals @ residuals
    if residuals[1:] @ residuals[:-1] > (0.02 + 2 / np.sqrt(count)) * total:
        return True
    blocks = int(np.sqrt(count))
    sums = residuals[: blocks * (count // blocks)].reshape(blocks, -1).sum(axis=1)
    return bool(count > 100 and sums @ sums > (1 + 5 / np.sqrt(blocks)) * total)
