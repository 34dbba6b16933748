"""Solve du/dt = A u + b, with A and b constant, by the matrix exponential of a stack of members.

This is scaling and squaring. With a step h so short that Taylor's series converges quickly, each
time is t = n h + r. The series gives u(r), and each binary digit j of n then applies exp(2^j h A).
It needs no eigenvectors, so rates that are equal do no harm.
"""

import math

import numpy as np

from ppe_framework.plugin import Array

LONGEST = 0.25  # |A| h. A longer step saves squarings, but needs more terms
ORDERS = np.arange(12)  # of the series, which at that step reaches rounding
FACTORIALS = np.cumprod(ORDERS.clip(1))
MOST_SQUARINGS = 100  # a member that needs more has no value, since it would slow all the others
MOST_WITH_CYCLES = 13  # each doubles the rounding error, which differences then magnify


def propagate(system: Array, states: Array, times: Array) -> Array | None:
    """From `states`, `(k, d)`, to their `times`, `(k, n)`, which lie from 0 to 1: `(n, k, d)`.

    `system` is [A | b], `(k, d, d + 1)`. A member has NaN from where it overflows. Equations
    with a cycle give None if they are too stiff for this method.
    """
    count, size = states.shape
    reaches = np.abs(system[..., :-1]).sum(axis=2).max(axis=1) / LONGEST
    if (is_lost := ~(reaches < 2.0**MOST_SQUARINGS)).any():
        system, states = np.where(is_lost[:, None, None], 0, system), states.copy()
        states[is_lost], reaches[is_lost] = np.nan, 0
    reach, is_acyclic = reaches.max(), _is_acyclic(system[..., :-1])
    if not is_acyclic and reach >= 2**MOST_WITH_CYCLES:
        return None
    digits = math.ceil(math.log2(reach + 1))
    step = (1 + 1e-9) / 2.0**digits  # so that the last n has no further digit
    wholes, rests = np.divmod(times / step, 1)
    width = size + bool(system[..., -1].any())  # b is the rate from one more state, which stays 1
    matrix = np.zeros((count, width, width))
    matrix[:, :size] = step * system[..., :width]

    # The first columns of `path` are exp(2^j h A), and the others are the states at the times.
    powers = np.empty((len(ORDERS), count, width, width + 1))
    powers[0] = np.eye(width, width + 1)
    powers[0, :, :size, -1], powers[0, :, size:, -1] = states, 1
    for order in ORDERS[1:]:
        np.matmul(matrix, powers[order - 1], out=powers[order])
    exponential = ((1 / FACTORIALS) @ powers.reshape(len(ORDERS), -1)).reshape(powers.shape[1:])
    if (times == times[0]).all():
        wholes, rests = wholes[:1], rests[:1]
    terms = np.vander(rests.ravel(), len(ORDERS), increasing=True) / FACTORIALS
    at_rests = powers[..., -1].transpose(1, 2, 0) @ terms.reshape(*rests.shape, -1).swapaxes(1, 2)
    path = np.concatenate([exponential[..., :-1], at_rests], axis=2)

    doublings = 2.0 ** np.arange(digits)[:, None]
    applies = np.ones((digits, len(wholes), 1, path.shape[2]), bool)
    applies[:, :, 0, width:] = wholes // doublings[..., None] % 2 == 1
    diagonal = path.reshape(count, -1)[:, :: path.shape[2] + 1]
    exact = np.exp(2 * doublings[..., None] * matrix.diagonal(axis1=1, axis2=2))
    for digit in range(digits):
        np.copyto(path, path[..., :width] @ path, where=applies[digit])
        if is_acyclic:  # so that no error builds up (Al-Mohy and Higham, 2009)
            diagonal[:] = exact[digit]
    found = path[:, :size, width:].transpose(2, 0, 1)
    return found if math.isfinite(found.sum()) else np.where(np.isfinite(found), found, np.nan)


def _is_acyclic(matrices: Array) -> bool:
    """Whether nothing that leaves a state comes back to it, in any of `(k, d, d)`."""
    links = matrices.any(axis=0) & ~np.eye(matrices.shape[1], dtype=bool)
    return not np.linalg.matrix_power(links, len(links)).any()
