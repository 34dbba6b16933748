"""Keep a posterior to one of each set of twins, however much they overlap."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.labels import TURN, images
from ppe_framework.optimise.optima import distance
from ppe_framework.posterior.footing import Footing

ALIKE = 0.02  # as a share of the way to the twin


@dataclass
class Region:
    """The points within `limits`, `(2, n)`, that pass all `cuts`."""

    limits: Array
    cuts: list[Callable[[Array], Array]] = field(default_factory=list)

    def holds(self, points: Array) -> Array:
        inside = ((points >= self.limits[0]) & (points <= self.limits[1])).all(axis=-1)
        for cut in self.cuts:
            inside &= cut(points)
        return np.asarray(inside)

    def limit(self, index: int, place: float, kept: float) -> None:
        """End a parameter at `place`, on the side that has the value `kept`."""
        if self.limits[0, index] < place < self.limits[1, index] and place != kept:
            self.limits[int(place > kept), index] = place


def mirror_images(footing: Footing) -> Array:
    """The origin's twins by a sign, a swap or a turn, whether or not the search came upon them."""
    objective, origin, projection = footing.objective, footing.origin, footing.search.projection
    turns = TURN * np.eye(len(origin.points))[~footing.linear]
    pool = np.vstack([images(projection, origin.points), objective.clip(origin.points + turns)])
    points = projection.project(np.vstack([origin.points, pool]))[0]
    residuals = objective.likelihood.residuals(points)
    gaps = (residuals - residuals[0]) * objective.likelihood.weights(origin.levels)
    alike = np.linalg.norm(gaps, axis=1) < 1e-6
    if objective.prior:
        densities = objective.prior.log_density(points)
        alike &= np.abs(densities - densities[0]) < 0.01
    # A turn changes nothing in a parameter that is far less certain, either.
    is_turn = np.arange(len(points)) >= len(points) - len(turns)
    # Unless the noise is plain, the projection moves the origin too.
    apart = distance(origin, points - points[0] + origin.points)
    return points[alike & (apart > np.where(is_turn, 1, 0.1))]


def fold(
    region: Region, centre: Local, origin: Local, twin: Array, linear: Array, roaming: Array
) -> bool:
    """Cut `region` along the mirror between `origin` and its `twin`, keeping the side of `centre`.

    Says whether there is one: a change of sign, or a swap. Components are kept in order, but for
    a faint one, whose `roaming` parameters are kept further from the other's place than its own.
    """
    point, gaps = origin.points, np.abs(twin - origin.points)
    apart = gaps / origin.std
    flipped = np.abs(twin + point) < ALIKE * gaps
    takes = np.abs(twin[:, None] - point) < ALIKE * gaps[:, None]
    swapped = takes & takes.T
    mirrored = (flipped & (apart > 0.01 * apart.max())) | (
        swapped.any(axis=1) & (gaps > 1e-3 * origin.std)
    )
    # Amplitudes have heavy tails, so a shape tells components apart better.
    if not (choices := mirrored & ~linear if (mirrored & ~linear).any() else mirrored).any():
        return False
    j = int(np.argmax(apart * choices))
    i, own = int(swapped[j].argmax()), centre.points
    if not swapped[j].any():
        region.limit(j, 0.0, own[j])
    elif roaming[i] == roaming[j]:
        region.cuts.append(lambda p: (p[..., j] - p[..., i]) * (own[j] - own[i]) > 0)
    else:
        firm, faint = (j, i) if roaming[i] else (i, j)
        region.cuts.append(lambda p: abs(p[..., firm] - own[firm]) < abs(p[..., faint] - own[firm]))
    return True


def part(region: Region, centre: Local, shift: Array) -> None:
    """Cut `region` half way to the repeats of `centre` at plus and minus `shift`."""
    normal = centre.root.T @ (centre.root @ shift)
    region.cuts.append(lambda p: np.abs((p - centre.points) @ normal) < shift @ normal / 2)
