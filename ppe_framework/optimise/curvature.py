"""Bates and Watts' (1988, chapter 7) root-mean-square relative curvatures."""

import numpy as np
from scipy.special import chdtri, fdtri

from ppe_framework.base.checks import Check
from ppe_framework.base.linear_algebra import covariance_root, lengths, triangle
from ppe_framework.likelihood.likelihood import LARGE, Likelihood
from ppe_framework.optimise.approximation import Approximation

ACCEPTABLE = 0.3  # their guideline for a curvature times the root of F
AFFORDABLE = 2_000_000  # the cost of the second derivatives, as an `Evaluator` counts it


def curvature_checks(
    likelihood: Likelihood, found: Approximation, judged: bool
) -> dict[str, Check]:
    """The two curvatures, unless they would cost more than the fit or reach past a bound.

    Unless they are `judged`, they pass whatever they are.
    """
    size = len(found.centre)
    costly = size * (size + 1) * likelihood.cost > AFFORDABLE or likelihood.size > LARGE
    if costly or not likelihood.is_additive:
        return {}
    weights = likelihood.weights(found.levels)
    axes = found.root.T
    rounding = np.finfo(float).eps * lengths(found.centre / axes.diagonal())
    step = min(max(3 * float(rounding) ** 0.25, 0.01 if likelihood.is_batched else 0.1), 3)
    first, second = np.nonzero(np.arange(size)[:, None] <= np.arange(size))
    mixed = first != second
    shifts = step * (axes[first] + axes[second] * mixed[:, None])
    points = found.centre + np.concatenate([0 * shifts[:1], shifts, -shifts])
    if ((points < found.lower) | (points > found.upper)).any():
        return {}
    residuals = likelihood.residuals(points) * weights
    if not np.isfinite(residuals).all():
        return {}
    high, low = (residuals[1:] - residuals[0]).reshape(2, len(shifts), -1)
    bends = (high + low) / step**2
    pure = bends[~mixed]
    bends[mixed] = (bends[mixed] - pure[first[mixed]] - pure[second[mixed]]) / 2
    slopes = (high - low)[~mixed]
    tangent = slopes.T @ covariance_root(triangle(slopes))
    along = bends @ tangent
    dof = found.dofs.sum()
    f_value = fdtri(size, dof, 0.95) if dof else chdtri(size, 0.05) / size
    checks = {}
    for name, part, cause in (
        ("intrinsic", bends - along @ tangent.T, "The model's surface is curved"),
        ("parameter_effects", along, "The model is far from linear in these parameters"),
    ):
        squares = np.vecdot(part, part) @ (1.0 + mixed)
        value = np.sqrt((2 * squares + lengths(~mixed @ part) ** 2) / (size + 2))
        scaled = value * np.sqrt(f_value)
        message = (
            f"Bates and Watts' {name.replace('_', '-')} curvature is {value:.4f}, or {scaled:.4f} "
            "over the 95% region."
        )
        if fails := judged and scaled > ACCEPTABLE:
            message += f" {cause}, so linear intervals may mislead."
        checks[f"{name}_curvature"] = Check(value, not fails, message)
    return checks
