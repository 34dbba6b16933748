"""Least squares for many trial sets of components at once, with the amplitudes solved for.

This is Golub and Pereyra's variable projection. Throughout, k trials have n components, each with
b amplitudes and p parameters of form, on m values. `limits` is `(2, n or 1, b + p)`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ppe_framework.plugin import Array
from ppe_models.sample import Sample

RIDGE, HOLD = 1e-12, 1e12  # on the diagonal of a normal matrix of unit curves
NUDGE = 1e-5
STEPS = 40


class Family(Protocol):
    """Curves that a few parameters of form describe."""

    @property
    def logarithmic(self) -> Array:
        """Which of those are positive scales, `(p,)`."""

    def sketch(self, x: Array, forms: Array) -> Array:
        """`(..., p)` to the curves that the amplitudes multiply, `(..., b, m)`."""

    def units(self, x: Array, forms: Array) -> Array:
        """The change in each of `(..., p)` that alters a curve markedly."""


class Solved(NamedTuple):
    """`inverse` is that of the normal matrix of the curves, each multiplied by its `scale`."""

    amplitudes: Array
    residuals: Array
    inverse: Array
    scale: Array


class Trials(NamedTuple):
    forms: Array  # (k, n, p)
    amplitudes: Array  # (k, n, b)
    costs: Array


def solve(curves: Array, y: Array, limits: Array, ridge: float = 0.0) -> Solved:
    """The amplitudes of `(k, j, m)` curves. Those that would leave `(2, j)` are held there."""
    normal = curves @ curves.swapaxes(1, 2)
    squares = normal.diagonal(axis1=1, axis2=2)
    scale = np.where((squares > 1e-280) & (squares < 1e280), squares**-0.5, 0)
    normal = np.nan_to_num(normal * scale[:, None] * scale[..., None], posinf=0, neginf=0)
    pull, identity = curves @ y * scale, np.eye(curves.shape[1])
    held = np.broadcast_to(limits[0] == limits[1], pull.shape)
    amplitudes = np.where(held, limits[0], 0)
    while True:
        inverse = np.linalg.inv(normal + identity * np.where(held, HOLD, RIDGE + ridge)[:, None])
        pulled = pull + np.where(held & (scale > 0), HOLD * amplitudes / scale, 0)
        free = (inverse @ pulled[..., None])[..., 0] * scale
        amplitudes = np.where(held, amplitudes, free.clip(*limits))
        outside = ~held & ((free < limits[0]) | (free > limits[1]))
        if not outside.any():
            return Solved(amplitudes, y - (amplitudes[:, None] @ curves)[:, 0], inverse, scale)
        held = held | outside


def refine(family: Family, sample: Sample, forms: Array, limits: Array, tolerance: float) -> Trials:
    """Levenberg-Marquardt from `(k, n, p)`, until under `tolerance` of a cost is left to gain."""
    count, size, p = forms.shape
    limits = np.broadcast_to(limits, (2, size, limits.shape[-1]))
    low, high = limits[..., -p:]
    linear, forms = limits[..., :-p].reshape(2, -1), forms.clip(low, high)
    state = _expand(family, sample, forms, linear)
    damping, live = np.full(count, 1e-3), np.arange(count)
    for _ in range(STEPS):
        costs, _, normal, pull = (one[live] for one in state)
        at, towards = forms[live], pull.reshape(-1, size, p)
        free = ~(((at <= low) & (towards <= 0)) | ((at >= high) & (towards >= 0))).reshape(
            pull.shape
        )
        normal, pull = normal * free[:, None] * free[..., None], pull * free
        diagonal = normal.diagonal(axis1=1, axis2=2)
        # A parameter that hardly matters must not take a wild step, and spoil the others'.
        weights = damping[live, None] * diagonal + (1e-3 * costs[:, None] + 1e-300)
        step = np.linalg.solve(normal + np.eye(size * p) * weights[:, None], pull[..., None])[
            ..., 0
        ]
        gain = np.vecdot(step, pull)
        hopeful = (gain > tolerance * costs) & (costs - 30 * gain < state[0].min())
        if not len(live := live[hopeful]):
            break
        at, step = at[hopeful], step[hopeful].reshape(-1, size, p)
        step /= np.maximum(np.abs(step).max(axis=(1, 2), keepdims=True), 1)
        moved = at + step * family.units(sample.x, at)
        moved = np.where(family.logarithmic, at * np.exp(step), moved).clip(low, high)
        trial = _expand(family, sample, moved, linear)
        better = trial[0] < costs[hopeful]
        for old, new in zip((forms, *state), (moved, *trial), strict=True):
            old[live[better]] = new[better]
        damping[live] = np.where(better, damping[live] / 10, np.maximum(damping[live] * 10, 1e-3))
    return Trials(forms, state[1].reshape(count, size, -1), state[0])


class Expansion(NamedTuple):
    """About each trial, with Kaufman's curvature, in the family's units."""

    costs: Array
    amplitudes: Array
    normal: Array
    pull: Array


def _expand(family: Family, sample: Sample, forms: Array, limits: Array) -> Expansion:
    count, size, p = forms.shape
    units = family.units(sample.x, forms)
    nudges = (forms + np.maximum(NUDGE * units, np.spacing(np.abs(forms)))) - forms
    around = forms[:, :, None] + nudges[:, :, None] * np.eye(p + 1, p, -1)
    every = sample.prepared(family.sketch(sample.x, around))  # (k, n, 1 + p, b, m)
    curves = every[:, :, 0].reshape(count, -1, len(sample.x))
    found = solve(curves, sample.y, limits, sample.ridge)
    sums = np.einsum("knb,knpbm->knpm", found.amplitudes.reshape(count, size, -1), every)
    slopes = (sums[:, :, 1:] - sums[:, :, :1]) * (units / nudges)[..., None]
    slopes = slopes.reshape(count, size * p, -1)
    overlap = slopes @ curves.swapaxes(1, 2) * found.scale[:, None]
    slopes -= (overlap @ found.inverse * found.scale[:, None]) @ curves
    normal = slopes @ slopes.swapaxes(1, 2)
    pull = (slopes @ found.residuals[..., None])[..., 0]
    costs = np.vecdot(found.residuals, found.residuals)
    if sample.ridge:
        costs += sample.ridge * np.vecdot(found.amplitudes**2, np.vecdot(curves, curves))
    failed = ~np.isfinite(costs + normal.sum(axis=(1, 2)))
    costs[failed], normal[failed], pull[failed] = np.inf, 0, 0
    return Expansion(costs, found.amplitudes, normal, pull)
