"""The log posterior as a JAX function: traced if that matches the core's, else by callback."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.noise import GaussianNoise, IndependentNoise, Noise, PoissonNoise
from ppe_framework.plugin import Array, Check, Posterior, silenced
from ppe_numpyro import densities
from ppe_numpyro.callbacks import Callbacks
from ppe_numpyro.models import predict

PROBES = np.repeat([1, 2, 4], 4)  # how far out the slopes are verified, against the Laplace width
BEYOND = 1.4  # how far past the draws the values are verified, for mass that they may have missed
NO_MASS = 1000  # a fall in the log density


class Target:
    """`log_density` takes one whitened point. `check` says how it is computed, and why."""

    log_density: densities.Density
    _evaluate: Any

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.callbacks = posterior, Callbacks()
        z = posterior.initial_points(len(PROBES), rng) * PROBES[:, None]
        density, slopes = posterior.gradient(z)
        usable = np.isfinite(density)
        try:
            with silenced():
                self.log_density = jax.jit(self._traced)
                self._evaluate = jax.jit(jax.value_and_grad(self.log_density))
                found, found_slopes = self.evaluate(z)
            _require_equal(found, density)
            gaps = np.abs(found_slopes - slopes).max(axis=1) / (1 + np.abs(slopes).max(axis=1))
            if usable.sum() < 3 or not (gaps[usable] < 1e-2).all():
                raise ArithmeticError("traced to JAX, it gave other slopes.")
            self.check = Check(1, True, "The model was traced to JAX, verified and compiled.")
        except Exception as error:  # any failure means only that this is not the way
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

    def _traced(self, z: jax.Array) -> jax.Array:
        posterior = self.posterior
        values, total = posterior.whitening.constrain(z)
        point, levels = values[: posterior.size], values[posterior.size :]
        for part in posterior.likelihood.parts:
            dataset = part.term.dataset
            predicted = predict(dataset, point[part.columns])
            total += self._likelihood(
                dataset.noise, predicted, dataset.observations.values, levels[part.levels]
            )
        for g, level in enumerate(posterior.problem.levels):
            total += self._level_prior(level)(levels[g : g + 1])
        total += self._prior(point) + self._default_prior(point)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def _likelihood(self, noise: Noise, predicted: jax.Array, y: Array, levels: Any) -> Any:
        if isinstance(noise, GaussianNoise) or noise.levels:
            scale = noise.scale(levels)
            return -jnp.sum((noise.residuals(predicted, y) / scale) ** 2 / 2 + jnp.log(scale))
        if isinstance(noise, PoissonNoise):
            counts = np.maximum(y, 1)  # measured from the best fit, large counts keep their digits
            terms = y * jnp.log(jnp.where(y > 0, predicted, 1) / counts) - (predicted - y)
            return jnp.where(predicted < 0, -jnp.inf, terms).sum()
        if isinstance(noise, IndependentNoise):
            twins = [densities.univariate(s.distribution.source, s.slots) for s in noise.shares]
            if all(twins):
                pairs: Any = zip(twins, noise.shares, strict=True)
                return sum(twin((y - predicted)[share.values]) for twin, share in pairs)

        def on_host(rows: Array) -> tuple[Array, Array]:
            pulls, slopes = noise.pull(rows, y, np.ones((1, *rows.shape)))
            return noise.log_terms(rows, y).sum(axis=1), -pulls * slopes[0]

        return self.callbacks.differentiable(on_host)(predicted)

    def _prior(self, point: jax.Array) -> Any:
        prior = self.posterior.problem.parameters.density()
        twins: list[Any] = [(densities.prior_term(term), at) for term, at in prior.terms]
        if all(twin for twin, _ in twins):
            return sum(twin(point[at]) for twin, at in twins)
        return self.callbacks.differentiable(lambda points: prior.expand(points)[:2])(point)

    def _default_prior(self, point: jax.Array) -> Any:
        factor = self.posterior.jeffreys
        if not factor or factor.stand_in:
            return factor.stand_in(point) if factor and factor.stand_in else 0

        def rows(part: Any) -> jax.Array:
            def model(point: jax.Array) -> tuple[jax.Array, jax.Array]:
                return (predict(part.term.dataset, point[part.columns]),) * 2

            slopes, predicted = jax.jacfwd(model, has_aux=True)(held)
            return part.term.noise.information(predicted[None], slopes.T[None])[0]

        held = jnp.where(factor.held, factor.reference, point)
        return factor.of_rows(jnp.hstack([rows(part) for part in factor.likelihood.parts]))

    def _level_prior(self, level: Any) -> densities.Density:
        if level.prior is None:
            return lambda sigma: -jnp.log(sigma).sum()
        twin = densities.univariate(level.prior.source, 0)
        return twin or self.callbacks.differentiable(level.expand)


def _require_equal(found: Array, expected: Array) -> None:
    """The densities agree up to one constant, wherever either has any mass."""
    found, expected = (
        np.maximum(one - one[expected.argmax()], -NO_MASS) for one in (found, expected)
    )
    if not (np.abs(found - expected) < 1e-4 * (1 - expected)).all():
        raise ArithmeticError("traced to JAX, it gave other values.")
