"""The fits of a problem with groups: least squares, the likelihood's maximum, and the mode."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ppe_framework.base.linear_algebra import lengths, matrix_root
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import FINE, ROUGH, Anchor
from ppe_framework.groups.arrow import counts, descended, freedom, settled, suitable_levels
from ppe_framework.groups.doubts import (
    Doubts,
    Rivals,
    open_end_check,
    open_values,
    skewed_groups,
    undetermined_values,
)
from ppe_framework.groups.effects import Effects
from ppe_framework.groups.marginal import Marginal, log_information
from ppe_framework.groups.maximum import Climb, Density, Height, SharedMaximum, log_likelihood
from ppe_framework.groups.refusals import (
    not_determined,
    obstacle,
    require_determined,
    require_scatter,
    require_shared,
)
from ppe_framework.groups.starts import Starts
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.likelihood.scores import at
from ppe_framework.noise.wrapping import Frozen
from ppe_framework.optimise.backends import Backends
from ppe_framework.problem.grouping import SPREAD, correlation_name

SHIFT = 0.01  # standard deviations, by which the quadrature may move a maximum
REWEIGHTINGS = 50  # a few are usual, and weights that have not settled by then never will


class Fitter:
    """With `uses_prior` it finds the posterior's mode, and otherwise leaves the priors out."""

    def __init__(self, terms: GroupTerms, uses_prior: bool) -> None:
        self.problem = problem = terms.problem
        self.terms = terms
        stated = [t for t in problem.parameters.priors if not t.is_default]
        stated += self.terms.grouping.parameters.priors
        self.has_priors = uses_prior and bool(stated or any(one.prior for one in problem.levels))
        self.effects = Effects(self.terms, uses_prior)
        self.doubts = Doubts(np.zeros(terms.count, dtype=bool))
        self.anchor: Anchor

    def search(self, backends: Backends, starts: int | None) -> Starts:
        """For a rough fit. Noise that is no least squares gets rough weights for it."""
        terms = self.terms
        if terms.noise.least_squares and not (terms.dataset.x_noise or obstacle(terms)):
            return Starts(self.effects, backends, starts)
        return Starts(Effects(terms.rough(), self.effects.uses_prior), backends, starts)

    def start(self, backends: Backends, starts: int | None) -> None:
        """Find a rough fit, and the `doubts` about it."""
        search = self.search(backends, starts)
        rivals = Rivals(search, search.best())
        self.anchor, self.doubts = rivals.anchor, rivals.doubts
        if search.effects is not self.effects:
            self.anchor = self._with_own_noise(search, self.anchor)
        self.terms.curves.calibrate(self.anchor.points)
        self.doubts.groups |= self._hold_undetermined()
        if not self.terms.random:
            require_shared(self.anchor)
            self.doubts.groups |= open_values(self.anchor).any(axis=0)
            self.doubts.groups |= self.effects.uses_prior and skewed_groups(self.anchor)
            self.doubts.checks |= open_end_check(self.anchor)

    def _hold_undetermined(self) -> Array:
        """Fix such local values where they are, and say which groups have any, `(g,)`.

        A value that has run off would never converge, and its group's curve no longer needs it.
        The nonlinear ones go first, since that may leave the linear ones determined.
        """
        terms, found = self.terms, np.zeros(self.terms.count, dtype=bool)
        local = slice(terms.random, terms.own)
        for may_hold in (~terms.is_linear[local, None], True):
            if not (cells := undetermined_values(self.anchor)).any():
                break
            if terms.random or cells.any(axis=0).all():
                raise not_determined(terms.grouping, cells)
            found |= cells.any(axis=0)
            setting, effects = self.anchor.setting, self.anchor.found
            self.terms = self.terms.holding(cells & may_hold, effects[local, 0])
            self.effects = Effects(self.terms, self.effects.uses_prior)
            self.anchor = Anchor(self.effects, setting, effects)
        return found

    def start_at(self, values: Array, own: Array) -> None:
        """From an earlier fit, in which the groups had their `own` values, `(g, q)`."""
        terms, grouping, setting = self.terms, self.terms.grouping, self.terms.setting(values[None])
        points = np.tile(terms.points(setting.centres[..., None])[0], (terms.count, 1))
        points[:, grouping.parameters.indices(grouping.names)] = own
        shifts = (terms.links(points) - setting.centres)[: terms.own]
        mixing = setting.mixing[..., 0]
        sizes = lengths(mixing)[:, None] + 1e-300
        effects = np.linalg.pinv(mixing / sizes, 1e-7) @ (
            shifts / sizes * (sizes > 1e-12 * abs(setting.centres[: terms.own]))
        )
        terms.curves.calibrate(points)
        self.anchor, self.values = Anchor(self.effects, setting, effects[:, None]), values
        self._hold_undetermined()
        self.anchor = self.anchor.moved(setting)

    @cached_property
    def values(self) -> Array:
        """Where a climb starts."""
        return self.values_at(self.anchor)

    def values_at(self, anchor: Anchor) -> Array:
        """Of the problem's names, `(d,)`, for spreads that are not correlated."""
        terms, (centres, mixing, noise) = self.terms, anchor.setting.take(0)
        found = dict(
            zip(terms.names, np.where(terms.logged, np.exp(centres), centres), strict=True)
        )
        found |= {name + SPREAD: mixing[i, i] for i, name in enumerate(terms.grouping.random)}
        found |= {correlation_name(*pair): 0 for pair in terms.grouping.pairs}
        names = self.problem.names[: self.problem.parameters.model_size]
        return np.append([found[name] for name in names], noise)

    @property
    def is_plain(self) -> bool:
        """Whether least squares, with levels set by their degrees of freedom, is the whole fit."""
        is_open = all(level.is_default for level in self.problem.levels)
        return (
            is_open
            and self.terms.noise.least_squares
            and not (self.terms.random or self.has_priors)
        )

    @cached_property
    def least_squares(self) -> tuple[Anchor, bool]:
        """For a problem that `is_plain`, and whether it converged."""
        anchor, converged = self._levelled(self.anchor.moved(self.anchor.setting), freedom)
        require_determined(anchor)
        return anchor, converged

    @cached_property
    def likeliest(self) -> Anchor:
        """The likelihood's maximum, for a problem that `is_plain`."""
        return self._levelled(self.anchor.moved(self.anchor.setting), counts)[0]

    def maximum(self, is_judged: bool = True) -> SharedMaximum:
        """Of the marginal likelihood, in which the local parameters are at their best."""
        marginal = Marginal(self.anchor, self.terms.random)
        if not is_judged:
            return Climb(marginal, log_likelihood).integrated(self.values, SHIFT)
        if self.is_plain:
            self.anchor = self.least_squares[0]
            return self._curved(Marginal(self.likeliest, 0), log_likelihood, counts(self.anchor))
        return self._climbed(marginal, log_likelihood)

    def mode(self) -> SharedMaximum:
        """With the stated priors, and the noise corrected for the local parameters' freedom."""
        marginal = Marginal(self.anchor, self.effects.proper, reference=self.anchor.setting)
        if not self.is_plain:
            return self._climbed(marginal, self._with_priors)
        anchor, converged = self.least_squares
        marginal = replace(marginal, anchor=anchor, reference=anchor.setting)
        climb, values = Climb(marginal, self._with_priors), self.values_at(anchor)
        spread = (
            climb.first * np.where(np.isfinite(climb.coordinates.supports[0]), values, 1)[:, None]
        )
        none = np.zeros(len(values), dtype=bool)
        return SharedMaximum(
            marginal, climb.coordinates, values, spread, climb.first, none, converged
        )

    def curved(self, mode: SharedMaximum) -> SharedMaximum:
        """A plain problem's mode, with the Hessian in place of Gauss-Newton's curvature."""
        return self._curved(mode.marginal.exact, self._with_priors, freedom(mode.marginal.anchor))

    def restricted(self, found: SharedMaximum) -> SharedMaximum:
        """From the likelihood's maximum to that of Patterson and Thompson's restricted one, in
        which the spreads and the noise allow for the freedom that the other parameters take.
        """
        anchor, random = found.marginal.anchor, self.terms.random

        def height(marginal: Density, values: Array) -> Array:
            pivots, shared = log_information(anchor, self.terms.setting(values), self.effects)
            return marginal.log_density(values) - pivots[random:].sum(axis=0) - shared

        return replace(Climb(found.marginal, height).run(found.values, found), error=found.error)

    def reweighted(self) -> tuple[Anchor, Anchor, SharedMaximum]:
        """Least squares with weights from its own solution: under the noise itself and under those
        weights, and the noise's parameters there.
        """
        anchor, terms, size = self.anchor, self.terms, len(self.terms.noise.parameters)
        found = self._suited_noise(anchor)
        for _ in range(REWEIGHTINGS):
            setting = terms.setting(found.values[None])._replace(centres=anchor.setting.centres)
            noise = at(terms.noise, setting.noise[:size, 0])
            frozen = terms.with_noise(Frozen(noise, anchor.tangent.predicted[0]))
            start = Anchor(
                Effects(frozen, False), setting._replace(noise=setting.noise[size:]), anchor.found
            )
            fitted, converged = descended(start.moved(start.setting), 1e-11)
            anchor = Anchor(
                self.effects, fitted.setting._replace(noise=setting.noise), fitted.found
            )
            found = self._suited_noise(anchor, found)
            if is_still := lengths(fitted.residuals - start.residuals) < 1e-4 * np.sqrt(
                terms.count
            ):
                break
        require_determined(fitted)
        anchor = Anchor(self.effects, terms.setting(found.values[None]), anchor.found)
        return (
            anchor,
            fitted,
            replace(found, converged=found.converged and converged and bool(is_still)),
        )

    def _levelled(self, anchor: Anchor, share: Callable[[Anchor], Array]) -> tuple[Anchor, bool]:
        """Each level's squared residuals add up to its `share`. One alone moves nothing else."""
        is_alone = len(anchor.setting.noise) == 1
        anchor, converged = settled(anchor, 1e-11, 0.3 if is_alone else 1e-5, 60, share)
        if is_alone:
            level = suitable_levels(anchor, np.maximum(share(anchor), 0.5))[:, None] + 1e-300
            anchor = Anchor(self.effects, anchor.setting._replace(noise=level), anchor.found)
        return anchor, converged

    def _curved(self, marginal: Marginal, height: Height, dofs: Array) -> SharedMaximum:
        """The Hessian at a plain problem's optimum, with each level at its best for its `dofs`."""
        anchor, size = marginal.anchor, len(self.terms.free)
        values, rows = self.values_at(anchor), anchor.eliminated.rows[0, :, : len(self.terms.y)]
        found = Climb(marginal, height, np.arange(len(values)) < size).run(values)
        own = found.spread[:size, :size]
        if len(dofs) > 1 and size:  # a level that rises as its values fit worse eases their pull
            codes = np.asarray(self.terms.noise.groups)
            pulls = [np.bincount(codes, row * anchor.residuals) for row in own.T @ rows]
            eased = np.eye(size) - 2 * (pulls / dofs) @ np.transpose(pulls)
            own = own @ np.linalg.inv(matrix_root(eased) + 1e-6 * np.eye(size))
        pressed = found.spread[:, size:]
        spread = block_diag(own, np.diag(values[size:] / np.sqrt(2 * dofs)))
        return replace(found, values=values, spread=np.hstack([spread, pressed]))

    def _climbed(self, marginal: Marginal, height: Height) -> SharedMaximum:
        require_scatter(marginal.anchor)
        require_determined(marginal.anchor)
        found = Climb(marginal, height).integrated(self.values, SHIFT)
        self.terms.curves.calibrate(found.marginal.anchor.points)
        require_determined(found.marginal.anchor)
        return found

    def _with_priors(self, marginal: Density, values: Array) -> Array:
        """The proper ones."""
        parameters, density = self.problem.parameters, marginal.log_density(values)
        density += np.log(values[:, self.terms.hidden_scales]).sum(axis=1)  # keeps those off 0
        for term in (term for term in parameters.priors if term.is_proper):
            density += term.log_density(values[:, parameters.indices(term.names)])
        for column, level in enumerate(self.problem.levels, len(parameters.names)):
            density += level.log_density(values[:, column]) if level.prior else 0
        return density

    def _with_own_noise(self, search: Starts, rough: Anchor) -> Anchor:
        size = self.problem.parameters.model_size
        noise = np.append(self.problem.parameters.start[size:], np.ones(len(self.problem.levels)))
        anchor = Anchor(self.effects, rough.setting._replace(noise=noise[:, None]), rough.found)
        if not np.isfinite(anchor.value).all():  # rough weights allow what the noise does not
            first = search.anchored(search.for_all(search.parameters.start))
            for setting, found in ((rough.setting, rough.central), (first.setting, first.found)):
                found = np.where(
                    np.isfinite(anchor.value) & (setting is rough.setting), rough.found, found
                )
                other = Anchor(self.effects, setting._replace(noise=noise[:, None]), found)
                if np.isfinite(other.value).all():
                    break
            else:
                raise search.no_density(other)
            anchor = other
        for tolerance in (ROUGH, FINE) if len(noise) else (FINE,):
            if len(noise):
                noise = self._suited_noise(anchor).values[size:]
            setting = anchor.setting._replace(noise=noise[:, None])
            found = self.effects.solve(setting, [anchor.found], tolerance).effects
            anchor = descended(Anchor(self.effects, setting, found), 0.01, 30)[0]
        return anchor

    def _suited_noise(self, anchor: Anchor, last: SharedMaximum | None = None) -> SharedMaximum:
        """Its parameters and levels for the anchor's curves, less the freedom that those took."""
        values, terms = self.values_at(anchor), self.terms

        def height(_: Density, values: Array) -> Array:
            setting = anchor.setting.take([0] * len(values))._replace(noise=values.T[first:])
            predicted = np.repeat(anchor.tangent.predicted, len(values), axis=0)
            effects, own = self.effects, setting
            if terms.noise.finite_variance:  # least squares learns nothing from the widths
                frozen = terms.with_noise(Frozen(terms.noise_at(setting)[0], predicted))
                effects = Effects(frozen, effects.uses_prior)
                own = setting._replace(noise=setting.noise[len(terms.noise.parameters) :])
            pivots, shared = log_information(anchor, own, effects)
            return -terms.misfit(predicted, setting).sum(axis=1) - pivots.sum(axis=0) - shared

        first = self.problem.parameters.model_size
        return Climb(Marginal(anchor, 0), height, np.arange(len(values)) >= first).run(values, last)
