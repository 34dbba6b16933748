"""The estimators `linear`, `ml` and `quadratic`."""

from dataclasses import dataclass
from typing import ClassVar

from ppe_framework.plugin import Answer, Batch, Job, Result


@dataclass(frozen=True, kw_only=True)
class Linear:
    """N(a, V_a), with V_a = (J' W J)^-1 at the weighted least-squares solution a."""

    starts: int | None = None
    uses_prior: ClassVar[bool] = False

    def estimate(self, job: Job) -> Result:
        fit = job.fit(starts=self.starts)
        fit.checks.update(job.curvature(fit))
        return job.closed_form(fit, meaning="both", uses_prior=False)

    def estimate_batch(self, batch: Batch) -> list[Answer]:
        return [batch.linear()]


@dataclass(frozen=True, kw_only=True)
class MaximumLikelihood:
    """The maximum over all parameters, the noise's included, with the inverse Hessian there."""

    starts: int | None = None
    uses_prior: ClassVar[bool] = False

    def estimate(self, job: Job) -> Result:
        fit = job.maximum(starts=self.starts)
        return job.closed_form(fit, meaning="both", uses_prior=False)

    def estimate_batch(self, batch: Batch) -> list[Answer]:
        return [batch.maximum()]


@dataclass(frozen=True, kw_only=True)
class Quadratic:
    """N(a, V_a^Q), with V_a^Q the inverse Hessian of minus the log posterior at its mode."""

    starts: int | None = None

    def estimate(self, job: Job) -> Result:
        return job.closed_form(job.laplace(starts=self.starts), meaning="inverse")
