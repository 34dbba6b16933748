"""The compiled loops over many families, and over many rows of a kernel's inputs.

Their signatures are stated, so that each is compiled just once, whatever the arrays' layout. Numba
renews its cache only if this file changes, so delete `__pycache__` after editing one that it calls.
"""

import numpy as np

from ppe_framework.plugin import Array
from ppe_numba.basics import PREPARE, Equations, call, compiled, finite
from ppe_numba.bdf import ARRIVED, FAILED, PAUSED, integrate
from ppe_numba.explicit import ROWS, go_far
from ppe_numba.exponential import MATRICES, propagate

PROGRAM = "Tuple((i8[::1], i8[::1], i8[:, ::1], i8))"
BETWEEN_PAUSES = 4e8  # operations, which take a fraction of a second
FEWEST_STEPS = 2000  # between the pauses of one family, since each makes it start afresh


@compiled(f"({PROGRAM}, f8[:, :], i8[:], f8[:, ::1], f8[:, :, ::1])")
def evaluate(program: tuple, inputs: Array, picks: Array, values: Array, slopes: Array) -> None:
    """All outputs, or the one that each row `picks`; and their `slopes`, unless that is empty."""
    addresses, outputs, partials, size = program
    slots = np.empty(size)
    for row in range(len(inputs)):
        for j in range(inputs.shape[1]):
            slots[j] = inputs[row, j]
        call(addresses[0], slots)
        first = picks[row] if len(picks) else 0
        for i in range(values.shape[1]):
            values[row, i] = slots[outputs[first + i]]
        for n in range(len(partials) if len(slopes) else 0):
            i = partials[n, 0] - first
            if 0 <= i < values.shape[1]:
                slopes[row, i, partials[n, 1]] = finite(slots[partials[n, 2]])


@compiled(
    f"(i8, {PROGRAM}, {PROGRAM}, b1, b1[:, :], f8[:, :, :], f8[:, :, :], f8[:], f8[:], f8[:, :], "
    "f8[:, :, :, :], f8[:, :], f8, f8, f8, f8[:], b1, b1)"
)
def advance(
    first: int, rates: tuple, conditions: tuple, is_watched: bool, holds: Array, states: Array,
    parameters: Array, now: Array, end: Array, times: Array, path: Array, sizes: Array,
    relative: float, absolute: float, longest: float, calls: Array, is_linear: bool,
    is_acyclic: bool,
) -> int:  # fmt: skip
    """A `Stretch` from its `first` family on. It returns the first that is not done at a pause."""
    addresses, outputs, partials, size = rates
    count, s, d = states.shape
    slots, watching, coupled = np.empty(size), np.empty(conditions[3]), 0
    while coupled < len(partials) and partials[coupled, 1] <= d:
        coupled += 1
    forcing = np.empty(((len(partials) - coupled) * (s - 1), 3), np.int64)
    factors, weights = np.empty(len(forcing)), np.empty(d * s)
    table = np.zeros((ROWS, d * s))
    work = np.empty((d, d)), np.empty(d, np.int64), np.empty(d), np.empty((d, s - 1))
    matrices = np.empty((MATRICES * is_linear, s, d + 1, d + 2 + times.shape[1]))
    shares = np.empty((3, times.shape[1] + 1))
    left = allowed = max(int(BETWEEN_PAUSES / (size + d * s * (50 + d) + 500)), FEWEST_STEPS)
    for k in range(first, count):
        if not abs(end[k] - now[k]) > 0:
            continue
        if left < 0:
            return k
        for j in range(parameters.shape[2]):
            slots[1 + d + j] = parameters[k, 0, j]
            if is_watched:
                watching[1 + d + j] = parameters[k, 0, j]
        call(addresses[PREPARE], slots)
        forced = 0
        for n in range(coupled, len(partials)):
            for m in range(1, s):
                tangent = parameters[k, m, partials[n, 1] - 1 - d]
                if tangent != 0:
                    forcing[forced, 0], forcing[forced, 1] = partials[n, 0] * s + m, partials[n, 2]
                    forcing[forced, 2], factors[forced] = partials[n, 0], tangent
                    forced += 1
        equations = Equations(
            addresses, outputs, partials, slots, coupled, s, forcing, factors, forced
        )
        for i in range(d):
            for m in range(s):
                table[0, i * s + m] = states[k, m, i]
        due, stop, span = 0, 0, (now[k], end[k])
        for n in range(times.shape[1]):
            due += times[k, n] < now[k] if end[k] > now[k] else times[k, n] <= now[k]
            stop += times[k, n] < end[k] if end[k] > now[k] else times[k, n] <= end[k]
        readings = times[k], path[k], due - (end[k] < now[k]), stop - (end[k] < now[k])
        tolerances, most = (sizes[k], relative, absolute, longest), int(min(allowed, calls[k] / 2))
        outcome, steps = ARRIVED, 0
        if is_linear and propagate(equations, table, matrices, shares, span, readings, is_acyclic):
            now[k], steps = end[k], 20
        elif not is_watched:
            now[k], due, steps = go_far(
                equations, table, weights, span, readings, tolerances, most // 6
            )
            span, readings = (now[k], end[k]), (times[k], path[k], due, readings[3])
            steps *= 6
        if now[k] != end[k] and steps > most - 6:
            outcome = PAUSED
        elif now[k] != end[k]:
            watched = conditions, watching, holds[k, : holds.shape[1] * is_watched]
            outcome, now[k], more = integrate(
                equations, watched, table, work, weights, span, readings, tolerances, most - steps
            )
            steps += more
        left, calls[k] = left - steps, calls[k] - 2 * steps
        for i in range(d):
            for m in range(s):
                states[k, m, i] = table[0, i * s + m]
        if outcome == FAILED or (outcome == PAUSED and calls[k] < 12):
            now[k] = np.nan
        elif outcome == PAUSED:
            return k
    return count
