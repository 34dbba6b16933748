"""The log posterior as a JAX function: traced if that matches the core's, else by callback."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ppe_framework.plugin import Array, Check, Posterior, silenced
from ppe_numpyro.callbacks import Callbacks
from ppe_numpyro.density import Density

PROBES = np.repeat([1, 2, 4], 4)  # how far out the slopes are verified, against the Laplace width
BEYOND = 1.4  # how far past the draws the values are verified, for mass that they may have missed
NO_MASS = 1000  # a fall in the log density


class Target:
    """`log_density` takes one whitened point. `check` says how it is computed, and why."""

    log_density: Callable[[jax.Array], jax.Array]
    _evaluate: Any

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.callbacks = posterior, Callbacks()
        z = posterior.initial_points(len(PROBES), rng) * PROBES[:, None]
        density, slopes = posterior.gradient(z)
        usable = density > density.max() - NO_MASS
        try:
            with silenced():
                self.log_density = jax.jit(traced := Density(posterior, self.callbacks))
                self._evaluate = jax.jit(jax.value_and_grad(self.log_density))
                found, found_slopes = self.evaluate(z)
            _require_equal(found, density)
            gaps = np.abs(found_slopes - slopes).max(axis=1) / (1 + np.abs(slopes).max(axis=1))
            if usable.sum() < 3 or not (gaps[usable] < 1e-2).all():
                raise ArithmeticError("traced to JAX, it gave other slopes.")
            rest = " and ".join(sorted(traced.in_numpy))
            message = "The model was traced to JAX, verified and compiled"
            self.check = Check(1, True, message + f", but NumPy ran {rest}" * bool(rest) + ".")
        except Exception as error:  # the user's model, under JAX. The check gives the reason
            self._fall_back(error)

    def confirms(self, z: Array) -> bool:
        """Whether the compiled density is the core's at these draws, `(k, dimension)`, and past
        them. If not, it is dropped.
        """
        if self._evaluate is None:
            return True
        values, step = (
            self.posterior.values(z),
            -(-len(z) // self.posterior.likelihood.affordable(10, 50)),
        )
        extremes = z[np.unique([values.argmin(axis=0), values.argmax(axis=0)])[:40]]
        z = np.vstack([extremes, z[::step]])
        z = np.vstack([z, z.mean(axis=0) + BEYOND * (z - z.mean(axis=0))])
        found, expected = self.evaluate(z)[0], self.posterior.log_density(z)
        try:
            _require_equal(found, expected)
        except ArithmeticError as error:
            self._fall_back(error)
        return self._evaluate is not None

    def _fall_back(self, error: Exception) -> None:
        self.callbacks, self._evaluate = Callbacks(), None
        self.log_density = self.callbacks.differentiable(self.posterior.gradient)
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        self.check = Check(0, True, f"The model ran in NumPy, which is slower: {reason}")

    def evaluate(self, z: Array) -> tuple[Array, Array]:
        """`log_density` and its gradient for `(k, dimension)`."""
        if self._evaluate is None:
            return self.posterior.gradient(z)
        with self.callbacks.watched():
            values, gradients = zip(*map(self._evaluate, z), strict=True)
            return np.array(values), np.array(gradients)


def _require_equal(found: Array, expected: Array) -> None:
    """The densities agree up to one constant, wherever either has any mass."""
    found, expected = (
        np.maximum(one - one[expected.argmax()], -NO_MASS) for one in (found, expected)
    )
    if not (np.abs(found - expected) < 1e-4 * (1 - expected)).all():
        raise ArithmeticError("traced to JAX, it gave other values.")
