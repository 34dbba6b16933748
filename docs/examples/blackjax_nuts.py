"""BlackJAX's NUTS as an estimator: ppe.estimate(problem, BlackJaxNuts()).

`Nuts` supplies the options, the starts, the warm-up and the rule for stopping, and
`posterior.compiled` the density. What is left is to move the chains on.
"""

from dataclasses import dataclass

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.plugin import Draws, Nuts

LONGEST = 1000  # steps in one call. A table of a fixed length is compiled only once
STATS = {"diverging": bool, "acceptance_rate": float, "n_steps": int}


@dataclass(frozen=True, kw_only=True)
class BlackJaxNuts(Nuts):
    marginalise: bool | None = None  # so that populations are compiled too

    def kernel(self, posterior, rng):
        return BlackJaxKernel(posterior, rng)


class BlackJaxKernel:
    chains, stretch, surplus = 4, 20_000, 1

    def __init__(self, posterior, rng):
        self.density, self.rng = posterior.compiled(jnp), rng
        self.run_chain = self.density.jit(self.chain, evaluations=50_000)

    def advance(self, z, steps, step_size, variances):
        steps, seeds = min(steps, LONGEST), self.rng.integers(2**31, size=len(z))
        tuning = steps, np.float64(step_size), variances
        with self.density.running():
            tables = [self.run_chain(*start, *tuning) for start in zip(z, seeds, strict=True)]
            table = np.array(tables)[:, :steps]
        stats = {name: table[..., i].astype(kind) for i, (name, kind) in enumerate(STATS.items())}
        return Draws(table[..., len(STATS) :], stats, evaluations=int(stats["n_steps"].sum()))

    def chain(self, start, seed, steps, step_size, variances):
        """A row for each step: its `STATS`, and then its point."""
        nuts, key = blackjax.nuts(self.density, step_size, variances), jax.random.key(seed)

        def step(i, carried):
            state, info = nuts.step(jax.random.fold_in(key, i), carried[0])
            stats = jnp.array([info.is_divergent, info.acceptance_rate, info.num_integration_steps])
            return state, carried[1].at[i].set(jnp.append(stats, state.position))

        table = jnp.zeros((LONGEST, len(STATS) + len(start)))
        return jax.lax.fori_loop(0, steps, step, (nuts.init(start), table))[1]
