"""Two descents. Each reads its starts from `found`, and writes there what it reaches."""

import numpy as np

from ppe_batched.quadratics import Quadratics, diagonal, dot, keep
from ppe_framework.plugin import Array, Solutions

FASTEST_RATE = 0.3  # the most that a step is trusted to have shrunk the error by
LEAST_DAMPING = 1e-16
ROUNDING = 1e-15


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


def marquardt(model: Quadratics, found: Solutions, sets: Array, iterations: int) -> None:
    """Damped steps, which only go downhill."""
    task, points = model.task, found.points[sets].T.copy()
    whitened = task.covariance_root is not None
    costs, gradient, curvature = model.expand(points, sets)
    # A parameter that hardly matters yet must not leap by many times its own size.
    scale = np.clip(costs / points**2, diagonal(curvature), 1e4 * diagonal(curvature))
    scale = np.where(whitened | ~(scale > 0), 1, scale)
    damping, growth = np.full(len(sets), 1e-2), np.full(len(sets), 2.0)
    going = np.isfinite(costs)
    for _ in range(iterations):
        sets, points, costs, gradient, curvature, scale, damping, growth = keep(
            going, sets, points, costs, gradient, curvature, scale, damping, growth
        )
        if not len(sets):
            break
        damped = curvature.copy()
        diagonal(damped)[...] += damping * scale
        steps = model.steps(points, gradient, damped)
        gain = -dot(steps, 2 * gradient + np.einsum("ijk,jk->ik", curvature, steps))
        trial = model.move(points, np.where(np.isfinite(gain), steps, 0))
        new_costs, new_gradient, new_curvature = model.expand(trial, sets)
        fell = new_costs < costs
        quality = np.where(fell, (costs - new_costs) / np.abs(gain), 0)
        # A small gain proves nothing while less damping would do better.
        stride = np.sqrt(np.maximum(np.abs(gain), dot(steps, steps)))
        small = (stride < 0.1 * task.tolerance) | (np.abs(gain) <= ROUNDING * costs)
        going = ~(small & ((quality < 0.75) | (damping <= LEAST_DAMPING)))
        # Nielsen's (1999) rule for the damping.
        damping *= np.where(fell, np.maximum(1 / 5, 1 - (2 * quality - 1) ** 3), growth)
        damping, growth = np.maximum(damping, LEAST_DAMPING), np.where(fell, 2, 2 * growth)
        points, costs = np.where(fell, trial, points), np.where(fell, new_costs, costs)
        gradient = np.where(fell, new_gradient, gradient)
        curvature = np.where(fell, new_curvature, curvature)
        if not whitened:
            scale = np.maximum(scale / 2, diagonal(curvature))
        found.points[sets], found.costs[sets], found.converged[sets] = points.T, costs, ~going
