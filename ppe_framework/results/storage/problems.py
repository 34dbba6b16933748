"""A problem as plain data, and back. What was Python code comes back as a stand-in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.data.arrays import own_inputs
from ppe_framework.data.distributions import Univariate
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.priors.terms import make_term
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.levels import Level
from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.record import Record
from ppe_framework.results.storage.distributions import (
    Absent,
    AbsentNoise,
    distribution_record,
    noise_record,
    restore_distribution,
    restore_noise,
)
from ppe_framework.results.storage.models import AbsentModel, model_record, restore_model
from ppe_framework.results.storage.values import is_whole

PARAMETER_FIELDS = ("names", "start", "given", "lower", "upper", "bounds", "default_prior")


def problem_record(result: Record, problem: Problem) -> dict[str, Any]:
    return {
        "parameters": {name: getattr(problem.parameters, name) for name in PARAMETER_FIELDS},
        "priors": [
            {"names": term.names, "columns": term.columns, "constants": term.constants}
            | {"distribution": distribution_record(term.source)}
            for term in problem.parameters.priors
        ],
        "levels": [
            {"name": level.name, "lower": level.lower, "upper": level.upper}
            | {"prior": level.prior and distribution_record(level.prior.source)}
            for level in problem.levels
        ],
        "datasets": [_dataset_record(result, dataset) for dataset in problem.datasets],
    }


def restore_problem(record: Mapping[str, Any]) -> Problem:
    priors = tuple(map(_restore_prior, record["priors"]))
    return assembled(
        tuple(map(_restore_dataset, record["datasets"])),
        Parameters(**{"default_prior": "flat"} | record["parameters"], priors=priors),
        tuple(map(_restore_level, record["levels"])),
    )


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
    return has_likelihood(problem) and not any(isinstance(prior, Absent) for prior in priors)


def _dataset_record(result: Record, dataset: Dataset) -> dict[str, Any]:
    observations = dataset.observations
    ragged = len(observations.sizes) != observations.shape[0]
    x_noise, inputs = dataset.x_noise, dataset.inputs
    return {
        "model": model_record(result, dataset),
        "shapes": dataset.layout.shapes,
        "fixed": dataset.layout.fixed,
        "x": dataset.x,
        "y": observations.unflatten(observations.values),
        "lengths": observations.sizes // (1 + observations.is_complex) if ragged else None,
        "noise": noise_record(dataset.noise, observations),
        "x_noise": noise_record(x_noise, inputs) if x_noise and inputs else None,
    }


def _restore_dataset(record: Mapping[str, Any]) -> Dataset:
    y: Any = np.ma.masked_invalid(record["y"])
    if record["lengths"] is not None:
        y = np.split(y, np.cumsum(record["lengths"])[:-1])
    observations = Observations(y)
    x = own_inputs(record["x"], observations.unused, series=True)
    inputs = Observations(x, "x", observations.unused) if record["x_noise"] else None
    return Dataset(
        restore_model(record["model"]),
        Layout(record["shapes"], record["fixed"]),
        x,
        observations,
        restore_noise(record["noise"], observations),
        inputs,
        restore_noise(record["x_noise"], inputs) if inputs else None,
    )


def _restore_prior(record: Mapping[str, Any]) -> Any:
    source = restore_distribution(record["distribution"])
    if source is None:
        known = {key: record[key] for key in ("names", "columns", "constants")}
        return Absent(record["distribution"]["text"], **known)
    free = dict(zip(record["columns"].tolist(), record["names"], strict=True))
    elements = [free.get(i, f"fixed {i}") for i in range(len(record["constants"]))]
    fixed = {elements[i]: value for i, value in enumerate(record["constants"]) if i not in free}
    return make_term(source, elements, fixed, "prior")


def _restore_level(record: Mapping[str, Any]) -> Level:
    prior = record["prior"]
    if prior:
        source = restore_distribution(prior)
        prior = Absent(prior["text"]) if source is None else Univariate(source, "prior")
    return Level(record["name"], prior, record["lower"], record["upper"])
