"""`Job`: one run of one estimator, and the services that the core gives it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import ConvergenceError, InputError, UnsupportedError
from ppe_framework.base.options import require_count
from ppe_framework.base.types import Array
from ppe_framework.estimation.refusals import require_freedom, require_proper, require_solution
from ppe_framework.estimation.request import Request
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.curvature import curvature_checks
from ppe_framework.optimise.fit import Fit, approximate, is_exact, least_squares_optima
from ppe_framework.optimise.fit_checks import data_checks, local_checks
from ppe_framework.optimise.least_squares import Solver
from ppe_framework.optimise.mode import hessian, search_for_mode
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.search import Search
from ppe_framework.posterior.landscape import Landscape
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.results.result import Result
from ppe_framework.sampling.chains import Draws, Run, thin
from ppe_framework.sampling.diagnostics import required_ess

SolverChoice: TypeAlias = str | Mapping[str, Any] | Solver
"""A solver's name, a mapping with its "name" and options, or the solver itself."""

EVALUATIONS_PER_DRAW = 2000  # the default budget
OWN_SOLVER = "ppe-framework:scipy"  # in full, so that a stranger's "scipy" can't break every method
POSTERIOR_METHODS = "'auto', 'imh', 'smc' or 'emcee'"


class Job(Request):
    """A request with the services that fulfil it. Each raises where it has no sound answer."""

    def using(self, method: str, draws: int | None = None) -> Job:
        """A job for another estimator to do, which shares what this one has found and spent."""
        other = replace(self, method=method, draws=draws or self.draws)
        vars(other).update(likelihood=self.likelihood, _found=self._found)
        return other

    @staticmethod
    def solver(choice: SolverChoice) -> Solver:
        if isinstance(choice, Solver):
            return choice
        options = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
        if not isinstance(options.get("name"), str):
            raise InputError(f"solver is {choice!r}, but must be a solver or its name.")
        return registry.create("solver", options.pop("name"), **options)

    def fit(
        self,
        solver: SolverChoice = OWN_SOLVER,
        starts: int | None = None,
        start: Array | None = None,
    ) -> Fit:
        """The weighted least-squares solution, with N(a, V_a). The prior is left out."""
        _check_starts(starts)
        likelihood = self.likelihood
        if not all(noise.finite_variance for noise in likelihood.noises):
            raise UnsupportedError(
                f"Least squares needs noise with a finite variance. Use {POSTERIOR_METHODS}."
            )
        objective = Objective(likelihood, posterior=False)
        require_freedom(self, with_priors=False)
        start = self.problem.parameters.start if start is None else start
        optima = least_squares_optima(objective, self.solver(solver), start, starts)
        require_solution(self, objective, optima)
        fit = self._as_fit(objective, optima, approximate(objective, optima.best))
        if self.problem.parameters.priors or any(level.prior for level in self.problem.levels):
            message = "This method leaves the prior out, apart from its support and the start."
            fit.checks["prior"] = Check(0, True, message)
        return fit

    def curvature(self, fit: Fit) -> dict[str, Check]:
        """Bates and Watts' two curvatures at a least-squares fit, where they are affordable."""
        return {} if fit.exact else curvature_checks(self.likelihood, fit.approximation)

    def laplace(self, solver: SolverChoice = OWN_SOLVER, starts: int | None = None) -> Fit:
        """The posterior's mode, with the inverse of the full Hessian there."""
        search = self._mode(solver, starts)
        objective, optima = search.objective, replace(search.optima)
        if self.likelihood.has_edges:
            best = self.posterior(starts).best[None, : len(optima.best.points)]
            objective = Objective(self.likelihood, posterior=True, squares=False)
            optima.best = objective.local(best)[0]
        exact = is_exact(objective, optima.best)
        matrix = np.eye(len(optima.best.points)) if exact else hessian(objective, optima.best)
        if matrix is None or not np.isfinite(optima.best.values):
            raise UnsupportedError(
                "The log posterior has no curvature at its mode: it is flat there, or has a corner "
                f"or an edge. Use {POSTERIOR_METHODS}, or 'linear'."
            )
        return self._as_fit(objective, optima, approximate(objective, optima.best, matrix))

    def is_exact(self, starts: int | None = None) -> bool:
        """Whether the residuals, and so an estimated noise level, are zero: nothing to sample."""
        search = self._mode(OWN_SOLVER, starts)
        return is_exact(search.objective, search.optima.best)

    def posterior(self, starts: int | None = None) -> Posterior:
        """The posterior, once it is known to be proper, with twins and endless tails cut off."""
        if "posterior" in self._found:
            return self._found["posterior"]
        search = self._mode(OWN_SOLVER, starts)
        objective = search.objective
        landscape = Landscape(search, explore=starts != 1)
        require_proper(self, landscape)
        optima = replace(search.optima, twins=landscape.twins)
        checks = data_checks(objective, optima, exact=False) | landscape.checks()
        levels = approximate(objective, optima.best, np.eye(len(optima.best.points))).levels
        limits = np.array([(level.lower, level.upper) for level in self.problem.levels])
        levels = levels.clip(*limits.reshape(-1, 2).T)
        self._found["posterior"] = Posterior(landscape, levels, checks)
        return self._found["posterior"]

    def sample(
        self,
        sampler: Callable[[Posterior, Job], Iterator[Draws]],
        *,
        starts: int | None = None,
        max_evaluations: int | None = None,
    ) -> Result:
        """Take stretches of chains from `sampler` until they meet the R-hat and ESS rule."""
        if max_evaluations is not None:
            require_count("max_evaluations", max_evaluations)
        if self.is_exact(starts):
            return self.closed_form(self.laplace(starts=starts), meaning="inverse")
        posterior = self.posterior(starts)
        run = Run(posterior, self.draws)
        budget = max_evaluations or EVALUATIONS_PER_DRAW * max(self.draws, 4000)
        run.extend(sampler(posterior, self), budget, self.method)
        if not run.chains.size:
            raise ConvergenceError(f"{self.method} gave no draws: {run.stopped}.")
        result = self.from_samples(
            thin(run.chains, self.draws), posterior.best, checks=posterior.checks | run.checks
        )
        result = replace(result, chains=run.chains, sampler_stats=run.stats)
        result = replace(result, evaluations=max(result.evaluations, run.evaluations))
        if run.interrupt:
            vars(run.interrupt)["result"] = result
            raise run.interrupt
        if posterior.is_cut_short(result.samples) and len(result.samples) > 1000:
            raise ConvergenceError(
                "The draws reach where the search saw no mass, so its optimum is false. If the "
                "model is jagged or rounded, smooth it, or give bounds.",
                result,
            )
        if run.stopped:
            faults = " ".join(c.message for c in run.checks.values() if not c.passed)
            more = "Raise the budget, or try" if "budget" in run.stopped else "Try"
            advice = "" if self.method == "smc" else f" {more} the method 'smc'."
            raise ConvergenceError(
                f"{self.method} did not converge: {run.stopped}. {faults}{advice} The draws so far "
                "are in this error's result.",
                result,
            )
        return result

    def from_weighted(self, z: Array, weights: Array) -> Result:
        """The result for whitened points, `(k, dimension)`, with importance `weights`, `(k,)`."""
        posterior, shares = self.posterior(), weights / weights.sum()
        # Resampling adds error of its own, which halves the effective size at this limit.
        ess, needed = 1 / (shares @ shares), 2 * required_ess(self.draws)
        message = f"The weights' effective sample size is {ess:.0f}; {needed:.0f} is needed."
        checks = posterior.checks | {"ess": Check(ess, ess >= needed, message)}
        samples = posterior.values(self.rng.choice(z, self.draws, p=shares))
        result = self.from_samples(samples, posterior.best, checks=checks)
        if ess < needed:
            raise ConvergenceError(f"{self.method} did not converge. {message}", result)
        return result

    @cached_property
    def _found(self) -> dict[str, Any]:
        """The mode and the posterior, which one run looks for once."""
        return {}

    def _mode(self, solver: SolverChoice, starts: int | None) -> Search:
        _check_starts(starts)
        if "mode" not in self._found:
            require_freedom(self, with_priors=True)
            search = search_for_mode(self.likelihood, self.solver(solver), starts)
            require_solution(self, search.objective, search.optima)
            self._found["mode"] = search
        return self._found["mode"]

    def _as_fit(self, objective: Objective, optima: Optima, found: Approximation) -> Fit:
        exact, size = is_exact(objective, optima.best), len(found.centre)
        checks = data_checks(objective, optima, exact)
        checks |= local_checks(objective, optima, found)
        twins, rivals = (
            np.reshape([one.points for one in some], (-1, size))
            for some in (optima.twins, optima.others)
        )
        return Fit(found, checks, twins, rivals, exact)


@runtime_checkable
class Estimator(Protocol):
    """A method. Its options are the fields of a frozen keyword-only dataclass."""

    def estimate(self, job: Job) -> Result:
        """Compute a distribution over the parameters from the services of `job`."""


def _check_starts(starts: int | None) -> None:
    if starts is not None:
        require_count("starts", starts, most=100_000)
