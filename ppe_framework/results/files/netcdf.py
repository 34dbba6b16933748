"""`save` and `read`: ArviZ's groups, and a group "ppe" with all that they leave out."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import h5netcdf
import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.files import PathLike, as_path, write_atomically
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.evidence import evidences_to_save
from ppe_framework.results.files.arviz import (
    Variable,
    attributes,
    coordinates,
    groups,
    posterior_columns,
    safe_names,
)
from ppe_framework.results.files.leave_one_out import log_likelihood
from ppe_framework.results.record import Record
from ppe_framework.results.scores import scores
from ppe_framework.results.storage import format_1
from ppe_framework.results.storage.problems import problem_record, restore_problem
from ppe_framework.results.storage.values import Encoder, decode, storable

FORMAT, FORMAT_VERSION = "ppe-framework result", 3
STORED_LOG_LIKELIHOOD = 4_000_000  # values, or 32 MB: more spare the model, but swell the file
# How HDF5 fails on a damaged file, and how a record does that has lost or changed a part.
DAMAGE = OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError, OverflowError
PLAIN_FIELDS = (
    *("names", "best", "posterior_draws", "no_variance", "method", "meaning", "uses_prior"),
    *("seed", "dof", "options", "versions", "evaluations", "linear_holds", "heavy_tailed", "faint"),
)


def save(result: Record, path: PathLike) -> None:
    pointwise, found = result.saved_pointwise, None
    with unless_user_code_fails():  # it is a convenience, and calls a model that may no longer run
        pointwise = pointwise or log_likelihood(result, STORED_LOG_LIKELIHOOD, if_cheap=True)
    with unless_user_code_fails():
        found = scores(result)._asdict()
    record = _record(result, pointwise) | {"scores": found}
    _save(path, record, attributes(result), groups(result, pointwise))


def save_sets(stored: Mapping[str, Any], path: PathLike) -> None:
    """From `Fits.stored`."""
    _save(path, stored, {"content": "sets"}, {})


def _save(path: PathLike, record: Any, attrs: Mapping[str, str], others: Mapping[str, Any]) -> None:
    """`record` becomes the group "ppe". The `others` are ArviZ's, and repeat the `attrs`."""
    encoder, content = Encoder(), io.BytesIO()
    text = json.dumps(encoder(record), allow_nan=False)
    own = {name: Variable.of(name, array) for name, array in encoder.arrays.items()}
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, **attrs)
        for name, variables in others.items():
            _write(file.create_group(name), coordinates(variables) | variables, attrs)
        _write(file.create_group("ppe"), own, {"record": text})
    write_atomically(path, content.getbuffer())


def read(path: PathLike) -> dict[str, Any]:
    """The fields of the record that was saved; or under "sets" alone, what `save_sets` took."""
    try:
        stream = as_path(path).open("rb")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    try:
        with stream, h5netcdf.File(stream, "r") as file:
            if not (complaint := _complaint(file.attrs)):
                return _read(file)
    except DAMAGE as error:
        raise InputError(
            f"{path} is cut short or damaged, or is not a saved result ({error}). Copy it again "
            "from where it was saved."
        ) from error
    raise InputError(f"{path} {complaint}")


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
        "approximation": result.approximation and asdict(result.approximation),
        "samples": None if result.chains is None else result.samples,
        "posterior": posterior_columns(result),
        "sample_stats": safe_names(result.sampler_stats),
        "log_likelihood": list(pointwise),
        "members": result.members and vars(result.members),
        "problem": problem_record(result),
    }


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
    if file.attrs["format_version"] == 1:
        record["problem"] = format_1.upgraded(record["problem"])
    sizes = file["posterior"].dimensions
    draws = np.empty((sizes["chain"].size, sizes["draw"].size, len(record["names"])))
    for name, columns in record["posterior"].items():
        draws[..., np.array(columns)] = read("posterior", name)
    has_chains = record["samples"] is not None
    fields = dict(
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
        problem=restore_problem(record["problem"]),
    )
    Record(**fields)  # a record that has lost a field fails here, where damage is expected
    return fields
