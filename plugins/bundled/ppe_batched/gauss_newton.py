"""The quick way to minima that are near. It reads its starts from `found`, and writes there."""

import numpy as np

from ppe_batched.quadratics import Quadratics, dot, keep
from ppe_framework.plugin import Array, Solutions

FASTEST_RATE = 0.3  # the most that a step is trusted to have shrunk the error by


def gauss_newton(model: Quadratics, found: Solutions, sets: Array, iterations: int) -> None:
    """Undamped steps, for starts near their minima.

    They may go uphill for a while, which crosses a curved valley in two or three steps where
    damping would crawl along it. A fit that does not settle is left at its lowest point.
    """
    points = found.points[sets].T.copy()
    last, last_plain = np.full((2, *points.shape), np.nan)
    for _ in range(iterations):
        costs, gradient, curvature = model.expand(points, sets)
        plain = model.steps(points, gradient, curvature)
        steps = _accelerate(plain, last, last_plain)
        trial, gain = model.move(points, steps), -dot(steps, gradient)
        stride = np.sqrt(np.max([gain, dot(steps, steps), dot(plain, plain)], axis=0))
        rate = np.fmin(np.fmax(stride / np.sqrt(dot(last, last)), FASTEST_RATE), 0.9)
        lowest = costs - gain < found.costs[sets] + model.task.tolerance
        arrived = lowest & (stride * rate / (1 - rate) < model.task.tolerance)
        record = arrived | (costs < found.costs[sets])
        reached, left = np.where(arrived, trial, points), costs - np.where(arrived, gain, 0)
        at, best, cost, done = keep(record, sets, reached, left, arrived)
        found.points[at], found.costs[at], found.converged[at] = best.T, cost, done
        going = ~arrived & np.isfinite(stride + costs)
        sets, points, last, last_plain = keep(going, sets, trial, steps, plain)
        if not len(sets):
            break


def _accelerate(plain: Array, last: Array, last_plain: Array) -> Array:
    """Anderson's secant correction, for the curvature that large residuals add."""
    change = plain - last_plain
    weight = dot(change, plain) / dot(change, change)
    close = (dot(last, last) < 1) & (dot(change, last) < 0)  # and in a bowl, not on a saddle
    return np.where(close, plain - weight * (last + change), plain)
