"""Errors in x: those of each observation, and an offset and a gain that all of them share.

A shared error is a parameter, `x.offset` or `x.gain`, which moves the data's x and no other. Its
stated uncertainty is one more observation, of 0, so it counts for every method, as no prior would.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError, listed
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import LEVEL, NoiseModel
from ppe_framework.noise.binding import as_gaussian, bind
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.systematic import Systematic
from ppe_framework.problem.dataset import X_GAIN, Dataset
from ppe_framework.problem.parameters import Parameters, assemble

NEGLIGIBLE = 1e-3  # of the spread of x: an error that an estimated scatter of y may take in


def with_x_noise(dataset: Dataset, x_noise: NoiseModel | str) -> Dataset:
    if isinstance(shared := x_noise, Systematic):
        dataset, x_noise = replace(dataset, x_errors=_sizes(dataset, shared)), shared.noise
        if x_noise is None or x_noise == 0:
            return dataset
    y, inputs = dataset.observations, _inputs(dataset.x, dataset.observations)
    bound = as_gaussian(bind(x_noise, inputs, "x_noise"), inputs)
    is_slight = bound and not bound.levels and bound.sigma.max() < NEGLIGIBLE * inputs.values.std()
    if dataset.x_errors and dataset.noise.levels and is_slight:
        return dataset
    if not (bound and (noise := as_gaussian(dataset.noise, y))):
        raise InputError(
            "With x_noise, both noise and x_noise must be Gaussian, with a covariance that follows "
            "neither the model nor an estimated parameter."
        )
    if bound.levels != dataset.noise.levels or bound.levels not in ((), (LEVEL,)):
        raise InputError(
            "The scatter alone can't be split between x and y. Give the uncertainties of both, "
            "or give both with rescale=True to estimate one common factor. An error that all x "
            "share needs neither: x_noise=ppe.noise.Systematic(gain=0.02)."
        )
    return replace(dataset, noise=noise, inputs=inputs, x_noise=bound)


def _inputs(x: Any, y: Observations) -> Observations:
    if not isinstance(x, np.ndarray) or x.shape[:1] != y.sizes.shape:
        raise InputError("With x_noise, x must be one array with a row for each observation.")
    return Observations(x, "x", y.unused)


def _sizes(dataset: Dataset, shared: Systematic) -> dict[str, Array]:
    """The `x_errors` of a data set, whose x may also be a table with one column."""
    if dataset.observations.by is not None:
        raise UnsupportedError(
            "An error that all x share can't be fitted with by=. Put it in the model, as a "
            "parameter with a prior."
        )
    columns = [*dataset.x.values()] if isinstance(dataset.x, Mapping) else [dataset.x]
    inputs = _inputs(columns[0] if len(columns) == 1 else None, dataset.observations)
    sizes = shared.sizes(inputs)
    return {f"x.{k}": np.nan_to_num(inputs.unflatten(v)) for k, v in sizes.items() if v.any()}


def with_shared_errors(dataset: Dataset, parameters: Parameters) -> Parameters:
    """The model's `parameters`, followed by the errors that the data's x share."""
    if not (names := list(dataset.x_errors)):
        return parameters
    own = assemble(names, {}, dict.fromkeys(names, 0.0), {X_GAIN: (-1.0, np.inf)}, ())
    return parameters.followed_by(own)


def written_out(datasets: Sequence[Dataset]) -> list[Dataset]:
    """The data sets with their shared errors in their models, and then one that measures those."""
    if not (moved := [one for one in datasets if one.x_errors]):
        return list(datasets)
    sizes = {name: size.max() for one in moved for name, size in one.x_errors.items()}
    if len(sizes) < sum(len(one.x_errors) for one in moved):
        raise UnsupportedError(
            f"Several data sets have {listed(sizes)}, which may or may not be one error. Put it "
            "in their models, as a parameter with a prior."
        )
    zeros = Observations(np.zeros(len(sizes)))
    layout, noise = Layout(dict.fromkeys(sizes, ())), bind(Gaussian(1.0), zeros)
    stated = Dataset(Standardised(sizes), layout, np.eye(len(sizes)), zeros, noise)
    return [*(_moved(one) if one.x_errors else one for one in datasets), stated]


def _moved(dataset: Dataset) -> Dataset:
    shapes = dataset.layout.shapes | dict.fromkeys(dataset.x_errors, ())
    layout = Layout(shapes, dataset.layout.fixed, dataset.layout.tied)
    return replace(dataset, model=Moved(dataset), layout=layout, x_errors={})


@dataclass(frozen=True)
class Moved:
    """A data set's model at the true x, which its shared errors give from the stated x."""

    dataset: Dataset

    @property
    def parameters(self) -> Mapping[str, Any]:
        return {**self.dataset.model.parameters, **dict.fromkeys(self.dataset.x_errors)}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        own = {name: value for name, value in values.items() if name not in self.dataset.x_errors}
        return self.dataset.model.predict(self.dataset.true_x(x, values), own)


@dataclass(frozen=True)
class Standardised:
    """Each shared error over its standard uncertainty in `sizes`. x is the identity matrix."""

    sizes: Mapping[str, float]

    @property
    def parameters(self) -> Mapping[str, Any]:
        return dict.fromkeys(self.sizes)

    def predict(self, x: Array, values: Mapping[str, Any]) -> Any:
        return sum(values[name] / size * x[i] for i, (name, size) in enumerate(self.sizes.items()))
