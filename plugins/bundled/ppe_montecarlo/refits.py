"""Take each perturbed data set to its least-squares minimum, whatever the solver."""

from dataclasses import dataclass, replace

import numpy as np

from ppe_framework import Solver
from ppe_framework.plugin import Array, Fit, LeastSquares, Likelihood, chunks
from ppe_montecarlo.restarts import SAME_COST, RestartPoints

TOLERANCE = 1.5e-3  # standard uncertainties. Less costs each refit another evaluation
UNDETERMINED = 30.0  # a parameter's uncertainty on a plateau, over the way that it has come
FAR = 5.0  # standard uncertainties, beyond which a refit may be on a plateau
ROUNDS = 8  # of restarts. More find the lowest of very many minima, and take longer


@dataclass
class Refits:
    """The solver's fields, whether each has `moved` to a rival, and `unbounded`, `(k, n)`."""

    points: Array
    costs: Array
    converged: Array
    moved: Array
    unbounded: Array


class Refitter:
    """`at_once` is how many refits to ask for between reports of progress."""

    def __init__(self, likelihood: Likelihood, fit: Fit, solver: Solver) -> None:
        found = fit.approximation
        weights = likelihood.weights(found.levels) if found.levels.size else None
        self.task = LeastSquares(likelihood, None, weights, found.root, TOLERANCE)
        self.solver, self.centre = solver, fit.point
        self.std = np.linalg.norm(found.root, axis=1)
        self.symmetries = fit.symmetries(likelihood)
        self.restarts: RestartPoints | None = None
        in_batch = likelihood.affordable(500, 50_000)
        self.at_once = in_batch if getattr(solver, "takes_batches", False) else 50

    def refit(self, data: Array) -> Refits:
        task, failures = replace(self.task, data=data), self.task.likelihood.failures
        first = self.solver.solve(task, np.tile(self.centre, (len(data), 1)))
        usable = np.isfinite(first.costs)
        refits = Refits(
            np.where(usable[:, None], first.points, self.centre),
            np.where(usable, first.costs, np.inf),
            first.converged & usable,
            np.zeros(len(data), dtype=bool),
            np.zeros(first.points.shape, dtype=bool),
        )
        if self.restarts:
            self._search(task, refits, self.restarts)
        sets = np.flatnonzero(~refits.converged)  # they go on, unless they are on a plateau
        sets = sets[~self._undetermined(task, refits.points[sets], sets).any(axis=1)]
        self._restart(task, refits, sets, refits.points[sets], SAME_COST)
        self._follow_plateaus(task, refits)
        for _ in range(ROUNDS if self.symmetries.generators else 0):  # keep to the fit's own twin
            images = self.symmetries.nearest(refits.points, self.centre, self.std)
            sets = np.flatnonzero((images != refits.points).any(axis=1))
            if not self._restart(task, refits, sets, images[sets], SAME_COST).any():
                break
        if task.likelihood.failures > failures:
            # The edge of the model's domain stops a solver, minimum or not.
            beyond = task.clip(refits.points + 1e-3 * (refits.points - self.centre))
            refits.converged &= np.isfinite(task.costs(beyond, np.arange(len(data))))
        return refits

    def _restart(
        self, task: LeastSquares, refits: Refits, sets: Array, starts: Array, allowed: float
    ) -> Array:
        """Solve `sets` from `starts`. Take and mark those whose cost rises under `allowed`."""
        if not len(sets):
            return np.zeros(0, dtype=bool)
        new = self.solver.solve(task.select(sets), task.clip(starts))
        rise = new.costs - refits.costs[sets]
        taken = rise < np.where(new.converged, allowed, -SAME_COST)
        at = sets[taken]
        refits.points[at], refits.costs[at] = new.points[taken], new.costs[taken]
        refits.converged[at] = new.converged[taken]
        return taken

    def _search(self, task: LeastSquares, refits: Refits, restarts: RestartPoints) -> None:
        """Restart from each point that suggests a lower minimum, the most promising first."""
        sets, tried = np.arange(len(refits.costs)), np.empty((len(refits.costs), 0), dtype=int)
        for _ in range(ROUNDS):
            choice = restarts.suggest(task, refits.points[sets], sets, tried)
            sets, tried = sets[choice >= 0], np.column_stack([tried, choice])[choice >= 0]
            if not len(sets):
                break
            starts = restarts.points[tried[:, -1]]
            refits.moved[sets] |= self._restart(task, refits, sets, starts, -SAME_COST)

    def _follow_plateaus(self, task: LeastSquares, refits: Refits) -> None:
        """Where a parameter has ceased to matter, its minimum is at a bound or at infinity.

        Or it is on the other side of infinity, as for V x / (K + x) on data that curve upwards.
        """
        flat = self._undetermined(task, refits.points, np.arange(len(refits.costs)))
        sets = np.flatnonzero(flat.any(axis=1))
        points, flat = refits.points[sets], flat[sets]
        ends = np.where(points > self.centre, task.upper, task.lower)
        bounded = (flat & np.isfinite(ends)).any(axis=1)
        at_bound = np.where(flat & np.isfinite(ends), ends, points)
        self._restart(task, refits, sets[bounded], at_bound[bounded], SAME_COST)
        vanishing = np.abs(points) < 0.1 * np.abs(self.centre)
        mirrored = np.where(flat | vanishing, -points, points)
        self._restart(task, refits, sets[~bounded], mirrored[~bounded], -SAME_COST)
        points = refits.points[sets]
        ends = np.where(points > self.centre, task.upper, task.lower)
        refits.unbounded[sets] = self._undetermined(task, points, sets) & np.isinf(ends)

    def _undetermined(self, task: LeastSquares, points: Array, sets: Array) -> Array:
        """`(k, n)`: far out, with an uncertainty there that dwarfs even that distance."""
        distances = np.abs(points - self.centre)
        inside = (points > task.lower) & (points < task.upper)
        flat = inside & (distances > FAR * self.std)
        far, size = np.unique(np.nonzero(flat)[0]), len(self.centre)
        for rows in chunks(len(far), size * task.size, 200_000):
            at = far[rows]
            slopes = task.linearise(points[at], sets[at])[1] * distances[at, :, None]
            root = task.root(np.nan_to_num(slopes, posinf=0, neginf=0) * inside[at, :, None])
            # A weak pull towards where it is keeps the inverse finite.
            pull = np.broadcast_to(1e-6 * np.eye(size), root.shape)
            root = task.root(np.concatenate([root, pull], axis=1).swapaxes(1, 2))
            flat[at] &= np.linalg.norm(np.linalg.inv(root), axis=2) > UNDETERMINED
        return flat
