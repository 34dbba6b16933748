"""Unconstrained coordinates z in which the Laplace approximation is a standard normal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, stiffened, upper_root
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.fit import leverage
from ppe_framework.optimise.objective import Objective
from ppe_framework.posterior.transforms import SoftBox


@dataclass(frozen=True)
class Peak:
    """A mode in whitened coordinates: roughly `weight` times N(`centre`, `spread` `spread`')."""

    weight: float
    centre: Array
    spread: Array


@dataclass(frozen=True)
class Whitening:
    """z, `(k, n + g)` or `(n + g,)`, to the parameters and the noise levels.

    The parameters are `box` of `centre + spread @ (scales * z)`, and the log levels `level_box` of
    `level_centre + level_spread * z`. The scales follow the levels, by each level's share of the
    precision, `shares`, `(g, n)`. That straightens the funnel between noise and parameters.
    Last, the log levels move by `drift`, `(n, g)`, times the parameters' way from the centre, as
    sigma must with the power in sigma mu^power.
    """

    box: SoftBox
    centre: Array
    spread: Array
    level_box: SoftBox
    level_centre: Array
    level_spread: Array
    shares: Array
    reference: Array  # the log levels at which the scales are 1
    drift: Array

    def constrain(self, z: Any) -> tuple[Any, Any]:
        """The values, and the log Jacobian determinant. It takes JAX arrays too."""
        xp, size = z.__array_namespace__(), len(self.centre)
        if not self.reference.size:
            points, volume = self.box.constrain(self._free_points(z))
            return points, volume + self._log_determinant
        logs, level_volume = self.level_box.constrain(self._free_levels(z))
        scales = self._scales(logs, xp)
        free = self._free_points(scales * z[..., :size])
        (points, volume), logs = self.box.constrain(free), logs + self._drifted(free)
        volume = volume + level_volume + logs.sum(axis=-1) + xp.log(scales).sum(axis=-1)
        return xp.concatenate([points, xp.exp(logs)], axis=-1), volume + self._log_determinant

    def unconstrain(self, values: Array) -> Array:
        """The inverse of `constrain`, `(k, n + g)`, and not finite outside the limits."""
        size = len(self.centre)
        free = self.box.unconstrain(values[:, :size])
        logs = np.log(values[:, size:]) - self._drifted(free)
        lengths = np.linalg.norm(self.spread, axis=1)
        offsets = (free - self.centre) / lengths
        z = offsets @ np.linalg.inv(self.spread / lengths[:, None]).T / self._scales(logs, np)
        levels = (self.level_box.unconstrain(logs) - self.level_centre) / self.level_spread
        return np.hstack([z, levels])

    def pull_back(self, z: Array, gradient: Array) -> Array:
        """The gradient in z of log density plus log volume, from that in the values."""
        size = len(self.centre)
        free_levels = self._free_levels(z)
        logs = self.level_box.constrain(free_levels)[0]
        scales = self._scales(logs, np)
        free = self._free_points(scales * z[:, :size])
        slope, lean, _ = self.box.slopes(free)
        if not self.reference.size:
            return (gradient * slope + lean) @ self.spread
        by_log = gradient[:, size:] * np.exp(logs + self._drifted(free)) + 1
        along = (gradient[:, :size] * slope + lean + by_log @ self.drift.T) @ self.spread * scales
        coupling = ((along * z[:, :size] + 1) * scales**2) @ self.shares.T
        by_log += coupling * np.exp(2 * (self.reference - logs))
        slope, lean, _ = self.level_box.slopes(free_levels)
        return np.hstack([along, (by_log * slope + lean) * self.level_spread])

    @cached_property
    def _log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.spread)[1] + np.log(self.level_spread).sum())

    def _free_points(self, z: Any) -> Any:
        return (self.spread @ z.T).T + self.centre  # by columns, along which NumPy is much faster

    def _drifted(self, free: Any) -> Any:
        return (free - self.centre) @ self.drift if self.drift.any() else 0

    def _free_levels(self, z: Any) -> Any:
        return self.level_centre + self.level_spread * z[..., len(self.centre) :]

    def _scales(self, logs: Any, xp: Any) -> Any:
        rest = np.maximum(1 - self.shares.sum(axis=0), 0)
        return (xp.exp(2 * (self.reference - logs)) @ self.shares + rest) ** -0.5


class Unconstrained:
    """An objective in the coordinates of a box, with the box's Jacobian."""

    def __init__(self, objective: Objective, box: SoftBox) -> None:
        self.objective, self.box = objective, box
        self.lower, self.upper = np.full((2, len(box.knees)), [[-np.inf], [np.inf]])

    def values(self, points: Array) -> Array:
        inside, log_volume = self.box.constrain(points)
        return self.objective.values(self.objective.clip(inside)) - log_volume

    def local(self, points: Array, rough: bool = False) -> Local:
        inside, log_volume = self.box.constrain(points)
        here = self.objective.local(self.objective.clip(inside), rough)
        slope, lean, bend = self.box.slopes(points)
        gradient = here.gradient * slope
        diagonal = np.sqrt(bend + np.maximum(gradient * lean, 0))
        stiffness = diagonal[:, None] * np.eye(len(self.lower))
        root = upper_root(np.concatenate([here.root * slope[:, None], stiffness], axis=1))
        return Local(points.copy(), here.values - log_volume, gradient - lean, root, here.levels)


def unconstrained_modes(objective: Objective, box: SoftBox, points: Array, std: Array) -> Local:
    """The modes nearest to `points` in the box's coordinates, where none lies on an edge."""
    margin = np.minimum(np.minimum(0.3 * std, 0.3 * box.knees), (box.upper - box.lower) / 4)
    inside = np.clip(points, box.lower + margin, box.upper - margin)
    surface = Unconstrained(objective, box)
    return descend(surface, box.unconstrain(inside), tolerance=1e-3, iterations=50)[0]


def inside_spikes(objective: Objective, box: SoftBox, point: Array) -> Local | None:
    """Amid the mass behind `point`, if that stops at an edge where a prior's density is infinite.

    A mass of d^a within d of the edge is, in the box's coordinates, an exponential tail that is
    1/a knees long. It has no mode there, so no descent would find it.
    """
    powers = objective.prior.spike_powers(point) if objective.prior else np.ones(len(point))
    if not (is_spike := powers < 1).any():
        return None
    depths, margin = box.knees / powers, 1e-3 * box.knees
    deep = np.where(point - box.lower < box.upper - point, box.lower - depths, box.upper + depths)
    free = box.unconstrain(point.clip(box.lower + margin, box.upper - margin))
    node = Unconstrained(objective, box).local(np.where(is_spike, deep, free)[None])
    node.root = stiffened(node.root * ~is_spike, is_spike / depths)
    return node


def log_level_law(counts: Array, dofs: Array) -> Array:
    """About the mean and the standard deviation of log(level / its best value), `(2, g)`."""
    return np.array([np.log(counts / dofs) + 1 / dofs, np.sqrt(2 * (1 + 1 / dofs) / dofs)]) / 2


def whiten(objective: Objective, box: SoftBox, mode: Local) -> Whitening:
    """The whitening about `mode`, which is in the box's coordinates."""
    likelihood, size = objective.likelihood, len(mode.points)
    spread = covariance_root(mode.root)
    shares, dofs = np.empty((0, size)), np.empty(0)
    if mode.levels.size:
        rows = likelihood.information(objective.clip(box.constrain(mode.points)[0]))
        rows *= likelihood.weights(mode.levels) * box.slopes(mode.points)[0][:, None]
        matrices = leverage(likelihood, rows, spread)
        # Axes in which the shares are diagonal: exactly for one level, and nearly for several.
        axes = np.linalg.eigh(np.tensordot(np.arange(1, len(matrices) + 1), matrices, 1))[1]
        spread = spread @ axes
        shares = np.maximum(np.einsum("ia,gij,ja->ga", axes, matrices, axes, optimize=True), 0)
        dofs = np.maximum(objective.counts - shares.sum(axis=1), 0.7)
    shift, width = log_level_law(objective.counts, dofs)
    logs = np.log(mode.levels) + shift
    limits = np.log(likelihood.problem.support[:, size:])
    level_box = SoftBox(limits, width)
    margin = 0.2 * level_box.knees
    inside = np.clip(logs, level_box.lower + margin, level_box.upper - margin)
    centre = level_box.unconstrain(inside)
    width = width / np.sqrt(level_box.slopes(centre)[0])
    reference = np.log(mode.levels)
    drift = np.zeros((size, len(reference)))
    if likelihood.is_reweighted and drift.size:
        points = box.constrain(mode.points + 0.3 * np.vstack([spread.T, -spread.T]))[0]
        high, low = np.split(np.log(objective.levels(likelihood.misfit(objective.clip(points)))), 2)
        is_unbounded = np.isinf(limits).all(axis=0)
        drift = np.linalg.solve(spread.T, np.nan_to_num(high - low) / 0.6) * is_unbounded
    return Whitening(box, mode.points, spread, level_box, centre, width, shares, reference, drift)
