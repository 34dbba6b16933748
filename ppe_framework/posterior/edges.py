"""A posterior with hard edges: find a way in, and measure its extent by walking about inside."""

from collections.abc import Callable

import numpy as np

from ppe_framework.base.linear_algebra import triangle
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective

SWEEPS = 120  # of the walkers. More measure the shape better, at their cost


class Violation:
    """Half the sum of squares by which residuals come within `margin` of the noise's edges."""

    def __init__(self, objective: Objective, margin: float) -> None:
        self.likelihood = likelihood = objective.likelihood
        self.lower, self.upper = objective.lower, objective.upper
        self.low, self.high = np.full((2, likelihood.size), [[-np.inf], [np.inf]])
        for part, noise in zip(likelihood.parts, likelihood.noises, strict=True):
            if noise.edges is not None:
                self.low[part.rows] = (noise.mean - noise.edges[1]) / noise.sigma + margin
                self.high[part.rows] = (noise.mean - noise.edges[0]) / noise.sigma - margin

    def values(self, points: Array) -> Array:
        return _half_squares(self._excess(self.likelihood.residuals(points)))

    def local(self, points: Array, rough: bool = False) -> Local:
        residuals, jacobian = self.likelihood.linearise(points)
        excess, jacobian = self._excess(residuals), np.nan_to_num(jacobian, posinf=0, neginf=0)
        gradient = (jacobian @ np.nan_to_num(excess)[..., None])[..., 0]
        root = triangle(jacobian * np.where(excess != 0, 1, 1e-3)[:, None])
        levels = np.empty((len(points), 0))
        return Local(points.copy(), _half_squares(excess), gradient, root, levels)

    def _excess(self, residuals: Array) -> Array:
        return residuals - np.clip(residuals, self.low, self.high)


def _half_squares(excess: Array) -> Array:
    return np.nan_to_num(0.5 * (excess**2).sum(axis=1), nan=np.inf)


def way_in(
    objective: Objective, log_density: Callable[[Array], Array], point: Array
) -> Array | None:
    """A point near `point` at which every value lies inside its noise's edges, if there is one."""
    for margin in 0.3 * 0.1 ** np.arange(8):
        if np.isfinite(log_density(point[None])[0]):
            return point
        surface = Violation(objective, margin)
        point = descend(surface, point[None], tolerance=1e-4 * margin**2)[0].points[0]
    return None


def spread_out(log_density: Callable[[Array], Array], point: Array, spread: Array) -> Array:
    """Rough draws, `(count, n)`, from walkers that start in a tiny ball at `point`.

    Their steps are differences between walkers, so the ball grows to any shape by itself.
    """
    rng, size = np.random.default_rng(0), len(point)
    count = max(64, 6 * size)
    walkers, density = np.tile(point, (count, 1)), np.full(count, log_density(point[None])[0])
    kept = []
    for sweep in range(SWEEPS + 10 * size):
        steps = walkers[rng.permutation(count)] - walkers[rng.permutation(count)]
        steps *= 1.7 / np.sqrt(size) * rng.random((count, 1))
        jitter = rng.standard_normal((count, size)) @ spread.T
        steps += jitter * 10 ** rng.uniform(-6, -1, (count, 1))
        proposed = log_density(walkers + steps)
        taken = np.log(rng.random(count)) < proposed - density
        walkers[taken], density[taken] = (walkers + steps)[taken], proposed[taken]
        if sweep > SWEEPS / 2 + 5 * size and sweep % 5 == 0:
            kept.append(walkers.copy())
    return np.vstack(kept)
