"""Levenberg-Marquardt on many data sets at once."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ppe_batched.surface import approach
from ppe_framework.plugin import Array, LeastSquares, Solutions, chunks, require_count

STATE_VALUES = 300_000  # of the fits that step together: memory against Python's overhead
QUICK = 30  # steps on the normal equations, before the surer and slower ones take over


@dataclass(frozen=True, kw_only=True)
class Batched:
    """`max_iterations` is a fit's budget of damped steps: by default 5000, or 100 for a refit."""

    max_iterations: int | None = None
    takes_batches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.max_iterations is not None:
            require_count("max_iterations", self.max_iterations)

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        count = len(starts)
        found = Solutions(starts.astype(float), np.full(count, np.inf), np.zeros(count, dtype=bool))
        near = task.covariance_root is not None
        budget = self.max_iterations or (100 if near else 5000)
        with np.errstate(all="ignore"):
            if near and task.tolerance:
                approach(task, found)
                for sets in _unfinished(found):
                    reached = task.select(sets).refine(found.points[sets], min(QUICK, budget))
                    _put(found, sets, reached)
                for sets in _unfinished(found):  # a bold step may have done harm
                    lower = task.costs(found.points[sets], sets) < task.costs(starts[sets], sets)
                    found.points[sets[~lower]] = starts[sets[~lower]]
            for sets in _unfinished(found):
                _put(found, sets, task.select(sets).descend(found.points[sets], budget))
        return found


def _put(found: Solutions, sets: Array, reached: Solutions) -> None:
    found.points[sets], found.costs[sets] = reached.points, reached.costs
    found.converged[sets] = reached.converged


def _unfinished(found: Solutions) -> list[Array]:
    left, size = np.flatnonzero(~found.converged), found.points.shape[1]
    return [left[rows] for rows in chunks(len(left), size * (size + 10), STATE_VALUES)]
