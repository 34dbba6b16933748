"""Try the model at its start. A failure at the user's start is theirs; at our guess, ours."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import START_OR_BOUNDS, InputError, Message
from ppe_framework.base.limits import within
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import is_frame, parts_of, scratch
from ppe_framework.models.protocol import Model
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.guesses import guess, moved
from ppe_framework.problem.levels import Level
from ppe_framework.problem.parameters import Parameters

OTHER_GUESSES = 60  # tried where the model fails at its start: more are slower to report a fault
FLATTENINGS = (0, 0.02, 0.2, 0.9)  # a later one is likelier to be allowed, but is a poorer guess
DATES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


def takes_a_number(model: Model, x: Any, start: Mapping[str, Any]) -> bool:
    """Whether `start=[1.0]` is for `f(x, k)`, as with `curve_fit`, and not for `f(x, p)`."""
    if len(model.parameters) != 1 or [np.shape(value) for value in start.values()] != [(1,)]:
        return False
    try:
        with np.errstate(all="ignore"):
            model.predict(scratch(x), {n: np.float64(np.ravel(v)[0]) for n, v in start.items()})
    except Exception:  # the user's model. The call with a vector, which comes next, reports a fault
        return False
    return True


def needs_series(dataset: Dataset, with_series: Any, point: Array) -> bool:
    """Series are slow, so arrays stand in for them unless that shows, as in x.std() or x.dt."""
    try:
        meant = dataset.predict(point, with_series)
    except Exception:  # the user's model, which then takes arrays alone
        return False
    with suppress(Exception):  # the user's model, which then takes Series alone
        return not np.allclose(meant, dataset.predict(point), 1e-13, 0, equal_nan=True)
    return True


def working_start(dataset: Dataset, parameters: Parameters) -> tuple[Dataset, Parameters]:
    """With a start at which the model and its residuals are finite."""
    try:
        return dataset, _guessed(dataset, parameters) or _search(dataset, parameters)
    except (TypeError, ValueError, RuntimeError) as error:
        row_by_row = getattr(dataset.model, "row_by_row", None)  # for `if` or `math` on x
        if row_by_row and not isinstance(error, InputError):
            dataset = replace(dataset, model=row_by_row())
            with suppress(Exception):  # the user's model again, whose first error is reported
                return dataset, _search(dataset, parameters)
            error.add_note("For a function of one observation, use ppe.pointwise(f).")
        raise


@np.errstate(all="ignore")
def level_starts(
    datasets: Sequence[Dataset], levels: Sequence[Level], start: Mapping[str, float]
) -> dict[str, float]:
    """The user's start for each noise level, or else the size of its residuals at `start`."""
    residuals: dict[str, list[float]] = {level.name: [] for level in levels}
    for dataset in (one for one in datasets if one.noise.levels):
        noise = dataset.noise_at({**start, **dict.fromkeys(residuals, 1.0)})[0]
        own = noise.residuals(dataset.predict(dataset.points(start)), dataset.observations.values)
        for i, name in enumerate(noise.levels):
            residuals[name] += own[noise.groups == i].tolist()
    sizes = {name: np.sqrt(np.mean(np.square(own))) or 1 for name, own in residuals.items()}
    return {
        one.name: one.start or float(np.clip(sizes[one.name], one.lower, one.upper))
        for one in levels
    }


def _guessed(dataset: Dataset, parameters: Parameters) -> Parameters | None:
    """With the model's own guess. Counts and shares may allow only one from flattened data."""
    is_hopeless = parameters.flat.sum() > 2 * dataset.observations.size  # and the guess is slow
    for flattening in () if parameters.given.all() or is_hopeless else FLATTENINGS:
        if not (found := guess(dataset, parameters, parameters.given, flattening)):
            break
        start = moved(parameters, parameters.start, found)
        with suppress(ArithmeticError, ValueError, RuntimeError):
            _try(dataset, parameters, start)
            return replace(parameters, start=start, suggested=parameters.suggested | set(found))
    return None


def _search(dataset: Dataset, parameters: Parameters) -> Parameters:
    try:
        _try(dataset, parameters, parameters.start)
    except (ArithmeticError, ValueError, RuntimeError):
        rng, start = np.random.default_rng(0), parameters.start
        for _ in range(0 if parameters.given.all() else OTHER_GUESSES):
            guess = rng.choice([1, 1, -1], len(start)) * 10 ** rng.normal(0, 2.5, len(start))
            guess = within(start, guess, parameters.lower, parameters.upper, 0.01)
            guess = np.where(parameters.given, start, guess)
            with suppress(ArithmeticError, ValueError, RuntimeError):
                _try(dataset, parameters, guess)
                return replace(parameters, start=guess, suggested=frozenset())
        raise
    return parameters


def _try(dataset: Dataset, parameters: Parameters, point: Array) -> None:
    where = f"at the start, {parameters.describe(point)}"
    for name, value in dataset.layout.values(point).items() if dataset.layout.tied else ():
        if not np.isfinite(value):
            tie = dataset.layout.tied[name]
            raise InputError(
                f"{name} is tied to {tie.text}, which has no value between {tie.limits[0]:g} and "
                f"{tie.limits[1]:g} {where}. Choose another start."
            )
    try:
        predicted = dataset.predict(point)
    except InputError:
        raise
    except Exception as error:  # the user's model
        error.add_note(f"The model raised this {where}.")
        if isinstance(error, TypeError) and _has_dates(dataset.x):
            error.add_note(
                "x holds dates or durations. Convert them to a unit, as in "
                "(t - t[0]) / np.timedelta64(1, 's')."
            )
        elif isinstance(error, TypeError | IndexError) and len(point) == 1:
            error.add_note("If it takes a vector of parameters, give start= a sequence.")
        raise
    with np.errstate(all="ignore"):
        noise, y = dataset.noise, dataset.observations.values
        # Weights that follow the prediction are only taken once that has been fitted.
        residuals = (
            (predicted - y) / noise.sigma if noise.reweighted else noise.residuals(predicted, y)
        )
        if np.isfinite(residuals @ residuals):
            noise.verify(predicted, y)
            return
        finite = np.isfinite(predicted)
        first = int(np.argmin(finite) if not finite.all() else np.argmax(~(residuals**2 < 1e290)))
    found = f"The model gives {'NaN' if np.isnan(predicted[first]) else f'{predicted[first]:g}'}"
    remedy = ["Choose a ", START_OR_BOUNDS, " where it can explain the data."]
    if dataset.call(dataset.layout.unpack(point), dataset.x).dtype.kind == "c":
        remedy.append(" A model with complex values needs a complex y.")
    element = dataset.observations.element(first)
    raise InputError(Message(found, " for ", element, f" {where}. ", *remedy))


def _has_dates(x: Any) -> bool:
    parts = [np.ravel(part) for _, part in parts_of(dict(x.items()) if is_frame(x) else x)]
    return any(isinstance(item, DATES) for part in parts for item in part[:1])
