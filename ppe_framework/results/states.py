"""Predict what a model holds but the data did not measure, such as an ODE's other states."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed
from ppe_framework.data.observations import Observations
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.quantities import centre_of
from ppe_framework.results.record import Record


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
