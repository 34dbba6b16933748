"""NumPy's functions in JAX, through their graphs. The caller verifies them."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import jax
import jax.numpy as jnp

from ppe_framework.plugin import Dataset, Program, jax_twin, make_inputs, trace

MOST_OPERATIONS = 600  # a longer Python loop, unrolled, takes longer to compile than it saves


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
    return _run(inputs, output, list(point))


def through_graph(function: Callable[..., Any], *arguments: jax.Array) -> jax.Array:
    inputs = make_inputs([argument.shape for argument in arguments])
    return _run(inputs, trace(function, inputs), arguments)


def _run(inputs: Any, output: Any, arguments: Any) -> jax.Array:
    program = Program(inputs, [output], jnp, jax_twin)
    if len(program) > MOST_OPERATIONS:
        raise NotImplementedError(f"it has over {MOST_OPERATIONS} operations.")
    return jnp.atleast_1d(program([argument[..., None] for argument in arguments])[0])[..., 0]
