"""The maximum of a function of the shared parameters, and how the quadrature is chosen for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import freedom, resolutions, shared_spread
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.marginal import MOST_EFFORT, Marginal, Sampled
from ppe_framework.groups.surrogate import Surrogate, affordable_probes, probe_count
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.numerics.differences import width_on_bound
from ppe_framework.numerics.newton import Fold, Newton

CHEAP = 2e6  # the cost of a whole Hessian, below which nothing is worth saving
ALTERNATIONS = 8  # of linearising and climbing: more would only circle about a corner
REGRESSIONS = 5  # each of which moves the maximum by a few standard deviations at most
PROBED = 0.7  # standard deviations: wider probes feel the skew, and narrower ones the noise
REACH = 1.5  # standard deviations, to where rules are compared
OPEN = 3.0  # the width of a logarithm that is on its way to an end of its range

Density = Marginal | Surrogate
Height = Callable[[Density, Array], Array]
"""What is maximised, at `(k, d)` values."""


def log_likelihood(marginal: Density, values: Array) -> Array:
    return marginal.log_density(values)


@dataclass(frozen=True)
class SharedMaximum:
    """At `values`, `(d,)`, where `marginal` is anchored.

    Attributes:
        spread: an L, `(d, w)`, with L L' the inverse of the observed information.
        widths: the same, `(d, d)`, in the `coordinates`.
        is_pressed: which lie on an end of their range, where `spread` is only rough.
        error: how far the quadrature may move it, in standard deviations.
        is_traded: the spreads and scales that can change together with the likelihood the same.
    """

    marginal: Density
    coordinates: Coordinates
    values: Array
    spread: Array
    widths: Array
    is_pressed: Array
    converged: bool
    error: float = 0.0
    is_traded: Array | slice = field(default_factory=lambda: slice(0))


class Climb:
    """Only the parameters that are `movable` move. A spread without a prior may pass through 0."""

    def __init__(self, marginal: Density, height: Height, movable: Array | None = None) -> None:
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

    def run(self, values: Array, last: SharedMaximum | None = None) -> SharedMaximum:
        """From `values`, with the curvature of the `last` maximum if that is much the same."""
        coordinates, fold, movable = self.coordinates, self.fold, self.movable
        start = coordinates.points(values[None])[0]
        if not last:
            inside = start.clip(*(fold.limits + np.outer([0.3, -0.3], fold.knees)))
            start = np.where(movable, inside, start)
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
        return SharedMaximum(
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

    def integrated(self, values: Array, tolerance: float) -> SharedMaximum:
        """With the coarsest product rule that moves it by less than `tolerance` standard
        deviations, or else with a surrogate for integrals by random nodes.
        """
        if not (exact := self.marginal.exact).dimension:
            return self.run(values)
        found = self._alternated(values)
        exact = replace(exact, anchor=found.marginal.anchor, rung=1)
        for _ in range(3):
            rule, error = refined(exact, self._probes(found), REACH * tolerance)
            if rule is None:
                break
            self.marginal, before = rule, found
            found = replace(self.run(found.values, found), error=error / REACH)
            if not found.converged:
                found = before
                break
            if self._distance(found, before) < max(2, np.sqrt(self.terms.count) / 5):
                return found
            exact = self.marginal.exact
        return self._regressed(exact, found)

    def _alternated(self, values: Array) -> SharedMaximum:
        """Climb the linearised model's likelihood, and linearise again there, in turn (Lindstrom
        and Bates, 1990). It leads close to the maximum, for far less than that costs.
        """
        exact, found = self.marginal.exact, None
        for _ in range(ALTERNATIONS):
            self.marginal, before = Surrogate(exact, self.coordinates), found
            found = self.run(found.values if found else values, found)
            exact = replace(exact, anchor=found.marginal.anchor)
            if before and self._distance(found, before) < 0.5:
                break
        assert found is not None
        return replace(found, marginal=exact)

    def _regressed(self, exact: Marginal, found: SharedMaximum) -> SharedMaximum:
        """Planes take it to the maximum, and a quadratic gives the curvature there."""
        rng, degree, size = np.random.default_rng(0), 1, len(found.values)
        for left in reversed(range(REGRESSIONS)):
            exact, degree = (
                Sampled.of(replace(exact, anchor=found.marginal.anchor)),
                degree if left else 2,
            )
            count = affordable_probes(exact, size, 0.6) if degree == 2 else probe_count(size, 1)
            half = rng.standard_normal((count // 2 + 1, size))
            probes = self._around(found, PROBED * np.vstack([half, -half]))
            surrogate = Surrogate(exact, self.coordinates).with_probes(probes, [degree])
            self.marginal, before = surrogate, found
            found = self.run(found.values, found)
            distance = self._distance(found, before)
            if degree == 2 and distance < np.sqrt(size):
                break
            degree = 2 if distance < 1.5 * np.sqrt(size) else 1
        return replace(found, error=surrogate.error)

    def _distance(self, found: SharedMaximum, other: SharedMaximum) -> float:
        """Between their values, in standard deviations."""
        first, second = self.coordinates.points(np.array([found.values, other.values]))
        return float(lengths(np.linalg.solve(found.widths, first - second)))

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
        """A column for a parameter on an end of its range."""
        low, high = self.coordinates.support[:, j]
        start = np.append(self.terms.problem.parameters.start, np.zeros(len(values)))[j]
        size = max(abs(values[j]), abs(start), lengths(self.first[j]))
        sign = 1 if values[j] - low <= high - values[j] else -1
        return width_on_bound(self._depth_at, values, j, sign * float(min(high - low, 1e4 * size)))

    def _probes(self, found: SharedMaximum) -> Array:
        """Where rules are compared: the maximum, and `REACH` from it along each axis."""
        axes = np.eye(len(found.values))
        is_cheap = found.marginal.cost * len(axes) ** 2 < CHEAP
        return self._around(found, REACH * np.vstack([0 * axes[:1], axes, *[-axes] * is_cheap]))

    def _around(self, found: SharedMaximum, steps: Array) -> Array:
        """The values at `steps`, `(k, d)`, in standard deviations, folded back at their limits."""
        axes = (
            found.widths.T / np.maximum(np.abs(3 * found.widths.T / self.widest).max(1), 1)[:, None]
        )
        points = self.fold.unfolded(self.coordinates.points(found.values[None])) + steps @ axes
        return self.coordinates.values(self.fold(points))[0]


def refined(marginal: Marginal, probes: Array, tolerance: float) -> tuple[Marginal | None, float]:
    """The coarsest rule that differs from the next by much the same at all `probes`, if one is
    affordable, and by how much that varies. With one probe, they must not differ at all.
    """
    coarse, error = None, 0.0
    while finer := marginal.finer:
        if marginal.effort > MOST_EFFORT or (marginal.dimension > 3 and marginal.rung):
            return None, error
        coarse = marginal.log_density(probes) if coarse is None else coarse
        gaps = (fine := finer.log_density(probes)) - coarse
        error = float(np.nan_to_num(np.abs(gaps - gaps[0] * (len(gaps) > 1)), posinf=0).max())
        if error < tolerance:
            break
        marginal, coarse = finer, fine
    return marginal, error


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
