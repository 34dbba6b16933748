"""The Cholesky factor of white noise plus a Markov process, in time proportional to m.

A state of s numbers, each with unit variance, moves on as x[i] = F[i] x[i-1] + fresh noise, and a
value is h[i]' x[i] plus white noise. Kalman's filter gives each value's deviation from what those
before it predict, which is what whitening by Cholesky's factor gives.

Matrices are `(s, s, ..., m)` and vectors `(s, ..., m)`, with a batch of points in the middle.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpttrf, dtbtrs

from ppe_framework.base.types import Array

MOST_CANCELLATION = 1e5  # in the tridiagonal factor, which then still has eleven digits
MANY_POINTS = 100  # from which NumPy's overhead no longer rules a step of the filter
NEARLY_ONE = 1 + 2e-16  # so that exact data leave no matrix exactly singular
HUGE = 1e150  # above it, the product of two values could overflow


class StateSpace:
    """As the classes in `covariances`. The arguments are in the `order` of time, and `transitions`
    is 0 at the start of each series. `white` is a variance.
    """

    @np.errstate(all="ignore")
    def __init__(self, order: Array, transitions: Array, loadings: Array, white: Any) -> None:
        self._order = None if (order[1:] > order[:-1]).all() else order
        self._transitions = transitions
        self._ahead = np.einsum("ij...,i...->j...", transitions, loadings)
        found = _by_band(transitions, loadings, white) if len(loadings) == 1 else None
        variances, self._gains = found or _by_filter(transitions, loadings, white)
        if not (is_valid := (variances > 0) & (variances < np.inf)).all():
            # The points are solved as one system, in which a NaN would spread to the others.
            variances, self._gains = np.where(is_valid, variances, np.nan), _finite(self._gains)
            self._transitions, self._ahead = _finite(transitions), _finite(self._ahead)
        self._widths = np.sqrt(variances)

    @property
    def diagonal(self) -> Array:
        return self._by_row(self._widths)

    def whiten(self, values: Any) -> Array:
        values = self._by_time(values)
        kept = self._transitions - self._gains[:, None] * self._ahead
        return self._by_row((values - self._predicted(kept, values)) / self._widths)

    def colour(self, values: Any) -> Array:
        fresh = self._by_time(values) * self._widths
        return self._by_row(fresh + self._predicted(self._transitions, fresh))

    def _predicted(self, transitions: Array, values: Array) -> Array:
        """Of each value from the state before it, which follows the recursion x[i] = F[i] x[i-1] +
        gain[i] values[i]. For all series and points at once, that is one banded system.
        """
        size, shape = len(transitions), np.broadcast_shapes(values.shape, self._widths.shape)
        band = np.zeros((*shape[len(shape) - self._widths.ndim :], size, 2 * size))
        sources, is_sound = np.empty((*shape, size)), np.abs(values) < HUGE
        values = values if is_sound.all() else np.where(is_sound, values, 0)
        for a in range(size):
            np.multiply(self._gains[a], values, out=sources[..., a])
            for b in range(size):
                np.negative(transitions[a, b, ..., 1:], out=band[..., :-1, b, size + a - b])
        band = band.reshape(-1, 2 * size)
        states = dtbtrs(band.T, sources.reshape(-1, len(band)).T, "L", "N", "U", True)[0]
        states, predicted = states.T.reshape(sources.shape), np.zeros(shape)
        for a in range(size):
            predicted[..., 1:] += self._ahead[a, ..., 1:] * states[..., :-1, a]
        return predicted

    def _by_time(self, values: Array) -> Array:
        return values if self._order is None else values.take(self._order, axis=-1)

    def _by_row(self, values: Array) -> Array:
        if self._order is None:
            return values
        rows = np.empty(values.shape)
        rows[..., self._order] = values
        return rows


def _by_band(transitions: Array, loadings: Array, white: Array) -> tuple[Array, Array] | None:
    """As `_by_filter`, for one state: the values less F times the last are tridiagonal."""
    kept, ratios = np.broadcast_arrays(transitions[0, 0], white / loadings[0] ** 2)
    beside = kept.ravel()[1:] * ratios.ravel()[:-1]
    middle = (1 - kept**2 + ratios).ravel()
    middle[1:] += kept.ravel()[1:] * beside
    if not len(beside):
        return None
    pivots, _, has_failed = dpttrf(middle, beside, overwrite_e=True)
    if has_failed or not (middle < MOST_CANCELLATION * pivots).all():
        return None
    pivots = pivots.reshape(kept.shape)
    return pivots * loadings[0] ** 2, (1 - ratios / pivots) / loadings


def _by_filter(transitions: Array, loadings: Array, white: Array) -> tuple[Array, Array]:
    """Each value's variance given those before it, and the filter's gain.

    The loop runs over the values, for all points at once. For few points the series is cut into
    about sqrt(m) pieces, which are run side by side: first each from nothing, which shows how it
    passes on what is known at its start, and then again from what the pieces before it leave.
    """
    size, (*batch, length) = len(loadings), loadings.shape[1:]
    count = 1 if math.prod(batch) >= MANY_POINTS else math.isqrt(2 * length)
    steps = -(-length // count)

    def in_pieces(values: Array, *leading: int) -> Array:
        """`(steps, *leading, points * count)`."""
        values = np.broadcast_to(values, (*leading, *batch, length))
        if steps * count > length:
            values = values.take(range(steps * count), axis=-1, mode="clip")
        return np.moveaxis(values.reshape(*leading, -1, steps), -1, 0).copy()

    pieces = in_pieces(transitions, size, size), in_pieces(loadings, size), in_pieces(white)
    known = np.zeros((size, size, math.prod(batch), count))
    if count > 1:
        run = _run(*pieces, known.reshape(size, size, -1), np.eye(size)[..., None])[2:]
        ends, moves, informations = (one.reshape(known.shape).transpose(3, 2, 0, 1) for one in run)
        starts, unit = known.transpose(3, 2, 0, 1), np.eye(size)
        for i in range(count - 1):
            passed = np.linalg.solve(NEARLY_ONE * unit - starts[i] @ informations[i], starts[i])
            starts[i + 1] = ends[i] + moves[i] @ passed @ moves[i].mT
    found = _run(*pieces, known.reshape(size, size, -1))[:2]
    variances, gains = (np.moveaxis(one, 0, -1).reshape(-1, *batch, steps * count) for one in found)
    return variances[0, ..., :length], gains[..., :length]


def _run(
    transitions: Array, loadings: Array, white: Array, known: Array, move: Any = None
) -> tuple[Array, ...]:
    """The filter along the first axis. `known` is the part E of the state's covariance that earlier
    values explain. Had it started at E and not at 0, it would end higher by A (1 - E J)^-1 E A',
    where A is the `move`, which is followed if it is given, and J the `information`.
    """
    variances, gains, information = np.empty(white.shape), np.empty(loadings.shape), 0 * known
    for i, (transition, loading) in enumerate(zip(transitions, loadings, strict=True)):
        known = np.einsum("ikn,jkn->ijn", np.einsum("ijn,jkn->ikn", transition, known), transition)
        shared = loading - np.einsum("ijn,jn->in", known, loading)
        np.add(np.einsum("in,in->n", loading, shared), white[i], out=variances[i])
        known += np.divide(shared, variances[i], out=gains[i])[:, None] * shared
        if move is not None:
            move = np.einsum("ijn,jkn->ikn", transition, move)
            seen = np.einsum("ijn,in->jn", move, loading)
            information += seen[:, None] * (seen / variances[i])
            move -= gains[i][:, None] * seen
    return variances, gains, known, move, information


def _finite(values: Array) -> Array:
    return np.where(np.abs(values) < HUGE, values, 0)
