"""A prior as a product of terms, each over some of the parameters. The rest are flat."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.densities import log_density
from ppe_framework.data.distributions import Univariate
from ppe_framework.data.layout import Layout
from ppe_framework.data.pickling import mend_scipy_pickling
from ppe_framework.priors.normaliser import log_integral

PILOT_DRAWS = 2000


@runtime_checkable
class Prior(Protocol):
    """A proper joint distribution of the model's n parameters.

    It may also have `support()`, which returns the lower and upper limits, each `(n,)`.
    """

    def log_density(self, points: Array) -> Array:
        """`(k, n)` to `(k,)`, and -inf outside the support. A missing constant is estimated."""

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, `(count, n)`."""


class PriorTerm:
    """A distribution over the parameters `names`.

    Attributes:
        source: the object that the user gave.
        columns, constants: where these d parameters stand among the source's own dimensions, and
            the values of all those dimensions, which matter for the ones that are fixed.
        low, high, centre, width: each `(d,)`.
        precision_root: `(d, d)`, whose square R'R is a typical precision.
        is_default: whether a noise chose it, and not the user.
    """

    is_default = False
    is_proper = True
    source: Any
    columns: Array
    constants: Array
    low: Array
    high: Array
    centre: Array
    width: Array
    precision_root: Array

    def __init__(self, source: Any, elements: Sequence[str], fixed: Mapping[str, float]) -> None:
        self.source = source
        self.names = tuple(name for name in elements if name not in fixed)
        self.columns = np.array([i for i, name in enumerate(elements) if name not in fixed], int)
        self.constants = np.array([fixed.get(name, 0.0) for name in elements])

    def log_density(self, points: Array) -> Array:
        """`(k, d)` to `(k,)`, normalised over all the source's dimensions."""
        raise NotImplementedError

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, d)`."""
        raise NotImplementedError


class IndependentTerm(PriorTerm):
    """A univariate distribution for each of `names`: the same, or with an array of parameters."""

    def __init__(
        self, source: Any, elements: Sequence[str], fixed: Mapping[str, float], label: str
    ) -> None:
        super().__init__(source, elements, fixed)
        self.distribution = one = Univariate(source, label)
        if one.median.size not in (1, len(elements)):
            raise InputError(
                f"{label} has {one.median.size} sets of parameters for {len(elements)}."
            )
        low, high = one.low, one.high
        if np.any(source.cdf(one.median + 1e6 * one.width) > 1.5):  # periodic, as von Mises' is
            low, high = _one_period(one)
        self.low, self.high, self.centre, self.width = (
            np.broadcast_to(np.ravel(value), len(elements))[self.columns]
            for value in (low, high, one.median, one.width)
        )
        self.precision_root = np.diag(1 / self.width)

    def log_terms(self, points: Array) -> Array:
        """`(k, d)` to `(k, d)`."""
        one = self.distribution
        if one.median.size == 1:
            return one.log_density(points)
        full = one.median.ravel() + np.zeros_like(points[:, :1])
        full[:, self.columns] = points
        return one.log_density(full.reshape(-1, *one.shape)).reshape(full.shape)[:, self.columns]

    def log_density(self, points: Array) -> Array:
        return self.log_terms(points).sum(axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        size = len(self.constants)
        leading = (count, size) if self.distribution.median.size == 1 else (count,)
        draws = self.distribution.sample(leading, rng).reshape(count, size)[:, self.columns]
        outside = (draws < self.low) | (draws > self.high)  # a periodic one may wrap elsewhere
        with np.errstate(invalid="ignore"):
            return np.where(outside, self.low + (draws - self.low) % (self.high - self.low), draws)


class JointTerm(PriorTerm):
    """A multivariate scipy.stats distribution or a `Prior`, conditioned on the fixed values."""

    def __init__(
        self, source: Any, elements: Sequence[str], fixed: Mapping[str, float], label: str
    ) -> None:
        pilot = _draw(source, PILOT_DRAWS, np.random.default_rng(0), label)
        free = [name for name in elements if name not in fixed]
        if pilot.shape[1] not in (len(elements), len(free)):
            raise InputError(
                f"{label} has {pilot.shape[1]} dimensions, but is for {len(elements)} "
                f"parameters: {', '.join(elements)}."
            )
        super().__init__(source, elements if pilot.shape[1] == len(elements) else free, fixed)
        self._limits = limits = (
            source.support() if hasattr(source, "support") else (-np.inf, np.inf)
        )
        self.low, self.high = (
            np.broadcast_to(np.asarray(end, float), pilot.shape[1])[self.columns] for end in limits
        )
        pilot = pilot[:, self.columns]
        low, self.centre, high = np.quantile(pilot, [0.1587, 0.5, 0.8413], axis=0)
        self.width = (high - low) / 2
        scaled = (pilot - self.centre) / self.width
        bulk = scaled[np.abs(scaled).max(axis=1) < 5]  # heavy tails would swamp the correlation
        correlation = np.atleast_2d(np.corrcoef(bulk.T))
        if not np.linalg.eigvalsh(np.nan_to_num(correlation))[0] > 1e-14:
            raise InputError(f"{label} is singular. Drop a parameter that the others fix.")
        root = np.linalg.cholesky(correlation)
        self.precision_root = np.linalg.inv(root) / self.width

    def log_density(self, points: Array) -> Array:
        full = self.constants + np.zeros_like(points[:, :1])
        full[:, self.columns] = points
        if isinstance(self.source, Prior):
            return np.reshape(self.source.log_density(full), -1) - self._log_integral
        return np.reshape(log_density(self.source, full), -1)

    @cached_property
    def _log_integral(self) -> float:
        """A `Prior` need not be normalised."""

        def inside(points: Array) -> Array:
            kept = ((points >= self._limits[0]) & (points <= self._limits[1])).all(axis=1)
            density = np.full(len(points), -np.inf)
            density[kept] = np.reshape(self.source.log_density(points[kept]), -1)
            return density

        return log_integral(inside, _draw(self.source, PILOT_DRAWS, np.random.default_rng(1), ""))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return _draw(self.source, count, rng, "prior")[:, self.columns]


class ScaleTerm(PriorTerm):
    """The improper 1/x, for a noise's scale. Its draws are only starts, about `centre`."""

    is_default, is_proper = True, False

    def __init__(self, name: str, centre: float) -> None:
        super().__init__("1/x", [name], {})
        self.low, self.centre, self.high = np.array([[0], [centre], [np.inf]])
        self.width, self.precision_root = self.high, np.zeros((1, 1))

    def log_density(self, points: Array) -> Array:
        return -np.log(points[:, 0])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.centre * rng.lognormal(0, 2, (count, 1))


def is_joint(prior: Any) -> bool:
    multivariate = hasattr(prior, "logpdf") and not hasattr(prior, "support")
    return isinstance(prior, Prior) or (multivariate and hasattr(prior, "rvs"))


def dimension(prior: Any) -> int:
    return _draw(prior, 2, np.random.default_rng(0), "prior").shape[1]


def prior_terms(prior: Any, layout: Layout) -> list[PriorTerm]:
    """The terms over the model's free parameters, from whatever `Problem(prior=...)` accepts."""
    mend_scipy_pickling()  # a user's own prior, noise or model may hold one of its distributions
    if prior is None:
        return []
    if not isinstance(prior, Mapping):
        return [make_term(prior, layout.elements, layout.fixed, "prior")]
    layout.by_element(prior, "prior")
    terms = []
    for key, source in prior.items():
        if source is None:
            continue
        elements = layout.members.get(key, [key])
        own = [name for name in elements if name != key and name in prior]
        if own and is_joint(source):
            raise InputError(f"prior names both {key!r} and {own[0]!r}. Give only one of them.")
        taken = layout.fixed | dict.fromkeys(own, 0.0)
        if any(name not in taken for name in elements):
            terms.append(make_term(source, elements, taken, f"prior[{key!r}]"))
    return terms


def _one_period(one: Univariate) -> tuple[Array, Array]:
    """The period about the median, over which the distribution function gains 1."""
    far = 1e12 * one.width
    period = 2 * far / (one.source.cdf(one.median + far) - one.source.cdf(one.median - far))
    return one.median - period / 2, one.median + period / 2


def make_term(
    source: Any, elements: Sequence[str], fixed: Mapping[str, float], label: str
) -> PriorTerm:
    return (JointTerm if is_joint(source) else IndependentTerm)(source, elements, fixed, label)


def _draw(source: Any, count: int, rng: np.random.Generator, label: str) -> Array:
    if isinstance(source, Prior):
        draws = source.sample(count, rng)
    else:
        try:
            draws = source.rvs(size=count, random_state=rng)
            source.logpdf(np.reshape(draws, (count, -1))[:3] * 1.001)  # as an optimiser would
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{label} must be a distribution of vectors that has its parameters and is not "
                "singular, such as scipy.stats.multivariate_normal(mean, cov). For a matrix, a "
                "direction or shares, give priors to its free elements or write a ppe.Prior. "
                f"SciPy says: {error}"
            ) from error
    if np.size(draws) % count:
        raise InputError(f"{label} gave draws of shape {np.shape(draws)} when asked for {count}.")
    return np.asarray(draws, dtype=float).reshape(count, -1)
