"""Components of a model that the data don't support.

Jeffreys' prior vanishes where an amplitude does, so it would claim any peak that is asked for.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import listed
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import descend
from ppe_framework.optimise.profile import critical_deviance
from ppe_framework.posterior.expansion_point import ExpansionPoint

FALSE_CLAIMS = 0.03  # of noise taken for a component. Fewer lose faint ones
VALUES_PER_PLACE = 4  # noise offers a peak about one independent place for so many values


@dataclass(frozen=True)
class FaintComponent:
    """The indices of an `amplitude`, and of the `shape` parameters that act only through it.

    Leaving it out raises -2 log L by `deviance`.
    """

    amplitude: int
    shape: Array
    deviance: float


def faint_components(expansion: ExpansionPoint) -> list[FaintComponent]:
    likelihood = expansion.objective.likelihood
    return [] if likelihood.size <= len(expansion.linear) else list(_faint(expansion))


def _faint(expansion: ExpansionPoint) -> Iterator[FaintComponent]:
    objective, origin = expansion.objective, expansion.origin
    likelihood, size = objective.likelihood, len(origin.points)
    amplitudes = expansion.linear & objective.has_jeffreys & (objective.clip(np.zeros(size)) == 0)
    strengths = 2 * objective.rise(origin.points / origin.std)
    places = max(likelihood.size / VALUES_PER_PLACE, 1)
    ample = 2 * critical_deviance(likelihood, 1 - FALSE_CLAIMS / places, min(size, 3))
    doubtful = np.flatnonzero(amplitudes & (strengths < ample))
    point, least, gone = origin.points, expansion.least, np.zeros(size, dtype=bool)
    # The weakest goes first, since another may then be needed.
    for j in doubtful[np.argsort(np.abs(point * lengths(origin.root, 0))[doubtful])]:
        own = np.arange(size) == j
        without = np.where(own, 0, point)
        rows, left = likelihood.information(np.array([point, without]))
        shape = (lengths(left) < 1e-9 * lengths(rows)) & objective.has_jeffreys
        if not shape.any():
            continue
        held = gone | own | shape
        rest = descend(objective, without[None], held=held[None], tolerance=0.01, iterations=40)[0][
            0
        ]
        deviance = 2 * float(rest.values - least)
        # A place or a frequency moves the curve both ways, and has many chances to fit noise.
        roams = (np.abs(rows[shape].sum(axis=1)) < 0.9 * np.abs(rows[shape]).sum(axis=1)).any()
        level = 1 - FALSE_CLAIMS / (places if roams or shape.sum() > 1 else 1)
        if deviance < critical_deviance(likelihood, level, 1 + int(shape.sum())):
            point, least, gone = rest.points, float(rest.values), held
            yield FaintComponent(int(j), np.flatnonzero(shape), max(deviance, 0))


def component_checks(components: list[FaintComponent], names: tuple[str, ...]) -> dict[str, Check]:
    if not components:
        return {}
    amplitudes = " or ".join(names[one.amplitude] for one in components)
    shapes = listed(dict.fromkeys(names[j] for one in components for j in one.shape))
    message = (
        f"The component with amplitude {amplitudes} is not supported by the data: noise alone "
        "could have made it. They give only an upper limit on its size, so its interval reaches "
        f"0, and they say little about {shapes}. Leave it out of the model, fix {shapes} at what "
        "you know, or add data."
    )
    return {"component": Check(min(one.deviance for one in components), False, message)}
