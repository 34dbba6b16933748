"""Label switching: the group of maps of the parameters that leave a model's curve as it is.

Each map is affine. It changes the signs of nonlinear parameters, swaps them, or adds a period to
them, and the linear parameters make up for that. Points are `(k, n)` throughout.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array

TURN = 2 * np.pi
# Each candidate costs an evaluation for each linear parameter, so fewer are tried in large models.
MOST_PAIRED = 6  # nonlinear parameters among which two signs change at once, or any two swap
MOST_IN_RUNS = 12  # nonlinear parameters among which unnumbered components are sought
FEW_LINEAR = 2  # with more, it pays to screen the candidates first
NEAR = 0.01  # of the curve, by which a candidate may miss and still be tested exactly
EXACT = 1e-4  # of the change on the way to an image: above an integrator's error, below a likeness
ON_THE_WAY = 0.3  # a share of that way which no small number of periods fills
SAME_PRIOR = 0.01  # in the log density


class Relabelling(NamedTuple):
    """It takes x to `matrix` x + `shift`."""

    matrix: Array
    shift: Array

    def __call__(self, points: Array) -> Array:
        return points @ self.matrix.T + self.shift

    def after(self, first: "Relabelling") -> "Relabelling":
        return Relabelling(self.matrix @ first.matrix, self(first.shift))

    @property
    def inverse(self) -> "Relabelling":
        matrix = np.linalg.pinv(self.matrix)
        return Relabelling(matrix, -matrix @ self.shift)

    @property
    def is_period(self) -> bool:
        """Whether it only shifts one parameter."""
        is_shift = np.array_equal(self.matrix, np.eye(len(self.shift)))
        return is_shift and np.count_nonzero(self.shift) == 1

    @classmethod
    def tangent(cls, origin: Array, twin: Array, slopes: Array) -> "Relabelling":
        """To first order, the map from `origin` to a `twin`, given both Jacobians, `(2, n, m)`."""
        sizes = lengths(slopes[1])[:, None] + 1e-300
        matrix = (slopes[0] @ np.linalg.pinv(slopes[1] / sizes)).T / sizes
        return cls(matrix, twin - matrix @ origin)


@dataclass(frozen=True)
class Symmetries:
    """The `generators` of the group. `linear`, `(n,)`, marks the parameters that enter linearly.

    An image counts only inside `limits`, `(2, n)`, and where any `log_prior` is the same. The
    `rough` maps are right in the nonlinear parameters, but the linear ones don't follow affinely.
    """

    generators: tuple[Relabelling, ...]
    linear: Array
    limits: Array
    log_prior: Callable[[Array], Array] | None = None
    rough: tuple[Relabelling, ...] = ()

    def canonical(self, points: Array, starts: Array, given: Array) -> Array:
        """The twin of each point that is reported, by `oddness`. Components tie, and are sorted.

        `starts` is `(n,)` or `(k, n)`, and `given`, `(n,)`, says which of them were meant.
        """
        centres = np.broadcast_to(np.where(given, starts, 0), points.shape)
        return self._least(points, centres, lambda some, at: self.oddness(some, at, given))

    def nearest(self, points: Array, centre: Array, std: Array) -> Array:
        """The twin of each point that is nearest to `centre`, in units of `std`."""
        centres = np.broadcast_to(centre, points.shape)
        return self._least(points, centres, lambda some, at: lengths((some - at) / std))

    def images(self, point: Array) -> Array:
        """Those of one point under the generators that count, `(k, n)`."""
        images = np.reshape([one(point) for one in self.generators], (-1, len(point)))
        return images[self.allows(point[None], images)] if len(images) else images

    def rough_images(self, point: Array) -> Array:
        """The same under the `rough` maps, with the linear parameters still to be solved for."""
        return np.reshape([one(point) for one in self.rough], (-1, len(point)))

    def oddness(self, points: Array, starts: Array, given: Array) -> Array:
        """`(k,)`: how far a point is from its start, and where none is given, from being positive
        with each phase near 0.
        """
        total, periods = np.zeros(len(points)), self.periods
        for j, (values, start) in enumerate(zip(points.T, starts.T, strict=True)):
            if given[j]:
                total += np.log1p(np.abs(values - start) / np.where(start == 0, 1, np.abs(start)))
                total += values * start < 0
            elif periods[j]:
                total += np.abs(values) / (16 * periods[j])
            else:
                total += (values < 0) * (0.5 if self.linear[j] else 1)
        return total

    @property
    def periods(self) -> Array:
        """The shortest of each parameter, `(n,)`, and 0 where it has none."""
        shifts = [np.abs(one.shift) for one in self.generators if one.is_period]
        table = np.reshape(shifts, (-1, len(self.linear)))
        least = np.where(table > 0, table, np.inf).min(axis=0, initial=np.inf)
        return np.where(np.isfinite(least), least, 0)

    def allows(self, points: Array, images: Array) -> Array:
        """Which of `images` stand for their `points`, `(k,)`."""
        allowed = ((images >= self.limits[0]) & (images <= self.limits[1])).all(axis=1)
        if self.log_prior:
            allowed &= np.abs(self.log_prior(images) - self.log_prior(points)) < SAME_PRIOR
        return np.asarray(allowed)

    def _least(self, points: Array, centres: Array, cost: Callable[[Array, Array], Array]) -> Array:
        """Take any step that lowers the `cost`, with each phase then wrapped about its centre."""
        periods = self.periods

        def wrapped(origins: Array, images: Array, centres: Array) -> Array:
            if not periods.any():
                return images
            turned = images - periods * np.round((images - centres) / np.where(periods, periods, 1))
            turned += periods * (1.0 * (turned < self.limits[0]) - (turned > self.limits[1]))
            return np.where(self.allows(origins, turned)[:, None], turned, images)

        steps = [one for one in self.generators if not one.is_period]
        # A change of sign may be plainer only together with half a turn.
        steps += [a.after(b) for a in steps for b in steps if a.shift.any() and not b.shift.any()]
        points, active = wrapped(points, points, centres).copy(), np.arange(len(points))
        for _ in range(2 * points.shape[1] if steps else 0):
            own, at = points[active], centres[active]
            least, moved = cost(own, at), np.zeros(len(own), dtype=bool)
            for step in steps:
                images = wrapped(own, step(own), at)
                theirs = cost(images, at)
                key = np.flatnonzero(~self.linear & (step.matrix.diagonal() == 0))[:1]
                is_sorted = (images[:, key] < own[:, key]).any(axis=1)
                better = theirs < least + np.where(is_sorted, 1e-9, -1e-4)
                if len(rows := np.flatnonzero(better)):
                    rows = rows[self.allows(own[rows], images[rows])]
                    own[rows], least[rows], moved[rows] = images[rows], theirs[rows], True
            points[active] = own
            if not len(active := active[moved]):
                break
        return points


class SymmetryTest:
    """Tries maps on a model near `point`, where it has the Jacobian `slopes`, `(n, m)`.

    `curves` takes points to the model's weighted values, `(k, m)`, and is called only inside
    `limits`. `linear` and `shapes`, each `(n,)`, mark its linear and its other parameters.
    """

    def __init__(
        self,
        curves: Callable[[Array], Array],
        point: Array,
        slopes: Array,
        linear: Array,
        shapes: Array,
        limits: Array,
    ) -> None:
        self.curves, self.linear, self.shapes, self.limits = curves, linear, shapes, limits
        self.width = slopes.shape[1]
        # Two probes that differ visibly from each other, with no two parameters alike and none 0.
        curve = curves(point[None])[0]
        reach = 0.05 * (lengths(curve - curve.mean()) or lengths(curve) or 1) / lengths(slopes)
        reach = np.where(shapes & (point != 0), np.fmin(reach, np.abs(point) / 4), reach)
        reach = np.where(np.isfinite(reach), reach, np.where(point, np.abs(point) / 4, 0.1))
        below, above = point - limits[0], limits[1] - point
        reach = np.minimum(reach, np.maximum(below, above) / 3) * np.where(above < below, -1, 1)
        shares = 0.1 + 0.4 * np.cos(np.arange(1, len(point) + 1)) ** 2
        self.probes = point + reach * (linear | shapes) * np.array([shares, shares + 0.5])
        self._steps = np.vstack([0 * point, np.diag(reach)[linear]])

    def symmetries(self, names: Sequence[str], angles: Array | bool = True) -> Symmetries:
        """Among signs, swaps, and turns and half turns of the parameters that may be `angles`."""
        unit, found = np.eye(len(names)), Symmetries((), self.linear, self.limits)
        signs = np.where(self.probes[0] + TURN < self.limits[1], 1, -1)
        turns = [Relabelling(unit, TURN * row) for row in (signs * unit)[self.shapes & angles]]
        found = self.extended(found, [*turns, *exchanges(names, self.shapes)])
        halves = []
        for j in np.flatnonzero(found.periods + (self._is_short & angles)).tolist():
            half = Relabelling(unit, np.copysign(np.pi, self._room[j]) * unit[j])
            flips = [[j], *([i, j] for i in np.flatnonzero(self.shapes).tolist() if i != j)]
            # A frequency changes its sign together with its phase.
            halves += [half, *(half.after(_flip(at, len(names))) for at in flips[:MOST_PAIRED])]
        return self.extended(found, halves)

    def extended(self, known: Symmetries, candidates: Sequence[Relabelling]) -> Symmetries:
        """With those of the `candidates`, which move only nonlinear parameters, that hold."""
        inside = [one for one in candidates if self._is_inside(one(self.probes)).all()]
        exact, rough = list(known.generators), list(known.rough)
        for some in chunks(len(inside), self.width * 3, 400_000):
            maps = self._screened(inside[some])
            for one, (at_first, at_second) in zip(maps, self._holds(maps), strict=True):
                if at_first:
                    keeps_volume = abs(abs(np.linalg.det(one.matrix)) - 1) < 10 * EXACT
                    (exact if at_second and keeps_volume else rough).append(one)
        return replace(known, generators=tuple(exact), rough=tuple(rough))

    def plain_part(self, tangent: Relabelling, origin: Array) -> list[Relabelling]:
        """A `tangent` map as a candidate, if it does no more than change signs, swap and shift."""
        matrix = np.eye(len(origin))
        block = np.ix_(self.shapes, self.shapes)
        matrix[block] = np.where(np.abs(np.abs(tangent.matrix[block]) - 1) < 0.2, 1, 0)
        if not (np.allclose(matrix.sum(axis=0), 1) and np.allclose(matrix.sum(axis=1), 1)):
            return []
        matrix[block] *= np.sign(tangent.matrix[block])
        shift = (tangent(origin) - matrix @ origin) * self.shapes
        shift[np.abs(shift) < EXACT * np.abs(self.probes[1] - self.probes[0])] = 0
        return [Relabelling(matrix, shift)]

    @property
    def _room(self) -> Array:
        """The way to the further limit."""
        down, up = self.limits - self.probes[0]
        return np.where(up < -down, down, up)

    @property
    def _is_short(self) -> Array:
        """Which nonlinear parameters have room for half a turn, but not for a whole one."""
        return self.shapes & (np.abs(self._room) > np.pi) & (np.abs(self._room) < TURN)

    def _is_inside(self, points: Array) -> Array:
        inside = (points > self.limits[0]) & (points < self.limits[1])
        return np.asarray((inside | ~self.shapes).all(axis=-1))

    def _screened(self, maps: Sequence[Relabelling]) -> list[Relabelling]:
        """Those that may hold, completed. One call for each shows if it leaves the curve as it is,
        or gives one that the linear parameters can't. Only the rest need those solved for.
        """
        if self.linear.sum() <= FEW_LINEAR:
            return self._completed(maps)
        origin = self.probes[0]
        table = self.curves(origin + self._steps)
        changes = self.curves(np.array([one(origin) for one in maps])) - table[0]
        columns, size = np.nan_to_num(table[1:] - table[0], posinf=0, neginf=0), lengths(table[0])
        shares = changes @ np.linalg.pinv(columns)
        is_same = lengths(changes) < 1e-12 * size
        is_near = ~is_same & (lengths(changes - shares @ columns) < NEAR * size)
        # A component that has only left the data is matched by an amplitude of 0.
        amplitudes = (origin + shares @ self._steps[1:])[:, self.linear]
        is_near &= (np.abs(amplitudes) > EXACT * np.abs(origin[self.linear])).all(axis=1)
        found, near = list(compress(maps, is_same)), list(compress(maps, is_near))
        for some in chunks(len(near), self.width * len(self._steps), 400_000):
            found += self._completed(near[some])
        return found

    def _completed(self, maps: Sequence[Relabelling]) -> list[Relabelling]:
        """Those whose linear parameters can give the first probe's curve again, with that move.

        If the curve is c + (a - a0)'C at the probe, and d + (b - a0)'D at its image, then b - a0
        solves D'(b - a0) = c - d + C'(a - a0), which is affine in a.
        """
        origin, linear, sizes = self.probes[0], self.linear, self._steps.sum(axis=0)[self.linear]
        bases = np.array([origin, *(one(origin) for one in maps)])
        table = self.curves(np.concatenate(bases[:, None] + self._steps))
        table = table.reshape(len(bases), len(self._steps), -1)
        is_finite = np.asarray(np.isfinite(table).all(axis=(1, 2)))
        table = np.where(is_finite[:, None, None], table, 0)
        columns = (table[:, 1:] - table[:, :1]) / sizes[:, None]
        gaps = table[0, :1] - table[1:, :1]
        wanted = np.concatenate([gaps, np.broadcast_to(columns[0], columns[1:].shape)], axis=1)
        scale = lengths(columns[1:])[:, None] + 1e-300
        solved = wanted @ np.linalg.pinv(columns[1:] / scale.swapaxes(1, 2)) / scale
        misses = lengths((gaps - solved[:, :1] @ columns[1:])[:, 0])
        is_near, completed = (
            is_finite[1:] & is_finite[0] & (misses < NEAR * lengths(table[0, 0])),
            [],
        )
        for i in np.flatnonzero(is_near).tolist():
            matrix, shift, mix = maps[i].matrix.copy(), maps[i].shift.copy(), solved[i, 1:].T
            mix = np.where(np.abs(mix - mix.round()) < 10 * EXACT, mix.round(), mix)
            own = origin[linear] + solved[i, 0] - mix @ origin[linear]
            matrix[np.ix_(linear, linear)] = mix
            shift[linear] = own * (np.abs(own) > 10 * EXACT * (np.abs(origin[linear]) + abs(sizes)))
            if (matrix @ origin + shift == (matrix @ origin + shift).clip(*self.limits)).all():
                completed.append(Relabelling(matrix, shift))
        return completed

    def _holds(self, maps: Sequence[Relabelling]) -> Array:
        """Whether each does at each probe, `(k, 2)`. A move too small to matter does not."""
        if not maps:
            return np.zeros((0, 2), dtype=bool)
        images = np.array([one(self.probes) for one in maps]).clip(*self.limits)
        between = self.probes[0] + ON_THE_WAY * (images[:, 0] - self.probes[0]) * self.shapes
        table = self.curves(np.vstack([self.probes, between, *images]))
        changes = np.fmin(lengths(table[2 : 2 + len(maps)] - table[0]), lengths(table[0]))[:, None]
        gaps = lengths(table[2 + len(maps) :].reshape(len(maps), 2, -1) - table[:2])
        return np.asarray((gaps <= EXACT * changes) & (changes > 1e-9 * lengths(table[0])))


def exchanges(names: Sequence[str], shapes: Array) -> list[Relabelling]:
    """The changes of sign and the swaps that are worth trying on the parameters `shapes`."""
    free, size = np.flatnonzero(shapes).tolist(), len(names)
    flips = [[j] for j in free] + [free] * (len(free) > 2)
    flips += map(list, combinations(free, 2)) if len(free) <= MOST_PAIRED else []
    found = [_flip(at, size) for at in flips]
    for first, second in dict.fromkeys(_components(names, free)):
        matrix = np.eye(size)
        matrix[[*first, *second]] = matrix[[*second, *first]]
        found.append(Relabelling(matrix, np.zeros(size)))
    return found


def _flip(indices: Sequence[int], size: int) -> Relabelling:
    signs = np.ones(size)
    signs[list(indices)] = -1
    return Relabelling(np.diag(signs), np.zeros(size))


def _components(names: Sequence[str], free: list[int]) -> Iterator[tuple[tuple[int, ...], ...]]:
    """Pairs of them. People number them, write one after another, or make each kind a vector."""
    numbered = defaultdict(list)
    for j in free:
        if number := re.search(r"\d+", names[j]):
            numbered[number[0]].append(j)
    tables = [list(numbered.values())]
    for run in range(1, 5) if len(free) <= MOST_IN_RUNS else ():
        for skipped in range(run) if 2 * run <= len(free) else ():
            tables.append([free[i : i + run] for i in range(skipped, len(free) - run + 1, run)])
        if run > 1 and len(free) % run == 0:
            tables.append([free[i::run] for i in range(run)])
    for table in tables:
        for (i, first), (j, second) in combinations(enumerate(table), 2):
            # Swaps of neighbours generate all the others.
            if len(first) == len(second) and (len(table) <= MOST_PAIRED or j == i + 1):
                yield tuple(first), tuple(second)
