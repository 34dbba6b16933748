"""Split work into pieces that fit the cache."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ppe_framework.base.types import Array

LONG_LOOP = 48
CHUNK_VALUES = 24_000  # a few temporaries of this many float64 fit in a core's cache


def chunks(count: int, width: int, values: int = CHUNK_VALUES) -> Iterator[slice]:
    """Slices over `count` rows of `width` numbers, with about `values` numbers in each."""
    pieces = -(-count // max(1, values // width))
    return (slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces))


def order_for(size: int) -> Literal["C", "F"]:
    """The quicker layout for `(size, k)`, for k sets: whichever gives NumPy long enough loops."""
    return "F" if size >= LONG_LOOP else "C"


def evenly_spaced(length: int, count: int) -> Array:
    """`count` indices into `length` rows, from the first to the last."""
    return np.linspace(0, length - 1, count).astype(int)
