"""Put a model's exchangeable components in order, as far as the problem treats them alike."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.statement import Problem, assembled


class Pair(NamedTuple):
    """The free parameters of two components. The first of each sets their order."""

    earlier: Array
    later: Array


def in_order(problem: Problem, points: Array) -> Array:
    """`points`, `(..., n or more)`, relabelled. It is the same array if they were in order."""
    return _sorted(points, list(_pairs(problem)), problem.parameters)


def groups_in_order(dataset: GroupedDataset, points: Array) -> Array:
    """The same for the model's parameters in each group, `(g, n)`.

    Components that are ordered group by group leave what they share behind, so their curves change.
    """
    return _sorted(points, group_pairs(dataset), dataset.grouping.parameters)


def group_pairs(dataset: GroupedDataset) -> list[Pair]:
    """Among the model's parameters. Where a local one sets the order, only local ones move."""
    grouping, pairs = dataset.grouping, []
    local, random = (
        np.isin(grouping.parameters.names, n) for n in (grouping.local, grouping.random)
    )
    for earlier, later in _pairs(assembled((dataset.plain,), grouping.parameters, ())):
        if (local[earlier] == local[later]).all() and not random[[earlier, later]].any():
            moving = local[earlier] | ~local[earlier[0]]
            pairs.append(Pair(earlier[moving], later[moving]))
    return pairs


def _sorted(points: Array, pairs: list[Pair], parameters: Parameters) -> Array:
    rows, size = points.reshape(-1, points.shape[-1]), len(parameters.names)
    if not any((rows[:, pair.earlier[0]] > rows[:, pair.later[0]]).any() for pair in pairs):
        return points
    rows, prior = rows.copy(), parameters.density()
    for earlier, later in pairs:
        wrong = np.flatnonzero(rows[:, earlier[0]] > rows[:, later[0]])
        swapped = rows[wrong]
        swapped[:, [*earlier, *later]] = swapped[:, [*later, *earlier]]
        if parameters.priors and len(wrong):
            before, after = (prior.log_density(one[:, :size]) for one in (rows[wrong], swapped))
            if not np.allclose(before, after, rtol=1e-9, atol=1e-9):
                continue
        rows[wrong] = swapped
    return rows.reshape(points.shape)


def has_order(problem: Problem) -> bool:
    return any(_pairs(problem))


def _pairs(problem: Problem) -> Iterator[Pair]:
    if problem.grouping:  # the groups' own values would have to change places too
        return
    parameters = problem.parameters
    # A parameter that differs between groups has values elsewhere, which would have to follow.
    shared = {*parameters.names} - {name for one in problem.datasets for name in _by_group(one)}
    offers = [{*map(tuple, getattr(one.model, "exchangeable", ()))} for one in problem.datasets]
    for names in sorted(set().union(*offers)):
        users = [i for i, one in enumerate(problem.datasets) if one.layout.shapes.keys() & {*names}]
        if not all(names in offers[i] for i in users):
            continue
        layouts = [problem.datasets[i].layout for i in users]
        components = zip(*(layouts[0].members[name] for name in names), strict=True)
        for both in combinations(components, 2):
            fixed = [[one.fixed.get(n) for one in layouts for n in own] for own in both]
            moving = [two for two in zip(*both, strict=True) if shared.issuperset(two)]
            free = [[two[side] for two in moving] for side in (0, 1)]
            if fixed[0] != fixed[1] or fixed[0][0] is not None:
                continue
            if not (moving and free[0][0] == both[0][0]):
                continue
            if not all(_swaps(layout, free, both) for layout in layouts):
                continue
            pair = Pair(*map(parameters.indices, free))
            if np.array_equal(parameters.bounds[:, pair.earlier], parameters.bounds[:, pair.later]):
                yield pair


def _swaps(layout: Layout, free: list[list[str]], both: Any) -> bool:
    """Whether swapping the `free` parameters swaps `both` components, and changes nothing else."""
    point = dict(zip(layout.names, 2 + np.cos(np.arange(len(layout.names))), strict=True))
    before, after = layout.values(point.values()), layout.values(_swapped(point, *free).values())
    before = _swapped(before, *both)
    return all(before[name] == after[name] for name in layout.elements)


def _swapped(values: dict[str, Any], first: Any, second: Any) -> dict[str, Any]:
    return values | {
        a: values[b] for a, b in zip([*first, *second], [*second, *first], strict=True)
    }


def _by_group(dataset: Dataset) -> tuple[str, ...]:
    return dataset.grouping.names if isinstance(dataset, GroupedDataset) else ()
