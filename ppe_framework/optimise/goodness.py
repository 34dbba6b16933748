"""Whether the model explains the data."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import MANY, Likelihood
from ppe_framework.likelihood.terms import FitStatistic
from ppe_framework.numerics.impression import Impression, Residue
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.residual_series import normal_scores

SIGNIFICANCE = 1e-3  # the share of right models that fail. Less misses more wrong ones


def goodness_of_fit(
    likelihood: Likelihood, point: Array, fitted: float, residuals: Array | None = None
) -> Check | None:
    """The worst of chi-squared and of the terms' own tests. `fitted` parameters took freedom."""
    found = [part.term.fit_statistic(point[part.columns]) for part in likelihood.parts]
    found.append(_chi_squared(likelihood, point, fitted, residuals))
    if not (tails := {one: chi_squared_tail(one.value, *one[3:]) for one in found if one}):
        return None
    (name, value, dof, *_), tail = min(tails.items(), key=lambda pair: pair[1])
    message = f"{name} is {value:.4g} on {round(dof, 1):.10g} degrees of freedom (p = {tail:.2g})."
    if tail < SIGNIFICANCE:
        message += " The model does not fit" + ", or the stated noise is too small" * bool(
            found[-1]
        )
        message += "."
    elif tail > 1 - SIGNIFICANCE and found[-1]:
        message += " The data scatter less than the stated noise."
    return Check(value, tail >= SIGNIFICANCE, message)


def _chi_squared(
    likelihood: Likelihood, point: Array, fitted: float, residuals: Array | None
) -> FitStatistic | None:
    """Of the values whose noise is known."""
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
    return FitStatistic(name, chi_squared, dof, mean, variance)


def chi_squared_tail(value: Any, mean: Any, variance: Any) -> Any:
    """Above `value`, of the scaled chi-squared distribution with these moments."""
    mean = np.maximum(mean, 0.1)  # sure outcomes leave only rounding
    scale = np.maximum(variance, 0.2) / (2 * mean)
    return chdtrc(mean / scale, value / scale)


class Appraisal:
    """What the residuals at an optimum tell a search. Each part is worked out when it is wanted."""

    def __init__(self, likelihood: Likelihood, optimum: Local) -> None:
        self.likelihood, self.optimum = likelihood, optimum
        self.residuals = likelihood.residuals(optimum.points[None])[0]
        self.order = np.concatenate([part.rows.start + part.along_x for part in likelihood.parts])

    @cached_property
    def unexplained(self) -> float:
        """The share of the data's variance that is left in the residuals."""
        return float(self._residue.squares / self._residue.signal)

    @cached_property
    def impression(self) -> Impression:
        likelihood, point = self.likelihood, self.optimum.points
        if not np.isfinite(self.optimum.values):
            return Impression.POOR
        check = goodness_of_fit(likelihood, point, likelihood.parameters.model_size, self.residuals)
        if check and not check.passed:
            return Impression.POOR
        if not all(part.term.is_curve for part in likelihood.parts):
            return Impression.FAIR
        residue, y = self._residue, self._whitened[0]
        if residue.squares < 1e-20 * (y @ y) or (residue.is_clear and likelihood.expects_pattern):
            return Impression.CLEAR
        is_noise_known = check and not likelihood.counts.size
        if (residue.is_weak and not is_noise_known) or self._shows_pattern():
            return Impression.FAIR if is_noise_known and len(y) < 30 else Impression.POOR
        return Impression.CLEAR if residue.is_clear else Impression.FAIR

    @cached_property
    def _whitened(self) -> Array:
        return _whitened(self.likelihood, self.optimum.points)

    @cached_property
    def _residue(self) -> Residue:
        return self._of(self.residuals[self.order], np.float64(_signal(*self._whitened)))

    def _of(self, ordered: Array, signal: float) -> Residue:
        sums = ordered @ ordered, ordered[1:] @ ordered[:-1]
        return Residue(*sums, signal, len(ordered), len(self.optimum.points))

    def _shows_pattern(self) -> bool:
        """Skewed or censored noise leaves a slight one in the residuals of a right model, which
        large data reveal. Their normal scores have none.
        """
        likelihood = self.likelihood
        if not (self._residue.is_patterned() or _drifts(self.residuals[self.order])):
            return False
        if likelihood.is_additive or likelihood.size < MANY:
            return True
        scores = [normal_scores(part, self.optimum) for part in likelihood.parts]
        if not all(one and np.isfinite(one.values).all() for one in scores):
            return True
        ordered = np.concatenate([one.values for one in scores if one])[self.order]
        return bool(self._of(ordered, 0).is_patterned()) or _drifts(ordered)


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


def _drifts(residuals: Array) -> bool:
    """Whether the sums over long stretches are larger than noise makes them."""
    blocks = int(np.sqrt(count := len(residuals)))
    if count <= 100:
        return False
    sums = residuals[: blocks * (count // blocks)].reshape(blocks, -1).sum(axis=1)
    return bool(sums @ sums > (1 + 5 / np.sqrt(blocks)) * (residuals @ residuals))
