"""An exponential decay convolved with an instrument's response, which is known at some times."""

from typing import Any, NamedTuple, Self

import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array


class InstrumentResponse(NamedTuple):
    """An instrument's, as `shares` that add up to 1, at `times` that rise."""

    times: Array
    shares: Array

    @classmethod
    def of(cls, values: Array, times: Array) -> Self:
        if len(times) != len(values):
            raise InputError(f"response has {len(values)} values, but times has {len(times)}.")
        times, at = np.unique(times, return_inverse=True)
        if len(times) < 2:
            raise InputError("response needs values at two or more different times.")
        shares = np.bincount(at, values) / np.bincount(at) * np.gradient(times)
        return cls(times, shares / shares.sum())


def integral(response: InstrumentResponse, x: Any, tau: Any) -> Any:
    """The integral of r(s) exp(-(x - s) / tau) up to s = x, where r is straight between its times.

    It is exact for any tau. For one of many channels, the channel at x itself has half weight.
    """
    times = np.pad(response.times, 1, "reflect", reflect_type="odd")
    density = np.pad(_sharpened(response) / np.gradient(response.times), 1)
    gaps, changes = np.diff(times), np.diff(density)
    before = np.append(0, density[:-1])
    gap = gaps[0] if _is_even(times) else np.append(gaps[0], gaps)
    sums = _decayed_sums(times, _piece(before, density, gap, tau), tau)
    if isinstance(x, np.ndarray) and np.array_equal(x, response.times):
        return sums[..., 1:-1]
    last = (np.searchsorted(times, np.real(x), "right") - 1).clip(0)
    since = np.where(np.real(x) > times[0], x - times[last], 0)
    now = density[last] + np.append(changes / gaps, 0)[last] * since
    return _taken(sums, last) * np.exp(-since / tau) + _piece(density[last], now, since, tau)


def plain_sum(response: InstrumentResponse, x: Any, tau: Any) -> Any:
    """The sum of shares[j] exp(-(x - times[j]) / tau) over times up to x; straight between them."""
    times = response.times
    sums = _decayed_sums(times, response.shares, tau)
    if np.array_equal(x, times):
        return sums
    after = np.searchsorted(times, x).clip(1, len(times) - 1)
    share = np.clip((x - times[after - 1]) / np.diff(times)[after - 1], 0, 1)
    between = (1 - share) * _taken(sums, after - 1) + share * _taken(sums, after)
    return (x >= times[0]) * between * np.exp(-np.maximum(x - times[-1], 0) / tau)


def _sharpened(response: InstrumentResponse) -> Array:
    """Straight lines widen a smooth response by a variance of gap^2 / 6, which this takes off."""
    shares, gaps = response.shares, np.diff(response.times)
    # What moves to the next channel. None gives up more than it has, so that none turns negative.
    flows = np.diff(shares / np.gradient(response.times)) * gaps / 12
    flows = np.clip(flows, -shares[1:].clip(0) / 2, shares[:-1].clip(0) / 2)
    return shares - np.diff(flows, prepend=0, append=0)


def _piece(first: Any, last: Any, length: Any, tau: Any) -> Any:
    """What is left at its end of an input that goes straight from `first` to `last`."""
    z = length / tau
    is_short = np.abs(z) < 1e-4  # the closed forms then cancel, and their series take over
    safe = np.where(is_short, 1, z)
    mean = np.where(is_short, 1 - z / 2 + z * z / 6, -np.expm1(-safe) / safe)
    late = np.where(is_short, 0.5 - z / 6 + z * z / 24, (1 - mean) / safe)
    return length * (mean - late) * first + length * late * last


def _decayed_sums(times: Array, terms: Any, tau: Any) -> Any:
    """At each time, the sum of terms[j] exp(-(time - times[j]) / tau) up to there."""
    # Each pass doubles how far back the sums reach. No exponent is positive, so none overflows.
    size, lag, is_even = len(times), 1, _is_even(times)
    while lag < size:
        earlier = np.maximum(np.arange(size) - lag, 0)
        delays = times[lag] - times[0] if is_even else times - times[earlier]
        terms = terms + np.exp(-delays / tau) * ((np.arange(size) >= lag) * terms[..., earlier])
        lag *= 2
    return terms


def _is_even(times: Array) -> bool:
    return bool(np.ptp(np.diff(times)) < 1e-9 * (times[1] - times[0]))


def _taken(sums: Any, places: Array) -> Any:
    """In a batch of shifts, each has its own places."""
    if sums.ndim == places.ndim > 1:
        return np.take_along_axis(sums, places, -1)
    return sums[..., places]
