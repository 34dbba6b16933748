"""Markov chains small enough to study exactly: how fast does a sampler forget its start?"""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppe_framework.base.errors import InputError
from ppe_framework.base.options import require_count

MAX_STATES = 10_000  # a transition matrix of so many takes 800 MB
MAX_WALK_VALUES = 10**9  # which take 8 GB


def transition_matrix(p: ArrayLike, q: ArrayLike) -> NDArray[np.float64]:
    """The independence sampler on a grid, with target `p` (n,) and proposal `q` (n,).

    Each is normalised here, and may hold zeros. T[i, j] of the result (n, n) is the probability
    of a step from i to j: q[j] min(1, p[j] q[i] / (p[i] q[j])), with rejections on the diagonal.
    """
    target, proposal = _distribution("p", p), _distribution("q", q)
    if len(target) != len(proposal):
        raise InputError(f"p has {len(target)} values and q has {len(proposal)}. Use one grid.")
    # In logarithms, since products and ratios of tail densities leave the range of a float.
    with np.errstate(all="ignore"):
        log_target = np.log(target)
        matrix = np.add.outer(np.log(proposal) - log_target, log_target)
        np.minimum(np.exp(matrix, out=matrix), proposal, out=matrix)
    matrix[target == 0] = proposal  # from an impossible state, any move is accepted
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, np.maximum(1 - matrix.sum(axis=1), 0))
    return matrix


def second_eigenvalue(T: ArrayLike) -> float:
    """The second largest modulus among the eigenvalues of the transition matrix `T` (n, n).

    In the long run, each step shrinks the distance to the target by this factor.
    """
    matrix = _stochastic(T)
    if len(matrix) < 2:
        raise InputError("T has one state, so it has no second eigenvalue.")
    return min(float(np.sort(np.abs(np.linalg.eigvals(matrix)))[-2]), 1.0)


def evolve(T: ArrayLike, start: ArrayLike, steps: int) -> NDArray[np.float64]:
    """The distribution (n,) after `steps` steps of the transition matrix `T` (n, n).

    `start` is the index of a state, or weights (n,), which are normalised here.
    """
    matrix = _stochastic(T)
    require_count("steps", steps, least=0)
    size = len(matrix)
    if isinstance(start, Integral):
        index = int(start)
        if not 0 <= index < size:
            raise InputError(f"start is {index}, but the states are numbered 0 to {size - 1}.")
        start = np.arange(size) == index
    state = _distribution("start", start)
    if len(state) != size:
        raise InputError(f"start has {len(state)} values, but T has {size} states.")
    # Squaring halves the steps at the price of n of them. Rescaling stops rounding compounding.
    while steps > size:
        if steps % 2:
            state = state @ matrix
        matrix = matrix @ matrix
        matrix /= matrix.sum(axis=1, keepdims=True)
        steps //= 2
    for _ in range(steps):
        state = state @ matrix
    return state


def random_walk(
    a: float, steps: int, chains: int = 1, seed: int | None = None
) -> NDArray[np.float64]:
    """Chains (chains, steps) of z[k] = a e[k] + b z[k-1], with e ~ N(0, 1) and a^2 + b^2 = 1.

    They start from N(0, 1), which every step preserves. The lag-one correlation is b.
    """
    from scipy.signal import lfilter

    if not (isinstance(a, Real) and 0 < a <= 1):
        raise InputError(f"a is {a!r}, but the step size must be above 0 and at most 1.")
    require_count("chains", chains)
    require_count("steps", steps)
    require_count("seed", 0 if seed is None else seed, least=0)
    if int(chains) * int(steps) > MAX_WALK_VALUES:
        raise InputError(f"chains times steps may be at most {MAX_WALK_VALUES:,}. Ask for fewer.")
    shocks = np.random.default_rng(seed).standard_normal((chains, steps))
    shocks[:, 1:] *= a
    return lfilter([1.0], [1.0, -math.sqrt(1 - a * a)], shocks, axis=1)


def _weights(name: str, values: ArrayLike, ndim: int) -> NDArray[np.float64]:
    try:
        array = np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of real numbers.") from None
    if array.ndim != ndim or array.size == 0 or len(set(array.shape)) > 1:
        wanted = "a vector" if ndim == 1 else "a square matrix"
        raise InputError(f"{name} has shape {array.shape}, but must be {wanted}, not empty.")
    if len(array) > MAX_STATES:
        raise InputError(f"{name} has {len(array):,} states. Use a grid of {MAX_STATES:,} at most.")
    bad = ~(np.isfinite(array) & (array >= 0))
    if bad.any():
        place = [int(index) for index in np.unravel_index(bad.argmax(), bad.shape)]
        raise InputError(
            f"{name}{place} is {array[tuple(place)]}, but probabilities must be finite and not "
            "negative. Give densities, not their logarithms."
        )
    return array


def _distribution(name: str, values: ArrayLike) -> NDArray[np.float64]:
    weights = _weights(name, values, ndim=1)
    if not weights.any():
        raise InputError(f"{name} is zero everywhere. Move the grid to where its mass lies.")
    weights = weights / weights.max()  # so that the sum can't overflow
    return weights / weights.sum()


def _stochastic(values: ArrayLike) -> NDArray[np.float64]:
    matrix = _weights("T", values, ndim=2)
    totals = matrix.sum(axis=1)
    worst = np.abs(totals - 1).argmax()
    if abs(totals[worst] - 1) > 1e-6:
        raise InputError(
            f"Row {worst} of T sums to {totals[worst]:.7g}, but every row must sum to 1. "
            "If the columns do, transpose it."
        )
    return matrix / totals[:, None]
