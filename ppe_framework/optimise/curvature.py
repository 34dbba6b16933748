"""Bates and Watts' (1988, chapter 7) root-mean-square relative curvatures."""

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.likelihood.likelihood import LARGE, Likelihood
from ppe_framework.optimise.approximation import Approximation

ACCEPTABLE = 0.3  # their guideline for a curvature times the root of F
MAX_VALUES = 20_000_000  # second derivatives held at once
COSTLY_PARAMETERS = 10


def curvature_checks(likelihood: Likelihood, found: Approximation) -> dict[str, Check]:
    """The two curvatures, unless they would cost more than the fit or reach past a bound."""
    from scipy.special import chdtri, fdtri

    size, length = len(found.centre), likelihood.size
    costly = likelihood.is_costly and (size > COSTLY_PARAMETERS or length > LARGE)
    if costly or size**2 * length > MAX_VALUES or not all(n.additive for n in likelihood.noises):
        return {}
    weights = likelihood.weights(found.levels)
    rounding = np.finfo(float).eps * np.linalg.norm(found.centre / np.abs(np.diag(found.root)))
    step = float(np.clip(3 * rounding**0.25, 0.1 if likelihood.is_costly else 0.01, 3))
    first, second = np.triu_indices(size)
    axes = found.root.T
    shifts = step * np.where((first == second)[:, None], axes[first], axes[first] + axes[second])
    points = found.centre + np.vstack([np.zeros(size), shifts, -shifts])
    if ((points < found.lower) | (points > found.upper)).any():
        return {}
    residuals = likelihood.residuals(points) * weights
    if not np.isfinite(residuals).all():
        return {}
    high, low = np.split(residuals[1:] - residuals[0], 2)
    bends = (high + low) / step**2
    pure, mixed = bends[first == second], first != second
    bends[mixed] = (bends[mixed] - pure[first[mixed]] - pure[second[mixed]]) / 2
    tangent = np.linalg.qr((high - low)[first == second].T)[0]
    along = bends @ tangent
    dof = found.dofs.sum()
    f_value = fdtri(size, dof, 0.95) if dof else chdtri(size, 0.05) / size
    checks = {}
    for name, part, cause in (
        ("intrinsic", bends - along @ tangent.T, "The model's surface is curved"),
        ("parameter_effects", along, "The model is far from linear in these parameters"),
    ):
        squares = ((part**2).sum(axis=1) * (1 + mixed)).sum()
        value = np.sqrt((2 * squares + (part[~mixed].sum(axis=0) ** 2).sum()) / (size + 2))
        scaled = value * np.sqrt(f_value)
        message = (
            f"Bates and Watts' {name.replace('_', '-')} curvature is {value:.4f}, or {scaled:.4f} "
            "over the 95% region."
        )
        if scaled > ACCEPTABLE:
            message += f" {cause}, so linear intervals may mislead."
        checks[f"{name}_curvature"] = Check(value, scaled <= ACCEPTABLE, message)
    return checks
