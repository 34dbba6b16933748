"""Carry scipy.stats' new-style distributions through pickle and deepcopy.

Left alone, `Normal(mu=5)` comes back as the standard normal, since its `__new__` sees no arguments.
Transformed ones hold lambdas, and a class has its parameters as attributes only after `__init__`.
SciPy has no public way to rebuild one, so the tests cover the two private names that are used here.
"""

import io
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any, Self

import cloudpickle


def dumps(value: Any) -> bytes:
    """As `cloudpickle.dumps`, but distributions survive wherever they are held."""
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class HoldsDistributions:
    """A base for objects that users may pickle or copy with distributions somewhere inside."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: _Packed(v) if _has_distribution(v) else v for name, v in vars(self).items()}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other


class _Packed:
    """Is unpickled or copied as `value` itself."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (dumps(self.value),)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if not _is_distribution(value):
            return super().reducer_override(value)
        state = dict(vars(value))
        state.pop("_method_cache", None)  # bound methods, which lead back to the distribution
        return _rebuild, (type(value), state)


def _rebuild(cls: type, state: dict[str, Any]) -> Any:
    distribution: Any = object.__new__(cls)
    vars(distribution).update(state)
    if hasattr(distribution, "_update_parameters"):  # a mixture has none of its own
        distribution._update_parameters()
    return distribution


def _is_distribution(value: Any) -> bool:
    """It imports nothing: without scipy.stats there are no such distributions."""
    mixture = getattr(sys.modules.get("scipy.stats"), "Mixture", None)
    return mixture is not None and mixture.__base__ in type(value).__mro__


def _has_distribution(value: Any) -> bool:
    """In its items or attributes, at any depth, other than in parts that look after their own."""
    waiting, seen = [value], set()
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, _NOT_ENTERED):
            continue
        seen.add(id(part))
        if _is_distribution(part):
            return True
        if isinstance(part, list | tuple):
            waiting += part
        elif isinstance(part, dict):
            waiting += part.values()
        elif isinstance(held := getattr(part, "__dict__", None), dict):  # a proxy's may be anything
            waiting += held.values()
    return False


_NOT_ENTERED = (HoldsDistributions, type, FunctionType, ModuleType, float, int, str)
