"""NumPy's functions in JAX, to compile a graph. JAX is imported only when a plugin asks."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import scipy.special

from ppe_framework.graph.faddeeva import wofz, wofz_slope


def jax_twin(function: Any) -> Callable[..., Any]:
    """NumPy's and scipy.special's functions have the same names in JAX."""
    jnp, special = import_module("jax.numpy"), import_module("jax.scipy.special")
    if function is np.power:  # a whole power is far faster, and smooth at zero
        return lambda a, b: jnp.power(a, int(b) if isinstance(b, float) and b.is_integer() else b)
    if function in (scipy.special.xlogy, scipy.special.xlog1py):  # JAX's slope at 0 log 0 is NaN
        return lambda x, y: getattr(special, function.__name__)(x, jnp.where(x, y, 1))
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return getattr(jax_twin(owner), function.__name__)
    home = getattr(function, "__module__", None) or ""
    module = jnp.linalg if "linalg" in home else jnp.fft if "fft" in home else jnp
    name = function.__name__
    if function is wofz_slope:
        return function
    if function is wofz or function is getattr(scipy.special, name, None):
        return getattr(special, name, None) or getattr(jnp, name)
    if not any(function is getattr(owner, name, None) for owner in (np, np.linalg, np.fft)):
        raise AttributeError(f"JAX has no version of {name}, which is not NumPy's or SciPy's own.")
    return getattr(module, name)
