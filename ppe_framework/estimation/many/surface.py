"""The log posterior of many sets to second order, with their noise levels integrated out."""

from typing import NamedTuple

import numpy as np

from ppe_framework.base.quadratics import dot, solve_free, solve_positive, taken
from ppe_framework.base.types import Array
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.problem.parameters import Parameters

MODE_STEPS = 20


class Expansion(NamedTuple):
    """Minus the log density, without the default prior: its `value`, `gradient` and `curvature`.

    `squares` and `information` are the cost and the curvature of least squares, and `pull` is the
    gradient of the log of any stated prior.
    """

    value: Array
    gradient: Array
    curvature: Array
    log_default: Array | float
    squares: Array
    information: Array
    pull: Array | None


class Surface:
    """For these `sets` of `curves`, whose least-squares solutions are `points`, `(n, k)`.

    `linear` marks the parameters that enter linearly. Those with a prior are held in Jeffreys'.
    """

    def __init__(
        self,
        parameters: Parameters,
        curves: Curves,
        sets: Array,
        points: Array,
        limits: Array,
        linear: Array,
    ) -> None:
        self.curves, self.sets, self.limits, self._points = curves, sets, limits, points
        self.data, self.counts = curves.of(sets), curves.counts[sets]
        self._prior = parameters.density() if parameters.priors else None
        self._informed = np.flatnonzero(parameters.flat & (parameters.default_prior == "jeffreys"))
        self._held = (linear & ~parameters.flat)[:, None]

    def variances(self, points: Array) -> Array:
        costs = self.curves.expand(points, self.data).cost
        return self.curves.variances(costs, self.sets, len(points))

    def find_mode(self) -> tuple[Array, Array]:
        """With whether it was reached, inside the limits."""
        points, gains = self._points, np.zeros(len(self.sets))
        for _ in range(MODE_STEPS if self._prior else 0):
            here = self.at(points)
            step = np.nan_to_num(solve_free(here.curvature, -here.gradient, None)[0])
            points, gains = (points + step).clip(*self.limits[..., None]), -dot(step, here.gradient)
            if not (gains > 1e-8).any():
                break
        return points, gains < 1e-6

    def at(self, points: Array, some: Array | None = None) -> Expansion:
        """For all of the sets, or `some`."""
        is_all = some is None or len(some) == len(self.sets)
        data, counts, reference = (
            (self.data, self.counts, self._points)
            if is_all
            else taken([self.data, self.counts, self._points], some)
        )
        cost, gradient, information, _ = self.curves.expand(points, data)
        weight = counts / cost if self.curves.has_level else 1.0
        value = counts / 2 * np.log(cost) if self.curves.has_level else cost / 2
        gradient, curvature, log_default = gradient * weight, information * weight, 0.0
        pull = None
        if self._prior:
            density, slope, root = self._prior.expand(points.T)
            value, gradient, pull = value - density, gradient - slope.T, slope.T
            curvature += np.einsum("kai,kaj->ijk", root, root)
        if len(self._informed):
            own = information
            if self._held.any():
                own = self.curves.expand(np.where(self._held, reference, points), data).curvature
            own = own[np.ix_(self._informed, self._informed)]
            log_default = np.log(solve_positive(own, own[:, :0])[1]).sum(axis=0) / 2
        return Expansion(value, gradient, curvature, log_default, cost, information, pull)
