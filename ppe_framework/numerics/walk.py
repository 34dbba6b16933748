"""Follow a parameter away from an optimum, with the others at their best: its profile path.

It is a continuation method. Each step aims at a set fall in the log density, and is taken again at
a quarter of its length if the fall is sudden. What is followed, and how far, is for a subclass.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local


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


class Walk(ABC):
    """Two walkers for each of `indices`, one each way within `limits`, `(2, n)`, all at once.

    `fall` is the drop in log density that a step near the optimum aims at.
    """

    finest = 2e-3  # the shortest step, as a share of the way so far
    most_steps = 150

    def __init__(
        self, optimum: Local, indices: Array, std: Array, limits: Array, fall: float
    ) -> None:
        self.fall, self.indices = fall, np.repeat(indices, 2)
        self.signs = np.resize([-1.0, 1.0], len(self.indices))
        self.here = optimum[None][np.zeros(len(self.indices), dtype=int)]
        self.density = self.log_density(self.here, self.indices)
        self.origins, self.std = optimum.points[self.indices], std[self.indices]
        self.limits = limits[:, indices].T.ravel()
        self.steps, self.peak = np.sqrt(0.75 * fall) * self.std, self.density.copy()
        self.ends: list[End | None] = [
            End.BOUND if at else None for at in self.origins == self.limits
        ]
        everyone = np.arange(len(self.indices))
        self._history = [(everyone, self.here[everyone], self.density.copy())]

    @abstractmethod
    def log_density(self, nodes: Local, indices: Array) -> Array:
        """Of parameter `indices[i]` at each node."""

    @abstractmethod
    def settle(
        self, here: Local, indices: Array, targets: Array, reach: Array
    ) -> tuple[Local, Array]:
        """From `here`, put parameter `indices[i]` at `targets[i]`, and descend in the others.

        The targets are `reach` standard deviations out. Says which descents converged.
        """

    @abstractmethod
    def judge(self, w: Array, reach: Array, left: Array) -> None:
        """Stop the walkers `w` that have their answer. `left` is the way to their limits."""

    def aim(self, w: Array, targets: Array) -> Array:
        """Where the walkers `w` go next, given where their steps would take them."""
        return targets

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
        there, converged = self.settle(here, indices, targets, reach)
        density = self.log_density(there, indices)
        drop, depth = self.density[w] - density, self.peak[w] - self.density[w]
        # A sudden fall may be the optimiser losing the ridge, and a sudden rise may hide a dip.
        allowed = min(4 + self.fall, 4 * self.fall) + depth
        smooth = (drop < np.where(converged, allowed, 0.5)) & (drop > -3)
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
