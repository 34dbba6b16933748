"""The groups' own unknowns, and their best values given the shared parameters.

A random effect is a standard normal number, so that nothing is singular at a spread of 0. A local
effect is the parameter itself.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.quadratics import (
    QuadraticCost,
    solved,
    taken,
)
from ppe_framework.base.types import Array
from ppe_framework.groups.terms import GroupExpansion, GroupTerms, Setting, Tangent
from ppe_framework.numerics.stepping import CONVERGED, Goal, Rules, State, advance, iterate
from ppe_framework.priors.density import PriorDensity
from ppe_framework.problem.grouping import lower_root

ITERATIONS = 60  # of a group's fit: the slowest of a batch sets the cost of all


class Modes(NamedTuple):
    """The best `effects`, `(q, k, g)`, with minus their log density, and its curvature."""

    effects: Array
    value: Array
    curvature: Array


class Eliminated(NamedTuple):
    """What is left of the block-arrow curvature once each group's own block is solved for.

    Attributes:
        curvature: those blocks, `(q, q, k, g)`.
        pivots: of each, `(q, k, g)`. They multiply to its determinant.
        follow: the slope of the best effects in the n free links, `(q, n, k, g)`.
        rows: a J, `(k, n, m + q g)`, such that J J' is the curvature that is left for those.
    """

    curvature: Array
    pivots: Array
    follow: Array
    rows: Array


class Effects:
    """With `uses_prior`, the local parameters' priors count. The first `proper` effects have a
    distribution. A value that is fixed leaves a standard normal effect that moves nothing.
    """

    def __init__(self, terms: GroupTerms, uses_prior: bool) -> None:
        self.terms, grouping, random = terms, terms.grouping, terms.random
        stated = grouping.parameters.priors if uses_prior else ()
        places = [np.array([terms.names.index(name) for name in term.names]) for term in stated]
        self.proper, self.uses_prior = random + sum(map(len, places)), uses_prior
        self.fixed = np.vstack([np.zeros((random, terms.count), bool), grouping.is_fixed.T])
        self.limits = np.full((2, terms.own, 1, terms.count), np.inf) * [[[[-1]]], [[[1]]]]
        self.limits[:, random:, 0] = grouping.limits.swapaxes(1, 2)
        self.origin = np.where(self.fixed, self.limits[0, :, 0], 0)[:, None]
        self.limits[:, self.fixed[:, None]] = [[-np.inf], [np.inf]]
        self.is_bounded = bool(np.isfinite(self.limits).any())
        self._is_normal = (self.fixed | (np.arange(terms.own) < random)[:, None])[:, None]
        ends = np.full((2, terms.own), [[-np.inf], [np.inf]])
        self._prior = PriorDensity(list(zip(stated, places, strict=True)), *ends)
        self.limits = self.limits.clip(
            *(e[:, None, None] for e in (self._prior.lower, self._prior.upper))
        )

    def links(self, setting: Setting, effects: Array) -> Array:
        """`(q, ..., k, g)` to `(p, ..., k, g)`."""
        terms, between = self.terms, (None,) * (effects.ndim - 3)
        links = np.empty((len(setting.centres), *effects.shape[1:]))
        links[:] = setting.centres[:, *between, :, None]
        for i, j in zip(*np.nonzero(setting.mixing.any(axis=2)), strict=True):
            links[i] += setting.mixing[i, j, :, None] * effects[j]
        if self.fixed.any():
            np.copyto(
                links[: terms.own], self.origin[:, *between], where=self.fixed[:, None, *between]
            )
        return links

    @cached_property
    def is_gaussian(self) -> Array:
        """Which effects are, all at once, given the others: `(q,)`."""
        terms, grouping = self.terms, self.terms.grouping
        if not terms.noise.additive or terms.noise.log_widths(terms.y[None]) is None:
            return np.zeros(terms.own, dtype=bool)
        found = (terms.is_linear & ~terms.logged)[: terms.own]
        found[terms.random : self.proper] = False
        found &= np.isinf(self.limits).all(axis=(0, 2, 3))
        for first, second in reversed(grouping.pairs):  # the first's effect moves the second too
            found[terms.names.index(first)] &= found[terms.names.index(second)]
        return found

    def values(self, setting: Setting, effects: Array, integrated: Any = ()) -> Array:
        """Minus the log density of the data and the effects, but for the random ones' 2 pi.

        `effects` are `(q, n, k, g)`, and the model is not called outside their limits. Those at
        the places `integrated` are Gaussian, and are integrated out.
        """
        inside = effects.clip(*self.limits[:, :, None]) if self.is_bounded else effects
        size, count, points, groups = inside.shape
        if len(integrated):
            every = setting.take(np.tile(np.arange(points), count))
            value, slope, curvature = self.expand(every, inside.reshape(size, -1, groups))
            step, pivots = solved(
                curvature[np.ix_(integrated, integrated)], slope[integrated, None]
            )
            value += (np.log(pivots) - step[:, 0] * slope[integrated]).sum(axis=0) / 2
        else:
            value = self.terms.misfit(self.terms.predict(self.links(setting, inside)), setting)
            value += self.penalty(inside.reshape(size, -1, groups)).value.reshape(value.shape)
        value = value.reshape(count, points, groups)
        return np.where((inside == effects).all(0), value, np.inf) if self.is_bounded else value

    def penalty(self, effects: Array) -> GroupExpansion:
        """Minus the effects' own log density."""
        slope = (effects - self.origin) * self._is_normal
        value = (slope**2).sum(axis=0) / 2
        curvature = np.eye(len(effects))[..., None, None] * self._is_normal
        if not self._prior.terms:
            return GroupExpansion(value, slope, curvature)
        density, rise, root = self._prior.expand(effects.reshape(len(effects), -1).T)
        stiffness = np.einsum("kai,kaj->ijk", root, root).reshape(-1, *effects.shape)
        return GroupExpansion(
            value - density.reshape(value.shape),
            slope - rise.T.reshape(slope.shape),
            curvature + stiffness,
        )

    def of_links(self, setting: Setting, effects: Array, data: GroupExpansion) -> GroupExpansion:
        """In the effects, and with their own density, from that of the `data` in the links."""
        own, size = self.penalty(effects), len(effects)
        half = mixed(setting, data.curvature[:size, :size])
        return GroupExpansion(
            data.value + own.value,
            mixed(setting, data.slope[:size]) + own.slope,
            mixed(setting, half.swapaxes(0, 1)) + own.curvature,
        )

    def expand(self, setting: Setting, effects: Array) -> GroupExpansion:
        tangent = self.terms.linearise(self.links(setting, effects), len(effects))
        return self.of_links(setting, effects, self.terms.expand(tangent, setting))

    def solve(
        self,
        setting: Setting,
        starts: Sequence[Array],
        tolerance: float,
        iterations: int = ITERATIONS,
    ) -> Modes:
        """Each group goes from the first of `starts` at which it has a density, until less than
        `tolerance` is left to gain.
        """
        effects = starts[0].clip(*self.limits)
        first = self.expand(setting, effects)
        for other in starts[1:]:
            if (lost := ~np.isfinite(first.value + first.slope.sum(axis=0))).any():
                effects = np.where(lost, other, effects)
                first = self.expand(setting, effects)
        shape, (size, _, count) = effects.shape, effects.shape
        current, found = effects.reshape(size, -1).copy(), [first]

        def step(state: State, goal: Goal, data: Sequence[Array], rules: Rules) -> State:
            cells, base, *limits = data
            current[:, cells] = state.trial
            is_wanted = np.bincount(cells // count, minlength=shape[1]) > 0
            some = current.reshape(shape)[:, is_wanted]
            there = found.pop() if found else self.expand(setting.take(is_wanted), some)
            flat = [part.reshape(*part.shape[:-2], -1) for part in there]
            if len(cells) < there.value.size:
                flat = taken(flat, (is_wanted.cumsum() - 1)[cells // count] * count + cells % count)
            surface = QuadraticCost(2 * (flat[0] - base), flat[1], flat[2], base)
            lower, upper = limits or (None, None)
            return advance(state, surface, goal, Rules(lower, upper))

        base, cells = first.value.ravel(), np.arange(first.value.size)
        limits = np.broadcast_to(self.limits, (2, *shape)).reshape(2, size, -1)
        data = [cells, base, *(limits if self.is_bounded else ())]
        rounding = self._rounding(setting).repeat(count)
        goal = Goal(np.full(len(cells), 2 * tolerance), 0 * rounding, rounding)
        state = iterate(step, current.copy(), goal, data, Rules(), iterations, damping=1e-13)
        arrived = state.outcome == CONVERGED
        value = base + (state.here.cost - np.where(arrived, state.promise, 0)) / 2
        return Modes(
            np.where(arrived, state.trial, state.points).reshape(shape),
            np.fmin(value, np.inf).reshape(shape[1:]),
            state.here.curvature.reshape(size, *shape),
        )

    def eliminate(
        self, setting: Setting, effects: Array, tangent: Tangent, held: Array | None = None
    ) -> Eliminated:
        """At a `tangent` in all the links. Effects that are `held`, `(q, k, g)`, don't follow."""
        terms, size, stiffness = self.terms, len(effects), self.penalty(effects).curvature
        rows = terms.rows(tangent, setting)
        half = mixed(setting, terms.products(rows, size))
        curvature = mixed(setting, half[:, :size].swapaxes(0, 1)) + stiffness
        matrix, coupling = curvature, half[:, terms.free]
        if held is not None:
            matrix = np.where(held | held[:, None], np.eye(size)[..., None, None], curvature)
            coupling = coupling * ~held[:, None]
        follow, pivots = solved(matrix, -coupling)
        left = rows[:, terms.free]
        for row, moves in zip(rows.swapaxes(0, 1), unmixed(setting, follow), strict=False):
            left += row[:, None] * moves.take(terms.sets, axis=-1).swapaxes(0, 1)
        # From rows, since a difference of curvatures would lose the digits of precise data.
        pulled = np.einsum("ja...,jn...->na...", lower_root(stiffness)[:, : self.proper], follow)
        pulled = np.moveaxis(pulled, 2, 0).reshape(*left.shape[:2], self.proper * terms.count)
        return Eliminated(curvature, pivots, follow, np.concatenate([left, pulled], axis=2))

    def _rounding(self, setting: Setting) -> Array:
        """Of a group's misfit, `(k,)`."""
        terms, (noise, scale) = self.terms, self.terms.noise_at(setting)
        levels = np.min(np.atleast_2d(scale), axis=1) + 0 * setting.centres[0]
        size = np.abs(noise.observed(terms.y) / noise.sigma).max() / levels
        return 1e-12 + size * (1e-15 + 1e-6 * terms.curves.errors.max())


def mixed(setting: Setting, array: Array) -> Array:
    """The transpose of the mixing, times `(q, ..., k, g)`."""
    return _times(setting.mixing.swapaxes(0, 1), array)


def unmixed(setting: Setting, array: Array) -> Array:
    """The mixing, times `(q, ..., k, g)`."""
    return _times(setting.mixing, array)


def _times(matrix: Array, array: Array) -> Array:
    product = np.zeros((*array.shape[:-2], matrix.shape[-1], array.shape[-1]))
    for i, j in zip(*np.nonzero(matrix.any(axis=2)), strict=True):
        product[i] += matrix[i, j, :, None] * array[j]
    return product


def inverted(matrices: Array) -> tuple[Array, Array]:
    """`(q, q, k, g)`, and the pivots."""
    return solved(matrices, np.eye(len(matrices))[..., None, None])
