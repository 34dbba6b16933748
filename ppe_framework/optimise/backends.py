"""The solver and the search of a run, with a record of what they did."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle
from ppe_framework.base.types import Array
from ppe_framework.optimise.least_squares import LeastSquares, Solutions, Solver
from ppe_framework.optimise.optima import Optima
from ppe_framework.optimise.search import Multistart, Search, search

OWN_STEPS = "numpy"  # what is recorded as the solver where the core's own steps did the work
MOST_SHORTFALL = 0.1  # standard uncertainties
AUDITED = 5  # of the refits in one call
ROUNDING = 1e-9  # of the model's terms: the least noise level, so that an exact fit has a width


@dataclass
class BackendUse:
    """What `ran`, by kind, and the solver's greatest `shortfall`, in standard uncertainties."""

    ran: dict[str, Any] = field(default_factory=dict)
    shortfall: float = 0.0
    is_rescued: bool = False  # the search found a lower optimum than the solver had


@dataclass(frozen=True)
class Backends:
    """The `solver` and the `searcher` that the user gave, if any. It serves as a `Solver` itself.

    Where the user gave no solver, the method's `preferred` one runs, or else the core's default.
    """

    solver: Solver | None = None
    searcher: Search | None = None
    preferred: Solver | None = None
    usage: BackendUse = field(default_factory=BackendUse)

    @classmethod
    def of(cls, estimator: Any) -> "Backends":
        given = registry.backends_of(estimator)
        solver, searcher = (registry.chosen(kind, given.get(kind)) for kind in registry.BACKENDS)
        return cls(solver, None if searcher == Multistart() else searcher)

    @property
    def takes_batches(self) -> bool:
        return getattr(self.solver or self.preferred, "takes_batches", False)

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        solver, usage = self.solver or self.preferred or registry.default("solver"), self.usage
        found = solver.solve(task, starts)
        usage.ran["solver"] = found.fallback or solver
        if self.solver:
            usage.shortfall = max(usage.shortfall, _shortfall(task, found))
        return found

    def search(self, optima: Optima, starts: int | None) -> Optima:
        if starts != 1:
            self.usage.ran["search"] = self.searcher or Multistart()
        found = search(optima, starts, by=self.searcher)
        self.usage.is_rescued |= found.finds > optima.finds
        return found

    def require_used(self, method: str) -> None:
        for kind, given in zip(registry.BACKENDS, (self.solver, self.searcher), strict=True):
            if given and kind not in self.usage.ran:
                need = "least-squares problem to solve" if kind == "solver" else "search to make"
                raise UnsupportedError(
                    f"{method} had no {need} here, so it can't use the {kind} "
                    f"{registry.name_of(given)!r}. Leave out {kind}=."
                )

    def checks(self) -> dict[str, Check]:
        if not self.solver:
            return {}
        usage, name = self.usage, registry.name_of(self.solver)
        passed = usage.shortfall <= MOST_SHORTFALL
        message = (
            f"The solver {name} reached its least-squares minimum."
            if passed
            else f"The solver {name} stopped {usage.shortfall:.3g} standard uncertainties short of "
            "a least-squares minimum. The core finishes a fit in its place, but not the refits of "
            "forward or lsq. Give it a better start or a larger budget, or leave out solver=."
        )
        if isinstance(fallback := usage.ran["solver"], str):
            message += f" It fell back to {fallback} for this problem."
        message += " The search then found a lower minimum." * usage.is_rescued
        return {"solver": Check(usage.shortfall, passed, message)}


def _shortfall(task: LeastSquares, found: Solutions) -> float:
    """How far the core's own descent moves the parameter that it moves most. Of many fits, which
    are refits, it is the median of a few, since any one may have no minimum.
    """
    sets = np.flatnonzero(found.converged | (task.data is None))
    if not len(sets := sets[evenly_spaced(len(sets), min(len(sets), AUDITED))]):
        return 0.0
    task, points = task.select(sets), task.clip(found.points[sets])
    ends = task.descend(points, 100)
    if not len(moved := np.flatnonzero((ends.points != points).any(axis=1))):
        return 0.0
    slopes, size = task.linearise(ends.points[moved], moved)[1], points.shape[1]
    finite = partial(np.nan_to_num, posinf=0, neginf=0)
    levels = np.ones(len(moved))
    if task.likelihood.counts.size:
        least = ROUNDING * lengths(lengths(slopes) * ends.points[moved]) / np.sqrt(task.size)
        levels = np.fmax(np.sqrt(ends.costs[moved] / max(task.size - size, 1)), least)
    std = lengths(covariance_root(triangle(finite(slopes)))) * levels[:, None]
    moves = np.zeros(len(sets))
    moves[moved] = finite(abs(ends.points - points)[moved] / std).max(axis=1)
    return float(np.median(moves))
