"""Linear equations du/dt = A u + b with constant coefficients, by scaling and squaring.

With a step h so short that Taylor's series converges quickly, each time is t = n h + r. The series
gives u(r), and each binary digit j of n then applies exp(2^j h A). A matrix has the shape
`(s, rows, columns)`, with its tangents after it, and b is the rate from a state that stays 1.
"""

import numpy as np

from ppe_framework.plugin import Array
from ppe_numba.basics import Equations, compiled, family_rates, inlined

LONGEST, TERMS = 0.25, 11  # |A| h, and the terms of the series that then reach rounding
PROBE = 2.0**200  # a state so large that A u is not lost in the rounding of b
HARMLESS, MOST_WITH_CYCLES, MOST_SQUARINGS = 10, 18, 100  # each doubles the rounding error
BDF_WORK = 10_000  # about the operations of a solution by BDF, for each state and member
SYSTEM, PATH, TERM, PRODUCT, MATRICES = range(5)


@inlined
def multiply(matrices: Array, left: int, right: int, size: int, columns: int) -> None:
    """Into PRODUCT, with the product rule for the tangents."""
    for m in range(matrices.shape[1]):
        for i in range(size):
            for j in range(columns):
                matrices[PRODUCT, m, i, j] = 0
            for k in range(size):
                factor, slope = matrices[left, 0, i, k], matrices[left, m, i, k] if m else 0.0
                if factor != 0 or slope != 0:  # most are 0, in a network of reactions
                    for j in range(columns):
                        matrices[PRODUCT, m, i, j] += (
                            factor * matrices[right, m, k, j] + slope * matrices[right, 0, k, j]
                        )


@compiled()
def propagate(
    equations: Equations,
    table: Array,
    matrices: Array,
    shares: Array,
    span: tuple[float, float],
    readings: tuple,
    is_acyclic: bool,
) -> bool:
    """From the states in the table's first row, which it replaces, unless BDF would do better.

    The columns of PATH are those of exp(2^j h A), and then the states at the readings and the end.
    """
    (start, end), (times, path, due, stop), s = span, readings, equations.members
    count, size, largest = abs(stop - due) + 1, len(equations.outputs), 0.0
    d, sign = size, 1 if end > start else -1
    for j in range(d, -1, -1):
        for n in range(d * s):
            table[1, n] = PROBE if n == j * s else 0.0
        family_rates(equations, start, table, 1, 2)
        column = 0.0
        for m in range(s):
            matrices[SYSTEM, m, d, j] = 0
            for i in range(d):
                rate = table[2, i * s + m]
                constant = matrices[SYSTEM, m, i, d] if j < d else 0.0
                matrices[SYSTEM, m, i, j] = (rate - constant) * (1 / PROBE if j < d else 1.0)
                size = d + 1 if j == d and rate != 0 else size
        for i in range(d if j < d else 0):
            column += abs(matrices[SYSTEM, 0, i, j])
        largest = largest if column < largest else column
    h, digits, columns = (end - start) * (1 + 1e-9), 0, size + count
    most_digits = MOST_SQUARINGS if is_acyclic else MOST_WITH_CYCLES
    while not largest * abs(h) <= LONGEST and digits <= most_digits:
        h, digits = h / 2, digits + 1
    if digits > most_digits or size * (digits * columns + TERMS * size) > BDF_WORK:
        return False

    for n in range(count):
        steps = ((times[due + sign * n] if n + 1 < count else end) - start) / h
        shares[0, n], shares[1, n], shares[2, n] = np.floor(steps), steps - np.floor(steps), 1
    for m in range(s):
        for i in range(size):
            state = table[0, i * s + m] if i < d else 1.0 * (m == 0)
            for j in range(columns):
                matrices[PATH, m, i, j] = state if j >= size else 1.0 * (i == j and m == 0)
                matrices[TERM, m, i, j] = matrices[PATH, m, i, j]
    for k in range(1, TERMS + 1):
        multiply(matrices, SYSTEM, TERM, size, size + 1)
        factor = h / k
        for n in range(count):
            shares[2, n] *= shares[1, n]
        for m in range(s):
            for i in range(size):
                for j in range(size):
                    matrices[TERM, m, i, j] = factor * matrices[PRODUCT, m, i, j]
                    matrices[PATH, m, i, j] += matrices[TERM, m, i, j]
                matrices[TERM, m, i, size] = term = factor * matrices[PRODUCT, m, i, size]
                for n in range(count):
                    matrices[PATH, m, i, np.uint64(size + n)] += term * shares[2, n]
    for _ in range(digits):
        multiply(matrices, PATH, PATH, size, columns)
        h *= 2
        for j in range(columns):
            if j >= size:
                whole = shares[0, j - size]
                shares[0, j - size] = np.floor(whole / 2)
                if whole == 2 * shares[0, j - size]:
                    continue
            for m in range(s):
                for i in range(size):
                    matrices[PATH, m, i, j] = matrices[PRODUCT, m, i, j]
        # Without cycles the diagonal is known, so no error builds up (Al-Mohy and Higham, 2009).
        for i in range(size if digits > HARMLESS and is_acyclic else 0):
            exact = np.exp(h * matrices[SYSTEM, 0, i, i])
            for m in range(s):
                matrices[PATH, m, i, i] = exact * (h * matrices[SYSTEM, m, i, i] if m else 1.0)
    for m in range(s):
        for i in range(d):
            table[0, i * s + m] = matrices[PATH, m, i, columns - 1]
            for n in range(count - 1):
                found = matrices[PATH, m, i, size + n]
                path[due + sign * n, m, i] = found if abs(found) < np.inf else np.nan
    return True
