"""A parameter that a noise declares."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.pickling import HoldsDistributions

PREFIX = "noise."


@dataclass(frozen=True)
class Parameter(HoldsDistributions):
    """It is estimated as `noise.<name>`.

    Attributes:
        start: a rough value. One that is a thousand times off will do.
        low, high: the open range in which the density is defined.
        prior: the default prior, a scipy.stats distribution. None is 1/x for a parameter that
            may be any positive number, and otherwise flat.
        bounds: limits within that range, which an estimate may reach.
        exponent: for a scale, the power of it to which the standard deviation is proportional.
        knee: without a `prior`, the value below which 1/x levels off, as 1/hypot(x, knee).
        guesses: for a likelihood with many peaks, a function from residuals to values to try.
        term: the index in its name, if another term of a sum has the same name.
        prefix: what the problem puts before the name. With "", a parameter of the model that has
            the same name is the same parameter.
    """

    name: str
    start: float
    _: KW_ONLY
    low: float = -np.inf
    high: float = np.inf
    prior: Any = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    exponent: float = 0.0
    knee: float = 0.0
    guesses: Callable[[Array], Array] | None = None
    term: int | None = None
    prefix: str = PREFIX

    @property
    def full_name(self) -> str:
        return self.prefix + self.name


def scale_parameter(name: str, y: Array, prior: Any = None) -> Parameter:
    """A scale in the units of `y`."""
    return Parameter(name, 0.1 * spread_of(y), low=0, prior=prior, exponent=1)


def spread_of(y: Array) -> float:
    return float(y.std() or abs(y[0]) or 1)


@lru_cache(maxsize=64)
def distribution(family: str, *arguments: float) -> Any:
    """A frozen distribution, made once: SciPy takes as long over one as a fit does."""
    import scipy.stats

    return getattr(scipy.stats, family)(*arguments)
