"""A result with groups as ordinary ones: of one group, a typical or new member, or some values.

Predictions, derived quantities and plots then need to know nothing of groups.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, listed
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.groups.checks import Fitted
from ppe_framework.groups.forms import selected
from ppe_framework.groups.members import Members
from ppe_framework.groups.whole import grouped, one_group
from ppe_framework.noise import Gaussian
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.propagation.sources import as_part_of
from ppe_framework.results.record import Record
from ppe_framework.results.result import Result

CONFIRMING_DRAWS = 4000  # that test a closed form's propagation, as many as a result's own


class Cell(NamedTuple):
    """One group's value of the parameter at `column` of the grouping's names."""

    code: int
    column: int


@dataclass(frozen=True)
class Views:
    """`members` has its draws made, where the `result` needs any."""

    result: Record
    dataset: GroupedDataset
    members: Members

    def of_group(self, code: int) -> Result:
        whole, grouping = self.dataset, self.dataset.grouping
        cells = {name: Cell(code, i) for i, name in enumerate(grouping.names)}
        of_noise = self.result.names[self.result.problem.parameters.model_size :]
        return self.joined(cells, [*whole.layout.names, *of_noise], one_group(whole, code)[0])

    def of_cells(self, cells: Mapping[str, Cell], vectors: Sequence[str]) -> Result:
        """For `derive`. Each of `vectors` is a local parameter whose elements are the groups'."""
        dataset = for_deriving(self.dataset, vectors)
        return self.joined(cells, [*cells, *self.result.names], dataset)

    def written_out(self, problem: Problem) -> Result:
        """The result of `problem`, which has a parameter for each local value."""
        grouping, names = self.dataset.grouping, {*problem.names}
        cells = {
            grouping.name_of(name, code): Cell(code, column)
            for code in range(len(grouping))
            for column, name in enumerate(grouping.names)
        }
        cells = {name: cell for name, cell in cells.items() if name in names}
        record = self.result.contents(problem=problem, members=None, redraw=None)
        return Result(**record | self._fields(cells, problem.names))

    def joined(self, cells: Mapping[str, Cell], names: Sequence[str], dataset: Dataset) -> Result:
        """With these `names`, of which `cells` are the groups' and the others the result's own."""
        problem, fields = self.result.problem, self._fields(cells, names)
        limits = own_limits(self.dataset)[0][:, *np.array([*cells.values()]).T]
        ends = np.hstack([limits, [problem.parameters.lower, problem.parameters.upper]])
        at = _places(names, [*cells, *self.result.names])[: len(names) - len(problem.levels)]
        return view(self.result, dataset, fields.pop("best"), ends[:, at], **fields)

    def _fields(self, cells: Mapping[str, Cell], names: Sequence[str]) -> dict[str, Any]:
        """Those of a `Record` that depend on its `names`."""
        result, members = self.result, self.members
        codes, columns = np.array([*cells.values()]).T
        at = _places(names, [*cells, *result.names])
        best = np.append(members.best[codes, columns], [*result.best.values()])[at]
        fields: dict[str, Any] = {"chains": None, "sampler_stats": {}, "posterior_draws": None}
        fields |= {"names": tuple(names), "best": dict(zip(names, best.tolist(), strict=True))}
        if members.draws is not None and members.are_drawn:
            own = members.draws[:, codes, columns]
            fields["samples"] = np.hstack([own, result.samples[: len(own)]])[:, at]
            fields |= {"approximation": None, "linear_holds": result.linear_holds and False}
        else:
            assert result.approximation is not None
            limits, supports = own_limits(self.dataset)
            ends = limits[:, codes, columns], supports[:, columns]
            found = members.spliced(result.approximation, codes, columns, ends)
            found = selected(found, at[: len(at) - len(found.levels)])
            draw = partial(found.seeded_sample, seed=result.seed)
            fields |= {"samples": partial(draw, len(result.samples)), "approximation": found}
            if result.posterior_draws is not None:
                fields["posterior_draws"] = draw(CONFIRMING_DRAWS)
        marks = {"no_variance": None, "heavy_tailed": members.is_endless, "faint": members.is_faint}
        for field, marked in marks.items():
            own_names = [n for n, cell in cells.items() if marked is not None and marked[cell]]
            shared = (n for n in getattr(result, field) if n in names and n not in cells)
            fields[field] = (*own_names, *shared)
        return fields


def _places(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """The first place of each."""
    places = {name: i for i, name in reversed([*enumerate(among)])}
    return [places[name] for name in names]


def best_points(result: Record, members: Members) -> Array:
    """The model's parameters in each group, `(g, p)`."""
    grouping = grouped(result.problem).grouping
    own = dict(zip(grouping.names, members.best.T, strict=True))
    known = {**grouping.held, **result.best, **own}
    return np.stack(np.broadcast_arrays(*(known[name] for name in grouping.parameters.names)), -1)


def own_limits(dataset: GroupedDataset) -> tuple[Array, Array]:
    """Of the groups' values, `(2, g, q)`, and the supports of their parameters, `(2, q)`."""
    grouping = dataset.grouping
    supports = np.full((2, len(grouping.names)), [[-np.inf], [np.inf]])
    supports[0, np.isin(grouping.names, grouping.lognormal)] = 0
    limits = np.repeat(supports[:, None], len(grouping), axis=1)
    limits[..., [grouping.names.index(name) for name in grouping.local]] = grouping.limits
    return limits, supports


def typical(result: Record, dataset: GroupedDataset) -> Result:
    """The member at the population's centre."""
    return shared_view(result, _as_one(result, dataset, dataset.grouping.held))


def shared_view(result: Record, dataset: Dataset) -> Result:
    parameters = result.problem.parameters
    ends, redraw = np.array([parameters.lower, parameters.upper]), result.redraw
    more = None if redraw is None else partial(_redrawn, result)
    return view(result, dataset, result.best, ends, redraw=more)


def new_member(result: Record, dataset: GroupedDataset) -> Result:
    """One that is drawn from the population, for each draw of that."""
    grouping, draws = dataset.grouping, result.samples
    draws = np.tile(draws, (-(-5 * CONFIRMING_DRAWS // len(draws)), 1))
    values = {**grouping.held, **dict(zip(result.names, draws.T, strict=True))}
    normal = np.random.default_rng([result.seed, 2]).standard_normal(
        (len(grouping.random), len(draws))
    )
    values |= grouping.drawn(values, normal)
    names = [*dataset.layout.names, *result.names[result.problem.parameters.model_size :]]
    samples = np.column_stack([values[name] for name in names])
    samples = samples[np.isfinite(samples).all(axis=1)]  # a closed form's correlations may clash
    best = {name: {**grouping.held, **result.best}[name] for name in names}
    ends = np.full((2, len(names) - len(result.problem.levels)), [[-np.inf], [np.inf]])
    ends[0, : len(names)][np.isin(names[: ends.shape[1]], grouping.lognormal)] = 0
    changes = {"approximation": None, "posterior_draws": None, "chains": None, "faint": ()}
    return view(result, _as_one(result, dataset, {}), best, ends, samples=samples, **changes)


def for_deriving(dataset: GroupedDataset, vectors: Sequence[str] = ()) -> Dataset:
    """With the arguments that all the groups share, and `vectors`."""
    grouping, layout = dataset.grouping, dataset.layout
    local = {*grouping.local}
    local |= {name for name in layout.tied if local & {*layout.only(name).names}}
    shapes = {n: s for n, s in layout.shapes.items() if not {*layout.members[n]} & local}
    shapes |= dict.fromkeys(layout.tied.keys() - local - {*Layout(shapes).elements}, ())
    shapes |= {name: () for name in grouping.held.keys() - {*layout.elements}}
    shapes |= dict.fromkeys(vectors, (len(grouping),))
    layout = Layout(shapes, {**layout.fixed, **grouping.held}, layout.tied)
    model = Fitted(np.empty(0)) if grouping.local else dataset.model
    # A budget could tell several levels apart only with the groups.
    noise = (
        dataset.noise if len(dataset.noise.levels) < 2 else Gaussian(1).bind(dataset.observations)
    )
    return replace(dataset.plain, model=model, layout=layout, noise=noise)


def view(
    result: Record, dataset: Dataset, best: Mapping[str, float], ends: Array, **changes: Any
) -> Result:
    """An ordinary result for `dataset`, whose parameters lie between `ends`."""
    names, start = tuple(best)[: ends.shape[1]], np.array([*best.values()])[: ends.shape[1]]
    parameters = Parameters(
        names, start, np.ones(len(names), dtype=bool), ends[0], ends[1], ends, ()
    )
    record = result.contents(names=tuple(best), best=best, redraw=None, members=None)
    record.update(saved_pointwise={}, saved_scores=None, saved_evidence=None)
    record["problem"] = assembled((dataset,), parameters, result.problem.levels)
    return as_part_of(result, Result(**record | changes))


def _redrawn(result: Record, _: Record, least: int, most: int) -> Array | None:
    return result.redraw(result, least, most) if result.redraw else None


def _as_one(result: Record, dataset: GroupedDataset, held: Mapping[str, float]) -> Dataset:
    """With all the rows, unless the model must see one group's at a time."""
    grouping, layout = dataset.grouping, dataset.layout
    if grouping.local:
        raise InputError(
            f"Each group has its own {listed(grouping.local)}. Say which with group=, one of "
            f"{listed(map(repr, grouping.labels.labels[:9].tolist()), most=8)}."
        )
    point = np.array([{**grouping.held, **result.best}[name] for name in layout.names])
    plain, is_rowwise = dataset.plain, False
    with unless_user_code_fails():  # it may take only one group's x
        is_rowwise = np.allclose(plain.predict(point), dataset.predict(point), 1e-6, 0)
    if not is_rowwise:
        plain = one_group(dataset, int(grouping.labels.counts.argmax()))[0]
    fixed = {name: value for name, value in held.items() if name in layout.names}
    return replace(plain, layout=Layout(layout.shapes, layout.fixed | fixed, layout.tied))
