"""A block's model, noise and starts as arrays over its sets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import Error, InputError
from ppe_framework.base.types import Array
from ppe_framework.data.each import Each, mapped, of_set, own_parts, with_own
from ppe_framework.estimation.many.blocks import Block, as_read_by
from ppe_framework.estimation.many.plan import Plan
from ppe_framework.models.sets import Stack
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.scatter import refused_sets, scatter_of, suits_batches
from ppe_framework.problem.noise_parameters import with_fixed_level


class Prepared(NamedTuple):
    """The sets of `block`, with their `starts`, `(n, k)`, and the parameters' `limits`, `(2, n)`.

    Unless it `is_answerable`, a fit of them serves only to find those without a signal.
    """

    block: Block
    curves: Curves
    starts: Array
    limits: Array
    is_answerable: bool


def prepare(plan: Plan, block: Block) -> Prepared | None:
    """It leaves out the sets that are stated wrongly, each of which will say so itself."""
    dataset, parameters = plan.problem.datasets[0], plan.problem.parameters
    if (
        dataset.x_noise
        or dataset.x_errors
        or own_parts(block.arguments["fixed"])
        or plan.is_thorough
    ):
        return None
    limits = np.array([parameters.lower, parameters.upper])[:, : parameters.model_size]
    x = as_read_by(dataset, block.arguments["x"])
    block = replace(block, arguments={**block.arguments, "x": _without_gaps(x, block.masked)})
    starts = _starts(plan, block)
    is_valid = (starts.clip(*limits[..., None]) == starts).all(axis=0) & np.isfinite(starts).all(
        axis=0
    )
    for part in own_parts(block.arguments["x"]):
        if part.dtype.kind == "f":
            is_valid &= np.isfinite(part.reshape(len(part), -1).sum(axis=1))
    if (require := getattr(dataset.model, "require_unambiguous", None)) and own_parts(x):
        for i in np.flatnonzero(is_valid):
            try:
                require(of_set(block.arguments["x"], i), None)
            except InputError:
                is_valid[i] = False
    if not is_valid.all():
        return prepare(plan, block[is_valid]) if is_valid.any() else None
    fixed = block.arguments["fixed"]
    noise = with_fixed_level(block.arguments["noise"], dict(fixed or {})) or Gaussian()
    y, masked, scatter = np.ma.getdata(block.y), block.masked, None
    if suits_batches(dataset.noise):
        try:
            scatter = scatter_of(noise, y, masked)
        except (Error, ValueError):
            rest = np.delete(np.arange(len(block)), refused_sets(noise, y, masked))
            return prepare(plan, block[rest]) if 0 < len(rest) < len(block) else None
    is_answerable = bool(scatter) and hasattr(plan.estimator, "estimate_batch")
    stack = Stack(dataset, block.arguments["x"], y.shape[1:], len(y), plan.seeds[0], limits)
    if not (is_answerable or (stack.graph and y.ndim == 2)):
        return None
    has_level = not scatter or bool(dataset.noise.levels)
    scatter = scatter or scatter_of(Gaussian(), y, masked)
    counts = np.full(len(y), stack.size)
    if masked is not None:
        counts -= masked.reshape(len(y), -1).sum(axis=1) * (stack.size // masked[0].size)
    if not (is_valid := counts >= parameters.model_size + has_level).all():
        return prepare(plan, block[is_valid]) if is_valid.any() else None
    if not plan.is_local and stack.graph:
        limits = plan.bands
    assert scatter is not None
    curves = Curves(stack, scatter, counts, has_level, _order(stack, y.shape[1]))
    return Prepared(block, curves, starts, limits, is_answerable)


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
    own = {key: value for key, value in own.items() if key in (*layout.shapes, *layout.elements)}
    for name, (value, index) in layout.by_element(own, "start").items():
        if name in layout.names:
            values = value.values[(slice(None), *index)] if value.values.ndim > 1 else value.values
            starts[layout.names.index(name)] = np.ravel(values)
    return starts


def _order(stack: Stack, rows: int) -> Array | None:
    """That of the values along a single predictor, and of one output after another."""
    parts: list[Any] = []
    mapped(parts.append, with_own(lambda values: values.T, stack.x), frames=True)
    arrays = [np.asarray(part) for part in parts if np.shape(part)[:1] == (rows,)]
    width, order = stack.size // rows, None
    is_single = (
        len(arrays) == 1 and arrays[0].dtype.kind in "iuf" and arrays[0].ndim == 1 + bool(stack.own)
    )
    if is_single and (arrays[0][1:] < arrays[0][:-1]).any():
        order = np.argsort(arrays[0], axis=0, kind="stable")
    if width > 1:
        order = np.arange(rows) if order is None else order
        order = np.concatenate([order * width + column for column in range(width)])
    return order
