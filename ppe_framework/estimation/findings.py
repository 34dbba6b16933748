"""The optimum, the mode and the posterior of a request. Each raises where there is no sound one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.linear_algebra import covariance_root, matrix_root, triangle
from ppe_framework.base.options import require_count
from ppe_framework.base.types import Array
from ppe_framework.estimation.answers import Answers
from ppe_framework.estimation.refusals import (
    require_freedom,
    require_maximum,
    require_proper,
    require_solution,
)
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.curvature import curvature_checks
from ppe_framework.optimise.fit import Fit, approximate, is_exact, least_squares_optima
from ppe_framework.optimise.fit_checks import (
    bounds_check,
    data_checks,
    fitted_count,
    local_checks,
    no_curvature_check,
    noise_check,
)
from ppe_framework.optimise.least_squares import Solver
from ppe_framework.optimise.maximum import Maximum, reweighted_approximation, with_levels
from ppe_framework.optimise.mode import hessian, search_for_mode
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.reweighting import reweighted_optima
from ppe_framework.posterior.dense import DensePosterior
from ppe_framework.posterior.expansion_point import ExpansionPoint
from ppe_framework.posterior.landscape import Landscape
from ppe_framework.posterior.posterior import Posterior

SolverChoice: TypeAlias = str | Mapping[str, Any] | Solver | None
"""A solver's name, a mapping with its "name" and options, the solver itself, or None."""


class Findings(Answers):
    def solver(self, choice: SolverChoice = None) -> Backends:
        """The user's, or else `choice`, or else the default."""
        return replace(self.backends, preferred=registry.chosen("solver", choice))

    def fit(
        self,
        solver: SolverChoice = None,
        starts: int | None = None,
        start: Array | None = None,
    ) -> Fit:
        """The weighted least-squares solution, with N(a, V_a). The prior is left out."""
        check_starts(starts)
        likelihood = self.likelihood
        self.require_variance()
        require_freedom(self, with_priors=False)
        solve = self._reweighted_fit if likelihood.is_reweighted else self._plain_fit
        return self._without_prior(solve(solver, starts, start))

    def require_variance(self) -> None:
        if not self.likelihood.has_residuals:
            raise UnsupportedError(
                "This method needs residuals, and this problem has only a likelihood. Use 'ml', "
                "'auto' or a sampler."
            )
        if not self.likelihood.has_variance:
            raise UnsupportedError(
                "Least squares needs noise with a finite variance about the model, and no outliers "
                "or censored values. Use 'ml', 'auto' or a sampler."
            )

    def maximum(self, solver: SolverChoice = None, starts: int | None = None) -> Fit:
        """The likelihood's maximum over all parameters, with the observed information there."""
        check_starts(starts)
        if self.likelihood.has_edges:
            raise UnsupportedError(
                "A likelihood with hard edges has no curvature. Use 'auto' or a sampler."
            )
        require_freedom(self, with_priors=False)
        optima, spread = Maximum(self.likelihood).search(self.solver(solver), starts)
        objective = Maximum(self.likelihood).within(optima.objective.domain)
        require_solution(self, optima)
        best, checks = optima.best, dict[str, Check]()
        if spread is None:
            if not self.likelihood.has_residuals:  # a measured curvature takes a corner for a bowl
                best = replace(best, root=triangle(self.likelihood.information(best.points)))
            spread = objective.free_spread(best)
            checks = no_curvature_check(is_exact(objective, best))
        fit = self._as_fit(optima, objective.distribution(best, spread))
        fit.checks.update(checks)
        return self._without_prior(fit)

    def _without_prior(self, fit: Fit) -> Fit:
        stated = [term for term in self.problem.parameters.priors if not term.is_default]
        if stated or any(level.prior for level in self.problem.levels):
            message = "This method leaves the prior out, apart from its support and the start."
            fit.checks["prior"] = Check(0, True, message)
        return fit

    def _reweighted_fit(self, solver: SolverChoice, starts: int | None, start: Array | None) -> Fit:
        likelihood = self.likelihood
        first = self._in_known_domain(Objective(likelihood, posterior=False, squares=False))
        optima, point = reweighted_optima(first, self.solver(solver), start, starts)
        objective, true = optima.objective, Maximum(likelihood).within(optima.objective.domain)
        require_maximum(self, true, whole := true.local(point[None])[0])
        require_solution(self, optima)
        require_solution(self, Optima.at(true, whole))
        found = approximate(objective, optima.best)
        fit = self._as_fit(optima, found, (likelihood, point))
        if likelihood.parameters.of_noise.any():
            found = reweighted_approximation(true, point, found)
            fit.checks.update(bounds_check(found, likelihood.parameters.names))
            fit.checks.update(noise_check(likelihood, found))
        return replace(fit, approximation=found, frozen=(objective.likelihood, fit))

    def _plain_fit(self, solver: SolverChoice, starts: int | None, start: Array | None) -> Fit:
        objective = self._in_known_domain(Objective(self.likelihood, posterior=False))
        mode = self.shared.mode
        if (
            start is not None
            and starts == 1
            and mode
            and mode.objective.is_plain
            and np.array_equal(start, mode.best.points)
        ):
            optima = Optima.at(
                objective, objective.local(start[None])[0], mode.converged
            )  # it is solved
        else:
            start = self.problem.parameters.start if start is None else start
            optima = least_squares_optima(objective, self.solver(solver), start, starts)
        require_solution(self, optima)
        return self._as_fit(optima, approximate(optima.objective, optima.best))

    def _in_known_domain(self, objective: Objective) -> Objective:
        return (
            objective.within(self.shared.mode.objective.domain) if self.shared.mode else objective
        )

    def curvature(self, fit: Fit, judged: bool = True) -> dict[str, Check]:
        """Bates and Watts' two curvatures at a least-squares fit, where they are affordable.

        Unless they are `judged`, they pass whatever they are.
        """
        likelihood, fit = fit.frozen or (self.likelihood, fit)
        return {} if fit.exact else curvature_checks(likelihood, fit.approximation, judged)

    def laplace(self, solver: SolverChoice = None, starts: int | None = None) -> Fit:
        """The posterior's mode, with the inverse of the full Hessian there."""
        optima = self._mode(solver, starts)
        objective = optima.objective
        require_solution(self, optima)
        if self.likelihood.has_edges:
            best = self.posterior(starts).best[None, : len(optima.best.points)]
            objective = self._in_known_domain(
                Objective(self.likelihood, posterior=True, squares=False)
            )
            optima = optima.finished(
                Optima.at(objective, objective.local(best)[0], optima.converged)
            )
        exact = is_exact(objective, optima.best)
        matrix = np.eye(len(optima.best.points)) if exact else hessian(objective, optima.best)
        if matrix is None or not np.isfinite(optima.best.values):
            raise UnsupportedError(
                "The log posterior has no curvature at its mode: it is flat there, or has a corner "
                "or an edge. Use 'auto', a sampler, or 'linear'."
            )
        if self.problem.parameters.of_noise.any():
            spread = covariance_root(optima.best.root) @ np.linalg.inv(matrix_root(matrix))
            return self._as_fit(optima, with_levels(objective, optima.best, spread))
        return self._as_fit(optima, approximate(objective, optima.best, matrix))

    def is_exact(self, starts: int | None = None) -> bool:
        """Whether the residuals, and so an estimated noise level, are zero: nothing to sample."""
        optima = self._mode(None, starts)
        return is_exact(optima.objective, optima.best)

    def posterior(self, starts: int | None = None) -> Posterior:
        """The posterior, once it is known to be proper, with twins and endless tails cut off."""
        self.shared.posterior = self.shared.posterior or DensePosterior(*self._explored(starts))
        return self.shared.posterior

    def _explored(self, starts: int | None) -> tuple[Landscape, Array, dict[str, Check]]:
        """Where the mass lies, the noise levels at the mode, and what was learnt on the way."""
        optima = self._mode(None, starts)
        expansion = ExpansionPoint.of(optima)
        is_settled = optima.converged or expansion.is_anchored
        require_solution(self, Optima.at(expansion.objective, expansion.origin, is_settled))
        landscape = Landscape(expansion)
        require_proper(self, landscape)
        objective, optima = (
            optima.objective,
            replace(optima, best=landscape.expansion.reported),
        )
        if landscape.faint or landscape.expansion.is_anchored:  # then much else fits as well
            optima = replace(optima, twins=(), equivalents=(), aliases=())
        checks = data_checks(optima, exact=False) | landscape.checks()
        levels = approximate(objective, optima.best, np.eye(len(optima.best.points))).levels
        levels = levels.clip(*self.problem.support[:, len(optima.best.points) :])
        return landscape, levels, checks

    def _mode(self, solver: SolverChoice, starts: int | None) -> Optima:
        check_starts(starts)
        if not self.shared.mode:
            require_freedom(self, with_priors=True)
            optima = search_for_mode(self.likelihood, self.solver(solver), starts)
            if not np.isfinite(optima.best.values):
                require_solution(self, optima)
            self.shared.mode = optima
            self.shared.fitted = fitted_count(optima.objective, optima.best)
        return self.shared.mode

    def _as_fit(
        self,
        optima: Optima,
        found: Approximation,
        true: tuple[Likelihood, Array] | None = None,
    ) -> Fit:
        exact, size = is_exact(optima.objective, optima.best), len(optima.best.points)
        checks = data_checks(optima, exact, true)
        checks |= local_checks(optima, found) | noise_check(optima.objective.likelihood, found)
        twins, rivals = (
            np.reshape([one.points for one in some], (-1, size))
            for some in (optima.same_curve, optima.others)
        )
        return Fit(found, checks, twins, rivals, exact)


def check_starts(starts: int | None) -> None:
    if starts is not None:
        require_count("starts", starts, most=100_000)
