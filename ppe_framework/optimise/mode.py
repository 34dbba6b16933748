"""The posterior's mode in the user's own parameters, and its curvature there."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import digamma, polygamma

from ppe_framework.base.linear_algebra import covariance_root, lengths, matrix_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend, polish
from ppe_framework.numerics.differences import hessians_from_gradients
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.exploration import explored, is_hopeless
from ppe_framework.optimise.fit import first_solution, last_gain, leverage
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.reweighting import first_points
from ppe_framework.problem.levels import Level

NARROW = 0.5  # of Gauss-Newton's width, below which an optimum is tested for a corner
SIMPLEX_PARAMETERS = 20  # beyond this a simplex gains nothing


def search_for_mode(likelihood: Likelihood, backends: Backends, starts: int | None) -> Optima:
    """The posterior's optima. Noise with hard edges is taken as Gaussian here."""
    start = likelihood.parameters.start
    if likelihood.is_reweighted:
        own = Objective(likelihood, posterior=False, squares=False)
        own, firsts = first_points(own, backends, starts)
        first = Optima.at(own, own.local(firsts[:1])[0], converged=False)
        start = np.where(likelihood.parameters.of_noise, first.best.points, start)
    else:
        first = first_solution(Objective(likelihood, posterior=False), backends, start, starts)
    nearest, squares = first.best, likelihood.has_edges or likelihood.is_least_squares
    objective = Objective(likelihood, posterior=True, squares=squares)
    if objective.prior:
        objective.prior.keep_off_spikes(1 / np.linalg.norm(nearest.root, axis=0))
    objective = _mimicking_level_priors(objective.within(first.objective.domain), nearest.points)
    points = [nearest.points]
    if objective.prior or not likelihood.is_least_squares:
        points.append(start)
    starting, abandon = objective.clip(np.array(points)), None
    if len(starting) > 1:
        abandon = partial(is_hopeless, objective, objective.values(starting[:1]))
    found, arrived = descend(objective, starting, tolerance=1e-6, abandon=abandon)
    pick = int(
        found.values[-1] < found.values[0] - 1e-3 and not objective.collapsed(found[-1]).any()
    )
    optima = Optima.at(objective, found[pick], bool(arrived[pick]))
    if likelihood.is_reweighted and objective.logarithms.any():  # the first search will do
        optima, starts = explored(optima, objective.clip(firsts[1:])), 1
    optima = backends.search(optima, starts)
    if not (first.converged and np.array_equal(optima.best.points, nearest.points)):
        optima = optima.finished(_polished(objective, optima.best.points))
    optima = _centred(optima) if objective.prior else optima
    if optima.converged and (stiff := _with_hidden_stiffness(optima.objective, optima.best)):
        optima = optima.finished(Optima.at(stiff, stiff.local(optima.best.points[None])[0]))
    return optima


def _centred(optima: Optima) -> Optima:
    """Under a rectangular prior on what the data can't see, all are modes. Take the middle."""
    objective, parameters = optima.objective, optima.objective.likelihood.parameters
    assert objective.prior is not None
    centres, held = optima.best.points.copy(), np.zeros(len(parameters.names), dtype=bool)
    for term in (term for term in parameters.priors if term.is_proper):
        centres[parameters.indices(term.names)] = term.centre
    # Such a parameter is as uncertain as its prior is wide, and no less likely in the middle.
    widths = objective.upper - objective.lower
    for j in np.flatnonzero(~parameters.flat & (optima.best.std > widths / 10)):
        best, own = optima.best, np.arange(len(held)) == j
        point = objective.clip(np.where(own, centres, best.points))
        if np.ptp(objective.prior.log_density(np.array([point, best.points]))) < 1e-9:
            found = descend(objective, point[None], held=(held | own)[None], iterations=30)[0][0]
            if found.values < best.values + 1e-6:
                optima, held = replace(optima, best=found), held | own
    return optima


def _polished(objective: Objective, point: Array) -> Optima:
    likelihood = objective.likelihood
    likelihood.calibrate(point)
    objective = _mimicking_level_priors(objective, point)
    has_corners = not (likelihood.is_least_squares or likelihood.has_edges)
    by_simplex = has_corners and len(point) <= SIMPLEX_PARAMETERS
    found, arrived = descend(objective, point[None], iterations=100 if by_simplex else 2000)
    point = found.points[0]
    if by_simplex and not polish(objective, point, 1e-8)[1] < 1e-8:
        point = simplex(objective, point, covariance_root(found.root[0]))
    best = polish(objective, point, last_gain(likelihood))[0]
    return Optima.reached(objective, best, bool(arrived[0]) or by_simplex)


def simplex(objective: Any, point: Array, spread: Array) -> Array:
    """Finish without derivatives, since the noise's density may have a corner or an edge."""
    size = len(point)
    if size > SIMPLEX_PARAMETERS:
        return point

    def value(z: Array) -> float:
        return float(objective.values(objective.clip(point + spread @ z)[None])[0])

    corners = np.vstack([np.zeros(size), 0.05 * np.eye(size)])
    options = {"initial_simplex": corners, "xatol": 1e-5, "fatol": 1e-8}
    found = minimize(value, np.zeros(size), method="Nelder-Mead", options=options)
    return objective.clip(point + spread @ found.x)


def hessian(objective: Objective, optimum: Local, spread: Array | None = None) -> Array | None:
    """The objective's Hessian in the coordinates that `optimum.root` whitens, if it has one, or
    along the columns of `spread`.

    Differences of the gradient are taken with ever smaller steps until two agree.
    """
    spread = covariance_root(optimum.root) if spread is None else spread
    best, least, previous = None, 0.05, None
    # A logarithm that has ceased to matter is as uncertain as its bounds are wide.
    floor = 12 * objective.logarithms / (objective.upper - objective.lower) ** 2

    def gradients(points: Array) -> Array:
        values, slopes = objective.gradients(objective.clip(points))
        slopes = slopes + floor * (points - optimum.points)
        return slopes + 0 * values.sum()  # NaN if the model fails at any

    for step in 10.0 ** -np.arange(1, 7):
        reach = step * np.abs(spread).max(axis=1)
        centre = np.clip(optimum.points, objective.lower + reach, objective.upper - reach)
        matrix = hessians_from_gradients(gradients, centre, spread.T, step)
        if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < 1e-4:
            previous = None
            continue
        if previous is not None:
            gap = float(np.abs(np.linalg.solve(matrix, previous - matrix)).max())
            if gap < least:
                best, least = matrix, gap
            if gap < 1e-5:
                break
        previous = matrix
    if best is None or is_corner(objective, optimum, spread @ np.linalg.inv(matrix_root(best))):
        return None
    return best


def is_corner(objective: Objective, optimum: Local, spread: Array) -> bool:
    """Differences round a corner, as of Laplace noise, into a small steep bowl. The objective then
    rises by far less than 1/2 over one standard deviation of that bowl, whose root is `spread`.
    """
    if objective.likelihood.is_least_squares or not spread.size:
        return False
    _, widths, axes = np.linalg.svd(optimum.root @ spread, full_matrices=False)
    points = optimum.points + np.outer([-1, 1], spread @ axes[-1])
    points = points[(points == objective.clip(points)).all(axis=1)]
    if widths[-1] > NARROW or not len(points):
        return False
    return bool(objective.values(points).mean() - optimum.values < 0.25)


def _with_hidden_stiffness(objective: Objective, optimum: Local) -> Objective | None:
    """With the width of each parameter in which the model is stationary, as a^2 is at 0, if any."""
    size = len(optimum.points)

    def rise(axes: Array, widths: Array) -> Array:
        shifts = np.eye(size)[axes] * widths[:, None]
        points = objective.towards(optimum.points, optimum.points + np.vstack([shifts, -shifts]))
        moved = (points != optimum.points).any(axis=1)
        rises = np.where(moved, objective.values(points) - optimum.values, np.nan)
        return np.fmin(*np.split(rises, 2))

    widths = 1 / np.linalg.norm(optimum.root, axis=0)
    scales = np.maximum(np.abs(optimum.points), 1)
    suspect = widths > 1e3 * scales
    plain = np.flatnonzero(~suspect)
    suspect[plain] = rise(plain, widths[plain]) > 10
    stiffness = objective.stiffness.copy()
    if objective.logarithms.any() and (matrix := hessian(objective, optimum)) is not None:
        # Where two rates are nearly equal, the model is stationary in their difference.
        true = lengths(covariance_root(optimum.root) @ np.linalg.inv(matrix_root(matrix)))
        stiffness = np.fmax(stiffness, 0.7 / true * (optimum.std > 3 * true))
    for j in np.flatnonzero(suspect):
        ladder = min(widths[j], 1e3 * scales[j]) / 3.0 ** np.arange(36)
        steep = ladder[rise(np.full(len(ladder), j), ladder) > 0.5]
        if len(steep) and steep[-1] > ladder[-1]:
            stiffness[j] = max(stiffness[j], 1.5 / steep[-1])
    return (
        objective.changed(stiffness=stiffness) if (stiffness > objective.stiffness).any() else None
    )


def _mimicking_level_priors(objective: Objective, point: Array) -> Objective:
    """With counts and offsets that give each level the spread that its own prior gives it.

    This only guides the search and the whitening. Samplers use the prior itself.
    """
    likelihood = objective.likelihood
    levels = likelihood.problem.levels
    if all(level.is_default for level in levels):
        return objective
    objective = objective.changed(counts=objective.counts.copy(), offsets=objective.offsets.copy())
    point = objective.clip(point)
    sums = likelihood.misfit(point[None]).squares[0] + objective.rounding
    rows = likelihood.information(point)
    for _ in range(3):
        here = objective.local(point[None])[0]
        weighted = rows * likelihood.weights(here.levels)
        shares = leverage(likelihood, weighted, covariance_root(here.root))
        fitted = np.minimum(shares.trace(axis1=1, axis2=2), likelihood.counts)
        for g, level in enumerate(levels):
            if level.is_default:
                continue
            mean, variance = _log_level_moments(level, sums[g], likelihood.counts[g] - fitted[g])
            half = brentq(lambda h, v=variance: polygamma(1, h) / 4 - v, 1e-3, 1e30, maxiter=500)
            total = 2 * np.exp(2 * mean + digamma(half))
            objective.counts[g] = 2 * half * max(1, sums[g] / total) + fitted[g]
            objective.offsets[g] = max(total - sums[g], objective.rounding[g])
    return objective


def _log_level_moments(level: Level, squares: float, dof: float) -> tuple[float, float]:
    """The posterior mean and variance of log sigma, by quadrature."""
    guesses = [np.sqrt(squares / max(dof, 1))]
    if level.prior:
        guesses += list(level.prior.quantile(np.array([1e-9, 1 - 1e-9])))
    ends = np.log(np.clip(guesses, max(level.lower, 1e-100), level.upper))
    low, high = ends.min() - 8, ends.max() + 8
    for _ in range(3):  # zoom in on the mass
        grid = np.linspace(max(low, np.log(level.lower)), min(high, np.log(level.upper)), 600)
        sigma = np.exp(grid)
        log_weights = level.log_density(sigma) + (1 - dof) * grid - squares / (2 * sigma**2)
        log_weights[~np.isfinite(log_weights)] = -np.inf
        mass = grid[log_weights > log_weights.max() - 20]
        low, high = mass[0] - (grid[1] - grid[0]), mass[-1] + (grid[1] - grid[0])
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(grid, weights=weights)
    return mean, max(np.average((grid - mean) ** 2, weights=weights), 1e-20)
