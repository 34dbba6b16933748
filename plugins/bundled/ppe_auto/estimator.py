"""`auto`: the linear answer if it holds, else the independence sampler, else `smc`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

import ppe_framework as ppe
from ppe_auto.verdict import TOLERANCE, ImportanceTest, Verdict, compare
from ppe_framework.plugin import Answer, Array, Batch, Check, Fit, Job, Posterior, Result

TEST_POINTS = ((128, 1000), (256, 4000), (512, 16_000))  # in each round: the least, and the most
BATCH_TOLERANCE = 0.8 * TOLERANCE  # the rest is for the error of Laplace's method
LEAST_OVERLAP = 0.7  # of the linear answer with the posterior. With less, the test may miss mass
IMH_SHARE = 0.7  # of the budget. If imh needs more, smc is the better use of the rest
SMC_SHARE = 0.2  # of a default run's budget, since its small batches take longer a point
SMC_LEAST = 10_000  # evaluations. With fewer it never converges, so imh gets its share
EXPLORING_DRAWS = 2000  # on a surrogate, to see where it needs refining


@dataclass(frozen=True, kw_only=True)
class Auto:
    """`max_evaluations` is the budget of the whole run."""

    starts: int | None = None
    max_evaluations: int | None = None
    batch_size: ClassVar[int] = 4000  # sets, so that workers share even a modest image

    def estimate(self, job: Job) -> Result:
        if job.is_exact(self.starts):
            exact = job.using("linear").closed_form(job.laplace(starts=self.starts), meaning="both")
            return replace(exact, linear_holds=True)
        surrogate = job.surrogate(self.starts)
        posterior = job.posterior(self.starts)
        fit = None
        with suppress(ppe.Error):
            start = posterior.best[: posterior.size]
            may_hold = posterior.is_regular and not posterior.ties_noise
            fit = job.fit(starts=1, start=start) if may_hold else None
        answer = partial(self._answer, job, fit, job.curvature(fit, judged=False) if fit else {})
        return surrogate.corrected(answer, partial(self._explore, job)) if surrogate else answer()

    def _answer(self, job: Job, fit: Fit | None, curvature: dict[str, Check]) -> Result:
        result = self._linear_or_sampled(job, job.posterior(), fit)
        first = {"linear": result.checks["linear"]} | curvature
        return replace(result, checks=first | dict(result.checks))

    def _linear_or_sampled(self, job: Job, posterior: Posterior, fit: Fit | None) -> Result:
        if fit is None:
            message = "Least squares has no sound answer here, so the posterior was sampled."
            return _annotated(self._sample(job), {"linear": Check(np.inf, True, message)}, False)
        test = ImportanceTest(posterior, fit.approximation, job.rng)
        for count in (job.likelihood.affordable(*pair) for pair in TEST_POINTS):
            tested = test.extend_to(count)
            is_fair = test.overlap > LEAST_OVERLAP
            if tested.holds and is_fair and posterior.is_compact:
                draws = job.rng.choice(test.values, min(count, 4000), p=test.weights)
                return _linear(job, fit, posterior, tested, draws)
            if tested.holds or not (tested.may_hold and is_fair):
                break
        sampled = self._sample(job)
        verdict = compare(sampled, fit.approximation)
        is_open = not (verdict.fails or verdict.holds) and len(posterior.peaks) == 1
        if is_open and tested.fails and is_fair:
            verdict = tested
        if verdict.holds and len(posterior.peaks) == 1:
            return _linear(job, fit, posterior, verdict, sampled.samples)
        return _annotated(sampled, _linear_checks(job, fit, verdict, False), False)

    def estimate_batch(self, batch: Batch) -> list[Answer]:
        """The linear answer where it holds, and otherwise the marginal posteriors."""
        linear, posterior = batch.linear(judged=False), batch.posterior()
        tested = linear[np.isin(linear.sets, posterior.sets)]
        shifts = (posterior.interval(0.95) - tested.interval(0.95)) / tested.std
        holds = (np.abs(shifts) <= BATCH_TOLERANCE).all(axis=(0, 2))
        return [linear[batch.is_exact], tested[holds], posterior[~holds]]

    def more_draws(self, job: Job) -> Result:
        """Posterior draws, for a result of this estimator that has too few."""
        if surrogate := job.surrogate(self.starts):
            return surrogate.corrected(partial(self._sample, job), partial(self._explore, job))
        job.posterior(self.starts)
        return self._sample(job)

    def _explore(self, job: Job) -> Result:
        """The first stretch of draws, converged or not."""
        imh = ppe.estimator("ppe-framework:imh", warmup=0, max_evaluations=1)
        return imh.estimate(job.using("imh", EXPLORING_DRAWS))

    def _sample(self, job: Job) -> Result:
        share = SMC_SHARE if job.has_default_effort else 1
        if share * job.evaluations_left() < SMC_LEAST:
            return self._imh(job.using("imh"), (1 + share) * job.evaluations_left())
        try:
            return self._imh(job.using("imh"), IMH_SHARE * job.evaluations_left())
        except ppe.ConvergenceError:
            if job.budget.has_ended:
                raise
        budget = share * job.evaluations_left()
        smc = ppe.estimator("ppe-framework:smc", max_evaluations=max(int(budget), 1))
        message = "The independence sampler did not converge, so smc took over."
        sampled = smc.estimate(job.using("smc"))
        return _annotated(sampled, {"escalation": Check(1, True, message)}, False)

    def _imh(self, job: Job, evaluations: float) -> Result:
        budget = max(int(min(evaluations, job.evaluations_left())), 1)
        return ppe.estimator("ppe-framework:imh", max_evaluations=budget).estimate(job)


def _linear(job: Job, fit: Fit, posterior: Posterior, verdict: Verdict, draws: Array) -> Result:
    checks = _linear_checks(job, fit, verdict, True) | posterior.checks
    result = job.using("linear").closed_form(replace(fit, checks=checks), meaning="both")
    return replace(result, linear_holds=True, posterior_draws=draws)


def _linear_checks(job: Job, fit: Fit, verdict: Verdict, holds: bool) -> dict[str, Check]:
    """They all pass, since the result rests on the linear answer only where that is right."""
    side, index = verdict.worst()
    shift, error = abs(verdict.shifts[side, index]), verdict.errors[side, index]
    where = (
        f"{('lower', 'upper')[side]} end of the 95% interval of {job.problem.names[index]} is off "
        f"by {shift:.2f} +- {error:.2f} standard uncertainties"
    )
    if holds:
        message = f"The linear approximation holds. At worst, the {where}."
        if "prior" in fit.checks:
            message += (
                " It leaves the prior out, and this test shows that the prior hardly matters."
            )
    else:
        finding = "does not hold" if verdict.fails else f"can't be confirmed to {TOLERANCE} u"
        message = f"The linear approximation {finding}, so the posterior was sampled. The {where}."
    return {"linear": Check(shift, True, message)}


def _annotated(result: Result, checks: dict[str, Check], holds: bool) -> Result:
    return replace(result, checks=checks | dict(result.checks), linear_holds=holds)
