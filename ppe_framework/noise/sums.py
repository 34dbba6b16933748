"""Independent Gaussian noises that add."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Addable, Noise, NoiseModel, NormalNoise, are_independent
from ppe_framework.noise.binding import as_gaussian, bind
from ppe_framework.noise.covariances import DenseAtEach, Diagonal
from ppe_framework.noise.gaussian import Gaussian, GaussianNoise
from ppe_framework.noise.parameter import Parameter, spread_of
from ppe_framework.noise.state_space import StateSpace
from ppe_framework.noise.systematic import Systematic, SystematicNoise
from ppe_framework.noise.wrapping import Scaled


class SumNoise(NormalNoise):
    """The `terms` have no levels. One with a `series` is a Markov process, and gives `transitions`.

    `_names` has, for each term, its own name for each of the sum's parameters.
    """

    def __init__(self, terms: Sequence[Noise], observations: Observations) -> None:
        self.terms, self._rough = list(terms), observations.values
        self.additive = all(term.additive for term in terms)
        self.mean = sum(term.mean for term in terms)
        self.sigma = np.sqrt(sum(term.sigma**2 for term in terms) + 0 * observations.values)
        self._names: list[dict[str, str]] = [{} for _ in terms]
        counts = Counter(one.name for term in terms for one in term.parameters)
        for i, term in enumerate(terms):
            for own in term.parameters:
                one = replace(own, name=f"{own.name}[{i}]", term=i) if counts[own.name] > 1 else own
                self.declare(self._beside_others(one, term), None, observations)
                self._names[i][one.name] = own.name
        self.least_squares = self.additive and not self.parameters
        self._sort_terms(observations.size)
        if self._series and not (self._white or self._dense):
            remedy = "Add white noise, as in ppe.noise.Gaussian() + ppe.noise.GaussianProcess(...)."
            self._series.require_distinct(observations, "a Gaussian process", remedy)

    def _beside_others(self, one: Parameter, term: Noise) -> Parameter:
        """A scale may be 0, so its prior is flat up to the size of the noise that could hide it."""
        if not (one.exponent == 1 and len(self.terms) > 1):
            return one
        known = sum(other.sigma**2 for other in self.terms if not other.parameters)
        process = next(filter(None, map(_process, self.terms)), None)
        y = self._rough[process.series.order] if process else self._rough
        # Failing a known one, the steps between neighbours show the scatter.
        size = np.sqrt(np.median(known)) or np.median(np.abs(np.diff(y, append=0))) or spread_of(y)
        return replace(one, prior=None, knee=float(one.start * size / np.median(term.sigma)))

    def _sort_terms(self, size: int) -> None:
        """Which are white, which are processes along one series, and which need a whole matrix."""
        self._white, self._markov, self._dense = list[int](), list[int](), list[int]()
        self._series: Any = None
        self._factor: Any = None
        for i, term in enumerate(self.terms):
            if (process := _process(term)) and term.correlated:
                self._series = series = self._series or process.series
                is_alike = all(map(np.array_equal, series[:2], process.series[:2]))
                (self._markov if is_alike else self._dense).append(i)
            else:
                (self._white if are_independent(term, size) else self._dense).append(i)
        self.correlated = any(term.correlated for term in self.terms)

    def at(self, values: Mapping[str, Any]) -> Self:
        # Jeffreys' prior asks for one value at every point, which needs only one factor.
        filled = (one for one in values.values() if np.size(one))
        if all(np.ndim(one) and (one == one.flat[0]).all() for one in filled):
            values = {name: one.flat[0] if np.size(one) else one for name, one in values.items()}
        other = super().at(values)
        if values:
            other._factor = None
            other.terms = [
                term.at({own: values[name] for name, own in names.items() if name in values})
                for term, names in zip(self.terms, self._names, strict=True)
            ]
        return other

    def variance(self, predicted: Array) -> Any:
        return sum(term.variance(predicted) for term in self.terms)

    def whiten(self, deviations: Any) -> Any:
        return self.weigh(self._rough, deviations) if self.additive else deviations / self.sigma

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        if not self._markov + self._dense:
            return deviations / self.variance(predicted) ** 0.5
        return self._factor_at(predicted).whiten(deviations)

    def log_widths(self, predicted: Array) -> Any:
        if not self._markov + self._dense:
            return super().log_widths(predicted)
        return np.log(self._factor_at(predicted).diagonal)

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        if not self._markov + self._dense:
            return super().sample(predicted, scale, rng)
        errors = self._factor_at(predicted).colour(rng.standard_normal(predicted.shape))
        return predicted + self.mean + errors

    def for_new(self, readings: Observations, rows: Array | None) -> Noise | None:
        terms: list[Any] = [term.for_new(readings, rows) for term in self.terms]
        if rows is None or not all(terms):
            return None
        new = self._taken(rows)
        new.terms = terms
        new._sort_terms(len(rows))
        return new

    def describe(self) -> str:
        return "; plus ".join(term.describe() for term in self.terms)

    def _factor_at(self, predicted: Array) -> Any:
        if self._factor and self.additive:
            return self._factor
        if self._dense:
            values = {"": self._rough if self.additive else predicted, **self.current}
            self._factor = DenseAtEach(self._covariance, values)
        else:
            white = sum(self.terms[i].variance(predicted) for i in self._white)
            self._factor = _filter([self.terms[i] for i in self._markov], white, predicted)
        return self._factor

    def _covariance(self, values: dict[str, Array]) -> Array:
        """At one point, whose prediction has the name ""."""
        predicted = values.pop("")
        unit = np.eye(len(predicted))
        total = 0 * unit
        for i, term in enumerate(self.at(values).terms):
            if i in self._white:
                total += unit * term.variance(predicted)
                continue
            if _process(term):
                factor = _filter([term], 1e-14 * term.variance(predicted), predicted).colour(unit)
            else:
                factor = np.linalg.inv(term.weigh(predicted, unit))
            total += factor.T @ factor
        return total


def _filter(terms: Sequence[Noise], white: Any, predicted: Array) -> StateSpace:
    """For processes along one series, whose states stand one below the other."""
    order, blocks = _process(terms[0]).series.order, [_process(t).transitions() for t in terms]
    white, *sizes = (
        one.take(order, axis=-1) if np.shape(one)[-1:] == order.shape else np.asarray(one)
        for one in (white, *(np.sqrt(term.variance(predicted)) for term in terms))
    )
    shape = np.broadcast_shapes(*(one.shape[2:] for one in blocks), *map(np.shape, (white, *sizes)))
    count, first = sum(map(len, blocks)), 0
    transitions, loadings = np.zeros((count, count, *shape)), np.zeros((count, *shape))
    for block, size in zip(blocks, sizes, strict=True):
        for a, b in np.ndindex(block.shape[:2]):
            transitions[first + a, first + b] = block[a, b]
        loadings[first], first = size, first + len(block)
    return StateSpace(order, transitions, loadings, white)


def _process(term: Noise) -> Any:
    """The Markov process that a term is, perhaps times a level."""
    inner = getattr(term, "inner", term)
    return inner if hasattr(inner, "transitions") else None


@dataclass(frozen=True, eq=False)
class Sum(Addable):
    """What `first + second` makes: two Gaussian noises that are independent of each other."""

    first: Any
    second: Any

    def __post_init__(self) -> None:
        for one in (self.first, self.second):
            if isinstance(one, type) or not isinstance(one, NoiseModel):
                raise InputError(
                    "Noise adds only to a noise model, such as ppe.noise.Gaussian(0.1), and not to "
                    f"{one!r:.40}."
                )

    @property
    def models(self) -> list[Any]:
        return [m for one in (self.first, self.second) for m in getattr(one, "models", [one])]

    def bind(self, observations: Observations) -> Noise:
        return added(self.models, observations)


def added(models: Sequence[Any], observations: Observations) -> Noise:
    """The sum of the `models`, bound."""
    for i, model in enumerate(models):
        if isinstance(model, Systematic):  # it is quickest when it is added last
            inner = added([*models[:i], model.noise or Gaussian(), *models[i + 1 :]], observations)
            return SystematicNoise(inner, observations, **model.sizes(observations))
    noise = SumNoise([_term(model, observations) for model in models], observations)
    if noise.least_squares and len(noise._white) == len(models):
        return GaussianNoise(Diagonal(noise.sigma), noise.mean + 0 * noise.sigma)
    return noise


def _term(model: Any, observations: Observations) -> Noise:
    if hasattr(model, "as_term"):
        return model.as_term(observations)
    noise: Noise | None = bind(model, observations)
    if noise and noise.log_widths(observations.values[None]) is None:
        noise = as_gaussian(noise, observations)
    if not noise:
        raise InputError(f"Only Gaussian noises add, and {type(model).__name__} is not one.")
    return Scaled(noise, observations) if noise.levels else noise
