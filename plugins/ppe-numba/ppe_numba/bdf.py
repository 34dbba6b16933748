"""Numerical differentiation formulas of orders 1 to 5, with forward sensitivities.

The history is a table of backward differences at equal steps, which is resampled when the step
changes (Shampine and Reichelt, 1997). Each step has one exact Jacobian J and one LU of I - c J.
Newton's method uses those for the states, and the tangents' equations, being linear, are solved
with them at once. The error that is controlled is that of the states and the tangents together.
"""

import numpy as np

from ppe_framework.plugin import Array
from ppe_numba.basics import (
    ALL_SLOPES,
    JACOBIAN,
    RATES,
    Equations,
    call,
    compiled,
    factorise,
    family_rates,
    finite,
    norm,
    solve,
    solve_many,
    weigh,
)

HIGHEST = 5  # order. Those above it are stable for too few equations
# For each order: Shampine and Reichelt's constants, and the method's coefficients from them.
KAPPA = np.array([0, -0.185, -1 / 9, -0.0823, -0.0415, 0, 0])
GAMMA = np.append(0, np.cumsum(1 / np.arange(1, HIGHEST + 2)))
ALPHA, ERROR = (1 - KAPPA) * GAMMA, KAPPA * GAMMA + 1 / np.arange(1, HIGHEST + 3)
# The rows of the table: the differences, and then room to work in.
PREDICTED, HISTORY, CORRECTION, SAMPLE = range(HIGHEST + 3, HIGHEST + 7)
ITERATIONS, CONVERGED = 4, 0.03  # of Newton's method, and the share of the tolerance that it leaves
SHORTEST = 1e-14  # of the time so far, or of the states, as the step that crosses a jump
HUGE = 1e40  # times a state's size, where it has blown up
ARRIVED, PAUSED, FAILED = range(3)


@compiled()
def resample(table: Array, order: int, ratio: float) -> None:
    """The differences of the same polynomial at `ratio` times the step.

    Difference j is the sum over i of (-1)^i C(j, i) p(-i ratio), with p in Newton's backward form.
    """
    for m in range(1, order + 1):
        for j in range(1, m + 1):  # each needs only those of its own order and above
            weight, binomial = 0.0, 1.0
            for i in range(1, j + 1):
                binomial *= (i - 1 - j) / i
                basis = binomial
                for q in range(m):
                    basis *= (q - i * ratio) / (q + 1)
                weight += basis
            for n in range(table.shape[1]):
                table[j, n] = weight * table[m, n] + (table[j, n] if j < m else 0.0)


@compiled()
def sample(table: Array, order: int, back: float) -> None:
    """The states `back` steps ago, into their row."""
    basis = 1.0
    for j in range(order + 1):
        for n in range(table.shape[1]):
            table[SAMPLE, n] = basis * table[j, n] + (table[SAMPLE, n] if j else 0.0)
        basis *= (j - back) / (j + 1)


@compiled()
def has_turned(
    conditions: tuple, slots: Array, holds: Array, t: float, table: Array, s: int
) -> bool:
    slots[0] = t
    for i in range(table.shape[1] // s):
        slots[1 + i] = table[SAMPLE, i * s]
    call(conditions[0][0], slots)
    turned = False
    for e in range(len(holds)):
        turned |= (slots[conditions[1][e]] != 0) != holds[e]
    return turned


@compiled()
def mend(equations: Equations, function: int) -> bool:
    """A state that comes to rest at 0 may step below it, where its root has no value. This gives
    the rates at 0, and says whether they hold it there.
    """
    slots, outputs = equations.slots, equations.outputs
    is_lost = np.empty(len(outputs), np.bool_)
    for i in range(len(outputs)):
        is_lost[i] = slots[1 + i] < 0
        slots[1 + i] = max(slots[1 + i], 0.0)
    call(equations.addresses[function], slots)
    holds = True
    for i in range(len(outputs)):
        holds &= abs(slots[outputs[i]]) < np.inf and not (is_lost[i] and slots[outputs[i]] < 0)
    return holds


@compiled()
def correct(
    equations: Equations, t: float, c: float, table: Array, weights: Array, work: tuple, rate: float
) -> float:
    """Solve x = c f(predicted + x) - history for the correction x.

    It takes the `rate` at which Newton's method last converged, and returns the new one; or
    infinity if it did not converge, or NaN if the rates have no value.
    """
    addresses, outputs, partials, slots, coupled, s, forcing, factors, forced = equations
    matrix, pivots, change, tangents = work
    size, last = len(outputs), 0.0
    slots[0] = t
    for i in range(size):
        table[CORRECTION, i * s] = 0
    for iteration in range(ITERATIONS):
        function, total = RATES if iteration else ALL_SLOPES if s > 1 else JACOBIAN, 0.0
        for i in range(size):
            slots[1 + i] = table[PREDICTED, i * s] + table[CORRECTION, i * s]
        call(addresses[function], slots)
        for i in range(size):
            total += slots[outputs[i]]
        if not abs(total) < np.inf and not mend(equations, function):
            return np.nan
        if not iteration:
            for i in range(size):
                for j in range(size):
                    matrix[i, j] = 0
                matrix[i, i] = 1
            for n in range(coupled):
                matrix[partials[n, 0], partials[n, 1] - 1] -= c * finite(slots[partials[n, 2]])
            factorise(matrix, pivots)
        for i in range(size):
            change[i] = c * slots[outputs[i]] - table[HISTORY, i * s] - table[CORRECTION, i * s]
        solve(matrix, pivots, change)
        length = 0.0
        for i in range(size):
            table[CORRECTION, i * s] += change[i]
            length += (change[i] * weights[i * s]) ** 2
        length = np.sqrt(length)
        rate = max(length / last, 1e-3) if iteration else rate
        if length * min(rate, 1.0) < CONVERGED:
            break
        last = length
    else:
        rate = np.inf
    if s > 1:
        for i in range(size):
            for m in range(s - 1):
                at = np.uint64(i * s + 1 + m)
                tangents[i, m] = table[PREDICTED, at] - table[HISTORY, at]
        for n in range(forced):
            i = forcing[n, 2]
            tangents[i, forcing[n, 0] - i * s - 1] += c * factors[n] * finite(slots[forcing[n, 1]])
        solve_many(matrix, pivots, tangents)
        for i in range(size):
            for m in range(s - 1):
                at = np.uint64(i * s + 1 + m)
                table[CORRECTION, at] = tangents[i, m] - table[PREDICTED, at]
    return rate


@compiled()
def integrate(
    equations: Equations,
    watched: tuple,
    table: Array,
    work: tuple,
    weights: Array,
    span: tuple[float, float],
    readings: tuple,
    tolerances: tuple,
    most: int,
) -> tuple[int, float, int]:
    """From the states in the table's first row, which it replaces, for at most `most` steps.

    It returns how that ended, the time reached and the steps taken. The clock starts at 0, where it
    is fine enough for the quickest transient.
    """
    (start, end), (times, path, due, stop), s = span, readings, equations.members
    (sizes, relative, absolute, longest), (conditions, slots, holds) = tolerances, watched
    size, width, length = len(sizes), table.shape[1], abs(end - start)
    sign = 1 if end > start else -1
    # The rates see times just inside the span, since a switch may stand at either end.
    margin = min(2e-15 * max(abs(start), abs(end)), length / 4)
    family_rates(equations, start + sign * margin, table, 0, 1)
    bend = 0.0
    for n in range(equations.coupled):
        i, j = equations.partials[n, 0], equations.partials[n, 1] - 1
        slot = equations.partials[n, 2]
        tolerance = relative * abs(table[0, i * s]) + absolute * sizes[i]
        bend = max(bend, abs(finite(equations.slots[slot]) * table[1, j * s]) / tolerance)
    h = min(0.01 * length, 0.5 / np.sqrt(bend))
    for n in range(width):
        table[1, n] *= sign * h
    order, elapsed, ratio, rate, even, rejections = 1, 0.0, 1.0, 1.0, 0, 0
    for steps in range(most):
        ratio = min(ratio, longest / h) if longest else ratio
        is_last = h * ratio * 1.001 >= length - elapsed
        ratio = (length - elapsed) / h if is_last else ratio
        if ratio != 1:
            resample(table, order, ratio)
            h, ratio, rate, even = h * ratio, 1.0, 1.0, 0
        for n in range(width):
            table[PREDICTED, n], table[HISTORY, n] = table[0, n], 0
        for j in range(1, order + 1):
            share = GAMMA[j] / ALPHA[order]
            for n in range(width):
                table[PREDICTED, n] += table[j, n]
                table[HISTORY, n] += share * table[j, n]
        for i in range(size):
            if not abs(table[0, i * s]) < HUGE * sizes[i]:
                return FAILED, np.nan, steps
        weigh(table, PREDICTED, s, tolerances, weights)
        t = start + sign * min(max(elapsed + h, margin), length - margin)
        rate = correct(equations, t, sign * h / ALPHA[order], table, weights, work, rate)
        error = ERROR[order] * norm(table, CORRECTION, weights) if rate < np.inf else rate
        is_shortest = not error <= 1 and h < 1e-9 * length
        for i in range(size if is_shortest and h > SHORTEST * elapsed else 0):
            is_shortest &= abs(table[1, i * s]) <= SHORTEST * abs(table[0, i * s])
        is_shortest |= not h > 1e-60 * length
        if np.isnan(error) and is_shortest:
            return FAILED, np.nan, steps
        # No step is short enough for a jump in the rate of a state that is still at 0.
        if not (error <= 1 or (is_shortest and order == 1)):
            ratio = max(0.2, 0.85 * error ** (-1 / (order + 1))) if error < np.inf else 0.25
            rejections += 1
            order = 1 if rejections > 2 or (is_shortest and error > 3) else order
            continue
        elapsed, rejections, even = length if is_last else elapsed + h, 0, even + 1
        for n in range(width):
            table[order + 2, n] = table[CORRECTION, n] - table[order + 1, n]
            table[order + 1, n] = table[CORRECTION, n]
        for j in range(order, -1, -1):
            for n in range(width):
                table[j, n] += table[j + 1, n]

        now, back, is_event = end if is_last else start + sign * elapsed, 0.0, False
        if len(holds):
            sample(table, order, 0.0)
            is_event, earlier = has_turned(conditions, slots, holds, now, table, s), 1.0
            for _ in range(55 * is_event):
                middle = (back + earlier) / 2
                sample(table, order, middle)
                t = start + sign * (elapsed - middle * h)
                if has_turned(conditions, slots, holds, t, table, s):
                    back, now = middle, t
                else:
                    earlier = middle
        while due != stop and sign * times[due] < sign * now:
            sample(table, order, (elapsed - sign * (times[due] - start)) / h)
            for i in range(size):
                for m in range(s):
                    path[due, m, i] = table[SAMPLE, i * s + m]
            due += sign
        if is_last or is_event:
            sample(table, order, back)
            for n in range(width):
                table[0, n] = table[SAMPLE, n]
            return ARRIVED, now, steps + 1

        if even > order:  # the order that allows the longest step
            best, ratio = order, error ** (-1 / (order + 1))
            for other in range(max(order - 1, 1), min(order + 1, HIGHEST) + 1):
                if other != order:
                    own = (ERROR[other] * norm(table, other + 1, weights)) ** (-1 / (other + 1))
                    best, ratio = (other, own) if own > ratio else (best, ratio)
            order, ratio, even = best, min(0.85 * ratio, 10.0), 0
            ratio = 1.0 if 0.95 < ratio < 1.1 else ratio
    return PAUSED, start + sign * elapsed, most
