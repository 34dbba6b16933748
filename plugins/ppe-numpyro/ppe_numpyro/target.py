"""The log posterior as a JAX function: traced if that matches the core's, else by callback."""

import warnings
from copy import deepcopy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppe_framework.noise import GaussianNoise, IndependentNoise, Noise, PoissonNoise
from ppe_framework.plugin import Array, Check, Dataset, Posterior
from ppe_numpyro import densities
from ppe_numpyro.callbacks import Callbacks
from ppe_numpyro.proxy import TooLongError, trace

PROBES = np.repeat([1, 2, 4], 4)  # how far out the trace is verified, against the Laplace width


class Target:
    """`log_density` takes one whitened point. `check` says how it is computed, and why."""

    log_density: densities.Density
    _evaluate: Any

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.callbacks = posterior, Callbacks()
        z = posterior.initial_points(len(PROBES), rng) * PROBES[:, None]
        expected = posterior.gradient(z)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.log_density = jax.jit(self._traced)
                self._evaluate = jax.jit(jax.value_and_grad(self.log_density))
                _verify(self.evaluate(z), expected)
            self.check = Check(1, True, "The model was traced to JAX, verified and compiled.")
        except Exception as error:  # any failure means only that this is not the way
            self.callbacks = Callbacks()
            self.log_density = self.callbacks.differentiable(posterior.gradient)
            self._evaluate = None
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
            predicted = _predict(dataset, point[part.columns])
            total += self._likelihood(
                dataset.noise, predicted, dataset.observations.values, levels[part.levels]
            )
        for g, level in enumerate(posterior.problem.levels):
            total += self._level_prior(level)(levels[g : g + 1])
        total += self._prior(point)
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

    def _level_prior(self, level: Any) -> densities.Density:
        if level.prior is None:
            return lambda sigma: -jnp.log(sigma).sum()
        twin = densities.univariate(level.prior.source, 0)
        return twin or self.callbacks.differentiable(level.expand)


def _predict(dataset: Dataset, point: jax.Array) -> jax.Array:
    """As `dataset.predict`, for a model written with NumPy or with jax.numpy."""
    if dataset.x_noise:
        raise NotImplementedError("errors in x need a search at every point.")
    values = dataset.layout.unpack(point)
    try:
        output = trace(lambda v: dataset.model.predict(deepcopy(dataset.x), v), values)
    except TooLongError:
        raise
    except Exception as error:  # jax.numpy refuses a proxy
        try:
            output = jnp.asarray(dataset.model.predict(deepcopy(dataset.x), values))
        except Exception:
            raise error from None
    observations = dataset.observations
    if observations.is_complex:
        output = output.astype(complex)
    elif jnp.iscomplexobj(output):
        rounding = jnp.abs(output.imag) <= 1e-12 * jnp.abs(output.real)
        output = jnp.where(rounding, output.real, jnp.nan)
    return observations.flatten(observations.conform(output))


def _verify(found: tuple[Array, Array], expected: tuple[Array, Array]) -> None:
    """The densities agree up to one constant, and the gradients as far as differences can tell."""
    usable = np.isfinite(expected[0])
    gaps, falls = (found[0] - expected[0])[usable], expected[0].max() - expected[0][usable]
    slopes, wanted = found[1][usable], expected[1][usable]
    if not (
        usable.sum() >= 3
        and (np.isfinite(found[0]) == usable).all()
        and (np.abs(gaps - gaps[falls.argmin()]) < 1e-4 * (1 + falls)).all()
        and (np.abs(slopes - wanted).max(axis=1) < 1e-2 * (1 + np.abs(wanted).max(axis=1))).all()
    ):
        raise ArithmeticError("traced to JAX, it gave other values or slopes.")
