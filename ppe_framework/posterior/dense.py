"""The posterior of a dense likelihood, and the coordinates in which it is sampled."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError
from ppe_framework.base.linear_algebra import covariance_root, lengths, stiffened, upper_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.mode import simplex
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import distance
from ppe_framework.posterior import edges
from ppe_framework.posterior.collapse import Collapse
from ppe_framework.posterior.constants import improper_names, likelihood_constant, prior_mass
from ppe_framework.posterior.jeffreys import Jeffreys
from ppe_framework.posterior.landscape import Landscape
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.ridges import Ridge, find_ridges, stray_mass
from ppe_framework.posterior.transforms import SoftBox
from ppe_framework.posterior.whitening import (
    Peak,
    Unconstrained,
    Whitening,
    inside_spikes,
    unconstrained_modes,
    whiten,
)

KNEE = 0.5  # standard deviations from a near limit, within which the map bends
REMOTE_KNEE = 0.01  # the same at a limit with no mass, where a wide bend would curve a ridge
NO_PRESSURE = 1e-4  # the density at a limit, over the peak, below which it has no mass
LOGARITHM = 1e6  # a knee, over the distance to its limit
WIDEST = 1.5  # standard deviation of a logarithm, where a curvature is taken on a plateau
STEP = 1e-4  # for the gradient of Jeffreys' prior, in whitened coordinates
EXPENSIVE = 8000  # the cost of a Jacobian
RIDGE_COST = 1e6  # of a Jacobian at each node of a ridge. More nodes follow a bend more closely
FAR_MODE = 10  # standard deviations from the main one
FEW = 5  # parameters that a sampler can learn with no ridges


class _Depth(NamedTuple):
    """Minus the log posterior at fixed `levels`, for `simplex`."""

    posterior: Posterior
    levels: Array

    def values(self, points: Array) -> Array:
        levels = np.tile(self.levels, (len(points), 1))
        return -self.posterior.log_density_at(np.hstack([points, levels]))

    def clip(self, points: Array) -> Array:
        return points.clip(*self.posterior.limits)


class DensePosterior(Posterior):
    """Of the modes that a `landscape` has found, with the noise at these `levels`."""

    likelihood: Likelihood

    def __init__(self, landscape: Landscape, levels: Array, checks: dict[str, Check]) -> None:
        # Where the model fails near one mode, it may work near another.
        lone = len(landscape.modes) == 1
        self._landscape = landscape
        self._objective = landscape.modes[0].objective if lone else landscape.objective
        self.objective, self.modes_apart = self._objective, landscape.apart
        expansion, main = landscape.expansion, landscape.modes[0]
        best = expansion.reported.points if expansion.is_anchored else main.point
        super().__init__(
            self._objective.likelihood, np.append(best, levels), landscape.limits, checks
        )
        self._prior = self.problem.parameters.density()
        self._modes = sorted(landscape.modes + landscape.humps, key=lambda mode: -mode.log_mass)
        self._regions = [mode.region for mode in landscape.modes]
        self.faint = tuple(self.problem.names[one.amplitude] for one in landscape.faint)
        self.is_regular = not (self.faint or expansion.is_anchored)
        self.ties_noise = expansion.ties_noise
        self._constant = 0.0
        self.jeffreys = Jeffreys(expansion) if self._objective.has_jeffreys.any() else None
        if (
            self.jeffreys
            and self.jeffreys.is_expensive(bool(main.paths))
            and lone
            and not self.faint
        ):
            self.jeffreys.approximate(self._probes())
        self._clouds = self._enter_edges(levels) if self.has_edges else []
        if expansion.best is None and not self.faint:
            spread = covariance_root(main.optimum.root)
            self.best[: self.size] = simplex(_Depth(self, levels), best, spread)
        self.is_normalised = self._normalise()

    def gradient(self, z: Array) -> tuple[Array, Array]:
        steps = STEP * np.eye(1 + self.dimension * bool(self.jeffreys), self.dimension, -1)
        beside, log_volume = self.whitening.constrain(
            (z + steps[:, None]).reshape(-1, self.dimension)
        )
        values, log_volume = beside[: len(z)], log_volume[: len(z)]
        points, levels = values[:, : self.size], values[:, self.size :]
        density, slopes = self.likelihood.gradient(points, levels, self._is_benign)
        density = density + log_volume + self._constant
        slope, level_slope = np.split(slopes, [self.size], axis=1)
        if self._prior.terms:
            prior, prior_slope, _ = self._prior.expand(points)
            density, slope = density + prior, slope + prior_slope
        for g, level in enumerate(self.problem.levels):
            prior, prior_slope = level.expand(levels[:, g])
            density, level_slope[:, g] = density + prior, level_slope[:, g] + prior_slope
        gradient = self.whitening.pull_back(z, np.hstack([slope, level_slope]))
        if self.jeffreys:
            factor = self.jeffreys.log_density(beside[:, : self.size]).reshape(len(steps), -1)
            density, gradient = density + factor[0], gradient + (factor[1:] - factor[0]).T / STEP
        if any(region.cuts for region in self._regions):
            density[~self._holds(points)] = -np.inf
        usable = np.isfinite(density + gradient.sum(axis=1))
        return np.where(usable, density, -np.inf), np.where(usable[:, None], gradient, 0)

    def log_density_at(self, values: Array) -> Array:
        points, levels = values[:, : self.size], values[:, self.size :]
        density = self._prior.log_density(points) + self._constant
        for g, level in enumerate(self.problem.levels):
            density += level.log_density(levels[:, g])
        inside = self._holds(points) & np.isfinite(density)
        rows = slice(None) if inside.all() else inside
        density[rows] += self.likelihood.log_density(points[rows], levels[rows])
        if self.jeffreys:
            density[rows] += self.jeffreys.log_density(points[rows])
        return np.where(inside, density, -np.inf)

    def widened(self, values: Array) -> Posterior | None:
        landscape = self._landscape
        if not (sides := landscape.crowded_sides(values)):
            return None
        wider = Landscape(landscape.expansion, landscape.untrimmed | sides)
        return DensePosterior(wider, self.best[self.size :], self.checks)

    def initial_points(self, count: int, rng: np.random.Generator) -> Array:
        if not self.has_edges:
            return super().initial_points(count, rng)
        chosen = rng.choice(len(self.peaks), count, p=[peak.weight for peak in self.peaks])
        values = np.tile(self.best, (count, 1))
        values[:, : self.size] = [rng.choice(self._clouds[i]) for i in chosen]
        return np.nan_to_num(self.whitening.unconstrain(values), posinf=0, neginf=0)

    @cached_property
    def whitening(self) -> Any:
        return self._frame[0]

    @cached_property
    def peaks(self) -> list[Peak]:
        whitening, modes = self._frame
        modes, shares = self._weighed(whitening.box, modes)
        peaks = []
        for i, weight in enumerate(shares):
            levels = self.best[self.size :] * modes.levels[i] / modes.levels[0]
            values = np.concatenate([whitening.box.constrain(modes.points[i])[0], levels])
            centre = np.nan_to_num(whitening.unconstrain(values[None])[0], posinf=0, neginf=0)
            spread = np.eye(self.dimension)
            own = np.linalg.solve(whitening.spread, covariance_root(modes.root[i]))
            spread[: self.size, : self.size] = own if i else np.eye(self.size)
            peaks.append(Peak(weight, centre if i else np.zeros(self.dimension), spread))
        return peaks

    @cached_property
    def ridges(self) -> list[Ridge]:
        wanted = self.likelihood.affordable(24, min(200, max(30, 2000 // self.size)))
        wanted = min(wanted, max(int(RIDGE_COST / self.likelihood.cost / self.size), 24))
        nodes = self.allowance(wanted, 0.01 / self.size)  # each is a descent, on several ridges
        modes = [] if self.has_edges else self._modes
        return find_ridges(self._objective, modes, self.limits, max(nodes, 1))

    @property
    def is_compact(self) -> bool:
        lone = len(self._modes) == 1 and self.is_regular and not self.has_edges
        return lone and stray_mass(self._modes[0]) < 1e-3

    def _normalise(self) -> bool:
        point, problem = self.best[: self.size], self.problem
        # With errors in x, the density is a profile over the true x, and no integral.
        if any(one.x_noise for one in problem.datasets) or improper_names(self.likelihood, point):
            return False
        constant = likelihood_constant(self.likelihood, self.best) - prior_mass(problem).log
        constant -= self.jeffreys.log_density(point[None])[0] if self.jeffreys else 0
        self._constant = float(np.nan_to_num(constant, posinf=0, neginf=0))
        return bool(np.isfinite(constant))

    def _holds(self, points: Array) -> Array:
        return np.logical_or.reduce([region.holds(points) for region in self._regions])

    def _probes(self) -> Array:
        """Points with a fair density, from a widened Laplace approximation and from the paths."""
        mode, rng = self._landscape.modes[0], np.random.default_rng(0)
        count = max(self.allowance(400, 0.02 / self.size), 0) + 3 * self.size
        shifts = (
            1.5 * rng.standard_normal((count, self.size)) @ covariance_root(mode.optimum.root).T
        )
        points = [mode.point + shifts]
        for ridge in [] if self.is_compact else self.ridges:
            offsets = rng.standard_normal((count, self.dimension - 1))
            points.append(ridge.place(ridge.sample_positions(count, rng), offsets)[:, : self.size])
        probes = rng.permutation(np.vstack(points[1:] or points))
        return probes[self._holds(probes)][:count]

    def _weighed(self, box: SoftBox, modes: Local) -> tuple[Local, Array]:
        """`modes`, which are in the `box`, with any inside a prior's spike; and their shares."""
        masses = np.array([mode.log_mass for mode in self._modes])
        for mode in [] if self.has_edges else self._modes:
            if (spike := inside_spikes(self._objective, box, mode.point)) is not None:
                modes, masses = Local.join([modes, spike]), np.append(masses, mode.log_mass)
        return modes, np.exp(masses - np.logaddexp.reduce(masses))

    @cached_property
    def _collapsed(self) -> Posterior | None:
        main, likelihood = self._modes[0], self.likelihood
        is_cheap = (self.faint or likelihood.affordable(1, 3) > 1) and likelihood.size > self.size
        moving = [noise for noise in likelihood.noises if noise.reweighted]
        # A collapse follows the weights of additive Gaussian noise, and holds those of any other.
        follows = bool(moving) and all(noise.additive and noise.levels for noise in moving)
        is_wanted = follows or (self.jeffreys and (main.paths or self.faint))
        if not (is_wanted and is_cheap) or self.has_edges:
            return None
        parameters = self.problem.parameters
        is_loose = (self._is_near & parameters.of_noise).any()
        if not follows and (is_loose or any(noise.levels or noise.correlated for noise in moving)):
            return None
        linear = self._landscape.expansion.linear & (
            self.jeffreys.factor.covered if self.jeffreys else parameters.flat
        )
        # A bound that cuts deep into a parameter's range is better left to the box.
        linear &= (np.abs(self.limits - main.point) * lengths(main.optimum.root, 0) > 1).all(axis=0)
        if linear.all() or not linear.any():
            return None
        # It costs two Jacobians a point, which only an amplitude that ranges widely repays, and
        # only where the other parameters are few.
        is_plain = len(self._modes) == 1 and not (follows or self.faint)
        repays = linear[main.logarithmic].any() and (~linear).sum() <= FEW
        if is_plain and likelihood.cost * self.size > EXPENSIVE and not repays:
            return None
        box, modes = self._in_decades(~linear)
        extent = None
        if main.extent is not None:
            inside = main.point + 0.99 * (main.extent.clip(*self.limits) - main.point)
            extent = box.unconstrain(inside)
            extent = np.where(np.isfinite(extent), extent, modes.points[0])
        frame = Collapse(self._objective, box, *self._weighed(box, modes), linear, extent)
        other = copy(self)
        other.whitening, other.peaks, other._collapsed = frame, frame.peaks, None
        other.in_jax = None
        return other

    def _in_decades(self, allowed: Array) -> tuple[SoftBox, Local]:
        """A box that takes the logarithms that suit `allowed` parameters, and the modes in it."""
        main, points = self._modes[0], np.array([mode.middle for mode in self._modes])
        # A lesser mode's path may run on through the main one, and have its middle there.
        for i in 1 + np.flatnonzero(distance(main.optimum, points[1:]) < 3):
            points[i] = self._modes[i].point
        std, room = main.optimum.std, np.abs(self.limits - points[0]).min(axis=0)
        logged = np.isin(np.arange(self.size), main.logarithmic) & allowed & (room > 0)
        logged &= np.isfinite(room)  # another mode may lie across this one's zero
        logged &= ~self.problem.parameters.of_noise | (room > 2 * std)  # its density may reach 0
        knees = std * np.where(self._is_near, KNEE, REMOTE_KNEE)
        box = SoftBox(self.limits, np.where(logged, LOGARITHM * room, knees))
        margin = np.minimum(np.where(logged, 1e-3 * room, 0.3 * knees), (box.upper - box.lower) / 4)
        free = box.unconstrain(points.clip(box.lower + margin, box.upper - margin))
        modes = Unconstrained(self._objective, box).local(free)
        floors = (logged & ~self._landscape.expansion.linear) / (WIDEST * box.knees)
        modes.root = stiffened(modes.root, floors)
        return box, modes

    @cached_property
    def _is_near(self) -> Array:
        """Which parameters have mass at a limit."""
        main = self._modes[0]
        near = (self._landscape.pressure(self.limits) > NO_PRESSURE).any(axis=0)
        return near | (np.abs(self.limits - main.point) < 3 * main.optimum.std).any(axis=0)

    @cached_property
    def _is_benign(self) -> bool:
        """Whether whitening leaves enough digits of a cheap, rough gradient."""
        root = self._modes[0].optimum.root
        return bool(np.linalg.cond(root / np.linalg.norm(root, axis=0)) < 1e3)

    @cached_property
    def _frame(self) -> tuple[Whitening, Local]:
        """The whitening, and the modes in its box's coordinates."""
        if self.has_edges:
            return self._frame_from_clouds()
        std, near, frames = self._modes[0].optimum.std, self._is_near, []
        if self._modes[0].logarithmic or not self.is_regular:
            for allowed in (np.ones(self.size, dtype=bool), self._landscape.expansion.linear):
                box, modes = self._in_decades(allowed)
                frames.append((whiten(self._objective, box, modes[0]), modes))
        if self.is_regular:
            knees = std * np.where(near, KNEE, REMOTE_KNEE)
            is_scale = (self.likelihood.exponents != 0) & self._objective.logarithms.any()
            box = SoftBox(self.limits, np.where(is_scale, LOGARITHM * std, knees))
            points = np.array([mode.point for mode in self._modes])
            modes = unconstrained_modes(self._objective, box, points, std)
            frames.append((whiten(self._objective, box, modes[0]), modes))
        best = frames[0] if len(frames) == 1 else max(frames, key=lambda f: self._fidelity(f[0]))
        whitening, modes = best
        # A scale that followed the noise would smear a far mode out into a thin, bent sliver.
        is_far = (distance(modes[0], modes.points) > FAR_MODE).any()
        return replace(whitening, shares=whitening.shares * (not is_far)), modes

    def _fidelity(self, whitening: Whitening) -> float:
        """How close to a standard normal the posterior is in these coordinates."""
        count = max(self.allowance(self.likelihood.affordable(64, 512), 0.05), 4)
        z = 1.2 * np.random.default_rng(0).standard_normal((count, self.dimension))
        values, log_volume = whitening.constrain(z)
        excess = self.log_density_at(values) + log_volume + 0.5 * (z**2).sum(axis=1)
        typical = np.nan_to_num(np.median(excess), nan=-np.inf)  # it is low where mass is missed
        return float(typical - np.fmin(np.abs(excess - typical), 10).mean())

    def _frame_from_clouds(self) -> tuple[Whitening, Local]:
        box = SoftBox(self.limits, 0.2 * self._clouds[0].std(axis=0))
        modes = Local.join([mode.optimum[None] for mode in self._modes])
        for i, cloud in enumerate(self._clouds):
            free = box.unconstrain(cloud)
            free = free[np.isfinite(free).all(axis=1)]
            modes.points[i] = free.mean(axis=0)
            scatter = upper_root(free - modes.points[i]) / np.sqrt(len(free))
            modes.root[i] = covariance_root(scatter).T
        whitening = whiten(self._objective, box, modes[0])
        return replace(whitening, shares=0 * whitening.shares), modes

    def _enter_edges(self, levels: Array) -> list[Array]:
        """Rough draws about each mode that has a way in. Moves `best` to the true mode."""

        def log_density(points: Array) -> Array:
            return -_Depth(self, levels).values(points)

        entries = [edges.way_in(self._objective, log_density, mode.point) for mode in self._modes]
        found = [(m, e) for m, e in zip(self._modes, entries, strict=True) if e is not None]
        if not found:
            raise InputError(
                "No parameter values were found that put every point inside the limits of its "
                "noise. Widen the noise distribution, or check the model and the data."
            )
        self._modes = [mode for mode, _ in found]
        clouds = [
            edges.spread_out(log_density, e, covariance_root(m.optimum.root)) for m, e in found
        ]
        visited = np.vstack([found[0][1], *clouds])
        true = Objective(self.likelihood, posterior=True, squares=False)
        true = true.within(self._objective.domain)
        spread = upper_root(clouds[0] - clouds[0].mean(axis=0)).T / np.sqrt(len(clouds[0]))
        self.best[: self.size] = simplex(true, visited[log_density(visited).argmax()], spread)
        return clouds
