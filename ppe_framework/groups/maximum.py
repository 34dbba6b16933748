"""The maximum of a function of the shared parameters, and how the quadrature is chosen for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import freedom, resolutions, shared_spread
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.marginal import Linearised, Marginal
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.numerics.newton import Fold, Newton

CHEAP = 2e6  # the cost of a whole Hessian, below which nothing is worth saving
DEAREST = 4e9  # the cost of trying a finer rule
MANY = 200  # groups, from which the linearised model leads the way
REACH = 1.5  # standard deviations, to where rules are compared
OPEN = 3.0  # the width of a logarithm that is on its way to an end of its range

Height = Callable[[Marginal, Array], Array]
"""What is maximised, at `(k, d)` values."""


def log_likelihood(marginal: Marginal, values: Array) -> Array:
    return marginal.log_density(values)


@dataclass(frozen=True)
class Maximum:
    """At `values`, `(d,)`, where `marginal` is anchored.

    Attributes:
        spread: an L, `(d, w)`, with L L' the inverse of the observed information.
        widths: the same, `(d, d)`, in the `coordinates`.
        is_pressed: which lie on an end of their range, where `spread` is only rough.
        error: how far the quadrature may move it, in standard deviations.
        is_traded: the spreads and scales that can change together with the likelihood the same.
    """

    marginal: Marginal
    coordinates: Coordinates
    values: Array
    spread: Array
    widths: Array
    is_pressed: Array
    converged: bool
    error: float = 0.0
    is_traded: Array | slice = field(default_factory=lambda: slice(0))


class Refined(NamedTuple):
    marginal: Marginal
    error: float


class Climb:
    """Only the parameters that are `movable` move. A spread without a prior may pass through 0."""

    def __init__(self, marginal: Marginal, height: Height, movable: Array | None = None) -> None:
        self.marginal, self.height, anchor = marginal, height, marginal.anchor
        self.terms = terms = anchor.terms
        self.coordinates = coordinates = Coordinates(terms, resolutions(anchor))
        self.movable = np.ones(len(coordinates.names), dtype=bool) if movable is None else movable
        self.first, self.widest = first_widths(anchor, coordinates)
        limits, flat = coordinates.limits.copy(), terms.problem.parameters.flat
        for j in coordinates.spreads:
            if limits[0, j] == 0 and (flat[j] or not anchor.effects.uses_prior):
                limits[0, j] = -limits[1, j]
        self.fold = Fold(limits, 0.5 / lengths(np.linalg.inv(self.first), 0))
        self._origin = np.empty(0)

    def run(self, values: Array, last: Maximum | None = None) -> Maximum:
        """From `values`, with the curvature of the `last` maximum if that is much the same."""
        coordinates, fold, movable = self.coordinates, self.fold, self.movable
        start = coordinates.points(values[None])[0]
        if not last:
            start = start.clip(*(fold.limits + np.outer([0.3, -0.3], fold.knees)))
        self._origin = fold.unfolded(start)
        widths = (last.widths if last else self.first)[np.ix_(movable, movable)]
        newton = self.newton(self._depth, self.widest[movable])
        if movable.all():
            newton.moved = self._move
            self._move(self._origin)
        found = newton.minimise(self._origin[movable], widths, bool(last))
        point, widths = self._whole(found.point[None])[0], self.first.copy()
        widths[np.ix_(movable, movable)] = found.spread
        values = coordinates.values(fold(point[None]))[0][0]
        is_scale = np.isfinite(coordinates.supports).any(axis=0)
        is_pressed = movable & (fold.touching(fold(point)) | (is_scale & (lengths(widths) > OPEN)))
        is_traded = _traded(widths, coordinates) & movable
        # Away from 0, where a spread has a corner.
        steps = 1e-5 * np.fmin(lengths(widths), 1e-2 * self.widest) * np.copysign(1, point)
        steps = (point + np.copysign(np.fmax(abs(steps), 1e-9 * abs(point)), steps)) - point
        moved = coordinates.values(fold(point + np.diag(steps)))[0]
        slopes = (moved - values).T / steps
        spread = slopes @ widths[:, movable] * (movable & ~is_pressed)[:, None]
        spread = np.hstack(
            [spread, *(self._beside(values, j) for j in np.flatnonzero(is_pressed).tolist())]
        )
        if movable.all():
            self.marginal = self.marginal.about(values)
        widths = np.where(is_pressed[:, None], np.diag(lengths(self.first)), widths)
        widths *= coordinates.turns(point)[:, None]
        return Maximum(
            self.marginal,
            coordinates,
            values,
            spread,
            widths,
            is_pressed,
            found.converged,
            0.0,
            is_traded,
        )

    def integrated(self, values: Array, tolerance: float) -> Maximum:
        """With the coarsest rule that moves it by less than `tolerance` standard deviations."""
        exact, noise = self.marginal, self.terms.noise
        is_scaled = noise.least_squares and len(noise.levels) < 2  # as the linearised model is
        if is_rough := bool(is_scaled and self.terms.count >= MANY and exact.finer):
            self.marginal = Linearised(
                **{one.name: getattr(exact, one.name) for one in fields(exact)}
            )
        found = self.run(values)
        self.marginal = replace(exact, anchor=self.marginal.anchor, rung=int(is_rough))
        for _ in range(3):
            if not (found.converged or self.marginal.finer):
                break
            marginal, error = refined(self.marginal, self._probes(found), REACH * tolerance)
            before, is_same, self.marginal = (
                found,
                marginal.rung == self.marginal.rung and not is_rough,
                marginal,
            )
            found = replace(
                found if is_same else self.run(found.values, found), error=error / REACH
            )
            near, is_rough = max(1, np.sqrt(self.terms.count) / 5) * lengths(before.spread), False
            if is_same or (np.abs(found.values - before.values) < near).all():
                break
        return found

    def newton(self, function: Callable[[Array], Array], widest: Array) -> Newton:
        """Many groups make the function more nearly quadratic, and its rounding larger."""
        step = min(0.02 * self.terms.count**0.3, 0.3)
        if self.marginal.cost * len(widest) ** 2 < CHEAP:
            return Newton(function, widest, step)
        return Newton(function, widest, step, min(self.terms.count / 1200, 0.8), trust=0.03)

    def _depth(self, points: Array) -> Array:
        return self._depth_at(self.coordinates.values(self.fold(self._whole(points)))[0])

    def _depth_at(self, values: Array) -> Array:
        depth, inside = np.full(len(values), np.inf), self.coordinates.holds(values)
        if inside.any():
            depth[inside] = -self.height(self.marginal, values[inside])
        return np.fmin(depth, np.inf)

    def _whole(self, points: Array) -> Array:
        whole = np.tile(self._origin, (len(points), 1))
        whole[:, self.movable] = points
        return whole

    def _move(self, point: Array) -> None:
        self.marginal = self.marginal.about(self.coordinates.values(self.fold(point[None]))[0][0])

    def _beside(self, values: Array, j: int) -> Array:
        """A column for a parameter on an end of its range: half the way to a fall of 2."""
        low, high = self.coordinates.support[:, j]
        start = np.append(self.terms.problem.parameters.start, np.zeros(len(values)))[j]
        size = max(abs(values[j]), abs(start), lengths(self.first[j]))
        sign = 1 if values[j] - low <= high - values[j] else -1
        ladder = sign * min(high - low, 1e4 * size) * np.geomspace(1e-9, 1, 60)
        own = np.eye(len(values))[j]
        depth = self._depth_at(values + np.append(0, ladder)[:, None] * own)
        return (
            own[:, None] * abs(ladder[np.argmax(np.append(depth[1:-1] > depth[0] + 2, True))]) / 2
        )

    def _probes(self, found: Maximum) -> Array:
        is_cheap = self.marginal.cost * len(found.values) ** 2 < CHEAP
        axes = (
            found.widths.T
            / np.maximum(np.abs(found.widths.T / self.widest).max(axis=1), 1)[:, None]
        )
        shifts = REACH * np.vstack([0 * axes[:1], axes, *[-axes] * is_cheap])
        points = self.coordinates.points(found.values[None]) + shifts
        return self.coordinates.values(points.clip(*self.fold.limits))[0]


def refined(marginal: Marginal, probes: Array, tolerance: float) -> Refined:
    """The coarsest rule that differs from the next by much the same at all `probes`.

    With one probe, they must not differ at all.
    """
    error = 0.0
    coarse = marginal.log_density(probes) if marginal.finer else np.empty(0)
    while (finer := marginal.finer) and finer.cost * len(probes) < DEAREST:
        gaps = (fine := finer.log_density(probes)) - coarse
        error = float(np.nan_to_num(np.abs(gaps - gaps[0] * (len(gaps) > 1)), posinf=0).max())
        if error < tolerance:
            break
        marginal, coarse = finer, fine
    return Refined(marginal, error)


def _traded(widths: Array, coordinates: Coordinates) -> Array:
    """The spreads and scales of the noise that are loose together, though not one by one."""
    sizes, places = lengths(widths), np.arange(len(widths))
    is_loose = (sizes > 0.7) & (sizes * lengths(np.linalg.pinv(widths), 0) > 6)
    spreads = is_loose & np.isin(places, coordinates.spreads)
    scales = (
        is_loose & np.char.startswith(coordinates.names, PREFIX) & (coordinates.supports[0] == 0)
    )
    return (spreads | scales) & spreads.any() & scales.any()


def first_widths(anchor: Anchor, coordinates: Coordinates) -> tuple[Array, Array]:
    """A rough L, `(d, d)`, for the covariance in the `coordinates`, and their widest steps."""
    terms, size = anchor.terms, len(anchor.terms.free)
    units, first = np.ones(len(coordinates.names)), terms.problem.parameters.model_size
    for i, one in enumerate(terms.dataset.noise.parameters, first):
        units[i] = 1 if np.isfinite([one.low, one.high]).any() else abs(one.start) or 1
    sizes = np.where(np.arange(len(units)) < first, terms.count, len(terms.y)).astype(float)
    if levels := len(terms.noise.levels):
        sizes[-levels:] = 2 * np.maximum(freedom(anchor), 1)
    widths, widest = np.diag(units / np.sqrt(sizes)), 3 * units
    widths[:size, :size] = shared_spread(anchor)
    widest[:size], widest[coordinates.correlations] = 100 * lengths(widths[:size]), 1
    return widths, widest
