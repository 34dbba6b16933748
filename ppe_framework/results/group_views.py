"""A result with groups as ordinary ones: of one group, a typical or new member, or some values.

Predictions, derived quantities and plots then need to know nothing of groups.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, listed
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.groups.checks import Fitted
from ppe_framework.groups.forms import square
from ppe_framework.groups.members import Members
from ppe_framework.noise import Gaussian
from ppe_framework.noise.binding import renewed
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.statement import assembled
from ppe_framework.results.record import Record
from ppe_framework.results.result import Result
from ppe_framework.results.sources import as_part_of

CONFIRMING_DRAWS = 4000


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
        part, rows = whole.part([code])
        noise = renewed(whole.noise, part.observations, rows)
        if noise is None:  # each value by itself
            sigma = np.sqrt(
                whole.noise.variance(whole.observations.values) + 0 * whole.observations.values
            )
            levels = whole.noise.levels if len(whole.noise.levels) == 1 else ()
            noise = GaussianNoise(Diagonal(sigma[rows]), 0 * rows, levels)
        names = whole.noise_names if noise.parameters else ()
        cells = {name: Cell(code, i) for i, name in enumerate(grouping.names)}
        wanted = [
            *whole.layout.names,
            *self.result.names[self.result.stated_problem.parameters.model_size :],
        ]
        return self.joined(cells, wanted, replace(part, noise=noise, noise_names=names))

    def of_cells(self, cells: Mapping[str, Cell], vectors: Sequence[str]) -> Result:
        """For `derive`. Each of `vectors` is a local parameter whose elements are the groups'."""
        dataset = for_deriving(self.dataset, vectors)
        return self.joined(cells, [*cells, *self.result.names], dataset)

    def joined(self, cells: Mapping[str, Cell], names: Sequence[str], dataset: Dataset) -> Result:
        """With these `names`, of which `cells` are the groups' and the others the result's own."""
        result, members = self.result, self.members
        codes, columns = np.array([*cells.values()]).T
        at = [[*cells, *result.names].index(name) for name in names]
        best = np.append(members.best[codes, columns], [*result.best.values()])[at]
        limits, supports = own_limits(self.dataset)
        limits, changes = limits[:, codes, columns], dict[str, Any](chains=None, sampler_stats={})
        if members.draws is not None and len(members.draws):
            own = members.draws[:, codes, columns]
            changes |= {"samples": np.hstack([own, result.samples[: len(own)]])[:, at]}
            changes |= {"approximation": None, "posterior_draws": None}
        else:
            found = _selected(self._extended(codes, columns, limits, supports[:, columns]), at)
            draw = partial(found.seeded_sample, seed=result.seed)
            is_tested = result.posterior_draws is not None
            changes |= {"samples": partial(draw, len(result.samples)), "approximation": found}
            changes |= {"posterior_draws": draw(CONFIRMING_DRAWS) if is_tested else None}
        parameters = result.stated_problem.parameters
        ends = np.hstack([limits, [parameters.lower, parameters.upper]])
        ends = ends[:, at[: len(at) - len(result.stated_problem.levels)]]
        for name in ("no_variance", "heavy_tailed", "faint"):
            changes[name] = tuple(n for n in getattr(result, name) if n in names and n not in cells)
        return view(result, dataset, dict(zip(names, best.tolist(), strict=True)), ends, **changes)

    def _extended(
        self, codes: Array, columns: Array, limits: Array, supports: Array
    ) -> Approximation:
        """The result's closed form, with these values first."""
        found, members = self.result.approximation, self.members
        assert found is not None
        size, roots = len(found.centre), members.roots[codes, columns]
        if not members.is_coupled:
            roots = roots[:, None] * (codes[:, None] == np.unique(codes))[..., None]
        roots = roots.reshape(len(codes), -1)
        own = np.zeros((len(found.factors), len(codes) + size, roots.shape[1]))
        own[own_sources(found, members)[codes], np.arange(len(codes))] = roots
        slopes = np.vstack([members.slopes[codes, columns, :size], np.eye(size)])
        open_ends = np.full((2, size), [[-np.inf], [np.inf]])
        return replace(
            for_members(found, members),
            centre=np.append(members.best[codes, columns], found.centre),
            factors=np.concatenate([slopes @ found.factors, own], axis=2),
            stated=None if found.stated is None else found.stated @ slopes.T,
            lower=np.append(limits[0], found.lower),
            upper=np.append(limits[1], found.upper),
            supports=np.hstack([supports, open_ends if found.supports is None else found.supports]),
        )


def for_members(found: Approximation, members: Members) -> Approximation:
    """Where one source of error stands for all, a group's values rest mostly on the noise."""
    if len(found.levels) or found.known_dof == members.dof:
        return found
    return replace(found, known_dof=members.dof, shortfall=None)


def own_sources(found: Approximation, members: Members) -> Array:
    """The source of error that each group's own data are."""
    return members.levels if len(found.levels) else np.full(len(members.levels), -1)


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
    parameters = result.stated_problem.parameters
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
    names = [*dataset.layout.names, *result.names[result.stated_problem.parameters.model_size :]]
    samples = np.column_stack([values[name] for name in names])
    samples = samples[np.isfinite(samples).all(axis=1)]  # a closed form's correlations may clash
    best = {name: {**grouping.held, **result.best}[name] for name in names}
    ends = np.full((2, len(names) - len(result.stated_problem.levels)), [[-np.inf], [np.inf]])
    ends[0, : len(names)][np.isin(names[: ends.shape[1]], grouping.lognormal)] = 0
    changes = {"approximation": None, "posterior_draws": None, "chains": None, "faint": ()}
    return view(result, _as_one(result, dataset, {}), best, ends, samples=samples, **changes)


def for_deriving(dataset: GroupedDataset, vectors: Sequence[str] = ()) -> Dataset:
    """With the arguments that all the groups share, and `vectors`."""
    grouping, layout = dataset.grouping, dataset.layout
    shapes = {
        n: s for n, s in layout.shapes.items() if not {*layout.members[n]} & {*grouping.local}
    }
    shapes |= {name: () for name in grouping.held.keys() - {*layout.elements}}
    shapes |= dict.fromkeys(vectors, (len(grouping),))
    elements = set(Layout(shapes).elements)
    fixed = {n: value for n, value in {**layout.fixed, **grouping.held}.items() if n in elements}
    model = Fitted(np.empty(0)) if grouping.local else dataset.model
    # A budget could tell several levels apart only with the groups.
    noise = (
        dataset.noise if len(dataset.noise.levels) < 2 else Gaussian(1).bind(dataset.observations)
    )
    return replace(dataset.plain, model=model, layout=Layout(shapes, fixed), noise=noise)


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
    record["problem"] = assembled((dataset,), parameters, result.stated_problem.levels)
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
    with suppress(Exception):
        is_rowwise = np.allclose(plain.predict(point), dataset.predict(point), 1e-6, 0)
    if not is_rowwise:
        part, rows = dataset.part([int(grouping.labels.counts.argmax())])
        noise = renewed(dataset.noise, part.observations, rows)
        plain = replace(part, noise=noise, noise_names=dataset.noise_names) if noise else part
    fixed = {name: value for name, value in held.items() if name in layout.names}
    return replace(plain, layout=Layout(layout.shapes, layout.fixed | fixed))


def _selected(found: Approximation, at: list[int]) -> Approximation:
    at = at[: len(at) - len(found.levels)]
    own = {name: getattr(found, name)[..., at] for name in ("centre", "lower", "upper", "supports")}
    own["stated"] = None if found.stated is None else found.stated[:, at]
    return replace(found, factors=np.array([square(one[at]) for one in found.factors]), **own)
