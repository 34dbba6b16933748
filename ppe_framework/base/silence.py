"""Change what warnings do, for the calling thread alone."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _InThread:
    """Stands where a filter has its pattern for the message, and matches while it is `open`."""

    def __init__(self) -> None:
        self.thread, self.open = threading.get_ident(), True

    def match(self, message: str) -> bool:
        return self.open and threading.get_ident() == self.thread


@contextmanager
def silenced(action: str = "ignore", category: type[Warning] = Warning) -> Iterator[None]:
    """`warnings.catch_warnings` swaps a global list, and on threads may never swap it back."""
    filters: Any = warnings.filters
    entry = (action, pattern := _InThread(), category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        pattern.open = False
        with suppress(ValueError):  # the code inside may have reset the filters
            filters.remove(entry)
