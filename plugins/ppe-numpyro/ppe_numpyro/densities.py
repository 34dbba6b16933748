"""scipy.stats' log densities in JAX, up to constants. The whitening keeps to their support."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Density = Callable[[jax.Array], jax.Array]

# At loc=0 and scale=1, with SciPy's shape parameters.
STANDARD: dict[str, Callable[..., jax.Array]] = {
    "norm": lambda x: -(x**2) / 2,
    "halfnorm": lambda x: -(x**2) / 2,
    "truncnorm": lambda x, a, b: -(x**2) / 2,
    "lognorm": lambda x, s: -jnp.log(x) - (jnp.log(x) / s) ** 2 / 2,
    "cauchy": lambda x: -jnp.log1p(x**2),
    "halfcauchy": lambda x: -jnp.log1p(x**2),
    "t": lambda x, df: -(df + 1) / 2 * jnp.log1p(x**2 / df),
    "laplace": lambda x: -jnp.abs(x),
    "logistic": lambda x: -x - 2 * jax.nn.softplus(-x),
    "uniform": jnp.zeros_like,
    "loguniform": lambda x, a, b: -jnp.log(x),
    "expon": lambda x: -x,
    "gamma": lambda x, a: (a - 1) * jnp.log(x) - x,
    "invgamma": lambda x, a: -(a + 1) * jnp.log(x) - 1 / x,
    "chi2": lambda x, df: (df / 2 - 1) * jnp.log(x) - x / 2,
    "beta": lambda x, a, b: (a - 1) * jnp.log(x) + (b - 1) * jnp.log1p(-x),
    "weibull_min": lambda x, c: (c - 1) * jnp.log(x) - x**c,
}


def univariate(source: Any, slots: Any) -> Density | None:
    """The summed log density, if it is known. Value i has the set `slots[i]` of the parameters."""
    if type(source).__name__ == "Normal":
        name, arguments = "norm", [source.mu, source.sigma]
    elif type(source).__name__ == "Uniform":
        name, arguments = "uniform", [0, 1]
    elif (name := getattr(getattr(source, "dist", None), "name", "")) in STANDARD:
        keys = [*(source.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(keys, source.args, strict=False)) | source.kwds
        arguments = [given[key] for key in keys]
    else:
        return None
    *shapes, loc, scale = (
        array.ravel()[slots if array.size > 1 else 0].astype(float)
        for array in np.broadcast_arrays(*arguments)
    )
    return lambda x: STANDARD[name]((x - loc) / scale, *shapes).sum()


def prior_term(term: Any) -> Density | None:
    """The log density of one of `problem.parameters.priors`, if it is known."""
    if type(term.source).__name__ != "multivariate_normal_frozen":
        return univariate(term.source, term.columns)

    def density(x: jax.Array) -> jax.Array:
        offsets = jnp.asarray(term.constants).at[term.columns].set(x) - term.source.mean
        return -jnp.sum((offsets @ whitening) ** 2) / 2

    whitening = term.source.cov_object.whiten(np.eye(len(term.constants)))
    return density
