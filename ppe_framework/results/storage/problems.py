"""A problem as plain data, and back. What was Python code comes back as a placeholder."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.data.arrays import own_inputs
from ppe_framework.data.labels import Labels
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.ties import Tie
from ppe_framework.noise.binding import as_gaussian
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.priors.terms import by_name
from ppe_framework.problem.captions import Captions
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import GroupedDataset, Grouping
from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.record import Record
from ppe_framework.results.storage.distributions import Absent
from ppe_framework.results.storage.models import (
    AbsentModel,
    AnyRecord,
    model_record,
    restore_model,
    with_each,
)
from ppe_framework.results.storage.noise import AbsentNoise, noise_record, restore_noise
from ppe_framework.results.storage.priors import (
    level_record,
    prior_record,
    restore_level,
    restore_prior,
)
from ppe_framework.results.storage.values import is_whole

PARAMETER_FIELDS = ("names", "start", "given", "lower", "upper", "bounds", "default_prior")


def problem_record(result: Record) -> dict[str, Any]:
    problem = result.problem
    return _parameters_record(problem.parameters) | {
        "levels": list(map(level_record, problem.levels)),
        "datasets": [_dataset_record(result, dataset) for dataset in problem.datasets],
    }


def restore_problem(record: Mapping[str, Any]) -> Problem:
    return assembled(
        tuple(map(_restore_dataset, record["datasets"])),
        _restore_parameters(record),
        tuple(map(restore_level, record["levels"])),
    )


def restore_data(record: Mapping[str, Any]) -> tuple[Any, Observations, Observations | None]:
    """From a data set's record: x, y, and x again if it has errors."""
    y: Any = np.ma.masked_invalid(record["y"])
    if record["lengths"] is not None:
        y = np.split(y, np.cumsum(record["lengths"])[:-1])
    observations = Observations(y)
    observations.omitted = record.get("omitted", observations.omitted)
    if grouping := record.get("grouping"):
        observations.by = Labels(**grouping["labels"])
    observations.x = x = own_inputs(record["x"], observations.unused, series=True, infinite=True)
    return x, observations, record["x_noise"] and Observations(x, "x", observations.unused)


def with_noises(result: AnyRecord, noise: Any) -> AnyRecord:
    return with_each(result, noise, "noise", _with_noise)


def _with_noise(result: Record, dataset: Dataset, model: Any) -> Dataset:
    bound = restore_noise(_noise_record(result, dataset), dataset.observations, model)
    # With errors in x, the file holds any noise as the Gaussian that it is.
    return dataset if dataset.x_noise else replace(dataset, noise=bound)


def with_priors(result: AnyRecord, prior: Any) -> AnyRecord:
    """`result` with `prior`, in any form that `Problem` takes."""
    problem, prior = result.problem, by_name(prior)
    names = {name: name.partition("[")[0] for name in problem.names}
    known = {*names, *names.values()}
    known |= {name for one in problem.datasets for name in one.layout.elements}
    for key in prior.keys() - known if isinstance(prior, Mapping) else ():
        raise InputError(f"prior names {key!r}, which is not a parameter. {suggestion(key, names)}")

    def given(name: str) -> Any:
        if isinstance(prior, Mapping):
            return prior.get(name, prior.get(names[name]))
        return None if name.startswith(PREFIX) else prior

    terms = tuple(
        term if (one := given(term.names[0])) is None else restore_prior(prior_record(term), one)
        for term in problem.parameters.priors
    )
    levels = tuple(
        level if (one := given(level.name)) is None else restore_level(level_record(level), one)
        for level in problem.levels
    )
    parameters = replace(problem.parameters, priors=terms)
    return replace(result, problem=assembled(problem.datasets, parameters, levels))


def has_likelihood(problem: Problem) -> bool:
    """Whether every model, x and noise model is at hand."""
    return all(
        not isinstance(one.model, AbsentModel)
        and not isinstance(one.noise, AbsentNoise)
        and is_whole(one.x)
        for one in problem.datasets
    )


def has_posterior(problem: Problem) -> bool:
    priors = (*problem.parameters.priors, *(level.prior for level in problem.levels))
    priors += problem.grouping.parameters.priors if problem.grouping else ()
    return has_likelihood(problem) and not any(isinstance(prior, Absent) for prior in priors)


def _dataset_record(result: Record, dataset: Dataset) -> dict[str, Any]:
    observations = dataset.observations
    ragged = len(observations.sizes) != observations.shape[0]
    x_noise, inputs = dataset.x_noise, dataset.inputs
    return {
        "model": model_record(result, dataset),
        "grouping": _grouping_record(getattr(dataset, "grouping", None)),
        "shapes": dataset.layout.shapes,
        "fixed": dataset.layout.fixed,
        "tied": {name: asdict(tie) for name, tie in dataset.layout.tied.items()},
        "x": dataset.x,
        "y": observations.unflatten(observations.values),
        "omitted": observations.omitted,
        "lengths": observations.sizes // (1 + observations.is_complex) if ragged else None,
        "noise": _noise_record(result, dataset),
        "x_noise": noise_record(x_noise, inputs, {}) if x_noise and inputs else None,
        "x_errors": dict(dataset.x_errors),
        "unnamed": dataset.unnamed,
        "noise_names": dataset.noise_names,
        "captions": dataset.captions.record(),
    }


def _noise_record(result: Record, dataset: Dataset) -> Mapping[str, Any]:
    own = zip(dataset.noise.parameters, dataset.noise_names, strict=True)
    best = {one.name: result.best[name] for one, name in own}
    return noise_record(dataset.noise, dataset.observations, best)


def _restore_dataset(record: Mapping[str, Any]) -> Dataset:
    x, observations, inputs = restore_data(record)
    x_noise = inputs and restore_noise(record["x_noise"], inputs)
    tied = {name: Tie(**tie) for name, tie in record.get("tied", {}).items()}
    dataset = Dataset(
        restore_model(record["model"]),
        Layout(record["shapes"], record["fixed"], tied),
        x,
        observations,
        restore_noise(record["noise"], observations),
        inputs,
        as_gaussian(x_noise, inputs) if x_noise and inputs else None,
        record["unnamed"],
        record["noise_names"],
        captions=Captions.restore(record.get("captions")),
        x_errors=record.get("x_errors", {}),
    )
    if not (grouping := record.get("grouping")):
        return dataset
    own: dict[str, Any] = {"labels": observations.by, "parameters": _restore_parameters(grouping)}
    plain = {name: value for name, value in grouping.items() if name != "priors"}
    return GroupedDataset.of(dataset, Grouping(**plain | own))


def _grouping_record(grouping: Grouping | None) -> dict[str, Any] | None:
    if grouping is None:
        return None
    record = {one.name: getattr(grouping, one.name) for one in fields(grouping)}
    labels = {"labels": grouping.labels.labels, "codes": grouping.labels.codes}
    return record | {"labels": labels} | _parameters_record(grouping.parameters)


def _parameters_record(parameters: Parameters) -> dict[str, Any]:
    names = PARAMETER_FIELDS + ("bare_noise",) * bool(parameters.bare_noise)
    return {
        "parameters": {name: getattr(parameters, name) for name in names},
        "priors": list(map(prior_record, parameters.priors)),
    }


def _restore_parameters(record: Mapping[str, Any]) -> Parameters:
    return Parameters(**record["parameters"], priors=tuple(map(restore_prior, record["priors"])))
