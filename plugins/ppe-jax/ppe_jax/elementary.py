"""Sines and logarithms as plain arithmetic, good to a rounding or two of their argument.

On a CPU, XLA calls the C library for each float64, which keeps the whole loop from using vectors.
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from ppe_framework.plugin import jax_twin

# In parts so short that their products with a whole number up to 2^27 are exact.
PI_PARTS = (3.1415926218032837, 3.1786509424591713e-08, 1.2246467991473532e-16)
# Each has as many terms as reach rounding, with the highest first.
SINE_SERIES = [(-1) ** i / math.factorial(2 * i + 1) for i in reversed(range(11))]
ATANH_SERIES = [1 / (2 * i + 1) for i in reversed(range(10))]
FRACTION_BITS = 52  # of a float64, below those of its exponent
ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


def cpu_twin(function: Any) -> Callable[..., Any]:
    usual = jax_twin(function)
    if function not in OWN:
        return usual
    return lambda x: (OWN[function] if jnp.result_type(x) == np.float64 else usual)(x)


def _polynomial(coefficients: list[float], x: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _sine(half_turns: float, x: Any) -> Any:
    """Of x plus so many times pi."""
    whole = jnp.floor(x * (1 / np.pi) + (half_turns + 0.5))
    for part in PI_PARTS:
        x = x - (whole - half_turns) * part
    return jnp.where(whole == 2 * jnp.floor(whole / 2), x, -x) * _polynomial(SINE_SERIES, x * x)


def _log(x: Any) -> Any:
    """Powers of 2 are taken out of its bits, which leaves a factor within sqrt(2) of 1."""
    bits = jnp.asarray(x, float).view(np.int64)
    twos = (bits - ROOT_HALF_BITS) >> FRACTION_BITS
    rest = (bits - (twos << FRACTION_BITS)).view(float)
    ratio = (rest - 1) / (rest + 1)
    value = twos * math.log(2) + 2 * ratio * _polynomial(ATANH_SERIES, ratio * ratio)
    ends = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where((x > 0) & (x < jnp.inf), value, ends)


OWN: dict[Any, Callable[..., Any]] = {
    np.sin: partial(_sine, 0.0),
    np.cos: partial(_sine, 0.5),
    np.log: _log,
}
CPU_NAMESPACE = SimpleNamespace(**vars(jnp) | {f.__name__: cpu_twin(f) for f in OWN})
