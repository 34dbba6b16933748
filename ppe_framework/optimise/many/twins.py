"""Give every set the same one of a solution's twins as a single fit would."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.labels import labelled
from ppe_framework.numerics.symmetries import Relabelling
from ppe_framework.optimise.optima import RIVAL_MASS, Optima
from ppe_framework.optimise.twins import find_symmetries
from ppe_framework.problem.parameters import Parameters

MOST_KINDS = 12  # of curves for which the model is asked for a guess, which takes as long as a fit


class Twins:
    """The model's symmetries, as the optima of one set, the `pilot`, show them.

    Points are `(k, n)`, and have the model's parameters alone.
    """

    def __init__(self, pilot: Optima) -> None:
        found = pilot.symmetries or find_symmetries(pilot.projection, pilot.best, pilot.twins)
        own = slice(pilot.objective.likelihood.parameters.model_size)
        generators, rough = (
            tuple(Relabelling(one.matrix[own, own], one.shift[own]) for one in maps)
            for maps in (found.generators, found.rough if pilot.equivalents else ())
        )
        self._point, linear, limits = (
            pilot.best.points[own],
            found.linear[own],
            found.limits[:, own],
        )
        self.group = replace(
            found, generators=generators, linear=linear, limits=limits, rough=rough
        )

    def canonical(
        self, points: Array, starts: Array, given: Array, guess: Callable[[int], Array] | None
    ) -> Array:
        """The model's `guess` for one set shows which twin it means for that kind of curve.

        Of two solutions that are more than relabellings, each set gets the pilot's. Its linear
        parameters are then still to be solved for.
        """
        group, shapes = self.group, ~self.group.linear
        points, kinds = group.canonical(points, starts, given), np.zeros(len(points), dtype=int)
        for move in group.rough:
            meant = np.sign(move(self._point) - self._point)[shapes]
            is_other = np.sign(move(points) - points)[:, shapes] @ meant < 0
            points[is_other] = move(points[is_other])
        for move in (one for one in group.generators if guess and not one.is_period):
            rises = (move(points) > points) & group.allows(points, move(points))[:, None]
            kinds = 31 * kinds + rises @ 2 ** np.arange(len(shapes))
        groups = labelled(kinds)
        for code in np.argsort(-groups.counts)[:MOST_KINDS]:
            if guess and groups.labels[code]:
                sets = groups.rows(code)
                points[sets] = group.canonical(points[sets], guess(sets[0]), group.periods == 0)
        return points

    def are_rivalled(self, points: Array, parameters: Parameters) -> Array:
        """Whether the prior tells a twin from each point, but does not rule it out."""
        rivalled, log_prior = np.zeros(len(points), dtype=bool), parameters.density().log_density
        for images in (move(points) for move in self.group.generators):
            change = log_prior(images) - log_prior(points)
            is_rival = (change > np.log(RIVAL_MASS)) & (abs(change) > 0.01)
            rivalled |= is_rival & self.group.allows(points, images)
        return rivalled
