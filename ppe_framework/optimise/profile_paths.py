"""Marginal densities along profile paths, by Laplace's method (Tierney and Kadane, 1986).

The profile times the Laplace volume of the others is the parameter's marginal density. It shows
where the posterior's mass lies, and whether its tails integrate.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, log_determinant, upper_root
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend, pressed
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.walk import End, ProfilePath, Walk
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.projection import VariableProjection

IMPROPER = 1e-3  # a plateau above this, relative to the peak, leaves no local answer
NO_MASS = 1e-6  # density times reach, in standard deviations, at which a tail has ended
FAR = 1e5  # standard deviations, at which an open tail is judged
APPROACH = 0.25  # the share of the way to zero that a step leaves
REMOTE = 1e12  # standard deviations, beyond which a bound is as good as none


def confined(objective: Objective, point: Array, limits: Array, margins: Array) -> Objective:
    """The objective within `limits`, `(2, n)`, less `margins`, but with `point` still inside."""
    inside = np.nextafter(limits + np.array([[1], [-1]]) * margins, point)
    low, high = np.where(np.isfinite(limits), inside, limits)
    lower, upper = low.clip(objective.lower, point), high.clip(point, objective.upper)
    return objective.changed(lower=lower, upper=upper)


def off_bounds(objective: Objective, optimum: Local, share: float) -> Objective:
    """A model may hang on a bound, so stop short by `share` of the width or of the way there."""
    limits = np.array([objective.lower, objective.upper])
    margins = share * np.minimum(optimum.std, np.abs(limits - optimum.points))
    return confined(objective, optimum.points, limits, margins)


def others_root(objective: Objective, nodes: Local, indices: Array) -> Array:
    """The curvature's root with parameter `indices[i]` set apart, as a unit row and column."""
    held = np.eye(nodes.points.shape[1])[indices]
    # Against a bound the density falls exponentially, at the rate of its gradient.
    stiff = np.where(held > 0, 1, np.abs(nodes.gradient) * pressed(objective, nodes))
    rows = [nodes.root * (1 - held[:, None]), stiff[:, None] * np.eye(held.shape[1])]
    return upper_root(np.concatenate(rows, axis=1))


def marginal_density(objective: Objective, nodes: Local, indices: Array) -> Array:
    volume = log_determinant(others_root(objective, nodes, indices))
    return default_density(objective, nodes) - nodes.values - volume


def default_density(objective: Objective, nodes: Local) -> Array:
    """About the log of Jeffreys' prior, from the curvature that the nodes have already."""
    if not (count := objective.has_jeffreys.sum()):
        return np.zeros(len(nodes))
    levels = np.log(nodes.levels) @ objective.likelihood.counts / objective.likelihood.size
    return log_determinant(upper_root(nodes.root[:, :, objective.has_jeffreys])) + count * levels


def held_at(
    objective: Objective,
    points: Array,
    indices: Array,
    tolerance: float,
    iterations: int,
    rough: bool = False,
) -> tuple[Local, Array]:
    """Descend from each of `points` in all but parameter `indices[i]`."""
    held = np.eye(points.shape[1], dtype=bool)[indices]
    return descend(
        objective, points, held=held, tolerance=tolerance, iterations=iterations, rough=rough
    )


class MarginalWalk(Walk):
    """On the marginal density, until its mass ends or it is seen not to.

    A walk that `is_brief` ends sooner, and takes a few rough steps towards each node, wherever
    they lead.
    """

    tolerance, iterations = 0.01, 25  # of each descent
    no_mass, is_brief = NO_MASS, False

    def __init__(self, objective: Objective, optimum: Local, indices: Array, fall: float) -> None:
        self.objective, limits = objective, np.array([objective.lower, objective.upper])
        super().__init__(optimum, indices, optimum.std, limits, fall)
        flat = objective.likelihood.parameters.flat[self.indices]
        self.open = flat & (np.abs(self.limits - self.origins) > REMOTE * self.std)
        self.bounded, self.dip = flat & ~self.open, self.density.copy()

    def log_density(self, nodes: Local, indices: Array) -> Array:
        return marginal_density(self.objective, nodes, indices)

    def settle(
        self, here: Local, indices: Array, targets: Array, reach: Array
    ) -> tuple[Local, Array]:
        guesses = self.guess(here, indices, targets)
        is_rough = self.is_brief or (self.fall > 5 and reach.max() < 15)
        there, converged = held_at(
            self.objective, guesses, indices, self.tolerance, self.iterations, is_rough
        )
        return there, converged | self.is_brief

    def guess(self, here: Local, indices: Array, targets: Array) -> Array:
        return predicted(self.objective, here, indices, targets)

    def briefly(self) -> Self:
        """For a slow model. Far in a tail, a descent can crawl on for hundreds of calls."""
        self.tolerance, self.iterations, self.no_mass, self.is_brief = 0.2, 4, 100 * NO_MASS, True
        return self

    def judge(self, w: Array, reach: Array, left: Array) -> None:
        density = self.density[w]
        self.dip[w] = np.minimum(self.dip[w], density)
        deep = self.dip[w] < self.peak[w] + np.log(IMPROPER)
        rose = self.open[w] & deep & (density > self.dip[w] + np.log(2.5))
        higher = density > self.peak[w]
        self.peak[w[higher]] = self.dip[w[higher]] = density[higher]
        span = np.maximum(np.where(self.bounded[w], left, np.minimum(reach, left)), 1)
        fell = density - self.peak[w] + np.log(span) < np.log(self.no_mass)
        far = self.open[w] & (reach > FAR)
        for ended, end in (
            (far, End.OPEN),
            (fell, End.FELL),
            (rose, End.ROSE),
            (left == 0, End.BOUND),
        ):
            for walker in w[ended]:
                self.ends[walker] = end


class SignedWalk(MarginalWalk):
    """It crosses zero only where the path does. Elsewhere it closes in on zero by ratios."""

    tolerance = 0.03

    def __init__(
        self, projection: VariableProjection, optimum: Local, indices: Array, fall: float
    ) -> None:
        super().__init__(projection.objective, optimum, indices, fall)
        self.projection = projection
        self.blocked = np.zeros(len(self.indices), dtype=bool)
        self.heaviest = self.density + np.log(np.minimum(np.abs(self.origins), self.std))

    def guess(self, here: Local, indices: Array, targets: Array) -> Array:
        if self.projection.linear[indices].any() or not self.objective.likelihood.is_batched:
            return super().guess(here, indices, targets)
        guesses = _guesses(self.objective, here, indices, targets)
        points, values = self.projection.project(np.concatenate(guesses))
        best = values.reshape(len(indices), -1).argmin(axis=1)
        return points.reshape(guesses.shape)[np.arange(len(indices)), best]

    def aim(self, w: Array, targets: Array) -> Array:
        positions = self.here.points[w, self.indices[w]]
        crossing = (targets / positions < APPROACH) & (positions != 0)
        if len(some := w[crossing]):
            here = self.here[some]
            # Just past it, since exp(-t/tau) is harmless at 0 itself.
            past = predicted(self.objective, here, self.indices[some], -1e-6 * positions[crossing])
            rise = self.objective.values(past) - here.values
            self.blocked[some] = ~(rise < 3)
        return np.where(crossing & self.blocked[w], APPROACH * positions, targets)

    def judge(self, w: Array, reach: Array, left: Array) -> None:
        super().judge(w, reach, left)
        sizes = np.abs(self.here.points[w, self.indices[w]])
        mass = self.density[w] + np.log(np.minimum(sizes, self.std[w]))
        self.heaviest[w] = np.maximum(self.heaviest[w], mass)
        ended = np.array([self.ends[one] is not None for one in w], dtype=bool)
        ended |= mass < self.heaviest[w] + np.log(100 * NO_MASS)
        for walker in w[ended & self.blocked[w] & (sizes < 0.1 * np.abs(self.origins[w]))]:
            self.ends[walker] = End.ZERO


def predicted(objective: Objective, here: Local, indices: Array, targets: Array) -> Array:
    """The best guess of each path, from `here` to where its parameter is at `targets`."""
    guesses = _guesses(objective, here, indices, targets)
    values = objective.values(np.concatenate(guesses)).reshape(len(indices), -1)
    return guesses[np.arange(len(indices)), values.argmin(axis=1)]


def _guesses(objective: Objective, here: Local, indices: Array, targets: Array) -> Array:
    """Of the path at `targets`, `(k, 3, n)`: the tangent, that in logarithms, and standing."""
    rows = np.arange(len(indices))
    spread = covariance_root(others_root(objective, here, indices))
    pull = (here.root.swapaxes(1, 2) @ here.root[rows, :, indices, None])[..., 0]
    pull[rows, indices] = 0
    tangent = -(spread @ (spread.swapaxes(1, 2) @ pull[..., None]))[..., 0]
    positions = here.points[rows, indices]
    shift = tangent * (targets - positions)[:, None]
    power = np.where(
        targets / positions > 0, positions * np.log(targets / positions), targets - positions
    )
    relative = np.nan_to_num(tangent * power[:, None] / here.points).clip(-50, 50)
    guesses = np.stack([here.points + shift, here.points * np.exp(relative), here.points], axis=1)
    guesses[rows, :, indices] = targets[:, None]
    return objective.clip(guesses[:, : objective.likelihood.affordable(2, 3)])


def subdivide(
    objective: Objective, paths: list[ProfilePath], places: list[Array]
) -> list[ProfilePath]:
    """Add nodes to each path at its `places`, where 2.5 is half way from node 2 to node 3."""
    guesses = []
    for path, own in zip(paths, places, strict=True):
        before, after = (path.nodes.points[own.astype(int) + i] for i in (0, 1))
        guesses.append(before + (own % 1)[:, None] * (after - before))
    owners = np.repeat(np.arange(len(paths)), [len(own) for own in places])
    if not len(owners):
        return paths
    indices = np.array([path.index for path in paths])[owners]
    added, converged = held_at(
        objective, np.vstack(guesses), indices, MarginalWalk.tolerance, MarginalWalk.iterations
    )
    density = marginal_density(objective, added, indices)
    finer = []
    for i, path in enumerate(paths):
        own = (owners == i) & converged & np.isfinite(density)
        nodes = Local.join([path.nodes, added[own]])
        order = np.unique(nodes.points[:, path.index], return_index=True)[1]
        densities = np.concatenate([path.log_density, density[own]])
        finer.append(replace(path, nodes=nodes[order], log_density=densities[order]))
    return finer
