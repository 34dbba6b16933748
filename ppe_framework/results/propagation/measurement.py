"""`derive(inputs=)`: a measurement model, whose inputs are predictions and stated distributions.

To first order it follows the GUM (5.2), and otherwise its Supplement 1. See
docs/algorithms/propagation.md.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import stdtridf, stdtrit

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric
from ppe_framework.data.distributions import Univariate
from ppe_framework.data.layout import Layout
from ppe_framework.results.propagation.budget import Origin, Piece, Shares, deviations
from ppe_framework.results.propagation.components import Component, JointDraws, key_of, within
from ppe_framework.results.propagation.first_order import BEND, TOLERANCE
from ppe_framework.results.propagation.propagation import Propagation
from ppe_framework.results.propagation.quantities import Identity, Quantity, centre_of
from ppe_framework.results.propagation.sources import sources_of, whole_of
from ppe_framework.results.propagation.summaries import (
    FIRST_ORDER,
    HIGH,
    LOW,
    MEAN,
    STD,
    summarise,
    tail_powers,
    without_variance,
)
from ppe_framework.results.record import Record, as_correlation

MOST_INPUT_VALUES = 2000  # each may have an error of its own, so memory goes as their square
SHAPING = 0.25  # the share of a variance from which stated inputs may make it far from normal


class Uncertain(Protocol):
    """q values, as a sum of independent errors and as draws, `(count, q)`."""

    def components(self) -> dict[Hashable, Component]: ...

    def sample(self, draws: JointDraws) -> Array: ...


class Input(NamedTuple):
    """`mean` has the shape in which `g` gets it. An exact number has no `origin`."""

    mean: Any
    std: Any = 0.0
    first_order: Any = True
    origin: Uncertain | None = None
    notes: tuple[str, ...] = ()


def read_inputs(given: Any) -> dict[str, Input]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError('inputs must be a dict, such as {"V": scipy.stats.norm(10, 0.1)}.')
    inputs = {name: _read(name, one) for name, one in given.items()}
    for name, one in inputs.items():
        if np.iscomplexobj(one.mean) or not np.isfinite(one.mean).all():
            raise InputError(f"The input {name} is {one.mean}, but must be real and finite.")
    if sum(np.size(one.mean) for one in inputs.values()) > MOST_INPUT_VALUES:
        raise InputError(f"inputs may have up to {MOST_INPUT_VALUES:,} values in all.")
    return inputs


def _read(name: str, given: Any) -> Input:
    if isinstance(given, Real | np.ndarray):
        return Input(numeric(given, name))
    if hasattr(given, "first_order"):
        if not hasattr(given.known_origin, "components"):
            raise InputError(f"The input {name} is from many fits. Take one: fits[i].derive(...).")
        notes = tuple(f"{name}: {note}" for note in given.notes)
        return Input(given.mean, given.std, given.first_order, given.known_origin, notes)
    if not hasattr(given, "support"):
        raise InputError(
            f"The input {name} is of type {type(given).__name__}, but must be a number, a "
            "distribution such as scipy.stats.norm(10, 0.1), or from derive, predict or invert."
        )
    stated = TypeBInput(name, Univariate(given, f"The input {name}"))
    return Input(*stated.moments, np.isfinite(stated.moments[1]), stated)


def with_inputs(result: Record, inputs: Mapping[str, Input]) -> tuple[Record, Array]:
    """A record whose `names` go on with the inputs' elements, and the point that stands for it."""
    elements = Layout({name: np.shape(one.mean) for name, one in inputs.items()}).elements
    means = (np.ravel(one.mean) for one in inputs.values())
    extended = Record(**result.contents(names=(*result.names, *elements))) if inputs else result
    return extended, np.hstack([centre_of(result)[:-1], *means, 0])


@dataclass(frozen=True)
class TypeBInput:
    """A Type B input. Two calls that give one distribution the same name mean the same error."""

    name: str
    distribution: Univariate

    @property
    def key(self) -> Hashable:
        return self.name, id(self.distribution.source)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation, or without a variance the median and infinity."""
        mean, variance = self.distribution.moments()
        exists = np.isfinite(variance)
        std = np.where(exists, variance**0.5, np.inf)
        return np.where(exists, mean, self.distribution.median), std

    def components(self) -> dict[Hashable, Component]:
        return {self.key: Component("", np.diag(np.nan_to_num(self.moments[1], posinf=0).ravel()))}

    def sample(self, draws: JointDraws) -> Array:
        def stratified() -> Array:
            ranks = draws.rng.random((draws.count, *self.distribution.shape)).argsort(axis=0)
            return self.distribution.quantile((ranks + 0.5) / draws.count).reshape(draws.count, -1)

        return draws.once(self.key, stratified)


class Measurement:
    """The values of `function`, whose points hold the result's parameters and then the `inputs`."""

    def __init__(self, result: Record, inputs: Mapping[str, Input], function: Quantity) -> None:
        own = Piece.of(Propagation(result, 0.95, len(result.names)), Identity(result))
        mean, std, first_order = own.table[[MEAN, STD, FIRST_ORDER]]
        every = {"": Input(mean, std, first_order, Origin([own])), **inputs}
        self.result, self.function, self.size = result, function, function.size
        self.centre = np.hstack([*(np.ravel(one.mean) for one in every.values()), 0])
        self.inputs: list[tuple[str, Uncertain, Array]] = []  # those used, with their columns
        self.is_linear, self.has_variance, end = True, True, 0
        for name, one in every.items():
            columns = np.arange(end, end := end + np.size(one.mean))
            if one.origin and (used := np.isin(columns, function.columns)).any():
                self.inputs.append((name, one.origin, columns))
                self.is_linear &= bool(np.ravel(one.first_order)[used].all())
                self.has_variance &= bool(np.isfinite(np.ravel(one.std)[used]).all())
        self.slopes = function.slopes(self.centre)
        self._drawn = np.zeros(function.size, dtype=bool)
        self._components = self._combined()

    @property
    def is_drawn(self) -> bool:
        return bool(self._drawn.any())

    def first_table(self, level: float) -> Array:
        """`table`. What goes through draws gets its budget from them too."""
        table = self.table(level)
        self._drawn = table[FIRST_ORDER] == 0
        if self.is_drawn:
            self._measure_stated()
        return table

    @np.errstate(all="ignore")
    def table(self, level: float) -> Array:
        tail, value = (1 - level) / 2, self.function(self.centre[None])[0]
        _, variances, _, dof = self._budget(components := self._combined())
        std, tails = np.sqrt(variances.sum(axis=0)), np.array([[tail], [0.5], [1 - tail]])
        ends = value + stdtrit(dof, tails) * std
        undefined = ~np.isfinite(value) | ~np.isfinite(self.slopes).all(axis=1)
        linear = np.array([value, std, *ends, np.ones(len(value)), undefined])
        fits = [self.result, *(one.result for one in components.values() if one.result)]
        is_tested = any(not one.approximation or one.posterior_draws is not None for one in fits)
        stated = sum(np.vecdot(c.shifts, c.shifts) for c in components.values() if not c.result)
        is_shaped = stated > SHAPING * std**2
        if self.is_linear and not is_tested and not is_shaped.any():
            return linear

        points = self._points(JointDraws(self.result, level, len(value) + len(self.centre)))
        tangent = summarise(value + (points - self.centre) @ self.slopes.T, tail)
        is_shaped &= (np.abs(tangent[LOW : HIGH + 1] - ends) > TOLERANCE * std).any(axis=0)
        linear[LOW : HIGH + 1, is_shaped] = tangent[LOW : HIGH + 1, is_shaped]
        if self.is_linear and not is_tested:
            return linear
        drawn = summarise(values := self.function(points), tail)
        rounding = 16 * np.finfo(float).eps * np.abs(value)
        bends = np.abs(drawn - tangent)[:FIRST_ORDER] * [[1], [2], [1], [1], [1]]
        is_straight = (bends <= BEND * std + rounding).all(axis=0) & np.isfinite(values).all(axis=0)
        lacks = (tail_powers(self.function, points, values, drawn) <= 2) | (not self.has_variance)
        return np.where(
            self.is_linear & is_straight & ~undefined, linear, without_variance(drawn, lacks)
        )

    def components(self) -> dict[Hashable, Component]:
        return self._components

    def sample(self, draws: JointDraws) -> Array:
        return self.function(self._points(draws))

    def correlation(self) -> Array:
        return Concatenated([self]).correlation()

    def shares(self) -> Shares:
        sources, variances, dofs, effective = self._budget(self._components)
        total = variances.sum(axis=0)
        dofs, effective = (np.where(self._drawn, np.inf, one) for one in (dofs, effective))
        return Shares(sources, variances / np.where(total == 0, 1, total), dofs, effective.round(9))

    def _points(self, draws: JointDraws) -> Array:
        points = np.tile(self.centre, (draws.count, 1))
        for _, origin, columns in self.inputs:
            points[:, columns] = origin.sample(draws)
        return points

    def _combined(self) -> dict[Hashable, Component]:
        """By the chain rule. An error that reaches the values through several inputs is one."""
        paths: dict[Hashable, list[tuple[str, Component]]] = defaultdict(list)
        for name, origin, columns in self.inputs:
            slopes = np.nan_to_num(self.slopes[:, columns], posinf=0, neginf=0)
            for key, one in origin.components().items():
                paths[key].append((name, one._replace(loadings=slopes @ one.loadings)))
        combined = {}
        for key, found in paths.items():
            label = within(", ".join(name for name, _ in found), (first := found[0][1]).label)
            combined[key] = first._replace(
                label="" if key == key_of(self.result) else label,
                loadings=np.sum([one.loadings for _, one in found], axis=0),
            )
        fits = {key_of(one.result): one.result for one in combined.values() if one.result}
        if len({key_of(whole_of(one)) for one in fits.values()}) < len(fits):
            raise UnsupportedError(
                "These inputs come from different groups of one fit, and their correlation is not "
                'known. Derive them together, in a formula such as "A[first] - A[second]".'
            )
        return combined

    @np.errstate(all="ignore")
    def _budget(
        self, components: Mapping[Hashable, Component]
    ) -> tuple[tuple[str, ...], Array, Array, Array]:
        """The sources, their variances and degrees of freedom, and Welch and Satterthwaite's.

        In that formula, sources that rest on one estimate of the noise are one term.
        """
        zeros, dofs = np.zeros(self.function.size), {}
        variances: dict[str, Array] = {}
        by_estimate: dict[tuple[Hashable, int, float], Array] = {}
        for one in components.values():
            for name, variance, scale in one.terms():
                variances[name], dofs[name] = variances.get(name, zeros) + variance, np.inf
                if one.result and scale >= 0:
                    dofs[name] = _dof_of(one.result, scale)
                    term = key_of(one.result), scale, dofs[name]
                    by_estimate[term] = by_estimate.get(term, zeros) + variance
        table = np.array([*variances.values()]).reshape(-1, len(zeros))
        shares = (np.nan_to_num(part / table.sum(axis=0)) for part in by_estimate.values())
        inverse = sum((s**2 / term[2] for s, term in zip(shares, by_estimate, strict=True)), zeros)
        return tuple(variances), table, np.array([*dofs.values()])[:, None] + zeros, 1 / inverse

    @np.errstate(all="ignore")
    def _measure_stated(self) -> None:
        """A stated input's part is what goes when it is held. It may have no slope: cos(0)."""
        draws = JointDraws(self.result, 0.95, self.function.size + len(self.centre))
        values = self.sample(draws)
        for key, one in self._components.items():
            if one.result is None and one.loadings.shape[1] == 1:
                free = draws.made[key]
                draws.made[key] = np.full_like(free, np.median(free))
                std = summarise(values - self.sample(draws), 0.025)[STD, self._drawn]
                one.loadings[self._drawn, 0] = np.copysign(std, one.loadings[self._drawn, 0])
                draws.made[key] = free


def _dof_of(result: Record, scale: int) -> float:
    """Those of an estimated noise. Under `ml` they are fewer, since its estimate is too small."""
    dof, found = sources_of(result).dofs.get(scale, result.dof), result.approximation
    if found is None or found.shortfall is None:
        return dof
    shortfall = found.shortfall[max(scale - len(found.centre), -1)]
    return float(stdtridf(0.975, stdtrit(dof, 0.975) * shortfall))


class Concatenated(NamedTuple):
    """The values of several `origins` in one list."""

    origins: Sequence[Origin | Measurement]

    @np.errstate(all="ignore")
    def correlation(self) -> Array:
        each = [origin.components() for origin in self.origins]
        sizes = [origin.size for origin in self.origins]
        if any(origin.is_drawn for origin in self.origins):
            draws = JointDraws(self.origins[0].result, 0.95, sum(sizes))
            shifts = deviations(np.hstack([origin.sample(draws) for origin in self.origins]))
            return as_correlation(shifts @ shifts.T)
        cov = np.zeros((sum(sizes), sum(sizes)))
        for key in dict.fromkeys(key for own in each for key in own):
            rows = np.flatnonzero(np.repeat([key in own for own in each], sizes))
            shifts = np.vstack([own[key].shifts for own in each if key in own])
            cov[np.ix_(rows, rows)] += shifts @ shifts.T
        return as_correlation(cov)


def joined(origins: Sequence[Any]) -> Any:
    """The origin of all these values, or None if their correlations can't be known."""
    if not origins or not all(hasattr(one, "components") for one in origins):
        return None
    if any(isinstance(one, Measurement) for one in origins):
        return Concatenated(origins)
    pieces = [piece for one in origins for piece in one.pieces]
    return Origin(pieces) if len({id(one.result.best) for one in origins}) == 1 else None
