"""Noise from a function that returns a scipy.stats distribution."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric
from ppe_framework.data.densities import log_density
from ppe_framework.data.distributions import is_discrete
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.parameter import Parameter, distribution, spread_of
from ppe_framework.noise.support import in_words, require_support


class CustomNoise(Noise):
    additive = False
    finite_variance = False  # nothing says that the model is the mean
    reweighted = True

    def __init__(self, model: "Custom", observations: Observations) -> None:
        self.function, y = model.f, observations.values
        self.current = {k: float(numeric(v, f"start of {k}")) for k, v in model.start.items()}
        self.sigma, probe = 0.1 * spread_of(y), np.full((1, len(y)), 0.5)
        try:
            first = self._about(probe)
        except TypeError as error:
            raise InputError(
                f"Custom could not call f(mu, {', '.join(self.current)}): {error}. start needs a "
                "value for each argument after the first."
            ) from error
        if not (hasattr(first, "support") and hasattr(first, "logcdf")):
            raise InputError(f"f must return a scipy.stats distribution, and not {first!r}.")
        self.discrete = is_discrete(first)
        if self.discrete:
            need = "this noise needs whole numbers. Or give f a continuous distribution."
            require_support(observations, y == np.round(y), need)
        self.has_variance_formula = _has_variance_formula(first)
        self.parameters = tuple(self._parameter(name, probe) for name in self.current)
        # An end of the support that stays where it is whatever is predicted.
        (low, high), others = first.support(), self._about(probe / 2).support()
        outside = ((y < low) & (low == others[0])) | ((y > high) & (high == others[1]))
        need = "the distribution from f has no such value. Mask it, or choose another."
        require_support(observations, ~np.broadcast_to(outside, probe.shape)[0], need)

    def log_terms(self, predicted: Array, y: Array) -> Array:
        about = self._about(predicted)
        is_new_count = self.discrete and not hasattr(about, "dist")
        return about.logpmf(y) if is_new_count else log_density(about, y)

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        about = self._about(predicted)
        if hasattr(about, "rvs"):
            return np.asarray(about.rvs(size=predicted.shape, random_state=rng), dtype=float)
        return np.asarray(about.sample(rng=rng), dtype=float)

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        about = self._about(predicted)
        beyond = about.logsf if hasattr(about, "logsf") else about.logccdf
        return about.logcdf(y), beyond(y - self.discrete)

    def variance(self, predicted: Array) -> Any:
        if not self.has_variance_formula:
            return np.broadcast_to(self.sigma**2, np.shape(predicted))
        about = self._about(predicted)
        return about.var() if hasattr(about, "var") else about.variance()

    def standard_deviation(self, predicted: Array) -> Any:
        return super().standard_deviation(predicted) if self.has_variance_formula else None

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        variance = self.variance(predicted)
        is_usable = (variance > 0) & (variance < np.inf)
        return deviations / np.where(is_usable, variance**0.5, self.sigma)

    def describe(self) -> str:
        return in_words(self, f"from {getattr(self.function, '__name__', 'a function')}")

    def _about(self, predicted: Array) -> Any:
        return self.function(predicted, **self.current)

    def _parameter(self, name: str, probe: Array) -> Parameter:
        """It is positive if SciPy, or f itself, takes the negative of its start for invalid."""
        start, is_signed = self.current[name], False
        with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
            is_signed = not np.isnan(self.at({name: -start})._about(probe).support()[0]).any()
        if is_signed or start <= 0:
            wide = distribution("cauchy", start, 10 * (abs(start) or 1))
            return Parameter(name, start, prior=wide)
        return Parameter(name, start, low=0, prior=distribution("lognorm", 3, 0, start))


def _has_variance_formula(about: Any) -> bool:
    """Without one, SciPy integrates for each value in turn, which takes minutes in a fit."""
    from scipy.stats import rv_continuous, rv_discrete

    if hasattr(about, "dist"):  # SciPy documents these two as what a subclass overrides
        generic = rv_discrete if isinstance(about.dist, rv_discrete) else rv_continuous
        hooks = ("_stats", "_munp")
        return any(getattr(type(about.dist), hook) is not getattr(generic, hook) for hook in hooks)
    if hasattr(about, "var"):
        return True
    for method in ("formula", "transform", None)[: 2 + hasattr(about, "components")]:
        with suppress(NotImplementedError):
            about.variance(method=method)
            return True
    return False


@dataclass(frozen=True, eq=False)
class Custom:
    """`f(mu, ...)` returns the scipy.stats distribution of y where the model gives mu.

    The arguments that `start` names are estimated. They and mu come as arrays that broadcast.
    """

    f: Callable[..., Any]
    start: Mapping[str, float] = field(default_factory=dict)

    def bind(self, observations: Observations) -> CustomNoise:
        if not (callable(self.f) and isinstance(self.start, Mapping)):
            raise InputError(
                "Custom takes a function and a dict, as in "
                "Custom(lambda mu, b: stats.laplace(mu, b), {'b': 1})."
            )
        return CustomNoise(self, observations)
