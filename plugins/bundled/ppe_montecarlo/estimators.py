"""The estimators `forward` and `lsq`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from ppe_framework import ConvergenceError, UnsupportedError
from ppe_framework.plugin import Exhausted, Fit, Job, Likelihood, Result, chunks
from ppe_montecarlo.refits import Refitter
from ppe_montecarlo.restarts import Perturb, explore_rivals
from ppe_montecarlo.tally import Tally

SOLVER = "ppe-framework:batched"  # unless the user gives one
BLOCK_VALUES = 2_500_000  # of perturbed data held at once
SIMULATED_VALUES = 50_000  # drawn at once, so that they stay in the cache
LINEAR_CHECKS = ("bounds", "rival_optimum")


@dataclass(frozen=True, kw_only=True)
class Forward:
    """Refits of model(a) + e: how the estimate would scatter if a were the truth."""

    starts: int | None = None
    needs_residuals: ClassVar[bool] = True

    def estimate(self, job: Job) -> Result:
        fit = job.fit(SOLVER, self.starts)
        expected = job.likelihood.expected(fit.point)
        return _refit(job, self, fit, lambda one: partial(one.simulate, expected), "forward")


@dataclass(frozen=True, kw_only=True)
class Resampled:
    """Refits of y - e: the solution for each value that the data may have had without noise."""

    starts: int | None = None
    needs_residuals: ClassVar[bool] = True

    def estimate(self, job: Job) -> Result:
        likelihood = job.likelihood
        job.require_variance()
        if not all(noise.additive for noise in likelihood.noises):
            raise UnsupportedError(
                "lsq subtracts noise from the data, but this noise depends on the model, as "
                "Poisson noise does. Use 'forward', 'linear' or 'auto'."
            )
        fit = job.fit(SOLVER, self.starts)
        # The residuals take the noise's mean off, so it must not go twice.
        shifted, nothing = likelihood.data + likelihood.noise_mean, np.zeros(len(likelihood.data))

        def perturb_under(one: Likelihood) -> Perturb:
            return lambda noise, rng: shifted - one.simulate(nothing, noise, rng)

        return _refit(job, self, fit, perturb_under, "resampled")


def _refit(
    job: Job,
    options: Forward | Resampled,
    fit: Fit,
    perturb_under: Callable[[Likelihood], Perturb],
    meaning: str,
) -> Result:
    """Noise that sets its weights from the solution is refitted with the fit's weights first."""
    for name in LINEAR_CHECKS:  # they doubt the linear answer, on which refits do not rest
        fit.checks.pop(name, None)
    if fit.exact:  # there is no noise to draw
        return job.closed_form(fit, meaning=meaning, uses_prior=False)
    found, width = fit.approximation, len(job.likelihood.data)
    pilot_rng, rng = job.rng.spawn(2)
    frozen, own = fit.frozen or (job.likelihood, fit)
    perturb = perturb_under(job.likelihood)
    refitter, tally = Refitter(frozen, own, job.solver(SOLVER)), Tally(job)
    data = np.empty((min(job.draws, max(1, BLOCK_VALUES // width)), width))
    cause: BaseException | None = None
    try:
        with job.progress(f"{job.method} refits") as report:
            if options.starts != 1:
                refitter.restarts = explore_rivals(
                    refitter.task, own, perturb_under(frozen), pilot_rng
                )
            while tally.missing and not tally.too_many_lost:
                noise = found.sample_after(len(own.point), min(tally.missing, len(data)), rng)
                for rows in chunks(len(noise), width, SIMULATED_VALUES):
                    data[rows] = perturb(noise[rows], rng)
                for rows in chunks(
                    len(noise), 1, refitter.at_once // (10 if job.budget.is_limited else 1)
                ):
                    refits = refitter.refit(data[rows])
                    if fit.frozen:
                        refits.points, settled = job.settle(fit, refits.points, data[rows])
                        refits.converged &= settled
                    tally.add(refits, noise[rows])
                    report(1 - tally.missing / job.draws)
                    if tally.too_many_lost:
                        break
    except (Exhausted, KeyboardInterrupt) as stop:
        cause = stop
    result = None
    if len(samples := tally.samples):
        checks = fit.checks | tally.checks()
        result = job.from_samples(
            samples, found.mean, meaning=meaning, uses_prior=False, checks=checks
        )
    if cause:
        job.cut_short(cause, result)
    if result is None or tally.too_many_lost:
        raise ConvergenceError(
            f"{job.method}: {tally.losses()} Leaving so many out could move the intervals. Give "
            "bounds that say what you know, or use a prior with the method 'auto'. The other "
            "refits are in this error's result.",
            result,
        )
    return result
