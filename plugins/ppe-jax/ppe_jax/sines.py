"""Sines as plain arithmetic, good to a rounding or two of their argument.

On a CPU, XLA calls the C library for each float64, which keeps the whole loop from using vectors.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from ppe_framework.plugin import jax_twin

# In parts so short that their products with a whole number up to 2^27 are exact.
PI_PARTS = (3.1415926218032837, 3.1786509424591713e-08, 1.2246467991473532e-16)
SERIES = [(-1) ** i / math.factorial(2 * i + 1) for i in reversed(range(11))]


def cpu_twin(function: Any) -> Callable[..., Any]:
    if function not in (np.sin, np.cos):
        return jax_twin(function)
    turns = 0.5 * (function is np.cos)
    return lambda x: jax_twin(function)(x) if jnp.iscomplexobj(x) else _sine(x, turns)


def _sine(x: Any, half_turns: float) -> Any:
    """Of x plus so many times pi."""
    whole = jnp.floor(x * (1 / np.pi) + (half_turns + 0.5))
    for part in PI_PARTS:
        x = x - (whole - half_turns) * part
    total, square = SERIES[0], x * x
    for coefficient in SERIES[1:]:
        total = total * square + coefficient
    return jnp.where(whole == 2 * jnp.floor(whole / 2), x, -x) * total
