"""Call NumPy code that knows its own gradient from inside compiled JAX code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.base.types import Array


class Callbacks:
    """XLA would bury an exception, so it is held here, and raised when the compiled call ends."""

    def __init__(self) -> None:
        self._error: BaseException | None = None
        self.used = False

    def differentiable(
        self, function: Callable[[Array], tuple[Array, Array]]
    ) -> Callable[[jax.Array], jax.Array]:
        """A scalar JAX function from one that takes `(1, d)` and gives `(1,)` and `(1, d)`."""
        self.used = True

        # The numbers travel as bits, since XLA's own threads would round them to float32.
        def on_host(bits: jax.Array) -> Array:
            answer = np.full(len(bits) + 1, np.nan)  # which ends a trajectory at once
            try:
                if self._error is None:
                    with np.errstate(all="ignore"):
                        value, gradient = function(np.array(bits).view(float).T)
                    answer = np.append(value, gradient)
            except BaseException as error:
                self._error = error
            return answer[:, None].view(np.uint32)

        def with_gradient(x: jax.Array) -> tuple[jax.Array, jax.Array]:
            shape = jax.ShapeDtypeStruct((len(x) + 1, 2), jnp.uint32)
            bits = jax.lax.bitcast_convert_type(x, jnp.uint32)
            bits = jax.pure_callback(on_host, shape, bits, vmap_method="sequential")
            answer = jax.lax.bitcast_convert_type(bits, jnp.float64)
            return answer[0], answer[1:]

        wrapped = jax.custom_vjp(lambda x: with_gradient(x)[0])
        wrapped.defvjp(with_gradient, lambda gradient, weight: (weight * gradient,))
        return wrapped

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Put this round a compiled call and the wait for its result."""
        try:
            yield
        except BaseException as error:
            # Ctrl-C may land in the wait, with the call still running, or in JAX's own callback.
            buried = isinstance(error, Exception) and "KeyboardInterrupt" in str(error)
            self._error = KeyboardInterrupt() if buried else error
        if self._error is not None:
            raise self._error
