"""Where the posterior's mass lies: its modes, and the limits outside which there is no answer."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.linear_algebra import lengths, stiffened
from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.optima import MAX_MODES, RIVAL_MASS, distance, log_mass, on_one_ridge
from ppe_framework.optimise.profile_paths import IMPROPER
from ppe_framework.posterior.components import component_checks, faint_components
from ppe_framework.posterior.ends import bounds_check, open_end_checks, open_ends, tolerated
from ppe_framework.posterior.expansion_point import ExpansionPoint
from ppe_framework.posterior.folds import fold, mirror_images, part
from ppe_framework.posterior.modes import Mode, Sides, explore, explore_faint

LEFT_OUT = 0.01  # of the mass, in modes past the most that are weighed
APART = 1e-2  # a dip in the marginal density below this is more than local samplers cross
CROWDED = 0.002  # of the draws, in the last quarter of the way to a limit. Less counts strays
MOST_HUMPS = 12  # each gives a sampler a component, which slows every draw
MOST_WALKED = 4  # modes whose ridges are followed, where that is not needed to find their limits
SCANNED = 150, 1500  # shapes of a faint component: the least, and the most


class Landscape:
    """The `modes` that count, best first, and the `limits` that hold them all.

    Attributes:
        humps: other optima inside the first mode's region.
        faint: the components that the data don't support.
        improper: the tails that leave no answer.
        apart: whether some modes are too well separated for a sampler that moves by small steps.
    """

    def __init__(self, expansion: ExpansionPoint, untrimmed: Sides = frozenset()) -> None:
        self.untrimmed = untrimmed
        main = self._settle(expansion)
        main = self._on_the_side_of_the_start(main)
        self.objective, self.modes = self.expansion.objective, [main]
        self.humps: list[Mode] = []
        self.twins = self._twins(main)
        self._fold(main)
        self.improper = [tail for tail in main.tails if tail.height > IMPROPER]
        self.left_out = 0.0
        if main.extent is None:
            self._weigh_rivals(main)
        else:
            self._scan(main, main.extent)
        boxes = np.array([mode.limits for mode in self.modes])
        self.limits = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        self.apart = any(main.dip_towards(mode.point).height < APART for mode in self.modes[1:])

    def checks(self) -> dict[str, Check]:
        parameters, main = self.objective.likelihood.parameters, self.modes[0]
        names, least = parameters.names, self.expansion.least
        checks = component_checks(self.faint, names) | open_end_checks(main, self.open, least)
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
            places = "; ".join(parameters.describe(mode.point, 4) for mode in self.modes[:4])
            checks["modes"] = Check(
                len(self.modes),
                True,
                f"{len(self.modes)} modes of the posterior were found and weighed: {places}. "
                "A mean and an uncertainty describe it poorly.",
            )
        bounds = np.where(np.isfinite(main.working), main.working, parameters.bounds)
        return checks | bounds_check(main, self.pressure(bounds), bounds, least)

    def crowded_sides(self, points: Array) -> Sides:
        """Those at which `points` pile up, though the density was thought to have ended there."""
        main, crowded = self.modes[0], set()
        for (side, j), limit in main.trimmed.items():
            way = abs(limit - main.point[j])
            near = (min(way, abs(limit)) if j in main.logarithmic else way) / 4
            is_crowded = (np.abs(points[:, j] - limit) < near).mean() > CROWDED
            if is_crowded and limit == self.limits[side, j]:
                crowded.add((side, j))
        return frozenset(crowded)

    def pressure(self, limits: Array) -> Array:
        """The density at each of `limits`, `(2, n)`, relative to the peak, times its reach."""
        pressure = np.zeros_like(limits)
        for mode in self.modes:
            share = min(1, np.exp(mode.log_mass - self.modes[0].log_mass))
            for path, side in mode.sides():
                positions, density, _ = path.side(side)
                limit = abs(limits[side, path.index] - path.origin)
                distances = np.abs(positions - path.origin)
                if limit <= distances[-1] + 0.1 * path.std:
                    height = np.exp(np.interp(limit, distances, density) - path.log_density.max())
                    force = share * height * max(1, limit / path.std)
                    pressure[side, path.index] = max(pressure[side, path.index], force)
        return pressure

    def _settle(self, expansion: ExpansionPoint) -> Mode:
        self.expansion, self.faint = expansion, faint_components(expansion)
        if self.faint:
            mode = explore_faint(expansion, self.faint)
        else:
            mode = explore(expansion, self.untrimmed)
        self.open = open_ends(mode, expansion.least)
        return mode

    def _on_the_side_of_the_start(self, main: Mode) -> Mode:
        """A path that runs off to infinity comes back with other signs. Only one side is kept."""
        expansion = self.expansion
        start = expansion.objective.likelihood.parameters.start
        sided = np.array(
            [e.path.index for e in self.open] or main.logarithmic * bool(self.faint), int
        )
        wrong = sided[start[sided] * main.point[sided] < 0]
        if not len(wrong):
            return main
        other = expansion.across(wrong)
        both = Local.join([other.origin[None], expansion.origin[None]])
        loss = np.diff(expansion.log_masses(both, np.abs(both.points)))[0]
        is_fair = loss < 3 + tolerated(expansion.objective) * (3 if self.faint else 1)
        return self._settle(other) if is_fair and other.is_determined else main

    def _twins(self, main: Mode) -> list[Array]:
        expansion, optima = self.expansion, self.expansion.optima
        known = () if expansion.is_anchored or self.faint else optima.same_curve
        found = [one.points for one in known]
        if main.paths or self.faint:
            found = list(mirror_images(expansion, known))
        if not self.faint:
            found = [
                one for one in found if not on_one_ridge(self.objective, expansion.origin, one)
            ]
        return sorted(
            found, key=lambda twin: (abs(twin - main.point) > 0.1 * main.optimum.std).sum()
        )

    def _fold(self, mode: Mode) -> None:
        """Leave out the twins of `mode`, which are to it as the origin's are to the origin."""
        origin, unmirrored = self.expansion.origin, []
        roaming = np.isin(np.arange(len(mode.point)), [j for one in self.faint for j in one.shape])
        # A slow model's long strides can end a path just past a mirror, as if the mass ended there.
        has_sure_ends = mode is self.modes[0] and self.objective.likelihood.is_cost_known
        for twin in self.twins:
            is_out = has_sure_ends and not mode.region.holds(twin)
            if not (
                is_out
                or fold(mode.region, mode.optimum, origin, twin, self.expansion.linear, roaming)
            ):
                unmirrored.append(twin)
        for twin in (one for one in unmirrored if mode.region.holds(one)):
            height, j, place = mode.dip_towards(twin)
            shift = twin - origin.points
            is_period = (np.abs(shift) > 0.1 * origin.std).sum() == 1
            if is_period:
                j = int(np.argmax(np.abs(shift) / origin.std))
            if is_period and (self.faint or abs(shift[j]) > 6 * origin.std[j]):
                for end in mode.point[j] + shift[j] * np.array([-0.5, 0.5]):
                    mode.region.limit(j, end, mode.point[j])
            elif self.faint:
                continue
            elif height <= IMPROPER:
                mode.region.limit(j, place, mode.point[j])
            else:
                part(mode.region, mode.optimum, twin - mode.point)
        mode.tails = [t for t in mode.tails if mode.limits[t.side, t.index] == t.cut]

    def _weigh_rivals(self, main: Mode) -> None:
        expansion, optima = self.expansion, self.expansion.optima
        sided = [end.path.index for end in self.open]
        rivals = [one for one in optima.others if (one.points * main.point > 0)[sided].all()]
        main.log_mass, *masses = self._log_masses([main.optimum, *rivals])
        order = [
            i for i in np.argsort(masses)[::-1] if masses[i] > main.log_mass + np.log(RIVAL_MASS)
        ]
        apart = []
        for i in order:
            rival = rivals[i]
            if main.region.holds(rival.points) and self._is_hump(main, rival):
                if len(self.humps) < MOST_HUMPS and distance(main.optimum, rival.points) > 1:
                    self.humps.append(replace(main, optimum=rival, log_mass=masses[i], paths=[]))
            else:
                apart.append(i)
        shares = np.exp([0, *(masses[i] - main.log_mass for i in apart)])
        self.left_out = float(np.sort(shares)[::-1][MAX_MODES:].sum() / shares.sum())
        is_proper = not self.objective.likelihood.parameters.flat.any()
        for i in [] if self.improper or self.left_out > LEFT_OUT else apart[: MAX_MODES - 1]:
            # Under proper priors no tail can be endless, and a flat ridge has optima all along it.
            if is_proper and sum(bool(mode.paths) for mode in self.modes) >= MOST_WALKED:
                mode = Mode.unexplored(expansion.objective, rivals[i], main.working)
            else:
                mode = explore(replace(expansion, origin=rivals[i], best=rivals[i]))
            mode.log_mass = masses[i]
            self._fold(mode)
            # A dimple in a plateau is part of the plateau, which its cut has dealt with.
            if all(tail.height < 30 * IMPROPER for tail in mode.tails):
                self.modes.append(mode)

    def _scan(self, main: Mode, extent: Array) -> None:
        """A faint component fits every bump in the noise a little. Find those that count most."""
        expansion, rng = self.expansion, np.random.default_rng(0)
        chances = rng.random((self.objective.likelihood.affordable(*SCANNED), len(main.point)))
        low, high = extent
        even, by_ratios = low + chances * (high - low), low * (high / low) ** chances
        points = np.where(np.isin(np.arange(len(low)), main.logarithmic), by_ratios, even)
        is_slow = not self.objective.likelihood.is_cost_known
        nodes = self.objective.local(expansion.optima.projection.project(points)[0], is_slow)
        nodes = Local.join([main.optimum[None], nodes[main.region.holds(nodes.points)]])
        # The curvature at one shape says little about one that is twice its size.
        scales = np.where(high > low, np.abs(nodes.points) / 3 + (high - low) / 200, np.inf)
        masses, nodes.root = expansion.log_masses(nodes, scales), stiffened(nodes.root, 1 / scales)
        main.log_mass, is_new = masses[0], distance(nodes[0], nodes.points) > 2
        while len(self.humps) < MOST_HUMPS and (is_new := is_new & (masses > masses[0] - 8)).any():
            i = int(np.argmax(np.where(is_new, masses, -np.inf)))
            self.humps.append(
                replace(main, optimum=nodes[i], log_mass=min(masses[i], masses[0] - 1e-9))
            )
            is_new &= lengths(((nodes.points - nodes.points[i]) / nodes[i].std)[:, high > low]) > 2

    def _is_hump(self, main: Mode, rival: Local) -> bool:
        """Whether the density hardly dips on the way to `rival`."""
        own = np.exp(main.optimum.values - rival.values)
        return bool(main.paths) and main.dip_towards(rival.points).height > 0.1 * min(own, 1)

    def _log_masses(self, optima: list[Local]) -> list[float]:
        if len(optima) == 1 or not self.objective.has_jeffreys.any():
            return [log_mass(self.objective, one) for one in optima]
        nodes, main = self.objective.local(np.array([one.points for one in optima])), optima[0]
        scales = np.abs(nodes.points) + np.abs(main.points) + main.std
        return self.expansion.log_masses(nodes, scales).tolist()
