"""`predict`: the curve or a new reading at any x, in pieces where the model allows that."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.errors import InputError, listed
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.data.rows import row_count, with_columns
from ppe_framework.problem.conversion import plain_noise, plain_x
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.display.naming import unit_of_y
from ppe_framework.results.propagation import readings
from ppe_framework.results.propagation.budget import Origin, Piece
from ppe_framework.results.propagation.curves import Curve, Shifted, evaluate
from ppe_framework.results.propagation.inputs import Abscissa, like_data
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.propagation.propagation import Propagation
from ppe_framework.results.propagation.quantities import Extra, ModelOutput, centre_of
from ppe_framework.results.propagation.summaries import FIRST_ORDER, UNDEFINED
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.storage.models import with_models
from ppe_framework.results.storage.values import is_whole

PIECE_VALUES = 1_500_000  # values times draws, or times parameters: fewer save memory, not time


def chosen_dataset(result: Record, index: int | None, model: Any = None) -> tuple[Record, Dataset]:
    """The data set that the user means, and the result with any `model` in its place."""
    count = len(result.problem.datasets)
    if index is None and count > 1:
        raise InputError(f"This is a joint fit. Say which data set: dataset=0 to {count - 1}.")
    index = 0 if index is None else index
    if not isinstance(index, int | np.integer) or not -count <= index < count:
        raise InputError(f"dataset is {index!r}, but must be a number from 0 to {count - 1}.")
    if model is not None:
        result = with_models(result, [model if i == index % count else None for i in range(count)])
    return result, result.problem.datasets[index]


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
    x, noise = plain_x(x, dataset.captions), plain_noise(noise, unit_of_y(dataset), "noise")
    at_data = x is None
    if not dataset.is_curve and (at_data or dataset.x is None or noise is not False):
        raise InputError(
            "This fit has no curve through readings. predict(x) gives the density of a "
            "distribution, or the rate of events. For anything else, use derive."
        )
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
    pattern = _pattern(result, dataset, readings.taken_at(x, np.ones_like(output)), noise, group)
    is_own = pattern and pattern.rows is None and at_data and group is None
    if pattern and is_own:  # each value keeps its own noise, and a masked one has none
        pattern = replace(pattern, rows=np.maximum(dataset.observations.kept.cumsum() - 1, 0))
    propagation = Propagation(result, level, output.size * (1 + (output.dtype.kind == "c")))
    drawn = result.approximation is None or result.posterior_draws is not None
    drawn |= pattern is not None and not _reading(pattern, output, x, 0).has_closed_form
    each = propagation.least_draws if drawn else len(result.names)
    # One standard normal moves every x, since each prediction is summarised by itself.
    extra = None if x_sigma is None else Extra.normal(1.0, "uncertainty of x")
    pieces, done = [], 0
    with np.errstate(all="ignore"):
        for piece, part, own_x in _pieces(curve, placed, x, output, PIECE_VALUES // each, x_sigma):
            function = ModelOutput(result, piece, part, centre_of(result), extra)
            reading = _reading(pattern, part, own_x, done) if pattern else None
            width = 1 if extra is None else function.size // len(piece.x[0])
            pieces.append(Piece.of(propagation, function, reading, width))
            done += function.size
    table = np.hstack([piece.table for piece in pieces])
    if is_own:
        table[:FIRST_ORDER, ~dataset.observations.kept] = np.nan
    undefined = table[UNDEFINED, dataset.observations.kept] if at_data else table[UNDEFINED]
    if (undefined == 1).all():
        raise InputError("The model has no finite value at this x. Check where it is defined.")
    shape = output.shape[1:] if single and len(output) == 1 else output.shape
    notes = propagation.notes(undefined, "The model")
    where = (f"{dataset.captions.of_column(k)} = {listed(v, most=6)}" for k, v in _few(curve, x))
    definition = f"{'a new reading' if pattern else 'the curve'} at {'; '.join(where) or 'x'}"
    return Prediction.of(table, shape, level, notes, unit_of_y(dataset), definition, Origin(pieces))


def _few(curve: Curve, x: Any) -> list[tuple[str, Array]]:
    """The columns of `x` that are short enough to quote."""
    return [(k, v) for k, v in curve.columns(x).items() if v.ndim == 1 and len(v) <= 100]


def _pieces(
    curve: Curve, placed: Dataset, x: Any, output: Array, most: int, x_sigma: Any
) -> Iterator[tuple[Dataset, Array, Any]]:
    """Parts of `placed`, `output` and `x`, if the model gives the same for them."""
    axis, parts = curve.axis, [slice(None)]
    if output.size > most and row_count(x, axis) == len(output) and curve.is_rowwise(x):
        parts = list(chunks(len(output), output[0].size, most))
    columns = curve.columns(x)

    def x_in(rows: slice) -> Any:
        part = {name: column[rows] for name, column in columns.items() if len(parts) > 1}
        return with_columns(x, part, axis) if part else x

    if x_sigma is None:
        for rows in parts:
            yield replace(placed, x=(own := x_in(rows))), output[rows], own
        return
    abscissa = Abscissa.of(curve.dataset)
    if abscissa is None or abscissa.steady:
        raise InputError("x_sigma needs a model of one real predictor.")
    values = columns[abscissa.name]
    x_sigma = plain_noise(x_sigma, abscissa.caption.unit, "x_sigma")
    sigma = readings.given_sigma(x_sigma, Observations(np.zeros(len(values))), "x_sigma")
    if not curve.is_rowwise(x):
        placed = curve.at(abscissa.as_x(np.append(values - 3 * sigma, values + 2.5 * sigma)))
    for rows in parts:
        yield Shifted.of(placed, abscissa, values[rows], sigma[rows]), output[rows], x_in(rows)


@np.errstate(all="ignore")
def _reading(
    pattern: readings.NoisePattern, output: Array, x: Any, first: int
) -> readings.ReadingNoise:
    blank = readings.taken_at(x, np.ones_like(output))
    return pattern.scatter(blank, first + np.arange(blank.size))


@np.errstate(all="ignore")
def _pattern(
    result: Record, dataset: Dataset, new: Observations, noise: Any, group: Any
) -> readings.NoisePattern | None:
    is_flag = noise is None or isinstance(noise, bool | np.bool_)
    if group is not None and not (is_flag and noise):
        raise InputError("group= chooses the noise of a new reading, so it needs noise=True.")
    if not is_flag:
        return readings.given_pattern(result, dataset, noise, new, "noise")
    remedy = "Give the new reading's own standard deviation or noise model, as in noise=0.1."
    return readings.data_pattern(result, dataset, group, remedy) if noise else None


def observing(result: Record, dataset: Dataset, observe: Any, noise: Any) -> Dataset:
    """`dataset`, with a model that gives `observe` in place of what was measured."""
    if observe is None:
        return dataset
    best = dict(zip(result.names, centre_of(result), strict=False))
    values = dataset.layout.unpack(np.array([best.get(n, np.nan) for n in dataset.layout.names]))
    if not hasattr(dataset.model, "observing"):
        dataset.call(values, dataset.x)  # one that a file did not hold says so
        raise InputError("observe= chooses among the states of a ppe.ode, but this model has none.")
    if noise is True:
        raise InputError(
            "The data's noise is that of what was measured. With observe=, give the new reading's "
            "own, as in noise=0.1."
        )
    model = dataset.model.observing(observe)
    if unknown := [name for name in model.parameters if name not in values]:
        raise InputError(f"observe uses {listed(unknown)}, which is no state and no parameter.")
    dataset = replace(dataset, model=model)
    blank = np.zeros_like(dataset.call(values, dataset.x))
    return replace(dataset, observations=Observations(blank))
