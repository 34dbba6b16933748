"""A start for an ODE, in any units.

Each parameter first gets sizes at which it matters over the data's span, which takes no solution.
Rough fits of the logarithms follow, to the early data first, where no oscillation is yet astray.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.models.odes.evaluator import ODEEvaluator
from ppe_framework.models.odes.integrators import Accuracy
from ppe_framework.numerics.rough_fits import rough_fits

ROUGH = Accuracy(1e-4, 1e-7, 20, allows_exponential=True)  # enough to rank starts
APART = ROUGH._replace(relative=1e-6, absolute=1e-9)  # where neighbours don't share their errors
MOST_CALLS = 800  # more would let a stiff start compete, and slow all the others
LADDER = 10 ** np.arange(-30, 30.1, 0.5)  # the sizes that a parameter may have, in any units
STAGES = ((0.35, 24), (1.0, 6))  # the share of the times, and how many starts are fitted to it
STEPS = 7  # of each rough fit. More take longer, for what the search does anyway
NUDGE = 1e-3  # in a logarithm, as the step of a difference. It must show above the solver's error
MOST_VALUES = 400  # of the data, that the rough fits see


@np.errstate(all="ignore")
def rough_start(evaluator: ODEEvaluator, y: Array, limits: Array) -> Array:
    """For the data `y`, `(m,)`, within `limits`, `(2, n)`, which are equal for a known value."""
    system, kept = evaluator.system, np.flatnonzero(evaluator.response.observations.kept)
    rows, columns = np.divmod(kept, math.prod(system.shape))
    channels, count = evaluator.channels, system.kernels.observed.size
    heights = np.array([abs(y[channels == i]).max(initial=0) for i in range(count)])
    heights = np.where(heights > 0, heights, heights.max() or 1)
    elapsed = np.abs(evaluator.table[:, 0] - system.equations.t0)
    elapsed[np.isinf(elapsed)] = elapsed[np.isfinite(elapsed)].max(initial=0) or 1
    sizes = Sizes(evaluator, heights, limits, elapsed[rows].max() or 1)
    # How much a state changes over the span. Times that crowd at the start hint at much.
    paces = np.geomspace(1, max(30, sizes.span / elapsed[elapsed > 0].min(initial=np.inf)), 4)
    given = np.unique(
        [sizes.started(*one) for one in product((1, 0.01), (1, heights.max()))], axis=0
    )
    balanced = [sizes.balanced(p, grows, paces) for p in given for grows in (False, True)]
    points = sized = np.unique(np.vstack(balanced), axis=0)
    effort = (ROUGH, MOST_CALLS) if system.takes_neighbours else (APART, 2 * MOST_CALLS)

    def residuals_at(used: Array, families: Array) -> Array:
        own, places = np.unique(rows[used], return_inverse=True)
        if system.equations.experiment is not None:  # earlier rows hold its inputs
            own = np.flatnonzero(elapsed <= elapsed[own].max())
            places = np.searchsorted(own, rows[used])
        found = system.solve(evaluator.parameters(families), evaluator.table[None, own], *effort)
        return (found[..., places, columns[used]] - y[used]) / heights[channels[used]]

    for share, most in STAGES:
        early = np.flatnonzero(elapsed[rows] <= np.quantile(elapsed[rows], share))
        residuals = partial(residuals_at, np.random.default_rng(0).permutation(early)[:MOST_VALUES])
        # The early data may say too little, so the plain sizes compete again at each stage.
        points = np.unique(np.vstack([points, sized]), axis=0)
        order = np.argsort((residuals(points[:, None])[:, 0] ** 2).sum(axis=1))
        points = _fitted(residuals, points[order[:most]], limits)
    # Rates in series can trade places. By custom, as in absorption, the first is the quicker.
    found = residuals(points[:, None])
    is_level = _squares(found) <= _squares(found).min() * (1 + 1 / found.shape[-1])
    return max(points[is_level], key=tuple)


def _fitted(residuals: Callable[[Array], Array], points: Array, limits: Array) -> Array:
    """After a rough fit in the logarithms, with the best first. The parameters keep their signs."""
    signs, size = np.sign(points[0]), points.shape[1]
    nudges = 1 + NUDGE * np.eye(size + 1, size, -1) * (limits[0] < limits[1])

    def logs_of(points: Array) -> Array:
        return np.log(np.maximum(signs * points, 1e-300))

    def linearise(logs: Array) -> tuple[Array, Array]:
        found = residuals((signs * np.exp(logs))[:, None] * nudges)
        return found[:, 0], (found[:, 1:] - found[:, :1]) / NUDGE

    ends = np.sort(logs_of(_inside(limits, limits)), axis=0)
    logs, costs = rough_fits(linearise, logs_of(points), ends, lambda p: 0 * p + 2, 1e-3, STEPS)
    return _inside(signs * np.exp(logs[np.argsort(costs)]), limits)


def _squares(found: Array) -> Array:
    return np.fmin((found[:, 0] ** 2).sum(axis=1), np.inf)


class Sizes:
    """Sizes of the parameters, given the `heights` of the data's columns and their `span`."""

    def __init__(self, evaluator: ODEEvaluator, heights: Array, limits: Array, span: float) -> None:
        self.system, self.whole = evaluator.system, evaluator.parameters
        self.heights, self.limits, self.span = heights, limits, span
        self._ends = _inside(limits, limits)

    def started(self, share: float, size: float) -> Array:
        """The initial states are a `share` of the data, and the other parameters have a `size`."""
        point = _inside(np.where(self.limits[1] <= 0, -size, size), self.limits)
        return self._tuned(point, self._given, share * self.heights.max())

    def balanced(self, point: Array, grows: bool, paces: Array) -> list[Array]:
        """The states give the data's heights, and change by each of `paces` over the span.

        They keep their first sizes, unless each `grows` to that of the largest, as in an epidemic.
        """
        given = np.abs(self._given(self._parameters(point[None]))[:, 0])
        own, largest = given[: self.system.count], given.max() or self.heights.max()
        states = np.where(own > 0, own, largest)
        if grows:
            states[:] = max(states.max(), self.heights.max()) / 2
        states = (states * (1 - 0.3 * np.cos(np.arange(len(states))) ** 2))[:, None]
        t = self.system.equations.t0 + self.span / 3

        def at(kernel: Callable[..., Array]) -> Callable[[Array], Array]:
            return lambda p: kernel(t, states.repeat(p.shape[1], axis=1), p)

        point = self._tuned(point, at(self.system.kernels.observed), self.heights[:, None])
        rates = at(self.system.kernels.rates)
        return [self._tuned(point, rates, states * pace / self.span) for pace in paces]

    def _given(self, parameters: Array) -> Array:
        """The initial states, and the sizes of a few doses."""
        kernels, doses, t0 = (
            self.system.kernels,
            self.system.equations.doses,
            self.system.equations.t0,
        )
        found, count = [kernels.initial(t0, parameters[:0], parameters)], parameters.shape[1]
        for i in np.unique(doses.kinds, return_index=True)[1]:
            numbers = doses.numbers[i, :, None].repeat(count, axis=1)
            found.append(kernels.doses(t0, numbers, parameters)[[3 * doses.kinds[i] + 1]])
        return np.vstack(found)

    def _parameters(self, points: Array) -> Array:
        others = np.tile(self.system.usual[self.system.size :], (len(points), 1))
        return np.hstack([self.whole(points), others]).T

    def _tuned(self, point: Array, function: Callable[[Array], Array], wanted: Array) -> Array:
        """Move each parameter that `function` reads until its effect is as near as can be to that
        `wanted`. One that saturates, such as a Michaelis constant, goes where it does most.
        """
        pending = np.flatnonzero(self.limits[0] < self.limits[1]).tolist()
        for j in pending * 2:
            points = np.tile(point, (2, len(LADDER), 1))
            points[..., j] = np.copysign(LADDER, point[j]).clip(*self._ends[:, j])
            points[1, :, j] *= 0.99
            low, high = np.split(function(self._parameters(np.concatenate(points))), 2, axis=1)
            is_seen = np.abs(high - low) > 1e-13 * np.abs(low)
            effect = np.where(is_seen, 100 * np.abs(high - low) / wanted, 0).max(axis=0)
            miss = np.abs(np.log(effect)) + 0.01 * np.abs(np.log(LADDER / abs(point[j])))
            if np.isfinite(miss).any():
                point = points[0, np.nanargmin(miss)]
        return point


def _inside(points: Array, limits: Array) -> Array:
    """A little off each limit, where a model is often degenerate."""
    low, high = limits
    margins = np.minimum(0.01 * np.abs(np.nan_to_num(limits, posinf=0, neginf=0)), (high - low) / 4)
    return np.clip(points, low + margins[0], high - margins[1])
