"""Each group's share of the likelihood, for k points at once.

In this package g counts groups and m values. The model's p parameters stand in an order of their
own: the q that differ between groups, r random ones first, and then the shared ones. They are
`links`: in its logarithm if a parameter is lognormal, and otherwise as it is. Small matrices have
their own axes first, as in `(q, q, k, g)`, so that every loop over them is long.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.budget import Budget
from ppe_framework.base.types import Array
from ppe_framework.groups.errors_in_x import AdjustedCurves, are_rows_apart
from ppe_framework.groups.whole import grouped
from ppe_framework.likelihood.scores import differences, gaussian_scores
from ppe_framework.noise.base import Noise, scale_of
from ppe_framework.noise.binding import held
from ppe_framework.problem.grouping import rough_noise
from ppe_framework.problem.statement import Problem

HELD_VALUES = 30_000, 400_000  # at once: to stay in the cache, or to make a slow call worthwhile


class Setting(NamedTuple):
    """What k points of the shared parameters say: a group's links are `centres`, `(p, k)`, plus
    `mixing`, `(q, q, k)`, times its effects. `noise` has its parameters and levels, `(..., k)`.
    """

    centres: Array
    mixing: Array
    noise: Array

    def take(self, points: Any) -> "Setting":
        return Setting(*(part[..., points] for part in self))

    def spread_like(self, other: "Setting") -> "Setting":
        """With the population's spread and the noise of the one point of `other`."""
        return other.take(np.zeros(self.centres.shape[1], dtype=int))._replace(centres=self.centres)


class GroupExpansion(NamedTuple):
    """A `value` for each group, `(k, g)`, with its `slope`, `(n, k, g)`, and `curvature`."""

    value: Array
    slope: Array
    curvature: Array


class Tangent(NamedTuple):
    """The model's values, `(k, m)`, and the slope of each in its group's links, `(k, n, m)`."""

    predicted: Array
    jacobian: Array


class GroupTerms:
    """`free` has the place among the links of each centre and shared parameter of the problem."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        dataset = grouped(problem)
        self.problem, self.dataset, self.budget = problem, dataset, budget
        self.grouping = grouping = dataset.grouping
        self.names = tuple(dict.fromkeys(grouping.random + grouping.local + dataset.layout.names))
        self.order = grouping.parameters.indices(self.names)
        self.logged = np.isin(self.names, grouping.lognormal)
        self.free = np.array([self.names.index(n) for n in problem.names if n in self.names], int)
        self.count, self.random, self.own = len(grouping), len(grouping.random), len(grouping.names)
        self.noise, self.y = dataset.noise, dataset.observations.values
        self.curves = self.plain_curves = dataset.curves(grouping.parameters.start)
        if dataset.x_noise and grouping.random and are_rows_apart(dataset):
            self.curves = AdjustedCurves(dataset, grouping.parameters.start, dataset.limits)
        self.sets = self.curves.sets
        self.sizes = np.bincount(self.sets, minlength=self.count)
        self.in_order = np.argsort(self.sets, kind="stable")
        self.levels = _level_places(self.noise, self.sets, self.count)
        self._constants: Array | None = None
        self._is_even = not np.ptp(self.sizes)
        self._is_sorted = bool((np.diff(self.sets) >= 0).all())

    def with_noise(self, noise: Noise) -> "GroupTerms":
        other = copy(self)
        other.noise, other.levels = noise, _level_places(noise, self.sets, self.count)
        other._constants = None
        return other

    def rough(self) -> "GroupTerms":
        """For a search: with exact x, and with rough Gaussian weights that a level makes up for."""
        other = self.with_noise(rough_noise(self.noise, self.y, sets=self.sets))
        other.curves = self.plain_curves
        other.is_linear = other._linear_parameters()
        return other

    def holding(self, held: Array, values: Array) -> "GroupTerms":
        """With the local values that are `held`, `(l, g)`, fixed at their `values`."""
        other, limits = copy(self), np.where(held.T, values.T, self.grouping.limits)
        other.grouping = replace(self.grouping, limits=limits)
        return other

    def setting(self, values: Array) -> Setting:
        """For `values` of the problem's names, `(k, d)`."""
        given = dict(zip(self.problem.names, values.T, strict=True))
        known, zero = {**self.grouping.held, **given}, np.zeros(len(values))
        centres = np.array([known.get(name, 0) + zero for name in self.names])
        centres[self.logged] = np.log(centres[self.logged])
        mixing = np.eye(self.own)[..., None] + zero
        mixing[: self.random, : self.random] = self.grouping.root(given)
        return Setting(centres, mixing, values.T[self.problem.parameters.model_size :])

    def points(self, links: Array) -> Array:
        """`(p, ..., g)` to the model's own parameters, `(..., g, p)`."""
        points = np.empty(links.shape)
        for link, column, is_logged in zip(links, self.order, self.logged, strict=True):
            points[column] = np.exp(link) if is_logged else link
        return np.moveaxis(points, 0, -1)

    def links(self, points: Array) -> Array:
        """The inverse of `points`."""
        links = np.moveaxis(points, -1, 0)[self.order]
        links[self.logged] = np.log(links[self.logged])
        return links

    def predict(self, links: Array) -> Array:
        self.budget.allow(0)
        return self.curves.values(self.points(links))

    def linearise(self, links: Array, count: int | None = None) -> Tangent:
        """In the first `count` links, or in all."""
        self.budget.allow(0)
        predicted, jacobian = self.curves.linearise(points := self.points(links))
        jacobian = jacobian.take(self.order[:count], axis=1)
        for i in np.flatnonzero(self.logged):
            jacobian[:, i] *= points[..., self.order[i]].take(self.sets, axis=-1)
        if self.grouping.is_fixed.any():
            jacobian[:, self.random : self.own] *= ~self.grouping.is_fixed[self.sets].T
        return Tangent(predicted, jacobian)

    def sums(self, values: Array) -> Array:
        """`(..., m)` to `(..., g)`."""
        values = values if self._is_sorted else values.take(self.in_order, axis=-1)
        if self._is_even:
            return values.reshape(*values.shape[:-1], self.count, -1) @ np.ones(self.sizes[0])
        sums, has_any = np.zeros((*values.shape[:-1], self.count)), self.sizes > 0
        sums[..., has_any] = np.add.reduceat(
            values, (self.sizes.cumsum() - self.sizes)[has_any], -1
        )
        return sums

    def noise_at(self, setting: Setting) -> tuple[Noise, Any]:
        """The noise with all its parameters known, and its `scale`."""
        own = self.noise.parameters
        values = {one.name: row[:, None] for one, row in zip(own, setting.noise, strict=False)}
        noise = held(self.noise, values) if own else self.noise
        return noise, scale_of(noise, setting.noise[len(own) :].T)

    def misfit(self, predicted: Array, setting: Setting) -> Array:
        """Minus the normalised log density of each group: `(..., k, m)` to `(..., k, g)`."""
        noise, scale = self.noise_at(setting)
        if not (noise.least_squares and noise.additive):
            return -self.sums(noise.log_density(predicted, self.y, scale))
        if self._constants is None:
            exact = noise.observed(self.y) - noise.mean
            self._constants = -self.sums(noise.log_terms(exact, self.y))
        squares = np.square(noise.residuals(predicted, self.y))
        if len(noise.levels) > 1:
            return self.sums(squares / (2 * scale**2) + np.log(scale)) + self._constants
        return self.sums(squares) / (2 * scale**2) + (self.sizes * np.log(scale) + self._constants)

    def expand(self, tangent: Tangent, setting: Setting) -> GroupExpansion:
        """`misfit` to second order in the links, with the curvature of `rows`."""
        (noise, scale), rows = self.noise_at(setting), self.rows(tangent, setting)
        (predicted, jacobian), none = tangent, np.empty((len(rows), 0))
        if noise.least_squares and noise.additive:
            slopes = rows * (noise.residuals(predicted, self.y) / scale)[:, None]
        elif not noise.reweighted:
            pulls, slopes = noise.pull(predicted, self.y, jacobian)
            slopes = slopes * (pulls / scale**2)[:, None]
        elif noise.log_widths(predicted[:1]) is not None:
            scores = gaussian_scores(noise, none, predicted, self.y, jacobian)
            slopes = scores.rows * (scores.pulls / scale**2)[:, None] + scores.extra
        else:
            _, up, down, step, *_ = differences(noise, none, predicted, self.y)
            slopes = jacobian * ((up + down) / (2 * step))[:, None]
        slope = self.sums(slopes).swapaxes(0, 1)
        return GroupExpansion(
            self.misfit(predicted, setting), slope, self.products(rows, rows.shape[1])
        )

    def rows(self, tangent: Tangent, setting: Setting) -> Array:
        """A J, `(k, n, m)`, such that a group's J J' is its information.

        That is Fisher's, unless outliers or censored values carry less than others do.
        """
        (noise, scale), (predicted, jacobian) = self.noise_at(setting), tangent
        if noise.finite_variance or not noise.reweighted:
            rows = noise.information(predicted, jacobian)
            return rows / scale[:, None] if noise.levels else rows
        _, up, down, step, *_ = differences(noise, np.empty((len(predicted), 0)), predicted, self.y)
        return jacobian * (np.sqrt(np.maximum(up - down, (up + down) ** 2 / 8)) / step)[:, None]

    def products(self, rows: Array, count: int) -> Array:
        """The first `count` rows of each group's J J', `(count, n, k, g)`."""
        products = np.empty((count, rows.shape[1], len(rows), self.count))
        for i in range(count):
            products[i, i:] = self.sums(rows[:, i:] * rows[:, i, None]).swapaxes(0, 1)
            products[i, :i] = products[:i, i]
        return products

    def chunks(self, count: int, each: int = 1) -> Iterator[slice]:
        """Over `count` points of `each` times m values. A call for each group wants more."""
        is_one_call = all(stack.graph for _, stack in self.curves.stacks)
        return chunks(count, each * len(self.y), HELD_VALUES[not is_one_call])

    @cached_property
    def hidden_scales(self) -> list[int]:
        """The places of the noise's scales with the prior 1/x, if each group could be fitted
        exactly. The likelihood then stays up at 0, so a posterior takes a flat prior for them.
        """
        problem = self.problem
        names = [one.name for one in problem.levels if one.is_default]
        names += [term.names[0] for term in problem.parameters.priors if not term.is_proper]
        is_hidden = not self.noise.discrete and self.sizes.max() <= self.own
        return [problem.names.index(name) for name in names if is_hidden]

    @cached_property
    def is_linear(self) -> Array:
        """Which parameters enter the model linearly, all at once, `(p,)`."""
        return self._linear_parameters()

    def _linear_parameters(self) -> Array:
        return self.curves.linear_parameters(self.grouping.parameters.start)[self.order]


def _level_places(noise: Noise, sets: Array, count: int) -> Array | None:
    """Where each group's one noise level stands in a setting, or `(1,)` for all, or None."""
    if len(noise.levels) < 2:
        return np.array([-1]) if noise.levels else None
    levels = np.zeros(count, dtype=int)
    levels[sets] = noise.groups
    return levels - len(noise.levels) if (levels[sets] == noise.groups).all() else None
