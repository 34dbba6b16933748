"""Groups written out: an ordinary problem with a parameter for each local value."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.each import by_rows, of_set
from ppe_framework.data.labels import Labels
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.response import Response
from ppe_framework.models.sets import Ragged
from ppe_framework.noise.base import Noise
from ppe_framework.noise.binding import as_gaussian, held, renewed
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.noise.wrapping import Scaled
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.problem.levels import Level
from ppe_framework.problem.parameters import Parameters, assemble
from ppe_framework.problem.statement import Problem, assembled


def grouped(problem: Problem) -> GroupedDataset:
    """The one data set of a problem with groups."""
    (dataset,) = problem.datasets
    assert isinstance(dataset, GroupedDataset)
    return dataset


def as_whole(problem: Problem, points: Array | None = None) -> Problem:
    """All the groups, with the local values first. `points`, `(g, p)`, is a fit to start from."""
    dataset = grouped(problem)
    codes = range(len(dataset.grouping))
    return written_out(dataset, dataset.plain, codes, points, problem.parameters, problem.levels)


def one_alone(
    problem: Problem, code: int, points: Array, values: Mapping[str, float], shared: Parameters
) -> Problem:
    """One group, with what it shares held at `values`, but for the model's `shared` parameters.

    A noise level of its own stays free.
    """
    dataset = grouped(problem)
    part, rows = one_group(dataset, code)
    noise, levels = part.noise, tuple[Level, ...]()
    if len(noise.levels) > 1 and not noise.parameters:
        groups = np.asarray(dataset.noise.groups)
        used, *others = np.unique(groups[rows])
        if not others and (groups == used).sum() == len(rows):
            noise, levels = copy(noise), (problem.levels[used],)
            noise.levels, noise.groups = (levels[0].name,), 0 * rows
    if not levels:
        noise = known(noise, part.observations, [*values.values()][problem.parameters.model_size :])
    part = replace(part, noise=noise, noise_names=(), unnamed=())
    return written_out(dataset, part, [code], points, shared, levels)


def one_group(dataset: GroupedDataset, code: int) -> tuple[Dataset, Array]:
    """As a plain data set with the problem's own noise, and which of the values it has."""
    (part, rows), whole = dataset.part([code]), dataset.noise
    noise = renewed(whole, part.observations, rows)
    if noise is None:  # each value by itself
        y = dataset.observations.values
        sigma, levels = np.sqrt(whole.variance(y) + 0 * y), whole.levels
        noise = GaussianNoise(Diagonal(sigma[rows]), 0 * rows, levels if len(levels) == 1 else ())
    names = dataset.noise_names if noise.parameters else ()
    return replace(part, noise=noise, noise_names=names), rows


def known(noise: Noise, observations: Observations, values: Sequence[float]) -> Noise:
    """With nothing left to estimate. `values` begin with its parameters and end with its levels."""
    names = [one.name for one in noise.parameters]
    fixed = dict(zip(names, values, strict=False))
    if count := len(noise.levels):
        noise = Scaled(noise, observations)
        fixed |= zip(noise.names, values[-count:], strict=True)
    noise = held(noise, fixed) if fixed else noise
    return as_gaussian(noise, observations) or noise


def written_out(
    dataset: GroupedDataset,
    part: Dataset,
    codes: Sequence[int],
    points: Array | None,
    shared: Parameters,
    levels: tuple[Level, ...],
) -> Problem:
    """The groups `codes`, in rising order, whose data are `part`.

    A shared parameter that `shared` lacks is held at its value in `points`.
    """
    grouping, model = dataset.grouping, dataset.grouping.parameters
    starts = stated_starts(dataset, model.start) if points is None else points
    sources: list[list[Any]] = []
    first, limits, priors, given = {}, {}, [], []
    for code in codes:
        own = [
            n if n in shared.names else v for n, v in zip(model.names, starts[code], strict=True)
        ]
        for i, at in enumerate(model.indices(grouping.local)):
            low, high = grouping.limits[:, code, i]
            own[at] = low
            if low < high:
                own[at] = name = grouping.name_of(model.names[at], code)
                first[name], limits[name] = np.clip(starts[code, at], low, high), (low, high)
                given.append(model.given[at])
        for term in map(copy, model.priors):
            term.names = tuple(grouping.name_of(name, code) for name in term.names)
            priors += [term] * (first.keys() >= {*term.names})
        sources.append(own)
    start = dict(zip(shared.names, shared.start, strict=True))
    start |= {n: v for n, v in zip(model.names, starts[0], strict=True) if n in start}
    local = replace(assemble(list(first), first, {}, limits, priors), given=np.array(given))
    whole = local.followed_by(replace(shared, start=np.array([*start.values()])))
    names = whole.names[: whole.model_size]
    suggested = frozenset(names if model.has_start else ())
    whole = replace(whole, default_prior=shared.default_prior, suggested=suggested)
    rows = np.sort(np.concatenate([grouping.labels.rows(code) for code in codes]))
    labels = Labels(np.array(codes), np.searchsorted(codes, grouping.labels.codes[rows]))
    apart = Apart(part, labels, sources, dict.fromkeys(names), model)
    layout = Layout(dict.fromkeys(names, ()))
    return assembled((replace(part, model=apart, layout=layout),), whole, levels)


def stated_starts(dataset: GroupedDataset, point: Array) -> Array:
    """`point` for every group, `(g, p)`, but for the starts that single groups were given."""
    grouping = dataset.grouping
    points, at = np.tile(point, (len(grouping), 1)), grouping.parameters.indices(grouping.local)
    own = np.where(np.isnan(grouping.starts), points[:, at], grouping.starts)
    points[:, at] = own.clip(*grouping.limits)
    return points


@dataclass(frozen=True, eq=False)
class Apart:
    """The model of `dataset` for each group in turn. `sources` has for each group the arguments,
    which are `each`, by name or by value.
    """

    dataset: Dataset
    labels: Labels
    sources: list[list[Any]]
    parameters: Mapping[str, None]
    each: Parameters

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        dataset, labels, parts = self.dataset, self.labels, []
        for code, sources in enumerate(self.sources):
            rows = labels.rows(code)
            own = (
                x[rows] if dataset.x_noise else of_set(by_rows(x, len(labels.codes), rows[None]), 0)
            )
            point = [values[one] if isinstance(one, str) else np.float64(one) for one in sources]
            output = dataset.model.predict(own, dataset.layout.unpack(point))
            parts.append(output + np.zeros((len(rows), *dataset.observations.shape[1:])))
        return np.concatenate(parts)[np.argsort(labels.order)]

    @property
    def misfit_advice(self) -> str:
        return getattr(self.dataset.model, "misfit_advice", "")

    @cached_property
    def integrator(self) -> Any:
        """None where the model has a graph, since the whole then has one too."""
        each, is_integrated = self.each, hasattr(self.dataset.model, "integrator")
        limits = np.array([each.lower, each.upper])
        curves = None if is_integrated else Ragged(self.dataset, self.labels, each.start, limits)
        if curves and all(stack.graph for _, stack in curves.stacks):
            return None
        return lambda _, near, limits: Blockwise(self, near, limits)


class Blockwise:
    """An `Integrator` for a model without a graph. A group's values have slopes in its own
    arguments alone, so a Jacobian costs in proportion to the number of groups, and not its square.
    """

    def __init__(self, model: Apart, near: Array, limits: Array) -> None:
        self.model, dataset, places = model, model.dataset, [*model.parameters]
        self.is_free = np.array([[isinstance(one, str) for one in own] for own in model.sources])
        sources = np.array(model.sources, dtype=object)
        self.fixed = np.where(self.is_free, 0, sources).astype(float)
        self.columns = np.zeros(sources.shape, dtype=int)
        self.columns[self.is_free] = [places.index(name) for name in sources[self.is_free]]
        lower, upper = np.where(
            self.is_free, limits[:, self.columns], [[model.each.lower], [model.each.upper]]
        )
        self.near, self.limits = self._by_group(near), np.array([lower.min(0), upper.max(0)])
        self.curves = Ragged(dataset, model.labels, self.near[0], self.limits)

    @property
    def cost(self) -> float:
        return self.curves.cost

    @property
    def error(self) -> float:
        return float(self.curves.errors.max())

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        own = self._by_group(points)
        if inputs is None:
            return self.curves.values(own)
        values = np.empty((len(points), len(self.curves.sets)))
        for code, (rows, evaluator) in enumerate(self._with_inputs):
            values[:, self.curves.sets == code] = evaluator.values(own[:, code], inputs[:, rows])
        return values

    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]:
        own, sets = self._by_group(points), self.curves.sets
        if inputs is None:
            values, slopes = self.curves.linearise(own)
        else:
            values = np.empty((len(points), len(sets)))
            slopes = np.empty((len(points), own.shape[2], len(sets)))
            for code, (rows, evaluator) in enumerate(self._with_inputs):
                found = evaluator.linearise(own[:, code], inputs[:, rows])
                values[:, sets == code], slopes[..., sets == code] = found
        jacobian, (places, arguments) = (
            np.zeros((*points.shape, len(sets))),
            np.nonzero(self.is_free[sets]),
        )
        jacobian[:, self.columns[sets[places], arguments], places] = slopes[:, arguments, places]
        return values, jacobian

    def linear_parameters(self, point: Array) -> Array:
        bends = self.is_free & ~self.curves.linear_parameters(self._by_group(point)[0])
        return ~np.isin(np.arange(len(point)), self.columns[bends])

    def calibrate(self, point: Array, thorough: bool = False) -> None:
        self.curves.calibrate(own := self._by_group(point))
        for code, (_, evaluator) in enumerate(self._with_inputs):
            evaluator.calibrate(own[code], thorough=thorough)

    def _by_group(self, points: Array) -> Array:
        """`(..., n)` to `(..., g, p)`."""
        return np.where(self.is_free, points[..., self.columns], self.fixed)

    @cached_property
    def _with_inputs(self) -> list[tuple[Array, VerifiedEvaluator]]:
        """Each group's rows and evaluator, where x has errors and so changes from call to call."""
        dataset, found = self.model.dataset, []
        y = np.ma.masked_invalid(dataset.observations.unflatten(dataset.observations.values))
        for code, near in enumerate(self.near if dataset.x_noise else ()):
            x = dataset.x[rows := self.model.labels.rows(code)]
            response = Response(dataset.model, dataset.layout, x, Observations(y[rows]))
            found.append((rows, VerifiedEvaluator(response, near, self.limits, inputs=x)))
        return found
