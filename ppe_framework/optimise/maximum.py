"""The likelihood's maximum over all parameters, and the observed information there."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.linear_algebra import (
    covariance_root,
    lengths,
    matrix_root,
    triangle,
    undetermined,
    upper_root,
)
from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import LARGE, Likelihood
from ppe_framework.numerics.descent import descend, polish, pressed
from ppe_framework.numerics.differences import width_on_bound
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.newton import Newton
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.fit import approximate, least_squares_optima
from ppe_framework.optimise.mode import hessian, is_corner, simplex
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima, distance, may_rival, same
from ppe_framework.optimise.reweighting import first_points
from ppe_framework.optimise.shared_errors import absorbed, with_stated

NEWTON_STEPS = 8  # more are a sign of a corner, where Levenberg-Marquardt does better
NEWTON_DIFFERENCE = 1e-3  # standard deviations
SIMPLEXES = 4  # restarts at a corner, until one gains nothing. A simplex can collapse on the way
RIVAL = 7.0  # in the log likelihood. An optimum that is worse by more is never reported
NEAR = 2.0, 0.01  # left to gain, from where Newton's steps take over: if they are cheap, and if not


class Maximum(Objective):
    """Minus the log likelihood, up to a constant, with each level at its best inside its bounds."""

    def __init__(self, likelihood: Likelihood) -> None:
        super().__init__(likelihood, posterior=False, squares=likelihood.is_least_squares)
        limits = likelihood.problem.support[:, len(self.lower) :]
        if limits[0].any() or np.isfinite(limits[1]).any():
            self.level_limits = limits

    def search(self, backends: Backends, starts: int | None) -> tuple[Optima, Array | None]:
        """The optima, and an L with L L' the inverse of the best one's Hessian, if it has one."""
        likelihood = self.likelihood
        if likelihood.is_least_squares:
            plain = Objective(likelihood, posterior=False)
            optima = least_squares_optima(plain, backends, likelihood.parameters.start, starts)
            own = self.within(optima.objective.domain)
            if plain.is_plain and self.level_limits is None:
                best, converged = optima.best, optima.converged
                spread = own.inverse_hessian(best)
            else:
                best, converged, spread = own.climb(optima.best.points)
            return optima.finished(Optima.at(own, best, converged)), spread
        inside, points = first_points(self, backends, starts)
        own = self.within(inside.domain)
        if self.logarithms.any() and len(points) > 1:  # most are far worse, and slow to finish
            ends = descend(own, points, tolerance=1e-3, iterations=30)[0]
            points = ends.points[ends.values < ends.values.min() + RIVAL]
        (best, converged, spread), *others = sorted(map(own.climb, points), key=own._rank)
        rivals = [one for one, arrived, _ in others if arrived and may_rival(one, best)]
        first = Optima.reached(own, best, converged)
        optima = replace(first, others=tuple(one for one in rivals if not same(one, best)))
        # Least squares is no guide to the optima if outliers, say, have pulled it far off.
        model_moves = np.where(likelihood.parameters.of_noise, best.points, points[0])
        is_far = distance(best, model_moves) > 3 + np.sqrt(len(best.points))
        is_far &= not likelihood.has_variance
        if is_far or not converged or (starts or 0) > 1:
            optima = backends.search(first, starts)
            if optima.best is not best:
                best, converged, spread = own.climb(optima.best.points)
                optima = replace(optima, best=best, converged=converged)
        return optima, spread

    def climb(self, point: Array) -> tuple[Local, bool, Array | None]:
        """The maximum next to `point`, whether it was reached, and the L that `search` gives."""
        is_small = self.likelihood.cost * len(point) < LARGE
        here = descend(self, point[None], tolerance=NEAR[not is_small])[0][0]
        if np.isfinite(here.values) and (found := self._newton(here)):
            return found[0], bool(np.isfinite(found[0].values)), found[1]
        # A logarithm that has ceased to matter would creep on to its bound for ever.
        tolerance = 1e-6 if self.logarithms.any() else 1e-10
        ends, arrived = descend(self, here.points[None], tolerance=tolerance, iterations=500)
        here = polish(self, ends.points[0], tolerance / 100)[0]
        if not np.isfinite(here.values):
            return here, False, None
        spread, errors = self.inverse_hessian(here), self.likelihood.derivative_errors
        is_smooth = spread is not None or self.likelihood.is_least_squares
        is_smooth |= bool(self.logarithms.any()) and all(
            p.term.is_gaussian for p in self.likelihood.parts
        )
        if not (is_smooth or undetermined(here.root, errors).any()):
            for _ in range(SIMPLEXES):
                before, point = here.values, simplex(self, here.points, covariance_root(here.root))
                if before - (here := self.local(point[None])[0]).values < NEAR[1]:
                    return here, True, None
        return here, bool(arrived[0]), spread

    def inverse_hessian(self, optimum: Local) -> Array | None:
        """The L that `search` gives. A density with corners has none."""
        matrix = hessian(self, optimum, spread := self.free_spread(optimum))
        return None if matrix is None else spread @ np.linalg.inv(matrix_root(matrix))

    def distribution(self, optimum: Local, spread: Array) -> Approximation:
        """The one whose covariance is the inverse of the observed information."""
        if not self.likelihood.is_reweighted and self.level_limits is None:
            inverse = np.linalg.solve(spread, covariance_root(optimum.root))
            return approximate(self, optimum, inverse.T @ inverse, corrected=False)
        found = with_levels(self, optimum, self.spread_on_bounds(optimum, spread))
        dof, shortfall = _freedom(self.likelihood, optimum)
        found = replace(found, known_dof=dof, shortfall=np.array([shortfall]))
        return with_stated(found, self.likelihood)

    def spread_on_bounds(self, optimum: Local, spread: Array) -> Array:
        """`spread`, with a column for each noise parameter that it left out as lying on a bound."""
        columns, point, start = [spread], optimum.points, self.likelihood.parameters.start
        for j in np.flatnonzero(~spread.any(axis=1)).tolist():
            room = min(self.upper[j] - self.lower[j], 1e4 * abs(start[j]) + point[j])
            room = room if optimum.gradient[j] >= 0 else -room
            columns.append(width_on_bound(lambda p: self.values(self.clip(p)), point, j, room))
        return np.hstack(columns)

    def _rank(self, climbed: tuple[Local, bool, Array | None]) -> tuple[bool, float]:
        return bool(self.collapsed(climbed[0]).any()), float(climbed[0].values)

    def _newton(self, here: Local) -> tuple[Local, Array] | None:
        """Gauss-Newton's curvature is only the expected one, and converges slowly with few data."""
        if pressed(self, here).any():
            return None
        spread = covariance_root(here.root)

        def values(points: Array) -> Array:
            return np.where(
                (points == self.clip(points)).all(axis=1), self.values(self.clip(points)), np.inf
            )

        def gradients(points: Array) -> tuple[Array, Array]:
            is_inside = (points == self.clip(points)).all()
            return self.gradients(points) if is_inside else (np.full(len(points), np.inf), points)

        # With more data the curvature changes less over the last step.
        close = min(5e-8 * self.likelihood.size, 0.01)
        newton = Newton(
            values,
            100 * lengths(spread),
            NEWTON_DIFFERENCE,
            close,
            gradients=gradients,
            iterations=NEWTON_STEPS,
        )
        found = newton.minimise(here.points, spread)
        if not (found.converged and found.is_smooth):
            return None
        top = self.local(self.towards(here.points, found.point)[None])[0]
        return None if is_corner(self, top, found.spread) else (top, found.spread)

    def free_spread(self, optimum: Local) -> Array:
        """Gauss-Newton's L, `(n, free)`, with the noise parameters held that lie on a bound."""
        free = ~self.at_noise_bounds(optimum)
        return np.eye(len(free))[:, free] @ covariance_root(upper_root(optimum.root[:, free]))


def with_levels(objective: Objective, optimum: Local, spread: Array) -> Approximation:
    """The distribution of the parameters, whose covariance is `spread` `spread`', and the levels.

    Each level moves with the parameters, and scatters about that. The noise's parameters and
    levels are Gaussian in coordinates that keep them inside their support.
    """
    likelihood, (size, width), levels = objective.likelihood, spread.shape, optimum.levels
    factor = np.zeros((size + len(levels), width + len(levels)))
    factor[:size, :width] = spread
    if len(levels):
        points = objective.clip(optimum.points + 1e-3 * np.vstack([spread.T, -spread.T]))
        high, low = np.split(objective.levels(likelihood.misfit(points)), 2)
        factor[size:, :width] = np.nan_to_num(high - low).T / 2e-3
        factor[size:, width:] = np.diag(levels / np.sqrt(2 * objective.counts))
    centre = np.append(optimum.points, levels)
    supports = np.hstack([likelihood.supports, np.tile([[0], [np.inf]], len(levels))])
    widths = lengths(factor) * link_slope(centre, supports)
    for j in np.flatnonzero(~(widths < 1) & np.isfinite(supports).any(axis=0)):
        if not (j < size and widths[j] < 20 and _suits_link(objective, optimum, spread, int(j))):
            supports[:, j] = -np.inf, np.inf
    lower, upper = np.hstack([objective.domain.limits, likelihood.problem.support[:, size:]])
    none = np.empty(0)
    return Approximation(centre, factor[None], none, none, lower, upper, supports)


def _suits_link(objective: Objective, optimum: Local, spread: Array, j: int) -> bool:
    """Next to an end of its range, a parameter's interval can be far too long in its logarithm, or
    far too short in itself. The likelihood at the other end of each says which is nearer the truth.
    """
    value, support, std = optimum.points[j], objective.likelihood.supports[:, j], lengths(spread[j])
    away = 2 if value - support[0] < support[1] - value else -2
    ends = np.tile(optimum.points + away * spread @ spread[j] / std, (2, 1))
    ends[1, j] = unlinked(linked(value, support) + away * std * link_slope(value, support), support)
    rises = np.fmax(objective.values(objective.clip(ends)) - optimum.values, 1e-9)
    return bool(np.abs(np.log(rises / 2)).argmin())


def reweighted_approximation(
    objective: Maximum, point: Array, found: Approximation
) -> Approximation:
    """`found`, from least squares at the weights of `point`, joined by the noise's parameters.

    Those have the observed information that they would with the model's known. Where a scale is
    estimated, it is corrected for the degrees of freedom that the fit took.
    """
    likelihood, size = objective.likelihood, len(found.centre)
    optimum = objective.local(point[None])[0]
    powers, (dof, growth) = likelihood.exponents, _freedom(likelihood, optimum)
    free = likelihood.parameters.of_noise & ~objective.at_noise_bounds(optimum)
    own = np.eye(len(point))[:, free]
    if free.any():
        own = own @ covariance_root(upper_root(optimum.root[:, free]))
        if (matrix := hessian(objective, optimum, own)) is not None:
            own = own @ np.linalg.inv(matrix_root(matrix))
    factors = growth ** np.divide(1, powers, where=powers != 0, out=0 * powers)
    root = found.root * (1 if found.levels.size else growth)
    if not found.levels.size and any(n.shared_errors(n.sigma) for n in likelihood.noises):
        # Those are known, and so must not grow with the scale.
        rows = likelihood.frozen(point * factors).information(found.centre)
        root = covariance_root(triangle(rows))
    model = np.eye(len(point))[:, :size] @ root
    whole = with_levels(
        objective, optimum, objective.spread_on_bounds(optimum, np.hstack([model, own]))
    )
    factors = np.append(factors, np.full(len(found.levels), growth))
    centre = np.clip(whole.centre * factors, whole.lower, whole.upper)
    whole = replace(whole, centre=centre, factors=whole.factors * factors[:, None], known_dof=dof)
    return with_stated(whole, likelihood)


def _freedom(likelihood: Likelihood, optimum: Local) -> tuple[float, float]:
    """The degrees of freedom of an estimated scale, and the factor by which its maximum is low."""
    size = likelihood.parameters.model_size
    is_scaled = likelihood.counts.size or likelihood.exponents.any()
    dof = likelihood.size - size if is_scaled else np.inf
    return dof, float(
        np.sqrt(1 + (size - absorbed(likelihood, optimum.points, optimum.levels)) / dof)
    )
