"""What draws of a quantity say: its table, and whether their tail leaves it a variance."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.results.propagation.quantities import Quantity

# The rows of a table, which has a column for each quantity.
MEAN, STD, LOW, MEDIAN, HIGH, FIRST_ORDER, UNDEFINED = range(7)


def summarise(values: Array, tail: float) -> Array:
    """The table for draws, `(k, q)`. Infinite ones count in the interval, and NaN in nothing."""
    ordered = np.array(values.T, order="C")
    ordered.sort(axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)[:, None]
    position = np.array([tail, 0.5, 1 - tail]) * last
    below = position.astype(int)
    low, high = (np.take_along_axis(ordered, at, 1) for at in (below, np.minimum(below + 1, last)))
    ends = np.where(np.isinf(low), low, low + (high - low) * (position - below))
    finite = np.isfinite(ordered)
    count = finite.sum(axis=1)
    middle = np.nan_to_num(np.take_along_axis(ordered, last // 2, 1), posinf=0, neginf=0)
    ordered -= middle  # keeps the digits of a narrow spread about a large value
    ordered[~finite] = 0
    shift = ordered.sum(axis=1) / count
    squares = np.maximum(np.vecdot(ordered, ordered) - count * shift**2, 0)
    std = np.sqrt(squares / np.maximum(count - 1, 1))
    return np.array([middle[:, 0] + shift, std, *ends.T, 0 * count, 1 - count / len(values)])


def without_variance(table: Array, which: Array) -> Array:
    """With an infinite `std` where `which` says, and the median in place of the mean."""
    which = which & (table[STD] > 0)
    table[MEAN], table[STD] = np.where(which, [table[MEDIAN], table[STD] + np.inf], table[:LOW])
    return table


def tail_powers(quantity: Quantity, points: Array, values: Array, table: Array) -> Array:
    """The power by which each quantity's tail falls, `(q,)`, and infinity for a lighter tail.

    Draws alone can't tell a power from the tail of an exponential of a Gaussian. So there must be
    a cause too: a pole next to a farthest draw, or parameters with such a tail themselves.
    """
    powers = np.full(quantity.size, np.inf)
    wide = np.flatnonzero(~(np.ptp(values, axis=0) <= 12 * table[STD]) & (table[STD] > 0))
    shifts = np.nan_to_num(values[:, wide] - table[MEDIAN, wide], posinf=0, neginf=0)
    found, own = hill_power(shifts), points[:, quantity.columns]
    wide, shifts, found = wide[found < 4], shifts[:, found < 4], found[found < 4]
    if len(wide) and not (hill_power(own - np.median(own, axis=0)) < 3.5).any():
        rows, which = np.unique([shifts.argmin(axis=0), shifts.argmax(axis=0)], return_inverse=True)
        # From a pole towards any ordinary draw, the logarithm falls far faster at first than later.
        far, ordinary = points[rows, None, None], points[[0, len(points) // 2], None]
        walks = far + np.array([[0], [0.1], [0.2], [0.4]]) * (ordinary - far)
        seen = quantity(walks.reshape(-1, points.shape[1])).reshape(len(rows), 2, 4, -1)
        seen = seen[which.reshape(2, -1), :, :, wide] - table[MEDIAN, wide, None, None]
        logs = np.log(np.abs(seen))
        first, later = logs[..., :1] - logs[..., 1:3], logs[..., 1:3] - logs[..., 2:]
        found[~(first > np.maximum(1.5 * later, 0.5)).any(axis=(0, 2, 3))] = np.inf
    powers[wide] = found
    return powers


def lack_variance(draws: Array) -> Array:
    """Which columns of `draws` have so heavy a tail that one draw or another sets their spread."""
    if len(draws) < 400:
        return np.zeros(draws.shape[1], dtype=bool)
    shifts = draws - np.median(draws, axis=0)
    is_wide, squares = np.ptp(draws, axis=0) > 12 * shifts.std(axis=0), shifts**2
    return is_wide & ((hill_power(shifts) <= 2) | (squares.max(axis=0) > squares.sum(axis=0) / 2))


def hill_power(shifts: Array) -> Array:
    """Hill's estimate of each column's power, from the square root of its number of draws."""
    count = int(np.sqrt(len(shifts)))
    largest = np.partition(np.abs(shifts), -count - 1, axis=0)[-count - 1 :]
    return np.where(largest[0] > 0, 1 / np.log(largest[1:] / largest[0]).mean(axis=0), np.inf)
