"""A cheap function that equals the marginal likelihood wherever the posterior has its mass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.marginal import Marginal
from ppe_framework.posterior.polynomial import Polynomial, fitted_polynomial

TOLERANCE = 0.03  # in the log density; it moves a quantile by less than as many standard deviations
MANY = 300  # groups, from which a polynomial alone may do
CHECKED = 24


@dataclass(frozen=True)
class StandIn:
    """The linearised model's likelihood, if it has a `base`, and a `polynomial` for the rest."""

    MOST_PROBES: ClassVar = 1400

    base: Marginal | None
    coordinates: Coordinates
    origin: Array
    polynomial: Polynomial

    @property
    def cost(self) -> float:
        own = self.base.anchor.terms.count * self.base.anchor.terms.own**2 if self.base else 0
        return float(own + len(self.polynomial.coefficients))

    def __call__(self, values: Array) -> Array:
        rest = self.polynomial(self.coordinates.points(values) - self.origin)
        return rest + self.base.linearised(values) if self.base else rest

    def holds(self, exact: Callable[[Array], Array], draws: Array) -> bool:
        """At some `draws`, and at those near the ends of each parameter's interval."""
        ends = np.argsort(draws, axis=0)[[len(draws) // 100, -1 - len(draws) // 100], :8]
        some = draws[np.append(evenly_spaced(len(draws), CHECKED), ends)]
        return bool(np.std(exact(some) - self(some)) < 2.5 * TOLERANCE)


def stand_in_for(
    marginal: Marginal, coordinates: Coordinates, exact: Callable[[Array], Array], probes: Array
) -> StandIn | None:
    """The simplest that is right at `probes`, `(k, d)`, of which it takes as few as it can."""
    points, known = coordinates.points(probes), np.empty(0)
    origin = points.mean(axis=0)
    for base in (None, marginal) if marginal.anchor.terms.count >= MANY else (marginal,):
        done = 0

        def rest(some: Array, base: Marginal | None = base) -> Array:
            nonlocal known, done
            rows = slice(done, done := done + len(some))
            known = np.append(known, exact(probes[len(known) : done]) if done > len(known) else [])
            return known[rows] - (base.linearised(probes[rows]) if base else 0)

        most = len(points) if base else len(points) // 4
        if polynomial := fitted_polynomial(rest, points[:most] - origin, TOLERANCE):
            return StandIn(base, coordinates, origin, polynomial)
    return None
