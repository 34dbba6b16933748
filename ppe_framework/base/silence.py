"""Change what warnings do, for the calling thread alone.

`warnings.catch_warnings` swaps a global list, and on threads may never swap it back. So a filter is
added whose category has no members outside the `with` block. It is an ordinary filter, which other
libraries can copy, pickle and apply again.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_rules: ContextVar[tuple[tuple[type, type], ...]] = ContextVar("rules", default=())


class _ByRule(type):
    def __subclasscheck__(cls, category: type) -> bool:
        """Whether the innermost rule for this category puts it here."""
        return next((to for kind, to in _rules.get() if issubclass(category, kind)), None) is cls


class _Ignored(Warning, metaclass=_ByRule): ...


class _Raised(Warning, metaclass=_ByRule): ...


@contextmanager
def silenced(action: str = "ignore", category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore warnings of this category or, if `action` is "error", raise them."""
    filters: Any = warnings.filters
    stand_in = {"ignore": _Ignored, "error": _Raised}[action]
    token = _rules.set(((category, stand_in), *_rules.get()))
    filters.insert(0, entry := (action, None, stand_in, None, 0))
    try:
        yield
    finally:
        _rules.reset(token)
        with suppress(ValueError):  # the code inside may have reset the filters
            filters.remove(entry)
