"""The core's step for many data sets, compiled in float64 for JAX's default device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.plugin import Array, LeastSquares, Solutions, jax_twin
from ppe_jax.elementary import CPU_NAMESPACE, cpu_twin

# Older versions of JAX have it in jax.experimental.
enable_x64 = (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64

CHUNK_VALUES = 64_000  # on a CPU, whose cache they fit
GPU_FACTOR = 64  # larger chunks fill a GPU, and waste more on a small batch
STEPS_AT_ONCE = 8  # in one compiled call: its cost against steps of sets that have finished
STRAGGLERS = 0.2  # the share of a chunk that goes back, to be packed with those of the others
SINGLE_ITERATIONS = 5000  # more finish longer valleys, and delay a failure
# These halve the time that compiling takes, and the loops run no slower.
CPU_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_backend_optimization_level": 2,
    "xla_cpu_prefer_vector_width": 512,
}


@dataclass(frozen=True, kw_only=True)
class Jax:
    """It compiles for `estimate_many`. A single fit would not repay that, and runs in NumPy."""

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        with np.errstate(all="ignore"):
            return replace(task.descend(starts.astype(float), SINGLE_ITERATIONS), fallback="numpy")

    def compile(self, portable: Callable[..., Any], size: int) -> Callable[..., Any]:
        """A step for any number of sets of `size` values, which go in chunks of one shape."""
        is_cpu = jax.default_backend() == "cpu"
        step = portable(*((CPU_NAMESPACE, cpu_twin) if is_cpu else (jnp, jax_twin)), _products)
        width = min(max(CHUNK_VALUES // size, 16), 4096) * (1 if is_cpu else GPU_FACTOR)

        def steps(arrays: list[Any], rules: Any, tree: Any, flipped: tuple[bool, ...]) -> Any:
            pairs = zip(arrays, flipped, strict=True)
            state, goal, data = tree.unflatten(
                [a.T if is_flipped else a for a, is_flipped in pairs]
            )

            def once(carry: tuple[Any, Any]) -> tuple[Any, Any]:
                count, old = carry
                new = step(old, goal, data, rules)
                return count + 1, jax.tree.map(
                    lambda a, b: jnp.where(old.outcome == 0, a, b), new, old
                )

            def goes_on(carry: tuple[Any, Any]) -> Any:
                count, now = carry
                return (count < 1) | (count < STEPS_AT_ONCE) & (
                    (now.outcome == 0).mean() > STRAGGLERS
                )

            return jax.lax.while_loop(goes_on, once, (0, state))[1]

        options = _cpu_options() if is_cpu else None
        compiled = jax.jit(steps, static_argnums=(2, 3), compiler_options=options)

        def in_chunks(state: Any, goal: Any, data: Any, rules: Any) -> Any:
            arrays, tree = jax.tree.flatten((state, goal, data))
            # Long sets lie row by row in memory, and XLA is the quicker at transposing them.
            flipped = tuple(
                array.ndim == 2 and len(array) >= size > 8 and array.flags.fnc for array in arrays
            )
            count, found = len(state.outcome), []
            with enable_x64(True):
                for first in range(0, count, width):
                    # The last is filled up with repeats.
                    some = np.minimum(np.arange(first, first + width), count - 1)
                    sets: Any = slice(first, first + width) if first + width <= count else some
                    chunk = [
                        a.T[sets] if flip else a[..., sets]
                        for a, flip in zip(arrays, flipped, strict=True)
                    ]
                    found.append(compiled(chunk, rules, tree, flipped))
                return jax.tree.map(
                    lambda *parts: np.concatenate(parts, axis=-1)[..., :count], *found
                )

        return in_chunks


def _products(pairs: Sequence[tuple[Any, Any]]) -> list[Any]:
    """One reduction of them all reads each array once. The barrier has each computed only once."""
    if len(pairs) > 1:
        distinct = {id(one): one for pair in pairs for one in pair}
        arrays = dict(
            zip(distinct, jax.lax.optimization_barrier([*distinct.values()]), strict=True)
        )
        pairs = [(arrays[id(first)], arrays[id(second)]) for first, second in pairs]
    shape = np.broadcast_shapes(*(array.shape for pair in pairs for array in pair))
    terms = [jnp.broadcast_to(first * second, shape) for first, second in pairs]
    return jax.lax.reduce(terms, [0.0] * len(terms), lambda a, b: [*map(jnp.add, a, b)], (0,))


@cache
def _cpu_options() -> dict[str, Any]:
    """Those that this version of XLA knows."""
    if _compiles_with(CPU_OPTIONS):
        return CPU_OPTIONS
    return {name: value for name, value in CPU_OPTIONS.items() if _compiles_with({name: value})}


def _compiles_with(options: dict[str, Any]) -> bool:
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(1.0).compile()
    except Exception:  # the kind of error differs between versions
        return False
    return True
