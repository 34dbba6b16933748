"""The checks on a model."""

import copy
import pickle
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ppe_framework import noise
from ppe_framework.data.pickling import dumps
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.models.protocol import Model
from ppe_framework.problem.statement import Problem
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks


def checks(x: Any = None, values: Mapping[str, Any] | None = None) -> Checks:
    x = np.linspace(0.5, 3, 20) if x is None else x

    def at_values(function: Any, model: Model) -> None:
        expect.that(
            isinstance(model, Model) and isinstance(model.parameters, Mapping),
            "Expected `predict`, and `parameters` as a mapping from a name to its start or None.",
            "`parameters` is a list or a method.",
        )
        chosen = {
            name: 1 + 0.3 * index if start is None else start
            for index, (name, start) in enumerate(model.parameters.items())
        }
        function(model, copy.deepcopy(x), copy.deepcopy(chosen | dict(values or {})))

    functions = (pure_function, travels_to_workers, recovers_its_parameters)
    return {function.__name__: partial(at_values, function) for function in functions}


def pure_function(model: Model, x: Any, values: dict[str, Any]) -> None:
    before = _contents(x, values)
    first = np.array(model.predict(x, values))
    expect.untouched("x and values", before, _contents(x, values))
    expect.that(
        first.dtype.kind in "iufc" and np.isfinite(first).all(),
        f"Expected finite numbers at {values}, but got {first}.",
        "predict lacks a return statement, or needs other x or values than the kit's defaults.",
    )
    model.predict(x, _nudged(values))
    expect.that(
        np.array_equal(model.predict(x, values), first),
        "Expected the same prediction for the same values, but they differ.",
        "randomness, or state that is kept between calls.",
    )


def travels_to_workers(model: Model, x: Any, values: dict[str, Any]) -> None:
    twin = pickle.loads(dumps(model))
    expect.that(
        np.array_equal(twin.predict(x, values), model.predict(x, values), equal_nan=True),
        "Expected a pickled copy, as a study's workers get, to predict the same, but it does not.",
        "state that pickling loses.",
    )


def recovers_its_parameters(model: Model, x: Any, values: dict[str, Any]) -> None:
    y = np.array(model.predict(x, values))
    known = noise.Gaussian(1e-3 * np.abs(y).max())
    problem = Problem(model, x, y, noise=known, start=_nudged(values))
    result = estimate_quietly(problem, "ppe-framework:linear", draws=10, seed=1, starts=1)
    truth = np.concatenate([np.ravel(value) for value in values.values()])
    errors = (list(result.best.values()) - truth) / list(result.std.values())
    expect.that(
        np.abs(errors).max() < 0.01,
        f"Expected a fit to its own exact predictions to give {values}, but got {result.best}.",
        "predictions that are rounded or step-like, so that they have no useful derivative.",
    )


def _nudged(values: dict[str, Any]) -> dict[str, Any]:
    return {name: 1.02 * np.asarray(value, dtype=float)[()] for name, value in values.items()}


def _contents(x: Any, values: dict[str, Any]) -> Any:
    columns = {key: np.array(x[key]) for key in x} if hasattr(x, "keys") else x
    return copy.deepcopy((columns, values))
