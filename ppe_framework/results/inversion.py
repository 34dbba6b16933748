"""`invert`: the x that gave a new reading, as in a calibration."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.observations import Observations
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results import readings
from ppe_framework.results.curves import Shifted, evaluate
from ppe_framework.results.inputs import Abscissa
from ppe_framework.results.prediction import Prediction
from ppe_framework.results.propagation import Propagation
from ppe_framework.results.quantities import Extra, Function, centre_of
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.roots import follow, only_solution


def invert(
    result: Record,
    dataset: Dataset,
    y: Any,
    sigma: Any,
    level: float,
    within: Any,
    group: Any,
    output: int | None,
) -> Prediction:
    require_level(level)
    abscissa, observations = Abscissa.of(dataset), dataset.observations
    if abscissa is None or np.ptp(observations.sizes):
        raise UnsupportedError("invert needs a model of one real predictor. Use derive instead.")
    width = int(observations.sizes[0])
    output = 0 if output is None and width == 1 else output
    if not isinstance(output, int | np.integer) or not 0 <= output < width:
        raise InputError(f"Say which of an observation's values was read: output=0 to {width - 1}.")
    with np.errstate(all="ignore"):
        target, extra = _reading(result, dataset, y, sigma, group, output)
        inverse = Inverse(result, dataset, abscissa, output, target, extra, within)
        propagation = Propagation(result, level, 1)
        table = propagation(inverse)
    if not np.isfinite(table[2:4]).all():
        raise InputError(
            f"The reading {target:g} does not determine x: within its uncertainty, the curve may "
            f"never reach it. {table[5, 0]:.1%} of the draws have no solution, so the interval is "
            f"[{table[2, 0]:.4g}, {table[3, 0]:.4g}]."
        )
    return Prediction.of(table, (), level, propagation.notes(table[5], "x"))


class Inverse:
    """The x at which the curve is `target` plus the extra input, on the estimate's own branch.

    Where that branch ends first, x is infinite, in the direction in which it was sought.
    """

    size = 1

    def __init__(
        self,
        result: Record,
        dataset: Dataset,
        abscissa: Abscissa,
        output: int,
        target: float,
        extra: Extra,
        within: Any,
    ) -> None:
        self.output, self.target, self.extra = output, target, extra
        centre, used = centre_of(result), ~dataset.observations.unused
        known = abscissa.values[used]
        whole = dataset.observations.conform(evaluate(result, dataset, dataset.x, centre))
        single = Shifted.of(dataset, abscissa, np.zeros(1), np.ones(1))
        single = replace(single, model=Forgiving(single.model))
        self.curve = Function(result, single, whole[:1], np.append(centre[:-1], known.mean()))
        self.batched = self.curve.batched

        def at(x: Array) -> Array:
            return self._curve_at(np.tile(centre, (len(x), 1)), x)

        together = np.ascontiguousarray(whole[used]).view(float).reshape(len(known), -1)[:, output]
        some = evenly_spaced(len(known), 7)
        alone = at(known[some])
        wrong = np.abs(alone - together[some]) > 1e-3 * np.ptp(together) + 1e-9 * np.abs(alone)
        if wrong.any() or np.isnan(alone).all():
            raise UnsupportedError(
                "invert needs a model whose value at one x does not depend on the others. Replace "
                "anything like x.mean() or x[0] in the model by its value."
            )
        self.x = only_solution(at, target, known, _range(within))
        self._rise = self.curve.slopes(np.append(centre[:-1], self.x))[output]
        if not (np.isfinite(self._rise).all() and self._rise[-1]):
            raise InputError(f"The curve is flat at x = {self.x:g}, so the reading can't fix x.")

    def __call__(self, points: Array) -> Array:
        def miss(x: Array, rows: Array) -> Array:
            return self._curve_at(points[rows], x) - self.target - points[rows, -1]

        return follow(miss, len(points), self.x, self._rise[-1])[:, None]

    def slopes(self, point: Array) -> Array:
        return np.append(-self._rise[:-1], 1)[None] / self._rise[-1]

    def _curve_at(self, points: Array, x: Array) -> Array:
        return self.curve(np.column_stack([points[:, :-1], x]))[:, self.output]


class Forgiving:
    """A model that has no value wherever it raises, since the x that it is given are ours."""

    def __init__(self, model: Any) -> None:
        self.model, self.parameters = model, model.parameters

    def predict(self, x: Any, values: Any) -> Any:
        try:
            output = self.model.predict(x, values)
        except Exception as error:
            raise ValueError from error
        return output if np.size(output) else np.nan


def _reading(
    result: Record, dataset: Dataset, y: Any, sigma: Any, group: Any, output: int
) -> tuple[float, Extra]:
    """The best estimate of the curve's value from the readings, and its error."""
    y = np.atleast_1d(numeric(y, "y"))
    if y.ndim > 1 or not y.size or y.dtype.kind == "c":
        raise InputError("y must be one real reading, or a list of repeated readings at one x.")
    require(np.isfinite(y), y, "y", "readings must be finite.")
    count, width = len(y), dataset.observations.sizes[0]
    if sigma is not None:
        sigmas = readings.given_scatter(sigma, Observations(y), "sigma").sigma
        weights = (sigmas.min() / sigmas) ** 2 if sigmas.all() else 1.0 * (sigmas == 0)
        std = sigmas.min() / np.sqrt(weights.sum())
        mean = np.resize(readings.common_mean(dataset), width)[output]
        extra = Extra(std, -1, lambda draws, rng: std * readings.normals(len(draws), rng))
        return np.average(y, weights=weights) - mean, extra
    remedy = "Give the reading's own standard deviation, as in sigma=0.1."
    of_outputs = readings.data_scatter(dataset, result.names, width, group, remedy)
    scatter = of_outputs[output : output + 1]
    if scatter.counts:
        require((y >= 0) & (y == y.round()), y, "y", "Poisson readings are whole numbers from 0.")

    def sample(draws: Array, rng: np.random.Generator) -> Array:
        if scatter.counts:  # the posterior of their mean under a flat prior
            return rng.gamma(y.sum() + 1, 1 / count, len(draws)) - y.mean()
        if scatter.shape:
            errors = scatter.shape.sample((len(draws), count), rng)
            return scatter.mean - errors.mean(axis=1).ravel()
        return scatter.std(draws)[:, 0] / np.sqrt(count) * readings.normals(len(draws), rng)

    std = scatter.std(centre_of(result)[:-1], np.maximum(y.mean(keepdims=True), 1 / count))[0]
    return y.mean() - scatter.mean[0], Extra(std / np.sqrt(count), scatter.column[0], sample)


def _range(within: Any) -> Array | None:
    if within is None:
        return None
    ends = numeric(within, "within")
    if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
        raise InputError(f"within is {within!r}, but must be two finite numbers: (low, high).")
    return ends
