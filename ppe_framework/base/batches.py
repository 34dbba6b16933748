"""Split work into pieces that fit the cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from ppe_framework.base.types import Array

LONG_LOOP = 48  # values; below it, NumPy's cost for each loop outweighs the work in it
CHUNK_VALUES = 24_000  # a few temporaries of this many float64 fit in a core's cache
SCRATCH_PIECES, PIECE_BYTES = 80, 120_000  # glibc would map a piece of 128 KiB outside its heap
LEAST_FOR_SCRATCH = 1000  # values; a smaller fit gains less than the space costs to set up


def chunks(count: int, width: int, values: int = CHUNK_VALUES) -> Iterator[slice]:
    """Slices over `count` rows of `width` numbers, with about `values` numbers in each."""
    pieces = -(-count // max(1, values // width))
    return (slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces))


@contextmanager
def scratch_space(values: int) -> Iterator[None]:
    """Room for the temporary arrays of a fit of so many values, which is given back afterwards.

    glibc returns the free top of its heap to the system at once, so each temporary would be paged
    in anew. Holding the last of many pieces keeps the gap below it in use, and changes no setting.
    """
    count = SCRATCH_PIECES if values >= LEAST_FOR_SCRATCH else 0
    last = [np.empty(PIECE_BYTES, np.uint8) for _ in range(count)][-1:]
    try:
        yield
    finally:
        last.clear()


def order_for(size: int) -> Literal["C", "F"]:
    """The quicker layout for `(size, k)`, for k sets: whichever gives NumPy long enough loops."""
    return "F" if size >= LONG_LOOP else "C"


def evenly_spaced(length: int, count: int) -> Array:
    """`count` indices into `length` rows, from the first to the last."""
    return np.linspace(0, length - 1, count).astype(int)
