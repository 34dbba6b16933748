"""Give every set the same one of a solution's twins, by the rule that a single fit follows."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ppe_framework.base.limits import are_inside
from ppe_framework.base.quadratics import taken
from ppe_framework.base.types import Array
from ppe_framework.data.labels import labelled
from ppe_framework.models.sets import Stack
from ppe_framework.numerics.symmetries import MOST_IN_RUNS, TURN
from ppe_framework.optimise.optima import RIVAL_MASS
from ppe_framework.problem.parameters import Parameters


class Move(NamedTuple):
    """It takes points, `(n, k)`, to `matrix @ points + shift`."""

    matrix: Array
    shift: Array

    def __call__(self, points: Array) -> Array:
        return self.matrix @ points + self.shift[:, None]


class Twins:
    """The moves that leave the model's values alone, as tried about `point`.

    Attributes:
        phases: which parameters a whole turn does not change, `(n,)`.
    """

    def __init__(self, stack: Stack, point: Array, linear: Array) -> None:
        size, self._linear = len(point), linear
        self.moves: list[Move] = []
        self.phases = np.zeros(size, dtype=bool)
        # A model with no graph may hide an integrator, which a negative rate can hang.
        if not (stack.graph and 0 < (~linear).sum() <= MOST_IN_RUNS):
            return
        wobble = 1 + 0.03 * np.cos(np.arange(2 * size)).reshape(2, size).T
        probes, tried = np.where(point == 0, 0.1, point)[:, None] * wobble, list(_moves(linear))
        points = np.hstack([probes, *(move(probes) for move in tried)]).T
        values, jacobian = stack.linearise(points, np.zeros(len(points), dtype=int))
        values, columns = values.reshape(-1, 2, stack.size), jacobian[::2, linear]
        signal = np.linalg.norm(jacobian[:2, ~linear] * points[:2, ~linear, None], axis=2).min()
        is_finite = np.isfinite(columns.sum(axis=(1, 2)))
        for move, own, usable in zip(tried, columns[1:], is_finite[1:] & is_finite[0], strict=True):
            if usable and linear.any():  # they make up for the move, if they can
                sizes = np.linalg.norm(own, axis=1) + 1e-300
                mix = np.linalg.lstsq(own.T / sizes, columns[0].T)[0] / sizes[:, None]
                move.matrix[np.ix_(linear, linear)] = np.where(
                    abs(mix - mix.round()) < 1e-8, mix.round(), mix
                )
        points = np.hstack([move(probes) for move in tried]).T
        moved = stack.values(points, np.zeros(len(points), dtype=int)).reshape(-1, 2, stack.size)
        for move, gap in zip(tried, abs(moved - values[0]).max(axis=(1, 2)), strict=True):
            if gap < 1e-8 * signal and move.shift.max() == TURN:
                self.phases |= move.shift > 0
            elif gap < 1e-8 * signal:
                self.moves.append(move)
        # A change of sign may be plainer only together with half a turn.
        self.moves += [
            Move(turn.matrix @ flip.matrix, turn.shift)
            for turn, flip in product(self.moves, repeat=2)
            if turn.shift.any() and not flip.shift.any()
        ]

    def plainest(self, points: Array, starts: Array, given: Array, limits: Array) -> Array:
        """Nearest to a given start, and otherwise positive, in one turn about zero, and in order.

        `points` and `starts` are `(n, k)`.
        """
        given, phases = given[:, None], self.phases[:, None]

        def wrapped(points: Array, starts: Array) -> Array:
            if not phases.any():
                return points
            turned = points - phases * TURN * np.round((points - given * starts) / TURN)
            return np.where(
                (turned >= limits[0, :, None]) & (turned <= limits[1, :, None]), turned, points
            )

        def costs(points: Array, starts: Array) -> Array:
            """The exponentials of those in `labels.plainest`."""
            total = np.where(are_inside(points, limits), 1.0, np.inf)
            for j, (values, start) in enumerate(zip(points, starts, strict=True)):
                if given[j, 0]:
                    total *= 1 + abs(values - start) / np.where(start == 0, 1, abs(start))
                    total[values * start < 0] *= np.e
                elif self.phases[j]:
                    total *= np.exp(abs(values) / 100)
                else:
                    total[values < 0] *= np.exp(0.5 if self._linear[j] else 1)
            return total

        points, active = wrapped(points, starts).copy(), np.arange(points.shape[1])
        for _ in range(2 * len(points) if self.moves else 0):
            own, origin = taken([points, starts], active)
            least, changed = costs(own, origin), np.zeros(len(active), dtype=bool)
            for move in self.moves:
                other = wrapped(move(own), origin)
                cost, first = (
                    costs(other, origin),
                    np.flatnonzero(~self._linear & (move.matrix.diagonal() == 0))[:1],
                )
                is_earlier = (other[first] < own[first]).any(axis=0)
                better = (cost < least * (1 - 1e-4)) | ((cost < least * (1 + 1e-9)) & is_earlier)
                own[:, better], least[better] = other[:, better], cost[better]
                changed |= better
            points[:, active[changed]] = own[:, changed]
            if not len(active := active[changed]):
                break
        return points

    def kinds(self, points: Array, limits: Array) -> list[Array]:
        """The sets with a twin inside `limits`, grouped by how it differs. The most come first."""
        keys = np.zeros(points.shape[1], dtype=int)
        for move in self.moves:
            other = move(points)
            changes = (other > points) * are_inside(other, limits)
            keys = keys * 31 + 2 ** np.arange(len(points)) @ changes
        groups = labelled(keys)
        return [groups.rows(code) for code in np.argsort(-groups.counts) if groups.labels[code]]

    def towards(self, guess: Array, points: Array, limits: Array) -> Array:
        """`points`, by the move that takes the first of them nearest to `guess`, if any does."""
        options = [points, *(move(points) for move in self.moves)]
        firsts = np.array([one[:, 0] for one in options])
        gaps = (abs(firsts - guess) / (abs(firsts) + abs(guess) + 1e-300)).sum(axis=1)
        chosen = options[int(np.where(are_inside(firsts.T, limits), gaps, np.inf).argmin())]
        return np.where(are_inside(chosen, limits), chosen, points)

    def are_rivalled(self, points: Array, parameters: Parameters, limits: Array) -> Array:
        """Whether the prior tells a twin from each point, but does not rule it out."""
        rivalled = np.zeros(points.shape[1], dtype=bool)
        for move in self.moves if parameters.priors else ():
            own, other = (parameters.density().log_density(one.T) for one in (points, move(points)))
            rivalled |= (
                are_inside(move(points), limits)
                & (other > own + np.log(RIVAL_MASS))
                & (abs(other - own) > 0.01)
            )
        return rivalled


def _moves(linear: Array) -> Iterator[Move]:
    """Of the nonlinear parameters: signs, whole and half turns, and swaps of two components."""
    unit, free = np.eye(len(linear)), np.flatnonzero(~linear)
    flips = [[j] for j in free] + [[*pair] for pair in combinations(free, 2) if len(free) <= 6]
    for flipped in flips:
        yield Move(np.diag(1 - 2 * unit[flipped].sum(axis=0)), np.zeros(len(linear)))
    for j in free:
        yield Move(unit.copy(), TURN * unit[j])
        yield Move(unit.copy(), TURN / 2 * unit[j])
    # People write a component's parameters together, or each kind of parameter as a vector.
    for run in (run for run in (1, 2, 3) if len(free) >= 2 * run):
        count = len(free) // run
        for table in (
            free[: run * count].reshape(count, run),
            free[: run * count].reshape(run, count).T,
        )[: 1 + (run > 1)]:
            for one, other in combinations(table, 2):
                matrix = unit.copy()
                matrix[[*one, *other]] = unit[[*other, *one]]
                yield Move(matrix, np.zeros(len(linear)))
