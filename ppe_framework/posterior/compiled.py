"""The log posterior as a JAX function: traced if that matches NumPy's, else by callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.graph.jax_callbacks import Callbacks
from ppe_framework.models.response import double_precision
from ppe_framework.posterior.jax_density import Density

PROBES = np.repeat([1, 2, 4], 4)  # how far out the slopes are verified, against the Laplace width
BEYOND = 1.4  # how far past the draws the values are verified, for mass that they may have missed
NO_MASS = 1000  # a fall in the log density
LIGHT = 2.5e7  # evaluations times values of the data, for which optimising costs more than it saves


class Compiled:
    """`posterior.log_density` for JAX. `check` says how it is computed, and why."""

    _function: Callable[[jax.Array], jax.Array]
    _evaluate: Any

    @np.errstate(all="ignore")
    def __init__(self, posterior: Any, make: Callable[[Any], Density] = Density) -> None:
        self.posterior, self._constant = posterior, 0.0
        z = posterior.initial_points(len(PROBES), np.random.default_rng(0)) * PROBES[:, None]
        density, slopes = posterior.gradient(z)
        usable = density > density.max() - NO_MASS
        try:
            with silenced():
                traced = make(posterior)
                self._callbacks, self._function = traced.callbacks, jax.jit(traced)
                self._evaluate = self.jit(jax.value_and_grad(self._function), 1000)
                found, found_slopes = self.gradient(z)
            _require_equal(found, density)
            gaps = np.abs(found_slopes - slopes).max(axis=1) / (1 + np.abs(slopes).max(axis=1))
            if usable.sum() < 3 or not (gaps[usable] < 1e-2).all():
                raise ArithmeticError("traced to JAX, it gave other slopes.")
            self._constant = (density - found)[density.argmax()]
            rest = " and ".join(sorted(traced.in_numpy))
            message = "The model was traced to JAX, verified and compiled"
            message += f", but NumPy ran {rest}." if rest else "."
            self.check = Check(0.5 if rest else 1, True, message)
        except Exception as error:  # the user's model, under JAX. The check gives the reason
            self._fall_back(error)

    def __call__(self, z: Any) -> jax.Array:
        """At one point, `(dimension,)`, or at several, `(k, dimension)`."""
        if z.dtype != np.float64:
            raise InputError(
                f"z is {z.dtype}, but a posterior needs float64. Make it, and call the compiled "
                "density, inside `with density.running():`."
            )
        with double_precision():
            return (jax.vmap(self._function) if z.ndim > 1 else self._function)(z) + self._constant

    @property
    def calls_numpy(self) -> bool:
        return self._callbacks.used

    def jit(self, function: Callable[..., Any], evaluations: float = np.inf) -> Any:
        """`jax.jit`, but quicker to compile. It is quicker still for a `function` that will make
        so few `evaluations` of the density in all that optimised code would not repay its cost.
        """
        is_light = evaluations * (self.posterior.likelihood.size + 50) < LIGHT
        return jax.jit(function, compiler_options=_quick_options(is_light))

    @contextmanager
    def running(self) -> Iterator[None]:
        """JAX works in float64 in this block, and an error from NumPy is raised at its end."""
        with double_precision(), self._callbacks.watched():
            yield

    def gradient(self, z: Array) -> tuple[Array, Array]:
        """The log density and its gradient for `(k, dimension)`, with nothing more to compile."""
        if self._evaluate is None:
            return self.posterior.gradient(z)
        with self.running():
            values, gradients = zip(*map(self._evaluate, z), strict=True)
            return np.array(values) + self._constant, np.array(gradients)

    def confirms(self, z: Array) -> bool:
        """Whether it is NumPy's density at these draws, `(k, dimension)`, and past them.

        If not, it calls NumPy from now on.
        """
        if self._evaluate is None:
            return True
        values = self.posterior.values(z)
        step = -(-len(z) // self.posterior.likelihood.affordable(10, 50))
        extremes = z[np.unique([values.argmin(axis=0), values.argmax(axis=0)])[:40]]
        z = np.vstack([extremes, z[::step]])
        z = np.vstack([z, z.mean(axis=0) + BEYOND * (z - z.mean(axis=0))])
        found, expected = self.gradient(z)[0], self.posterior.log_density(z)
        try:
            _require_equal(found, expected)
        except ArithmeticError as error:
            self._fall_back(error)
        return self._evaluate is not None

    def _fall_back(self, error: Exception) -> None:
        self._callbacks, self._evaluate, self._constant = Callbacks(), None, 0.0
        self._function = self._callbacks.differentiable(self.posterior.gradient)
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        self.check = Check(0, True, f"The model ran in NumPy, which is slower: {reason}")


@cache
def _quick_options(is_light: bool) -> dict[str, Any] | None:
    options: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
    options |= {"xla_backend_optimization_level": 0} if is_light else {}
    try:
        jax.jit(lambda: 0, compiler_options=options)()
    except jax.errors.JaxRuntimeError:  # this version of XLA lacks one
        return None
    return options


def _require_equal(found: Array, expected: Array) -> None:
    """The densities agree up to one constant, wherever either has any mass."""
    found, expected = (
        np.maximum(one - one[expected.argmax()], -NO_MASS) for one in (found, expected)
    )
    if not (np.abs(found - expected) < 1e-4 * (1 - expected)).all():
        raise ArithmeticError("traced to JAX, it gave other values.")
