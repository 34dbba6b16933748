"""Bates and Watts' (1988, chapter 7) root-mean-square relative curvatures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtri, fdtri

from ppe_framework.base.checks import Check
from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import LARGE, Likelihood
from ppe_framework.optimise.approximation import Approximation

ACCEPTABLE = 0.3  # their guideline for a curvature times the root of F
AFFORDABLE = 2_000_000  # the cost of the second derivatives, as an `Evaluator` counts it
CAUSES = {
    "intrinsic_curvature": "The model's surface is curved",
    "parameter_effects_curvature": "The model is far from linear in these parameters",
}


def curvature_checks(
    likelihood: Likelihood, found: Approximation, judged: bool
) -> dict[str, Check]:
    """The two curvatures, unless they would cost more than the fit or reach past a bound.

    Unless they are `judged`, they pass whatever they are.
    """
    size, weights = len(found.centre), likelihood.weights(found.levels)
    if not (likelihood.is_additive and is_affordable(size, likelihood.cost, likelihood.size)):
        return {}
    values = relative_curvatures(
        lambda points: likelihood.residuals(points) * weights,
        found.centre,
        found.root.T,
        np.array([found.lower, found.upper]),
        likelihood.is_batched,
    )
    checks, radius = {}, region_radius(size, found.dofs.sum())
    for (name, cause), value in zip(CAUSES.items(), values, strict=True):
        scaled = value * radius
        words = name.removesuffix("_curvature").replace("_", "-")
        message = (
            f"Bates and Watts' {words} curvature is {value:.4f}, or {scaled:.4f} over the 95% "
            "region."
        )
        if fails := judged and scaled > ACCEPTABLE:
            message += f" {cause}, so linear intervals may mislead."
        checks[name] = Check(value, not fails, message)
    return checks if np.isfinite(values).all() else {}


def is_affordable(size: int, cost: float, count: int) -> bool:
    return size * (size + 1) * cost <= AFFORDABLE and count <= LARGE


def region_radius(size: int, dof: Any) -> Any:
    """The root of F at 95%. A `dof` of 0 stands for known noise."""
    return np.sqrt(np.where(dof, fdtri(size, dof, 0.95), chdtri(size, 0.05) / size))


def relative_curvatures(
    residuals: Callable[[Array], Array], centre: Array, axes: Array, limits: Array, is_smooth: bool
) -> Array:
    """The intrinsic and the parameter-effects curvature, `(2, ...)`, at `centre`, `(..., n)`.

    They are the parts of the second differences of the whitened `residuals`, `(..., s, n)` to
    `(..., s, m)`, across and along the tangent plane. The rows of `axes` are a triangular root of
    the covariance. A model that `is_smooth` to rounding gets a shorter step. Both are NaN where the
    stencil would pass the `limits`.
    """
    size = centre.shape[-1]
    rounding = np.finfo(float).eps * lengths(centre / axes.diagonal(axis1=-2, axis2=-1))
    step = np.fmin(np.fmax(3 * rounding**0.25, 0.01 if is_smooth else 0.1), 3)[..., None, None]
    first, second = np.nonzero(np.arange(size)[:, None] <= np.arange(size))
    mixed = first != second
    shifts = (axes[..., first, :] + axes[..., second, :] * mixed[:, None]) * step
    points = centre[..., None, :] + np.concatenate([0 * shifts[..., :1, :], shifts, -shifts], -2)
    inside = points.clip(*limits)
    table = residuals(inside)
    table = table[..., 1:, :] - table[..., :1, :]
    high, low = table[..., : len(first), :], table[..., len(first) :, :]
    bends = (high + low) / step**2
    pure = bends[..., ~mixed, :]
    bends[..., mixed, :] -= pure[..., first[mixed], :] + pure[..., second[mixed], :]
    bends[..., mixed, :] /= 2
    slopes = np.where(np.isfinite(high + low), high - low, 0)[..., ~mixed, :]
    tangent = slopes.mT @ covariance_root(triangle(slopes))
    along = bends @ tangent
    squares = [
        2 * np.vecdot(part, part) @ (1.0 + mixed) + lengths(~mixed @ part) ** 2
        for part in (bends - along @ tangent.mT, along)
    ]
    return np.where(
        (inside == points).all(axis=(-2, -1)), np.sqrt(squares) / (size + 2) ** 0.5, np.nan
    )
