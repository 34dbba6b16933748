"""A model in a file: formulas as their text, and any other by predictions that identify it."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import Error, InputError
from ppe_framework.base.registry import LOCAL
from ppe_framework.base.types import Array
from ppe_framework.models.combination import Combinable, Combination, combine, fitted_to
from ppe_framework.models.formulas import Formula
from ppe_framework.models.functions import FunctionModel, Pointwise
from ppe_framework.models.model_text import read_model
from ppe_framework.models.named import Named, model
from ppe_framework.models.odes.model import ODE, ode
from ppe_framework.models.protocol import Model
from ppe_framework.noise.base import scale_of
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.families import Family, named_family
from ppe_framework.problem.statement import assembled
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.record import Record
from ppe_framework.results.storage.values import described, is_whole

AnyRecord = TypeVar("AnyRecord", bound=Record)

PROBED_VALUES = 1000  # more would tell models apart in more places, and enlarge the file
TOLERANCE = 1e-3  # of the noise; an integrator gives slightly different values on another machine


@dataclass(frozen=True, eq=False)
class AbsentModel:
    """What a file knows of a Python model: its `values`, `(k, v)`, at `points` and in `rows`."""

    text: str
    source: str
    pointwise: bool
    points: Array
    rows: Array
    values: Array | None

    @property
    def parameters(self) -> Mapping[str, Any]:
        return {}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        raise InputError(
            f"The model {self.text} is Python code, which a saved result does not hold. "
            "Pass it again: ppe.load(path, model=f)."
        )

    def __repr__(self) -> str:
        return self.text


def model_text(model: Model) -> str:
    return model.text if isinstance(model, Formula) else str(described(model))


def model_source(model: Model) -> str:
    """The model's Python source where that can be found. It is shown, and never run."""
    if isinstance(model, AbsentModel):
        return model.source
    with suppress(OSError, TypeError, SyntaxError):
        if isinstance(model, ODE):
            functions = filter(callable, model.arguments.values())
            return "\n".join([*dict.fromkeys(map(inspect.getsource, functions)), repr(model)])
        if not isinstance(model, Formula | Combinable):
            return inspect.getsource(getattr(model, "function", type(model)))
    return ""


def model_listing(model: Model) -> str:
    """What a report shows of a model."""
    return model_source(model).rstrip() or model_text(model)


def model_record(result: Record, dataset: Dataset) -> dict[str, Any]:
    """A recipe that needs a plugin comes with a fingerprint, for a reader that lacks the plugin."""
    recipe = recipe_of(dataset.model)
    if recipe and not isinstance(dataset.model, Combinable):
        return recipe
    return vars(_fingerprint(result, dataset)) | (recipe or {})


def restore_model(record: Mapping[str, Any]) -> Model:
    if "text" not in record:
        return from_recipe(record)
    with suppress(Error):
        if isinstance(rebuilt := from_recipe(record), Model):
            return rebuilt
    return AbsentModel(**{one.name: record[one.name] for one in fields(AbsentModel)})


def with_each(
    result: AnyRecord, given: Any, name: str, attach: Callable[[Record, Dataset, Any], Dataset]
) -> AnyRecord:
    """`attach` what is `given` to every data set, or to each its entry in a list, unless None."""
    problem = result.problem
    each = given if isinstance(given, list | tuple) else [given] * len(problem.datasets)
    if len(each) != len(problem.datasets):
        raise InputError(f"{name} has {len(each)} entries for {len(problem.datasets)} data sets.")
    datasets = tuple(
        dataset if one is None else attach(result, dataset, one)
        for dataset, one in zip(problem.datasets, each, strict=True)
    )
    return replace(result, problem=assembled(datasets, problem.parameters, problem.levels))


def with_models(result: AnyRecord, model: Any) -> AnyRecord:
    return with_each(result, model, "model", _with_model)


def _with_model(result: Record, dataset: Dataset, model: Any) -> Dataset:
    """`dataset` with `model`, which must predict what the fitted model did."""
    known = _fingerprint(result, dataset)
    model = fitted_to(read_model(model) if isinstance(model, str) else model, dataset.x)
    if as_model := getattr(dataset.noise.source, "as_model", None):
        model = as_model(model, dataset.observations)
    if not isinstance(model, Model):
        model = (Pointwise if known.pointwise else FunctionModel)(model)
    if set(model.parameters) != set(dataset.layout.shapes):
        raise InputError(
            f"This model has the parameters {', '.join(model.parameters)}, but the one that was "
            f"fitted, {known.text}, has {', '.join(dataset.layout.shapes)}."
        )
    dataset = replace(dataset, model=model)
    if known.values is None or not is_whole(dataset.x):
        return dataset  # nothing to compare with
    levels = np.array([result.best[name] for name in dataset.noise.levels])
    noise = dataset.noise.sigma * scale_of(dataset.noise, levels)
    allowed = TOLERANCE * np.broadcast_to(noise, dataset.observations.size)[known.rows]
    for point, expected in zip(known.points, known.values, strict=True):
        values = dataset.predict(point)[known.rows]
        rounding = 1e-12 * np.abs(expected).max()
        if (wrong := ~(np.abs(values - expected) <= allowed + rounding)).any():
            first = int(np.argmax(wrong))
            raise InputError(
                f"This is not the model that was fitted, {known.text}: it gives "
                f"{values[first]:.10g} for {dataset.observations.place(known.rows[first])}, where "
                f"that gave {expected[first]:.10g}."
            )
    return dataset


def _fingerprint(result: Record, dataset: Dataset) -> AbsentModel:
    model, size = dataset.model, dataset.observations.size
    if isinstance(model, AbsentModel):
        return model
    rows = evenly_spaced(size, min(size, PROBED_VALUES))
    points, values = [], []
    for point in result.probes(dataset.layout.names):
        with unless_user_code_fails():  # a model that no longer runs must not cost a result
            if np.isfinite(predicted := dataset.predict(point)[rows]).all():
                points.append(point)
                values.append(predicted)
    return AbsentModel(
        model_text(model),
        model_source(model),
        isinstance(model, Pointwise),
        np.array(points),
        rows,
        np.array(values) if values else None,
    )


def recipe_of(given: Any) -> Any:
    """None if any part is Python code."""
    match given:
        case float():
            return given
        case Formula():
            return {"formula": given.text, "columns": given.columns}
        case Family() if given.name:
            return {"family": given.name}
        case ODE() if given.is_text:
            return {"ode": given.arguments}
        case Named() if given.provider != LOCAL and _is_plain(given.options):
            # A default that has changed is written out, so that its absence marks an older file.
            changed = {key: getattr(given, key) for key in getattr(given, "former_defaults", {})}
            options = changed | dict(given.options)
            return {"name": f"{given.provider}:{given.name}", "options": options}
        case Combination():
            sides = [recipe_of(given.left), recipe_of(given.right)]
            return None if None in sides else {"symbol": given.symbol, "sides": sides}
    return None


def from_recipe(recipe: Any) -> Any:
    match recipe:
        case {"formula": text, "columns": columns}:
            return Formula(text, columns)
        case {"family": name}:
            return Family(named_family(name))
        case {"ode": arguments}:
            return ode(**arguments)
        case {"name": name, "options": options}:
            made = model(name, **options)
            former = getattr(made, "former_defaults", {})
            return model(name, **former | options) if former else made
        case {"symbol": symbol, "sides": sides}:
            return combine(symbol, *map(from_recipe, sides))
    return recipe


def _is_plain(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, Mapping) else value))
    return value is None or np.asarray(value).dtype.kind in "biufcU"
