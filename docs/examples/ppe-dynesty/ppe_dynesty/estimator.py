from dataclasses import dataclass
from typing import Literal

import dynesty
import numpy as np
from dynesty.utils import merge_runs

from ppe_framework import UnsupportedError
from ppe_framework.plugin import Array, Job, Result, require_count


@dataclass(frozen=True, kw_only=True)
class Nested:
    live_points: int = 400
    bound: Literal["multi", "single"] = "multi"
    max_evaluations: int = 1_000_000

    def __post_init__(self) -> None:
        require_count("live_points", self.live_points, least=50)
        require_count("max_evaluations", self.max_evaluations)

    def estimate(self, job: Job) -> Result:
        if job.is_exact():  # the data have no scatter, so there is nothing to sample
            return job.closed_form(job.laplace(), meaning="inverse")
        posterior = job.posterior()
        if posterior.modes_apart:
            raise UnsupportedError("dynesty could miss one of these distant modes. Use 'smc'.")

        # dynesty needs a proper prior. Give it a Cauchy distribution in z, and divide that out.
        def from_cube(u: Array) -> Array:
            return np.tan(np.pi * (u - 0.5))

        def log_ratio(z: Array) -> float:
            return posterior.log_density(z[None])[0] + np.log(np.pi * (1 + z**2)).sum()

        runs, ess, left = [], 0.0, self.max_evaluations
        while ess < max(800, job.draws) and left > 0:
            sampler = dynesty.NestedSampler(
                log_ratio,
                from_cube,
                posterior.dimension,
                nlive=self.live_points,
                bound=self.bound,
                rstate=job.rng,
            )
            sampler.run_nested(dlogz=0.5, maxcall=left, print_progress=False)
            runs.append(sampler.results)
            merged = merge_runs(runs, print_progress=False)
            weights = merged.importance_weights()
            ess, left = 1 / np.sum(weights**2), left - sampler.ncall
        evidence = merged.logz[-1], merged.logzerr[-1]
        return job.from_weighted(merged.samples, weights, log_evidence=evidence)
