"""Every relabelling that leads where the prior has mass.

A result holds one of each set of twins, but the evidence counts the prior of them all.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.twins import find_symmetries
from ppe_framework.posterior.constants import log_prior

MOST_IMAGES = 6000  # the maps of six like components with a sign or two; each takes memory
NEGLIGIBLE = 25.0  # in the log prior


@dataclass(frozen=True)
class TwinGroup:
    """Affine maps of the parameters that keep volume, the first of which is the identity.

    `matrices` is `(count, n, n)` and `shifts` `(count, n)`. `strays`, `(k, n)`, are near twins of
    the optimum that no such map gives.
    """

    matrices: Array
    shifts: Array
    strays: Array

    @classmethod
    def none(cls, size: int) -> "TwinGroup":
        return cls(np.eye(size)[None], np.zeros((1, size)), np.empty((0, size)))

    def __len__(self) -> int:
        return len(self.shifts)

    def images(self, which: Array, values: Array) -> Array:
        """Of `values`, `(k, n + g)`, under the maps `which`: `(len(which), k, n + g)`."""
        size, images = self.shifts.shape[1], np.tile(values, (len(which), 1, 1))
        moved = values[:, :size] @ self.matrices[which].swapaxes(1, 2)
        images[..., :size] = moved + self.shifts[which, None]
        return images


def has_twins(optima: Optima, draws: Array) -> bool:
    """Whether the prior has mass at twins of the posterior's `draws`."""
    if optima.same_curve:
        return True
    try:
        found = twin_group(optima, draws[:: len(draws) // 48 + 1])
    except UnsupportedError:  # there are too many to list
        return True
    return len(found) + len(found.strays) > 1


def twin_group(optima: Optima, probes: Array) -> TwinGroup:
    """The products of the model's symmetries. `probes`, `(k, n + g)`, are of the posterior."""
    problem, best = optima.objective.likelihood.problem, optima.best
    symmetries, size = find_symmetries(optima.projection, best, optima.same_curve), len(best.points)
    strays = optima.projection.project(symmetries.rough_images(best.points))[0]
    generators = []
    for one in (*symmetries.generators, *(one.inverse for one in symmetries.generators)):
        generators.append(np.vstack([np.column_stack(one), np.eye(size + 1)[-1]]))
    # Near the optimum, but with no two parameters alike and none at 0.
    reach = np.fmin(best.std, np.abs(best.points) / 4 + best.std / 100)
    point = best.points + np.random.default_rng(0).uniform(0.2, 1, size) * reach
    limits, floor = problem.support, log_prior(problem, probes) - NEGLIGIBLE
    group = fresh = np.eye(size + 1)[None]
    places = point[None] / reach
    while generators and len(fresh):
        found, fresh = fresh, fresh[:0]
        for generator in generators:
            maps = generator @ found
            own = TwinGroup(maps[:, :-1, :-1], maps[:, :-1, -1], strays)
            images = own.images(np.arange(len(maps)), probes)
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
    return TwinGroup(group[:, :-1, :-1], group[:, :-1, -1], strays)
