"""The services of a `Job` for a problem with groups. To an estimator it is a small problem."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.estimation.findings import SolverChoice, check_starts
from ppe_framework.estimation.job import Job
from ppe_framework.estimation.request import Shared
from ppe_framework.groups import checks, forms
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import is_exact
from ppe_framework.groups.doubts import Doubts
from ppe_framework.groups.fitting import Fitter
from ppe_framework.groups.likelihood import GroupLikelihood
from ppe_framework.groups.maximum import SharedMaximum
from ppe_framework.groups.members import Members, observed, own_values
from ppe_framework.groups.posterior import GroupPosterior
from ppe_framework.groups.refusals import not_converged, obstacle, require_found
from ppe_framework.groups.whole import grouped
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.curvature import AFFORDABLE, curvature_checks
from ppe_framework.optimise.fit import Fit
from ppe_framework.optimise.fit_checks import exact_fit_check, no_curvature_check
from ppe_framework.results.groups.result import GroupedResult
from ppe_framework.results.result import Result


@dataclass(frozen=True)
class GroupFit(Fit):
    members: Members = field(kw_only=True)


@dataclass
class GroupShared(Shared):
    """`fitters` has one with the priors and one without. `peak` is the posterior's mode."""

    likelihood: Any = None
    fitters: dict[bool, Fitter] = field(default_factory=dict)
    peak: SharedMaximum | None = None
    members: Members | None = None
    checks: dict[str, Check] | None = None
    doubts: Doubts | None = None


@dataclass(frozen=True, eq=False)
class GroupedJob(Job):
    shared: GroupShared = field(default_factory=GroupShared)

    @property
    def likelihood(self) -> Any:
        shared = self.shared
        shared.likelihood = shared.likelihood or GroupLikelihood(self.problem, self.budget)
        return shared.likelihood

    def fit(
        self,
        solver: SolverChoice = None,
        starts: int | None = None,
        start: Array | None = None,
    ) -> Fit:
        self.require_variance()
        fitter = self.fitter(solver, starts, uses_prior=False)
        if fitter.is_plain:
            return self._least_squares(fitter)
        if fitter.terms.random:
            peak = (
                self.shared.peak if not (fitter.has_priors or fitter.terms.grouping.local) else None
            )
            found = fitter.restricted(peak or require_found(fitter.maximum()))
        elif not fitter.terms.noise.least_squares:
            anchor, fitted, found = fitter.reweighted()
            form = forms.of_reweighted(fitted, require_found(found))
            return self._without_prior(self._as_group_fit(anchor, form, fitted))
        else:
            found = fitter.restricted(require_found(fitter.maximum()))
        return self._without_prior(self._at(found, is_corrected=True))

    def maximum(self, solver: SolverChoice = None, starts: int | None = None) -> Fit:
        fitter = self.fitter(solver, starts, uses_prior=False)
        if fitter.is_plain and is_exact(fitter.least_squares[0]):
            return self._least_squares(fitter)
        found = fitter.maximum()
        if not found.converged and fitter.is_plain and fitter.least_squares[1]:
            anchor = fitter.likeliest
            fit = self._as_group_fit(
                anchor, forms.of_least_squares(anchor, fitter.values_at(anchor))
            )
            fit.checks.update(no_curvature_check(is_exact=False))
        else:
            fit = self._at(found, is_corrected=False, curved=not fitter.terms.random)
        fit.checks.update(checks.shortfall_check(found.marginal.anchor))
        return self._without_prior(fit)

    def laplace(self, solver: SolverChoice = None, starts: int | None = None) -> Fit:
        fitter = self.fitter(solver, starts, uses_prior=True)
        if self.is_exact(starts):
            return self._least_squares(fitter)
        found = fitter.curved(self._peak(starts)) if fitter.is_plain else self._peak(starts)
        return self._at(found, is_corrected=not fitter.terms.random, curved=not fitter.terms.random)

    def curvature(self, fit: Fit, judged: bool = True) -> dict[str, Check]:
        """Those of the groups written out, where such a problem has them."""
        grouping = grouped(self.problem).grouping
        size = grouping.local_count + self.problem.parameters.model_size
        if (
            fit.exact
            or grouping.random
            or not judged
            or size**2 * self.likelihood.size > AFFORDABLE
        ):
            return {}
        result = self.closed_form(fit, meaning="both")
        assert isinstance(result, GroupedResult)
        whole = result.written_out()
        if whole.approximation is None or self.problem.parameters.of_noise.any():
            return {}
        return curvature_checks(Likelihood(whole.problem), whole.approximation, judged)

    def is_exact(self, starts: int | None = None) -> bool:
        fitter = self.fitter(None, starts, uses_prior=True)
        return fitter.is_plain and is_exact(fitter.least_squares[0])

    def posterior(self, starts: int | None = None) -> Any:
        shared = self.shared
        if not shared.posterior:
            peak = self._peak(starts)
            shared.members = Members.at(peak.marginal.anchor, peak.values, lengths(peak.spread))
            shared.posterior = GroupPosterior(
                self.likelihood, peak, self._checks(peak.marginal.anchor)
            )
        return shared.posterior

    def closed_form(self, fit: Fit, *, meaning: str, uses_prior: bool = True) -> Result:
        result = super().closed_form(fit, meaning=meaning, uses_prior=uses_prior)
        return GroupedResult(**result.contents(members=getattr(fit, "members", None)))

    def _of_posterior(self, posterior: Any, samples: Array, checks: dict[str, Check]) -> Result:
        """Any columns beyond the problem's names are the groups' own values."""
        samples, own = np.split(samples, [len(self.problem.names)], axis=1)
        checks = checks if own.size else checks | posterior.surrogate_check(samples)
        result = super()._of_posterior(posterior, samples, checks)
        if own.size and (members := result.members):
            members = replace(members, draws=own.reshape(-1, *members.best.shape))
            result = replace(result, members=members)
        return replace(result, faint=self.posterior().near_zero(samples))

    def _with_evidence(self, result: Result, evidence: Evidence | None) -> Result:
        return (
            replace(result, reported_evidence=evidence)
            if self.posterior().is_normalised
            else result
        )

    def _result(self, *arguments: Any, **options: Any) -> Result:
        result, grouping = super()._result(*arguments, **options), self.problem.grouping
        assert grouping is not None
        fitted = grouping.local_count + len({*result.names} & {*grouping.parameters.names})
        dof = self.likelihood.size - fitted
        return GroupedResult(**result.contents(dof=dof, members=self.shared.members))

    def fitter(self, solver: SolverChoice, starts: int | None, uses_prior: bool) -> Fitter:
        """The first is searched for, and the other starts from it."""
        fitters, chosen = self.shared.fitters, self.solver(solver)
        if uses_prior not in fitters:
            check_starts(starts)
            if reason := obstacle(self.likelihood.terms):
                raise UnsupportedError(reason)
            fitter, other = Fitter(self.likelihood.terms, uses_prior), fitters.get(True)
            if other and not other.has_priors:
                fitter = other
            elif peak := self.shared.peak:
                anchor = peak.marginal.anchor
                fitter.start_at(peak.values, own_values(anchor, anchor.setting, anchor.found)[0])
            else:
                fitter.start(chosen, starts)
                self.shared.doubts = fitter.doubts
                chosen.usage.ran.pop("solver", None)  # it only gave the core's own steps a start
            fitters[uses_prior] = fitter
        return fitters[uses_prior]

    def _peak(self, starts: int | None) -> SharedMaximum:
        if not self.shared.peak:
            fitter = self.fitter(None, starts, uses_prior=True)
            self.shared.peak = require_found(fitter.mode(), may_be_flat=True)
        return self.shared.peak

    def _least_squares(self, fitter: Fitter) -> Fit:
        anchor, converged = fitter.least_squares
        values = fitter.values_at(anchor)
        if not converged:
            raise not_converged(self.problem.names, values)
        return self._without_prior(
            self._as_group_fit(anchor, forms.of_least_squares(anchor, values))
        )

    def _at(self, found: SharedMaximum, is_corrected: bool, curved: bool = False) -> Fit:
        form, anchor = forms.of_maximum(require_found(found), is_corrected), found.marginal.anchor
        fit = self._as_group_fit(observed(anchor) if curved else anchor, form)
        fit.checks.update(checks.quadrature_check(found.error, found.marginal.exact))
        return fit

    def _as_group_fit(
        self, anchor: Anchor, form: Approximation, frozen: Anchor | None = None
    ) -> Fit:
        """`frozen` is the same fit under fixed weights, which then sets the groups' spread."""
        values, std, exact = form.mean, np.sqrt(form.cov.diagonal()), is_exact(anchor)
        found = exact_fit_check(values[-1]) if exact else self._checks(anchor)
        found = found | checks.bounds_checks(anchor, form)
        none = np.empty((0, len(form.centre)))
        members = Members.at(anchor, values, std)
        if frozen:
            members = replace(Members.at(frozen, values, std), dof=members.dof)
        return GroupFit(form, found, none, none, exact, members=members)

    def _checks(self, anchor: Anchor) -> dict[str, Check]:
        if self.shared.checks is None:
            doubts = self.shared.doubts
            assert doubts is not None
            bias = checks.bias_check(anchor, ~doubts.groups)
            self.shared.checks = checks.data_checks(anchor) | bias | doubts.checks
        return self.shared.checks
