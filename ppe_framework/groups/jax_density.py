"""The log posterior of a population and its members, in JAX."""

import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.posterior.jax_density import Density, run_graph


class GroupDensity(Density):
    """Of an `Unmarginalised` posterior. The model's graph takes all the groups as one batch."""

    def __call__(self, z: jax.Array) -> jax.Array:
        (values,), (points,), common, own = self.posterior.unpack(z[None])
        (dataset,), curves = self.problem.datasets, self.posterior.terms.curves
        if dataset.x_noise or not self.posterior.likelihood.is_batched:
            raise NotImplementedError("it has errors in x, or can't be traced for all the groups.")
        parts = []
        for bucket, stack in curves.stacks:
            inputs = [*points[bucket.sets].T, *(np.moveaxis(x, 0, -1) * 1.0 for x in stack.own)]
            found = run_graph(stack.graph.inputs, stack.graph.output, inputs)
            parts.append(jnp.broadcast_to(found, (stack.size, stack.count)).T.ravel())
        total = common[0] + own.sum() + self._prior_factor(z, values)
        total += self._noise_factor(dataset, jnp.concatenate(parts)[curves.sources], values)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)
