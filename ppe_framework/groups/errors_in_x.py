"""Errors in x for a population. Each row's x is adjusted as in any fit, at its group's values."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.adjusted import ADJUSTING_COST, AdjustedTerm
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.response import Response
from ppe_framework.models.sets import Ragged
from ppe_framework.problem.grouping import GroupedDataset


def are_rows_apart(dataset: GroupedDataset) -> bool:
    """Whether each row has one value of y, and errors of its own."""
    is_vector = dataset.observations.shape == (dataset.observations.size,)
    return is_vector and not any(one and one.correlated for one in (dataset.noise, dataset.x_noise))


class RowByRow:
    """An evaluator whose points hold every group's parameters in turn, `(k, g p)`."""

    def __init__(self, dataset: GroupedDataset, sets: Array, limits: Array) -> None:
        first = Observations(dataset.observations.values[:1])
        row = Response(dataset.model, dataset.layout, x := dataset.x[:1], first)
        self.sets, self.size = sets, len(start := dataset.grouping.parameters.start)
        self.row = VerifiedEvaluator(row, start, limits, inputs=x)

    def values(self, points: Array, inputs: Array) -> Array:
        return self.row.values(*self._rows(points, inputs)).reshape(len(points), -1)

    def slopes(self, points: Array, inputs: Array) -> Array:
        """Of each row in its own group's parameters, `(k, p, m)`."""
        slopes = self.row.linearise(*self._rows(points, inputs))[1]
        return slopes.reshape(len(points), -1, self.size).swapaxes(1, 2)

    def _rows(self, points: Array, inputs: Array) -> tuple[Array, Array]:
        own = points.reshape(len(points), -1, self.size)[:, self.sets]
        return own.reshape(-1, self.size), inputs.reshape(-1, 1, *inputs.shape[2:])


class AdjustedCurves(Ragged):
    """Values that lie as many standard deviations from y as the adjusted residuals are long."""

    def __init__(self, dataset: GroupedDataset, near: Array, limits: Array) -> None:
        super().__init__(dataset, dataset.grouping.labels, near, limits)
        self.term, self.rows = (
            AdjustedTerm(dataset.plain, near, *limits),
            RowByRow(dataset, self.sets, limits),
        )
        self.term.evaluator = self.rows  # type: ignore[assignment]
        self.y, self.sigma = dataset.observations.values - dataset.noise.mean, dataset.noise.sigma

    @property
    def cost(self) -> float:
        return ADJUSTING_COST * super().cost

    def linear_parameters(self, point: Array) -> Array:
        return self.term.linear_parameters(point)

    def values(self, points: Array) -> Array:
        residuals = self.term.compare(self._flat(points), self.term.data)[0]
        return (self.y + self.sigma * residuals).reshape(*points.shape[:-2], -1)

    def linearise(self, points: Array) -> tuple[Array, Array]:
        residuals, inputs, _, widths = self.term._adjust(flat := self._flat(points), self.term.data)
        slopes = self.rows.slopes(flat, inputs.reshape(len(flat), *self.term.inputs.shape))
        slopes = slopes * (self.sigma / widths[..., 0, 0])[:, None]
        values, shape = self.y + self.sigma * residuals, points.shape[:-2]
        return values.reshape(*shape, -1), slopes.reshape(*shape, *slopes.shape[1:])

    def log_volume(self, points: Array) -> float:
        """What takes the log density of such values to that of y, at `(g, p)`."""
        return float(self.term.log_volume(points.ravel()) + np.log(self.sigma).sum())

    @staticmethod
    def _flat(points: Array) -> Array:
        return points.reshape(-1, points.shape[-2] * points.shape[-1])
