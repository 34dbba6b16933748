"""`save` and `read`: ArviZ's groups, and a group "ppe" with all that they leave out."""

import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

import h5netcdf
import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.files import PathLike, as_path, write_atomically
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.results.arviz import (
    Variable,
    attributes,
    coordinates,
    groups,
    posterior_columns,
    safe_names,
)
from ppe_framework.results.evidence import evidences_to_save
from ppe_framework.results.leave_one_out import log_likelihood
from ppe_framework.results.record import Record
from ppe_framework.results.scores import scores
from ppe_framework.results.storage import format_1
from ppe_framework.results.storage.problems import problem_record, restore_problem
from ppe_framework.results.storage.values import Encoder, decode, storable

FORMAT, FORMAT_VERSION = "ppe-framework result", 3
STORED_LOG_LIKELIHOOD = 4_000_000  # values: 32 MB
PLAIN_FIELDS = (
    *("names", "best", "posterior_draws", "no_variance", "method", "meaning", "uses_prior"),
    *("seed", "dof", "options", "versions", "evaluations", "linear_holds", "heavy_tailed", "faint"),
)


def save(result: Record, path: PathLike) -> None:
    pointwise, found = result.saved_pointwise, None
    with suppress(Exception):  # it is a convenience, and calls a model that may no longer run
        pointwise = pointwise or log_likelihood(result, STORED_LOG_LIKELIHOOD, if_cheap=True)
    with suppress(Exception):
        found = scores(result)._asdict()
    encoder = Encoder()
    record = json.dumps(encoder(_record(result, pointwise) | {"scores": found}), allow_nan=False)
    own = {name: Variable.of(name, array) for name, array in encoder.arrays.items()}
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, **attributes(result))
        for name, variables in groups(result, pointwise).items():
            variables = coordinates(variables) | variables
            _write(file.create_group(name), variables, attributes(result))
        _write(file.create_group("ppe"), own, {"record": record})
    write_atomically(path, content.getbuffer())


def save_sets(stored: Mapping[str, Any], path: PathLike) -> None:
    """From `Fits.stored`."""
    encoder = Encoder()
    record = json.dumps(encoder(stored), allow_nan=False)
    own = {name: Variable.of(name, array) for name, array in encoder.arrays.items()}
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, content="sets")
        _write(file.create_group("ppe"), own, {"record": record})
    write_atomically(path, content.getbuffer())


def read(path: PathLike) -> dict[str, Any]:
    """The fields of the record that was saved; or under "sets" alone, what `save_sets` took."""
    try:
        stream = as_path(path).open("rb")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    with stream:
        try:
            with h5netcdf.File(stream, "r") as file:
                if not (complaint := _complaint(file.attrs)):
                    fields = _read(file)
        except Exception as error:  # HDF5 has many ways to fail on a damaged file
            raise InputError(
                f"{path} is cut short or damaged, or is not a saved result ({error}). Copy it "
                "again from where it was saved."
            ) from error
    if complaint:
        raise InputError(f"{path} {complaint}")
    return fields


def _complaint(attrs: Mapping[str, Any]) -> str:
    if str(attrs.get("format")) != FORMAT:
        return "is a NetCDF or HDF5 file, but not a saved result. Result.save writes those."
    if attrs["format_version"] > FORMAT_VERSION:
        return (
            f"has format version {attrs['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade to a newer release of ppe-framework."
        )
    return ""


def _record(result: Record, pointwise: Mapping[str, Array]) -> dict[str, Any]:
    return {name: getattr(result, name) for name in PLAIN_FIELDS} | {
        "evidences": evidences_to_save(result),
        "checks": {name: vars(check) for name, check in result.checks.items()},
        "approximation": result.approximation and _approximation_record(result.approximation),
        "samples": None if result.chains is None else result.samples,
        "posterior": posterior_columns(result),
        "sample_stats": safe_names(result.sampler_stats),
        "log_likelihood": list(pointwise),
        "members": result.members and vars(result.members),
        "problem": result.problem and problem_record(result, result.problem),
    }


def _approximation_record(approximation: Approximation) -> dict[str, Array]:
    return {field.name: getattr(approximation, field.name) for field in fields(approximation)}


def _write(group: Any, variables: Mapping[str, Variable], attrs: Mapping[str, Any]) -> None:
    group.attrs.update(attrs)
    for dims, values in variables.values():
        for dim, size in zip(dims, values.shape, strict=True):
            if dim not in group.dimensions:
                group.dimensions[dim] = size
    for name, (dims, values) in variables.items():
        variable = group.create_variable(name, dims, data=storable(values), fletcher32=bool(dims))
        if values.dtype == bool:
            variable.attrs["dtype"] = "bool"  # as xarray marks them


def _read(file: Any) -> dict[str, Any]:
    def read(group: str, name: str) -> Array:
        variable = file[group].variables[name]
        values = np.asarray(variable[...])
        return values.astype(bool) if "dtype" in variable.attrs else values

    record = decode(json.loads(file["ppe"].attrs["record"]), lambda name: read("ppe", name))
    if file.attrs.get("content") == "sets":
        return {"sets": record}
    if file.attrs["format_version"] == 1 and record["problem"]:
        record["problem"] = format_1.upgraded(record["problem"])
    sizes = file["posterior"].dimensions
    draws = np.empty((sizes["chain"].size, sizes["draw"].size, len(record["names"])))
    for name, columns in record["posterior"].items():
        draws[..., np.array(columns)] = read("posterior", name)
    has_chains = record["samples"] is not None
    return dict(
        **{name: record[name] for name in PLAIN_FIELDS if name in record},
        **{name: Evidence(*pair) for name, pair in record.get("evidences", {}).items()},
        samples=record["samples"] if has_chains else draws[0],
        chains=draws if has_chains else None,
        sampler_stats={k: read("sample_stats", v) for k, v in record["sample_stats"].items()},
        saved_scores=record.get("scores"),
        members=record.get("members"),
        saved_pointwise={name: read("log_likelihood", name) for name in record["log_likelihood"]},
        approximation=record["approximation"] and Approximation(**record["approximation"]),
        checks={name: Check(**check) for name, check in record["checks"].items()},
        problem=record["problem"] and restore_problem(record["problem"]),
    )
