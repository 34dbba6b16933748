"""One face for scipy.stats' frozen and new-style univariate distributions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.densities import PLAIN, by_formula, family_name, log_density
from ppe_framework.data.pickling import HoldsDistributions


def is_discrete(source: Any) -> bool:
    """Of a distribution of either style, or of a family."""
    kinds = type(getattr(source, "dist", source)).__mro__
    return any("discrete" in kind.__name__.lower() for kind in kinds)


@np.errstate(all="ignore")
def log_probability(source: Any, low: Array, high: Array) -> Array:
    """Of lying above `low` and up to `high`, with its digits kept far out in either tail."""
    log_above = source.logsf if hasattr(source, "logsf") else source.logccdf
    above = log_above(low)
    if np.all(high == np.inf):
        return above + np.zeros(np.shape(high))
    is_high = above < np.log(0.5)
    larger = np.where(is_high, above, source.logcdf(high))
    smaller = np.where(is_high, log_above(high), source.logcdf(low))
    return larger + np.log(-np.expm1(np.fmax(smaller - larger, -np.inf)))


class Univariate(HoldsDistributions):
    """A continuous distribution, `source`, whose parameters may be arrays of `shape`."""

    def __init__(self, source: Any, name: str) -> None:
        self._frozen = hasattr(source, "ppf")
        if is_discrete(source) or not hasattr(source, "logpdf") or not hasattr(source, "support"):
            raise InputError(
                f"{name} is {source!r}, but must be a continuous univariate scipy.stats "
                "distribution, such as scipy.stats.norm(0, 1)."
            )
        self.source = source
        try:
            self.low, self.high = (np.asarray(end, dtype=float) for end in source.support())
        except TypeError as error:
            raise InputError(f"{name} needs its parameters, as in scipy.stats.gamma(2).") from error
        self.median = np.asarray(self.quantile(0.5), dtype=float)
        self.shape = self.median.shape
        # The standard deviation if it is normal, and finite whatever it is.
        self.width = np.asarray(self.quantile(0.8413) - self.quantile(0.1587)) / 2
        if not np.all(np.isfinite(self.median) & (self.width > 0)):
            raise InputError(f"{name} has invalid parameters. Is its scale positive?")

    def log_density(self, values: Array) -> Array:
        if not (self._formula and isinstance(values, np.ndarray)):
            return log_density(self.source, values)
        with np.errstate(all="ignore"):
            return np.fmax(self._formula(values), -np.inf)

    @cached_property
    def _formula(self) -> Callable[[Array], Array] | None:
        return by_formula(self.source) if family_name(self.source) in PLAIN else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_formula"}

    def quantile(self, probability: Any) -> Array:
        return (self.source.ppf if self._frozen else self.source.icdf)(probability)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        variance = self.source.var() if self._frozen else self.source.variance()
        return np.asarray(self.source.mean()), np.asarray(variance)

    def sample(self, leading: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Draws of shape `(*leading, *shape)`."""
        if self._frozen:
            return self.source.rvs(size=leading + self.shape, random_state=rng)
        return self.source.sample(leading, rng=rng)
