"""The relabellings that leave a model's curve as it is: signs, swaps and whole periods.

A result holds one of each set of twins, but the evidence counts the prior of them all.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.search import Search
from ppe_framework.posterior.constants import log_prior, support
from ppe_framework.posterior.matching import curves, matched, stepped

MOST_IMAGES = 6000
MOST_TWINS = 16
MOST_RUN = 24  # nonlinear parameters, among which runs are swapped
MOST_PAIRED = 8  # the same, among which two signs change at once
ALIKE = 0.05  # the length of the difference of two curves, in units of the noise
NEGLIGIBLE = 25.0  # in the log prior


@dataclass(frozen=True)
class Symmetries:
    """Affine maps of the parameters that keep volume, the first of which is the identity.

    `matrices` is `(count, n, n)` and `shifts` `(count, n)`. `strays`, `(k, n)`, are twins of the
    optimum that no such map gives.
    """

    matrices: Array
    shifts: Array
    strays: Array

    @classmethod
    def none(cls, size: int) -> "Symmetries":
        return cls(np.eye(size)[None], np.zeros((1, size)), np.empty((0, size)))

    def __len__(self) -> int:
        return len(self.shifts)

    def images(self, which: Array, values: Array) -> Array:
        """Of `values`, `(k, n + g)`, under the maps `which`: `(len(which), k, n + g)`."""
        size, images = self.shifts.shape[1], np.tile(values, (len(which), 1, 1))
        moved = values[:, :size] @ self.matrices[which].swapaxes(1, 2)
        images[..., :size] = moved + self.shifts[which, None]
        return images


def has_twins(search: Search, draws: Array) -> bool:
    """Whether the prior has mass at twins of the posterior's `draws`."""
    if search.optima.twins or search.optima.aliases:
        return True
    with suppress(UnsupportedError):  # there are too many to list
        found = find_symmetries(search, draws[:: len(draws) // 48 + 1])
        return len(found) + len(found.strays) > 1
    return True


def find_symmetries(search: Search, probes: Array) -> Symmetries:
    """Those with some prior mass. `probes`, `(k, n + g)`, are a few points of the posterior."""
    likelihood, best = search.likelihood, search.optima.best
    size, linear = len(best.points), search.projection.all_linear
    free = np.flatnonzero(~linear & ~likelihood.parameters.of_noise)
    if not len(free):
        return Symmetries.none(size)
    limits = support(likelihood.problem)[:, :size]
    # Near the optimum, but with no two parameters alike and none at 0.
    steps = np.random.default_rng(0).uniform(0.2, 1, (size + 3, size))
    room = np.where(limits[1] - best.points > best.points - limits[0], *limits[::-1]) - best.points
    reach = np.fmin(np.fmin(best.std, abs(room) / 2), np.abs(best.points) / 4 + best.std / 100)
    points = best.points + steps * reach * np.sign(room)
    targets = curves(likelihood, points)
    sigmas = np.hstack(
        [np.broadcast_to(p.term.dataset.noise.sigma, p.term.size) for p in likelihood.parts]
    )
    weights = likelihood.weights(best.levels) / sigmas

    def twins_at(images: Array, rows: Array) -> tuple[Array, Array]:
        match = matched(likelihood, images, targets[rows], linear)
        return match.points, lengths(match.gaps * weights) < ALIKE

    maps = np.array(
        list(_candidates(likelihood.parameters.names, free, best, _exact_twins(search)))
    )
    images = maps[..., :-1] @ points[0] + maps[..., -1]
    allowed = ((images > limits[0]) & (images < limits[1]))[:, free].all(axis=1)
    if not likelihood.is_batched:  # it may hide an integrator, which a negative rate can hang
        allowed &= (images[:, (best.points > 0) & (likelihood.parameters.start > 0)] > 0).all(
            axis=1
        )
    maps, generators, strays = maps[allowed], [], []
    for one in maps[twins_at(images[allowed], np.zeros(len(maps), dtype=int))[1]]:
        images, alike = twins_at(points @ one[:, :-1].T + one[:, -1], np.arange(len(points)))
        if alike.all() and (whole := _completed(one, points, images, linear)) is not None:
            generators.append(whole)
        elif alike.all():
            strays.append(images[0])
    group = _closure(likelihood, generators, points[0], reach, probes)
    return Symmetries(group[:, :-1, :-1], group[:, :-1, -1], np.reshape(strays, (-1, size)))


def _exact_twins(search: Search) -> Array:
    """The nearest that it came upon, refined, since an error in a period would add up."""
    likelihood, best = search.likelihood, search.optima.best
    twins = [one.points for one in search.optima.twins + search.optima.aliases]
    twins.sort(key=lambda twin: float(lengths((twin - best.points) / best.std)))
    points = np.reshape(twins[:MOST_TWINS], (-1, len(best.points)))
    targets = np.tile(curves(likelihood, best.points[None]), (len(points), 1))
    for _ in range(2):
        points = stepped(likelihood, points, targets, ~likelihood.parameters.of_noise)
        points = search.objective.clip(points)
    return points


def _candidates(names: tuple[str, ...], free: Array, best: Local, twins: Array) -> Iterator[Array]:
    """Maps of the `free` parameters, each `(n, n + 1)`: a matrix, and a shift beside it."""
    size = len(names)

    def signed(flipped: Any = (), at: Any = (), shift: Any = 0.0) -> Array:
        one = np.eye(size, size + 1)
        one[np.array(flipped, int)] *= -1
        one[np.array(at, int), -1] = shift
        return one

    pairs = list(combinations(free, 2)) if len(free) <= MOST_PAIRED else []
    yield from map(signed, [*free[:, None], *pairs, free])
    for j, turn in product(free, np.pi * np.array([1, -1, 2, -2])):
        yield signed((), j, turn)
        # A frequency changes its sign together with its phase.
        yield from (signed(pair, j, turn) for pair in pairs if j in pair and abs(turn) < 4)
    for first, second in _swaps(names, free):
        one = signed()
        one[[*first, *second]] = one[[*second, *first]]
        yield one
    for twin in twins:  # a period in other units, or an alias
        moved = free[np.abs(twin - best.points)[free] > best.std[free]]
        for flips in product((False, True), repeat=len(moved)) if 0 < len(moved) <= 3 else ():
            shift = twin[moved] - np.where(flips, -1, 1) * best.points[moved]
            yield signed(moved[np.array(flips)], moved, shift)


def _swaps(names: tuple[str, ...], free: Array) -> Iterator[tuple[Array, Array]]:
    """Components, which people number, or write one after another."""
    numbered = defaultdict(list)
    for j in free:
        if number := re.search(r"\d+", names[j]):
            numbered[number[0]].append(j)
    for first, second in combinations(numbered.values(), 2):
        if len(first) == len(second):
            yield np.array(first), np.array(second)
    for run in range(1, 5) if len(free) <= MOST_RUN else ():
        for i, j in combinations(range(len(free) - run + 1), 2):
            if (j - i) % run == 0:
                yield free[i : i + run], free[j : j + run]
    for count in range(2, 5) if len(free) <= MOST_RUN else ():
        for i, j in combinations(range(count), 2) if len(free) % count == 0 else ():
            yield free[i::count], free[j::count]


def _completed(one: Array, points: Array, images: Array, linear: Array) -> Array | None:
    """The map with the rows of the linear parameters, `(n + 1, n + 1)`, if they are affine too."""
    whole = np.vstack([one, np.eye(len(one) + 1)[-1]])
    centre, spread = points[:, linear].mean(axis=0), points[:, linear].std(axis=0)
    design = np.column_stack([(points[:, linear] - centre) / spread, np.ones(len(points))])
    solved = np.linalg.lstsq(design, images[:, linear])[0]
    matrix = (solved[:-1] / spread[:, None]).T
    matrix = np.where(np.abs(matrix - matrix.round()) < 0.02, matrix.round(), matrix)
    shifts = images[:, linear] - points[:, linear] @ matrix.T
    is_affine = (shifts.std(axis=0) < 0.02 * images[:, linear].std(axis=0)).all()
    if not (is_affine and abs(abs(np.linalg.det(matrix)) - 1) < 1e-3):
        return None
    at = np.flatnonzero(linear)
    whole[np.ix_(at, at)], whole[at, -1] = matrix, shifts.mean(axis=0)
    return whole


def _closure(
    likelihood: Likelihood, generators: list[Array], point: Array, reach: Array, probes: Array
) -> Array:
    """All their products that lead where the prior has mass, `(count, n + 1, n + 1)`."""
    problem, size = likelihood.problem, len(point)
    limits, floor = support(problem), log_prior(problem, probes) - NEGLIGIBLE
    group = fresh = np.eye(size + 1)[None]
    places = point[None] / reach
    while generators and len(fresh):
        found, fresh = fresh, fresh[:0]
        for generator in generators:
            maps = generator @ found
            images = Symmetries(maps[:, :-1, :-1], maps[:, :-1, -1], probes[:0]).images(
                np.arange(len(maps)), probes
            )
            density = log_prior(problem, images.reshape(-1, probes.shape[1])).reshape(len(maps), -1)
            inside = ((images >= limits[0]) & (images <= limits[1])).all(axis=2)
            maps = maps[(inside & (density > floor)).any(axis=1)]
            new = (maps[:, :-1, :-1] @ point + maps[:, :-1, -1]) / reach
            is_new = KDTree(places).query(new)[0] > 0.1
            fresh, places = np.concatenate([fresh, maps[is_new]]), np.vstack([places, new[is_new]])
        if len(group := np.concatenate([group, fresh])) > MOST_IMAGES:
            raise UnsupportedError(
                f"The priors allow over {MOST_IMAGES:,} twins of this fit, which differ by signs, "
                "periods or the order of components. Give priors or bounds that keep fewer."
            )
    return group
