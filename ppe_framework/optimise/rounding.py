"""Find the points at which rounding scrambles a model, so that it can fit noise by luck.

That happens to 1 - exp(-t/tau) at a tau of 1e15, and to a sine at a phase of 1e16. The model's
values there no longer follow its own Jacobian over a small step.
"""

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.likelihood.predictions import ModelValues
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective

FAR = 1e4  # the factor from its start beyond which a parameter is worth this test's 2 n calls
STEP = 0.01  # in units of the noise, and at most that share of a parameter
MISS = 0.3  # of the predicted change: more than a smooth model's curvature gives over that step


def is_scrambled(objective: Objective, found: Local) -> bool:
    """At one point. A true jump, as in `x > c`, lies to one side only, and passes."""
    likelihood, point = objective.likelihood, found.points
    is_far = _directions(objective, point) != 0
    if likelihood.is_bare or not is_far.any():
        return False
    model = ModelValues.in_noise_units(likelihood, found.levels)
    slopes = model.jacobian(point[None])[0, is_far]
    steps = STEP * np.fmin(1 / lengths(slopes), np.abs(point[is_far]))
    shifts = steps[:, None] * np.eye(len(point))[is_far]
    centre, *moved = model.values(objective.clip(point + np.vstack([0 * point, shifts, -shifts])))
    expected = steps[:, None] * slopes
    misses = lengths(np.reshape(moved - centre, (2, *slopes.shape)) - [expected, -expected])
    # An integrator's own error, and the rounding of exact data, are no luck.
    usual = (1e-8 + 100 * likelihood.derivative_errors.max()) * lengths(centre) + STEP**2
    return bool((np.fmin(*misses) > MISS * lengths(expected) + usual).any())


def retreat(objective: Objective, point: Array) -> Array:
    """Most of the way back to the start in logarithms, with far parameters keeping their ratios."""
    powers, start = _directions(objective, point), objective.likelihood.parameters.start
    decades = np.abs(np.log10(np.abs(point / np.where(start, start, 1)))[powers != 0]).min()
    return objective.clip(point / 10 ** (0.7 * decades * powers))


def _directions(objective: Objective, point: Array) -> Array:
    """1 for each of the model's parameters that is far above its start, and -1 if far below."""
    parameters = objective.likelihood.parameters
    ratios = np.abs(point / np.where(parameters.start, parameters.start, 1))
    return (1 * (ratios > FAR) - ((ratios < 1 / FAR) & (point != 0))) * ~parameters.of_noise
