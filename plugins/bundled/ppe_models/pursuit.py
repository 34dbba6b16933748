"""Find a model's components one at a time, refitting all of them after each.

The next is either the candidate that best fits what is left, or half of one that is split in two.
Then one too many are fitted and the least useful dropped, for as long as that gains.
"""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppe_framework.plugin import Array, Residue
from ppe_models.refinement import Family, Solved, refine, solve
from ppe_models.sample import Sample, cleared, orthonormal

TRIED = 3  # candidates refined at each stage, and twice as many splits: time against a miss
ALIKE = 0.8  # the correlation above which two candidates are one. More spends trials on copies
ROUGH = 0.01  # of the cost, left to gain by a fit that lacks components. Less only takes longer
FINE = 0.03  # in chi-squared, left to gain by a whole fit. More ranks overlapping peaks wrongly
THRIFT = 0.01  # a ridge that keeps components from cancelling. More hides those that really do


class Searchable(Family, Protocol):
    def candidates(self, sample: Sample, residuals: Array) -> Array:
        """`(k, p)`, forms that may fit the weighted `residuals`."""


class Components(NamedTuple):
    """The `forms` of n components, `(n, p)`, with the sum of squares that they leave."""

    forms: Array
    cost: float


class Pursuit:
    """`limits`, `(2, n, b + p)`, are those of each component's amplitudes, and then of its form."""

    def __init__(self, family: Searchable, sample: Sample, limits: Array) -> None:
        self.family, self.sample, self.limits = family, sample, limits
        self.count, self.p = limits.shape[1], len(family.logarithmic)
        self.widest = np.array([limits[0].min(axis=0), limits[1].max(axis=0)])[:, None]
        self.fine = (FINE if self.count > 1 else 10 * FINE) / len(sample.x)

    def run(self) -> Array:
        """`(n, b + p)`, in the order of the first parameter of form unless limits differ."""
        limits, (low, high) = self.widest.copy(), self.widest[:, 0, 0]
        # A peak less a narrower one mimics two, so first all take the sign of the data's skew.
        if is_signed := self.count > 1 and low < 0 < high:
            limits[int(np.sum(self.sample.y**3) <= 0), 0, 0] = 0
        best, is_complete = self._pursued(limits, 0)
        if is_signed and not (is_complete and self._leaves_noise(best.forms, limits)):
            other = self._pursued(self.widest, THRIFT)[0]
            best, limits = (other, self.widest) if other.cost < best.cost else (best, limits)
        rows = self._rows(best.forms, limits)[np.argsort(best.forms[:, 0])]
        return rows if (self.limits == self.widest).all() else self._assigned(rows)

    def _pursued(self, limits: Array, ridge: float) -> tuple[Components, bool]:
        """The best within `limits`, and whether one more component would only fit noise."""
        best, size = Components(np.empty((0, self.p)), np.inf), len(self.sample.x)
        grower = Pursuit(self.family, replace(self.sample, ridge=ridge), self.limits)
        for count in range(1, self.count + 1):
            tolerance = self.fine if count == self.count and not ridge else ROUGH
            best = grower._best(grower._grown(best.forms, limits), limits, tolerance)
        best = self._best(best.forms[None], limits, self.fine) if ridge else best
        for _ in range(self.count if self.count > 1 else 0):
            unit = best.cost / size  # of chi-squared
            more = self._best(self._grown(best.forms, limits), limits, 10 * self.fine)
            fewer = [np.delete(more.forms, i, 0) for i in range(self.count + 1)]
            trials = self._likeliest(fewer, limits) + self._redivided(best.forms)[: 2 * TRIED]
            found = self._best(np.array(trials), limits, 3 * self.fine)
            if not found.cost < best.cost - unit / 3:
                # Noise gives one more component about 2 log m, as it may lie anywhere.
                return best, more.cost > best.cost - (2 * np.log(size) + 10) * unit
            best = found
        return best, False

    def _solved(self, forms: Array, limits: Array) -> Solved:
        curves = self.sample.prepared(self.family.sketch(self.sample.x, forms))
        ends = np.broadcast_to(limits[..., : -self.p], (2, *curves.shape[:2])).reshape(2, -1)
        return solve(curves.reshape(1, -1, len(self.sample.x)), self.sample.y, ends)

    def _rows(self, forms: Array, limits: Array) -> Array:
        """`(n, b + p)`: the best amplitudes of the `forms`, and those."""
        return np.hstack([self._solved(forms, limits).amplitudes.reshape(len(forms), -1), forms])

    def _leaves_noise(self, forms: Array, limits: Array) -> bool:
        found, y = self._solved(forms, limits), self.sample.y
        left = found.residuals[0]
        residue = Residue(left @ left, left[1:] @ left[:-1], y @ y, len(y), forms.size)
        return bool(found.amplitudes.all() and not residue.is_patterned())

    def _best(self, forms: Array, limits: Array, tolerance: float) -> Components:
        forms, costs = refine(self.family, self.sample, forms, limits, tolerance)
        return Components(forms[costs.argmin()], float(costs.min()))

    def _grown(self, forms: Array, limits: Array) -> Array:
        """`(n, p)` to trials with one more component, `(k, n + 1, p)`."""
        added = [np.vstack([forms, one]) for one in self._additions(forms, limits[:, 0])]
        split = [
            np.vstack([np.delete(forms, i, 0), self._halves(one)]) for i, one in enumerate(forms)
        ]
        return np.array(added + self._likeliest(split, limits))

    def _halves(self, form: Array) -> Array:
        """Two narrower components, to either side in the first parameter."""
        halves, shifts = np.tile(0.7 * form, (2, 1)), np.array([-0.6, 0.6])
        halves[:, 0] = form[0] + shifts * self.family.units(self.sample.x, form)[0]
        return halves

    def _redivided(self, forms: Array) -> list[Array]:
        """Trials in which two that overlap, such as a narrow peak on a broad one, lie abreast."""
        forms = forms[np.argsort(forms[:, 0])]
        units = self.family.units(self.sample.x, forms)[:, 0]
        apart = np.diff(forms[:, 0]) / (units[1:] + units[:-1])
        return [
            np.vstack([forms[:i], self._halves(forms[i : i + 2].mean(axis=0)), forms[i + 2 :]])
            for i in np.argsort(apart)[: np.sum(apart < 1)]
        ]

    def _likeliest(self, trials: list[Array], limits: Array) -> list[Array]:
        if len(trials) <= 2 * TRIED:
            return trials
        costs = refine(self.family, self.sample, np.array(trials), limits, np.inf)[1]
        return [trials[i] for i in np.argsort(costs)[: 2 * TRIED]]

    def _additions(self, forms: Array, limits: Array) -> Array:
        """The few distinct candidates within `limits`, `(2, b + p)`, that add most to `forms`."""
        sample, sketch = self.sample, self.family.sketch
        basis = orthonormal(sample.prepared(sketch(sample.x, forms)).reshape(-1, len(sample.x)))
        residuals = cleared(sample.y, basis)
        pool = self.family.candidates(sample, residuals).clip(*limits[:, -self.p :])
        curves = cleared(sample.prepared(sketch(sample.x, pool)), basis)
        left = solve(curves, residuals, limits[:, : -self.p]).residuals
        costs, fitted = np.nan_to_num(np.vecdot(left, left), nan=np.inf), residuals - left
        fitted /= np.sqrt(np.vecdot(fitted, fitted))[:, None]
        chosen: list[int] = []
        while not chosen or (len(chosen) < TRIED and np.isfinite(costs).any()):
            chosen.append(int(costs.argmin()))
            costs[~(fitted @ fitted[chosen[-1]] < ALIKE)] = np.inf
        return pool[chosen]

    def _assigned(self, rows: Array) -> Array:
        """Give each set of limits the component that suits it, or else a new one."""
        amplitudes, forms = np.split(rows, [-self.p], axis=1)
        units = np.hstack([np.abs(amplitudes), self.family.units(self.sample.x, forms)])
        outside = (rows - rows.clip(*self.limits[:, :, None])) / units
        places = np.arange(self.count)
        misfit = np.log1p(np.nan_to_num(outside).clip(-1e9, 1e9) ** 2).sum(axis=2)
        order = linear_sum_assignment(misfit + 0.02 * (places[:, None] - places) ** 2)[1]
        best = self._best(forms[None, order], self.limits, self.fine)
        for i in places:
            others = self._additions(np.delete(best.forms, i, 0), self.limits[:, i])
            trials = np.where((places == i)[:, None], others[:, None], best.forms)
            if (found := self._best(trials, self.limits, self.fine)).cost < 0.99 * best.cost:
                best = found
        return self._rows(best.forms, self.limits)
