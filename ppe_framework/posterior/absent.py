"""How well a component that is not there can fit noise.

Its shape, such as a peak's place, has no true value, so chi-squared does not describe the gain.
About the simpler fit the model is linear in all else, which makes the gain cheap to simulate: it
is the largest, over the shapes, of the noise's squared length along what that shape adds.
"""

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import lengths, upper_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.likelihood.predictions import ModelValues

SHAPES = 40, 600  # of an expensive model, and of a cheap one
SIMULATIONS = 4000  # which give a p-value of 0.05 to about 0.003
REMOTE = np.geomspace(
    1e-15, 1e15, 31
)  # factors on a parameter, for a fit of noise that has run off
LADDER = np.geomspace(1e-3, 1e3, 25)  # the same near by, in finer steps


def is_idle(likelihood: Likelihood, null: Array, others: Array) -> Array:
    """Which of the model's values, `(n + g,)`, can each go to `others` with the same curve."""
    size, width = likelihood.parameters.model_size, len(likelihood.parameters.names)
    points = np.where(np.eye(size + 1, len(null), -1, dtype=bool), np.nan_to_num(others), null)
    points[1:][~np.isfinite(others[:size])] = null
    centre, *moved = ModelValues(likelihood).values(points[:, :width])
    idle = lengths(moved - centre) <= 1e-7 * (lengths(centre) or 1)
    return np.append(idle & np.isfinite(others[:size]), np.zeros(len(null) - size, dtype=bool))


def absent_parameters(likelihood: Likelihood, null: Array, best: Array) -> Array:
    """Which of the values have no effect at `null`, `(n + g,)`. `best` gives their scale."""
    width, (lower, upper) = len(likelihood.parameters.names), likelihood.problem.support
    steps = 0.1 * np.maximum(np.abs(best), np.abs(null))
    steps = np.minimum(np.where(steps > 1e-9, steps, 0.1), (upper - lower) / 2)
    absent = is_idle(likelihood, null, np.where(null + steps < upper, null + steps, null - steps))
    absent &= is_idle(likelihood, null, best)  # at infinity, only a step back has an effect
    absent[:width] &= ~likelihood.linear_parameters(best[:width])
    return absent


def chance_of_fit(
    likelihood: Likelihood, null: Array, absent: Array, best: Array, gain: float, is_scaled: bool
) -> float | None:
    """That noise raises twice the log likelihood by `gain`, with its level estimated if
    `is_scaled`. None if the `absent` parameters shape nothing.
    """
    rng, size = np.random.default_rng(0), len(likelihood.parameters.names)
    weights = likelihood.weights(null[size:])
    null, absent, best = null[:size], absent[:size], best[:size]
    points = _shapes(likelihood, null, absent, best, rng)
    rows = np.concatenate(
        [likelihood.information(points[s]) for s in likelihood.batches(len(points))]
    )
    rows = rows[np.isfinite(rows).all(axis=(1, 2))] * weights
    varies = ~absent & (lengths(_unit(rows) - _unit(rows[:1])) > 1e-6).any(axis=0)
    if not varies.any():
        return None
    kept = _basis(rows[:1, ~varies & ~absent])[0]
    added = _unit(rows[:, varies])
    added -= added @ kept.T @ kept
    lower, upper = likelihood.problem.support[:, :size][:, varies] == null[varies]
    sign = float((1.0 * lower - upper).sum()) if varies.sum() == 1 else 0
    added = _unit(added) * (lengths(added) > 1e-9)[..., None] if sign else _basis(added)
    # Only the noise's part along these directions matters, and the length of the rest.
    flat = added.reshape(-1, likelihood.size)
    if len(flat) < likelihood.size:
        flat = upper_root(flat.T).T
    elif len(kept):
        flat = flat @ np.linalg.svd(kept)[2][np.linalg.matrix_rank(kept) :].T
    rest = likelihood.size - np.linalg.matrix_rank(kept) - flat.shape[1]
    exceeding = 0
    for some in chunks(SIMULATIONS, len(flat), 1_000_000):
        noise = rng.standard_normal((len(range(SIMULATIONS)[some]), flat.shape[1]))
        along = (noise @ flat.T).reshape(len(noise), *added.shape[:2])
        gains = ((np.maximum(sign * along, 0) if sign else along) ** 2).sum(axis=2).max(axis=1)
        if is_scaled:
            squares = np.vecdot(noise, noise) + 2 * rng.gamma(max(rest, 0) / 2, size=len(noise))
            gains = -likelihood.size * np.log1p(-gains / squares)
        exceeding += int((~(gains < gain)).sum())
    return (exceeding + 1) / (SIMULATIONS + 1)


def _shapes(
    likelihood: Likelihood, null: Array, absent: Array, best: Array, rng: np.random.Generator
) -> Array:
    """Points at `null` whose `absent` parameters are spread evenly over how the shape changes."""
    count, limits = likelihood.affordable(*SHAPES), likelihood.limits
    points = np.tile(null, (count, 1))
    for j in np.flatnonzero(absent):
        centre, scale = best[j], abs(best[j]) or 1
        steps = scale * np.append(-LADDER, LADDER)
        # A fit of noise may have run off, but far values can hang a model that takes no batch.
        remote = scale * np.append(-REMOTE, REMOTE) if likelihood.is_batched else steps
        values = np.concatenate([centre + steps, steps, remote]).clip(*limits[:, j])
        for wanted in (count // 4, count // 4, count):
            values = np.unique(values)
            way = _way(likelihood, np.where(absent, best, null), absent, int(j), values)
            even = np.interp((np.arange(wanted) + 0.5) / wanted * way[-1], way, values)
            values = np.append(values, even)
        points[:, j] = rng.permutation(even)
    points[0, absent] = best[absent]
    return points


def _way(likelihood: Likelihood, point: Array, absent: Array, j: int, values: Array) -> Array:
    """The angle through which the component's shape turns as parameter `j` takes `values`."""
    points = np.where(np.arange(len(point)) == j, values[:, None], point)
    rows = np.concatenate(
        [ModelValues(likelihood).jacobian(points[s]) for s in likelihood.batches(len(points))]
    )
    return np.append(0, lengths(np.diff(_unit(rows[:, ~absent]), axis=0)).max(axis=1).cumsum())


def _unit(rows: Array) -> Array:
    return np.nan_to_num(rows / lengths(rows)[..., None], posinf=0, neginf=0)


def _basis(rows: Array) -> Array:
    """Orthonormal rows that span each of `rows`, `(k, n, m)`, padded with zeros."""
    _, sizes, axes = np.linalg.svd(_unit(rows), full_matrices=False)
    return axes * (sizes > 1e-7)[..., None]
