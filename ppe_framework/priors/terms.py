"""A prior as a product of terms, each over some of the parameters. The rest are flat."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ppe_framework.base.errors import InputError, unknown_key
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.types import Array
from ppe_framework.data.densities import log_density
from ppe_framework.data.distributions import Univariate, log_probability
from ppe_framework.data.layout import Layout
from ppe_framework.data.pickling import HoldsDistributions
from ppe_framework.priors.normaliser import inside, log_integral, log_mass

PILOT_DRAWS = 2000  # that outline a joint prior: more are truer, and slower to state a problem
MANY_DRAWS = 200_000  # for a constant that an evidence needs
COUNTABLE = 0.2  # the least share of a prior within bounds that is found by counting draws


@runtime_checkable
class Prior(Protocol):
    """A proper joint distribution of the model's n parameters, and perhaps then the noise's.

    It may also have `support()`, which returns the lower and upper limits, each `(n,)`.
    """

    def log_density(self, points: Array) -> Array:
        """`(k, n)` to `(k,)`, and -inf outside the support. A missing constant is estimated."""

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, `(count, n)`."""


class PriorTerm(HoldsDistributions):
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

    def log_mass(self, limits: Array) -> Evidence:
        """The integral of `log_density` between `limits`, `(2, d)`."""
        raise NotImplementedError

    def outline(self, names: Sequence[str]) -> "PriorTerm":
        """The support, centre and draws of those of its parameters that are among `names`."""
        kept = np.isin(self.names, names)
        if kept.all():
            return self
        other = copy(self)
        other.names = tuple(name for name in self.names if name in names)
        for field in ("columns", "low", "high", "centre", "width"):
            setattr(other, field, getattr(self, field)[kept])
        return other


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

    def log_mass(self, limits: Array) -> Evidence:
        if (limits == [self.low, self.high]).all():
            return Evidence(0.0)
        one, ends = self.distribution, np.zeros((2, len(self.constants)))
        ends[:, self.columns] = limits
        low, high = ends.reshape(2, *one.shape) if one.median.size > 1 else ends
        masses = log_probability(self.source, low, high)
        return Evidence(float(masses.ravel()[self.columns].sum()))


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
        self._masses: dict[bytes, Evidence] = {}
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
            return np.reshape(self.source.log_density(full), -1) - self._log_integral.log
        return np.reshape(log_density(self.source, full), -1)

    @cached_property
    def _log_integral(self) -> Evidence:
        """A `Prior` need not be normalised."""
        return self._bridged(PILOT_DRAWS) if isinstance(self.source, Prior) else Evidence(0.0)

    def _bridged(self, count: int) -> Evidence:
        draws = _draw(self.source, count, np.random.default_rng(1), "")
        return log_integral(inside(self.source.log_density, *self._limits), draws)

    def log_mass(self, limits: Array) -> Evidence:
        key = limits.tobytes()
        if key not in self._masses:
            self._masses[key] = self._log_mass(limits, np.random.default_rng(2))
        return self._masses[key]

    def _log_mass(self, limits: Array, rng: np.random.Generator) -> Evidence:
        is_whole, share = len(self.columns) == len(self.constants), Evidence(0.0)
        if not is_whole or (limits != [self.low, self.high]).any():
            draws = self.sample(MANY_DRAWS, rng)
            within = ((draws >= limits[0]) & (draws <= limits[1])).all(axis=1)
            if not is_whole or within.mean() < COUNTABLE:
                return log_mass(self.log_density, draws[:PILOT_DRAWS], limits, MANY_DRAWS, rng)
            share = Evidence.of_weights(np.where(within, 0, -np.inf))
        if rough := self._log_integral.log:
            return share.times(self._bridged(MANY_DRAWS // 2)).over(Evidence(rough))
        return share

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return _draw(self.source, count, rng, "prior")[:, self.columns]


class ScaleTerm(PriorTerm):
    """The improper 1/hypot(x, knee), for a noise's scale. Its draws are starts, about `centre`."""

    is_default, is_proper = True, False

    def __init__(self, name: str, centre: float, knee: float = 0.0) -> None:
        super().__init__(f"1/hypot(x, {knee:.3g})" if knee else "1/x", [name], {})
        self.knee = knee
        self.low, self.centre, self.high = np.array([[0], [centre], [np.inf]])
        self.width, self.precision_root = self.high, np.zeros((1, 1))

    def log_density(self, points: Array) -> Array:
        return -np.log(np.hypot(points[:, 0], self.knee) if self.knee else points[:, 0])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.centre * rng.lognormal(0, 2, (count, 1))

    def log_mass(self, limits: Array) -> Evidence:
        return Evidence(float(np.log(np.ptp(np.log(limits + np.hypot(limits, self.knee))))))


def is_joint(prior: Any) -> bool:
    multivariate = hasattr(prior, "logpdf") and not hasattr(prior, "support")
    return isinstance(prior, Prior) or (multivariate and hasattr(prior, "rvs"))


def dimension(prior: Any) -> int:
    return _draw(prior, 2, np.random.default_rng(0), "prior").shape[1]


def prior_terms(prior: Any, layout: Layout, of_noise: Sequence[str] = ()) -> list[PriorTerm]:
    """The terms over the model's free parameters, from whatever `Problem(prior=...)` accepts.

    A joint one may also be over the noise's, whose names are `of_noise`.
    """
    if prior is None:
        return []
    if not isinstance(prior, Mapping):
        layout = Layout(dict.fromkeys(layout.names, ())) if layout.tied else layout
        extra = dimension(prior) - len(of_noise) if of_noise and is_joint(prior) else 0
        is_tied = extra in (len(layout.elements), len(layout.names))
        is_tied &= extra + len(of_noise) != len(layout.elements)
        elements = [*layout.elements, *(of_noise if is_tied else ())]
        return [make_term(prior, elements, layout.fixed, "prior")]
    ties = {key: source for key, source in prior.items() if isinstance(key, tuple)}
    prior = {key: source for key, source in prior.items() if key not in ties}
    taken_names = [name for name, (one, _) in layout.by_element(prior, "prior").items() if one]
    terms = []
    for key, source in ties.items():
        members = layout.members | {
            name: [name] for name in (*layout.elements, *layout.added, *of_noise)
        }
        for name in (name for name in key if name not in members):
            raise unknown_key("prior", name, members)
        elements = [element for name in key for element in members[name]]
        layout.require_untied(elements, "prior")
        taken_names += elements
        for name in (name for name in elements if taken_names.count(name) > 1):
            raise InputError(f"prior gives {name} more than one distribution. Give only one.")
        if any(name not in layout.fixed for name in elements):
            terms.append(make_term(source, elements, layout.fixed, f"prior[{key!r}]"))
    for key, source in prior.items():
        if source is None:
            continue
        elements = layout.members.get(key, [key])
        own = [name for name in elements if name != key and name in prior]
        if own and is_joint(source):
            raise InputError(f"prior names both {key!r} and {own[0]!r}. Give only one of them.")
        is_whole = is_joint(source) or layout.tied.keys() >= {*elements}
        layout.require_untied(elements if is_whole else (), "prior")
        taken = layout.fixed | dict.fromkeys([*own, *layout.tied], 0.0)
        if any(name not in taken for name in elements):
            terms.append(make_term(source, elements, taken, f"prior[{key!r}]"))
    return terms


def outlines(terms: Sequence[PriorTerm], names: Sequence[str]) -> list[PriorTerm]:
    """Of the terms that are over any of `names`."""
    return [part for term in terms if (part := term.outline(names)).names]


def by_name(prior: Any) -> Any:
    """The same `prior`, with each key that names several parameters split into theirs."""
    if not isinstance(prior, Mapping):
        return prior
    keys = {key: key if isinstance(key, tuple) else (key,) for key in prior}
    return {name: prior[key] for key, names in keys.items() for name in names}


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
