"""Where the posterior's mass lies: its modes, and the limits outside which there is no answer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.optimise.descent import descend
from ppe_framework.optimise.objective import Local, Objective
from ppe_framework.optimise.optima import MAX_MODES, RIVAL_MASS, distance, log_mass, same
from ppe_framework.optimise.search import Search
from ppe_framework.optimise.traces import (
    IMPROPER,
    REMOTE,
    End,
    Trace,
    Walk,
    confined,
    off_bounds,
    subdivide,
)
from ppe_framework.optimise.walls import MARGIN, NEAR, crossings, find_walls
from ppe_framework.posterior.probes import curved_parameters, paths

LEFT_OUT = 0.01  # of the mass, in modes past the most that are weighed
APART = 1e-2  # a dip in the marginal density below this is more than local samplers cross
PRESSED = 0.02  # density at a bound, times its distance in standard deviations


@dataclass(frozen=True)
class Tail:
    """A side on which a flat parameter's density stops falling, at `height` times its peak."""

    index: int
    side: int
    height: float
    cut: float


class Dip(NamedTuple):
    """The marginal density of a `parameter` sinks to `height` times its peak at `place`."""

    height: float
    parameter: int
    place: float


@dataclass
class Mode:
    """A local optimum with its `traces`, and the `limits`, `(2, n)`, of the mass about it.

    The model fails beyond `walls`, `(2, n)`. `objective` keeps inside those and the bounds.
    """

    objective: Objective
    walls: Array
    optimum: Local
    traces: list[Trace]
    tails: list[Tail]
    limits: Array
    log_mass: float

    @property
    def point(self) -> Array:
        return self.optimum.points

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
            if j not in traces:
                dips.append(Dip(np.exp(-0.5 * ((middle - origin) / std[j]) ** 2), j, middle))
                continue
            positions, density = traces[j].side(int(target > origin))
            before = np.abs(positions - origin) <= abs(target - origin)
            lowest = density[before].argmin()
            place = middle if before.all() else positions[lowest]
            dips.append(Dip(np.exp(density[lowest] - density[0]), j, place))
        return min(dips)


class Landscape:
    """The `modes` that count, best first, and the `limits` that hold them all.

    `improper` lists the tails that leave no answer. `apart` says that some modes are too well
    separated for a sampler that moves by small steps.
    """

    def __init__(self, search: Search, explore: bool) -> None:
        self.objective = search.objective
        main = self._survey(search.optima.best)
        if explore and len(bumps := _bumps(main)) and search.explore(bumps):
            main = self._survey(search.optima.best)
        self.improper = [tail for tail in main.tails if tail.height > IMPROPER]
        self.modes = [main]
        self.twins: list[Local] = []
        rivals = [other for other in search.optima.others if not main.absorbs(other)]
        for twin in search.optima.twins + search.optima.aliases:
            overlaps = main.dip_towards(twin.points).height > IMPROPER
            (rivals if overlaps else self.twins).append(twin)
        masses = [log_mass(self.objective, rival) - main.log_mass for rival in rivals]
        heavy = [rivals[i] for i in np.argsort(masses)[::-1] if masses[i] > np.log(RIVAL_MASS)]
        shares = np.sort(np.exp([0, *masses]))[::-1]
        self.left_out = float(shares[MAX_MODES:].sum() / shares.sum())
        for rival in [] if self.improper or self.left_out > LEFT_OUT else heavy[: MAX_MODES - 1]:
            mode = self._survey(rival)
            # A dimple in a plateau is part of the plateau, which its cut has dealt with.
            if all(tail.height < 30 * IMPROPER for tail in mode.tails):
                self.modes.append(mode)
        for mode in self.modes:
            for twin in self.twins:
                _, j, place = mode.dip_towards(twin.points)
                if mode.limits[0, j] < place < mode.limits[1, j]:
                    mode.limits[int(place > mode.point[j]), j] = place
        boxes = np.array([mode.limits for mode in self.modes])
        self.limits = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        self.apart = any(main.dip_towards(mode.point).height < APART for mode in self.modes[1:])

    def checks(self) -> dict[str, Check]:
        names, main = self.objective.likelihood.parameters.names, self.modes[0]
        checks = {}
        tails = [t for t in main.tails if self.limits[t.side, t.index] == t.cut]
        if tails:
            cuts = " and ".join(f"{names[t.index]} {'<>'[t.side]} {t.cut:.4g}" for t in tails)
            height = max(tail.height for tail in tails)
            checks["level"] = Check(
                height,
                height <= IMPROPER,
                f"Far from the optimum the density stops falling, at {height:.1e} of its peak. "
                f"This is the local answer, without {cuts}.",
            )
        if len(self.modes) > 1:
            describe = self.objective.likelihood.parameters.describe
            places = "; ".join(describe(mode.point, 4) for mode in self.modes[:4])
            checks["modes"] = Check(
                len(self.modes),
                True,
                f"{len(self.modes)} modes of the posterior were found and weighed: {places}. "
                "A mean and an uncertainty describe it poorly.",
            )
        return checks | self._bounds_check()

    def crowding(self, points: Array) -> float:
        """The share of `points` next to a limit at which the density was thought to have ended."""
        parameters, main = self.objective.likelihood.parameters, self.modes[0]
        ended = self.limits != np.array([parameters.lower, parameters.upper])
        for tail in (tail for mode in self.modes for tail in mode.tails):
            ended[tail.side, tail.index] = False
        ended &= (self.limits == main.limits) & (self.limits != main.walls)
        near = 0.03 * np.abs(self.limits - main.point)
        counts = [
            (np.abs(points[:, j] - self.limits[side, j]) < near[side, j]).mean()
            for side, j in np.argwhere(ended)
        ]
        return float(max(counts, default=0))

    def pressure(self, limits: Array) -> Array:
        """The density at each of `limits`, `(2, n)`, relative to the peak, times its reach."""
        pressure = np.zeros_like(limits)
        for mode in self.modes:
            share = min(1, np.exp(mode.log_mass - self.modes[0].log_mass))
            for trace, side in ((trace, side) for trace in mode.traces for side in (0, 1)):
                positions, density = trace.side(side)
                limit = abs(limits[side, trace.index] - trace.origin)
                distances = np.abs(positions - trace.origin)
                if limit <= distances[-1] + 0.1 * trace.std:
                    height = np.exp(np.interp(limit, distances, density) - trace.log_density.max())
                    force = share * height * max(1, limit / trace.std)
                    pressure[side, trace.index] = max(pressure[side, trace.index], force)
        return pressure

    def _bounds_check(self) -> dict[str, Check]:
        """A place at which the model fails counts as a bound."""
        parameters, main = self.objective.likelihood.parameters, self.modes[0]
        bounds = np.where(np.isfinite(main.walls), main.walls, parameters.bounds)
        pressure, optimum, places = self.pressure(bounds), main.optimum, []
        for side, j in np.argwhere(pressure > PRESSED):
            limit, remark = bounds[side, j], ""
            if limit == main.walls[side, j]:
                limit = round(limit, 5 - int(np.log10(optimum.std[j]))) + 0.0
                remark = " (the model fails beyond)"
            places.append(f"{parameters.names[j]} {('>=', '<=')[side]} {limit:g}{remark}")
        # A wall that slants across the parameters, as far out as a bound could press.
        force = pressure.max()
        if main.traces and len(
            found := crossings(main.objective, main.point, 3.2 * paths(optimum))
        ):
            points = found[:, 0]
            forces = np.exp(optimum.values - main.objective.values(points))
            forces *= np.maximum(1, distance(optimum, points))
            force = max(force, forces.max())
            if forces.max() > PRESSED:
                place = parameters.describe(points[forces.argmax()], 4)
                places.append(f"the model fails beyond {place}")
        message = f"A bound, and not the data alone, sets this answer: {', '.join(places)}."
        check = Check(force, not places, message if places else "No bound shapes the answer.")
        return {"bounds": check} if places or np.isfinite(bounds).any() else {}

    def _survey(self, optimum: Local) -> Mode:
        objective = off_bounds(self.objective, optimum, MARGIN)
        likelihood, parameters = objective.likelihood, objective.likelihood.parameters
        curved = curved_parameters(objective, optimum)
        walls = find_walls(objective, optimum, curved)
        if np.isfinite(walls).any():
            margins = MARGIN / np.linalg.norm(optimum.root, axis=0)
            objective = confined(objective, optimum.points, walls, margins)
            optimum = descend(objective, optimum.points[None], tolerance=1e-6)[0][0]
        traces = _walk(objective, optimum, curved)
        # Where one parameter runs off, those that it carries along may have plateaus too.
        endless = [t for t in traces if _tail(objective, t, 0) or _tail(objective, t, 1)]
        visited = np.vstack([optimum.points, *(trace.nodes.points for trace in endless)])
        carried = np.flatnonzero(np.ptp(visited, axis=0) > NEAR * optimum.std)
        traces += _walk(objective, optimum, carried[~np.isin(carried, curved)])
        for _ in range(2):  # the walk's long steps place a plateau too roughly
            traces = subdivide(objective, traces, [_near_tails(objective, t) for t in traces])
        # Edges, and counts of zero, put up walls that can make a trace fall too soon.
        terms = [part.term for part in likelihood.parts]
        empty = any(not term.noise.additive and not term.data.all() for term in terms)
        trim = not (likelihood.has_edges or empty)
        limits, tails = np.clip(walls, parameters.lower, parameters.upper), []
        for trace, side in ((trace, side) for trace in traces for side in (0, 1)):
            if tail := _tail(objective, trace, side):
                tails.append(tail)
                limits[side, trace.index] = tail.cut
            elif trace.ends[side] is End.FELL and trim and _is_open(objective, trace, side):
                limits[side, trace.index] = trace.side(side).positions[-1]
        return Mode(objective, walls, optimum, traces, tails, limits, log_mass(objective, optimum))


def _walk(objective: Objective, optimum: Local, indices: Array) -> list[Trace]:
    fall = objective.likelihood.affordable(8, 3)
    return Walk(objective, optimum, indices, optimum.std, fall).run() if len(indices) else []


def _is_open(objective: Objective, trace: Trace, side: int) -> bool:
    limit = (objective.lower, objective.upper)[side][trace.index]
    flat = objective.likelihood.parameters.flat[trace.index]
    return bool(flat and abs(limit - trace.origin) > REMOTE * trace.std)


def _tail(objective: Objective, trace: Trace, side: int) -> Tail | None:
    """The plateau of an open side, unless its tail integrates."""
    end = trace.ends[side]
    positions, density = trace.side(side)
    reach = np.maximum(np.abs(positions - trace.origin) / trace.std, 1)
    near_wall = end is End.WALL and reach[-1] < NEAR
    if end in (End.FELL, End.BOUND) or near_wall or not _is_open(objective, trace, side):
        return None
    depth = density - np.maximum.accumulate(density)
    decade = np.flatnonzero(reach >= reach[-1] / 30)[0]
    fall = (density[decade] - density[-1]) / max(np.log(reach[-1] / reach[decade]), 1e-9)
    if end is not End.ROSE and fall > 1.3:
        return None
    plateau = depth.min()
    if end is not End.ROSE and fall > 0.3:
        # It falls, but too slowly to integrate. What levels off is the mass in each decade.
        mass = np.where(reach > 2, depth + np.log(reach), np.inf)
        plateau = depth[np.argmax(mass < mass.min() + np.log(2))] - np.log(2)
    target = min(plateau + np.log(2), 0)
    past = max(int(np.argmax(depth <= target)), 1)
    cut = np.interp(target, depth[[past, past - 1]], positions[[past, past - 1]])
    return Tail(trace.index, side, float(np.exp(plateau)), float(cut))


def _near_tails(objective: Objective, trace: Trace) -> Array:
    """The middles of the segments about each cut and about the lowest point behind it."""
    places = []
    for side in (0, 1):
        if tail := _tail(objective, trace, side):
            positions, density = trace.side(side)
            places += [tail.cut, positions[density.argmin()]]
    nearest = np.searchsorted(trace.positions, places)[:, None] + np.array([-1, 0])
    return np.unique(nearest.clip(0, len(trace.positions) - 2)) + 0.5


def _bumps(mode: Mode) -> Array:
    """Nodes past which the profile climbs again, so that another optimum may be near."""
    points = []
    for trace in mode.traces:
        values = np.concatenate([[np.inf], trace.nodes.values, [np.inf]])
        lowest = (values[1:-1] < values[:-2] - 0.05) & (values[1:-1] < values[2:] - 0.05)
        points += list(trace.nodes.points[lowest & (trace.positions != trace.origin)])
    return np.array(points)
