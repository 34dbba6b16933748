"""One mode of the posterior, and the exploration that finds how far its mass reaches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtr

from ppe_framework.base.linear_algebra import covariance_root, lengths
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend, pressed
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.walk import End, ProfilePath
from ppe_framework.optimise.failures import MARGIN, NEAR, working_limits
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.profile_paths import (
    MarginalWalk,
    SignedWalk,
    confined,
    off_bounds,
)
from ppe_framework.optimise.projection import VariableProjection, linear_slopes
from ppe_framework.posterior.components import FaintComponent
from ppe_framework.posterior.expansion_point import ExpansionPoint
from ppe_framework.posterior.folds import Region
from ppe_framework.posterior.tails import Tail, find_tail, is_open

RULED_OUT = 6.0  # a fall in the log likelihood
BEYOND = 100.0  # the factor past a path's last node, where no mass is left but what rounding fakes
SKEWED = 1.5  # the ratio of the two halves of an interval

Sides: TypeAlias = frozenset[tuple[int, int]]
"""Each is 0 for below or 1 for above, and a parameter's index."""


class Dip(NamedTuple):
    """The marginal density of a `parameter` sinks to `height` times its peak at `place`."""

    height: float
    parameter: int
    place: float


@dataclass
class Mode:
    """A local `optimum` with its `paths`, and the `region` of the mass about it.

    The model fails beyond `working`, `(2, n)`. `objective` keeps inside those and the bounds.
    `trimmed` lists the sides and parameters whose limit is where the density was seen to end.
    `logarithmic` lists the parameters that range over decades, or are skewed away from a limit.
    A faint component's mass is spread over an `extent`, `(2, n)`.
    """

    objective: Objective
    working: Array
    optimum: Local
    region: Region
    log_mass: float = 0.0
    paths: list[ProfilePath] = field(default_factory=list)
    tails: list[Tail] = field(default_factory=list)
    trimmed: dict[tuple[int, int], float] = field(default_factory=dict)
    logarithmic: list[int] = field(default_factory=list)
    extent: Array | None = None

    @classmethod
    def unexplored(cls, objective: Objective, optimum: Local, working: Array) -> "Mode":
        parameters = objective.likelihood.parameters
        limits = np.clip(working, parameters.lower, parameters.upper)
        for name, band in objective.domain.bands.items():
            at = parameters.names.index(name)
            limits[:, at] = limits[:, at].clip(*band)
        return cls(objective, working, optimum, Region(limits))

    @property
    def point(self) -> Array:
        return self.optimum.points

    @property
    def limits(self) -> Array:
        return self.region.limits

    @property
    def middle(self) -> Array:
        """A point on the crest, amid the mass."""
        for path in self.paths:
            if path.index in self.logarithmic:
                return path.nodes.points[np.abs(path.positions - path.quantiles([0.5])).argmin()]
        return self.point

    def sides(self) -> Iterator[tuple[ProfilePath, int]]:
        return product(self.paths, (0, 1))

    def dip_towards(self, point: Array) -> Dip:
        """The deepest dip in a marginal density on the way to `point`."""
        std = self.optimum.std
        paths = {path.index: path for path in self.paths}
        dips = []
        for j, (origin, target) in enumerate(zip(self.point, point, strict=True)):
            middle = (origin + target) / 2
            if j in paths:
                positions, density, _ = paths[j].side(int(target > origin))
                before = np.abs(positions - origin) <= abs(target - origin)
                lowest = density[before].argmin()
                place = middle if before.all() else positions[lowest]
                dips.append(Dip(np.exp(density[lowest] - density[0]), j, place))
            elif not (paths and self.objective.has_jeffreys[j]):  # or the paths may carry it far
                dips.append(Dip(np.exp(-0.5 * ((middle - origin) / std[j]) ** 2), j, middle))
        return min(dips)


def explore(expansion: ExpansionPoint, untrimmed: Sides = frozenset()) -> Mode:
    """Follow each parameter that bends, and limit the mode to where that shows mass, except on the
    sides that must stay `untrimmed`.
    """
    optimum, curved = expansion.origin, expansion.curved
    objective = off_bounds(expansion.objective, optimum, MARGIN)
    likelihood = objective.likelihood
    working = working_limits(objective, optimum, curved)
    if np.isfinite(working).any():
        objective = confined(objective, optimum.points, working, MARGIN / lengths(optimum.root, 0))
        if not expansion.is_anchored:
            optimum = descend(objective, optimum.points[None], tolerance=1e-6)[0][0]
    mode = Mode.unexplored(objective, optimum, working)
    if len(curved) and objective.has_jeffreys.any() and not expansion.linear.all():
        # Given the others, a linear parameter has a known distribution.
        follows = expansion.linear & objective.has_jeffreys & np.isinf(working).all(axis=0)
        curved = np.flatnonzero(~follows) if follows[curved].any() else curved
    paths = _walk(objective, optimum, curved, expansion.optima.projection)
    # Where one parameter runs off, those that it carries along may have plateaus too.
    endless = [t for t in paths if find_tail(objective, t, 0) or find_tail(objective, t, 1)]
    visited = np.vstack([optimum.points, *(path.nodes.points for path in endless)])
    carried = np.flatnonzero(np.ptp(visited, axis=0) > NEAR * optimum.std)
    paths += _walk(
        objective, optimum, carried[~np.isin(carried, curved)], expansion.optima.projection
    )
    mode.paths = paths
    # Edges, and counts of zero, set limits that can make a path fall too soon.
    terms = [part.term for part in likelihood.parts]
    empty = any(not term.noise.additive and not term.data.all() for term in terms)
    may_trim = not (likelihood.has_edges or empty)
    for path, side in mode.sides():
        if tail := find_tail(objective, path, side):
            mode.tails.append(tail)
            mode.limits[side, path.index] = tail.cut
        elif path.ends[side] is End.ZERO:
            mode.region.limit(path.index, path.positions[-side] / BEYOND, path.origin)
        elif may_trim and (side, path.index) not in untrimmed and is_open(objective, path, side):
            _trim(mode, path, side)
    if paths and objective.has_jeffreys.any():
        _find_decades(mode, expansion.linear)
    return mode


def explore_faint(expansion: ExpansionPoint, components: list[FaintComponent]) -> Mode:
    """A faint component may be anywhere, so its shape is limited only by an impassable zero."""
    objective, origin = expansion.objective, expansion.origin
    mode = Mode.unexplored(objective, origin, objective.domain.working)
    mode.extent = np.tile(origin.points, (2, 1))
    for amplitude, j in ((one.amplitude, j) for one in components for j in one.shape):
        beside = np.tile(origin.points, (2, 1))
        beside[:, j] *= [1e-6, -1e-6]
        slopes = objective.likelihood.information(objective.clip(beside))[:, j]
        is_smooth = lengths(slopes[0] - slopes[1]) < 0.01 * lengths(slopes[0])
        if not is_smooth or (objective.clip(beside) != beside).any():
            mode.region.limit(j, 0.0, origin.points[j])
            mode.logarithmic.append(j)
        mode.extent[:, j] = _changing_range(mode, amplitude, j)
    return mode


def _changing_range(mode: Mode, amplitude: int, j: int) -> Array:
    """The values of parameter `j` between which a component changes its shape."""
    likelihood, centre = mode.objective.likelihood, mode.point[j]
    ladder = np.geomspace(1e-2, 1e4, likelihood.affordable(20, 80))
    steps = ladder * min(mode.optimum.std[j], abs(centre) or np.inf)
    values = np.unique([centre - steps, centre + steps, centre / (1 + ladder)])
    values = values[(values > mode.limits[0, j]) & (values < mode.limits[1, j])]
    points = np.where(np.arange(len(mode.point)) == j, values[:, None], mode.point)
    own, parts = np.arange(len(mode.point)) == amplitude, likelihood.batches(len(points))
    curves = np.vstack(
        [linear_slopes(likelihood, points[s], own, mode.point)[1][:, 0] for s in parts]
    )
    turns = np.nan_to_num(lengths(np.diff(curves / lengths(curves)[:, None], axis=0)), posinf=0)
    return np.interp(np.array([0.01, 0.99]) * turns.sum(), np.append(0, turns.cumsum()), values)


def _walk(
    objective: Objective, optimum: Local, indices: Array, projection: VariableProjection
) -> list[ProfilePath]:
    fall = objective.likelihood.affordable(8, 3)
    if not len(indices):
        return []
    if objective.has_jeffreys.any():
        walk: MarginalWalk = SignedWalk(projection.within(objective), optimum, indices, fall)
    else:
        walk = MarginalWalk(objective, optimum, indices, fall)
    return (walk if objective.likelihood.is_cost_known else walk.briefly()).run()


def _trim(mode: Mode, path: ProfilePath, side: int) -> None:
    positions, density, nodes = path.side(side)
    end, last = path.ends[side], positions[-1]
    # A path keeps off the bounds and sticks at a prior's spike, though the mass may go on.
    is_pressed = np.delete(pressed(mode.objective, nodes[-1]), path.index).any()
    has_ended = end is End.FELL and not is_pressed
    if mode.objective.has_jeffreys[path.index]:
        # The prior may vanish on the crest alone, as where an amplitude changes its sign.
        last = positions[density.argmin()] if end is End.ROSE else last
        has_ended &= nodes.values[-1] > mode.optimum.values + RULED_OUT
        has_ended |= end is End.ROSE or abs(last - path.origin) > 1e3 * path.std
    if has_ended:
        mode.region.limit(path.index, last, path.origin)
        mode.trimmed[side, path.index] = last


def _find_decades(mode: Mode, linear: Array) -> None:
    """A linear parameter that ranges over decades could change its sign only through infinity."""
    dof = max(mode.objective.counts.min(initial=1e9) - len(linear), 1)
    crossing, widest = np.zeros((2, linear.sum()))
    for path in (one for one in mode.paths if len(one.nodes) > 2):
        low, median, high = path.quantiles([0.025, 0.5, 0.975])
        skew = (high - median) / (median - low)
        if max(skew, 1 / skew) > SKEWED and np.isfinite(mode.limits[int(skew < 1), path.index]):
            mode.logarithmic.append(path.index)
        if linear.any():
            shares = np.convolve(path.shares(), [0.5, 0.5])
            sizes = path.nodes.points[:, linear] * np.sign(mode.point[linear])
            widths = lengths(covariance_root(path.nodes.root[:, :, linear]))
            crossing = np.maximum(crossing, shares @ stdtr(dof, -sizes / widths))
            held = np.abs(sizes[shares > 1e-3])
            widest = np.maximum(widest, held.max(axis=0) / held.min(axis=0))
    for j in np.flatnonzero(linear)[(crossing < 2e-3) & (widest > 3)]:
        mode.region.limit(j, 0.0, mode.point[j])
        mode.logarithmic.append(j)
