"""Try the model at its start. A failure at the user's start is theirs; at our guess, ours."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.models.protocol import Model
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import Parameters

OTHER_GUESSES = 60


def takes_a_number(model: Model, x: Any, start: Mapping[str, Any]) -> bool:
    """Whether `start=[1.0]` is for `f(x, k)`, as with `curve_fit`, and not for `f(x, p)`."""
    if len(model.parameters) != 1 or [np.shape(value) for value in start.values()] != [(1,)]:
        return False
    try:
        with np.errstate(all="ignore"):
            model.predict(scratch(x), {n: np.float64(np.ravel(v)[0]) for n, v in start.items()})
    except Exception:  # the call with a vector, which comes next, reports a real fault
        return False
    return True


def working_start(dataset: Dataset, parameters: Parameters) -> Parameters:
    """`parameters` with a start at which the model and its residuals are finite."""
    try:
        _try(dataset, parameters, parameters.start)
    except (ArithmeticError, ValueError):
        rng = np.random.default_rng(0)
        for _ in range(0 if parameters.given.all() else OTHER_GUESSES):
            size = len(parameters.names)
            guess = rng.choice([1, 1, -1], size) * 10 ** rng.normal(0, 2.5, size)
            guess = np.clip(guess, parameters.lower, parameters.upper)
            guess = np.where(parameters.given, parameters.start, guess)
            try:
                _try(dataset, parameters, guess)
            except (ArithmeticError, ValueError):
                continue
            return replace(parameters, start=guess)
        raise
    return parameters


def _try(dataset: Dataset, parameters: Parameters, point: Array) -> None:
    where = f"at the start, {parameters.describe(point)}"
    try:
        predicted = dataset.predict(point)
    except InputError:
        raise
    except Exception as error:
        error.add_note(f"The model raised this {where}.")
        if isinstance(error, TypeError | IndexError) and len(point) == 1:
            error.add_note("If it takes a vector of parameters, give start= a sequence.")
        raise
    with np.errstate(all="ignore"):
        residuals = dataset.noise.residuals(predicted, dataset.observations.values)
        finite = np.isfinite(predicted)
        finite &= np.isfinite(residuals**2) | ~finite.all()
    if not finite.all():
        first = int(np.argmin(finite))
        value = predicted[first]
        remedy = "Choose a start= or bounds= where it can explain the data."
        if dataset.call(dataset.layout.unpack(point), dataset.x).dtype.kind == "c":
            remedy += " A model with complex values needs a complex y."
        raise InputError(
            f"The model gives {'NaN' if np.isnan(value) else f'{value:g}'} for "
            f"{dataset.observations.place(first)} {where}. {remedy}"
        )
