"""The ladder that every model climbs: its graph, then broadcasting, and last a loop of plain calls.

A quicker way is taken only if it gives what plain calls give, at probes around a usual point.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ppe_framework.base.limits import within
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.graph.tracing import Untraceable

ROUNDING = 1e-11  # of a row's largest value. Less rejects a graph that sums in another order

Way = TypeVar("Way")


def first_verified(makers: Iterable[Callable[[], Way]], holds: Callable[[Way], bool]) -> Way | None:
    """The first way that can be made and that `holds`. Without one, the caller loops."""
    with silenced(), np.errstate(all="ignore"):
        for make in makers:
            with suppress(Untraceable):
                if holds(way := make()):
                    return way
    return None


def tried(run: Callable[..., Any], *arguments: Any) -> Any:
    """Run the user's model on what it may not take, such as batches or complex numbers, or None."""
    try:
        return run(*arguments)
    except Exception:  # the user's code may refuse in any way, and plain calls then take over
        return None


def agree(found: Array | None, expected: Array, room: Any = 0) -> bool:
    """Whether each row is finite where `expected` is, and within rounding, or `room`, of it."""
    is_finite = np.isfinite(expected)
    if found is None or (is_finite != np.isfinite(found)).any():
        return False
    found, expected = (np.where(is_finite, one, 0) for one in (found, expected))
    room = np.fmax(ROUNDING * np.abs(expected).max(axis=1), room)
    return bool((np.abs(found - expected).max(axis=1) <= room).all())


def probes_near(point: Array, lower: Array, upper: Array) -> Array:
    """Twelve points around `point`, some close and some less so, that differ in every parameter."""
    shifts = np.where(point == 0, 1, point) * _scatter(len(point))
    shifts = np.where((point + shifts <= lower) | (point + shifts >= upper), -shifts, shifts)
    return within(point, point + shifts, lower, upper)


@lru_cache(maxsize=32)
def _scatter(size: int) -> Array:
    return np.array([[1e-6], [0.05]] * 6) * np.random.default_rng(0).uniform(-1, 1, (12, size))
