"""Least squares for many trial sets of components at once, with the amplitudes solved for.

This is Golub and Pereyra's variable projection. Throughout, k trials have n components, each with
b amplitudes and p parameters of form, on m values. `limits` is `(2, n or 1, b + p)`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ppe_framework.plugin import Array, rough_fits
from ppe_models.sample import Sample

RIDGE, HOLD = 1e-12, 1e12  # on the diagonal of a normal matrix of unit curves, if free or held
NUDGE = 1e-5  # of a unit, as the step of a difference: bias against rounding
STEPS = 40  # more would finish a slow fit, which the search does anyway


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


def solve(curves: Array, y: Array, limits: Array, ridge: float = 0.0) -> Solved:
    """The amplitudes of `(k, j, m)` curves. Those that would leave `(2, j)` are held there."""
    normal = curves @ curves.swapaxes(1, 2)
    squares = normal.diagonal(axis1=1, axis2=2)
    scale = np.where((squares > 1e-280) & (squares < 1e280), squares**-0.5, 0)
    normal = np.where(np.isfinite(normal), normal * scale[:, None] * scale[..., None], 0)
    pull, identity = curves @ y * scale, np.eye(curves.shape[1])
    held = limits[:1] == limits[1:]
    amplitudes = np.where(held, limits[0], 0)
    while True:
        inverse = np.linalg.inv(normal + identity * np.where(held, HOLD, RIDGE + ridge)[:, None])
        pulled = pull + HOLD * held * amplitudes / (scale + (scale == 0))
        free = np.vecdot(inverse, pulled[:, None]) * scale
        amplitudes = np.where(held, amplitudes, np.minimum(np.maximum(free, limits[0]), limits[1]))
        if not (outside := ~held & (np.abs(free - amplitudes) > 0)).any():
            return Solved(amplitudes, y - (amplitudes[:, None] @ curves)[:, 0], inverse, scale)
        held = held | outside


def refine(
    family: Family, sample: Sample, forms: Array, limits: Array, tolerance: float
) -> tuple[Array, Array]:
    """The forms and costs from `(k, n, p)`, once under `tolerance` of a cost is left to gain.

    The fit is in the logarithms of the scales.
    """
    (_, size, p), is_log = forms.shape, family.logarithmic
    limits = np.broadcast_to(limits, (2, size, limits.shape[-1]))
    low, high = limits[..., -p:]

    def points_of(forms: Array) -> Array:
        return np.where(is_log, np.log(np.maximum(forms, 1e-300)), forms).reshape(-1, size * p)

    def forms_of(points: Array) -> Array:
        points = points.reshape(-1, size, p)
        return np.where(is_log, np.exp(points), points)

    def units(points: Array) -> Array:
        return np.where(is_log, 1, family.units(sample.x, forms_of(points))).reshape(points.shape)

    def linearise(points: Array) -> tuple[Array, Array]:
        return _projected(family, sample, forms_of(points), limits[..., :-p].reshape(2, -1))

    ends = points_of(limits[..., -p:])
    points, costs = rough_fits(linearise, points_of(forms), ends, units, tolerance, STEPS)
    return forms_of(points).clip(low, high), costs


def _projected(family: Family, sample: Sample, forms: Array, limits: Array) -> tuple[Array, Array]:
    """The residuals at the best amplitudes, and Kaufman's Jacobian: the slopes at fixed amplitudes,
    less their projection on the curves. A ridge's charge is one more residual.
    """
    count, size, p = forms.shape
    nudges = NUDGE * family.units(sample.x, forms)
    nudges = (forms + np.maximum(nudges, np.spacing(np.abs(forms)))) - forms
    around = forms[:, :, None] + nudges[:, :, None] * np.eye(p + 1, p, -1)
    every = sample.prepared(family.sketch(sample.x, around))  # (k, n, 1 + p, b, m)
    curves = every[:, :, 0].reshape(count, -1, len(sample.x))
    found = solve(curves, sample.y, limits, sample.ridge)
    per_nudge = np.where(family.logarithmic, forms, 1) / nudges
    weights = found.amplitudes.reshape(count, size, 1, -1) * per_nudge[..., None]
    slopes = np.einsum("knpb,knpbm->knpm", weights, every[:, :, :1] - every[:, :, 1:])
    slopes = slopes.reshape(count, size * p, -1)
    overlap = slopes @ curves.swapaxes(1, 2) * found.scale[:, None]
    slopes -= (overlap @ found.inverse * found.scale[:, None]) @ curves
    if not sample.ridge:
        return found.residuals, slopes
    charge = np.sqrt(sample.ridge * np.vecdot(found.amplitudes**2, np.vecdot(curves, curves)))
    return np.column_stack([found.residuals, charge]), np.dstack([slopes, 0 * slopes[..., 0]])
