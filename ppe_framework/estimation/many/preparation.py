"""A block's model, noise and starts as arrays over its sets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.each import Each, mapped, of_set, of_sets, own_parts, with_own
from ppe_framework.data.rows import columns_of
from ppe_framework.estimation.many.blocks import Block, as_read_by
from ppe_framework.estimation.many.plan import Plan
from ppe_framework.models.sets import Stack
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.densities import Densities, densities_of
from ppe_framework.optimise.many.scatter import accepted_sets, scatter_of
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.noise_parameters import split, with_fixed_level


class Prepared(NamedTuple):
    """The sets of `block`, with their `starts`, `(n, k)`, and the parameters' `limits`, `(2, n)`.

    `curves` have their own noise if it `is_least_squares`. If not, they have plain Gaussian noise,
    which serves to find the sets without a signal, and starts for any `densities`.
    """

    block: Block
    curves: Curves
    starts: Array
    limits: Array
    is_least_squares: bool
    densities: Densities | None


def prepare(plan: Plan, block: Block) -> Prepared | None:
    """It leaves out the sets that are stated wrongly, each of which will say so itself."""
    dataset, parameters = plan.problem.datasets[0], plan.problem.parameters
    if dataset.x_noise or dataset.x_errors or own_parts(block.arguments["fixed"]):
        return None
    limits = np.array([parameters.lower, parameters.upper])[:, : parameters.model_size]
    x = _without_gaps(as_read_by(dataset, block.arguments["x"]), block.masked)
    block = replace(block, arguments={**block.arguments, "x": x})
    fixed = dict(block.arguments["fixed"] or {})
    noise = with_fixed_level(block.arguments["noise"], fixed) or Gaussian()
    y, masked, starts = np.ma.getdata(block.y), block.masked, _starts(plan, block)
    if not (is_valid := _are_valid(plan, block, noise, starts, limits)).all():
        return prepare(plan, block[is_valid]) if is_valid.any() else None
    is_plain = dataset.noise.least_squares and len(dataset.noise.levels) < 2
    scatter = scatter_of(noise, y, masked) if is_plain else None
    stack = Stack(dataset, x, y.shape[1:], len(y), plan.seeds[0], limits)
    kept = None if masked is None else ~masked.reshape(len(y), -1)
    kept = kept if kept is None else kept.repeat(stack.size // kept.shape[1], axis=1)
    rough = scatter or scatter_of(Gaussian(), y, masked)
    assert rough is not None
    curves = Curves(stack, rough, kept, _predictors(dataset, stack))
    densities = None if is_plain else densities_of(curves, noise, split(fixed)[1], block.y)
    if not (scatter or densities or (stack.graph and y.ndim == 2)):
        return None
    limits = plan.domain.limits[:, : len(starts)] if stack.graph and not plan.is_local else limits
    return Prepared(block, curves, starts, limits, bool(scatter), densities)


def _are_valid(plan: Plan, block: Block, noise: Any, starts: Array, limits: Array) -> Array:
    dataset, x, masked = plan.problem.datasets[0], block.arguments["x"], block.masked
    is_valid = ((starts.clip(*limits[..., None]) == starts) & np.isfinite(starts)).all(axis=0)
    for part in (part for part in own_parts(x) if part.dtype.kind == "f"):
        is_valid &= np.isfinite(part.reshape(len(part), -1).sum(axis=1))
    counts = block.y[0].size if masked is None else (~masked).reshape(len(block), -1).sum(axis=1)
    is_valid &= counts * (1 + dataset.observations.is_complex) >= len(plan.problem.names)
    # Noise that is correlated, or additive and shared, is bound to the first set alone.
    is_shared = dataset.noise.correlated or (dataset.noise.additive and not own_parts(noise))
    some = slice(1 if is_shared else None)
    is_valid &= accepted_sets(
        of_sets(noise, some), np.ma.getdata(block.y[some]), block[some].masked
    )
    if (require := getattr(dataset.model, "require_unambiguous", None)) and own_parts(x):
        for i in np.flatnonzero(is_valid):
            try:
                require(of_set(x, i), None)
            except InputError:
                is_valid[i] = False
    return is_valid


def _without_gaps(x: Any, masked: Array | None) -> Any:
    """x may be anything where y is masked, but the model is evaluated there too."""

    def filled(part: Any) -> Any:
        values = part.values if type(part) is Each else part
        if not (isinstance(values, np.ndarray) and values.dtype.kind == "f") or masked is None:
            return part
        values = np.ma.filled(values, np.nan)
        if values.shape not in (masked.shape, masked.shape[1:]) or np.isfinite(values).all():
            return part
        values = np.broadcast_to(values, masked.shape).reshape(len(masked), -1)
        gaps = masked.reshape(values.shape)
        first = values[np.arange(len(values)), gaps.argmin(axis=1), None]
        return Each(np.where(gaps & ~np.isfinite(values), first, values).reshape(masked.shape))

    return mapped(filled, x)


def _starts(plan: Plan, block: Block) -> Array:
    parameters, layout = plan.problem.parameters, plan.problem.datasets[0].layout
    starts = np.tile(parameters.start[: parameters.model_size, None], len(block))
    given = block.arguments["start"]
    if type(given) is Each:  # a row for each set, of all the parameters or of the free ones
        rows = given.values.reshape(len(block), -1).T
        names = layout.names if len(rows) == len(layout.names) else layout.elements
        given = dict(zip(names, map(Each, rows), strict=True))
    elif own_parts(given) and not isinstance(given, Mapping):
        given = dict(zip(layout.shapes, given, strict=False))
    own = {k: v for k, v in given.items() if type(v) is Each} if own_parts(given) else {}
    own = {key: value for key, value in own.items() if key in (*layout.shapes, *layout.names)}
    for name, (value, index) in layout.by_element(own, "start").items():
        if name in layout.names:
            values = value.values[(slice(None), *index)] if value.values.ndim > 1 else value.values
            starts[layout.names.index(name)] = np.ravel(values)
    return starts


def _predictors(dataset: Dataset, stack: Stack) -> dict[str, Array]:
    """Those of a single fit, with an entry for each value: `(m,)`, or `(k, m)` if they differ."""
    sizes, axis = stack.response.observations.sizes, dataset.row_axis

    def end_to_end(own: Array) -> Array:
        return np.concatenate(own, axis=axis) if own.ndim > 1 + axis else own[0]

    columns = columns_of(of_set(stack.x, 0), len(sizes), axis)
    for name, x in columns_of(
        with_own(end_to_end, stack.x), stack.count * len(sizes), axis
    ).items():
        columns[name] = x.reshape(stack.count, len(sizes), *x.shape[1:])
    return {name: columns[name].repeat(sizes[0], axis=-1) for name in dataset.predictors}
