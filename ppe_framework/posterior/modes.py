"""One mode of the posterior, and the survey that finds how far its mass reaches."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from ppe_framework.base.linear_algebra import covariance_root, lengths
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import same
from ppe_framework.optimise.projection import Projection
from ppe_framework.optimise.traces import (
    End,
    SignedWalk,
    Trace,
    Walk,
    confined,
    off_bounds,
    subdivide,
)
from ppe_framework.optimise.walls import MARGIN, NEAR, find_walls
from ppe_framework.posterior.components import Component
from ppe_framework.posterior.folds import Region
from ppe_framework.posterior.footing import Footing
from ppe_framework.posterior.tails import Tail, find_tail, is_open, near_tails

RULED_OUT = 6.0  # a fall in the log likelihood
SKEWED = 1.5  # the ratio of the two halves of an interval


class Dip(NamedTuple):
    """The marginal density of a `parameter` sinks to `height` times its peak at `place`."""

    height: float
    parameter: int
    place: float


@dataclass
class Mode:
    """A local `optimum` with its `traces`, and the `region` of the mass about it.

    The model fails beyond `walls`, `(2, n)`. `objective` keeps inside those and the bounds.
    `trimmed` lists the sides and parameters whose limit is where the density was seen to end.
    `logarithmic` lists the parameters that range over decades, or are skewed away from a limit.
    A faint component's mass is spread over an `extent`, `(2, n)`.
    """

    objective: Objective
    walls: Array
    optimum: Local
    region: Region
    log_mass: float = 0.0
    traces: list[Trace] = field(default_factory=list)
    tails: list[Tail] = field(default_factory=list)
    trimmed: dict[tuple[int, int], float] = field(default_factory=dict)
    logarithmic: list[int] = field(default_factory=list)
    extent: Array | None = None

    @classmethod
    def unsurveyed(cls, objective: Objective, optimum: Local, walls: Array) -> "Mode":
        likelihood, parameters = objective.likelihood, objective.likelihood.parameters
        limits = np.clip(walls, parameters.lower, parameters.upper)
        for name, band in likelihood.bands.items():
            at = parameters.names.index(name)
            limits[:, at] = limits[:, at].clip(*band)
        return cls(objective, walls, optimum, Region(limits))

    @property
    def point(self) -> Array:
        return self.optimum.points

    @property
    def limits(self) -> Array:
        return self.region.limits

    @property
    def middle(self) -> Array:
        """A point on the crest, amid the mass."""
        for trace in self.traces:
            if trace.index in self.logarithmic:
                return trace.nodes.points[np.abs(trace.positions - trace.quantiles([0.5])).argmin()]
        return self.point

    def sides(self) -> Iterator[tuple[Trace, int]]:
        return product(self.traces, (0, 1))

    def absorbs(self, other: Local) -> bool:
        """Whether `other` is only a descent to this mode that stalled against a wall."""
        if not (np.abs(self.walls - other.points) < 0.01 * self.optimum.std).any():
            return False
        start = self.objective.clip(other.points[None])
        return same(descend(self.objective, start, tolerance=1e-3)[0][0], self.optimum)

    def dip_towards(self, point: Array) -> Dip:
        """The deepest dip in a marginal density on the way to `point`."""
        std = self.optimum.std
        traces = {trace.index: trace for trace in self.traces}
        dips = []
        for j, (origin, target) in enumerate(zip(self.point, point, strict=True)):
            middle = (origin + target) / 2
            if j in traces:
                positions, density, _ = traces[j].side(int(target > origin))
                before = np.abs(positions - origin) <= abs(target - origin)
                lowest = density[before].argmin()
                place = middle if before.all() else positions[lowest]
                dips.append(Dip(np.exp(density[lowest] - density[0]), j, place))
            elif not (traces and self.objective.informed[j]):  # or the traces may carry it far
                dips.append(Dip(np.exp(-0.5 * ((middle - origin) / std[j]) ** 2), j, middle))
        return min(dips)


def survey(footing: Footing) -> Mode:
    """Follow each parameter that bends, and limit the mode to where that shows mass."""
    optimum, curved = footing.origin, footing.curved
    objective = off_bounds(footing.objective, optimum, MARGIN)
    likelihood = objective.likelihood
    walls = find_walls(objective, optimum, curved)
    if np.isfinite(walls).any():
        objective = confined(objective, optimum.points, walls, MARGIN / lengths(optimum.root, 0))
        if not footing.is_anchored:
            optimum = descend(objective, optimum.points[None], tolerance=1e-6)[0][0]
    mode = Mode.unsurveyed(objective, optimum, walls)
    if len(curved) and objective.informed.any() and not footing.linear.all():
        # Given the others, a linear parameter has a known distribution.
        follows = footing.linear & objective.informed & np.isinf(walls).all(axis=0)
        curved = np.flatnonzero(~follows) if follows[curved].any() else curved
    traces = _walk(objective, optimum, curved, footing.search.projection)
    # Where one parameter runs off, those that it carries along may have plateaus too.
    endless = [t for t in traces if find_tail(objective, t, 0) or find_tail(objective, t, 1)]
    visited = np.vstack([optimum.points, *(trace.nodes.points for trace in endless)])
    carried = np.flatnonzero(np.ptp(visited, axis=0) > NEAR * optimum.std)
    traces += _walk(
        objective, optimum, carried[~np.isin(carried, curved)], footing.search.projection
    )
    for _ in range(2 if endless else 0):  # the walk's long steps place a plateau too roughly
        traces = subdivide(objective, traces, [near_tails(objective, t) for t in traces])
    mode.traces = [_ended_at_zero(objective, trace, walls) for trace in traces]
    # Edges, and counts of zero, put up walls that can make a trace fall too soon.
    terms = [part.term for part in likelihood.parts]
    empty = any(not term.noise.additive and not term.data.all() for term in terms)
    for trace, side in mode.sides():
        if tail := find_tail(objective, trace, side):
            mode.tails.append(tail)
            mode.limits[side, trace.index] = tail.cut
        elif trace.ends[side] is End.ZERO:
            mode.region.limit(trace.index, 0.0, trace.origin)
        elif not (likelihood.has_edges or empty) and is_open(objective, trace, side):
            _trim(mode, trace, side)
    if traces and objective.informed.any():
        _find_decades(mode, footing.linear)
    return mode


def survey_faint(footing: Footing, components: list[Component]) -> Mode:
    """A faint component may be anywhere, so its shape is limited only by an impassable zero."""
    objective, origin = footing.objective, footing.origin
    mode = Mode.unsurveyed(objective, origin, objective.likelihood.walls)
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
    curves = np.vstack(
        [likelihood.information(points[s])[:, amplitude] for s in likelihood.batches(len(points))]
    )
    turns = np.nan_to_num(lengths(np.diff(curves / lengths(curves)[:, None], axis=0)), posinf=0)
    return np.interp(np.array([0.01, 0.99]) * turns.sum(), np.append(0, turns.cumsum()), values)


def _walk(
    objective: Objective, optimum: Local, indices: Array, projection: Projection
) -> list[Trace]:
    fall = objective.likelihood.affordable(8, 3)
    if not len(indices):
        return []
    if objective.informed.any():
        return SignedWalk(projection.within(objective), optimum, indices, fall).run()
    return Walk(objective, optimum, indices, optimum.std, fall).run()


def _ended_at_zero(objective: Objective, trace: Trace, walls: Array) -> Trace:
    """A model that fails for a negative scale has no wall there, but an end of that scale."""
    side, size = int(trace.origin < 0), abs(trace.origin)
    is_zero = abs(walls[side, trace.index]) < 1e-4 * size
    if objective.informed[trace.index] and is_zero and abs(trace.positions[-side]) < 0.1 * size:
        return replace(trace, ends=(trace.ends[0], End.ZERO) if side else (End.ZERO, trace.ends[1]))
    return trace


def _trim(mode: Mode, trace: Trace, side: int) -> None:
    positions, density, nodes = trace.side(side)
    end, last = trace.ends[side], positions[-1]
    has_ended = end is End.FELL
    if mode.objective.informed[trace.index]:
        # The prior may vanish on the crest alone, as where an amplitude changes its sign.
        last = positions[density.argmin()] if end is End.ROSE else last
        has_ended &= nodes.values[-1] > mode.optimum.values + RULED_OUT
        has_ended |= end is End.ROSE or abs(last - trace.origin) > 1e3 * trace.std
    if has_ended:
        mode.region.limit(trace.index, last, trace.origin)
        mode.trimmed[side, trace.index] = last


def _find_decades(mode: Mode, linear: Array) -> None:
    """A linear parameter that ranges over decades could change its sign only through infinity."""
    dof = max(mode.objective.counts.min(initial=1e9) - len(linear), 1)
    crossing, widest = np.zeros((2, linear.sum()))
    for trace in (one for one in mode.traces if len(one.nodes) > 2):
        low, median, high = trace.quantiles([0.025, 0.5, 0.975])
        skew = (high - median) / (median - low)
        if max(skew, 1 / skew) > SKEWED and np.isfinite(mode.limits[int(skew < 1), trace.index]):
            mode.logarithmic.append(trace.index)
        if linear.any():
            shares = np.convolve(trace.shares(), [0.5, 0.5])
            sizes = trace.nodes.points[:, linear] * np.sign(mode.point[linear])
            widths = lengths(covariance_root(trace.nodes.root[:, :, linear]))
            crossing = np.maximum(crossing, shares @ stdtr(dof, -sizes / widths))
            held = np.abs(sizes[shares > 1e-3])
            widest = np.maximum(widest, held.max(axis=0) / held.min(axis=0))
    for j in np.flatnonzero(linear)[(crossing < 2e-3) & (widest > 3)]:
        mode.region.limit(j, 0.0, mode.point[j])
        mode.logarithmic.append(j)
