"""Derivatives of a noise's density in the prediction and in its own p parameters.

They come from central differences, all in one call of the noise, so any NumPy or SciPy will do.
`values`, `(k, p)`, are those parameters, and `jacobian`, `(k, n, m)`, is the model's.
"""

from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.noise.base import Noise

STEP = 1e-5  # relative, for differences: rounding against curvature
WIDE_STEP = 1e-4  # of the noise's width, where a second difference is wanted too
SHARP = 100  # a curvature, times the width squared, that may be a corner's. Less tests more often


class Scores(NamedTuple):
    """Minus the log density is the sum of `terms`, `(k, m)`, plus half the squares of any
    `residuals`. Its gradient is `rows` times `pulls` plus the sum of `extra`, and its curvature is
    close to the squares of both, which are `(k, n + p, m)`.
    """

    terms: Array
    residuals: Array | None
    pulls: Array
    rows: Array
    extra: Array


def gaussian_scores(
    noise: Noise, values: Array, predicted: Array, y: Array, jacobian: Array
) -> Scores:
    """For noise with `log_widths`: the derivatives of those, and of the residuals."""
    room = STEP * (np.abs(predicted) + 1e-3 * np.abs(predicted - y) + 1e-300)
    if noise.additive:
        shifts = np.empty((0, *predicted.shape))
    elif noise.correlated:
        lengths = 1 / (np.abs(jacobian / room[:, None]).max(axis=2, keepdims=True) + 1e-100)
        shifts = (jacobian * lengths).swapaxes(0, 1)
    else:
        shifts = room[None]
    varied, stack, steps = _stencil(noise, values, predicted, shifts)
    shape = (1 + 2 * (len(shifts) + len(steps)), *predicted.shape)
    residuals, widths = (
        np.broadcast_to(one, shape)
        for one in (varied.residuals(stack, y), varied.log_widths(stack))
    )
    rows, extra = np.zeros((2, len(values), jacobian.shape[1] + len(steps), shape[-1]))
    for target, table in ((rows, residuals), (extra, widths)):
        change = (table[1::2] - table[2::2]) / 2
        target[:, jacobian.shape[1] :] = (change[len(shifts) :] / steps).swapaxes(0, 1)
        if len(shifts) and noise.correlated:
            target[:, : len(shifts)] = change[: len(shifts)].swapaxes(0, 1) / lengths
        elif len(shifts):
            target[:, : jacobian.shape[1]] = jacobian * (change[0] / room)[:, None]
    if noise.additive:
        rows[:, : jacobian.shape[1]] = at(noise, values).residual_jacobian(predicted, y, jacobian)
    return Scores(widths[0], residuals[0], residuals[0], rows, extra)


class Differences(NamedTuple):
    """Of minus the log density of each value: its `table` over a stencil, and how it changes over
    a `step` of the prediction `up` and `down`. The parameters take their own `steps`. The noise
    says that it has this `width`.
    """

    table: Array
    up: Array
    down: Array
    step: Array
    steps: Array
    width: Array


def differences(noise: Noise, values: Array, predicted: Array, y: Array) -> Differences:
    # Differencing y - predicted keeps the step exact when y is far larger than its noise.
    centre, y = (0 * predicted, y - predicted) if noise.additive else (predicted, y)
    width = 1 / np.abs(at(noise, values).weigh(predicted, np.ones(predicted.shape)))
    step = WIDE_STEP * width
    for _ in range(3):  # a noise may know its width only roughly
        step = (centre + step) - centre
        varied, stack, steps = _stencil(noise, values, centre, step[None])
        table = -varied.log_terms(stack, y)
        up, down = table[1] - table[0], table[0] - table[2]
        if not np.isfinite(up + down).all():  # next to an end of the support, one side has to do
            up, down = np.where(np.isfinite(up), up, down), np.where(np.isfinite(down), down, up)
        sizes = np.mean(np.abs(up - down) + up * up, axis=1, keepdims=True) / WIDE_STEP**2
        if not (off := ((sizes > 1e3) | (sizes < 1e-3)) & np.isfinite(sizes)).any():
            break
        used, step = step, np.where(off, step / np.sqrt(sizes.clip(1e-10, 1e10)), step)
    else:
        step = used
    return Differences(table, up, down, step, steps, width)


def general_scores(
    noise: Noise, values: Array, predicted: Array, y: Array, jacobian: Array
) -> Scores:
    """For independent values of any density. Each weighs by its own curvature, if it has any."""
    table, up, down, step, steps, width = differences(noise, values, predicted, y)
    slope = (up + down) / 2
    bend = np.where(up - down > 1e-3 * slope**2, up - down, slope**2)
    if (is_sharp := bend > SHARP * (step / width) ** 2).any():
        # A value on a corner, as of Laplace noise, bends over the width far less than over a step.
        sides = at(noise, values).log_terms(np.array([predicted - width, predicted + width]), y)
        overall = -(sides.sum(axis=0) + 2 * table[0]) * (step / width) ** 2
        bend = np.where(is_sharp & (overall > 0), np.fmin(bend, overall), bend)
    weights = np.sqrt(np.maximum(bend, 1e-8 * WIDE_STEP**2))
    size = jacobian.shape[1]
    rows, extra = np.zeros((2, len(values), size + len(steps), predicted.shape[-1]))
    rows[:, :size] = jacobian * (weights / step)[:, None]
    extra[:, size:] = ((table[3::2] - table[4::2]) / (2 * steps)).swapaxes(0, 1)
    return Scores(table[0], None, slope / weights, rows, extra)


def at(noise: Noise, values: Array) -> Noise:
    """The noise with its parameters at `values`, `(..., p)`."""
    return noise.at({one.name: values[..., i, None] for i, one in enumerate(noise.parameters)})


def _stencil(
    noise: Noise, values: Array, predicted: Array, shifts: Array
) -> tuple[Noise, Array, Array]:
    """The noise and the predictions, stacked: as they are, then with each of `shifts` and each
    parameter up and down. Last come the parameters' steps, `(p, k, 1)`.
    """
    count, first = values.shape[1], 1 + 2 * len(shifts)
    varied, steps = np.empty((first + 2 * count, *values.shape)), np.empty((count, len(values), 1))
    varied[:] = values
    for i, one in enumerate(noise.parameters):
        own = values[:, i]
        if np.isfinite(one.low) or np.isfinite(one.high):
            room = np.minimum(own - one.low, one.high - own)
        else:
            room = np.abs(own) + (abs(one.start) or 1)
        steps[i, :, 0] = step = (own + STEP * room) - own
        varied[first + 2 * i, :, i] += step
        varied[first + 2 * i + 1, :, i] -= step
    if not len(shifts):
        return at(noise, varied), predicted, steps
    stack = np.empty((len(varied), *predicted.shape))
    stack[:] = predicted
    stack[1:first:2] += shifts
    stack[2:first:2] -= shifts
    return at(noise, varied), stack, steps
