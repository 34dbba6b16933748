"""`Job`: one run of one estimator, and the services that the core gives it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.effort import evaluations_left
from ppe_framework.base.errors import ConvergenceError, Message, PluginError, Remedy, listed
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.options import require_count
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.estimation.emulation import Emulation, suits
from ppe_framework.estimation.findings import Findings
from ppe_framework.optimise.fit import Fit
from ppe_framework.optimise.reweighting import settle
from ppe_framework.posterior.dense import DensePosterior
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.results.propagation.summaries import lack_variance
from ppe_framework.results.result import Result
from ppe_framework.sampling.chains import Draws, Run, thin, verified
from ppe_framework.sampling.diagnostics import required_ess

EVALUATIONS_PER_DRAW = 2000  # the default budget


class Job(Findings):
    """A request with the services that fulfil it. Each raises where it has no sound answer."""

    progress = staticmethod(progress)

    def settle(self, fit: Fit, points: Array, data: Array) -> tuple[Array, Array]:
        """Reweight each refit, `(k, n)`, to its row of `data` until its weights are its own.

        Returns the points, and which of them arrived.
        """
        return settle(self.likelihood, fit.approximation.mean, points, data)

    def using(self, method: str, draws: int | None = None) -> Job:
        """A job for another estimator to do, which shares what this one has found and spent."""
        return replace(
            self,
            method=method,
            draws=draws or self.draws,
            has_default_effort=self.has_default_effort and not draws,
        )

    def sample(
        self,
        sampler: Callable[[Posterior, Job], Iterator[Draws]],
        *,
        starts: int | None = None,
        max_evaluations: int | None = None,
        frame: Callable[[Posterior], Posterior] = lambda posterior: posterior,
    ) -> Result:
        """Take stretches of chains from `sampler` until they meet the R-hat and ESS rule.

        A sampler that needs no gradient does better with the `frame` `Posterior.collapsed`.
        """
        if max_evaluations is not None:
            require_count("max_evaluations", max_evaluations)
        if self.is_exact(starts):
            return self.closed_form(self.laplace(starts=starts), meaning="inverse")
        posterior = frame(self.posterior(starts))
        run = Run(posterior, self.draws, self.has_default_effort)
        budget = min(max_evaluations or self.evaluations_left(posterior), posterior.most_sampled)
        run.extend(verified(lambda: sampler(posterior, self), posterior), int(budget), self.method)
        self.budget.has_ended |= bool(self.budget.sampled and run.stopped)
        if not run.chains.size:
            raise ConvergenceError(f"{self.method} gave no draws: {run.stopped}.")
        samples, factor = thin(run.chains, self.draws), posterior.jeffreys
        if factor and not run.stopped and not factor.confirms(samples[:, : posterior.size]):
            return self.sample(sampler, max_evaluations=max_evaluations, frame=frame)
        if not run.stopped and len(samples) > 1000 and (wider := posterior.widened(samples)):
            self.shared.posterior = wider
            return self.sample(sampler, max_evaluations=max_evaluations, frame=frame)
        result = self._of_posterior(posterior, samples, run.checks)
        result = replace(
            result, chains=run.chains[..., : len(result.names)], sampler_stats=run.stats
        )
        result = replace(result, evaluations=max(result.evaluations, run.evaluations))
        if run.interrupt:
            self.cut_short(run.interrupt, result)
        if run.stopped:
            text = f"{self.method} did not converge: {run.stopped}. {_causes(posterior, run)}"
            more = " A higher max_evaluations lets it go on."
            kept = Remedy(" The draws so far are in this error's result.", "")
            raise ConvergenceError(Message(text, more, kept), result)
        return self._with_evidence(result, run.evidence)

    def surrogate(self, starts: int | None = None) -> Emulation | None:
        """For a model that takes one point at a time, a surrogate on which to find its answer."""
        if self.shared.posterior or self.problem.grouping or not suits(self.likelihood):
            return None
        landscape, levels, checks = self._explored(starts)
        if not landscape.faint:  # whose mass may be anywhere, where no test would find it missing
            return Emulation(self, landscape, levels, checks)
        self.shared.posterior = DensePosterior(landscape, levels, checks)
        return None

    def evaluations_left(self, posterior: Posterior | None = None) -> float:
        """How many a sampler may take."""
        posterior, likelihood = posterior or self.posterior(), self.likelihood
        most = min(EVALUATIONS_PER_DRAW * max(self.draws, 4000), posterior.most_sampled)
        if self.budget.evaluations < np.inf:
            return min(self.budget.evaluations, posterior.most_sampled)
        if self.has_default_effort and posterior.objective and likelihood.is_cost_known:
            spent, each = likelihood.evaluations, posterior.evaluations_each
            return min(most, evaluations_left(spent, posterior.evaluation_cost, each))
        return most

    def from_weighted(
        self,
        z: Array,
        weights: Array,
        *,
        log_evidence: float | tuple[float, float] | None = None,
        checks: Mapping[str, Check] | None = None,
    ) -> Result:
        """The result for whitened points, `(k, dimension)`, with importance `weights`, `(k,)`.

        `log_evidence` is the log of the integral of exp(`posterior.log_density`), alone or with
        its standard error. Alone, it is taken to be as uncertain as the mean of the weights.
        """
        posterior, shares = self.posterior(), weights / weights.sum()
        # Resampling adds error of its own, which halves the effective size at this limit.
        ess, needed = 1 / (shares @ shares), 2 * required_ess(self.draws)
        message = f"The weights' effective sample size is {ess:.0f}; {needed:.0f} is needed."
        samples = posterior.values(self.rng.choice(z, self.draws, p=shares))
        checks = {**(checks or {}), "ess": Check(ess, ess >= needed, message)}
        result = self._of_posterior(posterior, samples, checks)
        if ess < needed:
            raise ConvergenceError(f"{self.method} did not converge. {message}", result)
        if log_evidence is None:
            return result
        log, error, *_ = *np.ravel(log_evidence), Evidence.of_weights(np.log(shares)).error
        if not (np.isfinite(log) and 0 <= error < np.inf):
            raise PluginError(f"{self.method} gave log_evidence={log_evidence}. It must be finite.")
        result = self._with_evidence(result, Evidence(float(log), float(error)))
        return replace(result, saved_evidence=result.reported_evidence)

    def _with_evidence(self, result: Result, evidence: Evidence | None) -> Result:
        """A sampler's own is kept unless it lacks a constant, or the twins that it never saw."""
        if not (evidence and self.posterior().is_normalised and self.shared.mode):
            return result
        from ppe_framework.posterior.twin_group import has_twins

        is_folded = has_twins(self.shared.mode, result.samples)
        return result if is_folded else replace(result, reported_evidence=evidence)

    def _of_posterior(self, posterior: Any, samples: Array, checks: dict[str, Check]) -> Result:
        result = self.from_samples(samples, posterior.best, checks=posterior.checks | checks)
        parameters, names = self.problem.parameters, np.array(self.problem.parameters.names)
        is_heavy = lack_variance(samples[:, : posterior.size])
        heavy = names[is_heavy & np.isinf(parameters.upper - parameters.lower)].tolist()
        return replace(result, heavy_tailed=tuple(heavy), faint=posterior.faint)


def _causes(posterior: Posterior, run: Run) -> str:
    """What fell short, and which parameters the draws show to move together."""
    known = [check for name, check in posterior.checks.items() if name in ("component", "open_end")]
    text = " ".join(check.message for check in (*known, *run.checks.values()) if not check.passed)
    points = thin(run.chains, 2000)[:, : posterior.size]
    if posterior.size < 2 or len(points) < 10 * posterior.size:
        return text
    correlations = np.nan_to_num(np.corrcoef(points.argsort(axis=0).argsort(axis=0).T))
    sizes, axes = np.linalg.eigh(correlations)
    names = np.array(posterior.problem.parameters.names)[sizes[-1] * axes[:, -1] ** 2 > 0.5]
    if len(names) < 2:
        return text
    return (
        f"{text} The data determine {listed(names)} mainly in combination. Tie two of them "
        "together, fix one, or drop the part of the model that they describe."
    )


@runtime_checkable
class Estimator(Protocol):
    """A method. Its options are the fields of a frozen keyword-only dataclass."""

    def estimate(self, job: Job) -> Result:
        """Compute a distribution over the parameters from the services of `job`."""
