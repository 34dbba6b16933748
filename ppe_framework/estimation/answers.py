"""The results that answer a request, and the errors that carry one when a run is cut short."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from scipy.linalg import block_diag

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import ConvergenceError, listed
from ppe_framework.base.linear_algebra import covariance_root
from ppe_framework.base.types import Array
from ppe_framework.estimation.request import Request
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.fit import Fit
from ppe_framework.results.result import Result


class Answers(Request):
    def closed_form(self, fit: Fit, *, meaning: str, uses_prior: bool = True) -> Result:
        """The result for a Gaussian or Student's t distribution."""
        found = fit.approximation
        drawn = partial(found.seeded_sample, self.draws, int(self.rng.integers(2**63)))
        return self._result(drawn, found.mean, fit.checks, meaning, uses_prior, approximation=found)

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
        result = self._result(samples, best, checks or {}, meaning, uses_prior)
        parameters, levels = self.problem.parameters, self.problem.levels
        free = parameters.flat | (not uses_prior)
        free &= np.isinf(parameters.upper - parameters.lower)
        scale_free = [level.name for level in levels if level.is_default or not uses_prior]
        if len(scale_free) == len(levels) > 0 and self.likelihood.size - free.sum() <= 2:
            endless = (*np.array(parameters.names)[free].tolist(), *scale_free)
            message = "With so few degrees of freedom no variance exists. Use the intervals."
            checks = {**result.checks, "variance": Check(result.dof, False, message)}
            result = replace(result, no_variance=endless, checks=checks)
        return result

    def best_only(self, best: Local, doubtful: Sequence[str]) -> Result:
        """What an error carries: the best fit, with no claim to the `doubtful` uncertainties."""
        parameters = self.problem.parameters
        if missing := len(parameters.names) - len(best.points):  # the noise's were held
            points = np.append(best.points, parameters.start[-missing:])
            best = replace(best, points=points, root=block_diag(best.root, np.eye(missing)))
            doubtful = [*doubtful, *parameters.names[-missing:]]
        counts = self.likelihood.counts
        dofs = np.maximum(counts - len(best.points), 1.0)
        growth = np.sqrt(counts / dofs)
        factors = np.zeros((len(counts) + 1, *best.root.shape))
        factors[0] = covariance_root(best.root) * growth.max(initial=1)
        found = Approximation(
            best.points, factors, best.levels * growth, dofs, parameters.lower, parameters.upper
        )
        check = Check(len(doubtful), False, f"Not determined: {listed(doubtful)}.")
        samples, checks = np.tile(found.mean, (self.draws, 1)), {"determined": check}
        return self._result(
            samples, found.mean, checks, "both", approximation=found, no_variance=tuple(doubtful)
        )

    def cut_short(self, cause: BaseException, result: Result | None = None) -> NoReturn:
        """End a run that Ctrl-C or its budget stopped, with `result` or the best point so far."""
        result = result or getattr(cause, "result", None) or self._so_far()
        if isinstance(cause, KeyboardInterrupt):
            cause.result = result  # type: ignore[attr-defined]
            raise cause
        raise ConvergenceError(
            f"{self.method} did not finish: {cause}. Raise it, or pass starts=1 to skip the "
            "search. What the run had is in this error's result.",
            result,
        ) from None

    def failure_checks(self) -> dict[str, Check]:
        failures, tried = self.likelihood.failures, self.likelihood.evaluations
        if not failures:
            return {}
        message = (
            f"The model failed or gave NaN at {failures:,} of the {tried:,} points tried. They "
            f"count as zero density. {self.likelihood.last_failure}"
        )
        return {"model_failures": Check(failures, failures < tried / 2, message.strip())}

    def _so_far(self) -> Result | None:
        if not (likelihood := self.shared.likelihood):
            return None
        mode, names = self.shared.mode, self.problem.names
        best = np.append(likelihood.lowest, np.full(len(self.problem.levels), np.nan))
        best = np.append(mode.best.points, mode.best.levels) if mode else best
        check = Check(
            0, False, "The run ended before any draw. This is only its best point so far."
        )
        samples = np.tile(best, (self.draws, 1))
        return self._result(samples, best, {"warmup": check}, "both", no_variance=names)

    def _result(
        self,
        drawn: Array | Callable[[], Array],
        best: Array,
        checks: Mapping[str, Check],
        meaning: str,
        uses_prior: bool = True,
        **fields: Any,
    ) -> Result:
        names, likelihood = self.problem.names, self.likelihood
        checks, fitted = {**checks, **self.failure_checks()}, self.shared.fitted
        fitted = self.problem.parameters.model_size if fitted is None or not uses_prior else fitted
        dof = likelihood.count - round(fitted)
        return Result(
            names=names,
            best=dict(zip(names, np.asarray(best, dtype=float).tolist(), strict=True)),
            samples=drawn,
            method=self.method,
            meaning=meaning,
            uses_prior=uses_prior,
            seed=self.seed,
            dof=dof if likelihood.is_curve else max(dof, 0),
            options=self.options,
            versions=self.versions,
            evaluations=likelihood.evaluations,
            checks=checks,
            problem=self.problem,
            redraw=self.redraw,
            **fields,
        )
