"""Solve for the parameters that enter linearly, so that a search need cover only the others."""

from functools import cached_property

import numpy as np

from ppe_framework.base.limits import within
from ppe_framework.base.linear_algebra import lengths, upper_root
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.models.quotients import displaced
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.objective import Objective

RIDGE = 1e-13  # keeps the equations solvable where two columns are alike, or one is zero
PROJECTED_STEPS = 15  # enough to straighten a valley; the plain descent is quicker from there


def linear_slopes(
    likelihood: Likelihood, points: Array, linear: Array, usual: Array
) -> tuple[Array, Array]:
    """The deviations, and their slopes in the `linear` parameters, of about the `usual` sizes."""
    if likelihood.is_cost_known:
        deviations, jacobian = likelihood.deviations(points)
        return deviations, jacobian[:, linear]
    # A slow model's Jacobian takes calls for every parameter, but a line needs only two points.
    sizes = 0.1 * (np.abs(points) + np.where(usual == 0, 1, np.abs(usual)))
    lower, upper = likelihood.limits
    steps = np.where(upper - points >= points - lower, sizes, -sizes)
    moved = within(points, points + steps, lower, upper)
    stencil = np.concatenate([points[:, None], displaced(points, moved)[:, linear]], axis=1)
    table = likelihood.deviations_alone(np.concatenate(stencil)).reshape(*stencil.shape[:2], -1)
    return table[:, 0], (table[:, 1:] - table[:, :1]) / (moved - points)[:, linear, None]


class VariableProjection:
    """The objective with the `linear` parameters always at their least squares: Golub and
    Pereyra's variable projection, with Kaufman's curvature. Those with a prior are left out.
    """

    def __init__(self, objective: Objective, point: Array, linear: Array | None = None) -> None:
        self.objective, self._point, self._all_linear = objective, point, linear
        self.lower, self.upper, self.caution = objective.lower, objective.upper, objective.caution

    @property
    def all_linear(self) -> Array:
        """With those that have a prior. To find them may take calls of the model, at the point."""
        if self._all_linear is None:
            self._all_linear = self.objective.likelihood.linear_parameters(self._point)
        return self._all_linear

    @cached_property
    def linear(self) -> Array:
        flat = self.objective.likelihood.parameters.flat
        return self.all_linear & flat if self.objective.prior else self.all_linear

    def within(self, objective: Objective) -> "VariableProjection":
        """The same for another `objective` of this model."""
        return VariableProjection(objective, self._point, self._all_linear)

    def approach(self, points: Array) -> Array:
        """A few steps with the linear parameters solved for, which straightens valleys."""
        found = descend(
            self, points, tolerance=0.01, iterations=PROJECTED_STEPS, damping=0.1, rough=True
        )
        return found[0].points

    def project(self, points: Array) -> tuple[Array, Array]:
        """`points`, `(k, n)`, with the linear parameters solved for, and the objective there."""
        if not (self.linear.any() and len(points)):
            return points, self.objective.values(points)
        solved = [
            self._solve(points[rows]) for rows in self.objective.likelihood.batches(len(points))
        ]
        points = self.objective.towards(points, np.concatenate(solved))
        values = self.objective.values(points)
        if len(lost := np.flatnonzero(np.isinf(values))) and not self._is_gaussian:
            points[lost] = np.where(
                self.linear, np.abs(points[lost]), points[lost]
            )  # as counts need
            values[lost] = self.objective.values(self.objective.clip(points[lost]))
        return self.objective.clip(points), values

    def values(self, points: Array) -> Array:
        return self.project(points)[1]

    def local(self, points: Array, rough: bool = False) -> Local:
        """The linear parameters get no curvature, so a descent leaves them to the projection."""
        here = self.objective.local(self.project(points)[0], rough)
        if count := int(self.linear.sum()):
            order = np.argsort(~self.linear, kind="stable")
            root = upper_root(here.root[:, :, order])
            root[:, :count] = 0
            here.root[:, :, order] = root
        return here

    @property
    def _is_gaussian(self) -> bool:
        return self.objective.likelihood.is_additive

    def _solve(self, points: Array) -> Array:
        # Far too large a prediction would swamp the data, so start from nothing where that is safe.
        if self.objective.likelihood.is_batched:
            points = np.where(self.linear, self.objective.clip(0 * points), points)
        likelihood = self.objective.likelihood
        deviations, columns = linear_slopes(likelihood, points, self.linear, self._point)
        scale = lengths(columns)
        scale = np.where((scale > 1e-150) & (scale < np.inf), 1 / scale, 0)
        columns *= scale[..., None]
        normal = np.nan_to_num(columns @ columns.swapaxes(1, 2), posinf=0, neginf=0)
        normal += RIDGE * np.eye(normal.shape[1])
        steps = np.linalg.solve(normal, columns @ deviations[..., None])[..., 0] * scale
        points = points.copy()
        points[:, self.linear] -= np.where(np.isfinite(steps), steps, 0)
        return points
