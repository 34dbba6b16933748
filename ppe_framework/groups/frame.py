"""A sampler's coordinates for the shared parameters, in which they have no funnel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.forms import square
from ppe_framework.groups.maximum import SharedMaximum, first_widths
from ppe_framework.numerics.newton import Newton
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.transforms import SoftBox

REGULAR = 500  # groups, from which a spread's posterior may be as good as Gaussian
WIDE = 25  # parameters, past which a whole Hessian is not worth its cost
BEND = 3.0  # standard deviations, past which a skewed frame is straight again


@dataclass(frozen=True)
class NonCentred:
    """As a `Whitening`. Its z are `centre + spread @ (scales * z)` in the `box` of `coordinates`.

    The scales take out the funnel: the centres widen with their spreads, and the model's other
    parameters with a lone noise level. `leaders` has for each the place of what it follows, or -1.
    Those come first in the triangle of `spread`, and follow nothing. `skews` bend each z first,
    as the logarithm of a level with few degrees of freedom is bent.
    """

    coordinates: Coordinates
    box: SoftBox
    centre: Array
    spread: Array
    leaders: Array
    skews: Array

    def constrain(self, z: Any) -> tuple[Any, Any]:
        """The values, and the log Jacobian determinant. It takes JAX arrays too."""
        xp = z.__array_namespace__()
        bend = xp.sqrt(z**2 + BEND**2)
        z, lean = z + self.skews * (bend - BEND), 1 + self.skews * z / bend
        scales = self._scales(self.centre + z @ self.spread.T)
        points, volume = self.box.constrain(self.centre + (scales * z) @ self.spread.T)
        values, stretch = self.coordinates.unfolded(points)
        slopes = lean * scales * np.abs(self.spread.diagonal())
        return values, volume + stretch + xp.log(slopes).sum(axis=1)

    def unconstrain(self, values: Array) -> Array:
        free = self.box.unconstrain(self.coordinates.points(values))
        sizes = lengths(self.spread)
        inverse = np.linalg.inv(self.spread / sizes[:, None])
        bent = (free - self.centre) / sizes @ inverse.T / self._scales(free) + self.skews * BEND
        rest = 1 - self.skews**2
        return (bent - self.skews * np.sqrt(bent**2 + rest * BEND**2)) / rest

    def _scales(self, free: Any) -> Any:
        xp = free.__array_namespace__()
        points = self.box.constrain(xp.vstack([self.centre, free]))[0][:, self.leaders]
        sizes = xp.where(self._follow_spreads, xp.logaddexp(points, -points), points)
        return xp.where(self.leaders < 0, 1, xp.exp((sizes[1:] - sizes[0]).clip(-300, 300)))

    @cached_property
    def _follow_spreads(self) -> Array:
        return np.isin(self.leaders, self.coordinates.spreads)


def fitted_frame(posterior: Posterior, mode: SharedMaximum) -> NonCentred:
    """About the mode of the `posterior` in unconstrained coordinates, which is near `mode`."""
    coordinates, terms = mode.coordinates, mode.marginal.anchor.terms
    first, widest = first_widths(mode.marginal.anchor, coordinates)
    sizes = lengths(mode.widths)
    box = SoftBox(
        coordinates.limits, np.fmin(sizes, np.fmax(2 * lengths(first), 0.5 * (widest == 1)))
    )
    start = coordinates.points(mode.values[None])[0].clip(
        box.lower + box.knees / 3, box.upper - box.knees / 3
    )
    widths = mode.widths * np.fmin(1, widest / 3 / sizes)[:, None]

    def depth(free: Array) -> Array:
        points, volume = box.constrain(free)
        values, stretch = coordinates.values(points)
        return -np.fmax(posterior.log_density_at(values) + volume + stretch, -np.inf)

    is_wide = posterior.dimension > WIDE  # as with a level for each group
    newton = Newton(
        depth, widest, 0.3, 0.02 * (1 + is_wide * posterior.dimension), 10 if is_wide else 0.3
    )
    found = newton.minimise(box.unconstrain(start), widths, is_wide or terms.count >= REGULAR)
    names, leaders = posterior.problem.names, np.full(posterior.dimension, -1)
    leaders[: len(terms.free)] = (
        posterior.dimension - 1 if len(posterior.problem.levels) == 1 else -1
    )
    for j in coordinates.spreads:
        leaders[np.equal(names, names[j].rpartition(".")[0])] = j
    rank = np.where(
        np.arange(posterior.dimension) < len(terms.free), np.isin(leaders, coordinates.spreads), -1
    )
    order, spread = (
        np.argsort(rank, kind="stable"),
        np.zeros((posterior.dimension, posterior.dimension)),
    )
    found_spread = found.spread * np.fmin(1, widest / lengths(found.spread))[:, None]
    spread[np.ix_(order, order)] = square(found_spread[order])
    is_level = np.arange(posterior.dimension) >= posterior.size
    # By Wilson and Hilferty's cube root, in terms of the logarithm's own width.
    skews = (BEND * 2 / 3 * spread.diagonal() * is_level).clip(-0.6, 0.6)
    return NonCentred(coordinates, box, found.point, spread, leaders, skews)
