"""The posterior as samplers see it.

`values` are the n parameters followed by the g estimated noise levels, and `z` are the whitened
coordinates. Both have `dimension` = n + g columns.
"""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError
from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.mode import simplex
from ppe_framework.optimise.objective import Local, Objective
from ppe_framework.posterior import edges
from ppe_framework.posterior.landscape import Landscape
from ppe_framework.posterior.ridges import Ridge, find_ridges, stray_mass
from ppe_framework.posterior.transforms import SoftBox
from ppe_framework.posterior.whitening import Whitening, unconstrained_modes, whiten

KNEES = (0.5, 8.0)  # in standard deviations: nearly the identity, and nearly a logarithm
REMOTE_KNEE = 0.01
NO_PRESSURE = 1e-4


@dataclass(frozen=True)
class Peak:
    """A mode in whitened coordinates: roughly `weight` times N(`centre`, `spread` `spread`')."""

    weight: float
    centre: Array
    spread: Array


class Posterior:
    """The log density, its gradient, and where its mass lies.

    Attributes:
        best: the values at the mode.
        limits: `(2, n)`, the bounds, and the cuts that leave out twins and endless tails.
        checks: what was learnt about the posterior before any sampling.
        has_edges: whether the likelihood drops to zero, which rules out gradient methods.
        modes_apart: whether it has modes that small steps won't travel between.
    """

    def __init__(self, landscape: Landscape, levels: Array, checks: dict[str, Check]) -> None:
        # One mode's walls need not hold at another.
        lone = len(landscape.modes) == 1
        self._landscape = landscape
        self._objective = landscape.modes[0].objective if lone else landscape.objective
        self.likelihood = self._objective.likelihood
        self.problem = self.likelihood.problem
        self.size, self.dimension = len(self.problem.parameters.names), len(self.problem.names)
        self.has_edges, self.modes_apart = self.likelihood.has_edges, landscape.apart
        self.checks = checks
        self.limits = landscape.limits
        self._prior = self.problem.parameters.density()
        self._modes = sorted(landscape.modes, key=lambda mode: -mode.log_mass)
        self.best = np.concatenate([landscape.modes[0].point, levels])
        self._clouds = self._enter_edges(levels) if self.has_edges else []

    def log_density(self, z: Array) -> Array:
        """`(k,)` at whitened points, up to a constant, and -inf where there is no density."""
        values, log_volume = self.whitening.constrain(z)
        density = self.log_density_at(values) + log_volume
        return np.where(np.isfinite(density), density, -np.inf)

    def gradient(self, z: Array) -> tuple[Array, Array]:
        """`log_density`, and its gradient, `(k, dimension)`, which is 0 where the density is."""
        values, log_volume = self.whitening.constrain(z)
        points, levels = values[:, : self.size], values[:, self.size :]
        density, slopes = self.likelihood.gradient(points, levels, self._is_benign)
        density, slope, level_slope = density + log_volume, *np.split(slopes, [self.size], axis=1)
        if self._prior.terms:
            prior, prior_slope, _ = self._prior.expand(points)
            density, slope = density + prior, slope + prior_slope
        for g, level in enumerate(self.problem.levels):
            prior, prior_slope = level.expand(levels[:, g])
            density, level_slope[:, g] = density + prior, level_slope[:, g] + prior_slope
        gradient = self.whitening.pull_back(z, np.hstack([slope, level_slope]))
        usable = np.isfinite(density + gradient.sum(axis=1))
        return np.where(usable, density, -np.inf), np.where(usable[:, None], gradient, 0)

    def values(self, z: Array) -> Array:
        """Whitened points, `(..., dimension)`, in the user's own parameters."""
        return self.whitening.constrain(z.reshape(-1, self.dimension))[0].reshape(z.shape)

    def log_density_at(self, values: Array) -> Array:
        """`(k,)` in the user's own parameters. The model is not called outside the limits."""
        points, levels = values[:, : self.size], values[:, self.size :]
        density = self._prior.log_density(points)
        for g, level in enumerate(self.problem.levels):
            density += level.log_density(levels[:, g])
        inside = np.zeros(len(points), dtype=bool)
        for low, high in (mode.limits for mode in self._modes):
            inside |= ((points >= low) & (points <= high)).all(axis=1)
        inside &= np.isfinite(density)
        if inside.all():
            return density + self.likelihood.log_density(points, levels)
        density[inside] += self.likelihood.log_density(points[inside], levels[inside])
        return np.where(inside, density, -np.inf)

    def allowance(self, wanted: int, share: float = 1 / 3) -> int:
        """`wanted` evaluations, or fewer if they would take more than `share` of what is left."""
        budget = self.likelihood.budget
        left = budget.evaluations - self.likelihood.evaluations
        if budget.seconds < np.inf:
            left = min(left, budget.seconds_left / self._pace)
        return int(max(min(wanted, share * left), 0))

    def is_cut_short(self, values: Array) -> bool:
        """Whether draws pile up where the survey saw no mass, as a jagged model can make it."""
        return self._landscape.crowding(values) > 0.002

    def initial_points(self, count: int, rng: np.random.Generator) -> Array:
        """Whitened starts for chains, from the Laplace approximation, each with a fair density."""
        chosen = rng.choice(len(self.peaks), count, p=[peak.weight for peak in self.peaks])
        if self.has_edges:
            values = np.tile(self.best, (count, 1))
            values[:, : self.size] = [rng.choice(self._clouds[i]) for i in chosen]
            return np.nan_to_num(self.whitening.unconstrain(values), posinf=0, neginf=0)
        centres = np.array([peak.centre for peak in self.peaks])
        floor = self.log_density(centres)[chosen] - self.dimension - 6
        normal = rng.standard_normal((count, self.dimension))
        shifts = np.array(
            [self.peaks[i].spread @ row for i, row in zip(chosen, normal, strict=True)]
        )
        pending = np.arange(count)
        for _ in range(30):
            density = self.log_density(centres[chosen[pending]] + shifts[pending])
            pending = pending[~(density > floor[pending])]
            if not len(pending):
                break
            shifts[pending] /= 2
        return centres[chosen] + shifts

    @property
    def whitening(self) -> Whitening:
        return self._frame[0]

    @cached_property
    def peaks(self) -> list[Peak]:
        """The modes, heaviest first."""
        whitening, modes = self._frame
        masses = np.array([mode.log_mass for mode in self._modes])
        weights = np.exp(masses - masses.max())
        peaks = []
        for i, weight in enumerate(weights / weights.sum()):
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
        """Paths along which the mass leaves the Laplace approximation behind, if there are any."""
        wanted = self.likelihood.affordable(24, min(200, max(30, 2000 // self.size)))
        nodes = self.allowance(wanted, 0.01 / self.size)  # each is a descent, on several ridges
        modes = [] if self.has_edges else self._modes
        return find_ridges(self._objective, modes, self.limits, max(nodes, 1))

    @property
    def is_compact(self) -> bool:
        """Whether draws from a widened Laplace approximation would see all the mass."""
        lone = len(self._modes) == 1 and not self.has_edges
        return lone and stray_mass(self._modes[0]) < 1e-3

    @cached_property
    def _pace(self) -> float:
        """The seconds that a point takes. Only a limit on time brings the clock into a run."""
        left = self.likelihood.budget.evaluations - self.likelihood.evaluations
        count = int(min(self.likelihood.affordable(2, 500), 1 + left / 20))
        began = time.perf_counter()
        self.log_density_at(np.tile(self.best, (count, 1)))
        return (time.perf_counter() - began) / count + 2e-7 * self.dimension  # and its proposal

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
        std = self._modes[0].optimum.std
        near = (self._landscape.pressure(self.limits) > NO_PRESSURE).any(axis=0)
        near |= (np.abs(self.limits - self._modes[0].point) < 3 * std).any(axis=0)
        frames = []
        for knee in KNEES if near.any() else KNEES[:1]:
            box = SoftBox(self.limits, std * np.where(near, knee, REMOTE_KNEE))
            points = np.array([mode.point for mode in self._modes])
            modes = unconstrained_modes(self._objective, box, points, std)
            frames.append((whiten(self._objective, box, modes[0]), modes))
        return frames[0] if len(frames) == 1 else max(frames, key=lambda f: self._fidelity(f[0]))

    def _fidelity(self, whitening: Whitening) -> float:
        """How close to a standard normal the posterior is in these coordinates."""
        count = max(self.allowance(self.likelihood.affordable(64, 512), 0.05), 4)
        z = 1.2 * np.random.default_rng(0).standard_normal((count, self.dimension))
        values, log_volume = whitening.constrain(z)
        excess = self.log_density_at(values) + log_volume + 0.5 * (z**2).sum(axis=1)
        return -float(np.abs(excess - np.median(excess)).clip(max=10).mean())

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
            return self.log_density_at(np.hstack([points, np.tile(levels, (len(points), 1))]))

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
        spread = upper_root(clouds[0] - clouds[0].mean(axis=0)).T / np.sqrt(len(clouds[0]))
        self.best[: self.size] = simplex(true, visited[log_density(visited).argmax()], spread)
        return clouds
