"""How far the linear 95% intervals are from the posterior's, with the Monte Carlo error of that."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ppe_framework.plugin import Array, Posterior, Result, Weights, diagnose

Approximation: TypeAlias = Any  # that of a `Fit`

TOLERANCE = 0.1  # standard uncertainties
TAIL = 0.025  # beyond each end of a 95% interval
MARGIN = 2  # Monte Carlo standard errors


@dataclass(frozen=True)
class Verdict:
    """The posterior's interval ends minus the linear ones, `(2, dimension)`, in units of u."""

    shifts: Array
    errors: Array

    @property
    def holds(self) -> bool:
        return bool((np.abs(self.shifts) + MARGIN * self.errors <= TOLERANCE).all())

    @property
    def fails(self) -> bool:
        return bool((np.abs(self.shifts) - MARGIN * self.errors > TOLERANCE).any())

    @property
    def may_hold(self) -> bool:
        """Whether more points are likely to show that it does."""
        return bool((np.abs(self.shifts) - self.errors / 2 <= TOLERANCE).all())

    def worst(self) -> tuple[int, int]:
        """The side and the parameter that decide it."""
        size = np.abs(self.shifts) + (-MARGIN if self.fails else MARGIN) * self.errors
        side, index = np.unravel_index(np.argmax(size), size.shape)
        return int(side), int(index)


class ImportanceTest:
    """Weigh one set of points by both the posterior and the linear answer.

    Where the two are close their Monte Carlo errors cancel, so a few hundred points settle what
    would take tens of thousands of posterior draws.
    """

    def __init__(
        self, posterior: Posterior, linear: Approximation, rng: np.random.Generator
    ) -> None:
        self.posterior, self.rng, self.form = posterior, rng, linear.standard_form
        self.linear = _unbounded(linear)
        self.widening = 1 + 0.7 / np.sqrt(posterior.dimension)  # puts more points in the tails
        self.values = np.empty((0, posterior.dimension))
        self._log_linear, self._log_ratio = np.empty(0), np.empty(0)

    def extend_to(self, count: int) -> Verdict:
        shape = ((count - len(self.values)) // 2, self.posterior.dimension)
        half = self.widening * self.rng.standard_normal(shape)
        normal = np.vstack([half, -half])
        values = self.form.values(normal)
        ratio = self.posterior.log_density_at(values) - self.form.log_density(values)
        weight = -0.5 * (normal**2).sum(axis=1) * (1 - self.widening**-2)
        self.values = np.vstack([self.values, values])
        self._log_linear = np.append(self._log_linear, weight)
        self._log_ratio = np.append(self._log_ratio, np.where(np.isfinite(ratio), ratio, -np.inf))
        return self._verdict()

    @property
    def weights(self) -> Array:
        """The posterior's weight on each of `values`."""
        return Weights(self._log_linear + self._log_ratio).normalised

    @property
    def overlap(self) -> float:
        """The efficiency of the linear answer as a proposal. If it is low, mass may go unseen."""
        return float(1 / (self.weights**2 / Weights(self._log_linear).normalised).sum())

    def _verdict(self) -> Verdict:
        ends, std = self.linear.interval(1 - 2 * TAIL), np.sqrt(np.diag(self.linear.cov))
        # An end moves nearly in proportion to the logarithm of the mass beyond it.
        wider, narrower = (self.linear.interval(1 - 2 * TAIL * np.exp(s)) for s in (-0.1, 0.1))
        slopes = (wider - narrower) / 0.2 / std
        beyond = np.stack([self.values < ends[0], self.values > ends[1]], axis=1)
        influence, log_ratio = np.zeros(beyond.shape), np.zeros(ends.shape)
        for sign, weights in ((1, self.weights), (-1, Weights(self._log_linear).normalised)):
            mass = np.tensordot(weights, beyond, 1)
            influence += sign * weights[:, None, None] * (beyond / mass - 1)
            log_ratio += sign * np.log(mass)
        if not self.form.has_exact_intervals:
            log_ratio += np.log(self.form.mass_beyond(ends, self.rng) / TAIL)
        errors = np.abs(slopes) * np.sqrt((influence**2).sum(axis=0))
        errors[~np.isfinite(errors) | (beyond.sum(axis=0) < 4)] = np.inf
        return Verdict(np.nan_to_num(slopes * log_ratio, posinf=0, neginf=0), errors)


def compare(sampled: Result, linear: Approximation) -> Verdict:
    """The verdict from posterior draws."""
    chains = sampled.samples[None] if sampled.chains is None else sampled.chains
    steps = np.array([[TAIL, 1 - TAIL]]).T + 0.4 * TAIL * np.array([-1, 0, 1])
    before, ends, after = np.quantile(sampled.all_draws, steps.T, axis=0)
    error = np.sqrt(TAIL * (1 - TAIL) / diagnose(chains).ess_tail)
    std = np.sqrt(np.diag(linear.cov))
    shifts = ends - _unbounded(linear).interval(1 - 2 * TAIL)
    return Verdict(shifts / std, error * (after - before) / (0.8 * TAIL) / std)


def _unbounded(linear: Approximation) -> Approximation:
    """An interval cut off at a bound can look right while its mean and u are wrong."""
    return replace(linear, lower=linear.lower - np.inf, upper=linear.upper + np.inf)
