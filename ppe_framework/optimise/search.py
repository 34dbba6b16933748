"""The search for the best optimum, its twins and its rivals: the protocol, and the default.

It is the same for every seed, so that an optimum never depends on one.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ppe_framework.base.progress import progress as progress_bar
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.impression import Impression
from ppe_framework.optimise.decades import across_decades
from ppe_framework.optimise.exploration import TOLERANCE, explored
from ppe_framework.optimise.natural_values import natural_values
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import MAX_MODES, Optima, distance
from ppe_framework.optimise.proposers import (
    PROPOSERS,
    Progress,
    guesses,
    plausible,
    varied,
)
from ppe_framework.optimise.twins import in_model_order, labelled

MOST_ROUNDS = 12  # it ends a search that goes on finding slightly better optima or new rivals
# Descents that find the same optimum again, for each pair of nonlinear parameters, after which a
# poor fit is put down to the model. With 1, a peak less a dip can pass for two peaks.
RETURNS = 8
PATIENCE = 2, 4  # fruitless rounds that a poor fit is worth: of an expensive model, and a cheap one


class SearchTask:
    """Minus a log density over the parameters in `names`, between `lower` and `upper`.

    Those that enter the model linearly are left out, and solved for at each point. `starts` is
    how many descents the user asked for, or None. All randomness comes from `rng`.
    """

    def __init__(self, optima: Optima, starts: int | None, at_least: Impression) -> None:
        self._optima, self._at_least = optima, at_least
        self.starts, self.rng = starts, np.random.default_rng(0)

    names = property(lambda self: np.array(self._parameters.names)[self._free].tolist())
    lower = property(lambda self: self._optima.objective.lower[self._free])
    upper = property(lambda self: self._optima.objective.upper[self._free])
    best = property(lambda self: self._optima.best.points[self._free])
    _parameters = property(lambda self: self._optima.objective.likelihood.parameters)

    @property
    def _free(self) -> Array:
        linear = self._optima.projection.linear
        return ~linear | linear.all()

    def values(self, points: Array) -> Array:
        """From `(k, len(names))` to `(k,)`, and infinite where the model fails."""
        return self._whole(points)[1]

    def sample(self, count: int) -> Array:
        """Plausible points, from the bounds, the priors, the start and the scales of the data."""
        objective, best = self._optima.objective, self._optima.best
        natural = natural_values(objective.likelihood, best.points, self.rng, periodic=True)
        bases = np.array([best.points, objective.clip(self._parameters.start)])
        fresh = plausible(objective, bases[np.arange(count) % 2], best, natural, self.rng)[0]
        return fresh[:, self._free]

    def descend(self, points: Array) -> None:
        """Go downhill from each point, and keep the best optimum and any that rival it."""
        self._optima = explored(self._optima, self._whole(points)[0])

    def _whole(self, points: Array) -> tuple[Array, Array]:
        whole = np.tile(self._optima.best.points, (len(points := np.atleast_2d(points)), 1))
        whole[:, self._free] = points
        return self._optima.projection.project(self._optima.objective.clip(whole))


class Search(Protocol):
    """A global search. Its options are the fields of a frozen keyword-only dataclass."""

    def search(self, task: SearchTask) -> None:
        """Hand promising points to `task.descend`."""


@dataclass(frozen=True, kw_only=True)
class Multistart:
    """Each round asks every proposer for starts, and descends from them all."""

    def search(self, task: SearchTask) -> None:
        if task.starts is None:
            task._optima = _rounds(task._optima, task._at_least, task.rng)
        else:
            task._optima = explored(task._optima, varied(task._optima, task.starts, task.rng, True))


def search(
    optima: Optima,
    starts: int | None,
    at_least: Impression = Impression.POOR,
    by: Search | None = None,
) -> Optima:
    """Try `starts` starts in all; or with None, as many as the evidence calls for.

    The fit counts as looking `at_least` so good, as where other data vouch for it.
    """
    if starts != 1:
        (by or Multistart()).search(task := SearchTask(optima, starts and starts - 1, at_least))
        optima = task._optima
    if optima.others:  # rough derivatives can stall short of an optimum
        optima.objective.likelihood.calibrate(optima.best.points)
        points = np.array([other.points for other in optima.others])
        optima = explored(replace(optima, others=()), points, rough=False)
    return in_model_order(optima if starts == 1 else labelled(optima))


def _rounds(optima: Optima, at_least: Impression, rng: np.random.Generator) -> Optima:
    objective = optima.objective
    if objective.is_plain and not objective.logarithms.any() and optima.projection.linear.all():
        return optima  # linear least squares has one optimum
    if subsample := objective.likelihood.subsample:
        optima, will_do = _searched_on(subsample, optima)
        if will_do:
            return optima
    optima = explored(optima, guesses(optima))
    if objective.logarithms.any():
        optima = across_decades(optima, rng)
        if not objective.likelihood.is_batched:  # the rounds below are for twins and rivals
            return optima
    progress = Progress(optima, max(optima.impression, at_least))
    with progress_bar("Searching for the optimum") as report:
        for done in range(MOST_ROUNDS):
            report(done / MOST_ROUNDS)
            optima = explored(optima, np.vstack([propose(progress, rng) for propose in PROPOSERS]))
            progress = progress.after(optima, at_least)
            if _is_done(progress):
                break
    return optima


def _is_done(progress: Progress) -> bool:
    """It goes on while it finds better optima. Where there is one rival there may be many, so it
    also goes on until no more turn up.
    """
    optima, rivals = progress.optima, len(progress.rivals)
    patience = optima.objective.likelihood.affordable(*PATIENCE)
    if optima.is_from_start and optima.is_sound:  # most often the model or the noise is at fault
        patience = 1 if optima.appraisal.unexplained < 0.1 else 2
    elif optima.appraisal.impression is not Impression.POOR and not optima.is_sound:
        patience = min(patience, 1 if optima.is_from_start else 2)  # the optimum may be singular
    is_unsettled = progress.impression is Impression.POOR and progress.since_find < patience
    is_unsettled &= (
        progress.since_find < 2 or optima.returns < RETURNS * (~optima.projection.linear).sum() ** 2
    )
    waited = 2 if optima.objective.likelihood.is_cost_known else 1  # rounds, for a further rival
    is_fruitful = not progress.since_find or progress.since_rival < min(rivals, waited)
    return rivals > 2 * MAX_MODES or not (is_unsettled or is_fruitful)


def _searched_on(subsample: Likelihood, optima: Optima) -> tuple[Optima, bool]:
    """Search a share of large data, and try its finds on all. Says whether that will do."""
    whole = optima.objective
    objective = Objective(subsample, posterior=bool(whole.prior), squares=whole.squares)
    objective = objective.within(whole.domain)
    first, converged = descend(objective, optima.best.points[None], tolerance=TOLERANCE)
    # A weak signal is plain in all the data, though their share leaves it in doubt.
    at_least = min(optima.impression, Impression.FAIR)
    found = search(Optima.at(objective, first[0], bool(converged[0])), None, at_least)
    points = np.array([one.points for one in (found.best, *found.others, *found.same_curve[:3])])
    optima = explored(optima, points[distance(first[0], points) > 0.5])
    # Only a place or a width can turn on a feature that the share has missed.
    is_linear = optima.projection.all_linear[: subsample.parameters.model_size].all()
    is_ample = bool(is_linear and subsample.size < whole.likelihood.size)
    return optima, is_ample or optima.impression is not Impression.POOR
