"""Find out whether perturbed data can have rival minima, and where to look for them.

A refit is the point of the model's surface that is closest to its data. If the surface were flat,
it would stay the closest however far the data moved along their residuals. So move them out, and
see whether some other known point has become closer, and restart there. That takes one matrix
product, and does not depend on how the model is parameterised.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from ppe_batched.solver import Batched

from ppe_framework.plugin import Array, Fit, LeastSquares, chunks

Perturb = Callable[[Array, np.random.Generator], Array]
"""Noise levels, `(k, g)`, to a perturbed data set for each, `(k, d)`."""

SAME_COST = 1e-4  # in chi-squared. Less would take a solver's tolerance for a lower minimum
STRETCH = 2.0  # of the residuals. More finds shallower rivals, with more idle restarts
NEIGHBOUR = 0.3  # the squared distance to a point that was tried, over that to the refit
INFLATION = 2.2  # of the pilot's noise, so that it meets in dozens of sets what one in 10^4 would
FEWEST_PILOT, PILOT = 16, 48  # data sets, for a costly model and a cheap one: time against a miss
GROWTH = 6  # of the pilot, once it has seen a rival. More gives closer restart points
PILOT_VALUES = 2_000_000  # of perturbed data held at once
PILOT_SOLVER = Batched(max_iterations=8)  # a restart point need not be a minimum


class RestartPoints:
    """`points`, `(j, n)`, with their `places`: the residuals of the observed data there."""

    def __init__(self, task: LeastSquares, points: Array, centre: Array) -> None:
        self._observed = replace(task, data=None)
        self._origin = self._observed.residuals(centre[None], np.zeros(1, dtype=int))
        places = self.place(points)
        usable = np.isfinite(np.vecdot(places, places))
        self.points, self.places = points[usable], places[usable]
        squares = np.vecdot(self.places, self.places)
        self._extended = np.vstack([-2 * self.places.T, np.ones(len(squares)), squares])

    def place(self, points: Array) -> Array:
        return self._observed.residuals(points, np.zeros(len(points), dtype=int)) - self._origin

    def suggest(self, task: LeastSquares, points: Array, sets: Array, tried: Array) -> Array:
        """For each of `sets`, solved at `points`, a point worth a restart, or -1.

        Those that lie by one already `tried`, `(k, t)`, are passed over.
        """
        choices = np.full(len(sets), -1)
        for rows in chunks(len(sets), task.size, 50_000):
            here, residuals = self.place(points[rows]), task.residuals(points[rows], sets[rows])
            for some in chunks(len(here), len(self.points), 100_000):
                choices[rows][some] = self._choose(here[some], residuals[some], tried[rows][some])
        return choices

    def _choose(self, here: Array, residuals: Array, tried: Array) -> Array:
        choices = np.full(len(here), -1)
        moved_out = here - STRETCH * residuals
        closest = self._gaps(moved_out).min(axis=1)
        rows = np.flatnonzero(closest < STRETCH**2 * np.vecdot(residuals, residuals) - 0.04)
        here, residuals = here[rows], residuals[rows]
        apart = self._gaps(here) + 0.1
        rise = self._gaps(here - residuals) - np.vecdot(residuals, residuals)[:, None] + 0.1
        # The lowest point if any is lower, and else the deepest dent: on a plane this is 1.
        promise = np.where(rise < 0, rise, rise / apart)
        for earlier in tried[rows].T:
            promise[self._gaps(self.places[earlier]) < NEIGHBOUR * apart] = np.inf
        choices[rows] = np.where(promise.min(axis=1) < 1 - 1 / STRETCH, promise.argmin(axis=1), -1)
        return choices

    def _gaps(self, places: Array) -> Array:
        """The squared distances to the `points`, `(k, j)`, as one matrix product."""
        squares = np.vecdot(places, places)
        return np.column_stack([places, squares, np.ones(len(places))]) @ self._extended


def explore_rivals(
    task: LeastSquares, fit: Fit, perturb: Perturb, rng: np.random.Generator
) -> RestartPoints | None:
    """Points from a pilot with inflated noise, or None if it shows no sign of a rival."""
    likelihood = task.likelihood
    most = max(4, PILOT_VALUES // len(likelihood.data))
    count = min(most, likelihood.affordable(FEWEST_PILOT, PILOT))
    pilot = _inflated(task, fit, perturb, count, rng)
    home, away = _solutions(pilot, fit, count, rng)
    restarts = RestartPoints(task, np.vstack([fit.point, fit.rivals, home, away]), fit.point)
    if (restarts.suggest(pilot, home, np.arange(count), np.empty((count, 0), int)) < 0).all():
        return None
    count = min(most, GROWTH * count)
    more = _solutions(_inflated(task, fit, perturb, count, rng), fit, count, rng)
    return RestartPoints(task, np.vstack([restarts.points, *more]), fit.point)


def _inflated(
    task: LeastSquares, fit: Fit, perturb: Perturb, count: int, rng: np.random.Generator
) -> LeastSquares:
    levels = fit.approximation.sample_levels(count, rng)
    data = perturb(levels, rng)
    # The difference of two more draws widens any noise that adds to the model.
    if all(noise.additive for noise in task.likelihood.noises):
        spread = np.sqrt(np.linspace(0, (INFLATION**2 - 1) / 2, count))[:, None]
        data += spread * (perturb(levels, rng) - perturb(levels, rng))
    return replace(task, data=data)


def _solutions(
    pilot: LeastSquares, fit: Fit, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each set's solution from the optimum, and the other solutions that scattered starts reach."""
    starts = np.vstack([np.tile(fit.point, (count, 1)), _scattered(pilot, fit, count, rng)])
    found = PILOT_SOLVER.solve(pilot.select(np.tile(np.arange(count), 2)), starts)
    (home, away), (home_costs, costs) = np.split(found.points, 2), np.split(found.costs, 2)
    rivals = (np.abs(costs - home_costs) > 0.01) & (costs < home_costs + 40)
    return home, away[rivals & (found.converged[count:] | (costs < home_costs))]


def _scattered(task: LeastSquares, fit: Fit, count: int, rng: np.random.Generator) -> Array:
    """Starts along the ellipsoid, across it, across the bounds, and at the known rivals."""
    root, shape = fit.approximation.root, (count, len(fit.point))
    # Far values can take a slow model, such as a stiff ODE, for ever.
    widths = rng.choice([3, 8, 20] if task.likelihood.is_batched else [3, 6], (count, 1))
    along = fit.point + widths * rng.standard_normal(shape) @ root.T
    across = fit.point + widths * rng.standard_normal(shape) * np.linalg.norm(root, axis=1)
    anywhere = task.lower + rng.random(shape) * (task.upper - task.lower)
    across = np.where(np.isfinite(anywhere) & (rng.random(shape) < 0.6), anywhere, across)
    across = np.where(rng.random(shape) < 0.7, across, fit.point)
    starts = np.where(rng.random((count, 1)) < 0.3, along, across)
    if len(fit.rivals):
        starts[::3] = np.resize(fit.rivals, starts[::3].shape)
    return task.clip(fit.point + 0.97 * (task.clip(starts) - fit.point))  # not on a bound
