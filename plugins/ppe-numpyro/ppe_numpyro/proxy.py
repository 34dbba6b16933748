"""Run plain NumPy code on JAX's tracers, through NumPy's own dispatch protocols.

Whatever has no JAX twin raises. Nothing here is trusted: the caller verifies the result.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

MOST_OPERATIONS = 600  # a longer Python loop, unrolled, takes longer to compile than it saves
MOST_OBJECTS = 100  # in an array that `np.array` builds from traced values


class TooLongError(Exception):
    """The function has more operations than are worth compiling."""


def trace(function: Callable[[Any], Any], argument: Any) -> jax.Array:
    """`function(argument)`, with each JAX array in `argument` passing for one of NumPy's."""
    return jnp.asarray(_unwrap(function(_wrap(argument, iter(range(MOST_OPERATIONS))))))


class Proxy(NDArrayOperatorsMixin):
    """A traced `value`. All the proxies of one trace share an `allowance` of operations."""

    __pandas_priority__ = 5000  # a data frame's column leaves arithmetic to the proxy

    def __init__(self, value: jax.Array, allowance: Iterator[int]) -> None:
        self.value, self.allowance = value, allowance

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (target,) = options.pop("out", (None,))
        twin = _twin(ufunc.__name__)
        if ufunc is np.power and type(inputs[1]) in (float, np.float64) and inputs[1] % 1 == 0:
            inputs = inputs[0], int(inputs[1])  # far faster, and smooth at zero
        function = twin if method == "__call__" else getattr(twin, method)
        result = self._apply(function, *inputs, **options)
        if isinstance(target, Proxy):
            target.value = result.value
            return target
        return result  # `array += proxy` binds the name to it

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        module = jnp.linalg if "linalg" in function.__module__ else jnp
        module = jnp.fft if "fft" in function.__module__ else module
        return self._apply(getattr(module, function.__name__), *args, **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """For `np.asarray(p)` and `np.array([a, b])`: an array of scalar proxies."""
        if self.value.size > MOST_OBJECTS or dtype not in (None, object):
            raise TypeError("A traced value can't become an array of numbers.")
        objects = np.empty(self.value.shape, dtype=object)
        for index in np.ndindex(objects.shape):
            objects[index] = self[index] if index else self
        return objects

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not hasattr(self.value, name) and hasattr(jnp, name):
            # On an array of objects, `np.exp` calls each one's method `exp`.
            return lambda *args: self._apply(getattr(jnp, name), self, *args)
        found = getattr(self.value, name)
        if callable(found):
            return lambda *args, **options: self._apply(found, *args, **options)
        return _wrap(found, self.allowance)

    def __getitem__(self, index: Any) -> Any:
        return self._apply(self.value.__getitem__, index)

    def __setitem__(self, index: Any, new: Any) -> None:
        self.value = self._apply(self.value.at[_unwrap(index)].set, new).value

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return iter([self[i] for i in range(len(self))])

    def __bool__(self) -> bool:
        raise TypeError("A branch on a parameter can't be traced.")

    def _apply(self, twin: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        if next(self.allowance, None) is None:
            raise TooLongError(f"it has over {MOST_OPERATIONS} operations.")
        options = {name: _unwrap(value) for name, value in options.items()}
        return _wrap(twin(*_unwrap(args), **options), self.allowance)


def _twin(name: str) -> Any:
    """NumPy's and scipy.special's ufuncs have the same names in JAX."""
    return getattr(jnp, name, None) or getattr(jax.scipy.special, name)


def _wrap(tree: Any, allowance: Iterator[int]) -> Any:
    return jax.tree.map(lambda v: Proxy(v, allowance) if isinstance(v, jax.Array) else v, tree)


def _unwrap(value: Any) -> Any:
    if isinstance(value, Proxy):
        return value.value
    if isinstance(value, list | tuple):
        items = [_unwrap(item) for item in value]
        if isinstance(value, tuple):
            return tuple(items)
        return jnp.asarray(items) if _is_vector(items) else items
    if isinstance(value, np.ndarray) and value.dtype == object:
        return jnp.array([_unwrap(item) for item in value.flat]).reshape(value.shape)
    return value.to_numpy() if hasattr(value, "to_numpy") else value


def _is_vector(items: list[Any]) -> bool:
    """NumPy takes a list of numbers for an array, and JAX does not."""
    has_number = any(isinstance(item, float | jax.Array) for item in items)
    return has_number and not any(map(np.ndim, items))
