"""`predict`: the curve or a new reading at any x, in pieces where the model allows that."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.data.rows import row_count, with_columns
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results import readings
from ppe_framework.results.curves import Curve, Shifted, evaluate
from ppe_framework.results.inputs import Abscissa, like_data
from ppe_framework.results.prediction import UNDEFINED, Prediction
from ppe_framework.results.propagation import Propagation
from ppe_framework.results.quantities import Extra, Function, centre_of
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.storage.models import with_models
from ppe_framework.results.storage.values import is_whole

PIECE_VALUES = 1_500_000  # values times the fewest draws, or times the parameters


def chosen_dataset(result: Record, index: int | None, model: Any = None) -> tuple[Record, Dataset]:
    """The data set that the user means, and the result with any `model` in its place."""
    count = len(result.stated_problem.datasets)
    if index is None and count > 1:
        raise InputError(f"This is a joint fit. Say which data set: dataset=0 to {count - 1}.")
    index = 0 if index is None else index
    if not isinstance(index, int | np.integer) or not -count <= index < count:
        raise InputError(f"dataset is {index!r}, but must be a number from 0 to {count - 1}.")
    if model is not None:
        result = with_models(result, [model if i == index % count else None for i in range(count)])
    return result, result.stated_problem.datasets[index]


def predict(
    result: Record,
    dataset: Dataset,
    x: Any,
    level: float = 0.95,
    noise: Any = False,
    group: Any = None,
    x_sigma: Any = None,
) -> Prediction:
    require_level(level)
    at_data = x is None
    if at_data and not is_whole(dataset.x):
        raise InputError("The data's x was a Python object, which the file does not hold. Pass x.")
    x, single = (dataset.x, False) if at_data else like_data(x, dataset)
    if row_count(x, dataset.row_axis) == 0:
        raise InputError("x is empty. Give at least one place to predict at.")
    curve = Curve(result, dataset)
    placed = dataset if at_data else curve.at(x)
    output = evaluate(result, placed, x, centre_of(result))
    if at_data:
        output = dataset.observations.conform(output)
    reading = _reading(result, dataset, Observations(np.zeros_like(output)), noise, group, at_data)
    propagation = Propagation(result, level, output.size * (1 + (output.dtype.kind == "c")))
    drawn = result.approximation is None or result.posterior_draws is not None
    drawn |= reading is not None and not reading.is_gaussian
    each = propagation.least_draws if drawn else len(result.names)
    # One standard normal moves every x, since each prediction is summarised by itself.
    extra = None if x_sigma is None else Extra.normal(1.0)
    tables, done = [], 0
    with np.errstate(all="ignore"):
        for piece, part in _pieces(curve, placed, x, output, PIECE_VALUES // each, x_sigma):
            function = Function(result, piece, part, centre_of(result), extra)
            tables.append(propagation(function, reading and reading[done : done + function.size]))
            done += function.size
    table = np.hstack(tables)
    undefined = table[UNDEFINED, dataset.observations.kept] if at_data else table[UNDEFINED]
    if (undefined == 1).all():
        raise InputError("The model has no finite value at this x. Check where it is defined.")
    shape = output.shape[1:] if single and len(output) == 1 else output.shape
    return Prediction.of(table, shape, level, propagation.notes(undefined, "The model"))


def _pieces(
    curve: Curve, placed: Dataset, x: Any, output: Array, most: int, x_sigma: Any
) -> Iterator[tuple[Dataset, Array]]:
    """Parts of `placed`, with their parts of `output`, if the model gives the same for them."""
    axis, parts = curve.axis, [slice(None)]
    if output.size > most and row_count(x, axis) == len(output) and curve.is_rowwise(x):
        parts = list(chunks(len(output), output[0].size, most))
    columns = curve.columns(x)
    if x_sigma is None:
        for rows in parts:
            part = {name: column[rows] for name, column in columns.items() if len(parts) > 1}
            yield replace(placed, x=with_columns(x, part, axis) if part else x), output[rows]
        return
    abscissa = Abscissa.of(curve.dataset)
    if abscissa is None:
        raise InputError("x_sigma needs a model of one real predictor.")
    values = columns[abscissa.name]
    sigma = readings.given_scatter(x_sigma, Observations(np.zeros(len(values))), "x_sigma").sigma
    if not curve.is_rowwise(x):
        placed = curve.at(abscissa.as_x(np.append(values - 3 * sigma, values + 2.5 * sigma)))
    for rows in parts:
        yield Shifted.of(placed, abscissa, values[rows], sigma[rows]), output[rows]


def _reading(
    result: Record, dataset: Dataset, new: Observations, noise: Any, group: Any, at_data: bool
) -> readings.Scatter | None:
    is_flag = noise is None or isinstance(noise, bool | np.bool_)
    if group is not None and not (is_flag and noise):
        raise InputError("group= chooses the noise of a new reading, so it needs noise=True.")
    if not is_flag:
        return readings.given_scatter(noise, new, "noise", readings.common_mean(dataset))
    if not noise:
        return None
    if at_data and group is None and (own := readings.own_scatter(dataset, result.names)):
        return own
    remedy = "Give the new reading's own standard deviation, as in noise=0.1."
    return readings.data_scatter(dataset, result.names, new.size, group, remedy)
