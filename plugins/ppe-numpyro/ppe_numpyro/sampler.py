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

LONGEST = 4000  # steps in one compiled call, during which Ctrl-C waits; each call has a cost
SHORT_RUN = 150_000  # gradients, which an easy posterior does not exceed
LONG_RUN = 1_000_000  # gradients, past which optimised code repays its compilation
STATS = {"lp": float, "energy": float, "acceptance_rate": float, "n_steps": int, "diverging": bool}


@dataclass(frozen=True, kw_only=True)
class NumPyroNuts(Nuts):
    """NumPyro's NUTS, in float64 whatever JAX's global settings are."""

    marginalise: bool | None = None

    def kernel(self, posterior: Posterior, rng: np.random.Generator) -> Kernel:
        return NumPyroKernel(posterior, rng)


class NumPyroKernel:
    chains = 4

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.rng, size = rng, posterior.likelihood.size
        with _our_settings():
            self.density = posterior.compiled(jnp)
        self._chain, self._spent = self.density.jit(self._steps, SHORT_RUN), 0.0
        if self.density.calls_numpy:
            self.stretch, self.surplus = 300, 1
        else:  # beside the compilation, draws are nearly free
            self.stretch = max(100_000_000 // (size + 500), 1000)
            self.surplus = 4 if size < 5000 and posterior.dimension < 100 else 1

    def advance(self, z: Array, steps: int, step_size: float, variances: Array) -> Draws:
        steps = min(steps, LONGEST)
        if self._spent >= LONG_RUN:
            self._chain, self._spent = self.density.jit(self._steps), -np.inf
        seeds = self.rng.integers(2**32, size=(len(z), 2), dtype=np.uint32)
        tuning = steps, np.float64(step_size), variances
        with _our_settings(), self.density.running():
            starts = zip(z, *self.density.gradient(z), seeds, strict=True)
            table = np.array([np.asarray(self._chain(start, tuning))[:steps] for start in starts])
        stats: dict[str, Array] = {
            name: table[..., i].astype(kind) for i, (name, kind) in enumerate(STATS.items())
        }
        self._spent += (evaluations := int(stats["n_steps"].sum()))
        return Draws(table[..., len(STATS) :], stats, evaluations=evaluations)

    def _steps(self, origin: tuple[Any, ...], tuning: tuple[Any, ...]) -> jax.Array:
        """One chain: a row of `STATS` and the point for each step, padded to a fixed length."""
        (z, density, gradient, seed), (steps, step_size, variances) = origin, tuning
        start, step = hmc(lambda z: -self.density(z), algo="NUTS")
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
            new = step(carried[0])
            row = -new.potential_energy, new.energy, new.accept_prob, new.num_steps, new.diverging
            return new, carried[1].at[i].set(jnp.concatenate([jnp.array(row), new.z]))

        table = jnp.zeros((LONGEST, len(STATS) + len(z)))
        return jax.lax.fori_loop(0, steps, record, (state, table))[1]


@contextmanager
def _our_settings() -> Iterator[None]:
    """Those that bear on the draws, for this thread and this block alone."""
    with (
        jax.threefry_partitionable(True),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
    ):
        yield
