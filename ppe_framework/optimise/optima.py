"""The local optima that a search has found, and how two of them relate."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle, undetermined
from ppe_framework.base.types import Array
from ppe_framework.numerics.descent import pressed
from ppe_framework.numerics.impression import Impression
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.symmetries import Symmetries
from ppe_framework.optimise.goodness import Appraisal
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.projection import VariableProjection
from ppe_framework.optimise.rounding import is_scrambled, retreat

NEGLIGIBLE = 20.0  # an optimum this far above the best, in log density, is of no interest
RIVAL_MASS = 1e-3  # of the best mode's. Less moves no 95% interval, and would cost an exploration
MAX_MODES = 100  # more are all but a continuum, and each costs a sampler a proposal
PLIABLE = 4  # nonlinear parameters, as of two peaks. Fewer would search simple models for longer
ON_THE_WAY = np.sqrt([0, 0.1, 0.5, 1])[:, None]  # shares that no period repeats


@dataclass(frozen=True)
class Optima:
    """The state of a search. Each step returns a new one.

    Attributes:
        best: the lowest optimum, which has `converged` or not.
        twins: those that predict the same, and have the same mass.
        equivalents: twins that differ by more than signs, periods and swaps, once that is known.
        aliases: those that predict the same only at the data's x.
        others: the remaining local optima.
        finds: how often a lower optimum has replaced the best.
        returns: how many descents have come back to the best, or to one as low, since.
        symmetries: the model's about the best, if they were needed.
    """

    projection: VariableProjection
    best: Local
    converged: bool = True
    twins: tuple[Local, ...] = ()
    aliases: tuple[Local, ...] = ()
    others: tuple[Local, ...] = ()
    equivalents: tuple[Local, ...] = ()
    finds: int = 0
    returns: int = 0
    symmetries: Symmetries | None = None
    _appraisals: dict[bytes, Appraisal] = field(default_factory=dict, repr=False)

    @classmethod
    def at(cls, objective: Objective, best: Local, converged: bool = True) -> Self:
        return cls(VariableProjection(objective, best.points), best, converged)

    @classmethod
    def reached(cls, objective: Objective, end: Local, converged: bool) -> Self:
        """At the `end` of a descent, or short of it if that ran off into rounding."""
        if np.isfinite(end.values) and is_scrambled(objective, end):
            return cls.at(
                objective, objective.local(retreat(objective, end.points)[None])[0], False
            )
        return cls.at(objective, end, converged)

    def finished(self, other: "Optima") -> "Optima":
        """With the best that a more careful descent reached, perhaps in a narrower domain."""
        projection = self.projection.within(other.objective)
        return replace(self, projection=projection, best=other.best, converged=other.converged)

    @property
    def objective(self) -> Objective:
        return self.projection.objective

    @property
    def same_curve(self) -> tuple[Local, ...]:
        return *self.twins, *self.equivalents, *self.aliases

    @property
    def is_from_start(self) -> bool:
        """Whether the best is the one that a start which was meant led to."""
        return self.objective.likelihood.parameters.has_start and not self.finds

    @cached_property
    def is_sound(self) -> bool:
        """Whether the best is a minimum at all, and not a place on a plateau."""
        errors = self.objective.likelihood.derivative_errors
        return self.converged and not undetermined(self.best.root, errors).any()

    @property
    def appraisal(self) -> Appraisal:
        if (key := self.best.points.tobytes()) not in self._appraisals:
            self._appraisals[key] = Appraisal(self.objective.likelihood, self.best)
        return self._appraisals[key]

    @cached_property
    def impression(self) -> Impression:
        verdict = self.appraisal.impression if self.is_sound else Impression.POOR
        if verdict is Impression.CLEAR and not self.is_from_start and self._has_cancelling_parts:
            return Impression.POOR
        return verdict

    @cached_property
    def rivals(self) -> list[Local]:
        """The `others` that have mass enough to matter."""
        if not self.others:
            return []
        least = log_mass(self.objective, self.best) + np.log(RIVAL_MASS)
        return [one for one in self.others if log_mass(self.objective, one) > least]

    @property
    def _has_cancelling_parts(self) -> bool:
        """Whether two components are each larger than the signal, and uncertain by as much, or have
        opposite signs in a pliable model. A peak less a dip mimics two peaks that overlap so well
        that the residuals don't show it.
        """
        best, linear = self.best, self.projection.linear
        is_pliable = (~self.projection.all_linear).sum() >= PLIABLE
        if is_pliable and {-1, 1} <= {*np.sign(best.points[linear])}:
            return True
        sizes = (np.minimum(abs(best.points), best.std) * lengths(best.root, 0)) ** 2
        is_large = sizes * self.appraisal.unexplained > self.objective.likelihood.size
        return bool(is_large[linear].sum() > 1)


def log_mass(objective: Objective, optimum: Local) -> float:
    """Laplace's estimate of the mass about an optimum, up to a constant."""
    # Against a bound the density falls exponentially, at the rate of its gradient.
    rows = np.vstack([optimum.root, np.diag(optimum.gradient * pressed(objective, optimum))])
    spike = objective.prior.spike_excess(optimum.points) if objective.prior else 0
    return float(np.linalg.slogdet(covariance_root(rows))[1] - optimum.values + spike)


def distance(origin: Local, points: Array) -> Array:
    """How far `points` are from an optimum, in its standard deviations."""
    return lengths((points - origin.points) @ origin.root.T)


def may_rival(found: Local, best: Local) -> bool:
    """Not if it is far worse, or on a plateau, where some parameter has ceased to matter."""
    on_plateau = (found.std > 30 * (best.std + np.abs(found.points - best.points))).any()
    return bool(found.values < best.values + NEGLIGIBLE and not on_plateau)


def same(first: Local, second: Local) -> bool:
    close = max(distance(first, second.points), distance(second, first.points)) < 0.5
    if close or abs(first.points - second.points).max() > 1e-7 * abs(first.points).max():
        return bool(close)
    # An exact fit has no width to measure by. But a place far from zero has few digits that differ.
    size = abs(first.points)
    return bool(
        ((abs(first.points - second.points) <= 1e-7 * size) & (first.std < 1e-7 * size)).all()
    )


def on_one_ridge(objective: Objective, origin: Local, point: Array) -> bool:
    """Whether they differ only where the data see nothing: along a*b under a uniform prior, or in
    the place of a step between two x.
    """
    likelihood = objective.likelihood
    move = np.where(np.abs(point - origin.points) > 0.1 * origin.std, point - origin.points, 0)
    if move.any():
        along = (likelihood.residuals(one[None]) for one in origin.points + ON_THE_WAY * move)
        first = next(along)
        if all(np.array_equal(first, other) for other in along):
            return True
    size = likelihood.parameters.model_size
    if objective.is_plain and len(origin.points) == size:
        root = origin.root
    else:
        root = triangle(likelihood.information(origin.points)[:size])
    loose = undetermined(root, likelihood.derivative_errors[:size])
    differs = np.abs(point - origin.points) > 0.01 * origin.std
    return bool(loose.any() and loose[differs[:size]].all())
