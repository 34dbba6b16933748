"""A path as a distribution that follows the posterior's ridge, however thin and curved."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array
from ppe_framework.numerics.walk import ProfilePath
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.profile_paths import others_root, subdivide
from ppe_framework.posterior.modes import Mode
from ppe_framework.posterior.whitening import log_level_law

MAX_RIDGES = 8  # each follows another bend, and slows every draw
DEPARTURE = 0.03  # from the Laplace approximation, beyond which a path is worth following
STRAY = 4.0  # in the log density over Laplace's, where his draws would hardly reach
FLATTENING = 0.75  # a power on the segments' masses, so that the tails get more than their share


class Ridge:
    """Coordinates along and across the path of parameter `index`.

    A point is its `position`, which is that parameter's value, and standardised `offsets` of the
    other parameters and the levels from their best there. Offsets are `(k, n + g - 1)`, and are
    close to standard normal wherever on the ridge the point is. `log_mass` is the ridge's share
    of the posterior, up to a constant.
    """

    def __init__(self, objective: Objective, path: ProfilePath) -> None:
        nodes, self.index = path.nodes, path.index
        self._knots, self._path = path.positions, nodes.points
        self._slopes = np.diff(self._path, axis=0) / np.diff(self._knots)[:, None]
        size = self._path.shape[1]
        self._others = np.arange(size) != self.index
        roots = others_root(objective, nodes, np.full(len(nodes), self.index))
        roots = upper_root(roots[:, :, self._others]) if size > 1 else roots[:, :0, :0]
        # Each segment takes its cross-section from its denser end.
        ends = np.arange(len(nodes) - 1) + (np.diff(path.log_density) > 0)
        spreads = covariance_root(roots[ends]) if size > 1 else roots[ends]
        self._spreads, self._roots = spreads, np.linalg.inv(spreads)
        self._log_volumes = np.linalg.slogdet(spreads)[1]
        dofs = np.maximum(objective.counts - size + 1, 1)
        self._log_levels = np.log(nodes.levels[ends])
        self._level_shift, self._level_width = log_level_law(objective.counts, dofs)
        # Parameters widen with the noise as far as the data, and not a prior, hold them.
        self._coupling = objective.likelihood.parameters.flat.mean() / max(len(dofs), 1)
        masses = path.log_masses()
        self.log_mass = float(np.logaddexp.reduce(masses))
        lengths = np.log(np.diff(self._knots))
        reach = np.log(np.maximum(np.abs(self._knots[ends] - path.origin), path.std))
        flattened = FLATTENING * (masses - lengths + reach) + lengths - reach
        self._chances = np.exp(flattened - np.logaddexp.reduce(flattened))
        self._log_heights = np.log(self._chances) - lengths

    def sample_positions(self, count: int, rng: np.random.Generator) -> Array:
        """From the marginal density, a little flattened."""
        return np.interp(rng.random(count), np.append(0, np.cumsum(self._chances)), self._knots)

    def place(self, positions: Array, offsets: Array) -> Array:
        """The values, `(k, n + g)`, at these coordinates."""
        segments, points = self._locate(positions)
        across, levels = np.split(offsets, [points.shape[1] - 1], axis=1)
        logs = self._level_shift + self._level_width * levels
        across = across * np.exp(self._coupling * logs.sum(axis=1, keepdims=True))
        points[:, self._others] += _apply(self._spreads, segments, across)
        return np.hstack([points, np.exp(self._log_levels[segments] + logs)])

    def measure(self, values: Array) -> tuple[Array, Array]:
        """The offsets of `values`, and the log density there, bar that of the offsets."""
        positions = values[:, self.index]
        segments, centres = self._locate(positions)
        size = centres.shape[1]
        logs = np.log(values[:, size:]) - self._log_levels[segments]
        widening = self._coupling * logs.sum(axis=1)
        across = _apply(self._roots, segments, (values[:, :size] - centres)[:, self._others])
        levels = (logs - self._level_shift) / self._level_width
        volume = self._log_volumes[segments] + (size - 1) * widening
        volume += np.log(values[:, size:] * self._level_width).sum(axis=1)
        on_ridge = (positions >= self._knots[0]) & (positions <= self._knots[-1])
        density = np.where(on_ridge, self._log_heights[segments] - volume, -np.inf)
        return np.hstack([across * np.exp(-widening)[:, None], levels]), density

    def _locate(self, positions: Array) -> tuple[Array, Array]:
        segments = (np.searchsorted(self._knots, positions) - 1).clip(0, len(self._knots) - 2)
        starts, slopes = (rows.T.take(segments, axis=1) for rows in (self._path, self._slopes))
        centres = (starts + (positions - starts[self.index]) * slopes).T
        centres[:, self.index] = positions
        return segments, centres


def find_ridges(objective: Objective, modes: list[Mode], limits: Array, nodes: int) -> list[Ridge]:
    """The paths that depart most from their mode's Laplace approximation, in `nodes` each."""
    scored = []
    for mode in modes:
        share = min(1, np.exp(mode.log_mass - modes[0].log_mass))
        for path in (_within(path, limits) for path in mode.paths):
            if len(path.nodes) > 2 and (score := _departure(mode, path)) > DEPARTURE:
                scored.append((score * np.sqrt(share), path))
    paths = [path for _, path in sorted(scored, key=lambda pair: -pair[0])[:MAX_RIDGES]]
    for _ in range(3):
        paths = subdivide(objective, paths, [_wanted_nodes(path, nodes) for path in paths])
    return [Ridge(objective, path) for path in paths]


def _wanted_nodes(path: ProfilePath, nodes: int) -> Array:
    """Places that cut each segment into its share of `nodes`, and at most six, pieces."""
    reach = np.abs(path.positions[1:] - path.origin) + path.std
    weights = path.shares() ** 0.4 * np.diff(path.positions) / reach
    pieces = np.ceil(nodes * weights / weights.sum()).clip(1, 6 if len(path.nodes) < nodes else 1)
    cuts = np.arange(1, 6) / pieces[:, None]
    return (np.arange(len(pieces))[:, None] + cuts)[cuts < 1]


def _within(path: ProfilePath, limits: Array) -> ProfilePath:
    """The path up to the first node beyond each limit."""
    low, high = np.searchsorted(path.positions, limits[:, path.index])
    rows = slice(max(low - 1, 0), high + 1)
    return replace(path, nodes=path.nodes[rows], log_density=path.log_density[rows])


def stray_mass(mode: Mode) -> float:
    """The share of a mode's mass that draws from its Laplace approximation would hardly reach."""
    shares = [0.0]
    for path in (_within(path, mode.limits) for path in mode.paths):
        stray = _excess(mode, path) > STRAY
        shares.append(float(path.shares() @ (stray[:-1] & stray[1:])))
    return max(shares)


def _departure(mode: Mode, path: ProfilePath) -> float:
    """Roughly the share of the variance that the Laplace approximation misses."""
    shortfall = -np.expm1(-np.maximum(_excess(mode, path) - 0.5, 0))
    lost = shortfall * (1 + ((path.positions - path.origin) / path.std) ** 2) + 0.01
    return float(path.shares() @ np.sqrt(lost[:-1] * lost[1:]) - 0.01)


def _excess(mode: Mode, path: ProfilePath) -> Array:
    """The log density at each node, over what the Laplace approximation gives it."""
    nodes, optimum = path.nodes, mode.optimum
    return mode.objective.bowl(optimum, nodes.points) - (nodes.values - optimum.values)


def _apply(matrices: Array, which: Array, vectors: Array) -> Array:
    """`matrices[which[i]] @ vectors[i]`, without a copy of a large matrix for every row."""
    if vectors.shape[1] <= 8:
        return np.einsum("jik,jk->ik", matrices.T.take(which, axis=2), vectors.T).T
    products, order = np.empty(vectors.shape), which.argsort()
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(which[order]))) if len(order) else ():
        products[rows] = vectors[rows] @ matrices[which[rows[0]]].T
    return products
