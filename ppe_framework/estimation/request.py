"""What a call of `estimate` asked for, and the results that answer it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.checks import Check
from ppe_framework.base.linear_algebra import covariance_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.fit import Fit
from ppe_framework.optimise.objective import Local
from ppe_framework.problem.statement import Problem
from ppe_framework.results.record import Redraw
from ppe_framework.results.result import Result


@dataclass(frozen=True, eq=False)
class Request:
    """The `problem`, how many `draws` are wanted, and `rng`, the only source of randomness."""

    problem: Problem
    draws: int
    seed: int
    rng: np.random.Generator
    method: str
    options: Mapping[str, Any]
    versions: Mapping[str, str]
    budget: Budget = field(default_factory=Budget)
    redraw: Redraw | None = None

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.problem, self.budget)

    def closed_form(self, fit: Fit, *, meaning: str, uses_prior: bool = True) -> Result:
        """The result for a Gaussian or Student's t distribution."""
        found = fit.approximation
        result = self._result(found.sample(self.draws, self.rng), found.mean, fit.checks, meaning)
        return replace(result, approximation=found, uses_prior=uses_prior)

    def from_samples(
        self,
        samples: Array,
        best: Array,
        *,
        meaning: str = "inverse",
        uses_prior: bool = True,
        checks: Mapping[str, Check] | None = None,
    ) -> Result:
        """The result for independent `samples`, `(draws, len(names))`, with the optimum `best`."""
        result = self._result(samples, best, checks or {}, meaning)
        parameters, levels = self.problem.parameters, self.problem.levels
        free = parameters.flat | (not uses_prior)
        free &= np.isinf(parameters.upper - parameters.lower)
        scale_free = [level.name for level in levels if level.is_default or not uses_prior]
        if len(scale_free) == len(levels) > 0 and self.likelihood.size - free.sum() <= 2:
            endless = (*np.array(parameters.names)[free].tolist(), *scale_free)
            message = "With so few degrees of freedom no variance exists. Use the intervals."
            checks = {**result.checks, "variance": Check(result.dof, False, message)}
            result = replace(result, no_variance=endless, checks=checks)
        return replace(result, uses_prior=uses_prior)

    def best_only(self, best: Local, doubtful: Sequence[str]) -> Result:
        """What an error carries: the best fit, with no claim to the `doubtful` uncertainties."""
        parameters = self.problem.parameters
        counts = self.likelihood.counts
        dofs = np.maximum(counts - len(best.points), 1.0)
        growth = np.sqrt(counts / dofs)
        factors = np.zeros((len(counts) + 1, *best.root.shape))
        factors[0] = covariance_root(best.root) * growth.max(initial=1)
        found = Approximation(
            best.points, factors, best.levels * growth, dofs, parameters.lower, parameters.upper
        )
        check = Check(len(doubtful), False, f"Not determined: {', '.join(doubtful)}.")
        samples = np.tile(found.mean, (self.draws, 1))
        result = self._result(samples, found.mean, {"determined": check}, "both")
        return replace(result, approximation=found, no_variance=tuple(doubtful))

    def _result(
        self, samples: Array, best: Array, checks: Mapping[str, Check], meaning: str
    ) -> Result:
        names, likelihood = self.problem.names, self.likelihood
        checks = dict(checks)
        if failures := likelihood.failures:
            checks["model_failures"] = Check(
                failures,
                failures < likelihood.evaluations / 2,
                f"The model failed or gave NaN at {failures:,} of the {likelihood.evaluations:,} "
                "points tried. They count as zero density.",
            )
        return Result(
            names=names,
            best=dict(zip(names, np.asarray(best, dtype=float).tolist(), strict=True)),
            samples=samples,
            method=self.method,
            meaning=meaning,
            uses_prior=True,
            seed=self.seed,
            dof=likelihood.size - len(self.problem.parameters.names),
            options=self.options,
            versions=self.versions,
            evaluations=likelihood.evaluations,
            checks=checks,
            problem=self.problem,
            redraw=self.redraw,
        )
