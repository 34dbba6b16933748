"""Jacobians by a complex step where differences confirm it, and otherwise by differences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.models.quotients import displaced, quotients
from ppe_framework.models.verification import tried

EPSILON = np.finfo(float).eps
COMPLEX_STEP = 1e-20  # of the differencing step
GOOD_ENOUGH = 1e-7  # a column's relative error. Less spends more evaluations on choosing a step


@dataclass(frozen=True)
class Difference:
    """A central difference of the whitened model, and what casts doubt on it."""

    step: float
    slope: Array
    change: float  # how far the step moved the model
    doubt: float  # the relative error that curvature and rounding explain


class Derivatives:
    """The Jacobian of `function`, `(k, n)` to `(k, m)`, which is called only inside the bounds.

    `calibrate` chooses the method and the steps. `errors`, `(n,)`, is then each column's relative
    error, which tells an ill-conditioned problem from a singular one.

    `at_once` asks for fewer and larger batches, of a function that remembers its values and whose
    calls workers may share.
    """

    def __init__(
        self,
        function: Callable[..., Array],
        whiten: Callable[[Array], Array],
        limits: Array,
        *,
        allow_complex: bool,
    ) -> None:
        self.function, self.whiten, self.limits = function, whiten, limits
        self.allow_complex = allow_complex
        self.by_complex_step = self.at_once = False
        self.errors = np.zeros(len(limits.T))
        self._point, self._steps = np.ones(len(limits.T)), np.full(len(limits.T), 1e-5)
        self._smooth = np.ones(len(limits.T), dtype=bool)
        self.is_calibrated, self._jitter = False, 0.0

    def linearise(
        self, points: Array, rough: bool = False, inputs: Array | None = None
    ) -> tuple[Array, Array]:
        """The values, and `(k, n, m)`. `rough` trades digits for fewer evaluations."""
        steps, function = self.steps(points), partial(self.families, inputs=inputs)
        values = None if self.at_once else function(points[:, None])[:, 0]
        if rough:
            # The search visits sizes far below the calibrated one, where its step is a leap.
            shrunk = (np.abs(self._point) > 1e3 * self._steps) & (points != 0) & self._smooth
            steps = np.where(shrunk, np.minimum(steps, 1e-2 * np.abs(points)), steps)
            steps = np.where(self._smooth, 1e-2 * steps, steps)
            steps = np.maximum(steps, 4 * EPSILON * np.abs(points))
            return quotients(function, points, steps, self.limits, False, values)
        if self.by_complex_step:
            if (jacobian := tried(self._complex_step, points, steps, inputs)) is not None:
                return function(points[:, None])[:, 0] if values is None else values, jacobian
            self.by_complex_step = self.allow_complex = False  # a branch that was not calibrated
        values, jacobian = quotients(function, points, steps, self.limits, True, values)
        lost = ~np.isfinite(jacobian).all(axis=(1, 2)) & np.isfinite(values).all(axis=1)
        if lost.any():
            # Next to a place where the model fails, one side has to do.
            function = partial(self.families, inputs=None if inputs is None else inputs[lost])
            sides = [
                quotients(function, points[lost], step, self.limits, False, values[lost])[1]
                for step in (steps[lost], -steps[lost])
            ]
            one = np.where(np.isfinite(sides[0]), *sides)
            jacobian[lost] = np.where(np.isfinite(jacobian[lost]), jacobian[lost], one)
        return values, jacobian

    def families(self, points: Array, inputs: Array | None = None) -> Array:
        """The function from `(k, s, n)` to `(k, s, m)`. A family shares its entry of `inputs`."""
        count, members, size = points.shape
        extra = () if inputs is None else (np.repeat(inputs, members, axis=0),)
        return self.function(points.reshape(-1, size), *extra).reshape(count, members, -1)

    def steps(self, points: Array) -> Array:
        """The calibrated steps, grown or shrunk with a parameter that has since moved far."""
        cushion = 1e3 * self._steps
        return self._steps * (np.abs(points) + cushion) / (np.abs(self._point) + cushion)

    def calibrate(
        self, point: Array, *, lean: bool = False, thorough: bool = False, jitter: float = 0
    ) -> None:
        """Verify the derivatives at `point`.

        `lean` skips the complex step, which is slow on large data. `thorough` looks for the best
        step and not just a good one. `jitter` is how well the whitened function repeats itself.
        """
        self._jitter = jitter
        first = np.where(point == 0, 1e-5, 1e-5 * np.abs(point))
        steps = self.steps(point) if self.is_calibrated else first
        centre = self.whiten(self.function(point[None])[0])
        exact = None if lean else self._try_complex_step(point, steps)
        chosen = self._differences(point, centre, np.arange(len(point)), steps)
        if self.at_once and exact is None and not lean:  # `_choose` goes there a column at a time
            self._differences(point, centre, np.arange(len(point)), 10.0 * steps)
        clean = np.zeros(len(point), dtype=bool)
        for j, difference in enumerate(chosen):
            # Two zeros confirm nothing: a rounded model hides both kinds of step.
            moved = difference.change > 0
            if moved and exact is not None and distance(exact[j], difference.slope) < GOOD_ENOUGH:
                self.errors[j] = GOOD_ENOUGH / 10
                continue
            if lean and difference.doubt < 1e-9:  # an error this small would have shown as a bend
                self.errors[j], clean[j] = np.sqrt(difference.doubt), True
                continue
            reach = 1e12 if thorough or (exact is not None and exact[j].any()) else 1
            chosen[j], self.errors[j] = self._choose(point, centre, j, difference, reach, thorough)
        self._point, self._steps = point.copy(), np.array([d.step for d in chosen])
        self._smooth, self.is_calibrated = clean | (self.errors < GOOD_ENOUGH), True
        self.by_complex_step = exact is not None and all(
            distance(column, d.slope) < min(max(10 * error, GOOD_ENOUGH), 1e-2)
            for column, d, error in zip(exact, chosen, self.errors, strict=True)
        )
        if self.by_complex_step:
            self.errors[:] = EPSILON
        elif exact is not None:
            self.allow_complex = False

    def _choose(
        self, point: Array, centre: Array, j: int, start: Difference, reach: float, thorough: bool
    ) -> tuple[Difference, float]:
        """The step at which differences agree best, and their error. Size is a poor guide."""

        def at(steps: list[float]) -> list[Difference]:
            return self._differences(point, centre, np.full(len(steps), j), np.array(steps))

        size, scale = float(np.linalg.norm(centre)), max(abs(point[j]), 1)
        for _ in range(12):  # first a step that moves the model at all
            if start.change > 1e-9 * size + 1e3 * self._jitter or (
                not start.change and start.step >= reach * scale
            ):
                break
            growth = (1e-6 * size + 1e4 * self._jitter) / start.change if start.change else 1e3
            step = start.step * growth if start.change else max(start.step * growth, 1e-9 * scale)
            (start,) = at([step if start.change else min(step, reach * scale)])
        if start.change == 0:
            return Difference(1e-5 * (abs(point[j]) or 1), start.slope, 0, 0), 0.0
        ladder = {0: start}
        for rungs, enough in (
            ([1], GOOD_ENOUGH),
            ([-2, -1, 2, 3], 1e-5),
            ([*range(-8, -2), 4, 5], 1e-4),
            ([-10, -9], 0),  # for a feature whose place is 1e12 times its width
        ):
            ladder |= dict(zip(rungs, at([start.step * 10.0**r for r in rungs]), strict=True))
            error, rung = min(
                (distance(ladder[a].slope, ladder[b].slope) + ladder[a].doubt, a)
                for a, b in pairwise(sorted(ladder))
            )
            if error < enough and not thorough:
                break
        # At a kink or a stationary point no two steps agree, and the first is as good as any.
        return (ladder[rung], error) if error < 0.1 else (start, 1e-3)

    def _differences(
        self, point: Array, centre: Array, columns: Array, steps: Array
    ) -> list[Difference]:
        results = []
        size = float(np.linalg.norm(centre))
        # All at once for small data, and a column at a time for large.
        for group in np.array_split(np.arange(len(steps)), 1 if len(centre) < 1e4 else len(steps)):
            shifts = np.eye(len(point))[columns[group]] * steps[group, None]
            moved = np.concatenate([point + shifts, point - shifts]).clip(*self.limits)
            changes = self.whiten(self.function(moved))
            changes -= centre
            lengths = np.abs(moved - point).sum(axis=1)
            for i, step in enumerate(steps[group]):
                up, down = changes[i :: len(group)]
                above, below = lengths[i :: len(group)]
                rise, fall = float(np.linalg.norm(up)), float(np.linalg.norm(down))
                slope = up - down
                span = float(np.linalg.norm(slope))
                slope /= above + below
                bend = 0.0
                if above and below and (rise or fall):
                    down *= above / below
                    down += up
                    bend = float(np.linalg.norm(down) / max(rise, fall * above / below))
                doubt = np.inf
                if 0 < span < np.inf:
                    doubt = bend * bend + (EPSILON * size + self._jitter) / span
                change = max(rise, fall)
                results.append(Difference(step, slope, np.nan_to_num(change, nan=np.inf), doubt))
        return results

    def _try_complex_step(self, point: Array, steps: Array) -> Array | None:
        if not self.allow_complex:
            return None
        with silenced("error"):  # a cast to float only warns that it drops the step
            found = tried(self._complex_step, point[None], steps[None], None)
        self.allow_complex = found is not None
        return None if found is None else self.whiten(found[0])

    def _complex_step(self, points: Array, steps: Array, inputs: Array | None) -> Array:
        """f'(p) = Im f(p + ih) / h, which subtracts nothing (Squire and Trapp, 1998)."""
        steps = COMPLEX_STEP * steps
        values = self.families(displaced(points, points + 1j * steps), inputs)
        return np.where(np.isfinite(values.real), values.imag / steps[..., None], np.nan)


def distance(first: Array, second: Array) -> float:
    """The relative distance between two vectors: 0 if both vanish, and infinite on NaN."""
    gap, size = np.linalg.norm(first - second), max(np.linalg.norm(first), np.linalg.norm(second))
    return 0.0 if gap == 0 else float(gap / size) if np.isfinite(gap) else np.inf


@np.errstate(all="ignore")
def bears_out(
    function: Callable[[Array], Array], point: Array, values: Array, jacobian: Array, limits: Array
) -> bool:
    """Whether one central difference of `function` confirms its `jacobian`, `(n, m)`, at `point`.

    The step moves each parameter by what should change the `values` equally, so that no column
    hides behind another. A failure is only a doubt, since a kink or rounding can cause one too.
    """
    size, lengths = np.linalg.norm(values), np.sqrt(np.vecdot(jacobian, jacobian))
    room = np.minimum(np.where(point == 0, 1, 1e-4 * np.abs(point)), np.abs(limits - point).min(0))
    step = np.fmin(1e-6 * size / lengths, room) * np.cos(np.arange(len(point)) % 3 * 2.2)
    ends = point + np.array([step, -step])
    high, low = function(ends)
    expected = (ends[0] - ends[1]) @ jacobian
    allowed = 1e-3 * np.linalg.norm(expected) / len(point) + 100 * EPSILON * size
    return not np.linalg.norm(high - low - expected) > allowed
