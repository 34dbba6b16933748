"""The log posterior in JAX, factor by factor. One that can't be traced is called in NumPy."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.graph.jax_callbacks import Callbacks
from ppe_framework.graph.jax_twins import jax_twin
from ppe_framework.graph.nodes import make_inputs
from ppe_framework.graph.program import Program
from ppe_framework.graph.tracing import trace
from ppe_framework.problem.dataset import Dataset

STEP = 1e-5  # of a width: rounding against curvature
MOST_OPERATIONS = 600  # a longer Python loop, unrolled, takes longer to compile than it saves


class Density:
    """A function of one whitened point. `in_numpy` names the factors that were not traced."""

    def __init__(self, posterior: Any) -> None:
        self.posterior, self.callbacks, self.problem = posterior, Callbacks(), posterior.problem
        self.in_numpy: set[str] = set()

    def __call__(self, z: jax.Array) -> jax.Array:
        if self.problem.grouping:
            raise NotImplementedError("the groups are integrated out there.")
        values, total = self.posterior.whitening.constrain(z)
        for dataset in self.problem.datasets:
            predicted = predict(dataset, values[self._columns(dataset.layout.names)])
            total += self._noise_factor(dataset, predicted, values)
        total += self._prior_factor(z, values)
        if jeffreys := self.posterior.jeffreys:
            size = self.posterior.size
            traced = jeffreys.surrogate or self._traced_jeffreys
            plain = lambda rows: jeffreys.log_density(rows[:, :size])  # noqa: E731
            total += self._factor("Jeffreys' prior", traced, plain, z, values[:size])
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def _columns(self, names: Any) -> Array:
        return np.array([self.problem.names.index(name) for name in names], dtype=int)

    def _noise_factor(self, dataset: Dataset, predicted: jax.Array, values: jax.Array) -> jax.Array:
        names, y = (*dataset.noise_names, *dataset.noise.levels), dataset.observations.values

        def terms(predicted: Any, *own: Any) -> Any:
            noise, scale = dataset.noise_at(dict(zip(names, own, strict=True)))
            return noise.log_density(predicted, y, scale)

        def traced(predicted: jax.Array, own: jax.Array) -> jax.Array:
            return through_graph(terms, predicted, *own).sum()

        own = values[self._columns(names)]
        if _is_traceable(traced, predicted, own):
            return traced(predicted, own)
        self.in_numpy.add("the noise")
        on_host = partial(_noise_slopes, terms, np.full(len(y), STEP * dataset.noise.sigma))
        return self.callbacks.differentiable(on_host)(jnp.append(predicted, own))

    def _factor(
        self, name: str, traced: Any, plain: Callable[[Array], Array], z: jax.Array, values: Any
    ) -> jax.Array:
        """`traced` at `values`, or else `plain`, which takes a batch, with differences in `z`."""
        if _is_traceable(traced, values):
            return traced(values)
        self.in_numpy.add(name)

        def on_host(z: Array) -> tuple[Array, Array]:
            steps = STEP * np.eye(z.size)
            found = plain(self.posterior.values(np.vstack([z, z + steps, z - steps])))
            return found[:1], np.subtract(*np.split(found[1:], 2)) / (2 * STEP)

        return self.callbacks.differentiable(on_host)(z)

    def _prior(self, rows: Any) -> Any:
        terms, levels = self.problem.parameters.priors, self.problem.levels
        parts = [term.log_density(rows[:, self._columns(term.names)]) for term in terms]
        parts += [one.log_density(rows[:, self.problem.names.index(one.name)]) for one in levels]
        return sum(parts, np.zeros(len(rows)))

    def _prior_factor(self, z: jax.Array, values: jax.Array) -> jax.Array:
        def traced(values: jax.Array) -> jax.Array:
            return through_graph(self._prior, values[None]).sum()

        return self._factor("the prior", traced, self._prior, z, values)

    def _traced_jeffreys(self, point: jax.Array) -> jax.Array:
        jeffreys: Any = self.posterior.jeffreys
        reference = dict(zip(self.problem.names, jeffreys.reference, strict=False))
        reference |= {level.name: 1.0 for level in self.problem.levels}

        def rows(dataset: Dataset) -> jax.Array:
            def model(point: jax.Array) -> tuple[jax.Array, jax.Array]:
                return (predict(dataset, point[self._columns(dataset.layout.names)]),) * 2

            slopes, predicted = jax.jacfwd(model, has_aux=True)(held)
            noise = dataset.noise_at(reference)[0]
            return through_graph(noise.information, predicted[None], slopes.T[None])[0]

        held = jnp.where(jeffreys.factor.held, jeffreys.reference, point)
        return jeffreys.of_rows(jnp.hstack([rows(dataset) for dataset in self.problem.datasets]))


def predict(dataset: Dataset, point: jax.Array) -> jax.Array:
    """As `dataset.predict`: by the model's graph, or directly if it is written with jax.numpy."""
    if dataset.x_noise or dataset.x_errors:
        raise NotImplementedError("errors in x need a search at every point.")
    try:
        inputs, output = dataset.trace()
    except Exception as error:  # the user's model, which may be written with jax.numpy
        try:
            own = dataset.model.predict(deepcopy(dataset.x), dataset.layout.unpack(point))
            return dataset.flatten(jnp.asarray(own), point)
        except Exception:  # the same model, whose first error says more
            raise error from None
    return run_graph(inputs, output, list(point[:, None]))[..., 0]


def through_graph(function: Callable[..., Any], *arguments: jax.Array) -> jax.Array:
    inputs = make_inputs([argument.shape for argument in arguments])
    return run_graph(inputs, trace(function, inputs), [one[..., None] for one in arguments])[..., 0]


def run_graph(inputs: Any, output: Any, arguments: Any) -> jax.Array:
    """The last axis of each argument, and of the output, is a batch."""
    program = Program(inputs, [output], jnp, jax_twin)
    if len(program) > MOST_OPERATIONS:
        raise NotImplementedError(f"it has over {MOST_OPERATIONS} operations.")
    return jnp.atleast_1d(program(arguments)[0])


def _is_traceable(function: Callable[..., Any], *arguments: jax.Array) -> bool:
    """With a gradient too, which JAX lacks for some special functions."""
    try:
        jax.eval_shape(jax.grad(function, range(len(arguments))), *arguments)
    except Exception:  # the user's model, noise or prior, which need not take JAX's arrays
        return False
    return True


def _noise_slopes(terms: Callable[..., Array], steps: Array, point: Array) -> tuple[Array, Array]:
    """The sum of `terms` and its gradient at `point`: the predictions, then the noise's values.

    All predictions move at once, which is right only if the values are independent.
    """
    predicted, own = np.split(point[0], [len(steps)])
    moved = predicted + steps * [[0], [1], [-1]]
    centre, high, low = terms(moved, *own)
    slopes = [(high - low) / (moved[1] - moved[2])]
    if len(own):
        nudges = np.diag(STEP * np.where(own, np.abs(own), 1))
        rows = np.vstack([own + nudges, own - nudges])
        totals = terms(np.tile(predicted, (len(rows), 1)), *rows.T[..., None]).sum(axis=1)
        slopes.append(np.subtract(*np.split(totals, 2)) / (2 * nudges.diagonal()))
    return centre.sum(keepdims=True), np.concatenate(slopes)
