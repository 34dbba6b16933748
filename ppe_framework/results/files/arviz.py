"""A result in ArviZ's groups, for `to_arviz` and for the saved file."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ppe_framework.base.errors import CheckWarning, PluginError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.files.leave_one_out import log_likelihood
from ppe_framework.results.propagation.curves import evaluate
from ppe_framework.results.propagation.quantities import ModelOutput, centre_of
from ppe_framework.results.propagation.readings import ReadingNoise
from ppe_framework.results.record import Record
from ppe_framework.results.storage.values import storable

MOST_LOG_LIKELIHOOD = 100_000_000  # values: 800 MB
DRAW_DIMS = ("chain", "draw")


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Array

    @classmethod
    def of(cls, name: str, values: Array, leading: tuple[str, ...] = ()) -> Self:
        """With the dimensions that ArviZ would give it."""
        own = (f"{name}_dim_{i}" for i in range(values.ndim - len(leading)))
        return cls((*leading, *own), values)


def to_arviz(result: Record, wanted: bool | None, predictive: bool) -> Any:
    try:
        import arviz
    except ImportError as error:
        raise PluginError("to_arviz() needs ArviZ. Install it: pip install arviz") from error
    import xarray

    pointwise = {} if wanted is False else result.saved_pointwise
    try:
        if wanted is not False and not pointwise:
            pointwise = log_likelihood(result, np.inf if wanted else MOST_LOG_LIKELIHOOD)
    except UnsupportedError as error:
        if wanted:
            raise
        warnings.warn(f"The log-likelihood is left out. {error}", CheckWarning, stacklevel=3)
    datasets: dict[str, Any] = {
        name: xarray.Dataset(
            {key: (dims, values.copy()) for key, (dims, values) in variables.items()},
            {key: tuple(variable) for key, variable in coordinates(variables).items()},
            attributes(result),
        )
        for name, variables in groups(result, pointwise, predictive).items()
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def groups(
    result: Record, pointwise: Mapping[str, Array], predictive: bool = False
) -> dict[str, dict[str, Variable]]:
    """Independent samples are one chain."""
    draws = result.samples[None] if result.chains is None else result.chains
    posterior = {name: draws[..., np.array(at)] for name, at in posterior_columns(result).items()}
    names = safe_names(result.sampler_stats)
    stats = {names[key]: np.asarray(values) for key, values in result.sampler_stats.items()}
    observed: dict[str, Array] = {}
    replicas: dict[str, Array] = {}
    constant: dict[str, Array] = {}
    for index, dataset in enumerate(result.problem.datasets):
        suffix = f"_{index}" if len(result.problem.datasets) > 1 else ""
        observed[f"y{suffix}"] = _as_rows(dataset.observations, dataset.observations.values)
        if predictive:
            drawn = _replicas(result, dataset, index).reshape(*draws.shape[:2], -1)
            replicas[f"y{suffix}"] = _as_rows(dataset.observations, drawn)
        columns = dataset.predictors
        constant |= {name + suffix: values for name, values in columns.items()}
    constant = {safe: constant[name] for name, safe in safe_names(constant).items()}
    arrays = {
        "posterior": (posterior, DRAW_DIMS),
        "sample_stats": (stats, DRAW_DIMS),
        "log_likelihood": (pointwise, DRAW_DIMS),
        "posterior_predictive": (replicas, DRAW_DIMS),
        "observed_data": (observed, ()),
        "constant_data": (constant, ()),
    }
    return {
        group: {name: Variable.of(name, values, leading) for name, values in members.items()}
        for group, (members, leading) in arrays.items()
        if members
    }


def _as_rows(observations: Observations, values: Array) -> Array:
    """`(..., m)` like y, with the rows that the log-likelihood has, as ArviZ's plots pair them."""
    index = observations.unflatten(np.arange(observations.size))
    index = storable(
        index[~observations.unused] if len(index) == len(observations.sizes) else index
    )
    return np.where(np.isnan(index), np.nan, values[..., np.nan_to_num(index).astype(int)])


@np.errstate(all="ignore")
def _replicas(result: Record, dataset: Dataset, index: int) -> Array:
    """New data at the data's x, taken as exact, for each draw: `(draws, m)`."""
    centre, draws, observations = centre_of(result), result.all_draws, dataset.observations
    output = observations.conform(evaluate(result, dataset, dataset.x, centre))
    expected = ModelOutput(result, dataset, output, centre)(draws)[:, observations.kept]
    rng = np.random.default_rng([result.seed, index])
    return ReadingNoise(dataset, result.names).draw(draws, expected, rng)


def coordinates(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    return {
        dim: Variable((dim,), np.arange(size))
        for dims, values in variables.values()
        if dims[:2] == DRAW_DIMS
        for dim, size in zip(dims, values.shape, strict=True)
    }


def attributes(result: Record) -> dict[str, str]:
    return {
        "inference_library": "ppe_framework",
        "inference_library_version": result.versions.get("ppe-framework", ""),
        "method": ascii(result.method)[1:-1],
        "meaning": ascii(result.meaning)[1:-1],
        "seed": str(result.seed),
    }


def posterior_columns(result: Record) -> dict[str, Any]:
    """Each variable's column in `names`, or nested lists of them for a vector that is all free."""
    position = {name: i for i, name in enumerate(result.names)}
    variables: dict[str, Any] = dict(position)
    for dataset in result.problem.datasets:
        for name, members in dataset.layout.members.items():
            if members and members != [name] and all(member in variables for member in members):
                columns = [variables.pop(member) for member in members]
                variables[name] = np.reshape(columns, dataset.layout.shapes[name]).tolist()
    ordered = sorted(variables, key=lambda name: np.min(variables[name]))
    return {safe: variables[name] for name, safe in safe_names(ordered).items()}


def safe_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, a distinct one that NetCDF accepts and that no dimension has."""
    safe: dict[str, str] = {}
    taken = set(DRAW_DIMS)
    for name in names:
        candidate = re.sub(r"^\W|[/\x00-\x1f\x7f\ud800-\udfff]|\s$", "_", str(name)[:60]) or "_"
        while candidate in taken or re.search(r"_dim_\d+$", candidate):
            candidate += "_"
        taken.add(candidate)
        safe[name] = candidate
    return safe
