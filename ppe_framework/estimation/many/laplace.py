"""The marginal posteriors of many well-determined sets, without draws.

Each parameter is followed outwards with the others at their best, and those are integrated out
by Laplace's method, as Tierney and Kadane (1986) do. The density at a few nodes, over that of the
linear answer, is then so smooth that a spline carries it to every quantile.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, gammaln, ndtr, ndtri, stdtrit

from ppe_framework.base.batches import chunks
from ppe_framework.base.limits import are_inside
from ppe_framework.base.quadratics import diagonal, dot, inverse, solve_positive, taken
from ppe_framework.base.types import Array
from ppe_framework.estimation.many.surface import SetExpansion, SetSurface
from ppe_framework.optimise.many.information import axes_of, expand_inside

NODES = np.array([-3.2, -1.6, 0, 1.6, 3.2])  # as quantiles of a Gaussian. Each costs an evaluation
LEAST = np.array([-7.5, -1.6, 0, -1.6, -7.5])[:, None]  # log ratios that the spline is trusted with
MOST = np.array([2, 0.9, 0, 0.9, 2])[:, None]  # and the same from above
EDGES = np.linspace(-4.5, 4.5, 37)  # of the cells of a marginal. More are finer, and slower
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
MOST_SKEW, MOST_TILT = 0.35, 0.25  # per u. More answers more sets, with errors of over 0.05 u
FEWEST_DOF = 3  # with fewer, the posterior has no variance
STEP = 0.1  # standard uncertainties, of the differences for third derivatives
CORRECTIONS = 30  # Newton's steps at a node. A set that needs more is far from Gaussian
SETTLED = np.array([0.1, 0.02, 0.02, 0.02, 0.1])  # what may be left to gain at each node
AT_ONCE = 4000  # sets: more leave the cache, and fewer add NumPy's overhead


class Posteriors(NamedTuple):
    """`mode`, `mean` and `std` are `(k, n)`, with one more for a noise level. `scores`,
    `(tails, k, n)`, are the quantiles less the mean, over the std.

    The data set `fitted` parameters. `cov`, `(k, m, m)`, is the model's parameters' at the mode.
    """

    mode: Array
    mean: Array
    std: Array
    scores: Array
    fitted: Array
    cov: Array
    is_sound: Array


def marginal_posteriors(surface: SetSurface, tails: Array) -> Posteriors:
    size, count = len(surface.points) + surface.curves.has_level, len(surface.sets)
    scores = np.zeros((len(tails), count, size), np.float16)  # to 0.001 u
    moments, fitted, is_sound = np.ones((3, count, size)), np.ones(count), np.ones(count, bool)
    cov = np.empty((count, *[len(surface.points)] * 2))
    for some in chunks(count, 1, AT_ONCE):
        found = _marginals(surface[some], tails)
        mode, mean, std, quantiles, fitted[some], cov[some], is_sound[some] = found
        moments[:, some] = mode.T, mean.T, std.T
        scores[:, some] = ((quantiles - mean[:, None]) / std[:, None]).transpose(1, 2, 0)
    is_sound &= np.isfinite(scores).all(axis=(0, 2))
    return Posteriors(moments[0], moments[1], moments[2], scores, fitted, cov, is_sound)


def _marginals(surface: SetSurface, tails: Array) -> tuple[Array, ...]:
    """The fields of `Posteriors`, with the parameters first and the sets last."""
    mode, is_sound = surface.find_mode()
    centre, size = surface.at(mode), len(mode)
    counts, has_level = surface.counts, surface.curves.has_level
    dofs = counts - size if has_level else np.full(len(counts), np.inf)
    cov = inverse(centre.curvature)[0] * (counts / dofs if has_level else 1)
    std, stretches = np.sqrt(diagonal(cov)), _stretches(dofs)
    skews, tilts, observed = _third_order(surface, mode, cov)
    is_sound &= (dofs >= FEWEST_DOF) & ((abs(skews) < MOST_SKEW) & (abs(tilts) < MOST_TILT)).all(
        axis=0
    )
    nodes = _student(NODES[:, None] + 0 * counts, stretches)
    rows: list[tuple[Array, ...]] = []
    reference = np.where(np.isinf(dofs), nodes**2 / 2, (dofs + 1) / 2 * np.log1p(nodes**2 / dofs))
    for j, (skew, tilt) in enumerate(zip(skews, tilts, strict=True)):

        def place(t: Array, j: int = j, skew: Array = skew + 1e-12) -> Array:
            return mode[j] + std[j] * np.expm1(skew * t) / skew

        ratios = _follow(surface, mode, centre, j, place(nodes), is_sound) + reference
        ratios += skew * nodes + tilt * nodes / (1 + nodes**2 / counts * has_level)
        ratios -= ratios[len(NODES) // 2]
        is_sound &= ((ratios >= LEAST) & (ratios <= MOST)).all(axis=0)
        masses = np.diff(ndtr(EDGES))[:, None] * np.exp(_spline() @ np.where(is_sound, ratios, 0))
        masses /= masses.sum(axis=0)
        shifts = place(MIDDLES[:, None] * np.exp(stretches)) - mode[j]
        shift = dot(masses, shifts)
        spread = np.sqrt((dot(masses, shifts**2) - shift**2) / (1 + np.diff(EDGES)[0] ** 2 / 12))
        rows.append(
            (mode[j], mode[j] + shift, spread, place(_student(_inverse(masses, tails), stretches)))
        )
    fitted = (inverse(centre.curvature)[0] * centre.information).sum(axis=(0, 1))
    if has_level:
        fitted *= counts / centre.squares
        rows.append(_level(centre, counts, counts - fitted, tails))
    return *map(np.array, zip(*rows, strict=True)), fitted, observed.T, is_sound


def _third_order(surface: SetSurface, mode: Array, cov: Array) -> tuple[Array, Array, Array]:
    """For each parameter, `(n, k)`, over one standard uncertainty along its path: the growth of
    its log width, and the slope that Gauss and Newton's curvature leaves out of its log density.

    The same differences give the covariance from the true curvature, which comes last.
    """
    curves = surface.curves
    centre, paths = curves.expand(mode, surface.data), cov / np.sqrt(diagonal(cov))[:, None]
    variances = curves.variances(centre.cost, surface.sets, len(mode))

    def changes(direction: Array) -> Any:
        """The gradient's second derivative, the curvature's first, and what the curvature lacks."""
        high, low = (
            expand_inside(curves, surface.data, mode + step * direction, mode, surface.limits)
            for step in (STEP, -STEP)
        )
        bend = (high.gradient + low.gradient - 2 * centre.gradient) / STEP**2
        growth = (high.curvature - low.curvature) / (2 * STEP)
        lack = (high.gradient - low.gradient) / (2 * STEP) - (centre.curvature * direction).sum(1)
        return bend / variances, growth / variances, lack / variances

    # The gradient of the log determinant of the true curvature, less that of Gauss and Newton's.
    excess, precision = np.zeros(mode.shape), inverse(cov)[0]
    found = list(map(changes, axes := axes_of(cov)))
    for axis, (bend, growth, _) in zip(axes, found, strict=True):
        excess += bend - (growth * cov).sum(axis=(0, 1)) * (precision * axis).sum(axis=1)
    skews, tilts = np.empty((2, *mode.shape))
    for j, path in enumerate(paths):
        bend, growth, _ = changes(path) if j else found[0]
        along = dot((growth * path).sum(axis=1), path)
        skews[j], tilts[j] = -along / 2, (dot(bend - excess, path) - along) / 2
    lacks = np.einsum("aik,bik->abk", axes, [lack for *_, lack in found])
    whitened = inverse(np.eye(len(mode))[..., None] + (lacks + lacks.swapaxes(0, 1)) / 2)[0]
    return skews, tilts, np.einsum("aik,ajk->ijk", axes, np.einsum("abk,bjk->ajk", whitened, axes))


def _follow(
    surface: SetSurface, mode: Array, centre: SetExpansion, j: int, places: Array, is_sound: Array
) -> Array:
    """The log marginal density of the j-th parameter at `places`, `(nodes, k)`, or else NaN."""
    densities, middle = np.full(places.shape, np.nan), len(NODES) // 2
    unit = np.eye(len(mode))[j, :, None]

    def visit(node: int, points: Array, directions: Array, sets: Array) -> Array:
        """Move `points` and `directions` to the node. Returns the sets that settle there."""
        points += directions * (places[node] - points[j])
        going = sets
        for _ in range(CORRECTIONS):
            if not len(going := going[are_inside(points[:, going], surface.limits)]):
                break
            here = taken(centre, going) if node == middle else surface.at(points[:, going], going)
            vectors = np.stack([here.gradient, np.broadcast_to(unit, here.gradient.shape)], axis=1)
            solved, pivots = solve_positive(here.curvature, vectors)
            directions[:, going] = direction = solved[:, 1] / solved[j, 1]
            step = direction * solved[j, 0] - solved[:, 0]
            gain = -dot(step, here.gradient) / 2
            volume = np.log(pivots).sum(axis=0) + np.log(solved[j, 1])
            density = gain - here.value + here.log_jeffreys - volume / 2
            densities[node, going] = np.where(gain < SETTLED[node], density, np.nan)
            points[:, going] += step
            going = going[gain >= SETTLED[node]]
        return sets[np.isfinite(densities[node, sets])]

    first = np.zeros(mode.shape)
    sound = visit(middle, mode.copy(), first, np.flatnonzero(is_sound))
    for outwards in (range(middle - 1, -1, -1), range(middle + 1, len(NODES))):
        points, directions, sets = mode.copy(), first.copy(), sound
        for node in outwards:
            sets = visit(node, points, directions, sets)
    return densities


def _level(centre: SetExpansion, counts: Array, dofs: Array, tails: Array) -> tuple[Array, ...]:
    """Its square is the squares over chi-squared, but for what a prior on the others changes."""
    distinct, kinds = np.unique(np.nan_to_num(dofs).round().clip(FEWEST_DOF), return_inverse=True)
    mean = np.exp(gammaln((distinct - 1) / 2) - gammaln(distinct / 2)) / np.sqrt(2)
    mean, square = mean[kinds], 1 / (distinct[kinds] - 2)

    def levels(shares: Array) -> Array:
        return (chdtri(distinct, shares[:, None]) ** -0.5)[:, kinds]

    if not centre.pull.any():
        quantiles = levels(tails)
    else:
        cells, plain = levels(ndtr(MIDDLES)), np.diff(ndtr(EDGES))[:, None]
        ratios = np.array([_level_density(centre, counts, cell) for cell in cells])
        ratios -= (counts - distinct[kinds]) * np.log(cells)
        masses = plain * np.exp(ratios - ratios.max(axis=0))
        masses /= masses.sum(axis=0)
        mean = mean * dot(masses, cells) / dot(plain, cells)
        square = square * dot(masses, cells**2) / dot(plain, cells**2)
        quantiles = np.exp(_interpolated(np.log(cells), _inverse(masses, tails)))
    root = np.sqrt(centre.squares)
    return root / np.sqrt(dofs), root * mean, root * np.sqrt(square - mean**2), root * quantiles


def _level_density(centre: SetExpansion, counts: Array, level: Array) -> Array:
    """The log of the parameters' integral, at a `level` in units of the root of the squares.

    The higher it is, the further the prior pulls them from least squares.
    """
    change = (level**-2 - counts) / centre.squares
    gradient = centre.pull * change * centre.squares / counts
    solved, pivots = solve_positive(
        centre.curvature + change * centre.information, gradient[:, None]
    )
    return (dot(solved[:, 0], gradient) - np.log(pivots).sum(axis=0)) / 2


def _inverse(masses: Array, tails: Array) -> Array:
    """Where the cells' `masses` add up to each of `tails`, on the scale of `EDGES`."""
    scores, targets = ndtri(np.cumsum(masses, axis=0)[:-1]), ndtri(tails)[:, None]
    after = (scores < targets[:, None]).sum(axis=1, dtype=np.int8).clip(1, len(scores) - 1)
    low, high = (np.take_along_axis(scores, at, axis=0) for at in (after - 1, after))
    return EDGES[after] + (targets - low) / (high - low) * np.diff(EDGES)[0]


def _stretches(dofs: Array) -> Array:
    """The log of Student's quantile over the Gaussian's at `MIDDLES`, `(cells, k)`."""
    distinct, kinds = np.unique(dofs, return_inverse=True)
    return np.log(stdtrit(distinct, ndtr(MIDDLES[:, None])) / MIDDLES[:, None])[:, kinds]


def _student(scores: Array, stretches: Array) -> Array:
    """Student's quantiles, from the Gaussian's, `(any, k)`."""
    return scores * np.exp(_interpolated(stretches, scores))


def _interpolated(table: Array, scores: Array) -> Array:
    """From values at `MIDDLES`, `(cells, k)`, to those at `scores`, `(any, k)`."""
    places = np.nan_to_num((scores - MIDDLES[0]) / np.diff(EDGES)[0])
    below = places.clip(0, len(MIDDLES) - 2).astype(int)
    low, high = (np.take_along_axis(table, at, axis=0) for at in (below, below + 1))
    return low + (places - below) * (high - low)


@cache
def _spline() -> Array:
    """From values at `NODES` to those at `MIDDLES`. It goes on straight beyond the last."""
    from scipy.interpolate import CubicSpline

    spline, inside = CubicSpline(NODES, np.eye(len(NODES))), MIDDLES.clip(NODES[0], NODES[-1])
    return spline(inside) + (MIDDLES - inside)[:, None] * spline(inside, 1)
