"""`predict`: the model at new x, in pieces where the model allows that."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.protocol import Model
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results import readings
from ppe_framework.results.inputs import Abscissa, like_data, row_axis, row_count, take_rows
from ppe_framework.results.prediction import Prediction
from ppe_framework.results.propagation import Propagation
from ppe_framework.results.quantities import EXTRA, Extra, Function, centre_of
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.storage.models import with_models
from ppe_framework.results.storage.values import is_whole

PIECE_VALUES = 1500  # each is held at thousands of draws
FIRST_ORDER_PIECE = 2_000_000  # values times parameters
MOST_UNDIVIDED = 100_000  # values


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
    if row_count(x, row_axis(dataset)) == 0:
        raise InputError("x is empty. Give at least one place to predict at.")
    output = evaluate(result, dataset, x, centre_of(result))
    if at_data:
        output = dataset.observations.conform(output)
    reading = _reading(result, dataset, Observations(np.zeros_like(output)), noise, group, at_data)
    doubts = [] if at_data else _doubts(result, dataset, x, output)
    extra = None
    if x_sigma is not None:
        dataset, x, extra = _with_uncertain_x(dataset, x, x_sigma)
    width = 2 if output.dtype.kind == "c" else 1
    propagation = Propagation(result, level, width * output.size)
    tables, done = [], 0
    with np.errstate(all="ignore"):
        for piece, part in _pieces(result, dataset, x, output, reading):
            function = Function(result, replace(dataset, x=piece), part, centre_of(result), extra)
            tables.append(propagation(function, reading and reading[done : done + function.size]))
            done += function.size
    table = np.hstack(tables)
    undefined = table[5, dataset.observations.kept] if at_data else table[5]
    if (undefined == 1).all():
        raise InputError("The model has no finite value at this x. Check where it is defined.")
    shape = output.shape[1:] if single and len(output) == 1 else output.shape
    return Prediction.of(table, shape, level, (*doubts, *propagation.notes(undefined, "The model")))


def _doubts(result: Record, dataset: Dataset, x: Any, output: Array) -> list[str]:
    """A note if the model's value at one x depends on the others, as with x - x.mean().

    It is no error, since a convolution on a finer grid does too, and is what the user means.
    """
    data = dataset.x
    if not (
        isinstance(x, np.ndarray) and isinstance(data, np.ndarray) and x.ndim == data.ndim == 1
    ):
        return []
    both, where = np.unique(np.concatenate([data, x]), return_inverse=True)
    try:
        together = evaluate(result, dataset, both, centre_of(result))[where]
        apart = np.concatenate([evaluate(result, dataset, data, centre_of(result)), output])
        differs = (np.abs(together - apart) > 0.01 * np.nanmax(np.abs(apart))).any()
    except Exception:  # it takes only certain grids, so this can't be judged
        return []
    note = (
        "The model's value at one x depends on the others, so at new x it is not the fitted "
        "curve. Replace anything like x.mean() or x[0] in the model by its value."
    )
    return [note] if differs else []


def evaluate(result: Record, dataset: Dataset, x: Any, point: Array) -> Array:
    """The model at `x` for a point, `(N + 1,)`, with a constant repeated for each row."""
    values = dict(zip((*result.names, EXTRA), point, strict=True))
    own = np.array([values[name] for name in dataset.layout.names])
    try:
        output = dataset.as_data(dataset.call(dataset.layout.unpack(own), x), own)
    except KeyError as error:
        if hasattr(x, "keys") and error.args and error.args[0] in dataset.x:
            raise InputError(
                f"x has no column {error.args[0]!r}, which the model reads."
            ) from error
        raise
    rows, each = row_count(x, row_axis(dataset)), dataset.observations.shape[1:]
    if rows is not None and (output.size == 1 or (output.shape == each and np.prod(each) > 1)):
        return np.broadcast_to(output.squeeze(), (rows, *output.squeeze().shape))
    one_each = row_count(dataset.x, row_axis(dataset)) == dataset.observations.shape[0]
    if one_each and rows is not None and rows not in output.shape:
        raise InputError(
            f"x has {rows} rows, but the model returns shape {output.shape} for it. To predict, "
            "a model must compute its values from the x that it is given."
        )
    return np.atleast_1d(output)


class Shifted:
    """A model of one predictor, at `x[0] + extra * x[1]`."""

    def __init__(self, model: Model, abscissa: Abscissa) -> None:
        self.model, self.abscissa = model, abscissa
        self.parameters = {**model.parameters, EXTRA: None}

    @classmethod
    def of(cls, dataset: Dataset, abscissa: Abscissa, x: Array, scale: Array) -> Dataset:
        layout = Layout(dataset.layout.shapes | {EXTRA: ()}, dataset.layout.fixed)
        return replace(dataset, model=cls(dataset.model, abscissa), layout=layout, x=(x, scale))

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        own = {name: value for name, value in values.items() if name != EXTRA}
        return self.model.predict(self.abscissa.as_x(x[0] + values[EXTRA] * x[1]), own)


def _with_uncertain_x(dataset: Dataset, x: Any, x_sigma: Any) -> tuple[Dataset, Any, Extra]:
    """One standard normal moves every x, since each prediction is summarised by itself."""
    abscissa = Abscissa.of(dataset)
    if abscissa is None:
        raise InputError("x_sigma needs a model of one real predictor.")
    values = abscissa.within(x)
    sigma = readings.given_scatter(x_sigma, Observations(np.zeros(len(values))), "x_sigma").sigma
    dataset = Shifted.of(dataset, abscissa, values, sigma)
    return dataset, dataset.x, Extra(1.0, -1, lambda draws, rng: readings.normals(len(draws), rng))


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


def _pieces(
    result: Record, dataset: Dataset, x: Any, output: Array, reading: readings.Scatter | None
) -> Iterator[tuple[Any, Array]]:
    """Parts of x with their parts of `output`, if the model gives the same for them alone."""
    has_draws = result.approximation is None or result.posterior_draws is not None
    has_draws |= reading is not None and not reading.is_gaussian
    most = PIECE_VALUES if has_draws else max(PIECE_VALUES, FIRST_ORDER_PIECE // len(result.names))
    axis, count = row_axis(dataset), len(output)
    if output.size > most and row_count(x, axis) == count:
        parts = list(chunks(count, output[0].size, most))
        pieces = [take_rows(x, rows, count, axis) for rows in parts]
        points = centre_of(result), np.append(result.samples[0], 1)
        if all(_is_rowwise(result, dataset, x, pieces, point) for point in points):
            return zip(pieces, (output[rows] for rows in parts), strict=True)
    if has_draws and output.size > MOST_UNDIVIDED:
        raise InputError(
            f"This model's value at one x depends on the others, so all {output.size:,} values "
            f"would be held at every draw. The limit is {MOST_UNDIVIDED:,}. Predict at fewer x."
        )
    return iter([(x, output)])


def _is_rowwise(result: Record, dataset: Dataset, x: Any, pieces: list[Any], point: Array) -> bool:
    try:
        whole = evaluate(result, dataset, x, point)
        joined = np.concatenate([evaluate(result, dataset, piece, point) for piece in pieces])
        return joined.shape == whole.shape and np.allclose(joined, whole, 1e-12, 0, equal_nan=True)
    except Exception:  # any failure means only that x must stay whole
        return False
