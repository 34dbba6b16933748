"""The fast path for fits that share a start: they all lie on one surface, so learn it once.

Let u be the change in the residuals along the tangent plane at the start. The whole change, and
the parameters, are fitted as polynomials in u. They give each fit a close first guess, and replace
its Jacobian. The residuals are always the model's own, and true Jacobians audit the outcome.
"""

from math import comb

import numpy as np

from ppe_framework.plugin import Array, LeastSquares, Monomials, Solutions, chunks

MOST_TERMS = {4: 55, 3: 220, 2: 220}  # for each degree, beyond which true Jacobians are as quick
VALUES = 96_000  # held at once, so that they stay in the cache
AUDITS = 64  # fits checked with true Jacobians. Fewer could miss where the polynomials fail
CORRECTIONS = 3  # of a first guess, each of which costs one evaluation
RATE = 0.2  # by which a correction is taken to shrink the error. More takes more of them


def approach(task: LeastSquares, found: Solutions) -> None:
    """Move fits from their common start towards their minima, and mark those that are there."""
    count, size = found.points.shape
    if count < 2 or not task.is_additive or (found.points != found.points[0]).any():
        return
    surface = SolutionSurface(task, found.points[0].copy())
    if not surface.is_regular:
        return
    degree = next((d for d, most in MOST_TERMS.items() if comb(size + d, d) <= most), 0)
    lessons = 3 * comb(size + degree, degree) + 50
    if not (degree and count > 3 * lessons and surface.learn(Monomials(size, degree), lessons)):
        for rows in chunks(count, task.size, VALUES):
            found.points[rows], _, found.costs[rows] = surface.linear(np.arange(count)[rows])
        return
    reach = np.concatenate(
        [
            surface.settle(found, np.arange(rows.start, rows.stop))
            for rows in chunks(count, max(task.size, surface.monomials.count), VALUES)
        ]
    )
    found.converged[:] = reach <= _trusted_reach(task, found, reach)


def _trusted_reach(task: LeastSquares, found: Solutions, reach: Array) -> float:
    """How far out the polynomials serve. The audit looks hardest where they are weakest."""
    order = np.argsort(reach)[: np.isfinite(reach).sum()]
    if len(order) < AUDITS:
        return -1.0
    spread = np.linspace(0, 1, AUDITS)
    ranks = np.concatenate([len(order) ** spread, len(order) * spread])
    sets = order[::-1][np.unique(np.maximum(ranks.astype(int) - 1, 0))][::-1]
    there = task.expand(found.points[sets].T, sets, _basis(task))
    sizes, axes = np.linalg.eigh(np.nan_to_num(there.curvature.T, posinf=0, neginf=0))
    steps = np.einsum("kij,ik->jk", axes, there.gradient) / sizes.T
    is_close = (_dot(steps, steps) < task.tolerance**2) & (sizes > 0).all(axis=1)
    sound = np.logical_and.accumulate(is_close)
    return reach[sets[sound]].max(initial=-1.0)


class SolutionSurface:
    """The residuals about `start`. Additive data shift them, but leave their changes the same."""

    def __init__(self, task: LeastSquares, start: Array) -> None:
        self.task, self.start, basis = task, start, _basis(task)
        self._is_bounded = np.isfinite([task.lower, task.upper]).any()
        slopes = basis.T @ self.task.linearise(start[None], np.array([0]))[1][0]
        self.is_regular = bool(np.isfinite(slopes).all() and np.linalg.cond(slopes) < 1e3)
        if self.is_regular:
            tangent, root = np.linalg.qr(slopes.T)
            self.tangent, self.inverse = tangent.T, basis @ np.linalg.inv(root)

    def linear(self, sets: Array) -> tuple[Array, Array, Array]:
        """The linear model's solutions, `(k, n)`, and the residuals and costs at the start."""
        residuals = self.task.residuals(self.start[None], sets)
        points = self.task.clip(self.start - residuals @ self.tangent.T @ self.inverse.T)
        return points, residuals, np.vecdot(residuals, residuals)

    def learn(self, monomials: Monomials, lessons: int) -> bool:
        """Fit the polynomials at points near the minima of the first few sets, if there are any."""
        sets = np.arange(lessons)
        points, first, _ = self.linear(sets)
        residuals = self.task.residuals(points, sets)
        astray = ~(np.linalg.norm(residuals @ self.tangent.T, axis=1) < 1)
        if astray.mean() > 0.1:
            points[astray] = self.task.select(sets[astray]).refine(points[astray], 3).points
            residuals = self.task.residuals(points, sets)
            astray = ~(np.linalg.norm(residuals @ self.tangent.T, axis=1) < 1)
        if astray.mean() > 0.4:
            return False
        changes, shifts = (residuals - first)[~astray], (points - self.start)[~astray]
        along = self.tangent @ changes.T
        values = monomials(along)
        weighted = values / (len(along) + _dot(along, along)) ** monomials.degree  # far ones least
        normal = weighted @ values.T
        if np.linalg.matrix_rank(normal, hermitian=True) < monomials.count:  # as on a bound
            return False
        fitted = np.linalg.solve(normal, weighted @ np.hstack([shifts, changes]))
        self.monomials, self.shifts = monomials, fitted[:, : len(along)].copy()
        self.changes = fitted[:, len(along) :].astype(np.float32)  # ample, and twice as fast
        return True

    def settle(self, found: Solutions, sets: Array) -> Array:
        """Improve these fits. Returns how far out each is, and infinity if it has not settled."""
        task, monomials, offset = self.task, self.monomials, sets[0]
        first = task.residuals(self.start[None], sets)
        found.costs[sets] = ceiling = np.vecdot(first, first)
        origin = self.tangent @ first.T
        guess = -monomials.gradient(self._weigh(first), monomials(-origin))
        points = self._clip(self.start + monomials(guess).T @ self.shifts)
        reach = np.full(len(sets), np.inf)
        for _ in range(CORRECTIONS):
            residuals = task.residuals(points, sets)
            costs = np.vecdot(residuals, residuals)
            along = self.tangent @ residuals.T - origin
            values, coefficients = monomials(along), self._weigh(residuals)
            step = -monomials.gradient(coefficients, values)
            gain = _dot(step, step)
            moved = points + (monomials(along + step) - values).T @ self.shifts
            # What the polynomial missed here, such as a kink, seen along the residuals.
            missed = np.abs(costs - np.vecdot(residuals, first) - _dot(coefficients, values))
            points = self._clip(moved)
            useful = (costs - gain < ceiling) & (gain < 1)
            close = RATE**2 * gain < task.tolerance**2
            settled = useful & close & (missed < task.tolerance) & (points == moved).all(axis=1)
            at = sets[useful]
            found.points[at], found.costs[at] = points.compress(useful, axis=0), costs[useful]
            found.costs[sets[settled]] -= gain[settled]
            reach[sets[settled] - offset] = (_dot(along, along) + costs / task.size)[settled]
            rest = np.flatnonzero(useful & ~close & (missed < 10 * task.tolerance))
            if len(rest) < 0.05 * len(reach):  # a true Jacobian costs less than another round
                break
            sets, points, first = sets[rest], points[rest], first[rest]
            origin, ceiling = origin[:, rest], costs[rest] + task.tolerance
        return reach

    def _weigh(self, residuals: Array) -> Array:
        """The coefficients, `(q, k)`, of each row of residuals times the change in them."""
        return (self.changes @ residuals.astype(np.float32).T).astype(float)

    def _clip(self, points: Array) -> Array:
        return self.task.clip(points) if self._is_bounded else points


def _basis(task: LeastSquares) -> Array:
    """Axes that are each about one standard deviation long."""
    return np.asarray(task.covariance_root)


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("ik,ik->k", first, second)
