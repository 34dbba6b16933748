"""The log posterior of many sets to second order, with their noise levels integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppe_framework.base.quadratics import QuadraticCost, taken
from ppe_framework.base.types import Array
from ppe_framework.likelihood.jeffreys import JeffreysFactor
from ppe_framework.numerics.stepping import Goal, Rules, State, advance, iterate
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.problem.parameters import Parameters

MODE_STEPS = 20  # more are a sign of a prior at odds with the data, which needs a search


class SetExpansion(NamedTuple):
    """Minus the log density, without Jeffreys' prior: its `value`, `gradient` and `curvature`.

    `squares` and `information` are the cost and the curvature of least squares, and `pull` is the
    gradient of the log of any stated prior.
    """

    value: Array
    gradient: Array
    curvature: Array
    log_jeffreys: Array
    squares: Array
    information: Array
    pull: Array


@dataclass
class SetSurface:
    """For these `sets` of `curves`, whose least-squares solutions are `points`, `(n, k)`.

    `linear` marks the parameters that enter linearly. Those with a prior are held in Jeffreys'.
    """

    parameters: Parameters
    curves: Curves
    sets: Array
    points: Array
    limits: Array
    linear: Array

    def __post_init__(self) -> None:
        parameters = self.parameters
        self.data, self.counts = self.curves.of(self.sets), self.curves.counts[self.sets]
        self._prior = parameters.density() if parameters.priors else None
        self._jeffreys = JeffreysFactor.of(parameters.of_model(), self.linear)

    def __getitem__(self, some: slice) -> "SetSurface":
        return replace(self, sets=self.sets[some], points=self.points[:, some])

    def find_mode(self) -> tuple[Array, Array]:
        """With whether it was reached, inside the limits."""
        count = len(self.sets)
        if not self._prior:
            return self.points, np.ones(count, dtype=bool)

        def step(state: State, goal: Goal, data: Sequence[Array], rules: Rules) -> State:
            here = self.at(state.trial, data[0])
            there = QuadraticCost(2 * here.value, here.gradient, here.curvature, 0 * here.value)
            return advance(state, there, goal, rules)

        goal, rules = (
            Goal(np.full(count, 1e-7), *np.zeros((2, count))),
            Rules(*self.limits[..., None]),
        )
        end = iterate(step, self.points, goal, [np.arange(count)], rules, MODE_STEPS, 1e-6)
        return end.ending()[::2]

    def at(self, points: Array, some: Array | None = None) -> SetExpansion:
        """For all of the sets, or `some`."""
        is_all = some is None or len(some) == len(self.sets)
        data, counts, reference = (
            (self.data, self.counts, self.points)
            if is_all
            else taken([self.data, self.counts, self.points], some)
        )
        cost, gradient, information, _ = self.curves.expand(points, data)
        weight = counts / cost if self.curves.has_level else 1.0
        value = counts / 2 * np.log(cost) if self.curves.has_level else cost / 2
        gradient, curvature = gradient * weight, information * weight
        pull, log_jeffreys = np.zeros(gradient.shape), np.zeros(len(cost))
        if self._prior:
            density, slope, root = self._prior.expand(points.T)
            value, gradient, pull = value - density, gradient - slope.T, slope.T
            curvature += np.einsum("kai,kaj->ijk", root, root)
        if self._jeffreys.covered.any():
            own, held = information, self._jeffreys.held[:, None]
            if held.any():
                own = self.curves.expand(np.where(held, reference, points), data).curvature
            log_jeffreys = self._jeffreys.of_information(own)
        return SetExpansion(value, gradient, curvature, log_jeffreys, cost, information, pull)
