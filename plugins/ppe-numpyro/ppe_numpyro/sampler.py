"""NumPyro's NUTS, compiled once for warm-up, sampling and any retry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from ppe_framework.plugin import Array, Draws, Kernel, Nuts, Posterior
from ppe_numpyro.target import Target

LONGEST = 4000  # steps in one compiled call
STATS = {"lp": float, "energy": float, "acceptance_rate": float, "n_steps": int, "diverging": bool}


@dataclass(frozen=True, kw_only=True)
class NumPyroNuts(Nuts):
    """NumPyro's NUTS, in float64 whatever JAX's global settings are."""

    def kernel(self, posterior: Posterior, rng: np.random.Generator) -> Kernel:
        return NumPyroKernel(posterior, rng)


class NumPyroKernel:
    chains = 4

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.rng = rng
        with _our_settings():
            self.target = Target(posterior, rng)
        self._chain = jax.jit(self._steps)
        slow = self.target.callbacks.used
        self.stretch = 300 if slow else max(100_000_000 // (posterior.likelihood.size + 500), 300)
        # Beside the compilation, draws are nearly free.
        self.surplus = 1 if slow or posterior.likelihood.is_costly else 4

    def advance(self, z: Array, steps: int, step_size: float, variances: Array) -> Draws:
        steps = min(steps, LONGEST)
        seeds = self.rng.integers(2**32, size=(len(z), 2), dtype=np.uint32)
        with _our_settings():
            starts = zip(z, *self.target.evaluate(z), seeds, strict=True)
            with self.target.callbacks.watched():
                table = np.array(
                    [
                        np.asarray(self._chain(*start, steps, np.float64(step_size), variances))[
                            :steps
                        ]
                        for start in starts
                    ]
                )
        stats: dict[str, Array] = {
            name: table[..., i].astype(kind) for i, (name, kind) in enumerate(STATS.items())
        }
        uncounted = int(stats["n_steps"].sum()) if self.target.check.value else 0
        return Draws(table[..., len(STATS) :], stats, {"compiled": self.target.check}, uncounted)

    def _steps(
        self,
        z: Any,
        density: Any,
        gradient: Any,
        seed: Any,
        steps: Any,
        step_size: Any,
        variances: Any,
    ) -> jax.Array:
        """One chain: a row of `STATS` and the point for each step, padded to a fixed length."""
        start, step = hmc(lambda z: -self.target.log_density(z), algo="NUTS")
        state = start(
            ParamInfo(z, -density, -gradient),
            num_warmup=0,
            step_size=step_size,
            inverse_mass_matrix=variances,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            trajectory_length=None,
            rng_key=jax.random.wrap_key_data(seed, impl="threefry2x32"),
        )

        def record(i: jax.Array, carried: Any) -> Any:
            state = step(carried[0])
            stats = [
                -state.potential_energy,
                state.energy,
                state.accept_prob,
                state.num_steps,
                state.diverging,
            ]
            return state, carried[1].at[i].set(jnp.concatenate([jnp.array(stats), state.z]))

        return jax.lax.fori_loop(
            0, steps, record, (state, jnp.zeros((LONGEST, len(STATS) + len(z))))
        )[1]


@contextmanager
def _our_settings() -> Iterator[None]:
    """Those that bear on the draws, for this thread and this block alone."""
    with (
        jax.enable_x64(True),
        jax.threefry_partitionable(True),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
    ):
        yield
