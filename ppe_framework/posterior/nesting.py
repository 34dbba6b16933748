"""Whether one problem is another with some parameters fixed.

It is judged by the numbers, so the two may be written as different functions with other names.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice, product

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.likelihood.predictions import ModelValues

CANDIDATES = 30, 3000  # for an expensive model, and for a cheap one
EXACT = 1e-7  # the relative difference of two curves, which an integrator's error may exceed
SAME_DENSITY = 1e-4  # for each value
FAR = 1e12  # times its best value, where a parameter stands for infinity
ENDLESS = 1e8  # degrees of freedom, say, at which one noise has become another


def embedding(small: Likelihood, values: Array, large: Likelihood, own: Array) -> Array | None:
    """The values of `large` at which it is `small` at `values`, if it also is so nearby.

    `own` is the best fit of `large`. Both are `(n + g,)`.
    """
    nudges = np.random.default_rng(0).uniform(0.01, 0.03, (2, len(values)))
    limits = small.problem.support
    nearby = np.where(values * (1 + nudges) < limits[1], 1 + nudges, 1 - nudges) * values
    found = []
    for one in (values, *nearby.clip(*limits)):
        point = _same_curve(small, one, large, own)
        found.append(None if point is None else _same_noise(small, one, large, point))
        if found[-1] is None:
            return None
    return found[0]


def _same_curve(small: Likelihood, values: Array, large: Likelihood, own: Array) -> Array | None:
    size, width = len(small.parameters.names), len(large.parameters.names)
    linear = large.linear_parameters(own[:width])
    held = {k: v for one in small.problem.datasets for k, v in one.layout.fixed.items()}
    known = held | dict(zip(small.problem.names, values, strict=True))
    spare = values[:size][~small.linear_parameters(values[:size]) & ~small.parameters.of_noise]
    if not linear.any():
        spare = values[: small.parameters.model_size]
    free = np.flatnonzero(~linear & ~large.parameters.of_noise)
    points = _candidates(
        large, own, free, known, lambda j: [own[j], 0, *spare, 1, -1, 2, FAR * own[j]]
    )
    target, endless = ModelValues(small).values(values[None, :size])[0], np.full(width, np.inf)
    match = ModelValues(large).matched(
        np.where(linear, 0, points[:, :width]), target, linear, np.array([-endless, endless])
    )
    points[:, :width], limits = match.points, large.problem.support
    for exact in (0 * own, *limits):  # rounding must not take a value off a bound
        is_there = linear & (np.abs(points - exact) < 1e-7 * np.abs(own))[:, :width]
        points[:, :width] = np.where(is_there, exact[:width], points[:, :width])
    inside = ((points >= limits[0]) & (points <= limits[1]))[:, :width].all(axis=1)
    tolerance = EXACT + 100 * large.derivative_errors.max() * (not linear.any())
    same = inside & (np.sqrt(2 * match.values) <= min(tolerance, 1e-4) * lengths(target))
    return points[same.argmax()] if same.any() else None


def _same_noise(small: Likelihood, values: Array, large: Likelihood, point: Array) -> Array | None:
    size = small.parameters.model_size
    spare = [*values[size:], 0, 1, ENDLESS, 2]
    for noise in small.noises:
        spare += [np.median(noise.sigma), *(v for v in noise.current.values() if not np.ndim(v))]
    known = dict(zip(small.problem.names, values, strict=True))
    free = np.arange(large.parameters.model_size, len(point))
    points = _candidates(large, point, free, known, lambda _: spare)
    gaps = np.abs(_log_densities(large, points) - _log_densities(small, values[None]))
    return points[np.nanargmin(gaps)] if (gaps < SAME_DENSITY * large.size).any() else None


def _candidates(
    likelihood: Likelihood,
    base: Array,
    free: Array,
    known: Mapping[str, float],
    spare: Callable[[int], Iterable[float]],
) -> Array:
    """`base` with each of the `free` values at what is `known` by its name, or at a `spare` one."""
    names, limits = likelihood.problem.names, likelihood.problem.support
    # A parameter that one problem shares, the other may have for each group.
    stems = {name: name.partition("[")[0] for name in names}
    known = {name: known[stem] for name, stem in stems.items() if stem in known} | dict(known)
    options = []
    for j in free:
        choices = [*([known[names[j]]] if names[j] in known else []), *spare(j)]
        options.append(list(dict.fromkeys(np.clip(choices, *limits[:, j]))))
    named = [one[:1] if names[j] in known else one for j, one in zip(free, options, strict=True)]
    most = likelihood.affordable(*CANDIDATES) // 2
    rows = [
        *islice(product(*named), most),
        *islice(product(*options), most * likelihood.is_batched),
    ]
    points = np.tile(base, (len(rows), 1))
    points[:, free] = np.reshape(rows, (len(rows), len(free)))
    return points


def _log_densities(likelihood: Likelihood, values: Array) -> Array:
    totals = np.empty(len(values))
    for rows in likelihood.batches(len(values)):
        points, levels = np.split(values[rows], [len(likelihood.parameters.names)], axis=1)
        totals[rows] = likelihood.pointwise(points, levels).sum(axis=1)
        totals[rows] += sum(p.term.log_volume(points[:, p.columns]) for p in likelihood.parts)
    return totals
