"""Keep a posterior to one of each set of twins, however much they overlap."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.twins import are_twins, find_symmetries
from ppe_framework.posterior.expansion_point import ExpansionPoint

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


def mirror_images(expansion: ExpansionPoint, known: tuple[Local, ...]) -> Array:
    """The origin's twins by a sign, a swap or a period, beside those that are `known`."""
    optima, objective, origin = expansion.optima, expansion.objective, expansion.origin
    symmetries = optima.symmetries
    if symmetries is None or expansion.is_anchored:
        symmetries = find_symmetries(optima.projection, origin)
    found = [*symmetries.images(origin.points), *(one.points for one in known)]
    if (
        objective.has_jeffreys.any() and symmetries.rough
    ):  # under that prior alone they keep the mass
        rough = symmetries.rough_images(origin.points)
        points = optima.projection.project(np.vstack([origin.points, objective.clip(rough)]))[0]
        nodes = objective.local(points)
        found += [
            points[i] for i in range(1, len(points)) if are_twins(objective, nodes[0], nodes[i])
        ]
    return np.reshape(found, (-1, len(origin.points)))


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
    if not linear[j] and (apart * (~mirrored & ~linear)).max() > 3 * apart[j]:
        return False  # an alias also turns the phase over, but its frequency is what parts them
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
