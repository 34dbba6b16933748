"""`ml` for many sets under noise with parameters."""

import numpy as np

from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.quadratics import diagonal, taken
from ppe_framework.base.types import Array
from ppe_framework.estimation.many.answers import Answer, doubts_of
from ppe_framework.optimise.fit_checks import TOO_SHORT, interval_shortfall
from ppe_framework.optimise.many.checks import data_checks, near_bounds
from ppe_framework.optimise.many.densities import Densities
from ppe_framework.problem.statement import Problem
from ppe_framework.results.sets.marginals import Closed

FAR = 3  # standard uncertainties from least squares, beyond which a single fit would search again


def whole_maxima(
    problem: Problem,
    densities: Densities,
    limits: Array,
    sets: Array,
    starts: Array,
    failed: dict[str, Array],
) -> Answer:
    """From the model's `starts`, `(n, k)`, inside its `limits`. Some checks have `failed` already.

    The noise's parameters are Student's t in their logarithms or logits. A set is left out if one
    of them is on a limit or uncertain by a factor of e, or if its residuals fail far from its
    start.
    """
    size, noise = len(starts), densities.noise
    lower, upper = stated = np.hstack([limits, problem.support[:, size:]])
    order = [*range(size), *(problem.names.index(p.full_name) for p in densities.parameters)]
    supports = np.hstack([np.full((2, size), [[-np.inf], [np.inf]]), densities.supports])
    limits = linked(stated[:, order], supports)
    points, cov = densities.maxima(sets, starts, limits)
    widths = np.sqrt(diagonal(cov))
    widest = np.where(np.isfinite(supports).any(axis=0), 1, np.inf)[:, None]
    some = np.flatnonzero(
        ((widths < widest) & (points != limits[..., None]).all(axis=0)).all(axis=0)
    )
    sets, starts, points, cov, widths = taken([sets, starts, points, cov, widths], some)

    failed = data_checks(densities, sets, points, size) | {k: v[some] for k, v in failed.items()}
    failed["bounds"] = near_bounds(points, widths, limits) | failed.get("bounds", False)
    is_scaled = any(one.exponent for one in densities.parameters)
    dofs = densities.counts[sets] - size if is_scaled else np.full(len(sets), np.inf)
    has_shape = not all(one.exponent for one in noise.parameters)
    if noise.finite_variance and (has_shape or len(noise.parameters) > 1):
        variances = densities.variances_of_log_std(sets, points, cov).max(axis=0)
        failed["noise"] = interval_shortfall(variances, dofs) > TOO_SHORT

    back = np.argsort(order)
    supports, centre = supports[:, back], unlinked(points.T, supports)[:, back]
    std = widths[back].T / link_slope(centre, supports)
    scale = std * np.sqrt(1 + size / dofs)[:, None]  # a maximum understates the scatter
    marginals = Closed(
        centre, scale, dofs[:, None], lower, upper, supports, cov=cov[back][:, back].T
    )
    answer = Answer(sets, centre, centre, std, marginals, doubts_of(failed, len(sets)))
    is_far = (abs(points[:size] - starts) > FAR * widths[:size]).any(axis=0)
    return answer[np.flatnonzero(~(is_far & failed.get("residuals", False)))]
