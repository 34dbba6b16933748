"""Follow each parameter away from an optimum, with the others at their best.

The profile times the Laplace volume of the others is the parameter's marginal density. It shows
where the posterior's mass lies, and whether its tails integrate.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend, pressed
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.projection import VariableProjection

IMPROPER = 1e-3  # a plateau above this, relative to the peak, leaves no local answer
NO_MASS = 1e-6  # density times reach, in standard deviations, at which a tail has ended
FAR = 1e5  # standard deviations, at which an open tail is judged
APPROACH = 0.25  # the share of the way to zero that a step leaves
REMOTE = 1e12  # standard deviations, beyond which a bound is as good as none


class End(Enum):
    FELL = auto()  # no mass is left
    BOUND = auto()
    FAILS = auto()  # the model fails beyond
    ROSE = auto()  # past a deep dip
    OPEN = auto()  # still going, far out
    ZERO = auto()  # the parameter can't pass zero, unless another passes infinity


class Side(NamedTuple):
    """Half of a path, from its origin outwards."""

    positions: Array
    log_density: Array
    nodes: Local


@dataclass(frozen=True)
class ProfilePath:
    """The path of parameter `index`: t `nodes` in rising order of it, with `log_density`, `(t,)`.

    The density is the marginal one, on a scale common to all paths of a problem. `origin` is the
    parameter's value at the optimum, `std` its local width, and `ends` says why each side stops.
    """

    index: int
    nodes: Local
    log_density: Array
    origin: float
    std: float
    ends: tuple[End, End]

    @property
    def positions(self) -> Array:
        return self.nodes.points[:, self.index]

    def side(self, side: int) -> Side:
        """Side 0 is down, and 1 up."""
        sign = 2 * side - 1
        rows = np.flatnonzero(sign * (self.positions - self.origin) >= 0)[::sign]
        return Side(self.positions[rows], self.log_density[rows], self.nodes[rows])

    def log_masses(self) -> Array:
        """The mass between each two nodes, with the log density taken as straight."""
        first, second = self.log_density[:-1], self.log_density[1:]
        gap = np.maximum(np.abs(first - second), 1e-9)
        mean = np.maximum(first, second) + np.log(-np.expm1(-gap) / gap)
        return mean + np.log(np.diff(self.positions))

    def shares(self) -> Array:
        """`log_masses`, as shares of their sum."""
        masses = self.log_masses()
        return np.exp(masses - np.logaddexp.reduce(masses))

    def quantiles(self, probabilities: list[float]) -> Array:
        return np.interp(probabilities, np.append(0, self.shares().cumsum()), self.positions)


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


def log_determinant(triangles: Array) -> Array:
    return np.log(np.abs(triangles.diagonal(axis1=1, axis2=2)) + 1e-300).sum(axis=1)


class Walk:
    """Two walkers for each of `indices`, one each way, all stepping at once.

    `fall` is the drop in log density that a step near the optimum aims at. A walk that `is_brief`
    ends sooner, and takes a few rough steps towards each node, wherever they lead.
    """

    tolerance, iterations = 0.01, 25  # of each descent
    finest = 2e-3  # the shortest step, as a share of the way so far
    most_steps, no_mass, is_brief = 150, NO_MASS, False

    def __init__(
        self, objective: Objective, optimum: Local, indices: Array, std: Array, fall: float
    ) -> None:
        self.objective, self.fall = objective, fall
        self.indices = np.repeat(indices, 2)
        self.signs = np.resize([-1.0, 1.0], len(self.indices))
        self.here = optimum[None][np.zeros(len(self.indices), dtype=int)]
        self.density = self.log_density(self.here, self.indices)
        self.origins = optimum.points[self.indices]
        self.std = std[self.indices]
        self.limits = np.where(
            self.signs > 0, objective.upper[self.indices], objective.lower[self.indices]
        )
        flat = objective.likelihood.parameters.flat[self.indices]
        self.open = flat & (np.abs(self.limits - self.origins) > REMOTE * self.std)
        self.bounded = flat & ~self.open
        self.steps = np.sqrt(0.75 * fall) * self.std
        self.peak, self.dip = self.density.copy(), self.density.copy()
        self.ends: list[End | None] = [
            End.BOUND if at else None for at in self.origins == self.limits
        ]
        everyone = np.arange(len(self.indices))
        self._history = [(everyone, self.here[everyone], self.density.copy())]

    def log_density(self, nodes: Local, indices: Array) -> Array:
        return marginal_density(self.objective, nodes, indices)

    def settle(
        self, here: Local, indices: Array, targets: Array, rough: bool = False
    ) -> tuple[Local, Array]:
        """From `here`, put parameter `indices[i]` at `targets[i]`, and descend in the others."""
        guesses = self.guess(here, indices, targets)
        held = np.eye(guesses.shape[1], dtype=bool)[indices]
        return descend(
            self.objective, guesses, held=held, tolerance=self.tolerance,
            iterations=self.iterations, rough=rough,
        )  # fmt: skip

    def guess(self, here: Local, indices: Array, targets: Array) -> Array:
        return predicted(self.objective, here, indices, targets)

    def aim(self, w: Array, targets: Array) -> Array:
        """Where the walkers `w` go next, given where their steps would take them."""
        return targets

    def briefly(self) -> Self:
        """For a slow model. Far in a tail, a descent can crawl on for hundreds of calls."""
        self.tolerance, self.iterations, self.no_mass, self.is_brief = 0.2, 4, 100 * NO_MASS, True
        return self

    def run(self) -> list[ProfilePath]:
        with progress("Following the parameters outwards") as report:
            for _ in range(self.most_steps):
                walking = np.flatnonzero([end is None for end in self.ends])
                if not len(walking):
                    break
                report(1 - len(walking) / len(self.ends))
                self._step(walking)
        walkers = np.concatenate([entry[0] for entry in self._history])
        nodes = Local.join([entry[1] for entry in self._history])
        density = np.concatenate([entry[2] for entry in self._history])
        paths = []
        for down in range(0, len(self.indices), 2):
            index, rows = int(self.indices[down]), np.flatnonzero(walkers // 2 == down // 2)
            rows = rows[np.unique(nodes.points[rows, index], return_index=True)[1]]
            ends = self.ends[down] or End.OPEN, self.ends[down + 1] or End.OPEN
            origin, std = self.origins[down], self.std[down]
            paths.append(ProfilePath(index, nodes[rows], density[rows], origin, std, ends))
        return paths

    def _step(self, w: Array) -> None:
        indices, rows = self.indices[w], np.arange(len(w))
        here = self.here[w]
        positions = here.points[rows, indices]
        room = np.abs(self.limits[w] - positions)
        lengths = np.minimum(self.steps[w], room)
        targets = np.where(lengths == room, self.limits[w], positions + self.signs[w] * lengths)
        targets = self.aim(w, targets)
        lengths = np.abs(targets - positions)
        reach = np.abs(targets - self.origins[w]) / self.std[w]
        is_rough = self.is_brief or (self.fall > 5 and reach.max() < 15)
        there, converged = self.settle(here, indices, targets, is_rough)
        density = self.log_density(there, indices)
        drop, depth = self.density[w] - density, self.peak[w] - self.density[w]
        # A sudden fall may be the optimiser losing the ridge, and a sudden rise may hide a dip.
        allowed = min(4 + self.fall, 4 * self.fall) + depth
        smooth = (drop < np.where(converged | self.is_brief, allowed, 0.5)) & (drop > -3)
        shortest = lengths < self.finest * self.std[w] * np.maximum(reach, 0.01)
        steady = (np.abs(there.values - here.values) < 1) & (drop > -20)
        taken = smooth | (shortest & steady & (drop < 0))
        aim = self.fall + depth * min(self.fall, 3) / 9
        growth = np.clip(aim / np.maximum(drop, 1e-3), 0.5, np.where(reach > 30, 4, 2))
        self.steps[w] = lengths * np.where(taken, growth, 0.25)
        for walker in w[shortest & ~taken]:
            self.ends[walker] = End.FAILS
        w, density, reach = w[taken], density[taken], reach[taken]
        self.here[w], self.density[w] = there[taken], density
        self._history.append((w, there[taken], density))
        self.judge(w, reach, np.abs(self.limits[w] - targets[taken]) / self.std[w])

    def judge(self, w: Array, reach: Array, left: Array) -> None:
        """Stop the walkers that have their answer. `left` is the way still to go to the limit."""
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


class SignedWalk(Walk):
    """It crosses zero only where the path does. Elsewhere it closes in on zero by ratios."""

    tolerance = 0.03

    def __init__(
        self, projection: VariableProjection, optimum: Local, indices: Array, fall: float
    ) -> None:
        super().__init__(projection.objective, optimum, indices, optimum.std, fall)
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
    held = np.eye(len(objective.lower), dtype=bool)[indices]
    added, converged = descend(
        objective,
        np.vstack(guesses),
        held=held,
        tolerance=Walk.tolerance,
        iterations=Walk.iterations,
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
