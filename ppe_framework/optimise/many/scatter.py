"""The noise of k data sets of m values, where least squares is maximum likelihood.

Arrays are `(m, k)`. `data` are those that differ between the sets, with y first, and the methods
take them as arguments, so that any of the sets can be picked out, or handed to a compiler.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ppe_framework.base.batches import order_for
from ppe_framework.base.quadratics import dot
from ppe_framework.base.types import Array
from ppe_framework.data.each import Each, mapped, of_set, of_sets, own_parts
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise, are_independent
from ppe_framework.noise.binding import bind


class Score(NamedTuple):
    """The slopes of the model, through `weigh` and times `factor`, are those of `residuals`.

    The cost is the sum of `terms`, or if those are None, of the squared residuals.
    """

    residuals: Any
    weigh: Callable[[Any], Any]
    factor: Any = 1.0
    terms: Any = None

    @property
    def cost(self) -> Any:
        return dot(self.residuals, self.residuals) if self.terms is None else self.terms.sum(axis=0)

    @property
    def roots(self) -> Array:
        """The signed roots of the terms, which are nearer to Gaussian than the residuals are."""
        if self.terms is None:
            return self.residuals
        return np.copysign(np.sqrt(abs(self.terms)), self.residuals)


class Scatter(Protocol):
    """`is_portable` says that `score` runs in any array namespace, and needs only `data` and what
    is `shared`.
    """

    data: list[Array]
    shared: Any
    noise: Noise
    is_portable: bool

    def score(self, values: Any, data: Sequence[Any], xp: Any = np) -> Score: ...

    def plain(self, data: Sequence[Array]) -> tuple[Array, Callable[[Array], Array]]:
        """y on the scale of the model's values, and a `weigh` that needs no prediction."""


class WeightedScatter:
    """Additive and independent. `weights` are a number, `(m, 1)` or `(m, k)`, and 0 for a gap."""

    is_portable = True

    def __init__(self, y: Array, weights: Array, noise: Noise) -> None:
        self.noise = noise
        self.shared = weights if weights.shape[1:] in ((), (1,)) else None
        self.data = [y] if self.shared is not None else [y, weights]

    def score(self, values: Any, data: Sequence[Any], xp: Any = np) -> Score:
        weights = data[1] if self.shared is None else self.shared
        if weights.ndim:
            return Score((values - data[0]) * weights, lambda row: row * weights)
        residuals = values - data[0]
        return Score(residuals if weights == 1 else residuals * weights, lambda row: row, weights)

    def plain(self, data: Sequence[Array]) -> tuple[Array, Callable[[Array], Array]]:
        weights = data[1] if self.shared is None else self.shared
        return data[0], (lambda row: row * weights) if weights.ndim else (lambda row: row)


class Whitened:
    """Additive and correlated, in the same way for all the sets."""

    is_portable, shared = False, None

    def __init__(self, y: Array, noise: Noise) -> None:
        self.data, self.noise = [y], noise

    def score(self, values: Any, data: Sequence[Any], xp: Any = np) -> Score:
        return Score(self._weigh(values - data[0]), self._weigh)

    def plain(self, data: Sequence[Array]) -> tuple[Array, Callable[[Array], Array]]:
        return data[0], self._weigh

    def _weigh(self, row: Array) -> Array:
        return self.noise.whiten(row.T).T


class Scored:
    """Independent, with weights that follow the prediction: Fisher's scoring.

    `noise` is bound to the values of all the sets, among which each of y has its `places`.
    """

    def __init__(self, y: Array, noise: Noise, places: Array, kept: Array | None) -> None:
        self.noise, self._has_gaps, self.shared = noise, kept is not None, type(noise)
        self.places = places
        self._is_shared = noise.thinned(places[:, :1].T) is noise
        self.is_portable = self._is_shared and hasattr(noise, "scoring")
        self.data = [y] + ([] if kept is None else [kept]) + ([] if self._is_shared else [places])

    def score(self, values: Any, data: Sequence[Any], xp: Any = np) -> Score:
        noise, y = self._of(data), data[0]
        if self.is_portable:  # a curve that the sets share has the same weights for all
            values = xp.broadcast_to(values, np.broadcast_shapes(np.shape(values), (len(y), 1)))
            terms, residuals, weights = noise.scoring(values, y, xp)
        else:
            values = xp.broadcast_to(values, y.shape)
            pulls, rows = noise.pull(values.T, y.T, np.ones((y.shape[1], 1, len(y))))
            terms, residuals, weights = noise.residuals(values.T, y.T).T ** 2, pulls.T, rows[:, 0].T
        if self._has_gaps:
            terms, residuals, weights = (
                xp.where(data[1], a, 0) for a in (terms, residuals, weights)
            )
        return Score(residuals, lambda row: row * weights, 1.0, terms)

    def plain(self, data: Sequence[Array]) -> tuple[Array, Callable[[Array], Array]]:
        y = self._of(data).observed(data[0].T).T
        return y, (lambda row: row * data[1]) if self._has_gaps else (lambda row: row)

    def _of(self, data: Sequence[Array]) -> Any:
        return self.noise if self._is_shared else self.noise.thinned(data[-1].T)


def scatter_of(model: Any, y: Array, masked: Array | None) -> Scatter | None:
    """For the noise `model` and y, `(k, ...)`. It raises if any set is no data for that noise."""
    first = _observations(y[:1], None if masked is None else masked[:1])
    noise = bind(of_set(model, 0), first)
    is_independent = are_independent(noise, first.size)
    if noise.additive and masked is None and not own_parts(model):
        values = transposed(y)
        values = values - np.reshape(noise.mean, (-1, 1)) if np.any(noise.mean) else values
        if not is_independent:
            return Whitened(values, noise)
        weights = noise.whiten(np.ones(first.size))
        return WeightedScatter(
            values, weights[0] if np.ptp(weights) == 0 else weights[:, None], noise
        )
    if not is_independent:
        return None
    whole = _observations(y, masked)
    noise = bind(_end_to_end(model, y.shape), whole)
    if noise.additive:
        parts = np.zeros((2, len(whole.kept)))
        kept = slice(None) if masked is None else whole.kept
        parts[0, kept], parts[1, kept] = (
            whole.values - noise.mean,
            noise.whiten(np.ones(whole.size)),
        )
        values, weights = map(transposed, parts.reshape(2, len(y), -1))
        return WeightedScatter(values, weights, noise)
    if noise.thinned(np.arange(first.size)) is None:
        return None
    if masked is None:
        return Scored(transposed(y), noise, np.arange(whole.size).reshape(len(y), -1).T, None)
    places = np.maximum(np.cumsum(whole.kept) - 1, 0).reshape(len(y), -1)
    kept = whole.kept.reshape(len(y), -1).T.copy(order_for(places.shape[1]))
    return Scored(transposed(whole.values[places]), noise, places.T, kept)


def accepted_sets(model: Any, y: Array, masked: Array | None) -> Array:
    """Which sets are data that the noise `model` can have given, found by halving."""
    try:
        bind(
            _end_to_end(model, y.shape) if len(y) > 1 else of_set(model, 0),
            _observations(y, masked),
        )
        return np.ones(len(y), dtype=bool)
    except Exception:  # a plugin's noise may need the x, which a batch does not give it
        if len(y) == 1:
            return np.zeros(1, dtype=bool)
    return np.concatenate(
        [
            accepted_sets(of_sets(model, half), y[half], None if masked is None else masked[half])
            for half in (slice(len(y) // 2), slice(len(y) // 2, None))
        ]
    )


def transposed(y: Array) -> Array:
    """`(k, ...)` to real numbers, `(m, k)`."""
    flat = y.reshape(len(y), -1)
    flat = np.ascontiguousarray(flat, dtype=complex).view(float) if y.dtype.kind == "c" else flat
    if order_for(flat.shape[1]) == "F":
        return flat.T.astype(float, order="F", copy=False)
    result = np.empty(flat.shape[::-1])
    for first in range(0, len(flat), 256):  # a strip at a time stays in the cache
        result[:, first : first + 256] = flat[first : first + 256].T
    return result


def _observations(y: Array, masked: Array | None) -> Observations:
    joined = y.reshape(-1, *y.shape[2:])
    return Observations(
        joined if masked is None else np.ma.array(joined, mask=masked.reshape(joined.shape))
    )


def _end_to_end(model: Any, shape: tuple[int, ...]) -> Any:
    """The noise model of all the sets as one."""

    def joined(option: Any) -> Any:
        if type(option) is Each:
            values = np.ma.filled(option.values, np.nan)
            option = values.reshape(values.shape + (1,) * (len(shape) - values.ndim))
        if not np.ndim(option):
            return option
        return np.broadcast_to(option, shape).reshape(-1, *shape[2:])

    return mapped(joined, model)
