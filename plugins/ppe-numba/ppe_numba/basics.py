"""What the compiled methods share: calls of machine code, and dense linear algebra.

A family's states y are flat, with each state's s members side by side: the solution at y[i*s], and
its tangents after it. A program is (addresses, outputs, partials, slots), as `Kernel` makes it.
An index is made unsigned where that lets a loop be vectorised.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from ppe_framework.plugin import Array

PREPARE, RATES, JACOBIAN, ALL_SLOPES = range(4)  # a program's functions
LOOSER = 30  # the tangents' tolerance over the states'


def compiled(*signature: Any, **options: Any) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        settings = {"error_model": "numpy", "nogil": True, **options}
        try:
            return njit(*signature, cache=True, **settings)(function)
        except RuntimeError:  # there is no folder that may be written to
            return njit(*signature, **settings)(function)

    return decorate


inlined = njit(inline="always")


class Equations(NamedTuple):
    """The rates' program with its `slots`, for one family of s `members`.

    The first `coupled` of `partials` are in the states. Each of the first `forced` rows of
    `forcing`, (place in y, slot), adds that slot times its weight to the rate of a tangent.
    """

    addresses: Array
    outputs: Array
    partials: Array
    slots: Array
    coupled: int
    members: int
    forcing: Array
    weights: Array
    forced: int


@intrinsic
def call(_: Any, address: Any, slots: Any) -> Any:
    """By its address, and not as a typed function, so that the caller can be cached."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type]).as_pointer()
        builder.call(builder.inttoptr(arguments[0], kind), [data])
        return context.get_dummy_value()

    return types.void(address, slots), write


@inlined
def finite(slope: float) -> float:
    """An infinite slope, as of a root at 0, holds for one point alone."""
    return slope if abs(slope) < np.inf else 0.0


@compiled()
def factorise(matrix: Array, pivots: Array) -> None:
    """LU in place, with partial pivoting, and with the reciprocals on the diagonal."""
    size = len(pivots)
    for k in range(size):
        best, largest = k, abs(matrix[k, k])
        for i in range(k + 1, size):
            if abs(matrix[i, k]) > largest:
                best, largest = i, abs(matrix[i, k])
        pivots[k] = best
        for j in range(size if best != k else 0):
            matrix[k, j], matrix[best, j] = matrix[best, j], matrix[k, j]
        matrix[k, k] = inverse = 1 / matrix[k, k]
        for i in range(k + 1, size):
            if matrix[i, k] != 0:  # most are, in a network of reactions
                matrix[i, k] = factor = matrix[i, k] * inverse
                for j in range(np.uint64(k + 1), np.uint64(size)):
                    matrix[i, j] -= factor * matrix[k, j]


@compiled()
def solve(matrix: Array, pivots: Array, b: Array) -> None:
    """In place, with the factors from `factorise`."""
    size = len(pivots)
    for i in range(size):
        total, b[pivots[i]] = b[pivots[i]], b[i]
        for j in range(i):
            total -= matrix[i, j] * b[j]
        b[i] = total
    for i in range(size - 1, -1, -1):
        total = b[i]
        for j in range(np.uint64(i + 1), np.uint64(size)):
            total -= matrix[i, j] * b[j]
        b[i] = total * matrix[i, i]


@compiled()
def solve_many(matrix: Array, pivots: Array, b: Array) -> None:
    """`solve`, for each column of `b`."""
    size, count = b.shape
    for i in range(size):
        for m in range(count if pivots[i] != i else 0):
            b[i, m], b[pivots[i], m] = b[pivots[i], m], b[i, m]
        for j in range(i):
            factor = matrix[i, j]
            if factor != 0:
                for m in range(count):
                    b[i, m] -= factor * b[j, m]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            factor = matrix[i, j]
            if factor != 0:
                for m in range(count):
                    b[i, m] -= factor * b[j, m]
        for m in range(count):
            b[i, m] *= matrix[i, i]


@compiled()
def weigh(rows: Array, row: int, s: int, tolerances: tuple, weights: Array) -> None:
    """One over each tolerance, for a step from the first of the `rows` to another."""
    sizes, relative, absolute, _ = tolerances
    for i in range(len(sizes)):
        tolerance = relative * max(abs(rows[0, i * s]), abs(rows[row, i * s])) + absolute * sizes[i]
        weights[i * s] = 1 / tolerance
        for m in range(s - 1):
            at = np.uint64(i * s + 1 + m)
            weights[at] = 1 / (LOOSER * (tolerance + relative * abs(rows[row, at])))


@compiled(fastmath={"reassoc"})
def norm(rows: Array, row: int, weights: Array) -> float:
    total = 0.0
    for n in range(len(weights)):
        total += (rows[row, n] * weights[n]) ** 2
    return np.sqrt(total)


@compiled()
def family_rates(equations: Equations, t: float, rows: Array, source: int, target: int) -> None:
    """From one of the `rows` to another: f for the solution, and J S + df/dp for its tangents."""
    addresses, outputs, partials, slots, coupled, s, forcing, weights, forced = equations
    slots[0] = t
    for i in range(len(outputs)):
        slots[1 + i] = rows[source, i * s]
    call(addresses[ALL_SLOPES if s > 1 else JACOBIAN], slots)
    for n in range(rows.shape[1]):
        rows[target, n] = 0
    for i in range(len(outputs)):
        rows[target, i * s] = slots[outputs[i]]
    for n in range(coupled if s > 1 else 0):
        i, j, slope = partials[n, 0] * s, (partials[n, 1] - 1) * s, finite(slots[partials[n, 2]])
        for m in range(1, s):
            rows[target, np.uint64(i + m)] += slope * rows[source, np.uint64(j + m)]
    for n in range(forced):
        rows[target, forcing[n, 0]] += weights[n] * finite(slots[forcing[n, 1]])
