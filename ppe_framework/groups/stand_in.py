"""A cheap function that equals the marginal likelihood wherever the posterior has its mass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.linear_algebra import covariance_root, lengths, upper_root
from ppe_framework.base.types import Array
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.marginal import Marginal
from ppe_framework.numerics.surrogate import SPARE, Polynomial, fitted_polynomial

TOLERANCE = 0.03  # in the log density; it moves a quantile by less than as many standard deviations
PROBES, CHECKED = 1600, 24
INNER = 0.85  # the share of the probes within reach, where no polynomial suits them all


@dataclass(frozen=True)
class StandIn:
    """The likelihood of the linearised model, and a `polynomial` for the rest.

    That is in the `coordinates`, less `origin`. Where `axes` make those longer than `reach`, or
    the polynomial has levelled off, the `marginal` itself is taken.
    """

    marginal: Marginal
    coordinates: Coordinates
    origin: Array
    axes: Array
    reach: float
    polynomial: Polynomial

    @property
    def cost(self) -> float:
        terms = self.marginal.anchor.terms
        beyond = self.marginal.cost * (1 - INNER) * np.isfinite(self.reach)
        return terms.count * terms.own**2 + len(self.polynomial.factors.T) + beyond

    def __call__(self, values: Array) -> Array:
        shifts = self.coordinates.points(values) - self.origin
        logs = self.polynomial(shifts) + self.marginal.linearised(values)
        own = (shifts - self.polynomial.centre) @ self.polynomial.axes
        is_level = (np.abs(own) > self.polynomial.reach).any(axis=1)
        if (is_far := is_level | (lengths(shifts @ self.axes) > self.reach)).any():
            logs[is_far] = self.marginal.log_density(values[is_far])
        return logs

    def holds(self, draws: Array) -> bool:
        """At some `draws`, and at those near the ends of each parameter's interval."""
        ends = np.argsort(draws, axis=0)[[len(draws) // 100, -1 - len(draws) // 100], :8]
        some = draws[np.append(evenly_spaced(len(draws), CHECKED), ends)]
        return bool(np.std(self.marginal.log_density(some) - self(some)) < 2.5 * TOLERANCE)


def stand_in_for(marginal: Marginal, coordinates: Coordinates, probes: Array) -> StandIn | None:
    """The simplest that is right at `probes`, `(k, d)`, of which it takes as few as it can."""
    points, known = coordinates.points(probes), np.full(len(probes), np.nan)
    origin, size = points.mean(axis=0), probes.shape[1]
    axes = covariance_root(upper_root(points - origin))
    distances = lengths((points - origin) @ axes)

    def rest(rows: Iterator[int], some: Array) -> Array:
        own = np.fromiter(rows, int, len(some))
        new = own[np.isnan(known[own])]
        known[new] = marginal.log_density(probes[new]) if len(new) else []
        return known[own] - marginal.linearised(probes[own])

    quadratic = 2 * math.comb(size + 2, 2) + SPARE
    for reach, most in ((np.inf, quadratic), (float(np.quantile(distances, INNER)), PROBES)):
        rows = np.flatnonzero(distances <= reach)[:most]
        function = partial(rest, iter(rows))
        if polynomial := fitted_polynomial(function, points[rows] - origin, TOLERANCE):
            return StandIn(marginal, coordinates, origin, axes, reach, polynomial)
    return None
