"""The constant that a joint density lacks, and the share of it that bounds leave."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, gammaln

from ppe_framework.base.evidence import Evidence
from ppe_framework.base.types import Array

LogDensity: TypeAlias = Callable[[Array], Array]

DOF = 3  # fewer cover heavier tails, and waste more draws on a Gaussian
STANDARD_ERRORS = 4  # from 0, before a constant is believed: fewer would disturb normalised priors
ROUNDS, PILOT = 12, 2000  # of adaptation, and draws in each: more reach bounds further in a tail


class _Cover(NamedTuple):
    """A Student's t distribution with few degrees of freedom."""

    centre: Array
    root: Array

    @classmethod
    def over(cls, draws: Array) -> "_Cover":
        low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        bulk = ((draws - centre) / (high - low)).clip(-2, 2)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(bulk.T)))
        return cls(centre, root * (high - low)[:, None])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, len(self.centre)))
        return self.centre + normal / np.sqrt(rng.chisquare(DOF, (count, 1)) / DOF) @ self.root.T

    def log_odds(self, log_density: LogDensity, points: Array) -> Array:
        size, whitened = len(self.centre), (points - self.centre) @ np.linalg.inv(self.root).T
        peak = gammaln((DOF + size) / 2) - gammaln(DOF / 2) - size / 2 * np.log(DOF * np.pi)
        fall = (DOF + size) / 2 * np.log1p(np.vecdot(whitened, whitened) / DOF)
        own = peak - np.log(self.root.diagonal()).sum() - fall
        return np.fmax(log_density(points) - own, -np.inf)


def inside(log_density: LogDensity, lower: Array, upper: Array) -> LogDensity:
    """The same between the limits, and never called outside them."""

    def limited(points: Array) -> Array:
        kept = ((points >= lower) & (points <= upper)).all(axis=1)
        density = np.full(len(points), -np.inf)
        if kept.any():
            density[kept] = np.reshape(log_density(points[kept]), -1)
        return density

    return limited


@np.errstate(all="ignore")
def log_integral(log_density: LogDensity, draws: Array) -> Evidence:
    """Of the density that `draws`, `(k, n)`, are from, by bridge sampling.

    It is 0 unless they show otherwise.
    """
    count, cover = len(draws), _Cover.over(draws)
    points = np.vstack([draws, cover.sample(count, np.random.default_rng(0))])
    odds = cover.log_odds(log_density, points)
    if len(finite := odds[np.isfinite(odds)]) <= count:
        return Evidence(0.0)

    # With the right constant, the odds put half of all the points down to the density.
    def excess(constant: float) -> float:
        return expit(odds - constant).sum() - count

    def variance(constant: float) -> float:
        chances = expit(odds - constant)
        return max(1 / (chances @ (1 - chances)) - 2 / count, 0)

    found = brentq(excess, finite.min() - 40, finite.max() + 40, xtol=1e-6)
    error = float(np.sqrt(variance(found)))
    return Evidence(float(found), error) if abs(found) > STANDARD_ERRORS * error else Evidence(0.0)


@np.errstate(all="ignore")
def log_mass(
    log_density: LogDensity, rough: Array, limits: Array, count: int, rng: np.random.Generator
) -> Evidence:
    """Between `limits`, `(2, n)`, by importance sampling that adapts from `rough` draws."""
    density, cover = inside(log_density, *limits), _Cover.over(rough)
    spread = np.sqrt(np.vecdot(cover.root, cover.root))
    root = cover.root * np.minimum(1, (limits[1] - limits[0]) / spread)[:, None]
    cover = _Cover(cover.centre.clip(*limits), root)
    for _ in range(ROUNDS):
        odds = cover.log_odds(density, points := cover.sample(PILOT, rng))
        if (usable := np.isfinite(odds)).sum() > 10 * len(spread):
            # The largest weights count alike, so that a few points can't collapse the cover.
            ceiling = np.sort(odds[usable])[-5 * len(spread)]
            weights = np.exp(np.minimum(odds - ceiling, 0))
            cover = _Cover.over(rng.choice(points, PILOT, p=weights / weights.sum()))
    return Evidence.of_weights(cover.log_odds(density, cover.sample(count, rng)))
