"""Starts that respect the ties, from values for the model's parameters that need not."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, permutations
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.models.derived import derived_by
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.response import Response
from ppe_framework.models.through_ties import echo
from ppe_framework.numerics.rough_fits import rough_fits

MOST_ORDERS, MOST_FITTED = 720, 24  # of like components: all those of six, and all those of four


@np.errstate(all="ignore")
def solved(layout: Layout, wanted: Mapping[str, Any], start: Array, ends: Array) -> Array:
    """Points, `(k, n)`, that give the model about the `wanted` elements, each `(k,)`.

    The free ones are taken as they are, and the names that ties add are solved for from `start`.
    `ends`, `(2, n)`, are equal for what is known.
    """
    own = [wanted.get(name, at) for name, at in zip(layout.names, start, strict=True)]
    points = np.column_stack(np.broadcast_arrays(*own, *wanted.values())[: len(own)]).clip(*ends)
    is_open = np.isin(layout.names, layout.added) & (ends[0] < ends[1])
    unknown = {name for name, one in zip(layout.names, is_open, strict=True) if one}
    shapes = {n: () for n in layout.tied if n in wanted and unknown & {*layout.only(n).names}}
    if not shapes:
        return points
    ties = {name: replace(tie, limits=(-np.inf, np.inf)) for name, tie in layout.tied.items()}
    part = Layout(shapes, layout.fixed, ties)
    at = [layout.names.index(name) for name in part.names]
    evaluator = VerifiedEvaluator(echo(part), points[0, at], ends[:, at])
    # Many orders of the components ask for the same.
    table = np.column_stack([points[:, at], *(wanted[name] for name in shapes)])
    table, rows = np.unique(table, axis=0, return_inverse=True)
    for row in table:
        point, target = row[: len(at)], row[len(at) :]
        limits = np.where(is_open[at], ends[:, at], point)
        found = _fitted(evaluator, target, 1 / (abs(target) + (target == 0)), point[None], limits)
        point[:] = found[0][0]
    points[:, at] = table[rows, : len(at)]
    return points


@np.errstate(all="ignore")
def best_order(
    response: Response,
    guessed: Mapping[str, float],
    y: Array,
    weights: Array,
    ends: Array,
    start: Array,
) -> Array:
    """The best point, `(n,)`, from the `guessed` elements. Ties tell like components apart, which a
    guess does not, so their orders compete in a rough fit to `y`.
    """
    layout, wanted = response.layout, {name: np.array([at]) for name, at in guessed.items()}
    for names in getattr(response.model, "exchangeable", ()):
        members = [layout.members[name] for name in names]
        if not all(name in wanted or name in layout.fixed for own in members for name in own):
            continue
        size = len(next(iter(wanted.values())))
        orders = np.array([*islice(permutations(range(len(members[0]))), MOST_ORDERS // size)])
        wanted = {name: np.repeat(values, len(orders)) for name, values in wanted.items()}
        for own in members:
            values = np.array([{**layout.fixed, **guessed}[name] for name in own])
            wanted |= zip(own, np.tile(values[orders].T, size), strict=True)
    points = solved(layout, wanted, start, ends)
    if len(points) == 1:
        return points[0]
    evaluator = VerifiedEvaluator(response, points[0], ends)
    misfits = [np.linalg.norm((evaluator.values(one[None]) - y) * weights) for one in points]
    points, costs = _fitted(evaluator, y, weights, points[np.argsort(misfits)[:MOST_FITTED]], ends)
    # Of orders that fit alike the first is taken, so that rounding does not choose the labels.
    return points[np.argmax(costs <= costs.min() * (1 + 0.1 / len(y)))]


def require_new_names(response: Response, start: Array) -> None:
    """A name that the model derives, such as a peak's height, would be mistaken for that."""
    layout = response.layout
    derived = derived_by(response.model, layout.unpack(start)) if layout.added else {}
    for name in derived.keys() & {*layout.added}:
        raise InputError(
            f"A tie reads {name}, which the model derives from its parameters. Write the tie in "
            "those, or if you mean a new parameter, give it another name."
        )


def _fitted(
    evaluator: VerifiedEvaluator, y: Array, weights: Array, points: Array, ends: Array
) -> tuple[Array, Array]:
    def linearise(points: Array) -> tuple[Array, Array]:
        values, jacobian = evaluator.linearise(points)
        return (values - y) * weights, jacobian * weights * (ends[0] < ends[1])[:, None]

    return rough_fits(linearise, points, ends, lambda p: 0 * p + np.inf, 1e-3, 20)
