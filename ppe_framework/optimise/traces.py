"""Follow each parameter away from an optimum, with the others at their best.

The profile times the Laplace volume of the others is the parameter's marginal density. It shows
where the posterior's mass lies, and whether its tails integrate.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.descent import descend, pressed
from ppe_framework.optimise.objective import Local, Objective

IMPROPER = 1e-3  # a level above this, relative to the peak, leaves no local answer
NO_MASS = 1e-6  # density times reach, in standard deviations, at which a tail has ended
FAR = 1e5  # standard deviations, at which an open tail is judged
REMOTE = 1e12  # standard deviations, beyond which a bound is as good as none
MAX_STEPS = 150


class End(Enum):
    FELL = auto()  # no mass is left
    BOUND = auto()
    WALL = auto()  # the model fails beyond
    ROSE = auto()  # past a deep dip
    OPEN = auto()  # still going, far out


@dataclass(frozen=True)
class Trace:
    """The path of parameter `index`: t `nodes` in rising order of it, with `log_density`, `(t,)`.

    The density is the marginal one, on a scale common to all traces of a problem. `origin` is the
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

    def side(self, side: int) -> tuple[Array, Array]:
        """Positions and log densities from the origin outwards: side 0 is down, and 1 up."""
        if side:
            rows = np.flatnonzero(self.positions >= self.origin)
        else:
            rows = np.flatnonzero(self.positions <= self.origin)[::-1]
        return self.positions[rows], self.log_density[rows]

    def log_masses(self) -> Array:
        """The mass between each two nodes, with the log density taken as straight."""
        first, second = self.log_density[:-1], self.log_density[1:]
        gap = np.maximum(np.abs(first - second), 1e-9)
        mean = np.maximum(first, second) + np.log(-np.expm1(-gap) / gap)
        return mean + np.log(np.diff(self.positions))


def settle(
    objective: Objective, guesses: Array, indices: Array, rough: bool
) -> tuple[Local, Array]:
    """Optimise all but parameter `indices[i]` from `guesses[i]`."""
    held = np.eye(guesses.shape[1], dtype=bool)[indices]
    return descend(objective, guesses, held=held, tolerance=0.01, iterations=25, rough=rough)


def others_root(objective: Objective, nodes: Local, indices: Array) -> Array:
    """The curvature's root with parameter `indices[i]` set apart, as a unit row and column."""
    held = np.eye(nodes.points.shape[1])[indices]
    # Against a bound the density falls exponentially, at the rate of its gradient.
    stiff = np.where(held > 0, 1, np.abs(nodes.gradient) * pressed(objective, nodes))
    rows = [nodes.root * (1 - held[:, None]), stiff[:, None] * np.eye(held.shape[1])]
    return upper_root(np.concatenate(rows, axis=1))


def marginal_density(objective: Objective, nodes: Local, indices: Array) -> Array:
    diagonal = np.abs(others_root(objective, nodes, indices).diagonal(axis1=1, axis2=2))
    return -nodes.values - np.log(diagonal + 1e-300).sum(axis=1)


def curved_parameters(objective: Objective, optimum: Local) -> Array:
    """The parameters whose path is not known to be straight for as far as it has any mass."""
    from scipy.special import stdtrit

    likelihood, size = objective.likelihood, len(optimum.points)
    spread = covariance_root(optimum.root)
    cov = spread @ spread.T
    dof = max(objective.counts.min(initial=np.inf) - size, 1)
    reach = min(-stdtrit(dof, 1e-8) * np.sqrt(1 + size / dof), 1e3)
    shifts = np.vstack([-cov, cov]) * reach / np.tile(np.sqrt(np.diag(cov)), 2)[:, None]
    points = objective.clip(optimum.points + shifts)
    inside = (points == optimum.points + shifts).all(axis=1)
    residuals, jacobian = likelihood.linearise(optimum.points[None])
    weights, bend = likelihood.weights(optimum.levels), np.full(2 * size, np.inf)
    for rows in np.array_split(np.flatnonzero(inside), 2 * size if likelihood.is_costly else 1):
        gap = likelihood.residuals(points[rows]) - residuals - shifts[rows] @ jacobian[0]
        bend[rows] = np.linalg.norm(gap * weights, axis=1)
    if objective.prior or not objective.squares:  # heavy tails, which a straight model can have too
        rise = objective.values(points) - optimum.values
        bend[rise < 0.8 * objective.bowl(optimum, points)] = np.inf
    return np.flatnonzero(~(np.maximum(*np.split(bend, 2)) < 0.05 * reach))


class Walk:
    """Two walkers for each of `indices`, one each way, all stepping at once."""

    def __init__(self, objective: Objective, optimum: Local, indices: Array) -> None:
        self.objective, self.optimum = objective, optimum
        self.indices = np.repeat(indices, 2)
        self.signs = np.resize([-1.0, 1.0], len(self.indices))
        self.here = optimum[None][np.zeros(len(self.indices), dtype=int)]
        self.density = marginal_density(objective, self.here, self.indices)
        self.origins = optimum.points[self.indices]
        self.std = optimum.std[self.indices]
        self.limits = np.where(
            self.signs > 0, objective.upper[self.indices], objective.lower[self.indices]
        )
        flat = objective.likelihood.parameters.flat[self.indices]
        self.open = flat & (np.abs(self.limits - self.origins) > REMOTE * self.std)
        self.bounded = flat & ~self.open
        self.costly = objective.likelihood.is_costly
        self.steps = (2.5 if self.costly else 1.5) * self.std
        self.peak, self.dip = self.density.copy(), self.density.copy()
        self.ends: list[End | None] = [
            End.BOUND if at else None for at in self.origins == self.limits
        ]
        everyone = np.arange(len(self.indices))
        self._history = [(everyone, self.here[everyone], self.density.copy())]

    def run(self) -> list[Trace]:
        for _ in range(MAX_STEPS):
            walking = np.flatnonzero([end is None for end in self.ends])
            if not len(walking):
                break
            self._step(walking)
        walkers = np.concatenate([entry[0] for entry in self._history])
        nodes = Local.join([entry[1] for entry in self._history])
        density = np.concatenate([entry[2] for entry in self._history])
        traces = []
        for down in range(0, len(self.indices), 2):
            index, rows = int(self.indices[down]), np.flatnonzero(walkers // 2 == down // 2)
            rows = rows[np.unique(nodes.points[rows, index], return_index=True)[1]]
            ends = self.ends[down] or End.OPEN, self.ends[down + 1] or End.OPEN
            origin, std = self.origins[down], self.std[down]
            traces.append(Trace(index, nodes[rows], density[rows], origin, std, ends))
        return traces

    def _step(self, w: Array) -> None:
        indices, rows = self.indices[w], np.arange(len(w))
        here = self.here[w]
        positions = here.points[rows, indices]
        room = np.abs(self.limits[w] - positions)
        lengths = np.minimum(self.steps[w], room)
        targets = np.where(lengths == room, self.limits[w], positions + self.signs[w] * lengths)
        reach = np.abs(targets - self.origins[w]) / self.std[w]
        rough = self.costly and reach.max() < 15
        guesses = follow(self.objective, here, indices, targets)
        there, converged = settle(self.objective, guesses, indices, rough)
        density = marginal_density(self.objective, there, indices)
        drop, depth = self.density[w] - density, self.peak[w] - self.density[w]
        # A sudden fall may be the optimiser losing the ridge, and a sudden rise may hide a dip.
        allowed = (12 if self.costly else 7) + depth
        smooth = (drop < np.where(converged, allowed, 0.5)) & (drop > -3)
        shortest = lengths < 2e-3 * self.std[w] * np.maximum(reach, 0.01)
        steady = (np.abs(there.values - here.values) < 1) & (drop > -20)
        taken = smooth | (shortest & steady & (drop < 0))
        aim = (8 if self.costly else 3) + depth / 3
        growth = np.clip(aim / np.maximum(drop, 1e-3), 0.5, np.where(reach > 30, 4, 2))
        self.steps[w] = lengths * np.where(taken, growth, 0.25)
        for walker in w[shortest & ~taken]:
            self.ends[walker] = End.WALL
        w, density, reach = w[taken], density[taken], reach[taken]
        self.here[w], self.density[w] = there[taken], density
        self._history.append((w, there[taken], density))
        self._judge(w, reach, np.abs(self.limits[w] - targets[taken]) / self.std[w])

    def _judge(self, w: Array, reach: Array, left: Array) -> None:
        """Stop the walkers that have their answer. `left` is the way still to go to the limit."""
        density = self.density[w]
        self.dip[w] = np.minimum(self.dip[w], density)
        deep = self.dip[w] < self.peak[w] + np.log(IMPROPER)
        rose = self.open[w] & deep & (density > self.dip[w] + np.log(2.5))
        higher = density > self.peak[w]
        self.peak[w[higher]] = self.dip[w[higher]] = density[higher]
        span = np.maximum(np.where(self.bounded[w], left, np.minimum(reach, left)), 1)
        fell = density - self.peak[w] + np.log(span) < np.log(NO_MASS)
        far = self.open[w] & (reach > FAR)
        for ended, end in (
            (far, End.OPEN),
            (fell, End.FELL),
            (rose, End.ROSE),
            (left == 0, End.BOUND),
        ):
            for walker in w[ended]:
                self.ends[walker] = end


def follow(objective: Objective, here: Local, indices: Array, targets: Array) -> Array:
    """Guess the path at `targets`: the best of the tangent, that in logarithms, and standing."""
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
    guesses = objective.clip(guesses[:, : 2 if objective.likelihood.is_costly else 3])
    values = objective.values(guesses.reshape(-1, guesses.shape[2])).reshape(len(rows), -1)
    return guesses[rows, values.argmin(axis=1)]


def subdivide(objective: Objective, traces: list[Trace], segments: list[Array]) -> list[Trace]:
    """Add a node in the middle of the given segments of each trace."""
    pairs = list(zip(traces, segments, strict=True))
    middles = np.vstack([(t.nodes.points[s] + t.nodes.points[s + 1]) / 2 for t, s in pairs])
    if not len(middles):
        return traces
    owners = np.concatenate([np.full(len(s), i) for i, s in enumerate(segments)])
    indices = np.array([trace.index for trace in traces])[owners]
    added, converged = settle(objective, middles, indices, rough=False)
    density = marginal_density(objective, added, indices)
    finer = []
    for i, trace in enumerate(traces):
        own = (owners == i) & converged & np.isfinite(density)
        nodes = Local.join([trace.nodes, added[own]])
        order = np.unique(nodes.points[:, trace.index], return_index=True)[1]
        densities = np.concatenate([trace.log_density, density[own]])
        finer.append(replace(trace, nodes=nodes[order], log_density=densities[order]))
    return finer
