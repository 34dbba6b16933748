"""Independent noise from any univariate distribution."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.densities import family_name, log_density
from ppe_framework.data.distributions import Univariate
from ppe_framework.data.observations import Observations
from ppe_framework.data.pickling import HoldsDistributions
from ppe_framework.noise.base import Noise


class Share:
    """The `values` that one `distribution` serves, with the flat `slots` of their parameters."""

    def __init__(self, distribution: Univariate, values: Array, slots: Array) -> None:
        self.distribution, self.values, self.slots = distribution, values, slots
        order = np.argsort(slots, kind="stable")
        self.repeats = np.empty_like(slots)  # how many times each slot has come before
        self.repeats[order] = np.arange(len(slots)) - np.searchsorted(slots[order], slots[order])
        self.depth = int(self.repeats.max()) + 1


class IndependentNoise(Noise):
    def __init__(self, shares: list[Share], size: int) -> None:
        self.shares = shares
        table = np.empty((6, size))
        for share in shares:
            one = share.distribution
            facts = (*one.moments(), one.median, one.width, one.low, one.high)
            for row, item in zip(table, facts, strict=True):
                row[share.values] = np.broadcast_to(item, one.shape).ravel()[share.slots]
        mean, variance, median, width, low, high = table
        self.finite_variance = bool(np.isfinite(variance).all())
        self.mean = mean if self.finite_variance else median
        self.sigma = np.sqrt(variance) if self.finite_variance else width
        self.edges = (low, high) if np.isfinite([low, high]).any() else None

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return self._each(log_density, y - predicted)

    def cdf(self, predicted: Array, y: Array) -> Array:
        return self._each(lambda source, errors: source.cdf(errors), y - predicted)

    def standard_deviation(self, predicted: Array) -> Any:
        return self.sigma if self.finite_variance else np.inf

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        if rows is None:
            return None
        shares = []
        for share in self.shares:
            if len(own := np.flatnonzero(np.isin(rows, share.values))):
                slots = share.slots[np.searchsorted(share.values, rows[own])]
                shares.append(Share(share.distribution, own, slots))
        return IndependentNoise(shares, len(rows))

    def describe(self) -> str:
        first = self.shares[0].distribution.source
        name = family_name(first) or type(first).__name__
        return f"independent, scipy.stats.{name}" + " and others" * (len(self.shares) > 1)

    def _each(self, method: Callable[[Any, Array], Array], errors: Array) -> Array:
        """A function of each value's own distribution."""
        found = np.zeros_like(errors)
        for share in self.shares:
            one, part = share.distribution, errors[..., share.values]
            function = partial(method, one.source)
            if one.median.size == 1:
                found[..., share.values] = function(part)
                continue
            # A set of parameters may serve several values, or none if they are masked.
            medians = np.tile(one.median.ravel(), (share.depth, 1))
            full = medians + np.zeros_like(part[..., :1, None])
            full[..., share.repeats, share.slots] = part
            whole = function(full.reshape(-1, *one.shape)).reshape(full.shape)
            found[..., share.values] = whole[..., share.repeats, share.slots]
        return found

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        count = len(predicted)
        data = predicted.copy()
        for share in self.shares:
            draws = share.distribution.sample((count, share.depth), rng)
            draws = draws.reshape(count, share.depth, -1)
            data[:, share.values] += draws[:, share.repeats, share.slots]
        return data


@dataclass(frozen=True, eq=False)
class Independent(HoldsDistributions):
    """y = model + e, with e from a scipy.stats distribution: one for all, or one per value."""

    dists: Any

    def bind(self, observations: Observations) -> IndependentNoise:
        if not isinstance(self.dists, list | tuple | np.ndarray):
            one = Univariate(self.dists, "dists")
            slots = observations.spread(np.arange(one.median.size).reshape(one.shape), "dists")
            shares = [Share(one, np.arange(observations.size), slots)]
            return IndependentNoise(shares, observations.size)
        given = np.array(self.dists, dtype=object)
        if given.shape == (np.prod(observations.shape),):
            given = given.reshape(observations.shape)
        sources = observations.spread(given, "dists")
        families = defaultdict(list)
        for i, source in enumerate(sources):
            families[_family(source)].append(i)
        shares = [
            _share(sources[members], np.array(members), f"dists[{members[0]}]")
            for members in families.values()
        ]
        return IndependentNoise(shares, observations.size)


def _family(source: Any) -> Any:
    """A key that is equal for frozen distributions that differ in their parameters alone."""
    if name := family_name(source):
        return name, len(source.args), tuple(sorted(source.kwds))
    return id(source)


def _share(sources: Array, values: Array, name: str) -> Share:
    """One distribution with arrays of parameters costs one call, and not one per value."""
    first = sources[0]
    if Univariate(first, name).median.size > 1:
        raise InputError(f"{name} is for one value, so its parameters can't be arrays.")
    if all(source is first for source in sources):
        return Share(Univariate(first, name), values, np.zeros(len(values), dtype=int))
    args = np.array([source.args for source in sources], dtype=float).T
    keywords = {key: np.array([source.kwds[key] for source in sources]) for key in first.kwds}
    merged = Univariate(first.dist(*args, **keywords), "One of dists")
    return Share(merged, values, np.arange(len(values)) % merged.median.size)
