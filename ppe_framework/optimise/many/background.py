"""What is left of a model without its signal, such as the constant under a peak."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks, order_for
from ppe_framework.base.limits import within
from ppe_framework.base.quadratics import dot, identity, solve_positive, taken
from ppe_framework.base.types import Array
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.scatter import Score

PASS_VALUES = 60_000  # held at once, so that they stay in the cache


class Baseline(NamedTuple):
    """The background is `offset` plus any combination of `basis`. Each broadcasts to `(m, k)`."""

    offset: Any
    basis: list[Array]

    def fit(self, y: Array, weigh: Callable[[Array], Array]) -> tuple[Array, Any]:
        """The coefficients, `(q, k)`, and the values."""
        if not self.basis:
            return np.empty((0, y.shape[1])), self.offset
        rows, target = (
            list(map(weigh, self.basis)),
            weigh(y - self.offset if np.any(self.offset) else y),
        )
        normal = np.empty((len(rows), len(rows) + 1, y.shape[1]))
        for i, j in np.ndindex(normal.shape[:2]):
            normal[i, j] = dot(rows[i], (*rows, target)[j])
        matrices = normal[:, :-1] * (1 + 1e-12 * identity(len(rows)))
        coefficients = solve_positive(matrices, normal[:, -1:])[0][:, 0]
        # A constant stays one number for each set, which is far less to go through.
        parts = [
            np.multiply(row if np.ptp(row) else row[:1], c, order=order_for(len(y)))
            for row, c in zip(self.basis, coefficients, strict=True)
        ]
        return coefficients, sum(parts, self.offset)


class Background:
    """Found at a `reference` point inside `limits`, `(2, n)`.

    Attributes:
        linear: which parameters enter linearly, `(n,)`.
        has_amplitude: whether those scale all that the others do.
        is_own: whether the model has a background that the noise allows. If not, a constant stands
            in for one, and the model may be rightly no better.
        combinations: `(n, q)`, the moves of the linear parameters that change only the background.
        costs: what the background alone leaves of each set, `(k,)`.
        magnitudes: the squares of each set's weighted data.
    """

    def __init__(self, curves: Curves, reference: Array, limits: Array) -> None:
        self.curves, self.reference = curves, reference
        self.linear = linear = curves.stack.linear_parameters(reference)
        moved = reference + (0.05 + 0.03 * np.cos(np.arange(len(linear)))) * ~linear * np.where(
            reference == 0, 1, reference
        )
        points = np.array([reference, within(reference, moved, *limits)])
        values, jacobian = curves.stack.linearise(points, np.zeros(2, dtype=int))
        columns = np.nan_to_num(jacobian[:, linear], posinf=0, neginf=0)
        offsets = values - reference[linear] @ columns
        self.has_amplitude = bool(
            linear.any() and abs(offsets[0] - offsets[1]).max() <= 1e-7 * abs(values).max()
        )
        self._has_offset = not abs(offsets[0]).max() <= 1e-7 * abs(values).max()
        self.combinations = np.zeros((len(linear), 0))
        if self.has_amplitude:
            sizes = np.linalg.norm(columns, axis=(0, 2))
            changes = (columns[0] - columns[1]) / (sizes[:, None] + 1e-300)
            squares, axes = np.linalg.eigh(changes @ changes.T + np.diag(sizes == 0))
            steady = np.where(abs(axes) > 1e-6, axes, 0)[:, squares < 1e-13]
            self.combinations = np.eye(len(linear))[:, linear] @ (
                steady / (sizes[:, None] + 1e-300)
            )
        is_zero = not (self.combinations.size or self._has_offset)
        self.is_own = self.has_amplitude and (curves.noise.additive or not is_zero)
        self.costs, self.magnitudes = np.empty((2, len(curves.counts)))
        for some in chunks(len(self.costs), curves.size, PASS_VALUES):
            data = taken(curves.data, some)
            y = curves.scatter.plain(data[0])[0]
            score = self._score(data)
            self.costs[some], weighted = np.fmin(score.cost, np.inf), score.weigh(y)
            self.magnitudes[some] = dot(weighted, weighted) * score.factor**2
        self.magnitudes = np.where(np.isfinite(self.magnitudes), self.magnitudes, curves.counts)

    @property
    def size(self) -> int:
        """How many numbers describe it."""
        return self.combinations.shape[1] if self.is_own else 1

    def level(self, data: Sequence[Any]) -> Baseline:
        """For the sets with these `data`."""
        if (
            self.curves.stack.own
            and self.has_amplitude
            and (self.combinations.size or self._has_offset)
        ):
            return self._level(data, len(data[3]))
        return self._shared

    @cached_property
    def _shared(self) -> Baseline:
        return self._level(taken(self.curves.data, slice(1)), 1)

    def residuals(self, data: Sequence[Any]) -> Array:
        """Whitened and in order along x, `(m, k)`."""
        return self.curves.in_order(self._score(data).roots, data)

    def _score(self, data: Sequence[Any]) -> Score:
        scatter = self.curves.scatter
        level = self.level(data) if self.is_own else Baseline(0.0, [np.ones((self.curves.size, 1))])
        return scatter.score(level.fit(*scatter.plain(data[0]))[1], data[0])

    def _level(self, data: Sequence[Any], count: int) -> Baseline:
        ones = np.ones((self.curves.size, 1))
        if not self.has_amplitude:
            return Baseline(0.0, [ones])
        model = self.curves.linearise(np.tile(self.reference[:, None], count), data)

        def along(move: Array) -> Any:
            return sum(
                move[i] * model.factors[i] * model.rows[i] * ones
                for i in np.flatnonzero(move).tolist()
            )

        offset = model.values - along(self.reference * self.linear) if self._has_offset else 0.0
        return Baseline(offset, list(map(along, self.combinations.T)))
