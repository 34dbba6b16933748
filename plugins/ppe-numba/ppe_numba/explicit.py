"""Dormand and Prince's explicit method of order 8, for as long as the equations are not stiff.

It takes a tenth of BDF's steps, and each reading is the end of one. Whatever is hard, such as
stiffness, a jump or a blow-up, it leaves to BDF.
"""

import numpy as np
from scipy.integrate import DOP853

from ppe_framework.plugin import Array
from ppe_numba.basics import RATES, Equations, call, compiled, family_rates, norm, weigh

STAGES = len(DOP853.B)
# The weights of the stages: for each later stage, for the step, and for two estimates of its error.
WEIGHTS = np.vstack([DOP853.A, DOP853.B, DOP853.E5[:STAGES], DOP853.E3[:STAGES]])
SHARES = np.array(DOP853.C)
TRIAL, ERROR, ROWS = range(STAGES + 1, STAGES + 4)  # of the table, which has enough for BDF too
STIFF_STEPS = 100  # still to take at the limit of stability, beyond which BDF is quicker
MOST_REJECTIONS = 20  # with one forgiven for every other step that is accepted


@compiled()
def combine(table: Array, row: int, h: float, target: int) -> None:
    for n in range(table.shape[1]):
        table[target, n] = table[0, n] if target == TRIAL else 0.0
    for j in range(min(row, STAGES)):
        if WEIGHTS[row, j] != 0:
            weight = h * WEIGHTS[row, j]
            for n in range(table.shape[1]):
                table[target, n] += weight * table[1 + j, n]


@compiled()
def go_far(
    equations: Equations,
    table: Array,
    weights: Array,
    span: tuple[float, float],
    readings: tuple,
    tolerances: tuple,
    most: int,
) -> tuple[float, int, int]:
    """From the states in the table's first row, which it replaces, for at most `most` steps.

    It returns the time reached, the next reading that is due, and the steps taken.
    """
    (start, end), (times, path, due, stop), s = span, readings, equations.members
    partials, slots, outputs = equations.partials, equations.slots, equations.outputs
    length, sign, longest = abs(end - start), 1 if end > start else -1, tolerances[3]
    margin = min(2e-15 * max(abs(start), abs(end)), length / 4)
    elapsed, wanted, rejections = 0.0, length / 30, 0.0
    for steps in range(most):
        while due != stop and sign * (times[due] - start) <= elapsed:
            for i in range(len(outputs)):
                for m in range(s):
                    path[due, m, i] = table[0, i * s + m]
            due += sign
        if elapsed == length:
            return end, due, steps
        family_rates(equations, start + sign * max(elapsed, margin), table, 0, 1)
        decay = 0.0
        for n in range(equations.coupled):
            if partials[n, 0] + 1 == partials[n, 1]:
                decay = max(decay, -sign * slots[partials[n, 2]])
        is_stiff = wanted * decay > 1 and (length - elapsed) * decay > 3 * STIFF_STEPS
        if is_stiff or rejections > MOST_REJECTIONS or wanted < 1e-9 * elapsed:
            return start + sign * elapsed, due, steps
        goal = length if due == stop else sign * (times[due] - start)
        h = min(wanted, goal - elapsed, longest if longest else np.inf)
        for stage in range(1, STAGES):
            combine(table, stage, sign * h, TRIAL)
            t = start + sign * min(max(elapsed + SHARES[stage] * h, margin), length - margin)
            if s > 1:
                family_rates(equations, t, table, TRIAL, 1 + stage)
                continue
            slots[0] = t
            for i in range(len(outputs)):
                slots[1 + i] = table[TRIAL, i]
            call(equations.addresses[RATES], slots)
            for i in range(len(outputs)):
                table[1 + stage, i] = slots[outputs[i]]
        combine(table, STAGES, sign * h, TRIAL)
        weigh(table, TRIAL, s, tolerances, weights)
        combine(table, STAGES + 1, h, ERROR)
        fifth = norm(table, ERROR, weights)
        combine(table, STAGES + 2, h, ERROR)
        error = fifth**2 / (np.hypot(fifth, 0.1 * norm(table, ERROR, weights)) + 1e-300)
        ratio = min(max(0.85 * error**-0.125, 0.2), 6.0) if error < np.inf else 0.2
        if error <= 1:
            for n in range(table.shape[1]):
                table[0, n] = table[TRIAL, n]
            elapsed = goal if h == goal - elapsed else elapsed + h
        # A step that was cut short for a reading says little about a longer one.
        wanted = max(wanted, h * ratio) if h < wanted and ratio > 1 else h * ratio
        rejections = max(rejections - 0.5, 0.0) if error <= 1 else rejections + 1
    return start + sign * elapsed, due, most
